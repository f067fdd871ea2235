//! Runs a decoding plan: wire bytes to the tape.

use super::defaults::Datum;
use super::short_values::read_short_fields;
use crate::compatibility::Incompatibility;
use crate::error::CodecError;
use crate::schema::Decode;
use crate::tape::{Slot, TapeWriter, decode_zigzag, read_varint};

/// The operation that decodes one value. Operands are indexes into the plan's tables.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Op {
    #[default]
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes,
    /// The operand is the symbol count.
    Enum(u32),
    Record(u32),
    Array(u32),
    Map(u32),
    Union(u32),
    Cold(u32),
}

/// Kept out of [`Op`] so that the loop over a record's fields stays small.
#[derive(Debug)]
pub enum ColdOp {
    Fixed(usize),
    IntegerAsFloat,
    IntegerAsDouble,
    /// A string or bytes that the reader skips.
    SkipDelimited,
    /// For each writer symbol, the reader's symbol index or the index of a mismatch.
    MappedEnum(Vec<Result<i32, usize>>),
    /// A value that is a branch of the reader's union.
    Branch(u32, Step),
    Default(Datum),
    Mismatch(usize),
}

/// An op, optionally inside a union with null. That union is common enough to be decoded inline.
#[derive(Debug, Clone, Copy, Default)]
pub struct Step {
    pub op: Op,
    pub is_nullable: bool,
    /// The byte that selects null.
    pub null_byte: u8,
}

#[derive(Debug, Default)]
pub struct RecordPlan {
    /// In wire order, each with the slot that it fills.
    pub fields: Vec<(Step, u32)>,
    pub names: Vec<String>,
    pub slots: usize,
}

#[derive(Debug)]
pub struct ItemsPlan {
    pub step: Step,
    pub is_zero_width: bool,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub root: Step,
    pub records: Vec<RecordPlan>,
    pub items: Vec<ItemsPlan>,
    /// For each union, the step of each writer branch.
    pub unions: Vec<Vec<Step>>,
    pub cold_ops: Vec<ColdOp>,
    /// Writer values that the reader cannot read. A mismatch fails only the messages that contain such a value.
    pub mismatches: Vec<Incompatibility>,
    pub allow_trailing_bytes: bool,
}

impl Decode for Plan {
    fn decode(&self, _root: usize, start: usize, tape: &mut TapeWriter) -> Result<Slot, CodecError> {
        let input = tape.input();
        let (slot, end) = match self.root {
            Step { op: Op::Record(record), is_nullable: false, .. } => {
                let record = &self.records[record as usize];
                let first = tape.reserve_slots(record.slots, start)?;
                (Slot(first as u64), self.decode_fields(record, input, start, tape, first, 0)?)
            }
            root => {
                let slot = tape.reserve_slots(1, start)?;
                let end = self.decode_nested(root, start, tape, slot, 0)?;
                (tape.slots[slot], end)
            }
        };
        if end != input.len() && !self.allow_trailing_bytes {
            return Err(trailing_bytes(input.len() - end, end));
        }
        Ok(slot)
    }
}

/// A value's slot, and the offset after its bytes.
type ReadResult = Result<(Slot, usize), CodecError>;
/// The offset after a value that was stored in its slot. Small enough to be returned in registers.
type StoreResult = Result<usize, CodecError>;

impl Plan {
    #[inline(always)]
    fn decode_value(
        &self,
        step: Step,
        input: &[u8],
        mut offset: usize,
        tape: &mut TapeWriter,
        slot: usize,
        depth: u32,
    ) -> StoreResult {
        if step.is_nullable {
            let (branch, next) = read_varint(input, offset)?;
            if branch == u64::from(step.null_byte) {
                tape.slots[slot] = Slot::NULL;
                return Ok(next);
            }
            if branch != u64::from(step.null_byte ^ 2) {
                return Err(index_out_of_range(UNION_BRANCH, branch, 2, offset));
            }
            offset = next;
        }
        let (value, next) = match step.op {
            Op::Null => (Slot::NULL, offset),
            Op::Boolean => match input.get(offset) {
                Some(&byte @ 0..=1) => (Slot(byte.into()), offset + 1),
                Some(_) => return Err(CodecError::new_malformed("a boolean byte is neither 0 nor 1", offset)),
                None => return Err(unexpected_eof(1, input, offset)),
            },
            Op::Int => read_int(input, offset)?,
            Op::Long => read_long(input, offset, tape)?,
            Op::Float => (decode_float(read_array(input, offset)?), offset + 4),
            Op::Double => (decode_double(read_array(input, offset)?), offset + 8),
            Op::String => read_string(input, offset, tape)?,
            Op::Bytes => read_delimited(input, offset).map(|(start, end)| (tape.write_bytes(start, end), end))?,
            Op::Enum(count) => read_index(input, offset, count as usize, ENUM_SYMBOL)
                .map(|(index, offset)| (Slot(index as u64), offset))?,
            Op::Record(record) => return self.decode_record(record, offset, tape, slot, depth),
            Op::Array(_) | Op::Map(_) if input.get(offset) == Some(&0) => {
                tape.check_depth(depth, offset).map(|()| (Slot::ZERO, offset + 1))?
            }
            Op::Array(items) => return self.decode_array(items, offset, tape, slot, depth),
            Op::Map(items) => return self.decode_map(items, offset, tape, slot, depth),
            Op::Union(union) => return self.decode_union(union, offset, tape, slot, depth),
            Op::Cold(op) => return self.run_cold_op(op, offset, tape, slot, depth),
        };
        tape.slots[slot] = value;
        Ok(next)
    }

