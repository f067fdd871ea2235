//! The values that rules read from a message and compute.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use chrono::{DateTime, FixedOffset, TimeDelta};

use crate::message::Handle;

#[derive(Debug, Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    /// A JSON number that is a double in computations, and keeps its digits while it is only moved.
    LongNumber(Rc<LongNumber>),
    String(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Timestamp(DateTime<FixedOffset>),
    Duration(TimeDelta),
    /// The unscaled value, as a big-endian two's-complement integer, and the scale.
    Decimal(Rc<(Vec<u8>, i32)>),
    /// The name of a CEL type.
    Type(&'static str),
    List(Rc<Vec<Value<'a>>>),
    Map(Rc<Vec<(Value<'a>, Value<'a>)>>),
    /// An array that is still in the message, and its length.
    ListView(Handle, u32),
    /// A record, map or object that is still in the message, and its entry count.
    MapView(Handle, u32),
}

/// A JSON number that would change if it were printed from its double.
#[derive(Debug)]
pub struct LongNumber {
    pub double: f64,
    pub text: Box<str>,
}

/// Whether the well-formed JSON number `text` has no fraction and no exponent.
pub fn is_integer_text(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9'))
}

/// The digits of a number's `text` before its exponent, from the first one that is not zero.
fn iter_significant_digits(text: &[u8]) -> impl Iterator<Item = u8> {
    let mantissa = text.iter().copied().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    mantissa.filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0')
}

/// Whether the shortest form of `double` is the JSON number `text`, from which `double` was parsed.
fn prints_exactly(double: f64, text: &[u8]) -> bool {
    if is_integer_text(text) || !double.is_finite() {
        return false;
    }
    if text.len() <= f64::DIGITS as usize && double.is_normal() {
        return true;
    }
    let (mut buffer, mut digits) = (zmij::Buffer::new(), iter_significant_digits(text));
    iter_significant_digits(buffer.format_finite(double).as_bytes()).all(|digit| digits.next().unwrap_or(b'0') == digit)
        && digits.all(|digit| digit == b'0')
}

impl<'a> Value<'a> {
    /// `double` is the value of the JSON number `text`, which is not a 64-bit integer.
    pub fn from_json_double(double: f64, text: &[u8]) -> Self {
        if prints_exactly(double, text) { Self::Double(double) } else { Self::from_number_text(double, text) }
    }

    /// A number that is printed as `text`.
    pub fn from_number_text(double: f64, text: &[u8]) -> Self {
        Self::LongNumber(Rc::new(LongNumber { double, text: String::from_utf8_lossy(text).into() }))
    }

    /// Replaces a long number with its double.
    #[inline]
    pub fn into_rounded(self) -> Self {
        if let Self::LongNumber(number) = &self { Self::Double(number.double) } else { self }
    }

    pub fn from_json(json: &'a serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => (number.as_i64().map(Self::Int).or(number.as_u64().map(Self::Uint)))
                .unwrap_or_else(|| Self::Double(number.as_f64().unwrap_or(f64::NAN))),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::List(Rc::new(items.iter().map(Self::from_json).collect())),
            Json::Object(properties) => Self::Map(Rc::new(
                properties.iter().map(|(key, value)| (key.as_str().into(), Self::from_json(value))).collect(),
            )),
        }
    }

    /// The name of the value's type in CEL.
    pub fn get_type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) | Self::LongNumber(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Decimal(_) => "decimal",
            Self::Type(_) => "type",
            Self::List(_) | Self::ListView(..) => "list",
            Self::Map(_) | Self::MapView(..) => "map",
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            _ => None,
        }
    }

    pub fn as_double(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Uint(value) => Some(value as f64),
            Self::Double(value) => Some(value),
            Self::LongNumber(ref number) => Some(number.double),
            _ => None,
        }
    }

    /// A copy that borrows the text of a string or bytes.
    #[inline]
    pub fn to_borrowed(&self) -> Value<'_> {
        match self {
            Self::String(text) => Value::String(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    /// A copy that borrows nothing. `export_view` copies the containers that are still in the message.
    pub fn to_static<E>(
        &self,
        export_view: &impl Fn(Handle) -> Result<Value<'static>, E>,
    ) -> Result<Value<'static>, E> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Int(value) => Value::Int(*value),
            Self::Uint(value) => Value::Uint(*value),
            Self::Double(value) => Value::Double(*value),
            Self::LongNumber(number) => Value::LongNumber(number.clone()),
            Self::String(text) => text.to_string().into(),
            Self::Bytes(bytes) => Value::Bytes(bytes.to_vec().into()),
            Self::Timestamp(value) => Value::Timestamp(*value),
            Self::Duration(value) => Value::Duration(*value),
            Self::Decimal(decimal) => Value::Decimal(decimal.clone()),
            Self::Type(name) => Value::Type(name),
            Self::List(items) => {
                Value::List(Rc::new(items.iter().map(|item| item.to_static(export_view)).collect::<Result<_, _>>()?))
            }
            Self::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, value)| Ok((key.to_static(export_view)?, value.to_static(export_view)?)));
                Value::Map(Rc::new(entries.collect::<Result<_, _>>()?))
            }
            Self::ListView(handle, _) | Self::MapView(handle, _) => export_view(*handle)?,
        })
    }
}

