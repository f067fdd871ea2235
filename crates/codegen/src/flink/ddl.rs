//! Writes `CREATE TABLE`.

use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::convert::{Converter, Reader};
use super::reader_schema::build_reader_schema;
use super::types::{Identifier, Kind, Literal, Row};
use schemawire_codec::error::SchemaError;
use schemawire_codec::model::{Model, TimeUnit};
use schemawire_codec::schema::Format;

const READER_SCHEMA: &str = "avro-confluent.schema";

/// The parts of a `CREATE TABLE` statement that do not come from the schema.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub name: String,
    /// Overrides the schema's doc string.
    pub comment: Option<String>,
    /// The format that must be able to read the columns, if it is a known one.
    pub reader: Option<Reader>,
    /// Includes the unsigned integers of arrays and maps, which the protobuf format reads as signed.
    pub signed_items: bool,
    pub options: Vec<(String, String)>,
    /// Comment lines to put first.
    pub notes: Vec<String>,
}

/// Returns `None` if the reader can read none of the fields.
pub fn create_table(model: &Model, format: Format, statement: Statement) -> Result<Option<String>, SchemaError> {
    let Statement { name, comment, reader, signed_items, mut options, mut notes } = statement;
    Identifier(&name).validate_name()?;
    let mut converter = Converter::new(model, format, reader);
    converter.signed_items = signed_items;
    let row = converter.convert_root()?;
    if row.fields.is_empty() {
        return Ok(None);
    }
    notes.extend(converter.notes.iter().map(|(note, paths)| format!("{note}: {}", paths.join(", "))));
    if reader == Some(Reader::AvroConfluent) && options.iter().all(|(key, _)| key != READER_SCHEMA) {
        options.extend(build_reader_schema(&row, model).map(|schema| (READER_SCHEMA.to_owned(), schema)));
    }

    let notes: Vec<_> = notes.iter().map(|note| format!("-- {}\n", collapse_whitespace(note))).collect();
    let options: Vec<_> = options.iter().map(|(key, value)| format!("{} = {}", Literal(key), Literal(value))).collect();
    Ok(Some(format!(
        "{}CREATE TABLE {} (\n  {}\n){} WITH (\n  {}\n);",
        notes.concat(),
        Identifier(&name),
        format_columns(&row).join(",\n  "),
        format_comment_clause(comment.as_deref().or(row.doc)),
        options.join(",\n  "),
    )))
}

/// Returns the row's columns, followed by a computed column for each epoch column and each unsigned integer.
fn format_columns(row: &Row) -> Vec<String> {
    let mut columns = Vec::with_capacity(row.fields.len());
    let mut computed = Vec::new();
    for row_field in &row.fields {
        let column = Identifier(&row_field.name).to_string();
        columns.push(format!("{column} {}{}", row_field.ty, format_comment_clause(row_field.doc)));
        collect_unsigned_columns(&row_field.ty.kind, &row_field.name, &column, &mut computed);
        let millis = match row_field.ty.kind {
            Kind::Epoch(TimeUnit::Millis) => column,
            Kind::Epoch(TimeUnit::Micros) => format!("CAST(FLOOR({column} / 1000.0) AS BIGINT)"),
            Kind::Epoch(TimeUnit::Nanos) => format!("CAST(FLOOR({column} / 1000000.0) AS BIGINT)"),
            _ => continue,
        };
        computed.push((format!("{}_ltz", row_field.name), format!("TO_TIMESTAMP_LTZ({millis}, 3)")));
    }
    let mut taken: FxHashSet<_> = row.fields.iter().map(|row_field| row_field.name.clone()).collect();
    for (mut name, expression) in computed {
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        if Identifier(&name).validate_name().is_ok() {
            columns.push(format!("{} AS {expression}", Identifier(&name)));
        }
    }
    columns
}

/// Appends to `computed` a column name and an expression for each unsigned integer at the SQL path `field` or in its
/// nested rows. Flink SQL has no expression that converts the items of an array or a map.
fn collect_unsigned_columns(kind: &Kind, name: &str, field: &str, computed: &mut Vec<(String, String)>) {
    let (ty, modulus) = match kind {
        Kind::Uint32Bits => ("BIGINT", 1u128 << 32),
        Kind::Uint64Bits => ("DECIMAL(20, 0)", 1 << 64),
        Kind::Row(row) => {
            for nested in &row.fields {
                let (name, field) =
                    (format!("{name}_{}", nested.name), format!("{field}.{}", Identifier(&nested.name)));
                collect_unsigned_columns(&nested.ty.kind, &name, &field, computed);
            }
            return;
        }
        _ => return,
    };
    // Flink rejects a numeric literal of more than 64 bits.
    let sum = format!("{field} + CAST('{modulus}' AS {ty})");
    let expression = format!("CAST(CASE WHEN {field} < 0 THEN {sum} ELSE {field} END AS {ty})");
    computed.push((format!("{name}_unsigned"), expression));
}

fn format_comment_clause(text: Option<&str>) -> String {
    let text = collapse_whitespace(text.unwrap_or_default());
    if text.is_empty() { text } else { format!(" COMMENT {}", Literal(&text)) }
}

/// A line break would end a `--` comment, and SQL shells split their input by lines.
fn collapse_whitespace(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
