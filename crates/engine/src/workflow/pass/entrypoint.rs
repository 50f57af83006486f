//! The root of a walk: starts the workflow, calls its entrypoint, hooks and exit handler, and completes it.

use podreeve_model::status::{NodeFlag, Outcome, Phase, StatedWait, StopReason, Wait, node_name};

use super::Pass;
use super::hooks::{HookOwner, exit_hook};
use crate::workflow::call::{Call, Control, Progress};
use crate::workflow::error::WaitOrError;
use crate::workflow::lifecycle::{self, StartBlocker};
use crate::workflow::templates::Callee;
use crate::workflow::variables::{Env, Locals};

/// The workflow's outcome or, while it has none, why something in it has not started.
type Ended = Result<Outcome, Option<StatedWait>>;

impl Pass<'_> {
    pub(super) fn walk(&mut self) {
        // Any client can write the phase Running, so the phase counts only once the workflow has left the queue.
        if self.world.queued.is_some_and(|queued| queued.wait != Wait::ArgoController)
            && self.nodes.workflow.status.phase.replace(Phase::Pending) == Some(Phase::Running)
        {
            self.nodes.mark_urgent();
        }
        let workflow = &self.nodes.workflow;
        let is_running = workflow.status.phase == Some(Phase::Running);
        let ended = match (&workflow.state.aborted, &workflow.spec) {
            (Some(reason), _) => Ok(Outcome::error(reason)),
            (None, Err(reason)) if is_running => Ok(Outcome::error(format!("invalid spec: {reason}"))),
            (None, _) if is_running => self.run_unless_changed(),
            (None, _) => {
                match lifecycle::start(&mut self.nodes, &mut self.library, &mut self.requests, self.world) {
                    Ok(()) => {
                        self.reindex();
                        self.run_workflow()
                    }
                    Err(StartBlocker::Wait(reason)) => Err(Some(reason)),
                    Err(StartBlocker::Refusal(outcome)) => Ok(outcome),
                }
            }
        };
        if self.nodes.is_over_budget() {
            return;
        }
        let cleaned_up = ended.and_then(|outcome| {
            lifecycle::clean_up(
                outcome.phase,
                &mut self.nodes,
                &self.library.spec,
                &mut self.requests,
                self.world,
            )?;
            Ok(outcome)
        });
        match cleaned_up {
            Ok(outcome) => lifecycle::complete(&mut self.nodes, outcome),
            Err(reason) => {
                self.nodes.workflow.status.set_wait(reason);
                lifecycle::show_phase(self.nodes.workflow);
            }
        }
    }

    /// Steps come from the stored spec, so they run while the WorkflowTemplate is read again for the check.
    /// Only the workflow's end waits for the check.
    fn run_unless_changed(&mut self) -> Ended {
        match lifecycle::check_unchanged(
            self.nodes.workflow,
            &self.library.spec,
            &mut self.requests,
            self.world.config,
        ) {
            Ok(()) => self.run_workflow(),
            Err(WaitOrError::Wait(reason)) => self.run_workflow().and(Err(Some(reason))),
            Err(WaitOrError::Error(reason)) => {
                self.nodes.workflow.state.aborted = Some(reason.clone());
                self.nodes.mark_changed();
                Ok(Outcome::error(reason))
            }
        }
    }

    /// Runs the entrypoint with the workflow's hooks beside it, and then the exit handler.
    fn run_workflow(&mut self) -> Ended {
        let (spec, name) = (self.library.spec.clone(), self.nodes.workflow.name().to_owned());
        let control = lifecycle::root_control(self.nodes.workflow, &spec, self.world.queued, &mut self.clock);
        let outcome = self.run_entrypoint(&name, &control)?;
        self.nodes.entrypoint_phase = outcome.as_ref().map(|outcome| outcome.phase);

        let (no_locals, parents) = (Locals::default(), [name.clone()]);
        let env = Env::values(&no_locals, None);
        let owner = HookOwner {
            name: &name,
            parents: &parents,
            finished: outcome.is_some(),
            caller: None,
            env: &env,
            control: &control,
        };
        let hooks = self.run_lifecycle_hooks(owner, &spec.hooks);
        let Some(outcome) = outcome.filter(|_| hooks.is_settled() && !hooks.serving) else {
            return Err(hooks.held.or(control.hold));
        };
        let exit_handler = node_name::exit_handler(&name);
        self.nodes
            .finish_all(|node| !node_name::is_within(node, &exit_handler), &StopReason::ScopeEnded.outcome());

        let Some(hook) = exit_hook(&spec.on_exit, &spec.hooks) else {
            return Ok(outcome);
        };
        match self.run_exit_hook(HookOwner { parents: &[], ..owner }, &hook) {
            Progress::Held(reason) => Err(Some(reason)),
            Progress::Running | Progress::Serving => Err(None),
            Progress::Finished(phase) if phase.is_failure() && !outcome.phase.is_failure() => {
                Ok(self.nodes.get(&self.nodes.id_for(&exit_handler)).outcome())
            }
            Progress::Dropped(_) if !outcome.phase.is_failure() => {
                Ok(lifecycle::stopped(self.nodes.workflow))
            }
            Progress::Finished(_) | Progress::Dropped(_) => Ok(outcome),
        }
    }

    /// The entrypoint's outcome, once it has one. An error says why it has no node yet.
    fn run_entrypoint(&mut self, name: &str, control: &Control) -> Result<Option<Outcome>, StatedWait> {
        let spec = self.library.spec.clone();
        let progress = self.call(Call {
            name,
            callee: Callee::Local(&spec.entrypoint),
            arguments: None,
            env: None,
            caller: None,
            parents: &[],
            control: &self.stop_once_up(name, control),
            flag: NodeFlag::default(),
            retry: None,
            replica: false,
        });
        let outcome = match progress {
            Progress::Held(reason) => return Err(reason),
            Progress::Running | Progress::Serving => return Ok(None),
            Progress::Dropped(outcome) => outcome,
            Progress::Finished(phase) if phase.is_failure() => self.nodes.get(name).outcome(),
            Progress::Finished(_) => Outcome::SUCCESS,
        };
        Ok(Some(match control.stop_reason.filter(|_| outcome.phase.is_failure()) {
            Some(StopReason::Stop | StopReason::Terminate) => lifecycle::stopped(self.nodes.workflow),
            Some(stop_reason) => stop_reason.outcome(),
            None => outcome,
        }))
    }
}
