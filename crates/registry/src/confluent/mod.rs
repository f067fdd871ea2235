//! Confluent's REST API, which Karapace, Redpanda and Apicurio's compatibility API also implement.

mod admin;
mod dek_registry;
mod optional_routes;
mod subject_list;
pub mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde::Deserialize;
use serde_json::Value;

use self::optional_routes::CachedRoute;
use self::wire::{MEDIA_TYPE, SchemaBody};
use crate::http::{Client, Error, Method, Request, Response, ignore_not_found, ignore_statuses, parse_body};
use crate::schema::{Definition, RegisteredSchema, SchemaKey, SchemaRequest, SubjectVersion};
use crate::source::{ApiFuture, RegistryApi, retry_not_found};
use crate::subject::{DEFAULT_CONTEXT, qualify_relative_to, qualify_subject, split_subject};

/// How long the presence of a route is cached, so that a server upgrade is noticed.
const ROUTE_SUPPORT_TTL: Duration = Duration::from_secs(600);
const CONTEXT_LIST_TTL: Duration = Duration::from_secs(60);
const READINESS_POLL_DELAYS_MS: [u64; 8] = [100, 200, 400, 800, 1000, 1000, 1000, 0];

pub struct Confluent {
    http: Arc<Client>,
    max_response_bytes: usize,
    /// The context of the base URL, which the server applies to every unqualified subject.
    base_context: String,
    route_support: Cache<CachedRoute, bool>,
    /// The response of `/contexts`, under the only key.
    context_list: Cache<(), Vec<String>>,
}

fn create_request(method: Method, path: &[&str]) -> Request {
    Request::new(method, path)
        .add_header("accept", &format!("{MEDIA_TYPE}, application/json"))
        // Without this header, Confluent Cloud omits the GUID.
        .add_header("confluent-accept-unknown-properties", "true")
}

fn create_get_request(path: &[&str]) -> Request {
    create_request(Method::GET, path)
}

fn create_schema_post(path: &[&str], body: &SchemaBody, normalize: bool) -> Request {
    create_request(Method::POST, path).add_flag("normalize", normalize).set_json_body(MEDIA_TYPE, body)
}

fn create_id_request(id: &str, subject: Option<&str>) -> Request {
    create_get_request(&["schemas", "ids", id]).add_optional_query("subject", subject)
}

fn create_version_request(subject: &str, version: Option<&str>, include_deleted: bool) -> Request {
    create_get_request(&["subjects", subject, "versions", version.unwrap_or("latest")])
        .add_flag("deleted", include_deleted)
}

fn create_metadata_request<'a>(
    subject: &str,
    properties: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Request {
    let request = create_get_request(&["subjects", subject, "metadata"]);
    properties
        .into_iter()
        .fold(request, |request, (key, value)| request.add_query("key", key).add_query("value", value))
}

impl Confluent {
    pub fn new(http: Arc<Client>, max_response_bytes: usize, base_context: String) -> Self {
        let route_support = Cache::builder().time_to_live(ROUTE_SUPPORT_TTL).build();
        let context_list = Cache::builder().time_to_live(CONTEXT_LIST_TTL).build();
        Self { http, max_response_bytes, base_context, route_support, context_list }
    }

    /// The context that the server applies to `subject`, before aliases and fallbacks.
    fn get_request_context<'a>(&'a self, subject: Option<&'a str>) -> &'a str {
        subject.and_then(|subject| split_subject(subject).0).unwrap_or(&self.base_context)
    }

    async fn fetch_schema_with(&self, request: Request, subject: Option<&str>) -> Result<RegisteredSchema, Error> {
        let parse_schema =
            |response: &Response| response.parse_json().filter(|body: &SchemaBody| body.schema.is_some());
        let body = self.http.fetch_with(&request.limit_response(self.max_response_bytes), parse_schema).await?;
        Ok(body.into_registered(self.get_request_context(subject)))
    }

    /// Runs `fetch` with `subject`, and after a 404 with only its context. In the default context, the server itself
    /// falls back to the bare id. In any other it does not, although a topic may contain ids of other subjects.
    async fn fall_back_to_context<T, F: Future<Output = Result<T, Error>>>(
        &self,
        subject: Option<&str>,
        fetch: impl Fn(Option<String>) -> F,
    ) -> Result<T, Error> {
        let context = self.get_request_context(subject);
        let has_name = subject.is_some_and(|subject| !split_subject(subject).1.is_empty());
        match fetch(subject.map(str::to_owned)).await {
            Err(error) if error.is_not_found() && has_name && context != DEFAULT_CONTEXT => {
                fetch(Some(qualify_subject("", Some(context)))).await
            }
            result => result,
        }
    }

