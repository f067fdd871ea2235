//! Reads a body: encoding rules, the writer's decryption, migrations, decoding, and the reader's domain rules.
//!
//! Avro and Protobuf rules run on the tape that JavaScript reads. The other steps map a body to a body before the final
//! decoding: encoding rules, all rules of JSON, and the writer's rules that precede schema resolution.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use schemawire_codec::envelope::{BodyReader, Envelope, FrameWriter, MessageTypeResolver};
use schemawire_codec::error::{CodecError, ErrorKind, SchemaError};
use schemawire_codec::options::Options;
use schemawire_codec::schema::Schema;
use schemawire_codec::tape::{PooledStrings, Slot, TapeWriter};

use crate::message::{JsonMessage, OwnedTape};
use crate::migration::MigrationChain;
use crate::payload::run_payload_rules;
use crate::program::{MAX_RETAINED_BYTES, Program, ProgramCache};
use crate::rule::{CompileError, Contract, Direction, OutcomeLog, Rule, RuleType};
use crate::scratch::Scratch;

pub struct RuleReader {
    payload_rules: Vec<Rule>,
    message_type_resolver: MessageTypeResolver,
    writer_programs: ProgramCache,
    migrations: Option<MigrationChain>,
    reader_programs: ProgramCache,
    /// Decodes with the writer's schema, if the writer's rules must run before schema resolution.
    rewrite_reader: Option<BodyReader>,
    /// Encode the rewritten body, by the writer's message type.
    rewrite_writers: Vec<OnceCell<Result<FrameWriter, SchemaError>>>,
    final_reader: BodyReader,
    envelope: Envelope,
    options: Options,
    scratch: RefCell<Scratch>,
    pub log: OutcomeLog,
}

impl RuleReader {
    /// `message_type` applies to a body that names none. Without a `reader`, `contract.reader` uses the writer's schema.
    pub fn new(
        writer: &Arc<dyn Schema>,
        reader: Option<&Arc<dyn Schema>>,
        envelope: Envelope,
        message_type: usize,
        options: &Options,
        contract: Contract,
    ) -> Result<Self, CompileError> {
        let Contract { payload_rules, writer: writer_rules, migrations, reader: reader_rules, options: rule_options } =
            contract;
        let has_encrypted_fields =
            writer_rules.rules.iter().chain(&reader_rules.rules).any(|rule| rule.rule_type == RuleType::Encrypt);
        let options = &Options { has_encrypted_fields, ..options.clone() };
        let final_schema = reader.unwrap_or(writer);
        let writer_programs = ProgramCache::new(writer, writer_rules, Direction::Read, rule_options);
        let reader_programs = ProgramCache::new(final_schema, reader_rules, Direction::Read, rule_options);
        let final_message_type = find_message_type(&**writer, message_type, &**final_schema).unwrap_or(0);
        writer_programs
            .get_program(message_type)
            .and(reader_programs.get_program(final_message_type))
            .map_err(CompileError::clone)?;

        let is_json = writer_programs.get_json_schema().is_some();
        let resolves = !is_json && migrations.is_empty();
        let final_reader = match migrations.is_empty() {
            false if is_json => BodyReader::new(&**final_schema, None, envelope, 0, options)?,
            _ => BodyReader::new(
                &**writer,
                reader.filter(|_| resolves).map(|reader| &**reader),
                envelope,
                message_type,
                options,
            )?,
        };
        let needs_rewrite = resolves && !writer_programs.get_rules().is_empty();
        Ok(Self {
            payload_rules,
            message_type_resolver: MessageTypeResolver::new(envelope, writer.message_types(), message_type),
            writer_programs,
            migrations: MigrationChain::compile_rules(migrations, writer.message_types().len())?,
            reader_programs,
            rewrite_reader: needs_rewrite
                .then(|| BodyReader::new(&**writer, None, envelope, message_type, options))
                .transpose()?,
            rewrite_writers: (0..writer.message_types().len().max(1)).map(|_| OnceCell::new()).collect(),
            final_reader,
            envelope,
            options: options.clone(),
            scratch: RefCell::default(),
            log: OutcomeLog::default(),
        })
    }

