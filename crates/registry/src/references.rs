//! Resolves a schema's references to the ordered list of texts that compiling it requires.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use super::schema::{Reference, RegisteredSchema, SchemaKey};
use crate::http::Error;
use schemawire_codec::schema::{Dependency, Format};

/// The maximum number of transitive references of one schema.
const MAX_SCHEMAS: usize = 2000;
const MAX_CONCURRENT_FETCHES: usize = 8;

#[derive(Debug, Serialize)]
pub struct RegisteredDependency {
    #[serde(flatten)]
    dependency: Dependency,
    /// The schema's `metadata.tags`.
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<Value>,
}

impl From<RegisteredDependency> for Dependency {
    fn from(registered: RegisteredDependency) -> Self {
        registered.dependency
    }
}

/// Fetches the transitive closure of `references` breadth-first, and sorts it with [`sort_dependencies`].
pub async fn fetch_dependencies<F: Future<Output = Result<Arc<RegisteredSchema>, Error>>>(
    references: &[Reference],
    context: Option<&str>,
    max_bytes: usize,
    fetch: impl Fn(SchemaKey) -> F,
) -> Result<Vec<RegisteredDependency>, Error> {
    let mut fetched: HashMap<SchemaKey, Arc<RegisteredSchema>> = HashMap::new();
    let mut requested: HashSet<SchemaKey> = references.iter().map(|reference| reference.to_key(context)).collect();
    let mut level: Vec<SchemaKey> = requested.iter().cloned().collect();
    let mut bytes = 0;
    while !level.is_empty() {
        check_size(requested.len(), bytes, max_bytes)?;
        let fetches = stream::iter(std::mem::take(&mut level)).map(|key| {
            let schema = fetch(key.clone());
            async { schema.await.map(|schema| (key, schema)) }
        });
        let mut fetches = fetches.buffer_unordered(MAX_CONCURRENT_FETCHES);
        while let Some((key, schema)) = fetches.try_next().await.map_err(to_reference_error)? {
            let keys = schema.definition.references.iter().map(|reference| reference.to_key(schema.context.as_deref()));
            level.extend(keys.filter(|key| requested.insert(key.clone())));
            bytes += schema.definition.schema.len();
            check_size(requested.len(), bytes, max_bytes)?;
            fetched.insert(key, schema);
        }
    }
    sort_dependencies(references, context, max_bytes, |key| fetched.get(key).map(|schema| &**schema))
}

/// Removes the 404 status from the error for a reference, which callers would take for the referencing schema's.
fn to_reference_error(error: Error) -> Error {
    if error.is_not_found() {
        Error::new_user_error(format!("A referenced schema does not exist. {error}"))
    } else {
        error
    }
}

fn check_size(schemas: usize, bytes: usize, max_bytes: usize) -> Result<(), Error> {
    if schemas > MAX_SCHEMAS {
        return Err(Error::new_schema_error(format!("The schema's references reach more than {MAX_SCHEMAS} schemas")));
    }
    if bytes > max_bytes {
        return Err(Error::new_schema_error(format!("The schema's references add up to more than {max_bytes} bytes")));
    }
    Ok(())
}

/// Sorts the referenced schemas topologically. Of two versions with one reference name the first is used, as in
/// Confluent's serializers. For Protobuf a newer direct reference is preferred, or its added fields would be lost.
pub fn sort_dependencies<'a, T: From<RegisteredDependency>>(
    references: &'a [Reference],
    context: Option<&'a str>,
    max_bytes: usize,
    find: impl Fn(&SchemaKey) -> Option<&'a RegisteredSchema>,
) -> Result<Vec<T>, Error> {
    let (mut dependencies, mut bytes) = (Vec::new(), 0);
    let mut names = HashSet::new();
    let mut roots = references.iter();
    let direct: HashMap<_, _> = references.iter().rev().map(|reference| (&reference.name, reference)).collect();
    // An explicit stack, because a chain of references may be deeper than the call stack allows.
    let mut path: Vec<(&Reference, SchemaKey, &RegisteredSchema, std::slice::Iter<Reference>)> = Vec::new();
    let mut on_path = HashSet::new();
    loop {
        let (next, context) = match path.last_mut() {
            Some((_, _, schema, rest)) => {
                let next = rest.next();
                let is_protobuf = schema.definition.format == Format::Protobuf;
                let newer = |next: &Reference| direct.get(&next.name).filter(|own| own.is_newer_than(next));
                match next.filter(|_| is_protobuf).and_then(newer) {
                    Some(&own) => (Some(own), context),
                    None => (next, schema.context.as_deref()),
                }
            }
            None => (roots.next(), context),
        };
        let Some(reference) = next else {
            let Some((reference, key, schema, _)) = path.pop() else { return Ok(dependencies) };
            on_path.remove(&key);
            let dependency = Dependency { name: reference.name.clone(), schema: schema.definition.schema.clone() };
            let tags = schema.definition.metadata.as_ref().and_then(|metadata| metadata.get("tags")).cloned();
            dependencies.push(RegisteredDependency { dependency, tags }.into());
            continue;
        };
        let key = reference.to_key(context);
        if on_path.contains(&key) {
            let cycle = path.iter().skip_while(|step| step.1 != key).map(|step| step.0).chain([reference]);
            let cycle: Vec<_> = cycle.map(|step| format!("{} version {}", step.subject, step.version)).collect();
            return Err(Error::new_schema_error(format!(
                "The schema's references form a cycle: {}",
                cycle.join(" -> ")
            )));
        }
        if names.insert(&reference.name) {
            let Reference { subject, version, .. } = reference;
            let schema = find(&key).ok_or_else(|| {
                Error::new_user_error(format!("No schema is registered as {subject} version {version}"))
            })?;
            bytes += schema.definition.schema.len();
            check_size(names.len(), bytes, max_bytes)?;
            on_path.insert(key.clone());
            path.push((reference, key, schema, schema.definition.references.iter()));
        }
    }
}
