//! The model of an Avro or Protobuf message type, and the operations on a whole value that rules need around them.

use schemawire_codec::error::CodecError;
use schemawire_codec::model::{Model, Omitted, Type, TypeId};
use schemawire_codec::tape::{Slot, Text};

use super::{Importer, Tape};
use crate::fields::find_ancestors;
use crate::rule::RuleError;

/// A model, and what rules need to know of its format.
pub struct Layout {
    pub model: Model,
    pub is_protobuf: bool,
    pub wraps_unions: bool,
    /// By type: whether [`Self::normalize_value`] may have to change a value.
    needs_normalizing: Vec<bool>,
}

impl Layout {
    pub fn new(model: Model, is_protobuf: bool, wraps_unions: bool) -> Self {
        let children = (0..model.types.len()).map(|type_id| model.list_children(type_id));
        let needs_normalizing = find_ancestors(children, |type_id| match &model[type_id] {
            Type::Record(record) => record.fields.iter().any(|field| field.omitted == Omitted::Default),
            Type::Array(item) => matches!(model[*item], Type::Int32 | Type::Double),
            _ => false,
        });
        Self { model, is_protobuf, wraps_unions, needs_normalizing }
    }

    /// Prepares the value in `slot` of an encoder's tape for rules. Replaces each omitted field with its default, so that
    /// rules see and encrypt the default. JavaScript writes only the number of an int or a double in an array, so the
    /// other bits of that slot, which could be the tag of null, are cleared.
    pub fn normalize_value(&self, tape: &mut dyn Tape, type_id: TypeId, slot: Slot) -> Result<(), CodecError> {
        if !self.needs_normalizing[type_id] || slot.is_null() {
            return Ok(());
        }
        let (first, count) = (slot.lo() as usize, slot.hi() as usize);
        let mut normalize_child = |type_id, index: usize| {
            let child = tape.get_slots()[index];
            self.normalize_value(tape, type_id, child)
        };
        match &self.model[type_id] {
            Type::Array(item) if let item @ (Type::Int32 | Type::Double) = &self.model[*item] => {
                let (items, is_int) =
                    (tape.get_slots_mut().iter_mut().skip(first).take(count), matches!(item, Type::Int32));
                for item in items {
                    *item = if is_int { Slot::from_int(item.as_int()) } else { Slot::from_double(item.as_double()) };
                }
                Ok(())
            }
            Type::Array(item) => (first..first + count).try_for_each(|index| normalize_child(*item, index)),
            Type::Map { value, .. } => (0..count).try_for_each(|index| normalize_child(*value, first + 2 * index + 1)),
            Type::Union(branches) => normalize_child(branches[count], first),
            Type::Optional(inner) | Type::Logical { base: inner, .. } => self.normalize_value(tape, *inner, slot),
            Type::Record(record) => (first..).zip(&record.fields).try_for_each(|(index, field)| {
                let child = tape.get_slots()[index];
                if child.is_absent() {
                    let default = Importer::new(self, tape).import_default(field).map_err(|error| match error {
                        RuleError::Codec(error) => error,
                        _ => CodecError::new_malformed(format!("the default of field {} is invalid", field.name), 0),
                    })?;
                    tape.set_slot(index, default);
                } else if self.needs_normalizing[field.ty] {
                    self.normalize_value(tape, field.ty, child)?;
                }
                Ok(())
            }),
            _ => Ok(()),
        }
    }

    /// Copies the value in `slot` from `source` to `target`, and returns its slot there. `target` is an encoder's tape,
    /// which stores UTF-8 strings and bytes alike.
    pub fn copy_value(
        &self,
        source: &dyn Tape,
        target: &mut dyn Tape,
        type_id: TypeId,
        slot: Slot,
    ) -> Result<Slot, CodecError> {
        let mut copy_block = |count: usize, get_type: &dyn Fn(usize) -> TypeId| {
            let first = target.reserve_slots(count)?;
            for index in 0..count {
                let child =
                    self.copy_value(source, target, get_type(index), source.get_slots()[slot.lo() as usize + index])?;
                target.set_slot(first + index, child);
            }
            Ok(Slot::from_halves(first as u32, slot.hi()))
        };
        match &self.model[type_id] {
            _ if slot.is_null() => Ok(slot),
            Type::Optional(inner) | Type::Logical { base: inner, .. } => self.copy_value(source, target, *inner, slot),
            Type::Record(record) => {
                let fields = copy_block(record.fields.len(), &|index| record.fields[index].ty)?;
                // A Protobuf message's `hi` is 1 plus the index of its unknown fields.
                let Some(index) = slot.hi().checked_sub(1) else { return Ok(fields) };
                let unknown_fields = target.write_bytes(source.get_bytes(source.get_slots()[index as usize]))?;
                Ok(Slot::from_halves(fields.lo(), target.push_slot(unknown_fields)? + 1))
            }
            Type::Array(item) => copy_block(slot.hi() as usize, &|_| *item),
            Type::Map { key, value } => copy_block(2 * slot.hi() as usize, &|index| [*key, *value][index % 2]),
            Type::Union(branches) => copy_block(1, &|_| branches[slot.hi() as usize]),
            Type::Int64 | Type::Uint64 if slot.hi() == Slot::WIDE => {
                Ok(Slot::from_halves(target.push_slot(source.get_slots()[slot.lo() as usize])?, Slot::WIDE))
            }
            Type::String => match source.get_string(slot) {
                Text::Utf8(bytes) => target.write_bytes(bytes),
                wide => target.write_string(&wide.to_str_lossy()),
            },
            Type::Bytes | Type::Fixed { .. } => target.write_bytes(source.get_bytes(slot)),
            _ => Ok(slot),
        }
    }
}
