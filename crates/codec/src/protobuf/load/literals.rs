//! Integer and string literals, and the default values that are written with them.

use serde_json::Value;

use crate::model::Enum;
use crate::protobuf::wire::Kind;

/// Parses a decimal, hexadecimal or octal integer with an optional minus sign.
pub fn parse_integer(literal: &str) -> Option<i128> {
    let (sign, digits) = literal.strip_prefix('-').map_or((1, literal), |digits| (-1, digits));
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        // Wire reads `09` as decimal.
        [b'0', ..] => u64::from_str_radix(digits, 8).or_else(|_| digits.parse()),
        _ => digits.parse(),
    };
    Some(sign * i128::from(magnitude.ok()?))
}

/// Parses an integer or floating-point literal, including `inf`, `nan` and the suffix `f`.
pub fn parse_float(literal: &str) -> Option<f64> {
    let integer = parse_integer(literal).filter(|&value| value != 0).map(|value| value as f64);
    integer.or_else(|| literal.parse().ok()).or_else(|| literal.strip_suffix(['f', 'F'])?.parse().ok())
}

/// Consumes at most `max_count` digits of `radix` from the start of `text`.
fn take_digits(text: &mut &[u8], radix: u32, max_count: usize) -> Option<u32> {
    let count = text.iter().take(max_count).take_while(|&&byte| char::from(byte).is_digit(radix)).count();
    u32::from_str_radix(str::from_utf8(text.split_off(..count)?).ok()?, radix).ok()
}

/// Decodes C escapes. An unknown escape stands for the escaped character, as it does in Wire.
pub fn unescape_literal(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(&byte) = text.split_off_first() {
        if byte != b'\\' {
            bytes.push(byte);
        } else if let Some(value) = take_digits(&mut text, 8, 3) {
            bytes.push(value as u8);
        } else if let Some(&escape) = text.split_off_first() {
            match escape {
                b'x' | b'X' => bytes.push(take_digits(&mut text, 16, 2).map_or(escape, |value| value as u8)),
                b'u' | b'U' => bytes.extend(take_unicode_escape(&mut text, escape).encode_utf8(&mut [0; 4]).bytes()),
                _ => bytes.push(b"abtnvfr".iter().position(|&it| it == escape).map_or(escape, |index| 7 + index as u8)),
            }
        }
    }
    bytes
}

/// Consumes the digits after `\u` or `\U`, and a second `\u` escape that completes a surrogate pair.
fn take_unicode_escape(text: &mut &[u8], escape: u8) -> char {
    let Some(mut code) = take_digits(text, 16, if escape == b'u' { 4 } else { 8 }) else { return escape.into() };
    if let (0xd800..0xdc00, Some(mut rest)) = (code, text.strip_prefix(b"\\u"))
        && let Some(low @ 0xdc00..0xe000) = take_digits(&mut rest, 16, 4)
    {
        (code, *text) = (0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00), rest);
    }
    char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
}

/// Escapes `bytes` as protoc does in the `default_value` of a descriptor.
pub fn escape_bytes(bytes: &[u8]) -> String {
    let escape_byte = |byte: &u8| match byte {
        b' '..=b'~' | b'\n' | b'\r' | b'\t' => byte.escape_ascii().to_string(),
        _ => format!("\\{byte:03o}"),
    };
    bytes.iter().map(escape_byte).collect()
}

/// Converts the `default_value` of a descriptor to the JSON of [`crate::model::Field::default`], or returns `None` if
/// it is not a value of `kind`. `enum_type` is the type of an enum field.
pub fn parse_default(default_value: &[u8], kind: Kind, enum_type: Option<&Enum>) -> Option<Value> {
    fn parse_as<T: TryFrom<i128> + Into<Value>>(literal: &str) -> Option<Value> {
        Some(T::try_from(parse_integer(literal)?).ok()?.into())
    }
    let literal = &*String::from_utf8_lossy(default_value);
    match kind {
        Kind::Bool => literal.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => parse_as::<i32>(literal),
        Kind::Uint32 | Kind::Fixed32 => parse_as::<u32>(literal),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => parse_as::<i64>(literal),
        Kind::Uint64 | Kind::Fixed64 => parse_as::<u64>(literal),
        Kind::Float | Kind::Double => {
            let value = parse_float(literal)?;
            let value = if kind == Kind::Float { f64::from(value as f32) } else { value };
            Some(if value.is_finite() { value.into() } else { ryu_js::Buffer::new().format(value).into() })
        }
        Kind::String | Kind::UnverifiedString => Some(literal.into()),
        Kind::Bytes => Some(unescape_literal(default_value).into_iter().map(char::from).collect::<String>().into()),
        Kind::Enum => enum_type?.symbols.iter().any(|(name, _)| name == literal).then(|| literal.into()),
        Kind::Message | Kind::Group => None,
    }
}
