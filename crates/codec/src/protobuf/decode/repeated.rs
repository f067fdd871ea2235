//! Repeated fields and maps.
//!
//! Writers put a field's items one after another, so each such run is counted first and allocated exactly. The slot
//! before the items holds the capacity, which doubles when more runs follow, so interleaved fields take linear time.

use super::DecodeState;
use super::plan::{FieldPlan, Mode};
use super::scalar::read_scalar;
use crate::error::CodecError;
use crate::protobuf::scan::{read_delimited_range, read_tag, skip_scalar};
use crate::protobuf::wire::{self, Kind, specialize};
use crate::tape::{Slot, read_varint};

impl DecodeState<'_, '_> {
    /// Reads a field that is not a plain singular one. For a collection, appends the run of items at `offset`.
    #[inline(always)]
    pub(super) fn read_by_mode(
        &mut self,
        field: &FieldPlan,
        slot: usize,
        offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        match field.mode {
            Mode::ClosedEnum | Mode::ClosedEnumList => return self.read_closed_enum(field, slot, offset, end),
            Mode::LastOfPacked => return self.read_last_of_packed(field, slot, offset, end),
            _ => self.depth += 1,
        }
        self.tape.check_depth(self.depth, offset)?;
        let next = match field.mode {
            Mode::Packed => self.read_packed(field.kind, slot, offset, end),
            Mode::Map => self.read_map_entries(field, slot, offset, end),
            Mode::ClosedEnumMap => self.read_closed_enum_entry(field, slot, offset, end),
            _ if field.kind == Kind::Message => self.read_messages(field, slot, offset, end),
            _ => self.read_items(field, slot, offset, end),
        };
        self.depth -= 1;
        next
    }

    /// Adds `count` items of `WIDTH` slots to the collection in `slot`. Returns the slot index and the item
    /// index of the first new item.
    #[inline(always)]
    pub(super) fn extend_collection<const WIDTH: usize>(
        &mut self,
        slot: usize,
        count: usize,
        offset: usize,
    ) -> Result<(usize, usize), CodecError> {
        let existing = self.tape.slots[slot].hi() as usize;
        let first = if existing == 0 {
            let header = self.tape.reserve_slots(1 + count * WIDTH, offset)?;
            self.tape.slots[header] = Slot((count * WIDTH) as u64);
            header + 1
        } else {
            self.grow_collection(self.tape.slots[slot].lo() as usize, existing * WIDTH, count * WIDTH, offset)?
        };
        self.tape.slots[slot] = Slot::from_halves(first as u32, (existing + count) as u32);
        Ok((first + existing * WIDTH, existing))
    }

    #[inline(never)]
    fn grow_collection(&mut self, first: usize, used: usize, added: usize, offset: usize) -> Result<usize, CodecError> {
        let capacity = self.tape.slots[first - 1].lo() as usize;
        if used + added <= capacity {
            return Ok(first);
        }
        let is_last = first + capacity == self.tape.slot_count();
        let new_capacity = if is_last { used + added } else { (used + added).max(2 * capacity) };
        let header = self.tape.grow_block(first - 1, 1 + capacity, 1 + new_capacity, offset)?;
        self.tape.slots[header] = Slot(new_capacity as u64);
        Ok(header + 1)
    }

    /// Counts the consecutive items with `tag`. It stops at a malformed item, which the caller then reports.
    #[inline(always)]
    fn count_consecutive_items(&self, tag: u32, wire_type: u32, mut offset: usize, end: usize) -> usize {
        let mut count = 1;
        // Skipping a group reads all of it, which would take quadratic time for nested groups.
        while wire_type != wire::START_GROUP
            && let Ok(next) = skip_scalar(wire_type, self.input, offset, end)
            && next < end
            && let Ok((found, value_offset)) = read_tag(self.input, next)
            && found == u64::from(tag)
        {
            count += 1;
            offset = value_offset;
        }
        count
    }

    /// Like [`Self::read_items`], with one reservation for the blocks of all messages, and no call for each.
    #[inline(never)]
    fn read_messages(
        &mut self,
        field: &FieldPlan,
        slot: usize,
        mut offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let plan = &self.decoder.plans[field.type_index as usize];
        let count = self.count_consecutive_items(field.tag, wire::DELIMITED, offset, end);
        let (first, existing) = self.extend_collection::<1>(slot, count, offset)?;
        self.depth += 1;
        let mut block = self.open_messages(plan, count, offset).map_err(|error| error.at_index(existing))?;
        for index in 0..count {
            if index > 0 {
                offset = read_varint(self.input, offset)?.1;
            }
            self.tape.slots[first + index] = Slot(block as u64);
            let next = match read_delimited_range(self.input, offset, end) {
                Ok((start, value_end)) => self.read_fields_inline::<false>(plan, block, start, value_end),
                Err(error) => Err(error),
            };
            offset = next.map_err(|error| error.at_index(existing + index))?;
            self.detect_missing_required(plan, block);
            block += plan.template.len();
        }
        self.depth -= 1;
        Ok(offset)
    }

