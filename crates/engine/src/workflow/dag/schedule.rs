//! Follows a DAG's tasks from walk to walk, and decides whether each task runs and how the DAG ends.

use podreeve_model::manifest::Dag;
use podreeve_model::status::{NodeId, Outcome, Phase, StatedWait};

use super::graph::Graph;
use super::task_state::{SettledTask, TaskState};
use crate::workflow::call::{Visit, VisitQueue, continues_on, has_conditional_hook};
use crate::workflow::error::WaitOrError;

/// What to do with a task that has no node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// A task that it depends on has not settled.
    Wait,
    /// Its `depends` is false, or one of its `dependencies` has failed or been omitted.
    Omit,
    Run,
}

#[derive(Debug)]
pub struct Schedule {
    graph: Graph,
    states: Vec<TaskState>,
    /// The positions, in the graph's order, of the tasks that are under way or whose dependencies have changed.
    queue: VisitQueue,
}

impl Schedule {
    /// `target` is the DAG's `target` with its tags replaced.
    pub fn new(dag: &Dag, target: &str) -> Result<Self, WaitOrError> {
        let (graph, mut queue) = (Graph::new(dag, target)?, VisitQueue::default());
        (0..graph.order.len()).for_each(|position| queue.push(position));
        Ok(Self { graph, states: vec![TaskState::default(); dag.tasks.len()], queue })
    }

    pub fn begin_walk(&mut self) {
        self.queue.begin_walk(true);
    }

    /// The next task to visit. The caller reports back to [`Self::record`] or [`Self::record_waiting`].
    pub fn next_task(&mut self) -> Option<usize> {
        self.queue.pop().map(|position| self.graph.order[position])
    }

    /// `item_phases` gives the phases of the items in a TaskGroup node, and is called only if `depends` needs them.
    pub fn decide(&self, dag: &Dag, task: usize, item_phases: impl Fn(&str) -> Vec<Phase>) -> Decision {
        if self.has_unsettled_need(task) {
            return Decision::Wait;
        }
        let runs = match &self.graph.depends[task] {
            Some(depends) => depends.holds(&|name, result| {
                let need = self.graph.index.get(name).and_then(|&need| self.settled(need));
                need.is_some_and(|need| need.has(result, &item_phases))
            }),
            None => self.graph.needs[task].iter().all(|&need| {
                let allows = |phase| phase != Phase::Omitted && continues_on(&dag.tasks[need], phase);
                self.settled(need).is_some_and(|need| allows(need.phase))
            }),
        };
        if runs { Decision::Run } else { Decision::Omit }
    }

    /// The nodes that get the task's node as a child. `outbound` gives the nodes that come last in a node.
    pub fn parents(&self, task: usize, outbound: impl Fn(&str) -> Vec<NodeId>) -> Vec<NodeId> {
        let after =
            |&need: &usize| Some(self.settled(need)?.parents(self.graph.dependants[need].len(), &outbound));
        self.graph.needs[task].iter().filter_map(after).flatten().cloned().collect()
    }

    /// Why the task is held, if a daemon before it is being replaced.
    pub fn daemon_down(&self, task: usize) -> Option<StatedWait> {
        self.needs(task).find_map(|need| need.daemon_down.clone())
    }

    /// Notes that the task was left to [wait](Decision::Wait). It is visited again when a dependency changes.
    pub fn record_waiting(&mut self, task: usize) {
        self.set_state(task, TaskState::default());
    }

    /// Notes what a visit found, and queues the task if a later walk must visit it again.
    pub fn record(&mut self, dag: &Dag, task: usize, visit: Visit) {
        let node = visit.node.filter(|_| visit.summary.is_settled());
        let daemon_down = self.daemon_down(task);
        // After `argo retry`, a task may have ended long before one that it depends on. Its own dependants may
        // read that earlier task too, so they must wait for it.
        let is_ahead = daemon_down.is_none() && self.has_unsettled_need(task);
        let state = TaskState {
            settled: node.filter(|_| !is_ahead).map(SettledTask::of),
            failure: node.and_then(|node| match node.phase {
                phase if phase.is_passed_over() => self.needs(task).find_map(|need| need.failure),
                phase => phase.is_failure().then_some(phase),
            }),
            daemon_down: visit.summary.daemon_down.clone().or(daemon_down),
        };
        let (position, is_active) = (self.graph.positions[task], !visit.summary.is_empty());
        if is_active && visit.node.is_none() && state.daemon_down.is_none() {
            self.queue.push_unstarted(position, visit.others_may_start);
        } else if is_active || (visit.node.is_some() && has_conditional_hook(&dag.tasks[task])) {
            self.queue.push(position);
        }
        self.set_state(task, state);
    }

    /// The nodes of the targets that have settled.
    pub fn target_nodes(&self) -> impl Iterator<Item = &NodeId> {
        self.graph.targets.iter().filter_map(|&target| self.settled(target)).map(|target| &target.id)
    }

    /// How the DAG ends, once nothing in it runs or is held. `dropped` is why a task will never start, if one will not.
    pub fn outcome(&self, dag: &Dag, dropped: Option<Outcome>) -> Outcome {
        self.failure(dag).or(dropped).unwrap_or_else(|| {
            let is_complete = self.graph.order.iter().all(|&task| self.settled(task).is_some());
            if is_complete { Outcome::SUCCESS } else { Outcome::error("its tasks depend on one another") }
        })
    }

    /// A DAG fails if a failure reaches one of its targets, with no task that ran in between.
    fn failure(&self, dag: &Dag) -> Option<Outcome> {
        let fails = |&task: &usize| {
            self.states[task].failure.is_some_and(|phase| !continues_on(&dag.tasks[task], phase))
        };
        // As in Argo, all that `dag.failFast` decides is whose phase the DAG takes.
        let mut failed = self.graph.targets.iter().copied().filter(fails);
        let mut task = if dag.fail_fast == Some(false) { failed.next_back() } else { failed.next() }?;
        loop {
            let settled = self.settled(task)?;
            if settled.phase.is_failure() {
                return Some(Outcome::child_failed(settled.phase, &settled.id));
            }
            task =
                self.graph.needs[task].iter().copied().find(|&need| self.states[need].failure.is_some())?;
        }
    }

    fn set_state(&mut self, task: usize, state: TaskState) {
        if std::mem::replace(&mut self.states[task], state) != self.states[task] {
            for &dependant in &self.graph.dependants[task] {
                self.queue.push(self.graph.positions[dependant]);
            }
        }
    }

    fn settled(&self, task: usize) -> Option<&SettledTask> {
        self.states[task].settled.as_ref()
    }

    fn needs(&self, task: usize) -> impl DoubleEndedIterator<Item = &TaskState> {
        self.graph.needs[task].iter().map(|&need| &self.states[need])
    }

    fn has_unsettled_need(&self, task: usize) -> bool {
        // The last one is the likeliest to be unsettled.
        self.needs(task).rev().any(|need| need.settled.is_none())
    }
}
