//! Rewrites the transforms, regular expressions and function calls that the library evaluates incorrectly or without a limit.

use std::sync::LazyLock;

use jsonata_core::ast::{AstNode, BinaryOp, Stage};
use jsonata_core::evaluator::{Evaluator, EvaluatorError};
use jsonata_core::value::JValue;
use regex::Regex;
use rustc_hash::FxHashSet;

use super::MAX_SEQUENCE_LENGTH;
use super::transform::{self, create_error, instantiate_template, visit_nodes};
use crate::pattern::{Whitespace, translate_pattern};

/// The adapter of the context that stands for the omitted first argument of `$fromMillis`.
const CONTEXT_ADAPTER: &str = "__adaptTimeContext";
/// By name: the function that replaces a reference to a built-in one, so that each call of the latter is direct.
/// A signature inserts the context in place of an omitted first argument.
const WRAPPERS: [(&str, &str); 3] = [
    ("pad", "function($__0, $__1, $__2)<s-ns?:s> { $pad($__0, $__1, $__2) }"),
    ("fromMillis", "function($__0, $__1, $__2)<n-s?s?:s> { $fromMillis($__0, $__1, $__2) }"),
    ("now", "function($__0, $__1) { $now($__0, $__1) }"),
];
/// Replaces a reference to `$eval`, so that its text passes through [`check_eval_text`].
const EVAL_WRAPPER: &str = "function($__text, $__context) { $eval($__text, $exists($__context) ? $__context : $) }";
/// The time zone markers of a picture that show minutes only if there are any, such as `[Z0]`.
static SHORT_ZONE_MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[([Zz][0-9]{1,2})(t?)\]").expect("a valid pattern"));

type Result<T, E = EvaluatorError> = std::result::Result<T, E>;

/// Returns `expression` with a function in place of each transform, with translated regular expressions, and with the
/// [adapters](find_argument_adapter) of function arguments. `None` if `expression` has none of those.
pub fn rewrite_expression(expression: &AstNode) -> Result<Option<AstNode>, String> {
    let (mut expression, mut uses_eval) = (expression.clone(), false);
    let mut bound_names = list_bound_names(&mut expression)?;
    visit_nodes(&mut expression, 0, &mut |node| {
        uses_eval |= is_eval(node);
        if matches!(node, AstNode::Variable(name) if name == "eval" && !bound_names.contains(name)) {
            *node = parse_template(EVAL_WRAPPER);
        }
        Ok(())
    })?;
    if !uses_eval {
        return Ok(rewrite_nodes(&mut expression, &bound_names)?.then_some(expression));
    }
    // The text of `$eval` is parsed during the evaluation, and cannot be rewritten. It sees the caller's variables.
    let mut statements = create_wrapper_bindings()?;
    bound_names.extend(WRAPPERS.map(|(name, _)| name.to_owned()));
    rewrite_nodes(&mut expression, &bound_names)?;
    statements.push(expression);
    Ok(Some(AstNode::Block(statements)))
}

fn is_eval(node: &AstNode) -> bool {
    matches!(node, AstNode::Variable(name) | AstNode::Function { name, .. } if name == "eval")
}

/// Fails for an argument of `$eval` that needs a rewrite, because the library would give a wrong result.
fn check_eval_text(arguments: &[JValue]) -> Result<JValue> {
    let argument = arguments.first().cloned().unwrap_or(JValue::Undefined);
    if let Some(mut expression) = argument.as_str().and_then(|text| jsonata_core::parser::parse(text).ok()) {
        let mut check_node = |node: &mut AstNode| {
            let needs_rewrite = match &*node {
                AstNode::Regex { pattern, .. } => translate_pattern(pattern, Whitespace::Unicode) != *pattern,
                node => matches!(node, AstNode::Transform { .. }) || is_eval(node),
            };
            if needs_rewrite { Err(String::new()) } else { Ok(()) }
        };
        visit_nodes(&mut expression, 0, &mut check_node).map_err(|_| create_error("D3121"))?;
    }
    Ok(argument)
}

