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
use podreeve_protocol::{CHANNEL_PATH, CHANNEL_UPGRADE, Channel, Directive, LINE_LIMIT, Report, SERVER_NAME};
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
use super::mailbox::{Mailbox, Mailboxes, line};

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
pub async fn keep(channel: &Channel, mailboxes: &Mailboxes) -> Infallible {
    let Mailbox { report, heard } = &mailboxes.own;
    let mut pause = FIRST_PAUSE;
    loop {
        let mut longest = MAX_PAUSE;
        match connect(channel).await {
            Ok(connection) => {
                tracing::debug!("connected to the controller");
                let since = Instant::now();
                heard.send_modify(|heard| heard.failure = None);
                mailboxes.set_connected(true);
                exchange_messages(connection, mailboxes).await;
                mailboxes.set_connected(false);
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
async fn exchange_messages(connection: Connection, mailboxes: &Mailboxes) {
    let (reader, writer) = tokio::io::split(connection);
    let mut listen = pin!(listen(reader, mailboxes));
    tokio::select! {
        biased;
        _ = &mut listen => {}
        // A controller may give a directive and hang up. The write then fails, with the directive still unread.
        _ = tell(writer, mailboxes) => drop(timeout(MAX_PAUSE, listen).await),
    }
}

/// Writes the reports now, and each again whenever it changes.
async fn tell(mut writer: impl AsyncWrite + Unpin, mailboxes: &Mailboxes) -> io::Result<()> {
    let (mut own, mut item) = (mailboxes.own.report.subscribe(), mailboxes.item.report.subscribe());
    own.mark_changed();
    item.mark_changed();
    let mut is_first = true;
    loop {
        let mut lines = mailboxes.take_unsent();
        if let Some(running) = news(&mut item).filter(|report| report.attempt.is_some()) {
            lines.push(line(&running));
        }
        if let Some(report) = news(&mut own) {
            // The executor's first report and its record say that all items have been reported. Any other must
            // precede an item's record, since it may say that no further item is to be sent.
            lines.insert(if is_first || report.record.is_some() { lines.len() } else { 0 }, line(&report));
        }
        is_first = false;
        for line in lines {
            writer.write_all(&line).await?;
        }
        writer.flush().await?;
        tokio::select! {
            biased;
            _ = own.changed() => own.mark_changed(),
            _ = item.changed() => item.mark_changed(),
        }
    }
}

/// The report, if it has changed since it was last taken.
fn news(report: &mut watch::Receiver<Report>) -> Option<watch::Ref<'_, Report>> {
    Some(report.borrow_and_update()).filter(watch::Ref::has_changed)
}

/// Reads directives until the connection ends or a line is too long.
async fn listen(reader: impl AsyncRead + Unpin, mailboxes: &Mailboxes) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    loop {
        let mut line = Vec::new();
        (&mut reader).take(LINE_LIMIT as u64).read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        mailboxes.hear(serde_json::from_slice(&line).unwrap_or(Directive::Unknown));
    }
}
