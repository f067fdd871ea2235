//! The administration methods of `registry.client`. Results have version 3's property names for both API versions.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::wire::{DEFAULT_GROUP, get_media_type, parse_format};
use super::{Apicurio, Artifact};
use crate::http::{Error, Method, Request, ignore_statuses, parse_body};
use crate::paging::Page;
use crate::schema::{Definition, SchemaRequest, Version};
use crate::source::{RegistryApi, parse_client_call};

const JSON_MEDIA_TYPE: &str = "application/json";
const V2_PROPERTY_NAMES: [(&str, &str); 3] = [("id", "artifactId"), ("type", "artifactType"), ("createdBy", "owner")];

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum AdminCall {
    ListGroups,
    CreateGroup {
        group: String,
    },
    DeleteGroup {
        group: String,
    },
    ListArtifacts,
    /// The ids of the artifacts that are schemas, as opposed to OpenAPI documents and the like.
    ListSchemaArtifacts,
    GetArtifact {
        artifact_id: String,
    },
    DeleteArtifact {
        artifact_id: String,
    },
    ListVersions {
        artifact_id: String,
    },
    GetVersion {
        artifact_id: String,
        version: Version,
    },
    GetSchema {
        artifact_id: String,
        version: Version,
    },
    SetState {
        artifact_id: String,
        version: Version,
        state: String,
    },
    DeleteVersion {
        artifact_id: String,
        version: Version,
    },
    Register {
        artifact_id: String,
        definition: Definition,
    },
    Lookup {
        artifact_id: String,
        definition: Definition,
    },
    TestCompatibility {
        artifact_id: String,
        definition: Definition,
    },
    GetRule {
        artifact_id: String,
        rule: String,
    },
    SetRule {
        artifact_id: String,
        rule: String,
        config: String,
    },
    DeleteRule {
        artifact_id: String,
        rule: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AdminOptions {
    group: Option<String>,
    description: Option<String>,
    normalize: bool,
    #[serde(flatten)]
    page: Page,
}

impl Apicurio {
    pub(super) async fn run_admin_call(&self, call: &Value) -> Result<Value, Error> {
        let (call, AdminOptions { group, description, normalize, page }): (AdminCall, _) = parse_client_call(call)?;
        let is_v3 = self.settings.is_v3;
        let group_id = group.as_deref().unwrap_or(&self.settings.group);
        let create_request = |method, id: &str, path: &[&str]| Artifact(group_id, id).create_request(method, path);
        let create_schema_request = |subject: &str, definition| SchemaRequest {
            group: group.clone(),
            subject: subject.to_owned(),
            definition,
            normalize,
        };
        Ok(match call {
            AdminCall::ListGroups => json!(page.slice_items(self.list_groups().await?)),
            AdminCall::CreateGroup { group } => {
                let body = json!({ if is_v3 { "groupId" } else { "id" }: group, "description": description });
                self.http
                    .send_write(&Request::new(Method::POST, &["groups"]).set_json_body(JSON_MEDIA_TYPE, &body))
                    .await?
            }
            AdminCall::DeleteGroup { group } => {
                self.http.send_write(&Request::new(Method::DELETE, &["groups", &group])).await?
            }
            AdminCall::ListArtifacts => json!(self.list_artifacts(group_id, page).await?),
            AdminCall::ListSchemaArtifacts => {
                let artifacts = self.list_artifacts(group_id, page).await?.into_iter();
                let is_schema = |it: &Value| it["artifactType"].as_str().is_some_and(|name| parse_format(name).is_ok());
                artifacts.filter(is_schema).map(|mut artifact| artifact["artifactId"].take()).collect()
            }
            AdminCall::GetArtifact { artifact_id } => {
                let request = create_request(Method::GET, &artifact_id, if is_v3 { &[] } else { &["meta"] });
                convert_artifact(self.http.fetch_json(&request).await?, group_id, None)?
            }
            AdminCall::DeleteArtifact { artifact_id } => {
                self.http.send_write(&create_request(Method::DELETE, &artifact_id, &[])).await?
            }
            AdminCall::ListVersions { artifact_id } => {
                let request = create_request(Method::GET, &artifact_id, &["versions"]);
                let versions =
                    self.fetch_pages(request.add_optional_query("orderby", is_v3.then_some("globalId")), page);
                let convert = |version| convert_artifact(version, group_id, Some(&artifact_id));
                versions.await?.into_iter().map(convert).collect::<Result<_, _>>()?
            }
            AdminCall::GetVersion { artifact_id, version } => {
                self.describe_version(Artifact(group_id, &artifact_id), Some(version)).await?
            }
            AdminCall::GetSchema { artifact_id, version } => {
                let artifact = Artifact(group_id, &artifact_id);
                let metadata = self.fetch_metadata(artifact, version.to_explicit().as_deref()).await?;
                json!(self.fetch_version(artifact, metadata).await?.definition)
            }
            AdminCall::SetState { artifact_id, version, state } => {
                let request = create_request(Method::PUT, &artifact_id, &["versions", &version.to_string(), "state"]);
                self.http.send_write(&request.set_json_body(JSON_MEDIA_TYPE, &json!({ "state": state }))).await?
            }
            AdminCall::DeleteVersion { artifact_id, version } => {
                let request = create_request(Method::DELETE, &artifact_id, &["versions", &version.to_string()]);
                self.http.send_write(&request).await?
            }
            AdminCall::Register { artifact_id, definition } => {
                let schema = self.register_schema(&create_schema_request(&artifact_id, definition)).await?;
                self.describe_version(Artifact(group_id, &artifact_id), schema.version).await?
            }
            AdminCall::Lookup { artifact_id, definition } => {
                let schema = self.lookup_schema(&create_schema_request(&artifact_id, definition)).await?;
                self.describe_version(Artifact(group_id, &artifact_id), schema.version).await?
            }
            AdminCall::TestCompatibility { artifact_id, definition } => {
                self.test_compatibility(&create_schema_request(&artifact_id, definition)).await?
            }
            AdminCall::GetRule { artifact_id, rule } => {
                let rules: Vec<String> =
                    self.http.fetch_json(&create_request(Method::GET, &artifact_id, &["rules"])).await?;
                if !rules.contains(&rule) {
                    return Ok(Value::Null);
                }
                let request = create_request(Method::GET, &artifact_id, &["rules", &rule]);
                json!(self.http.fetch_json::<Map<_, _>>(&request).await?.get("config"))
            }
            AdminCall::SetRule { artifact_id, rule, config } => {
                let body = json!({ if is_v3 { "ruleType" } else { "type" }: rule, "config": config });
                let update = create_request(Method::PUT, &artifact_id, &["rules", &rule]);
                if ignore_statuses(&[404], self.http.send_write(&update.set_json_body(JSON_MEDIA_TYPE, &body)).await)?
                    .is_none()
                {
                    let create = create_request(Method::POST, &artifact_id, &["rules"]);
                    self.http.send_write(&create.set_json_body(JSON_MEDIA_TYPE, &body)).await?;
                }
                Value::Null
            }
            AdminCall::DeleteRule { artifact_id, rule } => {
                self.http.send_write(&create_request(Method::DELETE, &artifact_id, &["rules", &rule])).await?
            }
        })
    }

    /// Lists the group ids, starting with the default group. Version 2 finds only groups that contain artifacts.
    async fn list_groups(&self) -> Result<Vec<String>, Error> {
        let request = match self.settings.is_v3 {
            true => Request::new_get(&["groups"]).add_query("orderby", "groupId"),
            false => Request::new_get(&["search", "artifacts"]).add_query("orderby", "createdOn"),
        };
        let items = self.fetch_pages(request, Page::default()).await?;
        let mut groups: BTreeSet<_> = items.iter().filter_map(|item| item["groupId"].as_str()).collect();
        groups.remove(DEFAULT_GROUP);
        Ok([DEFAULT_GROUP].into_iter().chain(groups).map(str::to_owned).collect())
    }

    async fn list_artifacts(&self, group_id: &str, page: Page) -> Result<Vec<Value>, Error> {
        let order = if self.settings.is_v3 { "artifactId" } else { "createdOn" };
        let request = Request::new_get(&["groups", group_id, "artifacts"]).add_query("orderby", order);
        self.fetch_pages(request, page).await?.into_iter().map(|it| convert_artifact(it, group_id, None)).collect()
    }

    async fn describe_version(&self, artifact: Artifact<'_>, version: Option<Version>) -> Result<Value, Error> {
        let request = self.create_metadata_request(artifact, version.and_then(|it| it.to_explicit()).as_deref());
        convert_artifact(self.http.fetch_json(&request).await?, artifact.0, None)
    }

    async fn test_compatibility(&self, schema_request: &SchemaRequest) -> Result<Value, Error> {
        let artifact = self.resolve_artifact(&schema_request.group, &schema_request.subject);
        let definition = self.resolve_references(schema_request).await?;
        let request = if self.settings.is_v3 {
            let body = json!({ "content": self.create_content_body(&definition) });
            let request = artifact.create_request(Method::POST, &["versions"]).add_flag("dryRun", true);
            request.set_json_body(JSON_MEDIA_TYPE, &body)
        } else if definition.references.is_empty() {
            let request = artifact.create_request(Method::PUT, &["test"]);
            request.set_body(get_media_type(definition.format), definition.schema)
        } else {
            return Err(Error::new_user_error("Version 2 of Apicurio's API cannot test a schema that has references"));
        };
        match self.http.send_write(&request).await {
            Ok(_) => Ok(json!({ "isCompatible": true, "messages": [] })),
            // A rule violation has status 409 or 400, depending on the release.
            Err(Error::HttpStatus { ref response, .. }) if let Some(causes) = response["causes"].as_array() => {
                let describe_cause = |cause: &Value| {
                    let description = cause["description"].as_str().unwrap_or_default();
                    let location = cause["context"].as_str().filter(|context| !context.is_empty());
                    location.map_or_else(|| description.to_owned(), |location| format!("{description} at {location}"))
                };
                Ok(json!({ "isCompatible": false, "messages": causes.iter().map(describe_cause).collect::<Vec<_>>() }))
            }
            Err(error) => Err(error),
        }
    }
}

/// Converts an artifact or a version to version 3's property names, and adds the ids that responses omit.
fn convert_artifact(body: Value, group_id: &str, artifact_id: Option<&str>) -> Result<Value, Error> {
    let mut artifact: Map<String, Value> = parse_body(body)?;
    artifact.shift_remove("references");
    for (v2_name, v3_name) in V2_PROPERTY_NAMES {
        if let Some(value) = artifact.shift_remove(v2_name).filter(|value| !value.is_null() && value != "") {
            artifact.entry(v3_name).or_insert(value);
        }
    }
    artifact.extend(artifact_id.map(|id| ("artifactId".to_owned(), id.into())));
    artifact.insert("groupId".into(), group_id.into());
    Ok(artifact.into())
}