    async fn fetch_by_id(&self, id: i64, subject: Option<&str>) -> Result<RegisteredSchema, Error> {
        let fetch = |subject: Option<String>| async move {
            self.fetch_schema_with(create_id_request(&id.to_string(), subject.as_deref()), subject.as_deref()).await
        };
        Ok(RegisteredSchema { id: Some(id), ..self.fall_back_to_context(subject, fetch).await? })
    }

    /// A consumer blames the record for a lasting 404, so a 404 while Karapace replays its log is reported as an outage.
    async fn fetch_by_id_when_ready(&self, id: i64, subject: Option<&str>) -> Result<RegisteredSchema, Error> {
        let result = self.fetch_by_id(id, subject).await;
        if result.as_ref().is_err_and(Error::is_not_found) && matches!(self.fetch_readiness().await, Ok(Some(false))) {
            return Err(Error::new_network_error(format!(
                "Cannot fetch schema {id}: the registry is still loading its schemas"
            )));
        }
        result
    }

    /// A producer writes without a schema after a 404, so this waits while Karapace replays its log, during which
    /// every subject is a 404. A replay that lasts longer is an outage.
    async fn fetch_latest(&self, subject: &str) -> Result<RegisteredSchema, Error> {
        let fetch = || self.fetch_schema_with(create_version_request(subject, None, false), Some(subject));
        let result = fetch().await;
        if !result.as_ref().is_err_and(Error::is_not_found) {
            return result;
        }
        for delay_ms in READINESS_POLL_DELAYS_MS {
            match self.fetch_readiness().await? {
                None => return result,
                // The replay may have ended after the first response.
                Some(true) => return fetch().await,
                Some(false) => tokio::time::sleep(Duration::from_millis(delay_ms)).await,
            }
        }
        Err(Error::new_network_error(format!(
            "Cannot fetch subject '{subject}': the registry is still loading its schemas"
        )))
    }

    async fn fetch_by_guid(&self, guid: &str) -> Result<RegisteredSchema, Error> {
        let request = create_get_request(&["schemas", "guids", guid]).limit_response(self.max_response_bytes);
        let body: SchemaBody = parse_body(self.fetch_cached_route(CachedRoute::Guids, request).await?)?;
        if body.schema.is_none() {
            return Err(Error::new_network_error(format!(
                "The response for GUID {guid} contains no schema. Check the url option"
            )));
        }
        let mut schema = RegisteredSchema { guid: Some(guid.to_owned()), ..body.into_registered(&self.base_context) };
        if !schema.definition.references.is_empty()
            && let Some(location) = self.locate_guid(guid).await?
        {
            schema.context = Some(location.context);
        }
        Ok(schema)
    }

    /// Finds a context that contains `guid`, preferring that of the base URL and then the default one.
    async fn locate_guid(&self, guid: &str) -> Result<Option<ContextId>, Error> {
        let response = self.fetch_optional_route(create_get_request(&["schemas", "guids", guid, "ids"])).await;
        // Where the server or the account lacks this route, the base URL's context applies, as in Java's client.
        let Some(body) = ignore_statuses(&[403, 405, 501], ignore_not_found(response))?.flatten() else {
            return Ok(None);
        };
        let locations = parse_body::<Vec<ContextId>>(body)?.into_iter();
        Ok(locations.min_by_key(|it| (it.context != self.base_context, it.context != DEFAULT_CONTEXT)))
    }

    /// Whether a register response may lack something that only a fetch by id returns.
    async fn is_register_response_ambiguous(&self, has_schema: bool) -> bool {
        let fetch_contexts = async {
            let request = create_get_request(&["contexts"]).mark_optional_route();
            match self.http.fetch_json::<Value>(&request).await {
                Err(error) if error.get_status() == Some(403) => Ok(vec![DEFAULT_CONTEXT.to_owned()]),
                result => {
                    ignore_statuses(&[404, 405, 501], result).map(|body| parse_body(body.into()).unwrap_or_default())
                }
            }
        };
        match self.context_list.try_get_with((), fetch_contexts).await.as_deref() {
            // Karapace has no contexts, and Apicurio lists ":.:". Neither has aliases or rules.
            Ok([]) => false,
            // Confluent 7.4 returns only the id, even if it added the subject's rules to the schema.
            Ok([context]) => context == DEFAULT_CONTEXT && !has_schema,
            // The response never names the subject, which may be an alias into another context.
            _ => true,
        }
    }

