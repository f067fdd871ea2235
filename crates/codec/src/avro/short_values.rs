//! The fast path for the short scalar fields of a record. See [`BlockWriter`].

use super::decode::{Op, Step, decode_double, decode_float};
use crate::tape::{BlockWriter, Slot, Window, decode_zigzag, read_short_varint};

/// Reads leading `fields` from `offset`, in a message that ends at `end`. Returns the remaining fields and their offset.
#[inline(always)]
pub fn read_short_fields<'f>(
    mut fields: &'f [(Step, u32)],
    mut offset: usize,
    end: usize,
    mut block: BlockWriter,
) -> (&'f [(Step, u32)], usize) {
    while let [(step, slot_index), rest @ ..] = fields
        && let Some((slot, next)) = read_short_value(step, offset, end, &mut block)
        && next <= end
    {
        block.slots[*slot_index as usize] = slot;
        (fields, offset) = (rest, next);
    }
    (fields, offset)
}

/// Returns the slot for the value at `offset`, and the offset after it, which may exceed `end`.
#[inline(always)]
fn read_short_value(step: &Step, mut offset: usize, end: usize, block: &mut BlockWriter) -> Option<(Slot, usize)> {
    if step.is_nullable {
        let [branch] = *block.get_window(offset)?;
        offset += 1;
        if branch != step.null_byte ^ 2 {
            return (branch == step.null_byte).then_some((Slot::NULL, offset));
        }
    }
    let window: &Window = block.get_window(offset)?;
    let (slot, length) = match step.op {
        Op::Boolean if window[0] <= 1 => (Slot(window[0].into()), 1),
        Op::Int => {
            let (raw, length) = read_short_varint(window)?;
            (Slot::from_int(decode_zigzag(u32::try_from(raw).ok()?.into()) as i32), length)
        }
        Op::Long => {
            let (raw, length) = read_short_varint(window)?;
            (Slot::from_safe_integer(decode_zigzag(raw))?, length)
        }
        Op::Float => (decode_float(*window.first_chunk()?), 4),
        Op::Double => (decode_double(*window.first_chunk()?), 8),
        Op::String => {
            // A negative length, or the first byte of a longer varint, gives at least 64.
            let length = usize::from(window[0].rotate_right(1));
            (block.write_short_string(window, offset, length, end)?, 1 + length)
        }
        Op::Enum(count) if window[0].rotate_right(1) < count.min(64) as u8 => (Slot((window[0] >> 1).into()), 1),
        _ => return None,
    };
    Some((slot, offset + length))
}
