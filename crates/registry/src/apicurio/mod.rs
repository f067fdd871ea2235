//! Apicurio Registry's own REST API, versions 2 and 3. A subject is an artifact.

mod admin;
pub mod wire;

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::wire::{
    ArtifactReference, ArtifactSummary, CreateResponse, DEFAULT_GROUP, IdKind, ListResponse, VersionMetadata,
    get_media_type,
};
use crate::http::{Client, Error, Method, Request, Response, parse_body};
use crate::paging::{PAGE_SIZE, Page, fetch_all_pages};
use crate::schema::{Definition, Reference, RegisteredSchema, SchemaKey, SchemaRequest, SubjectVersion, Version};
use crate::source::{ApiFuture, RegistryApi};
use schemawire_codec::schema::Format;

/// The maximum number of versions that a lookup or a search by id reads.
const MAX_VERSIONS: usize = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApicurioSettings {
    is_v3: bool,
    group: String,
    use_id: IdKind,
}

pub struct Apicurio {
    pub http: Arc<Client>,
    pub max_response_bytes: usize,
    pub settings: ApicurioSettings,
}

/// An artifact's group and id.
#[derive(Clone, Copy)]
struct Artifact<'a>(&'a str, &'a str);

impl Artifact<'_> {
    fn create_request(self, method: Method, rest: &[&str]) -> Request {
        Request::new(method, &[&["groups", self.0, "artifacts", self.1], rest].concat())
    }
}

