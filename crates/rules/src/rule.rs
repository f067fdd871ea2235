//! The definition of a rule, and the outcomes that running it reports.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use schemawire_codec::error::CodecError;
use schemawire_codec::schema::{Dependency, Format};
use serde::{Deserialize, Serialize};

use crate::cipher::{Cipher, CipherError};
use crate::message::Handle;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RuleType {
    Cel,
    CelField,
    Encrypt,
    EncryptPayload,
    Jsonata,
    /// Replaces the fields that an ENCRYPT rule with the same tags would encrypt, for a dead letter.
    Redact,
    /// An encoding or migration rule that the host runs. See [`OutcomeLog::call_executor`].
    Custom,
    /// A type without an executor. The rule always fails.
    Unsupported,
}

/// One enabled rule. The caller has already applied its mode, the overrides and the order of execution.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// Identifies the rule in an [`Outcome`].
    pub id: usize,
    #[serde(rename = "type")]
    pub rule_type: RuleType,
    pub is_condition: bool,
    pub tags: Vec<String>,
    pub expr: String,
    /// The `cel.ignore.guard.separator` parameter.
    pub ignores_guard_separator: bool,
    /// The `cel.unsigned.field.type` parameter is `uint`.
    pub has_unsigned_type: bool,
    /// Whether CEL's `matches` tests the whole string.
    pub is_full_match: bool,
    pub stops_on_failure: bool,
    pub stops_on_success: bool,
    #[serde(skip)]
    pub cipher: Option<Rc<dyn Cipher>>,
}

/// The domain rules of one schema, in order of execution.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DomainRules {
    pub rules: Vec<Rule>,
    /// `metadata.tags`: tags by wildcard pattern.
    pub metadata_tags: BTreeMap<String, Vec<String>>,
    /// The format of `dependencies`.
    pub format: Format,
    /// The schemas that the schema references. Empty if none of them has `metadata.tags`.
    pub dependencies: Vec<TaggedDependency>,
}

#[derive(Clone, Deserialize)]
pub struct TaggedDependency {
    #[serde(flatten)]
    pub dependency: Dependency,
    pub tags: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RuleOptions {
    pub allow_unmatched_tags: bool,
    pub wrap_migration_unions: bool,
}

/// All the rules of one writer or reader.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Contract {
    pub payload_rules: Vec<Rule>,
    /// The rules that see the message in the writer's schema.
    pub writer: DomainRules,
    pub migrations: Vec<Rule>,
    /// The rules that see the message in the reader's schema.
    pub reader: DomainRules,
    pub options: RuleOptions,
}

