//! Writing consecutive short values to the slots of one container.
//!
//! A decoder's loop over such values makes no call and creates no error, so its state stays in registers. The loop
//! stops before any other value, which the decoder then reads with a [`super::TapeWriter`].

use wide::u8x16;

use super::Slot;
use super::string_pool::OpenChunk;

/// The maximum length of a short string, which is scanned and copied with fixed-size moves.
pub(super) const MAX_SHORT_STRING_BYTES: usize = 48;

/// The input from the start of a value: enough for a one-byte length and a short string. The bytes after the value
/// are arbitrary.
pub type Window = [u8; 1 + MAX_SHORT_STRING_BYTES];

pub struct BlockWriter<'a> {
    pub(super) padded: &'a [u8],
    pub(super) open_chunk: &'a mut OpenChunk,
    /// The slots from the first one of the container.
    pub slots: &'a mut [Slot],
}

impl<'a> BlockWriter<'a> {
    /// Returns `N` bytes of the input and its padding. The caller checks that its value ends within the message.
    #[inline(always)]
    pub fn get_window<const N: usize>(&self, offset: usize) -> Option<&'a [u8; N]> {
        // No input reaches 4 GiB. The narrower type lets the compiler omit the overflow check.
        let offset = offset as u32 as usize;
        self.padded.get(offset..offset + N)?.first_chunk()
    }

    /// Returns the slot of the `length` bytes that follow the length prefix in `window`, which is at `offset`. Returns
    /// `None` unless they are a short ASCII string that ends by `end` and fits the open chunk.
    #[inline(always)]
    pub fn write_short_string(&mut self, window: &Window, offset: usize, length: usize, end: usize) -> Option<Slot> {
        let [_, text @ ..] = window;
        let start = offset + 1;
        if length > count_ascii_bytes(text) || start + length > end {
            return None;
        }
        self.extend_chunk(start, length)
    }

    /// Returns the slot of the `length` ASCII bytes at `start`, unless they do not fit the open chunk.
    #[inline(always)]
    pub fn extend_chunk(&mut self, start: usize, length: usize) -> Option<Slot> {
        self.open_chunk.try_extend(start, length)
    }
}

/// Returns the number of ASCII bytes at the start of `text`.
#[inline(always)]
pub(super) fn count_ascii_bytes(text: &[u8; MAX_SHORT_STRING_BYTES]) -> usize {
    let vectors = text.as_chunks().0.iter().rev();
    let high_bits = vectors.fold(1, |bits: u64, &bytes| bits << 16 | u64::from(u8x16::from_array(bytes).to_bitmask()));
    high_bits.trailing_zeros() as usize
}
