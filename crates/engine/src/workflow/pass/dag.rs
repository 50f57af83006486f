//! Runs a DAG template, task by task, as `dag/` decides.

use std::slice;

use jiff::Timestamp;
use podreeve_model::manifest::{Dag, Step};
use podreeve_model::status::{Node, NodeId, NodeType, Outcome, Phase, node_name, whole_seconds};

use super::Pass;
use super::group::Group;
use super::hooks::Hooks;
use crate::workflow::binding;
use crate::workflow::call::{Control, Invocation, Summary};
use crate::workflow::dag::{Decision, Schedule};
use crate::workflow::error::WaitOrError;
use crate::workflow::loops::skipped_as_empty;
use crate::workflow::nodes::{NodeStore, outbound};
use crate::workflow::steps::Members;
use crate::workflow::templates::Frame;
use crate::workflow::variables::{Env, Renderer};

impl Pass<'_> {
    /// Returns where the template's tasks stand, and its outcome once it has one.
    pub(super) fn run_dag(
        &mut self,
        frame: &Frame,
        dag: &Dag,
        env: &Env,
        control: &Control,
        cached: &mut Option<Schedule>,
    ) -> Result<(Summary, Option<Outcome>), WaitOrError> {
        let schedule = match cached {
            Some(schedule) => schedule,
            None => {
                let renderer = self.renderer(env, frame.name);
                cached.insert(Schedule::new(
                    &render_dependencies(dag, &renderer)?,
                    &renderer.render(&dag.target)?,
                )?)
            }
        };
        let mut all = Summary::default();
        schedule.begin_walk();
        while let Some(task) = schedule.next_task() {
            if self.nodes.is_over_budget() {
                return Ok((Summary { running: true, ..all }, None));
            }
            let (step, name) = (&dag.tasks[task], node_name::child(frame.name, &dag.tasks[task].name));
            let invocation = Invocation { frame, step, name: &name, env, parents: &[], control };
            match self.run_task(invocation, dag, schedule, task) {
                Some(summary) => {
                    schedule.record(dag, task, self.visit(&name, &summary, frame, control));
                    all.merge(summary);
                }
                None => schedule.record_waiting(task),
            }
        }
        if !all.is_settled() {
            return Ok((all, None));
        }
        let targets = schedule.target_nodes().take_while(|_| !self.nodes.is_over_budget());
        let last = targets.flat_map(|target| outbound(&self.nodes, target)).collect();
        self.nodes.set_outbound(frame.id, last);
        let outcome = schedule.outcome(dag, all.dropped.clone());
        Ok((all, Some(outcome)))
    }

    /// Runs or omits one task, with its hooks. Returns `None` if it has to wait for its dependencies.
    fn run_task(
        &mut self,
        invocation: Invocation,
        dag: &Dag,
        schedule: &Schedule,
        task: usize,
    ) -> Option<Summary> {
        let is_new = self.nodes.find(invocation.name).is_none();
        let decision = is_new.then(|| schedule.decide(dag, task, |id| item_phases(&self.nodes, id)));
        let mut parents = match decision {
            Some(Decision::Wait) => return None,
            Some(Decision::Omit | Decision::Run) => schedule.parents(task, |id| outbound(&self.nodes, id)),
            None => Vec::new(),
        };
        self.budget.step(parents.len());
        if is_new && parents.is_empty() {
            parents.push(invocation.frame.id.to_owned());
        }
        let control = invocation.control.held(schedule.daemon_down(task));
        let invocation = Invocation { parents: &parents, control: &control, ..invocation };
        if decision == Some(Decision::Omit) {
            self.skip(invocation.call(), Outcome::new(Phase::Omitted, "omitted: depends condition not met"));
        }
        let mut summary =
            if invocation.step.loops() { self.run_task_group(invocation) } else { self.run_step(invocation) };
        summary.merge(self.run_step_hooks(invocation, Hooks::All));
        Some(summary)
    }

    /// Runs a task with a loop, which has a TaskGroup node that holds one node for each item.
    fn run_task_group(&mut self, invocation: Invocation) -> Summary {
        let Invocation { frame, step, name, env, control, .. } = invocation;
        let started_at = match self.nodes.find(name) {
            Some(node) if node.kind != NodeType::TaskGroup => return Summary::default(),
            Some(node) if node.phase.is_finished() && !self.nodes.counts().scope(frame.id).has_daemons => {
                return Summary::default();
            }
            Some(node) => node.started_at.unwrap_or_default(),
            None => match self.step_blocker(frame, control) {
                Some(blocked) => return blocked.into(),
                None => whole_seconds(self.world.now),
            },
        };
        let cached = self.nodes.find_id(name).and_then(|id| self.groups.remove_entry(&id));
        let Some((id, members)) = cached.or_else(|| self.expand_task_group(invocation, started_at)) else {
            return Summary::default();
        };
        let group = Group { frame, id: &id, steps: slice::from_ref(step), env, control };
        self.run_group(&group, members, Hooks::Exit, Members::task_group_failure)
    }

    /// A loop's TaskGroup node and its members. If there are no items to run, this ends the task instead.
    fn expand_task_group(
        &mut self,
        invocation: Invocation,
        started_at: Timestamp,
    ) -> Option<(NodeId, Members)> {
        let call = invocation.call();
        let items = match self.loop_items(invocation.step, call.name, invocation.env, started_at) {
            Ok(items) if items.is_empty() => Err(skipped_as_empty()),
            Ok(items) => Ok(items),
            Err(error) => Err(Outcome::error(error.into_message())),
        };
        let (id, items) = match (self.nodes.find_id(call.name), items) {
            (Some(id), Ok(items)) => (id, items),
            (None, Ok(items)) => {
                let draft = binding::draft(call, self.resolver()).unwrap_or_default();
                let node = Node { kind: NodeType::TaskGroup, phase: Phase::Running, ..draft };
                (self.nodes.add(call.position(), node), items)
            }
            (known, Err(outcome)) => {
                match known {
                    Some(id) => self.nodes.finish(&id, outcome),
                    None => self.skip(call, outcome),
                }
                return None;
            }
        };
        let members = self.item_members(0, call.name, items);
        Some((id, Members::new(members, |name| self.nodes.find(name).is_some())))
    }
}

/// The tasks' names, and their `depends` and `dependencies` with the tags replaced.
fn render_dependencies(dag: &Dag, renderer: &Renderer) -> Result<Dag, WaitOrError> {
    let render = |text: &String| if text.contains("{{") { renderer.render(text) } else { Ok(text.clone()) };
    let task = |task: &Step| {
        let within = |field: &str, error| WaitOrError::from(error).within(&format!("{}.{field}", task.name));
        let dependencies: Result<_, _> = task.dependencies.iter().map(render).collect();
        Ok(Step {
            name: task.name.clone(),
            depends: render(&task.depends).map_err(|error| within("depends", error))?,
            dependencies: dependencies.map_err(|error| within("dependencies", error))?,
            ..Step::default()
        })
    };
    Ok(Dag { tasks: dag.tasks.iter().map(task).collect::<Result<_, WaitOrError>>()?, ..Dag::default() })
}

fn item_phases(nodes: &NodeStore, task_group: &str) -> Vec<Phase> {
    nodes
        .members(nodes.get(task_group))
        .filter(|item| !item.node_flag.hooked)
        .map(|item| item.phase)
        .collect()
}
