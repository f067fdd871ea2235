//! CEL. The `cel` crate parses expressions, expands macros and provides the function library. Its syntax tree is
//! lowered once to a [`Node`] tree, which reads fields from the message in place and charges each operation to a budget.

mod column_predicate;
mod compile;
mod evaluate;
mod extensions;
mod formats;
mod guard;
mod json_numbers;
mod library;
mod operators;
mod rule;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use regex::Regex;

pub use extensions::{convert_decimal, parse_decimal};
pub use rule::{FieldRule, MessageRule};

use crate::value::Value;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Variable {
    Message,
    Now,
    Value,
    Name,
    FullName,
    TypeName,
    Tags,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operator {
    In,
    Index,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Macro {
    All,
    Exists,
    ExistsOne,
}

#[repr(u8)]
enum Node {
    Constant(Value<'static>),
    Variable(Variable),
    /// The variable of an enclosing macro, by nesting depth.
    Local(usize),
    Select(Box<Node>, String),
    Has(Box<Node>, String),
    Not(Box<Node>),
    Negate(Box<Node>),
    /// `&&` if the absorbing value is false, and `||` if it is true.
    Logical {
        absorbing: bool,
        operands: Box<[Node; 2]>,
    },
    Conditional(Box<[Node; 3]>),
    Compare(Comparison, Box<[Node; 2]>),
    Binary(Operator, Box<[Node; 2]>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// `body_cost` is the cost of one iteration.
    Quantifier {
        kind: Macro,
        range: Box<Node>,
        predicate: Box<Node>,
        body_cost: u64,
    },
    /// The `map` and `filter` macros.
    Collect {
        range: Box<Node>,
        filter: Option<Box<Node>>,
        transform: Box<Node>,
        body_cost: u64,
    },
    /// A read of a JSON value whose schema has the type `number`.
    JsonNumber(Box<Node>),
    /// A decimal or timestamp function of Confluent's client.
    ExtensionCall(&'static str, Vec<Node>),
    Size(Box<Node>),
    TypeOf(Box<Node>),
    /// A predicate on one string, such as `isEmail`.
    FormatTest(&'static str, fn(&str) -> bool, Box<Node>),
    /// A predicate on two strings, such as `startsWith`.
    SubstringTest(&'static str, fn(&str, &str) -> bool, Box<[Node; 2]>),
    /// `regex` caches the last pattern, which for a literal is compiled with the expression.
    Matches {
        operands: Box<[Node; 2]>,
        regex: RefCell<Option<(String, Regex)>>,
    },
    /// A function of the `cel` crate's library. A member function's receiver is its first argument.
    Call {
        function: &'static cel::common::decls::FunctionDecl,
        is_member: bool,
        arguments: Vec<Node>,
    },
}

/// The variations of CEL between formats and clients.
#[derive(Debug, Clone, Copy, Default)]
struct Dialect {
    /// JSON has one number type, so `3` in a message may stand for `3.0`.
    mixes_number_types: bool,
    /// `matches` tests the whole string rather than a substring.
    is_full_match: bool,
}

/// An evaluation error, and whether it is fatal. The message contains names and types, and never a value.
#[derive(Debug)]
struct EvalError(Box<(String, bool)>);

impl EvalError {
    #[cold]
    fn new(message: String) -> Self {
        Self(Box::new((message, false)))
    }

    /// An error that `&&`, `||` and the macros do not absorb.
    #[cold]
    fn new_fatal(message: String) -> Self {
        Self(Box::new((message, true)))
    }

    #[cold]
    fn from_operands<'a, 'v: 'a>(function: &str, operands: impl IntoIterator<Item = &'a Value<'v>>) -> Self {
        let types: Vec<_> = operands.into_iter().map(Value::get_type_name).collect();
        Self::new(format!("{function} is not defined for ({})", types.join(", ")))
    }

    fn is_fatal(&self) -> bool {
        self.0.1
    }

    fn into_message(self) -> String {
        self.0.0
    }
}

type EvalResult<T> = Result<T, EvalError>;
