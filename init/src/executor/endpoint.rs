//! What `--await` waits for and `--quit` calls: a port, a URL or a file.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use hyper::{Method, Uri, header};
use tokio::net::lookup_host;
use tokio::time::{Instant, sleep, timeout};

use super::{complain, probe, sys};

/// The limit on one connection and its answer.
const TRY_LIMIT: Duration = Duration::from_secs(2);
/// A wait that lasts this long is stated in the log.
const PATIENCE: Duration = Duration::from_secs(10);
/// A proxy may not be listening yet when a short command ends.
const QUIT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    File(PathBuf),
    /// With the scheme `tcp`, `http` or `https`, a host and a port.
    Url(Uri),
}

impl Endpoint {
    /// Reads `PORT`, `HOST:PORT`, a URL, or a path with a slash in it.
    pub fn parse(text: &str) -> Option<Self> {
        let url = match text.split_once("://") {
            Some(("file", path)) => return Some(Self::File(path.into())),
            Some(_) => text.into(),
            None if text.contains('/') => return Some(Self::File(text.into())),
            None => match text.rsplit_once(':').unwrap_or(("", text)) {
                ("", port) => format!("tcp://localhost:{port}"),
                _ => format!("tcp://{text}"),
            },
        };
        url.parse().ok().filter(|url| host_and_port(url).is_some()).map(Self::Url)
    }

    pub fn is_http(&self) -> bool {
        matches!(self, Self::Url(url) if url.scheme_str() != Some("tcp"))
    }

    /// Returns when the file exists, the port accepts a connection, or the URL answers with 200 to 399.
    pub async fn ready(&self) {
        if timeout(PATIENCE, self.until_it_answers(Method::GET)).await.is_err() {
            complain(format_args!("still waiting for {self}"));
            self.until_it_answers(Method::GET).await;
        }
        tracing::debug!("{self} is ready");
    }

    /// Sends a POST, as the proxies of Istio and Linkerd and Cloud SQL's expect.
    pub async fn quit(&self) {
        match timeout(QUIT_LIMIT, self.until_it_answers(Method::POST)).await {
            Ok(()) => tracing::debug!("called {self}"),
            Err(_) => complain(format_args!("{self} accepted no POST within {} s", QUIT_LIMIT.as_secs())),
        }
    }

    async fn until_it_answers(&self, method: Method) {
        let began = Instant::now();
        while !self.answers(&method).await {
            sleep(probe::pause(began)).await;
        }
    }

    async fn answers(&self, method: &Method) -> bool {
        let url = match self {
            Self::File(path) => return path.exists(),
            Self::Url(url) => url,
        };
        for address in resolve(url).await {
            if timeout(TRY_LIMIT, ask(url, address, method)).await == Ok(Some(true)) {
                return true;
            }
        }
        false
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Url(url) => url.fmt(formatter),
        }
    }
}

fn host_and_port(url: &Uri) -> Option<(&str, u16)> {
    let usual = match url.scheme_str()? {
        "http" => Some(80),
        "https" => Some(443),
        "tcp" => None,
        _ => return None,
    };
    let host = url.host().filter(|host| !host.is_empty())?;
    // A port that is not a number must not become the usual one, nor a password be dropped in silence.
    let port = if url.authority()? == host { usual } else { url.port_u16().filter(|port| *port != 0) };
    Some((
        host.trim_matches(['[', ']']),
        port.filter(|_| !url.authority().is_some_and(|it| it.as_str().contains('@')))?,
    ))
}

async fn resolve(url: &Uri) -> Vec<SocketAddr> {
    match host_and_port(url) {
        // An image need not have an /etc/hosts.
        Some(("localhost", port)) => {
            vec![([127, 0, 0, 1], port).into(), ([0, 0, 0, 0, 0, 0, 0, 1], port).into()]
        }
        Some(name) => {
            sys::use_built_in_resolver();
            lookup_host(name).await.into_iter().flatten().collect()
        }
        None => Vec::new(),
    }
}

async fn ask(url: &Uri, address: SocketAddr, method: &Method) -> Option<bool> {
    if url.scheme_str() == Some("tcp") {
        return Some(probe::connect(address).await.is_some());
    }
    let mut headers = vec![(header::HOST.to_string(), url.authority()?.to_string())];
    headers.extend((method == Method::POST).then(|| (header::CONTENT_LENGTH.to_string(), "0".into())));
    let mut request = probe::request(address, url.path_and_query()?.as_str(), &headers).ok()?;
    *request.method_mut() = method.clone();
    let name = host_and_port(url)?.0.to_owned().try_into().ok().filter(|_| url.scheme_str() == Some("https"));
    probe::is_answered(address, request, name).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_from_the_others() {
        for (text, shown) in [
            ("15000", "tcp://localhost:15000/"),
            (":15000", "tcp://localhost:15000/"),
            ("db:5432", "tcp://db:5432/"),
            ("[::1]:80", "tcp://[::1]:80/"),
            ("https://proxy/ready?deep", "https://proxy/ready?deep"),
            ("./ready", "./ready"),
            ("file:///run/ready", "/run/ready"),
        ] {
            assert_eq!(Endpoint::parse(text).map(|it| it.to_string()).as_deref(), Some(shown));
        }
        for text in
            ["", "ready", "0", "70000", "db:", "ftp://a:21", "tcp://db", "http://a:b/", "http://u:p@a:1/"]
        {
            assert_eq!(Endpoint::parse(text), None, "{text}");
        }
    }
}
