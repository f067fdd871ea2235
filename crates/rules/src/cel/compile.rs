//! Lowers the `cel` crate's syntax tree. Unknown functions and variables, and invalid patterns, are refused here.

use std::cell::RefCell;
use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, MapExpr, StructExpr, operators};
use schemawire_codec::model::Type;

use super::extensions::find_extension;
use super::library::ENVIRONMENT;
use super::{Comparison, Dialect, Macro, Node, Operator, Variable, formats};
use crate::pattern::{MAX_LITERAL_PATTERN_BYTES, compile_pattern};
use crate::value::Value;

const MAX_SOURCE_BYTES: usize = 100_000;
const MAX_DEPTH: u32 = 250;
const TYPE_NAMES: &str =
    "bool int uint double string bytes list map null_type type google.protobuf.Timestamp google.protobuf.Duration";

pub(super) struct Compiler<'a> {
    dialect: Dialect,
    variables: &'a [(&'a str, Variable)],
    /// The types of a Protobuf message. Expressions can name the values of its enums.
    pub protobuf_types: &'a [Type],
    /// The variables that the compiled expressions read.
    pub used_variables: Vec<Variable>,
    locals: Vec<String>,
    node_count: u64,
    depth: u32,
}

type Result<T, E = String> = std::result::Result<T, E>;

