//! A format-neutral description of a schema, independent of the value options.
//!
//! The JavaScript generator, the TypeScript types and the Flink columns are all derived from the model.

mod connect;

use std::ops::Index;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

pub use connect::{CONNECT_NAME, parse_integer};

pub type TypeId = usize;

/// Types refer to each other by index, so a model may contain cycles. Every cycle passes through a record.
#[derive(Debug, Clone, Default)]
pub struct Model {
    pub types: Vec<Type>,
    pub root: TypeId,
    /// The aliases of named types, keyed by full name. An alias without a dot is in its type's namespace.
    pub aliases: FxHashMap<String, Vec<String>>,
    /// Tags that are declared on a type instead of a field, where no field rule applies them.
    pub type_tags: Vec<TypeTags>,
    /// The schema attributes of each type that has a `logicalType` or a `connect.name`, for converters.
    pub attributes: FxHashMap<TypeId, Map<String, Value>>,
    /// The root of a JSON Schema if it is a named object, or else its branches if all of them are.
    pub named_json_roots: Vec<NamedRoot>,
}

/// A named type that a whole message can have.
#[derive(Debug, Clone, serde::Serialize)]
pub struct NamedRoot {
    #[serde(rename = "type")]
    pub ty: TypeId,
    pub name: String,
    /// The JSON pointer of a branch of a JSON Schema's root.
    pub pointer: Option<String>,
}

/// The `confluent:tags` of an Avro type object.
#[derive(Debug, Clone, PartialEq)]
pub struct TypeTags {
    /// The full name of the field whose type contains the object, or an empty string outside any record.
    pub field_name: String,
    pub tags: Vec<String>,
}

impl Model {
    pub fn add_type(&mut self, ty: Type) -> TypeId {
        self.types.push(ty);
        self.types.len() - 1
    }

    /// Returns the base type of a logical type, or `id` for any other type.
    pub fn get_base_type(&self, id: TypeId) -> TypeId {
        match self[id] {
            Type::Logical { base, .. } => base,
            _ => id,
        }
    }

    /// Returns the types that the type `id` directly contains.
    pub fn list_children(&self, id: TypeId) -> Vec<TypeId> {
        match &self[id] {
            &(Type::Array(child) | Type::Optional(child) | Type::Logical { base: child, .. }) => vec![child],
            &Type::Map { key, value } => vec![key, value],
            Type::Record(record) => record.fields.iter().map(|field| field.ty).chain(record.rest).collect(),
            Type::Union(branches) => branches.clone(),
            _ => Vec::new(),
        }
    }

    /// Returns the Avro name of the type `id`, for error messages and union branch names.
    pub fn describe_type(&self, id: TypeId) -> String {
        let name = match &self[id] {
            Type::Null => "null",
            Type::Boolean => "boolean",
            Type::Int32 => "int",
            Type::Uint32 => "uint32",
            Type::Int64 => "long",
            Type::Uint64 => "uint64",
            Type::Float => "float",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::Fixed { name, .. } | Type::Enum(Enum { name, .. }) | Type::Record(Record { name, .. }) => name,
            Type::Array(_) => "array",
            Type::Map { .. } => "map",
            Type::Optional(_) | Type::Union(_) => "union",
            Type::Logical { logical, .. } => match logical.get_inner() {
                Logical::Decimal { precision, scale } => return format!("decimal({precision}, {scale})"),
                _ => return logical.format_name(),
            },
            Type::Any | Type::Literals(_) => "JSON value",
        };
        name.to_owned()
    }
}

/// Returns `full_name` without its namespace or package.
pub fn get_simple_name(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or(full_name, |(_, name)| name)
}

impl Index<TypeId> for Model {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id]
    }
}

#[derive(Debug, Clone)]
pub enum Type {
    Null,
    Boolean,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float,
    Double,
    String,
    Bytes,
    Fixed {
        name: String,
        size: usize,
    },
    Enum(Enum),
    Array(TypeId),
    /// Keys are strings, integers or booleans.
    Map {
        key: TypeId,
        value: TypeId,
    },
    Record(Record),
    /// The type, or null. The type is never itself optional, null or a union.
    Optional(TypeId),
    /// Any other union. One branch may be null.
    Union(Vec<TypeId>),
    /// A logical type. The wire and the tape hold its `base` type.
    Logical {
        base: TypeId,
        logical: Logical,
    },
    /// Any JSON value. `Any` and `Literals` occur only in JSON Schema models, which no codec is generated from.
    Any,
    /// One of these JSON values.
    Literals(Vec<Value>),
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    /// The full name, with its namespace or package.
    pub name: String,
    pub doc: Option<String>,
    /// In the order of the record's slots on the tape.
    pub fields: Vec<Field>,
    /// The type of properties besides `fields`, where JSON Schema allows them.
    pub rest: Option<TypeId>,
}

