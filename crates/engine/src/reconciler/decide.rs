//! Running the engine on the stored workflow, writing its result, and then acting on its plan.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{AttemptId, Workflow};
use serde_json::Value;

use super::store::{StoredWorkflow, version_of};
use super::{Poll, Reconciler, RequestError, RequestKind};
use crate::workflow::{
    Plan, World, {self},
};

/// How long a change that only shows progress waits for one that matters, to be written with it.
const LAZY: SignedDuration = SignedDuration::from_secs(1);
/// A pass and a write cost in proportion to the tree, so they are this far apart for each node:
/// four a second at 1,000 nodes, and one in 2.5 s at 10,000.
const PACE_PER_NODE: SignedDuration = SignedDuration::from_micros(250);
/// A costly pass is followed by a rest of several times its length, so that one workflow cannot keep a core busy.
const PACE_PER_STEP: SignedDuration = SignedDuration::from_nanos(200);
const UNPACED_STEPS: usize = 1_000_000;
const UNPACED_NODES: usize = 200;

impl Reconciler {
    /// Runs the engine, and writes its result if that cannot wait.
    pub(super) fn decide(&mut self, round: &mut Poll) {
        let (store, now) = (&mut self.store, round.now);
        let StoredWorkflow::Stored(stored) = &store.held else {
            self.object_requests.clear();
            self.kept.wanted.clear();
            self.requests.refresh(&RequestKind::SaveWorkflow);
            return;
        };
        if store.saving.is_some() {
            return;
        }
        let timer = store.engine_wake.into_iter().chain(store.save_by).min();
        let earliest = self
            .requests
            .resting_until(&RequestKind::SaveWorkflow)
            .unwrap_or(Timestamp::MIN)
            .max(store.paced_until);
        let due = if self.dirty { Some(earliest) } else { timer.map(|timer| timer.max(earliest)) };
        if due.is_none_or(|due| due > now) {
            return round.wake_at(due);
        }
        self.dirty = false;
        let (config, queued) = (&round.shared_state.config, self.queued.as_ref());
        let world = World {
            now,
            config,
            attempts: &self.observations,
            answers: &self.answers,
            grants: &self.grants,
            queued,
            has_services: true,
        };
        let (next, plan, body) = loop {
            let mut next = Workflow::clone(stored);
            if let Some(reason) = &store.abort {
                workflow::abort(&mut next, reason.clone());
            }
            let problem = match catch_unwind(AssertUnwindSafe(|| workflow::advance(&mut next, &world))) {
                Ok(plan) => {
                    next.mark_expiry();
                    let pressing =
                        plan.urgent || store.abort.is_some() || store.save_by.is_some_and(|by| by <= now);
                    match (pressing && next != **stored).then(|| next.encode()).transpose() {
                        Ok(body) => break (next, plan, body),
                        Err(error) => next.state.aborted.unwrap_or_else(|| error.to_string()),
                    }
                }
                Err(_) => {
                    "the controller met a fault of its own in this workflow; its log has the details".into()
                }
            };
            tracing::error!(problem, "the workflow cannot go on");
            let Some(reason) = &store.abort else {
                store.abort = Some(problem);
                continue;
            };
            match stored.aborted(reason, self.observations.values().any(|seen| seen.alive), now) {
                Ok((next, body)) => break (next, Plan::default(), body),
                Err(error) => return tracing::error!(%error, "the workflow cannot be ended"),
            }
        };
        let pace = |each: SignedDuration, count: usize, unpaced: usize| {
            (count > unpaced).then(|| now + each * i32::try_from(count).unwrap_or(i32::MAX))
        };
        let by_nodes = pace(PACE_PER_NODE, next.status.nodes.len(), UNPACED_NODES);
        if let Some(until) = by_nodes.max(pace(PACE_PER_STEP, plan.steps, UNPACED_STEPS)) {
            store.paced_until = until;
        }
        store.engine_wake = plan.wake;
        // A stop that follows from what is stored already need not wait for the write. One that ends a
        // scope or a daemon must: were the write to fail, the next pass would take that end for a failure.
        let is_up =
            |attempt: &AttemptId| next.status.nodes.get(&attempt.node).is_some_and(|node| node.daemoned);
        let (changed, closes) =
            (body.is_some() || next != **stored, next.state.closing != stored.state.closing);
        if !closes && !plan.stop.iter().any(is_up) {
            self.want_stopped(&plan);
        }
        let store = &mut self.store;
        match body {
            Some(body) => {
                self.requests.ask(RequestKind::SaveWorkflow, now, || body);
                (store.saving, store.save_by) = (Some((next, plan)), None);
            }
            None => {
                if !changed {
                    self.requests.denied.remove(&RequestKind::SaveWorkflow);
                }
                store.save_by = changed.then(|| store.save_by.unwrap_or(now + LAZY));
                round.wake_at(store.engine_wake.into_iter().chain(store.save_by).min());
                self.follow(plan, None);
            }
        }
    }

