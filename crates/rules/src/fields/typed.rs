//! Field selection for Avro and Protobuf, where a field's tags depend only on its record.

use rustc_hash::FxHashMap;
use schemawire_codec::model::{Field, Record, Type, TypeId};
use schemawire_codec::protobuf::to_map_entry_name;
use schemawire_codec::tape::Slot;

use super::{FieldSite, SelectedField, Selection, SelectorRequest, SiteKind, SiteList, find_ancestors, merge_tags};
use crate::message::{Handle, Layout, has_cel_type};

type StepId = usize;

/// The step that visits nothing.
const SKIP: StepId = 0;

enum Step {
    Skip,
    /// See [`FieldSite::is_implicit`].
    Leaf {
        site_index: u32,
        type_id: u32,
        is_implicit: bool,
    },
    /// Field indexes with their steps.
    Record {
        type_id: u32,
        fields: Vec<(u32, StepId)>,
    },
    Array(StepId),
    Map(StepId),
    Union(Vec<StepId>),
}

pub struct TypedSelector {
    steps: Vec<Step>,
    root: StepId,
}

impl TypedSelector {
    pub(super) fn compile_selector(
        layout: &Layout,
        request: &SelectorRequest,
        sites: &mut SiteList,
    ) -> Result<Self, String> {
        let mut builder = Builder {
            layout,
            request,
            sites,
            steps: vec![Step::Skip],
            record_steps: FxHashMap::default(),
            pending: Vec::new(),
        };
        let root = builder.compile_type(layout.model.root, None, false)?;
        // A work list rather than recursion, because a chain of records may be as long as the schema.
        while let Some((step, type_id, record, inherited_tags)) = builder.pending.pop() {
            builder.steps[step] = builder.compile_record(type_id, record, &inherited_tags)?;
        }

        let mut steps = builder.steps;
        let children = steps.iter().map(|step| match step {
            Step::Record { fields, .. } => fields.iter().map(|field| field.1).collect(),
            Step::Array(child) | Step::Map(child) => vec![*child],
            Step::Union(branches) => branches.clone(),
            _ => Vec::new(),
        });
        let reaches_leaf = find_ancestors(children, |step| matches!(steps[step], Step::Leaf { .. }));
        for (step, &is_live) in steps.iter_mut().zip(&reaches_leaf) {
            match step {
                _ if !is_live => *step = Step::Skip,
                Step::Record { fields, .. } => fields.retain(|field| reaches_leaf[field.1]),
                _ => {}
            }
        }
        Ok(Self { steps, root })
    }

    pub fn select_fields(&self, slots: &[Slot], root: Handle, selection: &mut Selection) {
        self.visit_slot(self.root, slots, root.index, root, &mut selection.fields);
    }

    fn visit_slot(&self, step: StepId, slots: &[Slot], index: u32, parent: Handle, selected: &mut Vec<SelectedField>) {
        let slot = slots[index as usize];
        let (first, count) = (slot.lo(), slot.hi());
        match &self.steps[step] {
            &Step::Leaf { site_index, type_id, is_implicit } if is_implicit || !slot.is_null() => {
                selected.push(SelectedField {
                    value: Handle { index, type_id },
                    parent,
                    site_index,
                    duplicate_count: 0,
                });
            }
            Step::Skip | Step::Leaf { .. } => {}
            _ if slot.is_null() => {}
            Step::Record { type_id, fields } => {
                for &(offset, field) in fields {
                    self.visit_slot(field, slots, first + offset, Handle { index, type_id: *type_id }, selected);
                }
            }
            Step::Array(item) => {
                (first..first + count).for_each(|index| self.visit_slot(*item, slots, index, parent, selected))
            }
            Step::Map(value) => {
                (0..count).for_each(|entry| self.visit_slot(*value, slots, first + 2 * entry + 1, parent, selected))
            }
            Step::Union(branches) => self.visit_slot(branches[count as usize], slots, first, parent, selected),
        }
    }
}

struct Builder<'a, 's, 'f> {
    layout: &'a Layout,
    request: &'a SelectorRequest<'a>,
    sites: &'a mut SiteList<'s, 'f>,
    steps: Vec<Step>,
    /// By record type and inherited tags.
    record_steps: FxHashMap<(TypeId, Vec<String>), StepId>,
    pending: Vec<(StepId, TypeId, &'a Record, Vec<String>)>,
}

