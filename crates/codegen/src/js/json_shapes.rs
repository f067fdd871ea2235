//! Describes the types of a JSON Schema to `js/engine/json-branches.ts`, which selects the branch of a union.

use schemawire_codec::model::{Field, Omitted, Type};
use serde_json::{Value, json};

use super::{Conversion, JsTypeMapping};

/// Returns the `Shape` of each type of the model.
pub fn describe_json_shapes(mapping: JsTypeMapping) -> Value {
    let model = mapping.model;
    let describe_type = |id| match &model[id] {
        Type::Null => json!({ "kind": "null" }),
        Type::Boolean => json!({ "kind": "boolean" }),
        Type::Int32 | Type::Int64 => json!({ "kind": "integer" }),
        Type::Double if model.is_base64_number(id) => json!({ "kind": "decimal" }),
        Type::Float | Type::Double => json!({ "kind": "number" }),
        Type::String => json!({ "kind": "string" }),
        Type::Literals(values) if !values.iter().any(|value| value.is_array() || value.is_object()) => {
            json!({ "kind": "literals", "values": values })
        }
        Type::Array(item) => json!({ "kind": "array", "item": item }),
        Type::Map { value, .. } => json!({ "kind": "object", "fields": [], "rest": value }),
        Type::Record(record) => {
            let describe_field = |field: &Field| json!({ "name": field.name, "type": field.ty, "isRequired": field.omitted == Omitted::Required });
            json!({ "kind": "object", "fields": Value::from_iter(record.fields.iter().map(describe_field)), "rest": record.rest })
        }
        Type::Optional(inner) => json!({ "kind": "union", "branches": [inner], "isNullable": true }),
        Type::Union(branches) => json!({ "kind": "union", "branches": branches }),
        &Type::Logical { base, ref logical } => {
            let kind = if model.is_base64_number(id) { "decimal" } else { "logical" };
            let is_decoded_as_base = mapping.get_conversion(base, logical) == Conversion::None;
            let decoded_kind = (!is_decoded_as_base).then(|| mapping.get_kind(id));
            let is_converted = mapping.has_encoder(base, logical);
            json!({ "kind": kind, "base": base, "isConverted": is_converted, "decodedKind": decoded_kind })
        }
        _ => json!({ "kind": "any" }),
    };
    (0..model.types.len()).map(describe_type).collect()
}
