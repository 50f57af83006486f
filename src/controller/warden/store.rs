//! The workflow as the API server holds it: reading it, running the engine on it, and writing it back.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::jobs::Asked;
use super::{Failure, Job, REQUEST_TIMEOUT, Round, Warden, version};
use crate::engine::{self, Plan, World};
use crate::status::{AttemptId, DecodeError, Holds, Phase, Workflow, names};

/// On a finished workflow that has a `ttlStrategy`: when to delete it, in seconds since the epoch.
pub const EXPIRY_LABEL: &str = "podreeve.dev/expires-at";

/// How long a change that only shows progress waits for one that matters, to be written with it.
const LAZY: SignedDuration = SignedDuration::from_secs(1);
/// A pass and a write cost in proportion to the tree, so they are this far apart for each node:
/// four a second at 1,000 nodes, and one in 2.5 s at 10,000.
const PACE_PER_NODE: SignedDuration = SignedDuration::from_micros(250);
const UNPACED_NODES: usize = 200;

#[derive(Default)]
pub(super) struct Store {
    held: Held,
    /// The newest version that has been held. A deletion comes after them all.
    version: u128,
    /// The warden's stops do not follow from `held` yet, so no pod may be created.
    pub undecided: bool,
    /// A newer object than `held`, perhaps, which waits for the write under way.
    offered: Option<Value>,
    saving: Option<(Workflow, Plan)>,
    /// Live reads are numbered, so that one can be known to have begun after some other fact.
    reads_begun: u64,
    reads_done: u64,
    read_wanted: u64,
    /// The watch has stopped showing the workflow.
    left: bool,
    /// Why the workflow must be ended, until that is stored.
    abort: Option<String>,
    engine_wake: Option<Timestamp>,
    save_by: Option<Timestamp>,
    paced_until: Timestamp,
    is_weighty: bool,
}

#[derive(Default)]
enum Held {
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
            Held::Stored(workflow) => Some(workflow),
            Held::Unknown | Held::Gone | Held::Foreign => None,
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.held, Held::Gone)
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
    fn hold(&mut self, held: Held) -> Held {
        self.is_weighty = matches!(&held, Held::Stored(workflow) if is_weighty(workflow));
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

/// Whether its tree is large, or a loop could make it so in one pass.
fn is_weighty(workflow: &Workflow) -> bool {
    let own = workflow.running_spec().into_iter().flat_map(|spec| &spec.templates);
    let mut templates = own.chain(workflow.status.stored_templates.values().map(|stored| &**stored));
    workflow.status.nodes.len() > UNPACED_NODES || templates.any(|it| it.calls().any(engine::is_loop))
}

fn version_of(object: &Value) -> u128 {
    version(object["metadata"]["resourceVersion"].as_str().unwrap_or_default())
}

impl Warden {
    /// Whether a poll may take long.
    pub fn may_be_slow(&self) -> bool {
        self.store.is_weighty
    }

    /// Adopts the offered object, if it is newer than what we hold.
    pub(super) fn take_in_workflow(&mut self, round: &Round) {
        let store = &mut self.store;
        if store.saving.is_some() {
            return;
        }
        let Some(object) = store.offered.take().filter(|object| version_of(object) > store.version) else {
            return;
        };
        let is_first = matches!(store.held, Held::Unknown);
        (store.version, store.undecided) = (version_of(&object), true);
        let instance = object["metadata"]["labels"][names::INSTANCE_ID].as_str().unwrap_or_default();
        let ours = instance == round.surroundings.config.instance_id
            && object["metadata"]["deletionTimestamp"].is_null();
        let held = match Workflow::decode_or_salvage(object) {
            _ if !ours => Held::Gone,
            Ok((workflow, damage)) => {
                store.abort = damage.map(|damage| damage.to_string());
                self.holds =
                    Holds::of(&workflow).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
                Held::Stored(workflow.into())
            }
            Err(error @ (DecodeError::Version(_) | DecodeError::Malformed { .. })) => {
                tracing::error!(%error, "leaving the workflow alone");
                Held::Foreign
            }
        };
        store.hold(held);
        (store.paced_until, self.dirty) = (Timestamp::MIN, true);
        self.pods.touch_all();
        let is_new = |workflow: &Workflow| workflow.status.nodes.is_empty() && workflow.ledger.epoch == 0;
        if is_first && !self.workflow().is_some_and(is_new) {
            self.inherit(round.now);
        }
    }

    /// Another warden has had this workflow. Even one whose leader left in good order, with every
    /// request answered, may have had "unknown" for the answer to a create.
    fn inherit(&mut self, now: Timestamp) {
        self.doubt_until = self.doubt_until.max(now + REQUEST_TIMEOUT);
    }

    /// Runs the engine, and writes its result if that cannot wait.
    pub(super) fn decide(&mut self, round: &mut Round) {
        let (store, now) = (&mut self.store, round.now);
        let Held::Stored(stored) = &store.held else {
            self.errands.clear();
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
        let (config, queued) = (&round.surroundings.config, self.queued.as_deref());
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
                    mark_expiry(&mut next);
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
        self.errands = plan.errands;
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
                self.dirty = true;
                match failure {
                    Failure::Conflict | Failure::NotFound | Failure::AlreadyExists => {
                        self.store.want_read();
                    }
                    Failure::Busy(reason) | Failure::Unknown(reason) => {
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

    pub(super) fn read_workflow(&mut self, round: &mut Round) {
        let store = &mut self.store;
        // Our own last write takes the workflow out of the watch, and that needs no check.
        let left = store.saving.is_none() && std::mem::take(&mut store.left) && !store.is_over();
        if left || (matches!(store.held, Held::Unknown) && store.reads_begun == 0) {
            store.want_read();
        }
        if store.read_wanted > store.reads_done {
            let asked = self.jobs.ask(Job::ReadWorkflow, round.now, Vec::new);
            store.reads_begun += u64::from(asked == Asked::Started);
            round.wake_at(asked.again());
        }
    }

    pub(super) fn workflow_read(&mut self, result: Result<Value, Failure>, now: Timestamp) {
        match result {
            Ok(object) if object["metadata"]["uid"] == *self.subject.uid => self.store.offer(object),
            Ok(_) | Err(Failure::NotFound) => {
                if matches!(self.store.held, Held::Unknown) {
                    self.inherit(now);
                }
                self.store.hold(Held::Gone);
                (self.store.version, self.store.offered, self.store.saving) = (u128::MAX, None, None);
            }
            Err(failure) => {
                tracing::warn!(%failure, "cannot read the workflow yet");
                self.jobs.rest(&Job::ReadWorkflow, now);
                return;
            }
        }
        self.jobs.refresh(&Job::ReadWorkflow);
        self.store.reads_done = self.store.reads_begun;
        self.pods.touch_all();
    }
}

/// Finished workflows are not held in memory, so the label is all that their deletion goes by.
fn mark_expiry(workflow: &mut Workflow) {
    let expiry = || {
        let strategy = workflow.running_spec()?.ttl_strategy.as_ref()?;
        let particular = match workflow.status.phase? {
            Phase::Succeeded => strategy.seconds_after_success,
            Phase::Failed | Phase::Error => strategy.seconds_after_failure,
            _ => return None,
        };
        let seconds = particular.or(strategy.seconds_after_completion)?.max(0);
        Some(workflow.status.finished_at?.as_second().saturating_add(seconds))
    };
    match expiry() {
        Some(time) => workflow.metadata.labels.insert(EXPIRY_LABEL.into(), time.to_string()),
        None => workflow.metadata.labels.remove(EXPIRY_LABEL),
    };
}
