//! Generators that read a schema's model: JavaScript codecs, TypeScript declarations and Flink DDL.

pub mod flink;
pub mod js;
pub mod typescript;

use schemawire_codec::shared_constants;
