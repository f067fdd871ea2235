//! The DEK registry: key encryption keys (KEKs), and the data encryption keys (DEKs) that they wrap.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::wire::MEDIA_TYPE;
use super::{Confluent, create_request, parse_body};
use crate::http::{Error, Method, Request};
use crate::paging::Page;
use crate::schema::Version;
use crate::source::parse_client_call;
use crate::subject::{DEFAULT_CONTEXT, split_subject};

const LATEST_VERSION: &str = "-1";

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum KeyCall {
    ListKeks,
    GetKek { name: String },
    CreateKek { kek: Map<String, Value> },
    UpdateKek { name: String, changes: Map<String, Value> },
    DeleteKek { name: String },
    UndeleteKek { name: String },
    ListDekSubjects { kek_name: String },
    ListDekVersions { kek_name: String, subject: String },
    GetDek { kek_name: String, subject: String },
    CreateDek { kek_name: String, dek: Value },
    DeleteDek { kek_name: String, subject: String },
    UndeleteDek { kek_name: String, subject: String },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyOptions {
    algorithm: Option<String>,
    version: Option<Version>,
    /// The subject whose context selects the KEK, on servers that keep KEKs per context.
    subject: Option<String>,
    deleted: bool,
    permanent: bool,
    #[serde(flatten)]
    page: Page,
}

fn create_key_request(method: Method, path: &[&str]) -> Request {
    create_request(method, &[&["dek-registry", "v1", "keks"], path].concat())
}

impl Confluent {
    pub(super) async fn run_key_call(&self, call: &Value) -> Result<Value, Error> {
        let (call, options): (KeyCall, KeyOptions) = parse_client_call(call)?;
        let version = options.version.as_ref().map(|it| it.to_explicit().unwrap_or_else(|| LATEST_VERSION.into()));
        let version = version.as_deref();
        let context = options.subject.as_deref().and_then(|subject| split_subject(subject).0);
        let create_kek_request = |method, path: &[&str]| {
            create_key_request(method, path).add_optional_query("context", context.filter(|it| *it != DEFAULT_CONTEXT))
        };
        // Without a version, a GET returns version 1, and a delete or an undelete applies to all versions.
        let create_dek_request =
            |method, kek_name: &str, subject: &str, version: Option<&str>, suffix: Option<&str>| {
                let mut path = vec![kek_name, "deks", subject];
                path.extend(version.into_iter().flat_map(|version| ["versions", version]).chain(suffix));
                create_key_request(method, &path).add_optional_query("algorithm", options.algorithm.as_ref())
            };
        let fetch_key = |request: Request| async move {
            Ok::<_, Error>(json!(parse_body::<Map<_, _>>(self.fetch_optional_route(request).await?)?))
        };
        let fetch_list = |request: Request| async move {
            let body = self.fetch_optional_route(request.add_flag("deleted", options.deleted)).await?;
            Ok(json!(options.page.slice_items(parse_body::<Vec<Value>>(body)?)))
        };
        // Confluent's server ignores a write to version -1, and on other servers a retry would reach the previous version.
        let create_dek_write = |method, kek_name: String, subject: String, suffix: Option<&'static str>| async move {
            if version != Some(LATEST_VERSION) {
                return Ok(create_dek_request(method, &kek_name, &subject, version, suffix));
            }
            let request = create_dek_request(Method::GET, &kek_name, &subject, version, None);
            let number = fetch_key(request.add_flag("deleted", true)).await?["version"].to_string();
            Ok::<_, Error>(create_dek_request(method, &kek_name, &subject, Some(&number), suffix))
        };
        match call {
            KeyCall::ListKeks => fetch_list(create_kek_request(Method::GET, &[])).await,
            KeyCall::GetKek { name } => {
                fetch_key(create_kek_request(Method::GET, &[&name]).add_flag("deleted", options.deleted)).await
            }
            KeyCall::CreateKek { kek } => {
                fetch_key(create_kek_request(Method::POST, &[]).set_json_body(MEDIA_TYPE, &kek)).await
            }
            KeyCall::UpdateKek { name, changes } => {
                fetch_key(create_kek_request(Method::PUT, &[&name]).set_json_body(MEDIA_TYPE, &changes)).await
            }
            KeyCall::DeleteKek { name } => {
                self.send_delete(create_kek_request(Method::DELETE, &[&name]), options.permanent).await
            }
            KeyCall::UndeleteKek { name } => {
                self.http.send_write(&create_kek_request(Method::POST, &[&name, "undelete"])).await
            }
            KeyCall::ListDekSubjects { kek_name } => {
                fetch_list(create_key_request(Method::GET, &[&kek_name, "deks"])).await
            }
            KeyCall::ListDekVersions { kek_name, subject } => {
                fetch_list(create_dek_request(Method::GET, &kek_name, &subject, version, Some("versions"))).await
            }
            KeyCall::GetDek { kek_name, subject } => {
                let request = create_dek_request(Method::GET, &kek_name, &subject, version, None);
                fetch_key(request.add_flag("deleted", options.deleted)).await
            }
            KeyCall::CreateDek { kek_name, dek } => {
                let subject =
                    dek["subject"].as_str().ok_or_else(|| Error::new_user_error("dek.subject must be a string"))?;
                let create_post =
                    |path: &[&str]| create_key_request(Method::POST, path).set_json_body(MEDIA_TYPE, &dek);
                match fetch_key(create_post(&[&kek_name, "deks", subject])).await {
                    // Older servers take the subject only in the body.
                    Err(Error::UnsupportedRoute { .. }) => fetch_key(create_post(&[&kek_name, "deks"])).await,
                    result => result,
                }
            }
            KeyCall::DeleteDek { kek_name, subject } => {
                self.send_delete(create_dek_write(Method::DELETE, kek_name, subject, None).await?, options.permanent)
                    .await
            }
            KeyCall::UndeleteDek { kek_name, subject } => {
                self.http.send_write(&create_dek_write(Method::POST, kek_name, subject, Some("undelete")).await?).await
            }
        }
    }
}
