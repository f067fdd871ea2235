//! A JSON message. Rules edit its text, because the codec validates while it parses or prints, and must see plaintext.

use std::borrow::Cow;
use std::cell::OnceCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::SecondsFormat;
use indexmap::IndexMap;
use jsonata_core::value::JValue;
use schemawire_codec::error::CodecError;
use schemawire_codec::json_text::{escapes, print, scan};
use schemawire_codec::options::Limits;
use schemawire_codec::tape::Output;

use super::column::{Column, OrderingMasks, compare_double, compare_integer, compare_short_value};
use super::json_parser::{SkipProperty, Token};
use super::json_substitutes::Substitutes;
use super::{
    Edits, FieldBytes, ForwardField, Handle, LONE_SURROGATE, Message, MessageReader, TokenBuffer, TokenKind,
    to_pointer_segment,
};
use crate::cel::parse_decimal;
use crate::fields::{FieldSelector, Selection};
use crate::jsonata::Placeholders;
use crate::rule::RuleError;
use crate::value::Value;

pub struct JsonMessage<'a> {
    /// Owned after a rule has changed it.
    pub text: Cow<'a, [u8]>,
    buffer: &'a mut TokenBuffer,
    is_parsed: bool,
    limits: &'a Limits,
    /// The property names of the schema. Only these appear in a path.
    declared_names: &'a [String],
    /// Set when a rule reads a string that is not valid Unicode.
    substitutes: OnceCell<Option<Substitutes>>,
}

impl<'a> JsonMessage<'a> {
    pub fn new(
        text: Cow<'a, [u8]>,
        buffer: &'a mut TokenBuffer,
        limits: &'a Limits,
        declared_names: &'a [String],
    ) -> Self {
        Self { text, buffer, is_parsed: false, limits, declared_names, substitutes: OnceCell::new() }
    }

    /// Like [`Message::prepare_reads`], but an array or object in a root property for which `should_skip` returns true may
    /// become a [`TokenKind::Skipped`] token. Only `export_json` and [`Self::get_view_source`] may follow.
    pub fn prepare_partially(&mut self, should_skip: &SkipProperty) -> Result<(), CodecError> {
        if self.is_parsed || self.buffer.parse_text(&self.text, self.limits, Some(should_skip)).is_ok() {
            return Ok(());
        }
        // The first syntax error may be in a skipped value.
        self.prepare_reads()
    }

    pub fn count_skipped_values(&self) -> usize {
        self.buffer.skipped_count
    }

    #[inline]
    pub fn get_token(&self, index: u32) -> Token {
        self.buffer.tokens[index as usize]
    }

    #[inline]
    fn get_source(&self, token: Token) -> &[u8] {
        &self.text[token.start as usize..token.end as usize]
    }

    pub fn get_view_source(&self, view: Handle) -> &[u8] {
        self.get_source(self.get_token(view.index))
    }

    /// The UTF-8 of the string at `index`, and false if a lone surrogate was replaced.
    #[inline(always)]
    pub fn get_string(&self, index: u32) -> (Cow<'_, [u8]>, bool) {
        self.read_string(self.get_token(index))
    }

    #[inline(always)]
    fn read_string(&self, token: Token) -> (Cow<'_, [u8]>, bool) {
        if token.kind == TokenKind::String {
            return (self.text[token.start as usize + 1..token.end as usize - 1].into(), true);
        }
        self.unescape_string(token)
    }

    #[inline(never)]
    fn unescape_string(&self, token: Token) -> (Cow<'_, [u8]>, bool) {
        let mut unescaped = Output::default();
        let is_exact = escapes::unescape_string(&self.text, token.start as usize + 1, &mut unescaped)
            .is_ok_and(|(_, is_exact)| is_exact);
        (unescaped.as_slice().to_vec().into(), is_exact)
    }

    /// The string `token`, and false if a lone surrogate or invalid UTF-8 was replaced with U+FFFD.
    #[inline]
    fn get_checked_text(&self, token: Token) -> (Cow<'_, str>, bool) {
        match self.read_string(token) {
            (Cow::Borrowed(bytes), _) if let Ok(text) = str::from_utf8(bytes) => (text.into(), true),
            (bytes, is_exact) => match String::from_utf8(bytes.into_owned()) {
                Ok(text) => (text.into(), is_exact),
                Err(error) => (error.into_utf8_lossy().into(), false),
            },
        }
    }

