//! The servers of a test: programs that it starts, and small ones of its own that stand in for what those lack.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::harness::eventually;

pub type Identity = rcgen::CertifiedKey<rcgen::KeyPair>;

pub fn identity() -> Identity {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

/// It is killed when this is dropped.
pub struct Program {
    child: Child,
    pub address: String,
}

impl Program {
    /// `command` is given the port, which is below those that the kernel hands out by itself.
    pub fn start(command: impl FnOnce(u16) -> Command) -> Self {
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
        // Binding would not do as the check: a child that another test forks just then holds the listener
        // until it execs, and would be taken for the server.
        let port = ports.find(|port| TcpStream::connect(("127.0.0.1", *port)).is_err()).unwrap();
        let child = command(port).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let program = Self {
            child: child.expect("tests/stores/run installs it"),
            address: format!("127.0.0.1:{port}"),
        };
        eventually("the server listens", || TcpStream::connect(&program.address).is_ok());
        program
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The body of a successful answer, as a user's own tool gets it.
#[track_caller]
pub fn curl(arguments: &[&str]) -> String {
    let output = Command::new("curl")
        .args(["-sSk", "--fail-with-body", "--noproxy", "*"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "curl {arguments:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub target: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// Returns the whole answer of another server.
    pub fn relay(&self, address: &str) -> Vec<u8> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
        write!(stream, "{} {} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n", self.method, self.target)
            .unwrap();
        stream.write_all(&self.body).and_then(|()| stream.read_to_end(&mut answer)).unwrap();
        answer
    }

    fn read(stream: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let headers =
            lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.into(), value.into())));
        let word = |index| first.split(' ').nth(index).unwrap_or_default().to_owned();
        let mut request =
            Self { method: word(0), target: word(1), headers: headers.collect(), body: Vec::new() };
        reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_end(&mut request.body)?;
        Ok(request)
    }
}

/// `status` may have headers after it.
pub fn answer(status: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

/// Answers one request on each connection.
pub struct StandIn {
    pub address: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl StandIn {
    pub fn start(tls: Option<&Identity>, respond: impl Fn(&Request) -> Vec<u8> + Send + 'static) -> Self {
        let tls = tls.map(|identity| {
            let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
            let config = ServerConfig::builder_with_provider(podreeve::network::tls::provider());
            let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
            Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap())
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let seen = server.seen.clone();
        let respond = move |request: Request| {
            seen.lock().unwrap().push(request.clone());
            respond(&request)
        };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that does not trust the certificate hangs up.
                let _ = match &tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &respond)
                    }
                    None => serve(stream, &respond),
                };
            }
        });
        server
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}

fn serve(mut stream: impl Read + Write, respond: impl Fn(Request) -> Vec<u8>) -> io::Result<()> {
    let answer = respond(Request::read(&mut stream)?);
    stream.write_all(&answer).and_then(|()| stream.flush())
}
