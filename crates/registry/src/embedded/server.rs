//! The embedded registry over HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::error::ErrorCode;
use super::{IdStrategy, Registry};
use crate::confluent::wire::MEDIA_TYPE;
use crate::http::Service;

const MAX_BODY_BYTES: usize = 64 << 20;
/// `accept` fails while the process is out of file descriptors, and an immediate retry would busy-loop.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Serves a new, empty registry until `stop` completes. Every socket is closed before this function returns.
pub async fn serve_registry(listener: TcpListener, id_strategy: IdStrategy, stop: impl Future) {
    let registry = Arc::new(Registry::new(id_strategy));
    let mut connections = JoinSet::new();
    let mut stop = std::pin::pin!(stop);
    loop {
        tokio::select! {
            _ = &mut stop => return connections.shutdown().await,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => {
                    let registry = registry.clone();
                    let service = service_fn(move |request| handle_request(registry.clone(), request));
                    connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
                }
                Err(_) => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
            }
        }
    }
}

async fn handle_request(
    registry: Arc<Registry>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let (status, body) = match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => {
            registry.handle_request(&head.method, head.uri.path(), head.uri.query().unwrap_or(""), &body.to_bytes())
        }
        Err(_) => ErrorCode::TooLarge
            .with_message(format!("The request body is truncated or exceeds {MAX_BODY_BYTES} bytes"))
            .into_response(),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    Ok(response)
}
