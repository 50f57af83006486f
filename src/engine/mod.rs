//! Decides what a workflow does next, with no I/O, clock or randomness.
//!
//! [`advance`] walks the unfinished part of the node tree from its root. Each template kind has a
//! file that brings one node up to date with the [`World`] and starts whatever may start. Nothing
//! is kept between calls but the [`Workflow`] itself, so a driver that has crashed carries on from
//! what it stored.

mod address;
mod artifacts;
mod attempt;
mod call;
mod control;
mod dag;
mod errands;
mod frame;
mod globals;
mod hooks;
mod inputs;
mod item;
mod library;
mod locks;
mod loops;
mod memoize;
mod metrics;
mod outputs;
mod pod;
mod reopen;
mod replicas;
mod repository;
mod restrictions;
mod retry;
mod scope;
mod shared;
mod siblings;
mod start;
mod steps;
mod suspend;
mod tree;
mod variables;
mod workflow;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

pub use self::world::*;
use crate::manifest::WorkflowSpec;
use crate::status::{AttemptId, Phase, StatedWait, Workflow, whole_seconds};

/// Brings `workflow` up to date with `world`, and says what to do once it is stored.
pub fn advance(workflow: &mut Workflow, world: &World) -> Plan {
    if workflow.status.is_finished() {
        return Plan::default();
    }
    let mut pass = Pass::new(workflow, world);
    // One node's end can free a slot or close a scope that the walk has already passed.
    loop {
        pass.begin_walk();
        pass.workflow();
        pass.release_locks();
        if !pass.moved || pass.workflow.status.is_finished() {
            return pass.into_plan();
        }
    }
}

/// Makes a workflow that cannot go on end as an Error, once its pods have.
pub fn abort(workflow: &mut Workflow, reason: String) {
    workflow.ledger.aborted.get_or_insert(reason);
}

/// The state of one call of [`advance`].
struct Pass<'a> {
    workflow: &'a mut Workflow,
    world: &'a World<'a>,
    spec: Arc<WorkflowSpec>,
    plan: Plan,
    /// Kept over the walks, so that each attempt is rendered once. The numbers keep the order written.
    launches: BTreeMap<AttemptId, (usize, Attempt)>,
    templates: library::Cache,
    tally: control::Tally,
    /// The entrypoint's phase, once it has ended.
    outcome: Option<Phase>,
    /// Whether this walk has changed something that another walk may act on.
    moved: bool,
}

/// Why something cannot be done.
#[derive(Debug)]
enum Snag {
    /// Not yet: an errand is under way.
    Wait(StatedWait),
    /// Not at all.
    Fault(String),
}

impl From<crate::template::Error> for Snag {
    fn from(error: crate::template::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl From<serde_json::Error> for Snag {
    fn from(error: serde_json::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl Snag {
    fn into_message(self) -> String {
        let (Self::Fault(message) | Self::Wait(StatedWait { message, .. })) = self;
        message
    }

    /// Names the field or the parameter that a fault is in.
    fn within(self, place: &str) -> Self {
        match self {
            Self::Fault(message) => Self::Fault(format!("{place}: {message}")),
            wait @ Self::Wait(_) => wait,
        }
    }
}

impl<'a> Pass<'a> {
    fn new(workflow: &'a mut Workflow, world: &'a World<'a>) -> Self {
        Self {
            spec: workflow.running_spec().cloned().unwrap_or_default(),
            workflow,
            world,
            plan: Plan::default(),
            launches: BTreeMap::new(),
            templates: library::Cache::default(),
            tally: control::Tally::default(),
            outcome: None,
            moved: false,
        }
    }

    fn begin_walk(&mut self) {
        self.plan = Plan {
            urgent: self.plan.urgent,
            samples: std::mem::take(&mut self.plan.samples),
            ..Plan::default()
        };
        self.tally = control::Tally::of(&self.workflow.status.nodes);
        self.moved = false;
    }

    fn into_plan(mut self) -> Plan {
        self.count_progress();
        self.measure_workflow();
        let Self { workflow, launches, mut plan, .. } = self;
        let mut launches: Vec<_> =
            launches.into_values().filter(|(_, attempt)| workflow.awaits(&attempt.id)).collect();
        launches.sort_by_key(|(number, _)| *number);
        plan.launch = launches.into_iter().map(|(_, attempt)| attempt).collect();
        plan
    }

    /// Notes a change that must be stored before the plan is acted on.
    fn mark_moved(&mut self) {
        self.moved = true;
        self.plan.urgent = true;
    }

    fn stamp(&self) -> Timestamp {
        whole_seconds(self.world.now)
    }

    /// Whether `time` has come. If not, the plan asks to be woken then.
    fn has_come(&mut self, time: Timestamp) -> bool {
        let come = time <= self.world.now;
        if !come {
            self.plan.wake = Some(self.plan.wake.map_or(time, |wake| wake.min(time)));
        }
        come
    }
}

/// The end of `duration` from a stored time. That time has lost its fraction of a second, so one
/// second is added: a wait may be that much longer than asked, and is never shorter.
fn after(start: Option<Timestamp>, duration: SignedDuration) -> Timestamp {
    let slack = SignedDuration::from_secs(duration.is_positive().into());
    start.unwrap_or_default().checked_add(duration.saturating_add(slack)).unwrap_or(Timestamp::MAX)
}
