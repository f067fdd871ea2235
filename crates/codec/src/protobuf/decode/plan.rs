//! The decoder's lookup tables for each message and each tag.

use crate::protobuf::declarations::{Declarations, Field, Label};
use crate::protobuf::wire::{self, Kind};
use crate::tape::Slot;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Singular,
    Oneof,
    Repeated,
    Packed,
    Map,
    /// The closed enum modes move undeclared numbers to the unknown fields.
    ClosedEnum,
    ClosedEnumList,
    ClosedEnumMap,
    /// A singular field of a reader schema, for which the writer sent a packed list.
    LastOfPacked,
}

/// How to read the field with one tag.
#[derive(Debug, Clone, Copy)]
pub struct FieldPlan {
    pub tag: u32,
    /// The field's index in its message's block.
    pub slot: u32,
    /// The index of the field's message or enum.
    pub type_index: u32,
    /// The index of the slot that records which member of the field's oneof is set, or 0 outside a oneof.
    pub oneof_slot: u32,
    pub kind: Kind,
    pub mode: Mode,
    /// Equals `kind` in the modes `Singular` and `Oneof`, so that one jump table dispatches every field.
    pub singular_kind: Option<Kind>,
}

impl FieldPlan {
    /// Fills the gaps of a dense table. No tag that indexes the table equals its tag.
    const UNASSIGNED: Self = Self {
        tag: u32::MAX,
        slot: 0,
        type_index: 0,
        oneof_slot: 0,
        kind: Kind::Bool,
        mode: Mode::Singular,
        singular_kind: None,
    };

    fn new(declarations: &Declarations, field: &Field, slot: usize, field_count: usize) -> Self {
        let kind = field.kind;
        let is_closed_enum = declarations.has_closed_enum(field);
        let mode = match field.label {
            Label::Map if is_closed_enum => Mode::ClosedEnumMap,
            Label::Map => Mode::Map,
            // A required field keeps an undeclared number, because the message would be invalid without the field.
            Label::MapEntry | Label::Required | Label::Implicit => Mode::Singular,
            Label::Repeated { .. } if is_closed_enum => Mode::ClosedEnumList,
            _ if is_closed_enum => Mode::ClosedEnum,
            Label::Repeated { is_packed: true } => Mode::Packed,
            Label::Repeated { is_packed: false } => Mode::Repeated,
            Label::Oneof(_) => Mode::Oneof,
            Label::Optional | Label::Defaulted(_) => Mode::Singular,
        };
        let is_packed = field.label == Label::Repeated { is_packed: true };
        Self {
            tag: wire::make_tag(field.number, if is_packed { wire::DELIMITED } else { kind.wire_type() }),
            slot: slot as u32,
            type_index: field.type_index as u32,
            oneof_slot: if let Label::Oneof(index) = field.label { (field_count + index) as u32 } else { 0 },
            kind,
            mode,
            singular_kind: matches!(mode, Mode::Singular | Mode::Oneof).then_some(kind),
        }
    }

    /// Records this field as the member of its oneof that is set, and unsets the previous member in `block`.
    #[inline(always)]
    pub fn select_oneof_member(&self, block: &mut [Slot]) {
        let previous_member = block[self.oneof_slot as usize].lo();
        if previous_member != self.slot {
            block[previous_member as usize] = Slot::NULL;
            block[self.oneof_slot as usize] = Slot(self.slot.into());
        }
    }

    /// Returns the plan for this field with `tag`, or `None` if the wire type does not fit. A repeated number may be
    /// packed or expanded regardless of its declaration.
    pub fn adapt_to_tag(self, tag: u32, is_reader_schema: bool) -> Option<Self> {
        let is_packed = tag & 7 == wire::DELIMITED && self.kind.is_packable();
        let mode = match self.mode {
            _ if tag == self.tag => return Some(self),
            _ if !is_packed && tag & 7 != self.kind.wire_type() => return None,
            Mode::Packed => Mode::Repeated,
            Mode::Repeated => Mode::Packed,
            Mode::ClosedEnumList => Mode::ClosedEnumList,
            Mode::ClosedEnum if is_reader_schema => Mode::ClosedEnum,
            _ if is_reader_schema => Mode::LastOfPacked,
            _ => return None,
        };
        Some(Self { tag, mode, singular_kind: None, ..self })
    }
}

