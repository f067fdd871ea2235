//! The decoded strings and bytes of one native call, before they become JavaScript values.
//!
//! Creating a string costs far more than slicing one, so adjacent strings share a chunk that JavaScript slices. A slice
//! retains its chunk, so chunks are small, and a long string that would enlarge one has its own chunk.

use std::ops::Range;

use super::key_cache::KeyCache;
use super::layout::chunk_layout::OFFSET_BITS;
use super::{Slot, Text, transcode};

/// The offset of a string in its chunk is less than this length.
pub(super) const CHUNK_LENGTH: usize = 1 << OFFSET_BITS;
/// A chunk ends less than this length after `CHUNK_LENGTH`. No chunk is opened for a string of at least this length.
pub(super) const OWN_CHUNK_THRESHOLD: usize = 256;

/// One JavaScript value to create.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StringChunk<'a> {
    /// Latin-1 text, which is usually ASCII.
    OneByte(&'a [u8]),
    Utf16(&'a [u16]),
    Buffer(&'a [u8]),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum ChunkSource {
    /// ASCII text in the input, which is not copied.
    Input,
    Ascii,
    /// One string, converted from the UTF-8 text at this range of the input.
    Latin1 {
        input_start: u32,
        input_end: u32,
    },
    Utf16,
    InputBytes,
    OwnedBytes,
}

/// The chunk to which the next string from the same source may be added.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct OpenChunk {
    /// The chunk index, shifted left by `OFFSET_BITS`.
    pub index_bits: u32,
    pub start: usize,
    /// Only a string that starts before this offset can be added. Zero if no chunk is open.
    pub start_limit: usize,
    pub end: usize,
}

impl OpenChunk {
    /// Adds the `length` bytes at the offset `start` of the input, unless they start outside the chunk.
    #[inline(always)]
    pub fn try_extend(&mut self, start: usize, length: usize) -> Option<Slot> {
        if start >= self.start_limit || start < self.end {
            return None;
        }
        // Chunk 0 starts at its first string, so a single string needs no slicing.
        (self.start, self.end) = (if self.end == 0 { start } else { self.start }, start + length);
        Some(Slot::from_halves(self.index_bits | (start - self.start) as u32, length as u32))
    }
}

/// Chunk 0 always exists and is open at the start of the input, because most messages need no other chunk.
#[derive(Debug)]
pub struct StringPool {
    chunks: Vec<(ChunkSource, Range<usize>)>,
    pub(super) open_input: OpenChunk,
    open_ascii: OpenChunk,
    open_utf16: OpenChunk,
    /// Text and large bytes values that are not a range of the input.
    owned: Vec<u8>,
    utf16: Vec<u16>,
    /// Short bytes values. JavaScript receives them in one buffer and creates views of it.
    pub(super) blobs: Vec<u8>,
    pub(super) keys: KeyCache,
}

const FIRST_CHUNK: OpenChunk = OpenChunk { index_bits: 0, start: 0, start_limit: CHUNK_LENGTH, end: 0 };

impl Default for StringPool {
    fn default() -> Self {
        let (open_ascii, open_utf16, owned, utf16, blobs, keys) = Default::default();
        Self {
            chunks: vec![(ChunkSource::Input, 0..0)],
            open_input: FIRST_CHUNK,
            open_ascii,
            open_utf16,
            owned,
            utf16,
            blobs,
            keys,
        }
    }
}

impl StringPool {
    /// Frees the buffers if one of them is larger than `MAX_RETAINED_BYTES`.
    pub fn release_excess_capacity(&mut self) {
        const MAX_RETAINED_BYTES: usize = 2 << 20;
        if (self.owned.capacity() | self.utf16.capacity() | self.blobs.capacity() | self.chunks.capacity() << 4)
            > MAX_RETAINED_BYTES
        {
            *self = Self { keys: std::mem::take(&mut self.keys), ..Self::default() };
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.open_input = FIRST_CHUNK;
        self.blobs.clear();
        if self.chunks.len() > 1 {
            self.chunks.truncate(1);
            self.owned.clear();
            self.utf16.clear();
            self.open_ascii.start_limit = 0;
            self.open_utf16.start_limit = 0;
        }
    }

    /// Returns 0 if all strings are empty.
    #[inline]
    pub fn chunk_count(&self) -> usize {
        if self.chunks.len() == 1 && self.open_input.end == 0 { 0 } else { self.chunks.len() }
    }

    /// Returns chunk 0. Valid only if [`Self::chunk_count`] is 1.
    #[inline]
    pub fn get_only_chunk<'a>(&self, input: &'a [u8]) -> StringChunk<'a> {
        StringChunk::OneByte(&input[self.open_input.start..self.open_input.end])
    }

    /// Returns chunk `index`, after [`Self::finish_chunks`]. `input` is the input of the [`super::TapeWriter`].
    #[inline(always)]
    pub fn get_chunk<'a>(&'a self, index: usize, input: &'a [u8]) -> StringChunk<'a> {
        let (source, range) = self.chunks[index].clone();
        match source {
            ChunkSource::Input => StringChunk::OneByte(&input[range]),
            ChunkSource::Ascii | ChunkSource::Latin1 { .. } => StringChunk::OneByte(&self.owned[range]),
            ChunkSource::Utf16 => StringChunk::Utf16(&self.utf16[range]),
            ChunkSource::InputBytes => StringChunk::Buffer(&input[range]),
            ChunkSource::OwnedBytes => StringChunk::Buffer(&self.owned[range]),
        }
    }

    /// Returns the offset of `string` in the input, or `None` if the string was copied.
    #[inline]
    pub(super) fn get_input_offset(&self, string: Slot) -> Option<usize> {
        match self.chunks.get((string.lo() >> OFFSET_BITS) as usize)? {
            _ if string.lo() ^ self.open_input.index_bits < CHUNK_LENGTH as u32 => {
                Some(self.open_input.start + string.lo() as usize % CHUNK_LENGTH)
            }
            (ChunkSource::Input, range) => Some(range.start + string.lo() as usize % CHUNK_LENGTH),
            _ => None,
        }
    }

    /// The string or large bytes value in `slot`, while the message is still being written.
    #[inline]
    pub(super) fn get_text<'a>(&'a self, slot: Slot, input: &'a [u8]) -> Text<'a> {
        let (source, chunk) = &self.chunks[(slot.lo() >> OFFSET_BITS) as usize];
        let start = self.get_input_offset(slot).unwrap_or(chunk.start + slot.lo() as usize % CHUNK_LENGTH);
        let range = start..start + slot.hi() as usize;
        match source {
            ChunkSource::Input | ChunkSource::InputBytes => Text::Utf8(&input[range]),
            ChunkSource::Ascii | ChunkSource::OwnedBytes => Text::Utf8(&self.owned[range]),
            ChunkSource::Latin1 { input_start, input_end } => {
                Text::Utf8(&input[*input_start as usize..*input_end as usize])
            }
            ChunkSource::Utf16 => Text::Utf16(&self.utf16[range]),
        }
    }

    #[inline]
    pub fn get_blobs(&self) -> &[u8] {
        &self.blobs
    }

    /// Stores the final range of the open input chunk.
    #[inline]
    pub fn finish_chunks(&mut self) {
        let open = self.open_input;
        self.chunks[(open.index_bits >> OFFSET_BITS) as usize].1 = open.start..open.end;
    }

    #[inline]
    pub(super) fn push_chunk(&mut self, source: ChunkSource, range: Range<usize>) -> u32 {
        self.chunks.push((source, range));
        (self.chunks.len() as u32 - 1) << OFFSET_BITS
    }

    /// Adds a chunk for ASCII text in the input that cannot be added to the open chunk.
    #[inline(never)]
    pub(super) fn open_input_chunk(&mut self, range: Range<usize>) -> Slot {
        let Range { start, end } = range;
        let index_bits = self.push_chunk(ChunkSource::Input, range);
        if end - start < OWN_CHUNK_THRESHOLD {
            self.finish_chunks();
            self.open_input = OpenChunk { index_bits, start, start_limit: start + CHUNK_LENGTH, end };
        }
        Slot::from_halves(index_bits, (end - start) as u32)
    }

    pub(super) fn add_text(&mut self, text: &str) -> Slot {
        if text.is_ascii() {
            let start = self.owned.len();
            self.owned.extend_from_slice(text.as_bytes());
            return self.append_range(ChunkSource::Ascii, start..self.owned.len());
        }
        self.add_non_ascii_text(text.as_bytes(), text.len()).expect("a str is valid UTF-8")
    }

    /// Adds `source[..length]`. Returns `None` if that text is not valid UTF-8.
    #[inline(always)]
    pub(super) fn add_non_ascii_text(&mut self, source: &[u8], length: usize) -> Option<Slot> {
        let start = self.utf16.len();
        transcode::append_utf16(source, length, &mut self.utf16)
            .then(|| self.append_range(ChunkSource::Utf16, start..self.utf16.len()))
    }

    /// Adds `input[range]` as its own chunk. Returns `None` unless it is valid UTF-8 with only Latin-1 characters.
    pub(super) fn add_latin1_text(&mut self, input: &[u8], range: Range<usize>) -> Option<Slot> {
        let source = ChunkSource::Latin1 { input_start: range.start as u32, input_end: range.end as u32 };
        let start = self.owned.len();
        transcode::append_latin1(&input[range], &mut self.owned).then(|| {
            Slot::from_halves(self.push_chunk(source, start..self.owned.len()), (self.owned.len() - start) as u32)
        })
    }

    pub(super) fn add_utf16(&mut self, units: &[u16]) -> Slot {
        let start = self.utf16.len();
        self.utf16.extend_from_slice(units);
        self.append_range(ChunkSource::Utf16, start..self.utf16.len())
    }

    pub(super) fn add_large_bytes(&mut self, bytes: &[u8]) -> u32 {
        let start = self.owned.len();
        self.owned.extend_from_slice(bytes);
        self.push_chunk(ChunkSource::OwnedBytes, start..self.owned.len())
    }

    #[inline(always)]
    fn append_range(&mut self, source: ChunkSource, range: Range<usize>) -> Slot {
        let Range { start, end } = range;
        let length = (end - start) as u32;
        if end - start >= OWN_CHUNK_THRESHOLD {
            return Slot::from_halves(self.push_chunk(source, range), length);
        }
        let is_utf16 = matches!(source, ChunkSource::Utf16);
        let mut open = if is_utf16 { self.open_utf16 } else { self.open_ascii };
        if start >= open.start_limit {
            let start_limit = start + if is_utf16 { CHUNK_LENGTH / 2 } else { CHUNK_LENGTH };
            open = OpenChunk { index_bits: self.push_chunk(source, range), start, start_limit, end };
            *(if is_utf16 { &mut self.open_utf16 } else { &mut self.open_ascii }) = open;
        }
        self.chunks[(open.index_bits >> OFFSET_BITS) as usize].1.end = end;
        Slot::from_halves(open.index_bits | (start - open.start) as u32, length)
    }
}
