//! Compiles and runs an encoding plan: the tape to wire bytes.

use super::{AvroSchema, NULL, defaults};
use crate::error::CodecError;
use crate::model::{Type, TypeId};
use crate::schema::Encode;
use crate::tape::{Output, Prefix, Slot, TapeReader, encode_zigzag};

const NO_PREFIX: Prefix = Prefix { bytes: 0, length: 0 };

/// The operation that encodes one value. Operands are type ids.
#[derive(Debug, Clone, Copy)]
enum Op {
    Null,
    Boolean,
    /// An int or an enum.
    Int,
    Long,
    Float,
    Double,
    /// A string or bytes.
    Delimited,
    Fixed,
    Record(u32),
    Array(u32),
    Map(u32),
    Union(u32),
}

/// An op, optionally inside a union with null.
#[derive(Debug, Clone, Copy)]
struct Step {
    op: Op,
    is_nullable: bool,
    /// The byte that selects null.
    null_byte: u8,
}

#[derive(Debug, Default)]
struct TypePlan {
    /// A record's fields, a union's branches, or a container's item type.
    steps: Vec<Step>,
    /// The encoded default of each field.
    defaults: Vec<Vec<u8>>,
    null_branch: usize,
}

#[derive(Debug)]
pub struct Plan {
    root: Step,
    types: Vec<TypePlan>,
    message_bytes: usize,
}

fn compile_step(schema: &AvroSchema, id: TypeId) -> Step {
    let id = schema.model.get_base_type(id);
    let op = match schema.model[id] {
        Type::Optional(inner) => {
            let null_byte = if schema.null_last.contains(&id) { 2 } else { 0 };
            return Step { is_nullable: true, null_byte, ..compile_step(schema, inner) };
        }
        Type::Boolean => Op::Boolean,
        Type::Int32 | Type::Enum(_) => Op::Int,
        Type::Int64 => Op::Long,
        Type::Float => Op::Float,
        Type::Double => Op::Double,
        Type::String | Type::Bytes => Op::Delimited,
        Type::Fixed { .. } => Op::Fixed,
        Type::Record(_) => Op::Record(id as u32),
        Type::Array(_) => Op::Array(id as u32),
        Type::Map { .. } => Op::Map(id as u32),
        Type::Union(_) => Op::Union(id as u32),
        _ => Op::Null,
    };
    Step { op, is_nullable: false, null_byte: 0 }
}

impl Plan {
    pub fn new(schema: &AvroSchema, message_bytes: usize) -> Self {
        let types = schema.model.types.iter().map(|ty| {
            let children = match ty {
                Type::Record(record) => record.fields.iter().map(|field| field.ty).collect(),
                Type::Array(items) | Type::Map { value: items, .. } => vec![*items],
                Type::Union(branches) => branches.clone(),
                _ => Vec::new(),
            };
            TypePlan {
                steps: children.iter().map(|&child| compile_step(schema, child)).collect(),
                defaults: vec![Vec::new(); children.len()],
                null_branch: children.iter().position(|&child| child == NULL).unwrap_or(0),
            }
        });
        let mut types: Vec<_> = types.collect();
        let mut output = Output::default();
        for (record, field, datum) in defaults::parse_valid_defaults(schema) {
            output.clear();
            datum.encode(&mut output);
            types[record].defaults[field] = output.as_slice().to_vec();
        }
        Self { root: compile_step(schema, schema.model.root), types, message_bytes }
    }

    #[inline(always)]
    fn encode_value(&self, step: Step, slot: Slot, tape: &TapeReader, output: &mut Output) -> Result<(), CodecError> {
        if step.is_nullable {
            if slot.is_null() {
                output.put_byte(step.null_byte);
                return Ok(());
            }
            output.put_byte(step.null_byte ^ 2);
        }
        match step.op {
            Op::Null => {}
            Op::Boolean => output.put_byte(slot.lo() as u8),
            Op::Int => output.put_prefixed_varint(NO_PREFIX, encode_zigzag(slot.as_int().into()), false),
            Op::Long => output.put_prefixed_varint(NO_PREFIX, encode_zigzag(tape.get_int64(slot)), false),
            Op::Float => output.put_array(to_float_bytes(slot), 4),
            Op::Double => output.put_array(to_double_bytes(slot), 8),
            Op::Delimited => return tape.put_delimited::<1>(NO_PREFIX, slot, output),
            Op::Fixed => output.put_bytes(tape.get_bytes(slot)),
            Op::Record(record) => return self.encode_record(&self.types[record as usize], slot, tape, output),
            Op::Array(_) | Op::Map(_) if slot.hi() == 0 => output.put_byte(0),
            Op::Array(array) => return self.encode_array(self.types[array as usize].steps[0], slot, tape, output),
            Op::Map(map) => return self.encode_map(self.types[map as usize].steps[0], slot, tape, output),
            Op::Union(union) => return self.encode_union(&self.types[union as usize], slot, tape, output),
        }
        Ok(())
    }

