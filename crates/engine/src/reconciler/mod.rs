//! Everything that the controller decides about one workflow, with no I/O.
//!
//! Events go in through [`Reconciler::handle`], and [`Reconciler::poll`] says what to ask of the API server
//! and what to tell executors. The simulator in the tests drives this same code.
//!
//! Three orderings give "once only":
//!
//! 1. An attempt is stored, with a resource version check, before its pod is created.
//! 2. A pod keeps its finalizer, and so its name, until its outcome is stored.
//! 3. An attempt that this reconciler did not just store gets a pod only after a live read has found
//!    none, and a later live read shows the workflow still waiting for it.

mod decide;
mod holds;
mod images;
mod kept;
mod ladder;
mod launch;
mod messages;
mod node_loss;
mod object_requests;
mod pods;
mod release;
mod requests;
mod store;
mod tend;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{AccessProblem, AttemptId, Holds, StatedWait, Workflow};

pub use self::images::{ARCHITECTURES, ResolvedImage};
pub use self::messages::*;
pub use self::node_loss::{NodeHealth, UnreadyNodes};
use self::requests::Requests;
use crate::workflow::{Answer, Grants, ObjectRequest, Observation, Sample};

/// The API server is told to give a request up after this long, so none takes effect later. It is the most that
/// the API server allows a write, so webhooks that are slow but let a user's request through let ours through too.
pub const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_secs(34);
/// The most requests about its pods that a workflow starts side by side. Each stands in the way of every
/// other workflow's, as do the kubelet's writes that follow it, and more get no more done in a busy API server.
const MAX_REQUESTS: usize = 2;
/// Every poll lists them, and more would tell nothing new.
const MAX_DENIALS: usize = 16;

pub struct Reconciler {
    subject: WorkflowRef,
    store: store::Store,
    launcher: launch::Launcher,
    pods: pods::TrackedPods,
    requests: Requests,
    /// What the engine is told of each attempt.
    observations: BTreeMap<AttemptId, Observation>,
    /// The attempts that the engine wants ended.
    stops: BTreeSet<AttemptId>,
    object_requests: BTreeMap<ObjectRequest, serde_json::Value>,
    answers: BTreeMap<ObjectRequest, Answer>,
    kept: kept::MaintainedObjects,
    grants: Grants,
    /// The stored workflow's. While they cannot be read, no pod is created and none is released.
    holds: Result<Holds, StatedWait>,
    samples: Vec<Sample>,
    queued: Option<StatedWait>,
    /// Until then, a create whose reply was lost may still take effect.
    doubt_until: Timestamp,
    /// Until then, an earlier leader's write of the workflow may still take effect. One of ours rules that out.
    earlier_write_until: Timestamp,
    /// Whether the engine has yet to see something.
    dirty: bool,
}

/// One call of [`Reconciler::poll`].
struct Poll<'a> {
    now: Timestamp,
    shared_state: &'a SharedState,
    output: Output,
}

impl Poll<'_> {
    fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        self.output.wake = self.output.wake.into_iter().chain(time.into()).min();
    }
}

impl Reconciler {
    /// `doubt_until` is when the last request of an earlier leader will have timed out.
    pub fn new(subject: WorkflowRef, doubt_until: Timestamp) -> Self {
        Self {
            subject,
            store: store::Store::default(),
            launcher: launch::Launcher::default(),
            pods: pods::TrackedPods::default(),
            requests: Requests::default(),
            observations: BTreeMap::new(),
            stops: BTreeSet::new(),
            object_requests: BTreeMap::new(),
            answers: BTreeMap::new(),
            kept: kept::MaintainedObjects::default(),
            grants: Grants::new(),
            holds: Ok(Holds::default()),
            samples: Vec::new(),
            queued: None,
            doubt_until,
            earlier_write_until: doubt_until,
            dirty: false,
        }
    }

