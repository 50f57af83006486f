//! Runs the engine on the stored workflow, and decides when its result is written.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{AttemptId, Baseline, DecodeError, StatedWait, Workflow};
use serde_json::Value;

use super::context::{Context, Poll};
use super::store::LARGE_TREE;
use super::warm::WarmPods;
use super::{REQUEST_TIMEOUT, RequestError, RequestKind};
use crate::workflow::{self, Answer, Grants, ObjectRequest, Plan, World};

/// How long a change that only shows progress waits for one that matters, to be written with it.
const PROGRESS_DELAY: SignedDuration = SignedDuration::from_secs(1);
/// A pass and a write cost in proportion to the tree, so those of a large tree are this far apart for each node:
/// four a second at 1,000 nodes, and one in 2.5 s at 10,000.
const PAUSE_PER_NODE: SignedDuration = SignedDuration::from_micros(250);
/// A costly pass is followed by a pause of several times its length, so that one workflow cannot keep a core busy.
const PAUSE_PER_STEP: SignedDuration = SignedDuration::from_nanos(200);
const COSTLY_STEPS: usize = 1_000_000;

#[derive(Default)]
pub(super) struct StatusWriter {
    /// Why the workflow may not start yet.
    pub queued: Option<StatedWait>,
    pub grants: Grants,
    /// An earlier run, from which durations are estimated.
    pub baseline: Option<Baseline>,
    /// Why the workflow must be ended as an Error, until that is stored.
    pub abort: Option<String>,
    /// When the engine wants its next pass, if nothing changes.
    engine_wake: Option<Timestamp>,
    /// When a change that only shows progress must be written.
    save_by: Option<Timestamp>,
    paused_until: Timestamp,
}

/// What the rest of the reconciler may do now.
pub(super) enum Decision {
    /// Nothing: no pass was due, or its whole plan waits for a write.
    Wait,
    /// These attempts may be stopped, and the rest of the plan waits for a write.
    Stop(BTreeSet<AttemptId>),
    /// The plan needs no write.
    Apply(Box<Plan>),
}

impl StatusWriter {
    /// Someone else has written the workflow. If they have damaged it, it is ended.
    pub fn start_over(&mut self, damage: Option<DecodeError>) {
        (self.abort, self.paused_until) = (damage.map(|damage| damage.to_string()), Timestamp::MIN);
    }

    /// Makes a pass if one is due, and starts the write of its result if that cannot wait.
    pub fn decide(
        &mut self,
        context: &mut Context,
        answers: &BTreeMap<ObjectRequest, Answer>,
        warm: &WarmPods,
        poll: &mut Poll,
    ) -> Decision {
        let now = poll.now;
        let (Some(stored), None) = (context.store.workflow(), &context.store.saving) else {
            return Decision::Wait;
        };
        let backoff = context.requests.backoff_until(&RequestKind::SaveWorkflow);
        let earliest = backoff.unwrap_or(Timestamp::MIN).max(self.paused_until);
        let due = if context.dirty { Some(earliest) } else { self.timer().map(|timer| timer.max(earliest)) };
        if due.is_none_or(|due| due > now) {
            poll.wake_at(due);
            return Decision::Wait;
        }
        context.dirty = false;
        let world = World {
            now,
            config: &poll.shared_state.config,
            attempts: &context.observations,
            answers,
            grants: &self.grants,
            queued: self.queued.as_ref(),
            has_services: true,
        };
        let is_save_due = self.save_by.is_some_and(|by| by <= now);
        let Some((next, plan, body)) =
            advance_or_abort(stored, &world, warm, self.baseline.as_ref(), &mut self.abort, is_save_due)
        else {
            return Decision::Wait;
        };
        let pause = pause_for_nodes(&next).max(pause(PAUSE_PER_STEP, plan.steps, COSTLY_STEPS));
        if pause.is_positive() {
            self.paused_until = now + pause;
        }
        self.engine_wake = plan.wake;

        let Some(body) = body else {
            let has_changed = next != *stored;
            if !has_changed {
                context.requests.denied.remove(&RequestKind::SaveWorkflow);
            }
            self.save_by = has_changed.then(|| self.save_by.unwrap_or(now + PROGRESS_DELAY));
            poll.wake_at(self.timer());
            return Decision::Apply(plan.into());
        };
        // A stop that follows from what is stored already need not wait for the write. One that ends a
        // scope or a daemon must: were the write to fail, the next pass would take that end for a failure.
        let is_up =
            |attempt: &AttemptId| next.status.nodes.get(&attempt.node).is_some_and(|node| node.daemoned);
        let decision = match next.state.closing != stored.state.closing || plan.stop.iter().any(is_up) {
            true => Decision::Wait,
            false => Decision::Stop(plan.stop.clone()),
        };
        context.requests.send(RequestKind::SaveWorkflow, now, || body);
        (context.store.saving, self.save_by) = (Some((next, plan)), None);
        decision
    }

