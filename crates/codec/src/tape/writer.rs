//! Writing the tape, for decoding: a format's decoder fills the tape, and generated JavaScript creates values from it.

use super::block_writer::{BlockWriter, MAX_SHORT_STRING_BYTES, count_ascii_bytes};
use super::layout::{slot_tag, threshold::LARGE_BYTES};
use super::string_pool::{ChunkSource, OWN_CHUNK_THRESHOLD};
use super::{MAX_SAFE_INTEGER, Slot, StringPool, Text};
use crate::error::{CodecError, ErrorKind};
use crate::options::Limits;

/// The `lo` of a string follows [`super::layout::chunk_layout`]. The `lo` of a short bytes value is its offset in
/// [`StringPool::blobs`], and that of a large one is its shifted chunk index.
pub struct TapeWriter<'a> {
    input: &'a [u8],
    /// `input` and the bytes after it, which allow a fixed-size load of a string at the end of `input`.
    padded: &'a [u8],
    pub slots: &'a mut [Slot],
    top: usize,
    /// The range of slot indexes that the current message may use.
    base: usize,
    end: usize,
    pool: &'a mut StringPool,
    pub limits: &'a Limits,
    zero_width_items: usize,
    /// The decoded value of a message that fails with [`ErrorKind::Invalid`].
    pub invalid_value: Option<Slot>,
    pub replace_invalid_utf8: bool,
}

impl<'a> TapeWriter<'a> {
    /// Slots before index `top` are not modified.
    #[inline]
    pub fn new(slots: &'a mut [Slot], top: usize, pool: &'a mut StringPool, limits: &'a Limits) -> Self {
        Self {
            input: &[],
            padded: &[],
            slots,
            top,
            base: top,
            end: top,
            pool,
            limits,
            zero_width_items: 0,
            invalid_value: None,
            replace_invalid_utf8: false,
        }
    }

    /// Starts a message that ends at `bytes[end]`. All messages of one tape must have the same `bytes`.
    #[inline]
    pub fn begin_message(&mut self, bytes: &'a [u8], end: usize) {
        (self.input, self.padded) = (&bytes[..end], bytes);
        self.base = self.top;
        self.end = self.slots.len().min(self.top + self.limits.slots);
        self.zero_width_items = 0;
    }

