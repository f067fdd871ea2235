//! Schema compatibility for all formats. Each format implements [`Schema::find_incompatibilities`].

mod meaning;

use std::any::Any;
use std::fmt;

use serde::Serialize;

pub use meaning::{changes_meaning, find_meaning_changes, find_schema_meaning_changes};

use crate::error::SchemaError;
use crate::schema::Schema;

/// One difference between two schemas that matters to a reader.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Incompatibility {
    /// The location in the schema: a field's full name, a JSON pointer, or an empty string for the root.
    pub path: String,
    pub reason: String,
}

impl fmt::Display for Incompatibility {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "at {}, {}", if self.path.is_empty() { "the root" } else { &self.path }, self.reason)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The new schema reads data that the old schema wrote.
    Backward,
    /// The old schema reads data that the new schema writes.
    Forward,
}

/// An incompatibility that a compatibility level forbids.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Violation {
    pub direction: Direction,
    #[serde(flatten)]
    pub incompatibility: Incompatibility,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let relation = match self.direction {
            Direction::Backward => "cannot read data of",
            Direction::Forward => "cannot be read with",
        };
        write!(f, "the new schema {relation} the old one: {}", self.incompatibility)
    }
}

/// Confluent's `compatibilityPolicy`, which affects only JSON Schema.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum CompatibilityPolicy {
    #[default]
    Strict,
    /// Also allows adding a property to an open object, removing a property, and restricting undeclared properties.
    Lenient,
}

impl CompatibilityPolicy {
    /// The logical policies apply the lenient rules, plus checks for Flink and Iceberg that are not implemented here.
    pub fn from_name(name: Option<&str>) -> Self {
        match name.map(str::to_ascii_uppercase).as_deref() {
            Some("LENIENT" | "LOGICAL" | "LOGICAL_V3") => Self::Lenient,
            _ => Self::Strict,
        }
    }
}

/// A registry's compatibility level, such as `FULL_TRANSITIVE`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CompatibilityLevel {
    /// Empty for `NONE`.
    pub directions: &'static [Direction],
    /// Whether a new version is checked against all earlier versions instead of the latest one.
    pub is_transitive: bool,
}

impl CompatibilityLevel {
    pub fn from_name(name: &str) -> Option<Self> {
        let base_name = name.strip_suffix("_TRANSITIVE");
        let directions: &[_] = match base_name.unwrap_or(name) {
            "NONE" if base_name.is_none() => &[],
            "BACKWARD" => &[Direction::Backward],
            "FORWARD" => &[Direction::Forward],
            "FULL" => &[Direction::Backward, Direction::Forward],
            _ => return None,
        };
        Some(Self { directions, is_transitive: base_name.is_some() })
    }

    /// Returns the reasons why `new` may not follow `old`. For a transitive level, call this for each earlier version.
    pub fn find_violations(
        self,
        new: &dyn Schema,
        old: &dyn Schema,
        policy: CompatibilityPolicy,
    ) -> Result<Vec<Violation>, SchemaError> {
        let mut violations = Vec::new();
        for &direction in self.directions {
            let incompatibilities = match direction {
                _ if (new as &dyn Any).type_id() != (old as &dyn Any).type_id() => vec![format_mismatch()],
                Direction::Backward => new.find_incompatibilities_with_policy(old, policy)?,
                Direction::Forward => old.find_incompatibilities_with_policy(new, policy)?,
            };
            violations
                .extend(incompatibilities.into_iter().map(|incompatibility| Violation { direction, incompatibility }));
        }
        Ok(violations)
    }
}

/// Returns the incompatibility between two schemas of different formats.
pub fn format_mismatch() -> Incompatibility {
    Incompatibility { path: String::new(), reason: "the schemas are of different types".into() }
}
