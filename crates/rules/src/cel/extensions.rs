//! The decimal and timestamp functions of Confluent's Java client. Decimals follow Java's `BigDecimal`.

use std::num::NonZeroU64;
use std::rc::Rc;

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, Context, RoundingMode, Zero};

use super::evaluate::Evaluator;
use super::{EvalError, EvalResult};
use crate::value::{Value, create_timestamp};

/// The significant digits of a quotient and of a square root.
const PRECISION: NonZeroU64 = NonZeroU64::new(38).unwrap();
/// Limits the digits and the scale of a decimal, which bounds the time of each operation.
const MAX_DIGIT_COUNT: u64 = 1_000;
const CALL_COST: u64 = 20;

/// By argument count: the function names.
const FUNCTIONS: [&str; 2] = [
    "decimal decimals.abs decimals.ceil decimals.floor decimals.neg decimals.round decimals.sign decimals.sqrt \
     decimals.trunc",
    "decimal timestamp decimals.add decimals.div decimals.eq decimals.ge decimals.greatest decimals.gt decimals.le \
     decimals.least decimals.lt decimals.mod decimals.mul decimals.round decimals.sub decimals.trunc",
];

pub(super) fn find_extension(name: &str, argument_count: usize) -> Option<&'static str> {
    FUNCTIONS.get(argument_count.checked_sub(1)?)?.split(' ').find(|&function| function == name)
}

/// `None` if `decimal` exceeds [`MAX_DIGIT_COUNT`].
fn limit_size(decimal: BigDecimal) -> Option<BigDecimal> {
    (decimal.fractional_digit_count().unsigned_abs().max(decimal.digits()) <= MAX_DIGIT_COUNT).then_some(decimal)
}

/// `bytes` are the unscaled value, as a big-endian two's-complement integer.
pub fn parse_decimal(bytes: &[u8], scale: i64) -> Option<BigDecimal> {
    let bytes = Some(bytes).filter(|bytes| bytes.len() as u64 <= MAX_DIGIT_COUNT)?;
    limit_size(BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale))
}

/// `None` if `value` is not a decimal, a finite number or the text of one. A double has its shortest digits.
pub fn convert_decimal(value: &Value) -> Option<BigDecimal> {
    let parse_text = |text: &str| {
        // `BigDecimal` also accepts underscores, and a sign after the point.
        let is_valid = text.len() as u64 <= MAX_DIGIT_COUNT && text.parse::<f64>().is_ok();
        is_valid.then(|| limit_size(text.parse().ok()?)).flatten()
    };
    match value {
        Value::Decimal(decimal) => parse_decimal(&decimal.0, decimal.1.into()),
        Value::Int(integer) => Some(integer.into()),
        Value::Uint(integer) => Some(integer.into()),
        Value::Double(number) => parse_text(&format!("{number:?}")),
        Value::LongNumber(number) => parse_text(&number.text),
        Value::String(text) => parse_text(text),
        _ => None,
    }
}

fn create_value(decimal: BigDecimal) -> Option<Value<'static>> {
    let (unscaled, scale) = limit_size(decimal)?.into_bigint_and_scale();
    Some(Value::Decimal(Rc::new((unscaled.to_signed_bytes_be(), scale as i32))))
}

