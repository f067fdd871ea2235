//! Exact validation of numbers beyond 2^53, which the `jsonschema` crate rounds to doubles unless they are 64-bit integers.
//!
//! If such a number may meet one that is rounded, the message gets a validator in which [`ExactKeyword`] replaces the
//! crate's [`KEYWORDS`]. That validator is compiled from the result of [`annotate_bundle`].

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigUint;
use jsonschema::json::{Array, Node, Object};
use jsonschema::{Draft, Keyword, ValidationError};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::constraints::Leaf;
use super::normalize::visit_subschemas;
use super::precision::MAX_INTEGER_DIGITS;
use super::representation::{Instance, Representation};
use super::validate::{self, KeywordResult};
use crate::json_text::document::{Document, Names};
use crate::schema::SchemaBundle;
use crate::tape::MAX_SAFE_INTEGER;

/// Each keyword, with its comparison. The last three have none.
pub const KEYWORDS: [(&str, &str); 7] = [
    ("minimum", ">="),
    ("maximum", "<="),
    ("exclusiveMinimum", ">"),
    ("exclusiveMaximum", "<"),
    ("multipleOf", ""),
    ("const", ""),
    ("enum", ""),
];

/// The magnitude of `i64::MIN`. No integer past 64 bits is closer to 0.
pub const MIN_WIDE_MAGNITUDE: f64 = (1_u64 << 63) as f64;

/// The start of a string that holds the text of a number, and of the name of an annotation that has such strings.
const EXACT_PREFIX: &str = "schemawire:exact-number:";

/// Whether the magnitude of the JSON `number` is at least 2^53.
#[inline]
pub fn is_large_number(number: &str) -> bool {
    number.parse::<f64>().is_ok_and(|double| double.abs() > MAX_SAFE_INTEGER as f64)
}

/// Whether the crate reads the JSON `number` as a double.
pub fn is_read_as_double(number: &str) -> bool {
    number.parse::<i64>().is_err() && number.parse::<u64>().is_err()
}

/// The exact value of a JSON number: `0.digits` times 10 to the power of `exponent`. Every operation takes linear time.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Decimal {
    is_negative: bool,
    exponent: i64,
    /// Has no leading or trailing zeros.
    digits: String,
}

impl Decimal {
    /// Returns `None` if the exponent of the JSON `number` exceeds 32 bits.
    pub fn parse_number(number: &str) -> Option<Self> {
        let (significand, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (integer, fraction) = significand.split_once('.').unwrap_or((significand, ""));
        let all_digits = [integer.trim_start_matches('-'), fraction].concat();
        let digits = all_digits.trim_start_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?) + digits.len() as i64 - fraction.len() as i64;
        Some(Self { is_negative: number.starts_with('-'), exponent, digits: digits.trim_end_matches('0').into() })
    }

    /// `self` must not be 0.
    fn compare_to(&self, other: &Self) -> Ordering {
        let by_magnitude = match self.is_negative == other.is_negative && !other.digits.is_empty() {
            true => (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits)),
            false => Ordering::Greater,
        };
        if self.is_negative { by_magnitude.reverse() } else { by_magnitude }
    }

    /// `self` must not be 0. Returns `None` if `divisor` is 0 or has more than [`MAX_INTEGER_DIGITS`] significant digits.
    fn is_multiple_of(&self, divisor: &Self) -> Option<bool> {
        const DIGITS_PER_STEP: usize = 19;
        let modulus: BigUint =
            Some(&divisor.digits).filter(|digits| digits.len() <= MAX_INTEGER_DIGITS)?.parse().ok()?;
        let get_scale = |number: &Self| number.exponent - number.digits.len() as i64;
        let Ok(zero_count) = usize::try_from(get_scale(self) - get_scale(divisor)) else { return Some(false) };
        // `modulus` has no more factors of 2 or 5 than bits, so more zeros cannot change the result.
        let digits = self.digits.clone() + &"0".repeat(zero_count.min(modulus.bits() as usize));
        let remainder = digits.as_bytes().chunks(DIGITS_PER_STEP).fold(BigUint::ZERO, |remainder, chunk| {
            let value = chunk.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
            (remainder * 10_u64.pow(chunk.len() as u32) + value) % &modulus
        });
        Some(remainder == BigUint::ZERO)
    }
}

/// Returns `bundle` with an annotation beside each of the [`KEYWORDS`] whose value has a large number that is read as a
/// double. The annotation keeps the text of those numbers. `None` if `bundle` has no such keyword.
pub fn annotate_bundle(bundle: &SchemaBundle) -> Option<SchemaBundle> {
    let (mut bundle, mut is_changed) = (bundle.clone(), false);
    for text in bundle.dependencies.iter_mut().map(|dependency| &mut dependency.schema).chain([&mut bundle.schema]) {
        if let Some(annotated) = annotate_document(text.trim_start_matches('\u{feff}')) {
            (*text, is_changed) = (annotated, true);
        }
    }
    is_changed.then_some(bundle)
}

fn annotate_document(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let (mut quoted, mut copied_end) = (String::new(), 0);
    for number in Document::parse_text(text.as_bytes(), Names::MayRepeat).ok()?.large_number_candidates {
        if is_large_number(number) && is_read_as_double(number) {
            let start = number.as_ptr().addr() - text.as_ptr().addr();
            quoted.extend([&text[copied_end..start], "\"", EXACT_PREFIX, number, "\""]);
            copied_end = start + number.len();
        }
    }
    if quoted.is_empty() {
        return None;
    }
    let (mut document, mut is_changed) = (serde_json::from_str(&(quoted + &text[copied_end..])).ok()?, false);
    visit_subschemas(&mut document, &mut |keywords| {
        for (keyword, _) in KEYWORDS {
            if let Some(exact) = keywords.get(keyword).map(Value::to_string).filter(|it| it.contains(EXACT_PREFIX)) {
                keywords.insert(format!("{EXACT_PREFIX}{keyword}"), exact.into());
                is_changed = true;
            }
        }
    });
    unquote_numbers(&mut document);
    is_changed.then(|| document.to_string())
}

