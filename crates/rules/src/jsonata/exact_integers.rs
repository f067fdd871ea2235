//! Compares and computes with the integers that a document has as strings of digits, and recognizes by their addresses.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::collections::HashMap;
use std::rc::Rc;

use bigdecimal::{BigDecimal, Zero};
use jsonata_core::ast::BinaryOp;
use jsonata_core::evaluator::{Evaluator, EvaluatorError};
use jsonata_core::value::JValue;
use rustc_hash::{FxHashMap, FxHashSet};
use schemawire_codec::tape::MAX_SAFE_INTEGER;

use super::ResultLimits;
use super::projection::test_ordering;
use super::transform::{create_error, list_items};
use crate::value::is_integer_text;

/// The operators that `$__applyOperator` takes an index of.
pub const OPERATORS: [BinaryOp; 12] = {
    use BinaryOp::*;
    [
        Add,
        Subtract,
        Multiply,
        Divide,
        Modulo,
        Equal,
        NotEqual,
        LessThan,
        LessThanOrEqual,
        GreaterThan,
        GreaterThanOrEqual,
        In,
    ]
};
/// The limit on the length and on the exponent of a number, which bounds the work of one operation.
const MAX_DIGIT_COUNT: usize = 1_024;

const AMBIGUOUS_DOUBLE: &str = "an integer beyond 2^53 is compared with a double that may be the same integer, rounded";
const INEXACT_RESULT: &str = "arithmetic on an integer beyond 2^53 has a result that a double does not hold";
const TOO_LONG: &str = "a number has too many digits for an exact operation";

type Result<T, E = EvaluatorError> = std::result::Result<T, E>;

/// Whether `double` is beyond the range in which every integer is a double.
pub fn is_large(double: f64) -> bool {
    double.abs() > MAX_SAFE_INTEGER as f64
}

/// `None` if the number `text` exceeds [`MAX_DIGIT_COUNT`].
pub fn parse_exact(text: &str) -> Option<BigDecimal> {
    let exact: BigDecimal = Some(text).filter(|text| text.len() <= MAX_DIGIT_COUNT)?.parse().ok()?;
    (exact.fractional_digit_count().unsigned_abs() <= MAX_DIGIT_COUNT as u64).then_some(exact)
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A number of the message.
    Number,
    /// A 64-bit integer of Protobuf, which is a string in every client.
    Protobuf,
    /// A large number in the expression.
    Literal,
}

/// The integers of one document that are strings.
#[derive(Default)]
pub struct IntegerStrings {
    strings: Vec<(Rc<str>, Origin)>,
    pub has_wide_integers: bool,
}

impl IntegerStrings {
    /// `is_number` is false if the document's format defines the integer as a string.
    pub fn add_string(&mut self, text: &Rc<str>, is_number: bool, is_wide: bool) {
        self.strings.push((text.clone(), if is_number { Origin::Number } else { Origin::Protobuf }));
        self.has_wide_integers |= is_wide;
    }

    pub fn is_empty(&self) -> bool {
        self.strings.is_empty()
    }
}

struct Integer {
    text: Rc<str>,
    double: f64,
    origin: Origin,
}

impl Integer {
    /// Whether the integer is in the message, and a double may not hold it.
    fn is_wide(&self) -> bool {
        self.origin != Origin::Literal && is_large(self.double)
    }
}

/// The host functions of one evaluation.
pub struct ExactIntegers {
    /// By address.
    integers: FxHashMap<*const u8, Integer>,
    literals: Vec<Rc<str>>,
    has_wide_integers: bool,
    /// By the bits of a double: the distinct wide integers that round to the double, in ascending order.
    ties: OnceCell<HashMap<u64, Vec<Rc<str>>>>,
    /// Why a host function has failed. The library's errors are reported only by their code.
    error: Cell<Option<&'static str>>,
}

impl ExactIntegers {
    pub fn new(strings: &IntegerStrings, literals: &[Rc<str>]) -> Self {
        let entries =
            strings.strings.iter().cloned().chain(literals.iter().map(|text| (text.clone(), Origin::Literal)));
        let entries = entries
            .map(|(text, origin)| (text.as_ptr(), Integer { double: text.parse().unwrap_or(f64::NAN), text, origin }));
        Self {
            integers: entries.collect(),
            literals: literals.to_vec(),
            has_wide_integers: strings.has_wide_integers,
            ties: OnceCell::new(),
            error: Cell::new(None),
        }
    }

