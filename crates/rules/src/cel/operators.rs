//! CEL's operators, on computed values and on the containers of the message.

use std::cmp::Ordering;
use std::rc::Rc;

use super::evaluate::{Evaluator, get_length};
use super::{Comparison, EvalError, EvalResult, Operator, library};
use crate::value::{Value, compare_values};

/// Searching a map in the message costs one unit for this many entries.
const ENTRIES_PER_COST_UNIT: u32 = 8;

impl Operator {
    fn get_symbol(self) -> &'static str {
        const SYMBOLS: [&str; 7] = ["in", "[]", "+", "-", "*", "/", "%"];
        SYMBOLS[self as usize]
    }

    #[cold]
    fn create_type_error(self, left: &Value, right: &Value) -> EvalError {
        EvalError::from_operands(&format!("operator {}", self.get_symbol()), [left, right])
    }
}

fn is_list(value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::ListView(..))
}

fn is_map(value: &Value) -> bool {
    matches!(value, Value::Map(_) | Value::MapView(..))
}

impl<'a> Evaluator<'a> {
    #[inline(always)]
    pub fn apply_comparison(
        &mut self,
        comparison: Comparison,
        left: &Value<'a>,
        right: &Value<'a>,
    ) -> EvalResult<bool> {
        if let Comparison::Equal | Comparison::NotEqual = comparison {
            return Ok(self.are_equal(left, right)? == (comparison == Comparison::Equal));
        }
        let ordering =
            compare_values(left, right).ok_or_else(|| EvalError::from_operands("ordering", [left, right]))?;
        Ok(ordering.is_some_and(|ordering| match comparison {
            Comparison::Less => ordering.is_lt(),
            Comparison::LessOrEqual => ordering.is_le(),
            Comparison::Greater => ordering.is_gt(),
            _ => ordering.is_ge(),
        }))
    }

