//! Evaluates an expression that copies, renames, computes or removes named fields, without the JSONata interpreter. Most
//! migrations have that form, and the interpreter's function calls cost more than decoding a small message.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use indexmap::IndexMap;
use jsonata_core::ast::{AstNode, BinaryOp, PathStep};
use jsonata_core::functions::numeric;
use jsonata_core::value::{JMap, JValue};

/// A projection has no timeout. Its work is bounded by these limits, and by copying its context only once.
const MAX_SOURCE_BYTES: usize = 4096;
const MAX_DEPTH: u32 = 32;
const MAX_CONCATENATED_BYTES: usize = 1024;

/// The operators that [`apply_operator`] implements.
const OPERATORS: [BinaryOp; 11] = {
    use BinaryOp::*;
    [
        Concatenate,
        Add,
        Subtract,
        Multiply,
        Divide,
        Equal,
        NotEqual,
        LessThan,
        LessThanOrEqual,
        GreaterThan,
        GreaterThanOrEqual,
    ]
};

type Object = IndexMap<String, JValue>;

/// An expression whose context and result are objects.
pub enum Projection {
    /// `$`
    Context,
    /// `{'name': source}`
    Construct(Vec<(String, Source)>),
    /// `$merge([first, second])`
    Merge(Vec<Projection>),
    /// `$sift(input, function($v, $k) { predicate })`
    Sift(Box<Projection>, KeyFilter),
    /// `input ~> |location|update, deleted_keys|`. An empty location is `$`.
    Transform { input: Box<Projection>, location: Vec<String>, update: Box<Update> },
}

pub struct Update {
    fields: Vec<(String, Source)>,
    deleted_keys: Vec<String>,
}

pub enum Source {
    Literal(JValue),
    Path(Vec<String>),
    Object(Projection),
    /// `name.{...}`, or `[name.{...}]` if `is_array`.
    Items {
        name: String,
        item: Projection,
        is_array: bool,
    },
    /// `condition ? first : second`
    Conditional(Box<[Source; 3]>),
    /// `$uppercase(operand)` or `$lowercase(operand)`.
    ConvertCase(fn(&str) -> String, Box<Source>),
    /// Arithmetic, comparison or concatenation.
    Binary(BinaryOp, Box<[Source; 2]>),
    /// `$round(operand)`, or `$round(operand, precision)`.
    Round(Box<Source>, Option<i32>),
}

/// Accepts only the `keys` if `is_inclusive`, and otherwise all other keys.
pub struct KeyFilter {
    keys: Vec<String>,
    is_inclusive: bool,
}

impl Projection {
    /// `None` if `expression`, which was parsed from `source`, needs the interpreter.
    pub fn compile_expression(source: &str, expression: &AstNode) -> Option<Self> {
        if source.len() > MAX_SOURCE_BYTES { None } else { compile_projection(expression, 0) }
    }

    /// `None` if JSONata's rules for sequences and undefined values apply, which are left to the interpreter. The objects
    /// of an owned `context` are updated in place.
    pub fn project_object(&self, context: Cow<Object>) -> Option<Object> {
        match self {
            Self::Context => Some(context.into_owned()),
            Self::Construct(fields) => {
                let mut object = Object::with_capacity(fields.len());
                for (key, source) in fields {
                    if let Some(value) = source.compute_value(&context)? {
                        object.insert(key.clone(), value);
                    }
                }
                Some(object)
            }
            Self::Merge(inputs) => {
                let (first, others) = inputs.split_first()?;
                let mut object = first.project_object(Cow::Borrowed(&context))?;
                for other in others {
                    object.extend(other.project_object(Cow::Borrowed(&context))?);
                }
                Some(object)
            }
            Self::Sift(input, filter) => {
                let mut object = input.project_object(context)?;
                object.retain(|key, _| filter.keys.contains(key) == filter.is_inclusive);
                (!object.is_empty()).then_some(object)
            }
            Self::Transform { input, location, update } => {
                let mut object = input.project_object(context)?;
                update.update_objects(&mut object, location, &mut Vec::new()).map(|()| object)
            }
        }
    }
}

