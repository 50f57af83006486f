//! A workflow's life: its start, its entrypoint, its exit handler, and its end.

use jiff::SignedDuration;
use podreeve_model::manifest::{EXIT_HOOK, Hook, Shutdown, VolumeClaimGcStrategy};
use podreeve_model::status::{NodeFlag, Outcome, Phase, StatedWait, StopReason, Wait, names};
use serde_json::Value;

use super::call::{Call, Progress};
use super::control::Control;
use super::hooks::HookOwner;
use super::library::Callee;
use super::tree::is_within;
use super::variables::{Env, Locals};
use super::{ObjectKind, Pass, Verb, WaitOrError, after};

impl Pass<'_> {
    pub(super) fn workflow(&mut self) {
        // Any client can write a phase, so it counts only for a workflow that has been let in.
        if self.world.queued.is_some_and(|queued| queued.wait != Wait::ArgoController) {
            self.plan.urgent |= self.workflow.status.phase.replace(Phase::Pending) == Some(Phase::Running);
        }
        let started = self.workflow.status.phase == Some(Phase::Running);
        let ended = match (&self.workflow.state.aborted, &self.workflow.spec) {
            (Some(reason), _) => Ok(Outcome::error(reason)),
            (None, Err(reason)) if started => Ok(Outcome::error(format!("invalid spec: {reason}"))),
            (None, _) if started => self.run_unless_changed(),
            (None, _) => match self.start() {
                Ok(()) => self.run_to_end(),
                Err(StartBlocker::Wait(reason)) => Err(Some(reason)),
                Err(StartBlocker::Refusal(verdict)) => Ok(verdict),
            },
        };
        if self.is_over_budget() {
            return;
        }
        match ended.and_then(|verdict| self.wind_up(&verdict).map(|()| verdict).map_err(Some)) {
            Ok(verdict) => self.complete(verdict),
            Err(reason) => {
                self.workflow.status.set_wait(reason);
                self.show_phase();
            }
        }
    }

    fn start(&mut self) -> Result<(), StartBlocker> {
        if let Some(reason) = self.world.queued {
            // Not even its exit handler may run out of turn.
            let is_stopped = self.shutdown() != Shutdown::None;
            return Err(if is_stopped {
                StartBlocker::Refusal(self.stopped())
            } else {
                StartBlocker::Wait(reason.clone())
            });
        }
        let invalid = |message| Outcome::failed(format!("invalid spec: {message}"));
        // A stop does not wait for access that may never come.
        let stall = |pass: &Self, snag, verdict: fn(String) -> Outcome| match snag {
            WaitOrError::Wait(stated) if pass.shutdown() != Shutdown::None && !stated.wait.is_routine() => {
                StartBlocker::Refusal(pass.stopped())
            }
            snag => StartBlocker::from(snag, verdict),
        };
        self.check_restrictions().map_err(|snag| stall(self, snag, Outcome::error))?;
        self.check_name().and_then(|()| self.settle_spec()).map_err(|snag| stall(self, snag, invalid))?;
        let settled = self.settle_repository().and_then(|()| self.take_workflow_locks());
        match settled.and_then(|()| self.create_shared_objects()) {
            Err(WaitOrError::Wait(_)) if self.shutdown() != Shutdown::None => {
                return Err(StartBlocker::Refusal(self.stopped()));
            }
            created => created.map_err(|snag| StartBlocker::from(snag, Outcome::error))?,
        }
        self.reopen();
        let now = self.now_in_seconds();
        let status = &mut self.workflow.status;
        (status.phase, status.finished_at) = (Some(Phase::Running), None);
        status.started_at.get_or_insert(now);
        self.mark_moved();
        Ok(())
    }

    /// Steps come from the stored spec, so they need not wait for the template to be read. The verdict does.
    fn run_unless_changed(&mut self) -> Result<Outcome, Option<StatedWait>> {
        match self.check_unchanged() {
            Ok(()) => self.run_to_end(),
            Err(WaitOrError::Wait(reason)) => self.run_to_end().and(Err(Some(reason))),
            Err(WaitOrError::Fault(reason)) => {
                self.workflow.state.aborted = Some(reason.clone());
                self.mark_moved();
                Ok(Outcome::error(reason))
            }
        }
    }

    /// The workflow's verdict once its entrypoint, hooks and exit handler have ended. Until then,
    /// the reason that something has not started, if there is one.
    fn run_to_end(&mut self) -> Result<Outcome, Option<StatedWait>> {
        let (spec, name) = (self.spec.clone(), self.workflow.name().to_owned());
        let control = self.control();
        let root_control = self.until_up(&name, &control);
        let root = self.call(Call {
            name: &name,
            callee: Callee::Local(&spec.entrypoint),
            arguments: &spec.arguments,
            env: None,
            caller: None,
            parents: &[],
            control: &root_control,
            flag: NodeFlag::default(),
            retry: None,
            replica: false,
        });
        let verdict = match root {
            Progress::Held(reason) => return Err(Some(reason)),
            Progress::Running | Progress::Serving => None,
            Progress::Dropped(verdict) => Some(verdict),
            Progress::Finished(phase) if phase.is_failure() => Some(self.node(&name).verdict()),
            Progress::Finished(_) => Some(Outcome::SUCCESS),
        };
        let verdict = verdict.map(|verdict| match control.stop_reason {
            Some(StopReason::Stop | StopReason::Terminate) if verdict.phase.is_failure() => self.stopped(),
            Some(stop_reason) if verdict.phase.is_failure() => stop_reason.verdict(),
            _ => verdict,
        });
        self.outcome = verdict.as_ref().map(|verdict| verdict.phase);

        let (no_locals, parents) = (Locals::default(), [name.clone()]);
        let env = Env::values(&no_locals, None);
        let finished = verdict.is_some();
        let anchor = HookOwner {
            name: &name,
            parents: &parents,
            finished,
            caller: None,
            env: &env,
            control: &control,
        };
        let hooks = self.lifecycle_hooks(anchor, &spec.hooks);
        let Some(verdict) = verdict.filter(|_| hooks.is_settled() && !hooks.serving) else {
            return Err(hooks.held.or(control.hold));
        };
        let exit_handler = self.exit_handler_name();
        self.abandon(|node| !is_within(node, &exit_handler), &StopReason::ScopeEnded.verdict());

        let on_exit =
            Hook { template: spec.on_exit.clone(), arguments: spec.arguments.clone(), ..Hook::default() };
        let literal = !spec.on_exit.is_empty();
        let Some(hook) = literal.then_some(&on_exit).or(spec.hooks.get(EXIT_HOOK)) else {
            return Ok(verdict);
        };
        match self.exit_hook(HookOwner { parents: &[], ..anchor }, hook, literal) {
            Progress::Held(reason) => Err(Some(reason)),
            Progress::Running | Progress::Serving => Err(None),
            Progress::Finished(phase) if phase.is_failure() && !verdict.phase.is_failure() => {
                Ok(self.node(&self.id_for(&exit_handler)).verdict())
            }
            Progress::Dropped(_) if !verdict.phase.is_failure() => Ok(self.stopped()),
            Progress::Finished(_) | Progress::Dropped(_) => Ok(verdict),
        }
    }

    /// What the user allows just now. These fields are read from the object, where clients edit them.
    fn control(&mut self) -> Control {
        let own = self.workflow.spec.clone().unwrap_or_default();
        let seconds = own.active_deadline_seconds.or(self.spec.active_deadline_seconds);
        let deadline =
            seconds.map(|seconds| after(self.workflow.status.started_at, SignedDuration::from_secs(seconds)));
        let stop_reason = match self.shutdown() {
            Shutdown::Terminate => Some(StopReason::Terminate),
            Shutdown::Stop => Some(StopReason::Stop),
            Shutdown::None => {
                deadline.filter(|deadline| self.has_come(*deadline)).map(|_| StopReason::Deadline)
            }
        };
        let hold =
            (own.suspend == Some(true) && stop_reason.is_none()).then(|| Wait::WorkflowSuspended.into());
        let hold = hold.or(self.world.queued.filter(|_| stop_reason.is_none()).cloned());
        Control { stop_reason, hold, deadline, ..Control::default() }
    }

    fn shutdown(&self) -> Shutdown {
        self.workflow.spec.as_ref().map_or(Shutdown::None, |spec| spec.shutdown)
    }

    fn stopped(&self) -> Outcome {
        Outcome::failed(format!("Stopped with strategy '{:?}'", self.shutdown()))
    }

    /// An entrypoint or a hook that is a daemon has nobody to serve, so it ends once it is up.
    pub(super) fn until_up(&self, name: &str, control: &Control) -> Control {
        let up = self.find(name).is_some_and(|node| !node.pod_ip.is_empty());
        if up { control.halted(StopReason::ScopeEnded) } else { control.clone() }
    }

    pub(super) fn exit_handler_name(&self) -> String {
        format!("{}.onExit", self.workflow.name())
    }

    /// Ends the unfinished nodes that no walk will reach, such as those of a step that was edited away.
    fn abandon(&mut self, chosen: impl Fn(&str) -> bool, verdict: &Outcome) {
        let nodes = self.workflow.status.nodes.values();
        let open = nodes.filter(|node| !node.phase.is_finished() && chosen(&node.name));
        for id in open.map(|node| node.id.clone()).collect::<Vec<_>>() {
            self.finish(&id, verdict.clone());
        }
    }

    /// Waits until nothing of the workflow runs, and deletes what it shared.
    fn wind_up(&mut self, verdict: &Outcome) -> Result<(), StatedWait> {
        self.abandon(|_| true, &Outcome::error("the workflow has ended"));
        if let Some(reason) = self.lingering(self.workflow.name()) {
            return Err(reason);
        }
        let name = self.workflow.name().to_owned();
        self.close_addresses(&name)?;
        let strategy = self.spec.volume_claim_gc.clone().unwrap_or_default().strategy;
        let collect =
            strategy == VolumeClaimGcStrategy::OnWorkflowCompletion || verdict.phase == Phase::Succeeded;
        let claims = self.workflow.status.persistent_volume_claims.iter().filter(|_| collect);
        let claims = claims.filter_map(|volume| volume.get("persistentVolumeClaim")?["claimName"].as_str());
        let mut doomed: Vec<_> =
            claims.map(|name| (ObjectKind::PersistentVolumeClaim, name.to_owned())).collect();
        if self.spec.pod_disruption_budget.is_some() && self.workflow.status.phase == Some(Phase::Running) {
            doomed.push((ObjectKind::PodDisruptionBudget, self.workflow.name().to_owned()));
        }
        match self.all_object_requests(
            doomed.into_iter().map(|(kind, name)| (Verb::Delete, kind, name, Value::Null)),
        ) {
            Err(WaitOrError::Wait(reason)) => return Err(reason),
            // They still go with the workflow, which owns them.
            Err(WaitOrError::Fault(reason)) => self.workflow.status.set_condition("SpecWarning", reason),
            Ok(()) if collect => self.workflow.status.persistent_volume_claims.clear(),
            Ok(()) => {}
        }
        Ok(())
    }

    fn complete(&mut self, verdict: Outcome) {
        let now = self.now_in_seconds();
        self.workflow.status.end(verdict, now);
        self.show_phase();
        let workflow = &mut *self.workflow;
        workflow.status.started_at.get_or_insert(now);
        workflow.status.set_condition("Completed", String::new());
        workflow.state =
            podreeve_model::status::StateAnnotation { epoch: workflow.state.epoch + 1, ..Default::default() };
        self.mark_moved();
    }

    fn show_phase(&mut self) {
        let workflow = &mut *self.workflow;
        let phase = *workflow.status.phase.get_or_insert(Phase::Pending);
        workflow.metadata.labels.insert(names::PHASE.into(), phase.to_string());
        workflow.metadata.labels.insert(names::COMPLETED.into(), phase.is_finished().to_string());
        workflow.metadata.annotations.insert(names::POD_NAME_FORMAT.into(), "v2".into());
    }
}

/// Why a workflow has not started.
enum StartBlocker {
    Wait(StatedWait),
    Refusal(Outcome),
}

impl StartBlocker {
    fn from(snag: WaitOrError, verdict: impl Fn(String) -> Outcome) -> Self {
        match snag {
            WaitOrError::Wait(reason) => Self::Wait(reason),
            WaitOrError::Fault(message) => Self::Refusal(verdict(message)),
        }
    }
}
