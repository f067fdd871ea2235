//! The tokens of JSON text: white space, strings and numbers.

use wide::u8x16;

use super::escapes;
use crate::error::CodecError;
use crate::tape::MAX_SAFE_INTEGER;

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;

/// Returns the byte at `offset`, or 0 past the end of `input`. No token starts with 0.
#[inline(always)]
pub fn peek_byte(input: &[u8], offset: usize) -> u8 {
    input.get(offset).copied().unwrap_or(0)
}

#[inline(always)]
fn read_word(input: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*input.get(offset..offset + 8)?.first_chunk()?))
}

#[inline(always)]
pub fn skip_whitespace(input: &[u8], mut offset: usize) -> usize {
    while matches!(peek_byte(input, offset), b' ' | b'\n' | b'\r' | b'\t') {
        offset += 1;
    }
    offset
}

/// Creates the error for an unexpected token at `offset`. The message never includes payload bytes.
#[cold]
pub fn syntax_error(expected: &str, input: &[u8], offset: usize) -> CodecError {
    let (found, offset) = if offset < input.len() { ("token", offset) } else { ("end of input", input.len()) };
    CodecError::new_malformed(
        format!("malformed JSON: unexpected {found} at offset {offset}, expected {expected}"),
        offset,
    )
}

/// Counts the bytes before the first quote, backslash or control character, or non-ASCII byte if `ASCII` is set.
/// Branch-free, because string lengths are unpredictable. `N` is 16, 32 or 48.
#[inline(always)]
pub fn count_plain_bytes<const ASCII: bool, const N: usize>(chunk: &[u8; N]) -> usize {
    let stops = |bytes: u8x16| {
        // Flipping bit 1 puts the quote right after the control characters.
        let flipped = bytes ^ u8x16::splat(2);
        let found = flipped.min(u8x16::splat(0x20)).simd_eq(flipped) | bytes.simd_eq(u8x16::splat(b'\\'));
        u64::from(if ASCII { found | bytes } else { found }.to_bitmask())
    };
    let all = chunk.as_chunks().0.iter().rev().fold(1, |all, &bytes| all << 16 | stops(bytes.into()));
    all.trailing_zeros() as usize
}

/// Returns the first offset from `offset` on at which [`count_plain_bytes`] stops, or the length of `input`.
#[inline(always)]
pub fn find_plain_end<const ASCII: bool>(input: &[u8], mut offset: usize) -> usize {
    while let Some(chunk) = input[offset..].first_chunk() {
        match count_plain_bytes::<ASCII, 32>(chunk) {
            32 => offset += 32,
            length => return offset + length,
        }
    }
    find_plain_end_in_tail::<ASCII>(input, offset)
}

/// The zeros after the input's last bytes stop the search.
#[inline(never)]
fn find_plain_end_in_tail<const ASCII: bool>(input: &[u8], offset: usize) -> usize {
    let mut chunk = [0; 32];
    chunk[..input.len() - offset].copy_from_slice(&input[offset..]);
    offset + count_plain_bytes::<ASCII, 32>(&chunk)
}

/// Returns the offset of the closing quote of the string that contains `offset`, and whether escapes precede it.
#[inline(always)]
pub fn find_string_end(input: &[u8], mut offset: usize) -> Result<(usize, bool), CodecError> {
    let mut has_escapes = false;
    loop {
        offset = find_plain_end::<false>(input, offset);
        if peek_byte(input, offset) == b'"' {
            return Ok((offset, has_escapes));
        }
        (offset, has_escapes) = (escapes::read_escape(input, offset)?.1, true);
    }
}

/// Returns the offset after the well-formed number at `offset`.
#[inline(always)]
pub fn skip_number(input: &[u8], mut offset: usize) -> usize {
    while let Some(&chunk) = input[offset..].first_chunk::<16>() {
        // Each byte that may follow a number is a closing bracket, a comma or white space.
        let bytes = u8x16::from(chunk);
        let is_bracket = (bytes | u8x16::splat(0x20)).simd_eq(u8x16::splat(b'}'));
        let is_space = bytes.min(u8x16::splat(b' ')).simd_eq(bytes);
        match (is_bracket | is_space | bytes.simd_eq(u8x16::splat(b','))).to_bitmask() {
            0 => offset += 16,
            delimiters => return offset + delimiters.trailing_zeros() as usize,
        }
    }
    offset + input[offset..].iter().take_while(|byte| !matches!(byte, 0..=b' ' | b',' | b']' | b'}')).count()
}

