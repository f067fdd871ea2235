//! Writes a frame: domain rules, then encoding, then encoding rules.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use schemawire_codec::envelope::{BodyReader, Envelope, FrameWriter};
use schemawire_codec::error::CodecError;
use schemawire_codec::options::{Int64, Limits, Options};
use schemawire_codec::schema::{Encode, Schema};
use schemawire_codec::tape::{Output, PooledStrings, Slot, TapeReader};

use crate::cipher::CipherError;
use crate::message::{JsonEntries, JsonMessage, OwnedTape};
use crate::payload::run_payload_rules;
use crate::program::{Program, ProgramCache};
use crate::rule::{CompileError, Contract, Direction, OutcomeLog, Rule, RuleType};
use crate::scratch::Scratch;

pub struct RuleWriter {
    frame_writer: FrameWriter,
    programs: ProgramCache,
    message_type: usize,
    /// A JSON message is validated after its transforms and before its encryption: before the rule at this index.
    /// `None` if no transform precedes encryption, so that the encoder itself validates.
    json_validator: Option<(usize, BodyReader)>,
    payload_rules: Vec<Rule>,
    limits: Limits,
    /// Whether the JSON encoder may print a string of digits as a number.
    converts_digit_strings: bool,
    scratch: RefCell<Scratch>,
    pub log: OutcomeLog,
}

impl RuleWriter {
    /// `prefix` is the part of the frame that names the schema.
    pub fn new(
        schema: &Arc<dyn Schema>,
        prefix: &[u8],
        envelope: Envelope,
        message_type: usize,
        options: &Options,
        contract: Contract,
    ) -> Result<Self, CompileError> {
        let rules = &contract.writer.rules;
        let validation_index = rules.iter().take_while(|rule| rule.rule_type != RuleType::Encrypt).count();
        let has_transform = rules[..validation_index].iter().any(|rule| !rule.is_condition);
        let has_encrypted_fields = validation_index < rules.len();
        let programs = ProgramCache::new(schema, contract.writer, Direction::Write, contract.options);
        programs.get_program(message_type).map_err(CompileError::clone)?;

        let (mut options, mut json_validator) = (Options { has_encrypted_fields, ..options.clone() }, None);
        if programs.get_json_schema().is_some() && has_transform && options.json.validate_send {
            (options.json.validate_send, options.json.validate_receive) = (false, true);
            json_validator = Some((validation_index, BodyReader::new(&**schema, None, Envelope::Plain, 0, &options)?));
        }
        Ok(Self {
            frame_writer: FrameWriter::new(&**schema, prefix, envelope, message_type, &options)?,
            programs,
            message_type,
            json_validator,
            payload_rules: contract.payload_rules,
            limits: options.limits,
            converts_digit_strings: options.int64 == Int64::String,
            scratch: RefCell::default(),
            log: OutcomeLog::default(),
        })
    }

    pub fn get_plan(&self) -> &dyn Encode {
        self.frame_writer.plan()
    }

    /// Logs the first rule whose key for writing is missing.
    pub fn probe_keys(&self) {
        self.log.clear();
        for rule in self.programs.get_rules().iter().chain(&self.payload_rules) {
            if let Some(Err(error @ CipherError::MissingKey { .. })) =
                rule.cipher.as_ref().map(|cipher| cipher.encrypt_bytes(&[], &mut Vec::new()))
            {
                self.log.record_error(rule, error.into(), |_| None);
                return;
            }
        }
    }

    /// Appends the frame of the value in `root`. `slots` are the used slots of the tape, which stays unchanged.
    pub fn encode_frame(
        &self,
        root: Slot,
        slots: &[Slot],
        pooled: PooledStrings,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        self.log.clear();
        let scratch = &mut *self.scratch.borrow_mut();
        let body_start = output.len() + self.frame_writer.header_length();
        let program =
            self.programs.get_program(self.message_type).map_err(|error| self.log.record_compile_error(error))?;
        let result = match &program.layout {
            Some(layout) if program.rule_count() > 0 => {
                scratch.slots.clear();
                scratch.slots.extend_from_slice(slots);
                let mut tape = OwnedTape::new(&mut scratch.slots, pooled, &self.limits);
                layout.normalize_value(&mut tape, layout.model.root, root)?;
                program.run_on_tape(&mut tape, root, &mut scratch.program, &self.log).and_then(|message| {
                    self.frame_writer.encode_body(message.get_root_slot(), &message.tape.as_reader(), output)
                })
            }
            _ => {
                let tape = TapeReader::new(slots, pooled);
                self.frame_writer.encode_body(root, &tape, output).and_then(|()| {
                    if program.has_only_conditions()
                        && !self.converts_digit_strings
                        && let Some(schema) = self.programs.get_json_schema()
                        && let Some(message) =
                            JsonEntries::new(tape, root, schema.property_names(), &mut scratch.entries)
                    {
                        return program.check_conditions(&message, &self.log);
                    }
                    self.run_json_rules(program, body_start, scratch, output)
                })
            }
        };
        scratch.release_excess_capacity();
        result?;
        let body = run_payload_rules(
            &self.payload_rules,
            Direction::Write,
            output.as_slice()[body_start..].into(),
            0,
            &self.log,
        )?;
        self.replace_body(into_changed(body), body_start, output)
    }

    fn run_json_rules(
        &self,
        program: &Program,
        body_start: usize,
        scratch: &mut Scratch,
        output: &mut Output,
    ) -> Result<(), CodecError> {
        let Some(schema) = self.programs.get_json_schema() else { return Ok(()) };
        let text = output.as_slice()[body_start..].into();
        let mut message = JsonMessage::new(text, &mut scratch.tokens, &self.limits, schema.property_names());
        let mut next_rule = 0;
        if let Some((validation_index, validator)) = &self.json_validator {
            program.run_rules(0..*validation_index, &mut message, &mut scratch.program, &self.log)?;
            scratch.decoder.decode_body(validator, &message.text, |_, _, _| Ok(()))?;
            next_rule = *validation_index;
        }
        program.run_rules(next_rule..program.rule_count(), &mut message, &mut scratch.program, &self.log)?;
        self.replace_body(into_changed(message.text), body_start, output)
    }

    fn replace_body(&self, body: Option<Vec<u8>>, body_start: usize, output: &mut Output) -> Result<(), CodecError> {
        let Some(body) = body else { return Ok(()) };
        if body.len() > self.limits.message_bytes {
            return Err(CodecError::too_large(self.limits.message_bytes, 0));
        }
        output.truncate(body_start);
        output.put_bytes(&body);
        Ok(())
    }
}

/// `None` if no rule has changed `bytes`.
fn into_changed(bytes: Cow<[u8]>) -> Option<Vec<u8>> {
    if let Cow::Owned(bytes) = bytes { Some(bytes) } else { None }
}
