//! The CEL and CEL_FIELD rule types.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use schemawire_codec::json_schema::graph::{Graph, NodeId};

use super::compile::Compiler;
use super::evaluate::{Bindings, Evaluator, get_length};
use super::guard::split_guard;
use super::{Dialect, EvalError, EvalResult, Node, Variable, json_numbers};
use crate::fields::{FieldSelector, FieldSite, SchemaView, Selection, SelectorRequest, SiteKind, TagPatterns};
use crate::message::{Edits, Message, MessageReader};
use crate::rule::{Rule, RuleError};
use crate::value::Value;

const MESSAGE_VARIABLES: [(&str, Variable); 2] = [("message", Variable::Message), ("now", Variable::Now)];
const FIELD_VARIABLES: [(&str, Variable); 7] = [
    ("value", Variable::Value),
    ("name", Variable::Name),
    ("fullName", Variable::FullName),
    ("typeName", Variable::TypeName),
    ("tags", Variable::Tags),
    ("message", Variable::Message),
    ("now", Variable::Now),
];

impl From<EvalError> for RuleError {
    fn from(error: EvalError) -> Self {
        error.into_message().into()
    }
}

/// `guard ; body`.
struct GuardedExpression {
    guard: Option<Node>,
    body: Node,
    is_condition: bool,
    dialect: Dialect,
    reads_full_name: bool,
}

impl GuardedExpression {
    fn compile_rule(rule: &Rule, schema: &SchemaView, variables: &[(&str, Variable)]) -> Result<Self, String> {
        let dialect =
            Dialect { mixes_number_types: matches!(schema, SchemaView::Json(_)), is_full_match: rule.is_full_match };
        let (guard, body) =
            split_guard(&rule.expr).filter(|_| !rule.ignores_guard_separator).unwrap_or(("", &rule.expr));
        let mut compiler = Compiler::new(dialect, variables);
        if let SchemaView::Typed(layout) = schema
            && layout.is_protobuf
        {
            compiler.protobuf_types = &layout.model.types;
        }
        Ok(Self {
            guard: (!guard.trim().is_empty()).then(|| compiler.compile_source(guard)).transpose()?,
            body: compiler.compile_source(body)?,
            is_condition: rule.is_condition,
            dialect,
            reads_full_name: compiler.used_variables.contains(&Variable::FullName),
        })
    }

    fn convert_number_reads(&mut self, graph: &Graph, message_schemas: &[NodeId]) {
        for node in self.guard.iter_mut().chain([&mut self.body]) {
            json_numbers::convert_number_reads(node, graph, message_schemas);
        }
    }

    /// Checks the condition, or returns the result of the transform. `None` leaves the message unchanged.
    #[inline]
    fn evaluate_expression<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
        has_guard: bool,
    ) -> Result<Option<Value<'a>>, RuleError> {
        if let Some(guard) = self.guard.as_ref().filter(|_| has_guard)
            && !evaluator.evaluate_condition(guard)?
        {
            return Ok(None);
        }
        if self.is_condition {
            return if evaluator.evaluate_condition(&self.body)? {
                Ok(None)
            } else {
                Err("the condition is false".into())
            };
        }
        match evaluator.evaluate_node(&self.body)? {
            Value::Null => Err("the transform returned null".into()),
            result => {
                charge_result(evaluator, &result)?;
                Ok(Some(result))
            }
        }
    }
}

/// Charges for copying `result` to the message. A computed container can refer to one large value many times.
fn charge_result<'a>(evaluator: &mut Evaluator<'a>, result: &Value<'a>) -> EvalResult<()> {
    evaluator.charge_cost(1)?;
    let mut indexes = 0..get_length(result).unwrap_or(0);
    match result {
        Value::String(text) => evaluator.charge_bytes(text.len()),
        Value::Bytes(bytes) => evaluator.charge_bytes(bytes.len()),
        Value::MapView(map, _) if evaluator.get_message().is_unset(*map) => Ok(()),
        _ => indexes.try_for_each(|index| {
            let is_list = matches!(result, Value::List(_) | Value::ListView(..));
            let child = if is_list { evaluator.get_item(result, index) } else { evaluator.get_entry(result, index).1 };
            charge_result(evaluator, &child)
        }),
    }
}

pub struct MessageRule(GuardedExpression);

impl MessageRule {
    pub fn compile_rule(rule: &Rule, schema: &SchemaView) -> Result<Self, String> {
        let mut expression = GuardedExpression::compile_rule(rule, schema, &MESSAGE_VARIABLES)?;
        if let SchemaView::Json(graph) = schema {
            expression.convert_number_reads(graph, &[Graph::ROOT]);
        }
        Ok(Self(expression))
    }

    /// Checks the condition, or returns the result of the transform.
    pub fn evaluate_rule<'a>(&'a self, message: &'a dyn MessageReader) -> Result<Option<Value<'a>>, RuleError> {
        let mut evaluator = Evaluator::new(Some(message), self.0.dialect);
        evaluator.bindings.message = Some(message.get_root());
        self.0.evaluate_expression(&mut evaluator, true)
    }