/// Returns the statements that hide each of the [`WRAPPERS`]' functions behind a variable that holds its wrapper.
fn create_wrapper_bindings() -> Result<Vec<AstNode>, String> {
    let mut statements = Vec::new();
    for (name, wrapper) in WRAPPERS {
        let mut function = parse_template(wrapper);
        rewrite_nodes(&mut function, &FxHashSet::default())?;
        visit_nodes(&mut function, 0, &mut |node| {
            if let AstNode::Function { name, .. } = node
                && WRAPPERS.iter().any(|it| it.0 == name)
            {
                name.insert_str(0, "__builtin_");
            }
            Ok(())
        })?;
        statements.push(parse_template(&format!("$__builtin_{name} := ${name}")));
        let variable = Box::new(AstNode::Variable(name.into()));
        statements.push(AstNode::Binary { op: BinaryOp::ColonEqual, lhs: variable, rhs: Box::new(function) });
    }
    Ok(statements)
}

fn parse_template(template: &str) -> AstNode {
    jsonata_core::parser::parse(template).expect("a valid template")
}

/// Returns whether `expression` has changed. The variables in `bound_names` hide built-in functions.
fn rewrite_nodes(expression: &mut AstNode, bound_names: &FxHashSet<String>) -> Result<bool, String> {
    let mut is_changed = false;
    let find_adapter = |name: &str| find_argument_adapter(name).filter(|_| !bound_names.contains(name));
    wrap_indirect_calls(expression, bound_names)?;
    visit_nodes(expression, 0, &mut |node| {
        // The library's `$now` takes no picture and no time zone.
        if let AstNode::Function { name, args, .. } = node
            && name == "now"
            && !args.is_empty()
            && !bound_names.contains("now")
        {
            *name = "fromMillis".into();
            args.insert(0, create_call("millis", Vec::new()));
        }
        if let AstNode::Transform { location, update, delete } = node {
            *node = instantiate_template(location, update, delete.as_deref().unwrap_or(&AstNode::Undefined))?;
            is_changed = true;
        } else if let AstNode::Regex { pattern, .. } = node {
            let translated = translate_pattern(pattern, Whitespace::Unicode);
            Regex::new(&translated).map_err(|error| format!("unsupported regular expression /{pattern}/: {error}"))?;
            is_changed |= translated != *pattern;
            *pattern = translated;
        } else if let AstNode::Function { name, args, .. } = node
            && let Some(adapter) = find_adapter(name)
        {
            let is_time = name == "fromMillis";
            let uses_context = is_time && matches!(args.first(), None | Some(AstNode::String(_)));
            if is_time
                && let [.., picture, zone] = args.as_mut_slice()
                && (matches!(picture, AstNode::String(text) if SHORT_ZONE_MARKER.is_match(text))
                    || matches!(picture, AstNode::Variable(_)))
            {
                *picture = create_call("__adaptPicture", vec![picture.clone(), zone.clone()]);
            }
            args.iter_mut().for_each(|argument| wrap_in_call(argument, adapter));
            if uses_context {
                args.insert(0, create_call(CONTEXT_ADAPTER, vec![AstNode::Variable(String::new())]));
            }
            is_changed = true;
        } else if let AstNode::Binary { op: BinaryOp::ChainPipe, lhs, rhs } = node
            && let AstNode::Function { name, args, .. } = &mut **rhs
            && let Some(adapter) = find_adapter(name)
        {
            wrap_in_call(lhs, adapter);
            // Here the first argument is `lhs`, and not the context.
            args.retain(|argument| !matches!(argument, AstNode::Function { name, .. } if name == CONTEXT_ADAPTER));
            is_changed = true;
        }
        Ok(())
    })?;
    Ok(is_changed)
}

