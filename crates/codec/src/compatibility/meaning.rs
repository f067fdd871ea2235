//! Finds changes that registries accept, because the wire type still matches, but that change what a value means.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Incompatibility;
use crate::model::{Enum, EnumNumbers, Logical, Model, Omitted, Record, Type, TypeId};
use crate::options::Options;
use crate::schema::{Format, Schema};

/// Whether reading a value of the logical type `from` as `to` would silently give a different value.
pub fn changes_meaning(from: &Logical, to: &Logical) -> bool {
    match (from.get_inner(), to.get_inner()) {
        (Logical::Other(_), _) | (_, Logical::Other(_)) => false,
        (Logical::Decimal { scale, .. }, Logical::Decimal { scale: to_scale, .. }) => scale != to_scale,
        (from, to) => from != to,
    }
}

/// Whether a decimal of the type `from` can have more digits than `to` allows. Such a value decodes but does not encode.
fn lowers_precision(from: &Logical, to: &Logical) -> bool {
    matches!(
        (from.get_inner(), to.get_inner()),
        (Logical::Decimal { precision, .. }, Logical::Decimal { precision: to_precision, .. }) if precision > to_precision
    )
}

/// Applies [`find_meaning_changes`] to each message type that both schemas have, with Connect types recognized.
pub fn find_schema_meaning_changes(old: &dyn Schema, new: &dyn Schema, format: Format) -> Vec<Incompatibility> {
    let (Ok((old_model, old_ids)), Ok((new_model, new_ids))) = (old.build_complete_model(), new.build_complete_model())
    else {
        return Vec::new();
    };
    let old_ids_by_name: FxHashMap<_, _> = old.message_types().iter().map(|ty| &ty.full_name).zip(old_ids).collect();
    let shared =
        new.message_types().iter().zip(new_ids).filter_map(|(ty, id)| Some((*old_ids_by_name.get(&ty.full_name)?, id)));
    let roots = shared.chain((format != Format::Protobuf).then_some((old_model.root, new_model.root))).collect();
    let options = Options { connect_types: true, ..Options::default() };
    compare_roots(&old_model.apply_options(format, &options), &new_model.apply_options(format, &options), roots, format)
}

/// Compares the fields that `old` and `new` share by number, name or alias, and returns those whose meaning differs.
pub fn find_meaning_changes(old: &Model, new: &Model, format: Format) -> Vec<Incompatibility> {
    compare_roots(old, new, vec![(old.root, new.root)], format)
}

/// `roots` has pairs of an old and a new type id.
fn compare_roots(old: &Model, new: &Model, roots: Vec<(TypeId, TypeId)>, format: Format) -> Vec<Incompatibility> {
    let (mut changes, mut visited) = (Vec::new(), FxHashSet::default());
    let mut pending: Vec<_> = roots.into_iter().rev().map(|(old_id, new_id)| (old_id, new_id, String::new())).collect();
    while let Some((old_id, new_id, path)) = pending.pop() {
        let is_changed = match (&old[old_id], &new[new_id]) {
            (Type::Logical { logical: from, .. }, Type::Logical { logical: to, .. }) => {
                changes_meaning(from, to) || lowers_precision(from, to)
            }
            (Type::Logical { logical: Logical::Decimal { .. }, .. }, Type::String)
            | (Type::String, Type::Logical { logical: Logical::Decimal { .. }, .. })
            | (Type::Int32 | Type::Int64, Type::Uint32 | Type::Uint64 | Type::Boolean)
            | (Type::Int64 | Type::Uint32 | Type::Uint64, Type::Int32 | Type::Boolean)
            | (Type::Uint64, Type::Uint32 | Type::Int64) => true,
            _ => false,
        };
        if is_changed {
            let (from, to) = (old.describe_type(old_id), new.describe_type(new_id));
            changes
                .push(Incompatibility { path, reason: format!("{from} became {to}, which changes existing values") });
            continue;
        }
        match (&old[old_id], &new[new_id]) {
            (&Type::Logical { base: from, .. }, &Type::Logical { base: to, .. }) => pending.push((from, to, path)),
            (Type::Optional(_) | Type::Union(_), _) | (_, Type::Optional(_) | Type::Union(_)) => {
                pending.extend(pair_branches(old, old_id, new, new_id).map(|(from, to)| (from, to, path.clone())));
            }
            (&Type::Array(from), &Type::Array(to)) | (&Type::Map { value: from, .. }, &Type::Map { value: to, .. }) => {
                pending.push((from, to, path));
            }
            (Type::Enum(from), Type::Enum(to)) if visited.insert((old_id, new_id)) => {
                changes.extend(find_renumbered_symbols(from, to));
            }
            (Type::Record(from), Type::Record(to)) if visited.insert((old_id, new_id)) => {
                changes.extend(find_unmatched_fields(from, to, format));
                let old_types: FxHashMap<_, _> = from.fields.iter().map(|field| (&field.name, field.ty)).collect();
                let types_by_number: FxHashMap<_, _> =
                    from.fields.iter().filter_map(|field| Some((field.number?, field.ty))).collect();
                pending.extend(to.fields.iter().rev().filter_map(|field| {
                    let old_type = match field.number {
                        Some(number) => types_by_number.get(&number)?,
                        None => [&field.name].into_iter().chain(&field.aliases).find_map(|name| old_types.get(name))?,
                    };
                    Some((*old_type, field.ty, format!("{}.{}", to.name, field.name)))
                }));
            }
            _ => {}
        }
    }
    let mut seen = FxHashSet::default();
    changes.retain(|change| seen.insert(change.clone()));
    changes
}

