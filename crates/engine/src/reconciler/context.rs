//! What the parts of a reconciler share. Each part keeps the rest of its state to itself.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, StatedWait, Workflow};
use podreeve_protocol::Directive;

use super::requests::Requests;
use super::store::Store;
use super::{Executor, Output, REQUEST_TIMEOUT, SharedState, WorkflowRef};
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
    /// Until then, a write of the workflow whose result we do not know, such as an earlier leader's, may still take
    /// effect. One of ours that succeeds rules that out.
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
    /// Whether `time` has come. If not, there is a poll at that time.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        self.wake_at((time > self.now).then_some(time));
        time <= self.now
    }

    pub fn tell(&mut self, pod_uid: &str, container: &str, directive: Directive) {
        self.output
            .directives
            .push((Executor { pod_uid: pod_uid.into(), container: container.into() }, directive));
    }

    pub fn tell_item(&mut self, pod_uid: &str, container: &str, attempt: &AttemptId, directive: Directive) {
        self.tell(
            pod_uid,
            container,
            Directive::Item { attempt: attempt.to_string(), item: directive.into() },
        );
    }

    pub fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        self.output.wake = self.output.wake.into_iter().chain(time.into()).min();
    }
}
