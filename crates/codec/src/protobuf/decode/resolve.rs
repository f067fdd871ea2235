//! Decodes with a reader schema. Fields match by number, so the writer's schema only selects the root and
//! identifies the fields whose types conflict.

use std::sync::Arc;

use super::plan::FieldPlan;
use super::scalar::read_scalar;
use super::{DecodeState, Decoder};
use crate::error::CodecError;
use crate::options::Options;
use crate::protobuf::compatibility::find_type_conflicts;
use crate::protobuf::declarations::Declarations;
use crate::protobuf::scan::{field_overrun, read_delimited_range};
use crate::schema::Decode;
use crate::tape::{Slot, TapeWriter};

pub struct ResolvingDecoder {
    decoder: Decoder,
    writer: Arc<Declarations>,
    /// The reader's message type for each of the writer's.
    reader_roots: Vec<Option<usize>>,
}

impl ResolvingDecoder {
    pub fn new(
        writer: Arc<Declarations>,
        reader: &Arc<Declarations>,
        reader_roots: Vec<Option<usize>>,
        options: &Options,
    ) -> Self {
        // A field that the reader lacks may hold decrypted data, which no rule would encrypt again.
        let discards_unknown_fields = options.has_encrypted_fields;
        let mut decoder = Decoder { is_reader_schema: true, discards_unknown_fields, ..Decoder::new(reader, options) };
        decoder.type_conflicts = find_type_conflicts(reader, &writer, &reader_roots);
        for &(message_index, number) in decoder.type_conflicts.keys() {
            decoder.plans[message_index].remove_dense_tag(number);
        }
        Self { decoder, writer, reader_roots }
    }
}

impl Decode for ResolvingDecoder {
    fn decode(&self, root: usize, start: usize, tape: &mut TapeWriter) -> Result<Slot, CodecError> {
        let Some(reader_root) = self.reader_roots[root] else {
            let message = format!("the reader schema does not declare the message {}", self.writer.messages[root].name);
            return Err(CodecError::new_malformed(message, start));
        };
        self.decoder.decode(reader_root, start, tape)
    }

    fn get_model_root(&self, root: usize) -> usize {
        self.reader_roots[root].unwrap_or_default()
    }
}

impl DecodeState<'_, '_> {
    /// Reads a packed list into the singular field in `slot`. The last item wins, as it does in an expanded list.
    #[cold]
    pub(super) fn read_last_of_packed(
        &mut self,
        field: &FieldPlan,
        slot: usize,
        offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let (mut offset, list_end) = read_delimited_range(self.input, offset, end)?;
        while offset < list_end {
            let (value, next) = read_scalar(field.kind, self.input, offset, list_end, self.tape)?;
            self.set_singular_field(field, slot, value);
            offset = next;
        }
        if offset > list_end { Err(field_overrun(offset, list_end)) } else { Ok(offset) }
    }

    #[inline(always)]
    pub(super) fn set_singular_field(&mut self, field: &FieldPlan, slot: usize, value: Slot) {
        if field.oneof_slot != 0 {
            field.select_oneof_member(&mut self.tape.slots[slot - field.slot as usize..]);
        }
        self.tape.slots[slot] = value;
    }
}
