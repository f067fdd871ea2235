//! The JSONATA rule type.

mod exact_expression;
mod exact_integers;
mod field_access;
mod long_numbers;
mod memory_limit;
mod number_origins;
mod placeholders;
mod projection;
mod rewrite;
mod transform;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use jsonata_core::Expression;
use jsonata_core::ast::AstNode;
use jsonata_core::evaluator::{Context, Evaluator, EvaluatorOptions};
use jsonata_core::value::JValue;

use self::exact_expression::{Coverage, ExactExpression};
use self::exact_integers::ExactIntegers;
use self::memory_limit::MemoryLimit;
pub use self::memory_limit::count_allocated_bytes;
pub use self::number_origins::Origin;
pub use self::placeholders::{Placeholders, UNKNOWN_FIELDS_KEY, restore_unchanged_scalars};
use self::projection::Projection;
use crate::rule::{Rule, RuleError};

const TIMEOUT_MS: u64 = 5_000;
const MAX_STACK_DEPTH: usize = 1_000;
const MAX_SEQUENCE_LENGTH: usize = 10_000_000;
const MAX_RESULT_DEPTH: u32 = 512;
/// A result can share one array many times, so its size is not bounded by the work that built it.
const MAX_RESULT_VALUE_COUNT: usize = 16 << 20;

/// Bounds one traversal of a result.
#[derive(Clone, Default)]
struct ResultLimits {
    value_count: usize,
}

impl ResultLimits {
    #[inline]
    fn count_value(&mut self, depth: u32) -> Result<(), RuleError> {
        self.value_count += 1;
        if depth > MAX_RESULT_DEPTH || self.value_count > MAX_RESULT_VALUE_COUNT {
            return Err(
                format!("the result exceeds {MAX_RESULT_DEPTH} levels or {MAX_RESULT_VALUE_COUNT} values").into()
            );
        }
        Ok(())
    }
}

struct Failure {
    message: String,
    /// Whether the cause may be a string in place of a number.
    is_type_error: bool,
}

pub struct JsonataRule {
    expression: Expression,
    /// The syntax tree that runs in place of `expression`, if the two differ.
    rewritten: Option<AstNode>,
    source: String,
    /// By [`Coverage`]. Compiled for the first document that has an integer in the form of a string.
    exact: Box<[OnceCell<Result<ExactExpression, String>>; 2]>,
    projection: Option<Projection>,
    is_condition: bool,
}

impl JsonataRule {
    pub fn compile_rule(rule: &Rule) -> Result<Self, String> {
        let expression = Expression::compile(&rule.expr).map_err(|error| format!("syntax error: {error}"))?;
        let rewritten = rewrite::rewrite_expression(expression.ast())?;
        let projection = Projection::compile_expression(&rule.expr, expression.ast()).filter(|_| !rule.is_condition);
        Ok(Self {
            expression,
            rewritten,
            source: rule.expr.clone(),
            exact: Box::default(),
            projection,
            is_condition: rule.is_condition,
        })
    }

    /// The root fields that the expression may inspect, or `None` for all of them.
    pub fn list_inspected_fields(&self) -> Option<Vec<String>> {
        field_access::list_inspected_fields(self.expression.ast())
    }

    pub fn has_projection(&self) -> bool {
        self.projection.is_some()
    }

    /// Like [`Self::transform_document`], without copying the objects that change. `None` if `document` needs the interpreter.
    pub fn project_in_place(&self, document: JValue) -> Option<JValue> {
        let JValue::Object(root) = document else { return None };
        self.projection.as_ref()?.project_object(Cow::Owned(Rc::unwrap_or_clone(root).into_inner())).map(JValue::object)
    }

    /// Returns the new document, or `None` if `document` stays unchanged.
    pub fn transform_document(
        &self,
        document: &JValue,
        placeholders: &Placeholders,
    ) -> Result<Option<JValue>, RuleError> {
        placeholders.evaluate_expression(document, |document| self.evaluate_document(document, placeholders))
    }

