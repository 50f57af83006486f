//! Requests to the API server, as JSON, in turn and at a bounded rate.

mod failure;

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use hyper::{Method, StatusCode};
use podreeve_engine::reconciler::{REQUEST_TIMEOUT, RequestError};
use prometheus::IntCounterVec;
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub use self::failure::classify;
use self::failure::{accept, unanswered};
use super::namespace_semaphore::{NamespaceSemaphore, Permit};
use super::rate_limiter::RateLimiter;
pub use crate::kubernetes::kinds::*;

/// The most requests under way at once.
const MAX_REQUESTS: u32 = 96;
/// One namespace's webhooks can make each of its requests hang, and that must leave room for the others'.
const MAX_REQUESTS_PER_NAMESPACE: usize = 32;
const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    limits: Arc<Limits>,
    /// Its holder has this user's one place in the queue.
    turn: Arc<Mutex<()>>,
    errors: Option<IntCounterVec>,
}

struct Limits {
    /// Tokio's lock is fair, so those who wait for it are a queue.
    queue: Mutex<()>,
    rate_limiter: std::sync::Mutex<RateLimiter>,
    slots: NamespaceSemaphore,
}

/// The objects of one kind in one namespace.
pub struct Collection<'a> {
    api: &'a Api,
    kind: Kind,
    namespace: String,
    path: String,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self::with_rate_limit(client, RateLimiter::unlimited(), None)
    }

    pub(super) fn with_rate_limit(
        client: kube::Client,
        rate_limiter: RateLimiter,
        errors: Option<IntCounterVec>,
    ) -> Self {
        let limits = Limits {
            queue: Mutex::default(),
            rate_limiter: rate_limiter.into(),
            slots: NamespaceSemaphore::new(MAX_REQUESTS, MAX_REQUESTS_PER_NAMESPACE),
        };
        Self { client, limits: limits.into(), turn: Arc::default(), errors }
    }

    /// For one more user of the same limits. Users take turns, however many requests each has waiting.
    pub fn in_turn(&self) -> Self {
        Self { turn: Arc::default(), ..self.clone() }
    }

    /// The same connection with slots of its own and no rate limit, for requests that must not queue behind the rest.
    pub fn apart(&self) -> Self {
        Self::with_rate_limit(self.client.clone(), RateLimiter::unlimited(), self.errors.clone())
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// An empty `namespace` is for kinds that have none.
    pub fn of(&self, kind: Kind, namespace: &str) -> Collection<'_> {
        let root = if kind.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", kind.group) };
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
        Collection {
            api: self,
            kind,
            namespace: namespace.into(),
            path: format!("{root}/{}{scope}/{}", kind.version, kind.plural),
        }
    }

    /// `code` is the HTTP status, or a word for why there is none.
    pub(super) fn count_error(&self, kind: Kind, code: &str) {
        if let Some(errors) = &self.errors {
            errors.with_label_values(&[kind.plural, code]).inc();
        }
    }

    async fn slot(&self, namespace: &str) -> Permit {
        let _turn = self.turn.lock().await;
        let slot = self.limits.slots.acquire(namespace).await;
        let _first = self.limits.queue.lock().await;
        let take = || self.rate_limiter().take(Instant::now());
        while let Err(later) = take() {
            tokio::time::sleep_until(later.into()).await;
        }
        slot
    }

    fn rate_limiter(&self) -> MutexGuard<'_, RateLimiter> {
        self.limits.rate_limiter.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the requests under way, and lets no more start.
    pub async fn drain(&self) {
        self.limits.slots.drain().await;
    }
}

