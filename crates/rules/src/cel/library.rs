//! Calls the functions of the `cel` crate: conversions, timestamps, and the strings and math extensions.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use cel::common::decls::FunctionDecl;
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
    CelUInt,
};
use cel::common::value::{CowVal, Val};
use cel::{Env, extensions};
use chrono::{SecondsFormat, TimeDelta};

use super::evaluate::{Evaluator, get_length};
use super::{EvalError, EvalResult, Operator};
use crate::value::{Value, format_java_double};

pub(super) static ENVIRONMENT: LazyLock<Env> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    extensions::strings(&mut environment)
        .and_then(|()| extensions::math(&mut environment))
        .expect("the extensions do not conflict");
    environment
});

impl<'a> Evaluator<'a> {
    pub fn call_function(
        &mut self,
        function: &FunctionDecl,
        is_member: bool,
        arguments: &[Value<'a>],
    ) -> EvalResult<Value<'a>> {
        if let (name @ ("string" | "double"), [Value::Decimal(_)]) = (&*function.name, arguments) {
            return self.call_extension(name, arguments);
        }
        if let [argument] = arguments
            && let Some(result) = self.call_java_overload(&function.name, argument)
        {
            return self.charge_value(result);
        }
        self.charge_growth(&function.name, arguments)?;
        let converted = arguments.iter().map(|argument| self.convert_argument(argument.clone()).map(CowVal::Owned));
        let converted = converted.collect::<EvalResult<Vec<_>>>()?;
        let Some(overload) = function.find_overload(is_member, &converted) else {
            // In JSON, `math.round(price)` must also accept a price that has no fraction.
            if let ([Value::Int(number)], true) = (arguments, self.get_dialect().mixes_number_types)
                && function.name.starts_with("math.")
            {
                return self.call_function(function, is_member, &[Value::Double(*number as f64)]);
            }
            // Conversely, `substring(start)` must accept a `number` that has no fraction.
            let is_whole =
                |argument: &Value| matches!(argument, Value::Double(number) if *number as i64 as f64 == *number);
            if self.get_dialect().mixes_number_types
                && !function.name.starts_with("math.")
                && arguments.iter().any(is_whole)
            {
                let convert = |argument: &Value<'a>| match argument {
                    Value::Double(number) if is_whole(argument) => Value::Int(*number as i64),
                    other => other.clone(),
                };
                return self.call_function(function, is_member, &arguments.iter().map(convert).collect::<Vec<_>>());
            }
            return Err(EvalError::from_operands(&function.name, arguments));
        };
        // The crate's error may quote an argument.
        let result = overload(converted).ok().and_then(|result| convert_result(result.as_ref()));
        let result = result.ok_or_else(|| {
            EvalError::new(format!("{} failed: an argument is invalid or out of range", function.name))
        })?;
        self.charge_value(result)
    }

    /// The overloads for which the crate's result differs from that of Confluent's Java client.
    fn call_java_overload(&self, name: &str, argument: &Value) -> Option<Value<'static>> {
        Some(match (argument, name) {
            // In JSON, a double may be an integer of the message.
            (&Value::Double(number), "string") if !self.get_dialect().mixes_number_types => {
                format_java_double(number).into()
            }
            (Value::Timestamp(time), "string") => time.to_utc().to_rfc3339_opts(SecondsFormat::AutoSi, true).into(),
            (&Value::Duration(duration), "string") => format_duration(duration).into(),
            (Value::Duration(duration), "getMilliseconds") => Value::Int(duration.subsec_millis().into()),
            _ => return None,
        })
    }

    /// Charges in advance for the functions whose result can be much larger than their arguments.
    fn charge_growth(&mut self, name: &str, arguments: &[Value]) -> EvalResult<()> {
        match (name, arguments) {
            ("replace", [Value::String(text), Value::String(old), Value::String(new), ..]) => {
                self.charge_bytes(text.matches(&**old).count().saturating_mul(new.len()))
            }
            ("split", [Value::String(text), Value::String(separator), ..]) => {
                self.charge_cost(4 * text.matches(&**separator).count() as u64)
            }
            ("join", [list, Value::String(separator)]) => {
                self.charge_bytes(get_length(list).unwrap_or(0).saturating_mul(separator.len()))
            }
            _ => Ok(()),
        }
    }

    fn convert_argument(&mut self, value: Value<'a>) -> EvalResult<Box<dyn Val + 'a>> {
        self.charge_cost(2)?;
        let length = get_length(&value).unwrap_or(0);
        Ok(match value {
            Value::String(text) => self.charge_bytes(text.len()).map(|()| Box::new(CelString::from(text)))?,
            Value::Bytes(bytes) => {
                self.charge_bytes(bytes.len()).map(|()| Box::new(CelBytes::from(bytes.into_owned())))?
            }
            Value::List(_) | Value::ListView(..) => {
                let items = (0..length).map(|index| self.convert_argument(self.get_item(&value, index)));
                Box::new(CelList::from(items.collect::<EvalResult<Vec<_>>>()?))
            }
            Value::MapView(map, _) if self.get_message().is_unset(map) => Box::new(CelMap::from(HashMap::new())),
            Value::Map(_) | Value::MapView(..) => {
                let mut entries = HashMap::with_capacity(length);
                for index in 0..length {
                    let (key, child) = self.get_entry(&value, index);
                    let key = CelMapKey::try_from(self.convert_argument(key)?)
                        .map_err(|_| EvalError::new("invalid map key type".into()))?;
                    entries.insert(key, self.convert_argument(child)?);
                }
                Box::new(CelMap::from(entries))
            }
            scalar => convert_scalar(&scalar),
        })
    }
}

