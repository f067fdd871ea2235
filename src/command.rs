//! The bindings that only the `schemawire` command uses.

use crate::schema::to_napi_error;
use napi::bindgen_prelude::{ClassInstance, Error, Result};
use napi_derive::napi;

use super::schema::NativeSchema;
use schemawire_codec::compatibility::{self, CompatibilityLevel, CompatibilityPolicy, Incompatibility};
use schemawire_codegen::js;
use schemawire_codegen::typescript::{self, Source, Topic, TopicMember};

#[napi]
impl NativeSchema {
    /// Returns the plan as JSON.
    #[napi(catch_unwind)]
    pub fn build_json_lines_plan(&self, message_type_index: u32) -> Result<String> {
        Ok(self.with_type_mapping(message_type_index, |mapping| {
            serde_json::to_string(&js::build_json_lines_plan(mapping))
        })??)
    }
}

#[napi]
impl NativeSchema {
    /// Compares this schema with its predecessor `old` under the compatibility `level` and `policy`.
    #[napi(catch_unwind)]
    pub fn compare_with(&self, old: &NativeSchema, level: String, policy: Option<String>) -> Result<SchemaComparison> {
        let level = CompatibilityLevel::from_name(&level)
            .ok_or_else(|| Error::from_reason(format!("unknown level {level}")))?;
        let policy = CompatibilityPolicy::from_name(policy.as_deref());
        let violations = level.find_violations(&*self.schema, &*old.schema, policy).map_err(to_napi_error)?;
        let meaning_changes = if self.format == old.format {
            compatibility::find_schema_meaning_changes(&*old.schema, &*self.schema, self.format)
        } else {
            Vec::new()
        };
        let convert = |message: String, Incompatibility { path, reason }| SchemaFinding { path, reason, message };
        Ok(SchemaComparison {
            violations: violations.into_iter().map(|it| convert(it.to_string(), it.incompatibility)).collect(),
            meaning_changes: meaning_changes.into_iter().map(|it| convert(it.to_string(), it)).collect(),
        })
    }
}

#[napi(object)]
pub struct SchemaFinding {
    pub path: String,
    pub reason: String,
    /// A sentence with the direction, the path and the reason.
    pub message: String,
}

#[napi(object)]
pub struct SchemaComparison {
    pub violations: Vec<SchemaFinding>,
    pub meaning_changes: Vec<SchemaFinding>,
}

#[napi(object)]
pub struct TopicSources {
    pub name: String,
    pub keys: Vec<TopicSource>,
    pub values: Vec<TopicSource>,
}

/// One of the schemas of a topic's keys or values.
#[napi(object)]
pub struct TopicSource {
    pub schema_index: u32,
    /// Selects one message of a Protobuf schema.
    pub message_type_index: Option<u32>,
}

/// `names[i]` is the type name for the root of `schemas[i]`, if that root is unnamed.
#[napi(catch_unwind)]
pub fn generate_typescript_module(
    schemas: Vec<ClassInstance<NativeSchema>>,
    names: Vec<String>,
    topics: Vec<TopicSources>,
) -> Result<String> {
    let sources = schemas.iter().zip(&names).map(|(native, name)| Source {
        name,
        schema: &*native.schema,
        format: native.format,
        options: &native.options,
    });
    let to_member = |source: TopicSource| TopicMember {
        source: source.schema_index as usize,
        root: source.message_type_index.map(|index| index as usize),
    };
    let to_members = |sources: Vec<TopicSource>| sources.into_iter().map(to_member).collect();
    let topics =
        topics.into_iter().map(|it| Topic { name: it.name, keys: to_members(it.keys), values: to_members(it.values) });
    typescript::generate_module(&sources.collect::<Vec<_>>(), &topics.collect::<Vec<_>>()).map_err(to_napi_error)
}