    #[inline(never)]
    fn encode_nested(&self, step: Step, slot: Slot, tape: &TapeReader, output: &mut Output) -> Result<(), CodecError> {
        self.encode_value(step, slot, tape, output)
    }

    #[inline(never)]
    fn encode_record(
        &self,
        record: &TypePlan,
        slot: Slot,
        tape: &TapeReader,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        self.encode_fields(record, slot, tape, output)
    }

    #[inline(always)]
    fn encode_fields(
        &self,
        record: &TypePlan,
        slot: Slot,
        tape: &TapeReader,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        for (index, (&step, &field)) in record.steps.iter().zip(tape.get_block(slot, record.steps.len())).enumerate() {
            if field.is_absent() {
                std::hint::cold_path();
                self.put_default(&record.defaults[index], output)?;
            } else {
                self.encode_value(step, field, tape, output)?;
            }
        }
        Ok(())
    }

    /// Checks the size early, because defaults can make the output arbitrarily larger than the input value.
    #[inline(always)]
    fn put_default(&self, bytes: &[u8], output: &mut Output) -> Result<(), CodecError> {
        const MAX_PREFIX_BYTES: usize = 1 << 16;
        if output.len() > self.message_bytes + MAX_PREFIX_BYTES {
            return Err(CodecError::too_large(self.message_bytes, 0));
        }
        output.put_bytes(bytes);
        Ok(())
    }

    /// `slot` must have items.
    #[inline(never)]
    fn encode_array(&self, step: Step, slot: Slot, tape: &TapeReader, output: &mut Output) -> Result<(), CodecError> {
        let items = tape.get_block(slot, slot.hi() as usize);
        output.put_varint(encode_zigzag(slot.hi().into()));
        match (step.is_nullable, step.op) {
            (false, Op::Boolean) => output.put_each(items, |item| [item.lo() as u8]),
            (false, Op::Double) => output.put_each(items, to_double_bytes),
            (false, Op::Float) => output.put_each(items, to_float_bytes),
            (false, Op::Int) => output.put_varints(items, |item| encode_zigzag(item.as_int().into())),
            (false, Op::Long) => output.put_varints(items, |item| encode_zigzag(tape.get_int64(item))),
            (false, Op::Delimited) => {
                items.iter().try_for_each(|&item| tape.put_delimited::<1>(NO_PREFIX, item, output))?
            }
            (false, Op::Record(record)) => {
                let record = &self.types[record as usize];
                for &item in items {
                    self.encode_fields(record, item, tape, output)?;
                }
            }
            _ => items.iter().try_for_each(|&item| self.encode_nested(step, item, tape, output))?,
        }
        output.put_byte(0);
        Ok(())
    }

    /// `slot` must have entries.
    #[inline(never)]
    fn encode_map(&self, step: Step, slot: Slot, tape: &TapeReader, output: &mut Output) -> Result<(), CodecError> {
        output.put_varint(encode_zigzag(slot.hi().into()));
        for &[key, value] in tape.get_block(slot, 2 * slot.hi() as usize).as_chunks().0 {
            tape.put_delimited::<1>(NO_PREFIX, key, output)?;
            self.encode_value(step, value, tape, output)?;
        }
        output.put_byte(0);
        Ok(())
    }

    #[inline(never)]
    fn encode_union(
        &self,
        union: &TypePlan,
        slot: Slot,
        tape: &TapeReader,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        if slot.is_null() {
            output.put_varint(encode_zigzag(union.null_branch as i64));
            return Ok(());
        }
        output.put_varint(encode_zigzag(slot.hi().into()));
        self.encode_nested(union.steps[slot.hi() as usize], tape.slots[slot.lo() as usize], tape, output)
    }
}

impl Encode for Plan {
    fn encode(&self, slot: Slot, tape: &TapeReader, output: &mut Output) -> Result<(), CodecError> {
        match self.root {
            Step { op: Op::Record(record), is_nullable: false, .. } => {
                self.encode_fields(&self.types[record as usize], slot, tape, output)
            }
            root => self.encode_nested(root, slot, tape, output),
        }
    }
}

#[inline(always)]
fn to_float_bytes(slot: Slot) -> [u8; 4] {
    (slot.as_double() as f32).to_le_bytes()
}

#[inline(always)]
fn to_double_bytes(slot: Slot) -> [u8; 8] {
    slot.0.to_le_bytes()
}