impl Update {
    /// Updates the objects at `location` in `object`. `values` is an empty buffer.
    fn update_objects(&self, object: &mut Object, location: &[String], values: &mut Vec<Option<JValue>>) -> Option<()> {
        let Some((name, location)) = location.split_first() else {
            for (_, source) in &self.fields {
                values.push(source.compute_value(object)?);
            }
            for key in &self.deleted_keys {
                if let Some(index) = find_key(object, key) {
                    object.shift_remove_index(index);
                }
            }
            for ((key, _), value) in self.fields.iter().zip(values.drain(..)) {
                if let Some(value) = value.filter(|_| !self.deleted_keys.contains(key)) {
                    object.insert(key.clone(), value);
                }
            }
            return Some(());
        };
        let targets = match object.get_mut(name) {
            Some(array @ JValue::Array(_)) => array.as_array_mut()?.as_mut_slice(),
            other => other.map(std::slice::from_mut).unwrap_or_default(),
        };
        targets.iter_mut().try_for_each(|target| match target {
            JValue::Object(child) => self.update_objects(Rc::<JMap>::make_mut(child), location, values),
            JValue::Array(_) => None,
            _ => Some(()),
        })
    }
}

impl Source {
    /// `Some(None)` is JSONata's undefined. `None` leaves the expression to the interpreter.
    fn compute_value(&self, context: &Object) -> Option<Option<JValue>> {
        Some(Some(match self {
            Self::Literal(value) => value.clone(),
            Self::Path(names) => return resolve_path(context, names).map(Option::<&JValue>::cloned),
            Self::Object(projection) => JValue::object(projection.project_object(Cow::Borrowed(context))?),
            Self::Items { name, item, is_array } => {
                let items = context.get(name)?.as_array().filter(|items| *is_array || items.len() > 1)?;
                let items = items
                    .iter()
                    .map(|input| item.project_object(Cow::Borrowed(input.as_object()?)).map(JValue::object));
                JValue::array(items.collect::<Option<_>>()?)
            }
            Self::Conditional(operands) => {
                let JValue::Bool(condition) = operands[0].compute_value(context)?? else { return None };
                return operands[if condition { 1 } else { 2 }].compute_value(context);
            }
            Self::ConvertCase(convert, operand) => JValue::string(convert(operand.compute_value(context)??.as_str()?)),
            Self::Binary(operator, operands) => {
                apply_operator(*operator, &operands[0].compute_value(context)??, &operands[1].compute_value(context)??)?
            }
            Self::Round(operand, precision) => {
                let JValue::Number(number) = operand.compute_value(context)?? else { return None };
                numeric::round(Some(number).filter(|number| number.is_finite())?, *precision).ok()?
            }
        }))
    }
}

fn apply_operator(operator: BinaryOp, left: &JValue, right: &JValue) -> Option<JValue> {
    let number = match (operator, left, right) {
        (BinaryOp::Concatenate, JValue::String(left), JValue::String(right)) => {
            let is_short = left.len() + right.len() <= MAX_CONCATENATED_BYTES;
            return is_short.then(|| JValue::string([&**left, &**right].concat()));
        }
        (BinaryOp::Add, JValue::Number(left), JValue::Number(right)) => left + right,
        (BinaryOp::Subtract, JValue::Number(left), JValue::Number(right)) => left - right,
        (BinaryOp::Multiply, JValue::Number(left), JValue::Number(right)) => left * right,
        (BinaryOp::Divide, JValue::Number(left), JValue::Number(right)) if right.is_finite() => left / right,
        _ => return compare_operands(operator, left, right).map(JValue::Bool),
    };
    number.is_finite().then_some(JValue::Number(number))
}

fn compare_operands(operator: BinaryOp, left: &JValue, right: &JValue) -> Option<bool> {
    let is_equality = matches!(operator, BinaryOp::Equal | BinaryOp::NotEqual);
    let ordering = match (left, right) {
        (JValue::Number(left), JValue::Number(right)) => left.partial_cmp(right)?,
        (JValue::String(left), JValue::String(right)) if is_equality => left.cmp(right),
        _ => return None,
    };
    test_ordering(operator, ordering)
}

/// `None` if `operator` is not a comparison.
pub fn test_ordering(operator: BinaryOp, ordering: Ordering) -> Option<bool> {
    Some(match operator {
        BinaryOp::Equal => ordering.is_eq(),
        BinaryOp::NotEqual => ordering.is_ne(),
        BinaryOp::LessThan => ordering.is_lt(),
        BinaryOp::LessThanOrEqual => ordering.is_le(),
        BinaryOp::GreaterThan => ordering.is_gt(),
        BinaryOp::GreaterThanOrEqual => ordering.is_ge(),
        _ => return None,
    })
}

