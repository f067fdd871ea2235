//! Sends each request to the servers in order, with credentials, a timeout per attempt and a delay between rounds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use super::endpoint::Endpoint;
use super::message::set_headers;
use super::oauth::OAuth;
use super::secrets::SecretRedactor;
use super::{CallbackRequest, Error, Event, Host, Request, Response, Service, Settings};

/// The maximum number of concurrent requests. Further requests are queued.
const MAX_IN_FLIGHT: usize = 8;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    /// All attempts, including retries.
    requests: AtomicU64,
    retries: AtomicU64,
    /// Calls that ended in an error.
    failures: AtomicU64,
}

struct Server {
    endpoint: Endpoint,
    authorization: Option<String>,
}

pub struct Client {
    servers: Vec<Server>,
    /// The index of the server that sent the last response.
    current_index: AtomicUsize,
    headers: Option<Vec<(String, String)>>,
    oauth: Option<OAuth>,
    timeout: Duration,
    retries: u32,
    retry_delay: Option<f64>,
    in_flight: Semaphore,
    host: Arc<dyn Host>,
    stats: Stats,
}

impl Client {
    /// `find_local_service` returns the in-process service for a URL such as `mock://name`.
    pub fn new(
        settings: Settings,
        host: Arc<dyn Host>,
        find_local_service: impl Fn(&Url) -> Option<Arc<dyn Service>>,
    ) -> Result<Self, Error> {
        let proxy = settings.proxy.as_deref();
        let mut servers = Vec::new();
        for address in settings.addresses {
            let base =
                Url::parse(&address.url).map_err(|_| Error::new_user_error("The url option is not a valid URL"))?;
            let endpoint = match find_local_service(&base) {
                Some(service) => Endpoint::new_local(base, service),
                None => Endpoint::new_remote(base, &settings.tls, proxy, &host)?,
            };
            servers.push(Server { endpoint, authorization: address.authorization });
        }
        if servers.is_empty() {
            return Err(Error::new_user_error("The url option is required"));
        }
        set_headers(&mut HeaderMap::new(), settings.headers.as_deref().unwrap_or_default())?;
        Ok(Self {
            servers,
            current_index: AtomicUsize::new(0),
            headers: settings.headers,
            oauth: settings.oauth.map(|oauth| OAuth::new(oauth, proxy, &host)).transpose()?,
            timeout: if settings.timeout > 0.0 { from_milliseconds(settings.timeout) } else { Duration::MAX },
            retries: settings.retries,
            retry_delay: settings.retry_delay,
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            host,
            stats: Stats::default(),
        })
    }

    pub fn get_stats(&self) -> &Stats {
        &self.stats
    }

    pub fn iter_base_urls(&self) -> impl Iterator<Item = &Url> {
        self.servers.iter().map(|server| &server.endpoint.base)
    }

    /// Returns the headers of the user's options, which may come from a callback.
    async fn resolve_headers(&self) -> Result<Vec<(String, String)>, Error> {
        match &self.headers {
            Some(headers) => Ok(headers.clone()),
            None => serde_json::from_value(self.host.invoke_callback(CallbackRequest::Headers).await?)
                .map_err(|_| Error::new_user_error("Header values must be strings")),
        }
    }

