//! Describes a model to the interpreter in `js/engine/interpreter`, whose `table-entries.ts` documents each property.

use serde::Serialize;
use serde_json::Value;

use super::protobuf::{Constant, GeneratedMessageLayout, list_oneofs};
use super::read_protobuf_es::ProtobufEsField;
use super::source::is_inherited;
use super::type_flags::{field_flag, type_code, type_flag};
use super::{Conversion, JsTypeMapping, Kind};
use schemawire_codec::model::{Enum, EnumNumbers, Field, Logical, Omitted, Type, TypeId};
use schemawire_codec::options::Int64;

/// An error message lists at most this many symbols of an enum.
const MAX_LISTED_SYMBOLS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Table<'a> {
    types: Vec<TypeEntry<'a>>,
    root_id: TypeId,
    decoded_root_id: TypeId,
}

#[derive(Serialize)]
struct TypeEntry<'a> {
    flags: u32,
    expected: String,
    #[serde(flatten)]
    details: Option<TypeDetails<'a>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum TypeDetails<'a> {
    Fixed {
        size: usize,
    },
    Enum {
        symbols: &'a [(String, i32)],
    },
    Logical {
        inner_id: TypeId,
        description: Option<Value>,
    },
    Array {
        inner_id: TypeId,
    },
    Map {
        key_id: TypeId,
        inner_id: TypeId,
    },
    Record {
        fields: Vec<FieldEntry<'a>>,
        oneofs: Vec<Vec<usize>>,
        layout: Option<GeneratedMessageLayout<'a>>,
        protobuf_es_fields: Option<Vec<ProtobufEsField>>,
    },
    Optional {
        inner_id: TypeId,
        branches: Vec<BranchEntry>,
    },
    Union {
        branches: Vec<BranchEntry>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FieldEntry<'a> {
    name: &'a str,
    flags: u32,
    type_id: TypeId,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    alternate_names: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unset_value: Option<Constant>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BranchEntry {
    name: String,
    index: usize,
    type_id: TypeId,
    kind: Kind,
    is_dispatched: bool,
    requires_exact_float: bool,
}

/// Returns the JSON of a `TypeTable`. Its types have the ids of the model, by which generated code refers to them.
pub fn build_type_table(mapping: JsTypeMapping) -> String {
    let model = mapping.model;
    let inlines_strings = mapping.inlines_strings();
    let flags: Vec<_> = (0..model.types.len()).map(|id| get_type_flags(mapping, id, inlines_strings)).collect();
    let describe = |id| TypeEntry {
        flags: flags[id],
        expected: describe_expected(mapping, id),
        details: describe_type(mapping, id, &flags),
    };
    let table = Table {
        types: (0..model.types.len()).map(describe).collect(),
        root_id: model.root,
        decoded_root_id: mapping.get_decoded_root(),
    };
    serde_json::to_string(&table).expect("the table has no map with non-string keys")
}

/// Returns the union of the flags whose condition is true.
fn select_flags<const COUNT: usize>(flags: [(u32, bool); COUNT]) -> u32 {
    flags.into_iter().filter(|&(_, condition)| condition).fold(0, |selected, (flag, _)| selected | flag)
}

fn get_type_flags(mapping: JsTypeMapping, id: TypeId, inlines_strings: bool) -> u32 {
    use type_flag::*;
    let int64_flags = match mapping.options.int64 {
        _ if mapping.is_protobuf_es() => DECODES_BIGINT,
        Int64::Auto => 0,
        Int64::BigInt => DECODES_BIGINT,
        Int64::String => DECODES_STRING,
    };
    let get_collection_flags = || select_flags([(CHECKS_STRING_BUFFER, mapping.checks_string_buffer(id))]);
    let (code, flags) = match &mapping.model[id] {
        Type::Any | Type::Literals(_) => (type_code::NEVER, 0),
        Type::Null => (type_code::NULL, 0),
        Type::Boolean => (type_code::BOOLEAN, 0),
        Type::Int32 => (type_code::INT32, 0),
        Type::Uint32 => (type_code::UINT32, 0),
        Type::Int64 => (type_code::INT64, int64_flags),
        Type::Uint64 => (type_code::UINT64, int64_flags),
        Type::Float => (type_code::FLOAT, 0),
        Type::Double => (type_code::DOUBLE, 0),
        Type::String => (type_code::STRING, select_flags([(INLINES_STRINGS, inlines_strings)])),
        Type::Bytes | Type::Fixed { .. } => (
            type_code::BYTES,
            select_flags([(ACCEPTS_BASE64, mapping.accepts_base64()), (PROTOBUF_ES, mapping.is_protobuf_es())]),
        ),
        &Type::Enum(Enum { numbers, .. }) => (
            type_code::ENUM,
            select_flags([
                (DECODES_STRING, mapping.decodes_names(numbers)),
                (ACCEPTS_ANY_NUMBER, numbers == EnumNumbers::Open),
                (ACCEPTS_DECLARED_NUMBERS, numbers == EnumNumbers::Closed),
            ]),
        ),
        Type::Logical { base, logical } => (
            type_code::LOGICAL,
            select_flags([
                (CONVERTS_DECODED, mapping.get_conversion(*base, logical) != Conversion::None),
                (PROTOBUF_ES, mapping.is_protobuf_es() && mapping.is_protobuf_es_struct(logical)),
            ]),
        ),
        Type::Array(_) => (type_code::ARRAY, get_collection_flags()),
        Type::Map { .. } => (type_code::MAP, get_collection_flags()),
        Type::Record(record) => (
            type_code::RECORD,
            select_flags([
                (STRICT, !mapping.options.drop_unknown),
                (MESSAGE, mapping.is_protobuf()),
                (PROTOBUF_ES, mapping.is_protobuf_es()),
                (HAS_ONEOFS, record.fields.iter().any(|field| field.oneof.is_some() || !field.oneof_names.is_empty())),
            ]),
        ),
        &Type::Optional(inner) => {
            (type_code::OPTIONAL, select_flags([(DISPATCHED, mapping.get_dispatch_kind(inner).is_some())]))
        }
        Type::Union(branches) => (type_code::UNION, select_flags([(WRAPPED, mapping.is_wrapped(branches))])),
    };
    code | flags | select_flags([(ACCEPTS_NULL, mapping.accepts_null(id))])
}

/// `type_flags` has the flags of each type id.
fn describe_type<'a>(mapping: JsTypeMapping<'a>, id: TypeId, type_flags: &[u32]) -> Option<TypeDetails<'a>> {
    Some(match &mapping.model[id] {
        &Type::Fixed { size, .. } => TypeDetails::Fixed { size },
        Type::Enum(Enum { symbols, .. }) => TypeDetails::Enum { symbols },
        &Type::Logical { base, ref logical } => TypeDetails::Logical {
            inner_id: base,
            description: mapping.has_encoder(base, logical).then(|| mapping.describe_logical_type(id, base, logical)),
        },
        &Type::Array(inner_id) => TypeDetails::Array { inner_id },
        &Type::Map { key, value } => TypeDetails::Map { key_id: key, inner_id: value },
        Type::Record(record) => TypeDetails::Record {
            fields: record.fields.iter().map(|field| describe_field(mapping, field, type_flags)).collect(),
            oneofs: list_oneofs(record),
            layout: mapping.is_protobuf().then(|| GeneratedMessageLayout::new(mapping, record)),
            protobuf_es_fields: mapping.is_protobuf_es().then(|| mapping.list_protobuf_es_fields(record)),
        },
        &Type::Optional(inner_id) => {
            TypeDetails::Optional { inner_id, branches: describe_branches(mapping, &[inner_id]) }
        }
        Type::Union(branches) => TypeDetails::Union { branches: describe_branches(mapping, branches) },
        _ => return None,
    })
}