impl Contract {
    pub fn iter_rules_mut(&mut self) -> impl Iterator<Item = &mut Rule> {
        [&mut self.payload_rules, &mut self.writer.rules, &mut self.migrations, &mut self.reader.rules]
            .into_iter()
            .flatten()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    Write,
    Read,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "status", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Status {
    /// Reported only for a rule that stops on success.
    Succeeded,
    Failed {
        message: String,
        instance_path: Option<String>,
        /// Whether a ciphertext failed authentication, so that the loaded data key may be out of date.
        is_unauthenticated: bool,
    },
    MissingKey {
        version: Option<u32>,
    },
    /// The host must run the executor of a custom rule, and then repeat the message.
    NeedsExecutor,
    /// The rule cannot be compiled for this schema, or a migration's result does not match the reader. No action applies.
    Invalid {
        message: String,
    },
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub rule_id: usize,
    #[serde(flatten)]
    pub status: Status,
}

/// Why a plan cannot be compiled.
#[derive(Debug, Clone)]
pub enum CompileError {
    Schema(schemawire_codec::error::SchemaError),
    Rule { rule_id: usize, message: String },
}

impl From<schemawire_codec::error::SchemaError> for CompileError {
    fn from(error: schemawire_codec::error::SchemaError) -> Self {
        Self::Schema(error)
    }
}

/// Why one rule did not succeed on one message.
#[derive(Debug)]
pub(crate) enum RuleError {
    Failed {
        message: String,
        field: Option<Handle>,
        is_unauthenticated: bool,
    },
    MissingKey {
        version: Option<u32>,
    },
    /// The message is malformed or exceeds a limit, or the tape is full.
    Codec(CodecError),
}

impl RuleError {
    pub fn at_field(mut self, handle: Handle) -> Self {
        if let Self::Failed { field, .. } = &mut self {
            *field = Some(handle);
        }
        self
    }
}

impl From<String> for RuleError {
    fn from(message: String) -> Self {
        Self::Failed { message, field: None, is_unauthenticated: false }
    }
}

impl From<&str> for RuleError {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<CodecError> for RuleError {
    fn from(error: CodecError) -> Self {
        Self::Codec(error)
    }
}

impl From<CipherError> for RuleError {
    fn from(error: CipherError) -> Self {
        match error {
            CipherError::MissingKey { version } => Self::MissingKey { version },
            CipherError::Unauthenticated => {
                Self::Failed { message: error.into_message(), field: None, is_unauthenticated: true }
            }
            CipherError::Malformed(message) | CipherError::Failed(message) => message.into(),
        }
    }
}

/// The outcomes of the last message. A plan clears them before each attempt, so a repeated attempt reports nothing twice.
#[derive(Debug, Default)]
pub struct OutcomeLog {
    outcomes: RefCell<Vec<Outcome>>,
    /// The input of the executor that the last message needs.
    pub executor_input: RefCell<Vec<u8>>,
    /// By rule id: the results of the executors that have run for the current message.
    pub executor_results: RefCell<BTreeMap<usize, Vec<u8>>>,
}

impl OutcomeLog {
    pub fn take_outcomes(&self) -> Vec<Outcome> {
        self.outcomes.take()
    }

    pub(crate) fn clear(&self) {
        self.truncate(0);
    }

    pub fn outcome_count(&self) -> usize {
        self.outcomes.borrow().len()
    }

    pub(crate) fn truncate(&self, outcome_count: usize) {
        self.outcomes.borrow_mut().truncate(outcome_count);
    }

    /// Returns the result of the host's executor for `rule`. If there is none yet, stops the message so that the host can
    /// run the executor. A plan never calls JavaScript itself, because it may repeat a message on a larger tape.
    pub(crate) fn call_executor(
        &self,
        rule: &Rule,
        create_input: impl FnOnce() -> Vec<u8>,
    ) -> Result<Vec<u8>, CodecError> {
        self.executor_results.borrow().get(&rule.id).cloned().ok_or_else(|| {
            self.executor_input.replace(create_input());
            self.push_outcome(rule.id, Status::NeedsExecutor)
        })
    }

    /// Logs the `result` of `rule`, and returns an error if the message stops here. `find_path` locates a failed field.
    #[inline]
    pub(crate) fn record_result(
        &self,
        rule: &Rule,
        result: Result<(), RuleError>,
        find_path: impl FnOnce(Handle) -> Option<String>,
    ) -> Result<(), CodecError> {
        match result {
            Ok(()) if rule.stops_on_success => Err(self.push_outcome(rule.id, Status::Succeeded)),
            Ok(()) => Ok(()),
            Err(error) => {
                let is_ignored = matches!(error, RuleError::Failed { .. }) && !rule.stops_on_failure;
                let error = self.record_error(rule, error, find_path);
                if is_ignored { Ok(()) } else { Err(error) }
            }
        }
    }

    /// Logs the `error` of `rule`, and returns the error that stops the message.
    #[cold]
    pub(crate) fn record_error(
        &self,
        rule: &Rule,
        error: RuleError,
        find_path: impl FnOnce(Handle) -> Option<String>,
    ) -> CodecError {
        let status = match error {
            RuleError::Codec(error) => return error,
            RuleError::MissingKey { version } => Status::MissingKey { version },
            RuleError::Failed { message, field, is_unauthenticated } => {
                Status::Failed { message, instance_path: field.and_then(find_path), is_unauthenticated }
            }
        };
        self.push_outcome(rule.id, status)
    }

    /// Logs an `error` from compiling the rules of a Protobuf message type on its first use.
    pub(crate) fn record_compile_error(&self, error: &CompileError) -> CodecError {
        match error {
            CompileError::Schema(error) => CodecError::new_malformed(error.0.clone(), 0),
            CompileError::Rule { rule_id, message } => {
                self.push_outcome(*rule_id, Status::Invalid { message: message.clone() })
            }
        }
    }

    /// Returns the error that aborts the codec. The caller replaces that error with the logged outcome.
    #[cold]
    fn push_outcome(&self, rule_id: usize, status: Status) -> CodecError {
        self.outcomes.borrow_mut().push(Outcome { rule_id, status });
        CodecError::new_malformed("a rule rejected the message", 0)
    }
}