impl Apicurio {
    fn resolve_artifact<'a>(&'a self, group: &'a Option<String>, subject: &'a str) -> Artifact<'a> {
        Artifact(group.as_deref().unwrap_or(&self.settings.group), subject)
    }

    /// Fetches the text and references of an id. The response has no format, so the caller must set it.
    async fn fetch_content(&self, kind: IdKind, id: i64) -> Result<Definition, Error> {
        let (collection, id) = (format!("{}s", kind.as_str()), id.to_string());
        let request = Request::new_get(&["ids", &collection, &id]).limit_response(self.max_response_bytes);
        let schema = self.http.fetch_with(&request, Response::parse_text).await?;
        let request =
            Request::new_get(&["ids", &collection, &id, "references"]).limit_response(self.max_response_bytes);
        let references: Vec<ArtifactReference> = match self.http.fetch_json(&request).await {
            // Releases before 2.2.2 have no references.
            Err(error) if error.is_not_found() && !self.settings.is_v3 => Vec::new(),
            references => references?,
        };
        Ok(Definition { schema, references: references.into_iter().map(Into::into).collect(), ..Default::default() })
    }

    /// Reads the `page` range of the listing that `request` selects.
    async fn fetch_pages(&self, request: Request, page: Page) -> Result<Vec<Value>, Error> {
        let fetch_page = |read_count: usize| {
            let request = request.clone().add_query("offset", page.offset + read_count);
            let request = request.add_query("limit", PAGE_SIZE.min(page.limit - read_count));
            async move {
                let ListResponse { items, count } = self.http.fetch_json(&request).await?;
                Ok((items, Some(count.saturating_sub(page.offset))))
            }
        };
        fetch_all_pages(page.limit, fetch_page).await
    }

    async fn fetch_typed_pages<T: DeserializeOwned>(&self, request: Request) -> Result<Vec<T>, Error> {
        parse_body(self.fetch_pages(request, Page { offset: 0, limit: MAX_VERSIONS }).await?.into())
    }

    /// Lists the versions that have an id. Version 2 of the API finds only the latest version of each artifact.
    async fn search_id(&self, kind: IdKind, id: i64) -> Result<Vec<ArtifactSummary>, Error> {
        let collection = if self.settings.is_v3 { "versions" } else { "artifacts" };
        let request = Request::new_get(&["search", collection]).add_query(kind.as_str(), id);
        self.fetch_typed_pages(request).await
    }

    /// Determines the format of the content with `id`, from the types of the artifacts that contain it. If they
    /// differ, the artifact named `subject` decides, and otherwise `text`.
    async fn find_format(&self, kind: IdKind, id: i64, text: &str, subject: Option<&str>) -> Result<Format, Error> {
        let matches = self.search_id(kind, id).await?;
        let formats: Vec<_> = matches.iter().filter_map(|it| wire::parse_format(&it.artifact_type).ok()).collect();
        if let Some(&format) = formats.first().filter(|first| formats.iter().all(|other| other == *first)) {
            return Ok(format);
        }
        let is_subject = |it: &&ArtifactSummary| self.is_in_own_group(it) && it.artifact_id.as_deref() == subject;
        if let Some(artifact) = matches.iter().find(is_subject).or(matches.first().filter(|_| formats.is_empty())) {
            return wire::parse_format(&artifact.artifact_type);
        }
        wire::infer_format(text).ok_or_else(|| {
            Error::new_user_error(format!(
                "The content with {} {id} is valid as both an Avro schema and a JSON Schema, and the registry does \
                 not identify one type. Pass the topic, or use global ids",
                kind.as_str()
            ))
        })
    }

    fn is_in_own_group(&self, artifact: &ArtifactSummary) -> bool {
        artifact.group_id.as_deref().unwrap_or(DEFAULT_GROUP) == self.settings.group
    }

    fn parse_id_key<'a>(&self, key: &'a SchemaKey) -> Result<(IdKind, i64, Option<&'a str>), Error> {
        match key {
            SchemaKey::Id { id, subject } => Ok((self.settings.use_id, *id, subject.as_deref())),
            SchemaKey::StringId { id, subject } if let Some((kind, id)) = IdKind::parse_id(id) => {
                Ok((kind, id, subject.as_deref()))
            }
            _ => Err(Error::new_user_error(
                "Apicurio identifies a schema by its contentId or globalId, not by a GUID or metadata",
            )),
        }
    }

    async fn fetch_by_id(&self, key: &SchemaKey) -> Result<RegisteredSchema, Error> {
        let (kind, id, subject) = self.parse_id_key(key)?;
        let content = self.fetch_content(kind, id).await?;
        let definition = Definition { format: self.find_format(kind, id, &content.schema, subject).await?, ..content };
        let (id, context) = ((kind == self.settings.use_id).then_some(id), get_id_context(kind, &definition));
        Ok(RegisteredSchema { definition, id, context, ..Default::default() })
    }

    async fn fetch_version(
        &self,
        artifact: Artifact<'_>,
        metadata: VersionMetadata,
    ) -> Result<RegisteredSchema, Error> {
        let format = wire::parse_format(&metadata.artifact_type)?;
        let definition = Definition { format, ..self.fetch_content(IdKind::GlobalId, metadata.global_id).await? };
        Ok(self.to_registered(artifact.1, definition, metadata))
    }

    fn to_registered(&self, subject: &str, definition: Definition, metadata: VersionMetadata) -> RegisteredSchema {
        RegisteredSchema {
            context: get_id_context(self.settings.use_id, &definition),
            definition,
            id: Some(metadata.get_id(self.settings.use_id)),
            guid: None,
            subject: Some(subject.to_owned()),
            version: Some(metadata.version),
            description: metadata.description,
        }
    }

    fn create_metadata_request(&self, artifact: Artifact<'_>, version: Option<&str>) -> Request {
        let path: &[&str] = match (self.settings.is_v3, version) {
            (true, version) => &["versions", version.unwrap_or("branch=latest")],
            (false, Some(version)) => &["versions", version, "meta"],
            (false, None) => &["meta"],
        };
        artifact.create_request(Method::GET, path)
    }

    async fn fetch_metadata(&self, artifact: Artifact<'_>, version: Option<&str>) -> Result<VersionMetadata, Error> {
        self.http.fetch_json(&self.create_metadata_request(artifact, version)).await
    }

    /// Returns the definition with a group and an explicit version in every reference, as the registry stores it.
    async fn resolve_references(&self, schema_request: &SchemaRequest) -> Result<Definition, Error> {
        let mut definition = schema_request.definition.clone();
        if definition.metadata.is_some() || definition.rule_set.is_some() {
            return Err(Error::new_user_error("Apicurio cannot store a schema's metadata or ruleSet"));
        }
        for reference in &mut definition.references {
            let group = reference.group.take().or_else(|| schema_request.group.clone());
            let artifact = self.resolve_artifact(&group, &reference.subject);
            if reference.version.to_explicit().is_none() {
                reference.version = self.fetch_metadata(artifact, None).await?.version;
            }
            reference.group = Some(artifact.0.to_owned());
        }
        Ok(definition)
    }

    /// The request body for a schema and its references.
    fn create_content_body(&self, definition: &Definition) -> Value {
        let reference = |to: &Reference| {
            let group = to.group.as_ref().unwrap_or(&self.settings.group);
            ArtifactReference {
                // Version 2 would look for a group that is literally named "default".
                group_id: Some(group.clone()).filter(|group| self.settings.is_v3 || group != DEFAULT_GROUP),
                artifact_id: to.subject.clone(),
                version: to.version.to_explicit(),
                name: to.name.clone(),
            }
        };
        let references: Vec<_> = definition.references.iter().map(reference).collect();
        let mut body = json!({ "content": definition.schema, "references": references });
        if self.settings.is_v3 {
            body["contentType"] = get_media_type(definition.format).into();
        }
        body
    }

    /// Finds the newest version of a schema that has no references, with the registry's own comparison.
    async fn search_content(
        &self,
        artifact: Artifact<'_>,
        schema_request: &SchemaRequest,
    ) -> Result<Option<VersionMetadata>, Error> {
        let Definition { format, schema, .. } = &schema_request.definition;
        let send = |request: Request| {
            request.add_query("canonical", schema_request.normalize).set_body(get_media_type(*format), schema.clone())
        };
        if !self.settings.is_v3 {
            let found: VersionMetadata =
                self.http.fetch_json(&send(artifact.create_request(Method::POST, &["meta"]))).await?;
            return Ok(Some(found).filter(|found| !found.is_disabled()));
        }
        let request = Request::new(Method::POST, &["search", "versions"])
            .add_query("groupId", artifact.0)
            .add_query("artifactId", artifact.1)
            .add_optional_query("artifactType", json!(format).as_str())
            .add_query("orderby", "globalId")
            .add_query("order", "desc")
            .add_query("limit", PAGE_SIZE);
        let page: ListResponse<VersionMetadata> = self.http.fetch_json(&send(request)).await?;
        Ok(page.items.into_iter().find(|found| !found.is_disabled()))
    }

    /// The enabled versions of an artifact, newest first.
    async fn list_enabled_versions(&self, artifact: Artifact<'_>) -> Result<Vec<VersionMetadata>, Error> {
        let mut versions: Vec<VersionMetadata> =
            self.fetch_typed_pages(artifact.create_request(Method::GET, &["versions"])).await?;
        versions.retain(|version| !version.is_disabled());
        versions.sort_by_key(|version| -version.global_id);
        Ok(versions)
    }
}

