//! A Confluent-compatible registry in memory, for development and tests. `mock://` URLs call it directly, and
//! [`serve_registry`] serves it over HTTP.

mod associations;
mod contracts;
mod error;
mod keys;
mod registration;
mod request;
mod routes;
mod server;
mod settings;
mod subjects;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use hyper::StatusCode;
use url::Url;

use self::associations::Associations;
use self::keys::KeyStore;
pub use self::server::serve_registry;
use self::settings::Settings;
pub use self::subjects::IdStrategy;
use self::subjects::Subjects;
use crate::http::{Method, Service};

#[derive(Default)]
struct State {
    subjects: Subjects,
    settings: Settings,
    associations: Associations,
    keys: KeyStore,
}

#[derive(Default)]
pub struct Registry(Mutex<State>);

impl Registry {
    fn new(id_strategy: IdStrategy) -> Self {
        Self(Mutex::new(State { subjects: Subjects::new(id_strategy), ..State::default() }))
    }

    /// Returns the registry that a `mock://` URL names. It lives as long as the process, and all threads share it.
    pub fn find_by_url(url: &Url) -> Option<Arc<dyn Service>> {
        static NAMED: Mutex<BTreeMap<String, Arc<Registry>>> = Mutex::new(BTreeMap::new());
        if url.scheme() != "mock" {
            return None;
        }
        // The name includes the path before the context, so `mock://a/b` and `mock://a` are different registries.
        let name = format!("{}{}", url.authority(), url.path().split("/contexts/").next()?.trim_end_matches('/'));
        let prefix_length = name.len() - url.authority().len();
        let registry = NAMED.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default().clone();
        Some(Arc::new(MountedRegistry { registry, prefix_length }))
    }
}

impl Service for Registry {
    fn handle_request(&self, method: &Method, path: &str, query: &str, body: &[u8]) -> (StatusCode, String) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match routes::route_request(&mut state, method, path, query, body) {
            Ok(body) if body.is_empty() => (StatusCode::NO_CONTENT, body),
            Ok(body) => (StatusCode::OK, body),
            Err(error) => error.into_response(),
        }
    }
}

/// A registry whose routes start after the first `prefix_length` bytes of the path.
struct MountedRegistry {
    registry: Arc<Registry>,
    prefix_length: usize,
}

impl Service for MountedRegistry {
    fn handle_request(&self, method: &Method, path: &str, query: &str, body: &[u8]) -> (StatusCode, String) {
        self.registry.handle_request(method, &path[self.prefix_length..], query, body)
    }
}
