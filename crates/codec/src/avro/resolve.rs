//! Compiles a writer's and a reader's schema into a decoding plan, by the specification's resolution rules.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::decode::{ColdOp, ItemsPlan, Op, Plan, RecordPlan, Step};
use super::{AvroSchema, NULL, defaults};
use crate::compatibility::{Incompatibility, changes_meaning};
use crate::model::{Enum, Field, Logical, Record, Type, TypeId, get_simple_name};

/// What a plan is compiled for, which decides what counts as a mismatch.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Reading milliseconds as microseconds, or one scale as another, is a mismatch.
    Decoding,
    /// The rules of registries, which compare base types only.
    CompatibilityCheck,
}

pub fn compile_plan(writer: &AvroSchema, reader: &AvroSchema, purpose: Purpose) -> Plan {
    let mut resolver = Resolver {
        writer,
        reader,
        purpose,
        plan: Plan::default(),
        steps: FxHashMap::default(),
        defaults: FxHashMap::default(),
        pending: Vec::new(),
        field_name: String::new(),
    };
    if !std::ptr::eq(writer, reader) {
        for (record, field, datum) in defaults::parse_valid_defaults(reader) {
            let op = resolver.add_cold_op(ColdOp::Default(datum));
            resolver.defaults.insert((record, field), op);
        }
    }
    resolver.plan.root = resolver.compile_step(writer.model.root, Some(reader.model.root));
    // Records are queued, so that a long chain of references does not overflow the stack.
    while let Some((index, writer_type, reader_type)) = resolver.pending.pop() {
        resolver.plan.records[index] = resolver.compile_record(writer_type, reader_type);
    }
    resolver.plan
}

/// In every method, a `reader_type` of `None` means that the value is skipped.
struct Resolver<'a> {
    writer: &'a AvroSchema,
    reader: &'a AvroSchema,
    purpose: Purpose,
    plan: Plan,
    steps: FxHashMap<(TypeId, Option<TypeId>), Step>,
    defaults: FxHashMap<(TypeId, usize), Op>,
    pending: Vec<(usize, TypeId, Option<TypeId>)>,
    /// The full name of the field being resolved, for mismatch messages.
    field_name: String,
}

impl From<Op> for Step {
    fn from(op: Op) -> Self {
        Self { op, ..Self::default() }
    }
}

