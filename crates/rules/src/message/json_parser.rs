//! Indexes JSON text. Each token keeps its span, so that an edit replaces one span and leaves the other bytes unchanged.

use schemawire_codec::error::CodecError;
use schemawire_codec::json_text::scan::{find_string_end, peek_byte, skip_whitespace, syntax_error};
use schemawire_codec::options::Limits;
use wide::u8x16;

use super::json_skip::find_container_end;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TokenKind {
    Null,
    Boolean,
    Number,
    String,
    EscapedString,
    Array,
    Object,
    /// An array or object whose content has been neither indexed nor checked.
    Skipped,
}

#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: TokenKind,
    /// The byte span, with quotes and brackets.
    pub start: u32,
    pub end: u32,
    /// A container's children are consecutive tokens. Those of an object alternate between key and value.
    pub first_child: u32,
    pub child_count: u32,
}

/// Given the name of a root property, returns whether its value needs no tokens.
pub type SkipProperty<'a> = dyn Fn(&[u8]) -> bool + 'a;

#[derive(Default)]
pub struct TokenBuffer {
    /// The root is the last token.
    pub tokens: Vec<Token>,
    /// The number of [`TokenKind::Skipped`] tokens.
    pub skipped_count: usize,
    /// The children of the containers that are still open.
    pending: Vec<Token>,
}

impl TokenBuffer {
    pub fn parse_text(
        &mut self,
        text: &[u8],
        limits: &Limits,
        should_skip: Option<&SkipProperty>,
    ) -> Result<(), CodecError> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        self.tokens.clear();
        self.pending.clear();
        self.skipped_count = 0;
        if text.len() > limits.message_bytes.min(u32::MAX as usize) {
            return Err(CodecError::too_large(limits.message_bytes, 0));
        }
        let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let start = skip_whitespace(text, start);
        let end = match peek_byte(text, start) {
            b'{' => self.parse_container::<true>(text, start, 0, limits, should_skip)?,
            _ => self.parse_value(text, start, 0, limits)?,
        };
        let end = skip_whitespace(text, end);
        if end < text.len() {
            return Err(syntax_error("the end of the message", text, end));
        }
        self.tokens.append(&mut self.pending);
        Ok(())
    }

    /// Pushes the token of the value at `start` to `pending`, and returns the value's end offset.
    #[inline(always)]
    fn parse_value(&mut self, text: &[u8], start: usize, depth: u32, limits: &Limits) -> Result<usize, CodecError> {
        let (kind, end) = match peek_byte(text, start) {
            b'"' => return self.parse_string(text, start),
            b'{' => return self.parse_container::<true>(text, start, depth, limits, None),
            b'[' => return self.parse_container::<false>(text, start, depth, limits, None),
            // The digits are checked when a rule reads the number, and when the codec decodes the text.
            b'-' | b'0'..=b'9' => (TokenKind::Number, find_number_end(text, start)),
            b't' if text[start..].starts_with(b"true") => (TokenKind::Boolean, start + 4),
            b'f' if text[start..].starts_with(b"false") => (TokenKind::Boolean, start + 5),
            b'n' if text[start..].starts_with(b"null") => (TokenKind::Null, start + 4),
            _ => return Err(syntax_error("a value", text, start)),
        };
        Ok(self.push_scalar(kind, start, end))
    }

    #[inline(always)]
    fn push_scalar(&mut self, kind: TokenKind, start: usize, end: usize) -> usize {
        self.pending.push(Token { kind, start: start as u32, end: end as u32, first_child: 0, child_count: 0 });
        end
    }

    #[inline(always)]
    fn parse_string(&mut self, text: &[u8], start: usize) -> Result<usize, CodecError> {
        let (closing_quote, has_escapes) = find_string_end(text, start + 1)?;
        let kind = if has_escapes { TokenKind::EscapedString } else { TokenKind::String };
        Ok(self.push_scalar(kind, start, closing_quote + 1))
    }

    /// Pushes the token of the property name at `start`, and returns the offset after its colon. Objects in an array
    /// usually repeat their names, so `expected` is the name at the same position in the previous object. Comparing with
    /// it is faster than searching for the closing quote, because the next offset does not depend on the comparison.
    #[inline(always)]
    fn parse_key(&mut self, text: &[u8], start: usize, expected: Option<Token>) -> Result<usize, CodecError> {
        let end = match expected {
            Some(key) if repeats_token(text, key, start) => {
                self.push_scalar(key.kind, start, start + (key.end - key.start) as usize)
            }
            _ if peek_byte(text, start) == b'"' => self.parse_string(text, start)?,
            _ => return Err(syntax_error("a property name", text, start)),
        };
        match find_token(text, end) {
            (b':', colon) => Ok(colon + 1),
            (_, offset) => Err(syntax_error("a colon", text, offset)),
        }
    }

    /// Pushes one token for the array or object at `start`, and returns its end offset.
    #[inline(never)]
    fn skip_container(&mut self, text: &[u8], start: usize) -> Result<usize, CodecError> {
        let end = find_container_end(text, start).ok_or_else(|| syntax_error("a closing bracket", text, text.len()))?;
        self.skipped_count += 1;
        Ok(self.push_scalar(TokenKind::Skipped, start, end))
    }

    fn parse_container<const IS_OBJECT: bool>(
        &mut self,
        text: &[u8],
        start: usize,
        depth: u32,
        limits: &Limits,
        should_skip: Option<&SkipProperty>,
    ) -> Result<usize, CodecError> {
        if depth >= limits.depth {
            return Err(CodecError::new_malformed(
                format!("the message is nested deeper than limits.depth ({})", limits.depth),
                start,
            ));
        }
        let (kind, closing_bracket) = if IS_OBJECT { (TokenKind::Object, b'}') } else { (TokenKind::Array, b']') };
        let first_pending = self.pending.len();
        let mut previous_keys = match self.pending.last() {
            Some(previous) if IS_OBJECT && previous.kind == TokenKind::Object => {
                previous.first_child as usize..(previous.first_child + previous.child_count) as usize
            }
            _ => 0..0,
        };
        let mut offset = find_token(text, start + 1).1;
        while self.pending.len() > first_pending || peek_byte(text, offset) != closing_bracket {
            // A property takes two tokens, and one slot of the codec's tape.
            if self.tokens.len() + self.pending.len() > 2 * limits.slots {
                return Err(CodecError::new_malformed(
                    format!("the message has more values than limits.slots ({})", limits.slots),
                    offset,
                ));
            }
            let mut is_skipped = false;
            if IS_OBJECT {
                let expected = (!previous_keys.is_empty()).then(|| self.tokens[previous_keys.start]);
                previous_keys.start += 2;
                offset = find_token(text, self.parse_key(text, offset, expected)?).1;
                if let Some(should_skip) = should_skip
                    && let Some(&Token { kind: TokenKind::String, start, end, .. }) = self.pending.last()
                {
                    is_skipped = matches!(peek_byte(text, offset), b'{' | b'[')
                        && should_skip(&text[start as usize + 1..end as usize - 1]);
                }
            }
            let end = if is_skipped {
                self.skip_container(text, offset)?
            } else {
                self.parse_value(text, offset, depth + 1, limits)?
            };
            let separator;
            (separator, offset) = find_token(text, end);
            match separator {
                b',' => offset = find_token(text, offset + 1).1,
                byte if byte == closing_bracket => break,
                _ => return Err(syntax_error("a comma or a closing bracket", text, offset)),
            }
        }
        let (first_child, child_count) = (self.tokens.len() as u32, (self.pending.len() - first_pending) as u32);
        self.tokens.extend_from_slice(&self.pending[first_pending..]);
        self.pending.truncate(first_pending);
        self.pending.push(Token { kind, start: start as u32, end: offset as u32 + 1, first_child, child_count });
        Ok(offset + 1)
    }
}

