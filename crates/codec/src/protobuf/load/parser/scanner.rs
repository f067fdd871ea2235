//! Reads the words, strings and punctuation of `.proto` text.
//!
//! A word is a run of letters, digits, `_`, `-` and `.`, as in Wire, so `my-server.2024` is one name. The parser
//! decides whether a word is a name, a keyword or a number.

use crate::protobuf::load::literals::{parse_integer, unescape_literal};

/// A syntax error at the byte `offset` of the text.
pub struct SyntaxError {
    pub message: String,
    pub offset: usize,
}

pub type ParseResult<T> = Result<T, SyntaxError>;

/// `offset` is always at the start of a token or at the end of the text.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    pub offset: usize,
    /// The start of the whitespace and comments before `offset`.
    trivia_offset: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// Splits the comment at the start of `text` into its contents and the text after it.
fn split_comment(text: &str) -> Option<(&str, &str)> {
    match text.as_bytes() {
        [b'/', b'/', ..] => Some(text[2..].split_at(text[2..].find('\n').unwrap_or(text.len() - 2))),
        [b'/', b'*', ..] => text[2..].split_once("*/"),
        _ => None,
    }
}

/// Joins the lines of `comments`, without their indentation and the leading `*` of block comment lines.
pub fn format_doc<'a>(comments: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let lines = comments.into_iter().flat_map(|comment| comment.split('\n'));
    let doc = lines.map(|line| line.trim().trim_start_matches('*').trim_start()).collect::<Vec<_>>().join("\n");
    Some(doc.trim().to_owned()).filter(|doc| !doc.is_empty())
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut scanner = Self { text, offset: 0, trivia_offset: 0 };
        scanner.advance_by(0);
        scanner
    }

    fn get_remaining(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Consumes `length` bytes, then whitespace and comments.
    pub fn advance_by(&mut self, length: usize) {
        self.trivia_offset = self.offset + length;
        let mut remaining = self.text[self.trivia_offset..].trim_start();
        while let Some((_, rest)) = split_comment(remaining) {
            remaining = rest.trim_start();
        }
        self.offset = self.text.len() - remaining.len();
    }

    /// Returns the comments directly above the next token, excluding one that trails the previous token.
    pub fn get_leading_comment(&self) -> Option<String> {
        let (mut trivia, mut comments) = (&self.text[self.trivia_offset..self.offset], Vec::new());
        let mut is_on_previous_line = self.trivia_offset > 0;
        loop {
            let rest = trivia.trim_start();
            let newline_count = trivia[..trivia.len() - rest.len()].matches('\n').count();
            is_on_previous_line &= newline_count == 0;
            if newline_count > 1 {
                comments.clear();
            }
            let Some((comment, rest)) = split_comment(rest) else { return format_doc(comments) };
            comments.extend((!is_on_previous_line).then_some(comment));
            trivia = rest;
        }
    }

    /// Returns the comment that starts on the line of the previous token.
    pub fn get_trailing_comment(&self) -> Option<String> {
        let trivia = self.text[self.trivia_offset..self.offset].trim_start_matches([' ', '\t']);
        format_doc([split_comment(trivia)?.0])
    }

    pub fn peek_byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    /// Returns the next word, which is empty if the next token is not a word.
    pub fn peek_word(&self) -> &'a str {
        let remaining = self.get_remaining();
        &remaining[..remaining.bytes().take_while(|&byte| is_word_byte(byte)).count()]
    }

    pub fn is_at_string(&self) -> bool {
        matches!(self.peek_byte(), Some(b'"' | b'\''))
    }

    pub fn consume_symbol(&mut self, symbol: u8) -> bool {
        let is_next = self.peek_byte() == Some(symbol);
        if is_next {
            self.advance_by(1);
        }
        is_next
    }

    pub fn consume_keyword(&mut self, keyword: &str) -> bool {
        let is_next = self.peek_word() == keyword;
        if is_next {
            self.advance_by(keyword.len());
        }
        is_next
    }

    pub fn expect_symbol(&mut self, symbol: u8) -> ParseResult<()> {
        if self.consume_symbol(symbol) { Ok(()) } else { self.fail_expected(&format!("'{}'", char::from(symbol))) }
    }

    /// Reads a word. `expected` describes it for the error message.
    pub fn read_word(&mut self, expected: &str) -> ParseResult<&'a str> {
        let word = self.peek_word();
        if word.is_empty() {
            return self.fail_expected(expected);
        }
        self.advance_by(word.len());
        Ok(word)
    }

    /// Reads a word up to its first dot.
    pub fn read_identifier(&mut self, expected: &str) -> ParseResult<&'a str> {
        let remaining = self.get_remaining();
        let length = remaining.bytes().take_while(|&byte| is_word_byte(byte) && byte != b'.').count();
        if length == 0 {
            return self.fail_expected(expected);
        }
        self.advance_by(length);
        Ok(&remaining[..length])
    }

    /// Reads a dotted name, which may have whitespace around its dots.
    pub fn read_name(&mut self, expected: &str) -> ParseResult<String> {
        let mut name = self.read_word(expected)?.to_owned();
        while name.ends_with('.') || self.peek_byte() == Some(b'.') {
            name += self.read_word(expected)?;
        }
        Ok(name)
    }

    /// Reads a number or an identifier, with its sign and the sign of its exponent.
    pub fn read_constant(&mut self, expected: &str) -> ParseResult<String> {
        let mut constant = String::from(if self.consume_symbol(b'-') { "-" } else { "" });
        let word = self.read_word(expected)?;
        constant += word;
        let is_mantissa = word.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        if is_mantissa && word.ends_with(['e', 'E']) && self.consume_symbol(b'+') {
            constant.extend(["+", self.read_word("an exponent")?]);
        }
        Ok(constant)
    }

    pub fn read_int32(&mut self, expected: &str) -> ParseResult<i32> {
        let start = *self;
        match parse_integer(&self.read_constant(expected)?).and_then(|value| value.try_into().ok()) {
            Some(value) => Ok(value),
            None => start.fail_expected(&format!("{expected} in the range of int32")),
        }
    }

    /// Reads adjacent string literals as one value.
    pub fn read_bytes(&mut self) -> ParseResult<Vec<u8>> {
        if !self.is_at_string() {
            return self.fail_expected("a quoted string");
        }
        let mut value = Vec::new();
        while self.is_at_string() {
            let literal = self.get_remaining().as_bytes();
            let mut end = 1;
            while end < literal.len() && literal[end] != literal[0] {
                end += if literal[end] == b'\\' { 2 } else { 1 };
            }
            if end >= literal.len() {
                return self.fail_with("unterminated string".into());
            }
            value.extend(unescape_literal(&literal[1..end]));
            self.advance_by(end + 1);
        }
        Ok(value)
    }

    pub fn read_string(&mut self) -> ParseResult<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).into_owned())
    }

    pub fn fail_with<T>(&self, message: String) -> ParseResult<T> {
        Err(SyntaxError { message, offset: self.offset })
    }

    pub fn fail_expected<T>(&self, expected: &str) -> ParseResult<T> {
        let (word, remaining) = (self.peek_word(), self.get_remaining());
        let found = match remaining.chars().next() {
            None => "the end of the file".into(),
            Some(_) if remaining.starts_with("/*") => "an unterminated comment".into(),
            Some(symbol) if word.is_empty() => format!("{symbol:?}"),
            Some(_) => format!("'{word:.64}'"),
        };
        self.fail_with(format!("expected {expected}, found {found}"))
    }
}
