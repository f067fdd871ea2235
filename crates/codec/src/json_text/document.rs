//! A token index over well-formed JSON text, for random access to its values.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::mem::replace;

use rustc_hash::FxBuildHasher;

use super::escapes;
use super::scan;
use crate::error::CodecError;
use crate::tape::Output;

/// Tokens are in the order of the text. A property is a name token followed by the tokens of its value.
#[derive(Debug)]
pub enum Token<'a> {
    Null,
    Boolean(bool),
    /// The text of a number. Most numbers are only checked for their type, so they are converted on demand.
    Number(&'a str),
    String(Cow<'a, str>),
    /// The name of a property that a later duplicate replaces, as in `JSON.parse`.
    Replaced,
    /// `end` is the index after the container's last token.
    Array {
        length: usize,
        end: usize,
    },
    Object {
        length: usize,
        end: usize,
    },
}

/// Whether an object can have two properties with the same name. An encoder writes no such object.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    MayRepeat,
    Distinct,
}

#[derive(Debug, Default)]
pub struct Document<'a> {
    pub tokens: Vec<Token<'a>>,
    /// The numbers for which [`scan::may_be_large`] holds.
    pub large_number_candidates: Vec<&'a str>,
    /// An upper bound on the length of a JSON Pointer to any value.
    pub max_path_bytes: usize,
}

impl<'a> Document<'a> {
    pub fn parse_text(input: &'a [u8], names: Names) -> Result<Self, CodecError> {
        let text = simdutf8::basic::from_utf8(input)
            .map_err(|_| CodecError::new_malformed("the text is not valid UTF-8", 0))?;
        let mut document = Self { tokens: Vec::with_capacity((input.len() / 4).min(4096)), ..Self::default() };
        let (mut open, mut name_indexes, mut unescaped) = (Vec::with_capacity(16), Vec::new(), Output::default());
        // `child_count` is the number of values so far in the innermost open container.
        let (mut offset, mut child_count, mut max_depth, mut longest_name) = (0, 0, 0, 0);
        while let Some(&byte) = input.get(offset) {
            let (token, end) = if byte == b'"' {
                let (end, has_escapes) = scan::find_string_end(input, offset + 1)?;
                let mut string = Cow::Borrowed(&text[offset + 1..end]);
                if has_escapes {
                    unescaped.truncate(0);
                    escapes::unescape_string(input, offset + 1, &mut unescaped)?;
                    string = String::from_utf8_lossy(unescaped.as_slice()).into_owned().into();
                }
                let end = scan::skip_whitespace(input, end + 1);
                if scan::peek_byte(input, end) == b':' {
                    longest_name = longest_name.max(string.len());
                    document.tokens.push(Token::String(string));
                    offset = end + 1;
                    continue;
                }
                (Token::String(string), end)
            } else if matches!(byte, b'-'..=b'9') {
                let end = scan::skip_number(input, offset);
                if scan::may_be_large(&input[offset..], end - offset) {
                    document.large_number_candidates.push(&text[offset..end]);
                }
                (Token::Number(&text[offset..end]), end)
            } else if matches!(byte, b'[' | b'{') {
                open.push((document.tokens.len(), replace(&mut child_count, 0)));
                max_depth = max_depth.max(open.len());
                document.tokens.push(Token::Null);
                offset += 1;
                continue;
            } else if let Some((start, sibling_count)) = open.pop_if(|_| matches!(byte, b']' | b'}')) {
                let (mut length, end) = (replace(&mut child_count, sibling_count + 1), document.tokens.len());
                if byte == b'}' && names == Names::MayRepeat && length > 1 {
                    length -= document.mark_replaced_names(start + 1, &mut name_indexes);
                }
                document.tokens[start] =
                    if byte == b'}' { Token::Object { length, end } } else { Token::Array { length, end } };
                offset += 1 + usize::from(scan::peek_byte(input, offset + 1) == b',');
                continue;
            } else if byte.is_ascii_alphabetic() {
                let token = if byte == b'n' { Token::Null } else { Token::Boolean(byte == b't') };
                (token, offset + 4 + usize::from(byte == b'f'))
            } else {
                offset += 1;
                continue;
            };
            document.tokens.push(token);
            child_count += 1;
            offset = end + usize::from(scan::peek_byte(input, end) == b',');
        }
        document.max_path_bytes = input.len().min(max_depth * (longest_name + 8));
        Ok(document)
    }

    /// Marks each name that a later one repeats, among the properties from the token `first` on. Returns their count.
    #[inline(never)]
    fn mark_replaced_names(&mut self, first: usize, names: &mut Vec<usize>) -> usize {
        // Crafted names can collide in the filter, so a large object needs a keyed hash.
        const MAX_FILTERED_NAMES: usize = 128;
        let get_next = |&name: &usize| Some(self.skip_value(name + 1)).filter(|&next| next < self.tokens.len());
        names.clear();
        names.extend(std::iter::successors(Some(first), get_next));
        let (mut filter, mut replaced) = ([0_u64; 64], Vec::new());
        let mut seen = None::<HashSet<_>>;
        for (index, &token_index) in names.iter().enumerate().rev() {
            let (name, later) = (self.get_name(token_index), &names[index + 1..]);
            let is_repeated = if later.len() < MAX_FILTERED_NAMES {
                // A Bloom filter avoids most of the searches.
                let hash = FxBuildHasher.hash_one(name) as usize;
                let (word, bit) = (&mut filter[hash / 64 % 64], 1 << (hash % 64));
                replace(word, *word | bit) & bit != 0 && later.iter().any(|&other| self.get_name(other) == name)
            } else {
                !seen.get_or_insert_with(|| later.iter().map(|&other| self.get_name(other)).collect()).insert(name)
            };
            replaced.extend(is_repeated.then_some(token_index));
        }
        replaced.iter().for_each(|&token_index| self.tokens[token_index] = Token::Replaced);
        replaced.len()
    }

    #[inline]
    fn get_name(&self, token_index: usize) -> &str {
        if let Token::String(name) = &self.tokens[token_index] { name } else { "" }
    }

    /// Returns the index of the token after the value at `token_index`.
    #[inline]
    pub fn skip_value(&self, token_index: usize) -> usize {
        if let Token::Array { end, .. } | Token::Object { end, .. } = self.tokens[token_index] {
            end
        } else {
            token_index + 1
        }
    }
}