    /// The string `token`, with [`Substitutes`] for its lone surrogates and its invalid UTF-8.
    #[inline]
    fn get_text(&self, token: Token) -> Cow<'_, str> {
        let (text, is_exact) = self.get_checked_text(token);
        if is_exact { text } else { self.decode_ill_formed_string(token).map_or(text, Cow::Owned) }
    }

    #[cold]
    fn decode_ill_formed_string(&self, token: Token) -> Option<String> {
        let substitutes = self.substitutes.get_or_init(|| {
            let is_string = |token: &&Token| matches!(token.kind, TokenKind::String | TokenKind::EscapedString);
            Substitutes::find_unused(
                self.buffer.tokens.iter().filter(is_string).map(|&token| self.get_checked_text(token).0),
            )
        });
        Some(substitutes.as_ref()?.decode_string(&self.text[token.start as usize + 1..token.end as usize - 1]))
    }

    /// The index of the value of the property `name`. Of several, the last counts, as in `JSON.parse`.
    #[inline(always)]
    pub fn find_property(&self, object: Token, name: &str) -> Option<u32> {
        let children = &self.buffer.tokens[object.first_child as usize..][..object.child_count as usize];
        let position = children.as_chunks::<2>().0.iter().rposition(|&[key, _]| match key.kind {
            TokenKind::String => {
                (key.end - key.start) as usize == name.len() + 2
                    && self.text[key.start as usize + 1..]
                        .iter()
                        .zip(name.as_bytes())
                        .all(|(left, right)| left == right)
            }
            _ => self.is_escaped_name(key, name),
        })?;
        Some(object.first_child + 2 * position as u32 + 1)
    }

    #[inline(never)]
    fn is_escaped_name(&self, key: Token, name: &str) -> bool {
        self.get_text(key) == name
    }

    #[inline(always)]
    fn read_short_number(&self, token: Token) -> Option<scan::ShortNumber> {
        scan::ShortNumber::read(&self.text, token.start as usize).filter(|short| short.end == token.end as usize)
    }

    /// `None` if the number is malformed.
    fn read_number(&self, token: Token) -> Option<Value<'static>> {
        if let Some(short) = self.read_short_number(token) {
            return Some(if short.fraction_digits == 0 {
                Value::Int(short.digits)
            } else {
                Value::Double(short.to_f64())
            });
        }
        let (number, end) = scan::read_number(&self.text, token.start as usize).ok()?;
        (end == token.end as usize).then(|| match number {
            scan::Number::Safe(value) | scan::Number::Signed(value) => Value::Int(value),
            scan::Number::Unsigned(value) => i64::try_from(value).map_or(Value::Uint(value), Value::Int),
            scan::Number::Float(double) => Value::from_json_double(double, self.get_source(token)),
        })
    }

    fn export_token(
        &self,
        index: u32,
        placeholders: &mut Placeholders,
        forward_field: &ForwardField,
    ) -> Result<JValue, CodecError> {
        let token = self.get_token(index);
        let children = token.first_child..token.first_child + token.child_count;
        Ok(match token.kind {
            TokenKind::Null => JValue::Null,
            TokenKind::Boolean => JValue::Bool(self.text[token.start as usize] == b't'),
            TokenKind::String | TokenKind::EscapedString => match self.get_checked_text(token) {
                (text, true) => JValue::string(text),
                (text, false) => placeholders.export_ill_formed_string(&text, create_handle(index)),
            },
            TokenKind::Number => match self.read_number(token) {
                Some(number) => placeholders.export_number(number, self.get_source(token)),
                None => return Err(scan::syntax_error("a number", &self.text, token.start as usize)),
            },
            TokenKind::Skipped => placeholders.export_forwarded(create_handle(index)),
            TokenKind::Array => JValue::array(
                children.map(|item| self.export_token(item, placeholders, forward_field)).collect::<Result<_, _>>()?,
            ),
            TokenKind::Object => {
                let mut object = IndexMap::with_capacity(children.len() / 2);
                for key in children.step_by(2) {
                    let (mut name, is_exact) = self.get_checked_text(self.get_token(key));
                    if !is_exact {
                        // Two keys can have the same text with U+FFFD, so an expression sees the quoted source.
                        name = String::from_utf8_lossy(self.get_source(self.get_token(key)));

                        placeholders.add_ill_formed_key(&name, create_handle(key));
                    }
                    let is_forwardable = index == self.get_root().index && self.get_token(key + 1).child_count > 0;
                    let value = match if is_forwardable { forward_field(&name, create_handle(key + 1)) } else { None } {
                        Some(forwarded) => placeholders.export_forwarded(forwarded),
                        None => self.export_token(key + 1, placeholders, forward_field)?,
                    };
                    object.insert(name.into_owned(), value);
                }
                JValue::object(object)
            }
        })
    }
}

pub(super) fn create_handle(index: u32) -> Handle {
    Handle { index, type_id: 0 }
}