    /// After a write that succeeded, returns its plan and the workflow that it replaced.
    pub fn saved(
        &mut self,
        context: &mut Context,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) -> Option<(Plan, Option<Box<Workflow>>)> {
        let (next, plan) = context.store.saving.take()?;
        let failure = match result {
            Ok(reply) => {
                context.requests.reset(&RequestKind::SaveWorkflow);
                (self.abort, context.earlier_write_until) = (None, Timestamp::MIN);
                return Some((plan, context.store.adopt_saved(next, &reply)));
            }
            Err(failure) => failure,
        };
        context.requests.back_off(&RequestKind::SaveWorkflow, now);
        if matches!(failure, RequestError::Unknown(_)) && !next.state.warm_pods.is_empty() {
            context.earlier_write_until = context.earlier_write_until.max(now + REQUEST_TIMEOUT);
        }
        // Even a change that only shows progress is due by now.
        (self.save_by, context.dirty) = (Some(now), true);
        match failure {
            RequestError::Conflict | RequestError::NotFound | RequestError::AlreadyExists => {
                context.store.want_read();
            }
            RequestError::Busy(reason) | RequestError::Denied(_, reason) | RequestError::Unknown(reason) => {
                tracing::warn!(reason, "cannot save the workflow yet")
            }
            RequestError::Refused(reason) => {
                tracing::error!(reason, "the API server refuses the workflow");
                self.abort.get_or_insert(format!("the API server refused the workflow's status: {reason}"));
            }
        }
        None
    }

    fn timer(&self) -> Option<Timestamp> {
        self.engine_wake.into_iter().chain(self.save_by).min()
    }
}

/// The next workflow, its plan and, if it is to be written now, its JSON.
///
/// If the engine panics or its result cannot be stored, the engine is asked to end the workflow. If that fails
/// too, the workflow is ended without the engine.
fn advance_or_abort(
    stored: &Workflow,
    world: &World,
    warm: &WarmPods,
    baseline: Option<&Baseline>,
    abort: &mut Option<String>,
    is_save_due: bool,
) -> Option<(Workflow, Plan, Option<Vec<u8>>)> {
    loop {
        let mut next = stored.clone();
        if let Some(reason) = abort {
            workflow::abort(&mut next, reason.clone());
        }
        let problem = match catch_unwind(AssertUnwindSafe(|| workflow::advance(&mut next, world))) {
            Ok(plan) => {
                next.mark_expiry();
                if next.status.is_finished() && !stored.status.is_finished() {
                    next.mark_for_archiving(&world.config.persistence);
                }
                baseline.inspect(|baseline| baseline.estimate(&mut next));
                let is_urgent = warm.write_into(&mut next) || plan.urgent || abort.is_some() || is_save_due;
                let must_write = is_urgent && next != *stored;
                let body = must_write.then(|| {
                    next.status.sum_nodes();
                    next.encode_compressing_above(world.config.compress_nodes_above)
                });
                match body.transpose() {
                    Ok(body) => return Some((next, plan, body)),
                    Err(error) => next.state.aborted.unwrap_or_else(|| error.to_string()),
                }
            }
            Err(_) => {
                "the controller met a fault of its own in this workflow; its log has the details".into()
            }
        };
        tracing::error!(problem, "the workflow cannot go on");
        if let Some(reason) = abort {
            let has_pods = world.attempts.values().any(|seen| seen.alive);
            let ended = stored.aborted(reason, has_pods, &world.config.persistence, world.now);
            let (next, body) =
                ended.inspect_err(|error| tracing::error!(%error, "the workflow cannot be ended")).ok()?;
            return Some((next, Plan::default(), body));
        }
        *abort = Some(problem);
    }
}

/// The least time between two writes of a workflow of this size.
pub(super) fn pause_for_nodes(workflow: &Workflow) -> SignedDuration {
    pause(PAUSE_PER_NODE, workflow.status.nodes.len(), LARGE_TREE)
}

fn pause(each: SignedDuration, count: usize, free: usize) -> SignedDuration {
    each * if count > free { i32::try_from(count).unwrap_or(i32::MAX) } else { 0 }
}
