//! Runs a chain of migration rules on the JSON form of a message.

use std::cell::{OnceCell, RefCell};

use jsonata_core::value::JValue;
use rustc_hash::FxHashSet;
use schemawire_codec::error::CodecError;
use schemawire_codec::model::{Model, Type, TypeId};
use schemawire_codec::options::Limits;
use schemawire_codec::tape::{Output, Slot};

use crate::jsonata::{JsonataRule, Origin, Placeholders, restore_unchanged_scalars};
use crate::message::{
    ForwardField, Handle, Importer, JsonMessage, Layout, Message, Tape, TokenKind, TypedMessage, write_json,
};
use crate::program::NO_EXECUTOR;
use crate::rule::{CompileError, OutcomeLog, Rule, RuleError, RuleType};

pub struct MigrationChain {
    /// `None` for a rule of any other type than JSONATA.
    rules: Vec<(Rule, Option<JsonataRule>)>,
    /// The number of leading `rules` that have a projection and no action on success.
    projection_count: usize,
    /// The root fields that the rules may inspect, or `None` for all of them.
    inspected_fields: Option<Vec<String>>,
    /// By the writer's message type: the JSON keys of the root fields that are forwarded, with their types in the reader.
    forwarded_fields: Vec<OnceCell<Vec<(String, TypeId)>>>,
}

struct RunResult {
    document: JValue,
    placeholders: Placeholders,
    /// The result of each custom executor, in the order of the rules.
    executor_results: Vec<JValue>,
}

impl MigrationChain {
    /// `None` if there are no `rules`.
    pub fn compile_rules(rules: Vec<Rule>, message_type_count: usize) -> Result<Option<Self>, CompileError> {
        let compile_rule = |rule: Rule| match (rule.rule_type == RuleType::Jsonata)
            .then(|| JsonataRule::compile_rule(&rule))
            .transpose()
        {
            Ok(executor) => Ok((rule, executor)),
            Err(message) => Err(CompileError::Rule { rule_id: rule.id, message }),
        };
        let rules = rules.into_iter().map(compile_rule).collect::<Result<Vec<_>, _>>()?;
        let inspected_fields: Option<Vec<_>> = (rules.iter())
            .filter(|(rule, _)| rule.rule_type != RuleType::Unsupported)
            .map(|(_, executor)| executor.as_ref()?.list_inspected_fields())
            .collect();
        let is_projection = |(rule, executor): &&(Rule, Option<JsonataRule>)| {
            !rule.stops_on_success && executor.as_ref().is_some_and(JsonataRule::has_projection)
        };
        Ok((!rules.is_empty()).then(|| Self {
            projection_count: rules.iter().take_while(is_projection).count(),
            rules,
            inspected_fields: inspected_fields.map(|names| names.concat()),
            forwarded_fields: vec![OnceCell::new(); message_type_count.max(1)],
        }))
    }

    pub fn is_inspected(&self, key: &str) -> bool {
        self.inspected_fields.as_ref().is_none_or(|names| names.iter().any(|name| name == key))
    }

    /// Appends the text of the migrated `message` to `output`. Returns whether that text contains every skipped value.
    pub fn migrate_json(
        &self,
        message: &JsonMessage,
        limits: &Limits,
        output: &mut Output,
        log: &OutcomeLog,
    ) -> Result<bool, CodecError> {
        let RunResult { document, placeholders, .. } =
            self.run_rules(message, &|key, value| (!self.is_inspected(key)).then_some(value), log)?;
        let copied_tokens = RefCell::new(FxHashSet::default());
        let get_source = |view: Handle| {
            if message.get_token(view.index).kind == TokenKind::Skipped {
                copied_tokens.borrow_mut().insert(view.index);
            }
            message.get_view_source(view)
        };
        (placeholders.convert_result(&document, true))
            .and_then(|result| write_json(&result, &get_source, limits, output))
            .map_err(|error| self.record_mismatch(error, log))?;
        Ok(copied_tokens.into_inner().len() == message.count_skipped_values())
    }

    /// Writes the migrated `message`, of the writer's `message_type`, to the same tape in the layout of the `reader`.
    pub fn migrate_typed(
        &self,
        message: TypedMessage<impl Tape>,
        message_type: usize,
        reader: &Layout,
        log: &OutcomeLog,
    ) -> Result<Slot, CodecError> {
        let forwarded = self.forwarded_fields[message_type]
            .get_or_init(|| self.list_forwarded_fields(&message.layout.model, &reader.model));
        let forward_field = |key: &str, value: Handle| {
            forwarded
                .iter()
                .find(|field| field.0 == key)
                .map(|&(_, reader_type)| Handle { type_id: reader_type as u32, ..value })
        };
        let RunResult { document, mut placeholders, executor_results } =
            self.run_rules(&message, &forward_field, log)?;
        let mut import_document = || {
            let (result, writer) = (placeholders.convert_result(&document, false)?, &message.layout.model);
            let slot = Importer::new(reader, message.tape).import_migrated(&result, writer, &placeholders);
            if !placeholders.origins.has_requests() {
                return slot;
            }
            let marked = message.export_json(&mut placeholders, &forward_field)?;
            let marked = self.replay_rules(marked, &executor_results, &placeholders);
            placeholders.origins.record_moved_numbers(&result, &marked);
            Importer::new(reader, message.tape).import_migrated(&result, writer, &placeholders)
        };
        import_document().map_err(|error| self.record_mismatch(error, log))
    }