    #[inline(never)]
    fn read_items(
        &mut self,
        field: &FieldPlan,
        slot: usize,
        mut offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let (kind, input) = (field.kind, self.input);
        specialize!(kind in [String] => {
            let count = self.count_consecutive_items(field.tag, kind.wire_type(), offset, end);
            let (first, existing) = self.extend_collection::<1>(slot, count, offset)?;
            for index in 0..count {
                if index > 0 {
                    offset = read_varint(input, offset)?.1;
                }
                let next = if kind == Kind::Group {
                    self.tape.slots[first + index] = Slot::NULL;
                    self.read_nested_message(field, first + index, offset, end)
                } else {
                    self.read_scalar_into(kind, first + index, offset, end)
                };
                offset = next.map_err(|error| error.at_index(existing + index))?;
            }
            Ok(offset)
        })
    }

    #[inline(always)]
    fn read_scalar_into(&mut self, kind: Kind, slot: usize, offset: usize, end: usize) -> Result<usize, CodecError> {
        let (value, next) = read_scalar(kind, self.input, offset, end, self.tape)?;
        self.tape.slots[slot] = value;
        Ok(next)
    }

    /// An entry is a message whose block is the key and value slots of the map itself.
    #[inline(never)]
    pub(super) fn read_map_entries(
        &mut self,
        field: &FieldPlan,
        slot: usize,
        mut offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let plans = &self.decoder.plans;
        let entry = &plans[field.type_index as usize];
        let count = self.count_consecutive_items(field.tag, wire::DELIMITED, offset, end);
        let (first, existing) = self.extend_collection::<2>(slot, count, offset)?;
        for index in 0..count {
            if index > 0 {
                offset = read_varint(self.input, offset)?.1;
            }
            let block = first + 2 * index;
            let (start, value_end) = read_delimited_range(self.input, offset, end)?;
            self.tape.slots[block..block + 2].copy_from_slice(&entry.template[..2]);
            offset = self
                .read_fields_inline::<false>(entry, block, start, value_end)
                .map_err(|error| error.at_index(existing + index))?;
            if matches!(entry.dense_fields[1].kind, Kind::String | Kind::UnverifiedString) {
                self.tape.slots[block] = self.tape.write_key(self.tape.slots[block], offset)?;
            }
            if self.tape.slots[block + 1].is_null() {
                self.write_empty_message(entry.dense_fields[2].type_index as usize, block + 1, offset)?;
            }
        }
        Ok(offset)
    }

    /// Writes the value of a map entry that omits its message.
    #[cold]
    fn write_empty_message(&mut self, message: usize, slot: usize, offset: usize) -> Result<(), CodecError> {
        let plan = &self.decoder.plans[message];
        let block = self.open_messages(plan, 1, offset)?;
        self.tape.slots[slot] = Slot(block as u64);
        self.detect_missing_required(plan, block);
        Ok(())
    }

    #[inline(never)]
    fn read_packed(&mut self, kind: Kind, slot: usize, offset: usize, end: usize) -> Result<usize, CodecError> {
        let (mut offset, value_end) = read_delimited_range(self.input, offset, end)?;
        let input = self.input;
        let bytes = &input[offset..value_end];
        let (count, is_complete) = match kind.wire_type() {
            wire::FIXED32 => (bytes.len() / 4, bytes.len().is_multiple_of(4)),
            wire::FIXED64 => (bytes.len() / 8, bytes.len().is_multiple_of(8)),
            _ => (count_varints(bytes), bytes.last().is_none_or(|byte| *byte < 0x80)),
        };
        if !is_complete {
            let message = format!("a packed {} list of {} bytes ends inside a value", kind.get_name(), bytes.len());
            return Err(CodecError::new_malformed(message, value_end));
        }
        if count == 0 {
            return Ok(value_end);
        }
        let (first, _) = self.extend_collection::<1>(slot, count, offset)?;
        let items = &mut self.tape.slots[first..first + count];
        match kind {
            Kind::Double => convert_fixed_items(items, bytes, |bytes| Slot::from_double(f64::from_le_bytes(bytes))),
            Kind::Float => {
                convert_fixed_items(items, bytes, |bytes| Slot::from_double(f32::from_le_bytes(bytes).into()))
            }
            Kind::Fixed32 | Kind::Sfixed32 => {
                convert_fixed_items(items, bytes, |bytes| Slot::from_int(i32::from_le_bytes(bytes)))
            }
            Kind::Enum | Kind::Int32 | Kind::Uint32 => {
                for item in items {
                    let (value, next) = read_varint(input, offset)?;
                    (*item, offset) = (Slot::from_int(value as i32), next);
                }
            }
            _ => specialize!(kind in [Sint32, Int64, Uint64, Sint64] => {
                for slot in first..first + count {
                    offset = self.read_scalar_into(kind, slot, offset, value_end)?;
                }
            }),
        }
        Ok(value_end)
    }
}

/// Sums blocks of 128 bytes in a `u8`, which the compiler vectorizes.
fn count_varints(bytes: &[u8]) -> usize {
    let continued = bytes.chunks(128).map(|block| usize::from(block.iter().map(|byte| byte >> 7).sum::<u8>()));
    bytes.len() - continued.sum::<usize>()
}

#[inline(always)]
fn convert_fixed_items<const N: usize>(items: &mut [Slot], bytes: &[u8], to_slot: impl Fn([u8; N]) -> Slot) {
    for (item, bytes) in items.iter_mut().zip(bytes.as_chunks().0) {
        *item = to_slot(*bytes);
    }
}
