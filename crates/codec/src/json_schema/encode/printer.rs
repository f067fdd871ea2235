//! Prints the entries of the tape, in one pass that also checks the constraints.

use std::mem::{replace, take};
use std::sync::Arc;

use super::names::{Name, PREFIX_BYTES};
use crate::json_schema::constraints::{ANY, Constraint, ConstraintId, Discriminator, PropertyCounts, Scalar, kind};
use crate::json_schema::lookahead::{self, MAX_LOOKAHEAD_BYTES};
use crate::json_schema::plan::Plan;
use crate::json_schema::precision;
use crate::json_schema::tags::json_entry_tag as tag;
use crate::json_text::print::{self, ScalarBuffer, UnitsOutcome};
use crate::json_text::scan;
use crate::tape::{MAX_SAFE_INTEGER, Output, Slot, TapeReader, Text};

/// The text, its length and its kind for `NULL`, `FALSE` and `TRUE`.
const CONSTANTS: [([u8; 8], usize, u8); 3] =
    [(*b"null    ", 4, kind::NULL), (*b"false   ", 5, kind::FALSE), (*b"true    ", 4, kind::TRUE)];

/// The output capacity for a separator, a short name and a short value.
const WINDOW_BYTES: usize = PREFIX_BYTES + size_of::<ScalarBuffer>();

#[inline(always)]
fn get_tag(entry: Slot) -> u32 {
    entry.hi() & ((1 << tag::BITS) - 1)
}

/// What the printer reads.
#[derive(Clone, Copy)]
struct Source<'a> {
    slots: &'a [Slot],
    narrow_units: &'a [u8],
    tape: &'a TapeReader<'a>,
    constraints: &'a [Arc<Constraint>],
    /// Whether a string of digits is printed as an integer where the schema declares one.
    reads_digit_strings: bool,
}

impl Source<'_> {
    /// Writes the entry at `index` if it is a short scalar, and clears `is_accepted` if it fails the constraint `id`,
    /// whose `unchecked_kinds` the caller has cached. Returns the length of the text and the index of the next entry.
    #[inline(always)]
    fn write_scalar(
        &self,
        index: usize,
        (id, unchecked_kinds): (ConstraintId, u8),
        buffer: &mut ScalarBuffer,
        is_accepted: &mut bool,
    ) -> Option<(usize, usize)> {
        let entry = self.slots[index];
        if get_tag(entry) == tag::STRING {
            let slot = self.slots[index + 1];
            let text = self.narrow_units.get(slot.lo() as usize..).or_else(|| self.tape.get_padded_bytes(slot))?;
            let length = print::write_short_string(text, slot.hi() as usize, buffer)?;
            if unchecked_kinds & kind::STRING == 0 {
                *is_accepted &= self.check_short_string(id, &text[..slot.hi() as usize])?;
            }
            return Some((length, entry.lo() as usize));
        }
        if get_tag(entry) == tag::NUMBER {
            let value = self.slots[index + 1].as_double();
            let (length, is_integer) = print::write_short_number(value, buffer)?;
            if unchecked_kinds & kind::from_number(is_integer) == 0 {
                *is_accepted &= self.check_short_number(id, value, is_integer);
            }
            return Some((length, index + 2));
        }
        let &(text, length, kind) = CONSTANTS.get(get_tag(entry).wrapping_sub(tag::NULL) as usize)?;
        buffer[..text.len()].copy_from_slice(&text);
        if unchecked_kinds & kind == 0 {
            *is_accepted = false;
        }
        Some((length, index + 1))
    }

    /// Returns `None` if `text` may have to be printed as an integer. Cold, so that the caller's loop keeps its registers.
    #[cold]
    #[inline(never)]
    fn check_short_string(&self, id: ConstraintId, text: &[u8]) -> Option<bool> {
        let constraint = &self.constraints[id as usize];
        (!(constraint.declares_integer && self.reads_digit_strings)).then(|| constraint.accepts_string(text, true))
    }

    #[cold]
    #[inline(never)]
    fn check_short_number(&self, id: ConstraintId, value: f64, is_integer: bool) -> bool {
        self.constraints[id as usize].accepts_small_number(value, is_integer)
    }
}

