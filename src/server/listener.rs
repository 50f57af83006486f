//! Accepts connections, and bounds what a slow or silent client can hold.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tower::ServiceExt;

use super::{Error, Server};

/// More wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 4096;
/// For the TLS handshake, and for each request's headers. It also ends a connection that is idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// A request's line and headers, which is also the most that is buffered for a client that reads slowly.
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// A client that takes nothing of a response for this long is dropped.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// With the address that it got, since port 0 means any.
pub async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).map_err(|error| Error::Listen(address, error))
}

/// Never returns.
pub async fn serve<T>(listener: TcpListener, routes: Router, server: Server) -> T {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let slot = slots.clone().acquire_owned().await;
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (routes, server) = (routes.clone(), server.clone());
        tokio::spawn(async move {
            if let Err(error) = connection(socket, routes, &server).await {
                tracing::debug!(%error, "a connection has failed");
            }
            drop(slot);
        });
    }
}

async fn connection(socket: TcpStream, routes: Router, server: &Server) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(SEND_TIMEOUT))?;
    #[cfg(target_os = "linux")]
    SockRef::from(&socket).set_tcp_user_timeout(Some(SEND_TIMEOUT))?;
    let tls = server.settings().certificate.as_ref().map(|certificate| certificate.acceptor.clone());
    match tls {
        Some(tls) => http(tokio::time::timeout(HEADER_TIMEOUT, tls.accept(socket)).await??, routes).await,
        None => http(socket, routes).await,
    }
}

async fn http(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> io::Result<()> {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let service = service_fn(move |request| routes.clone().oneshot(request));
    builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
