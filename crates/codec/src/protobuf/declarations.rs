//! The linked messages and enums that a schema's frames can reach. The model and the plans are built from these.

use super::wire::Kind;
use crate::model::{Enum, EnumNumbers};

#[derive(Debug, Default)]
pub struct Declarations {
    /// The package of the file that declares the schema's message types.
    pub package: String,
    pub messages: Vec<Message>,
    pub enums: Vec<Enum>,
}

#[derive(Debug, Default)]
pub struct Message {
    /// The full name.
    pub name: String,
    /// The byte length of the package at the start of `name`.
    pub package_length: usize,
    pub doc: Option<String>,
    /// The tags of `confluent.message_meta`.
    pub tags: Vec<String>,
    /// In slot order: the declared fields and then the extensions, or the key and the value of a map entry.
    pub fields: Vec<Field>,
    /// Excludes empty oneofs and those that mark a proto3 field as optional.
    pub oneof_names: Vec<String>,
    pub is_map_entry: bool,
    /// Whether the message has `message_set_wire_format`.
    pub is_message_set: bool,
}

impl Message {
    /// Returns the name without its package.
    pub fn get_local_name(&self) -> &str {
        self.name[self.package_length..].trim_start_matches('.')
    }
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    /// The camelCase name, if it differs from `name`.
    pub camel_name: Option<String>,
    /// protoc's JSON name and the `json_name` option, if they differ from `name` and `camel_name`.
    pub json_names: Vec<String>,
    /// The `json_name` option, or else protoc's JSON name. It may also name another field.
    pub json_name: String,
    pub doc: Option<String>,
    /// The tags of `confluent.field_meta`.
    pub tags: Vec<String>,
    pub number: u32,
    pub kind: Kind,
    /// The index in [`Declarations::messages`] or [`Declarations::enums`], for a kind that has a named type.
    pub type_index: usize,
    pub label: Label,
    /// Whether the declaration starts with `optional`, `required` or `repeated`.
    pub has_label_keyword: bool,
    pub is_extension: bool,
    /// Whether the field is declared in a proto3 file.
    pub is_proto3: bool,
    /// Whether the field has the option `jstype = JS_STRING`.
    pub is_js_string: bool,
}

/// A field's cardinality and presence, after feature resolution.
#[derive(Debug, PartialEq)]
pub enum Label {
    /// No presence: the zero value is not encoded, and an unset field decodes to it.
    Implicit,
    /// Decodes to null when unset.
    Optional,
    /// An optional member of the oneof with this index.
    Oneof(usize),
    /// An optional field with this default, in the form of [`crate::model::Field::default`].
    Defaulted(serde_json::Value),
    Required,
    Repeated {
        is_packed: bool,
    },
    /// The field's type is the entry message.
    Map,
    /// The key or the scalar value of a map entry, which is always encoded.
    MapEntry,
}

impl Declarations {
    /// Whether `field` has a closed enum as its type, or is a map of such values.
    pub fn has_closed_enum(&self, field: &Field) -> bool {
        let value = if field.label == Label::Map { &self.messages[field.type_index].fields[1] } else { field };
        value.kind == Kind::Enum && self.enums[value.type_index].numbers == EnumNumbers::Closed
    }

    /// Returns the property name of a field, for the path of an error.
    pub fn get_property_name(&self, message_index: usize, field_index: usize, keep_case: bool) -> &str {
        let field = &self.messages[message_index].fields[field_index];
        field.camel_name.as_ref().filter(|_| !keep_case).unwrap_or(&field.name)
    }
}
