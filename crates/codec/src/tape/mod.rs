//! The tape: a buffer of 8-byte slots that Rust and JavaScript share, so that a message needs one native call.
//!
//! Every value is one slot. A container holds the index of its children, so slots can be written in any order.
//!
//! | Value | `lo` | `hi` |
//! |---|---|---|
//! | null; an omitted field that has a default | 0 | [`slot_tag::NULL`]; [`slot_tag::ABSENT`] |
//! | boolean, 32-bit integer, enum | the number | 0 |
//! | float, double, 64-bit integer that a double holds exactly | a double | |
//! | any other 64-bit integer | the index of a slot with its bits | [`slot_tag::INT64`] |
//! | record | the index of one slot for each field | 0, or 1 + the index of its unknown Protobuf fields, as bytes |
//! | array | the index of its items | their count |
//! | map | the index of its entries, each a key and a value | their count |
//! | a cached map key | the index of the string and its version | [`slot_tag::CACHED_KEY`] minus the cache index |
//! | optional | the value itself, or null | |
//! | union | the index of the value (null has no branch) | the branch index |
//! | string, bytes | see [`TapeWriter`] and [`TapeReader`] | the length |
//!
//! A slot of zeros is 0, false, or an empty string, bytes, array or map.

mod block_writer;
#[doc(hidden)]
pub mod datum;
mod key_cache;
pub mod layout;
mod output;
mod output_memory;
mod reader;
mod string_buffer;
mod string_pool;
mod transcode;
mod varint;
mod writer;

pub use block_writer::{BlockWriter, Window};
use layout::slot_tag;
pub use output::Prefix;
pub use output_memory::Output;
pub use reader::{PooledStrings, TapeReader, Text};
pub use string_buffer::{StringBuffer, StringSource};
pub use string_pool::{StringChunk, StringPool};
pub use transcode::{prefix_to_utf8, replace_invalid_utf8, to_utf8};
pub use varint::{decode_zigzag, encode_zigzag, read_short_varint, read_varint};
pub use writer::TapeWriter;

/// `Number.MAX_SAFE_INTEGER`.
pub const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// Returns a mask that keeps the first `length` of 32 bytes, or `None` if `length` exceeds 32.
#[inline(always)]
pub fn get_prefix_mask(length: usize) -> Option<&'static [u8; 32]> {
    static MASKS: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
    MASKS.as_flattened()[32_usize.checked_sub(length)?..].first_chunk()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Slot(pub u64);

impl Slot {
    pub const ZERO: Self = Self(0);
    pub const NULL: Self = Self::from_halves(0, slot_tag::NULL as u32);
    pub const ABSENT: Self = Self::from_halves(0, slot_tag::ABSENT as u32);
    /// The `hi` of a 64-bit integer whose bits are in the slot with index `lo`.
    pub const WIDE: u32 = slot_tag::INT64 as u32;

    #[inline(always)]
    pub const fn from_halves(lo: u32, hi: u32) -> Self {
        Self(lo as u64 | (hi as u64) << 32)
    }

    #[inline(always)]
    pub const fn from_int(value: i32) -> Self {
        Self(value as u32 as u64)
    }

    /// Slot tags are NaN bit patterns, so a NaN `value` is replaced with the canonical NaN.
    #[inline(always)]
    pub fn from_double(value: f64) -> Self {
        Self(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    /// Returns `None` unless a double holds `value` exactly.
    #[inline(always)]
    pub fn from_safe_integer(value: i64) -> Option<Self> {
        (-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).contains(&value).then(|| Self((value as f64).to_bits()))
    }

    #[inline(always)]
    pub const fn lo(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub const fn hi(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub const fn as_int(self) -> i32 {
        self.0 as i32
    }

    #[inline(always)]
    pub const fn as_double(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// Compares `hi` alone, because JavaScript does not write the `lo` of a tagged slot.
    #[inline(always)]
    pub const fn is_null(self) -> bool {
        self.hi() == Self::NULL.hi()
    }

    #[inline(always)]
    pub const fn is_absent(self) -> bool {
        self.hi() == Self::ABSENT.hi()
    }
}