    /// Fetches the stored form of the schema that was `registered` under `subject` as `id`.
    async fn fetch_registration(
        &self,
        id: i64,
        registered: &RegisteredSchema,
        subject: &str,
    ) -> Result<RegisteredSchema, Error> {
        // A lagging replica may fall back to the same id in the default context, under another subject.
        Some(self.fetch_by_id(id, Some(subject)).await?)
            .filter(|fetched| is_same_registration(fetched, registered, subject))
            .ok_or_else(|| Error::not_found(format!("Subject '{subject}' has no schema {id}")))
    }

    /// Whether a new version of `subject` with `definition` gets rules from the subject's config or from its latest
    /// version, as far as the account may read those.
    async fn may_inherit_rules(&self, definition: &Definition, subject: &str) -> Result<bool, Error> {
        let config = self.fetch_setting("config", Some(subject.to_owned()), true).await;
        let config = ignore_statuses(&[403, 404, 405, 501], config)?.unwrap_or_default();
        if ["defaultRuleSet", "overrideRuleSet"].iter().any(|&name| config.get(name).is_some_and(has_rules)) {
            return Ok(true);
        }
        if definition.rule_set.is_some() {
            return Ok(false);
        }
        let latest = self.fetch_schema_with(create_version_request(subject, None, false), Some(subject)).await;
        Ok(ignore_statuses(&[403, 404], latest)?.and_then(|it| it.definition.rule_set).is_some_and(|it| has_rules(&it)))
    }

    /// Fails if the schema `id` may have inherited rules, because encoding without them could publish plaintext.
    /// `error` is the 403 or the 404 with which the fetch of that schema failed.
    async fn check_no_inherited_rules(
        &self,
        id: i64,
        definition: &Definition,
        subject: &str,
        error: Error,
    ) -> Result<(), Error> {
        match self.may_inherit_rules(definition, subject).await? {
            false => Ok(()),
            true if error.is_not_found() => Err(Error::new_network_error(format!(
                "Schema {id} was registered and may have inherited the rules of subject '{subject}', but the registry does not return that schema yet"
            ))),
            true => Err(error),
        }
    }

    async fn post_schema(&self, subject: &str, body: &SchemaBody, normalize: bool) -> Result<SchemaBody, Error> {
        let request = create_schema_post(&["subjects", subject, "versions"], body, normalize);
        self.http.fetch_with(&request, |response| response.parse_json().filter(|it: &SchemaBody| it.id.is_some())).await
    }

    /// Returns the subject that is associated with the keys or values of `topic`, in any Kafka cluster.
    async fn get_associated_subject(&self, topic: &str, is_key: bool) -> Result<Option<String>, Error> {
        let association_type = if is_key { "key" } else { "value" };
        let request = create_get_request(&["associations", "resources", "-", topic])
            .add_query("resourceType", "topic")
            .add_query("associationType", association_type);
        let mut result = self.fetch_cached_route(CachedRoute::Associations, request.clone()).await;
        // A gateway or an ACL that predates associations may deny this route while it allows the others.
        let denied_statuses = [400, 403];
        if result.as_ref().is_err_and(|error| error.get_status().is_some_and(|it| denied_statuses.contains(&it))) {
            result = ignore_statuses(&denied_statuses, self.confirm_error(&request, result).await?).map(Value::from);
        }
        let associations = ignore_statuses(&[405, 501], ignore_not_found(result))?.flatten().unwrap_or_default();
        let mut subjects: BTreeSet<_> =
            associations.as_array().into_iter().flatten().filter_map(|it| it["subject"].as_str()).collect();
        if subjects.len() > 1 {
            return Err(Error::new_user_error(format!(
                "The {association_type}s of topic '{topic}' are associated with several subjects, {subjects:?}. \
                 Choose one with the subject option"
            )));
        }
        Ok(subjects.pop_first().map(str::to_owned))
    }

    fn qualify_request_subject(&self, subject: &str, context: Option<&str>) -> String {
        qualify_relative_to(subject, context, &self.base_context)
    }
}

/// Whether one of the lists of `rule_set` has a rule.
fn has_rules(rule_set: &Value) -> bool {
    let mut lists = rule_set.as_object().into_iter().flat_map(|lists| lists.values()).filter_map(Value::as_array);
    lists.any(|rules| !rules.is_empty())
}

/// Whether `fetched` is the schema that was `registered` under `subject`, as far as the responses identify it.
fn is_same_registration(fetched: &RegisteredSchema, registered: &RegisteredSchema, subject: &str) -> bool {
    match (&registered.guid, &fetched.subject) {
        (Some(_), _) => fetched.guid == registered.guid,
        (None, Some(fetched_subject)) => split_subject(fetched_subject).1 == split_subject(subject).1,
        (None, None) => true,
    }
}

