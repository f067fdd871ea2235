//! The Avro schema that `avro-confluent` reads with.
//!
//! By default the format derives a schema from the columns. That schema has no enums, fixed types, defaults or aliases,
//! so it fails on enums, on fixed types and on messages written before a field was added or renamed. Flink accepts an
//! explicit schema only if it maps exactly to the columns, so this one is built from the columns.

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::convert::is_avro_name;
use super::types::{DataType, Fixed, Kind, Row, RowField};
use schemawire_codec::model::{Model, get_simple_name};

/// Returns the reader schema for `row`, or `None` if the schema that Flink derives is sufficient.
pub fn build_reader_schema(row: &Row, model: &Model) -> Option<String> {
    let mut writer = SchemaWriter { model, defined: FxHashSet::default(), renamed: 0, is_needed: false };
    let schema = writer.write_record(row);
    writer.is_needed.then(|| schema.to_string())
}

struct SchemaWriter<'a> {
    model: &'a Model,
    defined: FxHashSet<&'a str>,
    renamed: usize,
    is_needed: bool,
}

impl<'a> SchemaWriter<'a> {
    fn write_record(&mut self, row: &Row<'a>) -> Value {
        let fields =
            |writer: &mut Self| row.fields.iter().map(|row_field| writer.write_field(row_field)).collect::<Vec<_>>();
        if is_avro_name(get_simple_name(row.name)) {
            return self.write_named_type(row.name, |writer| json!({ "type": "record", "fields": fields(writer) }));
        }
        // Records resolve by their fields, so any valid name works.
        self.renamed += 1;
        let name = format!("schemawire.renamed.Record{}", self.renamed);
        json!({ "type": "record", "name": name, "fields": fields(self) })
    }

    fn write_field(&mut self, row_field: &RowField<'a>) -> Value {
        let default = get_valid_default(row_field);
        let mut field = json!({ "name": row_field.name, "type": self.write_type(&row_field.ty, default.is_none()) });
        self.is_needed |= default.is_some() || !row_field.aliases.is_empty();
        if !row_field.aliases.is_empty() {
            field["aliases"] = json!(row_field.aliases);
        }
        if default.is_some() || row_field.ty.nullable {
            field["default"] = default.cloned().unwrap_or_default();
        }
        field
    }

    fn write_type(&mut self, ty: &DataType<'a>, null_first: bool) -> Value {
        let schema = match &ty.kind {
            Kind::Boolean => json!("boolean"),
            Kind::Int | Kind::Uint32Bits | Kind::Time(_) => json!("int"),
            Kind::BigInt | Kind::Uint64Bits | Kind::Epoch(_) => json!("long"),
            Kind::Float => json!("float"),
            Kind::Double => json!("double"),
            Kind::String => json!("string"),
            Kind::Bytes | Kind::Binary(_) => json!("bytes"),
            Kind::Date => json!({ "type": "int", "logicalType": "date" }),
            // The format does not support local timestamps, and reads this type as one.
            Kind::Timestamp(_) | Kind::Instant(_) => json!({ "type": "long", "logicalType": "timestamp-millis" }),
            Kind::Enum(symbols) => {
                self.is_needed = true;
                let names: Vec<_> = symbols.symbols.iter().map(|(symbol, _)| symbol).collect();
                let mut schema = json!({ "type": "enum", "symbols": names });
                if let Some(fallback) = symbols.fallback {
                    schema["default"] = json!(names[fallback]);
                }
                self.write_named_type(&symbols.name, |_| schema)
            }
            Kind::VarBinary(fixed) => self.write_fixed(fixed, json!({})),
            Kind::Decimal { precision, scale, fixed } => {
                let schema =
                    json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale });
                match fixed {
                    Some(fixed) => self.write_fixed(fixed, schema),
                    None => schema,
                }
            }
            Kind::Array(item) => json!({ "type": "array", "items": self.write_type(item, true) }),
            Kind::Map(_, value) => json!({ "type": "map", "values": self.write_type(value, true) }),
            Kind::Row(row) => self.write_record(row),
        };
        match (ty.nullable, null_first) {
            (false, _) => schema,
            (true, true) => json!(["null", schema]),
            (true, false) => json!([schema, "null"]),
        }
    }

    fn write_fixed(&mut self, fixed: &Fixed<'a>, mut schema: Value) -> Value {
        self.is_needed = true;
        schema["type"] = json!("fixed");
        schema["size"] = json!(fixed.size);
        self.write_named_type(fixed.name, |_| schema)
    }

    /// Returns the definition of a named type on its first use, and `name` on later uses.
    fn write_named_type(&mut self, name: &'a str, define: impl FnOnce(&mut Self) -> Value) -> Value {
        if !self.defined.insert(name) {
            return json!(name);
        }
        let mut schema = define(self);
        schema["name"] = json!(name);
        let aliases = self.model.aliases.get(name).into_iter().flatten();
        let aliases: Vec<_> = aliases.filter(|alias| alias.split('.').all(is_avro_name)).collect();
        if !aliases.is_empty() {
            self.is_needed = true;
            schema["aliases"] = json!(aliases);
        }
        if !name.contains('.') {
            schema["namespace"] = json!("");
        }
        schema
    }
}

/// Returns a non-null default that Java's parser accepts. A rejected default would fail the whole table.
fn get_valid_default<'a>(row_field: &RowField<'a>) -> Option<&'a Value> {
    row_field.default.filter(|value| matches_type(value, &row_field.ty.kind))
}

fn matches_type(value: &Value, kind: &Kind) -> bool {
    // A union's default must be of its first branch.
    let matches_item =
        |value: &Value, ty: &DataType| if ty.nullable { value.is_null() } else { matches_type(value, &ty.kind) };
    match (kind, value) {
        (Kind::Boolean, Value::Bool(_)) | (Kind::Float | Kind::Double, Value::Number(_)) => true,
        (Kind::Int | Kind::Date, _) => value.as_i64().is_some_and(|int| i32::try_from(int).is_ok()),
        (Kind::BigInt | Kind::Epoch(_) | Kind::Timestamp(_), _) => value.is_i64(),
        (Kind::String | Kind::Bytes | Kind::VarBinary(_) | Kind::Decimal { .. }, Value::String(_)) => true,
        (Kind::Enum(symbols), Value::String(name)) => symbols.symbols.iter().any(|(symbol, _)| symbol == name),
        (Kind::Array(item), Value::Array(items)) => items.iter().all(|value| matches_item(value, item)),
        (Kind::Map(_, item), Value::Object(entries)) => entries.values().all(|value| matches_item(value, item)),
        (Kind::Row(row), Value::Object(entries)) => {
            row.fields.iter().all(|row_field| match (entries.get(&row_field.name), get_valid_default(row_field)) {
                (Some(value), Some(_)) => matches_type(value, &row_field.ty.kind),
                (Some(value), None) => matches_item(value, &row_field.ty),
                (None, default) => default.is_some() || row_field.ty.nullable,
            })
        }
        _ => false,
    }
}
