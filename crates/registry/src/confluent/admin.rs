//! The administration methods of `registry.client`, with fallbacks for servers that differ from Confluent's.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::optional_routes::CachedRoute;
use super::wire::{MEDIA_TYPE, SchemaBody};
use super::{
    Confluent, create_get_request, create_id_request, create_metadata_request, create_request, create_schema_post,
    create_version_request, parse_body,
};
use crate::http::{Error, Method, Request, ignore_not_found, ignore_statuses};
use crate::paging::{PAGE_SIZE, Page, fetch_all_pages};
use crate::schema::{Definition, NumberOrString, SubjectVersion, Version};
use crate::source::parse_client_call;
use crate::subject::{DEFAULT_CONTEXT, matches_prefix, normalize_context, qualify_subject, split_subject};

type JsonObject = Map<String, Value>;

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum AdminCall {
    ListSubjects,
    ListSubjectsInContext { context: String },
    ListVersions { subject: String },
    ListSchemas,
    ListSchemaTypes,
    GetVersion { subject: String, version: Version },
    GetLatestWithMetadata { subject: String, properties: BTreeMap<String, String> },
    GetSchemaById { id: NumberOrString },
    GetSchemaByGuid { guid: String },
    ListIdsByGuid { guid: String },
    ListVersionsById { id: NumberOrString },
    ListSubjectsById { id: NumberOrString },
    ListReferencedBy { subject: String, version: Version },
    GetAssociatedSubject { topic: String, is_key: bool },
    Register { subject: String, definition: Definition },
    Lookup { subject: String, definition: Definition },
    TestCompatibility { subject: String, definition: Definition },
    GetConfig { subject: Option<String> },
    SetConfig { subject: Option<String>, config: JsonObject },
    DeleteConfig { subject: Option<String> },
    GetMode { subject: Option<String> },
    SetMode { subject: Option<String>, mode: String },
    DeleteMode { subject: String },
    DeleteSubject { subject: String },
    DeleteVersion { subject: String, version: Version },
    ListContexts,
    DeleteContext { context: String },
}

/// The options of all methods. Each method reads the ones that apply to it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct AdminOptions {
    prefix: Option<String>,
    subject: Option<String>,
    id: Option<i64>,
    version: Option<Version>,
    inherit: Option<bool>,
    deleted: bool,
    deleted_only: bool,
    latest_only: bool,
    normalize: bool,
    permanent: bool,
    force: bool,
    #[serde(flatten)]
    page: Page,
}

