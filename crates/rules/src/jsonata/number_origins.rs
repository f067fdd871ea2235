//! Finds the numbers that a migration has moved unchanged from a field whose type gives the number its meaning.
//!
//! A JSONata number has no type. So the importer asks for the origin of a number, and if the message has an equal number
//! that would need other treatment, the rules run again with a _marker_, a distinct double near that number, in its
//! place. The number was moved if the second result has the marker at the same path. Other messages run the rules once.

use std::cell::{OnceCell, RefCell};
use std::hash::BuildHasher;

use jsonata_core::value::JValue;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use schemawire_codec::model::{Logical, TimeUnit};

use crate::value::Value;

/// The low bits in which a marker may differ from its number.
const MARKER_MASK: u64 = (1 << 16) - 1;
/// From this count on, a timestamp does not equal a count in another unit by coincidence, so no second run is needed.
/// A time of day can: noon in microseconds is also a midnight in milliseconds.
const MIN_DISTINCTIVE_COUNT: u64 = 1 << 32;

/// The type of the field that a number of the message comes from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    Days,
    Millis,
    Micros,
    Nanos,
    /// A Protobuf float or double without a fraction.
    Double,
}

impl Origin {
    const ALL: [Self; 5] = [Self::Days, Self::Millis, Self::Micros, Self::Nanos, Self::Double];

    /// Returns the unit of `logical`, if that is a date, a time or a timestamp.
    pub fn from_logical(logical: &Logical) -> Option<Self> {
        match logical.get_inner() {
            Logical::Date => Some(Self::Days),
            Logical::Time(unit) | Logical::Timestamp(unit) | Logical::LocalTimestamp(unit) => Some(match unit {
                TimeUnit::Millis => Self::Millis,
                TimeUnit::Micros => Self::Micros,
                TimeUnit::Nanos => Self::Nanos,
            }),
            _ => None,
        }
    }

    /// The hash keeps a multiple of one marker from being the marker of the product.
    fn create_marker(self, number: f64) -> f64 {
        let hash = FxBuildHasher.hash_one((number.to_bits().swap_bytes(), self));
        f64::from_bits(number.to_bits() ^ ((hash & MARKER_MASK & !7) | (self as u64 + 1)))
    }

    /// Returns the origin for which `marked` is the marker of `number`.
    pub fn from_marker(number: f64, marked: &JValue) -> Option<Self> {
        let marker = marked.as_f64()?.to_bits();
        Self::ALL.into_iter().find(|origin| origin.create_marker(number).to_bits() == marker)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TypedNumber {
    bits: u64,
    origin: Origin,
    is_time_of_day: bool,
}

/// The typed numbers of one message. Doubles are stored as their bits.
#[derive(Default)]
pub struct NumberOrigins {
    numbers: Vec<TypedNumber>,
    /// One bit for each origin in `numbers`.
    origin_mask: u8,
    /// `numbers`, sorted. Built on first use while the result is imported.
    sorted_numbers: OnceCell<Vec<TypedNumber>>,
    /// The numbers whose origin the importer needs. The second export replaces them with markers.
    requested_numbers: RefCell<FxHashSet<u64>>,
    /// By their address in the result.
    moved_numbers: FxHashMap<usize, Origin>,
}

impl NumberOrigins {
    /// Records a `number` of the message. Returns its marker if the importer has asked for its origin.
    pub fn add_number(&mut self, number: f64, origin: Origin, is_time_of_day: bool) -> Option<JValue> {
        self.numbers.push(TypedNumber { bits: number.to_bits(), origin, is_time_of_day });
        self.origin_mask |= 1 << origin as u8;
        let is_requested = self.requested_numbers.get_mut().contains(&number.to_bits());
        is_requested.then(|| JValue::Number(origin.create_marker(number)))
    }

    /// Whether the import must be repeated after [`Self::record_moved_numbers`].
    pub fn has_requests(&self) -> bool {
        !self.requested_numbers.borrow().is_empty()
    }

    /// Whether `value`, which is the integer `count`, is a time of the message in another unit than `unit`.
    pub fn is_in_other_unit(&self, value: &Value, count: i64, unit: Origin) -> bool {
        // Zero is the same in every unit, -1 stands for an unknown time, and the extremes stand for infinity.
        let is_sentinel = matches!(count, -1 | 0) || count.unsigned_abs() >= i64::MAX as u64;
        if is_sentinel || self.origin_mask & !(1 << unit as u8) == 0 {
            return false;
        }
        let equal_numbers = self.find_numbers(count as f64);
        if count.unsigned_abs() >= MIN_DISTINCTIVE_COUNT && equal_numbers.iter().any(|it| !it.is_time_of_day) {
            return equal_numbers.iter().all(|it| it.origin != unit);
        }
        equal_numbers.iter().any(|it| it.origin != unit)
            && self.request_origin(value, count as f64).is_some_and(|origin| origin != unit)
    }

    /// Whether `value`, which is `number`, is a Protobuf float or double of the message that has no fraction.
    pub fn is_moved_double(&self, value: &Value, number: f64) -> bool {
        self.find_numbers(number).iter().any(|it| it.origin == Origin::Double)
            && self.request_origin(value, number) == Some(Origin::Double)
    }

    fn find_numbers(&self, number: f64) -> &[TypedNumber] {
        let sorted = self.sorted_numbers.get_or_init(|| {
            let mut sorted = self.numbers.clone();
            sorted.sort_unstable();
            sorted.dedup();
            sorted
        });
        let bits = number.to_bits();
        &sorted[sorted.partition_point(|it| it.bits < bits)..sorted.partition_point(|it| it.bits <= bits)]
    }

    /// Always `None` during the first import.
    fn request_origin(&self, value: &Value, number: f64) -> Option<Origin> {
        self.requested_numbers.borrow_mut().insert(number.to_bits());
        self.moved_numbers.get(&std::ptr::from_ref(value).addr()).copied()
    }

    /// `marked` is the result of the second run. `result` must stay at its address until it has been imported again.
    pub fn record_moved_numbers(&mut self, result: &Value, marked: &JValue) {
        match (result, marked) {
            (&Value::Double(number), _) if let Some(origin) = Origin::from_marker(number, marked) => {
                self.moved_numbers.insert(std::ptr::from_ref(result).addr(), origin);
            }
            (Value::List(items), JValue::Array(marked)) => {
                items.iter().zip(marked.iter()).for_each(|(item, marked)| self.record_moved_numbers(item, marked));
            }
            (Value::Map(entries), JValue::Object(marked)) => {
                for (key, value) in entries.iter() {
                    if let Some(marked) = key.as_str().and_then(|key| marked.get(key)) {
                        self.record_moved_numbers(value, marked);
                    }
                }
            }
            _ => {}
        }
    }
}