/// Finds the Protobuf enum values whose name has another number in `new`.
fn find_renumbered_symbols<'a>(old: &'a Enum, new: &'a Enum) -> impl Iterator<Item = Incompatibility> + 'a {
    let old_numbers: FxHashMap<_, _> = old.symbols.iter().map(|(name, number)| (name, number)).collect();
    new.symbols.iter().filter(|_| new.numbers != EnumNumbers::Hidden).filter_map(move |(name, number)| {
        let old_number = old_numbers.get(name).filter(|&&old_number| old_number != number)?;
        let reason = format!("the number {old_number} became {number}, which changes existing values");
        Some(Incompatibility { path: format!("{}.{name}", new.name), reason })
    })
}

/// Finds the fields of `new` that do not get the value that their name suggests from a record that `old` wrote.
fn find_unmatched_fields<'a>(
    old: &'a Record,
    new: &'a Record,
    format: Format,
) -> impl Iterator<Item = Incompatibility> + 'a {
    let old_fields: FxHashMap<_, _> = old.fields.iter().map(|field| (&field.name, field)).collect();
    new.fields.iter().filter_map(move |field| {
        let old_field = old_fields.get(&field.name);
        let reason = match (old_field.and_then(|it| it.number), field.number) {
            (Some(from), Some(to)) if from != to => {
                format!("the field number {from} became {to}, so the field no longer reads its existing values")
            }
            _ if format == Format::Json
                && field.omitted == Omitted::Required
                && old_field.is_none_or(|it| it.omitted != Omitted::Required) =>
            {
                "the property became required, but existing records may lack it, and decoding adds no default".into()
            }
            _ => return None,
        };
        Some(Incompatibility { path: format!("{}.{}", new.name, field.name), reason })
    })
}

/// Pairs the non-null branches of two types: the only branch of each, or else branches with the same base type name.
fn pair_branches(old: &Model, old_id: TypeId, new: &Model, new_id: TypeId) -> impl Iterator<Item = (TypeId, TypeId)> {
    let list_branches = |model: &Model, id: TypeId| match &model[id] {
        Type::Optional(inner) => vec![*inner],
        Type::Union(branches) => branches.iter().copied().filter(|&id| !matches!(model[id], Type::Null)).collect(),
        _ => vec![id],
    };
    let (from, to) = (list_branches(old, old_id), list_branches(new, new_id));
    let is_single = from.len() == 1 && to.len() == 1;
    // The full description is looked up first, for unions that repeat a base type under several logical types.
    let by_name: FxHashMap<_, _> = [true, false]
        .into_iter()
        .flat_map(|use_base| to.iter().map(move |&id| (if use_base { new.get_base_type(id) } else { id }, id)))
        .map(|(named_id, id)| (new.describe_type(named_id), id))
        .collect();
    from.into_iter().filter_map(move |id| {
        let find = |named_id| by_name.get(&old.describe_type(named_id)).copied();
        Some((id, if is_single { to[0] } else { find(id).or_else(|| find(old.get_base_type(id)))? }))
    })
}