impl Confluent {
    pub(super) async fn run_admin_call(&self, call: &Value) -> Result<Value, Error> {
        let (call, options): (AdminCall, AdminOptions) = parse_client_call(call)?;
        let AdminOptions { deleted, normalize, permanent, page, .. } = options;
        let inherit = options.inherit.unwrap_or(true);
        Ok(match call {
            AdminCall::ListSubjects if options.deleted_only => {
                json!(page.slice_items(self.list_deleted_subjects(options.prefix.as_deref()).await?))
            }
            AdminCall::ListSubjects => {
                json!(self.list_subject_page(options.prefix.as_deref(), deleted, page).await?)
            }
            AdminCall::ListSubjectsInContext { context } => {
                let subjects = self.list_subjects(Some(&qualify_subject("", Some(&context))), false).await?;
                subjects.iter().map(|subject| split_subject(subject).1).collect()
            }
            AdminCall::ListVersions { subject } => {
                json!(page.slice_items(self.list_versions(&subject, deleted).await?))
            }
            AdminCall::ListSchemas => json!(page.slice_items(self.list_schemas(&options).await?)),
            AdminCall::ListSchemaTypes => json!(self.fetch_list(&["schemas", "types"]).await?),
            AdminCall::GetVersion { subject, version } => {
                json!(self.fetch_version(&subject, Some(&version.to_string()), deleted).await?)
            }
            AdminCall::GetLatestWithMetadata { subject, properties } => {
                let request = create_metadata_request(&subject, &properties).add_flag("deleted", deleted);
                json!(convert_schema(parse_body(self.fetch_optional_route(request).await?)?))
            }
            AdminCall::GetSchemaById { id } => {
                let request = create_id_request(&id.to_string(), options.subject.as_deref());
                let mut schema = convert_schema(self.http.fetch_json(&request).await?);
                schema.insert("id".into(), json!(id));
                json!(schema)
            }
            AdminCall::GetSchemaByGuid { guid } => {
                let request = create_get_request(&["schemas", "guids", &guid]);
                let mut schema =
                    convert_schema(parse_body(self.fetch_cached_route(CachedRoute::Guids, request).await?)?);
                schema.insert("guid".into(), json!(guid));
                json!(schema)
            }
            AdminCall::ListIdsByGuid { guid } => {
                let request = create_get_request(&["schemas", "guids", &guid, "ids"]);
                json!(parse_body::<Vec<Value>>(self.fetch_optional_route(request).await?)?)
            }
            AdminCall::ListVersionsById { id } => {
                let versions = self.fetch_versions_by_id(&id.to_string(), options.subject.as_deref(), deleted).await?;
                json!(page.slice_items(versions))
            }
            AdminCall::ListSubjectsById { id } => {
                let versions = self.fetch_versions_by_id(&id.to_string(), options.subject.as_deref(), deleted).await?;
                let mut seen = HashSet::new();
                json!(page.slice_items(versions.iter().map(|it| &it.subject).filter(|subject| seen.insert(*subject))))
            }
            AdminCall::ListReferencedBy { subject, version } => {
                let path = ["subjects", &subject, "versions", &version.to_string(), "referencedby"];
                json!(page.slice_items(self.fetch_list(&path).await?))
            }
            AdminCall::GetAssociatedSubject { topic, is_key } => {
                json!(self.get_associated_subject(&topic, is_key).await?)
            }
            AdminCall::Register { subject, definition } => {
                let version = options.version.map(|version| version.to_string().parse()).transpose();
                let version = version.map_err(|_| Error::new_user_error("The version option must be an integer"))?;
                let body = SchemaBody { id: options.id, version, ..SchemaBody::from_definition(&definition) };
                let SchemaBody { id, guid, .. } = self.post_schema(&subject, &body, normalize).await?;
                json!(SchemaBody { id, guid, ..SchemaBody::default() })
            }
            AdminCall::Lookup { subject, definition } => {
                let request =
                    create_schema_post(&["subjects", &subject], &SchemaBody::from_definition(&definition), normalize);
                json!(convert_schema(self.http.fetch_json(&request.add_flag("deleted", deleted)).await?))
            }
            AdminCall::TestCompatibility { subject, definition } => {
                self.test_compatibility(&subject, &SchemaBody::from_definition(&definition), &options).await?
            }
            AdminCall::GetConfig { subject } => convert_config(self.fetch_setting("config", subject, inherit).await?),
            AdminCall::SetConfig { subject, config } => {
                let request = create_setting_request(Method::PUT, "config", subject).set_json_body(MEDIA_TYPE, &config);
                convert_config(self.http.fetch_json(&request).await?)
            }
            AdminCall::DeleteConfig { subject } => {
                self.http.send_write(&create_setting_request(Method::DELETE, "config", subject)).await?
            }
            AdminCall::GetMode { subject } => json!(self.fetch_setting("mode", subject, inherit).await?.get("mode")),
            AdminCall::SetMode { subject, mode } => {
                let request = create_setting_request(Method::PUT, "mode", subject).add_flag("force", options.force);
                self.http.send_write(&request.set_json_body(MEDIA_TYPE, &json!({ "mode": mode }))).await?
            }
            AdminCall::DeleteMode { subject } => {
                self.http.send_write(&create_request(Method::DELETE, &["mode", &subject])).await?
            }
            AdminCall::DeleteSubject { subject } => {
                self.send_delete(create_request(Method::DELETE, &["subjects", &subject]), permanent).await?
            }
            AdminCall::DeleteVersion { subject, version } => {
                // A retried request for "latest" would delete the previous version too, so the number is resolved first.
                let version = match version.to_explicit() {
                    Some(version) => version,
                    None => json!(self.fetch_version(&subject, None, false).await?.get("version")).to_string(),
                };
                let request = create_request(Method::DELETE, &["subjects", &subject, "versions", &version]);
                self.send_delete(request, permanent).await?
            }
            AdminCall::ListContexts => {
                let contexts: Vec<String> = match self.fetch_optional_route(create_get_request(&["contexts"])).await {
                    Err(Error::UnsupportedRoute { .. }) => vec![DEFAULT_CONTEXT.to_owned()],
                    result => parse_body(result?)?,
                };
                json!(page.slice_items(contexts.iter().map(|context| normalize_context(context))))
            }
            AdminCall::DeleteContext { context } => {
                self.http.send_write(&create_request(Method::DELETE, &["contexts", &context])).await?
            }
        })
    }