    /// The reader of the body that [`Self::transform_body`] returns.
    pub fn get_body_reader(&self) -> &BodyReader {
        &self.final_reader
    }

    /// Runs the steps before the final decoding on `body`, which follows the schema id.
    pub fn transform_body<'a>(&self, body: &'a [u8]) -> Result<Cow<'a, [u8]>, CodecError> {
        let body = self.run_payload_rules(body)?;
        let scratch = &mut *self.scratch.borrow_mut();
        let rewritten = match &self.rewrite_reader {
            Some(reader) => self.rewrite_body(reader, &body, scratch).map(Cow::Owned),
            None => {
                self.transform_json(body, scratch).or_else(|error| self.check_skipped_values(scratch).and(Err(error)))
            }
        };
        scratch.release_excess_capacity();
        let body = rewritten?;
        if self.final_reader.needs_transform() {
            self.final_reader.transform_body(&body, 0).map(Cow::Owned)
        } else {
            Ok(body)
        }
    }

    /// Runs the payload rules and the writer's rules on `body`, so that a missing key appears in the log.
    pub fn probe_keys(&self, body: &[u8]) {
        let Ok(body) = self.run_payload_rules(body) else { return };
        let scratch = &mut *self.scratch.borrow_mut();
        let Scratch { program: buffers, decoder, .. } = scratch;
        match &self.rewrite_reader {
            Some(reader) => {
                _ = decoder.decode_body(reader, &body, |tape, message_type, root| {
                    let program = self.get_program(&self.writer_programs, message_type)?;
                    program.run_on_tape(tape, root, buffers, &self.log).map(drop)
                })
            }
            None => _ = self.transform_json(body, scratch),
        }
        scratch.release_excess_capacity();
    }

    #[inline]
    fn run_payload_rules<'a>(&self, body: &'a [u8]) -> Result<Cow<'a, [u8]>, CodecError> {
        self.log.clear();
        if self.payload_rules.is_empty() {
            return Ok(body.into());
        }
        if body.len() > self.options.limits.message_bytes {
            return Err(CodecError::too_large(self.options.limits.message_bytes, 0));
        }
        let (_, body_start) = self.message_type_resolver.read_message_type(body, 0)?;
        run_payload_rules(&self.payload_rules, Direction::Read, body.into(), body_start, &self.log)
    }

    /// Decodes the transformed body at `range` of `bytes`, and runs the remaining rules on `tape`.
    pub fn decode_body<'a>(
        &'a self,
        bytes: &'a [u8],
        range: Range<usize>,
        tape: &mut TapeWriter<'a>,
    ) -> Result<(usize, Slot), CodecError> {
        let scratch = &mut *self.scratch.borrow_mut();
        let decoded = self.final_reader.decode_body(bytes, range, tape).or_else(|error| match error.get_kind() {
            ErrorKind::TapeFull | ErrorKind::Invalid { .. } => Err(error),
            _ => self.check_skipped_values(scratch).and(Err(error)),
        });
        if scratch.unchecked_text.capacity() > MAX_RETAINED_BYTES && decoded.is_ok() {
            scratch.unchecked_text = Vec::new();
        }
        let ((mut message_type, mut root), buffers) = (decoded?, &mut scratch.program);
        if let Some(migrations) = self.migrations.as_ref().filter(|_| self.writer_programs.get_json_schema().is_none())
        {
            let (writer, writer_type) = (&*self.writer_programs.schema, message_type);
            message_type = find_message_type(writer, writer_type, &*self.reader_programs.schema).ok_or_else(|| {
                let name = &writer.message_types()[writer_type].full_name;
                CodecError::new_malformed(format!("the reader schema has no message type {name}"), 0)
            })?;
            let message =
                self.get_program(&self.writer_programs, writer_type)?.run_on_tape(tape, root, buffers, &self.log)?;
            let reader = self.get_program(&self.reader_programs, message_type)?.get_layout();
            root = migrations.migrate_typed(message, writer_type, reader, &self.log)?;
        }
        let program = self.get_program(&self.reader_programs, message_type)?;
        if program.layout.is_some() && program.rule_count() > 0 {
            root = program.run_on_tape(tape, root, buffers, &self.log)?.get_root_slot();
        }
        Ok((message_type, root))
    }

    fn get_program<'a>(&self, programs: &'a ProgramCache, message_type: usize) -> Result<&'a Program, CodecError> {
        programs.get_program(message_type).map_err(|error| self.log.record_compile_error(error))
    }

    /// Runs all the domain and migration rules of a JSON message. Returns any other `body` unchanged.
    fn transform_json<'a>(&self, mut body: Cow<'a, [u8]>, scratch: &mut Scratch) -> Result<Cow<'a, [u8]>, CodecError> {
        let limits = &self.options.limits;
        scratch.unchecked_text.clear();
        for (programs, migrations) in [(&self.writer_programs, &self.migrations), (&self.reader_programs, &None)] {
            let Some(schema) = programs.get_json_schema() else { break };
            let program = self.get_program(programs, 0)?;
            let mut message =
                JsonMessage::new(Cow::Borrowed(&body), &mut scratch.tokens, limits, schema.property_names());
            program.run_rules(0..program.rule_count(), &mut message, &mut scratch.program, &self.log)?;
            if let Some(migrations) = migrations {
                scratch.output.clear();
                message.prepare_partially(&|key| str::from_utf8(key).is_ok_and(|key| !migrations.is_inspected(key)))?;
                if message.count_skipped_values() > 0 {
                    scratch.unchecked_text.extend_from_slice(&message.text);
                }
                // The final decoding checks the skipped values, unless the migration has dropped one.
                if !migrations.migrate_json(&message, limits, &mut scratch.output, &self.log)? {
                    self.check_skipped_values(scratch)?;
                }
                body = scratch.output.as_slice().to_vec().into();
            } else if let Cow::Owned(text) = message.text {
                body = text.into();
            }
        }
        Ok(body)
    }

    /// Checks the syntax of the values that a JSON migration has skipped. A syntax error has the offset in the message as
    /// it was written, and replaces the outcomes of the rules.
    #[cold]
    fn check_skipped_values(&self, scratch: &mut Scratch) -> Result<(), CodecError> {
        let text = std::mem::take(&mut scratch.unchecked_text);
        if text.is_empty() {
            return Ok(());
        }
        scratch.tokens.parse_text(&text, &self.options.limits, None).inspect_err(|_| self.log.clear())
    }

    /// Runs the writer's rules on an Avro or Protobuf `body`, and encodes the result.
    fn rewrite_body(&self, reader: &BodyReader, body: &[u8], scratch: &mut Scratch) -> Result<Vec<u8>, CodecError> {
        let Scratch { program: buffers, slots, decoder, output, .. } = scratch;
        let outcome_count = self.log.outcome_count();
        decoder.decode_body(reader, body, |tape, message_type, root| {
            self.log.truncate(outcome_count);
            let message =
                self.get_program(&self.writer_programs, message_type)?.run_on_tape(tape, root, buffers, &self.log)?;
            let (schema, layout) = (&*self.writer_programs.schema, message.layout);
            slots.clear();
            let mut target = OwnedTape::new(slots, PooledStrings::default(), &self.options.limits);
            let root = layout.copy_value(message.tape, &mut target, layout.model.root, message.get_root_slot())?;
            let writer = self.rewrite_writers[message_type]
                .get_or_init(|| FrameWriter::new(schema, &[], self.envelope, message_type, &self.options));
            output.clear();
            writer.as_ref().map_err(|error| CodecError::new_malformed(error.0.clone(), 0))?.encode_body(
                root,
                &target.as_reader(),
                output,
            )?;
            Ok(output.as_slice().to_vec())
        })
    }
}

/// The message type of `reader` with the name of the `writer`'s type at `index`, or else with its position in the file.
fn find_message_type(writer: &dyn Schema, index: usize, reader: &dyn Schema) -> Option<usize> {
    let Some(written) = writer.message_types().get(index) else { return Some(0) };
    let candidates = || reader.message_types().iter();
    let is_new = |name: &String| writer.message_types().iter().all(|other| other.full_name != *name);
    (candidates().position(|candidate| candidate.full_name == written.full_name))
        .or_else(|| candidates().position(|candidate| candidate.path == written.path && is_new(&candidate.full_name)))
}
