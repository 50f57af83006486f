//! Exit handlers and lifecycle hooks: templates that run beside a node, when it ends or a condition holds.

use std::collections::BTreeMap;
use std::slice;

use podreeve_model::manifest::{EXIT_HOOK, Hook};
use podreeve_model::status::{NodeFlag, NodeId, Outcome, Phase, StatedWait, Wait};

use super::Pass;
use super::call::{Call, Progress};
use super::control::Control;
use super::frame::Frame;
use super::library::Callee;
use super::scope::{Invocation, Summary};
use super::tree::is_within;
use super::variables::Env;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hooks {
    All,
    Exit,
}

/// The node that hooks hang on.
#[derive(Clone, Copy)]
pub(super) struct HookOwner<'a> {
    pub name: &'a str,
    pub parents: &'a [NodeId],
    pub finished: bool,
    pub caller: Option<(&'a Frame<'a>, &'a str)>,
    pub env: &'a Env<'a>,
    pub control: &'a Control,
}

impl Pass<'_> {
    pub(super) fn step_hooks(&mut self, turn: Invocation, which: Hooks) -> Summary {
        let mut summary = Summary::default();
        let step = turn.step;
        if step.hooks.is_empty() && step.on_exit.is_empty() {
            return summary;
        }
        let Some(node) = self.find(turn.name).filter(|node| node.phase != Phase::Omitted) else {
            return summary;
        };
        let (id, phase) = (node.id.clone(), node.phase);
        let env = Env::hooked(turn.frame, &step.name, turn.name, turn.env);
        let anchor = HookOwner {
            name: turn.name,
            parents: slice::from_ref(&id),
            finished: phase.is_finished(),
            caller: Some((turn.frame, &step.name)),
            env: &env,
            control: turn.control,
        };
        if which == Hooks::All {
            summary = self.lifecycle_hooks(anchor, &step.hooks);
        }
        let on_exit =
            (!step.on_exit.is_empty()).then(|| Hook { template: step.on_exit.clone(), ..Hook::default() });
        if let Some(hook) = on_exit.as_ref().or(step.hooks.get(EXIT_HOOK))
            && phase.is_finished()
            && !phase.is_passed_over()
        {
            summary.count(self.exit_hook(anchor, hook, false));
        }
        // A hook that a halt keeps from starting does not change how its step ended.
        Summary { dropped: None, ..summary }
    }

    pub(super) fn lifecycle_hooks(&mut self, anchor: HookOwner, hooks: &BTreeMap<String, Hook>) -> Summary {
        let mut summary = Summary::default();
        for (name, hook) in hooks.iter().filter(|(name, _)| *name != EXIT_HOOK) {
            if self.is_over_budget() {
                return Summary { running: true, ..summary };
            }
            summary.count(self.hook(&format!("{}.hooks.{name}", anchor.name), anchor, hook, false));
        }
        summary
    }

    /// Runs the handler of a node that has ended, once the containers in that node have too.
    /// With `literal`, its arguments are values already.
    pub(super) fn exit_hook(&mut self, anchor: HookOwner, hook: &Hook, literal: bool) -> Progress {
        let name = format!("{}.onExit", anchor.name);
        let mut control = anchor.control.for_exit_handler();
        if self.find(&name).is_none() {
            control = control.held(self.lingering(anchor.name));
        }
        self.hook(&name, HookOwner { control: &control, ..anchor }, hook, literal)
    }

    fn hook(&mut self, name: &str, anchor: HookOwner, hook: &Hook, literal: bool) -> Progress {
        self.budget.next_step();
        let control = self.until_up(name, anchor.control);
        let call = Call {
            name,
            callee: Callee::of_hook(hook),
            arguments: &hook.arguments,
            env: Some(anchor.env).filter(|_| !literal),
            caller: anchor.caller,
            parents: anchor.parents,
            control: &control,
            flag: NodeFlag { hooked: true, retried: false },
            retry: None,
            replica: false,
        };
        if self.find(name).is_none() && !hook.expression.is_empty() {
            match self.variables(Some(anchor.env), name).holds(&hook.expression) {
                Ok(true) => {}
                Err(error) if anchor.finished => {
                    self.skip(call, Outcome::error(format!("expression: {error}")))
                }
                // It may read an output that is still to come.
                Ok(false) | Err(_) => return Progress::Finished(Phase::Skipped),
            }
        }
        self.call(call)
    }

    /// Why we wait, if a pod within the node named `outer` still has a container that may run.
    pub(super) fn lingering(&self, outer: &str) -> Option<StatedWait> {
        let nodes = &self.workflow.status.nodes;
        let alive = self.world.attempts.iter().filter(|(_, observation)| observation.alive);
        let mut pods = alive.filter_map(|(attempt, _)| nodes.get(&attempt.node));
        let pod = pods.find(|node| node.phase.is_finished() && is_within(&node.name, outer))?;
        Some(Wait::Containers { step: pod.display_name.clone() }.into())
    }
}
