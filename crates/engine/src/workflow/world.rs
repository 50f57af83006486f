//! What the engine is told, and what it asks for.
//!
//! Both are statements of what holds, not of what changed. A driver may call [`advance`](super::advance)
//! as often as it likes, and after a restart it rebuilds the [`World`] from the pods alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::config::Config;
use podreeve_model::manifest::{Artifact, Object, Template, WorkflowSpec};
use podreeve_model::status::{AccessProblem, AttemptId, NodeId, Outcome, StatedWait, Wait};
use podreeve_protocol::{Captured, Port};
use serde_json::Value;

/// The most open ports that are taken from reports. An EndpointSlice holds 100, and the declared ones need room too.
pub const PORT_LIMIT: usize = 64;

pub struct World<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    /// Every attempt that the driver has taken on, at least until its pod has no running container
    /// and its node has finished.
    pub attempts: &'a BTreeMap<AttemptId, Observation>,
    /// The answers to earlier plans' object requests. A driver forgets them once a plan has no object requests, so
    /// that a later step reads a ConfigMap afresh.
    pub answers: &'a BTreeMap<ObjectRequest, Answer>,
    /// The answers to the stored workflow's claims for locks.
    pub grants: &'a Grants,
    /// Why the workflow may not start yet, whatever its phase says. [`Wait::ArgoController`] holds its steps too.
    pub queued: Option<&'a StatedWait>,
    /// Whether a daemon can be given a Service. If not, its address is its pod's.
    pub has_services: bool,
}

/// What the driver is to do once it has stored the workflow.
#[derive(Debug, Default)]
pub struct Plan {
    /// Attempts to start. Each is offered again until it has an observation.
    pub launch: Vec<Attempt>,
    /// Attempts with no observation that are not to be started: find each one's pod, or observe
    /// that it is gone.
    pub seek: Vec<AttemptId>,
    /// Attempts to end, and to observe as ended. The same goes, unsaid, for every attempt that the
    /// workflow no longer [awaits](podreeve_model::status::Workflow::awaits).
    pub stop: BTreeSet<AttemptId>,
    /// Each is asked again until it has an answer other than [`Answer::Waiting`].
    pub object_requests: BTreeMap<ObjectRequest, Value>,
    /// Object requests that have been done, and are to be done again if their object is changed or deleted.
    pub kept: BTreeMap<ObjectRequest, Value>,
    /// The Suspend nodes that only a client can end.
    pub resumable: Vec<NodeId>,
    /// For the manifest's `metrics`. Those of something that has ended are given once.
    pub samples: Vec<Sample>,
    /// When to call again if nothing else happens.
    pub wake: Option<Timestamp>,
    /// Whether the workflow has changed in more than what it shows of its progress.
    pub urgent: bool,
    /// What the pass has cost, in the steps by which expressions are counted.
    pub steps: usize,
}

/// One run of one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub node_name: String,
    pub pod_name: String,
    /// With its tags replaced.
    pub template: Box<Template>,
    /// The workflow's settings for pods, with their tags replaced. Its volumes are in `volumes`.
    pub workflow: Box<WorkflowSpec>,
    /// The volumes that the pod may mount, by name, or why one cannot be had.
    pub volumes: BTreeMap<String, Result<Object, String>>,
    pub artifacts: PodArtifacts,
    pub capture_result: bool,
    pub exit_handler: bool,
    /// The nodes on which earlier attempts failed, if the retry strategy avoids them.
    pub avoid_hosts: Vec<String>,
    /// The daemons' addresses that must answer before its command starts.
    pub reachable: Vec<SocketAddr>,
    /// A bound that the executor keeps by itself, should the controller be away.
    pub time_limit: Option<SignedDuration>,
    /// Roughly its bytes in memory, for [`check_waiting`](super::check_waiting).
    pub size: usize,
}