/// Why the loop over short properties has stopped.
enum NextStep<'a> {
    Reserve,
    /// The entry is a `NAME`, or the `END` of the object.
    Unnumbered,
    LongName(&'a Name, ConstraintId),
    /// The name has been printed.
    LongValue(ConstraintId),
}

/// Each `print_` method takes the index of an entry, and returns the index of the next entry.
pub struct Printer<'a> {
    source: Source<'a>,
    plan: &'a Plan,
    names: &'a [Name],
    output: &'a mut Output,
    /// For a UTF-16 string that needs escapes. It stays small, because JavaScript converts each long string itself.
    utf8_buffer: &'a mut Vec<u8>,
    /// Whether every value so far has satisfied its constraint.
    pub passed_fast_path: bool,
    /// The output offsets of the bigints that may be past 2^53.
    pub bigint_offsets: Vec<usize>,
    /// Whether one of those bigints needs the check in [`precision`].
    pub may_lose_precision: bool,
}

impl<'a> Printer<'a> {
    #[inline(always)]
    pub fn new(
        plan: &'a Plan,
        names: &'a [Name],
        reads_digit_strings: bool,
        tape: &'a TapeReader<'a>,
        output: &'a mut Output,
        utf8_buffer: &'a mut Vec<u8>,
    ) -> Self {
        let (slots, narrow_units) = (tape.slots, tape.get_narrow_units());
        Self {
            source: Source { slots, narrow_units, tape, constraints: &plan.constraints, reads_digit_strings },
            plan,
            names,
            output,
            utf8_buffer,
            passed_fast_path: true,
            bigint_offsets: Vec::new(),
            may_lose_precision: false,
        }
    }

    #[inline(always)]
    pub fn print_root(&mut self, index: usize) {
        match get_tag(self.source.slots[index]) {
            tag::OBJECT => self.print_object(self.plan.root, index + 1),
            _ => self.print_value(self.plan.root, index),
        };
    }

    /// Prints any value. The loops over properties and items write short scalars themselves.
    #[inline(never)]
    fn print_value(&mut self, id: ConstraintId, index: usize) -> usize {
        self.print_value_inline(id, index)
    }

    #[inline(always)]
    fn print_value_inline(&mut self, id: ConstraintId, index: usize) -> usize {
        let buffer = self.output.reserve_spare(size_of::<ScalarBuffer>()).first_chunk_mut().expect("it was reserved");
        let target = (id, self.source.constraints[id as usize].unchecked_kinds);
        let Some((length, next)) = self.source.write_scalar(index, target, buffer, &mut self.passed_fast_path) else {
            return self.print_long_value(id, index);
        };
        self.output.advance(length);
        next
    }

    /// Prints a value for which [`Source::write_scalar`] has returned `None`.
    #[inline(always)]
    fn print_long_value(&mut self, id: ConstraintId, index: usize) -> usize {
        match get_tag(self.source.slots[index]) {
            tag::OBJECT => self.print_object(id, index + 1),
            tag::ARRAY => self.print_array(id, index + 1),
            tag::NUMBER => self.print_number(id, index + 1),
            _ => self.print_text(id, index),
        }
    }

    #[inline(never)]
    fn print_number(&mut self, id: ConstraintId, index: usize) -> usize {
        let number = print::write_number(self.source.slots[index].as_double(), self.output);
        self.passed_fast_path &= self.source.constraints[id as usize].accepts_number(number);
        index + 1
    }