impl Resolver<'_> {
    fn compile_step(&mut self, writer_type: TypeId, reader_type: Option<TypeId>) -> Step {
        if let Some(step) = self.steps.get(&(writer_type, reader_type)) {
            return *step;
        }
        let mismatches = self.plan.mismatches.len();
        let step = match self.writer.get_branches(writer_type) {
            Some(branches) => self.compile_writer_union(writer_type, &branches, reader_type),
            None => self.choose_branch(writer_type, reader_type).into(),
        };
        // A mismatch names its field, so another field cannot share it.
        if self.plan.mismatches.len() == mismatches {
            self.steps.insert((writer_type, reader_type), step);
        }
        step
    }

    fn compile_writer_union(&mut self, union: TypeId, branches: &[TypeId], reader_type: Option<TypeId>) -> Step {
        let is_same = std::ptr::eq(self.writer, self.reader) && reader_type == Some(union);
        let mut ops = Vec::new();
        for (index, &branch) in branches.iter().enumerate() {
            ops.push(if is_same {
                self.compile_branch(branch, union, index, branch)
            } else {
                self.choose_branch(branch, reader_type)
            });
        }
        match ops[..] {
            [Op::Null, op] => Step { op, is_nullable: true, null_byte: 0 },
            [op, Op::Null] => Step { op, is_nullable: true, null_byte: 2 },
            _ => {
                self.plan.unions.push(ops.into_iter().map(Step::from).collect());
                Op::Union(self.plan.unions.len() as u32 - 1).into()
            }
        }
    }

    /// `writer_type` is not a union; `reader_type` may be one.
    fn choose_branch(&mut self, writer_type: TypeId, reader_type: Option<TypeId>) -> Op {
        let Some((union, branches)) =
            reader_type.and_then(|reader_type| Some((reader_type, self.reader.get_branches(reader_type)?)))
        else {
            return self.compile_op(writer_type, reader_type);
        };
        let matches = branches
            .iter()
            .enumerate()
            .filter_map(|(index, &branch)| Some((self.match_types(writer_type, branch)?, index)));
        match matches.min() {
            Some((_, index)) => self.compile_branch(writer_type, union, index, branches[index]),
            None => {
                let writer_type = self.writer.model.describe_type(writer_type);
                self.compile_mismatch(format!("the reader's union has no branch for {writer_type}"))
            }
        }
    }

    fn compile_branch(&mut self, writer_type: TypeId, union: TypeId, index: usize, branch: TypeId) -> Op {
        let op = self.compile_op(writer_type, Some(branch));
        if branch == NULL || matches!(self.reader.model[union], Type::Optional(_)) {
            return op;
        }
        self.add_cold_op(ColdOp::Branch(index as u32, op.into()))
    }

    /// Returns how closely `reader_type` matches `writer_type`, or `None` if it does not. Neither is a union.
    fn match_types(&self, writer_type: TypeId, reader_type: TypeId) -> Option<Match> {
        let is_strict = self.purpose == Purpose::Decoding;
        let same_meaning = match (&self.writer.model[writer_type], &self.reader.model[reader_type]) {
            (Type::Logical { logical: from, .. }, Type::Logical { logical: to, .. })
                if is_strict && changes_meaning(from, to) =>
            {
                return None;
            }
            (Type::Logical { .. }, Type::Logical { .. }) => true,
            (Type::Logical { .. }, _) | (_, Type::Logical { .. }) => false,
            _ => true,
        };
        // A decimal's bytes are not the text of its digits.
        let is_decimal = |ty: &Type| matches!(ty, Type::Logical { logical: Logical::Decimal { .. }, .. });
        let has_decimal = is_decimal(&self.writer.model[writer_type]) || is_decimal(&self.reader.model[reader_type]);
        let reader_type = self.reader.model.get_base_type(reader_type);
        let match_names = |from: &str, to: &str| {
            let aliases = || self.reader.model.aliases.get(to).into_iter().flatten();
            let namespace = &to[..to.len() - get_simple_name(to).len()];
            let is_writer_name = |alias: &String| match alias.contains('.') {
                // Java's compatibility check removes a leading dot only if the reader's type has no namespace.
                true => alias == from || namespace.is_empty() && alias.strip_prefix('.') == Some(from),
                false => from.strip_prefix(namespace) == Some(alias),
            };
            if from == to {
                Some(Match::Exact)
            } else if aliases().any(is_writer_name) {
                Some(Match::Alias)
            } else {
                // A registry ignores the namespace of a type's name, but not the namespace of an alias.
                let mut names = aliases().filter(|_| is_strict).map(String::as_str).chain([to]);
                names.any(|name| get_simple_name(name) == get_simple_name(from)).then_some(Match::Similar)
            }
        };
        match (&self.writer.model[self.writer.model.get_base_type(writer_type)], &self.reader.model[reader_type]) {
            (Type::Record(from), Type::Record(to)) => match_names(&from.name, &to.name),
            (Type::Enum(from), Type::Enum(to)) => match_names(&from.name, &to.name),
            (Type::Fixed { name: from, size }, Type::Fixed { name: to, size: to_size }) => {
                match_names(from, to).filter(|_| size == to_size)
            }
            (from, to) if std::mem::discriminant(from) == std::mem::discriminant(to) => {
                Some(if same_meaning { Match::Exact } else { Match::Similar })
            }
            (Type::Int32, Type::Int64)
            | (Type::Int32 | Type::Int64, Type::Float | Type::Double)
            | (Type::Float, Type::Double) => Some(Match::Promoted),
            (Type::String, Type::Bytes) | (Type::Bytes, Type::String) if !(is_strict && has_decimal) => {
                Some(Match::Promoted)
            }
            _ => None,
        }
    }

    /// Neither type is a union.
    fn compile_op(&mut self, writer_type: TypeId, reader_type: Option<TypeId>) -> Op {
        let (writer, reader) = (self.writer, self.reader);
        if let Some(reader_type) =
            reader_type.filter(|&reader_type| self.match_types(writer_type, reader_type).is_none())
        {
            let (writer_type, reader_type) =
                (writer.model.describe_type(writer_type), reader.model.describe_type(reader_type));
            return self.compile_mismatch(format!("the writer's {writer_type} cannot be read as {reader_type}"));
        }
        let (writer_type, reader_type) = (
            writer.model.get_base_type(writer_type),
            reader_type.map(|reader_type| reader.model.get_base_type(reader_type)),
        );
        match (&writer.model[writer_type], reader_type.map(|reader_type| &reader.model[reader_type])) {
            (Type::Boolean, _) => Op::Boolean,
            (Type::Int32 | Type::Int64, Some(Type::Float)) => self.add_cold_op(ColdOp::IntegerAsFloat),
            (Type::Int32 | Type::Int64, Some(Type::Double)) => self.add_cold_op(ColdOp::IntegerAsDouble),
            (Type::Int64, _) | (Type::Int32, Some(Type::Int64)) => Op::Long,
            (Type::Int32, _) => Op::Int,
            (Type::Float, _) => Op::Float,
            (Type::Double, _) => Op::Double,
            (Type::String | Type::Bytes, Some(Type::String)) => Op::String,
            (Type::String | Type::Bytes, Some(_)) => Op::Bytes,
            (Type::String | Type::Bytes, None) => self.add_cold_op(ColdOp::SkipDelimited),
            (Type::Fixed { size, .. }, _) => self.add_cold_op(ColdOp::Fixed(*size)),
            (Type::Enum(from), Some(Type::Enum(to))) if !to.symbols.starts_with(&from.symbols) => {
                self.compile_enum_mapping(from, to, to.fallback)
            }
            (Type::Enum(from), _) => Op::Enum(from.symbols.len() as u32),
            (Type::Array(items), to) => Op::Array(self.compile_items(*items, to)),
            (Type::Map { value, .. }, to) => Op::Map(self.compile_items(*value, to)),
            (Type::Record(_), _) => self.schedule_record(writer_type, reader_type),
            _ => Op::Null,
        }
    }

    fn compile_items(&mut self, writer_type: TypeId, container: Option<&Type>) -> u32 {
        let reader_type = match container {
            Some(Type::Array(items) | Type::Map { value: items, .. }) => Some(*items),
            _ => None,
        };
        let step = self.compile_step(writer_type, reader_type);
        self.plan.items.push(ItemsPlan { step, is_zero_width: self.writer.is_zero_width(writer_type) });
        self.plan.items.len() as u32 - 1
    }

    fn compile_enum_mapping(&mut self, from: &Enum, to: &Enum, fallback: Option<usize>) -> Op {
        let numbers: FxHashMap<_, _> = to.symbols.iter().map(|(symbol, number)| (symbol, *number)).collect();
        let symbols = from.symbols.iter().map(|(symbol, _)| {
            let number = numbers.get(symbol).copied().or(fallback.map(|fallback| fallback as i32));
            number.ok_or_else(|| {
                self.add_mismatch(format!("the reader's enum {} has neither {symbol} nor a default", to.name))
            })
        });
        let symbols = symbols.collect();
        self.add_cold_op(ColdOp::MappedEnum(symbols))
    }

    fn schedule_record(&mut self, writer_type: TypeId, reader_type: Option<TypeId>) -> Op {
        let step = self.steps.entry((writer_type, reader_type)).or_insert_with(|| {
            self.pending.push((self.plan.records.len(), writer_type, reader_type));
            self.plan.records.push(RecordPlan::default());
            Op::Record(self.plan.records.len() as u32 - 1).into()
        });
        step.op
    }

    fn compile_record(&mut self, writer_type: TypeId, reader_type: Option<TypeId>) -> RecordPlan {
        let from = get_record(self.writer, writer_type);
        let reader_fields = reader_type.map_or(&[][..], |reader_type| &get_record(self.reader, reader_type).fields);
        let targets = self.match_fields(from, reader_fields);
        // All skipped fields share one extra slot after the reader's fields.
        let mut plan =
            RecordPlan { slots: reader_fields.len() + usize::from(targets.contains(&None)), ..RecordPlan::default() };
        let mut is_filled = vec![false; reader_fields.len() + 1];
        for (field, target) in from.fields.iter().zip(targets) {
            self.field_name = format!("{}.{}", from.name, field.name);
            let slot = target.unwrap_or(reader_fields.len());
            is_filled[slot] = true;
            plan.fields.push((self.compile_step(field.ty, target.map(|target| reader_fields[target].ty)), slot as u32));
            plan.names.push(field.name.clone());
        }
        for (slot, field) in reader_fields.iter().enumerate().filter(|(slot, _)| !is_filled[*slot]) {
            self.field_name = format!("{}.{}", from.name, field.name);
            let default = reader_type.and_then(|reader_type| self.defaults.get(&(reader_type, slot)).copied());
            let op = default.unwrap_or_else(|| {
                self.compile_mismatch("the writer lacks this field, and the reader has no valid default for it".into())
            });
            plan.fields.push((op.into(), slot as u32));
            plan.names.push(field.name.clone());
        }
        plan
    }

    /// Returns the index in `reader_fields` for each field of `from`.
    ///
    /// A reader's field that has no value takes the writer's field that one of its aliases names. That renames the
    /// writer's field, so a reader's field that reuses the old name does not get the value.
    fn match_fields(&mut self, from: &Record, reader_fields: &[Field]) -> Vec<Option<usize>> {
        let indexes: FxHashMap<_, _> =
            from.fields.iter().enumerate().map(|(index, field)| (&field.name, index)).collect();
        let (mut targets, mut is_renamed) = (vec![None; from.fields.len()], vec![false; from.fields.len()]);
        let mut unmatched = VecDeque::new();
        for (slot, field) in reader_fields.iter().enumerate() {
            match indexes.get(&field.name) {
                Some(&index) => targets[index] = Some(slot),
                None => unmatched.push_back(slot),
            }
            let names = std::iter::once(&field.name).chain(&field.aliases);
            if self.purpose == Purpose::CompatibilityCheck
                && names.filter(|name| indexes.contains_key(name)).count() > 1
            {
                self.field_name = format!("{}.{}", from.name, field.name);
                self.add_mismatch(
                    "the name and aliases of the reader's field match several of the writer's fields".into(),
                );
            }
        }
        while let Some(slot) = unmatched.pop_front() {
            let aliased = reader_fields[slot].aliases.iter().filter_map(|alias| indexes.get(alias).copied());
            let available = aliased.filter(|&index| !is_renamed[index]);
            let Some(index) = available.min_by_key(|&index| targets[index].is_some()) else { continue };
            is_renamed[index] = true;
            let Some(same_name_slot) = targets[index].replace(slot) else { continue };
            unmatched.push_back(same_name_slot);
            // A registry still compares the types of the two fields that have the same name.
            if self.purpose == Purpose::CompatibilityCheck {
                self.field_name = format!("{}.{}", from.name, from.fields[index].name);
                self.compile_step(from.fields[index].ty, Some(reader_fields[same_name_slot].ty));
            }
        }
        targets
    }

    fn add_cold_op(&mut self, op: ColdOp) -> Op {
        self.plan.cold_ops.push(op);
        Op::Cold(self.plan.cold_ops.len() as u32 - 1)
    }

    fn add_mismatch(&mut self, mismatch: String) -> usize {
        self.plan.mismatches.push(Incompatibility { path: self.field_name.clone(), reason: mismatch });
        self.plan.mismatches.len() - 1
    }

    fn compile_mismatch(&mut self, mismatch: String) -> Op {
        let index = self.add_mismatch(mismatch);
        self.add_cold_op(ColdOp::Mismatch(index))
    }
}

/// Ordered from the closest match to the loosest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Exact,
    Alias,
    Similar,
    Promoted,
}

fn get_record(schema: &AvroSchema, id: TypeId) -> &Record {
    match &schema.model[id] {
        Type::Record(record) => record,
        _ => unreachable!("only records are scheduled"),
    }
}
