//! Subjects, their versions, and the ids of their schemas.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use md5::{Digest as _, Md5};

use super::error::{ApiError, ErrorCode};
use crate::schema::{RegisteredSchema, SchemaKey};
use crate::subject::{DEFAULT_CONTEXT, normalize_context, qualify_relative_to, split_subject};

/// A subject in a context.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubjectName {
    pub context: String,
    pub subject: String,
}

impl SubjectName {
    /// `context` applies unless the subject is qualified.
    pub fn new(context: Option<&str>, subject: &str) -> Self {
        let (own_context, subject) = split_subject(subject);
        Self {
            context: normalize_context(own_context.or(context).unwrap_or(DEFAULT_CONTEXT)),
            subject: subject.to_owned(),
        }
    }

    pub fn to_context_scope(&self) -> Self {
        Self { context: self.context.clone(), subject: String::new() }
    }

    pub fn to_not_found_error(&self) -> ApiError {
        ErrorCode::SubjectNotFound.with_message(format!("Subject '{self}' not found."))
    }
}

impl Default for SubjectName {
    fn default() -> Self {
        Self::new(None, "")
    }
}

impl fmt::Display for SubjectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&qualify_relative_to(&self.subject, Some(&self.context), DEFAULT_CONTEXT))
    }
}

pub type Digest = [u8; 16];

/// One version of a subject.
pub struct VersionEntry {
    pub id: i64,
    pub version: i64,
    pub schema: RegisteredSchema,
    /// The digests of the schema and its references: as written, and normalized.
    pub digests: [Digest; 2],
    pub deleted: bool,
}

/// How a new schema gets its id.
#[derive(Clone, Copy, Default)]
pub enum IdStrategy {
    /// From 1 in each context, as in Confluent's registry.
    #[default]
    Sequential,
    /// A hash of the schema's GUID. A frame that outlives the registry then names the same schema in the next one, or none.
    ContentHash,
}

#[derive(Default)]
struct Context {
    /// The subject versions of each id.
    versions_by_id: BTreeMap<i64, BTreeSet<(SubjectName, i64)>>,
    /// The id of each GUID. Entries outlive a permanent delete, so that an id is never reused for another schema.
    ids: HashMap<String, i64>,
    last_id: i64,
}

impl Context {
    /// Returns the id for `guid`, which has none in this context.
    fn generate_id(&self, guid: &str, strategy: IdStrategy) -> Result<i64, ApiError> {
        if let IdStrategy::Sequential = strategy {
            return Ok(self.last_id + 1);
        }
        let id = (u128::from_be_bytes(Md5::digest(guid).into()) % i32::MAX as u128) as i64 + 1;
        // Probing for a free id would make the ids of both schemas depend on the order of registration.
        if self.versions_by_id.contains_key(&id) || self.ids.values().any(|&used| used == id) {
            return Err(ErrorCode::NotPermitted.with_message(format!(
                "The schema hashes to id {id}, which belongs to another schema. Add a metadata property or a description to change the hash"
            )));
        }
        Ok(id)
    }
}

#[derive(Default)]
pub struct Subjects {
    versions: BTreeMap<SubjectName, BTreeMap<i64, VersionEntry>>,
    contexts: BTreeMap<String, Context>,
    id_strategy: IdStrategy,
}

impl Subjects {
    pub fn new(id_strategy: IdStrategy) -> Self {
        Self { id_strategy, ..Self::default() }
    }

    pub fn list_names(&self) -> impl Iterator<Item = &SubjectName> {
        self.versions.keys()
    }

    pub fn list_contexts(&self) -> BTreeSet<&str> {
        self.contexts.keys().map(String::as_str).chain([DEFAULT_CONTEXT]).collect()
    }

