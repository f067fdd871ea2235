//! The fast path: constraints that are checked inline while a message is parsed or printed.
//!
//! A passed check proves its part of the schema. A failed check only defers the message to the full validator.

use std::borrow::Cow;
use std::ops::{Add, RangeInclusive};
use std::sync::Arc;

use jsonschema::Validator;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::graph::NameId;
use super::lookahead;
use super::pattern::Pattern;
use super::presence::{PresenceMask, PresenceTest};
use super::representation::{Instance, Representation};
use crate::json_text::scan::Number;
use crate::tape::MAX_SAFE_INTEGER;

pub type ConstraintId = u32;

/// The constraint that accepts every value.
pub const ANY: ConstraintId = 0;
/// The constraint that defers every value to the full validator.
pub const DEFERRED: ConstraintId = 1;

/// The kinds of JSON value, as the bits of a set.
pub mod kind {
    pub const NULL: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const TRUE: u8 = 4;
    pub const NUMBER: u8 = 8;
    pub const STRING: u8 = 16;
    pub const ARRAY: u8 = 32;
    pub const OBJECT: u8 = 64;
    pub const ALL: u8 = 127;
    /// A subset of `NUMBER`, which only [`super::Constraint::unchecked_kinds`] distinguishes.
    pub const INTEGER: u8 = 128;

    #[inline(always)]
    pub fn from_number(is_integer: bool) -> u8 {
        if is_integer { INTEGER } else { NUMBER }
    }
}

/// A validator for keywords that apply to a single string or number, such as `multipleOf`.
pub type Leaf = Arc<Validator<Representation>>;

/// The requirements on the value at one location in a message. The fields that every container reads come first, so
/// that they share cache lines.
#[repr(C)]
pub struct Constraint {
    /// The [`kind`]s of value for which this constraint covers the whole schema.
    pub inline_kinds: u8,
    /// The kinds of scalar of which this constraint accepts every value. See [`Self::find_unchecked_kinds`].
    pub unchecked_kinds: u8,
    /// Whether `length`, `strings`, `patterns` or `string_leaves` restricts strings.
    pub inspects_strings: bool,
    /// Whether `type` is `number`, in which case a large integer decodes to a double.
    pub declares_number: bool,
    /// Whether a number is a Kafka Connect decimal for `connectTypes`, which must not be rounded to a double.
    pub keeps_decimal_digits: bool,
    /// Whether `type` includes `integer` and excludes `string`.
    pub declares_integer: bool,
    /// Whether a number has to be an integer.
    pub is_integer: bool,
    pub has_unique_items: bool,
    pub required_count: u32,
    pub items: ConstraintId,
    /// Selects a more specific constraint for an object.
    pub discriminator: Option<Box<Discriminator>>,
    pub property_count: RangeInclusive<usize>,
    pub presence: Option<PresenceTest>,
    pub item_count: RangeInclusive<usize>,
    pub prefix_items: Vec<ConstraintId>,
    pub minimum: f64,
    pub maximum: f64,
    pub number_leaves: Vec<Leaf>,
    pub length: RangeInclusive<usize>,
    pub strings: Option<FxHashSet<Box<[u8]>>>,
    pub patterns: Vec<Arc<Pattern>>,
    /// Whether `format` is a date or a timestamp, which cannot have the annotations of a Temporal object.
    pub is_rfc3339: bool,
    pub string_leaves: Vec<Leaf>,
    pub properties: FxHashMap<NameId, Property>,
    /// For the names that are not in `properties`, by the set of `name_patterns` that they match.
    pub undeclared_properties: Vec<ConstraintId>,
    pub name_patterns: Vec<Arc<Pattern>>,
    /// `propertyNames`.
    pub names: Option<Box<Constraint>>,
}

/// A value with a single textual form, after strings are unescaped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar<'a> {
    String(&'a [u8]),
    Integer(i64),
    Boolean(bool),
}

impl<'a> Scalar<'a> {
    pub fn from_value(value: &'a Value) -> Option<Self> {
        match value {
            Value::String(text) => Some(Self::String(text.as_bytes())),
            Value::Bool(flag) => Some(Self::Boolean(*flag)),
            _ => Self::from_number(value.as_f64()?),
        }
    }

    pub fn from_number(number: f64) -> Option<Self> {
        (number.fract() == 0.0 && number.abs() <= MAX_SAFE_INTEGER as f64).then_some(Self::Integer(number as i64))
    }
}

