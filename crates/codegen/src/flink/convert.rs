//! Maps a model to Flink's data types.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::Value;

use super::types::{DataType, Fixed, Identifier, Kind, Row, RowField};
use schemawire_codec::bail_schema;
use schemawire_codec::error::SchemaError;
use schemawire_codec::model::TimeUnit::{Micros, Nanos};
use schemawire_codec::model::{Field, Logical, Model, Omitted, Record, Type, TypeId, WellKnown, get_simple_name};
use schemawire_codec::schema::Format;

/// SQL has no named types, so a record is expanded at each use, and a small schema can produce a huge table.
const MAX_TYPES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const MAX_DECIMAL_PRECISION: u32 = 38;

const UNION_OMITTED: &str = "Left out, since avro-confluent cannot read a union of several types";
const NAME_OMITTED: &str = "Left out, since avro-confluent refuses names that are not valid in Avro";
const EMPTY_FIXED_OMITTED: &str = "Left out, since avro-confluent cannot read a fixed of size 0";
const STRUCT_OMITTED: &str = "Left out, since the protobuf format cannot read Struct, Value or ListValue";
const UNSIGNED_ITEM_OMITTED: &str = "Left out, since the protobuf format reads the upper half of an unsigned range as negative, and SQL cannot convert it in an array or a map. The signedItems option includes these";
const AS_EPOCH: &str = "BIGINT in the schema's unit since 1970 UTC, since avro-confluent cannot read TIMESTAMP_LTZ";
const AS_COUNT: &str = "A number in the schema's unit, since avro-confluent would lose its fraction of a second";
const AS_UNSCALED: &str = "The unscaled bytes of a decimal, since avro-confluent cannot read a negative scale";
const AS_SIGNED: &str = "Select the computed _unsigned column, since the protobuf format reads these as signed";
const AS_SIGNED_ITEM: &str = "Unsigned, but in an array or a map the upper half of the range is negative";
const ONLY_UTC: &str = "The json format reads these only when they end in Z; make them STRING if they carry offsets";

/// A Flink format. Each supports a subset of Flink's types, which restricts the column types.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reader {
    AvroConfluent,
    Json,
    Protobuf,
}

enum ConversionError {
    /// The reader cannot read this type, so the field that contains it is omitted.
    Unreadable(&'static str),
    Schema(SchemaError),
}

type ConversionResult<T> = Result<T, ConversionError>;

pub struct Converter<'a> {
    model: &'a Model,
    format: Format,
    reader: Option<Reader>,
    open_records: Vec<&'a Record>,
    path: Vec<&'a str>,
    depth: usize,
    /// The number of arrays and maps that contain the current type.
    collection_depth: usize,
    types: usize,
    /// Whether an unsigned integer in an array or a map is read as signed, instead of being omitted.
    pub signed_items: bool,
    /// The paths of the fields that were changed or omitted for the reader, keyed by the explanation.
    pub notes: BTreeMap<&'static str, Vec<String>>,
}

impl<'a> Converter<'a> {
    pub fn new(model: &'a Model, format: Format, reader: Option<Reader>) -> Self {
        let (open_records, path, notes) = Default::default();
        Self {
            model,
            format,
            reader,
            open_records,
            path,
            depth: 0,
            collection_depth: 0,
            types: 0,
            signed_items: false,
            notes,
        }
    }