impl Builder<'_, '_, '_> {
    fn push_step(&mut self, step: Step) -> StepId {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn compile_record(&mut self, type_id: TypeId, record: &Record, inherited_tags: &[String]) -> Result<Step, String> {
        let (layout, patterns) = (self.layout, self.request.patterns);
        let record_state = patterns.match_prefix(&format!("{}.", record.name));
        let compile_field = |(index, field): (u32, &Field)| {
            let state = patterns.advance_state(&record_state, &field.name);
            let is_scalar = get_scalar_name(&layout.model[field.ty]).is_some();
            // In Java, the primitive fields directly inside a tagged Avro record inherit its tags, unless they are nullable.
            let inherited_tags = if is_scalar { inherited_tags } else { &[] };
            let map_value = layout.is_protobuf.then(|| get_scalar_map_value(layout, field)).flatten();
            let entry_names = map_value.iter().flat_map(|_| list_entry_value_names(&field.name));
            let entry_states: Vec<_> = entry_names.map(|name| patterns.advance_state(&record_state, &name)).collect();
            let entry_tags = merge_tags(entry_states.iter().flat_map(|state| patterns.iter_tags(state)));
            let tags = field.tags.iter().chain(patterns.iter_tags(&state)).chain(inherited_tags).chain(&entry_tags);
            let tags = merge_tags(tags);
            let site = self.request.selects_tags(&tags).then(|| FieldSite {
                is_implicit: layout.is_protobuf && is_scalar && field.default.is_none(),
                ..FieldSite::new(
                    &field.name,
                    format!("{}.{}", record.name, field.name),
                    tags,
                    SiteKind::Opaque("field"),
                )
            });
            // Java visits the values of a Protobuf map as the field `value` of the entry message, with that field's tags.
            if let Some(value) = map_value.filter(|_| self.request.selects_tags(&entry_tags)) {
                let step = Step::Map(self.compile_type(value, site.as_ref(), false)?);
                return Ok((index, self.push_step(step)));
            }
            Ok((index, self.compile_type(field.ty, site.as_ref(), false)?))
        };
        Ok(Step::Record {
            type_id: type_id as u32,
            fields: (0..).zip(&record.fields).map(compile_field).collect::<Result<_, String>>()?,
        })
    }

    /// `field` is the enclosing field, if its tags match the rule.
    fn compile_type(&mut self, type_id: TypeId, field: Option<&FieldSite>, is_in_map: bool) -> Result<StepId, String> {
        let layout = self.layout;
        let step = match &layout.model[type_id] {
            // CEL_FIELD reads a timestamp or a decimal through its logical type.
            Type::Logical { base, logical }
                if has_cel_type(logical)
                    && let Some(name) = get_scalar_name(&layout.model[*base]) =>
            {
                return self.compile_leaf(type_id, field, SiteKind::Scalar(name));
            }
            Type::Logical { base: inner, .. } | Type::Optional(inner) => {
                return self.compile_type(*inner, field, is_in_map);
            }
            Type::Array(item) => Step::Array(self.compile_type(*item, field, is_in_map)?),
            Type::Map { value, .. } => Step::Map(self.compile_type(*value, field, true)?),
            Type::Union(branches) => {
                let field = field.map(|field| FieldSite { is_in_union: true, ..field.clone() });
                Step::Union(
                    branches
                        .iter()
                        .map(|&branch| self.compile_type(branch, field.as_ref(), is_in_map))
                        .collect::<Result<_, _>>()?,
                )
            }
            Type::Record(record) => {
                let tagged_field = field.filter(|field| self.request.shares_tag(&field.tags));
                let leaf = self.compile_leaf(type_id, tagged_field, SiteKind::Opaque("record"))?;
                if leaf != SKIP {
                    return Ok(leaf);
                }
                let inherited_tags =
                    tagged_field.filter(|_| !layout.is_protobuf).map_or(Vec::new(), |field| field.tags.clone());
                return Ok(*self.record_steps.entry((type_id, inherited_tags.clone())).or_insert_with(|| {
                    self.pending.push((self.steps.len(), type_id, record, inherited_tags));
                    self.steps.push(Step::Skip);
                    self.steps.len() - 1
                }));
            }
            Type::Enum(_) => return self.compile_leaf(type_id, field, SiteKind::Opaque("enum")),
            Type::Fixed { .. } => return self.compile_leaf(type_id, field, SiteKind::Opaque("fixed")),
            scalar => {
                let create_kind =
                    if layout.is_protobuf && is_in_map { SiteKind::ProtobufMapValue } else { SiteKind::Scalar };
                return get_scalar_name(scalar)
                    .map_or(Ok(SKIP), |name| self.compile_leaf(type_id, field, create_kind(name)));
            }
        };
        Ok(self.push_step(step))
    }

    fn compile_leaf(&mut self, type_id: TypeId, field: Option<&FieldSite>, kind: SiteKind) -> Result<StepId, String> {
        let Some(field) = field else { return Ok(SKIP) };
        let site_index = self.sites.add_site(FieldSite { kind, ..field.clone() })?;
        Ok(site_index.map_or(SKIP, |site_index| {
            self.push_step(Step::Leaf { site_index, type_id: type_id as u32, is_implicit: field.is_implicit })
        }))
    }
}

/// The value type of `field`, if it is a map of scalars.
fn get_scalar_map_value(layout: &Layout, field: &Field) -> Option<TypeId> {
    let Type::Map { value, .. } = layout.model[field.ty] else { return None };
    get_scalar_name(&layout.model[value]).map(|_| value)
}

/// The names of the field `value` in the entry message of the map `field_name`: as protoc declares the message, and as
/// Java derives it from a `map<>` field, which keeps the case of a name without underscores.
fn list_entry_value_names(field_name: &str) -> [String; 2] {
    let java_name = match field_name.contains('_') {
        true => to_map_entry_name(&field_name.to_lowercase()),
        false => format!("{field_name}Entry"),
    };
    [to_map_entry_name(field_name), java_name].map(|name| name + ".value")
}

/// A scalar type's `typeName` in CEL_FIELD.
fn get_scalar_name(ty: &Type) -> Option<&'static str> {
    Some(match ty {
        Type::String => "STRING",
        Type::Bytes => "BYTES",
        Type::Int32 | Type::Uint32 => "INT",
        Type::Int64 | Type::Uint64 => "LONG",
        Type::Float => "FLOAT",
        Type::Double => "DOUBLE",
        Type::Boolean => "BOOLEAN",
        _ => return None,
    })
}
