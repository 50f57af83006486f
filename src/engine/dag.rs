//! A DAG template: tasks that start when those they depend on allow it.

use std::collections::HashMap;
use std::slice;

use super::control::Control;
use super::frame::Frame;
use super::hooks::Hooks;
use super::scope::{Summary, Turn, tolerates};
use super::variables::Env;
use super::{Pass, Snag};
use crate::manifest::{Dag, Step};
use crate::status::{Node, NodeId, NodeType, Phase, StatedWait, Verdict};
use crate::template::{Depends, TaskResult};

/// The tasks that the targets need, each after all that it depends on.
struct Graph<'a> {
    tasks: &'a [Step],
    index: HashMap<&'a str, usize>,
    depends: Vec<Option<Depends>>,
    needs: Vec<Vec<usize>>,
    targets: Vec<usize>,
    order: Vec<usize>,
}

impl<'a> Graph<'a> {
    fn new(dag: &'a Dag, target: &str) -> Result<Self, Snag> {
        let tasks = &dag.tasks;
        let index: HashMap<_, _> =
            tasks.iter().enumerate().map(|(at, task)| (task.name.as_str(), at)).collect();
        let look_up = |name: &str| {
            index.get(name).copied().ok_or_else(|| Snag::Fault(format!("there is no task {name:?}")))
        };
        let parse = |task: &Step| {
            (!task.depends.trim().is_empty()).then(|| Depends::parse(&task.depends)).transpose()
        };
        let depends: Vec<_> = tasks.iter().map(parse).collect::<Result<_, _>>()?;
        let needs_of = |(task, depends): (&Step, &Option<Depends>)| match depends {
            Some(depends) => depends.tasks().into_iter().map(look_up).collect(),
            None => task.dependencies.iter().map(|name| look_up(name)).collect(),
        };
        let needs: Vec<Vec<usize>> = tasks.iter().zip(&depends).map(needs_of).collect::<Result<_, _>>()?;
        let mut targets: Vec<_> = target.split_whitespace().map(look_up).collect::<Result<_, _>>()?;
        let roots = if targets.is_empty() { (0..tasks.len()).collect() } else { targets.clone() };
        if targets.is_empty() {
            let mut needed = vec![false; tasks.len()];
            needs.iter().flatten().for_each(|&task| needed[task] = true);
            targets = (0..tasks.len()).filter(|&task| !needed[task]).collect();
        }
        // Depth first, with a stack of our own: a chain may be thousands long.
        let (mut order, mut entered) = (Vec::new(), vec![false; tasks.len()]);
        let mut stack: Vec<_> = roots.into_iter().rev().map(|task| (task, false)).collect();
        while let Some((task, needs_done)) = stack.pop() {
            if needs_done {
                order.push(task);
            } else if !std::mem::replace(&mut entered[task], true) {
                stack.push((task, true));
                stack.extend(needs[task].iter().rev().map(|&need| (need, false)));
            }
        }
        Ok(Self { tasks, index, depends, needs, targets, order })
    }
}

/// What a task's dependants need to know of it.
#[derive(Clone, Default)]
struct Standing {
    /// Its node, once that and its hooks are out of the way.
    settled: Option<NodeId>,
    /// Its own failure or, if it did not run, that of a task before it.
    failure: Option<Phase>,
    /// A daemon at or before it is being replaced.
    daemon_down: Option<StatedWait>,
}

