//! The workflow as the API server holds it: which version is the newest, and when to read it live.

use jiff::Timestamp;
use podreeve_model::status::{DecodeError, Holds, Wait, Workflow, names};
use serde_json::Value;

use super::decide::{is_weighty, may_be_costly};
use super::requests::RequestState;
use super::{Poll, REQUEST_TIMEOUT, Reconciler, RequestError, RequestKind, version};
use crate::managed_fields;
use crate::workflow::Plan;

#[derive(Default)]
pub(super) struct Store {
    pub held: StoredWorkflow,
    /// The newest version that has been held. A deletion comes after them all.
    pub version: u128,
    /// The reconciler's stops do not follow from `held` yet, so no pod may be created.
    pub undecided: bool,
    /// A newer object than `held`, perhaps, which waits for the write under way.
    offered: Option<Value>,
    pub saving: Option<(Workflow, Plan)>,
    /// Live reads are numbered, so that one can be known to have begun after some other fact.
    reads_begun: u64,
    reads_done: u64,
    read_wanted: u64,
    /// The watch has stopped showing the workflow.
    left: bool,
    /// Why the workflow must be ended, until that is stored.
    pub abort: Option<String>,
    pub engine_wake: Option<Timestamp>,
    pub save_by: Option<Timestamp>,
    pub paced_until: Timestamp,
    is_weighty: bool,
}

#[derive(Default)]
pub(super) enum StoredWorkflow {
    #[default]
    Unknown,
    Stored(Box<Workflow>),
    /// Deleted, or handed to another controller.
    Gone,
    /// A later version of Podreeve wrote it. Neither it nor its pods are touched.
    Foreign,
}

impl Store {
    pub fn workflow(&self) -> Option<&Workflow> {
        match &self.held {
            StoredWorkflow::Stored(workflow) => Some(workflow),
            StoredWorkflow::Unknown | StoredWorkflow::Gone | StoredWorkflow::Foreign => None,
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.held, StoredWorkflow::Gone)
    }

    pub fn is_over(&self) -> bool {
        self.offered.is_none()
            && (self.is_gone() || self.workflow().is_some_and(|workflow| workflow.status.is_finished()))
    }

    pub fn offer(&mut self, object: Value) {
        if self.offered.as_ref().is_none_or(|offered| version_of(offered) < version_of(&object)) {
            self.offered = Some(object);
        }
    }

    /// Returns what was held before.
    pub fn hold(&mut self, held: StoredWorkflow) -> StoredWorkflow {
        self.is_weighty = matches!(&held, StoredWorkflow::Stored(workflow) if is_weighty(workflow));
        std::mem::replace(&mut self.held, held)
    }

    pub fn distrust(&mut self) {
        self.left = true;
    }

    /// Asks for a live read that begins from now on, and returns its number.
    pub fn want_read(&mut self) -> u64 {
        self.read_wanted = self.reads_begun + 1;
        self.read_wanted
    }

    /// Whether the read of that number has come back, and what it found has been taken in.
    pub fn has_read(&self, number: u64) -> bool {
        self.reads_done >= number && self.offered.is_none()
    }
}

pub(super) fn version_of(object: &Value) -> u128 {
    version(object["metadata"]["resourceVersion"].as_str().unwrap_or_default())
}

impl Reconciler {
    /// Whether a poll may take long.
    pub fn may_be_slow(&self) -> bool {
        self.store.is_weighty || self.store.offered.as_ref().is_some_and(may_be_costly)
    }

    /// Adopts the offered object, if it is newer than what we hold.
    pub(super) fn take_in_workflow(&mut self, round: &Poll) {
        let store = &mut self.store;
        if store.saving.is_some() {
            return;
        }
        let Some(object) = store.offered.take().filter(|object| version_of(object) > store.version) else {
            return;
        };
        let is_first = matches!(store.held, StoredWorkflow::Unknown);
        (store.version, store.undecided) = (version_of(&object), true);
        let instance = object["metadata"]["labels"][names::INSTANCE_ID].as_str().unwrap_or_default();
        let ours = instance == round.shared_state.config.instance_id
            && object["metadata"]["deletionTimestamp"].is_null()
            && !managed_fields::is_run_by_argo(&object);
        let held = match Workflow::decode_or_salvage(object) {
            _ if !ours => StoredWorkflow::Gone,
            Ok((workflow, damage)) => {
                store.abort = damage.map(|damage| damage.to_string());
                self.holds = Holds::of(&workflow).map_err(|error| Wait::UnreadableHolds.with(error.0));
                StoredWorkflow::Stored(workflow.into())
            }
            Err(error @ (DecodeError::Version(_) | DecodeError::Malformed { .. })) => {
                tracing::error!(%error, "leaving the workflow alone");
                StoredWorkflow::Foreign
            }
        };
        store.hold(held);
        (store.paced_until, self.dirty) = (Timestamp::MIN, true);
        self.pods.touch_all();
        let is_new = |workflow: &Workflow| workflow.status.nodes.is_empty() && workflow.state.epoch == 0;
        if is_first && !self.workflow().is_some_and(is_new) {
            self.inherit(round.now);
        }
    }

    /// Another reconciler has had this workflow. Even one whose leader left in good order, with every
    /// request answered, may have had "unknown" for the answer to a create.
    fn inherit(&mut self, now: Timestamp) {
        self.doubt_until = self.doubt_until.max(now + REQUEST_TIMEOUT);
    }

    pub(super) fn read_workflow(&mut self, round: &mut Poll) {
        let store = &mut self.store;
        // Our own last write takes the workflow out of the watch, and that needs no check.
        let left = store.saving.is_none() && std::mem::take(&mut store.left) && !store.is_over();
        if left || (matches!(store.held, StoredWorkflow::Unknown) && store.reads_begun == 0) {
            store.want_read();
        }
        if store.read_wanted > store.reads_done {
            let asked = self.requests.ask(RequestKind::ReadWorkflow, round.now, Vec::new);
            store.reads_begun += u64::from(asked == RequestState::Started);
            round.wake_at(asked.again());
        }
    }

    pub(super) fn workflow_read(&mut self, result: Result<Value, RequestError>, now: Timestamp) {
        match result {
            Ok(object) if object["metadata"]["uid"] == *self.subject.uid => self.store.offer(object),
            Ok(_) | Err(RequestError::NotFound) => {
                if matches!(self.store.held, StoredWorkflow::Unknown) {
                    self.inherit(now);
                }
                self.store.hold(StoredWorkflow::Gone);
                (self.store.version, self.store.offered, self.store.saving) = (u128::MAX, None, None);
            }
            Err(failure) => {
                tracing::warn!(%failure, "cannot read the workflow yet");
                self.requests.rest(&RequestKind::ReadWorkflow, now);
                return;
            }
        }
        self.requests.refresh(&RequestKind::ReadWorkflow);
        self.store.reads_done = self.store.reads_begun;
        self.pods.touch_all();
    }
}
