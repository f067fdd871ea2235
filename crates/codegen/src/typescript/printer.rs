//! Prints the types of one model.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::text::{format_doc_comment, format_property_key, format_string_literal};
use crate::js::{Conversion, JsTypeMapping, Kind};
use schemawire_codec::bail_schema;
use schemawire_codec::error::SchemaError;
use schemawire_codec::model::{
    Enum, EnumNumbers, Field, Logical, Model, NamedRoot, Omitted, Record, Type, TypeId, WellKnown,
};
use schemawire_codec::options::Int64;
use schemawire_codec::schema::Format;
use schemawire_codec::tape::MAX_SAFE_INTEGER;

pub const INPUT_SUFFIX: &str = "Input";

/// Unnamed types are inlined at each use, so a JSON Schema's `$ref`s can multiply them exponentially.
const MAX_TYPES_IN_DECLARATION: usize = 200_000;

/// A type that is declared in the modules that use it.
pub struct Helper {
    pub name: &'static str,
    pub text: &'static str,
}

const INT64_INPUT: Helper = Helper {
    name: "Int64Input",
    text: "/** A 64-bit integer: a safe integer, a bigint, a string of digits or a `Long`. */\n\
           export type Int64Input = number | bigint | string | { low: number; high: number; unsigned: boolean }\n",
};
const JSON_VALUE: Helper = Helper {
    name: "JsonValue",
    text: "/** What a `google.protobuf.Value` holds. */\n\
           export type JsonValue = null | boolean | number | string | JsonValue[] | { [key: string]: JsonValue }\n",
};
pub const UNKNOWN_FIELD: Helper = Helper {
    name: "UnknownField",
    text: "/** A Protobuf field that the schema does not declare. */\n\
           export type UnknownField = { readonly no: number; readonly wireType: number; readonly data: Uint8Array }\n",
};
pub const HELPERS: [Helper; 3] = [INT64_INPUT, JSON_VALUE, UNKNOWN_FIELD];

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Decoded,
    Input,
}

/// The members of a union type. Most types have one member.
pub type Members = Vec<String>;

/// Returns the full name of the type `id` if it gets its own declaration.
pub fn get_declared_name(model: &Model, id: TypeId) -> Option<&str> {
    match &model[id] {
        Type::Record(Record { name, .. }) | Type::Enum(Enum { name, .. }) => Some(name),
        _ => None,
    }
}

/// The `$typeName` of a record that can be the root of a message.
#[derive(Clone, Copy)]
pub struct TypeNameProperty<'a> {
    pub value: &'a str,
    /// Whether another value can contain the record. A nested record has no `$typeName`.
    pub is_nested: bool,
}

pub struct Printer<'a> {
    pub mapping: JsTypeMapping<'a>,
    identifier: &'a dyn Fn(&str) -> String,
    pub side: Side,
    /// For the record that [`Self::print_declarations`] prints.
    pub type_name_property: Option<TypeNameProperty<'a>>,
    types_printed: usize,
    /// The named types that the text refers to.
    pub referenced_types: Vec<TypeId>,
    pub helpers: FxHashSet<&'static str>,
}

impl<'a> Printer<'a> {
    pub fn new(mapping: JsTypeMapping<'a>, identifier: &'a dyn Fn(&str) -> String) -> Self {
        let (type_name_property, referenced_types, helpers) = Default::default();
        Self {
            mapping,
            identifier,
            side: Side::Decoded,
            type_name_property,
            types_printed: 0,
            referenced_types,
            helpers,
        }
    }

    /// Returns the decoded and the input declaration of the type `id`.
    pub fn print_declarations(&mut self, id: TypeId, full_name: &str) -> Result<String, SchemaError> {
        let declarations = [Side::Decoded, Side::Input].map(|side| {
            self.side = side;
            self.print_declaration(id, full_name)
        });
        if self.types_printed > MAX_TYPES_IN_DECLARATION {
            bail_schema!(
                "the type of {full_name} is too large to print: more than {MAX_TYPES_IN_DECLARATION} inlined types"
            );
        }
        Ok(declarations.join("\n"))
    }

