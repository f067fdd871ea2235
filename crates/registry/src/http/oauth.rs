//! Bearer tokens from OAuth 2's client credentials grant, renewed before they expire.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderMap;
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Position, Url, form_urlencoded};

use super::endpoint::Endpoint;
use super::message::set_headers;
use super::secrets::SecretRedactor;
use super::settings::OAuthSettings;
use super::{Error, Host, Method, Request};

/// Used when the response has no `expires_in`. A token that expires earlier is replaced after a 401.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MAX_RENEWAL_LEAD: Duration = Duration::from_secs(300);

pub struct Token {
    /// The value of the `Authorization` header.
    pub authorization: String,
    /// Whether it was issued for this request, in which case a 401 is not retried with a new token.
    pub is_new: bool,
}

struct Grant {
    authorization: String,
    renew_at: Instant,
    expires_at: Instant,
}

/// Where the client credentials are sent. A server may accept only one method, and does not advertise which.
#[derive(Clone, Copy)]
enum ClientAuthMethod {
    Header,
    Body,
}

pub struct OAuth {
    endpoint: Endpoint,
    settings: OAuthSettings,
    /// Held while a token is fetched, so that concurrent requests share it.
    grant: Mutex<Option<Grant>>,
}

impl OAuth {
    pub fn new(settings: OAuthSettings, proxy: Option<&str>, host: &Arc<dyn Host>) -> Result<Self, Error> {
        let url = Url::parse(&settings.token_endpoint)
            .map_err(|_| Error::new_user_error("auth.tokenEndpoint is not a URL"))?;
        Ok(Self { endpoint: Endpoint::new_remote(url, &settings.tls, proxy, host)?, settings, grant: Mutex::default() })
    }

    /// While the cached token is still valid, a renewal is limited to `refresh_timeout`.
    pub async fn get_token(&self, refresh_timeout: Duration) -> Result<Token, Error> {
        let mut cached_grant = self.grant.lock().await;
        let now = Instant::now();
        let mut valid_token = None;
        if let Some(grant) = cached_grant.as_mut().filter(|grant| now < grant.expires_at) {
            let token = Token { authorization: grant.authorization.clone(), is_new: false };
            if now < grant.renew_at {
                return Ok(token);
            }
            // If this renewal fails or times out, the next one starts after half of the remaining lifetime.
            grant.renew_at = now + (grant.expires_at - now) / 2;
            valid_token = Some(token);
        }
        let fetch = async {
            match self.fetch_grant(ClientAuthMethod::Header).await {
                Err(error) if matches!(error.get_status(), Some(400 | 401)) => {
                    self.fetch_grant(ClientAuthMethod::Body).await
                }
                fetched => fetched,
            }
        };
        let fetched =
            tokio::time::timeout(if valid_token.is_some() { refresh_timeout } else { Duration::MAX }, fetch).await;
        let fetched = fetched.unwrap_or_else(|_| Err(Error::new_network_error("The token's renewal timed out")));
        match fetched {
            Ok(grant) => Ok(Token { authorization: cached_grant.insert(grant).authorization.clone(), is_new: true }),
            Err(error) => valid_token.ok_or(error),
        }
    }

    pub async fn invalidate_token(&self, token: &Token) {
        self.grant.lock().await.take_if(|grant| grant.authorization == token.authorization);
    }

    fn build_request(&self, auth_method: ClientAuthMethod, redactor: &mut SecretRedactor) -> Request {
        let OAuthSettings { client_id, client_secret, scope, .. } = &self.settings;
        let escape = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        redactor.add_secret(client_secret);
        redactor.add_secret(&escape(client_secret));
        self.endpoint.base.query_pairs().for_each(|(name, value)| redactor.add_parameter(&name, &value));

        let mut request =
            Request::new(Method::POST, &[""; 0]).add_header("accept", "application/json").limit_response(1 << 20);
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(scope.iter().map(|scope| ("scope", scope)));
        match auth_method {
            ClientAuthMethod::Body => {
                _ = form.append_pair("client_id", client_id).append_pair("client_secret", client_secret)
            }
            ClientAuthMethod::Header => {
                let pair = BASE64_STANDARD.encode(format!("{}:{}", escape(client_id), escape(client_secret)));
                redactor.add_secret(&pair);
                request = request.add_header("authorization", &format!("Basic {pair}"));
            }
        }
        request.set_body("application/x-www-form-urlencoded", form.finish())
    }

    async fn fetch_grant(&self, auth_method: ClientAuthMethod) -> Result<Grant, Error> {
        let (mut redactor, mut headers) = (self.endpoint.redactor.clone(), HeaderMap::new());
        let request = self.build_request(auth_method, &mut redactor);
        set_headers(&mut headers, &request.headers)?;
        let requested_at = Instant::now();
        let response = self.endpoint.send_request(&request, &self.endpoint.base, headers).await?;

        let call = format!("The token request to {}", &self.endpoint.base[..Position::AfterPath]);
        if !response.status.is_success() {
            // Callers interpret status 404 as a schema that does not exist, so it is not passed on.
            return Err(match response.to_status_error(&call, &redactor) {
                Error::HttpStatus { status: 404, message, .. } => Error::Network { message, is_permanent: true },
                error => error,
            });
        }
        let body: Value = response.parse_json().unwrap_or_default();
        let token = body["access_token"].as_str().ok_or_else(|| response.to_invalid_body_error(&call))?;
        // Some servers write the number as a string.
        let seconds = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let lifetime = lifetime.unwrap_or(DEFAULT_LIFETIME).min(MAX_LIFETIME);
        let expires_at = requested_at + lifetime;
        let renew_at = expires_at - (lifetime / 5).min(MAX_RENEWAL_LEAD);
        Ok(Grant { authorization: format!("Bearer {token}"), renew_at, expires_at })
    }
}
