//! A DAG template: tasks that start when those they depend on allow it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::slice;

use jiff::Timestamp;
use podreeve_model::manifest::Dag;
use podreeve_model::status::{Node, NodeId, NodeType, Outcome, Phase, StatedWait};
use podreeve_template::TaskResult;

use super::control::Control;
use super::frame::Frame;
use super::graph::Graph;
use super::group::{Group, Members};
use super::hooks::Hooks;
use super::scope::{Invocation, Summary, has_conditional_hook, tolerates};
use super::variables::Env;
use super::{Pass, WaitOrError};

/// As in Argo, each node that comes last in a task gets an edge to each task that depends on it. Where that
/// makes more than this many edges, to more than this many tasks, the task's own node gets the edges.
const MAX_EDGES: usize = 10_000;
const FEW_DEPENDANTS: usize = 10;

/// Where a DAG's tasks stood after the last walk. The sets hold places in the graph's order.
#[derive(Debug)]
pub(super) struct Tasks {
    graph: Graph,
    standings: Vec<TaskState>,
    /// Those that are under way, or that come after one whose standing has changed.
    due: BTreeSet<usize>,
    /// Those that are to run, and have been kept from starting.
    unstarted: BTreeSet<usize>,
}

/// What a task's dependants need to know of it.
#[derive(Clone, Debug, Default)]
struct TaskState {
    /// Its node, once that and its hooks are out of the way.
    settled: Option<NodeId>,
    /// Its own failure or, if it did not run, that of a task before it.
    failure: Option<Phase>,
    /// That node's phase, and whether it is a daemon that is up, which is what a `depends` reads.
    phase: Option<(Phase, bool)>,
    /// A daemon at or before it is being replaced.
    daemon_down: Option<StatedWait>,
    /// The nodes that have its dependants as children. These three are worked out once, for all of them.
    parents: OnceCell<Vec<NodeId>>,
    any_succeeded: OnceCell<bool>,
    all_failed: OnceCell<bool>,
}

impl TaskState {
    fn is_like(&self, other: &Self) -> bool {
        (&self.settled, self.failure, self.phase, &self.daemon_down)
            == (&other.settled, other.failure, other.phase, &other.daemon_down)
    }
}

