//! Rewrites an expression so that its operators and functions call [`super::exact_integers`] for an integer that is a
//! string in the document. The library still evaluates all other operands.

use std::rc::Rc;
use std::sync::LazyLock;

use jsonata_core::ast::{AstNode, BinaryOp, Stage, UnaryOp};
use jsonata_core::parser::parse;
use regex::{Captures, Regex};
use rustc_hash::FxHashSet;

use super::exact_integers::{IntegerStrings, OPERATORS, is_large};
use super::rewrite::rewrite_expression;
use super::transform::visit_nodes;

/// Each sort key is copied, so nested sorts grow exponentially.
const MAX_COPIED_NODE_COUNT: usize = 100_000;

/// The condition under which the library gives a wrong result for an operation, rather than an error.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Hazard {
    None,
    WideInteger,
    /// The operation orders its operands, so the small 64-bit integers of Protobuf count too.
    AnyInteger,
}

/// The replacements of built-in functions. `$ORIGINAL` stands for the built-in one.
const FUNCTIONS: [(&str, Hazard, &str); 8] = [
    (
        "sort",
        Hazard::AnyInteger,
        "function($items, $order)<af?:a> { $exists($order) ? $ORIGINAL($items, $order) : $__hasInteger($items) ? $__sortNumbers($items) : $ORIGINAL($items) }",
    ),
    ("min", Hazard::None, "function($items) { $__hasInteger($items) ? $__sortNumbers($items)[0] : $ORIGINAL($items) }"),
    (
        "max",
        Hazard::None,
        "function($items) { $__hasInteger($items) ? $__sortNumbers($items)[-1] : $ORIGINAL($items) }",
    ),
    ("type", Hazard::WideInteger, "function($value) { $__isNumber($value) ? 'number' : $ORIGINAL($value) }"),
    (
        "number",
        Hazard::WideInteger,
        "function($value)<x-:x> { ($wide := $__findWideInteger($value); $exists($wide) ? $wide : $ORIGINAL($value)) }",
    ),
    (
        "parseInteger",
        Hazard::WideInteger,
        "function($text, $picture)<s-s:n> { $__checkInteger($ORIGINAL($text, $picture)) }",
    ),
    (
        "string",
        Hazard::WideInteger,
        "function($value, $isPretty)<x-x?:s> { $ORIGINAL($__checkPrintable($value), $isPretty = true) }",
    ),
    (
        "eval",
        Hazard::WideInteger,
        "$__hasWideIntegers() ? function($text) { $ORIGINAL($__checkJson($text)) } : $ORIGINAL",
    ),
];

/// Also matches digits in names, strings and comments.
static NUMBER_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b\d+(\.\d+)?([eE][-+]?\d+)?").expect("a valid pattern"));

/// The operations that a rewrite replaces.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// Those with a [`Hazard`]. The others give the right result or a type error.
    Hazards,
    Complete,
}

pub struct ExactExpression {
    pub root: AstNode,
    /// The text of the large number literals that are operands. `$__getLiteral` takes an index.
    pub literals: Vec<Rc<str>>,
    /// The names of the functions that `root` calls. Registering a host function takes time in each evaluation.
    pub function_names: FxHashSet<String>,
    hazard: Hazard,
}

impl ExactExpression {
    /// `expression` was parsed from `source`.
    pub fn rewrite_expression(source: &str, expression: &AstNode, coverage: Coverage) -> Result<Self, String> {
        let mut rewriter = Rewriter {
            literals: Vec::new(),
            hazard: Hazard::None,
            coverage,
            copied_node_count: 0,
            has_indirect_string_call: false,
        };
        let (mut root, mut texts) = (expression.clone(), list_large_literals(source, expression).into_iter());
        visit_nodes(&mut root, 0, &mut |node| {
            if matches!(node, AstNode::Number(number) if is_large(*number)) {
                rewriter.rewrite_literal(node, texts.next().flatten());
            }
            rewriter.rewrite_node(node);
            if rewriter.copied_node_count > MAX_COPIED_NODE_COUNT {
                return Err(format!(
                    "the sort keys of the expression have more than {MAX_COPIED_NODE_COUNT} operations"
                ));
            }
            Ok(())
        })?;
        let mut statements = Vec::new();
        for (name, hazard, function) in FUNCTIONS.into_iter().filter(|(name, ..)| source.contains(&format!("${name}")))
        {
            if name == "string" && !rewriter.has_indirect_string_call || !rewriter.add_hazard(hazard) {
                continue;
            }
            let function = function.replace("$ORIGINAL", &format!("$__{name}"));
            statements.extend(
                [format!("$__{name} := ${name}"), format!("${name} := {function}")]
                    .map(|it| parse(&it).expect("a valid template")),
            );
        }
        if !statements.is_empty() {
            statements.push(root);
            root = AstNode::Block(statements);
        }
        let mut function_names = FxHashSet::default();
        visit_nodes(&mut root, 0, &mut |node| {
            match node {
                // A literal that is not an operand stays a double.
                AstNode::Function { name, args, .. } if name == PENDING_LITERAL => *node = args.swap_remove(1),
                AstNode::Function { name, .. } => _ = function_names.insert(name.clone()),
                _ => {}
            }
            Ok(())
        })?;
        let root = rewrite_expression(&root)?.unwrap_or(root);
        Ok(Self { root, literals: rewriter.literals, function_names, hazard: rewriter.hazard })
    }

