//! The channel from the network thread to one client's JavaScript: results, callback requests and events, as JSON.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use futures_util::future::BoxFuture;
use napi::Status;
use napi::bindgen_prelude::Function;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use schemawire_registry::http::{CallbackRequest, Error, Event, Host};

/// Keeps the process alive for as long as it exists.
pub type Listener = ThreadsafeFunction<String, (), String, Status, false>;
type CallbackResult = Result<Value, Error>;

#[derive(Default)]
pub struct CallbackChannel {
    /// The operations in progress share and own one listener, so an idle client neither keeps the process alive nor
    /// holds a reference that the garbage collector cannot see.
    listener: Mutex<Weak<Listener>>,
    pending_callbacks: Mutex<HashMap<u32, oneshot::Sender<CallbackResult>>>,
    next_callback_id: AtomicU32,
    pub has_subscribers: AtomicBool,
}

impl CallbackChannel {
    pub fn get_listener(&self, on_message: &Function<String, ()>) -> napi::Result<Arc<Listener>> {
        let mut current = lock_mutex(&self.listener);
        if let Some(listener) = current.upgrade() {
            return Ok(listener);
        }
        let listener = Arc::new(on_message.build_threadsafe_function().build()?);
        *current = Arc::downgrade(&listener);
        Ok(listener)
    }

    /// Returns false if no operation is in progress, or if the JavaScript thread has ended.
    pub fn post_message(&self, message: String) -> bool {
        let listener = lock_mutex(&self.listener).upgrade();
        listener.is_some_and(|listener| listener.call(message, ThreadsafeFunctionCallMode::NonBlocking) == Status::Ok)
    }

    pub fn resolve_callback(&self, callback_id: u32, result: CallbackResult) {
        if let Some(sender) = lock_mutex(&self.pending_callbacks).remove(&callback_id) {
            _ = sender.send(result);
        }
    }
}

impl Host for CallbackChannel {
    fn invoke_callback(&self, request: CallbackRequest) -> BoxFuture<'static, CallbackResult> {
        let id = self.next_callback_id.fetch_add(1, Relaxed);
        let (sender, receiver) = oneshot::channel();
        let mut pending_callbacks = lock_mutex(&self.pending_callbacks);
        // Removes the callbacks that never returned, and whose requests have timed out.
        pending_callbacks.retain(|_, sender| !sender.is_closed());
        pending_callbacks.insert(id, sender);
        drop(pending_callbacks);
        if !self.post_message(json!({ "id": id, "callback": request }).to_string()) {
            lock_mutex(&self.pending_callbacks).remove(&id);
        }
        Box::pin(async {
            receiver.await.unwrap_or_else(|_| {
                Err(Error::new_network_error("A callback did not return a result before its channel closed"))
            })
        })
    }

    fn emit_event(&self, create_event: &dyn Fn() -> Event) {
        if self.has_subscribers.load(Relaxed) {
            self.post_message(json!({ "event": create_event() }).to_string());
        }
    }
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