    /// Lists the versions of `name`, oldest first.
    pub fn list_versions(
        &self,
        name: &SubjectName,
        include_deleted: bool,
    ) -> impl DoubleEndedIterator<Item = &VersionEntry> + use<'_> {
        self.versions
            .get(name)
            .into_iter()
            .flat_map(BTreeMap::values)
            .filter(move |entry| include_deleted || !entry.deleted)
    }

    /// A `version` of `None` selects the latest version.
    pub fn get_version(
        &self,
        name: &SubjectName,
        version: Option<i64>,
        include_deleted: bool,
    ) -> Result<&VersionEntry, ApiError> {
        let latest = self.list_versions(name, include_deleted).next_back().ok_or_else(|| name.to_not_found_error())?;
        let Some(version) = version else { return Ok(latest) };
        let entry = self.versions[name].get(&version).filter(|entry| include_deleted || !entry.deleted);
        entry.ok_or_else(|| ErrorCode::VersionNotFound.with_message(format!("Version {version} not found.")))
    }

    pub fn find_reference(&self, key: &SchemaKey, include_deleted: bool) -> Option<&VersionEntry> {
        let SchemaKey::Version { group, subject, version, .. } = key else { return None };
        let version = version.as_deref().map(str::parse).transpose().ok()?;
        self.get_version(&SubjectName::new(group.as_deref(), subject), version, include_deleted && version.is_some())
            .ok()
    }

    /// Lists the subject versions that have `id` in `context`.
    pub fn list_versions_by_id(
        &self,
        context: &str,
        id: i64,
    ) -> impl Iterator<Item = (&SubjectName, &VersionEntry)> + use<'_> {
        let versions_with_id = self.contexts.get(context).and_then(|context| context.versions_by_id.get(&id));
        versions_with_id.into_iter().flatten().map(|(name, version)| (name, &self.versions[name][version]))
    }

    /// Runs `find` on `name`. If that fails and `name` is in the default context, tries the same subject in each other
    /// context, as Confluent's registry does for reads by version, by id and by schema text.
    pub fn search_contexts<T>(
        &self,
        name: &SubjectName,
        find: impl Fn(&SubjectName) -> Result<T, ApiError>,
    ) -> Result<(SubjectName, T), ApiError> {
        let find_named = |name: SubjectName| find(&name).map(|found| (name, found));
        find_named(name.clone()).or_else(|error| {
            let contexts = self.contexts.keys().filter(|_| name.context == DEFAULT_CONTEXT);
            let names = contexts.map(|context| SubjectName { context: context.clone(), subject: name.subject.clone() });
            names.map(find_named).find(Result::is_ok).unwrap_or(Err(error))
        })
    }

    /// Finds `id` under the subject of `hint`. Only in the default context does it fall back to any other subject.
    pub fn get_by_id(&self, id: i64, hint: &SubjectName) -> Result<(&SubjectName, &VersionEntry), ApiError> {
        let create_error = || ErrorCode::SchemaNotFound.with_message(format!("Schema {id} not found"));
        let find_in_subject = |name: &SubjectName| {
            let versions = self.list_versions_by_id(&name.context, id);
            versions.filter(|(other, _)| *other == name).last().ok_or_else(create_error)
        };
        match self.search_contexts(hint, find_in_subject) {
            Err(_) if hint.subject.is_empty() || hint.context == DEFAULT_CONTEXT => {
                self.list_versions_by_id(&hint.context, id).next().ok_or_else(create_error)
            }
            result => result.map(|(_, found)| found),
        }
    }

    /// Lists one subject version with `guid` in each context.
    pub fn list_by_guid<'a>(&'a self, guid: &'a str) -> impl Iterator<Item = (&'a SubjectName, &'a VersionEntry)> {
        self.contexts
            .iter()
            .filter_map(move |(name, context)| self.list_versions_by_id(name, *context.ids.get(guid)?).next())
    }

    /// The ids of the schemas that reference `target`.
    pub fn list_referencing_ids(&self, target: &VersionEntry, include_deleted: bool) -> BTreeSet<i64> {
        let references_target = |entry: &&VersionEntry| {
            let keys = entry.schema.definition.references.iter().map(|to| to.to_key(entry.schema.context.as_deref()));
            keys.filter_map(|key| self.find_reference(&key, true)).any(|found| std::ptr::eq(found, target))
        };
        self.list_names()
            .flat_map(|name| self.list_versions(name, include_deleted))
            .filter(references_target)
            .map(|entry| entry.id)
            .collect()
    }

    /// Returns the `imported` id, or the id that `guid` already has in the context, or a new id.
    pub fn assign_id(&mut self, name: &SubjectName, guid: &str, imported: Option<i64>) -> Result<i64, ApiError> {
        let is_other = |(_, entry): (_, &VersionEntry)| entry.schema.guid.as_deref() != Some(guid);
        if let Some(id) = imported.filter(|id| self.list_versions_by_id(&name.context, *id).any(is_other)) {
            return Err(ErrorCode::NotPermitted.with_message(format!("Id {id} belongs to another schema")));
        }
        let context = self.contexts.entry(name.context.clone()).or_default();
        let known_id = imported.or(context.ids.get(guid).copied());
        let id = known_id.map_or_else(|| context.generate_id(guid, self.id_strategy), Ok)?;
        if imported.is_some() && !context.versions_by_id.contains_key(&id) && id <= context.last_id {
            context.ids.retain(|_, former| *former != id);
        }
        context.last_id = context.last_id.max(id);
        context.ids.insert(guid.to_owned(), id);
        Ok(id)
    }

    pub fn insert_version(&mut self, name: &SubjectName, entry: VersionEntry) -> &VersionEntry {
        let context = self.contexts.entry(name.context.clone()).or_default();
        context.versions_by_id.entry(entry.id).or_default().insert((name.clone(), entry.version));
        self.versions.entry(name.clone()).or_default().entry(entry.version).or_insert(entry)
    }

    /// Deletes `version`, or all versions if it is `None`. Returns the deleted version numbers.
    pub fn delete_versions(
        &mut self,
        name: &SubjectName,
        version: Option<i64>,
        permanent: bool,
    ) -> Result<Vec<i64>, ApiError> {
        self.get_version(name, version, true)?;
        let selected =
            self.list_versions(name, true).filter(|entry| version.is_none_or(|version| entry.version == version));
        let (soft_deleted, live): (Vec<_>, Vec<_>) = selected.partition(|entry| entry.deleted);
        let (description, already_deleted_code, not_deleted_code) = match version {
            Some(version) => (
                format!("Version {version} of '{name}'"),
                ErrorCode::VersionSoftDeleted,
                ErrorCode::VersionNotSoftDeleted,
            ),
            None => (format!("Subject '{name}'"), ErrorCode::SubjectSoftDeleted, ErrorCode::SubjectNotSoftDeleted),
        };
        let targets = match (permanent, live.is_empty()) {
            (false, true) => {
                return Err(already_deleted_code.with_message(format!("{description} was already soft-deleted")));
            }
            (true, false) => {
                return Err(not_deleted_code.with_message(format!("{description} must be soft-deleted first")));
            }
            (false, false) => live,
            (true, true) => soft_deleted,
        };
        let ids: BTreeSet<_> = targets.iter().map(|entry| entry.id).collect();
        if targets.iter().any(|entry| !self.list_referencing_ids(entry, permanent).is_subset(&ids)) {
            return Err(
                ErrorCode::StillReferenced.with_message(format!("{description} is referenced by another schema"))
            );
        }

        let numbers: Vec<_> = targets.iter().map(|entry| entry.version).collect();
        for &number in &numbers {
            if permanent {
                self.remove_version(name, number);
            } else if let Some(entry) = self.versions.get_mut(name).and_then(|versions| versions.get_mut(&number)) {
                entry.deleted = true;
            }
        }
        Ok(numbers)
    }

    fn remove_version(&mut self, name: &SubjectName, version: i64) -> Option<()> {
        let versions = self.versions.get_mut(name)?;
        let id = versions.remove(&version)?.id;
        if versions.is_empty() {
            self.versions.remove(name);
        }
        let versions_with_id = &mut self.contexts.get_mut(&name.context)?.versions_by_id;
        versions_with_id.get_mut(&id)?.remove(&(name.clone(), version));
        if versions_with_id[&id].is_empty() {
            versions_with_id.remove(&id);
        }
        Some(())
    }

    pub fn delete_context(&mut self, context: &str) -> Result<(), ApiError> {
        if self.list_names().any(|name| name.context == context) {
            return Err(ErrorCode::ContextNotEmpty.with_message(format!("Context '{context}' still has subjects")));
        }
        self.contexts.remove(context);
        Ok(())
    }
}
