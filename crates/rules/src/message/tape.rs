//! One interface over the decoder's tape and the encoder's tape, which store strings differently.

use schemawire_codec::error::CodecError;
use schemawire_codec::options::Limits;
use schemawire_codec::tape::layout::storage_flag::TAPE_UTF8;
use schemawire_codec::tape::{PooledStrings, Slot, TapeReader, TapeWriter, Text};

pub trait Tape {
    fn get_slots(&self) -> &[Slot];
    fn get_slots_mut(&mut self) -> &mut [Slot];
    /// Returns the index of the first of `count` new slots.
    fn reserve_slots(&mut self, count: usize) -> Result<usize, CodecError>;
    fn get_string(&self, slot: Slot) -> Text<'_>;
    fn get_bytes(&self, slot: Slot) -> &[u8];
    fn write_string(&mut self, text: &str) -> Result<Slot, CodecError>;
    fn write_bytes(&mut self, bytes: &[u8]) -> Result<Slot, CodecError>;

    fn set_slot(&mut self, index: usize, slot: Slot) {
        self.get_slots_mut()[index] = slot;
    }

    /// Stores `slot` out of line, and returns its index.
    fn push_slot(&mut self, slot: Slot) -> Result<u32, CodecError> {
        let index = self.reserve_slots(1)?;
        self.set_slot(index, slot);
        Ok(index as u32)
    }
}

impl Tape for TapeWriter<'_> {
    #[inline]
    fn get_slots(&self) -> &[Slot] {
        self.slots
    }

    fn get_slots_mut(&mut self) -> &mut [Slot] {
        self.slots
    }

    fn reserve_slots(&mut self, count: usize) -> Result<usize, CodecError> {
        TapeWriter::reserve_slots(self, count, 0)
    }

    fn get_string(&self, slot: Slot) -> Text<'_> {
        self.get_written_string(slot)
    }

    fn get_bytes(&self, slot: Slot) -> &[u8] {
        self.get_written_bytes(slot)
    }

    fn write_string(&mut self, text: &str) -> Result<Slot, CodecError> {
        Ok(self.write_owned_string(text))
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Result<Slot, CodecError> {
        Ok(self.write_owned_bytes(bytes))
    }
}

/// A growable tape in the encoder's representation.
pub struct OwnedTape<'a> {
    slots: &'a mut Vec<Slot>,
    pooled: PooledStrings<'a>,
    limits: &'a Limits,
}

impl<'a> OwnedTape<'a> {
    /// `slots` is the initial content, whose strings may refer to `pooled`.
    pub fn new(slots: &'a mut Vec<Slot>, pooled: PooledStrings<'a>, limits: &'a Limits) -> Self {
        Self { slots, pooled, limits }
    }

    #[inline]
    pub fn as_reader(&self) -> TapeReader<'_> {
        TapeReader::new(self.slots, self.pooled)
    }
}

impl Tape for OwnedTape<'_> {
    #[inline]
    fn get_slots(&self) -> &[Slot] {
        self.slots
    }

    fn get_slots_mut(&mut self) -> &mut [Slot] {
        self.slots
    }

    fn reserve_slots(&mut self, count: usize) -> Result<usize, CodecError> {
        // Text is stored in slots, and a transform leaves the text that it replaces. A slot addresses 1 GiB of text.
        let max_slot_count = (self.limits.slots + self.limits.message_bytes / 2).min(TAPE_UTF8 as usize / 8);
        let first = self.slots.len();
        if first + count > max_slot_count {
            return Err(CodecError::too_large(self.limits.message_bytes, 0));
        }
        self.slots.resize(first + count, Slot::ZERO);
        Ok(first)
    }

    fn get_string(&self, slot: Slot) -> Text<'_> {
        self.as_reader().get_text(slot)
    }

    fn get_bytes(&self, slot: Slot) -> &[u8] {
        self.as_reader().get_bytes(slot)
    }

    fn write_string(&mut self, text: &str) -> Result<Slot, CodecError> {
        self.write_bytes(text.as_bytes())
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Result<Slot, CodecError> {
        let first = self.reserve_slots(bytes.len().div_ceil(size_of::<Slot>()))?;
        bytemuck::cast_slice_mut(&mut self.slots[first..])[..bytes.len()].copy_from_slice(bytes);
        Ok(Slot::from_halves((first * size_of::<Slot>()) as u32 | TAPE_UTF8, bytes.len() as u32))
    }
}
