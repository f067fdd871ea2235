//! Converts a message and every type that it reaches to the format-neutral model.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::declarations::{Declarations, Field, Label, Message};
use super::names::to_json_name;
use super::wire::Kind;
use crate::model::{self, Logical, Model, Omitted, Record, Type, TypeId, TypeTags, WellKnown};

/// Returns a model of the messages `roots`, and their type ids. The first one is the root of the model.
pub fn build_model(declarations: &Declarations, roots: Range<usize>) -> (Model, Vec<TypeId>) {
    let mut builder = ModelBuilder {
        declarations,
        model: Model::default(),
        message_ids: FxHashMap::default(),
        enum_ids: FxHashMap::default(),
        pending_messages: Vec::new(),
    };
    let root_ids: Vec<_> = roots.map(|root| builder.get_message_id(root)).collect();
    builder.model.root = root_ids.first().copied().unwrap_or_default();
    // A work list, because a chain of messages may be too long for recursion.
    while let Some((id, message)) = builder.pending_messages.pop() {
        let fields = message.fields.iter().map(|field| builder.convert_field(field, message)).collect();
        let record = Record { name: message.name.clone(), doc: message.doc.clone(), fields, ..Record::default() };
        builder.model.types[id] = Type::Record(record);
        if !message.tags.is_empty() {
            builder.model.type_tags.push(TypeTags { field_name: message.name.clone(), tags: message.tags.clone() });
        }
    }
    (builder.model, root_ids)
}

struct ModelBuilder<'a> {
    declarations: &'a Declarations,
    model: Model,
    message_ids: FxHashMap<usize, TypeId>,
    enum_ids: FxHashMap<usize, TypeId>,
    /// The messages that have a type id and no record yet.
    pending_messages: Vec<(TypeId, &'a Message)>,
}

impl ModelBuilder<'_> {
    fn get_message_id(&mut self, message_index: usize) -> TypeId {
        *self.message_ids.entry(message_index).or_insert_with(|| {
            let message = &self.declarations.messages[message_index];
            let base = self.model.add_type(Type::Null);
            self.pending_messages.push((base, message));
            match detect_well_known_type(message) {
                Some(kind) => self.model.add_type(Type::Logical { base, logical: Logical::WellKnown(kind) }),
                None => base,
            }
        })
    }

    fn convert_field(&mut self, field: &Field, message: &Message) -> model::Field {
        let container = match field.label {
            Label::Implicit | Label::Defaulted(_) | Label::Required | Label::MapEntry => None,
            Label::Optional | Label::Oneof(_) => Some(Type::Optional(self.get_value_id(field))),
            Label::Repeated { .. } => Some(Type::Array(self.get_value_id(field))),
            Label::Map => {
                let entry = &self.declarations.messages[field.type_index].fields;
                Some(Type::Map { key: self.get_value_id(&entry[0]), value: self.get_value_id(&entry[1]) })
            }
        };
        let oneof = if let Label::Oneof(index) = field.label { Some(index) } else { None };
        let oneof_name = oneof.map(|index| &message.oneof_names[index]);
        model::Field {
            name: field.name.clone(),
            camel_name: field.camel_name.clone(),
            json_names: field.json_names.clone(),
            canonical_json_name: Some(field.json_name.clone())
                .filter(|name| *name == field.name || field.json_names.contains(name)),
            ty: match container {
                Some(ty) => self.model.add_type(ty),
                None => self.get_value_id(field),
            },
            doc: field.doc.clone(),
            omitted: if field.label == Label::Required { Omitted::Required } else { Omitted::Unset },
            default: if let Label::Defaulted(value) = &field.label { Some(value.clone()) } else { None },
            number: Some(field.number),
            oneof,
            oneof_names: oneof_name.into_iter().flat_map(|name| [to_json_name(name), name.clone()]).collect(),
            is_extension: field.is_extension,
            is_proto3: field.is_proto3,
            is_js_string: field.is_js_string,
            tags: field.tags.clone(),
            ..model::Field::default()
        }
    }

    /// Returns the type of one value of `field`.
    fn get_value_id(&mut self, field: &Field) -> TypeId {
        let scalar = match field.kind {
            Kind::Message | Kind::Group => return self.get_message_id(field.type_index),
            Kind::Enum => {
                let add_enum = || self.model.add_type(Type::Enum(self.declarations.enums[field.type_index].clone()));
                return *self.enum_ids.entry(field.type_index).or_insert_with(add_enum);
            }
            Kind::Bool => Type::Boolean,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int32,
            Kind::Uint32 | Kind::Fixed32 => Type::Uint32,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Type::Int64,
            Kind::Uint64 | Kind::Fixed64 => Type::Uint64,
            Kind::Float => Type::Float,
            Kind::Double => Type::Double,
            Kind::String | Kind::UnverifiedString => Type::String,
            Kind::Bytes => Type::Bytes,
        };
        self.model.add_type(scalar)
    }
}

/// A schema may have its own copy of a well-known type, which is recognized only if it has the standard fields.
fn detect_well_known_type(message: &Message) -> Option<WellKnown> {
    const TIME_FIELDS: &[&str] = &["seconds", "nanos"];
    let (kind, field_names) = match message.name.strip_prefix("google.protobuf.") {
        Some("Timestamp") => (WellKnown::Timestamp, TIME_FIELDS),
        Some("Duration") => (WellKnown::Duration, TIME_FIELDS),
        Some("Struct") => (WellKnown::Struct, &["fields"][..]),
        Some("ListValue") => (WellKnown::ListValue, &["values"][..]),
        Some("Value") => (
            WellKnown::Value,
            &["null_value", "number_value", "string_value", "bool_value", "struct_value", "list_value"][..],
        ),
        Some(
            "DoubleValue" | "FloatValue" | "Int64Value" | "UInt64Value" | "Int32Value" | "UInt32Value" | "BoolValue"
            | "StringValue" | "BytesValue",
        ) => (WellKnown::Wrapper, &["value"][..]),
        None if message.name == "confluent.type.Decimal" => (WellKnown::Decimal, &["value", "precision", "scale"][..]),
        _ => return None,
    };
    message.fields.iter().map(|field| &field.name).eq(field_names).then_some(kind)
}
