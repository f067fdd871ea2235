//! The bodies of the targets in `fuzz/`, which `cargo test` also runs on seeded inputs.
//!
//! Each module has `check_input`, which panics on a bug and returns whether the input was accepted, and `create_seeds`.

pub mod avro;
pub mod frames;
pub mod generator;
pub mod json;
pub mod pattern;
pub mod protobuf;
pub mod protobuf_schema;
mod samples;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use schemawire_codec::error::{CodecError, ErrorKind};
use schemawire_codec::options::{Limits, Options};
use schemawire_codec::schema::{Format, Schema, SchemaBundle};
use schemawire_codec::tape::datum::Datum;

/// Separates the texts of one input. This byte never occurs in UTF-8.
const SEPARATOR: u8 = 0xff;

fn compile_text(format: Format, text: &[u8]) -> Option<Arc<dyn Schema>> {
    let bundle = SchemaBundle { format, schema: str::from_utf8(text).ok()?.to_owned(), dependencies: Vec::new() };
    schemawire_codec::compile_schema(&bundle, &Limits::default()).ok()
}

fn is_past_limit(error: &CodecError) -> bool {
    match error.get_kind() {
        ErrorKind::TapeFull => true,
        ErrorKind::Malformed { message, .. } => message.contains("limits."),
        ErrorKind::Invalid { .. } => false,
    }
}

/// Asserts that a decoded `datum` encodes, and decodes again to an equal datum.
fn assert_stable(schema: &dyn Schema, root: usize, datum: &Datum) {
    let (options, model) = (Options::default(), schema.build_model(root).unwrap());
    let bytes = datum.encode(&*schema.create_encoder(root, &options).unwrap(), &model).unwrap();
    match Datum::decode(&*schema.create_decoder(None, &options).unwrap(), root, &model, &bytes) {
        Ok(decoded) => assert_eq!(&decoded, datum),
        Err(error) => assert!(is_past_limit(&error), "{error:?}"),
    }
}
