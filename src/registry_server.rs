//! The binding of the embedded registry's HTTP server, which listens on a loopback port.

use std::net::{Ipv4Addr, SocketAddr};

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::runtime::get_runtime;
use schemawire_registry::embedded::{IdStrategy, serve_registry};

#[napi]
pub struct NativeRegistryServer {
    #[napi(readonly)]
    pub port: u16,
    /// Dropping it stops the server, so a terminated worker leaves none behind.
    stop_sender: Option<oneshot::Sender<()>>,
}

#[napi]
impl NativeRegistryServer {
    /// The server keeps the process alive until it has stopped, and then calls `on_stopped`.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        port: u16,
        stable_ids: bool,
        #[napi(ts_arg_type = "() => void")] on_stopped: Function<(), ()>,
    ) -> napi::Result<Self> {
        let runtime = get_runtime()?;
        let _entered = runtime.enter();
        let listener = std::net::TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let listener = TcpListener::from_std(listener)?;
        let on_stopped = on_stopped.build_threadsafe_function::<()>().build()?;
        let (stop_sender, stop) = oneshot::channel();
        let id_strategy = if stable_ids { IdStrategy::ContentHash } else { IdStrategy::Sequential };
        runtime.spawn(async move {
            serve_registry(listener, id_strategy, stop).await;
            on_stopped.call((), ThreadsafeFunctionCallMode::NonBlocking);
        });
        Ok(Self { port, stop_sender: Some(stop_sender) })
    }

    #[napi(catch_unwind)]
    pub fn stop(&mut self) {
        self.stop_sender = None;
    }
}
