//! Checks required fields. A field is missing only if no part of a merged message contains it.

use super::DecodeState;
use super::plan::MessagePlan;
use crate::error::CodecError;
use crate::protobuf::declarations::Label;

impl DecodeState<'_, '_> {
    #[inline(always)]
    pub(super) fn detect_missing_required(&mut self, plan: &MessagePlan, block: usize) {
        if plan.required_slots.iter().any(|slot| self.tape.slots[block + slot].is_absent()) {
            self.may_lack_required = true;
        }
    }

    /// Fails with the path of the first required field that is missing in the message at `block` or below it.
    #[cold]
    pub(super) fn check_required(&self, message_index: usize, block: usize) -> Result<(), CodecError> {
        for (field_index, field) in self.decoder.declarations.messages[message_index].fields.iter().enumerate() {
            let slot = self.tape.slots[block + field_index];
            let (first, count) = (slot.lo() as usize, slot.hi() as usize);
            let check_items = |get_block: &dyn Fn(usize) -> usize| {
                (0..count).try_for_each(|index| {
                    self.check_required(field.type_index, get_block(index)).map_err(|error| error.at_index(index))
                })
            };
            let result = match field.label {
                _ if slot.is_absent() => Err(CodecError::new_malformed(
                    format!("the required field {} is missing", field.number),
                    self.input.len(),
                )),
                _ if slot.is_null() || !field.kind.is_message() => Ok(()),
                Label::Repeated { .. } => check_items(&|index| self.tape.slots[first + index].lo() as usize),
                Label::Map => check_items(&|index| first + 2 * index),
                _ => self.check_required(field.type_index, first),
            };
            result.map_err(|error| self.decoder.add_field_to_path(error, message_index, field_index))?;
        }
        Ok(())
    }
}
