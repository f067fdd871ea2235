//! Finds the numbers in a result that are unchanged [long numbers](crate::value::LongNumber) of the input.
//!
//! JSONata has only doubles, and a double has no identity. So the expression runs on the rounded input, which gives the
//! result, and again on a _marked_ input, in which each long number is a distinct double near its own. Where the second
//! result has such a marker, the expression has moved that number.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use jsonata_core::value::JValue;

use super::ResultLimits;
use crate::rule::RuleError;

/// The low bits in which a marker may differ from its double.
const MARKER_MASK: u64 = (1 << 24) - 1;
/// The relative difference up to which two results count as one computation on a double and on its marker.
const TOLERANCE: f64 = 1e-8;

/// Given a string of a document, returns its double if the string is the placeholder of a long number.
pub type FindDouble<'a> = dyn Fn(&Rc<str>) -> Option<f64> + 'a;

/// The long numbers of one document. Doubles are stored as their bits.
#[derive(Default)]
pub struct LongNumberIndex {
    markers_by_text: HashMap<Rc<str>, u64>,
    /// By double and marker.
    placeholders: HashMap<(u64, u64), JValue>,
    /// By double: the placeholder of the only number in the document that has this double, or `None` if there are several.
    unique_placeholders: HashMap<u64, Option<JValue>>,
}

/// Returns a copy of `value`, in which `convert` has replaced each scalar.
fn map_scalars(value: &JValue, convert: &mut impl FnMut(&JValue) -> JValue) -> JValue {
    match value {
        JValue::Array(items) => JValue::array(items.iter().map(|item| map_scalars(item, convert)).collect()),
        JValue::Object(object) => {
            JValue::object(object.iter().map(|(key, child)| (key.clone(), map_scalars(child, convert))).collect())
        }
        scalar => convert(scalar),
    }
}

/// Returns `document` with the double of each long number in place of its placeholder.
pub fn round_document(document: &JValue, find_double: &FindDouble) -> JValue {
    map_scalars(document, &mut |scalar| match scalar {
        JValue::String(text) if let Some(double) = find_double(text) => JValue::Number(double),
        other => other.clone(),
    })
}

fn is_near(left: f64, right: f64) -> bool {
    (left - right).abs() <= TOLERANCE * left.abs().max(1.0)
}

impl LongNumberIndex {
    /// Also returns `document` with the marker of each long number in place of its placeholder.
    pub fn mark_document(document: &JValue, find_double: &FindDouble) -> (Self, JValue) {
        let (mut index, mut other_doubles) = (Self::default(), HashSet::new());
        let marked = map_scalars(document, &mut |scalar| match scalar {
            JValue::String(text) if let Some(double) = find_double(text) => {
                JValue::Number(f64::from_bits(index.assign_marker(text, double.to_bits())))
            }
            other => {
                other_doubles.extend(other.as_f64().map(f64::to_bits));
                other.clone()
            }
        });
        for (double, placeholder) in &mut index.unique_placeholders {
            placeholder.take_if(|_| other_doubles.contains(double));
        }
        (index, marked)
    }

    fn assign_marker(&mut self, text: &Rc<str>, double: u64) -> u64 {
        let marker = double ^ (self.markers_by_text.len() as u64 % MARKER_MASK + 1);
        *self.markers_by_text.entry(text.clone()).or_insert_with(|| {
            let placeholder = JValue::String(text.clone());
            self.placeholders.insert((double, marker), placeholder.clone());
            self.unique_placeholders.entry(double).and_modify(|other| *other = None).or_insert(Some(placeholder));
            marker
        })
    }

    /// Returns `result` with the placeholder of each long number in place of its double. `marked` is the result for the
    /// marked document, unless that evaluation has failed.
    pub fn restore_numbers(&self, result: &JValue, marked: Option<&JValue>) -> Result<JValue, RuleError> {
        self.restore_value(result, marked, true, 0, &mut ResultLimits::default())
    }

    /// `is_aligned` is false inside array items that differ between the results. The markers may have changed the order
    /// of those items, or have selected other ones.
    fn restore_value(
        &self,
        value: &JValue,
        marked: Option<&JValue>,
        is_aligned: bool,
        depth: u32,
        limits: &mut ResultLimits,
    ) -> Result<JValue, RuleError> {
        limits.count_value(depth)?;
        Ok(match value {
            JValue::Number(number) if let Some(unique) = self.unique_placeholders.get(&number.to_bits()) => {
                match marked.and_then(JValue::as_f64).filter(|_| is_aligned || unique.is_some()) {
                    Some(marker) if let Some(moved) = self.find_placeholder(*number, marker) => moved.clone(),
                    Some(computed) if is_near(*number, computed) => value.clone(),
                    _ => unique.clone().ok_or(
                        "the result depends on which of several numbers with the same double it contains, so one may have been rounded",
                    )?,
                }
            }
            JValue::Array(items) => {
                let marked_items = marked.and_then(JValue::as_array).filter(|other| other.len() == items.len());
                let mut restored = Vec::with_capacity(items.len());
                for (index, item) in items.iter().enumerate() {
                    let marked = marked_items.map(|items| &items[index]);
                    let is_aligned = is_aligned
                        && marked.is_some_and(|marked| self.is_same_value(item, marked, depth, &mut limits.clone()));
                    restored.push(self.restore_value(item, marked, is_aligned, depth + 1, limits)?);
                }
                JValue::array(restored)
            }
            JValue::Object(object) => {
                let entries = object.iter().map(|(key, child)| {
                    let marked = marked.and_then(JValue::as_object).and_then(|object| object.get(key));
                    Ok((key.clone(), self.restore_value(child, marked, is_aligned, depth + 1, limits)?))
                });
                JValue::object(entries.collect::<Result<_, RuleError>>()?)
            }
            other => other.clone(),
        })
    }

    fn find_placeholder(&self, double: f64, marker: f64) -> Option<&JValue> {
        self.placeholders.get(&(double.to_bits(), marker.to_bits()))
    }

    /// Whether `value` and `marked` differ only by the effect of the markers on their numbers.
    fn is_same_value(&self, value: &JValue, marked: &JValue, depth: u32, limits: &mut ResultLimits) -> bool {
        let is_within_limits = limits.count_value(depth).is_ok();
        let mut is_same_child = |child: &JValue, marked: &JValue| self.is_same_value(child, marked, depth + 1, limits);
        match (value, marked) {
            _ if !is_within_limits => false,
            // Two integers, such as ids, can be near each other.
            (&JValue::Number(number), &JValue::Number(marked)) => {
                number == marked
                    || self.find_placeholder(number, marked).is_some()
                    || (number.fract() != 0.0 || marked.fract() != 0.0) && is_near(number, marked)
            }
            (JValue::Array(items), JValue::Array(marked)) => {
                items.len() == marked.len() && items.iter().zip(marked.iter()).all(|(item, it)| is_same_child(item, it))
            }
            (JValue::Object(object), JValue::Object(marked)) => {
                object.iter().all(|(key, child)| marked.get(key).is_none_or(|it| is_same_child(child, it)))
            }
            _ => value == marked,
        }
    }
}