fn describe_field<'a>(mapping: JsTypeMapping, field: &'a Field, type_flags: &[u32]) -> FieldEntry<'a> {
    let inner_id = match mapping.model[field.ty] {
        Type::Optional(inner_id) => Some(inner_id),
        _ => None,
    };
    let is_unsettable = field.omitted == Omitted::Unset;
    let unset_value = mapping.get_unset_value(field);
    let field_flags = select_flags([
        (type_flag::ACCEPTS_NULL, inner_id.is_some() || is_unsettable),
        (field_flag::OPTIONAL, inner_id.is_some()),
        (field_flag::REQUIRED, mapping.is_required(field)),
        (field_flag::HAS_DEFAULT, field.omitted == Omitted::Default),
        (field_flag::UNSETTABLE, is_unsettable),
        (field_flag::HAS_UNSET_VALUE, unset_value.is_some()),
        (field_flag::HAS_INHERITED_NAME, mapping.list_accepted_names(field).any(is_inherited)),
    ]);
    FieldEntry {
        name: mapping.get_property_name(field),
        flags: type_flags[inner_id.unwrap_or(field.ty)] | field_flags,
        type_id: inner_id.filter(|_| is_unsettable).unwrap_or(field.ty),
        alternate_names: mapping.list_accepted_names(field).skip(1).collect(),
        unset_value,
    }
}

/// Omits the null branch.
fn describe_branches(mapping: JsTypeMapping, branches: &[TypeId]) -> Vec<BranchEntry> {
    let entries = branches.iter().zip(mapping.get_branch_names(branches)).enumerate();
    let entries = entries.filter(|(_, (branch, _))| !matches!(mapping.model[**branch], Type::Null));
    let entries = entries.map(|(index, (&type_id, name))| BranchEntry {
        name,
        index,
        type_id,
        kind: mapping.get_kind(type_id),
        is_dispatched: mapping.get_dispatch_kind(type_id).is_some(),
        requires_exact_float: mapping.requires_exact_float(branches, type_id),
    });
    entries.collect()
}

/// Returns the words after "expected" in the issue for a value that is not of type `id`.
fn describe_expected(mapping: JsTypeMapping, id: TypeId) -> String {
    match &mapping.model[id] {
        Type::Int32 if mapping.is_protobuf() => "int32".into(),
        Type::Int64 if mapping.is_protobuf() => "int64".into(),
        Type::Bytes if mapping.accepts_base64() => "bytes or base64".into(),
        Type::Fixed { name, size } => format!("{size} bytes for {name}"),
        Type::Record(record) => format!("an object for {}", record.name),
        Type::Enum(Enum { name, symbols, .. }) => {
            let listed: Vec<_> = symbols.iter().take(MAX_LISTED_SYMBOLS).map(|(name, _)| name.as_str()).collect();
            let ellipsis = if symbols.len() > listed.len() { ", …" } else { "" };
            format!("a symbol of {name} ({}{ellipsis})", listed.join(", "))
        }
        Type::Logical { logical: Logical::WellKnown(_), base } => mapping.model.describe_type(*base),
        Type::Logical { logical: Logical::Other(_), base } => describe_expected(mapping, *base),
        _ => mapping.model.describe_type(id),
    }
}
