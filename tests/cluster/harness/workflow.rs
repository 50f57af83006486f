//! A submitted workflow, as its user sees it.

use std::io::BufReader;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Namespace, items, text, time, wait_for};

pub struct Workflow<'a> {
    namespace: &'a Namespace,
    pub name: String,
}

impl<'a> Workflow<'a> {
    pub fn named(namespace: &'a Namespace, name: &str) -> Self {
        Self { namespace, name: name.to_owned() }
    }

    #[track_caller]
    pub fn object(&self) -> Value {
        self.namespace.all("Workflow").get(&self.name)
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.object()["status"].take()
    }

    pub fn is_finished(&self) -> bool {
        is_finished(&self.status())
    }

    /// Merges `patch` into the spec. Returns when the API server had taken it.
    pub fn edit(&self, patch: Value) -> Timestamp {
        self.namespace.all("Workflow").patch(&self.name, json!({"spec": patch}));
        Timestamp::now()
    }

    /// Waits for something in the status, and fails at once if the workflow ends without it.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, look: impl Fn(&Value) -> Option<T>) -> T {
        let settled = wait_for(what, || {
            let status = self.status();
            look(&status).map(Some).or_else(|| is_finished(&status).then_some(None))
        });
        let Some(found) = settled else { panic!("the workflow ended while the test waited for {what}") };
        found
    }

    /// Waits for the end, which must be in this phase. Returns the status.
    #[track_caller]
    pub fn ends(&self, phase: &str) -> Value {
        let status = self.wait_for("the end", |status| is_finished(status).then(|| status.clone()));
        assert_eq!(status["phase"], phase, "the workflow's message is {}", status["message"]);
        status
    }

    #[track_caller]
    pub fn succeeds(&self) -> Value {
        self.ends("Succeeded")
    }

    /// The node with this display name. The workflow's own name is left out, so its root is `""`, the
    /// root's first attempt is `"(0)"`, and its exit handler is `".onExit"`.
    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        let Some(node) = self.node_in(&self.status(), name) else { panic!("there is no node {name:?}") };
        node
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.node_in(&self.status(), name).is_some()
    }

    /// Waits until the node is in this phase.
    #[track_caller]
    pub fn reaches(&self, name: &str, phase: &str) -> Value {
        self.wait_for(&format!("node {name:?} to be {phase}"), |status| {
            self.node_in(status, name).filter(|node| node["phase"] == phase)
        })
    }

    /// Waits until the node's message holds these words.
    #[track_caller]
    pub fn says(&self, name: &str, words: &str) -> Value {
        self.wait_for(&format!("node {name:?} to say {words:?}"), |status| {
            self.node_in(status, name).filter(|node| text(&node["message"]).contains(words))
        })
    }

    /// Checks a node's phase, and some words of its message.
    #[track_caller]
    pub fn assert_node(&self, name: &str, phase: &str, words: &str) {
        let node = self.node(name);
        let (actual, message) = (text(&node["phase"]), text(&node["message"]));
        assert!(
            actual == phase && message.contains(words),
            "node {name:?} is {actual} with {message:?}, not {phase} with {words:?}"
        );
    }

    pub fn pods(&self) -> Vec<Value> {
        self.namespace.all("Pod").labelled(&format!("workflows.argoproj.io/workflow={}", self.name))
    }

    /// Waits until the node has a pod.
    #[track_caller]
    pub fn pod(&self, name: &str) -> Value {
        wait_for(&format!("the pod of node {name:?}"), || {
            let id = self.node_in(&self.status(), name)?["id"].take();
            self.pods()
                .into_iter()
                .find(|pod| pod["metadata"]["annotations"]["workflows.argoproj.io/node-id"] == id)
        })
    }

    #[track_caller]
    pub fn pod_name(&self, name: &str) -> String {
        text(&self.pod(name)["metadata"]["name"]).to_owned()
    }

    /// Waits until the kubelet says that the node's pod has ended.
    #[track_caller]
    pub fn ended_pod(&self, name: &str) -> Value {
        wait_for(&format!("the pod of node {name:?} to end"), || {
            Some(self.pod(name)).filter(|pod| is_finished(&pod["status"]))
        })
    }

    /// The whole log of the node's `main`, once its pod has ended.
    #[track_caller]
    pub fn log(&self, name: &str) -> String {
        self.namespace.log(text(&self.ended_pod(name)["metadata"]["name"]), "main")
    }

    fn node_in(&self, status: &Value, name: &str) -> Option<Value> {
        let named = |node: &Value| {
            let shown = text(&node["displayName"]);
            shown.strip_prefix(&self.name).unwrap_or(shown) == name
        };
        nodes(status).into_iter().find(named)
    }
}

/// The nodes of a workflow's status, whether or not they are compressed.
pub fn nodes(status: &Value) -> Vec<Value> {
    let nodes =
        match status["compressedNodes"].as_str().and_then(|packed| BASE64_STANDARD.decode(packed).ok()) {
            Some(packed) => serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]))).unwrap(),
            None => status["nodes"].clone(),
        };
    nodes.as_object().into_iter().flat_map(|nodes| nodes.values()).cloned().collect()
}

fn is_finished(status: &Value) -> bool {
    matches!(text(&status["phase"]), "Succeeded" | "Failed" | "Error")
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"]).chain(items(&pod["status"]["containerStatuses"]))
}

pub fn running_containers(pod: &Value) -> Vec<&str> {
    containers(pod)
        .filter(|status| status["state"]["running"].is_object())
        .map(|status| text(&status["name"]))
        .collect()
}

/// When the runtime saw the container exit, rounded down to a second.
#[track_caller]
pub fn container_end(pod: &Value, name: &str) -> Timestamp {
    let Some(status) = containers(pod).find(|status| status["name"] == name) else {
        panic!("the pod has no container {name}")
    };
    time(&status["state"]["terminated"]["finishedAt"])
}
