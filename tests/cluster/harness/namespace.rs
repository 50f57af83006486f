//! A test's own namespace. If the test fails, it prints what was in it.

use std::fs::{self, File};
use std::process::Command;
use std::{env, thread};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::marks::Marks;
use super::{Collection, Workflow, cluster, controller, items, manifest, nodes, text, wait_until};

pub struct Namespace {
    pub name: String,
    pub marks: Marks,
    created: Timestamp,
    /// Keeps deploys, and the tests that run alone, away.
    _lock: Option<File>,
}

impl Namespace {
    /// For a test that runs beside others.
    pub fn new() -> Self {
        let lock = cluster::lock_file();
        lock.lock_shared().unwrap();
        Self::holding(Some(lock))
    }

    pub(super) fn holding(lock: Option<File>) -> Self {
        let name = format!("test-{:08x}", fastrand::u32(..));
        let test = json!({"test": thread::current().name()});
        Collection::cluster_wide("Namespace")
            .create(json!({"metadata": {"name": name, "annotations": test}}));
        let namespace = Self { marks: Marks::new(&name), name, created: Timestamp::now(), _lock: lock };
        wait_until("the default service account", || {
            namespace.all("ServiceAccount").find("default").is_some()
        });
        namespace
    }

    pub fn label(&self, key: &str, value: &str) {
        Collection::cluster_wide("Namespace")
            .patch(&self.name, json!({"metadata": {"labels": {key: value}}}));
    }

    pub fn all(&self, kind: &str) -> Collection {
        Collection::within(&self.name, kind)
    }

    /// Creates an object from YAML that has its `kind`.
    #[track_caller]
    pub fn create(&self, yaml: &str) -> Value {
        let object = manifest::parse(yaml);
        self.all(text(&object["kind"])).create(object)
    }

