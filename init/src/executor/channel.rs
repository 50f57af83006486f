//! Keeps the controller told of the current report, and listens for its directives.
//!
//! Nothing here can fail the step, and only `--verbose` logs anything: a channel that is down is tried again.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use podreeve_protocol::{
    CHANNEL_PATH, CHANNEL_UPGRADE, Channel, Directive, Hold, LINE_LIMIT, Point, Report, SERVER_NAME,
};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::http::{self, Connection};

/// Time for the kernel to send its SYN twice. After that, a new connection may find a new leader.
const CONNECT_LIMIT: Duration = Duration::from_millis(1500);
/// The controller has to ask the API server about the token, and may have many to ask about.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// A controller that has turned the token down will not soon change its mind.
const MAX_PAUSE_IF_DENIED: Duration = Duration::from_secs(5);
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const DEAD_AFTER: Duration = Duration::from_secs(15);

/// What the controller has said. A directive, once heard, stands until another of its kind replaces it.
#[derive(Default)]
pub struct Directives {
    pub terminate: bool,
    pub hold: Hold,
    pub released: Option<Point>,
    pub received: bool,
    pub stored: bool,
    /// Why the last attempt to connect failed, if there was a record for it to carry.
    pub failure: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum ConnectError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("no answer in time")]
    Timeout(#[from] Elapsed),
    #[error("the certificate authority is unusable: {0}")]
    Authority(#[from] rustls::Error),
    #[error("cannot read the token {0:?}: {1}")]
    Token(PathBuf, io::Error),
    #[error("the token cannot be sent: {0}")]
    Request(#[from] hyper::http::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error("the controller answered {0}")]
    Status(StatusCode),
}

/// Runs for as long as the executor does.
pub async fn keep(
    channel: &Channel,
    report: &watch::Sender<Report>,
    heard: &watch::Sender<Directives>,
) -> Infallible {
    let mut pause = FIRST_PAUSE;
    loop {
        let mut longest = MAX_PAUSE;
        match connect(channel).await {
            Ok(connection) => {
                tracing::debug!("connected to the controller");
                let since = Instant::now();
                heard.send_modify(|heard| heard.failure = None);
                exchange_messages(connection, report, heard).await;
                // The backoff starts over only after a connection that lasted, since a peer may accept and hang up at once.
                if since.elapsed() > MAX_PAUSE {
                    pause = FIRST_PAUSE;
                }
            }
            Err(error) => {
                tracing::debug!("cannot connect to the controller: {error}");
                if let ConnectError::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) = error {
                    longest = MAX_PAUSE_IF_DENIED;
                }
                if report.borrow().record.is_some() {
                    heard.send_modify(|heard| heard.failure = Some(error.to_string()));
                }
            }
        }

        // A new record is worth an attempt at once: the container is only waiting to hand it over.
        let had_record = report.borrow().record.is_some();
        let mut report = report.subscribe();
        let new_record = report.wait_for(|report| report.record.is_some() && !had_record);
        drop(timeout(jitter(pause.min(longest)), new_record).await);
        pause = (pause * 2).min(longest);
    }
}

/// Between half of `pause` and all of it, so that a new leader is not met by every executor at once.
fn jitter(pause: Duration) -> Duration {
    pause / 512 * (256 + u32::from(RandomState::new().hash_one(pause) as u8))
}

async fn connect(channel: &Channel) -> Result<Connection, ConnectError> {
    match channel {
        Channel::Socket { path } => Ok(Box::new(UnixStream::connect(path).await?)),
        Channel::Https { address, authority, token } => {
            let stream = timeout(CONNECT_LIMIT, dial(*address)).await??;
            timeout(HANDSHAKE_LIMIT, upgrade(stream, authority, token)).await?
        }
    }
}

/// The kernel watches the connection, so a dead peer is noticed without the executor ever waking.
async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    // Sandboxed kernels may lack these options. The channel is still worth having there.
    let _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEP_ALIVE).with_interval(KEEP_ALIVE));
    let _ = socket.set_tcp_user_timeout(Some(DEAD_AFTER));
    Ok(stream)
}

async fn upgrade(stream: TcpStream, authority: &str, token: &Path) -> Result<Connection, ConnectError> {
    let token = fs::read_to_string(token).map_err(|error| ConnectError::Token(token.into(), error))?;
    let request = Request::get(CHANNEL_PATH)
        .header(header::HOST, SERVER_NAME)
        .header(header::AUTHORIZATION, format!("Bearer {}", token.trim()))
        .header(header::CONNECTION, "upgrade")
        .header(header::UPGRADE, CHANNEL_UPGRADE)
        .body(())?;

    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(authority.as_bytes()).flatten() {
        roots.add(certificate)?;
    }
    let config = http::tls(&[&rustls::version::TLS13])?.with_root_certificates(roots).with_no_client_auth();
    let name = ServerName::try_from(SERVER_NAME).map_err(io::Error::other)?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await?;

    let response = http::send(Box::new(stream), request).await?;
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?))),
        status => Err(ConnectError::Status(status)),
    }
}

/// Returns when the connection has ended.
async fn exchange_messages(
    connection: Connection,
    report: &watch::Sender<Report>,
    heard: &watch::Sender<Directives>,
) {
    let (reader, writer) = tokio::io::split(connection);
    let mut listen = pin!(listen(reader, report, heard));
    tokio::select! {
        biased;
        _ = &mut listen => {}
        // A controller may give a directive and hang up. The write then fails, with the directive still unread.
        _ = tell(writer, report.subscribe()) => drop(timeout(MAX_PAUSE, listen).await),
    }
}

/// Writes the report now, and again whenever it changes.
async fn tell(mut writer: impl AsyncWrite + Unpin, mut report: watch::Receiver<Report>) -> io::Result<()> {
    loop {
        let mut line = serde_json::to_vec(&*report.borrow_and_update())?;
        line.push(b'\n');
        writer.write_all(&line).await?;
        writer.flush().await?;
        report.changed().await.map_err(io::Error::other)?;
    }
}

/// Reads directives until the connection ends or a line is too long.
async fn listen(
    reader: impl AsyncRead + Unpin,
    report: &watch::Sender<Report>,
    heard: &watch::Sender<Directives>,
) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    loop {
        let mut line = Vec::new();
        (&mut reader).take(LINE_LIMIT as u64).read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        let directive = serde_json::from_slice(&line).unwrap_or(Directive::Unknown);
        tracing::debug!("received the directive {directive:?}");
        match directive {
            Directive::Terminate => {
                heard.send_modify(|heard| heard.terminate = true);
                report.send_if_modified(|report| !std::mem::replace(&mut report.stopping, true));
            }
            Directive::Hold(hold) => {
                heard.send_modify(|heard| heard.hold = hold);
                report.send_if_modified(|report| std::mem::replace(&mut report.hold, hold) != hold);
            }
            Directive::Release { point } => heard.send_modify(|heard| heard.released = Some(point)),
            Directive::Received => heard.send_modify(|heard| heard.received = true),
            Directive::Stored => heard.send_modify(|heard| heard.stored = true),
            Directive::Start(_) | Directive::Item { .. } | Directive::Unknown => {}
        }
    }
}
