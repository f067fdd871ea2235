//! Base-128 varints, which Avro, Protobuf and the envelopes use.

use crate::error::CodecError;

#[inline(always)]
pub const fn encode_zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub const fn decode_zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Returns the varint at `offset`, and the offset after it.
#[inline(always)]
pub fn read_varint(input: &[u8], offset: usize) -> Result<(u64, usize), CodecError> {
    if let Some(&byte) = input.get(offset)
        && byte < 0x80
    {
        return Ok((byte.into(), offset + 1));
    }
    if let Some((value, length)) = input.get(offset..).and_then(read_short_varint) {
        return Ok((value, offset + length));
    }
    match read_varint_slow(input, offset) {
        (_, 0) => Err(varint_error(input, offset)),
        result => Ok(result),
    }
}

/// Returns the varint at the start of `input` and its length. Returns `None` if `input` has fewer than eight bytes, or
/// if the varint has more.
#[inline(always)]
pub fn read_short_varint(input: &[u8]) -> Option<(u64, usize)> {
    let word = u64::from_le_bytes(*input.first_chunk()?);
    // Branching on the common lengths allows speculative execution; a computed length is a data dependency.
    if word & 0x80 == 0 {
        return Some((word & 0x7f, 1));
    }
    if word & 0x8000 == 0 {
        return Some((word & 0x7f | word >> 1 & 0x3f80, 2));
    }
    if word & 0x80_0000 == 0 {
        return Some((word & 0x7f | word >> 1 & 0x3f80 | word >> 2 & 0x1f_c000, 3));
    }
    let terminators = !word & 0x8080_8080_8080_8080;
    if terminators == 0 {
        return None;
    }
    let groups = word & (terminators ^ (terminators - 1));
    let groups = groups & 0x007f_007f_007f_007f | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
    let groups = groups & 0x0000_3fff_0000_3fff | (groups & 0x3fff_0000_3fff_0000) >> 2;
    let value = groups & 0x0fff_ffff | (groups & 0x0fff_ffff_0000_0000) >> 4;
    Some((value, terminators.trailing_zeros() as usize / 8 + 1))
}

/// Returns an end offset of 0 if there is no valid varint at `offset`.
#[inline(never)]
fn read_varint_slow(input: &[u8], offset: usize) -> (u64, usize) {
    let mut value = 0;
    for (index, &byte) in input.get(offset..).unwrap_or_default().iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 && (index < 9 || byte < 2) {
            return (value, offset + index + 1);
        }
    }
    (0, 0)
}

#[cold]
fn varint_error(input: &[u8], offset: usize) -> CodecError {
    let message = match input.len().saturating_sub(offset) {
        remaining @ ..10 => format!("unexpected end of input: a varint is incomplete after {remaining} bytes"),
        _ => "a varint is wider than 64 bits".into(),
    };
    CodecError::new_malformed(message, offset)
}
