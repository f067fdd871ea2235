//! Adapts a [`Document`] to the `jsonschema` crate, and charges every access to a [`Budget`].

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::ControlFlow;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object, cmp};
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::budget::Budget;
use super::name_patterns::NamePatterns;
use super::wide_integers::{Decimal, MIN_WIDE_MAGNITUDE};
use crate::json_text::document::{Document, Token};
use crate::json_text::scan::{self, Number};

pub struct Representation;

impl Json for Representation {
    type Node<'a> = Instance<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup is a linear scan of the properties.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(Instance<'_>) -> T) -> T {
        visit(Instance::String(string))
    }
}

/// The state of one run of the validator over one document.
pub struct ValidationContext<'a> {
    document: &'a Document<'a>,
    budget: Budget,
    name_patterns: &'a NamePatterns,
    /// The tagged form of each property name, by token index. Empty if names are not tagged.
    tagged_names: Vec<OnceCell<Box<str>>>,
}

impl<'a> ValidationContext<'a> {
    pub fn new(document: &'a Document<'a>, subschema_count: usize, name_patterns: &'a NamePatterns) -> Self {
        let tagged_names = vec![OnceCell::new(); if name_patterns.has_tags() { document.tokens.len() } else { 0 }];
        Self { document, budget: Budget::new(document, subschema_count), name_patterns, tagged_names }
    }
}

#[derive(Clone, Copy)]
pub enum Instance<'a> {
    Number(Number),
    String(&'a str),
    /// The value at a token index in a document.
    Token(&'a ValidationContext<'a>, usize),
}

impl<'a> Instance<'a> {
    #[inline]
    fn get_token(&self) -> Option<&'a Token<'a>> {
        let &Self::Token(context, token_index) = self else { return None };
        context.budget.count_step();
        Some(&context.document.tokens[token_index])
    }

    #[inline]
    fn get_children(&self, length: usize, end: usize) -> Option<Children<'a>> {
        let &Self::Token(context, token_index) = self else { return None };
        Some(Children { context, next: token_index + 1, end, length })
    }

    #[inline]
    fn get_text(&self) -> Option<&'a str> {
        match (self, self.get_token()) {
            (&Self::String(text), _) => Some(text),
            (_, Some(Token::String(text))) => Some(text),
            _ => None,
        }
    }

    /// Returns the text of a number in a document.
    #[inline]
    pub fn get_number_text(&self) -> Option<&'a str> {
        if let &Token::Number(text) = self.get_token()? { Some(text) } else { None }
    }

    /// Lists the text of each number in this value, at any depth.
    pub fn list_numbers(self) -> impl Iterator<Item = &'a str> {
        let tokens = match self {
            Self::Token(context, first) => &context.document.tokens[first..context.document.skip_value(first)],
            _ => &[],
        };
        tokens.iter().filter_map(|token| if let &Token::Number(text) = token { Some(text) } else { None })
    }

    /// The value that a JSON Pointer names.
    pub fn resolve_pointer(self, pointer: &str) -> Option<Self> {
        pointer.split('/').skip(1).try_fold(self, |parent, step| match parent.as_array() {
            Some(array) => array.elements().nth(step.parse().ok()?),
            None => parent.as_object()?.get(&referencing::unescape_segment(step).into()),
        })
    }

    /// Appends a canonical form: two values have the same form if and only if they are equal in JSON Schema.
    fn write_canonical(&self, output: &mut String) {
        if let Some(array) = self.as_array() {
            output.push('[');
            array.elements().for_each(|item| item.write_canonical(output));
            output.push(']');
        } else if let Some(object) = self.as_object() {
            let mut members: Vec<_> = object.list_properties().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            output.push('{');
            for (name, value) in members {
                Instance::String(name).write_canonical(output);
                value.write_canonical(output);
            }
            output.push('}');
        } else if let Some(text) = self.get_text() {
            output.extend(["s", itoa::Buffer::new().format(text.len()), ":", text]);
        } else if let Some(number) = self.as_number() {
            let wide_text = self.get_number_text().filter(|_| number.to_f64().abs() >= MIN_WIDE_MAGNITUDE);
            if let Some(decimal) = wide_text.and_then(Decimal::parse_number) {
                return output.push_str(&format!("{decimal:?}"));
            }
            match number.to_exact_integer() {
                Some(integer) => output.extend(["i", itoa::Buffer::new().format(integer)]),
                None => output.extend(["d", itoa::Buffer::new().format(number.to_f64().to_bits())]),
            }
        } else {
            output.push(self.as_boolean().map_or('n', |value| if value { 't' } else { 'f' }));
        }
    }
}