/// Formats `duration` in seconds, with 0, 3, 6 or 9 fractional digits.
fn format_duration(duration: TimeDelta) -> String {
    let (sign, magnitude) = (if duration < TimeDelta::zero() { "-" } else { "" }, duration.abs());
    let text = format!("{sign}{}.{:09}", magnitude.num_seconds(), magnitude.subsec_nanos());
    format!("{}s", text.trim_end_matches("000").trim_end_matches('.'))
}

fn convert_scalar(value: &Value) -> Box<dyn Val> {
    match *value {
        Value::Bool(value) => Box::new(CelBool::from(value)),
        Value::Int(value) => Box::new(CelInt::from(value)),
        Value::Uint(value) => Box::new(CelUInt::from(value)),
        Value::Double(value) => Box::new(CelDouble::from(value)),
        Value::LongNumber(ref number) => Box::new(CelDouble::from(number.double)),
        Value::Timestamp(value) => Box::new(CelTimestamp::from(value)),
        Value::Duration(value) => Box::new(CelDuration::from(value)),
        Value::Type(name) => Box::new(CelString::from(name)),
        _ => Box::new(CelNull),
    }
}

/// `None` for a type that no library function returns.
pub(super) fn convert_result(result: &dyn Val) -> Option<Value<'static>> {
    (result.downcast_ref::<CelString>().map(|text| text.inner().to_owned().into()))
        .or_else(|| Some(Value::Int(*result.downcast_ref::<CelInt>()?.inner())))
        .or_else(|| Some(Value::Bool(*result.downcast_ref::<CelBool>()?.inner())))
        .or_else(|| Some(Value::Double(*result.downcast_ref::<CelDouble>()?.inner())))
        .or_else(|| Some(Value::Uint(*result.downcast_ref::<CelUInt>()?.inner())))
        .or_else(|| Some(Value::Bytes(result.downcast_ref::<CelBytes>()?.inner().to_vec().into())))
        .or_else(|| Some(Value::Timestamp(result.downcast_ref::<CelTimestamp>()?.inner().to_utc().fixed_offset())))
        .or_else(|| Some(Value::Duration(*result.downcast_ref::<CelDuration>()?.inner())))
        .or_else(|| {
            let items = result.downcast_ref::<CelList>()?.iter().map(|item| convert_result(item.as_ref()));
            Some(Value::List(Rc::new(items.collect::<Option<_>>()?)))
        })
}

/// Adds or subtracts timestamps and durations. `None` if the types do not fit or the result is out of range.
pub(super) fn compute_time(operator: Operator, left: &Value, right: &Value) -> Option<Value<'static>> {
    let (left, right) = (convert_scalar(left), convert_scalar(right));
    let result = match operator {
        Operator::Add => left.as_adder()?.add(right.as_ref()),
        Operator::Subtract => left.as_subtractor()?.sub(right.as_ref()),
        _ => return None,
    };
    convert_result(result.ok()?.as_ref())
}
