//! Finds a property name in JSON text with fixed-size loads, instead of a loop over the bytes of the name.

use wide::u8x16;

use crate::json_text::scan;
use crate::tape::get_prefix_mask;

pub const PACKED_BYTES: usize = 32;

/// Up to [`PACKED_BYTES`] bytes of text, padded with zeros.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(align(16))]
pub struct PackedText([u8; PACKED_BYTES]);

impl PackedText {
    /// Packs the first [`PACKED_BYTES`] bytes of `text`.
    pub fn new(text: &[u8]) -> Self {
        Self(std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)))
    }

    /// Whether `input` starts with the text of `length` bytes from which `self` was packed. Returns `None` if that
    /// depends on the rest of the text, or if `input` is too short for a fixed-size load.
    #[inline(always)]
    pub fn matches_start(&self, length: usize, input: &[u8]) -> Option<bool> {
        match self.find_differences(input.first_chunk()?).trailing_zeros() as usize {
            count if count >= length => Some(true),
            PACKED_BYTES => None,
            _ => Some(false),
        }
    }

    /// Returns a bit for each byte of `chunk` that differs from the packed text.
    #[inline(always)]
    fn find_differences(&self, chunk: &[u8; PACKED_BYTES]) -> u32 {
        let compare_half = |half: usize| {
            let [left, right] = [chunk, &self.0].map(|bytes| u8x16::from(bytes.as_chunks::<16>().0[half]));
            left.simd_eq(right).to_bitmask()
        };
        !(compare_half(0) | compare_half(1) << 16)
    }

    /// Packs `input[..length]`. Returns `None` if `length` is too large, or `input` is too short for a fixed-size load.
    #[inline(always)]
    fn load_prefix(input: &[u8], length: usize) -> Option<Self> {
        let chunk = input.first_chunk::<PACKED_BYTES>()?;
        let mask = get_prefix_mask(length)?;
        Some(Self(std::array::from_fn(|index| chunk[index] & mask[index])))
    }

    #[inline(always)]
    fn compute_hash(self) -> usize {
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        let [a, b, c, d]: [u64; 4] = bytemuck::cast(self.0);
        let product = u128::from(a ^ c.rotate_left(29) ^ MULTIPLIER) * u128::from(b ^ d.rotate_left(29) ^ !MULTIPLIER);
        (product as u64 ^ (product >> 64) as u64) as usize
    }
}

/// The least number of buckets for each key. A collision costs a mispredicted branch.
const BUCKETS_PER_KEY: usize = 8;

/// A hash table of the property names that are short and need no escapes. Each key includes its closing quote.
#[derive(Default)]
pub struct KeyTable<T> {
    /// Indexes into `entries`, or `u16::MAX` for an unused bucket. The length is 0 or a power of two.
    buckets: Box<[u16]>,
    entries: Vec<(PackedText, T)>,
}

impl<T: Copy> KeyTable<T> {
    /// Ignores a `name` that is too long or needs escapes, and any name once the table is full. `name` must be new.
    pub fn insert(&mut self, name: &str, value: T) {
        let quoted = [name.as_bytes(), b"\""].concat();
        let is_full = self.entries.len() == usize::from(u16::MAX);
        if is_full || quoted.len() > PACKED_BYTES || scan::find_plain_end::<false>(&quoted, 0) < name.len() {
            return;
        }
        let mut first_unlinked = self.entries.len();
        self.entries.push((PackedText::new(&quoted), value));
        let bucket_count = (BUCKETS_PER_KEY * self.entries.len()).next_power_of_two();
        if bucket_count > self.buckets.len() {
            (self.buckets, first_unlinked) = (vec![u16::MAX; bucket_count].into(), 0);
        }
        for index in first_unlinked..self.entries.len() {
            if let Some(Err(bucket)) = self.find_bucket(self.entries[index].0) {
                self.buckets[bucket] = index as u16;
            }
        }
    }

    /// Returns the value of `key`, or else the index of the unused bucket for it. Returns `None` if there are no buckets.
    #[inline(always)]
    fn find_bucket(&self, key: PackedText) -> Option<Result<&T, usize>> {
        let (mask, mut bucket) = (self.buckets.len().wrapping_sub(1), key.compute_hash());
        loop {
            match self.entries.get(usize::from(*self.buckets.get(bucket & mask)?)) {
                Some((stored, value)) if *stored == key => return Some(Ok(value)),
                Some(_) => bucket = bucket.wrapping_add(1),
                None => return Some(Err(bucket & mask)),
            }
        }
    }

    /// Looks up the name at the start of `input`, which follows an opening quote. Returns the length of the name with
    /// its closing quote, and its value.
    #[inline(always)]
    pub fn lookup_key(&self, input: &[u8]) -> Option<(usize, T)> {
        let chunk = input.first_chunk::<PACKED_BYTES>()?;
        let name_length = scan::count_plain_bytes::<false, PACKED_BYTES>(chunk);
        if chunk.get(name_length) != Some(&b'"') {
            return None;
        }
        Some((name_length + 1, *self.find_bucket(PackedText::load_prefix(chunk, name_length + 1)?)?.ok()?))
    }
}
