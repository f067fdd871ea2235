//! JSON text → tape, in one pass that also checks the constraints.
//!
//! [`super::tags`] describes the tape layout.

mod scalars;
mod short_values;

use std::cell::RefCell;

use self::short_values::{create_slot, read_one_value, read_short_items, read_short_properties};
use super::constraints::{ANY, PropertyCounts};
use super::layouts::{CacheId, InlineCache, KeyId, LayoutId, LayoutKey, Layouts, PendingLayouts};
use super::lookahead;
use super::plan::Plan;
use super::tags::json_value_tag as tag;
use super::validate::FullValidator;
use crate::error::{CodecError, ErrorKind};
use crate::json_text::document::Names;
use crate::json_text::scan::{self, peek_byte, skip_whitespace, syntax_error};
use crate::schema::Decode;
use crate::tape::{Output, Slot, TapeWriter, replace_invalid_utf8};

/// Returns the header of an array of `count` items, whose values are in `slots`.
#[inline(always)]
fn create_array_slot(slots: &[Slot], count: usize) -> Slot {
    let get_tag = |slot: &Slot| slot.hi() as i32 >> tag::SHIFT;
    let is_number = |slot: &Slot| (get_tag(slot) == tag::INT32) | !(tag::MIN..0).contains(&get_tag(slot));
    // A fold has no early exit, so the compiler vectorizes it.
    let are_all = |test: &dyn Fn(&Slot) -> bool| slots.iter().fold(true, |all, slot| all & test(slot));
    if slots.len() != count || !slots.first().is_none_or(is_number) || !are_all(&is_number) {
        return create_slot(tag::ARRAY, count as u32, 0);
    }
    create_slot(tag::NUMBERS, count as u32, (!are_all(&|slot| get_tag(slot) == tag::INT32)).into())
}

#[inline(always)]
fn is_container(first_byte: u8) -> bool {
    matches!(first_byte, b'[' | b'{')
}

pub struct Decoder {
    root: CacheId,
    validator: Option<FullValidator>,
    state: RefCell<(Layouts, Scratch)>,
}

#[derive(Default)]
struct Scratch {
    /// The keys of the open objects that did not match their expected layout: a [`KeyId`] or a string slot each.
    keys: Vec<u64>,
    text: Output,
    pending: PendingLayouts,
    objects_counted: u64,
}

impl Decoder {
    pub(super) fn new(plan: &Plan, names: &[String], validator: Option<FullValidator>) -> Self {
        Self { root: plan.root, validator, state: RefCell::new((Layouts::new(plan, names), Scratch::default())) }
    }

    /// Returns the property name of the key `id`.
    pub fn get_key_name(&self, id: KeyId) -> Option<String> {
        Some(self.state.borrow().0.keys.get(id as usize)?.name.to_string())
    }

    /// Returns the keys of the layout `id`, in order.
    pub fn get_layout_keys(&self, id: LayoutId) -> Option<Vec<KeyId>> {
        Some(self.state.borrow().0.layouts.get(id as usize)?.keys.iter().map(|entry| entry.key).collect())
    }
}

impl Decode for Decoder {
    /// The returned slot holds the tape index of the value.
    fn decode(&self, _root: usize, start: usize, tape: &mut TapeWriter) -> Result<Slot, CodecError> {
        const MAX_RETAINED_BYTES: usize = 64 << 10;
        let (layouts, scratch) = &mut *self.state.borrow_mut();
        let input = tape.input();
        let start = if input[start..].starts_with("\u{feff}".as_bytes()) { start + 3 } else { start };
        let root = Slot::from_halves(tape.slot_count() as u32, 0);
        let padded = tape.padded_input();
        let mut parser = Parser { input, padded, tape, layouts, scratch, passed_fast_path: true, depth: 0 };
        let parsed = parser.parse_message(&layouts.caches[self.root as usize], start);
        let passed_fast_path = parser.passed_fast_path;
        if parsed.is_err() || input.len() - start > MAX_RETAINED_BYTES {
            (scratch.keys, scratch.text) = Default::default();
        }
        let result = parsed.and_then(|()| match &self.validator {
            // The constraints have checked the bytes, and the result has replacement characters.
            Some(validator) if tape.replace_invalid_utf8 && simdutf8::basic::from_utf8(&input[start..]).is_err() => {
                validator.validate_text(replace_invalid_utf8(&input[start..]).as_bytes(), Names::MayRepeat)
            }
            Some(validator) if !passed_fast_path => validator.validate_text(&input[start..], Names::MayRepeat),
            _ => Ok(()),
        });
        match &result {
            Ok(()) if scratch.pending.is_empty() => {}
            Ok(()) => layouts.commit_layouts(std::mem::take(&mut scratch.pending)),
            Err(error) => {
                scratch.pending.clear();
                tape.invalid_value = matches!(error.get_kind(), ErrorKind::Invalid { .. }).then_some(root);
            }
        }
        result.map(|()| root)
    }
}