    #[inline(never)]
    fn decode_nested(&self, step: Step, offset: usize, tape: &mut TapeWriter, slot: usize, depth: u32) -> StoreResult {
        self.decode_value(step, tape.input(), offset, tape, slot, depth)
    }

    #[inline(never)]
    fn decode_record(&self, record: u32, offset: usize, tape: &mut TapeWriter, slot: usize, depth: u32) -> StoreResult {
        self.decode_record_inline(&self.records[record as usize], tape.input(), offset, tape, slot, depth)
    }

    #[inline(always)]
    fn decode_record_inline(
        &self,
        record: &RecordPlan,
        input: &[u8],
        offset: usize,
        tape: &mut TapeWriter,
        slot: usize,
        depth: u32,
    ) -> StoreResult {
        tape.check_depth(depth, offset)?;
        let first = tape.reserve_slots(record.slots, offset)?;
        tape.slots[slot] = Slot(first as u64);
        self.decode_fields(record, input, offset, tape, first, depth)
    }

    #[inline(always)]
    fn decode_fields(
        &self,
        record: &RecordPlan,
        input: &[u8],
        mut offset: usize,
        tape: &mut TapeWriter,
        first: usize,
        depth: u32,
    ) -> StoreResult {
        let mut fields = &record.fields[..];
        loop {
            (fields, offset) = read_short_fields(fields, offset, input.len(), tape.borrow_block(first));
            let Some(&(step, field)) = fields.split_off_first() else { return Ok(offset) };
            offset = match self.decode_value(step, input, offset, tape, first + field as usize, depth + 1) {
                Ok(next) => next,
                Err(error) => return Err(error.in_field(&record.names[record.fields.len() - fields.len() - 1])),
            };
        }
    }

    #[inline(never)]
    fn decode_union(&self, union: u32, offset: usize, tape: &mut TapeWriter, slot: usize, depth: u32) -> StoreResult {
        let branches = &self.unions[union as usize];
        let (branch, offset) = read_index(tape.input(), offset, branches.len(), UNION_BRANCH)?;
        self.decode_nested(branches[branch], offset, tape, slot, depth)
    }

    #[inline(never)]
    fn decode_array(
        &self,
        items: u32,
        mut offset: usize,
        tape: &mut TapeWriter,
        slot: usize,
        depth: u32,
    ) -> StoreResult {
        tape.check_depth(depth, offset)?;
        let (items, input, mut blocks) = (&self.items[items as usize], tape.input(), Blocks::default());
        loop {
            let count;
            (count, offset) = read_block_count(input, offset)?;
            if count == 0 {
                tape.slots[slot] = Slot::from_halves(blocks.first as u32, blocks.used as u32);
                return Ok(offset);
            }
            if items.is_zero_width {
                tape.count_zero_width(count, offset)?;
            } else if count > input.len() - offset {
                return Err(block_too_long(count, input, offset));
            }
            let first = blocks.reserve_slots(count, tape, offset)?;
            macro_rules! for_each_item {
                (|$item:ident| $store:expr) => {
                    for $item in first..first + count {
                        offset = $store.map_err(|error| error.at_index($item - blocks.first))?;
                    }
                };
            }
            match (items.step.is_nullable, items.step.op) {
                (false, Op::Double) => {
                    offset =
                        read_fixed_width_items(input, offset, &mut tape.slots[first..first + count], decode_double)?
                }
                (false, Op::Float) => {
                    offset = read_fixed_width_items(input, offset, &mut tape.slots[first..first + count], decode_float)?
                }
                (false, Op::Int) => for_each_item!(|item| store_slot(read_int(input, offset), tape, item)),
                (false, Op::Long) => for_each_item!(|item| store_slot(read_long(input, offset, tape), tape, item)),
                (false, Op::String) => for_each_item!(|item| store_slot(read_string(input, offset, tape), tape, item)),
                (false, Op::Record(record)) => {
                    let record = &self.records[record as usize];
                    for_each_item!(|item| self.decode_record_inline(record, input, offset, tape, item, depth + 1));
                }
                _ => for_each_item!(|item| self.decode_value(items.step, input, offset, tape, item, depth + 1)),
            }
        }
    }

