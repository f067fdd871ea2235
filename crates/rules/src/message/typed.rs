//! An Avro or Protobuf message on a tape, read through its model.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use chrono::{DateTime, TimeDelta};
use jsonata_core::value::JValue;
use schemawire_codec::error::CodecError;
use schemawire_codec::model::{Field, Logical, Omitted, TimeUnit, Type, TypeId, WellKnown};
use schemawire_codec::tape::{Slot, Text};

use super::branches::wrap_ambiguous_record;
use super::column::{Column, OrderingMasks, compare_double, compare_integer, compare_short_value};
use super::export::Exporter;
use super::{
    Edits, FieldBytes, ForwardField, Handle, Importer, LONE_SURROGATE, Layout, Message, MessageReader, Tape,
    to_pointer_segment,
};
use crate::fields::{FieldSelector, Selection};
use crate::jsonata::Placeholders;
use crate::rule::RuleError;
use crate::value::{Value, create_timestamp};

/// The index in the handle of an unset Protobuf message, all of whose fields read as unset.
const UNSET_INDEX: u32 = u32::MAX;

/// Whether CEL reads a value of the `logical` type as a timestamp or a decimal, as Confluent's Java client does.
pub fn has_cel_type(logical: &Logical) -> bool {
    matches!(logical, Logical::Timestamp(_) | Logical::Decimal { .. })
}

pub(super) fn count_units_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Millis => 1_000,
        TimeUnit::Micros => 1_000_000,
        TimeUnit::Nanos => 1_000_000_000,
    }
}

/// Most names differ in their length or their first byte, which spares a call to `memcmp`.
#[inline(always)]
fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    left.first() == right.first() && left == right
}

#[inline]
fn find_field_index(fields: &[Field], name: &str) -> Option<usize> {
    (fields.iter().position(|field| is_same_name(field.name.as_bytes(), name.as_bytes())))
        .or_else(|| fields.iter().position(|field| field.camel_name.as_deref() == Some(name)))
}

/// Converts the underlying `value` of a type that [has a CEL type](has_cel_type). A timestamp out of range stays an int.
#[inline(never)]
fn convert_logical<'a>(logical: &Logical, value: Value<'a>) -> Value<'a> {
    match (logical, value) {
        (Logical::Timestamp(unit), Value::Int(count)) => {
            create_timestamp(count, count_units_per_second(*unit)).unwrap_or(Value::Int(count))
        }
        (Logical::Decimal { scale, .. }, Value::Bytes(bytes)) => Value::Decimal(Rc::new((bytes.into_owned(), *scale))),
        (_, value) => value,
    }
}

pub struct TypedMessage<'a, T> {
    pub layout: &'a Layout,
    pub tape: &'a mut T,
    root_index: u32,
    /// Whether the current rule has read a lone surrogate as U+FFFD. Its result would hide that from the encoder.
    has_read_lone_surrogate: Cell<bool>,
}

impl<'a, T: Tape> TypedMessage<'a, T> {
    pub fn new(layout: &'a Layout, tape: &'a mut T, root: Slot) -> Result<Self, CodecError> {
        Ok(Self { layout, root_index: tape.push_slot(root)?, tape, has_read_lone_surrogate: Cell::new(false) })
    }

    pub fn get_root_slot(&self) -> Slot {
        self.get_slot(self.root_index)
    }

    /// The unknown fields of the Protobuf message at `record`.
    pub fn get_unknown_fields(&self, record: Handle) -> Option<&[u8]> {
        // A message's `hi` is 1 plus the index of its unknown fields.
        let index = self.get_slot_or_zero(record).hi().checked_sub(1).filter(|_| self.layout.is_protobuf)?;
        Some(self.tape.get_bytes(self.get_slot(index)))
    }

    #[inline]
    fn get_slot(&self, index: u32) -> Slot {
        self.tape.get_slots().get(index as usize).copied().unwrap_or(Slot::NULL)
    }

