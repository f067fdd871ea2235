//! Decodes the escape sequences in JSON strings.

use super::scan::{find_plain_end, peek_byte, syntax_error};
use crate::error::CodecError;
use crate::tape::Output;

/// Returns the UTF-16 code unit of the escape sequence at `offset`, and the offset after the sequence.
#[inline(always)]
pub fn read_escape(input: &[u8], offset: usize) -> Result<(u16, usize), CodecError> {
    if peek_byte(input, offset) != b'\\' {
        return Err(syntax_error("a closing quote or an escape sequence", input, offset));
    }
    let unit = match peek_byte(input, offset + 1) {
        byte @ (b'"' | b'\\' | b'/') => byte.into(),
        b'b' => 8,
        b't' => 9,
        b'n' => 10,
        b'f' => 12,
        b'r' => 13,
        letter => {
            let unit =
                input.get(offset + 2..).and_then(<[u8]>::first_chunk).filter(|_| letter == b'u').and_then(parse_hex);
            return Ok((unit.ok_or_else(|| syntax_error("an escape sequence", input, offset + 1))?, offset + 6));
        }
    };
    Ok((unit, offset + 2))
}

/// A table avoids a branch between digits and letters, which alternate unpredictably.
#[inline(always)]
fn parse_hex(digits: &[u8; 4]) -> Option<u16> {
    /// Negative for a byte that is no digit.
    static VALUES: [i8; 256] = {
        let (mut values, mut byte) = ([-1; 256], 0);
        while byte < values.len() {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                values[byte] = value as i8;
            }
            byte += 1;
        }
        values
    };
    u16::try_from(digits.iter().fold(0, |unit, &digit| unit << 4 | i32::from(VALUES[usize::from(digit)]))).ok()
}

/// Appends the unescaped string from `offset` to `output`. Returns the offset of the closing quote, and false if an
/// unpaired surrogate was replaced with U+FFFD.
pub fn unescape_string(input: &[u8], mut offset: usize, output: &mut Output) -> Result<(usize, bool), CodecError> {
    let mut is_exact = true;
    loop {
        // Some producers escape every character that is not ASCII, so one escape often follows another.
        if peek_byte(input, offset) != b'\\' {
            let end = find_plain_end::<false>(input, offset);
            output.put_prefix(&input[offset..], end - offset);
            if peek_byte(input, end) == b'"' {
                return Ok((end, is_exact));
            }
            offset = end;
        }
        let unit;
        (unit, offset) = read_escape(input, offset)?;
        if unit < 0x80 {
            output.put_byte(unit as u8);
            continue;
        }
        let character = char::from_u32(unit.into()).or_else(|| {
            let (low, next) = (peek_byte(input, offset) == b'\\').then(|| read_escape(input, offset))?.ok()?;
            char::decode_utf16([unit, low]).next()?.ok().inspect(|_| offset = next)
        });
        is_exact &= character.is_some();
        let mut bytes = [0; 4];
        let length = character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut bytes).len();
        output.put_array(bytes, length);
    }
}

/// Unescapes the contents of a well-formed string to UTF-16, which preserves unpaired surrogates.
#[cold]
pub fn to_utf16(escaped: &[u8]) -> Vec<u16> {
    let (mut units, mut offset) = (Vec::new(), 0);
    loop {
        let end = find_plain_end::<false>(escaped, offset);
        units.extend(String::from_utf8_lossy(&escaped[offset..end]).encode_utf16());
        let Ok((unit, next)) = read_escape(escaped, end) else { return units };
        units.push(unit);
        offset = next;
    }
}