#[derive(Debug, Clone, Default)]
pub struct Field {
    /// The name as declared in the schema.
    pub name: String,
    /// The camelCase name, where the format has one and it differs.
    pub camel_name: Option<String>,
    /// Further names that encoding accepts: Protobuf's JSON names, where they differ from the other two.
    pub json_names: Vec<String>,
    /// The name in Protobuf's canonical JSON, if it is `name` or one of `json_names`.
    pub canonical_json_name: Option<String>,
    pub ty: TypeId,
    pub doc: Option<String>,
    pub omitted: Omitted,
    /// The default in Avro's JSON encoding. It is valid for `ty` if `omitted` is [`Omitted::Default`], or
    /// [`Omitted::Unset`]: a Protobuf field reads as its default while its slot is null.
    pub default: Option<Value>,
    /// The names that the field had in earlier versions.
    pub aliases: Vec<String>,
    /// The Protobuf field number, which identifies the field across versions.
    pub number: Option<u32>,
    /// The index of the oneof. Fields of a record with the same index are mutually exclusive.
    pub oneof: Option<usize>,
    /// The JSON name and the declared name of the oneof.
    pub oneof_names: Vec<String>,
    /// Whether the field is a Protobuf extension.
    pub is_extension: bool,
    /// Whether the field is declared in a proto3 file.
    pub is_proto3: bool,
    /// Whether the field has the Protobuf option `jstype = JS_STRING`.
    pub is_js_string: bool,
    /// The inline tags by which data contract rules select fields: `confluent:tags` or `confluent.field_meta`.
    pub tags: Vec<String>,
}

impl Field {
    /// Returns the key of this field in the JSON form of a message, as Java writes it.
    pub fn get_json_key(&self) -> &String {
        self.canonical_json_name.as_ref().or(self.camel_name.as_ref()).unwrap_or(&self.name)
    }

    pub fn list_names(&self) -> impl Iterator<Item = &String> {
        self.camel_name.iter().chain([&self.name]).chain(&self.json_names)
    }
}

/// How the encoder treats a field that is missing from the value.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Omitted {
    /// An error, unless the field's type accepts null.
    #[default]
    Required,
    /// The field's default is written. The tape holds [`Slot::ABSENT`](crate::tape::Slot::ABSENT).
    Default,
    /// The field is left unset, as it is for null. The tape holds [`Slot::NULL`](crate::tape::Slot::NULL).
    Unset,
    /// The field is also missing from decoded values, like an optional JSON property.
    Missing,
}

#[derive(Debug, Clone, Default)]
pub struct Enum {
    pub name: String,
    pub doc: Option<String>,
    /// Each name with its number. Avro numbers its symbols from zero.
    pub symbols: Vec<(String, i32)>,
    pub numbers: EnumNumbers,
    /// The index of the symbol that a reader substitutes for an unknown symbol.
    pub fallback: Option<usize>,
}

/// Whether an enum's numbers are valid values, as they are in Protobuf.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum EnumNumbers {
    #[default]
    Hidden,
    /// Any 32-bit number is a value.
    Open,
    /// Only the declared numbers are values.
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Logical {
    Date,
    Time(TimeUnit),
    /// An instant.
    Timestamp(TimeUnit),
    /// A date and time without a time zone.
    LocalTimestamp(TimeUnit),
    Decimal {
        precision: u32,
        /// A negative scale multiplies the unscaled value by a power of ten.
        scale: i32,
    },
    Uuid,
    /// Avro's months, days and milliseconds.
    Duration,
    /// A JSON document in a string.
    Json,
    /// A Kafka Connect or Debezium type, as its equivalent logical type. Only [`Model::apply_options`] creates these.
    Connect(Box<Logical>),
    /// A Protobuf well-known type. Its base is the message's own record.
    WellKnown(WellKnown),
    /// A logical type with no built-in conversion, by its name.
    Other(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Struct,
    Value,
    ListValue,
    /// `Int32Value` and the other wrapper types: a record with the one field `value`.
    Wrapper,
    /// `confluent.type.Decimal`.
    Decimal,
}

impl Logical {
    /// Returns the equivalent logical type of a Connect type, or `self` for any other type.
    pub fn get_inner(&self) -> &Self {
        if let Self::Connect(logical) = self { logical } else { self }
    }

    /// Returns the name that Avro's `logicalType` and the `logicalTypes` option use.
    pub fn format_name(&self) -> String {
        let append_unit = |kind: &str, unit: &TimeUnit| format!("{kind}-{unit:?}").to_lowercase();
        match self {
            Self::Date => "date".into(),
            Self::Time(unit) => append_unit("time", unit),
            Self::Timestamp(unit) => append_unit("timestamp", unit),
            Self::LocalTimestamp(unit) => append_unit("local-timestamp", unit),
            Self::Decimal { .. } => "decimal".into(),
            Self::Uuid => "uuid".into(),
            Self::Duration => "duration".into(),
            Self::Json => "json".into(),
            Self::Connect(logical) => logical.format_name(),
            Self::WellKnown(kind) => format!("protobuf.{kind:?}"),
            Self::Other(name) => name.clone(),
        }
    }
}
