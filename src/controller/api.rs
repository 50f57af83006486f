//! Requests to the API server, as JSON, and what their failures mean.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use hyper::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::pace::Pace;
use super::warden::{Failure, REQUEST_TIMEOUT};

/// The most requests under way at once.
const MOST_REQUESTS: usize = 64;
const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// A kind of object, by its place in the API.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

pub const WORKFLOWS: Kind = argo("workflows");
pub const CRON_WORKFLOWS: Kind = argo("cronworkflows");
pub const WORKFLOW_TEMPLATES: Kind = argo("workflowtemplates");
pub const CLUSTER_WORKFLOW_TEMPLATES: Kind = argo("clusterworkflowtemplates");
pub const PODS: Kind = v1("", "pods");
pub const NODES: Kind = v1("", "nodes");
pub const EVENTS: Kind = v1("", "events");
pub const SECRETS: Kind = v1("", "secrets");
pub const SERVICES: Kind = v1("", "services");
pub const CONFIG_MAPS: Kind = v1("", "configmaps");
pub const SERVICE_ACCOUNTS: Kind = v1("", "serviceaccounts");
pub const CLAIMS: Kind = v1("", "persistentvolumeclaims");
pub const BUDGETS: Kind = v1("policy", "poddisruptionbudgets");
pub const JOBS: Kind = v1("batch", "jobs");
pub const LEASES: Kind = v1("coordination.k8s.io", "leases");
pub const ENDPOINT_SLICES: Kind = v1("discovery.k8s.io", "endpointslices");
pub const TOKEN_REVIEWS: Kind = v1("authentication.k8s.io", "tokenreviews");

const fn argo(plural: &'static str) -> Kind {
    Kind { group: "argoproj.io", version: "v1alpha1", plural }
}

const fn v1(group: &'static str, plural: &'static str) -> Kind {
    Kind { group, version: "v1", plural }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    limits: Arc<Limits>,
    /// Its holder has this user's one place in the queue.
    turn: Arc<Mutex<()>>,
}

struct Limits {
    /// Tokio's lock is fair, so those who wait for it are a queue.
    queue: Mutex<()>,
    pace: std::sync::Mutex<Pace>,
    slots: Semaphore,
}

/// The objects of one kind in one namespace.
pub struct Collection<'a> {
    api: &'a Api,
    path: String,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self::paced(client, Pace::unlimited())
    }

    pub(super) fn paced(client: kube::Client, pace: Pace) -> Self {
        let limits =
            Limits { queue: Mutex::default(), pace: pace.into(), slots: Semaphore::new(MOST_REQUESTS) };
        Self { client, limits: limits.into(), turn: Arc::default() }
    }

    /// For one more user of the same limits. Users take turns, however many requests each has waiting.
    pub fn in_turn(&self) -> Self {
        Self { turn: Arc::default(), ..self.clone() }
    }

    /// The same connection with slots of its own and no rate limit, for requests that must not queue behind the rest.
    pub fn apart(&self) -> Self {
        Self::new(self.client.clone())
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// An empty `namespace` is for kinds that have none.
    pub fn of(&self, kind: Kind, namespace: &str) -> Collection<'_> {
        let root = if kind.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", kind.group) };
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
        Collection { api: self, path: format!("{root}/{}{scope}/{}", kind.version, kind.plural) }
    }

    async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        let (_turn, _first) = (self.turn.lock().await, self.limits.queue.lock().await);
        let slot = self.limits.slots.acquire().await.ok();
        let take = || self.pace().take(Instant::now());
        while let Err(later) = take() {
            tokio::time::sleep_until(later.into()).await;
        }
        slot
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.limits.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the requests under way, and lets no more start.
    pub async fn drain(&self) {
        if let Ok(slots) = self.limits.slots.acquire_many(MOST_REQUESTS as u32).await {
            slots.forget();
        }
    }
}

