//! A message as rules see it: Avro and Protobuf on the tape, and JSON as an index over its text.

mod branches;
mod column;
mod conversions;
mod export;
mod import;
mod json;
mod json_entries;
mod json_parser;
mod json_skip;
mod json_substitutes;
mod layout;
mod tape;
mod typed;

use std::borrow::Cow;
use std::ops::Range;

use jsonata_core::value::JValue;
use schemawire_codec::error::CodecError;
use schemawire_codec::json_schema::to_pointer_segment;
use schemawire_codec::tape::Output;

pub use column::{Column, OrderingMasks};
pub use import::Importer;
pub use json::{JsonMessage, write_json};
pub use json_entries::{EntryIndex, JsonEntries};
pub use json_parser::{TokenBuffer, TokenKind};
pub use layout::Layout;
pub use tape::{OwnedTape, Tape};
pub use typed::{TypedMessage, has_cel_type};

use crate::fields::{FieldSelector, Selection};
use crate::jsonata::Placeholders;
use crate::rule::RuleError;
use crate::value::Value;

/// The location of a value in a [`Message`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Handle {
    /// The index of a slot, or of a JSON token.
    pub index: u32,
    /// The value's type in the model. JSON has none.
    pub type_id: u32,
}

/// The content of a string or bytes field.
pub struct FieldBytes<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub is_string: bool,
}

/// The changes of one rule. They are committed together, so a rule that fails changes nothing.
#[derive(Default)]
pub struct Edits {
    /// The text that `spans` refer to.
    buffer: Output,
    spans: Vec<(Handle, Range<usize>)>,
    values: Vec<(Handle, Value<'static>)>,
}

impl Edits {
    pub fn clear(&mut self) {
        self.buffer.clear();
        self.spans.clear();
        self.values.clear();
    }

    pub fn get_size(&self) -> usize {
        self.buffer.len() + self.spans.capacity() * size_of::<(Handle, Range<usize>)>()
    }

    fn push_span(&mut self, handle: Handle, bytes: &[u8]) {
        self.spans.push((handle, self.buffer.len()..self.buffer.len() + bytes.len()));
        self.buffer.put_bytes(bytes);
    }
}

/// Given the JSON key and the value of a root field, returns a handle if the field is to be exported as a placeholder.
pub type ForwardField<'a> = dyn Fn(&str, Handle) -> Option<Handle> + 'a;

/// What a CEL expression needs to read a message.
pub trait MessageReader {
    fn get_root(&self) -> Handle;

    fn read_value(&self, handle: Handle) -> Value<'_>;

    /// The field or string key `name` of a [`Value::MapView`].
    fn get_field(&self, map: Handle, name: &str) -> Option<Value<'_>>;

    /// CEL's `has`. `None` if `map` is a Protobuf message that does not declare the field.
    fn has_field(&self, map: Handle, name: &str) -> Option<bool> {
        Some(self.get_field(map, name).is_some())
    }

    /// Whether `map` has a fixed set of fields, whose names come from the schema.
    fn is_record(&self, map: Handle) -> bool;

    /// Whether `map` is an unset Protobuf message, which reads as its default instance.
    fn is_unset(&self, _map: Handle) -> bool {
        false
    }

    fn get_item(&self, list: Handle, index: u32) -> Handle;

    /// Compares each value of `column` in `list` with `literal`. `None` if a value is missing, has no order with
    /// `literal`, or exceeds a limit of [`Column`].
    fn compare_column(&self, list: Handle, column: &Column, literal: &Value) -> Option<OrderingMasks>;

    fn get_entry(&self, map: Handle, index: u32) -> (Value<'_>, Handle);
}

pub trait Message: MessageReader {
    /// Makes the message readable. Called before each rule.
    fn prepare_reads(&mut self) -> Result<(), CodecError> {
        Ok(())
    }

    fn as_json(&self) -> Option<&JsonMessage<'_>> {
        None
    }

    /// The UTF-8 of a string, or the bytes, at `handle`. `None` for any other type.
    fn get_field_bytes(&self, handle: Handle) -> Result<Option<FieldBytes<'_>>, RuleError>;

    /// Appends the fields that `selector` selects to `selection`. The selector must be of the message's format.
    fn select_fields(&self, selector: &FieldSelector, selection: &mut Selection);

    /// The JSON form of the whole message.
    fn export_json(&self, placeholders: &mut Placeholders, forward_field: &ForwardField) -> Result<JValue, RuleError>;

    /// The JSON Pointer of `handle`, with `*` in place of each key that comes from the payload.
    fn find_path(&self, handle: Handle) -> Option<String>;

    /// Stages replacing the content of the string or bytes at `handle`. A string's `bytes` must be UTF-8.
    fn stage_bytes(&self, handle: Handle, bytes: &[u8], edits: &mut Edits);

    fn stage_value(&self, handle: Handle, value: &Value, edits: &mut Edits) -> Result<(), RuleError>;

    fn commit_edits(&mut self, edits: &mut Edits) -> Result<(), RuleError>;
}

const LONE_SURROGATE: &str = "the string contains a lone surrogate, which UTF-8 cannot encode";
