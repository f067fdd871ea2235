//! The transport to one server: a single request and its response.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{HOST, HeaderMap, HeaderValue, LOCATION};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Proxy, redirect};
use url::{Position, Url};

use super::secrets::SecretRedactor;
use super::settings::TlsSettings;
use super::{Error, Host, Method, Request, Response, tls};

const MAX_REDIRECTS: usize = 5;
/// The body of an error response is truncated to this length.
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// Shorter than the idle timeouts of common load balancers, which drop connections silently.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// A server inside this process.
pub trait Service: Send + Sync {
    /// Returns the status and the body. `path` and `query` are still percent-encoded.
    fn handle_request(&self, method: &Method, path: &str, query: &str, body: &[u8]) -> (StatusCode, String);
}

pub struct Endpoint {
    /// Contains no credentials.
    pub base: Url,
    /// Redacts the proxy credentials.
    pub redactor: SecretRedactor,
    transport: Transport,
}

enum Transport {
    Local(Arc<dyn Service>),
    Remote { client: reqwest::Client, servername: Option<String>, has_proxy: bool },
}

impl Endpoint {
    pub fn new_local(base: Url, service: Arc<dyn Service>) -> Self {
        Self { base, redactor: SecretRedactor::default(), transport: Transport::Local(service) }
    }

    pub fn new_remote(base: Url, tls: &TlsSettings, proxy: Option<&str>, host: &Arc<dyn Host>) -> Result<Self, Error> {
        let hostname = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("schemawire/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tls_backend_preconfigured(tls::build_config(tls)?)
            .no_proxy();
        if let Some(proxy) = proxy {
            builder = builder
                .proxy(Proxy::all(proxy).map_err(|_| Error::new_user_error("The proxy option is not a valid URL"))?);
        }
        if tls.host_checks_identity && !tls.accept_unauthorized {
            builder = tls::add_identity_check(builder, tls.servername.as_deref().unwrap_or(hostname), host.clone());
        }
        if tls.servername.is_some() {
            builder = builder.dns_resolver(Arc::new(FixedHostResolver(hostname.to_owned())));
        }
        let client = builder.build().map_err(|error| {
            Error::new_user_error(format!("Cannot create the HTTP client: {}", describe_root_cause(&error)))
        })?;
        let transport = Transport::Remote { client, servername: tls.servername.clone(), has_proxy: proxy.is_some() };
        Ok(Self { base, redactor: SecretRedactor::from_proxy(proxy), transport })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.transport, Transport::Local(_))
    }

    /// Sends `request` to `url`. Any status is a response.
    pub async fn send_request(&self, request: &Request, url: &Url, mut headers: HeaderMap) -> Result<Response, Error> {
        let (client, servername, proxy_note) = match &self.transport {
            Transport::Remote { client, servername, has_proxy } => {
                (client, servername, if *has_proxy { " at or behind the proxy" } else { "" })
            }
            Transport::Local(service) => {
                let body = request.body.as_deref().unwrap_or_default();
                let (status, body) =
                    service.handle_request(&request.method, url.path(), url.query().unwrap_or(""), body);
                return Ok(Response { status, headers: HeaderMap::new(), body: body.into_bytes() });
            }
        };
        if let Ok(authority) = HeaderValue::try_from(&url[Position::BeforeHost..Position::AfterPort]) {
            headers.entry(HOST).or_insert(authority);
        }
        // The query of a token endpoint may contain an API key.
        let call = || format!("{} {}", request.method, &url[..Position::AfterPath]);
        let to_network_error = |error: reqwest::Error| {
            let error = error.without_url();
            let is_permanent = iterate_causes(&error).any(tls::is_rejection);
            Error::Network {
                message: format!("{} failed{proxy_note}: {}", call(), describe_root_cause(&error)),
                is_permanent,
            }
        };

        let (mut location, mut redirects) = (url.clone(), 0);
        let mut response = loop {
            let mut target = location.clone();
            // reqwest takes the TLS server name from the URL. `FixedHostResolver` resolves it to the configured host.
            if let Some(name) = servername {
                target.set_host(Some(name)).map_err(|_| Error::new_user_error("tls.servername is not a host name"))?;
            }
            let mut builder = client.request(request.method.clone(), target).headers(headers.clone());
            if let Some(body) = &request.body {
                builder = builder.body(body.clone());
            }
            let response = builder.send().await.map_err(to_network_error)?;
            match get_redirect_target(request, &location, &response) {
                Some(next) if redirects < MAX_REDIRECTS => (location, redirects) = (next, redirects + 1),
                _ => break response,
            }
        };

        let status = response.status();
        let limit = if status.is_success() { request.max_response_bytes } else { MAX_ERROR_BODY_BYTES };
        let too_large =
            || Error::new_user_error(format!("The response to {} is larger than the limit of {limit} bytes", call()));
        if status.is_success() && response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(to_network_error)? {
            let capacity = limit - body.len();
            body.extend_from_slice(&chunk[..chunk.len().min(capacity)]);
            match (chunk.len() > capacity, status.is_success()) {
                (true, true) => return Err(too_large()),
                (true, false) => break,
                (false, _) => {}
            }
        }
        Ok(Response { status, headers: std::mem::take(response.headers_mut()), body })
    }
}

/// The URL to redirect `request` to. It must have the same origin, because the credentials are sent again.
fn get_redirect_target(request: &Request, from: &Url, response: &reqwest::Response) -> Option<Url> {
    let status = response.status().as_u16();
    let keeps_method = matches!(status, 301 | 302 | 307 | 308) || (status == 303 && request.method == Method::GET);
    let next = from.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    (keeps_method && next.origin() == from.origin()).then_some(next)
}

/// `error` and its sources. `io::Error::source` skips the wrapped error, so `get_ref` is used for that type.
fn iterate_causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// The message of the innermost source of `error`.
fn describe_root_cause(error: &reqwest::Error) -> String {
    let root = iterate_causes(error).last().unwrap_or(error);
    if root.to_string().contains("close_notify") {
        return "the server closed the connection without a response, possibly because it rejected the client certificate".into();
    }
    root.downcast_ref().and_then(tls::describe_error).map_or_else(|| root.to_string(), str::to_owned)
}

/// Resolves every name to one host.
struct FixedHostResolver(String);

impl Resolve for FixedHostResolver {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