    fn print_declaration(&mut self, id: TypeId, full_name: &str) -> String {
        let name = self.get_type_name(full_name);
        let purpose =
            self.is_input().then(|| format!("What `encode` takes for a {{@link {}}}.", (self.identifier)(full_name)));
        let doc = |own: &Option<String>, more: Option<&str>| {
            format_doc_comment("", &[purpose.as_deref().or(own.as_deref()), more])
        };
        match &self.mapping.model[id] {
            Type::Record(record) if self.mapping.is_protobuf_es() && self.is_input() => {
                let message = (self.identifier)(full_name);
                format!("{}export type {name} = {message} | {}\n", doc(&record.doc, None), self.print_body(record))
            }
            Type::Record(record) if self.mapping.is_protobuf_es() => {
                format!("{}export interface {name} {}\n", doc(&record.doc, None), self.print_protobuf_es_body(record))
            }
            Type::Record(record) => {
                format!("{}export interface {name} {}\n", doc(&record.doc, None), self.print_body(record))
            }
            Type::Enum(symbols) => {
                let shows_numbers = !self.is_input() && !self.mapping.decodes_names(symbols.numbers);
                let legend = symbols.symbols.iter().map(|(name, number)| format!("- {number}: `{name}`\n"));
                let legend = shows_numbers.then(|| legend.collect::<String>());
                format!(
                    "{}export type {name} = {}\n",
                    doc(&symbols.doc, legend.as_deref()),
                    join_union(self.print_symbols(symbols))
                )
            }
            _ => format!("{}export type {name} = {}\n", doc(&None, None), join_union(self.print_unnamed_root(id))),
        }
    }

    fn print_unnamed_root(&mut self, id: TypeId) -> Members {
        let roots = self.mapping.list_named_roots();
        if roots.is_empty() {
            return self.print_type(id);
        }
        let null = self.mapping.accepts_null(id).then(|| "null".into());
        roots.iter().map(|root| self.print_with_type_name(root, roots.len() > 1)).chain(null).collect()
    }

    /// Returns the type of `root` with its `$typeName`, which an input may omit unless `is_required` is set.
    pub fn print_with_type_name(&mut self, root: &NamedRoot, is_required: bool) -> String {
        let model = self.mapping.model;
        let optional_mark = if self.is_input() && !is_required { "?" } else { "" };
        let tag = format!("$typeName{optional_mark}: {}", format_string_literal(&root.name));
        let name = join_union(self.print_type(root.ty));
        // An input's `$typeName` would have to match the index signature too, so that signature is replaced.
        let declared = format!("{{ [K in keyof {name} as string extends K ? never : K]: {name}[K] }}");
        match &model[root.ty] {
            Type::Map { .. } if self.is_input() => format!("{{ {tag}; [key: string]: unknown }}"),
            Type::Record(Record { fields, rest: None, .. }) if fields.is_empty() => format!("{{ {tag} }}"),
            &Type::Record(Record { rest: Some(rest), .. }) if self.is_input() && !matches!(model[rest], Type::Any) => {
                format!("({declared} & {{ {tag}; [key: string]: unknown }})")
            }
            _ => format!("({name} & {{ {tag} }})"),
        }
    }

    pub fn is_input(&self) -> bool {
        self.side == Side::Input
    }

    pub fn get_type_name(&self, full_name: &str) -> String {
        (self.identifier)(full_name) + if self.is_input() { INPUT_SUFFIX } else { "" }
    }

    fn print_body(&mut self, record: &Record) -> String {
        let mut body = String::new();
        let mut all_members = Members::new();
        if let Some(TypeNameProperty { value, is_nested }) = self.type_name_property {
            let (is_optional, literal) = (is_nested || self.is_input(), format_string_literal(value));
            body += &format!("  $typeName{}: {literal}\n", if is_optional { "?" } else { "" });
            all_members.extend([literal].into_iter().chain(is_optional.then(|| "undefined".into())));
        }
        for field in &record.fields {
            let (is_optional, members) = self.print_field(field);
            let key = format_property_key(self.mapping.get_property_name(field));
            body += &format_doc_comment("  ", &[field.doc.as_deref(), self.describe_oneof(record, field).as_deref()]);
            body += &format!("  {key}{}: {}\n", if is_optional { "?" } else { "" }, join_union(members.clone()));
            all_members.extend(members.into_iter().chain(is_optional.then(|| "undefined".into())));
        }
        match record.rest {
            // TypeScript requires the declared properties to match the index signature too.
            Some(rest) => {
                body += &format!("  [key: string]: {}\n", join_union([self.print_type(rest), all_members].concat()))
            }
            // Without a member, an interface would accept any value except null.
            None if body.is_empty() => body += "  [key: string]: never\n",
            None => {}
        }
        format!("{{\n{body}}}")
    }

    /// Returns whether the property is optional, and its type.
    fn print_field(&mut self, field: &Field) -> (bool, Members) {
        let mut members = self.print_type(field.ty);
        if !self.is_input() {
            return (field.omitted == Omitted::Missing, members);
        }
        let omitted_is_null = self.mapping.format != Format::Json && self.mapping.accepts_null(field.ty);
        let is_optional = field.omitted != Omitted::Required || omitted_is_null;
        members.extend((field.omitted == Omitted::Unset).then(|| "null".into()));
        members.extend(is_optional.then(|| "undefined".into()));
        (is_optional, members)
    }

