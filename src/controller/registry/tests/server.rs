//! A registry or a token service on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// Answers by path with a status, which may have headers after it, and a body.
#[derive(Clone, Default)]
pub struct Server {
    pub port: u16,
    answers: Arc<Mutex<BTreeMap<String, (String, String)>>>,
    pub heads: Arc<Mutex<Vec<String>>>,
    /// If there is one, a request without the token `t` is sent there.
    pub realm: Arc<Mutex<Option<String>>>,
}

impl Server {
    pub fn start() -> Self {
        crate::network::tls::install_provider();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let shared = server.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let mut head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let length =
                    head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                head.push('\n');
                reader.take(length.unwrap_or(0)).read_to_string(&mut head).unwrap();
                let path = head.split([' ', '?']).nth(1).unwrap_or_default();
                let (status, body) = match &*shared.realm.lock().unwrap() {
                    Some(realm) if !head.contains("Bearer t") => (
                        format!("401 No\r\nWWW-Authenticate: Bearer realm=\"{realm}\",service=\"s\""),
                        String::new(),
                    ),
                    _ => shared
                        .answers
                        .lock()
                        .unwrap()
                        .get(path)
                        .cloned()
                        .unwrap_or(("418 No".into(), "private".into())),
                };
                shared.heads.lock().unwrap().push(head);
                let length = body.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                );
            }
        });
        server
    }

    /// Each with its body, since this was last called.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn answer(&self, path: &str, status: &str, body: impl ToString) {
        self.answers.lock().unwrap().insert(path.into(), (status.into(), body.to_string()));
    }

    /// Returns its digest.
    pub fn store(&self, kind: &str, content: &Value) -> String {
        let hash = ring::digest::digest(&ring::digest::SHA256, content.to_string().as_bytes());
        let digest = format!("sha256:{}", data_encoding::HEXLOWER.encode(hash.as_ref()));
        self.answer(&format!("/v2/app/{kind}/{digest}"), "200 OK", content);
        digest
    }

    /// Publishes `app:1`, whose entrypoint on each platform is that architecture's name. Returns its digest.
    pub fn publish(&self) -> String {
        let manifests = ["arm64", "s390x", "amd64"].map(|architecture| {
            let config = json!({"architecture": architecture, "config": {"Entrypoint": [architecture]}});
            let manifest = json!({"config": {"digest": self.store("blobs", &config)}});
            json!({"digest": self.store("manifests", &manifest), "platform": {"os": "linux", "architecture": architecture}})
        });
        let index = json!({"manifests": manifests});
        self.tag(&index)
    }

    /// Returns its digest.
    pub fn tag(&self, manifest: &Value) -> String {
        let digest = self.store("manifests", manifest);
        self.answer(TAG, &format!("200 OK\r\nDocker-Content-Digest: {digest}"), manifest);
        digest
    }
}

pub const TAG: &str = "/v2/app/manifests/1";
