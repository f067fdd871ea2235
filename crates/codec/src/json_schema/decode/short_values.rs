//! The decoder's fast path for scalars: short ASCII strings, short numbers and constants. See [`BlockWriter`].

use crate::json_schema::constraints::{Constraint, kind};
use crate::json_schema::layouts::{InlineCache, LayoutKey};
use crate::json_schema::tags::{json_constant, json_value_tag as tag};
use crate::json_text::scan::{self, Number, ShortNumber};
use crate::tape::{BlockWriter, Slot};

/// The number of bytes of a string that are scanned at once. A short string ends within two such blocks.
const BLOCK_BYTES: usize = 32;
/// The input from the start of a value. The bytes after the value are arbitrary.
type ValueWindow = [u8; 2 + 2 * BLOCK_BYTES];
/// The input from the start of a [`LayoutKey`].
type PropertyWindow = [u8; 64 + size_of::<ValueWindow>()];

#[inline(always)]
pub fn create_slot(value_tag: i32, lo: u32, detail: u32) -> Slot {
    Slot::from_halves(lo, (value_tag as u32) << tag::SHIFT | detail)
}

#[inline(always)]
pub fn create_number_slot(number: &ShortNumber) -> Slot {
    if number.fraction_digits == 0 && number.digits == i64::from(number.digits as i32) {
        return create_slot(tag::INT32, number.digits as u32, 0);
    }
    Slot(number.to_f64().to_bits())
}

/// Reads the properties of leading `keys` from `offset`, in a message that ends at `end`. Returns their count, the
/// offset after them, and whether the next key is at that offset, with a value that is not short.
#[inline(always)]
pub fn read_short_properties(
    keys: &[LayoutKey],
    caches: &[InlineCache],
    mut offset: usize,
    end: usize,
    mut block: BlockWriter,
) -> (usize, (usize, bool)) {
    let slots = std::mem::take(&mut block.slots);
    let mut count = 0;
    for (key, target) in keys.iter().zip(slots) {
        let Some(window): Option<&PropertyWindow> = block.get_window(offset) else { break };
        let Some(length) = window.first_chunk().and_then(|text| key.match_short_text(text)) else { break };
        let value = window[length..].first_chunk().expect("a short key leaves a value window");
        let get_constraint = || &*caches[key.cache as usize].constraint;
        match read_short_value(value, offset + length, end, key.unchecked_kinds, get_constraint, &mut block) {
            Some((slot, next)) => (*target, offset, count) = (slot, next, count + 1),
            None => return (count, (offset, offset + length <= end)),
        }
    }
    (count, (offset, false))
}

/// Reads consecutive array items from `offset`. Returns their count, and the offset after the last one.
#[inline(always)]
pub fn read_short_items(
    constraint: &Constraint,
    mut offset: usize,
    end: usize,
    mut block: BlockWriter,
) -> (usize, usize) {
    let (unchecked_kinds, slots) = (constraint.unchecked_kinds, std::mem::take(&mut block.slots));
    let (mut count, mut item_end) = (0, offset);
    for target in slots {
        let Some(window) = block.get_window(offset) else { break };
        let Some((slot, next)) = read_short_value(window, offset, end, unchecked_kinds, || constraint, &mut block)
        else {
            break;
        };
        (*target, item_end, count) = (slot, next, count + 1);
        // A branch keeps the load of these bytes off the critical path to the next item.
        offset = match block.get_window(next) {
            Some(b", ") => {
                std::hint::cold_path();
                next + 2
            }
            Some([b',', _]) => next + 1,
            _ => break,
        };
    }
    (count, item_end)
}

/// Reads the value at `offset`. Returns 1 and the offset after the value, or 0 and `offset` if the value is not short.
#[inline(always)]
pub fn read_one_value(constraint: &Constraint, offset: usize, end: usize, mut block: BlockWriter) -> (usize, usize) {
    if let Some(window) = block.get_window(offset)
        && let [target, ..] = std::mem::take(&mut block.slots)
        && let Some((slot, next)) =
            read_short_value(window, offset, end, constraint.unchecked_kinds, || constraint, &mut block)
    {
        *target = slot;
        return (1, next);
    }
    (0, offset)
}

/// Returns the slot for the value in `window`, which is at `offset`, and the offset after the value. Returns `None`
/// unless the value is short, ends by `end`, and satisfies the constraint that has `unchecked_kinds`.
#[inline(always)]
fn read_short_value<'c>(
    window: &ValueWindow,
    offset: usize,
    end: usize,
    unchecked_kinds: u8,
    get_constraint: impl FnOnce() -> &'c Constraint,
    block: &mut BlockWriter,
) -> Option<(Slot, usize)> {
    if window[0] == b'"' {
        let [first, second] = window[1..].as_chunks().0 else { unreachable!("the window has two blocks") };
        let mut length = scan::count_plain_bytes::<true, BLOCK_BYTES>(first);
        if length == BLOCK_BYTES {
            length += scan::count_plain_bytes::<true, BLOCK_BYTES>(second);
        }
        let next = offset + length + 2;
        if window[1 + length] != b'"'
            || next > end
            || unchecked_kinds & kind::STRING == 0 && !check_string(get_constraint(), &window[1..=length])
        {
            return None;
        }
        return Some((create_slot(tag::STRING, block.extend_chunk(offset + 1, length)?.lo(), length as u32), next));
    }
    if window[0] <= b'9' {
        let Some(number) = ShortNumber::read_padded(window.first_chunk()?) else {
            let (slot, length) = read_long_decimal(window, get_constraint())?;
            return (offset + length < end).then_some((slot, offset + length));
        };
        let is_unchecked = unchecked_kinds & kind::from_number(number.fraction_digits == 0) != 0;
        // The byte that ends the number must be a part of the message.
        return (offset + number.end < end
            && (is_unchecked || check_number(get_constraint(), number.to_f64(), number.fraction_digits == 0)))
        .then(|| (create_number_slot(&number), offset + number.end));
    }
    // Booleans and nulls alternate unpredictably, so no branch tells them apart.
    let word = u64::from_le_bytes(*window.first_chunk()?);
    let starts_with = |text: &[u8; 8], length: u32| (word ^ u64::from_le_bytes(*text)) << (64 - 8 * length) == 0;
    let (is_false, is_true) = (starts_with(b"false   ", 5), starts_with(b"true    ", 4));
    let value_kind = u8::from(starts_with(b"null    ", 4)) * kind::NULL
        + u8::from(is_false) * kind::FALSE
        + u8::from(is_true) * kind::TRUE;
    let code = u32::from(is_false) * json_constant::FALSE + u32::from(is_true) * json_constant::TRUE;
    let next = offset + 4 + usize::from(is_false);
    (value_kind & unchecked_kinds != 0 && next <= end).then(|| (create_slot(tag::CONSTANT, code, 0), next))
}

/// Reads a computed double, which usually has 16 or 17 digits. Cold, so that the caller's loop keeps its registers.
#[cold]
#[inline(never)]
fn read_long_decimal(window: &ValueWindow, constraint: &Constraint) -> Option<(Slot, usize)> {
    let (value, length) = scan::read_long_decimal(window)?;
    (!constraint.keeps_decimal_digits && constraint.accepts_number(Number::Float(value)))
        .then_some((Slot(value.to_bits()), length))
}

#[cold]
#[inline(never)]
fn check_string(constraint: &Constraint, ascii: &[u8]) -> bool {
    constraint.accepts_string(ascii, true)
}

#[cold]
#[inline(never)]
fn check_number(constraint: &Constraint, value: f64, is_integer: bool) -> bool {
    constraint.accepts_small_number(value, is_integer)
}