/// Returns false only if the well-formed number `text[..length]` is below 2^53, because it has no positive exponent and
/// few digits before its point. The result is always true if `text` has fewer than 32 bytes.
#[inline(always)]
pub fn may_be_large(text: &[u8], length: usize) -> bool {
    const MIN_DIGIT_COUNT: u32 = 16;
    let Some(chunk) = text.first_chunk::<32>().filter(|_| length < 32) else { return true };
    let mask_bytes = |expected: u8| {
        let mask_half =
            |&bytes| (u8x16::from_array(bytes) | u8x16::splat(0x20)).simd_eq(u8x16::splat(expected)).to_bitmask();
        chunk.as_chunks().0.iter().rev().fold(0_u32, |mask, half| mask << 16 | mask_half(half))
    };
    let has_positive_exponent = mask_bytes(b'e') & !(mask_bytes(b'-') >> 1) & ((1 << length) - 1) != 0;
    has_positive_exponent | ((mask_bytes(b'.') | 1 << length).trailing_zeros() >= MIN_DIGIT_COUNT)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    /// An integer that a double holds exactly.
    Safe(i64),
    /// The other integers of 64 bits.
    Signed(i64),
    Unsigned(u64),
    /// Written with a fraction or an exponent, or too large for the others, or -0.
    Float(f64),
}

