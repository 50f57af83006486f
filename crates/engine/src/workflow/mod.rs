//! Decides what a workflow does next, with no I/O, clock or randomness.
//!
//! [`advance`] walks the unfinished part of the node tree from its root. Each template kind has a
//! file that brings one node up to date with the [`World`] and starts whatever may start. Nothing
//! need be kept between calls but the [`Workflow`] itself, so a driver that has crashed carries on from
//! what it stored. A pass counts what it costs, and ends a workflow that goes past a limit.

mod address;
mod artifacts;
mod attempt;
mod budget;
mod call;
mod control;
mod dag;
mod frame;
mod globals;
mod graph;
mod group;
mod hooks;
mod index;
mod inputs;
mod item;
mod library;
mod lifecycle;
mod locks;
mod loops;
mod memoize;
mod metrics;
mod object_requests;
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
mod world;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::WorkflowSpec;
use podreeve_model::status::{AttemptId, NodeId, Phase, StatedWait, Workflow, abridged, whole_seconds};

pub use self::budget::check_waiting;
pub use self::world::*;

/// The stack that a thread needs to call [`advance`]. A walk recurses once for each nested template, and in a
/// debug build the deepest needs more than the 2 MiB that a thread has by default.
pub const STACK_SIZE: usize = 16 << 20;

/// Brings `workflow` up to date with `world`, and says what to do once it is stored.
pub fn advance(workflow: &mut Workflow, world: &World) -> Plan {
    advance_cached(workflow, world, &mut Cache::default(), &|| false)
}

/// What a pass has worked out from a workflow. With it, the next pass costs only as much as is under way.
#[derive(Debug, Default)]
pub struct Cache {
    index: Option<index::Index>,
    templates: library::Cache,
    groups: HashMap<NodeId, group::Members>,
    scopes: HashMap<NodeId, scope::ScopeCache>,
}

/// As [`advance`], for a driver that keeps one workflow in memory, and changes none of its nodes but to end
/// one that is suspended. While `is_interrupted`, nothing starts, so a long pass soon returns.
pub fn advance_cached(
    workflow: &mut Workflow,
    world: &World,
    cache: &mut Cache,
    is_interrupted: &dyn Fn() -> bool,
) -> Plan {
    if workflow.status.is_finished() {
        return Plan::default();
    }
    let mut pass = Pass::new(workflow, world, std::mem::take(cache), is_interrupted);
    // One node's end can free a slot or close a scope that the walk has already passed.
    loop {
        pass.begin_walk();
        pass.workflow();
        if let Some(limit) = pass.budget.exceeded().filter(|_| pass.is_over_budget()) {
            pass.refuse(limit);
        }
        pass.release_locks();
        if !pass.moved || pass.workflow.status.is_finished() {
            return pass.into_plan(cache);
        }
    }
}

/// Makes a workflow that cannot go on end as an Error, once its pods have.
pub fn abort(workflow: &mut Workflow, reason: String) {
    workflow.state.aborted.get_or_insert(abridged(reason));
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
    index: index::Index,
    groups: HashMap<NodeId, group::Members>,
    scopes: HashMap<NodeId, scope::ScopeCache>,
    counts: control::ActiveCounts,
    budget: budget::Budget,
    is_interrupted: &'a dyn Fn() -> bool,
    /// The nodes that this pass has added, each with the number of its walk.
    added: HashMap<NodeId, usize>,
    walks: usize,
    /// The entrypoint's phase, once it has ended.
    outcome: Option<Phase>,
    /// Whether this walk has changed something that another walk may act on.
    moved: bool,
}

/// Why something cannot be done.
#[derive(Debug)]
enum WaitOrError {
    /// Not yet: an object request is under way.
    Wait(StatedWait),
    /// Not at all.
    Fault(String),
}

impl From<podreeve_template::Error> for WaitOrError {
    fn from(error: podreeve_template::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl From<serde_json::Error> for WaitOrError {
    fn from(error: serde_json::Error) -> Self {
        Self::Fault(error.to_string())
    }
}

impl WaitOrError {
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
    fn new(
        workflow: &'a mut Workflow,
        world: &'a World<'a>,
        cache: Cache,
        is_interrupted: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            index: cache.index.unwrap_or_else(|| index::Index::of(&mut workflow.status.nodes)),
            groups: cache.groups,
            scopes: cache.scopes,
            budget: budget::Budget::default(),
            is_interrupted,
            added: HashMap::new(),
            walks: 0,
            spec: workflow.running_spec().cloned().unwrap_or_default(),
            workflow,
            world,
            plan: Plan::default(),
            launches: BTreeMap::new(),
            templates: cache.templates,
            counts: control::ActiveCounts::default(),
            outcome: None,
            moved: false,
        }
    }

    fn begin_walk(&mut self) {
        self.plan = Plan {
            urgent: self.plan.urgent,
            steps: self.plan.steps,
            samples: std::mem::take(&mut self.plan.samples),
            ..Plan::default()
        };
        self.counts = self.index.counts(&mut self.workflow.status.nodes);
        self.budget.step(self.index.unfinished());
        self.walks += 1;
        self.moved = false;
    }

    /// Starts the counts afresh, after nodes have been removed or reopened.
    fn reindex(&mut self) {
        self.index = index::Index::of(&mut self.workflow.status.nodes);
        self.counts = self.index.counts(&mut self.workflow.status.nodes);
        self.groups.clear();
        self.scopes.clear();
        self.templates.take();
    }

    /// Ends the workflow for going past a limit. The nodes that this pass has added were never stored
    /// and have no pods, so they are dropped, and what is left is small enough to store.
    fn refuse(&mut self, limit: budget::Limit) {
        let (added, nodes) = (std::mem::take(&mut self.added), &mut self.workflow.status.nodes);
        nodes.retain(|id, _| !added.contains_key(id));
        for node in nodes.values_mut() {
            node.children.retain(|id| !added.contains_key(id));
            node.outbound_nodes.retain(|id| !added.contains_key(id));
        }
        self.workflow.state.loops.clear();
        self.launches.clear();
        self.plan.steps += std::mem::take(&mut self.budget).steps();
        abort(self.workflow, limit.to_string());
        self.reindex();
        self.mark_moved();
    }

    fn into_plan(mut self, cache: &mut Cache) -> Plan {
        self.index.show_progress(&mut self.workflow.status);
        self.budget.next_step();
        self.measure_workflow();
        let Self { workflow, launches, mut plan, index, templates, groups, scopes, budget, .. } = self;
        *cache = Cache { index: Some(index), templates, groups, scopes };
        plan.steps += budget.steps();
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

    fn now_in_seconds(&self) -> Timestamp {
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
