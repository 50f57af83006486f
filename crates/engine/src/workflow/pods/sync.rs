//! Brings a Pod node up to date with its observation, and asks for its pod to be started or stopped.

use podreeve_model::manifest::{MEMORY_CEILING, Outputs, memory_bytes};
use podreeve_model::status::{AttemptId, Cause, NodeProgress, Outcome, Phase, StatedWait, Wait, names};

use super::actions::PodActions;
use super::deadlines::{PodDeadline, deadlines};
use super::{attempt, container_set, ending, outputs, replace};
use crate::workflow::call::{BoundCall, Call};
use crate::workflow::daemon::set_ip;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::Clock;
use crate::workflow::interface::plan::Recovery;
use crate::workflow::interface::world::{CheckpointResult, Collected, Ending, Observation, State, World};
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Renderer, Resolver};

/// One unfinished Pod node, during one walk.
pub struct PodNode<'p, 'a> {
    pub id: &'p str,
    pub call: Call<'p>,
    pub bound: &'p BoundCall,
    pub nodes: &'p mut NodeStore<'a>,
    pub library: &'p Library<'a>,
    pub world: &'a World<'a>,
}

impl PodNode<'_, '_> {
    pub fn sync(&mut self, clock: &mut Clock, actions: &mut PodActions) -> Result<(), WaitOrError> {
        let attempt = self.nodes.workflow.state.attempt(self.id);
        let observation = self.world.attempts.get(&attempt);
        let deadlines = self.deadlines(&attempt, observation)?;
        let stop = self.stop_outcome(&deadlines, clock);
        let is_restarting = stop.is_none() && self.nodes.workflow.state.restarting.contains(self.id);
        if let Some(set) = &self.bound.template.container_set {
            container_set::sync(self.nodes, self.id, set, observation);
        }
        let Some(observation) = observation else {
            return self.launch_or_seek(attempt, &deadlines, stop.is_some() || is_restarting, actions);
        };
        if !observation.host.is_empty() {
            self.nodes.get_mut(self.id).host_node_name.clone_from(&observation.host);
        }
        if let Some(progress) = observation.progress {
            self.nodes.set_progress(self.id, progress);
        }
        let (phase, reason) = match &observation.state {
            // A command that has succeeded meanwhile is not run twice.
            State::Ended(ending)
                if is_restarting && (ending.outcome.cause != Cause::Completed || self.is_daemon()) =>
            {
                self.account(observation, actions);
                actions.recoveries.push(Recovery::Restarted);
                replace::restart(self.nodes, &attempt, &self.bound.template);
                return Ok(());
            }
            State::Ended(ending) => return self.end(&attempt, observation, ending, stop, actions),
            // The pod's status can lag behind what the executor has reported.
            State::Waiting(_) if self.nodes.get(self.id).phase == Phase::Running => (Phase::Running, None),
            State::Waiting(reason) => (Phase::Pending, Some(reason.clone())),
            State::Running { ready } => {
                if self.is_daemon() && stop.is_none() {
                    // A daemon has to be ready only once, because its report takes a moment to come again
                    // after the controller restarts.
                    let is_up = (*ready || self.nodes.get(self.id).daemoned)
                        && !observation.disrupted
                        && !is_restarting;
                    set_ip(
                        self.nodes,
                        self.id,
                        Some(observation.ip.clone()).filter(|ip| is_up && !ip.is_empty()),
                    );
                }
                (Phase::Running, self.wait_while_running(observation).map(StatedWait::from))
            }
        };
        self.nodes.get_mut(self.id).phase = phase;
        let stopping = stop.is_some().then_some(Wait::Stopping).or(is_restarting.then_some(Wait::Restarting));
        let overriding = observation.node_wait.clone().or(stopping).or(observation.held.clone());
        self.nodes.set_wait(self.id, overriding.map(StatedWait::from).or(reason));
        if stop.is_some() || is_restarting {
            actions.stop(attempt);
        }
        // The executor waits for its outputs to be stored before it stops the sidecars.
        if let Some(collected) = &observation.outputs {
            let stored = self.nodes.get(self.id).outputs.clone();
            self.store_outputs(collected)?;
            if self.nodes.get(self.id).outputs != stored {
                self.nodes.mark_urgent();
            }
        }
        Ok(())
    }

