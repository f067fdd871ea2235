//! Writes a computed value to a tape, and validates it against the model. It accepts the JSON form of `export.rs`.

mod scalars;

use schemawire_codec::model::{EnumNumbers, Field, Logical, Model, Omitted, Record, Type, TypeId, WellKnown};
use schemawire_codec::tape::{MAX_SAFE_INTEGER, Slot};

use super::branches::{find_wrapped_value, rank_branch};
use super::conversions::{convert_uuid, expand_well_known};
use super::export::get_branch_name;
use super::typed::count_units_per_second;
use super::{Layout, Tape, to_pointer_segment};
use crate::jsonata::{Origin, Placeholders, UNKNOWN_FIELDS_KEY};
use crate::rule::RuleError;
use crate::value::Value;

const MAX_DEPTH: u32 = 512;
/// Bounds the work of trying the branches of nested unions.
const MAX_FAILED_BRANCH_COUNT: u32 = 1 << 20;

enum ImportError {
    /// `path` is a JSON Pointer.
    Mismatch {
        path: String,
        reason: String,
    },
    Fatal(RuleError),
}

impl ImportError {
    fn from_reason(reason: String) -> Self {
        Self::Mismatch { path: String::new(), reason }
    }

    fn prepend_segment(mut self, segment: &str) -> Self {
        if let Self::Mismatch { path, .. } = &mut self {
            path.insert_str(0, &to_pointer_segment(segment));
        }
        self
    }

    fn into_rule_error(self) -> RuleError {
        match self {
            Self::Mismatch { path, reason } if path.is_empty() => {
                format!("the result does not match the schema: {reason}").into()
            }
            Self::Mismatch { path, reason } => {
                format!("the result does not match the schema at {path}: {reason}").into()
            }
            Self::Fatal(error) => error,
        }
    }
}

impl From<schemawire_codec::error::CodecError> for ImportError {
    fn from(error: schemawire_codec::error::CodecError) -> Self {
        Self::Fatal(error.into())
    }
}

type Result<T, E = ImportError> = std::result::Result<T, E>;

pub struct Importer<'a> {
    layout: &'a Layout,
    tape: &'a mut dyn Tape,
    /// The schema of the message that the value was computed from.
    writer: &'a Model,
    /// Set for the result of a migration.
    placeholders: Option<&'a Placeholders>,
    /// Whether a record's value may have keys that are not fields.
    drops_unknown_fields: bool,
    /// A default never wraps a union, and always gives bytes as Latin-1.
    is_default: bool,
    depth: u32,
    failed_branch_count: u32,
}

impl<'a> Importer<'a> {
    pub fn new(layout: &'a Layout, tape: &'a mut dyn Tape) -> Self {
        Self {
            layout,
            tape,
            writer: &layout.model,
            placeholders: None,
            drops_unknown_fields: false,
            is_default: false,
            depth: 0,
            failed_branch_count: 0,
        }
    }

    /// Imports the result of a transform.
    pub fn import_result(mut self, type_id: TypeId, value: &Value) -> Result<Slot, RuleError> {
        self.import_value(type_id, value).map_err(ImportError::into_rule_error)
    }

    /// Imports the result of a migration. As in schema resolution, fields that the reader lacks are dropped.
    pub fn import_migrated(
        mut self,
        value: &Value,
        writer: &'a Model,
        placeholders: &'a Placeholders,
    ) -> Result<Slot, RuleError> {
        (self.writer, self.placeholders, self.drops_unknown_fields) = (writer, Some(placeholders), true);
        let root = self.layout.model.root;
        self.import_result(root, value)
    }

    pub fn import_default(mut self, field: &Field) -> Result<Slot, RuleError> {
        self.import_omitted(field).map_err(ImportError::into_rule_error)
    }

