//! The transport: sends a request once, within a time limit, and reads the response.

use std::time::Duration;

use futures::AsyncBufRead;
use http_body_util::BodyExt;
use hyper::header::{RETRY_AFTER, WARNING};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::client::{Body, ClientBuilder};
use serde_json::Value;
use tower::util::MapResponseLayer;

use super::{Error, Request, Status, json_depth};

/// For the controller and for commands, which must soon notice a server that is gone. A step keeps kube's 30 s.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A little longer than the API server's own limit on a request.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(65);

#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    timeout: Duration,
    on_warning: fn(&str),
}

/// What to do with a response that is nested too deep for `serde_json`.
#[derive(Clone, Copy)]
pub enum DeepJson {
    /// Replace the deepest levels with `null`, so that one object cannot make a whole list unreadable.
    Truncate,
    /// Fail the request, for a caller that passes objects on and must not alter them.
    Reject,
}

impl From<kube::Client> for Client {
    fn from(kube: kube::Client) -> Self {
        Self { kube, timeout: DEFAULT_TIMEOUT, on_warning: |_| {} }
    }
}

impl Client {
    /// Opens no connection yet.
    pub fn new(mut config: kube::Config, deep_json: DeepJson) -> kube::Result<Self> {
        // kube would send a create again after a 504, which could start a workflow or a step twice.
        config.default_retry = false;
        let builder = ClientBuilder::try_from(config)?;
        Ok(Self::from(match deep_json {
            DeepJson::Truncate => builder.with_layer(&MapResponseLayer::new(json_depth::truncate)).build(),
            DeepJson::Reject => builder.build(),
        }))
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Calls `on_warning` with each `Warning` header, by which the server reports a deprecated or unknown field.
    pub fn with_warnings(self, on_warning: fn(&str)) -> Self {
        Self { on_warning, ..self }
    }

    /// For what needs kube's own machinery, such as its watcher or `exec`.
    pub fn kube(&self) -> &kube::Client {
        &self.kube
    }

    pub async fn send(&self, request: Request) -> Result<Value, Error> {
        let body =
            self.timed(async { Ok(self.exchange(request).await?.collect().await?.to_bytes()) }).await?;
        serde_json::from_slice(&body).map_err(Error::NotJson)
    }

    /// Returns the body as a stream. The time limit covers only the wait for the response's headers.
    pub(super) async fn open(&self, request: Request) -> Result<Body, Error> {
        self.timed(self.exchange(request)).await
    }

    /// The time limit covers only the wait for the response's headers.
    pub async fn log_stream(
        &self,
        namespace: &str,
        pod: &str,
        options: &LogParams,
    ) -> Result<impl AsyncBufRead + use<>, Error> {
        let pods = kube::Api::<Pod>::namespaced(self.kube.clone(), namespace);
        self.timed(async { Ok(pods.log_stream(pod, options).await?) }).await
    }

    /// Returns the response whatever its status. The time limit covers only the wait for its headers.
    pub async fn send_raw(&self, request: hyper::Request<Body>) -> Result<hyper::Response<Body>, Error> {
        self.timed(async { Ok(self.kube.send(request).await?) }).await
    }

    async fn exchange(&self, request: Request) -> Result<Body, Error> {
        let (head, body) = self.kube.send(request.into_http()?).await?.into_parts();
        let values = |name| head.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        values(WARNING).for_each(|warning| (self.on_warning)(warning.trim_start_matches("299 - ")));
        if head.status.is_success() {
            return Ok(body);
        }
        let retry_after = values(RETRY_AFTER).next().and_then(|it| it.parse().ok()).map(Duration::from_secs);
        let status = Status::new(head.status, &body.collect().await?.to_bytes());
        Err(Error::Status(Status { retry_after, ..status }.into()))
    }

    async fn timed<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or(Err(Error::Timeout))
    }
}