impl Pass<'_> {
    /// Where the template's tasks stand, and its verdict once it has one.
    pub(super) fn dag(
        &mut self,
        frame: &Frame,
        dag: &Dag,
        env: &Env,
        control: &Control,
        known: &mut Option<Tasks>,
    ) -> Result<(Summary, Option<Outcome>), WaitOrError> {
        let Tasks { graph, standings, due, unstarted } = match known {
            Some(tasks) => tasks,
            None => {
                let graph = Graph::new(dag, &self.variables(Some(env), frame.name).render(&dag.target)?)?;
                let (standings, due) =
                    (vec![TaskState::default(); dag.tasks.len()], (0..graph.order.len()).collect());
                known.insert(Tasks { graph, standings, due, unstarted: BTreeSet::new() })
            }
        };
        let (mut all, mut from, mut may_start) = (Summary::default(), 0, true);
        while let Some(&place) = due
            .range(from..)
            .next()
            .into_iter()
            .chain(unstarted.range(from..).next().filter(|_| may_start))
            .min()
        {
            if self.is_over_budget() {
                return Ok((Summary { running: true, ..all }, None));
            }
            from = place + 1;
            due.remove(&place);
            unstarted.remove(&place);
            let at = graph.order[place];
            let (task, name) = (&dag.tasks[at], format!("{}.{}", frame.name, dag.tasks[at].name));
            let turn = Invocation { frame, step: task, name: &name, env, parents: &[], control };
            let (standing, own) = self.task(turn, dag, graph, standings, at);
            if !own.is_empty() && standing.daemon_down.is_none() && self.find(&name).is_none() {
                // No slot that an earlier task lacked comes free within a walk, so the rest would fare alike.
                may_start = self.step_hindrance(frame, control).is_none();
                unstarted.insert(place);
            } else if !own.is_empty() || (has_conditional_hook(task) && self.find(&name).is_some()) {
                due.insert(place);
            }
            if !std::mem::replace(&mut standings[at], standing).is_like(&standings[at]) {
                due.extend(&graph.dependants[at]);
            }
            all.absorb(own);
        }
        if !all.is_settled() {
            return Ok((all, None));
        }
        let targets = graph.targets.iter().filter_map(|&target| standings[target].settled.as_ref());
        let last = targets.take_while(|_| !self.is_over_budget()).flat_map(|target| self.outbound(target));
        self.set_outbound(&frame.id, last.collect());
        let verdict = self.dag_failure(dag, graph, standings).or(all.dropped.clone());
        let complete = graph.order.iter().all(|&task| standings[task].settled.is_some());
        let fallback =
            if complete { Outcome::SUCCESS } else { Outcome::error("its tasks depend on one another") };
        Ok((all, Some(verdict.unwrap_or(fallback))))
    }

    /// Brings one task up to date, and starts it if those that it depends on allow that.
    fn task(
        &mut self,
        turn: Invocation,
        dag: &Dag,
        graph: &Graph,
        standings: &[TaskState],
        at: usize,
    ) -> (TaskState, Summary) {
        let needs = || graph.needs[at].iter().map(|&need| &standings[need]);
        // The last is the likeliest to be unsettled.
        let is_early = needs().rev().any(|need| need.settled.is_none());
        let mut parents = Vec::new();
        if self.find(turn.name).is_none() {
            if is_early {
                return Default::default();
            }
            for &need in &graph.needs[at] {
                parents.extend_from_slice(self.parents_after(&standings[need], graph.dependants[need].len()));
            }
            self.budget.step(parents.len());
            if parents.is_empty() {
                parents.push(turn.frame.id.clone());
            }
        }
        let daemon_down = needs().find_map(|need| need.daemon_down.clone());
        let inherited = needs().find_map(|need| need.failure);
        let control = turn.control.held(daemon_down.clone());
        let turn = Invocation { parents: &parents, control: &control, ..turn };
        if !parents.is_empty() && !self.is_wanted(dag, graph, at, standings) {
            self.skip(turn.call(), Outcome::new(Phase::Omitted, "omitted: depends condition not met"));
        }
        let mut own = if turn.step.loops() { self.task_group(turn) } else { self.take_turn(turn) };
        own.absorb(self.step_hooks(turn, Hooks::All));
        let node = self.find(turn.name).filter(|_| own.is_settled());
        // After a retry, a task may have ended long before one that it depends on. What follows it may
        // read that one too, and must wait.
        let is_overtaken = daemon_down.is_none() && is_early;
        let standing = TaskState {
            settled: node.filter(|_| !is_overtaken).map(|node| node.id.clone()),
            failure: node.and_then(|node| match node.phase {
                phase if phase.is_passed_over() => inherited,
                phase => Some(phase).filter(|phase| phase.is_failure()),
            }),
            phase: node.map(|node| (node.phase, node.daemoned)),
            daemon_down: own.daemon_down.clone().or(daemon_down),
            ..TaskState::default()
        };
        (standing, own)
    }

    fn parents_after<'s>(&self, task: &'s TaskState, dependants: usize) -> &'s [NodeId] {
        let Some(id) = &task.settled else { return &[] };
        task.parents.get_or_init(|| match self.outbound(id) {
            last if last.len() > 1 && dependants > FEW_DEPENDANTS && last.len() * dependants > MAX_EDGES => {
                vec![id.clone()]
            }
            last => last,
        })
    }

    /// A DAG fails if a failure reaches one of its targets, with no task that ran in between.
    fn dag_failure(&self, dag: &Dag, graph: &Graph, standings: &[TaskState]) -> Option<Outcome> {
        let counts =
            |&task: &usize| standings[task].failure.is_some_and(|phase| !tolerates(&dag.tasks[task], phase));
        let mut task = graph.targets.iter().copied().find(counts)?;
        loop {
            let node = self.node(standings[task].settled.as_ref()?);
            if node.phase.is_failure() {
                return Some(Outcome::child_failed(node.phase, &node.id));
            }
            task = graph.needs[task].iter().copied().find(|&need| standings[need].failure.is_some())?;
        }
    }

    /// Whether a task whose dependencies are all settled is to run.
    fn is_wanted(&self, dag: &Dag, graph: &Graph, task: usize, standings: &[TaskState]) -> bool {
        let node = |task: usize| standings[task].settled.as_ref().map(|id| self.node(id));
        let Some(depends) = &graph.depends[task] else {
            let allows = |need: usize, node: &Node| {
                node.phase != Phase::Omitted && tolerates(&dag.tasks[need], node.phase)
            };
            return graph.needs[task].iter().all(|&need| node(need).is_some_and(|node| allows(need, node)));
        };
        depends.holds(&|name, result| {
            let Some(&need) = graph.index.get(name) else { return false };
            let (Some(node), standing) = (node(need), &standings[need]) else { return false };
            let looped = node.kind == NodeType::TaskGroup;
            let mut items = self.members(node).filter(|item| !item.node_flag.hooked);
            match result {
                TaskResult::Succeeded => node.phase == Phase::Succeeded,
                TaskResult::Failed => node.phase == Phase::Failed,
                TaskResult::Errored => node.phase == Phase::Error,
                TaskResult::Skipped => node.phase == Phase::Skipped,
                TaskResult::Omitted => node.phase == Phase::Omitted,
                TaskResult::Daemoned => node.daemoned,
                TaskResult::AnySucceeded => {
                    looped
                        && *standing
                            .any_succeeded
                            .get_or_init(|| items.any(|item| item.phase == Phase::Succeeded))
                }
                TaskResult::AllFailed => {
                    looped
                        && *standing.all_failed.get_or_init(|| items.all(|item| item.phase == Phase::Failed))
                }
            }
        })
    }

    /// A task with a loop: a TaskGroup node that holds one node for each item.
    fn task_group(&mut self, turn: Invocation) -> Summary {
        let mut summary = Summary::default();
        let began = match self.find(turn.name) {
            Some(node) if node.kind != NodeType::TaskGroup => return summary,
            Some(node) if node.phase.is_finished() && !self.counts.scope(&turn.frame.id).has_daemons => {
                return summary;
            }
            Some(node) => node.started_at.unwrap_or_default(),
            None => match self.step_hindrance(turn.frame, turn.control) {
                Some(hindered) => {
                    summary.count(hindered);
                    return summary;
                }
                None => self.now_in_seconds(),
            },
        };
        let cached = self.find_id(turn.name).and_then(|id| self.groups.remove_entry(&id));
        let Some((id, mut members)) = cached.or_else(|| self.expand_task(turn, began)) else {
            return summary;
        };
        let Invocation { frame, env, control, step, .. } = turn;
        let group = Group { frame, id: &id, steps: slice::from_ref(step), env, control };
        let summary = self.visit_members(&group, &mut members, Hooks::Exit);
        if summary.is_settled() {
            let failure =
                members.failures.values().next_back().map(|it| Outcome::child_failed(it.phase, &it.node));
            self.finish(&id, failure.or(summary.dropped.clone()).unwrap_or(Outcome::SUCCESS));
        } else {
            self.explain(&id, summary.held.clone());
        }
        self.groups.insert(id, members);
        summary
    }

    /// A loop's TaskGroup node and its members. With no items, the task has ended.
    fn expand_task(&mut self, turn: Invocation, began: Timestamp) -> Option<(NodeId, Members)> {
        let items = match self.items(turn.step, turn.name, turn.env, began) {
            Ok(items) if items.is_empty() => Err(Outcome::new(Phase::Skipped, "Skipped, empty params")),
            Ok(items) => Ok(items),
            Err(snag) => Err(Outcome::error(snag.into_message())),
        };
        let (id, items) = match (self.find_id(turn.name), items) {
            (Some(id), Ok(items)) => (id, items),
            (None, Ok(items)) => {
                let draft = self.draft(turn.call()).unwrap_or_default();
                let node = Node { kind: NodeType::TaskGroup, phase: Phase::Running, ..draft };
                (self.add(turn.call().place(), node), items)
            }
            (known, Err(verdict)) => {
                match known {
                    Some(id) => self.finish(&id, verdict),
                    None => self.skip(turn.call(), verdict),
                }
                return None;
            }
        };
        let mut members = Vec::new();
        self.add_items(&mut members, 0, turn.name, items);
        Some((id, self.sort_members(members)))
    }
}
