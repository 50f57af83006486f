//! The controller's requests and watches: each request is queued, sent once, and counted if it fails.
//!
//! No request is retried here, since only the caller knows what is safe to send twice.

mod errors;

use std::sync::Arc;
use std::time::Instant;

use futures::{Stream, StreamExt};
use kube::runtime::WatchStreamExt;
use podreeve_engine::reconciler::{REQUEST_TIMEOUT, RequestError};
use podreeve_engine::watch::WatchEvent;
use serde_json::Value;

pub use self::errors::classify;
use self::errors::{check_response, request_error};
use super::metrics::Metrics;
use crate::kubernetes::kinds::Kind;
use crate::kubernetes::rate_limiter::RateLimiter;
use crate::kubernetes::request_queue::RequestQueue;
use crate::kubernetes::watcher::{self, Selection, Watchable, WatcherEvent};
use crate::kubernetes::{Body, Client, Collection, Error, PatchType, Request, StatusReason, continue_token};

const FIELD_MANAGER: &str = "podreeve";
const PAGE_SIZE: u32 = 200;

#[derive(Clone)]
pub struct Api {
    client: Client,
    queue: RequestQueue,
    metrics: Option<Arc<Metrics>>,
}

/// The [`Api`] for the objects of one kind in one namespace.
pub struct Objects<'a> {
    api: &'a Api,
    kind: Kind,
    namespace: String,
    collection: Collection,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self::with_rate_limit(client, RateLimiter::unlimited(), None)
    }

    pub(super) fn with_rate_limit(
        client: Client,
        limiter: RateLimiter,
        metrics: Option<Arc<Metrics>>,
    ) -> Self {
        let client = client.with_timeout(REQUEST_TIMEOUT.unsigned_abs());
        Self { client, queue: RequestQueue::new(limiter), metrics }
    }

    /// Shares this one's queue, and takes turns with the other senders in it.
    pub fn new_sender(&self) -> Self {
        Self { queue: self.queue.new_sender(), ..self.clone() }
    }

    /// Has a queue of its own with no rate limit, for requests that must not wait behind workflows' requests.
    pub fn with_own_queue(&self) -> Self {
        Self { queue: RequestQueue::new(RateLimiter::unlimited()), ..self.clone() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// An empty `namespace` means all namespaces, or a kind that has none.
    pub fn of(&self, kind: Kind, namespace: &str) -> Objects<'_> {
        Objects { api: self, kind, namespace: namespace.into(), collection: Collection::new(kind, namespace) }
    }

    /// Watches a kind in `namespace`, or everywhere if that is empty. It never ends, and backs off after a failure.
    pub fn watch<T: Watchable>(
        &self,
        kind: Kind,
        namespace: &str,
        selection: Selection,
    ) -> impl Stream<Item = WatchEvent<T>> + Send + use<T> {
        self.changes(kind, watcher::events(&self.client, kind, namespace, selection).default_backoff())
    }

    /// Logs and counts a watcher's failures, and passes on the rest.
    pub(super) fn changes<T: Watchable, S: Stream<Item = WatcherEvent<T>> + Send>(
        &self,
        kind: Kind,
        events: S,
    ) -> impl Stream<Item = WatchEvent<T>> + Send + use<T, S> {
        let api = self.clone();
        watcher::with_whole_lists(events.filter_map(move |event| {
            let event = event.inspect_err(|error| {
                tracing::warn!(kind = kind.plural, %error, "a watch has failed, and will start again");
                api.count_error(kind, "watch");
            });
            std::future::ready(event.ok())
        }))
    }

    /// Waits for the requests in flight, and lets no more start.
    pub async fn drain(&self) {
        self.queue.drain().await;
    }

    /// `code` is the HTTP status, or a word for why there is none.
    fn count_error(&self, kind: Kind, code: &str) {
        if let Some(metrics) = &self.metrics {
            metrics.api_errors.with_label_values(&[kind.plural, code]).inc();
        }
    }
}