/// A content id does not include the format. So that one id can identify both an Avro schema and a JSON Schema, a
/// JSON Schema whose text could also be Avro gets a context of its own.
fn get_id_context(kind: IdKind, Definition { format, schema, .. }: &Definition) -> Option<String> {
    let is_ambiguous = || *format == Format::Json && wire::infer_format(schema) != Some(Format::Json);
    (kind == IdKind::ContentId && is_ambiguous()).then(|| "JSON".to_owned())
}

impl RegistryApi for Apicurio {
    fn fetch_schema<'a>(&'a self, key: &'a SchemaKey) -> ApiFuture<'a, RegisteredSchema> {
        Box::pin(async move {
            let SchemaKey::Version { group, subject, version, include_deleted } = key else {
                return self.fetch_by_id(key).await;
            };
            let artifact = self.resolve_artifact(group, subject);
            let mut metadata = self.fetch_metadata(artifact, version.as_deref()).await?;
            // Version 3 stores the description on the artifact. Only the catalog reads it, and the catalog is the only
            // caller that passes a group, apart from references.
            if self.settings.is_v3 && group.is_some() && !include_deleted {
                let summary: ArtifactSummary = self.http.fetch_json(&artifact.create_request(Method::GET, &[])).await?;
                metadata.description = summary.description.or(metadata.description);
            }
            self.fetch_version(artifact, metadata).await
        })
    }

