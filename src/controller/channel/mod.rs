//! The controller's end of the channel: accepts executors' connections, and finds each one's pod from its token.
//!
//! Whatever runs in a pod can connect with that pod's token, so all that comes in is bounded.

mod ca_store;
mod certificates;
pub mod service;
mod session;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONNECTION, HeaderValue, UPGRADE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use podreeve_protocol::{AUDIENCE, CHANNEL_PATH, CHANNEL_UPGRADE};
use serde_json::json;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub use self::ca_store::CaStore;
pub use self::certificates::CaError;
use self::session::{ConnectionCounts, Session};
use super::api::Api;
use super::connection_limiter::{ConnectionLimiter, ConnectionPermit};
use super::metrics::Metrics;
use super::workflows::dispatcher::Route;
use crate::kubernetes::kinds;

/// The time limit for TLS, the HTTP upgrade and the token review together.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The most bytes of a request's head; a token has about a thousand.
const HEAD_LIMIT: usize = 16 * 1024;
/// The reconciler takes an open connection as proof that its pod is alive, so TCP keep-alive must close a dead one.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(10))
    .with_interval(Duration::from_secs(2))
    .with_retries(3);

struct Authenticator {
    tls: watch::Receiver<TlsAcceptor>,
    api: Api,
    routes: mpsc::Sender<Route>,
    connection_counts: ConnectionCounts,
    metrics: Arc<Metrics>,
}

pub async fn serve(
    listener: TcpListener,
    tls: watch::Receiver<TlsAcceptor>,
    api: Api,
    routes: mpsc::Sender<Route>,
    metrics: Arc<Metrics>,
) {
    let mut connection_limiter =
        ConnectionLimiter::new(listener, Some(metrics.refusals.with_label_values(&["closed"])));
    // Token reviews have a queue of their own, so that a flood of them delays no workflow's writes.
    let authenticator = Arc::new(Authenticator {
        tls,
        api: api.with_own_queue(),
        routes,
        connection_counts: ConnectionCounts::default(),
        metrics,
    });
    loop {
        let ((stream, permit), authenticator) = (connection_limiter.accept().await, authenticator.clone());
        tokio::spawn(async move {
            // Boxed, so that the handshake's memory is freed while the session lasts.
            let accepted =
                tokio::time::timeout(HANDSHAKE_TIMEOUT, Box::pin(authenticator.handshake(stream, permit)))
                    .await;
            if let Ok(Some((session, stream))) = accepted {
                authenticator.metrics.executors.inc();
                session.run(stream).await;
                authenticator.metrics.executors.dec();
            }
        });
    }
}

impl Authenticator {
    /// Drops the permit on return. From then on the connection counts against its pod's limit, and not its address's.
    async fn handshake(
        &self,
        stream: TcpStream,
        permit: ConnectionPermit,
    ) -> Option<(Session, TlsStream<TcpStream>)> {
        permit.rate_limit().await;
        stream.set_nodelay(true).ok()?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE).ok()?;
        // The kernel sends no keep-alive probes while data is unacknowledged, so that needs a limit of its own.
        #[cfg(target_os = "linux")]
        SockRef::from(&stream).set_tcp_user_timeout(Some(Duration::from_secs(16))).ok()?;
        let tls = self.tls.borrow().clone();
        let stream = tls.accept(stream).await.ok()?;
        let admitted = Mutex::new(None);
        let service = service_fn(|request| async {
            let mut response = Response::new(Empty::<Bytes>::new());
            match self.authenticate(&request).await {
                Ok(session) => {
                    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
                    response.headers_mut().insert(UPGRADE, HeaderValue::from_static(CHANNEL_UPGRADE));
                    if let Ok(mut admitted) = admitted.lock() {
                        *admitted = Some((session, hyper::upgrade::on(request)));
                    }
                }
                Err(status) => {
                    self.metrics.refusals.with_label_values(&[status.as_str()]).inc();
                    *response.status_mut() = status;
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
            }
            Ok::<_, Infallible>(response)
        });
        http1::Builder::new()
            .max_buf_size(HEAD_LIMIT)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
            .ok()?;
        let (mut session, upgrade) = admitted.into_inner().ok()??;
        let parts = upgrade.await.ok()?.downcast::<TokioIo<TlsStream<TcpStream>>>().ok()?;
        session.unread = parts.read_buf.to_vec();
        Some((session, parts.io.into_inner()))
    }

    async fn authenticate(&self, request: &Request<Incoming>) -> Result<Session, StatusCode> {
        let header = |name| request.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        if request.method() != Method::GET || request.uri().path() != CHANNEL_PATH {
            return Err(StatusCode::NOT_FOUND);
        }
        let token = header(AUTHORIZATION)
            .and_then(|value| value.strip_prefix("Bearer "))
            .ok_or(StatusCode::UNAUTHORIZED)?;
        let pod_uid = self.review_token(token).await?;
        if header(UPGRADE) != Some(CHANNEL_UPGRADE) {
            return Err(StatusCode::UPGRADE_REQUIRED);
        }
        let (reply, route) = oneshot::channel();
        self.routes.send((pod_uid, reply)).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        let (mailbox, pod) = route.await.map_err(|_| StatusCode::FORBIDDEN)?;
        Session::new(mailbox, &pod, &self.connection_counts).ok_or(StatusCode::TOO_MANY_REQUESTS)
    }

    /// The UID of the pod that a token is bound to.
    async fn review_token(&self, token: &str) -> Result<String, StatusCode> {
        let token_review = json!({"spec": {"token": token, "audiences": [AUDIENCE]}});
        let token_review =
            self.api.of(kinds::TOKEN_REVIEWS, "").create(&token_review).await.map_err(|failure| {
                tracing::warn!(%failure, "cannot review an executor's token");
                StatusCode::SERVICE_UNAVAILABLE
            })?;
        let status = &token_review["status"];
        let valid = status["authenticated"] == true && status["audiences"] == json!([AUDIENCE]);
        let pod_uid = status["user"]["extra"]["authentication.kubernetes.io/pod-uid"][0].as_str();
        pod_uid.filter(|_| valid).map(str::to_owned).ok_or(StatusCode::UNAUTHORIZED)
    }
}