    pub(super) async fn fetch_schema_page(&self, request: Request) -> Result<Vec<Value>, Error> {
        let items: Vec<Value> = parse_body(self.fetch_optional_route(request).await?)?;
        // Apicurio 3 has this route, but its items have no subject or version.
        if items.iter().any(|item| !item["subject"].is_string()) {
            return Err(Error::UnsupportedRoute { status: 404, message: "/schemas lists no subjects".into() });
        }
        Ok(items)
    }

    pub(super) async fn list_versions(&self, subject: &str, include_deleted: bool) -> Result<Vec<i64>, Error> {
        let request = create_get_request(&["subjects", subject, "versions"]).add_flag("deleted", include_deleted);
        let mut versions: Vec<i64> = self.http.fetch_json(&request).await?;
        versions.sort_unstable();
        Ok(versions)
    }

    async fn list_schemas(&self, options: &AdminOptions) -> Result<Vec<JsonObject>, Error> {
        let AdminOptions { deleted, latest_only, page, .. } = *options;
        let prefix = options.prefix.as_deref();
        let max_count = if prefix.is_some() { usize::MAX } else { page.offset.saturating_add(page.limit) };
        let fetch_page = |offset| async move {
            let request = create_get_request(&["schemas"])
                .add_optional_query("subjectPrefix", prefix)
                .add_flag("latestOnly", latest_only)
                .add_flag("deleted", deleted)
                .add_query("offset", offset)
                .add_query("limit", PAGE_SIZE);
            Ok((self.fetch_schema_page(request).await?, None))
        };
        match fetch_all_pages(max_count, fetch_page).await {
            Err(Error::UnsupportedRoute { .. }) => {}
            result => {
                let mut items = result?;
                items.retain(|it| {
                    matches_prefix(it["subject"].as_str().unwrap_or_default(), prefix.unwrap_or_default())
                });
                return items.into_iter().map(|item| parse_body(item).map(convert_schema)).collect();
            }
        }

        let fetch_subject_schemas = |subject: String| async move {
            let (subject, versions) = (&subject, self.list_versions(&subject, deleted).await?);
            let versions = versions.iter().skip(if latest_only { versions.len().saturating_sub(1) } else { 0 });
            let fetch = |version: String| async move { self.fetch_version(subject, Some(&version), deleted).await };
            try_join_all(versions.map(i64::to_string).map(fetch).collect::<Vec<_>>()).await
        };
        let subjects = self.list_subjects(prefix, deleted).await?;
        Ok(try_join_all(subjects.into_iter().map(fetch_subject_schemas)).await?.concat())
    }

    async fn fetch_list(&self, path: &[&str]) -> Result<Vec<Value>, Error> {
        self.http.fetch_json(&create_get_request(path)).await
    }

    async fn fetch_version(&self, subject: &str, version: Option<&str>, deleted: bool) -> Result<JsonObject, Error> {
        self.http.fetch_json(&create_version_request(subject, version, deleted)).await.map(convert_schema)
    }

