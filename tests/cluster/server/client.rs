//! One user's requests to one server. In a path, `{ns}` stands for the user's namespace.

use std::collections::BTreeMap;

use reqwest::header::HeaderMap;

use super::ARGO;
use crate::harness::*;

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub namespace: String,
    /// The only certificate that is trusted, as PEM. With `None`, any is.
    pub trusted: Option<String>,
    headers: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

/// An answer that is read while it arrives.
pub struct Stream {
    pub response: reqwest::Response,
    unread: Vec<u8>,
}

impl Client {
    pub fn new(url: &str, namespace: &str) -> Self {
        Self { url: url.into(), namespace: namespace.into(), trusted: None, headers: BTreeMap::new() }
    }

    /// `name` is in lower case.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.into(), value.into());
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// `Bearer TOKEN`.
    pub fn credential(&self) -> &str {
        &self.headers["authorization"]
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "")
    }

    /// `body` is text, or JSON.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl ToString) -> Answer {
        let response = self.request(method, path, body.to_string()).unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = String::from_utf8_lossy(&RUNTIME.block_on(response.bytes()).unwrap()).into_owned();
        Answer { status, headers, body }
    }

    /// Returns once the headers have come.
    #[track_caller]
    pub fn stream(&self, path: &str) -> Stream {
        Stream { response: self.request("GET", path, String::new()).unwrap(), unread: Vec::new() }
    }

    pub fn request(&self, method: &str, path: &str, body: String) -> reqwest::Result<reqwest::Response> {
        let _ = crypto().install_default();
        let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let client = match &self.trusted {
            Some(pem) => client.tls_certs_only([reqwest::Certificate::from_pem(pem.as_bytes())?]),
            None => client.tls_danger_accept_invalid_certs(true),
        };
        let url = format!("{}{}", self.url, path.replace("{ns}", &self.namespace));
        let request = client.timeout(PATIENCE).build()?.request(method.parse().unwrap(), url).body(body);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        RUNTIME.block_on(async { request.send().await })
    }

    /// Runs a program with the variables by which `argo` finds this server, and with no kubeconfig.
    pub fn run(&self, words: &[&str]) -> Ran {
        let (scheme, address) = self.url.split_once("://").unwrap();
        let variables = [
            format!("ARGO_SERVER={address}"),
            format!("ARGO_SECURE={}", scheme == "https"),
            format!("ARGO_TOKEN={}", self.credential()),
            format!("ARGO_NAMESPACE={}", self.namespace),
        ];
        let start = ["timeout", "240", "env", "KUBECONFIG=/dev/null", "ARGO_INSECURE_SKIP_VERIFY=true"];
        tool(&[&start, &variables.each_ref().map(String::as_str)[..], words].concat())
    }

    /// Only the stock server speaks gRPC.
    pub fn argo_by_grpc(&self, words: &[&str]) -> Ran {
        self.run(&[&[ARGO], words].concat())
    }

    pub fn argo(&self, words: &[&str]) -> Ran {
        self.run(&[&["ARGO_HTTP1=true", ARGO], words].concat())
    }
}

impl Answer {
    /// The body of an answer that must have this status.
    #[track_caller]
    pub fn has_status(self, status: u16) -> String {
        assert_eq!(self.status, status, "{:.2000}", self.body);
        self.body
    }

    /// The body of an answer that must be a success.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.has_status(200)).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Stream {
    /// The next line that is not empty or a keep-alive, or `None` at the end.
    pub fn line(&mut self) -> Option<String> {
        loop {
            let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') else {
                match RUNTIME.block_on(self.response.chunk()).unwrap() {
                    Some(chunk) => self.unread.extend(chunk),
                    None if self.unread.is_empty() => return None,
                    // Argo's last message has no line end.
                    None => self.unread.push(b'\n'),
                }
                continue;
            };
            let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
            if !matches!(line.trim_end(), "" | ":") {
                return Some(line.trim_end().into());
            }
        }
    }

    /// The next line, as JSON.
    #[track_caller]
    pub fn message(&mut self) -> Value {
        serde_json::from_str(&self.line().expect("the stream has ended")).unwrap()
    }
}