fn unquote_numbers(value: &mut Value) {
    match value {
        Value::String(text) if let Some(Ok(number)) = text.strip_prefix(EXACT_PREFIX).map(str::parse) => {
            *value = Value::Number(number)
        }
        Value::Array(items) => items.iter_mut().for_each(unquote_numbers),
        Value::Object(properties) => properties.values_mut().for_each(unquote_numbers),
        _ => {}
    }
}

/// The value of a keyword, with exact numbers.
enum Literal {
    /// The nearest double, and the exact value.
    Number(f64, Decimal),
    Array(Vec<Literal>),
    Object(Vec<(Box<str>, Literal)>),
    Other(Value),
}

impl Literal {
    fn from_value(value: &Value) -> Self {
        let parse_number = |text: &str| Some(Self::Number(text.parse().ok()?, Decimal::parse_number(text)?));
        let converted = match value {
            Value::Number(number) => parse_number(&number.to_string()),
            Value::String(text) => text.strip_prefix(EXACT_PREFIX).and_then(parse_number),
            Value::Array(items) => Some(Self::Array(items.iter().map(Self::from_value).collect())),
            Value::Object(properties) => Some(Self::Object(
                properties.iter().map(|(name, child)| (name.as_str().into(), Self::from_value(child))).collect(),
            )),
            _ => None,
        };
        converted.unwrap_or_else(|| Self::Other(value.clone()))
    }

    fn equals_instance(&self, instance: Instance) -> bool {
        match self {
            Self::Number(double, exact) => instance.get_number_text().is_some_and(|text| {
                text.parse() == Ok(*double)
                    && (!is_large_number(text) || Decimal::parse_number(text).as_ref() == Some(exact))
            }),
            Self::Array(items) => instance.as_array().is_some_and(|array| {
                Array::len(&array) == items.len()
                    && items.iter().zip(array).all(|(item, child)| item.equals_instance(child))
            }),
            Self::Object(properties) => instance.as_object().is_some_and(|object| {
                Object::len(&object) == properties.len()
                    && properties
                        .iter()
                        .all(|(name, it)| object.get(name).is_some_and(|child| it.equals_instance(child)))
            }),
            Self::Other(value) => instance.equals_value(value),
        }
    }
}

/// Compiles `keyword`, which has the value `limit` in the subschema `parent`.
pub fn compile_keyword<'a>(keyword: &'static str, parent: &Map<String, Value>, limit: &Value) -> KeywordResult<'a> {
    // In draft 4 the exclusive keywords are flags on the inclusive ones.
    let is_flagged = |flag| parent.get(flag).is_some_and(|flag| *flag == true);
    let effective = match keyword {
        "minimum" if is_flagged("exclusiveMinimum") => "exclusiveMinimum",
        "maximum" if is_flagged("exclusiveMaximum") => "exclusiveMaximum",
        _ => keyword,
    };
    let comparison = KEYWORDS.into_iter().find(|(name, _)| *name == effective).map_or("", |(_, symbol)| symbol);
    let annotation = parent.get(&format!("{EXACT_PREFIX}{keyword}")).and_then(|text| text.as_str()?.parse().ok());
    let check = match (keyword, Literal::from_value(annotation.as_ref().unwrap_or(limit))) {
        ("enum", Literal::Array(literals)) => Check::Literals(literals),
        ("enum" | "const", literal) => Check::Literals(vec![literal]),
        (_, Literal::Number(_, limit)) => Check::Limit { comparison, limit },
        _ => Check::None,
    };
    let default =
        if matches!(check, Check::None) { None } else { validate::compile_keyword(Draft::default(), effective, limit) };
    Ok(Box::new(ExactKeyword { check, default, description: json!([comparison, limit]).to_string() }))
}

enum Check {
    /// `comparison` is empty for `multipleOf`.
    Limit {
        comparison: &'static str,
        limit: Decimal,
    },
    Literals(Vec<Literal>),
    /// A flag of draft 4.
    None,
}

struct ExactKeyword {
    check: Check,
    /// The crate's keyword, for the values that have no large number.
    default: Option<Leaf>,
    /// The message of an error: the comparison and the limit, as a JSON array.
    description: String,
}

impl ExactKeyword {
    /// `None` if the crate's keyword decides.
    fn check_exactly(&self, instance: Instance) -> Option<bool> {
        match &self.check {
            Check::Limit { comparison, limit } => {
                let value = Decimal::parse_number(instance.get_number_text().filter(|text| is_large_number(text))?)?;
                match (*comparison, value.compare_to(limit)) {
                    ("", _) => value.is_multiple_of(limit),
                    (_, Ordering::Less) => Some(comparison.starts_with('<')),
                    (_, Ordering::Equal) => Some(comparison.ends_with('=')),
                    (_, Ordering::Greater) => Some(comparison.starts_with('>')),
                }
            }
            Check::Literals(literals) => (instance.list_numbers().any(is_large_number))
                .then(|| literals.iter().any(|literal| literal.equals_instance(instance))),
            Check::None => None,
        }
    }
}

impl<'i> Keyword<'i, Representation> for ExactKeyword {
    fn validate(&self, instance: Instance<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom(&self.description)) }
    }

    fn is_valid(&self, instance: Instance<'i>) -> bool {
        self.check_exactly(instance).unwrap_or_else(|| self.default.as_ref().is_none_or(|it| it.is_valid(instance)))
    }
}