    #[inline(never)]
    fn print_text(&mut self, id: ConstraintId, index: usize) -> usize {
        let (constraint, entry, slot) =
            (&self.plan.constraints[id as usize], self.source.slots[index], self.source.slots[index + 1]);
        self.passed_fast_path &= match get_tag(entry) {
            tag::VERBATIM => self.print_verbatim(constraint, slot),
            tag::BIGINT => self.print_bigint(constraint, slot),
            tag::ANNOTATED_TIME if constraint.is_rfc3339 => {
                let text = self.source.tape.get_text(slot).to_str_lossy();
                self.print_utf8(constraint, text.as_bytes(), text.find('[').unwrap_or(text.len()))
            }
            _ => self.print_string(constraint, slot),
        };
        entry.lo() as usize
    }

    fn print_verbatim(&mut self, constraint: &Constraint, slot: Slot) -> bool {
        let text = self.source.tape.get_text(slot).to_str_lossy();
        self.output.put_bytes(text.as_bytes());
        scan::read_number(text.as_bytes(), 0).is_ok_and(|(number, _)| constraint.accepts_number(number))
    }

    fn print_bigint(&mut self, constraint: &Constraint, slot: Slot) -> bool {
        const MAX_SAFE_DIGITS: usize = 15;
        let start = self.output.len();
        let is_accepted = self.print_verbatim(constraint, slot);
        let digits = &self.output.as_slice()[start..];
        if digits.len() > MAX_SAFE_DIGITS {
            self.bigint_offsets.push(start);
            self.may_lose_precision |= constraint.declares_number || digits.len() > precision::MAX_INTEGER_DIGITS;
        }
        is_accepted
    }

    fn print_string(&mut self, constraint: &Constraint, slot: Slot) -> bool {
        let units = match self.source.tape.get_text(slot) {
            Text::Utf8(text) => {
                return self.print_utf8(
                    constraint,
                    self.source.tape.get_padded_bytes(slot).unwrap_or(text),
                    text.len(),
                );
            }
            Text::Utf16(units) => units,
        };
        let (start, padded_units) = (self.output.len(), self.source.tape.get_padded_units(slot));
        match print::try_write_plain_units(padded_units, units.len(), self.output, self.utf8_buffer) {
            UnitsOutcome::Printed => {
                constraint.accepts_string(&self.output.as_slice()[start + 1..self.output.len() - 1], false)
            }
            UnitsOutcome::NeedsEscapes(length) => {
                let padded = take(self.utf8_buffer);
                let is_accepted = self.print_utf8(constraint, &padded, length);
                *self.utf8_buffer = padded;
                is_accepted
            }
            UnitsOutcome::HasLoneSurrogate => {
                print::write_ill_formed_string(units, self.output);
                constraint.accepts_any_string()
            }
        }
    }

    /// Prints the text `source[..length]`.
    fn print_utf8(&mut self, constraint: &Constraint, source: &[u8], length: usize) -> bool {
        let text = &source[..length];
        if constraint.declares_integer
            && self.source.reads_digit_strings
            && let Ok((number, end)) = scan::read_number(text, 0)
            && end == text.len()
            && number.to_f64().abs() > MAX_SAFE_INTEGER as f64
            && text.strip_prefix(b"-").unwrap_or(text).iter().all(u8::is_ascii_digit)
            && text.len() <= precision::MAX_INTEGER_DIGITS
        {
            self.output.put_bytes(text);
            return constraint.accepts_number(number);
        }
        print::write_padded_string(source, length, self.output);
        constraint.accepts_string(text, false)
    }

    /// Closes a container. `separator` is still the opening bracket if the container is empty.
    #[inline(always)]
    fn close_container(&mut self, separator: u8, bracket: u8) {
        let is_empty = separator != b',';
        self.output.put_array([if is_empty { separator } else { bracket }, bracket], 1 + usize::from(is_empty));
    }

