//! Lookup, compatibility testing and registration of a schema that a client sent.

use std::sync::Arc;

use md5::{Digest as _, Md5};
use serde_json::{Value, json};

use super::State;
use super::contracts;
use super::error::{ApiError, ErrorCode};
use super::settings::SettingKind;
use super::subjects::{Digest, SubjectName, Subjects, VersionEntry};
use crate::confluent::wire::SchemaBody;
use crate::references::sort_dependencies;
use crate::schema::{Definition, RegisteredSchema, Version};
use schemawire_codec::compatibility::{CompatibilityLevel, CompatibilityPolicy};
use schemawire_codec::options::Limits;
use schemawire_codec::schema::{Format, Schema, SchemaBundle};
use schemawire_codec::uuid::format_uuid;

/// A parsed and compiled request body.
pub struct SubmittedSchema {
    name: SubjectName,
    /// `id` and `version` are those of the request, if any.
    schema: RegisteredSchema,
    /// The definition with the metadata and rules that it inherits from the subject.
    inherited: Definition,
    compiled: Arc<dyn Schema>,
    digests: [Digest; 2],
    normalize: bool,
    /// The config that applies to the subject.
    config: Value,
}

impl SubmittedSchema {
    pub fn parse_body(state: &State, name: &SubjectName, body: &[u8], normalize: bool) -> Result<Self, ApiError> {
        if name.subject.is_empty() || name.subject.contains(char::is_control) {
            return Err(
                ErrorCode::InvalidSubject.with_message("A subject must not be empty or contain control characters")
            );
        }
        let body: SchemaBody = serde_json::from_slice(body).map_err(invalid_schema)?;
        let mut schema = SchemaBody { subject: None, ..body }.into_registered(&name.context);
        let previous = state.subjects.get_version(name, None, false).ok().map(|entry| &entry.schema.definition);
        let definition = &mut schema.definition;
        // A request without schema text changes only the metadata or the rules of the latest version.
        if definition.schema.trim().is_empty() {
            let previous = previous.ok_or_else(|| invalid_schema("the schema is empty"))?.clone();
            *definition =
                Definition { metadata: definition.metadata.take(), rule_set: definition.rule_set.take(), ..previous };
        }
        definition.metadata.iter_mut().try_for_each(contracts::normalize_metadata)?;
        definition.rule_set.iter_mut().try_for_each(contracts::normalize_rule_set)?;
        for reference in &mut definition.references {
            let (subject, version) = (&reference.subject, &reference.version);
            let target = state.subjects.find_reference(&reference.to_key(Some(&name.context)), false);
            let target = target
                .ok_or_else(|| invalid_schema(format!("no schema is registered as {subject} version {version}")))?;
            reference.version = Version::Number(target.version);
        }
        let bundle = create_bundle(&state.subjects, &schema)?;
        let config = state.settings.get_effective(SettingKind::Config, name);
        Ok(Self {
            name: name.clone(),
            inherited: contracts::inherit_contract(&schema.definition, previous, &config),
            compiled: compile_bundle(&bundle)?,
            digests: [false, true].map(|normalize| compute_digest(&schema.definition, &bundle, normalize)),
            normalize: normalize || config["normalize"] == true,
            config,
            schema,
        })
    }