    /// A workflow with this spec. Its entrypoint is its first template, unless it says otherwise.
    #[track_caller]
    pub fn manifest(&self, spec: &str) -> Value {
        let mut spec = manifest::parse(spec);
        if let (Value::Null, Some(first)) = (&spec["entrypoint"], spec["templates"][0].get("name")) {
            spec["entrypoint"] = first.clone();
        }
        manifest::push(&mut spec["volumes"], self.marks.volume());
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"generateName": "w-"}, "spec": spec})
    }

    /// Submits the [`manifest`](Self::manifest) with this spec.
    #[track_caller]
    pub fn submit(&self, spec: &str) -> Workflow<'_> {
        self.submit_object(self.manifest(spec))
    }

    #[track_caller]
    pub fn submit_object(&self, workflow: Value) -> Workflow<'_> {
        Workflow::named(self, text(&self.all("Workflow").create(workflow)["metadata"]["name"]))
    }

    #[track_caller]
    pub fn log(&self, pod: &str, container: &str) -> String {
        let (status, log) =
            self.all("Pod").send("GET", &format!("/{pod}/log?container={container}"), &Value::Null);
        assert!(status.is_success(), "the log of {pod} cannot be read: {log}");
        log
    }

    /// Evicts a pod as `kubectl drain` does.
    pub fn evict(&self, pod: &str) -> Result<Value, String> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.all("Pod").post(&format!("/{pod}/eviction"), eviction)
    }

    /// A token of the default service account, for this audience, and bound to this pod if there is one.
    pub fn token(&self, audience: &str, pod: Option<&Value>) -> String {
        let bound = pod.map(|pod| {
            json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]})
        });
        let spec = json!({"audiences": [audience], "boundObjectRef": bound});
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        text(&self.all("ServiceAccount").post("/default/token", request).unwrap()["status"]["token"])
            .to_owned()
    }

    /// Sets a ResourceQuota named `quota`, and waits until it is enforced.
    pub fn limit(&self, hard: Value) {
        let quotas = self.all("ResourceQuota");
        quotas.create(json!({"metadata": {"name": "quota"}, "spec": {"hard": hard}}));
        wait_until("the quota to be counted", || quotas.get("quota")["status"]["used"].is_object());
    }

    /// Gives each new pod a container named `stubborn`, which has no shell and ignores TERM.
    pub fn inject_sidecar(&self) {
        for object in include_str!("../inject-sidecar.yaml").split("\n---\n").map(manifest::parse) {
            // Another test may have made it. The rehearsal below shows whether it is there.
            let _ = Collection::cluster_wide(text(&object["kind"])).post("", object);
        }
        self.label("inject", "stubborn-sidecar");
        wait_until("pods to get the sidecar", || {
            self.rehearse_pod().is_ok_and(|pod| items(&pod["spec"]["containers"]).count() == 2)
        });
    }

    /// What admission makes of a new pod just now.
    pub(super) fn rehearse_pod(&self) -> Result<Value, String> {
        let containers = json!([{"name": "main", "image": "busybox:test"}]);
        self.all("Pod")
            .rehearse(json!({"metadata": {"name": "rehearsal"}, "spec": {"containers": containers}}))
    }

    /// The audit log's entries for the controller's requests to create a pod here, refused ones too.
    pub fn pod_creates(&self) -> Vec<Value> {
        let creates = |entry: &Value| entry["verb"] == "create" && entry["objectRef"]["resource"] == "pods";
        self.controller_requests().into_iter().filter(creates).collect()
    }

    /// The audit log's entries for all of its requests that have this namespace's name in them.
    pub fn controller_requests(&self) -> Vec<Value> {
        let files = fs::read_dir(super::state().join("log")).unwrap().flatten().map(|entry| entry.path());
        let audits = files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        let found = Command::new("grep").args(["-hF", &self.name]).args(audits).output().unwrap().stdout;
        let entries = serde_json::Deserializer::from_slice(&found).into_iter::<Value>().map_while(Result::ok);
        let mut ours: Vec<_> = entries
            .filter(|entry| entry["user"]["username"] == "system:serviceaccount:podreeve:podreeve")
            .collect();
        // The log is rotated, and its files come in no order.
        ours.sort_by_key(|entry| super::time(&entry["requestReceivedTimestamp"]));
        ours
    }

    fn describe(&self) {
        eprintln!("---- namespace {}, at {}", self.name, Timestamp::now());
        for workflow in self.all("Workflow").list().iter().take(10) {
            let (name, status) = (text(&workflow["metadata"]["name"]), &workflow["status"]);
            eprintln!("workflow {name}: {} {} {}", status["phase"], status["message"], status["conditions"]);
            for node in nodes(status) {
                let times = format!("{}..{}", text(&node["startedAt"]), text(&node["finishedAt"]));
                eprintln!("  {}: {} {} {times}", text(&node["name"]), node["phase"], node["message"]);
            }
        }
        let pods = self.all("Pod");
        for pod in pods.list().iter().take(10) {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            let name = text(&metadata["name"]);
            eprintln!(
                "pod {name}: {} {} on {}, deleted {}, finalizers {}",
                status["phase"],
                status["reason"],
                pod["spec"]["nodeName"],
                metadata["deletionTimestamp"],
                metadata["finalizers"]
            );
            for container in
                items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]))
            {
                let (container, state) = (text(&container["name"]), container["state"].to_string());
                let (_, log) = pods.send(
                    "GET",
                    &format!("/{name}/log?container={container}&tailLines=10"),
                    &Value::Null,
                );
                eprintln!("  {container}: {state:.600}\n    log: {:.600}", format!("{log:?}"));
            }
        }
        let log = controller::log_since(self.created);
        let relevant: Vec<_> =
            log.lines().filter(|line| line.contains(&self.name) || !line.contains("test-")).collect();
        eprintln!("---- the controller's log\n{}", relevant[relevant.len().saturating_sub(40)..].join("\n"));
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let failed = thread::panicking();
        // In a thread of its own, so that a second failure does not abort the other tests.
        let _ = thread::scope(|scope| {
            let tidy = scope.spawn(|| {
                if failed {
                    self.describe();
                }
                if !(failed && env::var_os("KEEP_FAILED").is_some()) {
                    Collection::cluster_wide("Namespace").delete(&self.name);
                }
            });
            tidy.join()
        });
    }
}