    #[inline(never)]
    fn print_array(&mut self, id: ConstraintId, mut index: usize) -> usize {
        let (slots, constraints) = (self.source.slots, self.source.constraints);
        let (constraint, start, mut count, mut separator) = (&*constraints[id as usize], self.output.len(), 0, b'[');
        while count < constraint.prefix_items.len() && get_tag(slots[index]) != tag::END {
            self.output.put_byte(replace(&mut separator, b','));
            (index, count) = (self.print_value(constraint.prefix_items[count], index), count + 1);
        }
        let target = (constraint.items, constraints[constraint.items as usize].unchecked_kinds);
        while get_tag(slots[index]) != tag::END {
            let spare = self.output.reserve_spare(1 + size_of::<ScalarBuffer>());
            spare[0] = replace(&mut separator, b',');
            let buffer = spare.last_chunk_mut().expect("it was reserved");
            let printed = match get_tag(slots[index]) {
                tag::OBJECT => None,
                _ => self.source.write_scalar(index, target, buffer, &mut self.passed_fast_path),
            };
            self.output.advance(1 + printed.map_or(0, |(length, _)| length));
            index = printed.map_or_else(|| self.print_long_value(target.0, index), |(_, next)| next);
            count += 1;
        }
        self.close_container(separator, b']');
        self.passed_fast_path &= constraint.accepts_array(count, || &self.output.as_slice()[start..]);
        index + 1
    }

    #[inline(always)]
    fn print_object(&mut self, id: ConstraintId, first: usize) -> usize {
        match &self.plan.constraints[id as usize].discriminator {
            Some(discriminator) => self.print_discriminated_object(id, discriminator, first),
            None => self.print_properties(id, first),
        }
    }

    #[inline(never)]
    fn print_discriminated_object(&mut self, id: ConstraintId, discriminator: &Discriminator, first: usize) -> usize {
        let (case, start, bigint_count) =
            (self.select_case(discriminator, first), self.output.len(), self.bigint_offsets.len());
        let next = self.print_properties(case.unwrap_or(id), first);
        // The decoder's lookahead has another limit, and its constraint determines which integers become doubles.
        if self.bigint_offsets.len() > bigint_count
            && (case.is_none() || self.output.len() - start > MAX_LOOKAHEAD_BYTES)
        {
            self.may_lose_precision |= lookahead::select_case(self.output.as_slice(), start, discriminator) != case;
        }
        next
    }

    #[inline(never)]
    fn print_properties(&mut self, id: ConstraintId, mut index: usize) -> usize {
        let (slots, names) = (self.source.slots, self.names);
        let (mut count, mut counts, mut separator) = (0, PropertyCounts::default(), b'{');
        while get_tag(slots[index]) != tag::END {
            // The inner loop keeps the output position in a register, until a property needs a call.
            let (spare, mut length) = (self.output.reserve_at_least(WINDOW_BYTES), 0);
            let next_step = loop {
                let name_id = (slots[index].hi() >> tag::BITS).wrapping_sub(1);
                let Some(name) = names.get(name_id as usize) else { break NextStep::Unnumbered };
                let Some(window) = spare.get_mut(length..).and_then(<[u8]>::first_chunk_mut::<WINDOW_BYTES>) else {
                    break NextStep::Reserve;
                };
                let property = name.lookup_property(name_id, id, self.plan);
                counts = counts + PropertyCounts { required: property.is_required.into(), mask: property.mask };
                count += 1;
                let prefix_length = name.prefix_length;
                if prefix_length > PREFIX_BYTES {
                    break NextStep::LongName(name, property.constraint);
                }
                window[..PREFIX_BYTES].copy_from_slice(&name.prefix);
                window[0] = replace(&mut separator, b',');
                length += prefix_length;
                let buffer = window[prefix_length..].first_chunk_mut().expect("the window has a scalar buffer");
                let target = (property.constraint, property.unchecked_kinds);
                match self.source.write_scalar(index, target, buffer, &mut self.passed_fast_path) {
                    Some((value_length, next)) => (length, index) = (length + value_length, next),
                    None => break NextStep::LongValue(property.constraint),
                }
            };
            self.output.advance(length);
            match next_step {
                NextStep::LongValue(value_id) => index = self.print_long_value(value_id, index),
                NextStep::LongName(name, value_id) => {
                    self.output.put_byte(replace(&mut separator, b','));
                    self.output.put_bytes(&name.get_whole_prefix()[1..]);
                    index = self.print_value(value_id, index);
                }
                NextStep::Unnumbered if get_tag(slots[index]) != tag::END => {
                    let printed_count;
                    (index, printed_count) = self.print_unnumbered_properties(id, index, replace(&mut separator, b','));
                    count += printed_count;
                }
                NextStep::Unnumbered | NextStep::Reserve => {}
            }
        }
        self.close_container(separator, b'}');
        self.passed_fast_path &= self.source.constraints[id as usize].accepts_object(counts, count, count);
        index + 1
    }