    pub fn apply_rule(&self, message: &dyn Message, edits: &mut Edits) -> Result<(), RuleError> {
        self.evaluate_rule(message)?.map_or(Ok(()), |result| message.stage_value(message.get_root(), &result, edits))
    }
}

pub struct FieldRule {
    expression: GuardedExpression,
    pub selector: FieldSelector,
    sites: Vec<FieldSite>,
    /// By site: the value of `tags`, and whether the guard has to run for each message.
    site_constants: Vec<(Value<'static>, bool)>,
    has_unsigned_type: bool,
}

impl FieldRule {
    /// A rule that `may_mask` values fails for a tagged value that it cannot transform.
    pub fn compile_rule(
        rule: &Rule,
        schema: &SchemaView,
        patterns: &TagPatterns,
        may_mask: bool,
    ) -> Result<Self, String> {
        let mut expression = GuardedExpression::compile_rule(rule, schema, &FIELD_VARIABLES)?;
        let mut site_constants = Vec::new();
        let mut filter_site = |site: &FieldSite| {
            let tags = Value::List(Rc::new(site.tags.iter().cloned().map(Value::from).collect()));
            let type_name = get_static_type_name(site);
            // A guard whose result needs neither the message nor the value is resolved here.
            let guard_result = expression.guard.as_ref().map_or(Some(true), |guard| {
                let mut evaluator = Evaluator::new(None, expression.dialect);
                let full_name = type_name.map(|_| site.full_name.as_str());
                evaluator.bindings =
                    Bindings { name: Some(&site.name), full_name, type_name, tags: Some(&tags), ..Bindings::default() };
                evaluator.evaluate_condition(guard).ok()
            });
            let is_selected = guard_result != Some(false)
                && !matches!(site.kind, SiteKind::Opaque(_))
                && (may_mask || site.get_unfollowed_reason().is_none());
            site_constants.extend(is_selected.then_some((tags, guard_result.is_none())));
            Ok(is_selected)
        };
        let request = SelectorRequest {
            tracks_full_names: expression.reads_full_name,
            ..SelectorRequest::new(&rule.tags, patterns)
        };
        let (selector, sites) = FieldSelector::compile_selector(schema, &request, &mut filter_site)?;
        if let SchemaView::Json(graph) = schema {
            let properties: FxHashSet<_> = sites.iter().filter_map(|site| site.subschema).collect();
            let has_site =
                |&object: &NodeId| graph[object].properties.iter().any(|property| properties.contains(&property.1));
            expression.convert_number_reads(graph, &(0..graph.nodes.len()).filter(has_site).collect::<Vec<_>>());
        }
        let has_unsigned_type = rule.has_unsigned_type || matches!(schema, SchemaView::Json(_));
        Ok(Self { expression, selector, sites, site_constants, has_unsigned_type })
    }

    pub fn apply_rule(
        &self,
        message: &dyn Message,
        selection: &mut Selection,
        edits: &mut Edits,
    ) -> Result<(), RuleError> {
        message.select_fields(&self.selector, selection);
        let mut evaluator = Evaluator::new(Some(message as &dyn MessageReader), self.expression.dialect);
        evaluator.has_unsigned_type = self.has_unsigned_type;
        for (index, field) in selection.fields.iter().enumerate() {
            let site = &self.sites[field.site_index as usize];
            if let Some(reason) = site.get_unfollowed_reason() {
                return Err(RuleError::from(reason).at_field(field.value));
            }
            let (tags, has_guard) = &self.site_constants[field.site_index as usize];
            let Some(type_name) =
                get_static_type_name(site).or_else(|| get_json_type_name(site, &message.read_value(field.value)))
            else {
                continue;
            };
            evaluator.bindings = Bindings {
                message: Some(field.parent),
                value: Some(field.value),
                name: Some(&site.name),
                full_name: Some(selection.full_names.get(index).unwrap_or(&site.full_name)),
                type_name: Some(type_name),
                tags: Some(tags),
            };
            self.expression
                .evaluate_expression(&mut evaluator, *has_guard)
                .and_then(|result| result.map_or(Ok(()), |result| message.stage_value(field.value, &result, edits)))
                .map_err(|error| error.at_field(field.value))?;
        }
        Ok(())
    }
}

fn get_static_type_name(site: &FieldSite) -> Option<&'static str> {
    if let SiteKind::Scalar(name) | SiteKind::ProtobufMapValue(name) = site.kind { Some(name) } else { None }
}

/// `None` for an object.
fn get_json_type_name(site: &FieldSite, value: &Value) -> Option<&'static str> {
    Some(match value {
        Value::String(_) => "STRING",
        Value::Bool(_) => "BOOLEAN",
        Value::Int(_) | Value::Uint(_) if site.kind != (SiteKind::Json { is_double: true }) => "INT",
        _ => value.as_double().map(|_| "DOUBLE")?,
    })
}