impl Objects<'_> {
    pub async fn get(&self, name: &str) -> Result<Value, RequestError> {
        self.send(Some(name), self.collection.get(name)).await
    }

    /// `fields` is a field selector.
    pub async fn list(&self, fields: &str) -> Result<Value, RequestError> {
        self.send(None, Ok(self.collection.list("", fields))).await
    }

    /// `labels` is a label selector.
    pub async fn list_metadata(&self, labels: &str) -> Result<Value, RequestError> {
        self.send(None, Ok(self.collection.list_metadata(labels, ""))).await
    }

    /// As [`Self::list_metadata`], from the API server's cache, which is much cheaper and may be a moment behind.
    pub async fn list_cached_metadata(&self, labels: &str) -> Result<Value, RequestError> {
        self.send(None, Ok(self.collection.list_metadata(labels, "").query("resourceVersion", "0"))).await
    }

    /// Whether any object that the field selector matches passes `test`. Reads a page at a time.
    pub async fn any(&self, fields: &str, test: impl Fn(&Value) -> bool) -> Result<bool, RequestError> {
        let mut next = Some(String::new());
        while let Some(token) = next {
            let page = self.send(None, Ok(self.collection.list("", fields).page(PAGE_SIZE, &token))).await?;
            if page["items"].as_array().is_some_and(|items| items.iter().any(&test)) {
                return Ok(true);
            }
            next = continue_token(&page);
        }
        Ok(false)
    }

    pub async fn create(&self, object: impl Into<Body>) -> Result<Value, RequestError> {
        self.send(None, Ok(self.collection.create(object))).await
    }

    /// Returns only the object's metadata.
    pub async fn replace(&self, name: &str, object: impl Into<Body>) -> Result<Value, RequestError> {
        let request = self.collection.replace(name, object);
        self.send(Some(name), request.map(|it| it.query("fieldValidation", "Ignore").metadata_only())).await
    }

    /// A strategic merge patch.
    pub async fn patch(&self, name: &str, patch: impl Into<Body>) -> Result<Value, RequestError> {
        self.send(Some(name), self.collection.patch(name, PatchType::Strategic, patch)).await
    }

    /// A JSON merge patch, which custom resources take too. Returns only the object's metadata.
    pub async fn merge(&self, name: &str, patch: impl Into<Body>) -> Result<Value, RequestError> {
        let request = self.collection.patch(name, PatchType::Merge, patch);
        self.send(Some(name), request.map(Request::metadata_only)).await
    }

    /// A server-side apply that overrules other field managers.
    pub async fn apply(&self, name: &str, object: impl Into<Body>) -> Result<Value, RequestError> {
        let request = self.collection.patch(name, PatchType::Apply, object);
        self.send(Some(name), request.map(|it| it.query("force", "true"))).await
    }

    pub async fn delete(&self, name: &str, options: impl Into<Body>) -> Result<Value, RequestError> {
        self.send(Some(name), self.collection.delete(name, options)).await
    }

    async fn send(&self, name: Option<&str>, request: Result<Request, Error>) -> Result<Value, RequestError> {
        // The server must give up when the client does, or a write that has timed out could land much later.
        let request = (request.map_err(|error| request_error(error, name))?)
            .query("timeout", &format!("{}s", REQUEST_TIMEOUT.as_secs()))
            .query("fieldManager", FIELD_MANAGER);
        let (verb, queued) = (request.verb(name.is_some()), Instant::now());
        let _permit = self.api.queue.acquire(&self.namespace).await;
        let sent = Instant::now();
        let result = self.api.client.send(request).await;
        if let Some(metrics) = &self.api.metrics {
            // The client does not pass on the code of a success.
            let code = match &result {
                Ok(_) if verb == "Create" => 201,
                Ok(_) => 200,
                Err(Error::Status(status)) => status.code.as_u16(),
                Err(_) => 0,
            };
            metrics.argo.rate_limiter_latency.observe((sent - queued).as_secs_f64());
            metrics.argo.request(self.kind.plural, verb, code, sent.elapsed());
        }
        match result {
            Ok(response) => check_response(response, name),
            Err(Error::Status(status)) => {
                self.api.queue.back_off_after(&status);
                let error = classify(&status, name);
                // These two are routine: they are how a controller learns that an object has gone or changed.
                if error != RequestError::NotFound && !matches!(status.reason(), StatusReason::Conflict(_)) {
                    self.api.count_error(self.kind, status.code.as_str());
                }
                Err(error)
            }
            Err(error) => {
                if matches!(error, Error::Transport(_) | Error::Timeout) {
                    self.api.count_error(self.kind, "none");
                }
                Err(request_error(error, name))
            }
        }
    }
}