/// A message's block has one slot for each field and then one for each oneof, which JavaScript does not read.
#[derive(Debug)]
pub struct MessagePlan {
    pub message_index: usize,
    /// The fields with low numbers, indexed by number.
    pub dense_fields: Box<[FieldPlan]>,
    /// All fields with their numbers, sorted by number. The number of a MessageSet extension may not fit in a tag.
    sorted_fields: Box<[(u32, FieldPlan)]>,
    /// The block of a message with no field set. A required field is [`Slot::ABSENT`] in it.
    pub template: Box<[Slot]>,
    /// `template` followed by zeros, if it is short.
    pub padded_template: Option<[Slot; 10]>,
    pub required_slots: Box<[usize]>,
    /// The number of fields that are an array, a map or a Buffer in JavaScript even when they are unset.
    pub container_count: usize,
    pub is_map_entry: bool,
    pub is_message_set: bool,
}

impl MessagePlan {
    /// With `skips_extensions`, extensions are read as unknown fields and their slots stay unset.
    pub fn new(declarations: &Declarations, message_index: usize, skips_extensions: bool) -> Self {
        let message = &declarations.messages[message_index];
        let (fields, field_count) = (message.fields.iter().enumerate(), message.fields.len());
        let fields = fields.filter(|(_, field)| !(skips_extensions && field.is_extension));
        let create_field_plan =
            |(slot, field): (usize, &Field)| (field.number, FieldPlan::new(declarations, field, slot, field_count));
        let mut sorted_fields: Box<[_]> = fields.clone().map(create_field_plan).collect();
        sorted_fields.sort_by_key(|&(number, _)| number);

        let mut dense_fields = Vec::new();
        for &(number, field) in sorted_fields.iter().take_while(|(number, _)| *number as usize <= 128 + 8 * field_count)
        {
            dense_fields.resize(number as usize, FieldPlan::UNASSIGNED);
            dense_fields.push(field);
        }

        let field_slots = message.fields.iter().map(|field| match field.label {
            Label::Optional | Label::Oneof(_) | Label::Defaulted(_) => Slot::NULL,
            Label::Required => Slot::ABSENT,
            Label::MapEntry if field.kind == Kind::Enum => {
                Slot::from_int(declarations.enums[field.type_index].symbols[0].1)
            }
            _ => Slot::ZERO,
        });
        // Until a member is set, the slot of a oneof holds its own index. A message without fields gets one such slot,
        // because unknown fields are recorded by block index, which must be unique.
        let slot_count = (field_count + message.oneof_names.len()).max(1);
        let oneof_slots = (field_count..slot_count).map(|slot| Slot(slot as u64));
        let template: Box<[_]> = field_slots.chain(oneof_slots).collect();
        let padded_template = std::array::from_fn(|index| template.get(index).copied().unwrap_or_default());
        Self {
            message_index,
            dense_fields: dense_fields.into(),
            sorted_fields,
            padded_template: (slot_count <= padded_template.len()).then_some(padded_template),
            template,
            required_slots: fields.filter(|(_, field)| field.label == Label::Required).map(|(slot, _)| slot).collect(),
            container_count: message.fields.iter().filter(|field| is_container(field)).count(),
            is_map_entry: message.is_map_entry,
            is_message_set: message.is_message_set,
        }
    }

    /// Makes every tag of the field `number` miss the dense table.
    pub fn remove_dense_tag(&mut self, number: u32) {
        if let Some(field) = self.dense_fields.get_mut(number as usize) {
            field.tag = FieldPlan::UNASSIGNED.tag;
        }
    }

    pub fn find_field(&self, number: u32) -> Option<FieldPlan> {
        let index = self.sorted_fields.binary_search_by_key(&number, |&(number, _)| number).ok()?;
        Some(self.sorted_fields[index].1)
    }
}

fn is_container(field: &Field) -> bool {
    match field.label {
        Label::Repeated { .. } | Label::Map => true,
        Label::Implicit | Label::MapEntry => field.kind == Kind::Bytes,
        _ => false,
    }
}