/// Constraints for an object, keyed by the value of the property `name`.
pub struct Discriminator {
    pub name_id: NameId,
    pub name: Box<[u8]>,
    pub strings: FxHashMap<Box<[u8]>, ConstraintId>,
    pub integers: FxHashMap<i64, ConstraintId>,
    /// For false and true.
    pub booleans: [ConstraintId; 2],
    /// For a value that no alternative lists.
    pub otherwise: ConstraintId,
    pub absent: ConstraintId,
}

impl Discriminator {
    #[inline]
    pub fn select_constraint(&self, value: Scalar) -> ConstraintId {
        let listed = match value {
            Scalar::String(text) => self.strings.get(text),
            Scalar::Integer(number) => self.integers.get(&number),
            Scalar::Boolean(flag) => Some(&self.booleans[usize::from(flag)]),
        };
        listed.copied().unwrap_or(self.otherwise)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Property {
    pub constraint: ConstraintId,
    pub counts: PropertyCounts,
}

impl Property {
    /// A property that the schema does not mention.
    pub fn undeclared(constraint: ConstraintId) -> Self {
        Self { constraint, counts: PropertyCounts::default() }
    }
}

/// The number of required properties that an object has, and the presence predicates that it satisfies.
#[derive(Clone, Copy, Default)]
pub struct PropertyCounts {
    pub required: u32,
    pub mask: PresenceMask,
}

impl Add for PropertyCounts {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { required: self.required + other.required, mask: self.mask | other.mask }
    }
}

impl Constraint {
    /// Creates a constraint that accepts every value of `inline_kinds`.
    pub fn new(inline_kinds: u8) -> Self {
        Self {
            inline_kinds,
            unchecked_kinds: inline_kinds | if inline_kinds & kind::NUMBER == 0 { 0 } else { kind::INTEGER },
            inspects_strings: false,
            declares_number: false,
            keeps_decimal_digits: false,
            declares_integer: false,
            is_integer: false,
            minimum: f64::NEG_INFINITY,
            maximum: f64::INFINITY,
            number_leaves: Vec::new(),
            length: 0..=usize::MAX,
            strings: None,
            patterns: Vec::new(),
            is_rfc3339: false,
            string_leaves: Vec::new(),
            prefix_items: Vec::new(),
            items: ANY,
            item_count: 0..=usize::MAX,
            properties: FxHashMap::default(),
            has_unique_items: false,
            discriminator: None,
            undeclared_properties: vec![ANY],
            name_patterns: Vec::new(),
            names: None,
            required_count: 0,
            property_count: 0..=usize::MAX,
            presence: None,
        }
    }

    /// Derives `unchecked_kinds` from the other fields.
    pub fn find_unchecked_kinds(&self) -> u8 {
        let is_unbounded = self.minimum == f64::NEG_INFINITY && self.maximum == f64::INFINITY;
        let accepts_integers = self.checks_inline(kind::NUMBER) && is_unbounded && self.number_leaves.is_empty();
        let select_kind = |kind, is_unchecked| if is_unchecked { kind } else { 0 };
        self.inline_kinds & (kind::NULL | kind::FALSE | kind::TRUE)
            | select_kind(kind::INTEGER, accepts_integers)
            | select_kind(kind::NUMBER, accepts_integers && !self.is_integer)
            // The printer examines a string that may be the digits of an integer.
            | select_kind(kind::STRING, self.accepts_any_string() && !self.declares_integer)
    }

    #[inline(always)]
    pub fn checks_inline(&self, kind: u8) -> bool {
        self.inline_kinds & kind != 0
    }

    /// Checks a `value` below 2^53. `is_integer` is false if the text has a fraction, even `.0`.
    #[inline(always)]
    pub fn accepts_small_number(&self, value: f64, is_integer: bool) -> bool {
        if self.unchecked_kinds & kind::from_number(is_integer) != 0 {
            return true;
        }
        let is_in_range = (self.minimum <= value) & (value <= self.maximum);
        (self.checks_inline(kind::NUMBER) & is_in_range & (is_integer | !self.is_integer))
            && (self.number_leaves.is_empty() || self.leaves_accept_small(value, is_integer))
    }

    #[inline(never)]
    fn leaves_accept_small(&self, value: f64, is_integer: bool) -> bool {
        self.leaves_accept(if is_integer { Number::Safe(value as i64) } else { Number::Float(value) })
    }

    #[inline]
    pub fn accepts_number(&self, number: Number) -> bool {
        let (value, is_integer) = (number.to_f64(), !matches!(number, Number::Float(_)));
        if value.abs() <= MAX_SAFE_INTEGER as f64 {
            return self.accepts_small_number(value, is_integer);
        }
        // A value that equals a bound once both are rounded may be on either side of it.
        let is_in_range = self.minimum < value && value < self.maximum;
        // A leaf would see any number but a 64-bit integer as a double.
        self.checks_inline(kind::NUMBER)
            && is_in_range
            && (is_integer || !self.is_integer)
            && if is_integer { self.leaves_accept(number) } else { self.number_leaves.is_empty() }
    }

