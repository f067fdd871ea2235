//! The methods with which encoders append to an [`Output`].

use super::{Output, Slot, transcode};
use crate::error::CodecError;

/// Up to seven bytes, such as a Protobuf tag, that are written as one word before a value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Prefix {
    pub bytes: u64,
    pub length: u8,
}

impl Prefix {
    /// Writes the prefix at the start of `target`, and returns its length.
    #[inline(always)]
    pub fn write_to(self, target: &mut [u8]) -> usize {
        target[..8].copy_from_slice(&self.bytes.to_le_bytes());
        usize::from(self.length & 7)
    }
}

impl Output {
    #[inline(always)]
    pub fn put_byte(&mut self, byte: u8) {
        self.put_array([byte], 1);
    }

    /// Appends `bytes[..length]`.
    #[inline(always)]
    pub fn put_array<const N: usize>(&mut self, bytes: [u8; N], length: usize) {
        self.put_with(|target| {
            *target = bytes;
            length
        });
    }

    /// Appends `source[..length]`. A fixed-size copy is faster than a call to `memcpy`.
    #[inline(always)]
    pub fn put_prefix(&mut self, source: &[u8], length: usize) {
        match source.first_chunk::<32>() {
            Some(chunk) if length <= 32 => self.put_array(*chunk, length),
            _ => self.put_bytes(&source[..length]),
        }
    }

    #[inline(always)]
    pub fn put_varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.put_byte(value as u8);
        }
        self.put_with::<MAX_VARINT_BYTES>(|target| write_varint(target, value));
    }

    /// Appends `prefix` and a varint. If `omit_zero` is set and `value` is 0, appends nothing. That case has no branch,
    /// because a branch on booleans and enums is unpredictable.
    #[inline(always)]
    pub fn put_prefixed_varint(&mut self, prefix: Prefix, value: u64, omit_zero: bool) {
        self.put_with::<{ 8 + MAX_VARINT_BYTES }>(|target| {
            let offset = prefix.write_to(target);
            if value >= 1 << 14 {
                return offset + write_long_varint(&mut target[offset..], value);
            }
            let length = offset + write_short_varint(&mut target[offset..], value);
            std::hint::select_unpredictable(value | u64::from(!omit_zero) == 0, 0, length)
        });
    }

    /// Appends a varint for each slot, with one capacity check for every 64 slots.
    #[inline(always)]
    pub fn put_varints(&mut self, slots: &[Slot], to_value: impl Fn(Slot) -> u64) {
        const CHUNK_SLOTS: usize = 64;
        const OFFSET_LIMIT: usize = (CHUNK_SLOTS * MAX_VARINT_BYTES).next_power_of_two();
        for slots in slots.chunks(CHUNK_SLOTS) {
            // The remainder never changes the offset, and replaces the bounds checks.
            self.put_with::<{ OFFSET_LIMIT + MAX_VARINT_BYTES }>(|target| {
                let write = |offset, &slot| offset + write_varint(&mut target[offset % OFFSET_LIMIT..], to_value(slot));
                slots.iter().fold(0, write)
            });
        }
    }

    /// Appends `N` bytes for each slot.
    #[inline(always)]
    pub fn put_each<const N: usize>(&mut self, slots: &[Slot], to_bytes: impl Fn(Slot) -> [u8; N]) {
        let (target, _) = self.reserve_spare(N * slots.len()).as_chunks_mut();
        target.iter_mut().zip(slots).for_each(|(item, &slot)| *item = to_bytes(slot));
        self.advance(N * slots.len());
    }

    /// Appends `units[..length]` as UTF-8. Fails on a lone surrogate, which UTF-8 cannot represent.
    #[inline]
    pub fn put_utf16(&mut self, units: &[u16], length: usize) -> Result<(), CodecError> {
        let target = self.reserve_spare(3 * length + transcode::PADDING);
        let written = transcode::prefix_to_utf8(units, length, target);
        self.advance(
            written.ok_or_else(|| CodecError::new_malformed("the string contains a lone surrogate", self.len()))?,
        );
        Ok(())
    }

    /// Reserves a length prefix, and returns the `start` offset for [`Self::end_delimited`].
    #[inline(always)]
    pub fn begin_delimited(&mut self) -> usize {
        self.put_byte(0);
        self.len()
    }

    /// Writes the length of the bytes after `start` as a varint, shifted left by `shift` (1 for zigzag).
    #[inline(always)]
    pub fn end_delimited(&mut self, start: usize, shift: u32) {
        let value = ((self.len() - start) as u64) << shift;
        if value < 0x80 {
            self.get_placeholder(start - 1, 1)[0] = value as u8;
        } else {
            self.widen_length(start, value);
        }
    }

    #[inline(never)]
    fn widen_length(&mut self, start: usize, value: u64) {
        let extra = varint_length(value) - 1;
        self.insert_gap(start, extra);
        for (index, byte) in self.get_placeholder(start - 1, 1 + extra).iter_mut().enumerate() {
            *byte = (value >> (7 * index)) as u8 & 0x7f | u8::from(index < extra) << 7;
        }
    }
}

const MAX_VARINT_BYTES: usize = 10;

/// Returns the length of the varint. May overwrite the rest of `target`.
#[inline(always)]
fn write_varint(target: &mut [u8], value: u64) -> usize {
    if value < 1 << 14 { write_short_varint(target, value) } else { write_long_varint(target, value) }
}

/// `value` is less than 2^14.
#[inline(always)]
fn write_short_varint(target: &mut [u8], value: u64) -> usize {
    let has_two_bytes = u64::from(value >= 0x80);
    target[..2].copy_from_slice(&((value + (value & 0x3f80) + (has_two_bytes << 7)) as u16).to_le_bytes());
    1 + has_two_bytes as usize
}

#[inline(always)]
fn write_long_varint(target: &mut [u8], value: u64) -> usize {
    const CONTINUATION_BITS: u64 = 0x8080_8080_8080_8080;
    let length = varint_length(value);
    if length > 8 {
        target[..8].copy_from_slice(&(spread_varint_bits(value) | CONTINUATION_BITS).to_le_bytes());
        target[8..10].copy_from_slice(&[(value >> 56) as u8, 1]);
    } else {
        target[..8]
            .copy_from_slice(&(spread_varint_bits(value) | CONTINUATION_BITS >> 8 >> (8 * (8 - length))).to_le_bytes());
    }
    length
}

#[inline(always)]
fn varint_length(value: u64) -> usize {
    // Equal to the bit count divided by 7, rounded up.
    ((value | 1).ilog2() as usize * 9 + 73) / 64
}

/// Moves each 7-bit group of the low 56 bits into its own byte.
#[inline(always)]
fn spread_varint_bits(value: u64) -> u64 {
    let groups = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    let groups = groups & 0x0000_3fff_0000_3fff | (groups & 0x0fff_c000_0fff_c000) << 2;
    groups & 0x007f_007f_007f_007f | (groups & 0x3f80_3f80_3f80_3f80) << 1
}
