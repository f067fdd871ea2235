//! Replaces the library's transform operator, `|location|update, deletions|`. The library finds the located objects by
//! comparing values, which takes quadratic time and also changes every other object that equals a located one.

use std::rc::Rc;

use jsonata_core::ast::{AstNode, Stage};
use jsonata_core::evaluator::{Evaluator, EvaluatorError};
use jsonata_core::value::{JMap, JValue};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_RESULT_DEPTH, MAX_STACK_DEPTH, memory_limit};

/// A transform as a function. The variables in upper case stand for its operands.
const TEMPLATE: &str = "function($__input) {(
    $__copy := $__copyDocument($__input);
    $__replaceObjects($__copy, [$MATCHES][$type($) = 'object'].(
        $__updated := $__updateObject($, $UPDATE);
        $__createReplacement($, $__updated, $__updated.($DELETIONS))
    ))
)}";

type Result<T, E = EvaluatorError> = std::result::Result<T, E>;

/// Returns the function that replaces the transform with these operands.
pub fn instantiate_template(location: &AstNode, update: &AstNode, deletions: &AstNode) -> Result<AstNode, String> {
    let mut location = location.clone();
    // In `$[0]`, the context is the whole input, even if that is an array.
    let matches = if let AstNode::Path { steps } = &mut location
        && let Some(AstNode::Variable(name)) = steps.first_mut().map(|step| &mut step.node)
        && name.is_empty()
    {
        *name = "__copy".into();
        "$LOCATION"
    } else {
        "$__copy.($LOCATION)"
    };
    let mut function = jsonata_core::parser::parse(&TEMPLATE.replace("$MATCHES", matches)).expect("a valid template");
    visit_nodes(&mut function, 0, &mut |node| {
        if let AstNode::Variable(name) = node {
            match name.as_str() {
                "LOCATION" => *node = location.clone(),
                "UPDATE" => *node = update.clone(),
                "DELETIONS" => *node = deletions.clone(),
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok(function)
}

/// Calls `visit` for each descendant of `node`, and then for `node`.
pub fn visit_nodes(
    node: &mut AstNode,
    depth: usize,
    visit: &mut dyn FnMut(&mut AstNode) -> Result<(), String>,
) -> Result<(), String> {
    if depth > MAX_STACK_DEPTH {
        return Err(format!("the expression is nested deeper than {MAX_STACK_DEPTH} levels"));
    }
    let children: Vec<&mut AstNode> = match node {
        AstNode::Path { steps } => (steps.iter_mut())
            .flat_map(|step| {
                let filters = (step.stages.iter_mut())
                    .filter_map(|stage| if let Stage::Filter(filter) = stage { Some(&mut **filter) } else { None });
                [&mut step.node].into_iter().chain(filters)
            })
            .collect(),
        AstNode::Binary { lhs, rhs, .. } => vec![lhs, rhs],
        AstNode::Unary { operand: child, .. }
        | AstNode::FunctionApplication(child)
        | AstNode::Lambda { body: child, .. } => vec![child],
        AstNode::Function { args: nodes, .. }
        | AstNode::Array(nodes)
        | AstNode::ArrayGroup(nodes)
        | AstNode::Block(nodes) => nodes.iter_mut().collect(),
        AstNode::Call { procedure, args } => args.iter_mut().chain([&mut **procedure]).collect(),
        AstNode::Object(pairs) => pairs.iter_mut().flat_map(|(key, value)| [key, value]).collect(),
        AstNode::ObjectTransform { input, pattern } => {
            pattern.iter_mut().flat_map(|(key, value)| [key, value]).chain([&mut **input]).collect()
        }
        AstNode::Sort { input, terms } => terms.iter_mut().map(|term| &mut term.0).chain([&mut **input]).collect(),
        AstNode::Conditional { condition: first, then_branch: second, else_branch: third }
        | AstNode::Transform { location: first, update: second, delete: third } => {
            [first, second].into_iter().chain(third).map(|child| &mut **child).collect()
        }
        _ => Vec::new(),
    };
    children.into_iter().try_for_each(|child| visit_nodes(child, depth + 1, visit))?;
    visit(node)
}

/// Registers the functions that [`TEMPLATE`] calls.
pub fn register_functions(evaluator: &mut Evaluator) -> Result<()> {
    evaluator.register_fn("__copyDocument", |arguments: &[JValue]| match arguments {
        [input @ (JValue::Object(_) | JValue::Array(_) | JValue::Undefined)] => copy_document(input, 0),
        _ => Err(create_error("T0410")),
    })?;
    evaluator.register_fn("__updateObject", update_object)?;
    evaluator.register_fn("__createReplacement", create_replacement)?;
    evaluator.register_fn("__replaceObjects", replace_objects)
}

/// `code` is that of the same error in the reference implementation.
pub fn create_error(code: &str) -> EvaluatorError {
    EvaluatorError::EvaluationError(format!("{code}: an operand is invalid"))
}

/// Returns a copy of the container `value`, in which `convert` has replaced each child.
fn map_children(value: &JValue, depth: u32, mut convert: impl FnMut(&JValue) -> Result<JValue>) -> Result<JValue> {
    if depth > MAX_RESULT_DEPTH || memory_limit::is_exceeded() {
        return Err(create_error("D1011"));
    }
    Ok(match value {
        JValue::Array(items) => JValue::array(items.iter().map(convert).collect::<Result<_>>()?),
        JValue::Object(object) => {
            let mut copy = JMap::clone(object);
            copy.values_mut().try_for_each(|child| convert(child).map(|converted| *child = converted))?;
            JValue::Object(Rc::new(copy))
        }
        scalar => scalar.clone(),
    })
}

/// In the copy, each object has an address of its own.
fn copy_document(value: &JValue, depth: u32) -> Result<JValue> {
    map_children(value, depth, |child| copy_document(child, depth + 1))
}

fn update_object(arguments: &[JValue]) -> Result<JValue> {
    match arguments {
        [target, JValue::Undefined] => Ok(target.clone()),
        [JValue::Object(target), JValue::Object(update)] => {
            let mut updated = JMap::clone(target);
            updated.extend(update.iter().map(|(key, value)| (key.clone(), value.clone())));
            Ok(JValue::Object(Rc::new(updated)))
        }
        _ => Err(create_error("T2011")),
    }
}

/// Returns an object whose two values are the located object and its replacement. A path would flatten an array.
fn create_replacement(arguments: &[JValue]) -> Result<JValue> {
    let [target, JValue::Object(updated), deletions] = arguments else { return Err(create_error("T2011")) };
    let mut replacement = JMap::clone(updated);
    for key in list_items(deletions) {
        replacement.shift_remove(key.as_str().ok_or_else(|| create_error("T2012"))?);
    }
    let pair = [("target".into(), target.clone()), ("replacement".into(), JValue::Object(Rc::new(replacement)))];
    Ok(JValue::object(pair.into()))
}

pub fn list_items(sequence: &JValue) -> &[JValue] {
    match sequence {
        JValue::Undefined => &[],
        JValue::Array(items) => items,
        item => std::slice::from_ref(item),
    }
}

fn replace_objects(arguments: &[JValue]) -> Result<JValue> {
    let [document, pairs] = arguments else { return Err(create_error("T0410")) };
    let mut replacer = Replacer::default();
    for pair in list_items(pairs).iter().filter_map(JValue::as_object) {
        if let JValue::Object(target) = &pair[0] {
            replacer.replacements.insert(Rc::as_ptr(target), &pair[1]);
        }
    }
    replacer.replace_value(document, 0)
}

#[derive(Default)]
struct Replacer<'a> {
    /// By the address of the located object.
    replacements: FxHashMap<*const JMap, &'a JValue>,
    /// The located objects that enclose the current value. An update may contain the object that it updates.
    ancestors: FxHashSet<*const JMap>,
}

impl Replacer<'_> {
    fn replace_value(&mut self, value: &JValue, depth: u32) -> Result<JValue> {
        if let JValue::Object(object) = value
            && let Some(&replacement) = self.replacements.get(&Rc::as_ptr(object))
            && self.ancestors.insert(Rc::as_ptr(object))
        {
            let replaced = map_children(replacement, depth, |child| self.replace_value(child, depth + 1));
            self.ancestors.remove(&Rc::as_ptr(object));
            return replaced;
        }
        map_children(value, depth, |child| self.replace_value(child, depth + 1))
    }
}
