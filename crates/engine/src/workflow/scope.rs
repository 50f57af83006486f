//! What steps and DAG templates share: they call other templates, and end only after all of those.

use podreeve_model::manifest::Step;
use podreeve_model::status::{NodeFlag, NodeId, Outcome, Phase, StatedWait, StopReason, Wait, abridged};

use super::call::{BoundCall, Call, Progress};
use super::control::Control;
use super::dag::Tasks;
use super::frame::{Frame, StepIndex};
use super::library::Callee;
use super::tree::is_within;
use super::variables::Env;
use super::{Pass, WaitOrError};

/// Roughly what [`ScopeCache`] holds for each step.
const KNOWN_STEP_BYTES: usize = 400;

/// Where a set of calls stands.
#[derive(Debug, Default)]
pub(super) struct Summary {
    /// Something has yet to end, daemons that are up aside.
    pub running: bool,
    pub serving: bool,
    /// Why something has not started.
    pub held: Option<StatedWait>,
    /// Why something will never start.
    pub dropped: Option<Outcome>,
    /// A daemon that was up, and is being replaced.
    pub daemon_down: Option<StatedWait>,
    /// A daemon that was up, and has failed for good.
    pub daemon_failed: Option<Outcome>,
}

impl Summary {
    pub fn count(&mut self, progress: Progress) {
        match progress {
            Progress::Held(reason) => drop(self.held.get_or_insert(reason)),
            Progress::Dropped(verdict) => drop(self.dropped.get_or_insert(verdict)),
            Progress::Running => self.running = true,
            Progress::Serving => self.serving = true,
            Progress::Finished(_) => {}
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.running |= other.running;
        self.serving |= other.serving;
        self.held = self.held.take().or(other.held);
        self.dropped = self.dropped.take().or(other.dropped);
        self.daemon_down = self.daemon_down.take().or(other.daemon_down);
        self.daemon_failed = self.daemon_failed.take().or(other.daemon_failed);
    }

    /// Whether the calls have nothing more to tell their scope.
    pub fn is_empty(&self) -> bool {
        let has_daemon = self.serving || self.daemon_down.is_some() || self.daemon_failed.is_some();
        self.is_settled() && !has_daemon && self.dropped.is_none()
    }

    /// Whether there is nothing more to wait for.
    pub fn is_settled(&self) -> bool {
        !self.running && self.held.is_none()
    }
}

/// What earlier walks have worked out about one running steps or DAG node.
#[derive(Debug)]
pub(super) struct ScopeCache {
    lookup: StepIndex,
    /// How many of its step groups have succeeded.
    groups_done: usize,
    tasks: Option<Tasks>,
}

/// One step, or one item of a step's loop.
#[derive(Clone, Copy)]
pub(super) struct Invocation<'a> {
    pub frame: &'a Frame<'a>,
    pub step: &'a Step,
    /// The name of its node.
    pub name: &'a str,
    pub env: &'a Env<'a>,
    pub parents: &'a [NodeId],
    pub control: &'a Control,
}

impl<'a> Invocation<'a> {
    pub fn call(self) -> Call<'a> {
        Call {
            name: self.name,
            callee: Callee::of_step(self.step),
            arguments: &self.step.arguments,
            env: Some(self.env),
            caller: Some((self.frame, &self.step.name)),
            parents: self.parents,
            control: self.control,
            flag: NodeFlag::default(),
            retry: None,
            replica: false,
        }
    }
}

/// Whether a hook of the step may yet start, long after the step has ended.
pub(super) fn has_conditional_hook(step: &Step) -> bool {
    step.hooks.values().any(|hook| !hook.expression.is_empty())
}

/// Whether `continueOn` lets the workflow go on after this phase.
pub(super) fn tolerates(step: &Step, phase: Phase) -> bool {
    let on = step.continue_on.clone().unwrap_or_default();
    !phase.is_failure() || (phase == Phase::Failed && on.failed) || (phase == Phase::Error && on.error)
}

