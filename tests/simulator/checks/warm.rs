//! The promises that only warm pods could break.

use podreeve_engine::pod::{MAIN, Pod};
use podreeve_model::manifest::REUSE_PODS;
use podreeve_model::status::{AttemptId, Cause, StateAnnotation, Workflow};
use podreeve_protocol::{Directive, Record, WAITING_LIMIT};
use serde_json::Value;

use super::{Promise, text};
use crate::executor::Container;
use crate::kubelet::Sandbox;
use crate::warm_pods::INPUT_ANNOTATION;
use crate::world::World;

/// What a run of many seeds must have met, or it has shown nothing about warm pods.
pub const WARM_TALLIES: [&str; 7] = [AHEAD, REUSED, FALLBACKS, UNUSED, RESENT, LOST_UNUSED, INHERITED];
const AHEAD: &str = "steps run in a pod made ahead";
const REUSED: &str = "items run in a pod that had run another";
const FALLBACKS: &str = "ordinary pods in place of warm ones";
const UNUSED: &str = "warm pods never used";
const RESENT: &str = "starts sent again";
const LOST_UNUSED: &str = "warm pods disrupted before any use";
const INHERITED: &str = "starts in doubt after a change of leader";

impl World {
    pub(super) fn check_warm_create(&mut self, pod: &Pod) {
        let info = pod.attempt_info().unwrap_or_default();
        if !info.fallback.is_empty() {
            self.count(FALLBACKS);
        }
        // A request that lands late, or a pod that cannot be ended, can take the count past a limit for a while.
        if !self.weather.is_fair() || self.weather.all_upsets().next().is_some() {
            return;
        }
        let workflow = self.api.workflow.clone().unwrap_or_default();
        let live: Vec<_> = self.cluster.sandboxes.iter().filter(|it| it.is_wanted()).collect();
        let is_early = |it: &&&Sandbox| workflow["status"]["nodes"][&it.attempt.node].is_null();
        let ahead = live.iter().filter(|it| it.info.reuse.is_none()).filter(is_early).count();
        let sharing = live.iter().filter(|it| info.reuse.is_some() && it.info.reuse == info.reuse).count();
        let asked =
            info.reuse.as_ref().and_then(|reuse| self.reuse_limit(&workflow, &reuse.group, &reuse.step));
        // No slot is taken by a daemon that is up, by a hook, or by a reused pod between its items.
        let spec = self.sample.spec.to_string();
        let is_counted =
            live.iter().any(|it| it.is_warm()) && !spec.contains("daemon") && !spec.contains("hooks");
        let takes_slot = |it: &&&Sandbox| it.info.reuse.is_none() || it.main().runs_command();
        let parallelism = self.sample.spec["parallelism"].as_u64().filter(|_| is_counted);
        let limits = [
            ("warm-pods", ahead, Some(self.sample.warm_pods)),
            ("reuse-pods", sharing, asked),
            ("parallelism", live.iter().filter(takes_slot).count(), parallelism),
        ];
        for (limit, count, most) in limits {
            self.require(most.is_none_or(|most| count as u64 <= most), Promise::WarmPodsKeepToLimits, || {
                format!("{count} pods are too many for {limit}")
            });
        }
    }

    fn reuse_limit(&self, workflow: &Value, group: &str, step: &str) -> Option<u64> {
        let nodes = &workflow["status"]["nodes"];
        let mut items = nodes[group]["children"].as_array()?.iter().map(|id| &nodes[text(id)]);
        let item = items.find(|item| text(&item["displayName"]).starts_with(step))?;
        text(&self.template_of(item)["annotations"][REUSE_PODS]).parse().ok()
    }

    /// The reconciler is about to send a directive.
    pub fn check_directive(&mut self, at: usize, index: usize, directive: &Directive) {
        let sandbox = &mut self.cluster.sandboxes[at];
        sandbox.is_dismissed |= *directive == Directive::Terminate;
        let (Directive::Start(start), MAIN) = (directive, sandbox.containers[index].name.as_str()) else {
            return;
        };
        let attempt = AttemptId::parse(&start.attempt).expect("a start names its attempt");
        let is_taken = sandbox.main().step_of(&attempt).is_some();
        if !sandbox.offered.insert(attempt.clone()) {
            self.count(RESENT);
        }
        let workflow = self.leader().reconciler.as_ref().and_then(|reconciler| reconciler.workflow());
        let name = workflow.and_then(|it| it.status.nodes.get(&attempt.node)).map(|node| node.name.clone());
        if !is_taken {
            self.check_permitted(&name.unwrap_or_default());
        }
    }

    /// The executor in `main` has taken a start.
    pub fn check_taken(&mut self, at: usize) {
        let sandbox = &self.cluster.sandboxes[at];
        let step = sandbox.main().steps.last().expect("it has taken one");
        let (attempt, name, is_first) =
            (step.attempt.clone(), step.node_name.clone(), sandbox.main().steps.len() == 1);
        let is_ahead = sandbox.info.reuse.is_none();
        let pod = self.api.pod_by_uid(&sandbox.uid);
        let made_for = pod.as_ref().and_then(|pod| pod.metadata.annotations.get(INPUT_ANNOTATION));
        let fits = (!is_ahead || sandbox.attempt == attempt) && made_for.is_none_or(|it| *it == step.input);
        let workflow =
            self.api.workflow.as_deref().filter(|_| !self.api.is_workflow_deleted() && !sandbox.lost);
        let is_stored = workflow.map(StateAnnotation::of).is_none_or(|state| {
            let pod = state.warm_pod(&attempt.node);
            state.attempt(&attempt.node) == attempt && pod.is_some_and(|(uid, _)| *uid == sandbox.uid)
        });
        self.require(is_stored, Promise::AStartIsStoredFirst, || format!("pod-{at} takes {attempt}"));
        self.require(fits, Promise::AStepHasItsOwnInputs, || format!("pod-{at} was not made for {name}"));
        self.check_exit_handler(&name, at);
        match (is_ahead, is_first) {
            (true, _) => self.count(AHEAD),
            (false, false) => self.count(REUSED),
            (false, true) => {}
        }
    }

