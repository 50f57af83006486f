//! What an unfinished node or workflow waits for, and the words in which its message says so.
//!
//! `why`, the metrics and Events use the [`Wait`], which is stored. The message is only for people.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Cause, abridged};

/// Declares [`Wait`], with each variant's words beside it.
macro_rules! waits {
    ($($(#[$meta:meta])* $name:ident $({ $($(#[$field_meta:meta])* $field:ident: $type:ty),* })? = $words:literal,)*) => {
        /// It holds no free text, so that thousands of nodes can share one stored value.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum Wait {
            $($(#[$meta])* $name $({ $($(#[$field_meta])* $field: $type),* })?,)*
        }

        impl fmt::Display for Wait {
            #[expect(unused_variables, reason = "not every field shows in the words")]
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name $({ $($field),* })? => write!(f, $words),)*
                }
            }
        }
    };
}

waits! {
    /// The setting is `parallelism` or `namespaceParallelism`.
    Postponed { setting: String, limit: usize } =
        "Workflow processing has been postponed: the controller's {setting} is {limit}",
    NamespaceLimit { value: String } =
        "Workflow processing has been postponed: its namespace's parallelism-limit is {value}",
    /// A client has set the phase to Running, but the controller has not admitted the workflow yet.
    Unadmitted = "a client has set its phase to Running, and it must wait its turn",
    /// Unlike the waits above, it also holds the steps of a workflow that has started.
    ArgoController = "an Argo controller serves this namespace's workflows too",
    WorkflowSlot { limit: i64 } = "waiting for a slot: the workflow's parallelism is {limit}",
    TemplateSlot { limit: i64 } = "waiting for a slot: the template's parallelism is {limit}",
    WorkflowSuspended = "the workflow is suspended",
    Resume = "suspended until resumed",
    Timer { until: Timestamp } = "suspended until {until}",
    Backoff { pause: SignedDuration } = "Backoff for {pause:#}",
    LockTaken { lock: String, free: usize, size: usize } =
        "Waiting for {lock} lock. Lock status: {free}/{size}",
    LockSize { lock: String } = "Waiting for {lock} lock: its size is being read",
    LockUnreadable { lock: String, #[serde(rename = "trouble")] problem: AccessProblem } =
        "waiting to read the size of the lock {lock}",
    /// The lock request has had no answer yet, or is queued behind others of the same workflow.
    LockClaimed { lock: String } = "Waiting for {lock} lock",

    Uncreated = "waiting for its pod to be created",
    /// The API server has refused to create the pod, for a reason that may pass.
    CreateRefused { #[serde(rename = "trouble")] problem: AccessProblem } =
        "waiting to create its pod",
    Entrypoint { image: String } = "looking up the entrypoint of image {image}",
    /// The registry is down or is rate-limiting us, or the controller lacks a right that the kubelet has.
    LookUpFailed { image: String, #[serde(rename = "trouble")] problem: AccessProblem } =
        "waiting to look up the entrypoint of image {image}",
    NameTaken = "waiting for an earlier pod of its name to go",
    /// A request to create the pod went unanswered, and may still take effect.
    Doubt = "waiting to be sure that no pod was created",
    /// The controller's request to list the step's pods has failed.
    Search { #[serde(rename = "trouble")] problem: AccessProblem } =
        "waiting to look for its pod",
    /// Its pod is being deleted or evicted before its command has started.
    Disrupted = "its pod is being taken away",
    Replacing = "replacing its pod",
    Unscheduled = "waiting to be scheduled",
    Initializing = "PodInitializing",
    InitContainer { container: String } = "PodInitializing: waiting for init container {container}",
    /// One of the scheduler's or the kubelet's own reasons, such as `ImagePullBackOff`.
    Kubernetes { code: String } = "{code}",
    LocalPull { image: String } = "pulling image {image}",
    LocalTurn { places: usize } = "waiting for a turn: this machine starts {places} steps at a time",
    LocalMemory { mebibytes: u64 } = "waiting for memory: this machine has less than {mebibytes} MiB free",
    LocalDescriptors { places: usize } =
        "waiting for a step to end: `ulimit -Hn` leaves room for {places} at a time",

    Ready = "waiting for it to be ready",
    Port = "waiting for it to open a port",
    Replicas { ready: usize, count: usize } = "{ready} of {count} replicas are ready",
    DaemonDown { daemon: String } = "waiting for daemon {daemon} to be ready again",
    SuccessCondition = "waiting for its successCondition",
    /// The kubelet says that it runs, and its executor has said nothing.
    Unheard = "its executor has not reached the controller",
    Storing = "storing its artifacts",
    /// The annotation cannot be parsed. It may have been meant to hold this step, so the step does not start.
    UnreadableHolds = "waiting for the annotation podreeve.dev/holds to be corrected or removed",
    HeldBefore { until: Timestamp } = "held for debugging before its command, until {until}",
    HeldAfter { code: i32, until: Timestamp } = "held for debugging after exit code {code}, until {until}",

    NodeNotReady { node: String, until: Timestamp } = "node {node} is not Ready: the pod is given up at {until}",
    NodeNotReadyButConnected { node: String } =
        "node {node} is not Ready, but the pod's executor is connected, so it is not given up",
    NodeNotReadyButTolerated { node: String } = "node {node} is not Ready, and the pod tolerates that",
    MostNodesNotReady { node: String } =
        "node {node} is not Ready, and nor are most nodes: the control plane is the likelier fault, so no pod is given up",

    Stopping = "stopping",
    Restarting = "stopping, to be restarted",
    Closing = "waiting for its daemons and steps to stop",
    Containers { step: String } = "waiting for the containers of {step} to end",

    WarmPods = "waiting for its warm pods to end",
    /// A request about some other object has failed, and will be made again.
    #[serde(rename = "errandFailed")]
    ObjectRequestFailed { action: String, #[serde(rename = "trouble")] problem: AccessProblem } =
        "waiting to {action}",
    /// A request about some other object, such as a Service or a PersistentVolumeClaim, is under way.
    #[serde(rename = "errand")]
    ObjectRequest { action: String } = "waiting to {action}",
}

/// Why a request of the controller's has failed, when nothing is wrong with the workflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AccessProblem {
    Quota,
    /// The API server does not know the controller, or does not allow it this.
    Rights,
    /// An admission policy or a webhook has denied the request.
    Policy,
    /// An admission webhook that the request must pass cannot be reached.
    Webhook,
    /// The server is busy or cannot be reached, or an earlier object is in the way.
    Unavailable,
}

/// A wait with its message, which may say more than the wait's own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatedWait {
    pub wait: Wait,
    pub message: String,
}

impl From<Wait> for StatedWait {
    fn from(wait: Wait) -> Self {
        Self { message: wait.to_string(), wait }
    }
}

impl fmt::Display for StatedWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Wait {
    /// Adds `detail`, such as the API server's error, to the wait's standard message.
    pub fn with(self, detail: impl fmt::Display) -> StatedWait {
        StatedWait { message: format!("{self}: {detail}"), wait: self }
    }

    /// Replaces the wait's standard message.
    pub fn with_message(self, message: String) -> StatedWait {
        StatedWait { wait: self, message }
    }

    pub fn kubernetes(code: &str, message: &str) -> StatedWait {
        Self::Kubernetes { code: code.into() }.with(message)
    }
}

impl StatedWait {
    /// Reads it from the `wait` and the `message` of a node or a workflow.
    pub(super) fn from_fields(wait: &Option<Wait>, message: &str) -> Option<Self> {
        wait.clone().map(|wait| Self { wait, message: message.to_owned() })
    }

    /// The `cause`, `wait` and `message` of an unfinished node or workflow that has this wait, or none.
    pub(super) fn into_fields(stated: Option<Self>) -> (Option<Cause>, Option<Wait>, String) {
        match stated {
            Some(Self { wait, message }) => (None, Some(wait), abridged(message)),
            None => (None, None, String::new()),
        }
    }

    /// The part of the message that follows the wait's standard message, or all of it if that was replaced.
    pub fn detail(&self) -> &str {
        self.message.strip_prefix(&format!("{}: ", self.wait)).unwrap_or(&self.message)
    }
}