    /// Whether the original expression may give a wrong result for a document with `strings`.
    pub fn is_required(&self, strings: &IntegerStrings) -> bool {
        match self.hazard {
            Hazard::None => false,
            Hazard::WideInteger => strings.has_wide_integers,
            Hazard::AnyInteger => !strings.is_empty(),
        }
    }
}

/// A call that holds the index and the double of a large literal, until the literal's parent is known.
const PENDING_LITERAL: &str = "__pendingLiteral";

/// Returns the text of each large number in `expression`, in the order of [`visit_nodes`]. The parser keeps only doubles,
/// so `source` is parsed again, with a distinct large number in place of each one.
fn list_large_literals(source: &str, expression: &AstNode) -> Vec<Option<String>> {
    let list_numbers = |mut expression| {
        let mut numbers = Vec::new();
        _ = visit_nodes(&mut expression, 0, &mut |node| {
            numbers.extend(if let AstNode::Number(number) = node {
                Some(*number).filter(|&it| is_large(it))
            } else {
                None
            });
            Ok(())
        });
        numbers
    };
    if list_numbers(expression.clone()).is_empty() {
        return Vec::new();
    }
    let mut texts = Vec::new();
    let marked = NUMBER_TOKEN.replace_all(source, |token: &Captures| {
        if !token[0].parse().is_ok_and(is_large) {
            return token[0].to_owned();
        }
        texts.push(token[0].to_owned());
        format!("{}e20", texts.len())
    });
    let get_text = |marker: f64| {
        let text = texts.get(((marker.abs() / 1e20).round() as usize).checked_sub(1)?)?;
        Some(format!("{}{text}", if marker < 0.0 { "-" } else { "" }))
    };
    parse(&marked).map(list_numbers).unwrap_or_default().into_iter().map(get_text).collect()
}

fn create_call(name: &str, args: Vec<AstNode>) -> AstNode {
    AstNode::Function { name: name.into(), args, is_builtin: true }
}

fn create_binary(op: BinaryOp, lhs: AstNode, rhs: AstNode) -> AstNode {
    AstNode::Binary { op, lhs: Box::new(lhs), rhs: Box::new(rhs) }
}

fn take_node(node: &mut AstNode) -> AstNode {
    std::mem::replace(node, AstNode::Null)
}

/// Whether `node` is a literal, or an array of literals, without a large number.
fn is_small_literal(node: &AstNode) -> bool {
    match node {
        AstNode::Number(number) => !is_large(*number),
        AstNode::Array(items) => items.iter().all(is_small_literal),
        _ => matches!(node, AstNode::String(_) | AstNode::Boolean(_) | AstNode::Null),
    }
}

/// Whether the rewritten `node` is a logical, comparison or arithmetic operation, whose result is never a string.
fn is_operation(node: &AstNode) -> bool {
    match node {
        AstNode::Binary { op, .. } => matches!(op, BinaryOp::And | BinaryOp::Or) || OPERATORS.contains(op),
        AstNode::Block(nodes) if let Some(AstNode::Conditional { condition, .. }) = nodes.last() => {
            matches!(&**condition, AstNode::Function { name, .. } if name == "__needsExactOperator")
        }
        _ => false,
    }
}

/// Replaces the large literals that `operand` consists of with their text.
fn resolve_literals(operand: &mut AstNode) {
    match operand {
        AstNode::Function { name, .. } if name == PENDING_LITERAL => *name = "__getLiteral".into(),
        AstNode::Array(nodes) | AstNode::Block(nodes) => nodes.iter_mut().for_each(resolve_literals),
        _ => {}
    }
}

struct Rewriter {
    literals: Vec<Rc<str>>,
    hazard: Hazard,
    coverage: Coverage,
    copied_node_count: usize,
    /// Whether `$string` may receive a value that is not its first argument in the syntax tree.
    has_indirect_string_call: bool,
}

impl Rewriter {
    /// Returns whether an operation with `hazard` is to be replaced.
    fn add_hazard(&mut self, hazard: Hazard) -> bool {
        if hazard > self.hazard {
            self.hazard = hazard;
        }
        hazard != Hazard::None || self.coverage == Coverage::Complete
    }

