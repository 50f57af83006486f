//! The few fields of a Pod that we read. A controller holds thousands, so the rest is not kept.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::manifest::{Metadata, Text, argo_types};
use podreeve_model::status::{AttemptId, names};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ATTEMPT_ANNOTATION, ATTEMPT_VARIABLE, AttemptInfo, NODE_VARIABLE};

argo_types! {
    pub struct Pod {
        pub metadata: Metadata,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodSpec {
        pub node_name: String,
        pub active_deadline_seconds: Option<i64>,
        pub termination_grace_period_seconds: Option<i64>,
        pub init_containers: Vec<Container>,
        pub containers: Vec<Container>,
        pub tolerations: Vec<Toleration>,
        pub resources: ResourceRequirements,
    }

    pub struct ResourceRequirements {
        pub requests: BTreeMap<String, Text>,
        pub limits: BTreeMap<String, Text>,
    }

    pub struct Toleration {
        pub key: String,
        pub effect: String,
        pub operator: String,
        pub value: String,
        pub toleration_seconds: Option<i64>,
    }

    pub struct Container {
        pub name: String,
        /// `Always` makes an init container a native sidecar.
        pub restart_policy: String,
        pub env: OwnVariables,
        pub resources: ResourceRequirements,
    }

    pub struct Variable {
        pub name: String,
        pub value: String,
    }

    pub struct PodStatus {
        pub phase: String,
        pub reason: String,
        pub message: String,
        #[serde(rename = "podIP")]
        pub pod_ip: String,
        pub start_time: Option<Timestamp>,
        pub conditions: Vec<PodCondition>,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub container_statuses: Vec<ContainerStatus>,
    }

    pub struct PodCondition {
        #[serde(rename = "type")]
        pub kind: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Option<Timestamp>,
    }

    pub struct ContainerStatus {
        pub name: String,
        pub ready: bool,
        #[serde(rename = "containerID")]
        pub container_id: String,
        pub restart_count: u32,
        pub state: ContainerState,
        pub last_state: ContainerState,
    }

    pub struct ContainerState {
        pub waiting: Option<Waiting>,
        pub running: Option<Running>,
        pub terminated: Option<Terminated>,
    }

    pub struct Waiting {
        pub reason: String,
        pub message: String,
    }

    pub struct Running {
        pub started_at: Option<Timestamp>,
    }

    pub struct Terminated {
        pub exit_code: i32,
        pub reason: String,
        pub message: String,
        pub started_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
    }
}

/// Of a container's variables, only those that say which attempt its pod runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Variable>")]
pub struct OwnVariables(Vec<Variable>);

impl From<Vec<Variable>> for OwnVariables {
    fn from(all: Vec<Variable>) -> Self {
        let mut own: Vec<_> =
            all.into_iter().filter(|it| [ATTEMPT_VARIABLE, NODE_VARIABLE].contains(&&*it.name)).collect();
        own.shrink_to_fit();
        Self(own)
    }
}

/// Kubernetes' own default.
pub const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The taints of a node that says that it is not Ready, and of one that says nothing.
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
/// The API server gives each pod a toleration of this length for either, unless it has one.
const DEFAULT_TOLERATION_SECONDS: i64 = 300;

impl Toleration {
    /// Whether it covers the `NoExecute` taint with this key and no value.
    pub fn covers(&self, taint: &str) -> bool {
        ["", taint].contains(&self.key.as_str())
            && ["", "NoExecute"].contains(&self.effect.as_str())
            && (self.operator == "Exists" || self.value.is_empty())
    }
}

impl Pod {
    /// Its toleration of a taint, unless that is only the one that every pod is given.
    pub fn own_toleration(&self, taint: &str, info: &AttemptInfo) -> Option<&Toleration> {
        let first = self.spec.tolerations.iter().find(|toleration| toleration.covers(taint));
        first.filter(|it| {
            it.toleration_seconds != Some(DEFAULT_TOLERATION_SECONDS) || info.tolerated.contains(taint)
        })
    }

    /// `None` for a pod that is not one of ours.
    pub fn attempt_info(&self) -> Option<AttemptInfo> {
        serde_json::from_str(self.identity(ATTEMPT_VARIABLE, ATTEMPT_ANNOTATION)?).ok()
    }

    /// The id of the node that it runs.
    pub fn node_id(&self) -> Option<&str> {
        self.identity(NODE_VARIABLE, names::NODE_ID)
    }

    /// A webhook may replace a pod's annotations, at any time. Its containers cannot be changed.
    fn identity(&self, variable: &str, annotation: &str) -> Option<&str> {
        let mut variables = self.spec.containers.iter().flat_map(|container| &container.env.0);
        let found = variables.rfind(|it| it.name == variable).map(|it| &it.value);
        found.or_else(|| self.metadata.annotations.get(annotation)).map(String::as_str)
    }

    /// The attempt that it runs, given its info.
    pub fn attempt(&self, info: &AttemptInfo) -> AttemptId {
        let node = self.node_id().unwrap_or_default().to_owned();
        AttemptId { node, epoch: info.epoch, replacement: info.replacement }
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether none of its containers runs or ever will. A deleted pod cannot be bound to a node.
    pub fn is_over(&self) -> bool {
        self.is_terminal() || (self.is_deleted() && self.spec.node_name.is_empty())
    }

    pub fn grace_seconds(&self) -> i64 {
        self.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Init containers first.
    pub fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.statuses().find(|status| status.name == name)
    }
}

impl ContainerStatus {
    /// Why it cannot start, as when its image is missing.
    pub fn obstacle(&self) -> Option<&Waiting> {
        let routine =
            |wait: &Waiting| matches!(wait.reason.as_str(), "" | "PodInitializing" | "ContainerCreating");
        self.state.waiting.as_ref().filter(|wait| !routine(wait))
    }

    /// How it ended. If the kubelet has started it again, the executor refuses, so the first end counts.
    pub fn terminated(&self) -> Option<&Terminated> {
        self.last_state.terminated.as_ref().or(self.state.terminated.as_ref())
    }

    /// When the kubelet gives a pod up, it marks even the containers that it never made as terminated.
    pub fn was_created(&self) -> bool {
        let earlier = self.restart_count > 0 || self.last_state.terminated.is_some();
        earlier || !self.container_id.is_empty() || self.state.running.is_some()
    }
}

/// Since when a pod's node has not been Ready.
pub fn unready_since(node: &Value) -> Option<Timestamp> {
    let ready =
        node["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == "Ready")?;
    ready["lastTransitionTime"].as_str().filter(|_| ready["status"] != "True")?.parse().ok()
}
