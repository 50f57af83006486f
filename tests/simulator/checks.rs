//! The promises, each checked against what really happened, at the moment that could break it.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_engine::pod::{FINALIZER, MAIN, Pod, WATCH_LABEL};
use podreeve_engine::reconciler::RequestKind;
use podreeve_model::manifest::{STALL_TIMEOUT, Shutdown};
use podreeve_model::status::{AttemptId, HoldWhen, names};
use serde_json::Value;

use crate::kubelet::{Sandbox, index_of};
use crate::weather::{Holding, Upset};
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
    /// How often each node's end has been counted in a metric.
    pub counted: BTreeMap<String, u32>,
    /// With the attempt that ran the command last.
    started: BTreeMap<Run, AttemptId>,
    pub restarted: BTreeSet<AttemptId>,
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
    pub is_provable: bool,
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

    /// The reconciler is about to send a request.
    pub fn check_request(&mut self, kind: &RequestKind, body: &Value) {
        let RequestKind::CreatePod(_) = kind else { return };
        let workflow = self.leader().reconciler.as_ref().and_then(|reconciler| reconciler.workflow());
        let shutdown =
            match workflow.and_then(|workflow| workflow.spec.as_ref().ok()).map(|spec| spec.shutdown) {
                None | Some(Shutdown::None) => "",
                Some(Shutdown::Stop) => "Stop",
                Some(Shutdown::Terminate) => "Terminate",
            };
        let name = text(&body["metadata"]["annotations"][names::NODE_NAME]);
        self.check_locked(name);
        self.require(is_allowed(name, shutdown), Promise::NoPodAfterAStop, || {
            format!("the reconciler knows of {shutdown}, and asks for the pod of {name}")
        });
    }

    pub fn check_create(&mut self, pod: &Pod) {
        self.count("pods");
        let sandbox = &self.cluster.sandboxes[index_of(&pod.metadata.uid)];
        let is_exit_handler = is_within(&sandbox.node_name, "w.onExit");
        self.history.needless_creates += u32::from(!self.history.created.insert(sandbox.attempt.clone()));
        if self.weather.is_fair() {
            self.require(self.history.needless_creates == 0, Promise::OneCreateAnAttempt, || {
                pod.metadata.name.clone()
            });
        }
        if is_exit_handler && !self.api.is_workflow_deleted() {
            let earlier = |sandbox: &Sandbox| !is_within(&sandbox.node_name, "w.onExit");
            self.require_ended(Promise::NothingRunsAfterTheEnd, "when the exit handler is created", earlier);
        }
    }

    pub fn check_start(&mut self, at: usize, container: &str) {
        let Sandbox { attempt, lost, node_name, .. } = &self.cluster.sandboxes[at];
        let (is_late, name) = (attempt.epoch < self.history.epoch && !lost, node_name.clone());
        let (history, run) = (&mut self.history, (attempt.node.clone(), attempt.epoch));
        let earlier =
            (container == MAIN).then(|| history.started.insert(run.clone(), attempt.clone())).flatten();
        let is_first = earlier.is_none_or(|earlier| {
            let is_lost =
                |success: &Success| !success.is_provable || self.cluster.sandboxes[success.sandbox].lost;
            let has_no_success = history.successes.remove(&run).as_ref().is_none_or(is_lost);
            earlier != *attempt && history.restarted.contains(&earlier) && has_no_success
        });
        let is_held = self.weather.holding.is_some_and(|Holding { when, until, lifted_at }| match when {
            Some(HoldWhen::Before) => self.clock < until.min(lifted_at),
            Some(HoldWhen::After | HoldWhen::OnFailure) => false,
            None => self.clock < lifted_at,
        });
        self.require(container != MAIN || !is_held, Promise::AHeldStepDoesNotStart, || name.clone());
        self.require(is_first, Promise::NoCommandStartsTwice, || format!("{name} starts again in pod-{at}"));
        self.require(!is_late, Promise::NothingRunsAfterTheEnd, || format!("pod-{at} starts after the end"));
    }

    /// The controller has deleted a pod, which the API server held as `pod`.
    pub fn check_delete(&mut self, pod: &Pod) {
        let sandbox = &self.cluster.sandboxes[index_of(&pod.metadata.uid)];
        let has_run =
            self.history.started.contains_key(&(sandbox.attempt.node.clone(), sandbox.attempt.epoch));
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
        let hinders = |(upset, _): &(Upset, u64)| matches!(upset, Upset::NodeHiccup | Upset::DeleteWorkflow);
        if is_open && self.weather.is_fair() && !self.weather.upsets.iter().any(hinders) {
            self.at(self.clock + (grace as u64 + 5) * 1000, move |world| {
                let when = "5 s after the grace period of a terminate";
                world.require_ended(Promise::TerminateIsPrompt, when, |sandbox| {
                    sandbox.attempt.epoch == epoch
                });
            });
        }
    }

    /// The API server is accepting the controller's write.
    pub fn check_write(&mut self, before: &Value, after: &Value) {
        self.require(!is_finished(&before["status"]), Promise::AFinishedNodeStays, || {
            "the workflow's own".into()
        });
        self.check_locks(after);
        // What comes after a node is linked from it later.
        let settled = |node: &Value| {
            let fields = ["phase", "message", "startedAt", "finishedAt", "inputs", "outputs", "hostNodeName"];
            fields.map(|field| node[field].clone())
        };
        // A retry runs again what `artifactGC` has taken, since any step may name these artifacts' keys.
        let is_collected = |node: &Value| {
            node["outputs"]["artifacts"][0]["artifactGC"]["strategy"] == "OnWorkflowCompletion"
        };
        let starts_over =
            before["status"]["phase"] != "Running" && nodes(before).any(|(_, node)| is_collected(node));
        for (id, old) in nodes(before).filter(|_| !starts_over) {
            let new = &after["status"]["nodes"][id];
            let stays = match is_finished(old) {
                true => old == new || settled(old) == settled(new),
                // What a retry has left open may be dropped, and is made anew if its turn comes.
                false => !new.is_null() || before["status"]["phase"] != "Running",
            };
            self.require(stays, Promise::AFinishedNodeStays, || format!("{old} becomes {new}"));
        }
        for (id, node) in nodes(after) {
            let old = &before["status"]["nodes"][id];
            if (&old["phase"], &old["message"]) != (&node["phase"], &node["message"]) {
                self.note("status", || {
                    format!("{} ({id}) {} {}", node["name"], node["phase"], node["message"])
                });
            }
            if node["type"] == "Pod" && !is_finished(old) {
                let (name, shutdown) = (text(&node["name"]), text(&before["spec"]["shutdown"]));
                self.require(!old.is_null() || is_allowed(name, shutdown), Promise::NoPodAfterAStop, || {
                    format!("{name} is added after {shutdown}")
                });
                self.check_pod_node(id, node);
            }
            if node["type"] == "Retry"
                && !is_finished(old)
                && matches!(text(&node["phase"]), "Failed" | "Error")
            {
                self.check_giving_up(after, node);
            }
        }
        let status = &after["status"];
        self.note("status", || format!("the workflow is {} {}", status["phase"], status["message"]));
        if is_finished(status) {
            self.check_completion(after);
        }
    }

    fn check_pod_node(&mut self, id: &str, node: &Value) {
        let (name, phase) = (text(&node["name"]), text(&node["phase"]));
        let mut templates = self.sample.spec["templates"].as_array().into_iter().flatten();
        if templates.any(|template| template["name"] == node["templateName"] && template["daemon"] == true)
            && phase == "Succeeded"
        {
            return self.count("daemons stopped");
        }
        let success = self.history.successes.get(&(id.to_owned(), self.history.epoch));
        let broken = match (phase, success) {
            ("Pending", _) => text(&node["message"]).is_empty().then_some(Promise::EveryWaitHasAReason),
            ("Succeeded", None) if node["memoizationStatus"]["hit"] == true => None,
            ("Succeeded", None) => Some(Promise::OnlyAWholeRunSucceeds),
            ("Succeeded", Some(success)) => {
                let stored = node["outputs"]["parameters"][0]["value"].as_str();
                let has_artifact = node["outputs"]["artifacts"][0]["s3"]["key"] == name;
                ((stored, has_artifact) != (success.output.as_deref(), success.has_artifact))
                    .then_some(Promise::ASuccessHasItsOutputs)
            }
            ("Failed" | "Error", Some(success)) => (success.is_provable
                && !self.cluster.sandboxes[success.sandbox].lost)
                .then_some(Promise::NoSuccessIsLost),
            _ => None,
        };
        if let Some(promise) = broken {
            self.breach(promise, format!("{name} is {phase}: {}", node["message"]));
        }
    }

    fn check_giving_up(&mut self, workflow: &Value, retry: &Value) {
        let (spec, name) = (&workflow["spec"], text(&retry["name"]));
        // A daemon's failure halts the steps beside it.
        let has_daemon = spec["templates"].as_array().into_iter().flatten().any(|it| it["daemon"] == true);
        let may_be_halted =
            !spec["shutdown"].is_null() || !spec["activeDeadlineSeconds"].is_null() || has_daemon;
        let named = |name: &String| nodes(workflow).find(|(_, node)| node["name"] == *name);
        let last = (0..).map_while(|number| named(&format!("{name}({number})"))).last();
        let Some((last, _)) = last.filter(|_| !may_be_halted && retry["message"] != "No more retries left")
        else {
            return;
        };
        // By what really happened to its last pod. A time limit of its own comes before a disruption.
        let was_disrupted = |id: &String, node: &Value| {
            let is_its = |it: &&Sandbox| it.attempt.node == *id && it.attempt.epoch == self.history.epoch;
            let mut templates = spec["templates"].as_array().into_iter().flatten();
            let template = templates.find(|it| it["name"] == node["templateName"]).unwrap_or(&Value::Null);
            let is_timed = ["timeout", "pendingTimeout", "activeDeadlineSeconds"]
                .iter()
                .any(|it| !template[it].is_null());
            let is_timed = is_timed || !template["annotations"][STALL_TIMEOUT].is_null();
            !is_timed && self.cluster.sandboxes.iter().rfind(is_its).is_some_and(|it| it.was_disrupted)
        };
        let disrupted = nodes(workflow).any(|(id, node)| {
            (id == last || (node["boundaryID"] == *last && node["nodeFlag"].is_null()))
                && was_disrupted(id, node)
        });
        self.require(!disrupted, Promise::ADisruptionIsRetried, || format!("{name}: {}", retry["message"]));
    }

    fn check_completion(&mut self, workflow: &Value) {
        let (phase, message) = (text(&workflow["status"]["phase"]), text(&workflow["status"]["message"]));
        self.count(if phase == "Succeeded" { "ends in success" } else { "ends in failure" });
        self.history.epoch += 1;
        self.require_ended(Promise::NothingRunsAfterTheEnd, "when the workflow completes", |_| true);
        let open = nodes(workflow).find(|(_, node)| !is_finished(node));
        self.require(open.is_none(), Promise::EveryWorkflowEnds, || format!("{open:?} is left open"));
        let said = |words: &str| nodes(workflow).any(|(_, node)| text(&node["message"]).contains(words));
        let is_excused = self.weather.may_change_outcome() || self.history.has_invalid_object;
        let is_expected = match phase {
            "Succeeded" => self.sample.succeeds,
            _ if self.sample.succeeds => false,
            // Only an output that cannot be delivered is an Error. A deadline can end the pod before a
            // broken connection is back.
            _ if !self.weather.is_fair() && said("too large for the termination message") => true,
            _ => !nodes(workflow).any(|(_, node)| node["phase"] == "Error") || self.weather.channel_blocked,
        };
        let ran = !message.starts_with("invalid spec") && !message.contains("a fault of its own");
        self.require(ran && (is_expected || is_excused), Promise::TheExpectedPhase, || {
            format!("{phase}: {message}")
        });
    }

    /// Nothing more is going to happen.
    pub fn check_the_end(&mut self) {
        let workflow = self.api.workflow.clone().filter(|_| !self.api.is_workflow_deleted());
        let status = workflow.as_ref().map(|workflow| &workflow["status"]);
        self.require(status.is_none_or(is_finished), Promise::EveryWorkflowEnds, || {
            "it is waiting for nothing".into()
        });
        self.check_artifacts();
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
