//! The mapping from a model to JavaScript values, and the two tiers that move those values to and from the tape: the
//! type table of the interpreter, and the generators of the code for hot schemas.

mod convert_json;
mod json_lines;
mod json_shapes;
mod logical;
mod protobuf;
mod read_protobuf_es;
mod read_value;
mod source;
mod type_flags;
mod type_names;
mod type_table;
mod write_value;

pub use convert_json::generate_json_conversions;
pub use json_lines::build_json_lines_plan;
pub use json_shapes::describe_json_shapes;
pub use read_value::generate_value_reader;
pub use type_names::describe_type_names;
pub use type_table::build_type_table;
pub use write_value::generate_value_writer;

use schemawire_codec::model::{EnumNumbers, Field, Model, Omitted, Type, TypeId};
use schemawire_codec::options::{Int64, Options};
use schemawire_codec::schema::Format;

#[derive(Clone, Copy)]
pub struct JsTypeMapping<'a> {
    pub model: &'a Model,
    pub format: Format,
    pub options: &'a Options,
}

/// The JavaScript type of a value, which distinguishes the branches of a union.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Null,
    Boolean,
    Number,
    BigInt,
    String,
    Bytes,
    Array,
    Object,
    Date,
    #[serde(rename = "Temporal.Instant")]
    Instant,
    #[serde(rename = "Temporal.PlainDate")]
    PlainDate,
    #[serde(rename = "Temporal.PlainTime")]
    PlainTime,
    #[serde(rename = "Temporal.PlainDateTime")]
    PlainDateTime,
    #[serde(rename = "Temporal.Duration")]
    Duration,
    /// Any of the other kinds.
    Unknown,
}

/// What a logical type decodes to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conversion {
    /// The value of its base type.
    None,
    /// The result of a converter in `js/engine/logical`.
    BuiltIn(Kind),
    /// The result of the user's converter.
    Custom,
}

impl<'a> JsTypeMapping<'a> {
    pub fn new(model: &'a Model, format: Format, options: &'a Options) -> Self {
        Self { model, format, options }
    }

    /// Returns the name of the property to which `field` decodes.
    pub fn get_property_name<'f>(&self, field: &'f Field) -> &'f str {
        field.camel_name.as_deref().filter(|_| !self.options.keep_case).unwrap_or(&field.name)
    }

    /// Returns the second property name that encoding accepts for `field`.
    pub fn get_alternate_name<'f>(&self, field: &'f Field) -> Option<&'f str> {
        let camel = field.camel_name.as_deref()?;
        Some(if self.options.keep_case { camel } else { &field.name })
    }

    /// Whether encoding accepts a base64 string for bytes.
    pub fn accepts_base64(&self) -> bool {
        self.format == Format::Protobuf
    }

    /// Whether an enum decodes to its names. A number without a name stays a number.
    pub fn decodes_names(&self, numbers: EnumNumbers) -> bool {
        numbers == EnumNumbers::Hidden || self.options.enum_names
    }

    pub fn get_kind(&self, id: TypeId) -> Kind {
        match &self.model[id] {
            Type::Null => Kind::Null,
            Type::Boolean => Kind::Boolean,
            Type::Int64 | Type::Uint64 if self.options.int64 == Int64::BigInt => Kind::BigInt,
            Type::Int64 | Type::Uint64 if self.options.int64 == Int64::String => Kind::String,
            Type::Int32 | Type::Uint32 | Type::Int64 | Type::Uint64 | Type::Float | Type::Double => Kind::Number,
            Type::Enum(symbols) if !self.decodes_names(symbols.numbers) => Kind::Number,
            Type::String | Type::Enum(_) => Kind::String,
            Type::Bytes | Type::Fixed { .. } => Kind::Bytes,
            Type::Array(_) => Kind::Array,
            Type::Map { .. } | Type::Record(_) => Kind::Object,
            Type::Logical { base, logical } => match self.get_conversion(*base, logical) {
                Conversion::None => self.get_kind(*base),
                Conversion::BuiltIn(kind) => kind,
                Conversion::Custom => Kind::Unknown,
            },
            Type::Optional(_) | Type::Union(_) | Type::Any | Type::Literals(_) => Kind::Unknown,
        }
    }

    /// Whether a union decodes to `{ branchName: value }`, because two of its branches have the same kind.
    pub fn is_wrapped(&self, branches: &[TypeId]) -> bool {
        let kinds: Vec<_> =
            branches.iter().map(|&branch| self.get_kind(branch)).filter(|&kind| kind != Kind::Null).collect();
        let is_shared = |(index, kind)| kinds[..index].contains(kind) || *kind == Kind::Unknown;
        self.format == Format::Avro && kinds.len() > 1 && kinds.iter().enumerate().any(is_shared)
    }

    /// Returns the wrapper key of each branch: the full name of a named type, otherwise the name of its base type.
    pub fn get_branch_names(&self, branches: &[TypeId]) -> Vec<String> {
        let mut used_names = rustc_hash::FxHashSet::default();
        let names = branches.iter().enumerate().map(|(index, &branch)| {
            // Registries hold unions that repeat a base type under another logical type.
            let label = self.model.describe_type(self.model.get_base_type(branch));
            let names = [label.clone(), self.model.describe_type(branch)];
            names.into_iter().find(|name| used_names.insert(name.clone())).unwrap_or_else(|| format!("{label}#{index}"))
        });
        names.collect()
    }

    /// Whether encoding rejects a value that lacks `field`.
    fn is_required(&self, field: &Field) -> bool {
        field.omitted == Omitted::Required && !self.accepts_null(field.ty)
    }

    /// Returns the kind of the unwrapped values that are written to `branch` with no search for the best branch.
    ///
    /// A record that drops unknown properties has none, because it would accept a wrapped value and drop its content.
    fn get_dispatch_kind(&self, branch: TypeId) -> Option<Kind> {
        let is_record = matches!(self.model[self.model.get_base_type(branch)], Type::Record(_));
        Some(self.get_kind(branch)).filter(|&kind| kind != Kind::Null && !(self.options.drop_unknown && is_record))
    }

    /// Whether `branch` of `branches` is a `float` that leaves the numbers that it would round to a `long` branch.
    fn requires_exact_float(&self, branches: &[TypeId], branch: TypeId) -> bool {
        matches!(self.model[branch], Type::Float) && branches.iter().any(|&id| matches!(self.model[id], Type::Int64))
    }

    pub fn accepts_null(&self, id: TypeId) -> bool {
        match &self.model[id] {
            Type::Null | Type::Optional(_) => true,
            Type::Union(branches) => branches.iter().any(|&branch| matches!(self.model[branch], Type::Null)),
            _ => false,
        }
    }
}