impl<'a> Node<'a, Representation> for Instance<'a> {
    type Object = Children<'a>;
    type Array = Children<'a>;
    type Number = Number;

    #[inline]
    fn as_object(&self) -> Option<Children<'a>> {
        if let &Token::Object { length, end } = self.get_token()? { self.get_children(length, end) } else { None }
    }

    #[inline]
    fn as_array(&self) -> Option<Children<'a>> {
        if let &Token::Array { length, end } = self.get_token()? { self.get_children(length, end) } else { None }
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.get_text().map(Cow::from)
    }

    #[inline]
    fn as_number(&self) -> Option<Number> {
        match (self, self.get_token()) {
            (&Self::Number(number), _) => Some(number),
            (_, Some(Token::Number(text))) => Some(scan::read_number(text.as_bytes(), 0).ok()?.0),
            _ => None,
        }
    }

    #[inline]
    fn is_number(&self) -> bool {
        self.json_type() == JsonType::Number
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        if let &Token::Boolean(value) = self.get_token()? { Some(value) } else { None }
    }

    #[inline]
    fn is_null(&self) -> bool {
        matches!(self.get_token(), Some(Token::Null))
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match (self, self.get_token()) {
            (Self::Number(_), _) | (_, Some(Token::Number(_))) => JsonType::Number,
            (Self::String(_), _) | (_, Some(Token::String(_))) => JsonType::String,
            (_, Some(Token::Boolean(_))) => JsonType::Boolean,
            (_, Some(Token::Array { .. })) => JsonType::Array,
            (_, Some(Token::Object { .. })) => JsonType::Object,
            _ => JsonType::Null,
        }
    }

    fn string_length(&self) -> Option<u64> {
        self.get_text().map(|text| text.chars().count() as u64)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match expected {
            Value::Null => self.is_null(),
            Value::Bool(value) => self.as_boolean() == Some(*value),
            Value::Number(value) => self.as_number().is_some_and(|number| cmp::equal_numbers(&number, value)),
            Value::String(value) => self.get_text() == Some(value),
            Value::Array(items) => self.as_array().is_some_and(|array| {
                array.length == items.len() && array.elements().zip(items).all(|(item, value)| item.equals_value(value))
            }),
            Value::Object(members) => self.as_object().is_some_and(|object| {
                let is_expected =
                    |(name, value): (&str, Self)| members.get(name).is_some_and(|it| value.equals_value(it));
                object.length == members.len() && object.list_properties().all(is_expected)
            }),
        }
    }

    /// The crate calls this only to copy the value into an error. Issues need only the name that violated
    /// `propertyNames`, and copies of whole subtrees would take memory quadratic in the message size.
    fn to_value(&self) -> Cow<'a, Value> {
        if let Self::Token(context, _) = self {
            context.budget.count_error();
        }
        Cow::Owned(if let &Self::String(name) = self { name.into() } else { Value::Null })
    }

    /// The crate calls this at every recursive reference.
    #[inline]
    fn identity(&self) -> Option<NodeIdentity> {
        match self {
            Self::Number(_) => None,
            Self::String(text) => Some(NodeIdentity::tagged(text.as_ptr().addr(), 1)),
            Self::Token(context, token_index) => {
                context.budget.check_stack();
                Some(NodeIdentity::new(*token_index))
            }
        }
    }
}

/// The items of an array, or the properties of an object.
#[derive(Clone, Copy)]
pub struct Children<'a> {
    context: &'a ValidationContext<'a>,
    next: usize,
    end: usize,
    length: usize,
}

impl Children<'_> {
    /// Returns the indexes of two equal items, in ascending order.
    pub fn find_duplicates(self) -> Option<(usize, usize)> {
        let canonical = |item: Instance| {
            let mut text = String::new();
            item.write_canonical(&mut text);
            text
        };
        let mut seen = std::collections::HashMap::with_capacity(self.length);
        self.enumerate().find_map(|(index, item)| Some((seen.insert(canonical(item), index)?, index)))
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Instance<'a>;

    #[inline]
    fn next(&mut self) -> Option<Instance<'a>> {
        let token_index = Some(self.next).filter(|&token_index| token_index < self.end)?;
        self.next = self.context.document.skip_value(token_index);
        Some(Instance::Token(self.context, token_index))
    }
}