    pub fn convert_root(&mut self) -> Result<Row<'a>, SchemaError> {
        let mut root = &self.model[self.model.root];
        while let Type::Optional(inner) | Type::Logical { base: inner, .. } = root {
            root = &self.model[*inner];
        }
        let Type::Record(record) = root else {
            bail_schema!("its root is not a record, a message or an object with properties");
        };
        if record.fields.is_empty() {
            bail_schema!("it has no field to make a column of");
        }
        self.convert_record(record)
    }

    fn convert_record(&mut self, record: &'a Record) -> Result<Row<'a>, SchemaError> {
        if self.open_records.iter().any(|open| std::ptr::eq(*open, record)) {
            let name = if record.name.is_empty() { "an object".into() } else { format!("the type {}", record.name) };
            bail_schema!(
                "{name} is recursive: it contains itself at {}, and Flink has no such type",
                self.path.join(".")
            );
        }
        self.open_records.push(record);
        let mut fields = Vec::with_capacity(record.fields.len());
        for field in &record.fields {
            Identifier(&field.name).validate_name()?;
            self.path.push(&field.name);
            match self.convert_field(field) {
                Ok(row_field) => fields.push(row_field),
                Err(ConversionError::Unreadable(reason)) => self.add_note(reason),
                Err(ConversionError::Schema(error)) => return Err(error),
            }
            self.path.pop();
        }
        self.open_records.pop();
        Ok(Row { name: &record.name, doc: record.doc.as_deref(), fields })
    }

    fn convert_field(&mut self, field: &'a Field) -> ConversionResult<RowField<'a>> {
        self.check_avro_name(&field.name)?;
        let mut ty = self.convert_type_id(field.ty)?;
        ty.nullable |= field.omitted == Omitted::Missing || field.oneof.is_some();
        // This format gives null for an empty list or map, and for anything unset in proto2.
        ty.nullable |= self.reader == Some(Reader::Protobuf);
        Ok(RowField {
            name: field.name.clone(),
            ty,
            doc: field.doc.as_deref(),
            default: field.default.as_ref().filter(|_| field.omitted == Omitted::Default),
            aliases: &field.aliases,
        })
    }

    fn convert_type_id(&mut self, id: TypeId) -> ConversionResult<DataType<'a>> {
        self.types += 1;
        if self.types > MAX_TYPES || self.depth == MAX_DEPTH {
            let limits = format!("with named types expanded, it has more than {MAX_TYPES} types or {MAX_DEPTH} levels");
            return Err(ConversionError::Schema(SchemaError(limits)));
        }
        self.depth += 1;
        let converted = self.convert_type(&self.model[id]);
        self.depth -= 1;
        converted
    }

    /// Converts the item type of an array, or the key or value type of a map.
    fn convert_item(&mut self, id: TypeId) -> ConversionResult<Box<DataType<'a>>> {
        self.collection_depth += 1;
        let converted = self.convert_type_id(id);
        self.collection_depth -= 1;
        converted.map(Box::new)
    }

    fn convert_type(&mut self, ty: &'a Type) -> ConversionResult<DataType<'a>> {
        let kind = match ty {
            // A column cannot be declared as NULL, and the json format reads any value into a string.
            Type::Null | Type::Any => return Ok(Kind::String.into_nullable()),
            Type::Optional(inner) => return Ok(self.convert_type_id(*inner)?.kind.into_nullable()),
            Type::Union(branches) => return self.convert_union(branches),
            Type::Literals(values) => return Ok(convert_literals(values)),
            Type::Logical { base, logical } => return self.convert_logical(*base, logical),
            Type::Boolean => Kind::Boolean,
            Type::Int32 => Kind::Int,
            Type::Int64 => Kind::BigInt,
            Type::Uint32 | Type::Uint64 if self.reader == Some(Reader::Protobuf) => {
                match self.collection_depth {
                    0 => self.add_note(AS_SIGNED),
                    _ if self.signed_items => self.add_note(AS_SIGNED_ITEM),
                    _ => return Err(ConversionError::Unreadable(UNSIGNED_ITEM_OMITTED)),
                }
                if matches!(ty, Type::Uint32) { Kind::Uint32Bits } else { Kind::Uint64Bits }
            }
            Type::Uint32 => Kind::BigInt,
            Type::Uint64 => Kind::Decimal { precision: 20, scale: 0, fixed: None },
            Type::Float => Kind::Float,
            Type::Double => Kind::Double,
            Type::String => Kind::String,
            Type::Bytes => Kind::Bytes,
            Type::Fixed { name, size } if self.reads_avro() => Kind::VarBinary(self.convert_fixed(name, *size)?),
            Type::Fixed { size: 0, .. } => Kind::Bytes,
            Type::Fixed { size, .. } => Kind::Binary(*size),
            Type::Enum(symbols) => {
                self.check_avro_name(get_simple_name(&symbols.name))?;
                symbols.symbols.iter().try_for_each(|(symbol, _)| self.check_avro_name(symbol))?;
                Kind::Enum(symbols)
            }
            Type::Array(item) => Kind::Array(self.convert_item(*item)?),
            Type::Map { key, value } => Kind::Map(self.convert_item(*key)?, self.convert_item(*value)?),
            Type::Record(record) if self.format == Format::Json && record.fields.is_empty() => {
                let value = record.rest.map_or(Ok(Kind::String.into_nullable()), |rest| self.convert_type_id(rest))?;
                Kind::Map(Box::new(Kind::String.not_null()), Box::new(value))
            }
            Type::Record(record) => Kind::Row(self.convert_record(record).map_err(ConversionError::Schema)?),
        };
        Ok(kind.not_null())
    }

    fn convert_logical(&mut self, base: TypeId, logical: &Logical) -> ConversionResult<DataType<'a>> {
        let kind = match (logical, self.reader) {
            (Logical::Date, _) => Kind::Date,
            (Logical::Timestamp(unit), Some(Reader::AvroConfluent)) => {
                self.add_note(AS_EPOCH);
                Kind::Epoch(*unit)
            }
            // Flink makes TIME(0) of every TIME in a statement.
            (Logical::Time(_) | Logical::LocalTimestamp(Micros | Nanos), Some(Reader::AvroConfluent)) => {
                self.add_note(AS_COUNT);
                return self.convert_type_id(base);
            }
            // JSON Schema's times end in an offset, which the format rejects.
            (Logical::Time(_), Some(Reader::Json)) => Kind::String,
            (Logical::Timestamp(unit), Some(Reader::Json)) => {
                self.add_note(ONLY_UTC);
                Kind::Instant(*unit)
            }
            (Logical::Time(unit), _) => Kind::Time(*unit),
            (Logical::Timestamp(unit), _) => Kind::Instant(*unit),
            (Logical::LocalTimestamp(unit), _) => Kind::Timestamp(*unit),
            (Logical::Decimal { scale: ..0, .. }, Some(Reader::AvroConfluent)) => {
                self.add_note(AS_UNSCALED);
                return self.convert_type_id(base);
            }
            (&Logical::Decimal { precision, scale }, _)
                if precision + scale.min(0).unsigned_abs() <= MAX_DECIMAL_PRECISION =>
            {
                // Flink has no negative scale, so those trailing zeros count as integer digits.
                let (precision, scale) = (precision + scale.min(0).unsigned_abs(), scale.max(0).unsigned_abs());
                let fixed = match &self.model[base] {
                    Type::Fixed { name, size } if self.reads_avro() => Some(self.convert_fixed(name, *size)?),
                    _ => None,
                };
                Kind::Decimal { precision, scale, fixed }
            }
            (Logical::WellKnown(WellKnown::Struct | WellKnown::Value | WellKnown::ListValue), reader) => {
                reader.map_or(Ok(Kind::String), |_| Err(ConversionError::Unreadable(STRUCT_OMITTED)))?
            }
            (Logical::WellKnown(WellKnown::Timestamp), None) => Kind::Instant(Nanos),
            (Logical::WellKnown(WellKnown::Wrapper), None) => match &self.model[base] {
                Type::Record(Record { fields, .. }) if fields.len() == 1 => self.convert_type_id(fields[0].ty)?.kind,
                _ => return self.convert_type_id(base),
            },
            _ => return self.convert_type_id(base),
        };
        Ok(kind.not_null())
    }

    fn convert_union(&mut self, branches: &[TypeId]) -> ConversionResult<DataType<'a>> {
        let model = self.model;
        let present: Vec<_> = branches.iter().copied().filter(|id| !matches!(model[*id], Type::Null)).collect();
        let all = |test: fn(&Type) -> bool| present.iter().all(|id| test(&model[*id]));
        let mut ty = match present[..] {
            [] => Kind::String.into_nullable(),
            [only] => self.convert_type_id(only)?,
            _ if all(|ty| matches!(ty, Type::Int32 | Type::Int64)) => Kind::BigInt.not_null(),
            _ if all(|ty| matches!(ty, Type::Int32 | Type::Float | Type::Double)) => Kind::Double.not_null(),
            _ if self.format == Format::Json => {
                let is_number = all(|ty| matches!(ty, Type::Int32 | Type::Int64 | Type::Float | Type::Double));
                let nullable = present.iter().any(|id| is_nullable(&model[*id]));
                DataType { kind: if is_number { Kind::Double } else { Kind::String }, nullable }
            }
            _ if self.reads_avro() => return Err(ConversionError::Unreadable(UNION_OMITTED)),
            _ => Kind::Row(self.convert_branches(&present)?).not_null(),
        };
        ty.nullable |= present.len() < branches.len();
        Ok(ty)
    }

    /// Returns a row with one nullable field for each branch.
    fn convert_branches(&mut self, branches: &[TypeId]) -> ConversionResult<Row<'a>> {
        let mut fields = Vec::with_capacity(branches.len());
        for (id, name) in branches.iter().zip(choose_branch_names(self.model, branches)) {
            Identifier(&name).validate_name().map_err(ConversionError::Schema)?;
            fields.push(RowField {
                name,
                ty: self.convert_type_id(*id)?.kind.into_nullable(),
                doc: None,
                default: None,
                aliases: &[],
            });
        }
        Ok(Row { name: "", doc: None, fields })
    }

    fn convert_fixed(&self, name: &'a str, size: usize) -> ConversionResult<Fixed<'a>> {
        self.check_avro_name(get_simple_name(name))?;
        if size == 0 { Err(ConversionError::Unreadable(EMPTY_FIXED_OMITTED)) } else { Ok(Fixed { name, size }) }
    }

    fn check_avro_name(&self, name: &str) -> ConversionResult<()> {
        if self.reads_avro() && !is_avro_name(name) { Err(ConversionError::Unreadable(NAME_OMITTED)) } else { Ok(()) }
    }

    fn reads_avro(&self) -> bool {
        self.reader == Some(Reader::AvroConfluent)
    }

    fn add_note(&mut self, note: &'static str) {
        self.notes.entry(note).or_default().push(self.path.join("."));
    }
}