    fn import_omitted(&mut self, field: &Field) -> Result<Slot> {
        match (field.omitted, &field.default) {
            (Omitted::Default, Some(default)) => {
                let outer = (self.is_default, self.drops_unknown_fields);
                (self.is_default, self.drops_unknown_fields) = (true, true);
                let slot = self.import_value(field.ty, &Value::from_json(default));
                (self.is_default, self.drops_unknown_fields) = outer;
                slot
            }
            // A decoder's tape has the zero value for a Protobuf field without presence.
            (Omitted::Unset, None) if !matches!(self.layout.model[field.ty], Type::Optional(_)) => Ok(Slot::ZERO),
            (Omitted::Unset, _) => Ok(Slot::NULL),
            _ => (self.import_value(field.ty, &Value::Null))
                .map_err(|_| ImportError::from_reason("the required field is missing".into())),
        }
    }

    fn import_value(&mut self, type_id: TypeId, value: &Value) -> Result<Slot> {
        if self.depth == MAX_DEPTH {
            return Err(ImportError::Fatal(format!("the result is nested deeper than {MAX_DEPTH} levels").into()));
        }
        self.depth += 1;
        let slot = self.try_import_value(type_id, value);
        self.depth -= 1;
        slot?.ok_or_else(|| {
            let expected = self.layout.model.describe_type(type_id);
            ImportError::from_reason(format!(
                "expected {expected}, got {} that does not convert to it",
                value.get_type_name()
            ))
        })
    }