impl Pass<'_> {
    /// Where the template's tasks stand, and its verdict once it has one.
    pub(super) fn dag(
        &mut self,
        frame: &Frame,
        dag: &Dag,
        env: &Env,
        control: &Control,
    ) -> Result<(Summary, Option<Verdict>), Snag> {
        let target = self.variables(Some(env), frame.name).render(&dag.target)?;
        let graph = Graph::new(dag, &target)?;
        let mut standings = vec![Standing::default(); dag.tasks.len()];
        let mut all = Summary::default();
        for &at in &graph.order {
            let (task, name) = (&dag.tasks[at], format!("{}.{}", frame.name, dag.tasks[at].name));
            let needs = || graph.needs[at].iter().map(|&need| &standings[need]);
            let daemon_down = needs().find_map(|need| need.daemon_down.clone());
            let inherited = needs().find_map(|need| need.failure);
            let control = control.held(daemon_down.clone());
            let mut parents = Vec::new();
            if self.find(&name).is_none() {
                let Some(needed) = needs().map(|need| need.settled.as_ref()).collect::<Option<Vec<_>>>()
                else {
                    continue;
                };
                parents.extend(needed.into_iter().flat_map(|need| self.outbound(need)));
                if parents.is_empty() {
                    parents.push(frame.id.clone());
                }
            }
            let turn = Turn { frame, step: task, name: &name, env, parents: &parents, control: &control };
            if !parents.is_empty() && !self.is_wanted(&graph, at, &standings) {
                self.skip(turn.call(), Verdict::new(Phase::Omitted, "omitted: depends condition not met"));
            }
            let mut own = if task.loops() { self.task_group(turn) } else { self.take_turn(turn) };
            own.absorb(self.step_hooks(turn, Hooks::All));
            let node = self.find(&name).filter(|_| own.is_settled());
            // After a retry, a task may have ended long before one that it depends on. What follows it may
            // read that one too, and must wait.
            let is_overtaken = daemon_down.is_none() && needs().any(|need| need.settled.is_none());
            standings[at] = Standing {
                settled: node.filter(|_| !is_overtaken).map(|node| node.id.clone()),
                failure: node.and_then(|node| match node.phase {
                    phase if phase.is_passed_over() => inherited,
                    phase => Some(phase).filter(|phase| phase.is_failure()),
                }),
                daemon_down: own.daemon_down.clone().or(daemon_down),
            };
            all.absorb(own);
        }
        if !all.is_settled() {
            return Ok((all, None));
        }
        let targets = graph.targets.iter().filter_map(|&target| standings[target].settled.as_ref());
        self.node_mut(&frame.id).outbound_nodes = targets.flat_map(|target| self.outbound(target)).collect();
        let verdict = self.dag_failure(&graph, &standings).or(all.dropped.clone());
        let complete = graph.order.iter().all(|&task| standings[task].settled.is_some());
        let fallback =
            if complete { Verdict::SUCCESS } else { Verdict::error("its tasks depend on one another") };
        Ok((all, Some(verdict.unwrap_or(fallback))))
    }

    /// A DAG fails if a failure reaches one of its targets, with no task that ran in between.
    fn dag_failure(&self, graph: &Graph, standings: &[Standing]) -> Option<Verdict> {
        let counts = |&task: &usize| {
            standings[task].failure.is_some_and(|phase| !tolerates(&graph.tasks[task], phase))
        };
        let mut task = graph.targets.iter().copied().find(counts)?;
        loop {
            let node = self.node(standings[task].settled.as_ref()?);
            if node.phase.is_failure() {
                return Some(Verdict::child_failed(node.phase, &node.id));
            }
            task = graph.needs[task].iter().copied().find(|&need| standings[need].failure.is_some())?;
        }
    }

    /// Whether a task whose dependencies are all settled is to run.
    fn is_wanted(&self, graph: &Graph, task: usize, standings: &[Standing]) -> bool {
        let node = |task: usize| standings[task].settled.as_ref().map(|id| self.node(id));
        let Some(depends) = &graph.depends[task] else {
            let allows = |need: usize, node: &Node| {
                node.phase != Phase::Omitted && tolerates(&graph.tasks[need], node.phase)
            };
            return graph.needs[task].iter().all(|&need| node(need).is_some_and(|node| allows(need, node)));
        };
        depends.holds(&|name, result| {
            let Some(node) = graph.index.get(name).and_then(|&need| node(need)) else { return false };
            let looped = node.kind == NodeType::TaskGroup;
            let mut items = self.members(node).filter(|item| !item.node_flag.hooked);
            match result {
                TaskResult::Succeeded => node.phase == Phase::Succeeded,
                TaskResult::Failed => node.phase == Phase::Failed,
                TaskResult::Errored => node.phase == Phase::Error,
                TaskResult::Skipped => node.phase == Phase::Skipped,
                TaskResult::Omitted => node.phase == Phase::Omitted,
                TaskResult::Daemoned => node.daemoned,
                TaskResult::AnySucceeded => looped && items.any(|item| item.phase == Phase::Succeeded),
                TaskResult::AllFailed => looped && items.all(|item| item.phase == Phase::Failed),
            }
        })
    }

    /// A task with a loop: a TaskGroup node that holds one node for each item.
    fn task_group(&mut self, turn: Turn) -> Summary {
        let mut summary = Summary::default();
        let began = match self.find(turn.name) {
            Some(node) if node.kind != NodeType::TaskGroup => return summary,
            Some(node) if node.phase.is_finished() && !self.tally.scope(&turn.frame.id).has_daemons => {
                return summary;
            }
            Some(node) => node.started_at.unwrap_or_default(),
            None => match self.step_hindrance(turn.frame, turn.control) {
                Some(hindered) => {
                    summary.count(hindered);
                    return summary;
                }
                None => self.stamp(),
            },
        };
        let items = match self.items(turn.step, turn.name, turn.env, began) {
            Ok(items) if items.is_empty() => Err(Verdict::new(Phase::Skipped, "Skipped, empty params")),
            Ok(items) => Ok(items),
            Err(snag) => Err(Verdict::error(snag.into_message())),
        };
        let (id, items) = match (self.find_id(turn.name), items) {
            (Some(id), Ok(items)) => (id, items),
            (None, Ok(items)) => {
                let draft = self.draft(turn.call()).unwrap_or_default();
                (
                    self.add(
                        turn.call().place(),
                        Node { kind: NodeType::TaskGroup, phase: Phase::Running, ..draft },
                    ),
                    items,
                )
            }
            (known, Err(verdict)) => {
                match known {
                    Some(id) => self.finish(&id, verdict),
                    None => self.skip(turn.call(), verdict),
                }
                return summary;
            }
        };
        let open = !self.node(&id).phase.is_finished();
        let mut failure = None;
        for (index, item) in items.iter().enumerate() {
            let (name, variables) = (item.name(turn.name, index), item.variables());
            let env = Env::values(&variables, Some(turn.env));
            let turn = Turn { name: &name, env: &env, parents: slice::from_ref(&id), ..turn };
            if open || self.find(&name).is_some() {
                summary.absorb(self.take_turn(turn));
                summary.absorb(self.step_hooks(turn, Hooks::Exit));
            }
            if let Some(node) = self.find(&name).filter(|node| node.phase.is_failure()) {
                failure = Some(Verdict::child_failed(node.phase, &node.id));
            }
        }
        if summary.is_settled() {
            self.finish(&id, failure.or(summary.dropped.clone()).unwrap_or(Verdict::SUCCESS));
        } else {
            self.explain(&id, summary.held.clone());
        }
        summary
    }
}