    fn describe_oneof(&self, record: &Record, field: &Field) -> Option<String> {
        const MAX_LISTED: usize = 8;
        let group = field.oneof?;
        let members = record.fields.iter().filter(|other| other.oneof == Some(group)).take(MAX_LISTED + 1);
        let mut names: Vec<_> = members.map(|member| format!("`{}`", self.mapping.get_property_name(member))).collect();
        if let Some(last) = names.get_mut(MAX_LISTED) {
            *last = "…".into();
        }
        (names.len() > 1).then(|| format!("At most one of {} is set.", names.join(", ")))
    }

    fn print_symbols(&self, symbols: &Enum) -> Members {
        let has_names = self.is_input() || self.mapping.decodes_names(symbols.numbers);
        let mut members: Members =
            symbols.symbols.iter().filter(|_| has_names).map(|it| format_string_literal(&it.0)).collect();
        match symbols.numbers {
            EnumNumbers::Open => members.push("number".into()),
            EnumNumbers::Closed if self.is_input() || !has_names => {
                members.extend(symbols.symbols.iter().map(|(_, number)| number.to_string()));
            }
            _ => {}
        }
        members
    }

    pub fn print_type(&mut self, id: TypeId) -> Members {
        self.types_printed += 1;
        if self.types_printed > MAX_TYPES_IN_DECLARATION {
            return Members::new();
        }
        match &self.mapping.model[id] {
            Type::Null => to_members(&["null"]),
            Type::Boolean => to_members(&["boolean"]),
            Type::Double if self.mapping.model.is_base64_number(id) => to_members(&["number", "string"]),
            Type::Int32 | Type::Uint32 | Type::Float | Type::Double => to_members(&["number"]),
            Type::Int64 | Type::Uint64 => self.print_int64(),
            Type::String => to_members(&["string"]),
            Type::Bytes if self.is_input() && self.mapping.accepts_base64() => to_members(&["Uint8Array", "string"]),
            Type::Bytes if self.mapping.is_protobuf_es() => to_members(&["Uint8Array"]),
            Type::Bytes | Type::Fixed { .. } => to_members(&[if self.is_input() { "Uint8Array" } else { "Buffer" }]),
            Type::Record(Record { name, .. }) | Type::Enum(Enum { name, .. }) => {
                self.referenced_types.push(id);
                vec![self.get_type_name(name)]
            }
            Type::Array(items) => {
                let items = join_union(self.print_type(*items));
                let items = if items.contains(' ') { format!("({items})") } else { items };
                vec![format!("{}{items}[]", if self.is_input() { "readonly " } else { "" })]
            }
            Type::Map { value, .. } => vec![format!("{{ [key: string]: {} }}", join_union(self.print_type(*value)))],
            Type::Optional(inner) => [self.print_type(*inner), to_members(&["null"])].concat(),
            Type::Union(branches) => self.print_branches(branches),
            Type::Logical { base, logical } => self.print_logical(*base, logical),
            Type::Any => to_members(&["unknown"]),
            Type::Literals(values) => values.iter().flat_map(|value| self.print_literal(value)).collect(),
        }
    }

    fn print_int64(&mut self) -> Members {
        match (self.mapping.format, self.mapping.options.int64) {
            // JSON is decoded by its data, so only the integers that a number cannot hold follow the option.
            (Format::Json, Int64::String) if self.is_input() => to_members(&["number", "bigint", "string"]),
            (Format::Json, Int64::String) => to_members(&["number", "string"]),
            (Format::Json, _) => to_members(&["number", "bigint"]),
            _ if self.is_input() => vec![self.use_helper(&INT64_INPUT)],
            _ if self.mapping.is_protobuf_es() => to_members(&["bigint"]),
            (_, Int64::Auto) => to_members(&["number", "bigint"]),
            (_, Int64::BigInt) => to_members(&["bigint"]),
            (_, Int64::String) => to_members(&["string"]),
        }
    }

    fn print_literal(&mut self, value: &Value) -> Members {
        match value {
            Value::String(text) => vec![format_string_literal(text)],
            Value::Number(number) if number.as_f64().is_none_or(|it| it.abs() > MAX_SAFE_INTEGER as f64) => {
                self.print_int64()
            }
            Value::Array(_) => to_members(&[if self.is_input() { "readonly unknown[]" } else { "unknown[]" }]),
            Value::Object(_) => to_members(&["{ [key: string]: unknown }"]),
            _ => vec![value.to_string()],
        }
    }