/// Java's Avro accepts letters of any script.
pub fn is_avro_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Returns the shortest distinct branch names. The branches of a union that repeats a type are numbered.
fn choose_branch_names(model: &Model, branches: &[TypeId]) -> Vec<String> {
    let full: Vec<_> = branches.iter().map(|id| model.describe_type(*id)).collect();
    let short = full.iter().map(|name| get_simple_name(name).to_owned()).collect();
    let numbered = full.iter().enumerate().map(|(index, name)| format!("{name}_{index}")).collect();
    let are_distinct = |names: &Vec<String>| names.iter().collect::<FxHashSet<_>>().len() == names.len();
    [short, full].into_iter().find(are_distinct).unwrap_or(numbered)
}

fn is_nullable(ty: &Type) -> bool {
    match ty {
        Type::Literals(values) => values.contains(&Value::Null),
        _ => matches!(ty, Type::Any | Type::Optional(_) | Type::Union(_)),
    }
}

fn convert_literals<'a>(values: &[Value]) -> DataType<'a> {
    let present = || values.iter().filter(|value| !value.is_null());
    let kind = match present().next() {
        Some(_) if present().all(Value::is_boolean) => Kind::Boolean,
        Some(_) if present().all(Value::is_i64) => Kind::BigInt,
        Some(_) if present().all(Value::is_number) => Kind::Double,
        _ => Kind::String,
    };
    DataType { kind, nullable: values.is_empty() || values.contains(&Value::Null) }
}
