//! The plain HTTP port: `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::metrics::Metrics;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Health {
    /// A standby is ready too: it has all that it needs to take over.
    pub ready: AtomicBool,
    pub metrics: Arc<Mutex<Metrics>>,
}

pub async fn serve(listener: TcpListener, health: Arc<Health>) {
    loop {
        let (stream, health) = (accept(&listener).await, health.clone());
        let service =
            service_fn(move |request| std::future::ready(Ok::<_, Infallible>(answer(&request, &health))));
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
    }
}

/// The next connection. A lack of file descriptors is waited out.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn answer(request: &Request<Incoming>, health: &Health) -> Response<Full<Bytes>> {
    let (status, body) = match request.uri().path() {
        "/readyz" if !health.ready.load(Ordering::Relaxed) => {
            (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        "/metrics" => {
            let mut page = String::new();
            let metrics = health.metrics.lock().unwrap_or_else(PoisonError::into_inner);
            let written = metrics.write(&mut page, jiff::Timestamp::now());
            (written.map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK), page)
        }
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
