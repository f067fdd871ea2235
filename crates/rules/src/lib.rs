//! Data contract rules. A contract compiles once to a [`RuleWriter`] or a [`RuleReader`], which wrap the codec of a schema.

mod cel;
pub mod cipher;
mod ciphertext_model;
pub mod encryption;
mod field_encryption;
mod fields;
mod jsonata;
mod message;
mod migration;
mod pattern;
mod payload;
mod program;
mod reader;
mod rule;
mod scratch;
mod value;
mod writer;

pub use ciphertext_model::EncryptedFields;
pub use jsonata::count_allocated_bytes;
pub use reader::RuleReader;
pub use rule::{CompileError, Contract, Outcome, OutcomeLog, Rule, Status};
pub use writer::RuleWriter;
