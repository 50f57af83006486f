//! The promises, each checked against what really happened, at the moment that could break it.

mod pods;
mod status;
mod warm;

use std::collections::{BTreeMap, BTreeSet};

use podreeve_engine::pod::{FINALIZER, WATCH_LABEL};
use podreeve_model::status::AttemptId;
use serde_json::Value;

pub use self::warm::WARM_TALLIES;
use crate::kubelet::Sandbox;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    EveryWorkflowEnds,
    NothingSpins,
    NothingPanics,
    NothingIsLeftOver,
    NoCommandStartsTwice,
    OneCreateAnAttempt,
    TheExpectedPhase,
    NothingRunsAfterTheEnd,
    NoPodAfterAStop,
    TerminateIsPrompt,
    OnlyAWholeRunSucceeds,
    NoSuccessIsLost,
    ASuccessHasItsOutputs,
    ADisruptionIsRetried,
    AFinishedNodeStays,
    EveryWaitHasAReason,
    LogsAreKept,
    NoLockIsOverdrawn,
    NothingIsCountedTwice,
    AHeldStepDoesNotStart,
    ArtifactsGoWhenDue,
    AStepHasItsOwnInputs,
    AnExitCodeIsTheCommands,
    AStartIsStoredFirst,
    AnUnusedPodCostsNoRetry,
    NoWarmPodIsLeft,
    WarmPodsKeepToLimits,
}

/// A node's id and the epoch. Replacements share it, since at most one of them may run the command, unless a user restarts it.
type Run = (String, u32);

/// What has really happened, whatever the controller believes.
#[derive(Default)]
pub struct History {
    /// How often the workflow has completed.
    pub epoch: u32,
    created: BTreeSet<AttemptId>,
    pub needless_creates: u32,
    pub starts_sent: u64,
    /// How often each node's end has been counted in a metric.
    pub counted: BTreeMap<String, u32>,
    /// With the attempt that ran the command last.
    started: BTreeMap<Run, AttemptId>,
    pub restarted: BTreeSet<AttemptId>,
    /// Those whose command was cut short by someone other than the controller.
    pub disrupted: BTreeSet<AttemptId>,
    successes: BTreeMap<Run, Success>,
    pub is_terminated: bool,
    /// A policy has called a pod or a claim invalid, which ends its step or its workflow.
    pub has_invalid_object: bool,
}

/// A command that ran to its own end, with status 0, and whose artifact has been stored if it has one.
pub struct Success {
    pub sandbox: usize,
    pub output: Option<String>,
    pub has_artifact: bool,
    /// The pod alone is enough to show it.
    pub is_in_pod: bool,
    pub is_item: bool,
}

impl History {
    pub fn succeeded(&mut self, attempt: &AttemptId, success: Success) {
        self.successes.insert((attempt.node.clone(), attempt.epoch), success);
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn nodes(workflow: &Value) -> impl Iterator<Item = (&String, &Value)> {
    workflow["status"]["nodes"].as_object().into_iter().flatten()
}

pub fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '(']))
}

fn is_finished(holder: &Value) -> bool {
    !matches!(text(&holder["phase"]), "" | "Pending" | "Running")
}

fn is_allowed(node_name: &str, shutdown: &str) -> bool {
    shutdown.is_empty() || (shutdown == "Stop" && node_name.contains(".onExit"))
}

impl World {
    fn require(&mut self, holds: bool, promise: Promise, detail: impl FnOnce() -> String) {
        if !holds {
            self.breach(promise, detail());
        }
    }

    fn require_ended(&mut self, promise: Promise, when: &str, chosen: impl Fn(&Sandbox) -> bool) {
        let running = self.cluster.sandboxes.iter().find(|it| it.is_running() && !it.lost && chosen(it));
        if let Some(sandbox) = running {
            self.breach(promise, format!("{} is running {when}", sandbox.uid));
        }
    }

    fn template_of(&self, node: &Value) -> &Value {
        let mut templates = self.sample.spec["templates"].as_array().into_iter().flatten();
        templates.find(|it| it["name"] == node["templateName"]).unwrap_or(&Value::Null)
    }

    /// Whether the controller is sure to be able to learn of it. Only its executor's reports show an item's.
    fn is_provable(&self, success: &Success) -> bool {
        let is_heard = success.is_item && self.weather.is_fair() && !self.weather.may_disrupt_pods();
        (success.is_in_pod || is_heard) && !self.cluster.sandboxes[success.sandbox].lost
    }

    /// Nothing more is going to happen.
    pub fn check_the_end(&mut self) {
        let workflow = self.api.workflow.clone().filter(|_| !self.api.is_workflow_deleted());
        let status = workflow.as_ref().map(|workflow| &workflow["status"]);
        self.require(status.is_none_or(is_finished), Promise::EveryWorkflowEnds, || {
            "it is waiting for nothing".into()
        });
        self.check_artifacts();
        self.check_unused_pods_gone();
        let has_reconciler = self.leader().reconciler.is_some();
        self.require(!has_reconciler, Promise::NothingIsLeftOver, || "the reconciler is not done".into());
        for at in 0..self.cluster.sandboxes.len() {
            let runs = self.cluster.sandboxes[at].is_running() && !self.is_cut_off(at);
            self.require(!runs, Promise::NothingIsLeftOver, || format!("pod-{at} runs for ever"));
        }
        let succeeded = status.is_some_and(|status| status["phase"] == "Succeeded");
        // A request that lands late can leave an object, which then goes with the workflow.
        let left = self
            .api
            .objects
            .keys()
            .find(|(_, name)| name != "cache")
            .filter(|_| succeeded && self.weather.is_fair())
            .cloned();
        self.require(left.is_none(), Promise::NothingIsLeftOver, || format!("{left:?} is still there"));
        let collects_all = match text(&self.sample.spec["podGC"]["strategy"]) {
            "OnPodCompletion" | "OnWorkflowCompletion" => true,
            strategy => strategy == "OnWorkflowSuccess" && succeeded && self.history.epoch == 1,
        };
        for pod in self.api.pods.values().cloned().collect::<Vec<_>>() {
            let is_held = pod.metadata.finalizers.iter().any(|name| name == FINALIZER)
                || pod.metadata.labels.contains_key(WATCH_LABEL);
            let uid = &pod.metadata.uid;
            self.require(!is_held, Promise::NothingIsLeftOver, || {
                format!("{uid} has our finalizer or label")
            });
            self.require(!collects_all || pod.is_deleted(), Promise::NothingIsLeftOver, || {
                format!("podGC left {uid}")
            });
        }
    }
}
