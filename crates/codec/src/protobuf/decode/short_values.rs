//! The fast path for the short singular fields of a message. See [`BlockWriter`].

use super::plan::{FieldPlan, Mode};
use crate::protobuf::wire::Kind;
use crate::tape::{BlockWriter, Slot, Window, decode_zigzag, read_short_varint};

/// Where [`read_short_fields`] has stopped.
pub enum Stop<'f> {
    End,
    /// Before the value of this field, at this offset.
    Value(&'f FieldPlan, usize),
    /// Before a tag that is long, near the end of the input or the message, or not in the dense table, at this offset.
    Tag(usize),
}

/// Reads consecutive short fields from `offset`, which is before `end`.
#[inline(always)]
pub fn read_short_fields<'f>(
    dense_fields: &'f [FieldPlan],
    mut offset: usize,
    end: usize,
    mut block: BlockWriter,
) -> Stop<'f> {
    loop {
        let Some((field, window, value_offset)) = read_short_tag(dense_fields, offset, &block) else {
            return Stop::Tag(offset);
        };
        let value = read_short_value(field, window, value_offset, end, &mut block);
        let Some((slot, length)) = value.filter(|(_, length)| value_offset + length <= end) else {
            return if value_offset > end { Stop::Tag(offset) } else { Stop::Value(field, value_offset) };
        };
        if field.mode == Mode::Oneof {
            field.select_oneof_member(block.slots);
        }
        block.slots[field.slot as usize] = slot;
        offset = value_offset + length;
        if offset == end {
            return Stop::End;
        }
    }
}

/// Returns the field whose tag of one or two bytes is at `offset`, and the window and the offset of its value.
#[inline(always)]
fn read_short_tag<'f, 'a>(
    dense_fields: &'f [FieldPlan],
    offset: usize,
    block: &BlockWriter<'a>,
) -> Option<(&'f FieldPlan, &'a Window, usize)> {
    let bytes = block.get_window::<{ 2 + size_of::<Window>() }>(offset)?;
    let (tag, length) = match *bytes {
        [low @ ..0x80, ..] => (u32::from(low), 1),
        [low, high @ ..0x80, ..] => (u32::from(low & 0x7f) | u32::from(high) << 7, 2),
        _ => return None,
    };
    let field = dense_fields.get(tag as usize >> 3).filter(|field| field.tag == tag)?;
    Some((field, bytes[length..].first_chunk()?, offset + length))
}

/// Returns the slot for the value in `window`, which is at `offset`, and the length of the value.
#[inline(always)]
fn read_short_value(
    field: &FieldPlan,
    window: &Window,
    offset: usize,
    end: usize,
    block: &mut BlockWriter,
) -> Option<(Slot, usize)> {
    macro_rules! varint {
        ($value:ident => $slot:expr) => {{
            let ($value, length) = read_short_varint(window)?;
            ($slot, length)
        }};
    }
    Some(match field.singular_kind? {
        Kind::Bool => varint!(value => Slot(u64::from(value != 0))),
        Kind::Enum | Kind::Int32 | Kind::Uint32 => varint!(value => Slot::from_int(value as i32)),
        Kind::Int64 | Kind::Uint64 => varint!(value => Slot::from_safe_integer(value as i64)?),
        Kind::Sint32 => varint!(value => Slot::from_int(decode_zigzag(value & 0xffff_ffff) as i32)),
        Kind::Sint64 => varint!(value => Slot::from_safe_integer(decode_zigzag(value))?),
        Kind::Float => (Slot::from_double(f32::from_le_bytes(*window.first_chunk()?).into()), 4),
        Kind::Double => (Slot::from_double(f64::from_le_bytes(*window.first_chunk()?)), 8),
        Kind::String | Kind::UnverifiedString => {
            let length = usize::from(window[0]);
            (block.write_short_string(window, offset, length, end)?, 1 + length)
        }
        _ => return None,
    })
}
