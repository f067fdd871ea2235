//! Carries the values that JSON cannot represent through an expression, and converts the expression's result.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jsonata_core::value::JValue;
use rustc_hash::{FxHashMap, FxHashSet};
use schemawire_codec::tape::MAX_SAFE_INTEGER;
use serde_json::Value as Json;

use super::exact_integers::{IntegerStrings, is_large, parse_exact};
use super::long_numbers::{LongNumberIndex, round_document};
use super::number_origins::NumberOrigins;
use super::{MAX_RESULT_DEPTH, ResultLimits};
use crate::cel::convert_decimal;
use crate::message::Handle;
use crate::rule::RuleError;
use crate::value::{LongNumber, Value, format_java_double, is_integer_text};

/// The property that holds the unknown fields of a Protobuf message.
pub const UNKNOWN_FIELDS_KEY: &str = "$unknown";
/// Strings that stand for other values in a document, and are recognized in the result by their addresses.
///
/// JSONata computes with doubles, so a number beyond 2^53 passes through it as a string of digits, which
/// [`super::exact_integers`] compares as a number. A forwarded field is a placeholder too. So
/// is a fraction with more digits than a double, but [`Self::evaluate_expression`] shows it to an expression as a number.
#[derive(Default)]
pub struct Placeholders {
    /// By address. Holding the strings keeps their addresses unique.
    values: FxHashMap<*const u8, (Rc<str>, Value<'static>)>,
    /// The Avro strings of the message. Any other string is the Latin-1 form of bytes.
    strings: Vec<Rc<str>>,
    /// The addresses of `strings`. Like `binary_texts`, built on first use while the result is imported.
    string_addresses: OnceCell<FxHashSet<*const u8>>,
    /// The Latin-1 forms of the message's decimals and Avro bytes, each with whether it is a decimal.
    binary_texts: OnceCell<HashSet<(Rc<str>, bool)>>,
    pub origins: NumberOrigins,
    has_executor_result: bool,
    /// By their name in the document: the JSON keys that are not valid Unicode.
    ill_formed_keys: HashMap<String, Handle>,
    has_long_fractions: bool,
    integer_strings: IntegerStrings,
}

fn decode_latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// Whether `number` is in the range in which a double may be a rounded 64-bit integer.
fn is_wide(number: f64) -> bool {
    is_large(number) && number.abs() <= u64::MAX as f64
}

/// Whether an expression sees `number` as a double, rather than as a string of digits.
fn is_fraction(number: &LongNumber) -> bool {
    let magnitude = number.double.abs();
    magnitude <= MAX_SAFE_INTEGER as f64
        || magnitude.is_finite() && !is_wide(magnitude) && !is_integer_text(number.text.as_bytes())
}

/// Returns a copy of an executor's `result`. A scalar for which `is_unchanged` holds is replaced with the value that
/// `input` has at the same path, which is the second argument of `is_unchanged`.
pub fn restore_unchanged_scalars(
    result: &JValue,
    input: &JValue,
    is_unchanged: &dyn Fn(&JValue, &JValue) -> bool,
) -> JValue {
    let restore_child = |child: &JValue, original: Option<&JValue>| {
        original.map_or_else(|| child.clone(), |original| restore_unchanged_scalars(child, original, is_unchanged))
    };
    match (result, input) {
        (JValue::Array(items), JValue::Array(originals)) => JValue::array(
            items.iter().enumerate().map(|(index, item)| restore_child(item, originals.get(index))).collect(),
        ),
        (JValue::Object(object), JValue::Object(originals)) => JValue::object(
            object.iter().map(|(key, child)| (key.clone(), restore_child(child, originals.get(key)))).collect(),
        ),
        _ if is_unchanged(result, input) => input.clone(),
        _ => result.clone(),
    }
}

impl Placeholders {
    /// `integer` is a signed or an unsigned 64-bit integer.
    pub fn export_integer(&mut self, integer: i128) -> JValue {
        if integer.abs() <= MAX_SAFE_INTEGER.into() {
            JValue::Number(integer as f64)
        } else {
            self.add_wide_number(
                &integer.to_string(),
                integer.try_into().map_or(Value::Uint(integer as u64), Value::Int),
            )
        }
    }