impl<'a> Evaluator<'a> {
    pub fn call_extension(&mut self, name: &str, arguments: &[Value<'a>]) -> EvalResult<Value<'a>> {
        let result = match (name, arguments) {
            ("timestamp", &[Value::Int(count), Value::Int(precision @ (0 | 3 | 6 | 9))]) => {
                create_timestamp(count, 10_i64.pow(precision as u32))
            }
            ("decimal", [Value::Bytes(bytes), Value::Int(scale)]) => {
                parse_decimal(bytes, *scale).and_then(create_value)
            }
            ("timestamp" | "decimal", [_, _]) => None,
            ("decimals.round" | "decimals.trunc", [operand, Value::Int(scale)]) => {
                self.convert_to_decimal(operand)?.and_then(|operand| round_decimal(name, operand, *scale))
            }
            (_, [operand]) => self.convert_to_decimal(operand)?.and_then(|operand| apply_unary(name, operand)),
            (_, [left, right]) => (self.convert_to_decimal(left)?.zip(self.convert_to_decimal(right)?))
                .and_then(|(left, right)| apply_binary(name, left, right)),
            _ => None,
        };
        result.ok_or_else(|| {
            let types: Vec<_> = arguments.iter().map(Value::get_type_name).collect();
            EvalError::new(format!("{name}({}) failed: an argument is invalid or out of range", types.join(", ")))
        })
    }

    /// `None` if `value` has no decimal form.
    pub fn convert_to_decimal(&mut self, value: &Value) -> EvalResult<Option<BigDecimal>> {
        let decimal = convert_decimal(value);
        let size = decimal.as_ref().map_or(0, |it| it.digits() + it.fractional_digit_count().unsigned_abs());
        self.charge_cost(CALL_COST + size).map(|()| decimal)
    }
}

fn apply_unary(name: &str, operand: BigDecimal) -> Option<Value<'static>> {
    create_value(match name {
        "decimal" => operand,
        "double" => return operand.to_scientific_notation().parse().ok().map(Value::Double),
        "string" => return Some(operand.to_plain_string().into()),
        "decimals.sign" => return Some(Value::Int(operand.sign() as i64 - Sign::NoSign as i64)),
        "decimals.abs" => operand.abs(),
        "decimals.neg" => -operand,
        "decimals.sqrt" => {
            let root = operand.sqrt_with_context(&Context::new(PRECISION, RoundingMode::HalfUp))?;
            strip_zeros(&root, operand.fractional_digit_count() / 2)
        }
        _ => return round_decimal(name, operand, 0),
    })
}

fn round_decimal(name: &str, operand: BigDecimal, scale: i64) -> Option<Value<'static>> {
    let mode = match name {
        "decimals.trunc" if scale >= operand.fractional_digit_count() => return create_value(operand),
        _ if scale.unsigned_abs() > MAX_DIGIT_COUNT => return None,
        "decimals.trunc" => RoundingMode::Down,
        "decimals.floor" => RoundingMode::Floor,
        "decimals.ceil" => RoundingMode::Ceiling,
        _ => RoundingMode::HalfUp,
    };
    create_value(operand.with_scale_round(scale, mode))
}

fn apply_binary(name: &str, left: BigDecimal, right: BigDecimal) -> Option<Value<'static>> {
    let (left_scale, right_scale) = (left.fractional_digit_count(), right.fractional_digit_count());
    let max_scale = left_scale.max(right_scale);
    create_value(match name {
        "decimals.eq" => return Some(Value::Bool(left == right)),
        "decimals.lt" => return Some(Value::Bool(left < right)),
        "decimals.le" => return Some(Value::Bool(left <= right)),
        "decimals.gt" => return Some(Value::Bool(left > right)),
        "decimals.ge" => return Some(Value::Bool(left >= right)),
        "decimals.greatest" if left >= right => left,
        "decimals.least" if left <= right => left,
        "decimals.greatest" | "decimals.least" => right,
        "decimals.add" => (left + right).with_scale(max_scale),
        "decimals.sub" => (left - right).with_scale(max_scale),
        "decimals.mul" => (left * right).with_scale(left_scale + right_scale),
        _ if right.is_zero() => return None,
        "decimals.mod" => (left % right).with_scale(max_scale),
        "decimals.div" => divide_decimals(left, right),
        _ => return None,
    })
}

fn divide_decimals(left: BigDecimal, right: BigDecimal) -> BigDecimal {
    // The truncated quotient has more digits than the precision, which is all that rounding half up needs.
    let shift = PRECISION.get() + right.digits() + 1;
    let ((dividend, left_scale), (divisor, right_scale)) =
        (left.into_bigint_and_scale(), right.into_bigint_and_scale());
    let (dividend, preferred_scale) = (dividend * BigInt::from(10).pow(shift as u32), left_scale - right_scale);
    let quotient = BigDecimal::new(dividend / divisor, preferred_scale + shift as i64);
    strip_zeros(&quotient.with_precision_round(PRECISION, RoundingMode::HalfUp), preferred_scale)
}

/// Removes the trailing zeros of `decimal` beyond `preferred_scale`.
fn strip_zeros(decimal: &BigDecimal, preferred_scale: i64) -> BigDecimal {
    let stripped = decimal.normalized();
    stripped.with_scale(stripped.fractional_digit_count().max(preferred_scale.min(decimal.fractional_digit_count())))
}
