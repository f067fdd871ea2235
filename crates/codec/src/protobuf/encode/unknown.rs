//! Writes the unknown fields that a decoded message carries.
//!
//! The encoder's schema may be newer than the decoder's, so it may declare some of those fields.

use super::Encoder;
use crate::error::CodecError;
use crate::protobuf::declarations::{Field, Label};
use crate::protobuf::scan::{read_tag, skip_field};
use crate::protobuf::wire;
use crate::tape::{Output, Slot, TapeReader};

impl Encoder {
    /// Unknown fields follow the known ones. If the schema declares one, a property for that field replaces it.
    ///
    /// A declared singular field precedes the known ones, so that another member of its oneof takes precedence. The
    /// undeclared numbers of a closed enum are part of the property's own value, and so are never replaced.
    #[cold]
    pub(super) fn write_with_unknown_fields(
        &self,
        message_index: u32,
        record: Slot,
        tape: &TapeReader,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        let bytes = tape.get_bytes(tape.slots[record.hi() as usize - 1]);
        let (mut offset, mut trailing_bytes) = (0, Vec::with_capacity(bytes.len()));
        while offset < bytes.len() {
            let next = skip_field(bytes, offset, bytes.len(), |_, _| Ok(())).map_err(|_| {
                let message = format!("the {} bytes of unknown fields are malformed at offset {offset}", bytes.len());
                CodecError::new_malformed(message, output.len())
            })?;
            match self.find_declared_field(message_index, read_tag(bytes, offset)?.0 as u32, output.len())? {
                Some((index, field))
                    if !tape.slots[record.lo() as usize + index].is_null()
                        && !self.plan.declarations.has_closed_enum(field) => {}
                None | Some((_, Field { label: Label::Repeated { .. }, .. })) => {
                    trailing_bytes.extend(&bytes[offset..next])
                }
                Some(_) => output.put_bytes(&bytes[offset..next]),
            }
            offset = next;
        }
        self.write_known_fields(message_index, record.lo() as usize, tape, output)?;
        output.put_bytes(&trailing_bytes);
        Ok(())
    }

    /// Returns the declared field for the unknown field with `tag` and its index, or an error if it cannot be copied.
    fn find_declared_field(
        &self,
        message_index: u32,
        tag: u32,
        offset: usize,
    ) -> Result<Option<(usize, &Field)>, CodecError> {
        let message = &self.plan.declarations.messages[message_index as usize];
        let field_plans = &self.plan.messages[message_index as usize];
        let (number, wire_type) = (tag >> 3, tag & 7);
        let search_result = field_plans.binary_search_by_key(&number, |plan| message.fields[plan.slot as usize].number);
        let Some(index) = search_result.ok().filter(|_| !message.is_message_set) else { return Ok(None) };
        let field_index = field_plans[index].slot as usize;
        let field = &message.fields[field_index];
        let is_list = matches!(field.label, Label::Repeated { .. });
        let reason = if wire_type != field.kind.wire_type() && !(is_list && wire_type == wire::DELIMITED) {
            format!("has wire type {wire_type}, and the schema declares it as {}", field.kind.get_name())
        } else if (self.has_encrypted_fields || !field.tags.is_empty()) && !field.kind.is_packable() {
            "would bypass the rules for this field".into()
        } else {
            return Ok(Some((field_index, field)));
        };
        let error =
            CodecError::new_malformed(format!("the unknown field {number} of the decoded value {reason}"), offset);
        Err(error.in_field(self.plan.declarations.get_property_name(
            message_index as usize,
            field_index,
            self.keep_case,
        )))
    }
}
