//! The binding of a REST registry client. Operations and results cross the boundary as JSON.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use napi::bindgen_prelude::Function;
use napi_derive::napi;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;

use super::registry_channel::CallbackChannel;
use super::runtime::get_runtime;
use schemawire_registry::Source;
use schemawire_registry::http::Error;

const CLOSED_MESSAGE: &str = "The registry has been closed";

#[napi]
pub struct NativeRegistryClient {
    /// Dropping the sender cancels the operations in progress, on `close` and when a worker is terminated.
    open: Option<(Arc<Source>, watch::Sender<()>)>,
    channel: Arc<CallbackChannel>,
}

#[napi]
impl NativeRegistryClient {
    #[napi(constructor, catch_unwind)]
    pub fn new(settings: String) -> napi::Result<Self> {
        let channel = Arc::new(CallbackChannel::default());
        let source = Source::new(parse_json(&settings)?, channel.clone());
        let source = source.map_err(|error| napi::Error::from_reason(error.to_string()))?;
        Ok(Self { open: Some((Arc::new(source), watch::Sender::new(()))), channel })
    }

    /// Starts an operation. `on_message` must be the same function in every call, and receives the result with `id`.
    #[napi(catch_unwind)]
    pub fn start_operation(
        &self,
        id: u32,
        operation: String,
        has_subscribers: bool,
        #[napi(ts_arg_type = "(message: string) => void")] on_message: Function<String, ()>,
    ) -> napi::Result<()> {
        let operation = parse_json(&operation)?;
        let (source, cancel) = self.open.as_ref().ok_or_else(|| napi::Error::from_reason(CLOSED_MESSAGE))?;
        let (source, mut cancel, channel) = (source.clone(), cancel.subscribe(), self.channel.clone());
        let listener = channel.get_listener(&on_message)?;
        channel.has_subscribers.store(has_subscribers, Relaxed);
        get_runtime()?.spawn(async move {
            let result = tokio::select! {
                biased;
                _ = cancel.changed() => Err(Error::new_user_error(CLOSED_MESSAGE)),
                result = AssertUnwindSafe(source.run_operation(operation)).catch_unwind() => {
                    result.unwrap_or_else(|_| Err(Error::new_user_error("The registry client failed with an internal error")))
                }
            };
            channel.post_message(match result {
                Ok(value) => format!(r#"{{"id":{id},"value":{value}}}"#),
                Err(error) => json!({ "id": id, "error": error }).to_string(),
            });
            drop(listener);
        });
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn resolve_callback(&self, callback_id: u32, result: String) -> napi::Result<()> {
        self.channel.resolve_callback(callback_id, parse_json(&result)?);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn get_stats(&self) -> Option<String> {
        self.open.as_ref().map(|(source, _)| json!(source.get_stats()).to_string())
    }

    #[napi(catch_unwind)]
    pub fn clear_cache(&self) {
        self.open.iter().for_each(|(source, _)| source.clear_cache());
    }

    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.open = None;
    }
}

fn parse_json<T: DeserializeOwned>(json: &str) -> napi::Result<T> {
    serde_json::from_str(json).map_err(|error| napi::Error::from_reason(error.to_string()))
}
