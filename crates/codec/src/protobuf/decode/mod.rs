//! Wire bytes → tape.
//!
//! A message's block starts as a copy of its template, and each field on the wire overwrites its slot. A message that
//! occurs twice is read into the same block, which merges the two. Methods return the offset after what they read.

mod closed_enum;
mod message_set;
mod plan;
mod repeated;
mod required;
mod resolve;
mod scalar;
mod short_values;
mod unknown;

use std::sync::Arc;

use plan::{FieldPlan, MessagePlan, Mode};
pub use resolve::ResolvingDecoder;
use scalar::read_scalar;
use short_values::{Stop, read_short_fields};
use unknown::UnknownFields;

use super::compatibility::TypeConflicts;
use super::declarations::Declarations;
use super::scan::{field_overrun, missing_end_group, read_delimited_range, read_tag, validate_tag};
use super::wire::{self, Kind};
use crate::error::CodecError;
use crate::options::Options;
use crate::schema::Decode;
use crate::tape::{Slot, TapeWriter};

pub struct Decoder {
    plans: Box<[MessagePlan]>,
    /// The sorted numbers of each closed enum, by enum index.
    enum_numbers: Box<[Box<[i32]>]>,
    declarations: Arc<Declarations>,
    keep_case: bool,
    discards_unknown_fields: bool,
    /// Whether `declarations` are those of a reader schema, whose labels may differ from the writer's.
    is_reader_schema: bool,
    /// The fields of a reader schema that cannot hold the writer's values.
    type_conflicts: TypeConflicts,
}

impl Decoder {
    pub fn new(declarations: &Arc<Declarations>, options: &Options) -> Self {
        let create_plan = |index| MessagePlan::new(declarations, index, options.protobuf_es);
        Self {
            plans: (0..declarations.messages.len()).map(create_plan).collect(),
            enum_numbers: declarations.enums.iter().map(closed_enum::sort_numbers).collect(),
            declarations: declarations.clone(),
            keep_case: options.keep_case,
            discards_unknown_fields: false,
            is_reader_schema: false,
            type_conflicts: TypeConflicts::default(),
        }
    }

    #[cold]
    fn add_field_to_path(&self, error: CodecError, message_index: usize, field_index: usize) -> CodecError {
        error.in_field(self.declarations.get_property_name(message_index, field_index, self.keep_case))
    }
}

impl Decode for Decoder {
    fn decode(&self, root: usize, start: usize, tape: &mut TapeWriter) -> Result<Slot, CodecError> {
        let input = tape.input();
        let plan = &self.plans[root];
        let mut state = DecodeState {
            decoder: self,
            input,
            tape,
            depth: 0,
            end_group_tag: 0,
            container_count: 0,
            may_lack_required: false,
            unknown_fields: None,
        };
        let block = state.open_messages(plan, 1, start)?;
        state.read_fields_inline::<false>(plan, block, start, input.len())?;
        // Two bytes can encode a message with a thousand empty arrays, each of which allocates in JavaScript.
        if state.container_count > input.len() - start {
            state.tape.count_zero_width(state.container_count - (input.len() - start), start)?;
        }
        state.detect_missing_required(plan, block);
        if state.may_lack_required {
            state.check_required(root, block)?;
        }
        match state.unknown_fields.take() {
            None => Ok(Slot(block as u64)),
            Some(unknown_fields) => state.attach_unknown_fields(&unknown_fields, root, block),
        }
    }
}

/// The state of one call to [`Decoder::decode`].
struct DecodeState<'r, 'a> {
    decoder: &'r Decoder,
    input: &'a [u8],
    tape: &'r mut TapeWriter<'a>,
    depth: u32,
    /// The tag that closes the innermost group.
    end_group_tag: u64,
    /// The sum of [`MessagePlan::container_count`] over the messages so far.
    container_count: usize,
    /// Whether the first part of any message lacked a required field. A later part may still contain it.
    may_lack_required: bool,
    /// Allocated for the first unknown field.
    unknown_fields: Option<Box<UnknownFields>>,
}

impl DecodeState<'_, '_> {
    /// Reserves the consecutive blocks of `count` messages with no field set, and returns the index of the first.
    #[inline(always)]
    fn open_messages(&mut self, plan: &MessagePlan, count: usize, offset: usize) -> Result<usize, CodecError> {
        self.tape.check_depth(self.depth, offset)?;
        let block_length = plan.template.len();
        let first = self.tape.reserve_slots(count * block_length, offset)?;
        self.container_count += count * plan.container_count;
        let mut slots = &mut self.tape.slots[first..];
        for _ in 0..count {
            // The blocks are the last on the tape, so a fixed-size copy, which is faster than `memcpy`, may exceed them.
            match (&plan.padded_template, slots.first_chunk_mut()) {
                (Some(template), Some(block)) => *block = *template,
                _ => copy_long_template(plan, slots),
            }
            slots = &mut slots[block_length..];
        }
        Ok(first)
    }

    /// Reads fields into `block` up to `end`, or for a group up to its END_GROUP tag.
    #[inline(never)]
    fn read_fields<const IS_GROUP: bool>(
        &mut self,
        plan: &MessagePlan,
        block: usize,
        offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        self.read_fields_inline::<IS_GROUP>(plan, block, offset, end)
    }