impl Collection<'_> {
    pub async fn get(&self, name: &str) -> Result<Value, RequestError> {
        self.send(Method::GET, Some(name), "", [JSON, JSON], Vec::new()).await
    }

    pub async fn list(&self, fields: &str) -> Result<Value, RequestError> {
        self.send(Method::GET, None, &format!("&fieldSelector={}", escape(fields)), [JSON, JSON], Vec::new())
            .await
    }

    /// Whether one of the objects with these fields passes `test`. They are read a page at a time.
    pub async fn any(&self, fields: &str, test: impl Fn(&Value) -> bool) -> Result<bool, RequestError> {
        let mut next = String::new();
        loop {
            let query = format!("&fieldSelector={}&limit=200&continue={}", escape(fields), escape(&next));
            let page = self.send(Method::GET, None, &query, [JSON, JSON], Vec::new()).await?;
            let found = page["items"].as_array().is_some_and(|items| items.iter().any(&test));
            next = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            if found || next.is_empty() {
                return Ok(found);
            }
        }
    }

    /// Answers with the objects' metadata alone.
    pub async fn labelled(&self, selector: &str) -> Result<Value, RequestError> {
        let accepted = METADATA_ONLY.replace("Metadata;", "MetadataList;");
        self.send(
            Method::GET,
            None,
            &format!("&labelSelector={}", escape(selector)),
            [JSON, &accepted],
            Vec::new(),
        )
        .await
    }

    pub async fn create(&self, body: impl Body) -> Result<Value, RequestError> {
        self.send(Method::POST, None, "", [JSON, JSON], body.bytes()).await
    }

    /// Answers with the object's metadata alone.
    pub async fn replace(&self, name: &str, body: impl Body) -> Result<Value, RequestError> {
        self.send(Method::PUT, Some(name), "&fieldValidation=Ignore", [JSON, METADATA_ONLY], body.bytes())
            .await
    }

    pub async fn patch(&self, name: &str, body: impl Body) -> Result<Value, RequestError> {
        self.send(
            Method::PATCH,
            Some(name),
            "",
            ["application/strategic-merge-patch+json", JSON],
            body.bytes(),
        )
        .await
    }

    /// As [`Self::patch`], for custom resources, which have no strategic merge.
    pub async fn merge(&self, name: &str, body: impl Body) -> Result<Value, RequestError> {
        self.send(
            Method::PATCH,
            Some(name),
            "",
            ["application/merge-patch+json", METADATA_ONLY],
            body.bytes(),
        )
        .await
    }

    /// Creates the object, or makes it what `body` says.
    pub async fn apply(&self, name: &str, body: impl Body) -> Result<Value, RequestError> {
        self.send(
            Method::PATCH,
            Some(name),
            "&force=true",
            ["application/apply-patch+yaml", JSON],
            body.bytes(),
        )
        .await
    }

    pub async fn delete(&self, name: &str, options: impl Body) -> Result<Value, RequestError> {
        self.send(Method::DELETE, Some(name), "", [JSON, JSON], options.bytes()).await
    }

    /// Names come from manifests, and must not be able to lead anywhere but to an item of this collection.
    fn item(&self, name: &str) -> Result<String, RequestError> {
        match matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            true => Err(RequestError::Refused(format!("{name:?} cannot be an object's name"))),
            false => Ok(format!("{}/{}", self.path, escape(name))),
        }
    }

    async fn send(
        &self,
        method: Method,
        name: Option<&str>,
        query: &str,
        [sent, accepted]: [&str; 2],
        body: Vec<u8>,
    ) -> Result<Value, RequestError> {
        let path = name.map_or_else(|| Ok(self.path.clone()), |name| self.item(name))?;
        let uri = format!("{path}?timeout={}s&fieldManager=podreeve{query}", REQUEST_TIMEOUT.as_secs());
        let request = hyper::Request::builder()
            .method(method)
            .uri(uri)
            .header(CONTENT_TYPE, sent)
            .header(ACCEPT, accepted);
        let request = request.body(body.into()).map_err(|error| RequestError::Refused(error.to_string()))?;
        let _slot = self.api.slot(&self.namespace).await;
        let timed = tokio::time::timeout(REQUEST_TIMEOUT.unsigned_abs(), self.exchange(request)).await;
        let late = |_| Err(RequestError::Unknown("the API server did not answer in time".into()));
        let (status, reply) =
            timed.unwrap_or_else(late).inspect_err(|_| self.api.count_error(self.kind, "none"))?;
        if status.is_success() {
            return accept(reply, name);
        }
        let failure = classify(status, &reply, name);
        // These two are how a controller learns that something has gone or changed.
        if failure != RequestError::NotFound && status != StatusCode::CONFLICT {
            self.api.count_error(self.kind, status.as_str());
        }
        Err(failure)
    }

    async fn exchange(
        &self,
        request: hyper::Request<kube::client::Body>,
    ) -> Result<(StatusCode, Value), RequestError> {
        let response = self.api.client.send(request).await.map_err(|error| unanswered(&error))?;
        let (head, body) = response.into_parts();
        // One namespace's webhook can answer 429 too. With no `Retry-After`, only its own requests rest.
        let seconds = head.headers.get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
        if let (StatusCode::TOO_MANY_REQUESTS, Some(seconds)) = (head.status, seconds) {
            self.api.rate_limiter().pause(Instant::now(), Duration::from_secs(seconds));
        }
        let body = body.collect().await.map_err(|error| unanswered(&error))?.to_bytes();
        let reply = serde_json::from_slice(&body)
            .unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&body)}));
        Ok((head.status, reply))
    }
}

pub trait Body {
    fn bytes(self) -> Vec<u8>;
}

impl Body for Vec<u8> {
    fn bytes(self) -> Vec<u8> {
        self
    }
}

impl Body for &Value {
    fn bytes(self) -> Vec<u8> {
        self.to_string().into_bytes()
    }
}

fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    text.bytes()
        .map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}