    fn leaves_accept(&self, number: Number) -> bool {
        self.number_leaves.iter().all(|leaf| leaf.is_valid(Instance::Number(number)))
    }

    /// `text` is UTF-8 with no escapes, and has one byte for each character if it `is_ascii`.
    #[inline(always)]
    pub fn accepts_string(&self, text: &[u8], is_ascii: bool) -> bool {
        self.unchecked_kinds & kind::STRING != 0 || self.check_string(text, is_ascii)
    }

    #[inline(never)]
    fn check_string(&self, text: &[u8], is_ascii: bool) -> bool {
        let count_characters =
            || if is_ascii { text.len() } else { text.iter().filter(|&&byte| byte as i8 >= -0x40).count() };
        // A character has one to four bytes, which decides most length checks without counting.
        let has_valid_length = self.length.contains(&text.len()) && self.length.contains(&text.len().div_ceil(4))
            || self.length.contains(&count_characters());
        let passes_leaves = |text| {
            self.patterns.iter().all(|pattern| pattern.search_inline(text) == Some(true))
                && self.string_leaves.iter().all(|leaf| leaf.is_valid(Instance::String(text)))
        };
        self.checks_inline(kind::STRING)
            && has_valid_length
            && self.strings.as_ref().is_none_or(|strings| strings.contains(text))
            && (self.patterns.is_empty() && self.string_leaves.is_empty()
                || simdutf8::basic::from_utf8(text).is_ok_and(passes_leaves))
    }

    /// Checks a string with an unpaired surrogate, which UTF-8 cannot represent.
    pub fn accepts_any_string(&self) -> bool {
        self.checks_inline(kind::STRING) && !self.inspects_strings
    }

    #[inline(always)]
    pub fn get_item_constraint(&self, index: usize) -> ConstraintId {
        self.prefix_items.get(index).copied().unwrap_or(self.items)
    }

    /// Checks an array of `count` items. `text` returns the JSON text of the array.
    #[inline(always)]
    pub fn accepts_array<'a>(&self, count: usize, text: impl FnOnce() -> &'a [u8]) -> bool {
        self.checks_inline(kind::ARRAY)
            && self.item_count.contains(&count)
            && (!self.has_unique_items || count < 2 || lookahead::has_distinct_scalars(text(), count))
    }

    /// Checks an object that has `min_count` to `max_count` distinct properties.
    #[inline(always)]
    pub fn accepts_object(&self, counts: PropertyCounts, min_count: usize, max_count: usize) -> bool {
        (self.checks_inline(kind::OBJECT)
            & (counts.required == self.required_count)
            & (*self.property_count.start() <= min_count)
            & (max_count <= *self.property_count.end()))
            && self.presence.as_ref().is_none_or(|test| test.evaluate(counts.mask) == Some(true))
    }

    /// Whether `patternProperties` or `propertyNames` applies.
    #[inline(always)]
    pub fn inspects_names(&self) -> bool {
        !self.name_patterns.is_empty() || self.names.is_some()
    }

    /// Like [`Self::get_undeclared_constraint`], for a `name` in UTF-8.
    #[inline(always)]
    pub fn get_undeclared_property(&self, name: &[u8]) -> Property {
        let to_text = || str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name), Cow::Borrowed);
        Property::undeclared(self.get_undeclared_constraint(to_text))
    }

    /// Returns the constraint for a property that is not in `properties`. Calls `name` only when necessary.
    #[inline(always)]
    pub fn get_undeclared_constraint<'a>(&self, name: impl FnOnce() -> Cow<'a, str>) -> ConstraintId {
        if !self.inspects_names() {
            return self.undeclared_properties[0];
        }
        let name = name();
        self.match_name(&name).map_or(DEFERRED, |matches| self.undeclared_properties[matches])
    }

    /// Returns a bitmask of the `name_patterns` that match `name`. Returns `None` if `name` fails `propertyNames`, or if a
    /// pattern reaches its step limit.
    pub fn match_name(&self, name: &str) -> Option<usize> {
        self.names.as_ref().is_none_or(|names| names.accepts_string(name.as_bytes(), false)).then_some(())?;
        self.name_patterns
            .iter()
            .try_rfold(0, |mask, pattern| Some(mask << 1 | usize::from(pattern.search_inline(name)?)))
    }
}
