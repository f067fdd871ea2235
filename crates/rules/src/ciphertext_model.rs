//! The model of a message whose tagged fields are encrypted, for a user's executor that runs after an ENCRYPT rule. A
//! converter could reject or modify a ciphertext, so no type that holds one is a logical type.

use std::any::Any;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use schemawire_codec::error::SchemaError;
use schemawire_codec::json_schema::JsonSchema;
use schemawire_codec::model::{Model, Type, TypeId};
use schemawire_codec::schema::Schema;
use serde::Deserialize;

use crate::field_encryption::is_decryptable;
use crate::fields::{FieldSelector, JsonSelector, SchemaView, SelectorRequest, StateSet, TagPatterns, find_ancestors};
use crate::message::Layout;

const MAX_TYPE_COUNT: usize = 1 << 20;

/// The fields that some ENCRYPT rules select.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EncryptedFields {
    /// An empty list selects every field.
    tags: Vec<String>,
    metadata_tags: BTreeMap<String, Vec<String>>,
}

impl EncryptedFields {
    /// `model` describes `message_type` of `schema`, with the value options applied. Its tape layout does not change.
    pub fn remove_conversions(
        &self,
        model: &mut Model,
        schema: &dyn Schema,
        message_type: usize,
    ) -> Result<(), SchemaError> {
        let layout;
        let view = match (schema as &dyn Any).downcast_ref::<JsonSchema>() {
            Some(json) => SchemaView::Json(json.get_graph()),
            None => {
                layout = Layout::new(schema.build_model(message_type)?, !schema.message_types().is_empty(), false);
                SchemaView::Typed(&layout)
            }
        };
        let patterns = &TagPatterns::new(&self.metadata_tags);
        let request = SelectorRequest { selects_ciphertext: true, ..SelectorRequest::new(&self.tags, patterns) };
        let (selector, sites) = FieldSelector::compile_selector(&view, &request, &mut |site| Ok(is_decryptable(site)))
            .map_err(SchemaError)?;
        let ciphertext_types = match selector {
            FieldSelector::Json(selector) => FxHashSet::from_iter([replace_json_types(model, &selector)?]),
            FieldSelector::Typed(_) => {
                replace_field_types(model, &sites.into_iter().map(|site| site.full_name).collect())
            }
        };
        let children = (0..model.types.len()).map(|id| model.list_children(id));
        let holds_ciphertext = find_ancestors(children, |id| ciphertext_types.contains(&id));
        for id in (0..model.types.len()).filter(|&id| holds_ciphertext[id]) {
            model.types[id] = model[model.get_base_type(id)].clone();
        }
        Ok(())
    }
}

/// Gives each of the fields `full_names` its own string and bytes types, which the function returns.
fn replace_field_types(model: &mut Model, full_names: &FxHashSet<String>) -> FxHashSet<TypeId> {
    let mut ciphertext_types = FxHashSet::default();
    for id in 0..model.types.len() {
        let Type::Record(mut record) = model[id].clone() else { continue };
        for field in &mut record.fields {
            if full_names.contains(&format!("{}.{}", record.name, field.name)) {
                field.ty = copy_field_type(model, field.ty, &mut ciphertext_types);
            }
        }
        model.types[id] = Type::Record(record);
    }
    ciphertext_types
}

fn copy_field_type(model: &mut Model, id: TypeId, ciphertext_types: &mut FxHashSet<TypeId>) -> TypeId {
    let mut copy = model[id].clone();
    match &mut copy {
        Type::String | Type::Bytes => _ = ciphertext_types.insert(model.types.len()),
        Type::Array(child)
        | Type::Optional(child)
        | Type::Map { value: child, .. }
        | Type::Logical { base: child, .. } => {
            *child = copy_field_type(model, *child, ciphertext_types);
        }
        Type::Union(branches) => {
            branches.iter_mut().for_each(|branch| *branch = copy_field_type(model, *branch, ciphertext_types));
        }
        _ => return id,
    }
    add_copy(model, id, copy)
}

/// Adds the type `copy`, with the attributes of the type `original`.
fn add_copy(model: &mut Model, original: TypeId, copy: Type) -> TypeId {
    let id = model.add_type(copy);
    if let Some(attributes) = model.attributes.get(&original).cloned() {
        model.attributes.insert(id, attributes);
    }
    id
}

/// Gives each selected value one new type, which the function returns. A JSON type can be encrypted at only some of its
/// paths, so the types on the paths to the selected values are copied, once for each set of the selector's states.
fn replace_json_types(model: &mut Model, selector: &JsonSelector) -> Result<TypeId, SchemaError> {
    let ciphertext_type = model.add_type(Type::Any);
    let (mut copies, mut pending) = (FxHashMap::<(TypeId, StateSet), TypeId>::default(), Vec::new());
    let mut replace_type = |model: &mut Model, pending: &mut Vec<_>, id: &mut TypeId, states: StateSet| {
        if selector.selects_value(&states) {
            *id = ciphertext_type;
        } else if !states.is_empty() {
            *id = *copies.entry((*id, states.clone())).or_insert_with(|| {
                let copy = add_copy(model, *id, model[*id].clone());
                pending.push((copy, states));
                copy
            });
        }
    };
    let (mut root, mut named_roots) = (model.root, std::mem::take(&mut model.named_json_roots));
    for id in named_roots.iter_mut().map(|named| &mut named.ty).chain([&mut root]) {
        replace_type(model, &mut pending, id, selector.list_root_states());
    }
    (model.root, model.named_json_roots) = (root, named_roots);
    while let Some((id, states)) = pending.pop() {
        if model.types.len() > MAX_TYPE_COUNT {
            return Err(SchemaError(format!("resolving the schema's tags takes more than {MAX_TYPE_COUNT} types")));
        }
        let mut copy = model[id].clone();
        let mut replace_child = |child: &mut TypeId, states| replace_type(model, &mut pending, child, states);
        match &mut copy {
            Type::Optional(inner) | Type::Logical { base: inner, .. } => replace_child(inner, states),
            Type::Union(branches) => branches.iter_mut().for_each(|branch| replace_child(branch, states.clone())),
            Type::Array(item) => replace_child(item, selector.list_item_states(&states)),
            Type::Map { value, .. } => replace_child(value, selector.list_property_states(&states, None)),
            Type::Record(record) => {
                for field in &mut record.fields {
                    replace_child(&mut field.ty, selector.list_property_states(&states, Some(&field.name)));
                }
                if let Some(rest) = &mut record.rest {
                    replace_child(rest, selector.list_property_states(&states, None));
                }
            }
            _ => {}
        }
        model.types[id] = copy;
    }
    Ok(ciphertext_type)
}
