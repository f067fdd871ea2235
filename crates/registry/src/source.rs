//! The operations that the host calls on any REST registry, over one [`RegistryApi`] and one cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use moka::future::Cache;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::apicurio::{Apicurio, ApicurioSettings};
use crate::cache::SchemaTextCache;
use crate::confluent::Confluent;
use crate::embedded::Registry;
use crate::http::{Client, Error, Host, Settings, Stats};
use crate::references::{RegisteredDependency, fetch_dependencies};
use crate::schema::{
    Definition, NumberOrString, Reference, RegisteredSchema, SchemaKey, SchemaRequest, SubjectVersion, Version,
};
use crate::subject::split_subject;

/// How long after a registration a 404 for the registered schema is attributed to a lagging replica.
const REPLICA_LAG_WINDOW: Duration = Duration::from_secs(10);
const REPLICA_LAG_RETRY_DELAYS_MS: [u64; 5] = [50, 100, 200, 400, 800];

pub(crate) type ApiFuture<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// The REST API of one kind of registry.
pub(crate) trait RegistryApi: Send + Sync {
    fn fetch_schema<'a>(&'a self, key: &'a SchemaKey) -> ApiFuture<'a, RegisteredSchema>;

    fn register_schema<'a>(&'a self, request: &'a SchemaRequest) -> ApiFuture<'a, RegisteredSchema>;

    fn lookup_schema<'a>(&'a self, request: &'a SchemaRequest) -> ApiFuture<'a, RegisteredSchema>;

    /// Lists the subject versions, including soft-deleted ones, that have the id in `key`.
    fn list_versions_by_id<'a>(&'a self, key: &'a SchemaKey) -> ApiFuture<'a, Vec<SubjectVersion>>;

    /// Runs one method of the JavaScript `client` object. `call` holds the method's name and its arguments.
    fn run_client_call(&self, call: Value) -> ApiFuture<'_, Value>;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceSettings {
    connection: Settings,
    cache_max: u64,
    schema_bytes: usize,
    api: ApiSettings,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum ApiSettings {
    Apicurio(ApicurioSettings),
    Confluent { context: String },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Operation {
    /// With `refresh`, the cached schema or 404 is discarded first.
    GetSchemaById {
        id: NumberOrString,
        subject: Option<String>,
        #[serde(default)]
        refresh: bool,
    },
    GetSchemaByVersion {
        group: Option<String>,
        subject: String,
        version: Version,
        #[serde(default)]
        deleted: bool,
    },
    GetSchemaByMetadata {
        subject: String,
        properties: BTreeMap<String, String>,
    },
    ListVersionsById {
        id: NumberOrString,
        subject: Option<String>,
    },
    Register(SchemaRequest),
    Lookup(SchemaRequest),
    FetchDependencies {
        references: Vec<Reference>,
    },
    /// A client call that does not change the registry.
    ClientRead {
        call: Value,
    },
    /// A client call that may change the registry, and so invalidates the cache.
    ClientWrite {
        call: Value,
    },
}

#[derive(Serialize)]
struct ResolvedSchema<'a> {
    #[serde(flatten)]
    schema: &'a RegisteredSchema,
    dependencies: Vec<RegisteredDependency>,
}

/// Something that a registration has created. Subject names are unqualified.
#[derive(PartialEq, Eq, Hash)]
enum Registered {
    Id(i64),
    Subject(String),
    Schema { subject: String, text: String },
}

impl Registered {
    fn from_subject(subject: &str) -> Self {
        Self::Subject(split_subject(subject).1.to_owned())
    }

    fn from_request(SchemaRequest { subject, definition, .. }: &SchemaRequest) -> Self {
        Self::Schema { subject: split_subject(subject).1.to_owned(), text: definition.schema.clone() }
    }
}

pub struct Source {
    http: Arc<Client>,
    api: Box<dyn RegistryApi>,
    cache: SchemaTextCache,
    recent_registrations: Cache<Registered, ()>,
    max_schema_bytes: usize,
}

impl Source {
    pub fn new(settings: SourceSettings, host: Arc<dyn Host>) -> Result<Self, Error> {
        let SourceSettings { connection, cache_max, schema_bytes: max_schema_bytes, api } = settings;
        let http = Arc::new(Client::new(connection, host, Registry::find_by_url)?);
        // Allows for a schema in which every character is escaped, and for the other properties of the response.
        let max_response_bytes = max_schema_bytes.saturating_mul(2).saturating_add(1 << 20);
        let api: Box<dyn RegistryApi> = match api {
            ApiSettings::Apicurio(settings) => Box::new(Apicurio { http: http.clone(), max_response_bytes, settings }),
            ApiSettings::Confluent { context } => Box::new(Confluent::new(http.clone(), max_response_bytes, context)),
        };
        let recent_registrations = Cache::builder().max_capacity(3000).time_to_live(REPLICA_LAG_WINDOW).build();
        Ok(Self { http, api, cache: SchemaTextCache::new(cache_max), recent_registrations, max_schema_bytes })
    }

    pub fn get_stats(&self) -> &Stats {
        self.http.get_stats()
    }

    pub fn clear_cache(&self) {
        self.cache.invalidate_all();
        self.recent_registrations.invalidate_all();
    }

