//! Reads the items of a message that has `message_set_wire_format`.

use super::DecodeState;
use super::plan::MessagePlan;
use crate::error::CodecError;
use crate::protobuf::scan::read_tag;
use crate::protobuf::wire::message_set::{ITEM_END_TAG, ITEM_START_TAG, MESSAGE_TAG, TYPE_ID_TAG};
use crate::tape::read_varint;

impl DecodeState<'_, '_> {
    /// Reads the well-formed field at `offset..end` if it is the item of a declared extension, and returns whether it
    /// is. The type id and the message may come in either order, and only the first of each counts.
    pub(super) fn read_message_set_item(
        &mut self,
        plan: &MessagePlan,
        block: usize,
        offset: usize,
        end: usize,
    ) -> Result<bool, CodecError> {
        let (tag, mut offset) = read_tag(self.input, offset)?;
        if tag != u64::from(ITEM_START_TAG) {
            return Ok(false);
        }
        let (mut type_id, mut message_offset) = (None, None);
        loop {
            let (tag, value_offset) = read_tag(self.input, offset)?;
            match tag as u32 {
                ITEM_END_TAG => break,
                TYPE_ID_TAG => type_id = type_id.or(Some(read_varint(self.input, value_offset)?.0)),
                MESSAGE_TAG => message_offset = message_offset.or(Some(value_offset)),
                _ => {}
            }
            offset = self.skip_field(offset, end)?;
        }
        let field = type_id.and_then(|type_id| plan.find_field(type_id.try_into().ok()?));
        let (Some(field), Some(message_offset)) = (field, message_offset) else { return Ok(false) };
        let slot = block + field.slot as usize;
        self.read_nested_message(&field, slot, message_offset, end)
            .map_err(|error| self.decoder.add_field_to_path(error, plan.message_index, field.slot as usize))?;
        Ok(true)
    }
}
