//! Redacts credentials from error responses that echo the request.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

const PLACEHOLDER: &str = "[hidden]";
const MIN_LONG_SECRET_BYTES: usize = 6;
/// Other headers count as secrets only if they are long, because short values such as team names occur in subjects.
const SENSITIVE_NAME_PARTS: [&str; 8] = ["auth", "key", "token", "secret", "cookie", "pass", "sign", "cred"];
const MIN_OTHER_HEADER_BYTES: usize = 12;

#[derive(Clone, Default)]
pub struct SecretRedactor {
    /// Each occurrence is replaced.
    long_secrets: Vec<String>,
    /// These also occur by chance, where the surrounding text would reveal them, so the whole string is replaced.
    short_secrets: Vec<String>,
}

impl SecretRedactor {
    /// Creates a redactor for the credentials in the `proxy` URL.
    pub fn from_proxy(proxy: Option<&str>) -> Self {
        let mut redactor = Self::default();
        if let Some(url) = proxy.and_then(|proxy| Url::parse(proxy).ok()) {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            redactor.add_header("proxy-authorization", &format!("Basic {}", BASE64_STANDARD.encode(pair)));
        }
        redactor
    }

    pub fn add_secret(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        // The JSON-escaped form is needed for a truncated response, which is not parsed.
        let quoted = Value::from(secret).to_string();
        let secrets =
            if secret.len() < MIN_LONG_SECRET_BYTES { &mut self.short_secrets } else { &mut self.long_secrets };
        secrets.extend([secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
    }

    /// Adds the value of a header or a query parameter, unless it is short and `name` does not suggest a credential.
    pub fn add_parameter(&mut self, name: &str, value: &str) {
        if value.len() >= MIN_LONG_SECRET_BYTES || is_sensitive_name(name) {
            self.add_secret(value);
        }
    }

    /// Adds a header's value and the credentials inside it.
    pub fn add_header(&mut self, name: &str, value: &str) {
        if value.len() < MIN_OTHER_HEADER_BYTES && !is_sensitive_name(name) {
            return;
        }
        self.add_secret(value);
        let Some((scheme, credentials)) = value.split_once(' ') else { return };
        self.add_parameter(name, credentials);
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(pair) = BASE64_STANDARD.decode(credentials)
            && let Some((username, password)) = String::from_utf8_lossy(&pair).split_once(':')
        {
            // A username with no password is a token.
            self.add_secret(if password.is_empty() { username } else { password });
        }
    }

    fn redact_text(&self, text: String) -> String {
        let text = self.long_secrets.iter().fold(text, |text, secret| text.replace(secret, PLACEHOLDER));
        if self.short_secrets.iter().any(|secret| contains_token(&text, secret)) { PLACEHOLDER.into() } else { text }
    }

    pub fn redact_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.redact_text(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.redact_value(item)).collect(),
            Value::Object(properties) => {
                properties.into_iter().map(|(key, item)| (key, self.redact_value(item))).collect()
            }
            other => other,
        }
    }
}

fn is_sensitive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SENSITIVE_NAME_PARTS.iter().any(|part| name.contains(part))
}

/// Whether `token` occurs in `text` other than as a part of a longer alphanumeric word.
fn contains_token(text: &str, token: &str) -> bool {
    let is_word_character = |character: char| character.is_ascii_alphanumeric();
    text.char_indices().any(|(offset, _)| {
        let (before, rest) = text.split_at(offset);
        let Some(after) = rest.strip_prefix(token) else { return false };
        // An escaped delimiter, such as `%3A`, `\n` or `\u003d`, ends in an alphanumeric character.
        let follows_escape =
            matches!(before.as_bytes(), [.., b'%', _, _] | [.., b'\\', _] | [.., b'\\', b'u', _, _, _, _]);
        let extends_left =
            token.starts_with(is_word_character) && before.ends_with(is_word_character) && !follows_escape;
        let extends_right = token.ends_with(is_word_character) && after.starts_with(is_word_character);
        !extends_left && !extends_right
    })
}