    fn rewrite_literal(&mut self, node: &mut AstNode, text: Option<String>) {
        // The double must match, in case the digits of a name or a string have changed the second syntax tree.
        if let Some(text) = text.filter(|text| text.parse().is_ok_and(|double| *node == AstNode::Number(double))) {
            *node = create_call(PENDING_LITERAL, vec![AstNode::Number(self.literals.len() as f64), take_node(node)]);
            self.literals.push(text.into());
        }
    }

    fn rewrite_node(&mut self, node: &mut AstNode) {
        match node {
            AstNode::Binary { op, lhs, rhs } if let Some(index) = OPERATORS.iter().position(|it| it == op) => {
                let has_operand = |test: fn(&AstNode) -> bool| test(lhs) || test(rhs);
                let hazard = match op {
                    BinaryOp::Equal | BinaryOp::NotEqual | BinaryOp::In if has_operand(is_small_literal) => return,
                    BinaryOp::Equal | BinaryOp::NotEqual | BinaryOp::In => Hazard::WideInteger,
                    BinaryOp::LessThan
                    | BinaryOp::LessThanOrEqual
                    | BinaryOp::GreaterThan
                    | BinaryOp::GreaterThanOrEqual
                        if !has_operand(|operand| matches!(operand, AstNode::Number(_))) =>
                    {
                        Hazard::AnyInteger
                    }
                    _ => Hazard::None,
                };
                if self.add_hazard(hazard) {
                    *node = create_operation(index, take_node(lhs), take_node(rhs));
                }
            }
            AstNode::Variable(name) => self.has_indirect_string_call |= name == "string",
            AstNode::Binary { op: BinaryOp::ChainPipe, rhs, .. } => {
                self.has_indirect_string_call |= matches!(&**rhs, AstNode::Function { name, .. } if name == "string");
            }
            AstNode::Function { name, args, .. } if name == "string" => match args.first_mut() {
                None | Some(AstNode::Placeholder) => self.has_indirect_string_call = true,
                Some(value) => {
                    self.add_hazard(Hazard::WideInteger);
                    *value = create_call("__checkPrintable", vec![take_node(value)]);
                }
            },
            AstNode::Binary { op: BinaryOp::Concatenate, lhs, rhs } => {
                for operand in [lhs, rhs].into_iter().filter(|operand| !is_small_literal(operand)) {
                    self.add_hazard(Hazard::WideInteger);
                    **operand = create_call("__checkPrintable", vec![take_node(operand)]);
                }
            }
            AstNode::Unary { op: UnaryOp::Negate, operand } if self.coverage == Coverage::Complete => {
                let index = OPERATORS.iter().position(|&op| op == BinaryOp::Multiply).expect("a listed operator");
                *node = create_operation(index, take_node(operand), AstNode::Number(-1.0));
            }
            // A filter that is a number is an index, whereas a string would select every item.
            AstNode::Path { steps } => {
                for stage in steps.iter_mut().flat_map(|step| &mut step.stages) {
                    if let Stage::Filter(filter) = stage
                        && !is_small_literal(filter)
                        && !is_operation(filter)
                    {
                        self.add_hazard(Hazard::WideInteger);
                        **filter = create_call("__getFilter", vec![take_node(filter)]);
                    }
                }
            }
            // The nearest double orders all numbers but those that share a double.
            AstNode::Sort { terms, .. } => {
                self.add_hazard(Hazard::AnyInteger);
                for (term, _) in terms.iter_mut() {
                    _ = visit_nodes(term, 0, &mut |_| {
                        self.copied_node_count += 1;
                        Ok(())
                    });
                }
                let split_term = |(term, is_ascending): (AstNode, bool)| {
                    ["__getDouble", "__getRank"].map(|name| (create_call(name, vec![term.clone()]), is_ascending))
                };
                *terms = std::mem::take(terms).into_iter().flat_map(split_term).collect();
            }
            _ => {}
        }
    }
}

/// Returns a block that applies the operator at `index` in [`OPERATORS`], and evaluates each operand once.
fn create_operation(index: usize, mut left: AstNode, mut right: AstNode) -> AstNode {
    [&mut left, &mut right].into_iter().for_each(resolve_literals);
    let [left_variable, right_variable] = ["__left", "__right"].map(|name| AstNode::Variable(name.into()));
    let operands = vec![left_variable.clone(), right_variable.clone()];
    let operation = AstNode::Conditional {
        condition: Box::new(create_call("__needsExactOperator", operands.clone())),
        then_branch: Box::new(create_call("__applyOperator", [vec![AstNode::Number(index as f64)], operands].concat())),
        else_branch: Some(Box::new(create_binary(OPERATORS[index], left_variable.clone(), right_variable.clone()))),
    };
    AstNode::Block(vec![
        create_binary(BinaryOp::ColonEqual, left_variable, left),
        create_binary(BinaryOp::ColonEqual, right_variable, right),
        operation,
    ])
}
