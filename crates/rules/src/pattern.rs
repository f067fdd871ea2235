//! Translates the RE2 patterns of CEL's `matches`, and JSONata's regular expressions, to the syntax of the `regex` crate.

use regex::{Regex, RegexBuilder};

/// The compiled size of a literal pattern. Each repetition of a Unicode class such as `\p{L}` takes about 50 KB.
pub const MAX_LITERAL_PATTERN_BYTES: usize = 64 << 20;
/// The compiled size of a pattern that comes from a message.
pub const MAX_COMPUTED_PATTERN_BYTES: usize = 1 << 20;

/// The characters that `\s` matches: ASCII in RE2, and Unicode in JSONata's reference implementation.
#[derive(Clone, Copy, PartialEq)]
pub enum Whitespace {
    Ascii,
    Unicode,
}

/// Compiles the RE2 `pattern`. With `is_full_match`, the result matches only a whole string.
pub fn compile_pattern(pattern: &str, is_full_match: bool, max_bytes: usize) -> Result<Regex, regex::Error> {
    let translated = translate_pattern(pattern, Whitespace::Ascii);
    let source = if is_full_match { format!(r"\A(?:{translated})\z") } else { translated };
    RegexBuilder::new(&source).size_limit(max_bytes).build()
}

/// RE2 has no nested classes and no set operators, and reads a brace that starts no repetition as a literal.
pub fn translate_pattern(pattern: &str, whitespace: Whitespace) -> String {
    let (mut translated, mut rest) = (String::with_capacity(pattern.len()), pattern);
    // The offset in `translated` of the first item of the open character class.
    let mut class_start = None;
    let mut follows_hyphen = false;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let is_first_item = class_start == Some(translated.len());
        let is_literal = match (character, class_start.is_some()) {
            ('[', true) => !starts_posix_class(rest),
            ('&' | '~', true) => true,
            (']', true) => is_first_item,
            ('-', true) => is_first_item || follows_hyphen,
            ('{', false) => !starts_repetition(rest),
            _ => false,
        };
        follows_hyphen = character == '-' && !is_literal;
        match character {
            '\\' => rest = translate_escape(rest, whitespace, &mut translated),
            _ if is_literal => translated.extend(['\\', character]),
            '[' => {
                let length = match class_start {
                    Some(_) => rest.find(']').map_or(0, |end| end + 1),
                    None => usize::from(rest.starts_with('^')),
                };
                translated.extend(["[", &rest[..length]]);
                rest = &rest[length..];
                class_start.get_or_insert(translated.len());
            }
            _ => {
                class_start = class_start.filter(|_| character != ']');
                translated.push(character);
            }
        }
    }
    translated
}

/// Whether `text`, which follows a `[`, continues as in `[:alpha:]`.
fn starts_posix_class(text: &str) -> bool {
    let is_name_character = |character: char| character.is_ascii_lowercase() || character == '^';
    text.strip_prefix(':').is_some_and(|text| text.trim_start_matches(is_name_character).starts_with(":]"))
}

/// Whether `text`, which follows a `{`, continues as in `{2}`, `{2,}` or `{2,5}`.
fn starts_repetition(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let rest = text.trim_start_matches(is_digit);
    rest.len() < text.len() && rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(is_digit).starts_with('}')
}

/// Appends the escape sequence at the start of `text`, which follows a backslash, and returns the rest of `text`.
/// Unlike the `regex` crate's, RE2's `\d`, `\s`, `\w` and `\b` cover ASCII only.
fn translate_escape<'a>(text: &'a str, whitespace: Whitespace, translated: &mut String) -> &'a str {
    let (name, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    *translated += match name {
        "d" => "[0-9]",
        "D" => "[^0-9]",
        "s" if whitespace == Whitespace::Ascii => r"[\t\n\f\r ]",
        "S" if whitespace == Whitespace::Ascii => r"[^\t\n\f\r ]",
        "w" => "[0-9A-Za-z_]",
        "W" => "[^0-9A-Za-z_]",
        "b" => r"(?-u:\b)",
        "B" => r"(?-u:\B)",
        "<" | ">" => name,
        "Q" => {
            let (literal, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *translated += &regex::escape(literal);
            return rest;
        }
        _ => {
            let has_braces = matches!(name, "p" | "P" | "x") && rest.starts_with('{');
            let length = if has_braces { rest.find('}').map_or(rest.len(), |end| end + 1) } else { 0 };
            translated.extend(["\\", name, &rest[..length]]);
            return &rest[length..];
        }
    };
    rest
}