impl MessageReader for JsonMessage<'_> {
    fn get_root(&self) -> Handle {
        create_handle(self.buffer.tokens.len() as u32 - 1)
    }

    fn read_value(&self, handle: Handle) -> Value<'_> {
        let token = self.get_token(handle.index);
        match token.kind {
            TokenKind::Null => Value::Null,
            TokenKind::Boolean => Value::Bool(self.text[token.start as usize] == b't'),
            TokenKind::Number => self.read_number(token).unwrap_or(Value::Null),
            TokenKind::String | TokenKind::EscapedString => Value::String(self.get_text(token)),
            TokenKind::Array => Value::ListView(handle, token.child_count),
            TokenKind::Object | TokenKind::Skipped => Value::MapView(handle, token.child_count / 2),
        }
    }

    fn get_field(&self, map: Handle, name: &str) -> Option<Value<'_>> {
        self.find_property(self.get_token(map.index), name).map(|index| self.read_value(create_handle(index)))
    }

    fn is_record(&self, _map: Handle) -> bool {
        false
    }

    fn get_item(&self, list: Handle, index: u32) -> Handle {
        create_handle(self.get_token(list.index).first_child + index)
    }

    fn compare_column(&self, list: Handle, column: &Column, literal: &Value) -> Option<OrderingMasks> {
        let first_item = self.get_token(list.index).first_child;
        column.collect_orderings(|item_index| {
            let mut index = first_item + item_index;
            if let Some(name) = column.field {
                let item = self.get_token(index);
                if item.kind != TokenKind::Object || item.child_count > 2 * Column::MAX_ENTRY_COUNT {
                    return None;
                }
                index = self.find_property(item, name)?;
            }
            let token = self.get_token(index);
            match token.kind {
                TokenKind::Number if let Some(short) = self.read_short_number(token) => match short.fraction_digits {
                    0 => compare_integer(short.digits, literal),
                    _ => compare_double(short.to_f64(), literal),
                },
                _ if (token.end - token.start) as usize > Column::MAX_TEXT_BYTES + 2 => None,
                _ => compare_short_value(&self.read_value(create_handle(index)), literal),
            }
        })
    }

    fn get_entry(&self, map: Handle, index: u32) -> (Value<'_>, Handle) {
        let key = self.get_token(map.index).first_child + 2 * index;
        (Value::String(self.get_text(self.get_token(key))), create_handle(key + 1))
    }
}

impl Message for JsonMessage<'_> {
    fn as_json(&self) -> Option<&JsonMessage<'_>> {
        Some(self)
    }

    fn prepare_reads(&mut self) -> Result<(), CodecError> {
        if !self.is_parsed {
            self.buffer.parse_text(&self.text, self.limits, None)?;
            self.is_parsed = true;
        }
        self.substitutes.take();
        Ok(())
    }

    fn get_field_bytes(&self, handle: Handle) -> Result<Option<FieldBytes<'_>>, RuleError> {
        if !matches!(self.get_token(handle.index).kind, TokenKind::String | TokenKind::EscapedString) {
            return Ok(None);
        }
        let (bytes, is_exact) = self.get_string(handle.index);
        if is_exact { Ok(Some(FieldBytes { bytes, is_string: true })) } else { Err(LONE_SURROGATE.into()) }
    }

    fn select_fields(&self, selector: &FieldSelector, selection: &mut Selection) {
        let FieldSelector::Json(selector) = selector else { unreachable!("a JSON message has a JSON selector") };
        selector.select_fields(self, selection);
    }

    fn export_json(&self, placeholders: &mut Placeholders, forward_field: &ForwardField) -> Result<JValue, RuleError> {
        Ok(self.export_token(self.get_root().index, placeholders, forward_field)?)
    }

    fn find_path(&self, handle: Handle) -> Option<String> {
        let (target, mut index, mut path) = (self.get_token(handle.index), self.get_root().index, String::new());
        while index != handle.index {
            let parent = self.get_token(index);
            index = (parent.first_child..parent.first_child + parent.child_count)
                .find(|&child| self.get_token(child).end >= target.end)?;
            path += &to_pointer_segment(&match parent.kind {
                TokenKind::Array => (index - parent.first_child).to_string().into(),
                _ => Some(self.get_text(self.get_token(index - 1)))
                    .filter(|key| self.declared_names.iter().any(|name| name == key))
                    .unwrap_or("*".into()),
            });
        }
        Some(path)
    }

    fn stage_bytes(&self, handle: Handle, bytes: &[u8], edits: &mut Edits) {
        let start = edits.buffer.len();
        print::write_string(bytes, &mut edits.buffer);
        edits.spans.push((handle, start..edits.buffer.len()));
    }

    fn stage_value(&self, handle: Handle, value: &Value, edits: &mut Edits) -> Result<(), RuleError> {
        // An unchanged value keeps its text, such as the trailing zeros of a number, or a lone surrogate.
        let is_unchanged = match (value, self.read_value(handle)) {
            (Value::Double(number), Value::Double(current)) => *number == current,
            (Value::String(text), Value::String(current)) => *text == current,
            _ => false,
        };
        if is_unchanged {
            return Ok(());
        }
        let start = edits.buffer.len();
        write_json(value, &|view| self.get_view_source(view), self.limits, &mut edits.buffer)?;
        if let Some(substitutes) = self.substitutes.get() {
            substitutes.ok_or(LONE_SURROGATE)?.restore_text(value, &mut edits.buffer, start)?;
        }
        edits.spans.push((handle, start..edits.buffer.len()));
        Ok(())
    }

    /// The edits are in text order, and do not overlap.
    fn commit_edits(&mut self, edits: &mut Edits) -> Result<(), RuleError> {
        if edits.spans.is_empty() {
            return Ok(());
        }
        let (mut text, mut copied_end) = (Vec::with_capacity(self.text.len() + edits.buffer.len()), 0);
        for (handle, span) in edits.spans.drain(..) {
            let token = self.get_token(handle.index);
            text.extend_from_slice(&self.text[copied_end..token.start as usize]);
            text.extend_from_slice(&edits.buffer.as_slice()[span]);
            copied_end = token.end as usize;
        }
        text.extend_from_slice(&self.text[copied_end..]);
        (self.text, self.is_parsed) = (text.into(), false);
        Ok(())
    }
}