impl<'a> Array<'a, Representation> for Children<'a> {
    type Node = Instance<'a>;
    type ElementsIter = Self;

    fn len(&self) -> usize {
        self.length
    }

    fn elements(&self) -> Self {
        *self
    }

    fn is_unique(&self) -> bool {
        const SMALL_ARRAY_THRESHOLD: usize = 32;
        let mut seen = FxHashSet::default();
        let are_distinct_strings = || self.elements().all(|item| item.get_text().is_some_and(|text| seen.insert(text)));
        self.length < 2
            || (self.length <= SMALL_ARRAY_THRESHOLD && { are_distinct_strings }())
            || self.find_duplicates().is_none()
    }
}

/// Iterates over properties with their names as [`NamePatterns`] presents them to the validator.
pub struct Properties<'a>(Children<'a>);

impl<'a> Children<'a> {
    /// Returns the token index of the next property's name, and the name.
    #[inline]
    fn next_name(&mut self) -> Option<(usize, &'a str)> {
        while self.next < self.end {
            let token_index = self.next;
            self.next = self.context.document.skip_value(token_index + 1);
            if let Token::String(name) = &self.context.document.tokens[token_index] {
                return Some((token_index, name));
            }
        }
        None
    }

    /// Lists the properties of an object with their names as the message has them.
    #[inline]
    fn list_properties(mut self) -> impl Iterator<Item = (&'a str, Instance<'a>)> {
        std::iter::from_fn(move || {
            self.next_name().map(|(index, name)| (name, Instance::Token(self.context, index + 1)))
        })
    }
}

impl<'a> Iterator for Properties<'a> {
    type Item = (&'a str, Instance<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (context, (token_index, name)) = (self.0.context, self.0.next_name()?);
        context.budget.count_step();
        let tagged = context.tagged_names.get(token_index);
        let name = tagged.map_or(name, |tagged| tagged.get_or_init(|| context.name_patterns.tag_name(name)));
        Some((name, Instance::Token(context, token_index + 1)))
    }
}

impl<'a> Object<'a, Representation> for Children<'a> {
    type Node = Instance<'a>;
    type MemberName = &'a str;
    type MembersIter = Properties<'a>;

    fn len(&self) -> usize {
        self.length
    }

    #[inline]
    fn get(&self, key: &Box<str>) -> Option<Instance<'a>> {
        self.list_properties().find(|(name, _)| **name == **key).map(|(_, value)| value)
    }

    fn try_for_each_name_node<B>(
        &self,
        (): &mut (),
        mut visit: impl FnMut(Instance<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.list_properties().try_for_each(|(name, _)| {
            self.context.budget.count_step();
            visit(Instance::String(name))
        })
    }

    fn members(&self) -> Properties<'a> {
        Properties(*self)
    }
}

impl Number {
    fn to_exact_integer(self) -> Option<i128> {
        match self {
            Self::Safe(value) | Self::Signed(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            Self::Float(value) => (value.fract() == 0.0 && value.abs() < 1e38).then_some(value as i128),
        }
    }
}

impl JsonNumber for Number {
    #[inline]
    fn as_u64(&self) -> Option<u64> {
        if let &Self::Unsigned(value) = self { Some(value) } else { self.as_i64()?.try_into().ok() }
    }

    #[inline]
    fn as_i64(&self) -> Option<i64> {
        if let &Self::Safe(value) | &Self::Signed(value) = self { Some(value) } else { None }
    }

    /// A number too large for a double counts as the largest one.
    #[inline]
    fn as_f64(&self) -> Option<f64> {
        Some(self.to_f64().clamp(f64::MIN, f64::MAX))
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.to_number().to_string().into()
    }

    fn to_number(&self) -> Cow<'_, serde_json::Number> {
        Cow::Owned(match *self {
            Self::Safe(value) | Self::Signed(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            Self::Float(_) => self.as_f64().and_then(serde_json::Number::from_f64).unwrap_or_else(|| 0.into()),
        })
    }

    #[inline]
    fn is_integer(&self) -> bool {
        !matches!(self, Self::Float(value) if value.is_finite() && value.fract() != 0.0)
    }

    /// Integers wider than 64 bits, and -0, are held as doubles.
    fn is_written_as_integer(&self) -> bool {
        !matches!(self, Self::Float(value) if value.abs() < 9.2e18 && value.to_bits() != (-0.0_f64).to_bits())
    }
}