    pub fn apply_operator(&mut self, operator: Operator, left: Value<'a>, right: Value<'a>) -> EvalResult<Value<'a>> {
        match operator {
            Operator::In | Operator::Index => self.apply_lookup(operator, &left, &right),
            _ => self.apply_arithmetic(operator, left.into_rounded(), right.into_rounded()),
        }
    }

    fn are_equal(&mut self, left: &Value<'a>, right: &Value<'a>) -> EvalResult<bool> {
        let length = match (left, right) {
            (Value::String(text), _) => return self.charge_bytes(text.len()).map(|()| right.as_str() == Some(text)),
            (Value::Bytes(left), Value::Bytes(right)) => return self.charge_bytes(left.len()).map(|()| left == right),
            _ if let Some(ordering) = compare_values(left, right) => return Ok(ordering == Some(Ordering::Equal)),
            (Value::Decimal(_), Value::Decimal(_)) => {
                return Ok(matches!(
                    self.call_extension("decimals.eq", &[left.clone(), right.clone()])?,
                    Value::Bool(true)
                ));
            }
            // Java finds a decimal unequal to every number, so that `total != 0` would accept a total of zero.
            (Value::Decimal(_), number) | (number, Value::Decimal(_)) if number.as_double().is_some() => {
                let (left, right) = (self.convert_to_decimal(left)?, self.convert_to_decimal(right)?);
                return Ok(left.is_some() && left == right);
            }
            (Value::Null, Value::Null) => return Ok(true),
            (Value::Type(left), Value::Type(right)) => return Ok(left == right),
            // An unset Protobuf message has no end if its type is recursive.
            (&Value::MapView(left, _), &Value::MapView(right, _))
                if left.type_id == right.type_id
                    && self.get_message().is_unset(left)
                    && self.get_message().is_unset(right) =>
            {
                return Ok(true);
            }
            _ => match get_length(left) {
                Some(length) if Some(length) == get_length(right) && is_list(left) == is_list(right) => length,
                _ => return Ok(false),
            },
        };
        for index in 0..length {
            self.charge_cost(1)?;
            let (left_child, right_child) = if is_list(left) {
                (self.get_item(left, index), Some(self.get_item(right, index)))
            } else {
                let (key, value) = self.get_entry(left, index);
                (value, self.find_entry(right, &key)?)
            };
            if !right_child.map_or(Ok(false), |right_child| self.are_equal(&left_child, &right_child))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub fn get_item(&self, list: &Value<'a>, index: usize) -> Value<'a> {
        match list {
            Value::List(items) => items[index].clone(),
            Value::ListView(list, _) => self.read_value(self.get_message().get_item(*list, index as u32)),
            _ => unreachable!("the caller has checked the type"),
        }
    }

    pub fn get_entry(&self, map: &Value<'a>, index: usize) -> (Value<'a>, Value<'a>) {
        match map {
            Value::Map(entries) => entries[index].clone(),
            Value::MapView(map, _) => {
                let (key, value) = self.get_message().get_entry(*map, index as u32);
                (key, self.read_value(value))
            }
            _ => unreachable!("the caller has checked the type"),
        }
    }

    #[inline(always)]
    pub fn select_field(&mut self, operand: &Value<'a>, name: &str) -> EvalResult<Option<Value<'a>>> {
        match operand {
            Value::MapView(map, length) => {
                self.charge_cost((length / ENTRIES_PER_COST_UNIT).into())?;
                self.get_message().get_field(*map, name).map(|value| self.charge_value(value)).transpose()
            }
            Value::Map(_) => self.find_entry(operand, &name.to_owned().into()),
            _ => Err(EvalError::new(format!("cannot select field {name} of {}", operand.get_type_name()))),
        }
    }

    pub fn find_entry(&mut self, map: &Value<'a>, key: &Value<'a>) -> EvalResult<Option<Value<'a>>> {
        let mut current_index = None;
        if let Value::MapView(handle, _) = map {
            current_index = self.current_entry.filter(|entry| entry.0 == *handle).map(|entry| entry.1 as usize);
            if let (None, Some(name)) = (current_index, key.as_str()) {
                return self.select_field(map, name);
            }
        }
        for index in current_index.into_iter().chain((0..get_length(map).unwrap_or(0)).rev()) {
            self.charge_cost(1)?;
            let is_equal = match map {
                Value::MapView(handle, _) => {
                    self.are_equal(&self.get_message().get_entry(*handle, index as u32).0, key)?
                }
                Value::Map(entries) => self.are_equal(&entries[index].0, key)?,
                _ => break,
            };
            if is_equal {
                return self.charge_value(self.get_entry(map, index).1).map(Some);
            }
        }
        Ok(None)
    }

    fn apply_lookup(&mut self, operator: Operator, left: &Value<'a>, right: &Value<'a>) -> EvalResult<Value<'a>> {
        match operator {
            Operator::In if is_map(right) => Ok(Value::Bool(self.find_entry(right, left)?.is_some())),
            Operator::In if is_list(right) => {
                for index in 0..get_length(right).unwrap_or(0) {
                    self.charge_cost(1)?;
                    let is_equal = match right {
                        Value::List(items) => self.are_equal(&items[index], left)?,
                        _ => self.are_equal(&self.get_item(right, index), left)?,
                    };
                    if is_equal {
                        return Ok(Value::Bool(true));
                    }
                }
                Ok(Value::Bool(false))
            }
            Operator::Index if is_map(left) => {
                self.find_entry(left, right)?.ok_or_else(|| EvalError::new("no such key".into()))
            }
            Operator::Index
                if let Some(index) = right.as_double().filter(|index| index.fract() == 0.0 && is_list(left)) =>
            {
                let length = get_length(left).unwrap_or(0);
                if index < 0.0 || index as usize >= length {
                    return Err(EvalError::new(format!("list index is out of range 0..{length}")));
                }
                self.charge_value(self.get_item(left, index as usize))
            }
            _ => Err(operator.create_type_error(left, right)),
        }
    }

    fn apply_arithmetic(&mut self, operator: Operator, left: Value<'a>, right: Value<'a>) -> EvalResult<Value<'a>> {
        let check_range = |result: Option<Value<'a>>| {
            result.ok_or_else(|| {
                EvalError::new(format!("operator {} overflows or divides by zero", operator.get_symbol()))
            })
        };
        match (operator, left, right) {
            (_, Value::Int(left), Value::Int(right)) => {
                // The remainder of `i64::MIN % -1` fits, but CEL defines it as an overflow.
                let is_overflow = operator == Operator::Remainder && left.checked_rem(right).is_none();
                let result = compute_integer(operator, left.into(), right.into()).filter(|_| !is_overflow);
                check_range(result.and_then(|result| result.try_into().ok()).map(Value::Int))
            }
            (_, Value::Uint(left), Value::Uint(right)) => check_range(
                compute_integer(operator, left.into(), right.into())
                    .and_then(|result| result.try_into().ok())
                    .map(Value::Uint),
            ),
            (Operator::Add, Value::String(left), Value::String(right)) => {
                self.charge_value([&*left, &*right].concat().into())
            }
            (Operator::Add, Value::Bytes(left), Value::Bytes(right)) => {
                self.charge_value(Value::Bytes([&*left, &*right].concat().into()))
            }
            (Operator::Add, left, right) if is_list(&left) && is_list(&right) => {
                let mut items = Vec::new();
                for list in [&left, &right] {
                    for index in 0..get_length(list).unwrap_or(0) {
                        self.charge_cost(1)?;
                        items.push(self.charge_value(self.get_item(list, index))?);
                    }
                }
                Ok(Value::List(Rc::new(items)))
            }
            (_, left @ (Value::Timestamp(_) | Value::Duration(_)), right) => {
                library::compute_time(operator, &left, &right).ok_or_else(|| operator.create_type_error(&left, &right))
            }
            (_, left, right) => {
                let double_count = [&left, &right].iter().filter(|operand| matches!(operand, Value::Double(_))).count();
                let is_allowed = double_count == 2 || double_count == 1 && self.get_dialect().mixes_number_types;
                Ok(Value::Double(match (operator, left.as_double().zip(right.as_double()).filter(|_| is_allowed)) {
                    (Operator::Add, Some((left, right))) => left + right,
                    (Operator::Subtract, Some((left, right))) => left - right,
                    (Operator::Multiply, Some((left, right))) => left * right,
                    (Operator::Divide, Some((left, right))) => left / right,
                    // A JSON `number` without a fraction is a double here, and an int in Java.
                    (Operator::Remainder, Some((left, right)))
                        if self.get_dialect().mixes_number_types && left.fract() == 0.0 && right.fract() == 0.0 =>
                    {
                        return check_range((right != 0.0).then(|| Value::Double(left % right + 0.0)));
                    }
                    _ => return Err(operator.create_type_error(&left, &right)),
                }))
            }
        }
    }
}

fn compute_integer(operator: Operator, left: i128, right: i128) -> Option<i128> {
    match operator {
        Operator::Add => left.checked_add(right),
        Operator::Subtract => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        Operator::Divide => left.checked_div(right),
        _ => left.checked_rem(right),
    }
}