/// Appends `value` as JSON. `get_source` returns the text of a container that is still in a message.
pub fn write_json<'a>(
    value: &Value,
    get_source: &impl Fn(Handle) -> &'a [u8],
    limits: &Limits,
    output: &mut Output,
) -> Result<(), RuleError> {
    if output.len() > limits.message_bytes {
        return Err(CodecError::too_large(limits.message_bytes, 0).into());
    }
    match value {
        Value::Null => output.put_bytes(b"null"),
        Value::Bool(flag) => output.put_bytes(if *flag { b"true" } else { b"false" }),
        Value::Int(integer) => output.put_bytes(itoa::Buffer::new().format(*integer).as_bytes()),
        Value::Uint(integer) => output.put_bytes(itoa::Buffer::new().format(*integer).as_bytes()),
        // JSONata has only doubles, and most of them are whole.
        Value::Double(number) if *number as i32 as f64 == *number => {
            output.put_bytes(itoa::Buffer::new().format(*number as i32).as_bytes());
        }
        Value::Double(number) if number.is_finite() => _ = print::write_number(*number, output),
        Value::LongNumber(number) => output.put_bytes(number.text.as_bytes()),
        Value::String(text) => print::write_string(text.as_bytes(), output),
        Value::Bytes(bytes) => print::write_string(BASE64_STANDARD.encode(bytes).as_bytes(), output),
        Value::Timestamp(timestamp) => {
            print::write_string(timestamp.to_rfc3339_opts(SecondsFormat::AutoSi, true).as_bytes(), output);
        }
        Value::ListView(handle, _) | Value::MapView(handle, _) => output.put_bytes(get_source(*handle)),
        Value::List(items) => {
            output.put_byte(b'[');
            for (index, item) in items.iter().enumerate() {
                output.put_array(*b",", usize::from(index > 0));
                write_json(item, get_source, limits, output)?;
            }
            output.put_byte(b']');
        }
        Value::Map(entries) => {
            output.put_byte(b'{');
            for (index, (key, value)) in entries.iter().enumerate() {
                output.put_array(*b",", usize::from(index > 0));
                // A view is the source of a key that is not valid Unicode.
                if !matches!(key, Value::String(_) | Value::MapView(..)) {
                    return Err("the result has a map key that is not a string".into());
                }
                write_json(key, get_source, limits, output)?;
                output.put_byte(b':');
                write_json(value, get_source, limits, output)?;
            }
            output.put_byte(b'}');
        }
        Value::Decimal(decimal) if let Some(decimal) = parse_decimal(&decimal.0, decimal.1.into()) => {
            output.put_bytes(decimal.to_plain_string().as_bytes());
        }
        Value::Double(_) | Value::Duration(_) | Value::Decimal(_) | Value::Type(_) => {
            return Err(format!("the result contains a {} that has no JSON form", value.get_type_name()).into());
        }
    }
    Ok(())
}