    #[inline]
    fn get_type(&self, handle: Handle) -> &'a Type {
        &self.layout.model[handle.type_id as usize]
    }

    #[inline(never)]
    fn convert_text<'t>(&self, text: Text<'t>) -> Cow<'t, str> {
        let converted = text.to_str_lossy();
        if converted.contains(char::REPLACEMENT_CHARACTER) && text.to_utf8().is_none() {
            self.has_read_lone_surrogate.set(true);
        }
        converted
    }

    /// The handle of the slot at `offset` in the block of `container`.
    #[inline]
    fn get_child(&self, container: Handle, offset: u32, type_id: TypeId) -> Handle {
        let slot = self.get_slot(container.index);
        Handle { index: if slot.is_null() { UNSET_INDEX } else { slot.lo() + offset }, type_id: type_id as u32 }
    }

    /// Null is an unset Protobuf field, which reads as its zero value.
    #[inline]
    fn get_slot_or_zero(&self, handle: Handle) -> Slot {
        Some(self.get_slot(handle.index)).filter(|slot| !slot.is_null()).unwrap_or(Slot::ZERO)
    }

    #[inline]
    fn find_field(&self, record: Handle, fields: &'a [Field], name: &str) -> Option<(&'a Field, Handle)> {
        let index = find_field_index(fields, name)?;
        Some((&fields[index], self.get_child(record, index as u32, fields[index].ty)))
    }

    /// Reads the value of `field` at `handle`. An unset Protobuf field reads as its declared default.
    #[inline]
    fn read_field(&self, field: &'a Field, handle: Handle) -> Option<Value<'_>> {
        if self.layout.is_protobuf
            && let Some(default) = &field.default
            && self.get_slot(handle.index).is_null()
        {
            return Some(match (&self.layout.model[field.ty], Value::from_json(default)) {
                (Type::Enum(symbols), Value::String(name)) => {
                    Value::Int(symbols.symbols.iter().find(|symbol| symbol.0 == name)?.1.into())
                }
                (Type::Bytes, Value::String(text)) => Value::Bytes(text.chars().map(|unit| unit as u8).collect()),
                (Type::Uint32 | Type::Uint64, Value::Int(number)) => Value::Uint(number as u64),
                (Type::Float | Type::Double, Value::String(name)) => Value::Double(name.parse().ok()?),
                (Type::Float, number) if let Some(number) = number.as_double() => Value::Double((number as f32).into()),
                (Type::Double, number) if let Some(number) = number.as_double() => Value::Double(number),
                (_, value) => value,
            });
        }
        Some(self.read_value(handle))
    }

    /// The type as which [`MessageReader::read_value`] reads a slot of `type_id` that is not null.
    fn get_non_null_type(&self, type_id: TypeId) -> &'a Type {
        match &self.layout.model[type_id] {
            ty @ Type::Logical { logical, .. } if has_cel_type(logical) || matches!(logical, Logical::WellKnown(_)) => {
                ty
            }
            Type::Optional(inner) | Type::Logical { base: inner, .. } => self.get_non_null_type(*inner),
            ty => ty,
        }
    }

    /// CEL converts Protobuf's well-known types to its own types.
    fn read_well_known(&self, kind: WellKnown, record: Handle) -> Value<'_> {
        let read_field = |index| self.read_value(self.get_entry(record, index).1);
        let read_integer = |index| read_field(index).as_integer().unwrap_or(0) as i64;
        let converted = match kind {
            WellKnown::Timestamp => DateTime::from_timestamp(read_integer(0), read_integer(1) as u32)
                .map(|timestamp| Value::Timestamp(timestamp.fixed_offset())),
            WellKnown::Duration => TimeDelta::try_seconds(read_integer(0))
                .and_then(|seconds| seconds.checked_add(&TimeDelta::nanoseconds(read_integer(1))))
                .map(Value::Duration),
            WellKnown::Wrapper if self.get_slot(record.index).is_null() => Some(Value::Null),
            WellKnown::Wrapper | WellKnown::Struct | WellKnown::ListValue => Some(read_field(0)),
            WellKnown::Value => {
                let is_set = |&index: &u32| !self.get_slot(self.get_entry(record, index).1.index).is_null();
                Some((1..6).find(is_set).map_or(Value::Null, read_field))
            }
            WellKnown::Decimal => match (read_field(0), self.get_field(record, "scale")) {
                (Value::Bytes(bytes), Some(Value::Int(scale))) => {
                    Some(Value::Decimal(Rc::new((bytes.into_owned(), scale as i32))))
                }
                _ => None,
            },
        };
        converted.unwrap_or_else(|| self.read_value(record))
    }

    fn search_path(&self, current: Handle, target: Handle) -> Option<String> {
        let slot = self.get_slot(current.index);
        if current.index == target.index {
            return Some(String::new());
        }
        let search_child = |offset, type_id| self.search_path(self.get_child(current, offset, type_id), target);
        match self.get_type(current) {
            _ if slot.is_null() => None,
            Type::Optional(inner) | Type::Logical { base: inner, .. } => {
                self.search_path(Handle { type_id: *inner as u32, ..current }, target)
            }
            Type::Union(branches) => search_child(0, branches[slot.hi() as usize]),
            Type::Array(item) => {
                (0..slot.hi()).find_map(|index| search_child(index, *item).map(|path| format!("/{index}{path}")))
            }
            Type::Map { value, .. } => {
                (0..slot.hi()).find_map(|index| search_child(2 * index + 1, *value).map(|path| format!("/*{path}")))
            }
            Type::Record(record) => (0..).zip(&record.fields).find_map(|(index, field)| {
                search_child(index, field.ty).map(|path| to_pointer_segment(&field.name) + &path)
            }),
            _ => None,
        }
    }
}