    pub(super) async fn fetch_versions_by_id(
        &self,
        id: &str,
        subject: Option<&str>,
        include_deleted: bool,
    ) -> Result<Vec<SubjectVersion>, Error> {
        let request = create_get_request(&["schemas", "ids", id, "versions"]).add_optional_query("subject", subject);
        self.http.fetch_json(&request.add_flag("deleted", include_deleted)).await
    }

    async fn test_compatibility(
        &self,
        subject: &str,
        body: &SchemaBody,
        options: &AdminOptions,
    ) -> Result<Value, Error> {
        let test_version = |version: Option<String>| async move {
            let path: Vec<_> =
                ["compatibility", "subjects", subject, "versions"].into_iter().chain(version.as_deref()).collect();
            let request = create_schema_post(&path, body, options.normalize).add_flag("verbose", true);
            self.http.fetch_json::<JsonObject>(&request).await.map(Value::from)
        };
        let results = if let Some(version) = &options.version {
            vec![test_version(Some(version.to_string())).await?]
        } else if let Some(result) = ignore_statuses(&[404, 405], test_version(None).await)? {
            vec![result]
        } else {
            // This server only tests against one version, so the subject's level is applied here.
            let mut versions = ignore_not_found(self.list_versions(subject, false).await)?.unwrap_or_default();
            if versions.len() > 1 {
                let config = convert_config(self.fetch_setting("config", Some(subject.to_owned()), true).await?);
                if !config["compatibility"].as_str().is_some_and(|level| level.ends_with("_TRANSITIVE")) {
                    versions.drain(..versions.len() - 1);
                }
            }
            try_join_all(versions.into_iter().map(|version| test_version(Some(version.to_string())))).await?
        };
        let messages: Vec<_> = results.iter().filter_map(|result| result["messages"].as_array()).flatten().collect();
        Ok(
            json!({ "isCompatible": results.iter().all(|result| result["is_compatible"] == true), "messages": messages }),
        )
    }

    /// Fetches the `config` or `mode` of `subject`, or of the registry.
    pub(super) async fn fetch_setting(
        &self,
        kind: &str,
        subject: Option<String>,
        inherit: bool,
    ) -> Result<JsonObject, Error> {
        if let Some(subject) = subject {
            let request = create_get_request(&[kind, &subject]).add_flag("defaultToGlobal", inherit);
            match self.http.fetch_json(&request).await {
                // Some servers ignore `defaultToGlobal`.
                Err(error) if inherit && error.get_status() == Some(404) => {}
                result => return result,
            }
        }
        self.http.fetch_json(&create_get_request(&[kind])).await
    }

    /// Sends the soft delete `request`, followed by the permanent delete if `permanent` is set.
    pub(super) async fn send_delete(&self, request: Request, permanent: bool) -> Result<Value, Error> {
        let soft_result = self.http.fetch_json(&request).await;
        if !permanent {
            return soft_result;
        }
        // A soft delete fails with 404 if the target is already soft-deleted.
        let soft_response = ignore_statuses(&[404], soft_result)?;
        match (self.http.fetch_json(&request.add_flag("permanent", true)).await, soft_response) {
            // On a server without soft deletes, the first request was permanent.
            (Err(error), Some(response)) if error.is_not_found() => Ok(response),
            (result, _) => result,
        }
    }
}

fn create_setting_request(method: Method, kind: &str, subject: Option<String>) -> Request {
    create_request(method, &[kind].into_iter().chain(subject.as_deref()).collect::<Vec<_>>())
}

/// Converts a schema response to the client's form, which always has `type` and `references`.
fn convert_schema(mut schema: JsonObject) -> JsonObject {
    schema.retain(|_, value| !value.is_null());
    let format = schema.shift_remove("schemaType").unwrap_or_else(|| "AVRO".into());
    schema.insert("type".into(), format);
    schema.entry("references").or_insert_with(|| json!([]));
    schema
}

/// Renames `compatibilityLevel`, which GET responses use, to `compatibility`, which PUT bodies use.
fn convert_config(mut config: JsonObject) -> Value {
    if let Some(level) = config.shift_remove("compatibilityLevel").filter(|level| !level.is_null()) {
        config.entry("compatibility").or_insert(level);
    }
    config.into()
}