    /// `None` if `value` itself, rather than one of its children, does not match the type.
    fn try_import_value(&mut self, type_id: TypeId, value: &Value) -> Result<Option<Slot>> {
        let layout = self.layout;
        let is_protobuf_migration = layout.is_protobuf && self.placeholders.is_some();
        let to_integer = || self.convert_integer(value);
        Ok(match (&layout.model[type_id], value) {
            // A forwarded field, which is already on the tape.
            (_, Value::MapView(field, _)) => {
                (field.type_id as usize == type_id).then(|| self.tape.get_slots()[field.index as usize])
            }
            // The origin of a number is found by its address, so the number is printed before it is copied to a wrapper.
            (Type::Logical { base, logical: Logical::WellKnown(WellKnown::Wrapper) }, Value::Double(_))
                if let Type::Record(wrapper) = &layout.model[*base]
                    && matches!(layout.model[wrapper.fields[0].ty], Type::String)
                    && let Some(text) = self.format_protobuf_number(value) =>
            {
                self.try_import_value(type_id, &text.into())?
            }
            (Type::Logical { base, logical: Logical::WellKnown(kind) }, _) => {
                Some(self.import_value(*base, expand_well_known(*kind, value).as_ref().unwrap_or(value))?)
            }
            // The wrapper of a union branch is removed first, so that the logical type applies to its value.
            (Type::Logical { base, .. }, Value::Map(entries))
                if !self.is_default
                    && !layout.is_protobuf
                    && let Some((inner, true)) =
                        find_wrapped_value(self.writer, &layout.model, &layout.model[*base], entries) =>
            {
                self.try_import_value(type_id, inner)?
            }
            (Type::Logical { logical, base }, _)
                if let Logical::Decimal { precision, scale } = *logical.get_inner() =>
            {
                self.import_decimal(*base, precision, scale, value)?
            }
            (Type::Logical { logical: Logical::Uuid, base }, _)
                if let Some(converted) = convert_uuid(&layout.model[*base], value) =>
            {
                self.try_import_value(*base, &converted)?
            }
            (Type::Logical { logical: Logical::Timestamp(unit), base }, Value::Timestamp(timestamp)) => {
                let units_per_second = count_units_per_second(*unit);
                let fraction = i64::from(timestamp.timestamp_subsec_nanos()) * units_per_second / 1_000_000_000;
                let count = i128::from(timestamp.timestamp()) * i128::from(units_per_second) + i128::from(fraction);
                let Ok(count) = count.try_into() else { return Ok(None) };
                self.try_import_value(*base, &Value::Int(count))?
            }
            (Type::Logical { logical, base }, _) => {
                if let Some(unit) = Origin::from_logical(logical)
                    && let Some(placeholders) = self.placeholders.filter(|_| !self.is_default)
                    && let Some(count) = to_integer().and_then(|count| count.try_into().ok())
                    && placeholders.origins.is_in_other_unit(value, count, unit)
                {
                    return Err(ImportError::from_reason(format!(
                        "expected {}, got a date or time of the message in another unit; multiply or divide it in the expression",
                        logical.get_inner().format_name()
                    )));
                }
                self.try_import_value(*base, value)?
            }
            (Type::Null | Type::Optional(_), Value::Null) => Some(Slot::NULL),
            (Type::Optional(inner), _) if layout.is_protobuf => self.try_import_value(*inner, value)?,
            (Type::Optional(inner), _) => self.import_branch(&[*inner], value)?.map(|(_, slot)| slot),
            (Type::Union(branches), _) => match self.import_branch(branches, value)? {
                Some((index, slot)) if !slot.is_null() => {
                    Some(Slot::from_halves(self.tape.push_slot(slot)?, index as u32))
                }
                other => other.map(|(_, slot)| slot),
            },
            // A union value was exported with a wrapper, and the target is not a union with a branch of that name.
            (ty, Value::Map(entries))
                if !self.is_default
                    && !layout.is_protobuf
                    && let Some((inner, is_compatible)) =
                        find_wrapped_value(self.writer, &layout.model, ty, entries) =>
            {
                if is_compatible {
                    self.try_import_value(type_id, inner)?
                } else {
                    None
                }
            }
            (Type::Boolean, Value::Bool(flag)) => Some(Slot::from_int((*flag).into())),
            // Java's parser of Protobuf JSON accepts a quoted boolean, and an unquoted value for a string.
            (Type::Boolean, Value::String(text)) if is_protobuf_migration => {
                text.parse::<bool>().ok().map(|flag| Slot::from_int(flag.into()))
            }
            (Type::String, Value::Bool(flag)) if is_protobuf_migration => {
                Some(self.tape.write_string(&flag.to_string())?)
            }
            (Type::String, _) if let Some(text) = self.format_protobuf_number(value) => {
                Some(self.tape.write_string(&text)?)
            }
            // That parser also reads an array of one item as the item.
            (ty, Value::List(items))
                if is_protobuf_migration
                    && !matches!(ty, Type::Array(_) | Type::Map { .. } | Type::Record(_))
                    && let [item] = items.as_slice() =>
            {
                self.try_import_value(type_id, item)?
            }
            (Type::Int32, _) => to_integer().and_then(|integer| integer.try_into().ok()).map(Slot::from_int),
            (Type::Uint32, _) => {
                to_integer().and_then(|integer| integer.try_into().ok()).map(|bits| Slot::from_halves(bits, 0))
            }
            (Type::Int64, _) if let Some(integer) = to_integer().filter(|&integer| i64::try_from(integer).is_ok()) => {
                Some(self.write_integer(integer)?)
            }
            (Type::Uint64, _) if let Some(integer) = to_integer().filter(|&integer| u64::try_from(integer).is_ok()) => {
                Some(self.write_integer(integer)?)
            }
            (Type::Float, _) => self
                .convert_double(value)
                .filter(|&number| (number as f32).is_finite() == number.is_finite())
                .map(|number| Slot::from_double((number as f32).into())),
            (Type::Double, _) => self.convert_double(value).map(Slot::from_double),
            (Type::String, Value::String(text)) => Some(self.tape.write_string(text)?),
            // As in Avro's schema resolution, a migration reads bytes as UTF-8.
            (Type::String, Value::Bytes(bytes))
                if self.placeholders.is_some()
                    && let Ok(text) = str::from_utf8(bytes) =>
            {
                Some(self.tape.write_string(text)?)
            }
            (Type::Bytes, _) if let Some(bytes) = self.convert_bytes(value) => Some(self.tape.write_bytes(&bytes)?),
            (Type::Fixed { size, .. }, _)
                if let Some(bytes) = self.convert_bytes(value).filter(|bytes| bytes.len() == *size) =>
            {
                Some(self.tape.write_bytes(&bytes)?)
            }
            (Type::Enum(declared), Value::String(name)) if !is_protobuf_migration || to_integer().is_none() => {
                let fallback = declared.fallback.filter(|_| self.drops_unknown_fields && !self.is_default);
                let index = declared.symbols.iter().position(|symbol| symbol.0 == *name).or(fallback);
                index.map(|index| Slot::from_int(declared.symbols[index].1))
            }
            (Type::Enum(declared), _) if declared.numbers != EnumNumbers::Hidden => to_integer()
                .and_then(|integer| i32::try_from(integer).ok())
                .filter(|&number| {
                    declared.numbers == EnumNumbers::Open || declared.symbols.iter().any(|symbol| symbol.1 == number)
                })
                .map(Slot::from_int),
            (Type::Array(item_type), Value::List(items)) => {
                let first = self.tape.reserve_slots(items.len())?;
                for (index, item) in items.iter().enumerate() {
                    let slot = self
                        .import_value(*item_type, item)
                        .map_err(|error| error.prepend_segment(&index.to_string()))?;
                    self.tape.set_slot(first + index, slot);
                }
                Some(Slot::from_halves(first as u32, items.len() as u32))
            }
            (Type::Map { key: key_type, value: value_type }, Value::Map(entries)) => {
                let entries: Vec<_> = entries.iter().filter(|entry| parse_unknown_fields(entry).is_none()).collect();
                let first = self.tape.reserve_slots(2 * entries.len())?;
                for (index, (key, value)) in entries.iter().enumerate() {
                    let key = match (&layout.model[*key_type], key.as_str().map(str::parse)) {
                        (Type::Boolean, Some(Ok(flag))) => &Value::Bool(flag),
                        _ => key,
                    };
                    for (offset, type_id, child) in [(0, *key_type, key), (1, *value_type, value)] {
                        let slot = self.import_value(type_id, child).map_err(|error| error.prepend_segment("*"))?;
                        self.tape.set_slot(first + 2 * index + offset, slot);
                    }
                }
                Some(Slot::from_halves(first as u32, entries.len() as u32))
            }
            (Type::Record(record), Value::Map(entries)) => Some(self.import_record(record, entries)?),
            _ => None,
        })
    }

