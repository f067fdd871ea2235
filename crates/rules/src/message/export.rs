//! Converts an Avro or Protobuf value to the JSON form that JSONata expressions read.
//!
//! Avro follows its JSON encoding, except that a union is wrapped only if its branches are ambiguous or the options ask
//! for it. Protobuf follows its canonical JSON mapping, with the default values of fields without presence.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{Datelike, SecondsFormat};
use indexmap::IndexMap;
use jsonata_core::value::JValue;
use schemawire_codec::model::{Logical, Model, Type, TypeId, WellKnown};
use schemawire_codec::tape::Slot;

use super::{ForwardField, Handle, MessageReader, Tape, TypedMessage};
use crate::jsonata::{Origin, Placeholders, UNKNOWN_FIELDS_KEY};
use crate::rule::RuleError;
use crate::value::Value;

pub struct Exporter<'a, 'm, T> {
    pub message: &'a TypedMessage<'m, T>,
    pub placeholders: &'a mut Placeholders,
    pub forward_field: &'a ForwardField<'a>,
}

impl<T: Tape> Exporter<'_, '_, T> {
    fn get_slot(&self, handle: Handle) -> Slot {
        self.message.tape.get_slots().get(handle.index as usize).copied().unwrap_or(Slot::NULL)
    }

    pub fn export_value(&mut self, handle: Handle) -> Result<JValue, RuleError> {
        let (message, slot) = (self.message, self.get_slot(handle));
        let (layout, model) = (message.layout, &message.layout.model);
        let with_type = |type_id: TypeId| Handle { type_id: type_id as u32, ..handle };
        Ok(match &model[handle.type_id as usize] {
            Type::Optional(_) | Type::Union(_) if slot.is_null() => JValue::Null,
            Type::Optional(inner) => {
                self.export_branch(with_type(*inner), layout.wraps_unions && !layout.is_protobuf)?
            }
            Type::Union(branches) => {
                let branch = Handle { index: slot.lo(), type_id: branches[slot.hi() as usize] as u32 };
                self.export_branch(branch, layout.wraps_unions || is_ambiguous(model, branches))?
            }
            Type::Logical { logical: Logical::WellKnown(WellKnown::Wrapper), base } => {
                self.export_value(message.get_entry(with_type(*base), 0).1)?
            }
            Type::Logical { logical: Logical::WellKnown(kind), base } if *kind != WellKnown::Decimal => {
                match message.read_value(handle) {
                    // RFC 3339 has four digits for the year.
                    Value::Timestamp(timestamp) if !(0..=9999).contains(&timestamp.year()) => {
                        self.export_value(with_type(*base))?
                    }
                    value => self.export_read_value(value)?,
                }
            }
            Type::Logical { logical, base }
                if let Logical::Decimal { scale, .. } = logical.get_inner()
                    && let Value::Bytes(bytes) = message.read_value(with_type(*base)) =>
            {
                self.placeholders.export_decimal(&bytes, *scale)
            }
            Type::Logical { logical, base }
                if let Some(unit) = Origin::from_logical(logical)
                    && let Value::Int(count) = message.read_value(with_type(*base)) =>
            {
                let is_time_of_day = matches!(logical.get_inner(), Logical::Time(_));
                let marker = self.placeholders.origins.add_number(count as f64, unit, is_time_of_day);
                marker.unwrap_or_else(|| self.placeholders.export_integer(count.into()))
            }
            Type::Logical { base, .. } => self.export_value(with_type(*base))?,
            Type::Record(record) => {
                let mut object = IndexMap::with_capacity(record.fields.len());
                for (index, field) in (0..).zip(&record.fields) {
                    let child = message.get_entry(handle, index).1;
                    let has_presence = || matches!(model[field.ty], Type::Optional(_)) || field.default.is_some();
                    if layout.is_protobuf && self.get_slot(child).is_null() && has_presence() {
                        continue;
                    }
                    let key = field.get_json_key();
                    let forwarded = if handle == message.get_root() { (self.forward_field)(key, child) } else { None };
                    let value = match forwarded {
                        Some(forwarded) => self.placeholders.export_forwarded(forwarded),
                        None => self.export_value(child)?,
                    };
                    object.insert(key.clone(), value);
                }
                if let Some(bytes) = message.get_unknown_fields(handle) {
                    object.insert(
                        UNKNOWN_FIELDS_KEY.into(),
                        self.placeholders.export_unknown_fields(&record.name, bytes),
                    );
                }
                JValue::object(object)
            }
            Type::Int64 | Type::Uint64 if layout.is_protobuf => {
                self.placeholders.export_protobuf_integer(message.read_value(handle).as_integer().unwrap_or(0))
            }
            Type::Enum(symbols) if layout.is_protobuf => {
                let number = if slot.is_null() { 0 } else { slot.as_int() };
                let symbol = symbols.symbols.iter().find(|symbol| symbol.1 == number);
                symbol.map_or(JValue::Number(number.into()), |symbol| JValue::string(symbol.0.as_str()))
            }
            // The shortest decimal that identifies the float, as JSON encoders print it.
            Type::Float if let Value::Double(value) = message.read_value(handle) => {
                self.export_double((value as f32).to_string().parse().unwrap_or(value))
            }
            _ => self.export_read_value(message.read_value(handle))?,
        })
    }