    fn print_branches(&mut self, branches: &[TypeId]) -> Members {
        let is_wrapped = self.mapping.is_wrapped(branches);
        let (mut wrapped, mut bare) = (Members::new(), Members::new());
        for (&branch, name) in branches.iter().zip(self.mapping.get_branch_names(branches)) {
            let members = self.print_type(branch);
            let wraps = is_wrapped && self.mapping.get_kind(branch) != Kind::Null;
            wrapped.extend(
                wraps.then(|| format!("{{ {}: {} }}", format_property_key(&name), join_union(members.clone()))),
            );
            bare.extend(members.into_iter().filter(|_| !wraps || self.is_input()));
        }
        [wrapped, bare].concat()
    }

    fn print_logical(&mut self, base: TypeId, logical: &Logical) -> Members {
        match self.mapping.get_conversion(base, logical) {
            Conversion::Custom => to_members(&["unknown"]),
            _ if *logical == Logical::WellKnown(WellKnown::Struct)
                && self.mapping.is_protobuf_es()
                && !self.is_input() =>
            {
                self.print_unwrapped(base, logical)
            }
            _ if *logical.get_inner() == Logical::Json => to_members(&["unknown"]),
            _ if self.is_input() && self.mapping.accepts_converted(logical) => {
                self.print_converted_input(base, logical.get_inner())
            }
            Conversion::BuiltIn(Kind::Date) => to_members(&["Date"]),
            Conversion::BuiltIn(Kind::String) => to_members(&["string"]),
            Conversion::BuiltIn(Kind::Object | Kind::Array | Kind::Unknown) => self.print_unwrapped(base, logical),
            Conversion::BuiltIn(temporal_kind) => vec![format!("Temporal.{temporal_kind:?}")],
            // The JSON encoder calls `toJSON`.
            Conversion::None if self.is_input() && matches!(logical, Logical::Timestamp(_)) => {
                to_members(&["string", "Date"])
            }
            Conversion::None => self.print_type(base),
        }
    }

    fn print_converted_input(&mut self, base: TypeId, logical: &Logical) -> Members {
        let (converted, temporal): (&[_], &[_]) = match logical {
            Logical::Decimal { .. } | Logical::WellKnown(WellKnown::Decimal) => (&["string", "number", "bigint"], &[]),
            Logical::Uuid => (&["string"], &[]),
            Logical::Time(_) => (&[], &["Temporal.PlainTime"]),
            Logical::Duration => (&[], &["Temporal.Duration"]),
            Logical::WellKnown(WellKnown::Duration) => (&["string"], &["Temporal.Duration"]),
            Logical::Timestamp(_) | Logical::WellKnown(WellKnown::Timestamp) => {
                (&["Date", "string"], &["Temporal.Instant", "Temporal.ZonedDateTime"])
            }
            Logical::Date => (&["Date", "string"], &["Temporal.PlainDate"]),
            Logical::LocalTimestamp(_) => (&["Date", "string"], &["Temporal.PlainDateTime"]),
            _ => return self.print_unwrapped(base, logical),
        };
        // Encoding always accepts Temporal objects, but their types need a `lib` that not every project enables.
        let temporal = if self.mapping.options.temporal { temporal } else { &[] };
        [to_members(temporal), to_members(converted), self.print_type(base)].concat()
    }

    /// Returns the converted type of a wrapper, `Struct`, `Value` or `ListValue`.
    fn print_unwrapped(&mut self, base: TypeId, logical: &Logical) -> Members {
        match (logical, &self.mapping.model[base]) {
            (Logical::WellKnown(WellKnown::Wrapper), Type::Record(wrapper)) => self.print_type(wrapper.fields[0].ty),
            (Logical::WellKnown(WellKnown::Struct), _) => {
                vec![format!("{{ [key: string]: {} }}", self.use_helper(&JSON_VALUE))]
            }
            (Logical::WellKnown(WellKnown::ListValue), _) => vec![self.use_helper(&JSON_VALUE) + "[]"],
            _ => vec![self.use_helper(&JSON_VALUE)],
        }
    }

    pub fn use_helper(&mut self, helper: &Helper) -> String {
        self.helpers.insert(helper.name);
        helper.name.into()
    }
}

fn to_members(members: &[&str]) -> Members {
    members.iter().map(|&member| member.to_owned()).collect()
}

pub fn join_union(members: Members) -> String {
    let mut seen = FxHashSet::default();
    let distinct: Vec<_> = members.iter().map(String::as_str).filter(|&member| seen.insert(member)).collect();
    match distinct[..] {
        [] => "never".into(),
        _ if seen.contains("unknown") => "unknown".into(),
        _ => distinct.join(" | "),
    }
}