impl Pass<'_> {
    pub(super) fn scope(&mut self, id: &str, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        let mut known = self.scopes.remove(id).unwrap_or_else(|| {
            let size = |step: &Step| KNOWN_STEP_BYTES + 8 * step.depends.len() + 16 * step.dependencies.len();
            let bytes = bound.template.calls().map(size).sum();
            self.budget.prepare(bytes);
            self.budget.scan(bytes);
            ScopeCache { lookup: StepIndex::new(&bound.template), groups_done: 0, tasks: None }
        });
        let ran = self.run_scope(id, call, bound, &mut known);
        self.budget.scan(known.lookup.scanned.take());
        if !self.node(id).phase.is_finished() {
            self.scopes.insert(id.to_owned(), known);
        }
        ran
    }

    fn run_scope(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        known: &mut ScopeCache,
    ) -> Result<(), WaitOrError> {
        let frame = Frame::new(id, call.name, bound, &known.lookup);
        let body = call.body_env(bound);
        let env = Env::siblings(&frame, &body);
        let closing = self.workflow.state.closing.get(id).cloned();
        let mut control = if closing.is_some() {
            call.control.halted(StopReason::ScopeEnded)
        } else {
            call.control.clone()
        };
        control.depth += 1;
        let (summary, verdict) = match &bound.template.dag {
            Some(dag) => self.dag(&frame, dag, &env, &control, &mut known.tasks)?,
            None => self.steps(&frame, &env, &control, &mut known.groups_done),
        };
        let open = summary.serving || !summary.is_settled();
        match closing.clone().or(summary.daemon_failed).or(verdict) {
            None => self.explain(id, summary.held),
            Some(_) if open && closing.is_some() => {
                self.explain(id, summary.held.or_else(|| Some(Wait::Closing.into())));
            }
            // Stored, so that a daemon which ends from now on is not taken for one to replace.
            Some(verdict) if open => {
                self.workflow
                    .state
                    .closing
                    .insert(id.to_owned(), Outcome { message: abridged(verdict.message), ..verdict });
                self.mark_moved();
            }
            Some(verdict) => {
                self.close_addresses(call.name).map_err(WaitOrError::Wait)?;
                self.workflow.state.loops.retain(|name, _| !is_within(name, call.name));
                if verdict.phase == Phase::Succeeded {
                    self.node_mut(id).outputs = self.scope_outputs(&frame, &env)?.map(Box::new);
                }
                self.finish(id, verdict);
            }
        }
        Ok(())
    }

    /// Runs a step, if its `when` holds. Its hooks are the caller's to run.
    pub(super) fn take_turn(&mut self, turn: Invocation) -> Summary {
        let mut summary = Summary::default();
        self.budget.next_step();
        if self.find(turn.name).is_none() {
            if let Some(hindered) = self.step_hindrance(turn.frame, turn.control) {
                summary.count(hindered);
                return summary;
            }
            match self.skip_reason(turn) {
                Ok(None) => {}
                Ok(Some(reason)) => self.skip(turn.call(), Outcome::new(Phase::Skipped, reason)),
                Err(message) => self.skip(turn.call(), Outcome::error(message)),
            }
        }
        summary.count(self.call(turn.call()));
        // Only a daemon that has been up has an address.
        if let Some(daemon) = self.find(turn.name).filter(|node| !node.pod_ip.is_empty()) {
            let name = &daemon.display_name;
            if !daemon.is_fulfilled() {
                summary.daemon_down = Some(Wait::DaemonDown { daemon: name.clone() }.into());
            } else if !tolerates(turn.step, daemon.phase) {
                summary.daemon_failed =
                    Some(Outcome::failed(format!("daemon {name} failed: {}", daemon.message)));
            }
        }
        summary
    }

    /// Why the step's `when` keeps it from running, if it does.
    pub(super) fn skip_reason(&self, turn: Invocation) -> Result<Option<String>, String> {
        let invalid = |error| format!("when: {error}");
        let scope = self.variables(Some(turn.env), turn.name);
        let when = scope.render(&turn.step.when).map_err(invalid)?;
        Ok((!scope.when(&when).map_err(invalid)?).then(|| format!("when '{when}' evaluated false")))
    }
}