    /// Runs `operation`, and returns its result as JSON.
    pub async fn run_operation(&self, operation: Operation) -> Result<String, Error> {
        let schema = match operation {
            Operation::GetSchemaById { id, subject, refresh } => {
                let key = to_id_key(id, subject);
                if refresh {
                    self.cache.invalidate_key(&key).await;
                }
                self.get_schema(key).await?
            }
            Operation::GetSchemaByVersion { group, subject, version, deleted: include_deleted } => {
                self.get_schema(SchemaKey::Version { group, subject, version: version.to_explicit(), include_deleted })
                    .await?
            }
            Operation::GetSchemaByMetadata { subject, properties } => {
                self.get_schema(SchemaKey::Metadata { subject, properties }).await?
            }
            Operation::Lookup(request) => {
                self.check_size(&request.definition)?;
                let lookup = || self.api.lookup_schema(&request);
                Arc::new(self.retry_replica_lag(Some(Registered::from_request(&request)), lookup).await?)
            }
            Operation::Register(request) => Arc::new(self.register_schema(&request).await?),
            Operation::ListVersionsById { id, subject } => {
                let key = to_id_key(id, subject);
                let list = || self.api.list_versions_by_id(&key);
                return Ok(json!(self.retry_replica_lag(to_registered(&key), list).await?).to_string());
            }
            Operation::FetchDependencies { references } => {
                return Ok(json!(self.get_dependencies(&references, None).await?).to_string());
            }
            Operation::ClientRead { call } => return Ok(self.api.run_client_call(call).await?.to_string()),
            Operation::ClientWrite { call } => {
                let result = self.api.run_client_call(call).await;
                // Also after an error, because the server may have applied the write.
                self.clear_cache();
                return Ok(result?.to_string());
            }
        };
        let dependencies = self.get_dependencies(&schema.definition.references, schema.context.as_deref()).await?;
        Ok(json!(ResolvedSchema { schema: &schema, dependencies }).to_string())
    }

    async fn get_schema(&self, key: SchemaKey) -> Result<Arc<RegisteredSchema>, Error> {
        let fetch = async {
            let schema = self.retry_replica_lag(to_registered(&key), || self.api.fetch_schema(&key)).await?;
            self.check_size(&schema.definition).map(|()| schema)
        };
        self.cache.get_or_fetch(&key, fetch).await
    }

    async fn get_dependencies(
        &self,
        references: &[Reference],
        context: Option<&str>,
    ) -> Result<Vec<RegisteredDependency>, Error> {
        let max_bytes = self.max_schema_bytes.saturating_mul(4);
        fetch_dependencies(references, context, max_bytes, |key| self.get_schema(key)).await
    }

    async fn register_schema(&self, request: &SchemaRequest) -> Result<RegisteredSchema, Error> {
        self.check_size(&request.definition)?;
        let result = self.api.register_schema(request).await;
        self.cache.invalidate_all();
        let schema = result?;
        let created = [Registered::from_subject(&request.subject), Registered::from_request(request)];
        for item in created.into_iter().chain(schema.id.map(Registered::Id)) {
            self.recent_registrations.insert(item, ()).await;
        }
        Ok(schema)
    }

    /// Runs `fetch`, and retries a 404 if this source has just registered `target`: a replica may not have it yet.
    async fn retry_replica_lag<'a, T>(
        &self,
        target: Option<Registered>,
        fetch: impl Fn() -> ApiFuture<'a, T>,
    ) -> Result<T, Error> {
        let is_recent = || target.as_ref().is_some_and(|target| self.recent_registrations.contains_key(target));
        retry_not_found(fetch, is_recent).await
    }

    fn check_size(&self, definition: &Definition) -> Result<(), Error> {
        let (length, limit) = (definition.schema.len(), self.max_schema_bytes);
        if length > limit {
            return Err(Error::new_schema_error(format!(
                "The schema has {length} bytes, more than limits.schemaBytes ({limit})"
            )));
        }
        Ok(())
    }
}

/// Runs `fetch`, and for a short time retries a 404 while `may_be_lagging` holds.
pub(crate) async fn retry_not_found<T, F: Future<Output = Result<T, Error>>>(
    fetch: impl Fn() -> F,
    may_be_lagging: impl Fn() -> bool,
) -> Result<T, Error> {
    for delay_ms in REPLICA_LAG_RETRY_DELAYS_MS {
        match fetch().await {
            Err(error) if error.is_not_found() && may_be_lagging() => {}
            result => return result,
        }
        tokio::time::sleep(Duration::from_millis(delay_ms)).await;
    }
    fetch().await
}

fn to_id_key(id: NumberOrString, subject: Option<String>) -> SchemaKey {
    match id {
        NumberOrString::Number(id) => SchemaKey::Id { id, subject },
        NumberOrString::String(id) => SchemaKey::StringId { id, subject },
    }
}

/// The registration after which `key` is expected to exist: that of an id, a latest version or a referenced version.
fn to_registered(key: &SchemaKey) -> Option<Registered> {
    match key {
        SchemaKey::Id { id, .. } => Some(Registered::Id(*id)),
        SchemaKey::Version { subject, version, include_deleted, .. } if version.is_none() || *include_deleted => {
            Some(Registered::from_subject(subject))
        }
        _ => None,
    }
}

/// Parses a client call into its method with the required arguments, and its `options`.
pub(crate) fn parse_client_call<C: DeserializeOwned, O: DeserializeOwned + Default>(
    call: &Value,
) -> Result<(C, O), Error> {
    let parse = || Ok((C::deserialize(call)?, Option::deserialize(&call["options"])?.unwrap_or_default()));
    parse().map_err(|error: serde_json::Error| {
        Error::new_user_error(format!("Invalid argument of {}: {error}", call["method"].as_str().unwrap_or_default()))
    })
}
