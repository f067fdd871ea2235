//! A list of domain rules, compiled for one message type and direction.

use std::any::Any;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use schemawire_codec::error::CodecError;
use schemawire_codec::json_schema::JsonSchema;
use schemawire_codec::options::Limits;
use schemawire_codec::schema::{Schema, SchemaBundle, compile_schema};
use schemawire_codec::tape::Slot;

use crate::cel::{FieldRule, MessageRule};
use crate::field_encryption::{CipherBuffers, FieldEncryptionRule};
use crate::fields::{
    FieldSelector, SchemaView, SelectedField, Selection, SelectorRequest, TagPatterns, UndeclaredPropertyFinder,
    list_followed_names, references, remove_matched_keys,
};
use crate::jsonata::{JsonataRule, Placeholders};
use crate::message::{Edits, Layout, Message, MessageReader, Tape, TypedMessage};
use crate::rule::{CompileError, Direction, DomainRules, OutcomeLog, Rule, RuleError, RuleOptions, RuleType};

/// Buffers that grow beyond this size are freed after the message.
pub const MAX_RETAINED_BYTES: usize = 1 << 20;
pub const NO_EXECUTOR: &str = "no executor is registered for the rule's type";

enum Executor {
    Cel(MessageRule),
    /// A transform may mask its fields, so it has a check of undeclared properties, with the selector of the declared ones.
    CelField(FieldRule, Option<Box<(UndeclaredPropertyFinder, FieldSelector)>>),
    Encryption(FieldEncryptionRule),
    Jsonata(JsonataRule),
    Unsupported,
}

/// The buffers that a program reuses between messages.
#[derive(Default)]
pub struct ProgramBuffers {
    selection: Selection,
    cipher: CipherBuffers,
    edits: Edits,
}

pub struct Program {
    /// `None` for JSON.
    pub layout: Option<Layout>,
    rules: Vec<(Rule, Executor)>,
}

impl Program {
    pub fn get_layout(&self) -> &Layout {
        self.layout.as_ref().expect("an Avro or Protobuf program has a layout")
    }

    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    /// Whether there are rules, and all of them are CEL conditions on the whole message.
    pub fn has_only_conditions(&self) -> bool {
        !self.rules.is_empty()
            && self.rules.iter().all(|(rule, executor)| rule.is_condition && matches!(executor, Executor::Cel(_)))
    }

    /// Runs the rules of a program that [has only conditions](Self::has_only_conditions).
    pub fn check_conditions(&self, message: &dyn MessageReader, log: &OutcomeLog) -> Result<(), CodecError> {
        self.rules.iter().try_for_each(|(rule, executor)| {
            let Executor::Cel(condition) = executor else { unreachable!("the program has only CEL conditions") };
            log.record_result(rule, condition.evaluate_rule(message).map(drop), |_| None)
        })
    }