impl<'a> Compiler<'a> {
    pub fn new(dialect: Dialect, variables: &'a [(&'a str, Variable)]) -> Self {
        Self {
            dialect,
            variables,
            protobuf_types: &[],
            used_variables: Vec::new(),
            locals: Vec::new(),
            node_count: 0,
            depth: 0,
        }
    }

    pub fn compile_source(&mut self, source: &str) -> Result<Node> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("the expression has {} bytes, and the limit is {MAX_SOURCE_BYTES}", source.len()));
        }
        let expression = ENVIRONMENT.parser().enable_optional_syntax(false).parse(source).map_err(|errors| {
            let first = errors.errors.first();
            first.map_or("syntax error".into(), |error| {
                format!("syntax error at {}:{}: {}", error.pos.0, error.pos.1, error.msg)
            })
        })?;
        self.lower_expression(&expression)
    }

    fn lower_expression(&mut self, expression: &IdedExpr) -> Result<Node> {
        if self.depth == MAX_DEPTH {
            return Err(format!("the expression is nested deeper than {MAX_DEPTH} levels"));
        }
        (self.node_count, self.depth) = (self.node_count + 1, self.depth + 1);
        let node = match &expression.expr {
            Expr::Literal(literal) => Node::Constant(convert_literal(literal)),
            Expr::Ident(name) => self.lower_identifier(name)?,
            Expr::Select(select) if select.test => Node::Has(self.lower_boxed(&select.operand)?, select.field.clone()),
            Expr::Select(_) if let Some(constant) = self.find_qualified_constant(expression) => {
                Node::Constant(constant)
            }
            Expr::Select(select) => Node::Select(self.lower_boxed(&select.operand)?, select.field.clone()),
            Expr::List(list) => fold_list(self.lower_all(&list.elements)?),
            Expr::Map(MapExpr { entries }) | Expr::Struct(StructExpr { entries, .. }) => {
                let entries = entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        Ok((self.lower_expression(&entry.key)?, self.lower_expression(&entry.value)?))
                    }
                    EntryExpr::StructField(field) => {
                        Ok((Node::Constant(field.field.clone().into()), self.lower_expression(&field.value)?))
                    }
                });
                Node::Map(entries.collect::<Result<_>>()?)
            }
            Expr::Call(call) => self.lower_call(call)?,
            Expr::Comprehension(comprehension) => self.lower_macro(comprehension)?,
            Expr::Unspecified => return Err("syntax error".into()),
        };
        self.depth -= 1;
        Ok(node)
    }

    fn lower_boxed(&mut self, expression: &IdedExpr) -> Result<Box<Node>> {
        self.lower_expression(expression).map(Box::new)
    }

    fn lower_all<'e>(&mut self, expressions: impl IntoIterator<Item = &'e IdedExpr>) -> Result<Vec<Node>> {
        expressions.into_iter().map(|expression| self.lower_expression(expression)).collect()
    }

    fn lower_identifier(&mut self, name: &str) -> Result<Node> {
        if let Some(depth) = self.locals.iter().rposition(|local| local == name) {
            return Ok(Node::Local(depth));
        }
        if let Some(&(_, variable)) = self.variables.iter().find(|variable| variable.0 == name) {
            self.used_variables.push(variable);
            return Ok(Node::Variable(variable));
        }
        self.find_constant(name).map(Node::Constant).ok_or_else(|| {
            let names: Vec<_> = self.variables.iter().map(|variable| variable.0).collect();
            format!("unknown variable '{name}': expected one of {}", names.join(", "))
        })
    }

    /// The type or the Protobuf enum value with the full name `name`.
    fn find_constant(&self, name: &str) -> Option<Value<'static>> {
        TYPE_NAMES.split(' ').find(|&type_name| type_name == name).map(Value::Type).or_else(|| {
            let (enum_name, value_name) = name.rsplit_once('.')?;
            self.protobuf_types.iter().find_map(|ty| match ty {
                Type::Enum(declared) if declared.name == enum_name => declared
                    .symbols
                    .iter()
                    .find(|symbol| symbol.0 == value_name)
                    .map(|symbol| Value::Int(symbol.1.into())),
                _ => None,
            })
        })
    }

    /// A dotted name, such as `shop.Status.PAID`, parses as field selections.
    fn find_qualified_constant(&self, mut expression: &IdedExpr) -> Option<Value<'static>> {
        let mut parts = Vec::new();
        while let Expr::Select(select) = &expression.expr {
            parts.push(select.field.as_str());
            expression = &select.operand;
        }
        let Expr::Ident(root) = &expression.expr else { return None };
        if self.is_variable(root) {
            return None;
        }
        parts.push(root);
        parts.reverse();
        self.find_constant(&parts.join("."))
    }

    fn is_variable(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local == name) || self.variables.iter().any(|variable| variable.0 == name)
    }

    fn lower_call(&mut self, call: &CallExpr) -> Result<Node> {
        let mut name = call.func_name.clone();
        let mut target = call.target.as_deref();
        // A namespaced function, such as `math.abs`, parses as a member call.
        if let Some(Expr::Ident(namespace)) = target.map(|target| &target.expr)
            && !self.is_variable(namespace)
        {
            (name, target) = (format!("{namespace}.{name}"), None);
        }
        let is_member = target.is_some();
        let arguments = self.lower_all(target.into_iter().chain(&call.args))?;
        let argument_count = arguments.len();
        if let Some(extension) = find_extension(&name, argument_count).filter(|_| !is_member) {
            return Ok(Node::ExtensionCall(extension, arguments));
        }
        let arguments = match <[Node; 1]>::try_from(arguments) {
            Ok([operand]) => match lower_unary_call(&name, Box::new(operand)) {
                Ok(node) => return Ok(node),
                Err(operand) => vec![*operand],
            },
            Err(arguments) => arguments,
        };
        let arguments = match Box::<[Node; 2]>::try_from(arguments) {
            Ok(operands) if name == "matches" => return self.lower_matches(operands),
            Ok(operands) => match lower_binary_call(&name, operands) {
                Ok(node) => return Ok(node),
                Err(operands) => Vec::from(*operands),
            },
            Err(arguments) if name == operators::CONDITIONAL => {
                return arguments.try_into().map(Node::Conditional).map_err(|_| "syntax error".into());
            }
            Err(arguments) => arguments,
        };
        let function = ENVIRONMENT.function(&name).ok_or_else(|| format!("unknown function '{name}'"))?;
        if !function
            .overloads()
            .any(|overload| overload.is_member_function() == is_member && overload.arg_types().len() == argument_count)
        {
            let form = if is_member { "member" } else { "global" };
            return Err(format!("function '{name}' has no {form} form with {} arguments", call.args.len()));
        }
        Ok(Node::Call { function, is_member, arguments })
    }

    fn lower_matches(&self, operands: Box<[Node; 2]>) -> Result<Node> {
        let regex = match &operands[1] {
            Node::Constant(Value::String(pattern)) => {
                let regex = compile_pattern(pattern, self.dialect.is_full_match, MAX_LITERAL_PATTERN_BYTES)
                    .map_err(|error| format!("invalid pattern in matches: {error}"))?;
                Some((pattern.to_string(), regex))
            }
            _ => None,
        };
        Ok(Node::Matches { operands, regex: RefCell::new(regex) })
    }

    /// Recognizes the standard macros by the step of the comprehension that the parser expands them to.
    fn lower_macro(&mut self, comprehension: &ComprehensionExpr) -> Result<Node> {
        let range = self.lower_boxed(&comprehension.iter_range)?;
        self.locals.push(comprehension.iter_var.clone());
        let first_node = self.node_count;
        let (filter, step) = match split_call(&comprehension.loop_step) {
            Some((operators::CONDITIONAL, [filter, step, _])) => (Some(self.lower_boxed(filter)?), step),
            _ => (None, &comprehension.loop_step),
        };
        let node = match (split_call(step), filter) {
            (Some((operator @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [_, predicate])), None) => {
                let kind = if operator == operators::LOGICAL_AND { Macro::All } else { Macro::Exists };
                Node::Quantifier {
                    kind,
                    range,
                    predicate: self.lower_boxed(predicate)?,
                    body_cost: self.node_count - first_node,
                }
            }
            (Some((operators::ADD, [_, IdedExpr { expr: Expr::List(list), .. }])), filter)
                if list.elements.len() == 1 =>
            {
                Node::Collect {
                    range,
                    filter,
                    transform: self.lower_boxed(&list.elements[0])?,
                    body_cost: self.node_count - first_node,
                }
            }
            (Some((operators::ADD, _)), Some(predicate)) => {
                Node::Quantifier { kind: Macro::ExistsOne, range, predicate, body_cost: self.node_count - first_node }
            }
            _ => return Err("unsupported macro".into()),
        };
        self.locals.pop();
        Ok(node)
    }
}