    /// Returns the user's header `name`. A callback that provides the headers has the timeout of one attempt.
    pub async fn find_header(&self, name: &str) -> Result<Option<String>, Error> {
        let headers =
            tokio::time::timeout(self.timeout, self.resolve_headers()).await.map_err(|_| Error::Timeout {
                message: format!(
                    "The function in the auth or headers option timed out after {} ms",
                    to_milliseconds(self.timeout)
                ),
            })??;
        Ok(headers.into_iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value))
    }

    pub async fn fetch_json<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        self.fetch_with(request, Response::parse_json).await
    }

    /// Sends `request`, and returns null in place of the response body.
    pub async fn send_write(&self, request: &Request) -> Result<Value, Error> {
        self.fetch_json::<Value>(request).await.map(|_| Value::Null)
    }

    /// Sends `request` with retries. A 2xx response for which `parse_body` returns `None` counts as an outage.
    pub async fn fetch_with<T>(
        &self,
        request: &Request,
        parse_body: impl Fn(&Response) -> Option<T>,
    ) -> Result<T, Error> {
        self.run_attempts(request, parse_body).await.inspect_err(|_| {
            self.stats.failures.fetch_add(1, Relaxed);
        })
    }

    async fn run_attempts<T>(
        &self,
        request: &Request,
        parse_body: impl Fn(&Response) -> Option<T>,
    ) -> Result<T, Error> {
        let server_count = self.servers.len();
        let first = self.current_index.load(Relaxed);
        let mut errors: Vec<Error> = Vec::new();
        loop {
            let (index, attempt) = ((first + errors.len()) % server_count, errors.len() + 1);
            let server = &self.servers[index];
            let url = request.build_url(&server.endpoint.base)?;
            let error = match self.run_attempt(server, request, &url, attempt, &parse_body).await {
                Err(error) if error.is_outage() => error,
                result => {
                    self.current_index.store(index, Relaxed);
                    return result.map_err(|error| Error::from_attempts(errors, error));
                }
            };

            // Failover to the next server is immediate. The retry delay applies after a round over all servers.
            let mut delay = Duration::ZERO;
            if attempt % server_count == 0 {
                let retry = (attempt / server_count) as u32;
                let round = || errors[attempt - server_count..].iter().chain([&error]);
                if retry > self.retries || !round().any(Error::is_transient) {
                    return Err(Error::from_attempts(errors, error));
                }
                let retry_after = round().filter_map(Error::get_retry_after).max().unwrap_or_default();
                delay = self.get_retry_delay(retry, &error).await?.max(retry_after.min(MAX_RETRY_AFTER));
            }
            self.stats.retries.fetch_add(1, Relaxed);
            self.host.emit_event(&|| Event::Retry {
                method: request.method.to_string(),
                url: url.to_string(),
                attempt,
                delay: to_milliseconds(delay),
                error: error.clone(),
            });
            errors.push(error);
            tokio::time::sleep(delay).await;
        }
    }

    async fn get_retry_delay(&self, attempt: u32, error: &Error) -> Result<Duration, Error> {
        let delay = match self.retry_delay {
            Some(delay) => Some(delay),
            None => {
                self.host.invoke_callback(CallbackRequest::RetryDelay { attempt, error: error.clone() }).await?.as_f64()
            }
        };
        Ok(from_milliseconds(delay.unwrap_or_default()))
    }

    async fn run_attempt<T>(
        &self,
        server: &Server,
        request: &Request,
        url: &Url,
        attempt: usize,
        parse_body: impl Fn(&Response) -> Option<T>,
    ) -> Result<T, Error> {
        let _permit = self.in_flight.acquire().await;
        self.stats.requests.fetch_add(1, Relaxed);
        let started = Instant::now();
        let call = format!("{} {url}", request.method);
        let mut redactor = server.endpoint.redactor.clone();
        let mut pending_step = "";
        let send = self.send_request(server, request, url, &mut redactor, &mut pending_step);
        // Boxed, so that each queued call does not reserve memory for this large future.
        let response = Box::pin(tokio::time::timeout(self.timeout, send)).await.unwrap_or_else(|_| {
            Err(Error::Timeout {
                message: format!("{call} timed out after {} ms{pending_step}", to_milliseconds(self.timeout)),
            })
        });
        let status = response.as_ref().ok().map(|response| response.status.as_u16());
        let outcome = response.and_then(|response| match response.status.is_success() {
            true => parse_body(&response).ok_or_else(|| response.to_invalid_body_error(&call)),
            // A gateway sends an HTML 404 while it has no upstream. For an optional route, the caller classifies it.
            false if status == Some(404) && response.is_html() && !request.is_optional_route => {
                Err(response.to_invalid_body_error(&call))
            }
            false => Err(response.to_status_error(&call, &redactor)),
        });
        self.host.emit_event(&|| Event::Request {
            method: request.method.to_string(),
            url: url.to_string(),
            attempt,
            duration: to_milliseconds(started.elapsed()),
            status,
            error: outcome.as_ref().err().cloned(),
        });
        outcome
    }

    /// Sends `request` with the user's headers and credentials, and adds them to `redactor`. `pending_step` names the
    /// callback or token request in progress, for the timeout message.
    async fn send_request(
        &self,
        server: &Server,
        request: &Request,
        url: &Url,
        redactor: &mut SecretRedactor,
        pending_step: &mut &'static str,
    ) -> Result<Response, Error> {
        let mut headers = HeaderMap::new();
        set_headers(&mut headers, &request.headers)?;
        let mut send = |extra: Vec<(String, String)>| {
            extra.iter().for_each(|(name, value)| redactor.add_header(name, value));
            set_headers(&mut headers, &extra).map(|()| server.endpoint.send_request(request, url, headers.clone()))
        };
        let to_auth_header = |value: String| (AUTHORIZATION.to_string(), value);

        *pending_step = ", waiting for the function in the auth or headers option";
        let mut extra = self.resolve_headers().await?;
        *pending_step = "";
        extra.extend(server.authorization.clone().map(to_auth_header));
        let Some(oauth) = self.oauth.as_ref().filter(|_| !server.endpoint.is_local()) else {
            return send(extra)?.await;
        };

        *pending_step = ", waiting for auth.tokenEndpoint";
        let token = oauth.get_token(self.timeout / 2).await?;
        *pending_step = "";
        extra.push(to_auth_header(token.authorization.clone()));
        let response = send(extra)?.await?;
        if response.status != StatusCode::UNAUTHORIZED || token.is_new {
            return Ok(response);
        }
        // A token can be revoked before it expires.
        oauth.invalidate_token(&token).await;
        send(vec![to_auth_header(oauth.get_token(self.timeout / 2).await?.authorization)])?.await
    }
}

fn from_milliseconds(milliseconds: f64) -> Duration {
    Duration::from_nanos((milliseconds * 1e6) as u64)
}

fn to_milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}