impl<T: Tape> MessageReader for TypedMessage<'_, T> {
    fn get_root(&self) -> Handle {
        Handle { index: self.root_index, type_id: self.layout.model.root as u32 }
    }

    fn read_value(&self, handle: Handle) -> Value<'_> {
        let is_null = self.get_slot(handle.index).is_null();
        let slot = self.get_slot_or_zero(handle);
        let get_wide_bits = || self.get_slot(slot.lo()).0;
        match self.get_type(handle) {
            Type::Optional(_) | Type::Union(_) if is_null && !self.layout.is_protobuf => Value::Null,
            Type::Logical { base, logical: Logical::WellKnown(kind) } => {
                self.read_well_known(*kind, Handle { type_id: *base as u32, ..handle })
            }
            Type::Logical { base, logical } if has_cel_type(logical) => {
                convert_logical(logical, self.read_value(Handle { type_id: *base as u32, ..handle }))
            }
            Type::Optional(inner) | Type::Logical { base: inner, .. } => {
                self.read_value(Handle { type_id: *inner as u32, ..handle })
            }
            Type::Union(branches) => self.read_value(self.get_child(handle, 0, branches[slot.hi() as usize])),
            Type::Boolean => Value::Bool(slot.lo() != 0),
            Type::Enum(symbols) if !self.layout.is_protobuf => symbols.symbols[slot.lo() as usize].0.as_str().into(),
            // The default of a proto2 enum is its first value, which need not be zero.
            Type::Enum(symbols) if is_null => Value::Int(symbols.symbols.first().map_or(0, |first| first.1.into())),
            Type::Int32 | Type::Enum(_) => Value::Int(slot.as_int().into()),
            Type::Uint32 => Value::Uint(slot.lo().into()),
            Type::Int64 if slot.hi() == Slot::WIDE => Value::Int(get_wide_bits() as i64),
            Type::Uint64 if slot.hi() == Slot::WIDE => Value::Uint(get_wide_bits()),
            Type::Int64 => Value::Int(slot.as_double() as i64),
            Type::Uint64 => Value::Uint(slot.as_double() as u64),
            // The encoder's tape holds a float before rounding, and the decoder's tape after.
            Type::Float => Value::Double((slot.as_double() as f32).into()),
            Type::Double => Value::Double(slot.as_double()),
            Type::String => Value::String(match self.tape.get_string(slot) {
                Text::Utf8(bytes) if let Ok(text) = str::from_utf8(bytes) => text.into(),
                other => self.convert_text(other),
            }),
            Type::Bytes | Type::Fixed { .. } => Value::Bytes(self.tape.get_bytes(slot).into()),
            Type::Array(_) => Value::ListView(handle, slot.hi()),
            Type::Map { .. } => Value::MapView(handle, slot.hi()),
            Type::Record(record) => Value::MapView(handle, record.fields.len() as u32),
            _ => Value::Null,
        }
    }

    fn get_field(&self, map: Handle, name: &str) -> Option<Value<'_>> {
        let Type::Record(record) = self.get_type(map) else {
            let mut entries = (0..self.get_slot_or_zero(map).hi()).rev().map(|index| self.get_entry(map, index));
            return entries.find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| self.read_value(value));
        };
        let (field, handle) = self.find_field(map, &record.fields, name)?;
        self.read_field(field, handle)
    }

    fn has_field(&self, map: Handle, name: &str) -> Option<bool> {
        match self.get_type(map) {
            Type::Record(record) if self.layout.is_protobuf => {
                self.find_field(map, &record.fields, name).map(|(field, handle)| {
                    let slot = self.get_slot(handle.index);
                    match self.get_type(handle) {
                        _ if slot.is_null() => false,
                        _ if field.default.is_some() || field.omitted == Omitted::Required => true,
                        Type::Optional(_) => true,
                        Type::String | Type::Bytes | Type::Array(_) | Type::Map { .. } => slot.hi() != 0,
                        Type::Boolean | Type::Int32 | Type::Uint32 | Type::Enum(_) => slot.lo() != 0,
                        _ => slot != Slot::ZERO,
                    }
                })
            }
            _ => Some(self.get_field(map, name).is_some()),
        }
    }

    fn is_record(&self, map: Handle) -> bool {
        matches!(self.get_type(map), Type::Record(_))
    }

    fn is_unset(&self, map: Handle) -> bool {
        self.get_slot(map.index).is_null()
    }

    fn get_item(&self, list: Handle, index: u32) -> Handle {
        let Type::Array(item) = self.get_type(list) else { unreachable!("a list view is an array") };
        self.get_child(list, index, *item)
    }

    fn compare_column(&self, list: Handle, column: &Column, literal: &Value) -> Option<OrderingMasks> {
        let (slots, first_item) = (self.tape.get_slots(), self.get_item(list, 0));
        let (mut value_type, mut field) = (first_item.type_id as TypeId, None);
        if let Some(name) = column.field {
            let Type::Record(record) = self.get_non_null_type(value_type) else { return None };
            if record.fields.len() > Column::MAX_ENTRY_COUNT as usize {
                return None;
            }
            let field_index = find_field_index(&record.fields, name)?;
            (value_type, field) = (record.fields[field_index].ty, Some((field_index, &record.fields[field_index])));
        }
        let ty = self.get_non_null_type(value_type);
        let (is_int32, is_int64, is_double) =
            (matches!(ty, Type::Int32), matches!(ty, Type::Int64), matches!(ty, Type::Double));
        column.collect_orderings(|item_index| {
            let mut index = (first_item.index + item_index) as usize;
            if let Some((field_index, _)) = field {
                index = Some(slots[index]).filter(|record| !record.is_null())?.lo() as usize + field_index;
            }
            let (slot, handle) = (slots[index], Handle { index: index as u32, type_id: value_type as u32 });
            match field {
                Some((_, field)) if slot.is_null() => compare_short_value(&self.read_field(field, handle)?, literal),
                _ if slot.is_null() => None,
                _ if is_int32 => compare_integer(slot.as_int().into(), literal),
                _ if is_int64 && slot.hi() != Slot::WIDE => compare_integer(slot.as_double() as i64, literal),
                _ if is_double => compare_double(slot.as_double(), literal),
                _ => compare_short_value(&self.read_value(handle), literal),
            }
        })
    }

    fn get_entry(&self, map: Handle, index: u32) -> (Value<'_>, Handle) {
        match self.get_type(map) {
            Type::Record(record) => {
                let field = &record.fields[index as usize];
                (field.name.as_str().into(), self.get_child(map, index, field.ty))
            }
            Type::Map { key, value } => {
                (self.read_value(self.get_child(map, 2 * index, *key)), self.get_child(map, 2 * index + 1, *value))
            }
            _ => unreachable!("a map view is a record or a map"),
        }
    }
}

