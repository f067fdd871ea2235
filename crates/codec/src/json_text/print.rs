//! Prints strings and numbers exactly as `JSON.stringify` does.

use super::scan::{self, Number};
use crate::tape::{Output, prefix_to_utf8};

/// Space for one short value. Fixed-size writes are faster than `memcpy`; later output overwrites the excess bytes.
pub type ScalarBuffer = [u8; 72];

/// The number of bytes that are scanned for escapes at once.
const CHUNK_BYTES: usize = 32;

/// Writes `source[..length]` in quotes if it is short ASCII and needs no escapes. Returns the number of bytes written.
#[inline(always)]
pub fn write_short_string(source: &[u8], length: usize, buffer: &mut ScalarBuffer) -> Option<usize> {
    let mut copy_chunk = |offset: usize| {
        let chunk = source.get(offset..)?.first_chunk::<CHUNK_BYTES>()?;
        buffer[1 + offset..][..CHUNK_BYTES].copy_from_slice(chunk);
        Some(offset + scan::count_plain_bytes::<true, CHUNK_BYTES>(chunk))
    };
    let plain = copy_chunk(0)?;
    if length > 2 * CHUNK_BYTES || plain < length && (plain < CHUNK_BYTES || copy_chunk(CHUNK_BYTES)? < length) {
        return None;
    }
    buffer[0] = b'"';
    buffer[length + 1] = b'"';
    Some(length + 2)
}

/// Prints UTF-8 in quotes.
pub fn write_string(text: &[u8], output: &mut Output) {
    write_padded_string(text, text.len(), output);
}

/// Like [`write_string`] for `source[..length]`. It is faster if `source` continues after the text.
pub fn write_padded_string(source: &[u8], length: usize, output: &mut Output) {
    // `Output::put_bytes` may not need to copy a long text.
    const MIN_UNCOPIED_BYTES: usize = 4096;
    output.put_byte(b'"');
    let mut plain = 0;
    if length >= MIN_UNCOPIED_BYTES {
        plain = scan::find_plain_end::<false>(&source[..length], 0);
        output.put_bytes(&source[..plain]);
    }
    write_escaped(&source[plain..], length - plain, output);
    output.put_byte(b'"');
}

/// The result of [`try_write_plain_units`].
pub enum UnitsOutcome {
    Printed,
    /// The byte length of the text.
    NeedsEscapes(usize),
    HasLoneSurrogate,
}

/// Prints `units[..unit_count]` in quotes, unless they need an escape. `utf8` then gets the text, with padding.
#[inline]
pub fn try_write_plain_units(
    units: &[u16],
    unit_count: usize,
    output: &mut Output,
    utf8: &mut Vec<u8>,
) -> UnitsOutcome {
    let spare = output.reserve_spare(3 * unit_count + 2 + 2 * CHUNK_BYTES);
    let Some(length) = prefix_to_utf8(units, unit_count, &mut spare[1..]) else {
        return UnitsOutcome::HasLoneSurrogate;
    };
    (spare[0], spare[length + 1]) = (b'"', b'"');
    if scan::find_plain_end::<false>(spare, 1) <= length {
        spare[1..][..length + CHUNK_BYTES].clone_into(utf8);
        return UnitsOutcome::NeedsEscapes(length);
    }
    output.advance(length + 2);
    UnitsOutcome::Printed
}

/// Writes `source[..length]` with escapes.
#[inline]
fn write_escaped(source: &[u8], length: usize, output: &mut Output) {
    let offset = write_escaped_chunks(source, length, output);
    if offset < length {
        let mut tail = [0; 2 * CHUNK_BYTES];
        tail[..length - offset].copy_from_slice(&source[offset..length]);
        write_escaped_chunks(&tail, length - offset, output);
    }
}

/// Like [`write_escaped`], for as long as `source` has a whole chunk. Returns the offset at which it has stopped.
#[inline(always)]
fn write_escaped_chunks(source: &[u8], length: usize, output: &mut Output) -> usize {
    let mut offset = 0;
    while offset < length
        && let Some(chunk) = source[offset..].first_chunk::<CHUNK_BYTES>()
    {
        let plain = scan::count_plain_bytes::<false, CHUNK_BYTES>(chunk);
        // A branch lets the processor load the next chunk before it has scanned this one.
        if plain == CHUNK_BYTES && offset + CHUNK_BYTES <= length {
            output.put_array(*chunk, CHUNK_BYTES);
            offset += CHUNK_BYTES;
            continue;
        }
        output.put_array(*chunk, plain.min(length - offset));
        if offset + plain < length {
            write_escape(source[offset + plain].into(), output);
        }
        offset += plain + 1;
    }
    offset
}

#[inline]
fn write_escape(unit: u16, output: &mut Output) {
    let letter = match unit {
        0x22 | 0x5c => unit as u8,
        8 => b'b',
        9 => b't',
        10 => b'n',
        12 => b'f',
        13 => b'r',
        _ => {
            let digit = |shift: u16| b"0123456789abcdef"[usize::from(unit >> shift & 15)];
            return output.put_array([b'\\', b'u', digit(12), digit(8), digit(4), digit(0)], 6);
        }
    };
    output.put_array([b'\\', letter], 2);
}

