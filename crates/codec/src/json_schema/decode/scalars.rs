//! Parses any string, number or constant, and reports the errors of those that the fast path has rejected.

use super::Parser;
use super::short_values::{create_number_slot, create_slot};
use crate::error::CodecError;
use crate::json_schema::constraints::{Constraint, kind};
use crate::json_schema::layouts::InlineCache;
use crate::json_schema::precision::{MAX_INTEGER_DIGITS, may_be_rounded};
use crate::json_schema::tags::{json_constant, json_value_tag as tag};
use crate::json_text::escapes;
use crate::json_text::scan::{self, Number, ShortNumber, peek_byte, syntax_error};
use crate::tape::{Slot, replace_invalid_utf8};

impl<'a> Parser<'a, '_> {
    #[inline(never)]
    pub(super) fn parse_scalar(&mut self, cache: &'a InlineCache, offset: usize) -> Result<usize, CodecError> {
        match peek_byte(self.input, offset) {
            b'"' => {
                let (slot, end) = self.parse_string(&cache.constraint, offset + 1)?;
                self.tape.push_slot(slot, offset)?;
                Ok(end)
            }
            b'-'..=b'9' => self.parse_number(&cache.constraint, offset),
            b'n' => {
                self.parse_constant(b"null", json_constant::NULL, cache.constraint.checks_inline(kind::NULL), offset)
            }
            b'f' => {
                self.parse_constant(b"false", json_constant::FALSE, cache.constraint.checks_inline(kind::FALSE), offset)
            }
            b't' => {
                self.parse_constant(b"true", json_constant::TRUE, cache.constraint.checks_inline(kind::TRUE), offset)
            }
            b' ' | b'\n' | b'\r' | b'\t' => self.parse_value_after_whitespace(cache, offset),
            _ => Err(syntax_error("a value", self.input, offset)),
        }
    }

    #[inline(always)]
    fn parse_constant<const N: usize>(
        &mut self,
        text: &[u8; N],
        code: u32,
        is_inline: bool,
        offset: usize,
    ) -> Result<usize, CodecError> {
        if self.input[offset..].first_chunk() != Some(text) {
            return Err(syntax_error("a value", self.input, offset));
        }
        self.passed_fast_path &= is_inline;
        self.tape.push_slot(create_slot(tag::CONSTANT, code, 0), offset)?;
        Ok(offset + N)
    }

    #[inline(always)]
    fn parse_number(&mut self, constraint: &Constraint, offset: usize) -> Result<usize, CodecError> {
        let Some(number) = ShortNumber::read(self.input, offset) else {
            return self.parse_long_number(constraint, offset);
        };
        self.passed_fast_path &= constraint.accepts_small_number(number.to_f64(), number.fraction_digits == 0);
        self.tape.push_slot(create_number_slot(&number), offset)?;
        Ok(number.end)
    }

    #[inline(never)]
    fn parse_long_number(&mut self, constraint: &Constraint, offset: usize) -> Result<usize, CodecError> {
        let (number, end) = scan::read_number(self.input, offset)?;
        self.passed_fast_path &= constraint.accepts_number(number);
        let slot = match number {
            _ if constraint.keeps_decimal_digits && may_be_rounded(&self.input[offset..end]) => {
                self.tape.push_slot(create_slot(tag::BIG_INTEGER, 1, 0), offset)?;
                create_string_slot(self.tape.write_ascii_string(offset, end))
            }
            Number::Signed(value) if !constraint.declares_number => {
                self.tape.push_slot(create_slot(tag::INT64, 0, 0), offset)?;
                Slot(value as u64)
            }
            Number::Unsigned(value) if !constraint.declares_number => {
                self.tape.push_slot(create_slot(tag::INT64, 1, 0), offset)?;
                Slot(value)
            }
            Number::Float(value)
                if value.abs() > 9e18 && !constraint.declares_number && is_integer(&self.input[offset..end]) =>
            {
                let digit_count = end - offset - usize::from(value < 0.0);
                if digit_count > MAX_INTEGER_DIGITS {
                    let message = format!("an integer has {digit_count} digits, and the limit is {MAX_INTEGER_DIGITS}");
                    return Err(CodecError::new_malformed(message, offset));
                }
                self.tape.push_slot(create_slot(tag::BIG_INTEGER, 0, 0), offset)?;
                create_string_slot(self.tape.write_ascii_string(offset, end))
            }
            _ => Slot(number.to_f64().to_bits()),
        };
        self.tape.push_slot(slot, offset)?;
        Ok(end)
    }

    /// `start` is after the opening quote.
    #[inline(always)]
    pub(super) fn parse_string(&mut self, constraint: &Constraint, start: usize) -> Result<(Slot, usize), CodecError> {
        let end = scan::find_plain_end::<true>(self.padded, start).min(self.input.len());
        if peek_byte(self.input, end) != b'"' {
            return self.parse_complex_string(constraint, start, end);
        }
        self.passed_fast_path &= constraint.accepts_string(&self.input[start..end], true);
        Ok((create_string_slot(self.tape.write_ascii_string(start, end)), end + 1))
    }

    #[inline(never)]
    fn parse_complex_string(
        &mut self,
        constraint: &Constraint,
        start: usize,
        offset: usize,
    ) -> Result<(Slot, usize), CodecError> {
        let end = scan::find_plain_end::<false>(self.padded, offset).min(self.input.len());
        if peek_byte(self.input, end) == b'"' {
            self.passed_fast_path &= constraint.accepts_string(&self.input[start..end], false);
            return Ok((create_string_slot(self.tape.write_string(start, end)?), end + 1));
        }
        let (end, is_exact) = self.unescape_string(start)?;
        let replaced;
        let text = match simdutf8::basic::from_utf8(self.scratch.text.as_slice()) {
            Ok(text) => text,
            Err(_) => {
                self.tape.assert_replaces_invalid_utf8(start, end)?;
                replaced = replace_invalid_utf8(self.scratch.text.as_slice());
                &replaced
            }
        };
        let slot = if is_exact {
            self.passed_fast_path &= constraint.accepts_string(text.as_bytes(), false);
            self.tape.write_owned_string(text)
        } else {
            self.passed_fast_path &= constraint.accepts_any_string();
            self.tape.write_owned_utf16(&escapes::to_utf16(&self.input[start..end]))
        };
        Ok((create_string_slot(slot), end + 1))
    }

    /// Unescapes the string at `start` into `scratch.text`.
    pub(super) fn unescape_string(&mut self, start: usize) -> Result<(usize, bool), CodecError> {
        self.scratch.text.truncate(0);
        escapes::unescape_string(self.input, start, &mut self.scratch.text)
    }
}

#[inline(always)]
fn create_string_slot(string: Slot) -> Slot {
    if string.hi() <= tag::DETAIL_MASK {
        create_slot(tag::STRING, string.lo(), string.hi())
    } else {
        create_slot(tag::WHOLE_CHUNK, string.lo(), 0)
    }
}

fn is_integer(number: &[u8]) -> bool {
    !number.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}