    #[inline(always)]
    fn read_fields_inline<const IS_GROUP: bool>(
        &mut self,
        plan: &MessagePlan,
        block: usize,
        mut offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let input = self.input;
        let mut sparse_field;
        while offset < end {
            let (field, value_offset) =
                match read_short_fields(&plan.dense_fields, offset, end, self.tape.borrow_block(block)) {
                    Stop::Value(field, value_offset) => (field, value_offset),
                    Stop::End => {
                        offset = end;
                        break;
                    }
                    Stop::Tag(tag_offset) => {
                        let (tag, value_offset) = read_tag(input, tag_offset)?;
                        if IS_GROUP && tag == self.end_group_tag {
                            return Ok(value_offset);
                        }
                        let Some(field) = self.find_field_plan(plan, tag, tag_offset)? else {
                            offset = self.read_unknown_field(plan, block, tag_offset, end)?;
                            continue;
                        };
                        sparse_field = field;
                        (&sparse_field, value_offset)
                    }
                };
            offset = match self.read_field(field, block, input, value_offset, end) {
                Ok(next) => next,
                Err(error) => {
                    return Err(self.decoder.add_field_to_path(error, plan.message_index, field.slot as usize));
                }
            };
        }
        match offset > end {
            true => Err(field_overrun(offset, end)),
            false if IS_GROUP => Err(missing_end_group(self.end_group_tag >> 3, end)),
            false => Ok(offset),
        }
    }

    #[inline(always)]
    fn read_field(
        &mut self,
        field: &FieldPlan,
        block: usize,
        input: &[u8],
        offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let slot = block + field.slot as usize;
        if field.mode == Mode::Oneof {
            field.select_oneof_member(&mut self.tape.slots[block..]);
        }
        let (value, next) = match field.singular_kind {
            None => return self.read_by_mode(field, slot, offset, end),
            Some(Kind::Message | Kind::Group) => return self.read_nested_message(field, slot, offset, end),
            Some(kind) => read_scalar(kind, input, offset, end, self.tape)?,
        };
        self.tape.slots[slot] = value;
        Ok(next)
    }

    /// Reads a message or a group into the block to which `slot` points, or into a new block if `slot` is unset.
    #[inline(always)]
    fn read_nested_message(
        &mut self,
        field: &FieldPlan,
        slot: usize,
        offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let (plan, existing) = (&self.decoder.plans[field.type_index as usize], self.tape.slots[slot]);
        let is_new = existing.hi() != 0;
        self.depth += 1;
        let block = if is_new { self.open_messages(plan, 1, offset)? } else { existing.lo() as usize };
        self.tape.slots[slot] = Slot(block as u64);
        let next = if field.kind == Kind::Group {
            self.read_group(field, plan, block, offset, end)?
        } else {
            let (start, value_end) = read_delimited_range(self.input, offset, end)?;
            self.read_fields::<false>(plan, block, start, value_end)?
        };
        if is_new {
            self.detect_missing_required(plan, block);
        }
        self.depth -= 1;
        Ok(next)
    }

    #[inline(never)]
    fn read_group(
        &mut self,
        field: &FieldPlan,
        plan: &MessagePlan,
        block: usize,
        offset: usize,
        end: usize,
    ) -> Result<usize, CodecError> {
        let end_tag = wire::make_tag(field.tag >> 3, wire::END_GROUP).into();
        let outer_end_tag = std::mem::replace(&mut self.end_group_tag, end_tag);
        let next = self.read_fields::<true>(plan, block, offset, end)?;
        self.end_group_tag = outer_end_tag;
        Ok(next)
    }

    /// Returns the plan for `tag`, or `None` for an unknown field.
    #[inline(never)]
    fn find_field_plan(&self, plan: &MessagePlan, tag: u64, offset: usize) -> Result<Option<FieldPlan>, CodecError> {
        if let Some(&field) = plan.dense_fields.get((tag >> 3) as usize).filter(|field| u64::from(field.tag) == tag) {
            return Ok(Some(field));
        }
        let tag = validate_tag(tag, offset)?;
        let is_set_item = plan.is_message_set && tag == wire::message_set::ITEM_START_TAG;
        let Some(declared) = plan.find_field(tag >> 3).filter(|_| !is_set_item) else { return Ok(None) };
        // If a mismatch were an unknown field, a message of another type would decode to zero values.
        let conflict = self.decoder.type_conflicts.get(&(plan.message_index, tag >> 3));
        let field = declared.adapt_to_tag(tag, self.decoder.is_reader_schema).filter(|_| conflict.is_none());
        field.map(Some).ok_or_else(|| {
            let describe_wire_type = || format!("has wire type {}, expected {}", tag & 7, declared.tag & 7);
            let reason = conflict.cloned().unwrap_or_else(describe_wire_type);
            let error = CodecError::new_malformed(format!("field {} {reason}", tag >> 3), offset);
            self.decoder.add_field_to_path(error, plan.message_index, declared.slot as usize)
        })
    }
}

/// Not inlined, so that the compiler does not merge the fixed-size copy into this call to `memcpy`.
#[inline(never)]
fn copy_long_template(plan: &MessagePlan, slots: &mut [Slot]) {
    slots[..plan.template.len()].copy_from_slice(&plan.template);
}
