//! The string buffer: JavaScript concatenates the strings of a native call, so that Node-API copies them at once.

use wide::{u8x16, u16x8};

use super::PooledStrings;

/// A JavaScript string. Each method copies as much of the string as `target` holds, followed by a null terminator.
///
/// V8 copies the parts of a concatenated string directly to `target`. To convert the string to UTF-8, V8 would first
/// flatten it, and would convert up to 64 characters one at a time.
pub trait StringSource {
    type Error;

    /// Discards the high byte of each unit.
    fn read_latin1(&self, target: &mut [u8]) -> Result<(), Self::Error>;
    fn read_utf16(&self, target: &mut [u16]) -> Result<(), Self::Error>;
}

/// The text is followed by zeros up to a multiple of this length, so that no loop handles single units.
const BLOCK_UNITS: usize = 16;
/// For those zeros, and for a fixed-size copy of the last string.
const PADDING_UNITS: usize = super::block_writer::MAX_SHORT_STRING_BYTES;

#[derive(Debug, Default)]
pub struct StringBuffer {
    units: Vec<u16>,
    narrow_units: Vec<u8>,
}

impl StringBuffer {
    /// `is_ascii` is the result of [`Self::read_string`], or true if no string was read.
    #[inline(always)]
    pub fn as_pooled<'a>(&'a self, is_ascii: bool, large_values: &'a [&'a [u8]]) -> PooledStrings<'a> {
        PooledStrings { units: &self.units, narrow_units: &self.narrow_units, is_ascii, large_values }
    }

    /// Copies `string`, which has `length` UTF-16 units. Returns true if it is ASCII. `is_one_byte` may be true only if
    /// every unit is below 256.
    #[inline(always)]
    pub fn read_string<S: StringSource>(
        &mut self,
        string: &S,
        length: usize,
        is_one_byte: bool,
    ) -> Result<bool, S::Error> {
        if self.narrow_units.len() < length + PADDING_UNITS {
            self.narrow_units.resize(length + PADDING_UNITS, 0);
        }
        if !is_one_byte {
            return self.read_units(string, length);
        }
        string.read_latin1(&mut self.narrow_units[..=length])?;
        let blocks = pad_to_blocks(&mut self.narrow_units, length);
        let is_ascii =
            blocks.iter().fold(u8x16::ZERO, |bits, &block| bits | u8x16::from_array(block)).to_bitmask() == 0;
        if !is_ascii {
            self.widen_bytes(length);
        }
        Ok(is_ascii)
    }

    #[inline(never)]
    fn widen_bytes(&mut self, length: usize) {
        self.units.resize(self.narrow_units.len(), 0);
        for (unit, &byte) in self.units.iter_mut().zip(&self.narrow_units[..length.next_multiple_of(BLOCK_UNITS)]) {
            *unit = byte.into();
        }
    }

    #[inline(never)]
    fn read_units<S: StringSource>(&mut self, string: &S, length: usize) -> Result<bool, S::Error> {
        self.units.resize(self.narrow_units.len(), 0);
        string.read_utf16(&mut self.units[..=length])?;
        let mut all_bits = u8x16::ZERO;
        for (bytes, &block) in
            self.narrow_units.as_chunks_mut().0.iter_mut().zip(pad_to_blocks(&mut self.units, length))
        {
            let [first, second] = bytemuck::cast::<_, [u16x8; 2]>(block).map(|units| units.min(u16x8::splat(0xff)));
            let narrow = u8x16::narrow_i16x8(bytemuck::cast(first), bytemuck::cast(second));
            (*bytes, all_bits) = (narrow.to_array(), all_bits | narrow);
        }
        Ok(all_bits.to_bitmask() == 0)
    }

    /// Frees the buffers if they are longer than 1 MiB.
    #[inline(always)]
    pub fn release_excess_capacity(&mut self) {
        if self.narrow_units.len() > 1 << 20 {
            *self = Self::default();
        }
    }
}

/// Fills the last block of `units[..length]` with zeros, and returns the blocks.
#[inline(always)]
fn pad_to_blocks<T: Copy + Default>(units: &mut [T], length: usize) -> &[[T; BLOCK_UNITS]] {
    units[length..length + BLOCK_UNITS].fill(T::default());
    units[..length.next_multiple_of(BLOCK_UNITS)].as_chunks().0
}