/// The timestamp `count` units after the epoch. `None` outside the years 1 to 9999, which are CEL's range.
pub fn create_timestamp(count: i64, units_per_second: i64) -> Option<Value<'static>> {
    const VALID_SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
    let seconds = Some(count.div_euclid(units_per_second)).filter(|seconds| VALID_SECONDS.contains(seconds))?;
    let nanoseconds = count.rem_euclid(units_per_second) * (1_000_000_000 / units_per_second);
    Some(Value::Timestamp(DateTime::from_timestamp(seconds, nanoseconds as u32)?.fixed_offset()))
}

/// `None` if the types have no order, and `Some(None)` if an operand is NaN.
#[inline(always)]
pub fn compare_values(left: &Value, right: &Value) -> Option<Option<Ordering>> {
    Some(Some(match (left, right) {
        (Value::Int(left), Value::Int(right)) => left.cmp(right),
        (Value::Double(left), Value::Double(right)) => return Some(left.partial_cmp(right)),
        (Value::String(left), Value::String(right)) => left.cmp(right),
        (Value::Bytes(left), Value::Bytes(right)) => left.cmp(right),
        (Value::Bool(left), Value::Bool(right)) => left.cmp(right),
        (Value::Timestamp(left), Value::Timestamp(right)) => left.cmp(right),
        (Value::Duration(left), Value::Duration(right)) => left.cmp(right),
        _ if let Some((left, right)) = left.as_integer().zip(right.as_integer()) => left.cmp(&right),
        (Value::LongNumber(_), _) | (_, Value::LongNumber(_)) if let Some(ordering) = compare_digits(left, right) => {
            ordering
        }
        _ => return left.as_double().zip(right.as_double()).map(|(left, right)| left.partial_cmp(&right)),
    }))
}

/// Compares two integers of any size. `None` if an operand is not an integer.
#[cold]
fn compare_digits(left: &Value, right: &Value) -> Option<Ordering> {
    let get_digits = |value: &Value| match value {
        Value::LongNumber(number) => {
            (number.double != 0.0 && is_integer_text(number.text.as_bytes())).then(|| number.text.to_string())
        }
        other => Some(other.as_integer()?.to_string()),
    };
    let (left, right) = (get_digits(left)?, get_digits(right)?);
    let by_magnitude = (left.len(), &left).cmp(&(right.len(), &right));
    Some(match (left.starts_with('-'), right.starts_with('-')) {
        (false, false) => by_magnitude,
        (true, true) => by_magnitude.reverse(),
        (is_left_negative, is_right_negative) => is_right_negative.cmp(&is_left_negative),
    })
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

/// Prints `number` as Java's `Double.toString` does.
pub fn format_java_double(number: f64) -> String {
    if number == 0.0 || !number.is_finite() || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}").replace("inf", "Infinity");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}