    fn want_stopped(&mut self, plan: &Plan) {
        for attempt in plan.stop.symmetric_difference(&self.stops) {
            self.pods.touch_attempt(attempt);
        }
        self.stops.clone_from(&plan.stop);
        self.store.undecided = false;
    }

    /// Acts on a plan whose workflow is stored. `before` is the version that our write replaced.
    fn follow(&mut self, plan: Plan, before: Option<&Workflow>) {
        self.want_stopped(&plan);
        let has_launches = !plan.launch.is_empty();
        for attempt in plan.launch {
            let fresh = before.is_some_and(|before| !before.awaits(&attempt.id));
            self.take_on(attempt, fresh);
        }
        if has_launches && let Err(reason) = workflow::check_waiting(self.launcher.sizes()) {
            (self.store.abort, self.dirty) = (Some(reason), true);
        }
        plan.seek.into_iter().for_each(|attempt| self.seek(attempt));
        if plan.object_requests.is_empty() {
            self.answers.clear();
        }
        (self.object_requests, self.kept.wanted) = (plan.object_requests, plan.kept);
        self.samples.extend(plan.samples);
    }

    pub(super) fn workflow_saved(&mut self, result: Result<Value, RequestError>, now: Timestamp) {
        let Some((mut next, plan)) = self.store.saving.take() else { return };
        match result {
            Ok(saved) => {
                self.requests.refresh(&RequestKind::SaveWorkflow);
                next.metadata.resource_version =
                    saved["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
                (self.store.version, self.store.abort) = (version_of(&saved), None);
                self.earlier_write_until = Timestamp::MIN;
                let before = self.store.hold(StoredWorkflow::Stored(next.into()));
                let before =
                    if let StoredWorkflow::Stored(before) = &before { Some(&**before) } else { None };
                self.follow(plan, before);
                self.forget_podless();
                self.pods.touch_all();
            }
            Err(failure) => {
                self.requests.rest(&RequestKind::SaveWorkflow, now);
                // Even a change that only shows progress is due by now.
                (self.store.save_by, self.dirty) = (Some(now), true);
                match failure {
                    RequestError::Conflict | RequestError::NotFound | RequestError::AlreadyExists => {
                        self.store.want_read();
                    }
                    RequestError::Busy(reason)
                    | RequestError::Denied(_, reason)
                    | RequestError::Unknown(reason) => {
                        tracing::warn!(reason, "cannot save the workflow yet")
                    }
                    RequestError::Refused(reason) => {
                        tracing::error!(reason, "the API server refuses the workflow");
                        self.store
                            .abort
                            .get_or_insert(format!("the API server refused the workflow's status: {reason}"));
                    }
                }
            }
        }
    }
}

/// Whether its tree is large, or one pass could be long.
pub(super) fn is_weighty(workflow: &Workflow) -> bool {
    let status = &workflow.status;
    status.nodes.len() > UNPACED_NODES
        || status.stored_workflow_template_spec.is_some()
        || may_be_costly(workflow.written_spec())
}

/// Whether this part of a Workflow object can stand for much more work than its own size.
pub(super) fn may_be_costly(value: &Value) -> bool {
    const FIELDS: [&str; 9] = [
        "steps",
        "dag",
        "hooks",
        "retryStrategy",
        "expression",
        "when",
        "workflowTemplateRef",
        "containerSet",
        "compressedNodes",
    ];
    match value {
        Value::String(text) => text.contains("{{"),
        Value::Array(items) => items.iter().any(may_be_costly),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| FIELDS.contains(&key.as_str()) || key.contains("{{") || may_be_costly(value)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