/// A pod's artifacts, each with its whole location.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodArtifacts {
    pub inputs: Vec<Artifact>,
    pub outputs: Vec<Artifact>,
    /// By their containers' names.
    pub logs: BTreeMap<String, Artifact>,
}

impl PodArtifacts {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.outputs.is_empty() && self.logs.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub state: State,
    /// Whether any container of the pod may still be running, or may yet start.
    pub alive: bool,
    /// Something outside the workflow is ending the pod.
    pub disrupted: bool,
    /// Its executor should have reported by now, and has not.
    pub unheard: bool,
    /// The wait to show, if one of its containers is held for debugging.
    pub held: Option<Wait>,
    /// The wait to show, if its node is not Ready.
    pub node_wait: Option<Wait>,
    pub host: String,
    pub ip: String,
    /// The ports on which a daemon has been seen to listen.
    pub ports: Vec<Port>,
    /// When the kubelet took the pod, from which `activeDeadlineSeconds` counts.
    pub admitted_at: Option<Timestamp>,
    /// The main container's outputs. They can come before the pod's end.
    pub outputs: Option<Collected>,
    /// The members of a `containerSet`, by name.
    pub members: BTreeMap<String, State>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// The command has not started.
    Waiting(StatedWait),
    Running {
        ready: bool,
    },
    Ended(Ending),
}

impl Default for State {
    fn default() -> Self {
        Self::Waiting(Wait::Uncreated.into())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub verdict: Outcome,
    /// The main container's.
    pub exit_code: Option<i32>,
    /// False only if it is certain that no command of the user's was started.
    pub ran: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Collected {
    pub result: Option<Captured>,
    /// A declared output that is not here was lost on the way, like one that is withheld.
    pub parameters: BTreeMap<String, Captured>,
    /// The keys of the artifacts that have been stored, by name.
    pub artifacts: BTreeMap<String, String>,
    /// Whether that list was lost on the way.
    pub artifacts_withheld: bool,
    /// Whether it is still to come.
    pub storing: bool,
}

impl Observation {
    pub fn waiting(reason: impl Into<StatedWait>) -> Self {
        Self { state: State::Waiting(reason.into()), alive: true, ..Self::default() }
    }

    /// The end of an attempt that has no pod.
    pub fn ended(verdict: impl Into<Outcome>, ran: bool) -> Self {
        Self {
            state: State::Ended(Ending { verdict: verdict.into(), exit_code: None, ran }),
            ..Self::default()
        }
    }
}

/// Something to do to one object in the workflow's namespace. In a [`Plan`], it comes with the
/// object if it is one to create.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectRequest {
    pub verb: Verb,
    pub kind: ObjectKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Read,
    /// Answered with the object, also if the workflow had created it before.
    Create,
    /// Creates or changes it. The number tells one content from the next.
    Apply(u32),
    /// Adds its `data` to the object, which must have its labels, or creates it. The number tells one from another.
    Merge(u32),
    /// Answered with [`Answer::Absent`].
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectKind {
    WorkflowTemplate,
    ClusterWorkflowTemplate,
    ConfigMap,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    Service,
    EndpointSlice,
}

impl fmt::Display for ObjectRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Read => "read",
            Verb::Create => "create",
            Verb::Apply(_) | Verb::Merge(_) => "write",
            Verb::Delete => "delete",
        };
        write!(formatter, "{verb} {:?} {}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Found(Value),
    Absent,
    /// It failed for a reason that may pass, and the driver will try again.
    Waiting(AccessProblem, String),
    Refused(String),
}

/// By the state annotation's epoch, and the claim's holder and turn.
pub type Grants = BTreeMap<(u32, String, u32), Grant>;

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Granted,
    Waiting(StatedWait),
    Refused(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub help: String,
    pub labels: BTreeMap<String, String>,
    pub measure: Measure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Count(f64),
    Set(f64),
    Add(f64),
    /// A gauge of the time since then.
    Running(Timestamp),
    /// A value, and its histogram's buckets.
    Observe(f64, Vec<f64>),
}