    /// `source` is the JSON text of `number`. The result has that text in place of a placeholder.
    pub fn export_number(&mut self, number: Value<'static>, source: &[u8]) -> JValue {
        match number {
            Value::Double(double) if !is_wide(double) => JValue::Number(double),
            Value::Double(double) => self.export_number(Value::from_number_text(double, source), source),
            Value::LongNumber(long) if is_fraction(&long) => {
                self.has_long_fractions = true;
                self.add_placeholder(&*long.text, Value::LongNumber(long.clone()))
            }
            Value::LongNumber(long) => {
                // Equal numbers need equal strings, whichever notation the message has.
                let digits = parse_exact(&long.text).map(|exact| exact.normalized().to_plain_string());
                self.add_wide_number(digits.as_deref().unwrap_or(&long.text), Value::LongNumber(long.clone()))
            }
            integer => self.export_integer(integer.as_integer().unwrap_or_default()),
        }
    }

    fn add_wide_number(&mut self, digits: &str, number: Value<'static>) -> JValue {
        let text = Rc::<str>::from(digits);
        self.integer_strings.add_string(&text, true, true);
        self.add_placeholder(text, number)
    }

    /// Protobuf's JSON mapping has a string for every 64-bit integer.
    pub fn export_protobuf_integer(&mut self, integer: i128) -> JValue {
        let text = Rc::<str>::from(itoa::Buffer::new().format(integer));
        self.integer_strings.add_string(&text, false, integer.abs() > MAX_SAFE_INTEGER.into());
        JValue::String(text)
    }

    pub(super) fn get_integer_strings(&self) -> &IntegerStrings {
        &self.integer_strings
    }

    /// The placeholder is `text`, which has U+FFFD. The result has the source of the JSON string `token` in its place.
    pub fn export_ill_formed_string(&mut self, text: &str, token: Handle) -> JValue {
        self.add_placeholder(text, Value::MapView(token, 0))
    }

    /// The result has the source of the JSON string `token` in place of the key `text`.
    pub fn add_ill_formed_key(&mut self, text: &str, token: Handle) {
        self.ill_formed_keys.insert(text.to_owned(), token);
    }

    /// Whether a document must not be evaluated without [`Self::evaluate_expression`].
    pub fn has_long_fractions(&self) -> bool {
        self.has_long_fractions
    }

    fn find_long_number(&self, text: &Rc<str>) -> Option<&LongNumber> {
        if let (_, Value::LongNumber(number)) = self.values.get(&text.as_ptr())? { Some(number) } else { None }
    }

    /// Returns the result of `evaluate` for `document`. `evaluate` receives the long fractions as doubles.
    pub fn evaluate_expression(
        &self,
        document: &JValue,
        evaluate: impl Fn(&JValue) -> Result<Option<JValue>, RuleError>,
    ) -> Result<Option<JValue>, RuleError> {
        if !self.has_long_fractions {
            return evaluate(document);
        }
        let find_double = |text: &Rc<str>| self.find_long_number(text).filter(|it| is_fraction(it)).map(|it| it.double);
        let Some(result) = evaluate(&round_document(document, &find_double))? else { return Ok(None) };
        let (index, marked) = LongNumberIndex::mark_document(document, &find_double);
        index.restore_numbers(&result, evaluate(&marked).ok().flatten().as_ref()).map(Some)
    }

    /// The placeholder is the Latin-1 text of `bytes`. It keeps `scale`, which the bytes of a decimal do not contain.
    pub fn export_decimal(&mut self, bytes: &[u8], scale: i32) -> JValue {
        self.add_placeholder(decode_latin1(bytes), Value::Decimal(Rc::new((bytes.to_vec(), scale))))
    }

