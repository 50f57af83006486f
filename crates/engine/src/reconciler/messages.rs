//! What goes into a [`Reconciler`](super::Reconciler), and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::config::Config;
use podreeve_model::status::{AccessProblem, AttemptId, StatedWait};
use podreeve_protocol::{Channel, Directive, Report};
use serde_json::Value;

use super::UnreadyNodes;
use crate::pod::{Delivery, Pod};
use crate::workflow::{Grants, ObjectKind, ObjectRequest, Recovery, Sample};

/// The workflow that a reconciler looks after.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkflowRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// What is the same for all workflows.
#[derive(Clone, Debug)]
pub struct SharedState {
    pub config: Arc<Config>,
    pub delivery: Delivery,
    pub own_image: String,
    pub channel: Channel,
    pub unready_nodes: UnreadyNodes,
}

/// Watch events may be late, repeated or out of order.
#[derive(Clone, Debug)]
pub enum Event {
    Workflow(Value),
    /// The watch no longer shows it: it is deleted, complete, or another controller's.
    WorkflowLeft,
    /// Why it may not start yet, or `None` once it may.
    Queued(Option<StatedWait>),
    /// The answers to all of its lock requests.
    Grants(Grants),
    Pod(Arc<Pod>),
    /// The watch no longer shows the pod with this UID.
    PodLeft(String),
    /// The watch has started over, and shows just the pods with these UIDs.
    PodsListed(BTreeSet<String>),
    /// An Event of the pod: what keeps the kubelet from setting it up, or `None` once it pulls its images.
    PodSetup {
        pod_uid: String,
        time: Timestamp,
        obstacle: Option<StatedWait>,
    },
    /// An object that the workflow made has been changed or deleted, perhaps by us.
    ObjectChanged {
        kind: ObjectKind,
        name: String,
        resource_version: String,
    },
    /// The watch of those objects has started over, and may have missed a change.
    ObjectsListed,
    /// An executor counts as connected from its report until [`Event::Disconnected`].
    Report {
        pod_uid: String,
        report: Box<Report>,
    },
    Disconnected(Executor),
    SharedStateChanged,
    /// Some workflow of the namespace has had [`Output::is_over_quota`].
    QuotaExceeded,
    /// Every [`Request`] gets exactly one of these.
    Done(RequestKind, Result<Value, RequestError>),
}

#[derive(Debug, Default)]
pub struct Output {
    pub requests: Vec<Request>,
    /// Each is sent if its executor is connected. If it is not, it reports when it is, and is told again.
    pub directives: Vec<(Executor, Directive)>,
    pub samples: Vec<Sample>,
    pub recoveries: Vec<Recovery>,
    /// How many containers still run past the bound on their stop.
    pub overdue: usize,
    /// The requests that are being refused, and that the workflow's status cannot tell of.
    pub denials: Vec<Denial>,
    /// A quota has refused the pod of a step that is due, so the namespace's idle warm pods are to give way.
    pub is_over_quota: bool,
    /// When to poll again if no event comes.
    pub wake: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// `None` if it is about the workflow itself.
    pub pod: Option<PodRef>,
    /// The version of the object that we could not change.
    pub resource_version: String,
    pub problem: AccessProblem,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Executor {
    pub pod_uid: String,
    pub container: String,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: RequestKind,
    /// JSON, or nothing.
    pub body: Vec<u8>,
}

/// What a request does. A reconciler has at most one of each under way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequestKind {
    /// A live read.
    ReadWorkflow,
    /// An update, which the resource version in its body makes conditional. Answered with at least the metadata.
    SaveWorkflow,
    /// For a warm pod, the id holds the pod's name and is no attempt's.
    CreatePod(AttemptId),
    /// A live read of whichever pod has the attempt's name.
    FindPod(AttemptId, String),
    Pod(PodRef, PodVerb),
    Object(ObjectRequest),
    /// Answered with a [`ResolvedImage`](super::ResolvedImage). The body holds the pod's
    /// `serviceAccountName` and `imagePullSecrets`.
    LookUpImage(String),
    /// Answered with the [`Baseline`](podreeve_model::status::Baseline) of the newest workflow that this label selector matches.
    FindBaseline(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodRef {
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodVerb {
    /// A live read.
    Read,
    /// The body is a strategic merge patch.
    Patch,
    /// The body holds the options.
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("not found")]
    NotFound,
    #[error("it exists already")]
    AlreadyExists,
    #[error("it has changed meanwhile")]
    Conflict,
    /// It was not done, for a reason that may pass.
    #[error("{0}")]
    Busy(String),
    /// It was not done, and will be once the cluster lets us. Nothing is wrong with what we sent.
    #[error("{1}")]
    Denied(AccessProblem, String),
    /// It may have been done, and may yet be until its time-out has passed.
    #[error("{0}")]
    Unknown(String),
    /// It was not done, and asking again will not help.
    #[error("{0}")]
    Refused(String),
}

impl RequestError {
    /// The access problem to name in a wait that follows from this error.
    pub fn problem(&self) -> AccessProblem {
        if let Self::Denied(problem, _) = self { *problem } else { AccessProblem::Unavailable }
    }
}

impl PodRef {
    pub fn of(pod: &Pod) -> Self {
        Self { name: pod.metadata.name.clone(), uid: pod.metadata.uid.clone() }
    }
}

pub(super) fn parse_pod(reply: Value) -> Result<Arc<Pod>, RequestError> {
    serde_json::from_value(reply)
        .map_err(|error| RequestError::Unknown(format!("the reply is not a pod: {error}")))
}