#[derive(Deserialize)]
struct ContextId {
    context: String,
    id: i64,
}

impl RegistryApi for Confluent {
    fn fetch_schema<'a>(&'a self, key: &'a SchemaKey) -> ApiFuture<'a, RegisteredSchema> {
        Box::pin(async move {
            match key {
                SchemaKey::Id { id, subject } => self.fetch_by_id_when_ready(*id, subject.as_deref()).await,
                SchemaKey::StringId { id, .. } => self.fetch_by_guid(id).await,
                SchemaKey::Version { group, subject, version, include_deleted } => {
                    let subject = self.qualify_request_subject(subject, group.as_deref());
                    let include_deleted = *include_deleted && version.is_some();
                    if version.is_none() {
                        return self.fetch_latest(&subject).await;
                    }
                    let request = create_version_request(&subject, version.as_deref(), include_deleted);
                    self.fetch_schema_with(request, Some(&subject)).await
                }
                SchemaKey::Metadata { subject, properties } => {
                    let request = create_metadata_request(subject, properties).limit_response(self.max_response_bytes);
                    match parse_body::<Option<SchemaBody>>(self.fetch_optional_route(request).await?)? {
                        Some(body @ SchemaBody { schema: Some(_), .. }) => {
                            Ok(body.into_registered(self.get_request_context(Some(subject))))
                        }
                        _ => Err(Error::not_found(format!("No version of subject '{subject}' has {properties:?}"))),
                    }
                }
            }
        })
    }

    fn register_schema<'a>(&'a self, request: &'a SchemaRequest) -> ApiFuture<'a, RegisteredSchema> {
        Box::pin(async move {
            let subject = self.qualify_request_subject(&request.subject, request.group.as_deref());
            let body = SchemaBody::from_definition(&request.definition);
            let response = self.post_schema(&subject, &body, request.normalize).await?;
            let (has_schema, has_subject) = (response.schema.is_some(), response.subject.is_some());
            let mut schema = response.into_registered(self.get_request_context(Some(&subject)));
            if !has_schema {
                schema.definition = request.definition.clone();
            }
            if let Some(id) = schema.id
                && !(has_schema && has_subject)
                && self.is_register_response_ambiguous(has_schema).await
            {
                match retry_not_found(|| self.fetch_registration(id, &schema, &subject), || !has_schema).await {
                    Ok(RegisteredSchema { context, definition, .. }) => {
                        schema = RegisteredSchema { context, definition, ..schema };
                    }
                    Err(_) if has_schema => {}
                    // Neither an account without read access nor a lagging replica fails a subject that has no rules.
                    Err(error) if error.is_not_found() || error.get_status() == Some(403) => {
                        self.check_no_inherited_rules(id, &request.definition, &subject, error).await?;
                    }
                    Err(error) => return Err(error),
                }
            }
            schema.subject.get_or_insert(subject);
            Ok(schema)
        })
    }

    fn lookup_schema<'a>(&'a self, request: &'a SchemaRequest) -> ApiFuture<'a, RegisteredSchema> {
        Box::pin(async move {
            let subject = self.qualify_request_subject(&request.subject, request.group.as_deref());
            let body = SchemaBody::from_definition(&request.definition);
            let request = create_schema_post(&["subjects", &subject], &body, request.normalize);
            self.fetch_schema_with(request, Some(&subject)).await
        })
    }

    fn list_versions_by_id<'a>(&'a self, key: &'a SchemaKey) -> ApiFuture<'a, Vec<SubjectVersion>> {
        Box::pin(async move {
            let (id, subject) = match key {
                SchemaKey::Id { id, subject } => (*id, subject.clone()),
                SchemaKey::StringId { id, .. } if let Some(location) = self.locate_guid(id).await? => {
                    (location.id, Some(qualify_subject("", Some(&location.context))))
                }
                _ => return Ok(Vec::new()),
            };
            let fetch = |subject: Option<String>| async move {
                self.fetch_versions_by_id(&id.to_string(), subject.as_deref(), true).await
            };
            self.fall_back_to_context(subject.as_deref(), fetch).await
        })
    }

    fn run_client_call(&self, call: Value) -> ApiFuture<'_, Value> {
        Box::pin(async move {
            match call["method"].as_str() {
                Some(method) if method.contains("Kek") || method.contains("Dek") => self.run_key_call(&call).await,
                _ => self.run_admin_call(&call).await,
            }
        })
    }
}