    pub fn get_error(&self) -> Option<&'static str> {
        self.error.get()
    }

    /// Registers the functions among `names` that the result of [`super::exact_expression`] calls.
    pub fn register_functions(self: &Rc<Self>, evaluator: &mut Evaluator, names: &FxHashSet<String>) -> Result<()> {
        type Function = fn(&ExactIntegers, [&JValue; 3]) -> Result<JValue>;
        let functions: [(&str, Function); 14] = [
            ("__getLiteral", |this, [index, ..]| get_item(&this.literals, index).map(JValue::String)),
            ("__needsExactOperator", |this, [left, right, _]| {
                Ok(JValue::Bool(this.contains_integer(left, |_| true)? || this.contains_integer(right, |_| true)?))
            }),
            ("__applyOperator", |this, [index, left, right]| {
                this.apply_operator(get_item(&OPERATORS, index)?, left, right)
            }),
            ("__hasInteger", |this, [items, ..]| {
                Ok(JValue::Bool(list_items(items).iter().any(|item| this.find_integer(item).is_some())))
            }),
            ("__sortNumbers", |this, [items, ..]| this.sort_numbers(list_items(items))),
            ("__getDouble", |this, [value, ..]| {
                Ok(this.find_integer(value).map_or_else(|| value.clone(), |it| JValue::Number(it.double)))
            }),
            ("__getRank", |this, [value, ..]| Ok(JValue::Number(this.get_rank(value)? as f64))),
            ("__isNumber", |this, [value, ..]| {
                Ok(JValue::Bool(this.find_integer(value).is_some_and(|it| it.origin == Origin::Number)))
            }),
            ("__findWideInteger", |this, [value, ..]| {
                Ok(this.find_wide_integer(value).map_or(JValue::Undefined, JValue::String))
            }),
            ("__getFilter", |this, [value, ..]| {
                let number = this.find_integer(value).filter(|integer| integer.origin == Origin::Number);
                Ok(number.map_or_else(|| value.clone(), |integer| JValue::Number(integer.double)))
            }),
            ("__checkInteger", |this, [value, ..]| {
                if value.as_f64().is_some_and(|double| is_large(double) && this.get_ties(double).is_some()) {
                    return Err(this.record_error("$parseInteger may round an integer beyond 2^53; use $number"));
                }
                Ok(value.clone())
            }),
            ("__hasWideIntegers", |this, _| Ok(JValue::Bool(this.has_wide_integers))),
            ("__checkPrintable", |this, [value, ..]| {
                if value.as_str().is_none() && this.contains_integer(value, |it| it.origin == Origin::Number)? {
                    return Err(this.record_error(
                        "an array or object with an integer beyond 2^53 cannot be converted to a string",
                    ));
                }
                Ok(value.clone())
            }),
            ("__checkJson", |this, [text, ..]| {
                if text.as_str().is_some_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()) {
                    return Err(
                        this.record_error("$eval accepts only JSON text if the message has an integer beyond 2^53")
                    );
                }
                Ok(text.clone())
            }),
        ];
        functions.into_iter().filter(|(name, _)| names.contains(*name)).try_for_each(|(name, function)| {
            let this = self.clone();
            evaluator.register_fn(name, move |arguments: &[JValue]| {
                let missing = JValue::Undefined;
                function(&this, [0, 1, 2].map(|index| arguments.get(index).unwrap_or(&missing)))
            })
        })
    }

    fn record_error(&self, reason: &'static str) -> EvaluatorError {
        self.error.set(Some(reason));
        create_error("D3137")
    }

    fn find_integer(&self, value: &JValue) -> Option<&Integer> {
        self.integers.get(&value.as_str()?.as_ptr())
    }

    fn contains_integer(&self, value: &JValue, test: fn(&Integer) -> bool) -> Result<bool> {
        self.search_value(value, test, 0, &mut ResultLimits::default())
    }

    fn search_value(
        &self,
        value: &JValue,
        test: fn(&Integer) -> bool,
        depth: u32,
        limits: &mut ResultLimits,
    ) -> Result<bool> {
        limits.count_value(depth).map_err(|_| create_error("D1011"))?;
        let (items, properties) =
            (value.as_array().into_iter().flatten(), value.as_object().into_iter().flat_map(|it| it.values()));
        for child in items.chain(properties) {
            if self.search_value(child, test, depth + 1, limits)? {
                return Ok(true);
            }
        }
        Ok(self.find_integer(value).is_some_and(test))
    }

    fn get_ties(&self, double: f64) -> Option<&[Rc<str>]> {
        let ties = self.ties.get_or_init(|| {
            let mut ties = HashMap::<_, Vec<_>>::new();
            for integer in self.integers.values().filter(|integer| integer.is_wide()) {
                ties.entry(integer.double.to_bits()).or_default().push(integer.text.clone());
            }
            for texts in ties.values_mut().filter(|texts| texts.len() > 1) {
                texts.sort_by_cached_key(|text| parse_exact(text));
                texts.dedup();
            }
            ties
        });
        ties.get(&double.to_bits()).map(Vec::as_slice)
    }

    /// Returns the index of `value` among the wide integers that share its double, or 0 for any other value.
    fn get_rank(&self, value: &JValue) -> Result<usize> {
        match (value, self.find_integer(value)) {
            (&JValue::Number(double), _) if is_large(double) && self.get_ties(double).is_some() => {
                Err(self.record_error(AMBIGUOUS_DOUBLE))
            }
            (_, Some(integer)) if let Some(texts @ [_, _, ..]) = self.get_ties(integer.double) => {
                let exact = Some(self.parse_operand(value)?);
                Ok(texts.partition_point(|text| parse_exact(text) < exact))
            }
            _ => Ok(0),
        }
    }

    /// Returns the wide integer that `value` is, or has the digits of.
    fn find_wide_integer(&self, value: &JValue) -> Option<Rc<str>> {
        if let Some(integer) = self.find_integer(value) {
            return integer.is_wide().then(|| integer.text.clone());
        }
        let text = value.as_str()?;
        let texts = self.get_ties(text.parse().ok().filter(|&double| is_large(double))?)?;
        let exact = parse_exact(text);
        Some(texts[texts.binary_search_by(|text| parse_exact(text).cmp(&exact)).ok()?].clone())
    }

    fn sort_numbers(&self, items: &[JValue]) -> Result<JValue> {
        let mut entries = Vec::with_capacity(items.len());
        for item in items {
            entries.push((self.get_double(item).ok_or_else(|| create_error("D3070"))?, self.get_rank(item)?, item));
        }
        entries.sort_by(|left, right| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1)));
        Ok(JValue::array(entries.into_iter().map(|entry| entry.2.clone()).collect()))
    }

    /// `None` if `value` is not a number.
    fn get_double(&self, value: &JValue) -> Option<f64> {
        self.find_integer(value).map(|integer| integer.double).or_else(|| value.as_f64())
    }

    /// `operand` is a number, or a string of digits.
    fn parse_operand(&self, operand: &JValue) -> Result<BigDecimal> {
        let exact = match operand {
            JValue::Number(double) => parse_exact(&double.to_string()),
            other => other.as_str().and_then(parse_exact),
        };
        exact.ok_or_else(|| self.record_error(TOO_LONG))
    }

    /// One operand is an [`Integer`]. `None` if the other one is neither a number nor a string of digits.
    fn compare_numbers(&self, left: &JValue, right: &JValue) -> Result<Option<Ordering>> {
        let get_double = |value: &JValue| {
            self.get_double(value)
                .or_else(|| value.as_str().filter(|text| is_integer_text(text.as_bytes()))?.parse().ok())
        };
        let Some((left_double, right_double)) = get_double(left).zip(get_double(right)) else { return Ok(None) };
        if left_double != right_double || !is_large(left_double) {
            return Ok(left_double.partial_cmp(&right_double));
        }
        match (left, right) {
            (JValue::Number(_), integer) | (integer, JValue::Number(_)) => {
                let is_wide = self.find_integer(integer).is_some_and(Integer::is_wide);
                if is_wide { Err(self.record_error(AMBIGUOUS_DOUBLE)) } else { Ok(Some(Ordering::Equal)) }
            }
            _ => Ok(Some(self.parse_operand(left)?.cmp(&self.parse_operand(right)?))),
        }
    }

    fn are_equal(&self, left: &JValue, right: &JValue, depth: u32, limits: &mut ResultLimits) -> Result<bool> {
        limits.count_value(depth).map_err(|_| create_error("D1011"))?;
        let pairs: Vec<_> = match (left, right) {
            (JValue::Array(left), JValue::Array(right)) if left.len() == right.len() => {
                left.iter().zip(right.iter().map(Some)).collect()
            }
            (JValue::Object(left), JValue::Object(right)) if left.len() == right.len() => {
                left.iter().map(|(key, child)| (child, right.get(key))).collect()
            }
            // A small integer of Protobuf equals only its string, as in other clients.
            _ if [left, right].iter().any(|it| self.find_integer(it).is_some_and(|it| is_large(it.double)))
                && self.get_double(left).and(self.get_double(right)).is_some() =>
            {
                return Ok(self.compare_numbers(left, right)? == Some(Ordering::Equal));
            }
            _ => {
                let is_literal = |value| self.find_integer(value).is_some_and(|it| it.origin == Origin::Literal);
                return Ok(left == right && !is_literal(left) && !is_literal(right));
            }
        };
        for (left, right) in pairs {
            if !right.map_or(Ok(false), |right| self.are_equal(left, right, depth + 1, limits))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// One operand is, or contains, an [`Integer`].
    fn apply_operator(&self, operator: BinaryOp, left: &JValue, right: &JValue) -> Result<JValue> {
        use BinaryOp::*;
        let limits = &mut ResultLimits::default();
        Ok(JValue::Bool(match operator {
            Equal | NotEqual | In if left.is_undefined() || right.is_undefined() => false,
            Equal | NotEqual => self.are_equal(left, right, 0, limits)? == (operator == Equal),
            In => {
                let mut results = list_items(right).iter().map(|item| self.are_equal(left, item, 0, limits));
                results.find(|result| !matches!(result, Ok(false))).unwrap_or(Ok(false))?
            }
            _ if left.is_undefined() || right.is_undefined() => return Ok(JValue::Undefined),
            Add | Subtract | Multiply | Divide | Modulo => {
                return self.compute_number(operator, left, right).map(JValue::Number);
            }
            _ => (self.compare_numbers(left, right)?.and_then(|ordering| test_ordering(operator, ordering)))
                .ok_or_else(|| create_error("T2009"))?,
        }))
    }

    /// With a wide operand, the result is the nearest double that has the same integer part as the exact result.
    fn compute_number(&self, operator: BinaryOp, left: &JValue, right: &JValue) -> Result<f64> {
        let (left_double, right_double) =
            self.get_double(left).zip(self.get_double(right)).ok_or_else(|| create_error("T2001"))?;
        let is_wide = |value| self.find_integer(value).is_some_and(Integer::is_wide);
        if !is_wide(left) && !is_wide(right) {
            return Some(compute_arithmetic(operator, left_double, right_double))
                .filter(|it| it.is_finite())
                .ok_or_else(|| create_error("D1001"));
        }
        if [left, right].iter().any(|operand| operand.as_f64().is_some_and(is_large)) {
            return Err(self.record_error(INEXACT_RESULT));
        }
        let (left, right) = (self.parse_operand(left)?, self.parse_operand(right)?);
        if right.is_zero() && matches!(operator, BinaryOp::Divide | BinaryOp::Modulo) {
            return Err(create_error("D1001"));
        }
        let exact = compute_arithmetic(operator, left, right);
        let mut double: f64 = exact.to_scientific_notation().parse().unwrap_or(f64::INFINITY);
        if double.fract() == 0.0 && !exact.is_integer() {
            double = if exact < double as i64 { double.next_down() } else { double.next_up() };
        }
        if is_large(double) || (double.fract() == 0.0) != exact.is_integer() {
            Err(self.record_error(INEXACT_RESULT))
        } else {
            Ok(double)
        }
    }
}

fn compute_arithmetic<T: bigdecimal::num_traits::NumOps>(operator: BinaryOp, left: T, right: T) -> T {
    match operator {
        BinaryOp::Add => left + right,
        BinaryOp::Subtract => left - right,
        BinaryOp::Multiply => left * right,
        BinaryOp::Divide => left / right,
        _ => left % right,
    }
}

fn get_item<T: Clone>(items: &[T], index: &JValue) -> Result<T> {
    index.as_f64().and_then(|index| items.get(index as usize)).cloned().ok_or_else(|| create_error("T0410"))
}
