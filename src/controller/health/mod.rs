//! The plain HTTP port: `/healthz`, `/readyz` and `/metrics`.

pub mod watches;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use self::watches::Outage;
use super::connection_limiter::ConnectionLimiter;
use super::metrics::Metrics;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Health {
    /// A standby is ready too: it has all that it needs to take over.
    pub ready: AtomicBool,
    pub workflows: Outage,
    pub pods: Outage,
    pub metrics: Arc<Metrics>,
}

pub async fn serve(listener: TcpListener, health: Arc<Health>) {
    let mut connection_limiter = ConnectionLimiter::new(listener, None);
    loop {
        let ((stream, permit), health) = (connection_limiter.accept().await, health.clone());
        let service =
            service_fn(move |request| std::future::ready(Ok::<_, Infallible>(answer(&request, &health))));
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, async move {
            permit.rate_limit().await;
            connection.await
        }));
    }
}

fn answer(request: &Request<Incoming>, health: &Health) -> Response<Full<Bytes>> {
    let (status, body) = match request.uri().path() {
        "/readyz" if !health.ready.load(Ordering::Relaxed) => {
            (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into())
        }
        "/readyz" if health.workflows.has_begun() || health.pods.has_begun() => {
            (StatusCode::SERVICE_UNAVAILABLE, "cannot watch workflows or pods\n".into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        "/metrics" => match health.metrics.page(jiff::Timestamp::now()) {
            Some(page) => (StatusCode::OK, page),
            None => (StatusCode::INTERNAL_SERVER_ERROR, "the metrics cannot be written\n".into()),
        },
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