/// Returns the names of the variables and parameters of `expression`, which hide the built-in functions of those names.
fn list_bound_names(expression: &mut AstNode) -> Result<FxHashSet<String>, String> {
    let mut names = FxHashSet::default();
    visit_nodes(expression, 0, &mut |node| {
        match node {
            AstNode::Path { steps } => {
                for step in steps {
                    let positions =
                        step.stages.iter().filter_map(|it| if let Stage::Index(name) = it { Some(name) } else { None });
                    names.extend(positions.chain(&step.focus).chain(&step.index_var).cloned());
                }
            }
            AstNode::Lambda { params, .. } => names.extend(params.iter().cloned()),
            AstNode::Binary { op: BinaryOp::ColonEqual, lhs, .. } if let AstNode::Variable(name) = &**lhs => {
                names.insert(name.clone());
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(names)
}

/// Replaces each reference to one of the [`WRAPPERS`]' functions, and each partial application of one, with a function
/// that calls it directly.
fn wrap_indirect_calls(expression: &mut AstNode, bound_names: &FxHashSet<String>) -> Result<(), String> {
    let find_wrapper = |name: &str| WRAPPERS.iter().find(|it| it.0 == name && !bound_names.contains(name));
    visit_nodes(expression, 0, &mut |node| {
        match node {
            AstNode::Variable(name) if let Some((_, wrapper)) = find_wrapper(name) => {
                *node = parse_template(wrapper);
            }
            AstNode::Function { name, args, .. }
                if args.contains(&AstNode::Placeholder) && find_wrapper(name).is_some() =>
            {
                let mut params = Vec::new();
                for (index, argument) in args.iter_mut().filter(|it| **it == AstNode::Placeholder).enumerate() {
                    params.push(format!("__{index}"));
                    *argument = AstNode::Variable(params[index].clone());
                }
                let body = Box::new(std::mem::replace(node, AstNode::Null));
                *node = AstNode::Lambda { params, body, signature: None, thunk: false };
            }
            // The library compiles a signature in each call, and a chain never omits the first argument.
            AstNode::Binary { op: BinaryOp::ChainPipe, rhs, .. } => {
                if let AstNode::Lambda { params, signature, .. } = &mut **rhs
                    && params.first().is_some_and(|name| name == "__0")
                {
                    *signature = None;
                }
            }
            _ => {}
        }
        Ok(())
    })
}

/// The host function through which each argument of the built-in `function_name` passes.
fn find_argument_adapter(function_name: &str) -> Option<&'static str> {
    match function_name {
        // The result of `$pad` is allocated at once.
        "pad" => Some("__limitWidth"),
        "fromMillis" => Some("__adaptTimeArgument"),
        "eval" => Some("__checkEvalText"),
        _ => None,
    }
}

fn wrap_in_call(node: &mut AstNode, function_name: &str) {
    *node = create_call(function_name, vec![std::mem::replace(node, AstNode::Null)]);
}

fn create_call(function_name: &str, args: Vec<AstNode>) -> AstNode {
    AstNode::Function { name: function_name.into(), args, is_builtin: true }
}

/// Returns the offset of `zone` as its digits, if it is negative and not a whole number of hours.
fn parse_negative_partial_zone(zone: &str) -> Option<i32> {
    zone.parse().ok().filter(|offset| (-2359..=-101).contains(offset) && offset % 100 != 0)
}

/// The arguments are a picture and a time zone. For `[Z0]`, the library prints the zone -0330 as `-3:-30`.
fn adapt_picture(arguments: &[JValue]) -> Result<JValue> {
    Ok(match arguments {
        [JValue::String(picture), JValue::String(zone)] if parse_negative_partial_zone(zone).is_some() => {
            JValue::string(SHORT_ZONE_MARKER.replace_all(picture, "[${1}:00${2}]"))
        }
        _ => arguments.first().cloned().unwrap_or(JValue::Undefined),
    })
}

/// The library refuses a fraction of a millisecond, which the reference implementation truncates. It also rounds the
/// hours of a time zone down, so that it reads `-0330` as -04:30 and needs `-0230` for -03:30.
fn adapt_time_argument(arguments: &[JValue]) -> Result<JValue> {
    Ok(match arguments.first() {
        Some(JValue::Number(milliseconds)) => JValue::Number(milliseconds.trunc()),
        Some(JValue::String(zone)) if let Some(offset) = parse_negative_partial_zone(zone) => {
            JValue::string((offset + 100).to_string())
        }
        argument => argument.cloned().unwrap_or(JValue::Undefined),
    })
}

/// Registers the functions that the result of [`rewrite_expression`] calls.
pub fn register_functions(evaluator: &mut Evaluator) -> Result<()> {
    evaluator.register_fn("__limitWidth", |arguments: &[JValue]| match arguments.first() {
        Some(JValue::Number(width)) if width.abs() > MAX_SEQUENCE_LENGTH as f64 => Err(create_error("D2015")),
        argument => Ok(argument.cloned().unwrap_or(JValue::Undefined)),
    })?;
    evaluator.register_fn("__adaptTimeArgument", adapt_time_argument)?;
    evaluator.register_fn(CONTEXT_ADAPTER, adapt_time_argument)?;
    evaluator.register_fn("__adaptPicture", adapt_picture)?;
    evaluator.register_fn("__checkEvalText", check_eval_text)?;
    transform::register_functions(evaluator)
}
