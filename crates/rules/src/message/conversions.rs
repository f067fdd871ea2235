//! Converts a computed value to the representation of a logical or well-known type.

use std::rc::Rc;

use bigdecimal::BigDecimal;
use chrono::DateTime;
use schemawire_codec::model::{Type, WellKnown};
use schemawire_codec::uuid::format_uuid;

use crate::cel::parse_decimal;
use crate::value::Value;

/// Returns the bytes of `decimal` at `scale`, extended to `fixed_size`. `None` if that would lose a digit.
pub fn encode_decimal(decimal: &BigDecimal, precision: u32, scale: i32, fixed_size: Option<usize>) -> Option<Vec<u8>> {
    // Refuses a scale that exceeds the limit on a decimal's size.
    parse_decimal(&[], scale.into())?;
    let rescaled =
        Some(decimal.with_scale(scale.into())).filter(|it| it == decimal && it.digits() <= precision.into())?;
    let bytes = rescaled.into_bigint_and_scale().0.to_signed_bytes_be();
    let sign_byte = if bytes[0] < 0x80 { 0 } else { 0xff };
    Some([vec![sign_byte; fixed_size.unwrap_or(bytes.len()).checked_sub(bytes.len())?], bytes].concat())
}

/// Converts a UUID between its 16 bytes and its text. `None` if `value` is no UUID, or already has the form of `base`.
pub fn convert_uuid(base: &Type, value: &Value) -> Option<Value<'static>> {
    const GROUP_LENGTHS: [usize; 5] = [8, 4, 4, 4, 12];
    match (base, value) {
        (Type::String, Value::Bytes(bytes)) => Some(format_uuid((**bytes).try_into().ok()?).into()),
        (Type::Fixed { .. }, Value::String(text))
            if text.split('-').map(str::len).eq(GROUP_LENGTHS) && !text.starts_with('+') =>
        {
            let bits = u128::from_str_radix(&text.replace('-', ""), 16).ok()?;
            Some(Value::Bytes(bits.to_be_bytes().to_vec().into()))
        }
        _ => None,
    }
}

/// The fields of the well-known message that `value` is the CEL or JSON form of.
pub fn expand_well_known<'v>(kind: WellKnown, value: &'v Value) -> Option<Value<'v>> {
    let create_message = |name: &'static str, value| Value::Map(Rc::new(vec![(name.into(), value)]));
    let create_instant = |seconds: i64, nanos: i64| {
        Value::Map(Rc::new(vec![("seconds".into(), Value::Int(seconds)), ("nanos".into(), Value::Int(nanos))]))
    };
    Some(match (kind, value) {
        (WellKnown::Timestamp, Value::Timestamp(_) | Value::String(_)) => {
            let timestamp = match value {
                Value::Timestamp(timestamp) => *timestamp,
                text => DateTime::parse_from_rfc3339(text.as_str()?).ok()?,
            };
            create_instant(timestamp.timestamp(), timestamp.timestamp_subsec_nanos().into())
        }
        (WellKnown::Duration, Value::Duration(duration)) => {
            create_instant(duration.num_seconds(), duration.subsec_nanos().into())
        }
        (WellKnown::Duration, Value::String(text)) => {
            let number = text.strip_suffix('s')?;
            let (seconds, fraction) = number.split_once('.').unwrap_or((number, ""));
            let nanos = Some(fraction)
                .filter(|digits| digits.len() <= 9)
                .and_then(|digits| format!("{digits:0<9}").parse::<u32>().ok())?;
            create_instant(seconds.parse().ok()?, i64::from(nanos) * if number.starts_with('-') { -1 } else { 1 })
        }
        (WellKnown::Decimal, Value::Decimal(decimal)) => Value::Map(Rc::new(vec![
            ("value".into(), Value::Bytes(decimal.0.as_slice().into())),
            ("precision".into(), Value::Uint(parse_decimal(&decimal.0, decimal.1.into())?.digits())),
            ("scale".into(), Value::Int(decimal.1.into())),
        ])),
        (WellKnown::Wrapper, _) => create_message("value", value.to_borrowed()),
        (WellKnown::Struct, _) => create_message("fields", value.to_borrowed()),
        (WellKnown::ListValue, _) => create_message("values", value.to_borrowed()),
        (WellKnown::Value, Value::Null) => create_message("null_value", Value::Int(0)),
        (WellKnown::Value, Value::Bool(_)) => create_message("bool_value", value.to_borrowed()),
        (WellKnown::Value, Value::String(_)) => create_message("string_value", value.to_borrowed()),
        (WellKnown::Value, Value::List(_)) => create_message("list_value", value.to_borrowed()),
        (WellKnown::Value, Value::Map(_)) => create_message("struct_value", value.to_borrowed()),
        (WellKnown::Value, _) => create_message("number_value", value.to_borrowed()),
        _ => return None,
    })
}