    /// The placeholder is the Latin-1 text of `bytes`, as in Avro's JSON encoding.
    pub fn export_avro_bytes(&mut self, bytes: &[u8]) -> JValue {
        self.add_placeholder(decode_latin1(bytes), Value::Bytes(bytes.to_vec().into()))
    }

    pub fn export_avro_string(&mut self, text: &str) -> JValue {
        let text = Rc::<str>::from(text);
        self.strings.push(text.clone());
        JValue::String(text)
    }

    /// Whether `text`, which is borrowed from a result, is an Avro string of the message.
    pub fn is_avro_string(&self, text: &str) -> bool {
        let addresses = self.string_addresses.get_or_init(|| self.strings.iter().map(|text| text.as_ptr()).collect());
        addresses.contains(&text.as_ptr())
    }

    /// Whether a custom executor has run. It receives and returns a decimal as its digits.
    pub fn has_executor_result(&self) -> bool {
        self.has_executor_result
    }

    /// Whether `text` equals the Latin-1 form of a decimal of the message if `is_decimal`, and otherwise of its Avro bytes.
    pub fn has_binary_text(&self, text: &str, is_decimal: bool) -> bool {
        let list_texts = || {
            let texts = self.values.values().filter_map(|(text, value)| match value {
                Value::Decimal(_) => Some((text.clone(), true)),
                Value::Bytes(_) => Some((text.clone(), false)),
                _ => None,
            });
            texts.collect()
        };
        self.binary_texts.get_or_init(list_texts).contains(&(text.into(), is_decimal))
    }

    /// The placeholder is the base64 text of `bytes`. The result has a map from `message_name` to `bytes` in its place.
    pub fn export_unknown_fields(&mut self, message_name: &str, bytes: &[u8]) -> JValue {
        let entry = (message_name.to_owned().into(), Value::Bytes(bytes.to_vec().into()));
        self.add_placeholder(BASE64_STANDARD.encode(bytes), Value::Map(Rc::new(vec![entry])))
    }

    /// Prints a `document` that has no forwarded field as JSON, for a custom executor. A wide integer is a number, and a
    /// decimal is a string of digits.
    pub fn print_document(&self, document: &JValue) -> Vec<u8> {
        self.convert_to_json(document, 0).to_string().into()
    }

    fn convert_to_json(&self, value: &JValue, depth: u32) -> Json {
        match value {
            _ if depth > MAX_RESULT_DEPTH => Json::Null,
            JValue::Bool(flag) => (*flag).into(),
            JValue::Number(number) if number.is_finite() => (*number).into(),
            JValue::Number(number) => format_java_double(*number).into(),
            JValue::String(text) => match self.values.get(&text.as_ptr()) {
                Some((_, Value::Int(_) | Value::Uint(_))) => text.parse().unwrap_or_default(),
                Some((_, Value::LongNumber(number))) if number.double.is_finite() => number.double.into(),
                Some((_, decimal @ Value::Decimal(_))) if let Some(decimal) = convert_decimal(decimal) => {
                    decimal.to_plain_string().into()
                }
                _ => (**text).into(),
            },
            JValue::Array(items) => items.iter().map(|item| self.convert_to_json(item, depth + 1)).collect(),
            JValue::Object(object) => (object.iter().filter(|(_, value)| !value.is_undefined()))
                .map(|(key, value)| (key.clone(), self.convert_to_json(value, depth + 1)))
                .collect(),
            _ => Json::Null,
        }
    }

