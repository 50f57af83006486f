//! The promises about when pods are created, started, stopped and deleted.

use podreeve_engine::pod::{MAIN, Pod};
use podreeve_engine::reconciler::{PodVerb, RequestKind};
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::{HoldWhen, names};
use serde_json::Value;

use super::{Promise, is_allowed, is_finished, is_within, text};
use crate::executor::Container;
use crate::kubelet::{Sandbox, index_of};
use crate::weather::{Holding, Upset};
use crate::world::World;

impl World {
    /// The reconciler is about to send a request.
    pub fn check_request(&mut self, kind: &RequestKind, body: &Value) {
        if let RequestKind::Pod(pod, PodVerb::Delete | PodVerb::Patch) = kind {
            self.cluster.sandboxes[index_of(&pod.uid)].is_dismissed = true;
        }
        if body["kind"] != "Pod" {
            return;
        }
        let name = text(&body["metadata"]["annotations"][names::NODE_NAME]);
        let pod: Pod = serde_json::from_value(body.clone()).expect("it is a pod");
        match pod.attempt_info().is_some_and(|info| info.warm.is_empty()) {
            true => self.check_permitted(name),
            false => self.check_not_stopped(name),
        }
    }

    /// The reconciler is about to do what makes a step's command run.
    pub(super) fn check_permitted(&mut self, node_name: &str) {
        self.check_locked(node_name);
        self.check_not_stopped(node_name);
    }

    fn check_not_stopped(&mut self, name: &str) {
        let workflow = self.leader().reconciler.as_ref().and_then(|reconciler| reconciler.workflow());
        let shutdown =
            match workflow.and_then(|workflow| workflow.spec.as_ref().ok()).map(|spec| spec.shutdown) {
                None | Some(Shutdown::None) => "",
                Some(Shutdown::Stop) => "Stop",
                Some(Shutdown::Terminate) => "Terminate",
            };
        self.require(is_allowed(name, shutdown), Promise::NoPodAfterAStop, || {
            format!("the reconciler knows of {shutdown}, and goes on with {name:?}")
        });
    }

    pub fn check_create(&mut self, pod: &Pod) {
        self.count("pods");
        self.check_warm_create(pod);
        let at = index_of(&pod.metadata.uid);
        let sandbox = &self.cluster.sandboxes[at];
        if sandbox.is_warm() {
            return;
        }
        let name = sandbox.node_name.clone();
        self.history.needless_creates += u32::from(!self.history.created.insert(sandbox.attempt.clone()));
        if self.weather.is_fair() {
            self.require(self.history.needless_creates == 0, Promise::OneCreateAnAttempt, || {
                pod.metadata.name.clone()
            });
        }
        self.check_exit_handler(&name, at);
    }

    /// A step has got the pod at `at`. A warm pod that only waits holds no exit handler back.
    pub(super) fn check_exit_handler(&mut self, node_name: &str, at: usize) {
        if is_within(node_name, "w.onExit") && !self.api.is_workflow_deleted() {
            let earlier = |sandbox: &Sandbox| {
                let waits =
                    sandbox.main().warm.is_some() && !sandbox.containers.iter().any(Container::runs_command);
                !is_within(&sandbox.node_name, "w.onExit") && !waits
            };
            let when = format!("when the exit handler gets pod-{at}");
            self.require_ended(Promise::NothingRunsAfterTheEnd, &when, earlier);
        }
    }

    /// Something starts in a pod, for the workflow's run in that epoch.
    pub fn check_in_time(&mut self, at: usize, epoch: u32) {
        let sandbox = &self.cluster.sandboxes[at];
        let is_late = epoch < self.history.epoch && !sandbox.lost && !sandbox.is_stray();
        self.require(!is_late, Promise::NothingRunsAfterTheEnd, || format!("pod-{at} starts after the end"));
    }

    /// A container starts the command of its latest step.
    pub fn check_start(&mut self, at: usize, index: usize) {
        let container = &self.cluster.sandboxes[at].containers[index];
        let (step, is_main) = (container.steps.last().expect("it has a step"), container.name == MAIN);
        let (attempt, name, input) = (step.attempt.clone(), step.node_name.clone(), step.input.clone());
        self.check_in_time(at, attempt.epoch);
        if !is_main {
            return;
        }
        let run = (attempt.node.clone(), attempt.epoch);
        let is_first = self.history.started.insert(run.clone(), attempt.clone()).is_none_or(|earlier| {
            let has_success = self.history.successes.remove(&run).is_some_and(|it| self.is_provable(&it));
            earlier != attempt && self.history.restarted.contains(&earlier) && !has_success
        });
        let is_held = self.weather.holding.is_some_and(|Holding { when, until, lifted_at }| match when {
            Some(HoldWhen::Before) => self.clock < until.min(lifted_at),
            Some(HoldWhen::After | HoldWhen::OnFailure) => false,
            None => self.clock < lifted_at,
        });
        let node =
            self.api.workflow.as_ref().map_or(&Value::Null, |it| &it["status"]["nodes"][&attempt.node]);
        let has_its_input = node["inputs"]["parameters"][0]["value"].as_str().is_none_or(|it| it == input);
        self.require(!is_held, Promise::AHeldStepDoesNotStart, || name.clone());
        self.require(is_first, Promise::NoCommandStartsTwice, || format!("{name} starts again in pod-{at}"));
        self.require(
            has_its_input || attempt.epoch < self.history.epoch,
            Promise::AStepHasItsOwnInputs,
            || format!("{name} is given {input:?}"),
        );
    }

    /// The controller has deleted a pod, which the API server held as `pod`.
    pub fn check_delete(&mut self, pod: &Pod) {
        let sandbox = &self.cluster.sandboxes[index_of(&pod.metadata.uid)];
        let has_run = sandbox.main().steps.iter().any(|step| step.report.started_at.is_some());
        let has_logs = has_run && pod.statuses().any(|status| status.name == MAIN && status.was_created());
        let is_due =
            !self.sample.spec["podGC"].is_null() || self.api.is_workflow_deleted() || pod.is_deleted();
        // A step whose artifact has been collected runs again, and needs the name.
        let is_redone =
            sandbox.attempt.epoch < self.history.epoch && self.sample.spec.to_string().contains("artifactGC");
        let is_restarted = self.history.restarted.contains(&sandbox.attempt);
        let is_fine =
            !has_logs || is_restarted || is_due || is_redone || sandbox.lost || sandbox.was_refused_a_patch;
        self.require(is_fine, Promise::LogsAreKept, || {
            format!("the controller deletes {}", pod.metadata.uid)
        });
    }

    pub fn check_terminate(&mut self) {
        self.history.is_terminated = true;
        let (epoch, grace) =
            (self.history.epoch, self.cluster.sandboxes.first().map_or(30, |it| it.grace_seconds));
        let is_open = self.api.workflow.as_ref().is_some_and(|workflow| !is_finished(&workflow["status"]));
        let hinders = |upset| matches!(upset, Upset::NodeHiccup | Upset::DeleteWorkflow);
        if is_open && self.weather.is_fair() && !self.weather.all_upsets().any(hinders) {
            self.at(self.clock + (grace as u64 + 5) * 1000, move |world| {
                let when = "5 s after the grace period of a terminate";
                world.require_ended(Promise::TerminateIsPrompt, when, |sandbox| {
                    sandbox.attempt.epoch == epoch
                });
            });
        }
    }
}
