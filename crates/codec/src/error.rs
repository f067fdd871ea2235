//! Schema errors and message errors. No error contains a value from a payload.

use std::fmt;

use serde::Serialize;

/// The reason why a schema cannot be compiled.
#[derive(Debug, Clone, PartialEq)]
pub struct SchemaError(pub String);

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SchemaError {}

/// Returns early with a formatted [`SchemaError`].
#[macro_export]
macro_rules! bail_schema {
    ($($message:tt)*) => { return Err($crate::error::SchemaError(format!($($message)*))) };
}

/// One validation failure, with the properties of an AJV error.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    pub instance_path: String,
    pub schema_path: String,
    pub keyword: String,
    pub params: serde_json::Value,
    pub message: String,
}

#[derive(Debug, Clone)]
pub enum PathSegment {
    Field(String),
    Index(usize),
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum ErrorKind {
    /// The bytes cannot be decoded, or exceed a limit. `offset` counts from the start of the input.
    Malformed { message: String, offset: usize },
    /// The value is well formed but fails validation.
    Invalid { issues: Vec<Issue> },
    /// The message is within the limits but exceeds the tape capacity. The caller retries with a larger tape.
    TapeFull,
}

/// A decode or encode error and its path. Boxed, so that a `Result` on the hot path stays in registers.
#[derive(Debug)]
pub struct CodecError(Box<(ErrorKind, Vec<PathSegment>)>);

impl CodecError {
    #[cold]
    pub fn new(kind: ErrorKind) -> Self {
        Self(Box::new((kind, Vec::new())))
    }

    #[cold]
    pub fn new_malformed(message: impl Into<String>, offset: usize) -> Self {
        Self::new(ErrorKind::Malformed { message: message.into(), offset })
    }

    #[cold]
    pub fn too_large(limit: usize, offset: usize) -> Self {
        Self::new_malformed(format!("the message is larger than limits.messageBytes ({limit})"), offset)
    }

    /// Prepends the field `name` to the path. Paths are built while an error propagates, so success has no overhead.
    #[cold]
    pub fn in_field(mut self, name: &str) -> Self {
        self.0.1.push(PathSegment::Field(name.to_owned()));
        self
    }

    #[cold]
    pub fn at_index(mut self, index: usize) -> Self {
        self.0.1.push(PathSegment::Index(index));
        self
    }

    pub fn get_kind(&self) -> &ErrorKind {
        &self.0.0
    }

    /// Returns the path of the failed value, such as `lines[1].qty`.
    pub fn format_path(&self) -> String {
        let mut path = String::new();
        for segment in self.0.1.iter().rev() {
            match segment {
                PathSegment::Field(name) if path.is_empty() => path.push_str(name),
                PathSegment::Field(name) => path.extend([".", name]),
                PathSegment::Index(index) => path.push_str(&format!("[{index}]")),
            }
        }
        path
    }
}
