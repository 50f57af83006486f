//! The other end of the channel, on a Unix socket or on TLS over loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use podreeve_protocol::{CHANNEL_UPGRADE, Channel, Directive, LINE_LIMIT, Record, Report, Start};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};

use crate::pod::{PATIENCE, Pod, wait_for};

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// One accepted connection.
pub struct Peer(BufReader<Box<dyn Stream>>);

impl Peer {
    /// An HTTP request's head, or `None` if the client hung up instead.
    pub fn head(&mut self) -> Option<String> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.0.read_line(&mut head).ok().filter(|length| *length > 0)?;
        }
        Some(head)
    }

    pub fn say(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self.0.get_mut().flush().unwrap();
    }

    pub fn upgrade(mut self) -> Self {
        self.head().expect("a request");
        self.say(&switching());
        self
    }

    pub fn direct(&mut self, directive: Directive) {
        self.say(&line(directive));
    }

    #[track_caller]
    pub fn report_where(&mut self, wanted: impl Fn(&Report) -> bool) -> Report {
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).expect("a report");
            assert!((1..=LINE_LIMIT).contains(&line.len()), "a line of {} bytes", line.len());
            let report = serde_json::from_str(&line).unwrap();
            if wanted(&report) {
                return report;
            }
        }
    }

    #[track_caller]
    pub fn record(&mut self) -> Record {
        self.report_where(|report| report.record.is_some()).record.unwrap()
    }

    pub fn start(&mut self, start: Start) {
        self.direct(Directive::Start(start.into()));
    }

    #[track_caller]
    pub fn item_record(&mut self, attempt: &str) -> Record {
        let is_wanted =
            |report: &Report| report.attempt.as_deref() == Some(attempt) && report.record.is_some();
        self.report_where(is_wanted).record.unwrap()
    }

    /// Runs one item of a reused container.
    #[track_caller]
    pub fn run(&mut self, start: Start) -> Record {
        let attempt = start.attempt.clone();
        self.start(start);
        self.item_record(&attempt)
    }
}

/// A start that runs `script` in a shell, as it is written.
pub fn start(attempt: &str, script: &str) -> Start {
    let command = vec!["sh".into(), "-c".into(), script.replace('$', "$$")];
    Start { attempt: attempt.into(), name: format!("step {attempt}"), command, ..Start::default() }
}

pub fn item(attempt: &str, directive: Directive) -> Directive {
    Directive::Item { attempt: attempt.into(), item: directive.into() }
}

pub fn switching() -> String {
    format!("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: {CHANNEL_UPGRADE}\r\n\r\n")
}

pub fn line(directive: Directive) -> String {
    serde_json::to_string(&directive).unwrap() + "\n"
}

pub struct Socket {
    listener: UnixListener,
    pub channel: Option<Channel>,
}

impl Socket {
    pub fn new(pod: &Pod) -> Self {
        Self::named(pod, "socket")
    }

    pub fn named(pod: &Pod, name: &str) -> Self {
        let path = pod.path(name);
        let listener = UnixListener::bind(&path).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { listener, channel: Some(Channel::Socket { path }) }
    }

    #[track_caller]
    pub fn accept(&self) -> Peer {
        let (stream, _) = wait_for("a connection", || self.listener.accept().ok());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Peer(BufReader::new(Box::new(stream)))
    }

    /// A connection on which a warm container has said that it is waiting.
    #[track_caller]
    pub fn accept_waiting(&self) -> Peer {
        let mut peer = self.accept();
        peer.report_where(|report| report.waiting);
        peer
    }
}

/// A server on loopback, with a certificate authority of its own.
pub struct Server {
    pub listener: TcpListener,
    pub tls: Option<Arc<ServerConfig>>,
    pub authority: String,
}

impl Server {
    pub fn plain() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { listener, tls: None, authority: String::new() }
    }

    pub fn tls(name: &str, version: &'static SupportedProtocolVersion) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([name.to_string()]).unwrap().signed_by(&key, &authority).unwrap();
        #[allow(deprecated, reason = "ring is the workspace's one provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            );
        Self { tls: Some(Arc::new(config.unwrap())), authority: authority.pem(), ..Self::plain() }
    }

    pub fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    /// A channel to this server, whose token is in the pod's file `token`.
    pub fn channel(&self, pod: &Pod) -> Option<Channel> {
        pod.write("token", "first\n");
        let address = self.listener.local_addr().unwrap();
        Some(Channel::Https { address, authority: self.authority.clone(), token: pod.path("token") })
    }

    #[track_caller]
    pub fn accept(&self) -> Peer {
        let stream: TcpStream = wait_for("a connection", || self.listener.accept().ok()).0;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Peer(BufReader::new(match &self.tls {
            Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream)),
            None => Box::new(stream),
        }))
    }
}
