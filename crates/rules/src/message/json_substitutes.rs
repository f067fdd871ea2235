//! Carries the lone surrogates and the invalid UTF-8 of a JSON message through CEL, whose strings are valid Unicode.

use std::borrow::Cow;

use schemawire_codec::json_text::escapes;
use schemawire_codec::tape::Output;

use super::LONE_SURROGATE;
use crate::rule::RuleError;
use crate::value::Value;

const BLOCK_LENGTH: u32 = 0x1000;
/// Planes 4 to 13, in which Unicode assigns no character.
const UNASSIGNED_BLOCKS: std::ops::Range<u32> = 0x40..0xe0;
const FIRST_SURROGATE: u32 = 0xd800;
const SURROGATE_COUNT: u32 = 0x800;

/// A block of code points that the message does not contain: one for each surrogate, and then one for each byte.
#[derive(Clone, Copy)]
pub struct Substitutes {
    first_code_point: u32,
}

impl Substitutes {
    /// `None` if `strings` have a code point of every unassigned block.
    pub fn find_unused<'a>(strings: impl Iterator<Item = Cow<'a, str>>) -> Option<Self> {
        let mut is_used = [false; (char::MAX as u32 / BLOCK_LENGTH) as usize + 1];
        for text in strings {
            text.chars().for_each(|character| is_used[(u32::from(character) / BLOCK_LENGTH) as usize] = true);
        }
        let block = UNASSIGNED_BLOCKS.into_iter().find(|&block| !is_used[block as usize])?;
        Some(Self { first_code_point: block * BLOCK_LENGTH })
    }

    fn get_substitute(self, offset: u32) -> char {
        char::from_u32(self.first_code_point + offset).expect("the block has no surrogates")
    }

    /// The inverse of [`Self::get_substitute`].
    fn find_offset(self, character: char) -> Option<u32> {
        u32::from(character).checked_sub(self.first_code_point).filter(|&offset| offset < BLOCK_LENGTH)
    }

    /// `escaped` is the text between the quotes of a JSON string.
    pub fn decode_string(self, escaped: &[u8]) -> String {
        let mut text = String::with_capacity(escaped.len());
        for chunk in escaped.utf8_chunks() {
            text.extend(char::decode_utf16(escapes::to_utf16(chunk.valid().as_bytes())).map(|decoded| {
                decoded.unwrap_or_else(|error| {
                    self.get_substitute(u32::from(error.unpaired_surrogate()) - FIRST_SURROGATE)
                })
            }));
            text.extend(chunk.invalid().iter().map(|&byte| self.get_substitute(SURROGATE_COUNT + u32::from(byte))));
        }
        text
    }

    /// Replaces each substitute in the JSON text of `value`, which is at `start` in `output`, with its original.
    #[cold]
    pub fn restore_text(self, value: &Value, output: &mut Output, start: usize) -> Result<(), RuleError> {
        if self.occurs_in_bytes(value) {
            return Err(LONE_SURROGATE.into());
        }
        let printed = output.as_slice()[start..].to_vec();
        output.truncate(start);
        for chunk in printed.utf8_chunks() {
            for character in chunk.valid().chars() {
                match self.find_offset(character) {
                    None => output.put_bytes(character.encode_utf8(&mut [0; 4]).as_bytes()),
                    Some(offset @ SURROGATE_COUNT..) => output.put_byte((offset - SURROGATE_COUNT) as u8),
                    Some(offset) => output.put_bytes(format!("\\u{:x}", FIRST_SURROGATE + offset).as_bytes()),
                }
            }
            output.put_bytes(chunk.invalid());
        }
        Ok(())
    }

    /// Whether the expression has converted a substitute to bytes, which are printed as base64.
    fn occurs_in_bytes(self, value: &Value) -> bool {
        match value {
            Value::Bytes(bytes) => String::from_utf8_lossy(bytes).chars().any(|it| self.find_offset(it).is_some()),
            Value::List(items) => items.iter().any(|item| self.occurs_in_bytes(item)),
            Value::Map(entries) => entries.iter().any(|(_, child)| self.occurs_in_bytes(child)),
            _ => false,
        }
    }
}