    /// Runs all the rules on the Avro or Protobuf value in `root`.
    pub fn run_on_tape<'a, T: Tape>(
        &'a self,
        tape: &'a mut T,
        root: Slot,
        buffers: &mut ProgramBuffers,
        log: &OutcomeLog,
    ) -> Result<TypedMessage<'a, T>, CodecError> {
        let mut message = TypedMessage::new(self.get_layout(), tape, root)?;
        self.run_rules(0..self.rules.len(), &mut message, buffers, log).map(|()| message)
    }

    /// Runs the rules at `indexes` on `message`.
    pub fn run_rules(
        &self,
        indexes: Range<usize>,
        message: &mut dyn Message,
        buffers: &mut ProgramBuffers,
        log: &OutcomeLog,
    ) -> Result<(), CodecError> {
        let result = self.rules[indexes].iter().try_for_each(|(rule, executor)| {
            message.prepare_reads()?;
            buffers.selection.clear();
            buffers.edits.clear();
            let result =
                self.stage_edits(executor, message, buffers).and_then(|()| message.commit_edits(&mut buffers.edits));
            log.record_result(rule, result, |field| message.find_path(field))
        });
        let selection_bytes = buffers.selection.fields.capacity() * size_of::<SelectedField>();
        if selection_bytes + buffers.cipher.get_capacity() + buffers.edits.get_size() > MAX_RETAINED_BYTES {
            *buffers = ProgramBuffers::default();
        }
        result
    }

    fn stage_edits(
        &self,
        executor: &Executor,
        message: &dyn Message,
        buffers: &mut ProgramBuffers,
    ) -> Result<(), RuleError> {
        let ProgramBuffers { selection, cipher, edits } = buffers;
        match executor {
            Executor::Cel(rule) => rule.apply_rule(message, edits),
            Executor::CelField(rule, check) => {
                if let Some((finder, selector)) = check.as_deref() {
                    message.select_fields(selector, selection);
                    finder.check_message(message, &selection.fields)?;
                    selection.clear();
                }
                rule.apply_rule(message, selection, edits)
            }
            Executor::Encryption(rule) => rule.apply_rule(message, selection, cipher, edits),
            Executor::Jsonata(rule) => {
                let mut placeholders = Placeholders::default();
                let document = message.export_json(&mut placeholders, &|_, _| None)?;
                let Some(result) = rule.transform_document(&document, &placeholders)? else {
                    return Ok(());
                };
                message.stage_value(
                    message.get_root(),
                    &placeholders.convert_result(&result, self.layout.is_none())?,
                    edits,
                )
            }
            Executor::Unsupported => Err(NO_EXECUTOR.into()),
        }
    }
}

/// The programs of one schema, each compiled on the first use of its message type.
pub struct ProgramCache {
    pub schema: Arc<dyn Schema>,
    definition: DomainRules,
    patterns: TagPatterns,
    direction: Direction,
    options: RuleOptions,
    programs: Vec<OnceCell<Result<Program, CompileError>>>,
}

impl ProgramCache {
    pub fn new(schema: &Arc<dyn Schema>, definition: DomainRules, direction: Direction, options: RuleOptions) -> Self {
        let programs = (0..schema.message_types().len().max(1)).map(|_| OnceCell::new()).collect();
        Self {
            schema: schema.clone(),
            patterns: TagPatterns::new(&definition.metadata_tags),
            definition,
            direction,
            options,
            programs,
        }
    }

    pub fn get_rules(&self) -> &[Rule] {
        &self.definition.rules
    }

    pub fn get_json_schema(&self) -> Option<&JsonSchema> {
        (&*self.schema as &dyn Any).downcast_ref()
    }

    #[inline]
    pub fn get_program(&self, message_type: usize) -> Result<&Program, &CompileError> {
        self.programs[message_type].get_or_init(|| self.compile_program(message_type)).as_ref()
    }

    fn create_layout(&self, message_type: usize) -> Result<Layout, CompileError> {
        let is_protobuf = !self.schema.message_types().is_empty();
        Ok(Layout::new(self.schema.build_model(message_type)?, is_protobuf, self.options.wrap_migration_unions))
    }

    fn compile_program(&self, message_type: usize) -> Result<Program, CompileError> {
        let mut layout = None;
        let schema = match self.get_json_schema() {
            Some(schema) => SchemaView::Json(schema.get_graph()),
            None => SchemaView::Typed(layout.insert(self.create_layout(message_type)?)),
        };
        let rules = self.definition.rules.iter().map(|rule| match self.compile_rule(rule, &schema) {
            Ok(executor) => Ok((rule.clone(), executor)),
            Err(message) => Err(CompileError::Rule { rule_id: rule.id, message }),
        });
        let rules = rules.collect::<Result<Vec<_>, _>>()?;
        if self.direction == Direction::Write {
            check_discriminators(&rules)?;
        }
        Ok(Program { layout, rules })
    }