    fn register_schema<'a>(&'a self, schema_request: &'a SchemaRequest) -> ApiFuture<'a, RegisteredSchema> {
        Box::pin(async move {
            let Artifact(group, id) = self.resolve_artifact(&schema_request.group, &schema_request.subject);
            let definition = self.resolve_references(schema_request).await?;
            let (content, format) = (self.create_content_body(&definition), json!(definition.format));
            let request = Request::new(Method::POST, &["groups", group, "artifacts"]);
            let request = request.add_query("canonical", schema_request.normalize);
            let metadata: VersionMetadata = if self.settings.is_v3 {
                let body = json!({ "artifactId": id, "artifactType": format, "firstVersion": { "content": content } });
                let request =
                    request.add_query("ifExists", "FIND_OR_CREATE_VERSION").set_json_body("application/json", &body);
                self.http.fetch_json::<CreateResponse>(&request).await?.version
            } else {
                let request = request
                    .add_query("ifExists", "RETURN_OR_UPDATE")
                    .add_header("x-registry-artifactid", id)
                    .add_header("x-registry-artifacttype", format.as_str().unwrap_or_default());
                let request = match definition.references.is_empty() {
                    true => request.set_body(get_media_type(definition.format), definition.schema.clone()),
                    false => request.set_json_body("application/create.extended+json", &content),
                };
                self.http.fetch_json(&request).await?
            };
            Ok(self.to_registered(id, definition, metadata))
        })
    }

    fn lookup_schema<'a>(&'a self, schema_request: &'a SchemaRequest) -> ApiFuture<'a, RegisteredSchema> {
        Box::pin(async move {
            let artifact = self.resolve_artifact(&schema_request.group, &schema_request.subject);
            let expected = self.resolve_references(schema_request).await?;
            if expected.references.is_empty() {
                if let Some(metadata) = self.search_content(artifact, schema_request).await? {
                    return self.fetch_version(artifact, metadata).await;
                }
            } else {
                // The search endpoint ignores references, so it finds either nothing or the wrong version.
                for metadata in self.list_enabled_versions(artifact).await? {
                    let found = self.fetch_version(artifact, metadata).await?;
                    if wire::is_same_schema(&expected, &found.definition, schema_request.normalize) {
                        return Ok(found);
                    }
                }
            }
            Err(Error::not_found(format!(
                "No version of artifact {} in group {} contains the schema",
                artifact.1, artifact.0
            )))
        })
    }

    fn list_versions_by_id<'a>(&'a self, key: &'a SchemaKey) -> ApiFuture<'a, Vec<SubjectVersion>> {
        Box::pin(async move {
            let (kind, id, _) = self.parse_id_key(key)?;
            let matches = self.search_id(kind, id).await?.into_iter().filter(|it| self.is_in_own_group(it));
            let to_subject_version = |it: ArtifactSummary| {
                let version = it.version.unwrap_or_else(|| Version::String("latest".into()));
                Some(SubjectVersion { subject: it.artifact_id?, version })
            };
            Ok(matches.filter_map(to_subject_version).collect())
        })
    }

    fn run_client_call(&self, call: Value) -> ApiFuture<'_, Value> {
        Box::pin(async move { self.run_admin_call(&call).await })
    }
}