impl Collection<'_> {
    pub async fn get(&self, name: &str) -> Result<Value, Failure> {
        self.send(Method::GET, &self.item(name)?, "", [JSON, JSON], Vec::new()).await
    }

    pub async fn list(&self, fields: &str) -> Result<Value, Failure> {
        self.send(
            Method::GET,
            &self.path,
            &format!("&fieldSelector={}", escape(fields)),
            [JSON, JSON],
            Vec::new(),
        )
        .await
    }

    /// Answers with the objects' metadata alone.
    pub async fn labelled(&self, selector: &str) -> Result<Value, Failure> {
        let accepted = METADATA_ONLY.replace("Metadata;", "MetadataList;");
        self.send(
            Method::GET,
            &self.path,
            &format!("&labelSelector={}", escape(selector)),
            [JSON, &accepted],
            Vec::new(),
        )
        .await
    }

    pub async fn create(&self, body: impl Body) -> Result<Value, Failure> {
        self.send(Method::POST, &self.path, "", [JSON, JSON], body.bytes()).await
    }

    /// Answers with the object's metadata alone.
    pub async fn replace(&self, name: &str, body: impl Body) -> Result<Value, Failure> {
        self.send(
            Method::PUT,
            &self.item(name)?,
            "&fieldValidation=Ignore",
            [JSON, METADATA_ONLY],
            body.bytes(),
        )
        .await
    }

    pub async fn patch(&self, name: &str, body: impl Body) -> Result<Value, Failure> {
        self.send(
            Method::PATCH,
            &self.item(name)?,
            "",
            ["application/strategic-merge-patch+json", JSON],
            body.bytes(),
        )
        .await
    }

    /// As [`Self::patch`], for custom resources, which have no strategic merge.
    pub async fn merge(&self, name: &str, body: impl Body) -> Result<Value, Failure> {
        self.send(
            Method::PATCH,
            &self.item(name)?,
            "",
            ["application/merge-patch+json", METADATA_ONLY],
            body.bytes(),
        )
        .await
    }

    /// Creates the object, or makes it what `body` says.
    pub async fn apply(&self, name: &str, body: impl Body) -> Result<Value, Failure> {
        self.send(
            Method::PATCH,
            &self.item(name)?,
            "&force=true",
            ["application/apply-patch+yaml", JSON],
            body.bytes(),
        )
        .await
    }

    pub async fn delete(&self, name: &str, options: impl Body) -> Result<Value, Failure> {
        self.send(Method::DELETE, &self.item(name)?, "", [JSON, JSON], options.bytes()).await
    }

    /// Names come from manifests, and must not be able to lead anywhere but to an item of this collection.
    fn item(&self, name: &str) -> Result<String, Failure> {
        match matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            true => Err(Failure::Refused(format!("{name:?} cannot be an object's name"))),
            false => Ok(format!("{}/{}", self.path, escape(name))),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        query: &str,
        [sent, accepted]: [&str; 2],
        body: Vec<u8>,
    ) -> Result<Value, Failure> {
        let uri = format!("{path}?timeout={}s&fieldManager=podreeve{query}", REQUEST_TIMEOUT.as_secs());
        let request = hyper::Request::builder()
            .method(method)
            .uri(uri)
            .header(CONTENT_TYPE, sent)
            .header(ACCEPT, accepted);
        let request = request.body(body.into()).map_err(|error| Failure::Refused(error.to_string()))?;
        let _slot = self.api.slot().await;
        let exchange = async {
            let response = self.api.client.send(request).await.map_err(|error| unanswered(&error))?;
            let (head, body) = response.into_parts();
            // One namespace's webhook can answer 429 too. With no `Retry-After`, only its own requests rest.
            let seconds = head.headers.get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
            if let (StatusCode::TOO_MANY_REQUESTS, Some(seconds)) = (head.status, seconds) {
                self.api.pace().pause(Instant::now(), Duration::from_secs(seconds));
            }
            let body = body.collect().await.map_err(|error| unanswered(&error))?.to_bytes();
            let reply = serde_json::from_slice(&body)
                .unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&body)}));
            if head.status.is_success() { Ok(reply) } else { Err(classify(head.status, &reply)) }
        };
        let timed = tokio::time::timeout(REQUEST_TIMEOUT.unsigned_abs(), exchange).await;
        timed.unwrap_or_else(|_| Err(Failure::Unknown("the API server did not answer in time".into())))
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

fn unanswered(error: &kube::Error) -> Failure {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).collect();
    let message = format!(
        "the API server cannot be reached: {}",
        causes.last().map_or(String::new(), ToString::to_string)
    );
    let never_sent = |cause: &&(dyn std::error::Error + 'static)| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    };
    if causes.iter().any(never_sent) { Failure::Busy(message) } else { Failure::Unknown(message) }
}

/// Admission plug-ins share one status code for what will pass and what will not, so their words must do.
fn classify(code: StatusCode, status: &Value) -> Failure {
    let message = status["message"]
        .as_str()
        .filter(|message| !message.is_empty())
        .map_or_else(|| code.to_string(), str::to_owned);
    let says = |words: &[&str]| words.iter().any(|words| message.contains(words));
    match code.as_u16() {
        404 => Failure::NotFound,
        409 if status["reason"] == "AlreadyExists" => Failure::AlreadyExists,
        409 if says(&["resourcequotas"]) => Failure::Busy(message),
        409 => Failure::Conflict,
        // A new namespace gets its default service account a moment after it is made.
        403 if says(&[
            "exceeded quota",
            "status unknown for quota",
            "serviceaccount \"default\" not found",
        ]) =>
        {
            Failure::Busy(message)
        }
        401 | 408 | 429 => Failure::Busy(message),
        500 if says(&["request is too large", "larger than max"]) => Failure::Refused(message),
        500 if says(&["failed calling webhook", "resource quota evaluation timed out"]) => {
            Failure::Busy(message)
        }
        400..500 => Failure::Refused(message),
        _ => Failure::Unknown(message),
    }
}
