//! One call of `advance`: the recursive walk over the node tree.
//!
//! Only templates that call other templates are handled here, because only they need all of [`Pass`]. Each file
//! asks the module of the same name for a decision and applies it. All recursion goes through [`Pass::call`].

mod cache;
mod call;
mod dag;
mod entrypoint;
mod group;
mod hooks;
mod loops;
mod replicas;
mod retry;
mod scope;
mod step;
mod steps;

use std::collections::HashMap;

use podreeve_model::status::{NodeId, Workflow};

pub use self::cache::Cache;
use self::cache::ScopeCache;
use crate::workflow::budget::{Budget, Limit};
use crate::workflow::daemon::Addresses;
use crate::workflow::interface::clock::Clock;
use crate::workflow::interface::plan::{Attempt, Plan, Sample};
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::interface::world::World;
use crate::workflow::lifecycle::abort;
use crate::workflow::locks::Locks;
use crate::workflow::metrics::MetricRecorder;
use crate::workflow::nodes::NodeStore;
use crate::workflow::pods::PodActions;
use crate::workflow::steps::Members;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Env, Renderer, Resolver};

pub struct Pass<'a> {
    world: &'a World<'a>,
    budget: &'a Budget,
    is_interrupted: &'a dyn Fn() -> bool,
    /// Set in a pass that only foresees: how many attempts it is to find.
    horizon: Option<usize>,
    nodes: NodeStore<'a>,
    library: Library<'a>,

    // What earlier walks have worked out about the running groups, and steps and DAG nodes.
    groups: HashMap<NodeId, Members>,
    scopes: HashMap<NodeId, ScopeCache>,

    // The parts of the plan.
    pods: PodActions,
    requests: ObjectRequests<'a>,
    clock: Clock,
    resumable: Vec<NodeId>,
    samples: Vec<Sample>,
}

impl<'a> Pass<'a> {
    pub fn new(
        workflow: &'a mut Workflow,
        world: &'a World<'a>,
        budget: &'a Budget,
        cache: Cache,
        is_interrupted: &'a dyn Fn() -> bool,
    ) -> Self {
        let spec = workflow.running_spec().cloned().unwrap_or_default();
        Self {
            world,
            budget,
            is_interrupted,
            horizon: None,
            nodes: NodeStore::new(workflow, cache.index, budget, world.now),
            library: Library { spec, cache: cache.templates, budget },
            groups: cache.groups,
            scopes: cache.scopes,
            pods: PodActions::default(),
            requests: ObjectRequests::new(world.answers, budget),
            clock: Clock::new(world.now),
            resumable: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// Walks until nothing changes, because one node's end can free a slot that the walk has already passed.
    pub fn run(&mut self) {
        loop {
            self.begin_walk();
            self.walk();
            if let Some(limit) = self.budget.exceeded().filter(|_| self.nodes.is_over_budget()) {
                self.abort_at_limit(limit);
            }
            Locks { nodes: &mut self.nodes, library: &self.library, world: self.world }.release_finished();
            if !self.nodes.is_changed() || self.nodes.workflow.status.is_finished() {
                return;
            }
        }
    }

    /// The first `count` attempts that would start if every pod succeeded. The workflow is of no use afterwards.
    pub fn foresee(mut self, count: usize) -> Vec<Attempt> {
        self.horizon = Some(count);
        self.run();
        self.pods.take_launches().take(count).collect()
    }

    /// Returns the plan, and leaves what the next pass can reuse in `cache`.
    pub fn into_plan(mut self, cache: &mut Cache) -> Plan {
        self.budget.next_step();
        self.metrics().measure_workflow();
        let plan = Plan {
            object_requests: self.requests.pending,
            kept: self.requests.kept,
            resumable: self.resumable,
            samples: self.samples,
            wake: self.clock.wake(),
            urgent: self.nodes.is_urgent(),
            steps: self.budget.total_steps(),
            ..self.pods.into_plan(self.nodes.workflow)
        };
        let index = Some(self.nodes.into_index());
        *cache = Cache { index, templates: self.library.cache, groups: self.groups, scopes: self.scopes };
        plan
    }

    /// Forgets what the last walk asked of the driver. This walk asks again for whatever is still needed.
    fn begin_walk(&mut self) {
        self.pods.begin_walk();
        self.requests = ObjectRequests::new(self.world.answers, self.budget);
        self.clock = Clock::new(self.world.now);
        self.resumable.clear();
        self.nodes.begin_walk();
    }

    /// Drops everything that was worked out from the nodes, after some have been removed or reopened.
    fn reindex(&mut self) {
        self.nodes.reindex();
        self.groups.clear();
        self.scopes.clear();
        self.library.cache.take();
    }

    /// Ends the workflow for going past a limit. The nodes that this pass has added were never stored
    /// and have no pods, so they are dropped, and what is left is small enough to store.
    fn abort_at_limit(&mut self, limit: Limit) {
        self.nodes.remove_added();
        self.nodes.workflow.state.loops.clear();
        self.pods.cancel_launches();
        self.budget.reset();
        abort(self.nodes.workflow, limit.to_string());
        self.reindex();
        self.nodes.mark_changed();
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver::new(&self.nodes, &self.library)
    }

    fn renderer<'s>(&'s self, env: &'s Env<'s>, node_name: &str) -> Renderer<'s> {
        Renderer::new(self.resolver(), Some(env), node_name)
    }

    fn addresses(&mut self) -> Addresses<'_, 'a> {
        Addresses {
            nodes: &mut self.nodes,
            requests: &mut self.requests,
            clock: &mut self.clock,
            world: self.world,
        }
    }

    fn metrics(&mut self) -> MetricRecorder<'_, 'a> {
        MetricRecorder { nodes: &mut self.nodes, library: &self.library, samples: &mut self.samples }
    }
}