    fn compile_rule(&self, rule: &Rule, schema: &SchemaView) -> Result<Executor, String> {
        Ok(match rule.rule_type {
            RuleType::Cel => Executor::Cel(MessageRule::compile_rule(rule, schema)?),
            RuleType::CelField => {
                // An ignored failure would leave the declared fields unchanged too.
                let may_mask = !rule.is_condition && rule.stops_on_failure && self.direction == Direction::Write;
                let mut check = None;
                if may_mask && let Some(finder) = self.check_ignored_tags(rule, schema)? {
                    let request = SelectorRequest::new(&rule.tags, &self.patterns);
                    check = Some(Box::new((
                        finder,
                        FieldSelector::compile_selector(schema, &request, &mut |_| Ok(true))?.0,
                    )));
                }
                Executor::CelField(FieldRule::compile_rule(rule, schema, &self.patterns, may_mask)?, check)
            }
            RuleType::Jsonata => Executor::Jsonata(JsonataRule::compile_rule(rule)?),
            RuleType::Encrypt | RuleType::Redact => {
                let mut compiled = FieldEncryptionRule::compile_rule(rule, self.direction, schema, &self.patterns)?;
                compiled.undeclared_properties = self.check_ignored_tags(rule, schema)?;
                let must_match = self.direction == Direction::Write && !self.options.allow_unmatched_tags;
                if must_match && !compiled.has_fields() && !self.matches_any_message_type(rule) {
                    return Err(format!(
                        "no field has any of the tags {:?}, so nothing would be encrypted; tag a field, or set rules.allowUnmatchedTags",
                        rule.tags
                    ));
                }
                if must_match && let Some(key) = self.find_unmatched_key(rule, schema) {
                    return Err(format!(
                        "the key '{key}' of metadata.tags is not the full name of a declared field, so the field would not be encrypted; correct the key, or set rules.allowUnmatchedTags"
                    ));
                }
                Executor::Encryption(compiled)
            }
            RuleType::EncryptPayload => return Err("ENCRYPT_PAYLOAD belongs in encodingRules".into()),
            RuleType::Unsupported | RuleType::Custom => Executor::Unsupported,
        })
    }

    /// On write, refuses the tags that other clients ignore. Returns the part of that check which needs a message.
    fn check_ignored_tags(&self, rule: &Rule, schema: &SchemaView) -> Result<Option<UndeclaredPropertyFinder>, String> {
        if self.direction == Direction::Read {
            return Ok(None);
        }
        self.check_reference_tags(rule, schema)?;
        match schema {
            SchemaView::Json(_) => UndeclaredPropertyFinder::compile_finder(&self.definition.metadata_tags, &rule.tags),
            SchemaView::Typed(_) => Ok(None),
        }
    }

    /// Refuses a field of `schema` that has a tag of `rule` only in the `metadata.tags` of a referenced schema.
    fn check_reference_tags(&self, rule: &Rule, schema: &SchemaView) -> Result<(), String> {
        let DomainRules { format, dependencies, metadata_tags, .. } = &self.definition;
        for (index, referenced) in dependencies.iter().enumerate() {
            let Some(tags) =
                referenced.tags.as_ref().filter(|tags| tags.values().flatten().any(|tag| rule.tags.contains(tag)))
            else {
                continue;
            };
            let bundle = SchemaBundle {
                format: *format,
                schema: referenced.dependency.schema.clone(),
                dependencies: dependencies[..index].iter().map(|earlier| earlier.dependency.clone()).collect(),
            };
            let mut identities = list_fields_tagged_by_metadata(&bundle, tags, rule).unwrap_or_default();
            // The schema may have only definitions, or may not compile by itself. Its keys then apply to the whole message.
            if identities.is_empty() {
                identities = references::list_fields_tagged_by_metadata(schema, tags, &rule.tags)?;
            }
            if let Some(field) = references::find_untagged_field(schema, metadata_tags, &rule.tags, &identities)? {
                return Err(format!(
                    "the tag of {field} is only in the metadata.tags of the referenced schema '{}', which other clients ignore; add the field to the metadata.tags of this schema",
                    referenced.dependency.name
                ));
            }
        }
        Ok(())
    }

