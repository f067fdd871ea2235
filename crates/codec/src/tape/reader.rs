//! Reading the tape, for encoding: generated JavaScript writes a value to the tape, and a format's encoder reads it.

use std::borrow::Cow;

use super::block_writer::{MAX_SHORT_STRING_BYTES, count_ascii_bytes};
use super::layout::storage_flag::{LARGE_VALUE, TAPE, TAPE_UTF8};
use super::writer::is_ascii;
use super::{Output, Prefix, Slot};
use crate::error::CodecError;

/// The strings and bytes that JavaScript passes as arguments instead of writing them to the tape.
#[derive(Debug, Clone, Copy, Default)]
pub struct PooledStrings<'a> {
    /// The string buffer: the concatenated strings of the messages.
    pub units: &'a [u16],
    /// Each of `units`, limited to 255. An ASCII string can be copied from here even if the other strings are not ASCII.
    pub narrow_units: &'a [u8],
    /// True if the string buffer is ASCII. `units` is then stale, and `narrow_units` holds the text.
    pub is_ascii: bool,
    /// Large bytes values, and large strings as UTF-8.
    pub large_values: &'a [&'a [u8]],
}

pub struct TapeReader<'a> {
    pub slots: &'a [Slot],
    bytes: &'a [u8],
    pooled: PooledStrings<'a>,
}

impl<'a> TapeReader<'a> {
    #[inline]
    pub fn new(slots: &'a [Slot], pooled: PooledStrings<'a>) -> Self {
        // An offset with a storage flag must be out of bounds.
        let narrow_units = &pooled.narrow_units[..pooled.narrow_units.len().min(TAPE_UTF8 as usize)];
        Self { slots, bytes: bytemuck::cast_slice(slots), pooled: PooledStrings { narrow_units, ..pooled } }
    }