    fn export_double(&mut self, number: f64) -> JValue {
        let needs_origin = self.message.layout.is_protobuf && number.fract() == 0.0;
        let marker = needs_origin.then(|| self.placeholders.origins.add_number(number, Origin::Double, false));
        marker.flatten().unwrap_or(JValue::Number(number))
    }

    fn export_branch(&mut self, branch: Handle, is_wrapped: bool) -> Result<JValue, RuleError> {
        let value = self.export_value(branch)?;
        if !is_wrapped {
            return Ok(value);
        }
        let name = get_branch_name(&self.message.layout.model, branch.type_id as usize);
        Ok(JValue::object(IndexMap::from([(name, value)])))
    }

    fn export_read_value(&mut self, value: Value) -> Result<JValue, RuleError> {
        let message = self.message;
        Ok(match value {
            Value::Bool(value) => JValue::Bool(value),
            Value::Int(value) => self.placeholders.export_integer(value.into()),
            Value::Uint(value) => self.placeholders.export_integer(value.into()),
            Value::Double(value) => self.export_double(value),
            Value::String(text) if message.layout.is_protobuf => JValue::string(text),
            Value::String(text) => self.placeholders.export_avro_string(&text),
            Value::Bytes(bytes) if message.layout.is_protobuf => JValue::string(BASE64_STANDARD.encode(bytes)),
            Value::Bytes(bytes) => self.placeholders.export_avro_bytes(&bytes),
            Value::Timestamp(timestamp) => JValue::string(timestamp.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            Value::Duration(duration) => {
                let (sign, seconds, nanos) = (
                    if duration < chrono::TimeDelta::zero() { "-" } else { "" },
                    duration.num_seconds().abs(),
                    duration.subsec_nanos().abs(),
                );
                let text = format!("{sign}{seconds}.{nanos:09}");
                let digit_count =
                    [1_000_000_000, 1_000_000, 1_000].iter().position(|unit| nanos % unit == 0).unwrap_or(3) * 3;
                JValue::string(format!("{}s", text[..text.len() - 9 + digit_count].trim_end_matches('.')))
            }
            Value::ListView(list, length) => JValue::array(
                (0..length).map(|index| self.export_value(message.get_item(list, index))).collect::<Result<_, _>>()?,
            ),
            Value::MapView(map, _) if message.is_record(map) => self.export_value(map)?,
            Value::MapView(map, length) => {
                let mut object = IndexMap::with_capacity(length as usize);
                for index in 0..length {
                    let (key, value) = message.get_entry(map, index);
                    let key = match key {
                        Value::String(text) => text.into_owned(),
                        Value::Bool(flag) => flag.to_string(),
                        integer => integer.as_integer().unwrap_or(0).to_string(),
                    };
                    object.insert(key, self.export_value(value)?);
                }
                JValue::object(object)
            }
            _ => JValue::Null,
        })
    }
}

/// The key that wraps a union branch in Avro's JSON encoding.
pub fn get_branch_name(model: &Model, type_id: TypeId) -> String {
    model.describe_type(model.get_base_type(type_id))
}

/// Whether two `branches` have the same JSON type.
pub fn is_ambiguous(model: &Model, branches: &[TypeId]) -> bool {
    let mut seen_types = 0_u8;
    branches.iter().any(|&branch| {
        let json_type = match model[model.get_base_type(branch)] {
            Type::Int32 | Type::Int64 | Type::Float | Type::Double => 1,
            Type::String | Type::Bytes | Type::Fixed { .. } | Type::Enum(_) => 2,
            Type::Record(_) | Type::Map { .. } => 4,
            _ => 0,
        };
        let is_repeated = seen_types & json_type != 0;
        seen_types |= json_type;
        is_repeated
    })
}
