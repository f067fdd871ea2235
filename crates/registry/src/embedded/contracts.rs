//! The `metadata` and `ruleSet` of a schema: validation, inheritance and merging, as in Confluent's registry.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::error::{ApiError, ErrorCode};
use crate::schema::Definition;

/// The metadata property that pins a schema to a version number. The registry keeps it equal to that number.
const VERSION_PROPERTY: &str = "confluent:version";
const RULE_LISTS: [&str; 3] = ["migrationRules", "domainRules", "encodingRules"];
const MIGRATION_MODES: [&str; 3] = ["UPGRADE", "DOWNGRADE", "UPDOWN"];
const MESSAGE_MODES: [&str; 3] = ["WRITE", "READ", "WRITEREAD"];

/// Checks the shape of `metadata`, and converts its property values to strings.
pub fn normalize_metadata(metadata: &mut Value) -> Result<(), ApiError> {
    let has_shape = |name, is_valid: fn(&Value) -> bool| metadata[name].is_null() || is_valid(&metadata[name]);
    let are_tags = |tags: &Value| tags.as_object().is_some_and(|tags| tags.values().all(Value::is_array));
    if !(metadata.is_object()
        && has_shape("tags", are_tags)
        && has_shape("properties", Value::is_object)
        && has_shape("sensitive", Value::is_array))
    {
        let expected = "{ tags: { path: [tag] }, properties: { name: value }, sensitive: [name] }";
        return Err(ErrorCode::BadRequest.with_message(format!("metadata must have the form {expected}")));
    }
    let properties = metadata.get_mut("properties").and_then(Value::as_object_mut);
    for value in properties.into_iter().flat_map(Map::values_mut).filter(|value| !value.is_string()) {
        *value = value.to_string().into();
    }
    Ok(())
}

/// Checks the rule names and modes of `rule_set`, and fills in each rule's default `kind` and `mode`.
pub fn normalize_rule_set(rule_set: &mut Value) -> Result<(), ApiError> {
    let create_error = |reason: String| ErrorCode::InvalidRuleSet.with_message(format!("Invalid ruleSet: {reason}"));
    let lists = rule_set.as_object_mut().ok_or_else(|| create_error("expected an object".into()))?;
    let mut names = HashSet::new();
    for (list_name, rules) in
        lists.iter_mut().filter(|(name, rules)| RULE_LISTS.contains(&name.as_str()) && !rules.is_null())
    {
        let modes = if list_name == RULE_LISTS[0] { MIGRATION_MODES } else { MESSAGE_MODES };
        for rule in rules.as_array_mut().ok_or_else(|| create_error(format!("{list_name} must be an array")))? {
            let (Some(name), Some(_)) = (rule["name"].as_str().map(str::to_owned), rule["type"].as_str()) else {
                return Err(create_error(format!("each rule in {list_name} needs a name and a type")));
            };
            for (property, default) in [("kind", "TRANSFORM"), ("mode", "WRITEREAD")] {
                if rule[property].is_null() {
                    rule[property] = default.into();
                }
            }
            if !modes.iter().any(|mode| rule["mode"] == *mode) {
                return Err(create_error(format!("the mode of rule '{name}' in {list_name} must be one of {modes:?}")));
            }
            if let Some(name) = names.replace(name) {
                return Err(create_error(format!("two rules are named '{name}'")));
            }
        }
    }
    Ok(())
}

/// Returns `definition` with the metadata and rules that a new version gets: its own or else those of `previous`,
/// merged over the defaults in `config` and under the overrides in `config`.
pub fn inherit_contract(definition: &Definition, previous: Option<&Definition>, config: &Value) -> Definition {
    let merge_layers = |own: Option<Value>, suffix: &str, is_same_item: fn(&Value, &Value) -> bool| {
        let get_layer = |prefix: &str| config.get(format!("{prefix}{suffix}")).cloned();
        [get_layer("default"), own, get_layer("override")]
            .into_iter()
            .flatten()
            .reduce(|base, overlay| merge_layer(base, overlay, is_same_item))
    };
    let metadata = definition.metadata.clone().or_else(|| previous?.metadata.clone());
    let rule_set = definition.rule_set.clone().or_else(|| previous?.rule_set.clone());
    Definition {
        metadata: merge_layers(metadata, "Metadata", Value::eq),
        rule_set: merge_layers(rule_set, "RuleSet", |rule, other| rule["name"] == other["name"]),
        ..definition.clone()
    }
}

/// In a list, an item of `overlay` replaces the same item of `base`, and follows the remaining items of `base`.
fn merge_layer(mut base: Value, overlay: Value, is_same_item: fn(&Value, &Value) -> bool) -> Value {
    for (name, value) in overlay.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match (&mut base[name], value.clone()) {
            (Value::Object(entries), Value::Object(added)) => entries.extend(added),
            (Value::Array(items), Value::Array(added)) => {
                items.retain(|item| !added.iter().any(|other| is_same_item(item, other)));
                items.extend(added);
            }
            (target, value) => *target = value,
        }
    }
    base
}

pub fn get_property<'a>(definition: &'a Definition, name: &str) -> Option<&'a str> {
    definition.metadata.as_ref()?["properties"][name].as_str()
}

pub fn get_version_property(definition: &Definition) -> Option<&str> {
    get_property(definition, VERSION_PROPERTY)
}

pub fn set_version_property(definition: &mut Definition, version: i64) {
    definition.metadata.get_or_insert_default()["properties"][VERSION_PROPERTY] = version.to_string().into();
}

/// Whether two definitions have the same metadata, apart from `confluent:version`, and the same rules.
pub fn has_same_contract(left: &Definition, right: &Definition) -> bool {
    let is_versioned = get_version_property(left).or(get_version_property(right)).is_some();
    let get_comparable = |definition: &Definition| {
        let mut metadata = definition.metadata.clone().or_else(|| is_versioned.then(|| json!({})));
        if let Some(properties) = metadata.as_mut().and_then(|it| it.get_mut("properties")?.as_object_mut()) {
            properties.shift_remove(VERSION_PROPERTY);
        }
        [metadata, definition.rule_set.clone()].map(|value| value.as_ref().map(canonicalize_contract))
    };
    get_comparable(left) == get_comparable(right)
}

/// Sorts the keys of `value` and removes properties that have their default value, which clients send or omit freely.
pub fn canonicalize_contract(value: &Value) -> Value {
    let is_default = |value: &Value| [json!(null), json!(false), json!([]), json!({})].contains(value);
    match value {
        Value::Array(items) => items.iter().map(canonicalize_contract).collect(),
        Value::Object(properties) => {
            let properties = properties.iter().map(|(name, value)| (name.clone(), canonicalize_contract(value)));
            let mut properties: Map<_, _> = properties.filter(|(_, value)| !is_default(value)).collect();
            properties.sort_keys();
            properties.into()
        }
        scalar => scalar.clone(),
    }
}