    #[inline(always)]
    pub fn input(&self) -> &'a [u8] {
        self.input
    }

    #[inline(always)]
    pub fn padded_input(&self) -> &'a [u8] {
        self.padded
    }

    /// Returns a writer for the container whose slots start at index `first`.
    #[inline(always)]
    pub fn borrow_block(&mut self, first: usize) -> BlockWriter<'_> {
        BlockWriter { padded: self.padded, open_chunk: &mut self.pool.open_input, slots: &mut self.slots[first..] }
    }

    /// Calls `write` with a writer for the free slots, and reserves as many as the first item of its result.
    #[inline(always)]
    pub fn append_block<T>(&mut self, write: impl FnOnce(BlockWriter) -> (usize, T)) -> (usize, T) {
        let slots = &mut self.slots[self.top..self.end];
        let (count, result) = write(BlockWriter { padded: self.padded, open_chunk: &mut self.pool.open_input, slots });
        self.top += count;
        (count, result)
    }

    /// Returns the index of the next free slot.
    #[inline(always)]
    pub fn slot_count(&self) -> usize {
        self.top
    }

    /// Reserves `count` slots, which hold stale data, and returns the first index. `offset` is for the error.
    #[inline(always)]
    pub fn reserve_slots(&mut self, count: usize, offset: usize) -> Result<usize, CodecError> {
        let first = self.top;
        if count > self.end - first {
            return Err(self.overflow_error(count, offset));
        }
        self.top = first + count;
        Ok(first)
    }

    #[cold]
    fn overflow_error(&self, count: usize, offset: usize) -> CodecError {
        if count.saturating_add(self.top - self.base) > self.limits.slots {
            return CodecError::new_malformed(
                format!("the message has more values than limits.slots ({})", self.limits.slots),
                offset,
            );
        }
        CodecError::new(ErrorKind::TapeFull)
    }

    /// Grows the block of `used` slots at index `first` to `count` slots, and returns its index. The block moves unless
    /// it is the last on the tape.
    #[inline]
    pub fn grow_block(&mut self, first: usize, used: usize, count: usize, offset: usize) -> Result<usize, CodecError> {
        if first + used == self.top {
            self.reserve_slots(count - used, offset)?;
            return Ok(first);
        }
        let moved = self.reserve_slots(count, offset)?;
        self.slots.copy_within(first..first + used, moved);
        Ok(moved)
    }

    /// Appends `slot` and returns its index.
    #[inline(always)]
    pub fn push_slot(&mut self, slot: Slot, offset: usize) -> Result<u32, CodecError> {
        let index = self.reserve_slots(1, offset)?;
        self.slots[index] = slot;
        Ok(index as u32)
    }

    /// Fails if a container at the zero-based `depth` exceeds `limits.depth`.
    #[inline(always)]
    pub fn check_depth(&self, depth: u32, offset: usize) -> Result<(), CodecError> {
        if depth >= self.limits.depth { Err(self.depth_error(offset)) } else { Ok(()) }
    }

    #[cold]
    fn depth_error(&self, offset: usize) -> CodecError {
        CodecError::new_malformed(
            format!("the message is nested deeper than limits.depth ({})", self.limits.depth),
            offset,
        )
    }

    /// Counts items that consume no input, because the input length does not bound their number.
    pub fn count_zero_width(&mut self, count: usize, offset: usize) -> Result<(), CodecError> {
        self.zero_width_items = self.zero_width_items.saturating_add(count);
        let limit = self.limits.zero_width_items;
        if self.zero_width_items > limit {
            return Err(CodecError::new_malformed(
                format!("the message has more empty items than limits.zeroWidthItems ({limit})"),
                offset,
            ));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn write_int64(&mut self, value: i64, offset: usize) -> Result<Slot, CodecError> {
        if let Some(slot) = Slot::from_safe_integer(value) {
            return Ok(slot);
        }
        Ok(Slot::from_halves(self.push_slot(Slot(value as u64), offset)?, Slot::WIDE))
    }

    #[inline(always)]
    pub fn write_uint64(&mut self, value: u64, offset: usize) -> Result<Slot, CodecError> {
        if value <= MAX_SAFE_INTEGER as u64 {
            return Ok(Slot((value as i64 as f64).to_bits()));
        }
        Ok(Slot::from_halves(self.push_slot(Slot(value), offset)?, Slot::WIDE))
    }

    /// Writes the UTF-8 string `input[start..end]`. The caller has checked the bounds.
    #[inline(always)]
    pub fn write_string(&mut self, start: usize, end: usize) -> Result<Slot, CodecError> {
        if is_ascii(self.padded, start, end) {
            Ok(self.write_ascii_string(start, end))
        } else {
            self.write_non_ascii_string(start, end)
        }
    }

    /// Like [`Self::write_string`], for text that the caller knows to be ASCII.
    #[inline(always)]
    pub fn write_ascii_string(&mut self, start: usize, end: usize) -> Slot {
        // A long string may extend the chunk as far as a short one could.
        if end < self.pool.open_input.start_limit + OWN_CHUNK_THRESHOLD
            && let Some(slot) = self.pool.open_input.try_extend(start, end - start)
        {
            return slot;
        }
        self.pool.open_input_chunk(start..end)
    }

    /// Returns the slot for the map key `string`, which refers to the key cache if the key is cached.
    #[inline(always)]
    pub fn write_key(&mut self, string: Slot, offset: usize) -> Result<Slot, CodecError> {
        // A cached key uses two more slots, which must not cause a message to exceed `limits.slots`.
        let has_capacity = self.top - self.base < self.limits.slots / 64;
        let start = self.pool.get_input_offset(string).filter(|_| has_capacity && string.hi() > 0);
        let cached =
            start.and_then(|start| self.pool.keys.lookup_or_insert(&self.padded[start..], string.hi() as usize));
        let Some((cache_index, version)) = cached else { return Ok(string) };
        let first = self.reserve_slots(2, offset)?;
        self.slots[first..first + 2].copy_from_slice(&[string, Slot(version.to_bits())]);
        Ok(Slot::from_halves(first as u32, (slot_tag::CACHED_KEY - cache_index as i32) as u32))
    }

    #[inline(never)]
    fn write_non_ascii_string(&mut self, start: usize, end: usize) -> Result<Slot, CodecError> {
        // V8 stores Latin-1 text with one byte for each character, and converts long UTF-16 text to that form slowly.
        const MIN_LATIN1_BYTES: usize = 2 * OWN_CHUNK_THRESHOLD;
        if end - start >= MIN_LATIN1_BYTES
            && let Some(slot) = self.pool.add_latin1_text(self.input, start..end)
        {
            return Ok(slot);
        }
        let slot = self.pool.add_non_ascii_text(&self.padded[start..], end - start);
        slot.map_or_else(|| self.write_invalid_string(start, end), Ok)
    }

    #[cold]
    fn write_invalid_string(&mut self, start: usize, end: usize) -> Result<Slot, CodecError> {
        self.assert_replaces_invalid_utf8(start, end)?;
        Ok(self.write_owned_string(&super::transcode::replace_invalid_utf8(&self.input[start..end])))
    }

    /// Returns the error for the invalid UTF-8 at `start..end`, unless `replace_invalid_utf8` is set.
    #[cold]
    pub fn assert_replaces_invalid_utf8(&self, start: usize, end: usize) -> Result<(), CodecError> {
        if self.replace_invalid_utf8 {
            return Ok(());
        }
        let advice = "replaceInvalidUtf8: true decodes it with U+FFFD";
        Err(CodecError::new_malformed(
            format!("a string of {} bytes is not valid UTF-8 ({advice})", end - start),
            start,
        ))
    }

    /// Writes a default value. The input length does not bound its two copies, here and in JavaScript, so they count
    /// toward `limits.slots`.
    pub fn write_default_string(&mut self, text: &str, offset: usize) -> Result<Slot, CodecError> {
        self.reserve_slots(2 * text.len() / size_of::<Slot>(), offset)?;
        Ok(self.write_owned_string(text))
    }

    /// Like [`Self::write_default_string`].
    pub fn write_default_bytes(&mut self, bytes: &[u8], offset: usize) -> Result<Slot, CodecError> {
        self.reserve_slots(2 * bytes.len() / size_of::<Slot>(), offset)?;
        Ok(self.write_owned_bytes(bytes))
    }

    /// Writes text that is not a range of the input.
    pub fn write_owned_string(&mut self, text: &str) -> Slot {
        self.pool.add_text(text)
    }

    /// Writes text that may contain a lone surrogate, such as an unescaped JSON string.
    pub fn write_owned_utf16(&mut self, units: &[u16]) -> Slot {
        self.pool.add_utf16(units)
    }

    /// Writes the bytes `input[start..end]`. The caller has checked the bounds.
    #[inline]
    pub fn write_bytes(&mut self, start: usize, end: usize) -> Slot {
        if end - start >= LARGE_BYTES {
            return Slot::from_halves(self.pool.push_chunk(ChunkSource::InputBytes, start..end), (end - start) as u32);
        }
        self.write_owned_bytes(&self.input[start..end])
    }

    #[inline]
    pub fn write_owned_bytes(&mut self, bytes: &[u8]) -> Slot {
        if bytes.len() >= LARGE_BYTES {
            return Slot::from_halves(self.pool.add_large_bytes(bytes), bytes.len() as u32);
        }
        // As in the pool of Node.js, a long value is aligned, so that a Float64Array can be a view of it.
        const MIN_ALIGNED_BYTES: usize = 64;
        if bytes.len() >= MIN_ALIGNED_BYTES {
            self.pool.blobs.resize(self.pool.blobs.len().next_multiple_of(8), 0);
        }
        let offset = self.pool.blobs.len();
        self.pool.blobs.extend_from_slice(bytes);
        Slot::from_halves(offset as u32, bytes.len() as u32)
    }

    /// Reads back a string or a map key that has been written.
    #[inline]
    pub fn get_written_string(&self, slot: Slot) -> Text<'_> {
        let slot = if slot.hi() as i32 <= slot_tag::CACHED_KEY { self.slots[slot.lo() as usize] } else { slot };
        if slot.hi() == 0 { Text::Utf8(&[]) } else { self.pool.get_text(slot, self.input) }
    }

    /// Reads back a bytes value that has been written.
    pub fn get_written_bytes(&self, slot: Slot) -> &[u8] {
        match slot.hi() as usize {
            length @ ..LARGE_BYTES => &self.pool.blobs[slot.lo() as usize..][..length],
            _ if let Text::Utf8(bytes) = self.pool.get_text(slot, self.input) => bytes,
            _ => unreachable!("a bytes chunk is never UTF-16"),
        }
    }
}

/// For short strings, a fixed-size load is faster than a loop with an unpredictable length.
#[inline(always)]
pub(super) fn is_ascii(input: &[u8], start: usize, end: usize) -> bool {
    match input[start..].first_chunk() {
        Some(text) if end - start <= MAX_SHORT_STRING_BYTES => end - start <= count_ascii_bytes(text),
        _ => is_long_ascii(&input[start..end]),
    }
}

#[inline(never)]
fn is_long_ascii(text: &[u8]) -> bool {
    // simdutf reads all of `text`, so the first bytes are tested separately.
    let (head, tail) = text.split_at(text.len().min(512));
    head.is_ascii() && (tail.is_empty() || simdutf::validate_ascii(tail))
}
