//! Reads tags and lengths, and skips values, without a schema. Each function returns the offset after what it read.
//!
//! Numbers are bounds-checked against the whole input, which is faster. The caller detects one that extends past `end`.

use super::wire;
use crate::error::CodecError;
use crate::tape::read_varint;

const MAX_TAG_BYTES: usize = 5;

/// Returns the error for a value at `offset` that needs `byte_count` bytes in a message that ends at `end`.
#[cold]
pub fn unexpected_eof(byte_count: u64, offset: usize, end: usize) -> CodecError {
    let remaining = end.saturating_sub(offset);
    let message =
        format!("unexpected end of input: expected {byte_count} bytes at offset {offset}, {remaining} remain");
    CodecError::new_malformed(message, offset.min(end))
}

/// Returns the error for a field that ends at `offset`, after the `end` of its message.
#[cold]
pub fn field_overrun(offset: usize, end: usize) -> CodecError {
    let message = format!("unexpected end of input: a field ends at offset {offset}, and its message at offset {end}");
    CodecError::new_malformed(message, end)
}

#[cold]
pub fn missing_end_group(field_number: u64, end: usize) -> CodecError {
    CodecError::new_malformed(
        format!("unexpected end of input: expected the END_GROUP tag for field {field_number}"),
        end,
    )
}

/// Reads a tag without validating its field number or wire type.
#[inline(always)]
pub fn read_tag(input: &[u8], offset: usize) -> Result<(u64, usize), CodecError> {
    #[cold]
    fn overlong_tag(length: usize, offset: usize) -> CodecError {
        CodecError::new_malformed(format!("a tag has {length} bytes, more than {MAX_TAG_BYTES}"), offset)
    }
    if let Some(&byte) = input.get(offset)
        && byte < 0x80
    {
        return Ok((byte.into(), offset + 1));
    }
    let (tag, next) = read_varint(input, offset)?;
    if next - offset > MAX_TAG_BYTES { Err(overlong_tag(next - offset, offset)) } else { Ok((tag, next)) }
}

/// Checks that `tag`, which is at `offset`, can start a field.
pub fn validate_tag(tag: u64, offset: usize) -> Result<u32, CodecError> {
    let (number, wire_type) = (tag >> 3, tag as u32 & 7);
    let message = match wire_type {
        _ if !(1..=wire::MAX_FIELD_NUMBER.into()).contains(&number) => format!("invalid field number {number}"),
        wire::END_GROUP => format!("unexpected END_GROUP tag for field {number}"),
        6 | 7 => format!("invalid wire type {wire_type} for field {number}"),
        _ => return Ok(tag as u32),
    };
    Err(CodecError::new_malformed(message, offset))
}

/// Returns the start and end of the contents whose length prefix is at `offset`.
#[inline(always)]
pub fn read_delimited_range(input: &[u8], offset: usize, end: usize) -> Result<(usize, usize), CodecError> {
    let (length, start) = read_varint(input, offset)?;
    match length.checked_add(start as u64) {
        Some(value_end) if value_end <= end as u64 => Ok((start, value_end as usize)),
        _ => Err(unexpected_eof(length, start, end)),
    }
}

/// Skips a value of a valid `wire_type` other than those of a group.
#[inline(always)]
pub fn skip_scalar(wire_type: u32, input: &[u8], offset: usize, end: usize) -> Result<usize, CodecError> {
    match wire_type {
        wire::DELIMITED => Ok(read_delimited_range(input, offset, end)?.1),
        wire::VARINT => Ok(read_varint(input, offset)?.1),
        wire::FIXED64 => Ok(offset + 8),
        _ => Ok(offset + 4),
    }
}

/// Skips and validates the field whose tag is at `offset`. `check_depth` gets the number of open groups and an offset.
pub fn skip_field(
    input: &[u8],
    mut offset: usize,
    end: usize,
    check_depth: impl Fn(u32, usize) -> Result<(), CodecError>,
) -> Result<usize, CodecError> {
    let mut end_tags = Vec::new();
    loop {
        let (tag, value_offset) = read_tag(input, offset)?;
        offset = if end_tags.pop_if(|end_tag| *end_tag == tag).is_some() {
            value_offset
        } else if validate_tag(tag, offset)? & 7 == wire::START_GROUP {
            end_tags.push(tag + 1);
            check_depth(end_tags.len() as u32, offset)?;
            value_offset
        } else {
            skip_scalar(tag as u32 & 7, input, value_offset, end)?
        };
        match end_tags.last() {
            _ if offset > end => return Err(field_overrun(offset, end)),
            None => return Ok(offset),
            Some(end_tag) if offset == end => return Err(missing_end_group(end_tag >> 3, end)),
            Some(_) => {}
        }
    }
}