/// In a small object, comparing the keys is faster than hashing one.
fn find_key(object: &Object, name: &str) -> Option<usize> {
    const MAX_SCANNED_KEY_COUNT: usize = 16;
    if object.len() <= MAX_SCANNED_KEY_COUNT {
        object.keys().position(|key| key == name)
    } else {
        object.get_index_of(name)
    }
}

/// `Some(None)` if a field is missing, and `None` if the path has a step that is not an object, or ends at an array.
fn resolve_path<'a>(object: &'a Object, names: &[String]) -> Option<Option<&'a JValue>> {
    let (name, other_names) = names.split_first()?;
    match find_key(object, name).map(|index| &object[index]) {
        None => Some(None),
        Some(JValue::Array(_) | JValue::Undefined) => None,
        Some(value) if other_names.is_empty() => Some(Some(value)),
        Some(value) => resolve_path(value.as_object()?, other_names),
    }
}

fn compile_projection(node: &AstNode, depth: u32) -> Option<Projection> {
    let compile_child = |child: &AstNode| compile_projection(child, depth + 1);
    Some(match node {
        _ if depth >= MAX_DEPTH => return None,
        _ if is_variable(node, "") => Projection::Context,
        AstNode::Block(nodes) if let [inner] = nodes.as_slice() => compile_child(inner)?,
        AstNode::Object(pairs) => {
            let mut fields: Vec<(String, Source)> = Vec::new();
            for (key, value) in pairs {
                // A repeated key is an error, which the interpreter reports.
                let key = parse_string(key).filter(|key| fields.iter().all(|field| field.0 != *key))?;
                fields.push((key, compile_source(value, depth + 1)?));
            }
            Projection::Construct(fields)
        }
        AstNode::Function { name, args, is_builtin: true } => match (name.as_str(), args.as_slice()) {
            ("merge", [AstNode::Array(inputs)])
                if inputs.iter().filter(|input| !matches!(input, AstNode::Object(_))).count() <= 1 =>
            {
                Projection::Merge(inputs.iter().map(compile_child).collect::<Option<_>>()?)
            }
            ("sift", [input, AstNode::Lambda { params, body, signature: None, .. }])
                if let [value, key] = params.as_slice()
                    && value != key
                    && params.iter().all(|parameter| parameter != "not") =>
            {
                Projection::Sift(Box::new(compile_child(input)?), compile_key_filter(body, key, depth + 1)?)
            }
            _ => return None,
        },
        AstNode::Binary { op: BinaryOp::ChainPipe, lhs, rhs }
            if let AstNode::Transform { location, update, delete } = &**rhs
                && let Some(Projection::Construct(fields)) = compile_child(update) =>
        {
            let deleted_keys = delete.as_deref().map_or(Some(Vec::new()), parse_strings)?;
            Projection::Transform {
                input: Box::new(compile_child(lhs)?),
                location: if is_variable(location, "") { Vec::new() } else { parse_path(location)? },
                update: Box::new(Update { fields, deleted_keys }),
            }
        }
        _ => return None,
    })
}