    fn evaluate_document(&self, document: &JValue, placeholders: &Placeholders) -> Result<Option<JValue>, RuleError> {
        if let Some(projection) = &self.projection
            && let Some(object) = document.as_object().and_then(|root| projection.project_object(Cow::Borrowed(root)))
        {
            return Ok(Some(JValue::object(object)));
        }
        match self.interpret_exactly(document, placeholders)? {
            JValue::Undefined => Ok(None),
            JValue::Bool(true) if self.is_condition => Ok(None),
            JValue::Bool(false) if self.is_condition => Err("the condition is false".into()),
            _ if self.is_condition => Err("the condition is not a boolean".into()),
            JValue::Null => Err("the transform returned null".into()),
            result => Ok(Some(result)),
        }
    }

    /// Each rewrite is slower than the last, so an expression runs with the least coverage that gives an exact result.
    fn interpret_exactly(&self, document: &JValue, placeholders: &Placeholders) -> Result<JValue, String> {
        let strings = placeholders.get_integer_strings();
        if strings.is_empty() {
            return self.interpret_expression(document, None).map_err(|failure| failure.message);
        }
        let interpret_rewrite = |exact: &ExactExpression| {
            let integers = Rc::new(ExactIntegers::new(strings, &exact.literals));
            self.interpret_expression(document, Some((exact, &integers))).map_err(|failure| {
                integers.get_error().map_or(failure, |reason| Failure { message: reason.into(), is_type_error: false })
            })
        };
        let partial = self.get_exact_expression(Coverage::Hazards)?;
        let mut result = if partial.is_required(strings) {
            interpret_rewrite(partial)
        } else {
            self.interpret_expression(document, None)
        };
        if result.as_ref().is_err_and(|failure| failure.is_type_error) {
            result = interpret_rewrite(self.get_exact_expression(Coverage::Complete)?);
        }
        result.map_err(|Failure { message, is_type_error }| match is_type_error && strings.has_wide_integers {
            true => message + "; most numeric functions do not accept an integer beyond 2^53, which the message has",
            false => message,
        })
    }

    fn get_exact_expression(&self, coverage: Coverage) -> Result<&ExactExpression, String> {
        let rewrite = || ExactExpression::rewrite_expression(&self.source, self.expression.ast(), coverage);
        self.exact[coverage as usize].get_or_init(rewrite).as_ref().map_err(String::clone)
    }

    fn interpret_expression(
        &self,
        document: &JValue,
        exact: Option<(&ExactExpression, &Rc<ExactIntegers>)>,
    ) -> Result<JValue, Failure> {
        let limit = MemoryLimit::start_tracking();
        let options = EvaluatorOptions {
            timeout_ms: Some(TIMEOUT_MS),
            max_stack_depth: Some(MAX_STACK_DEPTH),
            max_sequence_length: Some(MAX_SEQUENCE_LENGTH),
            cancel: Some(limit.token.clone()),
        };
        let result = match exact.map(|(exact, _)| &exact.root).or(self.rewritten.as_ref()) {
            None => self.expression.evaluate_with_options(document, options),
            Some(rewritten) => {
                let mut evaluator = Evaluator::with_options(Context::new(), options);
                rewrite::register_functions(&mut evaluator)
                    .and_then(|()| {
                        exact.map_or(Ok(()), |(exact, integers)| {
                            integers.register_functions(&mut evaluator, &exact.function_names)
                        })
                    })
                    .and_then(|()| evaluator.evaluate(rewritten, document))
            }
        };
        if limit.token.is_cancelled() {
            let message = format!("evaluation exceeded the memory limit of {} bytes", memory_limit::MAX_BYTES);
            return Err(Failure { message, is_type_error: false });
        }
        // The library's message may quote the payload, so only its code is reported.
        result.map_err(|error| {
            let code = error.code().filter(|code| code.len() == 5).unwrap_or("unknown");
            // D1002 is the negation of a value that is not a number.
            let is_type_error = code.starts_with('T') || matches!(code, "D1002" | "unknown");
            Failure { message: format!("evaluation failed with JSONata error code {code}"), is_type_error }
        })
    }
}