    /// Returns the `count` child slots of `slot`.
    #[inline(always)]
    pub fn get_block(&self, slot: Slot, count: usize) -> &'a [Slot] {
        &self.slots[slot.lo() as usize..][..count]
    }

    /// Returns the bits of a signed or unsigned 64-bit integer.
    #[inline(always)]
    pub fn get_int64(&self, slot: Slot) -> i64 {
        if slot.hi() == Slot::WIDE { self.slots[slot.lo() as usize].0 as i64 } else { slot.as_double() as i64 }
    }

    /// Appends `prefix`, the length of a string or bytes as a varint shifted left by `SHIFT` (1 for zigzag), and its bytes.
    #[inline(always)]
    pub fn put_delimited<const SHIFT: u32>(
        &self,
        prefix: Prefix,
        slot: Slot,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        let length = slot.hi() as usize;
        if length <= MAX_SHORT_STRING_BYTES
            && let Some(source) = self.get_short_bytes(slot.lo(), length)
        {
            output.put_with::<{ 8 + MAX_SHORT_STRING_BYTES }>(|target| {
                let offset = prefix.write_to(target);
                target[offset] = (length << SHIFT) as u8;
                target[offset + 1..][..MAX_SHORT_STRING_BYTES].copy_from_slice(source);
                offset + 1 + length
            });
            return Ok(());
        }
        self.put_delimited_slow(prefix, slot, SHIFT, output)
    }

    /// Returns the bytes from the start of the value with `lo`, if it is ASCII in the string buffer, or is on the tape.
    #[inline(always)]
    fn get_short_bytes(&self, lo: u32, length: usize) -> Option<&'a [u8; MAX_SHORT_STRING_BYTES]> {
        let get_range = |bytes: &'a [u8], offset: u32| {
            bytes
                .get(offset as usize..offset as usize + MAX_SHORT_STRING_BYTES)?
                .first_chunk::<MAX_SHORT_STRING_BYTES>()
        };
        match get_range(self.pooled.narrow_units, lo) {
            Some(text) => (self.pooled.is_ascii || length <= count_ascii_bytes(text)).then_some(text),
            None if matches!(lo & LARGE_VALUE, TAPE | TAPE_UTF8) => get_range(self.bytes, lo & !LARGE_VALUE),
            None => None,
        }
    }

    /// Returns [`PooledStrings::narrow_units`]. The `lo` of a string that is stored elsewhere is out of its bounds.
    #[inline(always)]
    pub fn get_narrow_units(&self) -> &'a [u8] {
        self.pooled.narrow_units
    }

    /// Returns a [`Text::Utf16`] string, followed by arbitrary units.
    #[inline(always)]
    pub fn get_padded_units(&self, slot: Slot) -> &'a [u16] {
        &self.pooled.units[slot.lo() as usize..]
    }

    /// Returns the bytes from the start of a string, followed by arbitrary bytes, unless the string is a large value.
    /// They are the text of the string if [`Self::get_text`] returns [`Text::Utf8`], as it does if they are ASCII.
    #[inline(always)]
    pub fn get_padded_bytes(&self, slot: Slot) -> Option<&'a [u8]> {
        match slot.lo() & LARGE_VALUE {
            // The string buffer is not read when all of its strings are empty.
            0 => Some(self.pooled.narrow_units.get(slot.lo() as usize..).unwrap_or_default()),
            LARGE_VALUE => None,
            _ => Some(&self.bytes[(slot.lo() & !LARGE_VALUE) as usize..]),
        }
    }

    #[inline(never)]
    fn put_delimited_slow(
        &self,
        prefix: Prefix,
        slot: Slot,
        shift: u32,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        match self.get_text(slot) {
            Text::Utf8(bytes) => {
                output.put_prefixed_varint(prefix, (bytes.len() as u64) << shift, false);
                output.put_bytes(bytes);
            }
            Text::Utf16(units) => {
                output.put_prefixed_varint(prefix, 0, false);
                let start = output.len();
                output.put_utf16(&self.pooled.units[slot.lo() as usize..], units.len())?;
                output.end_delimited(start, shift);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn get_bytes(&self, slot: Slot) -> &'a [u8] {
        match self.get_text(slot) {
            Text::Utf8(bytes) => bytes,
            Text::Utf16(_) => unreachable!("the string buffer holds no bytes values"),
        }
    }

    /// Returns a string in its stored encoding. An ASCII string or a bytes value is always [`Text::Utf8`].
    #[inline(always)]
    pub fn get_text(&self, slot: Slot) -> Text<'a> {
        let (lo, length) = (slot.lo(), slot.hi() as usize);
        let offset = (lo & !LARGE_VALUE) as usize;
        if length == 0 {
            Text::Utf8(&[])
        } else if lo & LARGE_VALUE == LARGE_VALUE {
            Text::Utf8(self.pooled.large_values[offset])
        } else if lo & LARGE_VALUE != 0 {
            Text::Utf8(&self.bytes[offset..][..length])
        } else if self.pooled.is_ascii || is_ascii(self.pooled.narrow_units, offset, offset + length) {
            Text::Utf8(&self.pooled.narrow_units[offset..][..length])
        } else {
            Text::Utf16(&self.pooled.units[offset..][..length])
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Text<'a> {
    Utf8(&'a [u8]),
    /// May contain a lone surrogate.
    Utf16(&'a [u16]),
}

impl<'a> Text<'a> {
    /// Returns `None` if the text contains a lone surrogate.
    #[inline]
    pub fn to_utf8(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Utf8(bytes) => Some(bytes.into()),
            Self::Utf16(units) => Some(String::from_utf16(units).ok()?.into_bytes().into()),
        }
    }

    pub fn to_str_lossy(self) -> Cow<'a, str> {
        match self {
            Self::Utf8(bytes) => String::from_utf8_lossy(bytes),
            Self::Utf16(units) => String::from_utf16_lossy(units).into(),
        }
    }
}
