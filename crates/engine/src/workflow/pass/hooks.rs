//! Runs exit handlers and lifecycle hooks: templates that run beside a node, when it ends or a condition holds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::slice;

use podreeve_model::manifest::{Arguments, EXIT_HOOK, Hook};
use podreeve_model::status::{NodeFlag, NodeId, Outcome, Phase, node_name};

use super::Pass;
use crate::workflow::call::{Call, Control, Invocation, Progress, Summary};
use crate::workflow::pods::wait_for_containers;
use crate::workflow::templates::{Callee, Frame};
use crate::workflow::variables::Env;

/// Which of a step's hooks to run. The items of a DAG task's loop run only their exit handlers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hooks {
    All,
    Exit,
}

/// The node that hooks belong to.
#[derive(Clone, Copy)]
pub(super) struct HookOwner<'a> {
    pub name: &'a str,
    pub parents: &'a [NodeId],
    pub finished: bool,
    pub caller: Option<(&'a Frame<'a>, &'a str)>,
    pub env: &'a Env<'a>,
    pub control: &'a Control,
}

/// The exit handler of a step or a workflow, which either of these two fields may name.
pub(super) fn exit_hook<'h>(on_exit: &str, hooks: &'h BTreeMap<String, Hook>) -> Option<Cow<'h, Hook>> {
    match on_exit {
        "" => hooks.get(EXIT_HOOK).map(Cow::Borrowed),
        template => Some(Cow::Owned(Hook { template: template.into(), ..Hook::default() })),
    }
}

impl Pass<'_> {
    pub(super) fn run_step_hooks(&mut self, invocation: Invocation, which: Hooks) -> Summary {
        let mut summary = Summary::default();
        let step = invocation.step;
        if step.hooks.is_empty() && step.on_exit.is_empty() {
            return summary;
        }
        // As in Argo, a skipped task has its lifecycle hooks, and a skipped step has none.
        let is_task = invocation.frame.template.dag.is_some();
        let has_hooks = |phase: Phase| !phase.is_passed_over() || (is_task && phase == Phase::Skipped);
        let Some(node) = self.nodes.find(invocation.name).filter(|node| has_hooks(node.phase)) else {
            return summary;
        };
        let (id, phase) = (node.id.clone(), node.phase);
        let env = Env::hooked(invocation.frame, &step.name, invocation.name, invocation.env);
        let owner = HookOwner {
            name: invocation.name,
            parents: slice::from_ref(&id),
            finished: phase.is_finished(),
            caller: Some((invocation.frame, &step.name)),
            env: &env,
            control: invocation.control,
        };
        if which == Hooks::All {
            summary = self.run_lifecycle_hooks(owner, &step.hooks);
        }
        if let Some(hook) = exit_hook(&step.on_exit, &step.hooks)
            && phase.is_finished()
            && !phase.is_passed_over()
        {
            summary.count(self.run_exit_hook(owner, &hook));
        }
        // A hook that a stop keeps from starting does not change how its step ended.
        Summary { dropped: None, ..summary }
    }

    pub(super) fn run_lifecycle_hooks(
        &mut self,
        owner: HookOwner,
        hooks: &BTreeMap<String, Hook>,
    ) -> Summary {
        let mut summary = Summary::default();
        for (name, hook) in hooks.iter().filter(|(name, _)| *name != EXIT_HOOK) {
            if self.nodes.is_over_budget() {
                return Summary { running: true, ..summary };
            }
            summary.count(self.run_hook(
                &node_name::hook(owner.name, name),
                owner,
                hook,
                Some(&hook.arguments),
            ));
        }
        summary
    }

    /// Runs the handler of a node that has ended, once the containers in that node have too.
    /// A handler with no arguments of its own gets the workflow's.
    pub(super) fn run_exit_hook(&mut self, owner: HookOwner, hook: &Hook) -> Progress {
        let name = node_name::exit_handler(owner.name);
        let mut control = owner.control.for_exit_handler();
        if self.nodes.find(&name).is_none() {
            control =
                control.held(wait_for_containers(self.world, &self.nodes.workflow.status.nodes, owner.name));
        }
        let arguments = Some(&hook.arguments).filter(|own| **own != Arguments::default());
        self.run_hook(&name, HookOwner { control: &control, ..owner }, hook, arguments)
    }

    fn run_hook(
        &mut self,
        name: &str,
        owner: HookOwner,
        hook: &Hook,
        arguments: Option<&Arguments>,
    ) -> Progress {
        self.budget.next_step();
        let control = self.stop_once_up(name, owner.control);
        let call = Call {
            name,
            callee: Callee::of_hook(hook),
            arguments,
            env: Some(owner.env),
            caller: owner.caller,
            parents: owner.parents,
            control: &control,
            flag: NodeFlag { hooked: true, retried: false },
            retry: None,
            replica: false,
        };
        if self.nodes.find(name).is_none() && !hook.expression.is_empty() {
            match self.renderer(owner.env, name).holds(&hook.expression) {
                Ok(true) => {}
                Err(error) if owner.finished => {
                    self.skip(call, Outcome::error(format!("expression: {error}")))
                }
                // It may read an output that is still to come.
                Ok(false) | Err(_) => return Progress::Finished(Phase::Skipped),
            }
        }
        self.call(call)
    }

    /// An entrypoint or a hook that is a daemon has no steps to serve, so it is stopped as soon as it is up.
    pub(super) fn stop_once_up(&self, name: &str, control: &Control) -> Control {
        control.stopped_if(self.nodes.find(name).is_some_and(|node| !node.pod_ip.is_empty()))
    }
}