impl<T: Tape> Message for TypedMessage<'_, T> {
    fn prepare_reads(&mut self) -> Result<(), CodecError> {
        self.has_read_lone_surrogate.set(false);
        Ok(())
    }

    fn get_field_bytes(&self, handle: Handle) -> Result<Option<FieldBytes<'_>>, RuleError> {
        let slot = self.get_slot_or_zero(handle);
        Ok(match &self.layout.model[self.layout.model.get_base_type(handle.type_id as usize)] {
            Type::String => {
                Some(FieldBytes { bytes: self.tape.get_string(slot).to_utf8().ok_or(LONE_SURROGATE)?, is_string: true })
            }
            Type::Bytes => Some(FieldBytes { bytes: Cow::Borrowed(self.tape.get_bytes(slot)), is_string: false }),
            _ => None,
        })
    }

    fn select_fields(&self, selector: &FieldSelector, selection: &mut Selection) {
        let FieldSelector::Typed(selector) = selector else { unreachable!("a typed message has a typed selector") };
        selector.select_fields(self.tape.get_slots(), self.get_root(), selection);
    }

    fn export_json(&self, placeholders: &mut Placeholders, forward_field: &ForwardField) -> Result<JValue, RuleError> {
        Exporter { message: self, placeholders, forward_field }.export_value(self.get_root())
    }

    fn find_path(&self, handle: Handle) -> Option<String> {
        self.search_path(self.get_root(), handle)
    }

    fn stage_bytes(&self, handle: Handle, bytes: &[u8], edits: &mut Edits) {
        edits.push_span(handle, bytes);
    }

    fn stage_value(&self, handle: Handle, value: &Value, edits: &mut Edits) -> Result<(), RuleError> {
        match (self.get_type(handle), value) {
            (Type::String, Value::String(text)) => edits.push_span(handle, text.as_bytes()),
            (Type::Bytes, Value::Bytes(bytes)) => edits.push_span(handle, bytes),
            // CEL_FIELD reads a `uint64` of 2^63 or more as a negative `int`. An unchanged value stays.
            (Type::Uint64, &Value::Int(number)) if matches!(self.read_value(handle), Value::Uint(bits) if bits == number as u64) =>
                {}
            // The importer would read the string as the JSON form of the field's type.
            (_, Value::String(_)) if handle.index != self.root_index => {
                let expected = self.layout.model.describe_type(handle.type_id as usize);
                return Err(format!("the result does not match the schema: expected {expected}, got string").into());
            }
            _ => {
                let export_view = |view| {
                    let mut placeholders = Placeholders::default();
                    let json = Exporter { message: self, placeholders: &mut placeholders, forward_field: &|_, _| None }
                        .export_value(view)?;
                    let copy =
                        placeholders.convert_result(&json, false)?.to_static(&|_| Ok::<_, RuleError>(Value::Null))?;
                    Ok::<_, RuleError>(wrap_ambiguous_record(&self.layout.model, view.type_id as usize, copy))
                };
                edits.values.push((handle, value.to_static(&export_view)?));
            }
        }
        if self.has_read_lone_surrogate.get() { Err(LONE_SURROGATE.into()) } else { Ok(()) }
    }

    fn commit_edits(&mut self, edits: &mut Edits) -> Result<(), RuleError> {
        let mut imported = Vec::with_capacity(edits.values.len());
        for (handle, value) in &edits.values {
            let slot = Importer::new(self.layout, self.tape).import_result(handle.type_id as usize, value);
            imported.push((handle.index, slot.map_err(|error| error.at_field(*handle))?));
        }
        for (handle, span) in edits.spans.drain(..) {
            let bytes = &edits.buffer.as_slice()[span];
            let slot = match self.layout.model[self.layout.model.get_base_type(handle.type_id as usize)] {
                Type::String => {
                    self.tape.write_string(simdutf8::basic::from_utf8(bytes).expect("staged strings are UTF-8"))?
                }
                _ => self.tape.write_bytes(bytes)?,
            };
            self.tape.set_slot(handle.index as usize, slot);
        }
        imported.into_iter().for_each(|(index, slot)| self.tape.set_slot(index as usize, slot));
        Ok(())
    }
}
