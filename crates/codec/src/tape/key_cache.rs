//! A direct-mapped cache of map keys, which lets JavaScript reuse the strings that it created for recurring keys.

use super::get_prefix_mask;
use super::layout::capacity::KEY_CACHE_ENTRIES;

const MAX_KEY_BYTES: usize = 32;

#[derive(Debug, Clone, Copy, Default)]
struct Entry {
    words: [u64; 4],
    length: usize,
    version: f64,
}

/// Each inserted key gets a new version. JavaScript stores the version with its string and compares the two, so it
/// needs no notification of evictions, including those by a message that failed to decode.
#[derive(Debug, Default)]
pub struct KeyCache {
    entries: Vec<Entry>,
    last_version: f64,
}

impl KeyCache {
    /// Returns the index and version of the key `input[..length]` if it is cached. Otherwise inserts the key.
    #[inline(always)]
    pub fn lookup_or_insert(&mut self, input: &[u8], length: usize) -> Option<(usize, f64)> {
        let words = pad_key(input, length)?;
        if self.entries.is_empty() {
            std::hint::cold_path();
            self.entries = vec![Entry::default(); KEY_CACHE_ENTRIES];
        }
        // Each word has its own odd multiplier, and the products are independent.
        const MULTIPLIERS: [u64; 4] =
            [0x9e37_79b9_7f4a_7c15, 0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53, 0xd6e8_feb8_6659_fd93];
        let hash = (0..4).fold(0u64, |hash, index| hash.wrapping_add(words[index].wrapping_mul(MULTIPLIERS[index])));
        let index = (hash >> (64 - KEY_CACHE_ENTRIES.ilog2())) as usize;
        let entry = &mut self.entries[index];
        if (0..4).all(|index| entry.words[index] == words[index]) && entry.length == length {
            return Some((index, entry.version));
        }
        self.last_version += 1.0;
        *entry = Entry { words, length, version: self.last_version };
        None
    }
}

/// Returns `None` if `length` exceeds [`MAX_KEY_BYTES`].
#[inline(always)]
fn pad_key(input: &[u8], length: usize) -> Option<[u64; 4]> {
    let mask = get_prefix_mask(length)?;
    let mut padded = [0; MAX_KEY_BYTES];
    let bytes = input.first_chunk().unwrap_or_else(|| {
        padded[..length].copy_from_slice(&input[..length]);
        &padded
    });
    let (words, mask): ([u64; 4], [u64; 4]) = (bytemuck::cast(*bytes), bytemuck::pod_read_unaligned(mask));
    Some(std::array::from_fn(|index| words[index] & mask[index]))
}
