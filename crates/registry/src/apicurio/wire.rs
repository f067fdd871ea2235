//! The bodies of Apicurio's REST API. Versions 2 and 3 differ mostly in their property names.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::http::Error;
use crate::schema::{Definition, Reference, Version};
use schemawire_codec::schema::Format;

/// Responses omit `groupId` for this group.
pub const DEFAULT_GROUP: &str = "default";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IdKind {
    ContentId,
    GlobalId,
}

impl IdKind {
    /// Parses an id such as `globalId:7`.
    pub fn parse_id(key: &str) -> Option<(Self, i64)> {
        let (name, id) = key.split_once(':')?;
        Some(([Self::ContentId, Self::GlobalId].into_iter().find(|kind| kind.as_str() == name)?, id.parse().ok()?))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ContentId => "contentId",
            Self::GlobalId => "globalId",
        }
    }
}

/// One version of an artifact.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionMetadata {
    pub version: Version,
    pub global_id: i64,
    content_id: i64,
    #[serde(alias = "type")]
    pub artifact_type: String,
    pub description: Option<String>,
    state: Option<String>,
}

impl VersionMetadata {
    pub fn get_id(&self, kind: IdKind) -> i64 {
        if kind == IdKind::GlobalId { self.global_id } else { self.content_id }
    }

    pub fn is_disabled(&self) -> bool {
        self.state.as_deref() == Some("DISABLED")
    }
}

#[derive(Deserialize)]
pub struct CreateResponse {
    pub version: VersionMetadata,
}

/// The properties that an artifact and a version have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactSummary {
    #[serde(alias = "type")]
    pub artifact_type: String,
    #[serde(alias = "id")]
    pub artifact_id: Option<String>,
    pub group_id: Option<String>,
    pub version: Option<Version>,
    pub description: Option<String>,
}

#[derive(Deserialize)]
pub struct ListResponse<T> {
    #[serde(alias = "artifacts", alias = "groups", alias = "versions")]
    pub items: Vec<T>,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactReference {
    pub group_id: Option<String>,
    pub artifact_id: String,
    pub version: Option<String>,
    pub name: String,
}

impl From<ArtifactReference> for Reference {
    fn from(reference: ArtifactReference) -> Self {
        Self {
            name: reference.name,
            subject: reference.artifact_id,
            version: Version::String(reference.version.unwrap_or_else(|| "latest".into())),
            group: Some(reference.group_id.unwrap_or_else(|| DEFAULT_GROUP.into())),
        }
    }
}

pub fn parse_format(artifact_type: &str) -> Result<Format, Error> {
    serde_json::from_value(json!(artifact_type)).map_err(|_| {
        Error::new_user_error(format!("The artifact is of type {artifact_type}, not AVRO, PROTOBUF or JSON"))
    })
}

/// Returns the format of `text`, or `None` if it is valid as both Avro and JSON Schema.
pub fn infer_format(text: &str) -> Option<Format> {
    const JSON_KEYWORDS: [&str; 9] =
        ["$schema", "$id", "title", "enum", "const", "format", "pattern", "minLength", "maxLength"];
    let Ok(root) = schemawire_codec::json_text::parse(text) else { return Some(Format::Protobuf) };
    let mut schema = &root;
    loop {
        let has_keyword = |keyword: &str| schema.get(keyword).is_some();
        return match schema["type"].as_str() {
            Some("record" | "error" | "enum" | "fixed" | "map" | "int" | "long" | "float" | "double" | "bytes") => {
                Some(Format::Avro)
            }
            _ if schema.is_string() || schema.is_array() || has_keyword("logicalType") => Some(Format::Avro),
            _ if JSON_KEYWORDS.into_iter().any(has_keyword) => Some(Format::Json),
            Some("string" | "boolean" | "null") => None,
            // An `items` array is an Avro union or a JSON tuple. Its last element determines which.
            Some("array") => {
                schema = schema["items"].as_array().and_then(|items| items.last()).unwrap_or(&schema["items"]);
                continue;
            }
            _ => Some(Format::Json),
        };
    }
}

pub fn get_media_type(format: Format) -> &'static str {
    if format == Format::Protobuf { "application/x-protobuf" } else { "application/json" }
}

/// Whether two definitions are the same schema. Every reference must have a `group`.
pub fn is_same_schema(expected: &Definition, actual: &Definition, normalize: bool) -> bool {
    let targets = |definition: &Definition| {
        let target = |to: &Reference| (to.name.clone(), to.to_key(None));
        definition.references.iter().map(target).collect::<std::collections::HashSet<_>>()
    };
    let parse = |definition: &Definition| serde_json::from_str::<Value>(&definition.schema).ok();
    let is_same_text = match expected.format {
        _ if !normalize => expected.schema == actual.schema,
        Format::Protobuf => expected.schema.split_whitespace().eq(actual.schema.split_whitespace()),
        _ => parse(expected).is_some_and(|expected| Some(expected) == parse(actual)),
    };
    is_same_text && targets(expected) == targets(actual)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn infers_the_format_only_from_unambiguous_text() {
        let cases = [
            ("message A {}", Some(Format::Protobuf)),
            (r#"{"type":"record","name":"A","title":"A","fields":[]}"#, Some(Format::Avro)),
            (r#"["null","int"]"#, Some(Format::Avro)),
            (r#"{"type":"array","items":"string"}"#, Some(Format::Avro)),
            (r#"{"type":"string","logicalType":"uuid"}"#, Some(Format::Avro)),
            (r#"{"type":"object"}"#, Some(Format::Json)),
            (r#"{"oneOf":[]}"#, Some(Format::Json)),
            (r#"{"type":"array"}"#, Some(Format::Json)),
            (r#"{"type":"array","items":[{"type":"integer"}]}"#, Some(Format::Json)),
            (r#"{"type":"string","maxLength":5}"#, Some(Format::Json)),
            (r#"{"type":"string"}"#, None),
            (r#"{"type":"array","items":{"type":"boolean"}}"#, None),
        ];
        for (text, format) in cases {
            assert_eq!(infer_format(text), format, "{text}");
        }
    }
}