fn split_call(expression: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    if let Expr::Call(call) = &expression.expr { Some((&call.func_name, &call.args)) } else { None }
}

/// Gives `operand` back if `name` is a library function.
fn lower_unary_call(name: &str, operand: Box<Node>) -> Result<Node, Box<Node>> {
    Ok(match name {
        operators::LOGICAL_NOT => Node::Not(operand),
        operators::NEGATE => Node::Negate(operand),
        "size" => Node::Size(operand),
        "type" => Node::TypeOf(operand),
        "dyn" => *operand,
        _ => match formats::FORMAT_TESTS.iter().find(|test| test.0 == name) {
            Some(&(name, test)) => Node::FormatTest(name, test, operand),
            None => return Err(operand),
        },
    })
}

/// Gives `operands` back if `name` is a library function.
fn lower_binary_call(name: &str, operands: Box<[Node; 2]>) -> Result<Node, Box<[Node; 2]>> {
    let operator = match name {
        operators::LOGICAL_AND => return Ok(Node::Logical { absorbing: false, operands }),
        operators::LOGICAL_OR => return Ok(Node::Logical { absorbing: true, operands }),
        "startsWith" => return Ok(Node::SubstringTest("startsWith", |text, part| text.starts_with(part), operands)),
        "endsWith" => return Ok(Node::SubstringTest("endsWith", |text, part| text.ends_with(part), operands)),
        "contains" => return Ok(Node::SubstringTest("contains", |text, part| text.contains(part), operands)),
        operators::EQUALS => return Ok(Node::Compare(Comparison::Equal, operands)),
        operators::NOT_EQUALS => return Ok(Node::Compare(Comparison::NotEqual, operands)),
        operators::LESS => return Ok(Node::Compare(Comparison::Less, operands)),
        operators::LESS_EQUALS => return Ok(Node::Compare(Comparison::LessOrEqual, operands)),
        operators::GREATER => return Ok(Node::Compare(Comparison::Greater, operands)),
        operators::GREATER_EQUALS => return Ok(Node::Compare(Comparison::GreaterOrEqual, operands)),
        operators::IN => Operator::In,
        operators::INDEX => Operator::Index,
        operators::ADD => Operator::Add,
        operators::SUBSTRACT => Operator::Subtract,
        operators::MULTIPLY => Operator::Multiply,
        operators::DIVIDE => Operator::Divide,
        operators::MODULO => Operator::Remainder,
        _ => return Err(operands),
    };
    Ok(Node::Binary(operator, operands))
}

/// A list of constants is a constant, so that `x in ['a', 'b']` allocates nothing.
fn fold_list(items: Vec<Node>) -> Node {
    let constants = items.iter().map(|item| if let Node::Constant(value) = item { Some(value.clone()) } else { None });
    match constants.collect() {
        Some(constants) => Node::Constant(Value::List(Rc::new(constants))),
        None => Node::List(items),
    }
}

fn convert_literal(literal: &LiteralValue) -> Value<'static> {
    match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(value) => Value::Bool(*value.inner()),
        LiteralValue::Int(value) => Value::Int(*value.inner()),
        LiteralValue::UInt(value) => Value::Uint(*value.inner()),
        LiteralValue::Double(value) => Value::Double(*value.inner()),
        LiteralValue::String(text) => text.inner().to_owned().into(),
        LiteralValue::Bytes(bytes) => Value::Bytes(bytes.inner().to_vec().into()),
    }
}
