//! Requests, responses, and the classification of error statuses.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Error;
use super::secrets::SecretRedactor;

/// All characters except the unreserved ones, `:` (qualified subjects) and `=` (Apicurio version expressions).
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'=');
const RETRIABLE_STATUSES: [u16; 7] = [408, 425, 429, 500, 502, 503, 504];
const MAX_DETAIL_CHARS: usize = 2000;

/// A request, relative to the base URL of any configured server.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    /// The number of trailing segments of the base URL that `segments` replace.
    replaced_segment_count: usize,
    segments: Vec<String>,
    query: Vec<(String, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Option<Bytes>,
    pub(super) max_response_bytes: usize,
    pub(super) is_optional_route: bool,
}

impl Request {
    /// Each of `segments` is percent-encoded as one path segment.
    pub fn new(method: Method, segments: &[impl AsRef<str>]) -> Self {
        let segments = segments.iter().map(|segment| segment.as_ref().to_owned()).collect();
        Self {
            method,
            replaced_segment_count: 0,
            segments,
            query: Vec::new(),
            headers: Vec::new(),
            body: None,
            max_response_bytes: 64 << 20,
            is_optional_route: false,
        }
    }

    pub fn new_get(segments: &[impl AsRef<str>]) -> Self {
        Self::new(Method::GET, segments)
    }

    pub fn add_query(self, name: &str, value: impl ToString) -> Self {
        self.add_optional_query(name, Some(value))
    }

    pub fn add_optional_query(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|value| (name.to_owned(), value.to_string())));
        self
    }

    /// Adds `name=true` if `is_set`. Some servers treat any value of a flag as true, so `false` is never sent.
    pub fn add_flag(self, name: &str, is_set: bool) -> Self {
        self.add_optional_query(name, is_set.then_some(true))
    }

    pub fn add_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn set_body(mut self, media_type: &str, body: String) -> Self {
        self.body = Some(body.into());
        self.add_header(CONTENT_TYPE.as_str(), media_type)
    }

    pub fn set_json_body(self, media_type: &str, body: &impl Serialize) -> Self {
        self.set_body(media_type, serde_json::to_string(body).expect("request bodies are plain data"))
    }

    pub fn limit_response(self, max_response_bytes: usize) -> Self {
        Self { max_response_bytes, ..self }
    }

    /// Marks a route that not every server implements, so that any 404 is returned with its status and not retried.
    pub fn mark_optional_route(self) -> Self {
        Self { is_optional_route: true, ..self }
    }

    /// Addresses another API of the same server, whose path lacks the last `replaced_segment_count` segments of the base URL.
    pub fn replace_base_segments(self, replaced_segment_count: usize) -> Self {
        Self { replaced_segment_count, ..self }
    }

    pub(super) fn build_url(&self, base: &Url) -> Result<Url, Error> {
        let mut url = base.clone();
        if !self.segments.is_empty() {
            let parents = base.path().trim_end_matches('/').rsplitn(self.replaced_segment_count + 1, '/');
            let mut path = parents.last().unwrap_or_default().to_owned();
            for segment in &self.segments {
                // Servers normalize these segments even when they are percent-encoded, which would change the path.
                if matches!(segment.as_str(), "" | "." | "..") {
                    return Err(Error::new_user_error(format!("\"{segment}\" cannot be used as a name in a registry")));
                }
                path.push('/');
                path.extend(utf8_percent_encode(segment, ESCAPED));
            }
            url.set_path(&path);
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        Ok(url)
    }
}

/// Sets each header, replacing any of the same name.
pub(super) fn set_headers(map: &mut HeaderMap, headers: &[(String, String)]) -> Result<(), Error> {
    for (name, value) in headers {
        // An invalid name is left out of the error, because it may be a whole "Name: secret" line.
        let name =
            HeaderName::try_from(name).map_err(|_| Error::new_user_error("One of the headers has an invalid name"))?;
        let value = HeaderValue::try_from(value).map_err(|_| {
            Error::new_user_error(format!("The {name} header contains a line break or another control character"))
        })?;
        map.insert(name, value);
    }
    Ok(())
}

pub struct Response {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Response {
    fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parse_json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(if self.body.is_empty() { b"null" } else { &self.body }).ok()
    }

    pub fn parse_text(&self) -> Option<String> {
        if self.is_html() { None } else { String::from_utf8(self.body.clone()).ok() }
    }

    pub(super) fn is_html(&self) -> bool {
        self.get_header(CONTENT_TYPE.as_str()).is_some_and(|media_type| media_type.starts_with("text/html"))
    }

    /// Gateways and login pages send such bodies while the registry is unavailable, so the error counts as an outage.
    pub(super) fn to_invalid_body_error(&self, call: &str) -> Error {
        let (status, body) = (self.status.as_u16(), if self.is_html() { "an HTML page" } else { "an unexpected body" });
        Error::new_network_error(format!(
            "{call} returned status {status} with {body}. Check the url option, and any gateway in front of the registry"
        ))
    }

    /// The error for a status other than 2xx. `call` is the request's method and URL.
    pub(super) fn to_status_error(&self, call: &str, redactor: &SecretRedactor) -> Error {
        let status = self.status.as_u16();
        let json_body = self.parse_json();
        let is_json = json_body.is_some();
        let response = json_body.unwrap_or_else(|| Value::from(String::from_utf8_lossy(&self.body)));
        let response = redactor.redact_value(response);
        let detail = if self.status.is_redirection() {
            Some("this redirect is not followed, because it leaves the origin or exceeds the redirect limit")
        } else {
            ["message", "title", "error_description", "error", "detail"].iter().find_map(|key| response[key].as_str())
        };
        let detail = detail.or(self.status.canonical_reason()).unwrap_or("no reason was given");
        // The error bodies of Confluent, Redpanda and Apicurio. Any other 404 may come from a gateway with no upstream.
        let is_from_registry =
            response["error_code"].is_i64() || response["code"] == 404 || response["title"].is_string();
        Error::HttpStatus {
            message: format!("{call} failed with status {status}: {detail:.MAX_DETAIL_CHARS$}"),
            status,
            error_code: response["error_code"].as_i64(),
            can_retry: RETRIABLE_STATUSES.contains(&status) || status == 404 && !is_from_registry,
            retry_after: self.parse_retry_after(),
            response: Box::new(response),
            is_json,
        }
    }

    fn parse_retry_after(&self) -> Option<Duration> {
        let value = self.get_header(RETRY_AFTER.as_str())?;
        match value.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
        }
    }
}

/// Converts the body of a 2xx response. A body of another shape did not come from a registry, and counts as an outage.
pub fn parse_body<T: DeserializeOwned>(body: Value) -> Result<T, Error> {
    serde_json::from_value(body)
        .map_err(|_| Error::new_network_error("The registry's response has an unexpected body. Check the url option"))
}
