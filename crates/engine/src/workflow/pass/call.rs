//! Calls a template: adds its node if it may start, and hands the node to the code for its kind.

use podreeve_model::status::{NodeId, NodeType, Outcome, Phase, Wait};

use super::Pass;
use crate::workflow::call::{BoundCall, Call, Control, Progress, parallelism};
use crate::workflow::error::WaitOrError;
use crate::workflow::locks::{self, Locks};
use crate::workflow::pods::PodNode;
use crate::workflow::templates::Frame;
use crate::workflow::variables::{Renderer, Resolver};
use crate::workflow::{binding, memoize, suspend};

impl Pass<'_> {
    pub(super) fn call(&mut self, call: Call) -> Progress {
        if self.nodes.is_over_budget() {
            return Progress::Running;
        }
        let known = match self.nodes.find(call.name) {
            Some(node) if node.phase.is_finished() && self.nodes.workflow.state.uncached.is_empty() => {
                return Progress::of(node);
            }
            Some(node) if node.phase.is_finished() => return self.progress(call.name),
            Some(node) => Some(node.id.clone()),
            None => None,
        };
        if known.is_none() {
            if let Some(reason) = &self.nodes.workflow.state.aborted {
                return Progress::Dropped(Outcome::error(reason));
            }
            if let Some(blocked) = self.blocker(call.frame(), call.control) {
                return blocked;
            }
        }
        let error = self.bind_and_run(call).err();
        match (error, known.or_else(|| self.nodes.find_id(call.name))) {
            (Some(WaitOrError::Wait(reason)), None) => return Progress::Held(reason),
            (Some(WaitOrError::Wait(reason)), Some(id)) => self.nodes.set_wait(&id, Some(reason)),
            (Some(WaitOrError::Error(message)), Some(id)) => self.nodes.finish(&id, Outcome::error(message)),
            (Some(WaitOrError::Error(message)), None) => self.skip(call, Outcome::error(message)),
            (None, Some(id)) => self.nodes.update_index(&id),
            (None, None) => {}
        }
        self.budget.next_step();
        self.progress(call.name)
    }

    /// Gives a call a node that does not run.
    pub(super) fn skip(&mut self, call: Call, outcome: Outcome) {
        let draft = binding::draft(call, self.resolver()).unwrap_or_default();
        self.nodes.add_skipped(call.position(), outcome, draft);
    }

    /// What keeps a new node from starting in `frame`, if anything does.
    pub(super) fn blocker(&self, frame: Option<&Frame>, control: &Control) -> Option<Progress> {
        control.blocker().or_else(|| {
            let has_seen_enough = self.horizon.is_some_and(|count| self.pods.launch_count() >= count);
            let interrupted = (has_seen_enough || (self.is_interrupted)()).then_some(Wait::Stopping);
            let wait =
                interrupted.or_else(|| parallelism::wait_for_slot(&self.nodes, &self.library.spec, frame))?;
            Some(Progress::Held(wait.into()))
        })
    }

    /// A memoized node counts as running until its cache is written, since what follows it may have the same key.
    fn progress(&mut self, name: &str) -> Progress {
        match self.nodes.find_id(name) {
            Some(id) if memoize::save(&id, &mut self.nodes, &mut self.requests, &mut self.clock) => {
                Progress::of(self.nodes.get(&id))
            }
            _ => Progress::Running,
        }
    }

    fn bind_and_run(&mut self, call: Call) -> Result<(), WaitOrError> {
        let mut bound = binding::bind(call, &mut self.nodes, &self.library, &mut self.requests, self.world)?;
        let id = match bound.draft.take() {
            Some(draft) => self.nodes.add(call.position(), draft),
            None => self.nodes.id_for(call.name),
        };
        let result = self.run_node(&id, call, &bound);
        // Each attempt and each replica is measured, and not the node that holds them.
        if let Some(metrics) = &bound.template.metrics
            && !matches!(self.nodes.get(&id).kind, NodeType::Retry | NodeType::TaskGroup)
        {
            self.metrics().measure_node(&id, metrics, &call.body_env(&bound));
        }
        result
    }

    /// Returns true once the node has its locks and has looked in its cache, and false if it has ended instead.
    fn acquire_locks(&mut self, id: &str, call: Call, bound: &BoundCall) -> Result<bool, WaitOrError> {
        let hold = match self.blocker(call.frame(), call.control) {
            Some(Progress::Held(reason)) => Some(reason),
            _ => None,
        };
        let mut locks = Locks { nodes: &mut self.nodes, library: &self.library, world: self.world };
        if !locks.acquire_for_node(id, call, bound, hold, &mut self.clock)? {
            return Ok(false);
        }
        // A node that `retry` has reopened has looked already, and keeps the steps that it has run since.
        if let (Some(written), None) = (&bound.template.memoize, &self.nodes.get(id).memoization_status) {
            let (resolver, env) = (Resolver::new(&self.nodes, &self.library), call.body_env(bound));
            let renderer = Renderer::new(resolver, Some(&env), call.name);
            memoize::look_up(written, &renderer, resolver, &mut self.requests)?.apply(self.nodes.get_mut(id));
        }
        self.nodes.end_wait(id);
        Ok(true)
    }

    fn run_node(&mut self, id: &NodeId, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        if locks::must_acquire(&self.nodes, id, call, bound) && !self.acquire_locks(id, call, bound)? {
            return Ok(());
        }
        if self.nodes.get(id).memoization_status.as_ref().is_some_and(|memo| memo.hit) {
            self.nodes.finish(id, Outcome::SUCCESS);
            return Ok(());
        }
        let Self { nodes, library, world, clock, .. } = self;
        match nodes.get(id).kind {
            NodeType::Retry => self.run_retry(id, call, bound),
            NodeType::Steps | NodeType::Dag => {
                if nodes.get(id).phase == Phase::Pending {
                    nodes.end_wait(id);
                }
                self.run_scope(id, call, bound)
            }
            NodeType::TaskGroup => self.run_replicas(id, call, bound),
            NodeType::Pod if self.horizon.is_some() => {
                PodNode { id, call, bound, nodes, library, world }.assume_success(&mut self.pods)
            }
            NodeType::Pod => PodNode { id, call, bound, nodes, library, world }.sync(clock, &mut self.pods),
            NodeType::Suspend => suspend::sync(id, call, bound, nodes, library, clock, &mut self.resumable),
            other => Err(WaitOrError::Error(format!("a node of type {other:?} is in this step's place"))),
        }
    }
}