    /// Returns the index and the slot of the branch that `value` names, or else of the first branch that it matches.
    fn import_branch(&mut self, branches: &[TypeId], value: &Value) -> Result<Option<(usize, Slot)>> {
        let model = &self.layout.model;
        let mut first_error = None;
        let mut candidates: Vec<_> = (0..branches.len()).map(|index| (index, value)).collect();
        if !self.is_default && branches.len() > 1 {
            candidates.sort_by_cached_key(|&(index, _)| rank_branch(model, branches[index], value, self.writer));
        }
        if let Value::Map(entries) = value
            && let [(Value::String(name), inner)] = entries.as_slice()
            && !self.is_default
            && let Some(index) = branches.iter().position(|&branch| get_branch_name(model, branch) == *name)
        {
            // Without the option, only an ambiguous union is exported wrapped: any other one-entry map is data first.
            let is_wrapper_first = self.layout.wraps_unions
                || super::export::is_ambiguous(model, branches)
                || !branches.iter().any(|&branch| matches!(model[branch], Type::Map { .. } | Type::Record(_)));
            candidates.insert(if is_wrapper_first { 0 } else { candidates.len() }, (index, inner));
        }
        for (index, value) in candidates {
            match self.try_import_value(branches[index], value) {
                Ok(Some(slot)) => return Ok(Some((index, slot))),
                Ok(None) => {}
                Err(error @ ImportError::Fatal(_)) => return Err(error),
                Err(_) if self.failed_branch_count == MAX_FAILED_BRANCH_COUNT => {
                    return Err(ImportError::Fatal("the result has too many ambiguous union values".into()));
                }
                Err(error) => {
                    self.failed_branch_count += 1;
                    first_error.get_or_insert(error);
                }
            }
        }
        first_error.map_or(Ok(None), Err)
    }