/// Returns the first byte from `offset` on that is not white space, and its offset.
#[inline(always)]
fn find_token(text: &[u8], offset: usize) -> (u8, usize) {
    let byte = peek_byte(text, offset);
    if byte > b' ' {
        return (byte, offset);
    }
    let offset = skip_whitespace(text, offset);
    (peek_byte(text, offset), offset)
}

#[inline(always)]
fn read_chunk(text: &[u8], offset: usize) -> Option<u8x16> {
    Some(u8x16::from(*text.get(offset..offset + 16)?.first_chunk::<16>()?))
}

/// Whether the text of `token` occurs again at `offset`. False for a token longer than 16 bytes.
#[inline(always)]
fn repeats_token(text: &[u8], token: Token, offset: usize) -> bool {
    let (Some(expected), Some(actual)) = (read_chunk(text, token.start as usize), read_chunk(text, offset)) else {
        return false;
    };
    expected.simd_eq(actual).to_bitmask().trailing_ones() >= token.end - token.start
}

#[inline(always)]
fn find_number_end(text: &[u8], mut offset: usize) -> usize {
    // Counts the leading digits, points and minus signs without a branch. They are `-` to `9` in ASCII, except `/`.
    if let Some(chunk) = read_chunk(text, offset) {
        let shifted = chunk - u8x16::splat(b'-');
        let in_range = shifted.min(u8x16::splat(b'9' - b'-')).simd_eq(shifted).to_bitmask();
        offset += (in_range & !chunk.simd_eq(u8x16::splat(b'/')).to_bitmask()).trailing_ones() as usize;
    }
    while matches!(peek_byte(text, offset), b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') {
        offset += 1;
    }
    offset
}