    pub(super) fn is_daemon(&self) -> bool {
        self.bound.template.daemon == Some(true)
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver::new(self.nodes, self.library)
    }

    fn deadlines(
        &self,
        attempt: &AttemptId,
        observation: Option<&Observation>,
    ) -> Result<Vec<PodDeadline>, WaitOrError> {
        let (env, retry_deadline) =
            (self.call.body_env(self.bound), self.call.retry.and_then(|retry| retry.deadline));
        let renderer = Renderer::new(self.resolver(), Some(&env), self.call.name);
        deadlines(
            self.nodes.get(self.id),
            attempt,
            observation,
            &self.bound.template,
            retry_deadline,
            &renderer,
        )
    }

    /// If the pod is to be stopped, the outcome that its node then gets.
    fn stop_outcome(&self, deadlines: &[PodDeadline], clock: &mut Clock) -> Option<Outcome> {
        match self.call.control.stop_reason {
            Some(_) if self.is_daemon() => Some(Outcome::SUCCESS),
            Some(stop_reason) => Some(stop_reason.outcome()),
            None => {
                let first = deadlines.iter().min_by_key(|deadline| deadline.at)?;
                clock.has_come(first.at).then(|| first.outcome.clone())
            }
        }
    }

    /// Handles an attempt of which the driver knows nothing. One that has had a pod never gets another.
    pub(super) fn launch_or_seek(
        &mut self,
        id: AttemptId,
        deadlines: &[PodDeadline],
        is_stopping: bool,
        actions: &mut PodActions,
    ) -> Result<(), WaitOrError> {
        let node = self.nodes.get(self.id);
        let had_pod = node.has_had_pod();
        if !had_pod && node.wait.is_none() {
            self.nodes.set_wait(self.id, Some(Wait::Uncreated.into()));
        }
        if is_stopping {
            actions.stop(id.clone());
        }
        if had_pod || is_stopping {
            actions.seek(id);
        } else if !actions.is_launching(&id) {
            let deadline = deadlines.iter().filter(|it| it.applies_while_running).map(|it| it.at).min();
            let attempt = attempt::render(
                self.id,
                self.call,
                self.bound,
                deadline,
                self.resolver(),
                self.world.config,
            )?;
            let places = [&attempt.template.metadata, &attempt.workflow.pod_metadata];
            if let Some(first) =
                places.iter().find_map(|it| NodeProgress::parse(it.annotations.get(names::PROGRESS)?))
            {
                self.nodes.set_progress(self.id, first);
            }
            if attempt.artifacts.checkpoint.is_some()
                && self.nodes.workflow.expect_checkpoint(self.call.step_id(self.id))
            {
                self.nodes.mark_urgent();
            }
            self.nodes.budget.prepare(attempt.size);
            self.nodes.record_evaluation();
            actions.launch(attempt);
        }
        Ok(())
    }

    fn wait_while_running(&self, observation: &Observation) -> Option<Wait> {
        if observation.outputs.as_ref().is_some_and(|outputs| outputs.storing) {
            Some(Wait::Storing)
        } else if self.is_daemon() && !self.nodes.get(self.id).daemoned {
            Some(Wait::Ready)
        } else if self.bound.template.resource.as_ref().is_some_and(|it| !it.success_condition.is_empty()) {
            Some(Wait::SuccessCondition)
        } else {
            observation.unheard.then_some(Wait::Unheard)
        }
    }