    fn import_record(&mut self, record: &Record, entries: &[(Value, Value)]) -> Result<Slot> {
        let first = self.tape.reserve_slots(record.fields.len())?;
        let (mut used_entry_count, mut next_entry, mut set_oneofs) = (0, 0, Vec::new());
        for (index, field) in record.fields.iter().enumerate() {
            // Entries are usually in field order, so the search starts after the last match.
            let find_entry = |name: &String| {
                (next_entry..entries.len()).chain(0..next_entry).find(|&index| entries[index].0.as_str() == Some(name))
            };
            let entry_index = field.list_names().chain(&field.aliases).find_map(find_entry);
            used_entry_count += usize::from(entry_index.is_some());
            next_entry = entry_index.map_or(next_entry, |index| index + 1);
            let slot = match entry_index.map(|index| &entries[index].1) {
                Some(Value::Null) if self.layout.is_protobuf => self.import_protobuf_null(field),
                Some(value) => self.import_value(field.ty, value),
                None => self.import_omitted(field),
            };
            let slot = slot.map_err(|error| error.prepend_segment(&field.name))?;
            if let Some(oneof) = field.oneof.filter(|_| !slot.is_null()) {
                if set_oneofs.contains(&oneof) {
                    let reason = "another field of the same oneof is set".into();
                    return Err(ImportError::from_reason(reason).prepend_segment(&field.name));
                }
                set_oneofs.push(oneof);
            }
            self.tape.set_slot(first + index, slot);
        }
        // A message's `hi` is 1 plus the index of its unknown fields. Their numbers mean nothing in another message type.
        let mut unknown_fields = 0;
        if used_entry_count < entries.len()
            && let Some((message_name, bytes)) = entries.iter().find_map(parse_unknown_fields)
        {
            used_entry_count += 1;
            let is_root = self.depth == 1
                && matches!(&self.writer[self.writer.root], Type::Record(root) if root.name == message_name);
            if is_root || message_name == record.name {
                let slot = self.tape.write_bytes(bytes)?;
                unknown_fields = self.tape.push_slot(slot)? + 1;
            }
        }
        if used_entry_count < entries.len() && self.layout.is_protobuf {
            let has_key = |name: &String| entries.iter().any(|(key, _)| key.as_str() == Some(name));
            let has_two_names = |field: &&Field| field.list_names().filter(|name| has_key(name)).count() > 1;
            if let Some(field) = record.fields.iter().find(has_two_names) {
                let reason =
                    "the field is set under both its .proto name and a JSON name, or under two JSON names".into();
                return Err(ImportError::from_reason(reason).prepend_segment(&field.name));
            }
        }
        if used_entry_count < entries.len() && !self.drops_unknown_fields {
            let unknown_count = entries.len() - used_entry_count;
            return Err(ImportError::from_reason(format!(
                "{unknown_count} of its keys are not fields of {}",
                record.name
            )));
        }
        Ok(Slot::from_halves(first as u32, unknown_fields))
    }

    /// Null leaves a field unset, except that it is the `null_value` of a `google.protobuf.Value`.
    fn import_protobuf_null(&mut self, field: &Field) -> Result<Slot> {
        let model = &self.layout.model;
        match model[field.ty] {
            Type::Optional(inner)
                if matches!(model[inner], Type::Logical { logical: Logical::WellKnown(WellKnown::Value), .. }) =>
            {
                self.import_value(inner, &Value::Null)
            }
            _ => self.import_omitted(field),
        }
    }

    fn write_integer(&mut self, integer: i128) -> Result<Slot> {
        if integer.abs() <= MAX_SAFE_INTEGER.into() {
            return Ok(Slot::from_double(integer as f64));
        }
        Ok(Slot::from_halves(self.tape.push_slot(Slot(integer as u64))?, Slot::WIDE))
    }
}

/// Returns the message name and the bytes, if `entry` holds the result of [`Placeholders::export_unknown_fields`].
fn parse_unknown_fields<'v>(entry: &'v (Value, Value)) -> Option<(&'v str, &'v [u8])> {
    match entry {
        (Value::String(key), Value::Map(fields))
            if key == UNKNOWN_FIELDS_KEY
                && let [(Value::String(name), Value::Bytes(bytes))] = fields.as_slice() =>
        {
            Some((name, bytes))
        }
        _ => None,
    }
}