    /// Prints `separator` and the properties that have `NAME` entries from `index` on, in an object with the constraint
    /// `id`. Also returns their count.
    #[inline(never)]
    fn print_unnumbered_properties(&mut self, id: ConstraintId, mut index: usize, mut separator: u8) -> (usize, usize) {
        let Source { slots, tape, constraints, .. } = self.source;
        let (object, mut count) = (&*constraints[id as usize], 0);
        while get_tag(slots[index]) == tag::NAME {
            let (slot, value_index) = (slots[index + 1], slots[index].lo() as usize);
            let value_id = object.get_undeclared_constraint(|| tape.get_text(slot).to_str_lossy());
            self.output.put_byte(replace(&mut separator, b','));
            let buffer = self.output.reserve_spare(size_of::<ScalarBuffer>());
            let buffer = buffer.first_chunk_mut().expect("it was reserved");
            let name = tape.get_padded_bytes(slot);
            match name.and_then(|name| print::write_short_string(name, slot.hi() as usize, buffer)) {
                Some(length) => self.output.advance(length),
                None => _ = self.print_text(ANY, index),
            }
            self.output.put_byte(b':');
            (index, count) = (self.print_value_inline(value_id, value_index), count + 1);
        }
        (index, count)
    }

    /// Looks ahead from the entry `index` for the discriminator property, and returns the constraint for its value.
    #[inline(never)]
    fn select_case(&self, discriminator: &Discriminator, mut index: usize) -> Option<ConstraintId> {
        // Without a limit, nested objects would take quadratic time.
        const MAX_LOOKAHEAD_ENTRIES: usize = 1024;
        let (slots, mut depth) = (self.source.slots, 0_u32);
        for _ in 0..MAX_LOOKAHEAD_ENTRIES {
            let entry = slots[index];
            if depth == 0 && entry.hi() >> tag::BITS == discriminator.name_id + 1 {
                return Some(match get_tag(entry) {
                    tag::STRING => discriminator
                        .select_constraint(Scalar::String(&self.source.tape.get_text(slots[index + 1]).to_utf8()?)),
                    tag::NUMBER => discriminator.select_constraint(Scalar::from_number(slots[index + 1].as_double())?),
                    flag @ (tag::FALSE | tag::TRUE) => {
                        discriminator.select_constraint(Scalar::Boolean(flag == tag::TRUE))
                    }
                    _ => return None,
                });
            }
            (index, depth) = match get_tag(entry) {
                tag::STRING | tag::NAME | tag::VERBATIM | tag::BIGINT | tag::ANNOTATED_TIME => {
                    (entry.lo() as usize, depth)
                }
                tag::NUMBER => (index + 2, depth),
                tag::ARRAY | tag::OBJECT => (index + 1, depth + 1),
                tag::END if depth == 0 => return Some(discriminator.absent),
                tag::END => (index + 1, depth - 1),
                _ => (index + 1, depth),
            };
        }
        None
    }
}
