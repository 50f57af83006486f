//! Blocking calls to the test cluster's API server, with objects as JSON. No other kubeconfig is read.

use std::sync::{Arc, LazyLock, Mutex};

use futures::{AsyncBufReadExt, StreamExt};
use http_body_util::BodyExt;
use hyper::{Request, StatusCode};
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

static CLIENT: LazyLock<kube::Client> = LazyLock::new(|| {
    let _ = super::crypto().install_default();
    let file = Kubeconfig::read_from(super::state().join("kubeconfig"))
        .expect("the test cluster is down; use tests/cluster/run");
    RUNTIME.block_on(async {
        let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.unwrap();
        // A 429 is an answer that tests want to see.
        (config.proxy_url, config.default_retry) = (None, false);
        config.try_into().unwrap()
    })
});

/// The API group of each kind that is not in the core group.
fn group_of(kind: &str) -> &'static str {
    match kind {
        "Workflow"
        | "WorkflowTemplate"
        | "ClusterWorkflowTemplate"
        | "CronWorkflow"
        | "WorkflowEventBinding" => "argoproj.io/v1alpha1",
        "Deployment" | "StatefulSet" => "apps/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "FlowSchema" | "PriorityLevelConfiguration" => "flowcontrol.apiserver.k8s.io/v1",
        "Job" => "batch/v1",
        "SubjectAccessReview" => "authorization.k8s.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        "EndpointSlice" => "discovery.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "ClusterRole" | "ClusterRoleBinding" | "Role" | "RoleBinding" => "rbac.authorization.k8s.io/v1",
        "ValidatingWebhookConfiguration"
        | "ValidatingAdmissionPolicy"
        | "ValidatingAdmissionPolicyBinding" => "admissionregistration.k8s.io/v1",
        "MutatingAdmissionPolicy" | "MutatingAdmissionPolicyBinding" => {
            "admissionregistration.k8s.io/v1beta1"
        }
        _ => "v1",
    }
}

/// The objects of one kind, in one namespace or in the whole cluster.
#[derive(Clone)]
pub struct Collection {
    kind: String,
    path: String,
}

/// Every version of a collection's objects since it was asked for.
pub struct History {
    versions: Arc<Mutex<Vec<Value>>>,
    watch: JoinHandle<()>,
}

impl Collection {
    pub fn cluster_wide(kind: &str) -> Self {
        Self::at(kind, "")
    }

    pub(super) fn within(namespace: &str, kind: &str) -> Self {
        Self::at(kind, &format!("namespaces/{namespace}/"))
    }

    fn at(kind: &str, scope: &str) -> Self {
        let group = group_of(kind);
        let root = if group == "v1" { "api" } else { "apis" };
        let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
        Self { kind: kind.into(), path: format!("/{root}/{group}/{scope}{plural}") }
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.post("", object).unwrap_or_else(|refusal| panic!("cannot create a {}: {refusal}", self.kind))
    }

    /// What a create would make, or why it would be refused.
    pub fn rehearse(&self, object: Value) -> Result<Value, String> {
        self.post("?dryRun=All", object)
    }

    pub fn post(&self, rest: &str, mut object: Value) -> Result<Value, String> {
        if object["kind"].is_null() {
            object["kind"] = self.kind.as_str().into();
        }
        if object["apiVersion"].is_null() {
            object["apiVersion"] = group_of(&self.kind).into();
        }
        match self.send("POST", rest, &object) {
            (status, body) if status.is_success() => Ok(serde_json::from_str(&body).unwrap()),
            (status, body) => Err(format!("{status}: {body}")),
        }
    }

    #[track_caller]
    pub fn find(&self, name: &str) -> Option<Value> {
        self.call("GET", &format!("/{name}"), &Value::Null)
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Value {
        let Some(object) = self.find(name) else { panic!("there is no {} {name}", self.kind) };
        object
    }

    pub fn list(&self) -> Vec<Value> {
        self.labelled("")
    }

    pub fn labelled(&self, selector: &str) -> Vec<Value> {
        let list = self.call("GET", &format!("?labelSelector={selector}"), &Value::Null).unwrap_or_default();
        items(&list["items"]).cloned().collect()
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) -> Value {
        let Some(object) = self.call("PATCH", &format!("/{name}"), &patch) else {
            panic!("there is no {} {name}", self.kind)
        };
        object
    }

    /// Asks for the deletion, and does not wait for it.
    pub fn delete(&self, name: &str) {
        self.call("DELETE", &format!("/{name}"), &Value::Null);
    }

    pub fn force_delete(&self, name: &str) {
        self.call("DELETE", &format!("/{name}?gracePeriodSeconds=0"), &Value::Null);
    }

    pub fn history(&self) -> History {
        let list = self.call("GET", "", &Value::Null).unwrap();
        let uri =
            format!("{}?watch=1&resourceVersion={}", self.path, text(&list["metadata"]["resourceVersion"]));
        let versions = Arc::new(Mutex::new(items(&list["items"]).cloned().collect::<Vec<_>>()));
        let (client, seen) = (CLIENT.clone(), versions.clone());
        let watch = RUNTIME.spawn(async move {
            let events = client.request_stream(Request::get(uri).body(Vec::new()).unwrap()).await.unwrap();
            let mut lines = Box::pin(events.lines());
            while let Some(line) = lines.next().await {
                let mut event: Value = serde_json::from_str(&line.unwrap()).unwrap();
                seen.lock().unwrap().push(event["object"].take());
            }
        });
        History { versions, watch }
    }

    /// `None` if the object is not there.
    #[track_caller]
    fn call(&self, method: &str, rest: &str, body: &Value) -> Option<Value> {
        match self.send(method, rest, body) {
            (StatusCode::NOT_FOUND, _) => None,
            (status, body) if status.is_success() => Some(serde_json::from_str(&body).unwrap()),
            (status, body) => panic!("{method} {}{rest}: {status}: {body}", self.path),
        }
    }

    pub(super) fn send(&self, method: &str, rest: &str, body: &Value) -> (StatusCode, String) {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(format!("{}{rest}", self.path));
        let request = request.header("content-type", media).body(bytes.into()).unwrap();
        let client = CLIENT.clone();
        RUNTIME.block_on(async {
            let (head, body) = client.send(request).await.unwrap().into_parts();
            (head.status, String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned())
        })
    }
}

impl History {
    #[track_caller]
    pub fn versions(&self) -> Vec<Value> {
        assert!(!self.watch.is_finished(), "the watch has ended, so the history has a gap");
        self.versions.lock().unwrap().clone()
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

/// The items of a list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string that may be absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[track_caller]
pub fn time(value: &Value) -> Timestamp {
    let Ok(time) = text(value).parse() else { panic!("{value} is not a time") };
    time
}