    /// Returns a key of `metadata.tags` that has a tag of `rule` and matches no field. A key that starts with a wildcard
    /// is exempt, because it is meant for many schemas.
    fn find_unmatched_key(&self, rule: &Rule, schema: &SchemaView) -> Option<String> {
        let mut keys: Vec<_> = (self.definition.metadata_tags.iter())
            .filter(|(key, tags)| !key.starts_with('*') && tags.iter().any(|tag| rule.tags.contains(tag)))
            .map(|(key, _)| key.clone())
            .collect();
        remove_matched_keys(&mut keys, schema);
        for message_type in 0..self.schema.message_types().len() {
            if !keys.is_empty()
                && let Ok(layout) = self.create_layout(message_type)
            {
                remove_matched_keys(&mut keys, &SchemaView::Typed(&layout));
            }
        }
        keys.into_iter().next()
    }

    /// A rule set covers a whole `.proto` file, so its tags need to match in only one of the file's messages.
    fn matches_any_message_type(&self, rule: &Rule) -> bool {
        (0..self.schema.message_types().len()).filter_map(|message_type| self.create_layout(message_type).ok()).any(
            |layout| {
                let compiled = FieldEncryptionRule::compile_rule(
                    rule,
                    self.direction,
                    &SchemaView::Typed(&layout),
                    &self.patterns,
                );
                compiled.map_or(true, |compiled| compiled.has_fields())
            },
        )
    }
}

/// Refuses a field transform that selects JSON branches by a property that an earlier rule encrypts. The ciphertext
/// matches no `const` or `enum`, so the tagged fields of the value's branch could stay plaintext.
fn check_discriminators(rules: &[(Rule, Executor)]) -> Result<(), CompileError> {
    let mut encrypted_names = FxHashSet::default();
    for (rule, executor) in rules {
        let (selector, sites) = match executor {
            Executor::Encryption(encryption) => (&encryption.selector, &encryption.sites[..]),
            Executor::CelField(field_rule, _) if !rule.is_condition => (&field_rule.selector, &[][..]),
            _ => continue,
        };
        if let FieldSelector::Json(selector) = selector
            && let Some(name) = selector.find_discriminator(&encrypted_names)
        {
            let message = format!(
                "the rule's fields are in a branch of oneOf or anyOf that the property '{name}' selects, and an earlier rule encrypts that property; put this rule first"
            );
            return Err(CompileError::Rule { rule_id: rule.id, message });
        }
        encrypted_names.extend(list_followed_names(sites));
    }
    Ok(())
}

/// Applies [`references::list_fields_tagged_by_metadata`] to each message type of `bundle`. `None` if that fails.
fn list_fields_tagged_by_metadata(
    bundle: &SchemaBundle,
    tags: &BTreeMap<String, Vec<String>>,
    rule: &Rule,
) -> Option<FxHashSet<String>> {
    let schema = compile_schema(bundle, &Limits::default()).ok()?;
    let list_fields = |view: &SchemaView| references::list_fields_tagged_by_metadata(view, tags, &rule.tags).ok();
    if let Some(json) = (&*schema as &dyn Any).downcast_ref::<JsonSchema>() {
        return list_fields(&SchemaView::Json(json.get_graph()));
    }
    let (mut identities, type_count) = (FxHashSet::default(), schema.message_types().len());
    for model in (0..type_count.max(1)).filter_map(|message_type| schema.build_model(message_type).ok()) {
        identities.extend(list_fields(&SchemaView::Typed(&Layout::new(model, type_count > 0, false)))?);
    }
    Some(identities)
}
