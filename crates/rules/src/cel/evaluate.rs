//! Evaluates a lowered expression.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use schemawire_codec::tape::MAX_SAFE_INTEGER;

use super::column_predicate::{ItemBlock, is_column_predicate};
use super::{Dialect, EvalError, EvalResult, Macro, Node, Operator, Variable};
use crate::message::{Column, Handle, MessageReader};
use crate::pattern::{MAX_COMPUTED_PATTERN_BYTES, compile_pattern};
use crate::value::Value;

/// The budget of one rule for one message. One unit is one operation in a macro, or [`BYTES_PER_COST_UNIT`] of text.
const MAX_COST: u64 = 10_000_000;
const BYTES_PER_COST_UNIT: usize = 32;
const _: () = assert!(Column::MAX_TEXT_BYTES < BYTES_PER_COST_UNIT);
/// The length of the first block of items that a macro compares as columns.
const MIN_BLOCK_LENGTH: usize = 4;
const PATTERN_COMPILE_COST: u64 = 10_000;

/// The values of the variables. One that is `None` is unknown, and reading it is an error.
#[derive(Default)]
pub(super) struct Bindings<'a> {
    pub message: Option<Handle>,
    pub value: Option<Handle>,
    pub name: Option<&'a str>,
    pub full_name: Option<&'a str>,
    pub type_name: Option<&'a str>,
    pub tags: Option<&'a Value<'a>>,
}

pub(super) struct Evaluator<'a> {
    /// `None` at compile time.
    message: Option<&'a dyn MessageReader>,
    pub bindings: Bindings<'a>,
    dialect: Dialect,
    /// Whether an unsigned `value` has the type `uint` rather than `int`.
    pub has_unsigned_type: bool,
    locals: Vec<Value<'a>>,
    /// The map entry that the innermost macro is at, which spares `map[key]` a search.
    pub current_entry: Option<(Handle, u32)>,
    /// False after a column has failed to compare. The attempt is not charged, so an evaluation makes only one.
    compares_columns: bool,
    now: Option<DateTime<Utc>>,
    cost: u64,
}

impl<'a> Evaluator<'a> {
    pub fn new(message: Option<&'a dyn MessageReader>, dialect: Dialect) -> Self {
        let (bindings, locals) = Default::default();
        Self {
            message,
            bindings,
            dialect,
            has_unsigned_type: true,
            locals,
            current_entry: None,
            compares_columns: true,
            now: None,
            cost: 0,
        }
    }

    pub fn get_dialect(&self) -> Dialect {
        self.dialect
    }