    /// Finds the newest version with this schema text and the metadata and rules of `contract`.
    fn find_version<'a>(
        &self,
        subjects: &'a Subjects,
        contract: &Definition,
        include_deleted: bool,
    ) -> Option<&'a VersionEntry> {
        let digest_index = usize::from(self.normalize);
        let requested_version = contracts::get_version_property(&self.schema.definition);
        subjects.list_versions(&self.name, include_deleted).rfind(|entry| {
            self.digests[digest_index] == entry.digests[digest_index]
                && contracts::has_same_contract(contract, &entry.schema.definition)
                && requested_version.is_none_or(|version| version == entry.version.to_string())
        })
    }

    /// Finds the schema as it was sent, or else with the metadata and rules that registering it would add.
    pub fn lookup_version<'a>(
        &self,
        subjects: &'a Subjects,
        include_deleted: bool,
    ) -> Result<&'a VersionEntry, ApiError> {
        subjects.get_version(&self.name, None, include_deleted)?;
        let mut contracts = [&self.schema.definition, &self.inherited].into_iter();
        let entry = contracts.find_map(|contract| self.find_version(subjects, contract, include_deleted));
        entry.ok_or_else(|| ErrorCode::SchemaNotFound.with_message("Schema not found"))
    }

    /// Lists the schema's incompatibilities with `only_version`, or else with the versions that the subject's level selects.
    pub fn check_compatibility(
        &self,
        subjects: &Subjects,
        only_version: Option<&VersionEntry>,
    ) -> Result<Vec<String>, ApiError> {
        let level = self.config["compatibilityLevel"]
            .as_str()
            .and_then(CompatibilityLevel::from_name)
            .expect("validated when it was set");
        let policy = CompatibilityPolicy::from_name(self.config["compatibilityPolicy"].as_str());
        let mut versions: Vec<_> = match only_version {
            _ if level.directions.is_empty() => Vec::new(),
            Some(entry) => vec![entry],
            None => subjects.list_versions(&self.name, false).rev().collect(),
        };
        // Only versions with the same value of this metadata property must be compatible with each other.
        if let Some(property) = self.config["compatibilityGroup"].as_str() {
            let group = contracts::get_property(&self.inherited, property);
            versions.retain(|entry| contracts::get_property(&entry.schema.definition, property) == group);
        }
        versions.truncate(if level.is_transitive { usize::MAX } else { 1 });

        let mut messages = Vec::new();
        for entry in versions.into_iter().filter(|entry| entry.digests[1] != self.digests[1]) {
            let old = compile_bundle(&create_bundle(subjects, &entry.schema)?)?;
            let violations = level.find_violations(&*self.compiled, &*old, policy).map_err(|error| {
                ErrorCode::NotImplemented
                    .with_message(format!("Cannot compare with version {}: {error}", entry.version))
            })?;
            messages
                .extend(violations.iter().map(|violation| format!("Against version {}, {violation}", entry.version)));
        }
        Ok(messages)
    }

    /// Adds a version, unless the subject already contains the schema. Returns the version number.
    pub fn register_version(self, state: &mut State) -> Result<i64, ApiError> {
        let is_import = state.settings.is_import_mode(&self.name);
        let imported_id = self.schema.id.filter(|id| *id > 0);
        let requested_version = match self.schema.version {
            Some(Version::Number(version)) if version != 0 => Some(version),
            _ => None,
        };
        let has_config_layers = ["defaultMetadata", "overrideMetadata", "defaultRuleSet", "overrideRuleSet"]
            .iter()
            .any(|name| self.config.get(name).is_some());
        let contracts = [(&self.schema.definition, is_import || !has_config_layers), (&self.inherited, !is_import)];
        let existing = contracts.into_iter().filter(|(_, applies)| *applies).find_map(|(contract, _)| {
            self.find_version(&state.subjects, contract, false).filter(|entry| {
                let is_latest =
                    state.subjects.get_version(&self.name, None, false).is_ok_and(|it| it.version == entry.version);
                imported_id.is_none_or(|id| id == entry.id)
                    && requested_version.is_none_or(|version| version == entry.version || version < 0 && is_latest)
            })
        });
        if let Some(entry) = existing {
            return Ok(entry.version);
        }
        state.settings.check_writable(&self.name)?;
        let version = self.assign_version(state, imported_id, requested_version.filter(|version| *version > 0))?;

        let mut definition = if is_import { self.schema.definition } else { self.inherited };
        if !is_import && (requested_version.is_some() || contracts::get_version_property(&definition).is_some()) {
            contracts::set_version_property(&mut definition, version);
        }
        let guid = compute_guid(&self.digests[0], &definition);
        let id = state.subjects.assign_id(&self.name, &guid, imported_id)?;
        let schema = RegisteredSchema { definition, guid: Some(guid), ..self.schema };
        state
            .subjects
            .insert_version(&self.name, VersionEntry { id, version, schema, digests: self.digests, deleted: false });
        Ok(version)
    }

    /// Returns the number of the new version, if the subject's mode and compatibility level allow it.
    fn assign_version(
        &self,
        state: &State,
        imported_id: Option<i64>,
        requested_version: Option<i64>,
    ) -> Result<i64, ApiError> {
        let name = &self.name;
        let next_version = state.subjects.get_version(name, None, true).map_or(1, |latest| latest.version + 1);
        let version = requested_version.unwrap_or(next_version);
        let is_32_bit = |number: i64| i32::try_from(number).is_ok();
        let deny = |reason: String| Err(ErrorCode::NotPermitted.with_message(format!("Subject {name} {reason}")));
        match (state.settings.is_import_mode(name), imported_id) {
            (false, Some(_)) => deny("is not in import mode".into()),
            (true, id) if !id.is_some_and(is_32_bit) => deny("is in import mode, which requires a 32-bit id".into()),
            (true, _) if !is_32_bit(version) || state.subjects.get_version(name, Some(version), true).is_ok() => {
                deny(format!("cannot import version {version}, which exists or is not a 32-bit integer"))
            }
            (true, _) => Ok(version),
            (false, None) if version != next_version => {
                Err(invalid_schema(format!("version {version} is not the next version, {next_version}")))
            }
            (false, None) => match self.check_compatibility(&state.subjects, None)?.join("; ").as_str() {
                "" => Ok(version),
                reasons => Err(ErrorCode::Incompatible.with_message(format!(
                    "The schema is incompatible with an earlier schema of subject \"{name}\". {reasons}"
                ))),
            },
        }
    }
}

