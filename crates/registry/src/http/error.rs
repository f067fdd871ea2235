//! The errors of a registry call. Each variant maps to one of the package's JavaScript error classes.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Error {
    /// The response has a status other than 2xx.
    HttpStatus {
        message: String,
        status: u16,
        error_code: Option<i64>,
        /// The parsed body if `is_json`, and otherwise its text.
        response: Box<Value>,
        #[serde(skip)]
        is_json: bool,
        can_retry: bool,
        #[serde(skip)]
        retry_after: Option<Duration>,
    },
    /// The registry is reachable, but does not implement an optional route such as `/schemas/guids`.
    UnsupportedRoute {
        message: String,
        status: u16,
    },
    /// No response, or a response that did not come from a registry.
    Network {
        message: String,
        /// True if a retry within this call cannot succeed, as with a rejected certificate.
        #[serde(skip)]
        is_permanent: bool,
    },
    Timeout {
        message: String,
    },
    /// Invalid options or input, or a response that exceeds a size limit.
    User {
        message: String,
    },
    /// A schema that exceeds a limit or has cyclic references.
    Schema {
        message: String,
    },
    /// A user callback threw. `cause` is the key under which the host stores the thrown value.
    Callback {
        message: String,
        cause: u32,
        can_retry: bool,
    },
    Multiple {
        message: String,
        errors: Vec<Error>,
    },
}

impl Error {
    pub fn new_user_error(message: impl Into<String>) -> Self {
        Self::User { message: message.into() }
    }

    pub fn new_schema_error(message: String) -> Self {
        Self::Schema { message }
    }

    pub fn new_network_error(message: impl Into<String>) -> Self {
        Self::Network { message: message.into(), is_permanent: false }
    }

    /// A 404 error, for a search that returned no results.
    pub fn not_found(message: String) -> Self {
        let response = Box::default();
        Self::HttpStatus {
            message,
            status: 404,
            error_code: None,
            response,
            is_json: false,
            can_retry: false,
            retry_after: None,
        }
    }

    /// Combines the errors of a call's attempts. A final status that is not retried is returned alone, because
    /// callers test for it, and its meaning does not depend on the earlier outages.
    pub(super) fn from_attempts(mut earlier: Vec<Self>, last: Self) -> Self {
        if earlier.is_empty() || (last.get_status().is_some() && !last.is_transient()) {
            return last;
        }
        let message = format!("{} attempts failed. The last one: {last}", earlier.len() + 1);
        earlier.push(last);
        Self::Multiple { message, errors: earlier }
    }

    pub fn get_status(&self) -> Option<u16> {
        match self {
            Self::HttpStatus { status, .. } | Self::UnsupportedRoute { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the registry itself, as opposed to a gateway, responded with 404.
    pub fn is_not_found(&self) -> bool {
        matches!(
            self,
            Self::HttpStatus { status: 404, can_retry: false, .. } | Self::UnsupportedRoute { status: 404, .. }
        )
    }

    /// Whether the request may succeed on another server.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::HttpStatus { can_retry, .. } | Self::Callback { can_retry, .. } => *can_retry,
            Self::Network { .. } | Self::Timeout { .. } => true,
            Self::UnsupportedRoute { .. } | Self::User { .. } | Self::Schema { .. } | Self::Multiple { .. } => false,
        }
    }

    /// Whether a retry on the same server may succeed. A 404 is not retried, because the route may not exist.
    pub(super) fn is_transient(&self) -> bool {
        self.is_outage()
            && !matches!(self, Self::Network { is_permanent: true, .. } | Self::HttpStatus { status: 404, .. })
    }

    pub(super) fn get_retry_after(&self) -> Option<Duration> {
        match self {
            Self::HttpStatus { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::HttpStatus { message, .. }
        | Self::UnsupportedRoute { message, .. }
        | Self::Network { message, .. }
        | Self::Timeout { message }
        | Self::User { message }
        | Self::Schema { message }
        | Self::Callback { message, .. }
        | Self::Multiple { message, .. }) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}

/// Converts an error with one of `statuses` to `None`.
pub fn ignore_statuses<T>(statuses: &[u16], result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.get_status().is_some_and(|status| statuses.contains(&status)) => Ok(None),
        result => result.map(Some),
    }
}

/// Converts the registry's own 404 to `None`.
pub fn ignore_not_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