    /// A write ends a Pod node in failure. If no pod has had its attempt, the reason must not be a warm pod's end,
    /// unless the controller cannot know whether that pod took the start.
    pub(super) fn check_unstarted(&mut self, attempt: &AttemptId, before: &StateAnnotation, after: &Value) {
        let sandboxes = &self.cluster.sandboxes;
        if sandboxes.iter().any(|it| it.main().step_of(attempt).is_some()) || self.history.has_invalid_object
        {
            return;
        }
        let workflow = Workflow::decode(after.clone()).expect("it can be read");
        let node = workflow.status.nodes.get(&attempt.node).expect("it has just ended");
        if matches!(node.cause, Some(Cause::Deadline | Cause::Stopped | Cause::Halted(_))) {
            return;
        }
        let assigned = before.warm_pod(&attempt.node).map(|(uid, _)| uid);
        let sandbox = sandboxes.iter().find(|it| Some(&it.uid) == assigned);
        let is_in_doubt = sandbox.is_some_and(|sandbox| {
            let may_be_sent = sandbox.offered.contains(attempt) || sandbox.term != self.controller.term;
            may_be_sent && (sandbox.lost || !self.shows_no_use(sandbox))
        });
        self.count("starts in doubt that were never taken, and count as disrupted");
        self.require(
            is_in_doubt && matches!(node.cause, Some(Cause::Disrupted(_))),
            Promise::AnUnusedPodCostsNoRetry,
            || format!("{} never started, and is {:?}: {}", node.name, node.phase, node.message),
        );
    }

    /// Whether a pod's own status proves that it has taken no start that is still awaited.
    fn shows_no_use(&self, sandbox: &Sandbox) -> bool {
        let pod = self.api.pod_by_uid(&sandbox.uid);
        let record = pod.and_then(|pod| Record::from_message(&pod.container(MAIN)?.terminated()?.message));
        record.is_some_and(|record| record.unused || record.all_stored)
    }

    /// A controller leads, and none has since `gone_at`.
    pub fn check_abandoned(&mut self, gone_at: u64) {
        let state = self.api.workflow.as_deref().map(StateAnnotation::of).unwrap_or_default();
        state.warm_pods.values().flat_map(|pod| &pod.attempts).for_each(|_| self.count(INHERITED));
        // An executor may take a while to notice that, or may have started since.
        let is_due = |it: &Container| {
            self.clock > gone_at.max(it.started_at) + WAITING_LIMIT.as_millis() as u64 + 10_000
        };
        let waits = |it: &Container| it.runs_executor() && it.steps.is_empty() && is_due(it);
        let is_left = |it: &&Sandbox| {
            let is_spare = |container: &Container| !container.has_missed_a_start(&it.containers);
            it.created_at <= gone_at && it.containers.iter().any(|it| waits(it) && is_spare(it))
        };
        let left = self.cluster.sandboxes.iter().find(is_left).map(|it| it.uid.clone());
        self.require(left.is_none(), Promise::NoWarmPodIsLeft, || {
            format!("{left:?} still waits, with no controller")
        });
    }

    /// The workflow is completing. A warm pod that has yet to be scheduled or pulled would start after that.
    pub(super) fn check_warm_pods_ended(&mut self) {
        let may_run = |it: &&Sandbox| self.api.pod_by_uid(&it.uid).is_some_and(|pod| !pod.is_over());
        let left = self
            .cluster
            .sandboxes
            .iter()
            .filter(|it| it.is_warm() && !it.lost && !it.is_stray())
            .find(may_run);
        if let Some(sandbox) = left {
            self.breach(Promise::NoWarmPodIsLeft, format!("{} has not ended with its workflow", sandbox.uid));
        }
    }

    /// Nothing more is going to happen.
    pub(super) fn check_unused_pods_gone(&mut self) {
        for at in 0..self.cluster.sandboxes.len() {
            let sandbox = &self.cluster.sandboxes[at];
            if !sandbox.is_warm() || !sandbox.main().steps.is_empty() {
                continue;
            }
            // A lost pod cannot show that it was never used. Nor can one whose `main` has left no record, to a new
            // leader that finds its step due. That one is the step's own pod, as an ordinary one would be.
            let nodes = self.api.workflow.as_ref().map(|it| &it["status"]["nodes"]);
            let is_inherited = sandbox.term != self.controller.term
                && nodes.is_some_and(|nodes| !nodes[&sandbox.attempt.node]["hostNodeName"].is_null())
                && !self.shows_no_use(sandbox);
            let is_left = !sandbox.lost
                && !is_inherited
                && self.api.pod_by_uid(&sandbox.uid).is_some_and(|it| !it.is_deleted());
            if sandbox.is_upset {
                self.count(LOST_UNUSED);
            }
            self.count(UNUSED);
            self.require(!is_left, Promise::NoWarmPodIsLeft, || {
                format!("pod-{at} was never used, and is kept")
            });
        }
    }
}