pub fn invalid_schema(reason: impl std::fmt::Display) -> ApiError {
    ErrorCode::InvalidSchema.with_message(format!("Invalid schema: {reason}"))
}

pub fn create_bundle(subjects: &Subjects, schema: &RegisteredSchema) -> Result<SchemaBundle, ApiError> {
    let Definition { format, schema: text, references, .. } = &schema.definition;
    let find = |key: &_| subjects.find_reference(key, true).map(|entry| &entry.schema);
    let dependencies =
        sort_dependencies(references, schema.context.as_deref(), usize::MAX, find).map_err(invalid_schema)?;
    Ok(SchemaBundle { format: *format, schema: text.clone(), dependencies })
}

fn compile_bundle(bundle: &SchemaBundle) -> Result<Arc<dyn Schema>, ApiError> {
    schemawire_codec::compile_schema(bundle, &Limits::default()).map_err(invalid_schema)
}

/// Computes a digest that is equal for two schemas if the registry treats them as the same schema.
fn compute_digest(definition: &Definition, bundle: &SchemaBundle, normalize: bool) -> Digest {
    let canonical = match definition.format {
        Format::Protobuf => normalize.then(|| schemawire_codec::protobuf::to_base64_descriptor(bundle).ok()).flatten(),
        format => serde_json::from_str::<Value>(&definition.schema).ok().map(|mut schema| {
            if normalize || format == Format::Avro {
                schema.sort_all_objects();
            }
            schema.to_string()
        }),
    };
    let mut references: Vec<_> = definition.references.iter().collect();
    if normalize {
        references.sort_by_key(|reference| &reference.name);
    }
    let text = canonical.as_ref().unwrap_or(&definition.schema);
    // The referenced texts are included, because one subject and version can be different schemas in two contexts.
    let dependencies: std::collections::BTreeSet<_> = bundle.dependencies.iter().map(|used| &used.schema).collect();
    Md5::digest(json!([definition.format, text, references, dependencies]).to_string()).into()
}

fn compute_guid(digest: &Digest, definition: &Definition) -> String {
    let contract = contracts::canonicalize_contract(&json!([definition.metadata, definition.rule_set]));
    let hash = Md5::digest(json!([digest, contract[0], contract[1]]).to_string());
    format_uuid(hash.into())
}
