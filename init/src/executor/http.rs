//! One HTTP/1.1 request on a connection of its own, for the channel and for probes.

use std::sync::Arc;

use http_body_util::Empty;
use hyper::body::{Bytes, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ConfigBuilder, SupportedProtocolVersion, WantsVerifier};
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// A connection of any kind. Boxing it keeps one copy of hyper in the binary, not one for each kind.
pub type Connection = Box<dyn Stream>;

/// Sends `request` and returns when the response's head has come.
pub async fn send(connection: Connection, request: Request<()>) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
    let response = sender.send_request(request.map(|()| Empty::<Bytes>::new()));
    let mut response = std::pin::pin!(response);
    tokio::select! {
        response = &mut response => response,
        // The connection ends by handing over an upgraded stream or an error, which the response has.
        _ = connection.with_upgrades() => response.await,
    }
}

pub fn tls(
    versions: &[&'static SupportedProtocolVersion],
) -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(Arc::new(provider())).with_protocol_versions(versions)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and is the workspace's one provider"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