/// Writes a string that contains an unpaired surrogate.
#[cold]
pub fn write_ill_formed_string(units: &[u16], output: &mut Output) {
    output.put_byte(b'"');
    for character in char::decode_utf16(units.iter().copied()) {
        match character {
            Ok(character) => {
                let mut bytes = [0; CHUNK_BYTES];
                let length = character.encode_utf8(&mut bytes).len();
                write_escaped(&bytes, length, output);
            }
            Err(error) => write_escape(error.unpaired_surrogate(), output),
        }
    }
    output.put_byte(b'"');
}

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const EIGHT_DIGITS: u64 = 100_000_000;
/// From this value on, a double has no fraction bits.
const ROUNDING_SHIFT: f64 = (1_u64 << 52) as f64;

/// Writes an integer below 2^52 or a decimal with up to 8 fraction digits. Returns the length, and whether it is an integer.
#[inline(always)]
pub fn write_short_number(value: f64, buffer: &mut ScalarBuffer) -> Option<(usize, bool)> {
    buffer[0] = b'-';
    let (start, magnitude) = (usize::from(value < 0.0), value.abs());
    if magnitude + ROUNDING_SHIFT - ROUNDING_SHIFT == magnitude && magnitude < ROUNDING_SHIFT {
        let integer = round_to_integer(magnitude);
        if integer < EIGHT_DIGITS {
            return Some((put_trimmed(integer as u32, buffer, start), true));
        }
        let middle = put_trimmed((integer / EIGHT_DIGITS) as u32, buffer, start);
        return Some((put_digits(split_eight_digits((integer % EIGHT_DIGITS) as u32), buffer, middle) + 8, true));
    }
    if !(1e-6..1e7).contains(&magnitude) {
        return None;
    }
    let scaled = round_to_integer(magnitude * EIGHT_DIGITS as f64);
    let (integer, fraction) = ((scaled / EIGHT_DIGITS) as u32, (scaled % EIGHT_DIGITS) as u32);
    // No two decimals of 15 digits round to the same double, so one that gives this back is its shortest form.
    if scaled as i64 as f64 / EIGHT_DIGITS as f64 != magnitude {
        return None;
    }
    let point = put_trimmed(integer, buffer, start);
    let digits = split_eight_digits(fraction);
    buffer[point] = b'.';
    let end = put_digits(digits, buffer, point + 1) + 8 - digits.leading_zeros() as usize / 8;
    Some((end, false))
}

/// Rounds a `value` from 0 to 2^52. The addition leaves the rounded integer in the low bits.
#[inline(always)]
fn round_to_integer(value: f64) -> u64 {
    (value + ROUNDING_SHIFT).to_bits() - ROUNDING_SHIFT.to_bits()
}

/// Writes any finite `value`, and returns the number that a parser reads from the text.
pub fn write_number(value: f64, output: &mut Output) -> Number {
    // zmij is faster than ryu-js, and formats these ranges as JavaScript does.
    if ((1e-5..1e15).contains(&value.abs()) || value.abs() < 1e-6) && value as i64 as f64 != value {
        output.put_bytes(zmij::Buffer::new().format_finite(value).as_bytes());
        return Number::Float(value);
    }
    let mut buffer = ryu_js::Buffer::new();
    let text = buffer.format_finite(value).as_bytes();
    output.put_bytes(text);
    scan::read_number(text, 0).map_or(Number::Float(value), |(number, _)| number)
}

/// Writes up to eight digits without leading zeros at `offset`, and returns the end offset.
#[inline(always)]
fn put_trimmed(value: u32, buffer: &mut ScalarBuffer, offset: usize) -> usize {
    let digits = split_eight_digits(value);
    let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    put_digits(digits >> (8 * zeros), buffer, offset) + 8 - zeros
}

/// Writes eight digits at `offset`, and returns `offset`.
#[inline(always)]
fn put_digits(digits: u64, buffer: &mut ScalarBuffer, offset: usize) -> usize {
    buffer[offset..offset + 8].copy_from_slice(&(digits | ZEROS).to_le_bytes());
    offset
}

/// Returns one digit per byte, most significant first. `value` has at most eight digits.
#[inline(always)]
fn split_eight_digits(value: u32) -> u64 {
    /// Two loads take half as many instructions as computing the digits.
    static FOUR_DIGITS: [[u8; 4]; 10_000] = {
        let (mut table, mut index) = ([[0; 4]; 10_000], 0);
        while index < table.len() {
            table[index] =
                [(index / 1000) as u8, (index / 100 % 10) as u8, (index / 10 % 10) as u8, (index % 10) as u8];
            index += 1;
        }
        table
    };
    let get_group = |group: u32| u64::from(u32::from_le_bytes(FOUR_DIGITS[group as usize]));
    get_group(value / 10_000) | get_group(value % 10_000) << 32
}
