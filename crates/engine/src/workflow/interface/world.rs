//! What the driver tells the engine: the time, the state of each pod, and the answers to earlier plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::config::Config;
use podreeve_model::status::{AttemptId, NodeProgress, Outcome, ResourcesDuration, StatedWait, Usage, Wait};
use podreeve_protocol::{Captured, Port};

use super::requests::{Answer, ObjectRequest};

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
    /// The answers to the stored workflow's lock requests.
    pub grants: &'a Grants,
    /// Why the workflow may not start yet, whatever its phase says. [`Wait::ArgoController`] holds its steps too.
    pub queued: Option<&'a StatedWait>,
    /// Whether a daemon can be given a Service. If not, its address is its pod's.
    pub has_services: bool,
}

/// What the driver knows of one attempt's pod.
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
    /// From when `activeDeadlineSeconds` counts: when the kubelet took the pod, or a warm pod started the command.
    pub admitted_at: Option<Timestamp>,
    /// The main container's outputs. They can come before the pod's end.
    pub outputs: Option<Collected>,
    /// The members of a `containerSet`, by name.
    pub members: BTreeMap<String, State>,
    /// What its containers have held, once the attempt has ended.
    pub resources_duration: Option<Arc<ResourcesDuration>>,
    /// What they have used, from the same time.
    pub usage: Option<Box<Usage>>,
    /// What the command has reported.
    pub progress: Option<NodeProgress>,
    pub checkpoint: Option<CheckpointResult>,
    /// It stands for a warm pod that is no attempt's own. Only the workflow's end waits for such a pod.
    pub is_warm_pod: bool,
}

/// What the helper has done with the step's checkpoint, once the command had ended.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CheckpointResult {
    Saved,
    Deleted,
    Failed(String),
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
    pub outcome: Outcome,
    /// The main container's.
    pub exit_code: Option<i32>,
    /// False only if it is certain that no command of the user's was started.
    pub ran: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Collected {
    pub result: Option<Captured>,
    /// A declared output that is missing here did not reach the controller, and counts as withheld.
    pub parameters: BTreeMap<String, Captured>,
    /// The keys of the artifacts that have been stored, by name.
    pub artifacts: BTreeMap<String, String>,
    /// Whether the list of stored artifacts did not reach the controller.
    pub artifacts_withheld: bool,
    /// Whether the pod is still storing artifacts, so that their list comes later.
    pub storing: bool,
}

impl Observation {
    pub fn waiting(reason: impl Into<StatedWait>) -> Self {
        Self { state: State::Waiting(reason.into()), alive: true, ..Self::default() }
    }

    /// The end of an attempt that has no pod.
    pub fn ended(outcome: impl Into<Outcome>, ran: bool) -> Self {
        Self {
            state: State::Ended(Ending { outcome: outcome.into(), exit_code: None, ran }),
            ..Self::default()
        }
    }
}

/// By the state annotation's epoch, and the lock request's holder and turn.
pub type Grants = BTreeMap<(u32, String, u32), Grant>;

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    Granted,
    Waiting(StatedWait),
    Refused(String),
}
