//! Running the engine on the stored workflow, writing its result, and then acting on its plan.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::store::{Held, version_of};
use super::{Failure, Job, Round, Warden};
use crate::engine::{self, Plan, World};
use crate::manifest::Step;
use crate::status::{AttemptId, Workflow};

/// How long a change that only shows progress waits for one that matters, to be written with it.
const LAZY: SignedDuration = SignedDuration::from_secs(1);
/// A pass and a write cost in proportion to the tree, so they are this far apart for each node:
/// four a second at 1,000 nodes, and one in 2.5 s at 10,000.
const PACE_PER_NODE: SignedDuration = SignedDuration::from_micros(250);
const UNPACED_NODES: usize = 200;

impl Warden {
    /// Runs the engine, and writes its result if that cannot wait.
    pub(super) fn decide(&mut self, round: &mut Round) {
        let (store, now) = (&mut self.store, round.now);
        let Held::Stored(stored) = &store.held else {
            self.errands.clear();
            self.kept.wanted.clear();
            self.jobs.refresh(&Job::SaveWorkflow);
            return;
        };
        if store.saving.is_some() {
            return;
        }
        let timer = store.engine_wake.into_iter().chain(store.save_by).min();
        let earliest =
            self.jobs.resting_until(&Job::SaveWorkflow).unwrap_or(Timestamp::MIN).max(store.paced_until);
        let due = if self.dirty { Some(earliest) } else { timer.map(|timer| timer.max(earliest)) };
        if due.is_none_or(|due| due > now) {
            return round.wake_at(due);
        }
        self.dirty = false;
        let (config, queued) = (&round.surroundings.config, self.queued.as_ref());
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
                engine::abort(&mut next, reason.clone());
            }
            let problem = match catch_unwind(AssertUnwindSafe(|| engine::advance(&mut next, &world))) {
                Ok(plan) => {
                    next.mark_expiry();
                    let pressing =
                        plan.urgent || store.abort.is_some() || store.save_by.is_some_and(|by| by <= now);
                    match (pressing && next != **stored).then(|| next.encode()).transpose() {
                        Ok(body) => break (next, plan, body),
                        Err(error) => error.to_string(),
                    }
                }
                Err(_) => {
                    "the controller met a fault of its own in this workflow; its log has the details".into()
                }
            };
            tracing::error!(problem, "the workflow cannot go on");
            if store.abort.replace(problem).is_some() {
                self.jobs.rest(&Job::SaveWorkflow, now);
                store.engine_wake = Some(now);
                return round.wake_at(self.jobs.resting_until(&Job::SaveWorkflow));
            }
        };
        let nodes = next.status.nodes.len();
        if nodes > UNPACED_NODES {
            store.paced_until = now + PACE_PER_NODE * i32::try_from(nodes).unwrap_or(i32::MAX);
        }
        store.engine_wake = plan.wake;
        // A stop that follows from what is stored already need not wait for the write. One that ends a
        // scope or a daemon must: were the write to fail, the next pass would take that end for a failure.
        let is_up =
            |attempt: &AttemptId| next.status.nodes.get(&attempt.node).is_some_and(|node| node.daemoned);
        let (changed, closes) =
            (body.is_some() || next != **stored, next.ledger.closing != stored.ledger.closing);
        if !closes && !plan.stop.iter().any(is_up) {
            self.want_stopped(&plan);
        }
        let store = &mut self.store;
        match body {
            Some(body) => {
                self.jobs.ask(Job::SaveWorkflow, now, || body);
                (store.saving, store.save_by) = (Some((next, plan)), None);
            }
            None => {
                if !changed {
                    self.jobs.denied.remove(&Job::SaveWorkflow);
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
        for attempt in plan.launch {
            let fresh = before.is_some_and(|before| !before.awaits(&attempt.id));
            self.take_on(attempt, fresh);
        }
        plan.seek.into_iter().for_each(|attempt| self.seek(attempt));
        if plan.errands.is_empty() {
            self.answers.clear();
        }
        (self.errands, self.kept.wanted) = (plan.errands, plan.kept);
        self.samples.extend(plan.samples);
    }

    pub(super) fn workflow_saved(&mut self, result: Result<Value, Failure>, now: Timestamp) {
        let Some((mut next, plan)) = self.store.saving.take() else { return };
        match result {
            Ok(saved) => {
                self.jobs.refresh(&Job::SaveWorkflow);
                next.metadata.resource_version =
                    saved["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
                (self.store.version, self.store.abort) = (version_of(&saved), None);
                let before = self.store.hold(Held::Stored(next.into()));
                let before = if let Held::Stored(before) = &before { Some(&**before) } else { None };
                self.follow(plan, before);
                self.forget_podless();
                self.pods.touch_all();
            }
            Err(failure) => {
                self.jobs.rest(&Job::SaveWorkflow, now);
                // Even a change that only shows progress is due by now.
                (self.store.save_by, self.dirty) = (Some(now), true);
                match failure {
                    Failure::Conflict | Failure::NotFound | Failure::AlreadyExists => {
                        self.store.want_read();
                    }
                    Failure::Busy(reason) | Failure::Denied(_, reason) | Failure::Unknown(reason) => {
                        tracing::warn!(reason, "cannot save the workflow yet")
                    }
                    Failure::Refused(reason) => {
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

/// Whether its tree is large, or a loop could make it so in one pass.
pub(super) fn is_weighty(workflow: &Workflow) -> bool {
    let own = workflow.running_spec().into_iter().flat_map(|spec| &spec.templates);
    let mut templates = own.chain(workflow.status.stored_templates.values().map(|stored| &**stored));
    workflow.status.nodes.len() > UNPACED_NODES || templates.any(|it| it.calls().any(Step::loops))
}