    #[inline]
    pub fn get_message(&self) -> &'a dyn MessageReader {
        self.message.expect("a handle comes from a message")
    }

    #[inline]
    pub fn read_value(&self, handle: Handle) -> Value<'a> {
        self.get_message().read_value(handle)
    }

    #[inline]
    pub fn charge_cost(&mut self, cost: u64) -> EvalResult<()> {
        self.cost = self.cost.saturating_add(cost);
        if self.cost > MAX_COST { Err(create_cost_error()) } else { Ok(()) }
    }

    #[inline]
    pub fn charge_bytes(&mut self, byte_count: usize) -> EvalResult<()> {
        self.charge_cost((byte_count / BYTES_PER_COST_UNIT) as u64)
    }

    /// Charges for the text of `value`, which has just been validated or copied.
    #[inline]
    pub fn charge_value(&mut self, value: Value<'a>) -> EvalResult<Value<'a>> {
        match &value {
            Value::String(text) => self.charge_bytes(text.len())?,
            Value::Bytes(Cow::Owned(bytes)) => self.charge_bytes(bytes.len())?,
            _ => {}
        }
        Ok(value)
    }

    pub fn evaluate_condition(&mut self, node: &'a Node) -> EvalResult<bool> {
        match node {
            Node::Compare(comparison, operands) => match &**operands {
                // The most common test, a field against a literal, moves no value.
                [Node::Select(operand, name), Node::Constant(literal)]
                    if let Some(record) = self.find_record(operand)
                        && let Some(field) = &self.get_message().get_field(record, name) =>
                {
                    self.charge_bytes(field.as_str().map_or(0, str::len))?;
                    self.apply_comparison(*comparison, field, literal)
                }
                [left, right] => {
                    let (left, right) = (self.evaluate_node(left)?, self.evaluate_node(right)?);
                    self.apply_comparison(*comparison, &left, &right)
                }
            },
            Node::Not(operand) => Ok(!self.evaluate_condition(operand)?),
            Node::Logical { absorbing, operands } => match self.evaluate_condition(&operands[0]) {
                Ok(left) if left == *absorbing => Ok(left),
                Ok(_) => self.evaluate_condition(&operands[1]),
                Err(error) if error.is_fatal() => Err(error),
                Err(error) => match self.evaluate_condition(&operands[1]) {
                    Ok(right) if right == *absorbing => Ok(right),
                    Err(fatal) if fatal.is_fatal() => Err(fatal),
                    _ => Err(error),
                },
            },
            _ => match self.evaluate_node(node)? {
                Value::Bool(result) => Ok(result),
                other => {
                    Err(EvalError::new(format!("expected a condition of type bool, got {}", other.get_type_name())))
                }
            },
        }
    }

    /// The record that the macro variable `node` holds, if it is small enough for a search to be free.
    #[inline(always)]
    fn find_record(&self, node: &Node) -> Option<Handle> {
        let Node::Local(depth) = node else { return None };
        if let Value::MapView(record, ..=Column::MAX_ENTRY_COUNT) = self.locals[*depth] { Some(record) } else { None }
    }

    pub fn evaluate_node(&mut self, node: &'a Node) -> EvalResult<Value<'a>> {
        match node {
            Node::Constant(value) => Ok(value.to_borrowed()),
            Node::Local(depth) => self.charge_value(self.locals[*depth].clone()),
            Node::Variable(variable) => self.read_variable(*variable),
            Node::Select(operand, name) => {
                let operand = self.evaluate_node(operand)?;
                self.select_field(&operand, name)?
                    .ok_or_else(|| EvalError::new(format!("no such field or key: {name}")))
            }
            Node::Not(_) | Node::Logical { .. } | Node::Compare(..) => self.evaluate_condition(node).map(Value::Bool),
            Node::Binary(operator, operands) => {
                let (left, right) = (self.evaluate_node(&operands[0])?, self.evaluate_node(&operands[1])?);
                self.apply_operator(*operator, left, right)
            }
            _ => self.evaluate_compound(node),
        }
    }

    /// The less common nodes. They stay out of [`Self::evaluate_node`] to keep its stack frame small.
    #[inline(never)]
    fn evaluate_compound(&mut self, node: &'a Node) -> EvalResult<Value<'a>> {
        Ok(match node {
            Node::Has(operand, name) => Value::Bool(match self.evaluate_node(operand)? {
                Value::MapView(map, _) if self.get_message().is_record(map) => {
                    (self.get_message().has_field(map, name))
                        .ok_or_else(|| EvalError::new(format!("no such field: {name}")))?
                }
                other => self.select_field(&other, name)?.is_some(),
            }),
            Node::Negate(operand) => match self.evaluate_node(operand)?.into_rounded() {
                Value::Double(number) => Value::Double(-number),
                Value::Duration(duration) => Value::Duration(-duration),
                number @ Value::Int(_) => self.apply_operator(Operator::Subtract, Value::Int(0), number)?,
                other => return Err(EvalError::from_operands("negation", [&other])),
            },
            Node::Conditional(operands) => {
                let branch = if self.evaluate_condition(&operands[0])? { &operands[1] } else { &operands[2] };
                self.evaluate_node(branch)?
            }
            Node::List(items) => Value::List(Rc::new(self.evaluate_all(items)?)),
            Node::Map(entries) => self.evaluate_map(entries)?,
            Node::Quantifier { kind, range, predicate, body_cost } => {
                Value::Bool(self.evaluate_quantifier(*kind, range, predicate, *body_cost)?)
            }
            Node::Collect { range, filter, transform, body_cost } => {
                let mut items = Vec::new();
                let skip_condition = filter.as_deref().map(|filter| (filter, false));
                self.iterate_range(range, *body_cost, skip_condition, |evaluator| {
                    if filter.as_ref().map_or(Ok(true), |filter| evaluator.evaluate_condition(filter))? {
                        items.push(evaluator.evaluate_node(transform)?);
                    }
                    Ok(true)
                })?;
                Value::List(Rc::new(items))
            }
            Node::JsonNumber(operand) => convert_json_number(self.evaluate_node(operand)?),
            Node::ExtensionCall(name, arguments) => {
                let arguments = self.evaluate_all(arguments)?;
                self.call_extension(name, &arguments)?
            }
            Node::Size(operand) => Value::Int(match self.evaluate_node(operand)? {
                Value::String(text) => text.chars().count(),
                Value::Bytes(bytes) => bytes.len(),
                other => get_length(&other).ok_or_else(|| EvalError::from_operands("size", [&other]))?,
            } as i64),
            Node::TypeOf(operand) => Value::Type(self.evaluate_node(operand)?.get_type_name()),
            Node::FormatTest(name, test, operand) => match self.evaluate_node(operand)? {
                Value::String(text) => Value::Bool(test(&text)),
                other => return Err(EvalError::from_operands(name, [&other])),
            },
            Node::SubstringTest(name, test, operands) => {
                self.test_strings(name, operands, |_, text, part| Ok(test(text, part)))?
            }
            Node::Matches { operands, regex } => {
                self.test_strings("matches", operands, |evaluator, text, pattern| {
                    let mut cached = regex.borrow_mut();
                    if cached.as_ref().is_none_or(|(source, _)| source != pattern) {
                        evaluator.charge_cost(PATTERN_COMPILE_COST)?;
                        let regex =
                            compile_pattern(pattern, evaluator.dialect.is_full_match, MAX_COMPUTED_PATTERN_BYTES);
                        *cached = Some((
                            pattern.to_owned(),
                            regex.map_err(|_| EvalError::new("invalid pattern in matches".into()))?,
                        ));
                    }
                    Ok(cached.as_ref().is_some_and(|(_, regex)| regex.is_match(text)))
                })?
            }
            Node::Call { function, is_member, arguments } => {
                let arguments = self.evaluate_all(arguments)?;
                self.call_function(function, *is_member, &arguments)?
            }
            _ => self.evaluate_node(node)?,
        })
    }

    fn evaluate_all(&mut self, nodes: &'a [Node]) -> EvalResult<Vec<Value<'a>>> {
        nodes.iter().map(|node| self.evaluate_node(node)).collect()
    }

    fn read_variable(&mut self, variable: Variable) -> EvalResult<Value<'a>> {
        let value = match variable {
            Variable::Message => self.bindings.message.map(|handle| self.read_value(handle)),
            Variable::Value => self.bindings.value.map(|handle| match self.read_value(handle) {
                Value::Uint(bits) if !self.has_unsigned_type => Value::Int(bits as i64),
                value if self.bindings.type_name == Some("DOUBLE") => convert_json_number(value),
                value => value,
            }),
            Variable::Name => self.bindings.name.map(Value::from),
            Variable::FullName => self.bindings.full_name.map(Value::from),
            Variable::TypeName => self.bindings.type_name.map(Value::from),
            Variable::Tags => self.bindings.tags.cloned(),
            Variable::Now => self
                .message
                .map(|_| Value::Timestamp(self.now.get_or_insert_with(|| SystemTime::now().into()).fixed_offset())),
        };
        self.charge_value(value.ok_or_else(|| EvalError::new("the variable is unknown at compile time".into()))?)
    }

    fn evaluate_map(&mut self, entries: &'a [(Node, Node)]) -> EvalResult<Value<'a>> {
        let mut map = Rc::new(Vec::with_capacity(entries.len()));
        for (key, value) in entries {
            let (key, value) = (self.evaluate_node(key)?, self.evaluate_node(value)?);
            if !matches!(key, Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) {
                return Err(EvalError::new(format!("a map key cannot have type {}", key.get_type_name())));
            }
            if self.find_entry(&Value::Map(map.clone()), &key)?.is_some() {
                return Err(EvalError::new("a map literal repeats a key".into()));
            }
            Rc::make_mut(&mut map).push((key, value));
        }
        Ok(Value::Map(map))
    }

    fn evaluate_quantifier(
        &mut self,
        kind: Macro,
        range: &'a Node,
        predicate: &'a Node,
        body_cost: u64,
    ) -> EvalResult<bool> {
        let (mut match_count, mut deferred_error) = (0, None);
        self.iterate_range(range, body_cost, Some((predicate, kind == Macro::All)), |evaluator| {
            match evaluator.evaluate_condition(predicate) {
                // `all` searches for a counterexample.
                Ok(result) => match_count += usize::from(result != (kind == Macro::All)),
                Err(error) if error.is_fatal() || kind == Macro::ExistsOne => return Err(error),
                Err(error) => _ = deferred_error.get_or_insert(error),
            }
            Ok(kind == Macro::ExistsOne || match_count == 0)
        })?;
        match deferred_error {
            Some(error) if match_count == 0 => Err(error),
            _ => Ok(match_count == usize::from(kind != Macro::All)),
        }
    }

    /// Binds each item or key of `range` to a new local, and calls `visit` until that returns false. `skip_condition` is
    /// a predicate and a result: `visit` must have no effect for an item with that result, and may not be called for it.
    fn iterate_range(
        &mut self,
        range: &'a Node,
        body_cost: u64,
        skip_condition: Option<(&Node, bool)>,
        mut visit: impl FnMut(&mut Self) -> EvalResult<bool>,
    ) -> EvalResult<()> {
        let range = self.evaluate_node(range)?;
        let length = get_length(&range).ok_or_else(|| EvalError::from_operands("iteration", [&range]))?;
        let depth = self.locals.len();
        let skip_condition =
            skip_condition.filter(|(predicate, _)| length >= MIN_BLOCK_LENGTH && is_column_predicate(predicate, depth));
        self.locals.push(Value::Null);
        // Bit `n` of `skip_mask` stands for the item at `index + n`, up to `block_end`.
        let (mut index, mut block_end, mut skip_mask, mut result) = (0, 0, 0, Ok(true));
        while index < length && matches!(result, Ok(true)) {
            if index == block_end
                && let Some(condition) = skip_condition
            {
                // Blocks grow with `index`, so the items that are read ahead do not outnumber the charged ones.
                block_end = length.min(index + index.clamp(MIN_BLOCK_LENGTH, Column::MAX_LENGTH as usize));
                skip_mask = self.find_skipped_items(&range, index..block_end, condition);
            }
            let skipped_count = skip_mask.trailing_ones();
            result = if skipped_count > 0 {
                self.charge_cost(body_cost * u64::from(skipped_count)).map(|()| true)
            } else {
                self.locals[depth] = match &range {
                    Value::ListView(list, _) => self.read_value(self.get_message().get_item(*list, index as u32)),
                    Value::MapView(map, _) => {
                        self.current_entry = Some((*map, index as u32));
                        self.get_message().get_entry(*map, index as u32).0
                    }
                    Value::Map(entries) => entries[index].0.clone(),
                    list => self.get_item(list, index),
                };
                let text_cost = self.locals[depth].as_str().map_or(0, str::len) / BYTES_PER_COST_UNIT;
                self.charge_cost(body_cost + text_cost as u64).and_then(|()| visit(self))
            };
            index += skipped_count.max(1) as usize;
            skip_mask = skip_mask.unbounded_shr(skipped_count.max(1));
        }
        self.locals.pop();
        result.map(drop)
    }

    /// Returns a mask of the items of `range` at `indexes` for which `predicate` is known to be `skipped_result`.
    fn find_skipped_items(
        &mut self,
        range: &Value,
        indexes: Range<usize>,
        (predicate, skipped_result): (&Node, bool),
    ) -> u64 {
        let (&Value::ListView(list, _), true) = (range, self.compares_columns) else { return 0 };
        let block_mask = u64::MAX >> (u64::BITS - indexes.len() as u32);
        let indexes = indexes.start as u32..indexes.end as u32;
        let block = ItemBlock { message: self.get_message(), list, indexes, depth: self.locals.len() - 1 };
        let results = block.evaluate_predicate(predicate);
        self.compares_columns = results.is_some();
        results.map_or(0, |results| if skipped_result { results } else { !results }) & block_mask
    }

    fn test_strings(
        &mut self,
        name: &str,
        operands: &'a [Node; 2],
        test: impl FnOnce(&mut Self, &str, &str) -> EvalResult<bool>,
    ) -> EvalResult<Value<'a>> {
        match (self.evaluate_node(&operands[0])?, self.evaluate_node(&operands[1])?) {
            (Value::String(text), Value::String(argument)) => test(self, &text, &argument).map(Value::Bool),
            (left, right) => Err(EvalError::from_operands(name, [&left, &right])),
        }
    }
}

/// A JSON `number` is a double with or without a fraction, unless a double would round it.
fn convert_json_number(value: Value) -> Value {
    match value {
        Value::Int(number) if i128::from(number).abs() <= MAX_SAFE_INTEGER.into() => Value::Double(number as f64),
        value => value,
    }
}

#[cold]
fn create_cost_error() -> EvalError {
    EvalError::new_fatal(format!("evaluation exceeded the cost limit of {MAX_COST}"))
}

/// The number of items in a list, or of entries in a map.
#[inline]
pub(super) fn get_length(container: &Value) -> Option<usize> {
    match container {
        Value::List(items) => Some(items.len()),
        Value::Map(entries) => Some(entries.len()),
        Value::ListView(_, length) | Value::MapView(_, length) => Some(*length as usize),
        _ => None,
    }
}
