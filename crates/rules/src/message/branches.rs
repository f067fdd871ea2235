//! Chooses the Avro union branch of a computed value, whose JSON form may match several branches.

use std::rc::Rc;

use schemawire_codec::model::{Field, Model, Record, Type, TypeId, get_simple_name};

use super::export::{get_branch_name, is_ambiguous};
use crate::value::Value;

type Entries<'v> = [(Value<'v>, Value<'v>)];

fn is_field_key(field: &Field, key: &Value) -> bool {
    key.as_str().is_some_and(|key| field.name == key || field.aliases.iter().any(|alias| alias == key))
}

fn count_unknown_keys(record: &Record, entries: &Entries) -> usize {
    entries.iter().filter(|(key, _)| !record.fields.iter().any(|field| is_field_key(field, key))).count()
}

fn get_declared_name(ty: &Type) -> Option<&str> {
    match ty {
        Type::Record(record) => Some(&record.name),
        Type::Enum(declared) => Some(&declared.name),
        Type::Fixed { name, .. } => Some(name),
        _ => None,
    }
}

/// Returns the sort key of `branch` for `value`: how much of the value the branch would lose, whether the `writer`
/// schema lacks the branch, and how many fields would take their defaults.
pub fn rank_branch(model: &Model, branch: TypeId, value: &Value, writer: &Model) -> (usize, bool, usize) {
    let is_exact = |rounded: f64| match value.as_integer() {
        Some(integer) => rounded as i128 == integer,
        None => value.as_double() == Some(rounded),
    };
    let is_lossy = match (&model[model.get_base_type(branch)], value) {
        (Type::Record(record), Value::Map(entries)) => {
            let unknown_count = count_unknown_keys(record, entries);
            let is_new = !writer.types.iter().filter_map(get_declared_name).any(|name| name == record.name);
            return (unknown_count, is_new, record.fields.len().saturating_sub(entries.len() - unknown_count));
        }
        (Type::Map { .. }, Value::Map(_)) => return (0, false, usize::MAX),
        // A string is the JSON form of several types, so a branch of its own type goes first.
        (ty, Value::String(_)) => !matches!(ty, Type::String),
        (ty, Value::Bytes(_)) => matches!(ty, Type::String),
        // A decimal takes a number only if no number type holds it.
        (Type::Bytes | Type::Fixed { .. }, _) => value.as_double().is_some(),
        (Type::Float, _) if let Some(number) = value.as_double() => !is_exact((number as f32).into()),
        (Type::Double, _) if let Some(number) = value.as_double() => !is_exact(number),
        _ => false,
    };
    (is_lossy.into(), false, 0)
}

/// If `entries` are the wrapper of a union branch of `writer`, returns the wrapped value, and whether schema resolution
/// allows the name of that branch for the type `target` of `reader`.
pub fn find_wrapped_value<'e, 'v>(
    writer: &Model,
    reader: &Model,
    target: &Type,
    entries: &'e Entries<'v>,
) -> Option<(&'e Value<'v>, bool)> {
    let [(Value::String(name), inner)] = entries else { return None };
    match target {
        Type::Map { .. } => return None,
        Type::Record(record) if count_unknown_keys(record, entries) == 0 => return None,
        _ => {}
    }
    let mut branches = writer.types.iter().flat_map(|ty| match ty {
        Type::Union(branches) => branches.as_slice(),
        Type::Optional(branch) => std::slice::from_ref(branch),
        _ => &[],
    });
    let branch = *branches.find(|&&branch| get_branch_name(writer, branch) == *name)?;
    let is_compatible = match (get_declared_name(&writer[writer.get_base_type(branch)]), get_declared_name(target)) {
        (Some(written), Some(read)) => (reader.aliases.get(read).into_iter().flatten().map(String::as_str))
            .chain([read])
            .any(|name| get_simple_name(name) == get_simple_name(written)),
        (written, read) => written.is_none() && read.is_none(),
    };
    Some((inner, is_compatible))
}

/// Wraps `value` in the name of its type, if that is a record which a union could mistake for another branch.
pub fn wrap_ambiguous_record(model: &Model, type_id: TypeId, value: Value<'static>) -> Value<'static> {
    let is_ambiguous_union =
        |ty: &Type| matches!(ty, Type::Union(branches) if branches.contains(&type_id) && is_ambiguous(model, branches));
    match &model[type_id] {
        Type::Record(record) if model.types.iter().any(is_ambiguous_union) => {
            Value::Map(Rc::new(vec![(record.name.clone().into(), value)]))
        }
        _ => value,
    }
}
