//! A connection to the leader's end of the channel, on which a test can say what no executor would.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use podreeve_protocol::{CHANNEL_PATH, CHANNEL_UPGRADE, SERVER_NAME};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use super::controller::{NAME, own};
use super::hub::on_hub;
use super::{PATIENCE, text};

/// Makes such connections, all from the control plane's address.
pub struct Caller {
    address: SocketAddr,
    tls: Arc<ClientConfig>,
}

pub struct Call(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Caller {
    pub fn new() -> Self {
        let slice = own("EndpointSlice").get(NAME);
        let address = SocketAddr::new(text(&slice["endpoints"][0]["addresses"][0]).parse().unwrap(), 8443);
        let authority = BASE64_STANDARD.decode(text(&own("Secret").get("podreeve-ca")["data"]["ca.crt"]));
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&authority.unwrap()).unwrap()).unwrap();
        let tls =
            ClientConfig::builder_with_provider(super::crypto().into()).with_safe_default_protocol_versions();
        Self { address, tls: tls.unwrap().with_root_certificates(roots).with_no_client_auth().into() }
    }

    /// Connects, and says nothing.
    pub fn dial(&self) -> TcpStream {
        let stream = on_hub(|| TcpStream::connect(self.address).unwrap());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Asks to be let in. The error is the status, or `None` if the controller hung up without one.
    pub fn call(&self, token: Option<&str>) -> Result<Call, Option<u16>> {
        let tls = ClientConnection::new(self.tls.clone(), SERVER_NAME.try_into().unwrap()).unwrap();
        let mut call = Call(BufReader::new(StreamOwned::new(tls, self.dial())));
        let login = token.map(|token| format!("authorization: Bearer {token}\r\n")).unwrap_or_default();
        let upgrade = format!("connection: upgrade\r\nupgrade: {CHANNEL_UPGRADE}\r\n");
        // A refusal can come before all of it is written.
        _ = call
            .write(&format!("GET {CHANNEL_PATH} HTTP/1.1\r\nhost: {SERVER_NAME}\r\n{login}{upgrade}\r\n"));
        let head: Vec<_> = std::iter::from_fn(|| call.line()).take_while(|line| !line.is_empty()).collect();
        match head.first().map(|status| status[9..12].parse().unwrap()) {
            Some(101) => Ok(call),
            refusal => Err(refusal),
        }
    }
}

impl Call {
    pub fn write(&mut self, text: &str) -> io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())?;
        self.0.get_mut().flush()
    }

    pub fn report(&mut self, report: Value) {
        self.write(&format!("{report}\n")).unwrap();
    }

    /// `None` once the controller has hung up.
    #[track_caller]
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => panic!("the controller says nothing"),
            Ok(0) | Err(_) => None,
            Ok(_) => Some(line.trim_end().to_owned()),
        }
    }
}
