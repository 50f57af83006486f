//! Waits for things to answer: the command to its readiness probe, and the addresses that it needs.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use hyper::{Request, header};
use podreeve_protocol::{Channel, Check, Probe};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;

use super::children::Children;
use super::http::{self, Connection};

/// The kubelet's time limit for a probe that states none.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// A readiness probe that has been checked and is ready to run.
pub struct Readiness {
    target: Target,
    initial_delay: Duration,
    limit: Duration,
}

enum Target {
    Exec(Vec<String>),
    Tcp(SocketAddr),
    Http { address: SocketAddr, request: Box<Request<()>>, tls: bool },
}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("the readiness probe's host {0:?} is not an IP address, and the executor resolves no names")]
    Host(String),
    #[error("the readiness probe's path or headers are not valid: {0}")]
    Request(#[from] hyper::http::Error),
    #[error("the readiness probe's command is empty")]
    NoCommand,
}

impl Readiness {
    pub fn new(probe: &Probe, channel: Option<&Channel>) -> Result<Self, ProbeError> {
        let address = |host: &Option<String>, port: u16| {
            let ip = match host.as_deref() {
                None | Some("") => own_address(channel),
                Some("localhost") => Ipv4Addr::LOCALHOST.into(),
                Some(host) => host.parse().map_err(|_| ProbeError::Host(host.into()))?,
            };
            Ok::<_, ProbeError>(SocketAddr::new(ip, port))
        };
        let target = match &probe.check {
            Check::Exec { command } if command.is_empty() => return Err(ProbeError::NoCommand),
            Check::Exec { command } => Target::Exec(command.clone()),
            Check::Tcp { host, port } => Target::Tcp(address(host, *port)?),
            Check::Http { host, port, path, tls, headers } => {
                let address = address(host, *port)?;
                Target::Http { address, request: request(address, path, headers)?.into(), tls: *tls }
            }
        };
        let limit = Some(Duration::from_millis(probe.timeout_millis)).filter(|limit| !limit.is_zero());
        let initial_delay = Duration::from_millis(probe.initial_delay_millis);
        Ok(Self { target, initial_delay, limit: limit.unwrap_or(DEFAULT_TIMEOUT) })
    }

    /// Returns when the probe first passes.
    pub async fn passed(&self, children: &Children) {
        sleep(self.initial_delay).await;
        let began = Instant::now();
        while timeout(self.limit, self.passes(children)).await != Ok(Some(true)) {
            sleep(pause(began)).await;
        }
    }

    async fn passes(&self, children: &Children) -> Option<bool> {
        match &self.target {
            Target::Exec(command) => {
                let nowhere = File::options().read(true).write(true).open("/dev/null").ok()?;
                Some(children.spawn(command, [Some(nowhere.as_fd()); 3]).ok()?.ended().await? == 0)
            }
            Target::Tcp(address) => Some(connect(*address).await.is_some()),
            Target::Http { address, request, tls } => {
                is_answered(*address, Request::clone(request), tls.then(|| address.ip().into())).await
            }
        }
    }
}

/// Whether the status is 200 to 399. With a `name` to ask for, the request goes over TLS.
pub async fn is_answered(
    address: SocketAddr,
    request: Request<()>,
    name: Option<ServerName<'static>>,
) -> Option<bool> {
    let stream = connect(address).await?;
    let connection: Connection = match name {
        Some(name) => secure(stream, name).await?,
        None => Box::new(stream),
    };
    let status = http::send(connection, request).await.ok()?.status();
    Some(status.is_success() || status.is_redirection())
}

/// Waits up to `limit` for each of `addresses` to accept a connection, and returns the first that did not.
pub async fn first_unreachable(addresses: &[SocketAddr], limit: Duration) -> Option<SocketAddr> {
    let began = Instant::now();
    for address in addresses {
        // A node that has not programmed a Service yet may drop the packet, which the kernel would
        // send again only after a second. So attempts are short at first.
        while !matches!(timeout(pause(began) * 4, connect(*address)).await, Ok(Some(_))) {
            if began.elapsed() >= limit {
                return Some(*address);
            }
            sleep(pause(began)).await;
        }
    }
    None
}

/// A quarter of the time waited so far, so that polling adds little to any wait, short or long.
pub fn pause(began: Instant) -> Duration {
    (began.elapsed() / 4).clamp(Duration::from_millis(10), MAX_PAUSE)
}

pub async fn connect(address: SocketAddr) -> Option<TcpStream> {
    let stream = TcpStream::connect(address).await.ok()?;
    // Trying a local port again and again can end in a socket that is connected to itself.
    (stream.local_addr().ok()? != address).then_some(stream)
}

/// The pod's address is the one from which it would reach the controller. Asking sends no packet.
fn own_address(channel: Option<&Channel>) -> IpAddr {
    let towards = |address: &SocketAddr| {
        let any: IpAddr =
            if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(address)?;
        socket.local_addr()
    };
    let own = match channel {
        Some(Channel::Https { address, .. }) => towards(address).ok(),
        Some(Channel::Socket { .. }) | None => None,
    };
    own.map_or(Ipv4Addr::LOCALHOST.into(), |own| own.ip())
}

pub fn request(
    address: SocketAddr,
    path: &str,
    headers: &[(String, String)],
) -> hyper::http::Result<Request<()>> {
    let mut request =
        Request::get(format!("/{}", path.strip_prefix('/').unwrap_or(path).replace(' ', "%20")));
    for (name, value) in headers {
        request = request.header(name, value);
    }
    // Servers pick probes out of their logs and access rules by the kubelet's name for itself.
    let usual = [
        (header::HOST, &*address.to_string()),
        (header::USER_AGENT, "kube-probe/podreeve"),
        (header::ACCEPT, "*/*"),
        (header::CONNECTION, "close"),
    ];
    for (name, value) in usual {
        if !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name.as_str())) {
            request = request.header(name, value);
        }
    }
    request.body(())
}

async fn secure(stream: TcpStream, name: ServerName<'static>) -> Option<Connection> {
    let config = http::tls(rustls::ALL_VERSIONS).ok()?.dangerous();
    let config = config.with_custom_certificate_verifier(Arc::new(AnyServer)).with_no_client_auth();
    Some(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await.ok()?))
}

/// Like the kubelet, a probe asks whether the server answers, not who it is.
#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        http::provider().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn the_wait_for_an_address_is_bounded_and_names_it() {
        let open = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (open, closed) = (open.local_addr().unwrap(), closed.local_addr().unwrap());
        assert_eq!(first_unreachable(&[open], Duration::from_secs(60)).await, None);
        assert_eq!(first_unreachable(&[closed, open], Duration::from_millis(50)).await, Some(closed));
    }
}