    #[inline(never)]
    fn decode_map(
        &self,
        values: u32,
        mut offset: usize,
        tape: &mut TapeWriter,
        slot: usize,
        depth: u32,
    ) -> StoreResult {
        tape.check_depth(depth, offset)?;
        let (values, input, mut blocks) = (self.items[values as usize].step, tape.input(), Blocks::default());
        loop {
            let count;
            (count, offset) = read_block_count(input, offset)?;
            if count == 0 {
                tape.slots[slot] = Slot::from_halves(blocks.first as u32, blocks.used as u32 / 2);
                return Ok(offset);
            }
            if count > input.len() - offset {
                return Err(block_too_long(count, input, offset));
            }
            let first = blocks.reserve_slots(2 * count, tape, offset)?;
            for entry in (first..first + 2 * count).step_by(2) {
                let (key, after_key) = read_string(input, offset, tape)?;
                tape.slots[entry] = tape.write_key(key, offset)?;
                offset = self.decode_value(values, input, after_key, tape, entry + 1, depth + 1)?;
            }
        }
    }

    #[inline(never)]
    fn run_cold_op(&self, op: u32, offset: usize, tape: &mut TapeWriter, slot: usize, depth: u32) -> StoreResult {
        let input = tape.input();
        let mismatch = |index: usize| {
            CodecError::new_malformed(
                format!("the reader schema cannot read this value: {}", self.mismatches[index]),
                offset,
            )
        };
        let read = match &self.cold_ops[op as usize] {
            ColdOp::Fixed(size) if *size > input.len() - offset => Err(unexpected_eof(*size, input, offset)),
            ColdOp::Fixed(size) => Ok((tape.write_bytes(offset, offset + size), offset + size)),
            ColdOp::IntegerAsFloat => read_varint(input, offset)
                .map(|(raw, offset)| (Slot::from_double((decode_zigzag(raw) as f32).into()), offset)),
            ColdOp::IntegerAsDouble => {
                read_varint(input, offset).map(|(raw, offset)| (Slot::from_double(decode_zigzag(raw) as f64), offset))
            }
            ColdOp::SkipDelimited => read_delimited(input, offset).map(|(_, end)| (Slot::NULL, end)),
            ColdOp::MappedEnum(symbols) => {
                let (symbol, next) = read_index(input, offset, symbols.len(), ENUM_SYMBOL)?;
                Ok((Slot::from_int(symbols[symbol].map_err(mismatch)?), next))
            }
            ColdOp::Branch(branch, step) => {
                let value = tape.reserve_slots(1, offset)?;
                Ok((Slot::from_halves(value as u32, *branch), self.decode_nested(*step, offset, tape, value, depth)?))
            }
            ColdOp::Default(datum) => Ok((datum.write_to_tape(tape, offset)?, offset)),
            ColdOp::Mismatch(index) => Err(mismatch(*index)),
        };
        store_slot(read, tape, slot)
    }
}

#[inline(always)]
fn store_slot(read: ReadResult, tape: &mut TapeWriter, slot: usize) -> StoreResult {
    let next;
    (tape.slots[slot], next) = read?;
    Ok(next)
}

/// The slots of an array or a map, which stay contiguous across blocks.
#[derive(Default)]
struct Blocks {
    first: usize,
    used: usize,
    capacity: usize,
}

impl Blocks {
    /// Reserves `count` more slots, and returns the index of the first.
    #[inline(always)]
    fn reserve_slots(&mut self, count: usize, tape: &mut TapeWriter, offset: usize) -> Result<usize, CodecError> {
        let needed = self.used + count;
        if self.used == 0 {
            (self.first, self.capacity) = (tape.reserve_slots(count, offset)?, count);
        } else if needed > self.capacity {
            // Doubling keeps many small blocks linear. Slots at the end of the tape grow in place.
            let is_last = self.first + self.capacity == tape.slot_count();
            let capacity = if is_last { needed } else { needed.max(2 * self.capacity) };
            (self.first, self.capacity) = (tape.grow_block(self.first, self.capacity, capacity, offset)?, capacity);
        }
        self.used = needed;
        Ok(self.first + needed - count)
    }
}

