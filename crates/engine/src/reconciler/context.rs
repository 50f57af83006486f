//! What the parts of a reconciler share. Each part keeps the rest of its state to itself.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, StatedWait, Workflow};

use super::requests::Requests;
use super::store::Store;
use super::{Output, REQUEST_TIMEOUT, SharedState, WorkflowRef};
use crate::workflow::Observation;

pub(super) struct Context {
    pub workflow_ref: WorkflowRef,
    pub store: Store,
    pub requests: Requests,
    /// What the engine is told of each attempt.
    pub observations: BTreeMap<AttemptId, Observation>,
    /// The attempts that the engine wants stopped.
    pub stops: BTreeSet<AttemptId>,
    /// Until then, a create whose reply was lost may still take effect.
    pub doubt_until: Timestamp,
    /// Until then, an earlier leader's write of the workflow may still take effect. One of ours rules that out.
    pub earlier_write_until: Timestamp,
    /// Whether something has changed since the engine's last pass.
    pub dirty: bool,
}

impl Context {
    pub fn workflow(&self) -> Option<&Workflow> {
        self.store.workflow()
    }

    /// Whether the stored workflow still waits for this attempt to run.
    pub fn wants(&self, attempt: &AttemptId) -> bool {
        self.workflow().is_some_and(|workflow| workflow.awaits(attempt)) && !self.stops.contains(attempt)
    }

    pub fn observe(&mut self, attempt: &AttemptId, observation: Observation) {
        if self.observations.get(attempt) != Some(&observation) {
            self.observations.insert(attempt.clone(), observation);
            self.dirty = true;
        }
    }

    pub fn observe_wait(&mut self, attempt: &AttemptId, wait: impl Into<StatedWait>) {
        self.observe(attempt, Observation::waiting(wait));
    }

    /// A create whose result nobody knows may have been sent as late as `now`.
    pub fn doubt_creates(&mut self, now: Timestamp) {
        self.doubt_until = self.doubt_until.max(now + REQUEST_TIMEOUT);
    }
}

/// One call of [`Reconciler::poll`](super::Reconciler::poll).
pub(super) struct Poll<'a> {
    pub now: Timestamp,
    pub shared_state: &'a SharedState,
    pub output: Output,
}

impl Poll<'_> {
    pub fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        self.output.wake = self.output.wake.into_iter().chain(time.into()).min();
    }
}