    /// Runs the rules again, on a document with the markers of [`Origin`]. No executor is called and no outcome is logged.
    fn replay_rules(&self, mut marked: JValue, executor_results: &[JValue], placeholders: &Placeholders) -> JValue {
        let mut executor_results = executor_results.iter();
        let is_marker = |scalar: &JValue, marker: &JValue| {
            scalar.as_f64().is_some_and(|number| Origin::from_marker(number, marker).is_some())
        };
        for (rule, executor) in &self.rules {
            let result = match rule.rule_type {
                RuleType::Custom => {
                    executor_results.next().map(|it| restore_unchanged_scalars(it, &marked, &is_marker))
                }
                _ => executor.as_ref().and_then(|it| it.transform_document(&marked, placeholders).ok()?),
            };
            marked = result.unwrap_or(marked);
        }
        marked
    }

    fn run_rules(
        &self,
        message: &dyn Message,
        forward_field: &ForwardField,
        log: &OutcomeLog,
    ) -> Result<RunResult, CodecError> {
        let mut placeholders = Placeholders::default();
        let export_document = |placeholders: &mut Placeholders| {
            message.export_json(placeholders, forward_field).map_err(|error| self.record_mismatch(error, log))
        };
        let document = export_document(&mut placeholders)?;
        // The first rules consume the document. If one needs the interpreter after all, the chain starts again.
        let projection_count = if placeholders.has_long_fractions() { 0 } else { self.projection_count };
        let (projections, other_rules) = self.rules.split_at(projection_count);
        let project_document =
            |document, (_, rule): &(_, Option<JsonataRule>)| rule.as_ref()?.project_in_place(document);
        let (mut document, rules) = match projections.iter().try_fold(document, project_document) {
            Some(document) => (document, other_rules),
            None => (export_document(&mut placeholders)?, self.rules.as_slice()),
        };
        let mut executor_results = Vec::new();
        for (rule, executor) in rules {
            if rule.rule_type == RuleType::Custom {
                let result = log.call_executor(rule, || placeholders.print_document(&document))?;
                document = placeholders
                    .parse_document(&result, &document)
                    .map_err(|error| self.record_mismatch(error, log))?;
                executor_results.push(document.clone());
                continue;
            }
            let result = executor.as_ref().map_or_else(
                || Err(NO_EXECUTOR.into()),
                |executor| executor.transform_document(&document, &placeholders),
            );
            let result = result.map(|migrated| migrated.into_iter().for_each(|migrated| document = migrated));
            log.record_result(rule, result, |_| None)?;
        }
        Ok(RunResult { document, placeholders, executor_results })
    }

    /// The last rule reports a result that does not match the reader. The action NONE cannot ignore that.
    fn record_mismatch(&self, error: RuleError, log: &OutcomeLog) -> CodecError {
        let rule = &self.rules.last().expect("a chain has a rule").0;
        match error {
            RuleError::Failed { message, .. } if !rule.stops_on_failure => {
                log.record_compile_error(&CompileError::Rule { rule_id: rule.id, message })
            }
            error => log.record_error(rule, error, |_| None),
        }
    }

    /// The root fields that no rule inspects, and whose types are containers with the same tape layout in both models.
    fn list_forwarded_fields(&self, writer: &Model, reader: &Model) -> Vec<(String, TypeId)> {
        let (Type::Record(written), Type::Record(read)) = (&writer[writer.root], &reader[reader.root]) else {
            return Vec::new();
        };
        let pairs = written.fields.iter().filter_map(|field| {
            let key = field.get_json_key();
            let is_container = matches!(
                writer[field.ty],
                Type::Array(_) | Type::Map { .. } | Type::Record(_) | Type::Optional(_) | Type::Union(_)
            );
            let counterpart =
                read.fields.iter().find(|other| other.name == field.name && other.get_json_key() == key)?;
            (is_container && !self.is_inspected(key) && have_same_layout(writer, field.ty, reader, counterpart.ty))
                .then(|| (key.clone(), counterpart.ty))
        });
        pairs.collect()
    }
}

/// Whether every value of `left_type` has the same slots and the same meaning as a value of `right_type`.
fn have_same_layout(left: &Model, left_type: TypeId, right: &Model, right_type: TypeId) -> bool {
    let (mut pending, mut visited) = (vec![(left_type, right_type)], FxHashSet::default());
    while let Some(pair) = pending.pop() {
        match (&left[pair.0], &right[pair.1]) {
            _ if !visited.insert(pair) => {}
            _ if left.describe_type(pair.0) != right.describe_type(pair.1) => return false,
            (Type::Array(left), Type::Array(right))
            | (Type::Optional(left), Type::Optional(right))
            | (Type::Logical { base: left, .. }, Type::Logical { base: right, .. }) => pending.push((*left, *right)),
            (Type::Map { key, value }, Type::Map { key: right_key, value: right_value }) => {
                pending.extend([(*key, *right_key), (*value, *right_value)])
            }
            (Type::Union(left), Type::Union(right)) if left.len() == right.len() => {
                pending.extend(left.iter().copied().zip(right.iter().copied()))
            }
            (Type::Record(left), Type::Record(right)) if left.fields.len() == right.fields.len() => {
                for (left, right) in left.fields.iter().zip(&right.fields) {
                    if (&left.name, left.oneof, left.omitted) != (&right.name, right.oneof, right.omitted) {
                        return false;
                    }
                    pending.push((left.ty, right.ty));
                }
            }
            (Type::Enum(left), Type::Enum(right))
                if (&left.symbols, left.numbers) == (&right.symbols, right.numbers) => {}
            (Type::Fixed { size, .. }, Type::Fixed { size: right_size, .. }) if size == right_size => {}
            (Type::Union(_) | Type::Record(_) | Type::Enum(_) | Type::Fixed { .. }, _) => return false,
            (left, right) if std::mem::discriminant(left) == std::mem::discriminant(right) => {}
            _ => return false,
        }
    }
    true
}