#[inline(always)]
fn read_block_count(input: &[u8], offset: usize) -> Result<(usize, usize), CodecError> {
    let (raw, offset) = read_varint(input, offset)?;
    let count = usize::try_from(decode_zigzag(raw).unsigned_abs()).unwrap_or(usize::MAX);
    // A negative count is followed by the block's size in bytes.
    if raw & 1 == 0 { Ok((count, offset)) } else { Ok((count, read_varint(input, offset)?.1)) }
}

#[inline(always)]
fn read_int(input: &[u8], offset: usize) -> ReadResult {
    let (raw, next) = read_varint(input, offset)?;
    if raw > u32::MAX.into() {
        return Err(CodecError::new_malformed("an int is wider than 32 bits", offset));
    }
    Ok((Slot::from_int(decode_zigzag(raw) as i32), next))
}

#[inline(always)]
fn read_long(input: &[u8], offset: usize, tape: &mut TapeWriter) -> ReadResult {
    let (raw, next) = read_varint(input, offset)?;
    Ok((tape.write_int64(decode_zigzag(raw), offset)?, next))
}

#[inline(always)]
pub(super) fn decode_float(bytes: [u8; 4]) -> Slot {
    Slot::from_double(f32::from_le_bytes(bytes).into())
}

#[inline(always)]
pub(super) fn decode_double(bytes: [u8; 8]) -> Slot {
    Slot::from_double(f64::from_le_bytes(bytes))
}

#[inline(always)]
fn read_array<const N: usize>(input: &[u8], offset: usize) -> Result<[u8; N], CodecError> {
    input.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or_else(|| unexpected_eof(N, input, offset))
}

#[inline(always)]
fn read_fixed_width_items<const N: usize>(
    input: &[u8],
    offset: usize,
    slots: &mut [Slot],
    read: impl Fn([u8; N]) -> Slot,
) -> Result<usize, CodecError> {
    let end = offset + N * slots.len();
    let (items, _) = input.get(offset..end).ok_or_else(|| block_too_long(slots.len(), input, offset))?.as_chunks();
    slots.iter_mut().zip(items).for_each(|(slot, item)| *slot = read(*item));
    Ok(end)
}

#[inline(always)]
fn read_string(input: &[u8], offset: usize, tape: &mut TapeWriter) -> ReadResult {
    let (start, end) = read_delimited(input, offset)?;
    Ok((tape.write_string(start, end)?, end))
}

/// Decodes a zigzag length or index. A negative number gives at least 2^63, which fails every bounds check.
#[inline(always)]
fn decode_zigzag_length(raw: u64) -> u64 {
    raw.rotate_right(1)
}

#[inline(always)]
fn read_delimited(input: &[u8], offset: usize) -> Result<(usize, usize), CodecError> {
    let (raw, start) = read_varint(input, offset)?;
    if decode_zigzag_length(raw) > (input.len() - start) as u64 {
        return Err(invalid_length(raw, input.len() - start, offset));
    }
    Ok((start, start + decode_zigzag_length(raw) as usize))
}

const UNION_BRANCH: &str = "union branch";
const ENUM_SYMBOL: &str = "enum symbol";

#[inline(always)]
fn read_index(input: &[u8], offset: usize, count: usize, kind: &'static str) -> Result<(usize, usize), CodecError> {
    let (raw, next) = read_varint(input, offset)?;
    if decode_zigzag_length(raw) < count as u64 {
        Ok((decode_zigzag_length(raw) as usize, next))
    } else {
        Err(index_out_of_range(kind, raw, count, offset))
    }
}

#[cold]
fn index_out_of_range(kind: &str, raw: u64, count: usize, offset: usize) -> CodecError {
    CodecError::new_malformed(format!("{kind} index {} is out of range 0..{count}", decode_zigzag(raw)), offset)
}

#[cold]
fn invalid_length(raw: u64, remaining: usize, offset: usize) -> CodecError {
    let length = decode_zigzag(raw);
    CodecError::new_malformed(format!("length {length} is negative or exceeds the {remaining} remaining bytes"), offset)
}

#[cold]
fn trailing_bytes(count: usize, offset: usize) -> CodecError {
    CodecError::new_malformed(
        format!("{count} trailing bytes follow the value (allowTrailingBytes: true ignores them)"),
        offset,
    )
}

#[cold]
fn unexpected_eof(needed: usize, input: &[u8], offset: usize) -> CodecError {
    CodecError::new_malformed(
        format!("unexpected end of input: expected {needed} bytes, {} remain", input.len() - offset),
        offset,
    )
}

#[cold]
fn block_too_long(count: usize, input: &[u8], offset: usize) -> CodecError {
    CodecError::new_malformed(
        format!("block count {count} exceeds the {} remaining bytes", input.len() - offset),
        offset,
    )
}