/// Each `parse_` method takes the offset of its token, and returns the offset after the token.
struct Parser<'a, 't> {
    input: &'t [u8],
    /// `input` and the arbitrary bytes after it, which allow fixed-size loads near the end of `input`.
    padded: &'t [u8],
    tape: &'a mut TapeWriter<'t>,
    layouts: &'a Layouts,
    scratch: &'a mut Scratch,
    /// Whether every value so far has satisfied its constraint.
    passed_fast_path: bool,
    depth: u32,
}

impl<'a> Parser<'a, '_> {
    fn parse_message(&mut self, root: &'a InlineCache, start: usize) -> Result<(), CodecError> {
        let end = skip_whitespace(self.input, self.parse_long_value(root, start)?);
        if end < self.input.len() { Err(syntax_error("the end of the message", self.input, end)) } else { Ok(()) }
    }

    #[inline(always)]
    fn get_cache(&self, id: CacheId) -> &'a InlineCache {
        &self.layouts.caches[id as usize]
    }

    #[inline(always)]
    fn parse_value(&mut self, cache: &'a InlineCache, offset: usize) -> Result<usize, CodecError> {
        let (end, constraint) = (self.input.len(), &*cache.constraint);
        match self.tape.append_block(
            #[inline(always)]
            |block| read_one_value(constraint, offset, end, block),
        ) {
            (0, _) => self.parse_long_value(cache, offset),
            (_, next) => Ok(next),
        }
    }

    /// Parses a value that the fast path has not read.
    #[inline(always)]
    fn parse_long_value(&mut self, cache: &'a InlineCache, offset: usize) -> Result<usize, CodecError> {
        match peek_byte(self.input, offset) {
            b'{' => self.parse_object(cache, offset),
            b'[' => self.parse_array(cache, offset),
            _ => self.parse_scalar(cache, offset),
        }
    }

    #[inline(never)]
    fn parse_value_after_whitespace(&mut self, cache: &'a InlineCache, offset: usize) -> Result<usize, CodecError> {
        self.parse_value(cache, skip_whitespace(self.input, offset))
    }

    #[inline(always)]
    fn open_container(&mut self, offset: usize) -> Result<usize, CodecError> {
        self.tape.check_depth(self.depth, offset)?;
        self.depth += 1;
        self.tape.reserve_slots(1, offset)
    }

    #[inline(always)]
    fn close_container(&mut self, header: usize, slot: Slot, is_accepted: bool) {
        self.depth -= 1;
        self.passed_fast_path &= is_accepted;
        self.tape.slots[header] = slot;
    }

    #[inline(never)]
    fn parse_array(&mut self, cache: &'a InlineCache, start: usize) -> Result<usize, CodecError> {
        let header = self.open_container(start)?;
        let (input, constraint, rest) = (self.input, &*cache.constraint, self.get_cache(cache.items));
        let (mut count, mut offset) = (0, skip_whitespace(input, start + 1));
        while count > 0 || peek_byte(input, offset) != b']' {
            let (item_count, end) = match constraint.prefix_items.get(count) {
                Some(&id) => (1, self.parse_value_after_whitespace(self.get_cache(id), offset)?),
                None if is_container(peek_byte(input, offset)) => (1, self.parse_long_value(rest, offset)?),
                None => {
                    match self.tape.append_block(|block| read_short_items(&rest.constraint, offset, input.len(), block))
                    {
                        (0, _) => (1, self.parse_scalar(rest, offset)?),
                        items => items,
                    }
                }
            };
            count += item_count;
            // A branch keeps the loads of these bytes off the critical path to the next item.
            if peek_byte(input, end) == b',' && peek_byte(input, end + 1) != b' ' {
                offset = end + 1;
                continue;
            }
            offset = skip_whitespace(input, end);
            match peek_byte(input, offset) {
                b',' => offset += 1 + usize::from(peek_byte(input, offset + 1) == b' '),
                b']' => break,
                _ => return Err(syntax_error("a comma or the end of the array", input, offset)),
            }
        }
        let slot = create_array_slot(&self.tape.slots[header + 1..self.tape.slot_count()], count);
        self.close_container(header, slot, constraint.accepts_array(count, || &input[start..=offset]));
        Ok(offset + 1)
    }

    #[inline(never)]
    fn parse_object(&mut self, mut cache: &'a InlineCache, mut offset: usize) -> Result<usize, CodecError> {
        if let Some(discriminator) = &cache.constraint.discriminator
            && let Some(case) = lookahead::select_case(self.input, offset, discriminator)
        {
            cache = self.get_cache(case);
        }
        let header = self.open_container(offset)?;
        let (mut id, mut matched) = (cache.expected.get(), 0);
        let layout = loop {
            let layout = &self.layouts.layouts[id as usize];
            (matched, offset) = self.parse_expected_properties(&layout.keys, matched, offset)?;
            if matched == layout.keys.len() && peek_byte(self.input, offset) == b'}' {
                let is_accepted = cache.constraint.accepts_object(layout.counts, matched, matched);
                self.close_container(header, create_slot(tag::LAYOUT, id, 0), is_accepted);
                return Ok(offset + 1);
            }
            let Some(branch) = self.layouts.find_branch(cache, layout, matched, &self.input[offset..]) else {
                break layout;
            };
            id = branch;
            cache.expected.set(id);
        };
        let first = self.scratch.keys.len();
        self.scratch.keys.extend(layout.keys[..matched].iter().map(|entry| u64::from(entry.key)));
        let end = self.parse_properties(cache, offset, matched == 0)?;
        self.close_object(cache, header, first, end)?;
        Ok(end)
    }

    /// Parses properties for as long as they have the `keys` from the index `matched` on. Returns the next index too.
    #[inline(always)]
    fn parse_expected_properties(
        &mut self,
        keys: &'a [LayoutKey],
        mut matched: usize,
        mut offset: usize,
    ) -> Result<(usize, usize), CodecError> {
        let (caches, end) = (&self.layouts.caches, self.input.len());
        while let Some(key) = keys.get(matched)
            && key.is_prefix_of(&self.padded[offset..])
            && offset + key.text.len() <= end
        {
            // Entering the loop over short values costs as much as reading one of them.
            if !is_container(peek_byte(self.input, offset + key.text.len())) {
                let (count, has_long_value);
                (count, (offset, has_long_value)) =
                    self.tape.append_block(|block| read_short_properties(&keys[matched..], caches, offset, end, block));
                matched += count;
                if count > 0 && !has_long_value {
                    continue;
                }
            }
            offset = self.parse_long_value(self.get_cache(keys[matched].cache), offset + keys[matched].text.len())?;
            matched += 1;
        }
        Ok((matched, offset))
    }

    /// Parses the remaining properties. `offset` is at the opening brace if `is_start`, or else after a value.
    #[inline(never)]
    fn parse_properties(
        &mut self,
        cache: &'a InlineCache,
        mut offset: usize,
        mut is_start: bool,
    ) -> Result<usize, CodecError> {
        let input = self.input;
        loop {
            if peek_byte(input, offset) != b',' && !is_start {
                offset = skip_whitespace(input, offset);
                match peek_byte(input, offset) {
                    b',' => {}
                    b'}' => return Ok(offset + 1),
                    _ => return Err(syntax_error("a comma or the end of the object", input, offset)),
                }
            }
            offset = skip_whitespace(input, offset + 1);
            match peek_byte(input, offset) {
                b'"' => is_start = false,
                b'}' if is_start => return Ok(offset + 1),
                _ => return Err(syntax_error("a property name", input, offset)),
            }
            let (value_cache, end) = self.parse_key(cache, offset + 1)?;
            offset = skip_whitespace(input, end);
            if peek_byte(input, offset) != b':' {
                return Err(syntax_error("a colon", input, offset));
            }
            offset += 1;
            if peek_byte(input, offset) == b' ' {
                std::hint::cold_path();
                offset += 1;
            }
            offset = self.parse_value(self.get_cache(value_cache), offset)?;
        }
    }

    /// Pushes the key at `start`, after its opening quote, onto `scratch.keys`. Returns the cache for its value.
    #[inline(always)]
    fn parse_key(&mut self, cache: &'a InlineCache, start: usize) -> Result<(CacheId, usize), CodecError> {
        if let Some((length, (id, value_cache))) = cache.short_keys.lookup_key(&self.padded[start..])
            && start + length <= self.input.len()
        {
            self.scratch.keys.push(id.into());
            return Ok((value_cache, start + length));
        }
        self.parse_key_slow(cache, start)
    }

    #[inline(never)]
    fn parse_key_slow(&mut self, cache: &'a InlineCache, start: usize) -> Result<(CacheId, usize), CodecError> {
        let (end, has_escapes) = scan::find_string_end(self.input, start)?;
        let is_exact = !has_escapes || self.unescape_string(start)?.1;
        let name = if has_escapes { self.scratch.text.as_slice() } else { &self.input[start..end] };
        if is_exact {
            if let Some(&id) = cache.keys.get(name) {
                self.scratch.keys.push(id.into());
                return Ok((self.layouts.keys[id as usize].cache, end + 1));
            }
            self.layouts.queue_key(cache, name, &mut self.scratch.pending);
        }
        let value_cache = cache.constraint.get_undeclared_property(name).constraint;
        let (slot, end) = self.parse_string(&self.get_cache(ANY).constraint, start)?;
        self.scratch.keys.push(slot.0);
        Ok((value_cache, end))
    }

    /// Closes an object whose keys are `scratch.keys[first..]`.
    #[inline(never)]
    fn close_object(
        &mut self,
        cache: &InlineCache,
        header: usize,
        first: usize,
        offset: usize,
    ) -> Result<(), CodecError> {
        let Scratch { keys, pending, objects_counted, .. } = &mut *self.scratch;
        let object_keys = &keys[first..];
        let is_known = object_keys.iter().all(|&key| key <= KeyId::MAX.into());
        let layout = match object_keys {
            [] => Some(Layouts::EMPTY),
            _ if is_known => cache.layouts.get(object_keys).copied(),
            _ => None,
        };
        let (slot, counts, min_count) = if let Some(id) = layout {
            cache.expected.set(id);
            (create_slot(tag::LAYOUT, id, 0), self.layouts.layouts[id as usize].counts, object_keys.len())
        } else {
            if is_known {
                self.layouts.queue_layout(cache, object_keys, pending);
            }
            let keys_index = self.tape.reserve_slots(1 + object_keys.len(), offset)?;
            self.tape.slots[keys_index] = Slot(object_keys.len() as u64);
            self.tape.slots[keys_index + 1..].iter_mut().zip(object_keys).for_each(|(slot, &key)| *slot = Slot(key));
            *objects_counted += 1;
            let known = object_keys.iter().filter_map(|&key| self.layouts.keys.get(usize::try_from(key).ok()?));
            let mut counts = PropertyCounts::default();
            for key in known {
                self.passed_fast_path &=
                    key.counts.required == 0 || key.counted_in.replace(*objects_counted) != *objects_counted;
                counts = counts + key.counts;
            }
            // The keys that are not required may all be duplicates of one key.
            (create_slot(tag::KEYED, keys_index as u32, 0), counts, counts.required.max(1) as usize)
        };
        let is_accepted = cache.constraint.accepts_object(counts, min_count, object_keys.len());
        keys.truncate(first);
        self.close_container(header, slot, is_accepted);
        Ok(())
    }
}