    /// Replaces a pod that has ended, or finishes its node.
    pub(super) fn end(
        &mut self,
        attempt: &AttemptId,
        observation: &Observation,
        ending: &Ending,
        stop: Option<Outcome>,
        actions: &mut PodActions,
    ) -> Result<(), WaitOrError> {
        let (id, template) = (self.id, &self.bound.template);
        let restarts = self.nodes.workflow.state.restarts.get(id).map_or(0, Vec::len);
        let replaced = attempt.replacement.saturating_sub(restarts as u32);
        if stop.is_none()
            && let Some(message) = ending::replacement(template, self.nodes.get(id).phase, ending, replaced)
        {
            replace::replace(self.nodes, attempt, message);
            return Ok(());
        }
        let missing = match &observation.outputs {
            None if ending.outcome.cause != Cause::Completed => None,
            collected => self.store_outputs(collected.as_ref().unwrap_or(&Collected::default()))?,
        };
        let mut outcome = ending::outcome(ending, self.is_daemon(), stop, missing);
        let notes = [self.memory_note(&outcome.cause, actions), self.account(observation, actions)];
        if outcome.phase.is_failure() {
            notes.iter().flatten().for_each(|note| ending::add_note(&mut outcome, note));
        }
        if let Some(code) =
            ending.exit_code.filter(|_| !self.is_daemon() || outcome.phase != Phase::Succeeded)
        {
            self.nodes.get_mut(id).outputs.get_or_insert_default().exit_code = Some(code.to_string());
        }
        if let Some(set) = &template.container_set {
            container_set::finish(self.nodes, self.call.name, set, &outcome);
        }
        self.nodes.get_mut(id).resources_duration.clone_from(&observation.resources_duration);
        self.nodes.finish(id, outcome);
        Ok(())
    }

    fn memory_note(&self, cause: &Cause, actions: &mut PodActions) -> Option<String> {
        let Cause::OutOfMemory { memory, .. } = cause else { return None };
        let written = self.bound.template.annotation(MEMORY_CEILING)?;
        let env = self.call.body_env(self.bound);
        let ceiling = Renderer::new(self.resolver(), Some(&env), self.call.name).render(written).ok()?;
        let (note, is_raised) = ending::memory_note(*memory, memory_bytes(ceiling.trim())?, self.call.retry);
        actions.recoveries.extend(is_raised.then_some(Recovery::MemoryRaised));
        Some(note)
    }

    /// Stores what an attempt that has ended has used, and what has become of its checkpoint. Returns a note on that.
    fn account(&mut self, observation: &Observation, actions: &mut PodActions) -> Option<String> {
        if let Some(usage) = &observation.usage {
            let node = self.nodes.get(self.id);
            let name = Some(node.template()).filter(|name| !name.is_empty());
            let name = name.or(self.nodes.workflow.tree().step_name(node)).unwrap_or_default().to_owned();
            self.nodes.workflow.state.add_usage(&name, **usage);
        }
        let (recovery, note) = match observation.checkpoint.as_ref()? {
            CheckpointResult::Saved => (Recovery::CheckpointSaved, "its checkpoint is saved".into()),
            CheckpointResult::Failed(why) => {
                (Recovery::CheckpointFailed, format!("its checkpoint is not saved: {why}"))
            }
            CheckpointResult::Deleted => {
                self.nodes.workflow.forget_checkpoint(self.call.step_id(self.id));
                return None;
            }
        };
        actions.recoveries.push(recovery);
        Some(note)
    }

    /// Puts the pod's outputs in its node. Returns why they are incomplete, if they are.
    fn store_outputs(&mut self, collected: &Collected) -> Result<Option<String>, WaitOrError> {
        let all =
            outputs::collect(self.id, self.call, self.bound, collected, self.resolver(), self.world.config)?;
        for rule in all.outputs.artifacts.iter().filter_map(|artifact| artifact.artifact_gc.as_ref()) {
            self.nodes.workflow.expect_garbage(rule.strategy);
        }
        self.nodes.get_mut(self.id).outputs =
            Some(all.outputs).filter(|outputs| *outputs != Outputs::default()).map(Box::new);
        Ok(all.missing)
    }
}
