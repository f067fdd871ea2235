//! Test support: plain values that are written to and read from a tape by their model, as generated JavaScript does.

use super::layout::{chunk_layout::OFFSET_BITS, storage_flag, threshold::LARGE_BYTES};
use super::string_pool::CHUNK_LENGTH;
use super::{MAX_SAFE_INTEGER, Output, PooledStrings, Slot, StringChunk, StringPool, TapeReader, TapeWriter};
use crate::error::CodecError;
use crate::model::{Model, Type, TypeId};
use crate::options::Limits;
use crate::schema::{Decode, Encode};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Null,
    /// An integer, a boolean or an enum number.
    Integer(i128),
    /// The bits of a double.
    Real(u64),
    Text(String),
    Bytes(Vec<u8>),
    /// A record's fields or an array's items.
    List(Vec<Datum>),
    /// Sorted by key.
    Map(std::collections::BTreeMap<Datum, Datum>),
    Branch(usize, Box<Datum>),
}

impl Datum {
    pub fn from_double(value: f64) -> Self {
        Self::Real(Slot::from_double(value).0)
    }

    pub fn decode(
        decoder: &dyn Decode,
        message_type_index: usize,
        model: &Model,
        input: &[u8],
    ) -> Result<Self, CodecError> {
        // A reused tape holds stale slots, so a decoder must not assume that slots are zero.
        let (mut slots, mut pool) = ([Slot(0xdead_beef_dead_beef)].repeat(1 << 14), StringPool::default());
        let limits = Limits::default();
        let mut tape = TapeWriter::new(&mut slots, 0, &mut pool, &limits);
        // Most messages are followed by stale bytes, which select the decoders' fast paths. The others have none.
        let stale_bytes: [&[u8]; 4] = [&[], &[1; 192], &[b'7'; 192], &[b'"'; 192]];
        let padded = [input, stale_bytes[input.len() % 4]].concat();
        tape.begin_message(&padded, input.len());
        let slot = decoder.decode(message_type_index, 0, &mut tape)?;
        let blobs = pool.get_blobs().to_vec();
        pool.finish_chunks();
        let chunks = (0..pool.chunk_count()).map(|index| pool.get_chunk(index, input)).collect();
        Ok(DecodedTape { model, slots, blobs, chunks }.read_value(model.root, slot))
    }

    pub fn encode(&self, encoder: &dyn Encode, model: &Model) -> Result<Vec<u8>, CodecError> {
        let (mut slots, mut output) = (Vec::new(), Output::default());
        let slot = self.write_to_tape(model, model.root, &mut slots);
        encoder.encode(slot, &TapeReader::new(&slots, PooledStrings::default()), &mut output)?;
        Ok(output.as_slice().to_vec())
    }

    fn write_to_tape(&self, model: &Model, ty: TypeId, slots: &mut Vec<Slot>) -> Slot {
        let mut append_block = |children: Vec<(&Self, TypeId)>, hi: usize| {
            let children: Vec<_> =
                children.into_iter().map(|(child, ty)| child.write_to_tape(model, ty, slots)).collect();
            append_slots(slots, &children, hi as u32)
        };
        match (self, &model[ty]) {
            (Self::Null, _) => Slot::NULL,
            (_, Type::Optional(inner) | Type::Logical { base: inner, .. }) => self.write_to_tape(model, *inner, slots),
            (Self::Integer(value), Type::Int64 | Type::Uint64) if value.abs() > MAX_SAFE_INTEGER.into() => {
                append_slots(slots, &[Slot(*value as u64)], Slot::WIDE)
            }
            (Self::Integer(value), Type::Int64 | Type::Uint64) => Slot::from_double(*value as f64),
            (Self::Integer(value), _) => Slot::from_int(*value as i32),
            (Self::Real(bits), _) => Slot(*bits),
            (Self::Text(text), _) => append_bytes(slots, text.as_bytes()),
            (Self::Bytes(bytes), _) => append_bytes(slots, bytes),
            (Self::List(items), Type::Array(ty)) => {
                append_block(items.iter().map(|item| (item, *ty)).collect(), items.len())
            }
            (Self::List(values), Type::Record(record)) => {
                append_block(values.iter().zip(record.fields.iter().map(|field| field.ty)).collect(), 0)
            }
            (Self::Map(entries), Type::Map { key, value }) => append_block(
                entries.iter().flat_map(|entry| [(entry.0, *key), (entry.1, *value)]).collect(),
                entries.len(),
            ),
            (Self::Branch(branch, value), Type::Union(types)) => append_block(vec![(value, types[*branch])], *branch),
            (datum, ty) => panic!("{datum:?} does not match the type {ty:?}"),
        }
    }
}

