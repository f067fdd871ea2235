//! Converts a computed value to the number, decimal, bytes or text that a scalar type holds.

use std::borrow::Cow;

use base64::alphabet;
use base64::engine::{DecodePaddingMode, Engine, GeneralPurpose, GeneralPurposeConfig};
use bigdecimal::{BigDecimal, ToPrimitive};
use schemawire_codec::model::{Type, TypeId};
use schemawire_codec::tape::{MAX_SAFE_INTEGER, Slot};

use super::{ImportError, Importer, Result};
use crate::cel::convert_decimal;
use crate::jsonata::Placeholders;
use crate::message::conversions::encode_decimal;
use crate::value::{Value, format_java_double};

const NOT_A_DECIMAL: &str = "expected a decimal, got a string that is not a number";
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

impl Importer<'_> {
    /// Writes `value` to a decimal type, whose underlying bytes or fixed type is `base`.
    pub(super) fn import_decimal(
        &mut self,
        base: TypeId,
        precision: u32,
        scale: i32,
        value: &Value,
    ) -> Result<Option<Slot>> {
        let size = if let Type::Fixed { size, .. } = self.layout.model[base] { Some(size) } else { None };
        let create_error = |reason: &str| ImportError::from_reason(reason.into());
        let decimal = match value {
            _ if self.is_default || !matches!(self.layout.model[base], Type::Bytes | Type::Fixed { .. }) => {
                return self.try_import_value(base, value);
            }
            // A migration does not validate a decimal that it only moves.
            Value::Decimal(decimal)
                if self.placeholders.is_some()
                    && scale == decimal.1
                    && size.is_none_or(|size| size == decimal.0.len()) =>
            {
                return self.try_import_value(base, value);
            }
            Value::String(text) if self.is_moved_string(text) => {
                Some(convert_decimal(value).ok_or_else(|| create_error(NOT_A_DECIMAL))?)
            }
            Value::String(text) => match self.parse_computed_decimal(text)? {
                None => return self.try_import_value(base, value),
                decimal => decimal,
            },
            Value::Double(_) if let Some(integer) = self.convert_integer(value) => Some(integer.into()),
            Value::Double(number) => convert_decimal(value)
                .filter(|decimal| number.fract() != 0.0 && decimal.digits() <= f64::DIGITS.into())
                .map(Some)
                .ok_or_else(|| {
                    create_error(
                        "expected a decimal, got a double that may have been rounded; at most 15 digits convert",
                    )
                })?,
            Value::Decimal(_) | Value::Int(_) | Value::Uint(_) => convert_decimal(value),
            _ => return self.try_import_value(base, value),
        };
        let bytes = decimal.and_then(|decimal| encode_decimal(&decimal, precision, scale, size)).ok_or_else(|| {
            ImportError::from_reason(format!("the decimal does not fit precision {precision} and scale {scale}"))
        })?;
        self.try_import_value(base, &Value::Bytes(bytes.into()))
    }

    /// Returns the decimal whose digits are the computed string `text`, or `None` if `text` is the Latin-1 form of bytes.
    fn parse_computed_decimal(&self, text: &str) -> Result<Option<BigDecimal>> {
        let has_binary_text = |is_decimal| self.placeholders.is_some_and(|it| it.has_binary_text(text, is_decimal));
        let has_executor_result = self.placeholders.is_some_and(Placeholders::has_executor_result);
        let reason = match convert_decimal(&text.into()) {
            None if !has_executor_result || has_binary_text(false) || has_binary_text(true) => return Ok(None),
            None => NOT_A_DECIMAL,
            Some(decimal) if has_executor_result && !has_binary_text(false) => return Ok(Some(decimal)),
            Some(_) if !has_executor_result && has_binary_text(true) => return Ok(None),
            Some(_) => {
                "expected a decimal, got a computed string that could be its digits or its bytes; return a number"
            }
        };
        Err(ImportError::from_reason(reason.into()))
    }

    /// Returns the text of the number `value` for a Protobuf string field. Java's JSONata keeps the text of a float or a
    /// double that it moves, such as `3.0`, and prints a computed integer as `3`.
    pub(super) fn format_protobuf_number(&self, value: &Value) -> Option<String> {
        let origins = &self.placeholders.filter(|_| self.layout.is_protobuf)?.origins;
        match *value {
            Value::String(_) => None,
            Value::Double(number) if number.fract() != 0.0 || origins.is_moved_double(value, number) => {
                Some(format_java_double(number))
            }
            _ => self.convert_integer(value).map(|integer| integer.to_string()),
        }
    }

    /// Whether a migration has moved `text` unchanged from an Avro string of the message.
    fn is_moved_string(&self, text: &str) -> bool {
        self.placeholders.is_some_and(|placeholders| placeholders.is_avro_string(text))
    }

    /// A double beyond 2^53 may have been rounded, so it does not convert.
    pub(super) fn convert_integer(&self, value: &Value) -> Option<i128> {
        match value {
            Value::Double(number) => {
                (number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER as f64).then_some(*number as i128)
            }
            // Protobuf's JSON mapping also allows an exponent, and a fraction of zeros.
            Value::String(digits) if self.layout.is_protobuf => {
                digits.parse().ok().or_else(|| convert_decimal(value).filter(BigDecimal::is_integer)?.to_i128())
            }
            _ => value.as_integer(),
        }
    }

    /// JSON has no NaN or infinities, so both formats write them as strings. Protobuf's JSON mapping allows any number
    /// as a string, which is also the form of its 64-bit integers.
    pub(super) fn convert_double(&self, value: &Value) -> Option<f64> {
        match value.as_str() {
            Some(text @ ("NaN" | "Infinity" | "-Infinity")) => text.parse().ok(),
            Some(text) => text.parse().ok().filter(|number: &f64| self.layout.is_protobuf && number.is_finite()),
            None => value.as_double(),
        }
    }

    pub(super) fn convert_bytes<'v>(&self, value: &'v Value) -> Option<Cow<'v, [u8]>> {
        match value {
            Value::Bytes(bytes) => Some(Cow::Borrowed(bytes)),
            Value::Decimal(decimal) => Some(Cow::Borrowed(&decimal.0)),
            Value::String(text) if self.layout.is_protobuf => {
                LENIENT_BASE64.decode(text.replace('-', "+").replace('_', "/")).ok().map(Cow::Owned)
            }
            Value::String(text) if !text.is_ascii() && self.is_moved_string(text) => Some(text.as_bytes().into()),
            Value::String(text) => text.chars().map(|unit| u8::try_from(unit).ok()).collect(),
            _ => None,
        }
    }
}