fn compile_source(node: &AstNode, depth: u32) -> Option<Source> {
    let compile_child = |child: &AstNode| compile_source(child, depth + 1);
    Some(match node {
        _ if depth >= MAX_DEPTH => return None,
        AstNode::String(text) => Source::Literal(JValue::string(text.as_str())),
        AstNode::Number(number) => Source::Literal(JValue::Number(*number)),
        AstNode::Boolean(flag) => Source::Literal(JValue::Bool(*flag)),
        AstNode::Null => Source::Literal(JValue::Null),
        AstNode::Path { steps }
            if let [list, item] = steps.as_slice()
                && matches!(item.node, AstNode::Object(_))
                && *item == PathStep::new(item.node.clone()) =>
        {
            let item = compile_projection(&item.node, depth + 1)?;
            Source::Items { name: parse_field_name(list)?, item, is_array: false }
        }
        AstNode::Path { .. } => Source::Path(parse_path(node)?),
        AstNode::Array(nodes)
            if let [inner] = nodes.as_slice()
                && let Some(Source::Items { name, item, is_array: false }) = compile_child(inner) =>
        {
            Source::Items { name, item, is_array: true }
        }
        AstNode::Block(nodes) if let [inner] = nodes.as_slice() => compile_child(inner)?,
        AstNode::Conditional { condition, then_branch, else_branch: Some(else_branch) } => {
            Source::Conditional(Box::new([
                compile_child(condition)?,
                compile_child(then_branch)?,
                compile_child(else_branch)?,
            ]))
        }
        AstNode::Function { name, args, is_builtin: true }
            if let ("uppercase" | "lowercase", [operand]) = (name.as_str(), args.as_slice()) =>
        {
            let convert = if name == "uppercase" { str::to_uppercase } else { str::to_lowercase };
            Source::ConvertCase(convert, Box::new(compile_child(operand)?))
        }
        AstNode::Binary { op, lhs, rhs } if OPERATORS.contains(op) => {
            Source::Binary(*op, Box::new([compile_child(lhs)?, compile_child(rhs)?]))
        }
        AstNode::Function { name, args, is_builtin: true } if name == "round" => match args.as_slice() {
            [operand] => Source::Round(Box::new(compile_child(operand)?), None),
            [operand, AstNode::Number(digits)] => {
                Source::Round(Box::new(compile_child(operand)?), Some(*digits as i32))
            }
            _ => return None,
        },
        AstNode::Object(_) => Source::Object(compile_projection(node, depth)?),
        _ => return None,
    })
}

/// Compiles a predicate that only compares the variable `key` with string literals.
fn compile_key_filter(node: &AstNode, key: &str, depth: u32) -> Option<KeyFilter> {
    let compile_child = |child: &AstNode| compile_key_filter(child, key, depth + 1);
    match node {
        _ if depth == MAX_DEPTH => None,
        AstNode::Block(nodes) if let [inner] = nodes.as_slice() => compile_child(inner),
        // The parser wraps a tail call in a function without parameters.
        AstNode::Lambda { body, thunk: true, .. } => compile_child(body),
        AstNode::Function { name, args, is_builtin: true }
            if name == "not"
                && let [operand] = args.as_slice() =>
        {
            compile_child(operand).map(|filter| KeyFilter { is_inclusive: !filter.is_inclusive, ..filter })
        }
        AstNode::Binary { op: op @ (BinaryOp::And | BinaryOp::Or), lhs, rhs } => {
            let (left, right, is_inclusive) = (compile_child(lhs)?, compile_child(rhs)?, matches!(op, BinaryOp::Or));
            (left.is_inclusive == is_inclusive && right.is_inclusive == is_inclusive)
                .then(|| KeyFilter { keys: [left.keys, right.keys].concat(), is_inclusive })
        }
        AstNode::Binary { op, lhs, rhs } if is_variable(lhs, key) => match op {
            BinaryOp::Equal => Some(KeyFilter { keys: vec![parse_string(rhs)?], is_inclusive: true }),
            BinaryOp::NotEqual => Some(KeyFilter { keys: vec![parse_string(rhs)?], is_inclusive: false }),
            BinaryOp::In => Some(KeyFilter { keys: parse_strings(rhs)?, is_inclusive: true }),
            _ => None,
        },
        _ => None,
    }
}

fn is_variable(node: &AstNode, name: &str) -> bool {
    matches!(node, AstNode::Variable(variable) if variable == name)
}

fn parse_string(node: &AstNode) -> Option<String> {
    if let AstNode::String(text) = node { Some(text.clone()) } else { None }
}

/// The strings of an array of literals, or of one literal.
fn parse_strings(node: &AstNode) -> Option<Vec<String>> {
    let nodes = if let AstNode::Array(nodes) = node { nodes.as_slice() } else { std::slice::from_ref(node) };
    nodes.iter().map(parse_string).collect()
}

/// `None` unless `node` is a path of field names, with or without a leading `$`.
fn parse_path(node: &AstNode) -> Option<Vec<String>> {
    let AstNode::Path { steps } = node else { return None };
    let steps = steps.strip_prefix(&[PathStep::new(AstNode::Variable(String::new()))]).unwrap_or(steps);
    steps.iter().map(parse_field_name).collect()
}

/// `None` unless `step` is a field name without a filter or a binding.
fn parse_field_name(step: &PathStep) -> Option<String> {
    let AstNode::Name(name) = &step.node else { return None };
    (*step == PathStep::new(step.node.clone())).then(|| name.clone())
}