fn append_slots(slots: &mut Vec<Slot>, new_slots: &[Slot], hi: u32) -> Slot {
    slots.extend(new_slots);
    Slot::from_halves((slots.len() - new_slots.len()) as u32, hi)
}

fn append_bytes(slots: &mut Vec<Slot>, bytes: &[u8]) -> Slot {
    let offset = size_of_val(&slots[..]);
    let words = bytes.chunks(8).map(|chunk| std::array::from_fn(|index| chunk.get(index).copied().unwrap_or(0)));
    slots.extend(words.map(|word| Slot(u64::from_ne_bytes(word))));
    Slot::from_halves(offset as u32 | storage_flag::TAPE, bytes.len() as u32)
}

struct DecodedTape<'a> {
    model: &'a Model,
    slots: Vec<Slot>,
    blobs: Vec<u8>,
    chunks: Vec<StringChunk<'a>>,
}

impl DecodedTape<'_> {
    fn read_value(&self, ty: TypeId, slot: Slot) -> Datum {
        let (lo, hi) = (slot.lo() as usize, slot.hi() as usize);
        let child = |ty, index: usize| self.read_value(ty, self.slots[lo + index]);
        match &self.model[ty] {
            _ if slot.is_null() => Datum::Null,
            Type::Optional(inner) | Type::Logical { base: inner, .. } => self.read_value(*inner, slot),
            Type::Boolean | Type::Int32 | Type::Enum(_) => Datum::Integer(slot.as_int().into()),
            Type::Uint32 => Datum::Integer(slot.lo().into()),
            Type::Int64 if slot.hi() == Slot::WIDE => Datum::Integer((self.slots[lo].0 as i64).into()),
            Type::Uint64 if slot.hi() == Slot::WIDE => Datum::Integer(self.slots[lo].0.into()),
            Type::Int64 | Type::Uint64 => Datum::Integer(slot.as_double() as i128),
            Type::Float | Type::Double => Datum::Real(slot.0),
            Type::String if (hi as i32) < 0 => child(ty, 0),
            Type::String if hi == 0 => Datum::Text(String::new()),
            Type::Bytes | Type::Fixed { .. } if hi < LARGE_BYTES => Datum::Bytes(self.blobs[lo..lo + hi].to_vec()),
            Type::String | Type::Bytes | Type::Fixed { .. } => match self.chunks[lo >> OFFSET_BITS] {
                StringChunk::OneByte(text) => {
                    Datum::Text(text[lo % CHUNK_LENGTH..][..hi].iter().copied().map(char::from).collect())
                }
                StringChunk::Utf16(units) => {
                    Datum::Text(String::from_utf16(&units[lo % CHUNK_LENGTH..][..hi]).unwrap())
                }
                StringChunk::Buffer(bytes) => Datum::Bytes(bytes.to_vec()),
            },
            Type::Array(item) => Datum::List((0..hi).map(|index| child(*item, index)).collect()),
            Type::Record(record) => {
                Datum::List(record.fields.iter().enumerate().map(|(index, field)| child(field.ty, index)).collect())
            }
            Type::Map { key, value } => {
                Datum::Map((0..hi).map(|index| (child(*key, 2 * index), child(*value, 2 * index + 1))).collect())
            }
            Type::Union(types) => Datum::Branch(hi, Box::new(child(types[hi], 0))),
            other @ (Type::Null | Type::Any | Type::Literals(_)) => {
                panic!("{slot:?} does not match the type {other:?}")
            }
        }
    }
}