    /// The inverse of [`Self::print_document`], for the result of an executor that has received `input`.
    pub fn parse_document(&mut self, text: &[u8], input: &JValue) -> Result<JValue, RuleError> {
        // The parser's message may quote the payload.
        let json =
            serde_json::from_slice(text).map_err(|_| "the executor's result is too deep, or has a lone surrogate")?;
        let unknown_fields = (self.values.values())
            .filter(|(_, value)| matches!(value, Value::Map(_)))
            .map(|(text, _)| text.clone())
            .collect();
        self.has_executor_result = true;
        let result = self.convert_from_json(&json, &unknown_fields);
        let result = restore_unchanged_scalars(&result, input, &|scalar, original| {
            scalar.as_str().is_some_and(|text| original.as_str().is_some() && self.convert_to_json(original, 0) == text)
        });
        // An executor runs once, so a long number counts as unchanged if its double has the same path in the result.
        let (index, marked) = LongNumberIndex::mark_document(input, &|text| Some(self.find_long_number(text)?.double));
        index.restore_numbers(&result, Some(&marked))
    }

    /// `unknown_fields` are the placeholders of [`Self::export_unknown_fields`].
    fn convert_from_json(&mut self, json: &Json, unknown_fields: &HashSet<Rc<str>>) -> JValue {
        match json {
            Json::Number(number) if let Some(integer) = number.as_i128() => self.export_integer(integer),
            Json::Array(items) => {
                JValue::array(items.iter().map(|item| self.convert_from_json(item, unknown_fields)).collect())
            }
            Json::Object(object) => {
                let entries = object.iter().map(|(key, value)| {
                    let placeholder =
                        value.as_str().filter(|_| key == UNKNOWN_FIELDS_KEY).and_then(|text| unknown_fields.get(text));
                    let value = placeholder.map_or_else(
                        || self.convert_from_json(value, unknown_fields),
                        |text| JValue::String(text.clone()),
                    );
                    (key.clone(), value)
                });
                JValue::object(entries.collect())
            }
            scalar => scalar.clone().into(),
        }
    }

    /// The result has a view of `field` in place of the placeholder.
    pub fn export_forwarded(&mut self, field: Handle) -> JValue {
        self.add_placeholder("forwarded", Value::MapView(field, 0))
    }

    fn add_placeholder(&mut self, text: impl Into<Rc<str>>, value: Value<'static>) -> JValue {
        let text = text.into();
        self.values.insert(text.as_ptr(), (text.clone(), value));
        JValue::String(text)
    }

    /// `is_json` refuses a wide number that the expression computed. In the other formats, integer fields refuse it.
    pub fn convert_result<'a>(&self, result: &'a JValue, is_json: bool) -> Result<Value<'a>, RuleError> {
        ResultConverter { placeholders: self, is_json, limits: ResultLimits::default() }.convert_value(result, 0)
    }
}

struct ResultConverter<'a> {
    placeholders: &'a Placeholders,
    is_json: bool,
    limits: ResultLimits,
}

impl ResultConverter<'_> {
    fn convert_value<'a>(&mut self, value: &'a JValue, depth: u32) -> Result<Value<'a>, RuleError> {
        self.limits.count_value(depth)?;
        Ok(match value {
            JValue::Null | JValue::Undefined => Value::Null,
            JValue::Bool(flag) => Value::Bool(*flag),
            JValue::Number(number) if self.is_json && is_wide(*number) => {
                return Err("the result has a computed number beyond 2^53, which may have been rounded".into());
            }
            JValue::Number(number) => Value::Double(*number),
            JValue::String(text) if let Some((_, value)) = self.placeholders.values.get(&text.as_ptr()) => {
                value.clone()
            }
            JValue::String(text) => (**text).into(),
            JValue::Array(items) => Value::List(Rc::new(
                items.iter().map(|item| self.convert_value(item, depth + 1)).collect::<Result<_, _>>()?,
            )),
            JValue::Object(object) => {
                let mut entries = Vec::with_capacity(object.len());
                for (key, value) in object.iter().filter(|(_, value)| !value.is_undefined()) {
                    let source = self.placeholders.ill_formed_keys.get(key.as_str());
                    let key = source.map_or_else(|| key.as_str().into(), |&token| Value::MapView(token, 0));
                    entries.push((key, self.convert_value(value, depth + 1)?));
                }
                Value::Map(Rc::new(entries))
            }
            _ => return Err("the result contains a function or a regular expression".into()),
        })
    }
}