    pub fn handle(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Workflow(object) => self.store.offer(object),
            Event::WorkflowLeft => self.store.distrust(),
            Event::Queued(reason) => (self.queued, self.dirty) = (reason, true),
            Event::Grants(grants) => (self.grants, self.dirty) = (grants, true),
            Event::Pod(pod) => self.see_pod(pod),
            Event::PodLeft(uid) => self.pods.left(&uid),
            Event::PodsListed(uids) => self.pods.listed(&uids),
            Event::PodSetup { pod_uid, time, obstacle } => self.pods.set_up(&pod_uid, time, obstacle),
            Event::ObjectChanged { kind, name, resource_version } => {
                self.kept.changed(kind, name, &resource_version)
            }
            Event::ObjectsListed => self.kept.doubt_all(),
            Event::Report { pod_uid, report } => self.pods.report(&pod_uid, *report),
            Event::Disconnected(executor) => self.pods.disconnected(&executor),
            Event::SharedStateChanged => self.pods.nodes_have_changed = true,
            Event::Done(kind, result) => {
                self.requests.done(&kind, &result);
                match &kind {
                    RequestKind::ReadWorkflow => self.workflow_read(result, now),
                    RequestKind::SaveWorkflow => self.workflow_saved(result, now),
                    RequestKind::CreatePod(attempt) => self.pod_created(attempt, result, now),
                    RequestKind::FindPod(attempt, _) => self.pod_found(&kind, attempt, result, now),
                    RequestKind::LookUpImage(image) => self.image_looked_up(&kind, image, result, now),
                    RequestKind::Pod(pod, action) => self.pod_request_done(pod, *action, result, now),
                    RequestKind::Object(id) => self.object_request_done(&kind, id, result, now),
                }
            }
        }
    }

    /// Call it after each batch of events, and when its last output's `wake` has come.
    pub fn poll(&mut self, shared_state: &SharedState, now: Timestamp) -> Output {
        let mut round = Poll { now, shared_state, output: Output::default() };
        self.take_in_workflow(&round);
        loop {
            self.observe_pods(&round);
            self.decide(&mut round);
            let dirty = std::mem::take(&mut self.dirty);
            self.launch_pods(&mut round);
            // An attempt can end with no request, as when its pod cannot be built.
            if !std::mem::replace(&mut self.dirty, dirty) {
                break;
            }
            self.dirty = true;
        }
        self.tend_pods(&mut round);
        self.send_object_requests(&mut round);
        self.read_workflow(&mut round);
        Output {
            requests: std::mem::take(&mut self.requests.requests),
            samples: std::mem::take(&mut self.samples),
            overdue: self.pods.overdue.values().sum(),
            denials: self.denials(),
            ..round.output
        }
    }

    /// The workflow as it was last read or written.
    pub fn workflow(&self) -> Option<&Workflow> {
        self.store.workflow()
    }

    /// Whether there is nothing left to look after. A later event needs a new reconciler.
    pub fn is_done(&self) -> bool {
        self.store.is_over()
            && self.pods.is_empty()
            && self.launcher.is_empty()
            && self.requests.running() == 0
    }

    fn denials(&self) -> Vec<Denial> {
        let denial = |(kind, (trouble, said)): (&RequestKind, &(AccessProblem, String))| {
            let (pod, action) = match kind {
                RequestKind::Pod(pod, action) => {
                    (Some(&self.pods.all.get(&pod.uid)?.pod), format!("{action:?} its pod"))
                }
                RequestKind::SaveWorkflow => (None, "write its status".into()),
                _ => (None, "read it".into()),
            };
            let version = pod.map(|pod| pod.metadata.resource_version.clone());
            Some(Denial {
                pod: pod.map(|pod| PodRef::of(pod)),
                resource_version: version.unwrap_or_else(|| self.store.version.to_string()),
                trouble: *trouble,
                message: format!("the controller cannot {}: {said}", action.to_lowercase()),
            })
        };
        self.requests.denied.iter().filter_map(denial).take(MAX_DENIALS).collect()
    }

    fn awaits(&self, attempt: &AttemptId) -> bool {
        self.workflow().is_some_and(|workflow| workflow.awaits(attempt))
    }

    fn observe(&mut self, attempt: &AttemptId, observation: Observation) {
        if self.observations.get(attempt) != Some(&observation) {
            self.observations.insert(attempt.clone(), observation);
            self.dirty = true;
        }
    }
}

/// Resource versions of one object are numbers that only grow.
fn version(text: &str) -> u128 {
    text.parse().unwrap_or(0)
}

fn json_body(value: serde_json::Value) -> Vec<u8> {
    value.to_string().into_bytes()
}
