//! The buffers of one plan, and decoding onto a tape that JavaScript does not see.

use schemawire_codec::envelope::BodyReader;
use schemawire_codec::error::{CodecError, ErrorKind};
use schemawire_codec::tape::{Output, Slot, StringPool, TapeWriter};

use crate::message::{EntryIndex, TokenBuffer};
use crate::program::{MAX_RETAINED_BYTES, ProgramBuffers};

#[derive(Default)]
pub struct Scratch {
    pub program: ProgramBuffers,
    pub tokens: TokenBuffer,
    pub entries: EntryIndex,
    /// The JSON message before its migration, if the migration has skipped values in it. Otherwise empty.
    pub unchecked_text: Vec<u8>,
    /// The slots of an `OwnedTape`.
    pub slots: Vec<Slot>,
    pub output: Output,
    pub decoder: ScratchDecoder,
}

impl Scratch {
    /// Frees the buffers after an unusually large message.
    pub fn release_excess_capacity(&mut self) {
        let slot_count = self.slots.capacity() + self.decoder.slots.len();
        let index_bytes = size_of_val(self.tokens.tokens.as_slice()) + self.entries.get_size();
        if slot_count * size_of::<Slot>() + index_bytes > MAX_RETAINED_BYTES {
            *self = Self::default();
        }
        self.decoder.pool.release_excess_capacity();
    }
}

#[derive(Default)]
pub struct ScratchDecoder {
    slots: Vec<Slot>,
    pool: StringPool,
}

impl ScratchDecoder {
    /// Decodes `body` with `reader`, and passes the tape, the message type and the root slot to `process`. Repeats both
    /// on a larger tape whenever the tape is full.
    pub fn decode_body<T>(
        &mut self,
        reader: &BodyReader,
        body: &[u8],
        mut process: impl FnMut(&mut TapeWriter, usize, Slot) -> Result<T, CodecError>,
    ) -> Result<T, CodecError> {
        const MIN_SLOT_COUNT: usize = 256;
        let transformed = reader.needs_transform().then(|| reader.transform_body(body, 0)).transpose()?;
        let body = transformed.as_deref().unwrap_or(body);
        let mut slot_count = (MIN_SLOT_COUNT + body.len() / 2).max(self.slots.len());
        loop {
            self.slots.resize(slot_count.min(reader.limits.slots + 1), Slot::ZERO);
            self.pool.clear();
            let mut tape = TapeWriter::new(&mut self.slots, 0, &mut self.pool, &reader.limits);
            let decoded = reader.decode_body(body, 0..body.len(), &mut tape);
            match decoded.and_then(|(message_type, root)| process(&mut tape, message_type, root)) {
                Err(error) if matches!(error.get_kind(), ErrorKind::TapeFull) => slot_count *= 8,
                result => return result,
            }
        }
    }
}
