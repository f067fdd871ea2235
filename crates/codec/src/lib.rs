//! The Avro, Protobuf and JSON Schema codecs. Data flows one way: schema → plan and model → tape → value.

pub mod avro;
pub mod compatibility;
pub mod envelope;
pub mod error;
pub mod json_schema;
pub mod json_text;
pub mod model;
pub mod options;
pub mod protobuf;
pub mod schema;
pub mod tape;
pub mod uuid;

pub use schema::compile_schema;