impl Number {
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Safe(value) | Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

const POWERS_OF_TEN: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// Sets the high bit of each byte that is no digit, up to the first that is not ASCII.
#[inline(always)]
fn mask_non_digits(word: u64) -> u64 {
    let ones = word ^ (ONES * 0x30);
    (ones | ones.wrapping_add(ONES * 0x76)) & HIGH_BITS
}

/// Returns a bit for each byte that is a digit.
#[inline(always)]
fn mask_digits(bytes: u8x16) -> u32 {
    let values = bytes - u8x16::splat(b'0');
    values.min(u8x16::splat(9)).simd_eq(values).to_bitmask()
}

/// Parses the first `count` bytes of `word`, which are one to eight decimal digits.
#[inline(always)]
fn parse_digits(word: u64, count: usize) -> u64 {
    let ones = (word & (ONES * 0x0f)) << (64 - 8 * count);
    let tens = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let thousands = (tens.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    thousands.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// A number of up to 14 characters with no exponent.
pub struct ShortNumber {
    /// The signed significand, without the decimal point.
    pub digits: i64,
    /// The number of digits after the decimal point.
    pub fraction_digits: usize,
    pub end: usize,
}

impl ShortNumber {
    /// Reads the number at `start`. Returns `None` for input that needs [`read_number`].
    #[inline(always)]
    pub fn read(input: &[u8], start: usize) -> Option<Self> {
        let mut padded = [0; _];
        let text = input[start..].first_chunk().unwrap_or_else(|| {
            padded[..input.len() - start].copy_from_slice(&input[start..]);
            &padded
        });
        Self::read_padded(text).map(|number| Self { end: start + number.end, ..number })
    }

    /// Like [`Self::read`], for the number at the start of `text`. No branch depends on the sign or on a digit.
    #[inline(always)]
    pub fn read_padded(text: &[u8; 24]) -> Option<Self> {
        // The next token waits for `end`, so `end` comes from one vector and not from the steps that parse the digits.
        let bytes = u8x16::from(text.as_chunks().0[0]);
        let sign_bit = bytes.simd_eq(u8x16::splat(b'-')).to_bitmask() & 1;
        let (first, is_negative) = (sign_bit as usize, sign_bit != 0);
        let stops = !(mask_digits(bytes) | sign_bit) | 1 << 15;
        let point = stops.trailing_zeros() as usize & 15;
        let get_word = |offset: usize| read_word(text, offset & 15).unwrap_or(0);
        let (integer_digits, word) = (point - first, get_word(first));
        // Only a single digit may be zero.
        if (word as u8 == b'0') & (integer_digits != 1) {
            return None;
        }
        let is_word_length = |count: usize| count.wrapping_sub(1) < 8;
        let (value, fraction_digits, end) = if text[point] == b'.' {
            let end = (stops & (stops - 1)).trailing_zeros() as usize;
            let count = end - point - 1;
            if end >= 15 || !is_word_length(integer_digits) || !is_word_length(count) {
                return None;
            }
            let fraction = parse_digits(get_word(point + 1), count);
            (parse_digits(word, integer_digits) * POWERS_OF_TEN[count] + fraction, count, end)
        } else if is_word_length(integer_digits) {
            (parse_digits(word, integer_digits), 0, point)
        } else {
            let count = integer_digits.wrapping_sub(8);
            if point == 15 || !is_word_length(count) {
                return None;
            }
            (parse_digits(word, 8) * POWERS_OF_TEN[count] + parse_digits(get_word(first + 8), count), 0, point)
        };
        if text[end] | 0x20 == b'e' || value < first as u64 {
            return None;
        }
        let digits = std::hint::select_unpredictable(is_negative, -(value as i64), value as i64);
        Some(Self { digits, fraction_digits, end })
    }

    /// Both operands are exact, so the quotient is correctly rounded.
    #[inline(always)]
    pub fn to_f64(&self) -> f64 {
        const DIVISORS: [f64; 9] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
        if self.fraction_digits == 0 { self.digits as f64 } else { self.digits as f64 / DIVISORS[self.fraction_digits] }
    }
}

/// Reads any number at `start`, and returns it with its end offset.
pub fn read_number(input: &[u8], start: usize) -> Result<(Number, usize), CodecError> {
    let digits = |first: usize| {
        let mut offset = first;
        while read_word(input, offset).is_some_and(|word| mask_non_digits(word) == 0) {
            offset += 8;
        }
        while peek_byte(input, offset).is_ascii_digit() {
            offset += 1;
        }
        if offset == first { Err(syntax_error("a digit", input, offset)) } else { Ok(offset) }
    };
    let first = start + usize::from(peek_byte(input, start) == b'-');
    let point = if peek_byte(input, first) == b'0' { first + 1 } else { digits(first)? };
    let mut end = if peek_byte(input, point) == b'.' { digits(point + 1)? } else { point };
    if peek_byte(input, end) | 0x20 == b'e' {
        end = digits(end + 1 + usize::from(matches!(peek_byte(input, end + 1), b'+' | b'-')))?;
    }
    let get_text = || str::from_utf8(&input[start..end]).unwrap_or_default();
    let integer = || match get_text().parse::<i64>() {
        Ok(0) if first > start => None,
        Ok(value) if value.unsigned_abs() <= MAX_SAFE_INTEGER as u64 => Some(Number::Safe(value)),
        Ok(value) => Some(Number::Signed(value)),
        Err(_) => get_text().parse().ok().map(Number::Unsigned),
    };
    let number = if end == point { integer() } else { None }
        .or_else(|| fast_float2::parse(&input[start..end]).ok().map(Number::Float));
    Ok((number.ok_or_else(|| syntax_error("a number", input, start))?, end))
}

/// Reads the number at the start of `text` if it has a fraction. Returns its value and its length.
#[inline(always)]
pub fn read_long_decimal(text: &[u8]) -> Option<(f64, usize)> {
    let first = usize::from(*text.first()? == b'-');
    let point = first + mask_digits((*text[first..].first_chunk()?).into()).trailing_ones() as usize;
    let has_integer_part = point == first + 1 || point > first && text[first] != b'0';
    if !has_integer_part || !matches!(text[point..], [b'.', b'0'..=b'9', ..]) {
        return None;
    }
    // The library stops before an exponent that has no digits, and cannot know whether a number continues after `text`.
    fast_float2::parse_partial(text).ok().filter(|&(_, end)| text.get(end).is_some_and(|byte| byte | 0x20 != b'e'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn may_be_large_holds_for_every_large_number() {
        let (mut random, mut small_count) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let mut number = format!("{}{}", ["", "-"][random.usize(..2)], random.u64(..) >> random.u32(..64));
            if random.bool() {
                number += &format!(".{}", random.u64(..) >> random.u32(..64));
            }
            if random.bool() {
                number += &format!("{}{:03}", ["e", "E", "e+", "e-", "E-"][random.usize(..5)], random.u8(..30));
            }
            let text =
                format!("{number}{}", [",", "\r", "]"][random.usize(..3)]) + &"-1.5e9,".repeat(random.usize(..6));
            if !may_be_large(text.as_bytes(), number.len()) {
                assert!(number.parse::<f64>().unwrap().abs() <= MAX_SAFE_INTEGER as f64, "{text}");
                small_count += 1;
            }
        }
        assert!(small_count > 5000, "only {small_count} numbers were excluded");
    }
}
