//! Requests to the API server, and persistence through its bad moments.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, WARNING};
use hyper::{Method, Request};
use kube::client::Body;
use kube::config::KubeConfigOptions;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::Error;
use crate::network::errors::explain;

pub const JSON: &str = "application/json";
pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
pub const CONFLICT: u16 = 409;

/// A little longer than the API server's own limit.
const REQUEST_LIMIT: Duration = Duration::from_secs(65);
/// Long enough for a control plane to restart.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct Api(kube::Client);

/// The lines of a watch.
pub struct Events {
    body: Body,
    unread: Vec<u8>,
}

impl Api {
    pub async fn connect(context: Option<&str>) -> Result<Self, Error> {
        let mut config = match context {
            Some(context) => {
                let options = KubeConfigOptions { context: Some(context.into()), ..Default::default() };
                let config = kube::Config::from_kubeconfig(&options).await;
                config.map_err(|error| {
                    Error::Invalid(format!("kube context {context:?}: {}", explain(&error)))
                })?
            }
            None => kube::Config::incluster().map_err(|error| {
                Error::Invalid(format!(
                    "the pod has no service account token, which a resource template needs \
                     (see automountServiceAccountToken): {}",
                    explain(&error)
                ))
            })?,
        };
        // Each action decides what is safe to send twice.
        config.default_retry = false;
        config.try_into().map(Self).map_err(|error: kube::Error| Error::Invalid(explain(&error)))
    }

    /// The pod's, or the kube context's.
    pub fn namespace(&self) -> &str {
        self.0.default_namespace()
    }

    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>, Error> {
        match self.get(path).await {
            Err(Error::Refused { code: NOT_FOUND, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn send(&self, method: Method, path: &str, media: &str, body: &Value) -> Result<Value, Error> {
        let reply = limited(async { bytes(self.open(method, path, media, body).await?).await }).await?;
        serde_json::from_slice(&reply)
            .map_err(|error| Error::Unanswered(format!("the API server's answer is not JSON: {error}")))
    }

    /// Returns once the watch is established.
    pub async fn watch(&self, path: &str) -> Result<Events, Error> {
        let body = limited(self.open(Method::GET, path, JSON, &Value::Null)).await?;
        Ok(Events { body, unread: Vec::new() })
    }

    async fn open(&self, method: Method, path: &str, media: &str, body: &Value) -> Result<Body, Error> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, media);
        let request = request.header(ACCEPT, JSON).body(body.into());
        let request = request.map_err(|error| Error::Invalid(format!("cannot ask for {path}: {error}")))?;
        let (head, body) = self.0.send(request).await.map_err(|error| unanswered(&error))?.into_parts();
        for warning in head.headers.get_all(WARNING).iter().filter_map(|warning| warning.to_str().ok()) {
            eprintln!("warning: {}", warning.trim_start_matches("299 - "));
        }
        if head.status.is_success() {
            return Ok(body);
        }
        let reply = bytes(body).await?;
        let status: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let reason = status["reason"].as_str().or(head.status.canonical_reason()).unwrap_or_default();
        let words = status["message"].as_str().map_or_else(|| String::from_utf8_lossy(&reply), Into::into);
        let message = format!("Error from server ({reason}): {}", words.trim());
        // An apply that does not fit its schema gets a 500 with no reason, which time will not mend.
        Err(match head.status.as_u16() {
            // Only a Status that names an object says that it has gone. Discovery's paths name none.
            NOT_FOUND if status["details"]["name"].is_null() && path.matches('/').count() > 3 => {
                Error::Unanswered(message)
            }
            429 | 502..=504 => Error::Unanswered(message),
            500 if !words.contains("typed patch object") => Error::Unanswered(message),
            code => Error::Refused { code, message },
        })
    }
}

impl Events {
    /// `None` once the watch has ended, for whatever reason.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return serde_json::from_slice(self.unread.drain(..=end).as_slice()).ok();
            }
            let frame = self.body.frame().await?.ok()?;
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}

/// Tries until there is an answer. `attempt` is told whether an earlier try may have taken effect.
pub async fn persist<T>(mut attempt: impl AsyncFnMut(bool) -> Result<T, Error>) -> Result<T, Error> {
    let (began, mut pause, mut doubt) = (Instant::now(), Duration::from_millis(100), false);
    loop {
        match attempt(doubt).await {
            Err(Error::Unanswered(reason)) if began.elapsed() < PATIENCE => {
                eprintln!("{reason}; trying again")
            }
            outcome => return outcome,
        }
        sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        (pause, doubt) = (MAX_PAUSE.min(pause * 2), true);
    }
}

/// For one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

async fn limited<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let timed = timeout(REQUEST_LIMIT, request).await;
    timed.unwrap_or_else(|_| Err(Error::Unanswered("the API server did not answer in time".into())))
}

async fn bytes(body: Body) -> Result<Vec<u8>, Error> {
    Ok(body.collect().await.map_err(|error| unanswered(&error))?.to_bytes().into())
}

fn unanswered(error: &kube::Error) -> Error {
    Error::Unanswered(format!("cannot reach the API server: {}", explain(error)))
}
