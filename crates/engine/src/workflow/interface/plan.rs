//! What the engine asks of the driver: pods to start and stop, objects to read and write, and when to call again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{Artifact, Fallback, Object, StepAnnotations, Template, WorkflowSpec};
use podreeve_model::status::{AttemptId, Memory, NodeId};
use serde_json::Value;

use super::requests::ObjectRequest;
use crate::pod::Reuse;

/// What the driver is to do once it has stored the workflow.
#[derive(Debug, Default)]
pub struct Plan {
    /// Attempts to start. Each is offered again until it has an observation.
    pub launch: Vec<Attempt>,
    /// Attempts with no observation that are not to be started: find each one's pod, or observe
    /// that it is gone.
    pub seek: Vec<AttemptId>,
    /// Attempts to end, and to observe as ended. The driver must also end every attempt that the
    /// workflow no longer [awaits](podreeve_model::status::Workflow::awaits).
    pub stop: BTreeSet<AttemptId>,
    /// Each is asked again until it has an answer other than [`Waiting`](super::requests::Answer::Waiting).
    pub object_requests: BTreeMap<ObjectRequest, Value>,
    /// Object requests that have been done, and are to be done again if their object is changed or deleted.
    pub kept: BTreeMap<ObjectRequest, Value>,
    /// The Suspend nodes that only a client can end.
    pub resumable: Vec<NodeId>,
    /// For the manifest's `metrics`. Those of something that has ended are given once.
    pub samples: Vec<Sample>,
    /// For the controller's own metrics. Each is given once.
    pub recoveries: Vec<Recovery>,
    /// When to call again if nothing else happens.
    pub wake: Option<Timestamp>,
    /// Whether the workflow has changed in more than what it shows of its progress.
    pub urgent: bool,
    /// What the pass has cost, in the steps by which expressions are counted.
    pub steps: usize,
}

/// Something that was done so that a step's next attempt fares better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    Restarted,
    MemoryRaised,
    CheckpointSaved,
    CheckpointFailed,
}

impl Recovery {
    pub fn label(self) -> &'static str {
        match self {
            Self::Restarted => "restarted",
            Self::MemoryRaised => "memory-raised",
            Self::CheckpointSaved => "checkpoint-saved",
            Self::CheckpointFailed => "checkpoint-failed",
        }
    }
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
    pub annotations: StepAnnotations,
    /// The containers that earlier attempts lost for memory, with what each had the last time.
    pub out_of_memory: BTreeMap<String, Memory>,
    pub capture_result: bool,
    pub exit_handler: bool,
    /// The nodes on which earlier attempts failed, if the retry strategy avoids them.
    pub avoid_hosts: Vec<String>,
    /// The daemons' addresses that must answer before its command starts.
    pub reachable: Vec<SocketAddr>,
    /// A bound that the executor keeps by itself, should the controller be away.
    pub time_limit: Option<SignedDuration>,
    /// The loop whose pods it is to share, and how many those are.
    pub reuse: Option<(Reuse, usize)>,
    /// Why it gets an ordinary pod, if a warm one was asked for.
    pub fallback: Option<Fallback>,
    /// The variables whose values a warm pod cannot know.
    pub tagged_variables: BTreeSet<String>,
    /// Roughly its bytes in memory, for [`check_waiting`](crate::workflow::check_waiting).
    pub size: usize,
}

/// A pod's artifacts, each with its whole location.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodArtifacts {
    pub inputs: Vec<Artifact>,
    pub outputs: Vec<Artifact>,
    /// By their containers' names.
    pub logs: BTreeMap<String, Artifact>,
    /// It is the last of the inputs too.
    pub checkpoint: Option<Box<Artifact>>,
}

impl PodArtifacts {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.outputs.is_empty() && self.logs.is_empty()
    }
}

/// One value of one of the manifest's `metrics`.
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
