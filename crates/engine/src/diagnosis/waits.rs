//! For each wait that a node can state: what it means, what ends it, and what can be done.

use jiff::Timestamp;
use podreeve_model::status::names::SUSPENDED;
use podreeve_model::status::{AccessProblem, Lock, Node, StatedWait, WHOLE_WORKFLOW, Wait, names};

use super::access::failed_request;
use super::limits::after;
use super::{Deadline, Diagnosis, Finding, SuggestedFlags, Topic};
use crate::pod::Pod;

pub(super) const CHANNEL_ADVICE: &str =
    "let its pod reach the controller's Service, on port 443, and the controller's pods, on 8443";

impl Diagnosis<'_> {
    /// With no `node`, it is the workflow that waits.
    pub(super) fn explain(&self, stated: &StatedWait, node: Option<&Node>, pod: Option<&Pod>) -> Finding {
        let (wait, error_message, deadline) = (&stated.wait, stated.detail(), self.deadline(node, pod));
        let new = |what: &str| Finding::new(Topic::Wait(wait.reason()), what).deadline(deadline.clone());
        let name = self.workflow.name();
        let resume = || match self.facts.flags {
            SuggestedFlags::Local => Some("answer the question that `podreeve run` asks".into()),
            SuggestedFlags::Cluster(_) => self.suggest("resume it", &format!("podreeve resume {name}")),
        };
        let finding = match wait {
            Wait::Postponed { setting, limit } => {
                new(&format!("the controller's {setting} of {limit} is used up"))
                    .until("another workflow ends, and none of a higher priority or greater age is waiting")
                    .advise(self.suggest("see the others", "podreeve list"))
                    .advise(format!("raise {setting} in the controller's ConfigMap"))
            }
            Wait::NamespaceLimit { .. } => new(&stated.message)
                .until("another workflow of its namespace ends, or the label is changed")
                .advise("see to the namespace's label workflows.argoproj.io/parallelism-limit".to_owned()),
            Wait::Unadmitted => new(&stated.message).until("the controller has put it in its queue"),
            Wait::ArgoController => new(&format!("{wait}, so no step starts"))
                .detail(error_message.to_owned())
                .until("there is no more sign of that controller")
                .advise("stop it, or give one of the two controllers another instanceID".to_owned()),
            Wait::WorkflowSlot { limit } | Wait::TemplateSlot { limit } => {
                let whose = if matches!(wait, Wait::WorkflowSlot { .. }) { "workflow" } else { "template" };
                new(&format!("more steps could start, but the {whose}'s parallelism of {limit} is used up"))
                    .until("a step that is under way ends")
                    .advise(format!("raise the {whose}'s parallelism"))
            }
            Wait::LocalTurn { .. } | Wait::LocalMemory { .. } | Wait::LocalDescriptors { .. } => {
                new(&wait.to_string()).until("other steps have started or ended")
            }
            Wait::LocalPull { image } => {
                new(&format!("its image, {image}, is being pulled")).until("the pull ends")
            }
            Wait::WorkflowSuspended => {
                let finding = new("the workflow is suspended, so no step starts").until("it is resumed");
                return finding.since(self.last_event_time(SUSPENDED)).advise(resume());
            }
            Wait::Resume => {
                new("it is a suspend step with no duration").until("it is resumed").advise(resume())
            }
            Wait::Timer { until } => new("it is a suspend step")
                .until("its duration has passed, or it is resumed")
                .deadline(Deadline::At(*until, "its duration has passed".into()).min(deadline.clone()))
                .advise(self.suggest("go on now", &format!("podreeve resume {name}"))),
            Wait::Backoff { pause } => {
                let last = node.and_then(|retry| self.workflow.tree().attempts(retry).last());
                let failed = last.and_then(|last| last.finished_at);
                let due = failed
                    .map_or(Deadline::Unknown, |failed| after(failed, *pause, "the next attempt starts"));
                new(&format!(
                    "its last attempt failed, and its retryStrategy waits {pause:#} before the next"
                ))
                .detail(last.map(|last| last.message.clone()))
                .since(failed)
                .until("that time has passed")
                .deadline(due.min(deadline.clone()))
                .advise(self.suggest("read the attempts' logs", &format!("podreeve logs {name}")))
            }
            Wait::LockTaken { lock, .. } | Wait::LockSize { lock } | Wait::LockClaimed { lock } => {
                self.lock_wait(new(&format!("it needs the lock {lock}")), lock, node)
            }

            Wait::CreateRefused { problem: AccessProblem::Quota } => {
                self.over_quota(new("a ResourceQuota has no room for its pod"), error_message)
            }
            Wait::ObjectRequestFailed { action, problem: AccessProblem::Quota } => {
                self.over_quota(new(&format!("a ResourceQuota has no room to {action}")), error_message)
            }
            Wait::CreateRefused { problem } | Wait::Search { problem } => failed_request(
                new("the API server has put off the request for its pod"),
                *problem,
                error_message,
            ),
            Wait::ObjectRequestFailed { action, problem } => {
                failed_request(new(&format!("the controller cannot yet {action}")), *problem, error_message)
            }
            Wait::LockUnreadable { lock, problem } => failed_request(
                new(&format!("the controller cannot yet read the size of the lock {lock}")),
                *problem,
                error_message,
            ),
            Wait::ObjectRequest { action } => {
                new(&format!("the controller is about to {action}")).until("the API server answers")
            }
            Wait::Doubt => new("a request to create its pod went unanswered, and may yet take effect")
                .until("that request has timed out, which takes 34 s"),
            Wait::Uncreated => {
                new("its pod is about to be created").until("the steps before it in the queue have theirs")
            }
            Wait::Disrupted => new(&stated.message).until("the kubelet has ended its pod"),
            Wait::Replacing => new(&stated.message).until("the new pod is created. That uses no retry"),
            Wait::NameTaken => {
                let pod = node.map(|node| names::pod_name(name, node)).unwrap_or_default();
                new(&format!("an earlier pod still has its name, {pod}"))
                    .until("that pod has gone")
                    .advise(self.suggest("see what keeps it", &format!("podreeve why pod/{pod}")))
            }
            Wait::Entrypoint { image } => {
                new(&format!("it has no command, so the entrypoint of {image} is being looked up"))
                    .until("the registry answers")
                    .advise("give it a command, or list the image in the controller's ConfigMap".to_owned())
            }
            Wait::LookUpFailed { image, problem } => {
                let rights =
                    "check the image's name, and let the controller read its pull secrets or its registry";
                new(&format!("it has no command, and the entrypoint of {image} cannot yet be looked up"))
                    .detail(error_message.to_owned())
                    .until("a look-up succeeds. It is made again by itself, and uses no retry")
                    .advise((*problem == AccessProblem::Rights).then(|| rights.to_owned()))
                    .advise("give it a command, or list the image in the controller's ConfigMap".to_owned())
            }
            Wait::Unscheduled | Wait::Initializing | Wait::InitContainer { .. } | Wait::Kubernetes { .. } => {
                self.unstarted_pod(stated, pod).deadline(deadline.clone())
            }

            Wait::Ready => new("it is a daemon, and its readinessProbe has not passed")
                .detail(pod.and_then(|pod| self.last_warning(pod)))
                .until("the probe passes. The steps after it start then")
                .advise("check the probe's port, path or command against what it serves".to_owned()),
            Wait::Port => new("it is a daemon that declares no port, and has opened none")
                .until("it opens one, or 10 s have passed"),
            Wait::Replicas { .. } => new(&format!("it is a daemon, and {wait}")).until("all of them are"),
            Wait::DaemonDown { daemon } => new(&format!("daemon {daemon} is being replaced"))
                .until("that is ready again, or has no retry left"),
            Wait::SuccessCondition => new("it watches the object that it made")
                .until("the object meets its successCondition or its failureCondition")
                .advise(self.suggest("see the state that it last saw", &format!("podreeve logs {name}"))),
            Wait::Unheard => new("it has started, but its executor cannot reach the controller")
                .detail("outputs past 3 KiB will wait for up to ten minutes, and then fail it".to_owned())
                .until("it gets through, or ends with outputs that the kubelet can carry")
                .advise(CHANNEL_ADVICE.to_owned())
                .advise(self.suggest("look for what blocks that", "kubectl get networkpolicies")),
            Wait::Storing => {
                new("its command has ended, and its artifacts are being stored").until("the upload ends")
            }
            Wait::UnreadableHolds => {
                new("the workflow's holds cannot be read, and one may be meant for it")
                    .detail(error_message.to_owned())
                    .until("the annotation podreeve.dev/holds is corrected or removed")
                    .advise(self.suggest(
                        "remove it",
                        &format!("kubectl annotate workflow {name} podreeve.dev/holds-"),
                    ))
            }
            Wait::HeldBefore { until } | Wait::HeldAfter { until, .. } => {
                let what = match wait {
                    Wait::HeldAfter { code, .. } => {
                        format!("it is held for debugging, after exit code {code}")
                    }
                    _ => "it is held for debugging, before its command".into(),
                };
                let step = pod.and(node).map(|node| names::pod_name(name, node));
                let debug = |flag| Some(format!("podreeve debug {name} {} {flag}", step.as_ref()?));
                // When the hold began is not stored.
                return new(&what)
                    .until("it is released, or the hold expires")
                    .deadline(Deadline::At(*until, "the hold expires".into()).min(deadline.clone()))
                    .advise(debug("--shell").and_then(|command| self.suggest("look inside", &command)))
                    .advise(debug("--release").and_then(|command| self.suggest("let it go on", &command)));
            }
            Wait::NodeNotReady { node: host, .. }
            | Wait::NodeNotReadyButConnected { node: host }
            | Wait::NodeNotReadyButTolerated { node: host }
            | Wait::MostNodesNotReady { node: host } => {
                return self.on_unready_node(host, Some(stated), None);
            }
            Wait::Stopping => return self.stopping(node, pod),
            Wait::Restarting => {
                return new("`podreeve restart` has asked for a new attempt, and this one is being stopped")
                    .until("its processes exit, or its grace period ends. That uses no retry");
            }
            Wait::Closing => {
                return new("it has its result, and is stopping what still runs in it")
                    .deadline(Deadline::Unknown)
                    .until("those steps and daemons have ended");
            }
            Wait::WarmPods => {
                return new("its warm pods may still run")
                    .deadline(Deadline::Unknown)
                    .until("the kubelet says that they have ended");
            }
            Wait::Containers { step } => {
                return new(&format!("containers of {step} may still run"))
                    .deadline(Deadline::Unknown)
                    .until("the kubelet says that they have ended");
            }
        };
        finding.since(node.map_or(self.workflow.metadata.creation_timestamp, |node| node.started_at))
    }

    fn over_quota(&self, finding: Finding, refusal: &str) -> Finding {
        // The start of the API server's message names one pod, which may be another step's.
        let error_message =
            refusal.split_once("is forbidden: ").map_or(refusal, |(_, error_message)| error_message);
        finding
            .detail(error_message.to_owned())
            .until("the quota has room. The request is made again every few seconds, and uses no retry")
            .advise(self.suggest("see what is used", "kubectl describe resourcequota"))
            .advise(self.suggest("find pods that hold it for nothing", "podreeve why --lingering"))
    }

    fn lock_wait(&self, finding: Finding, lock: &str, node: Option<&Node>) -> Finding {
        let request = self.workflow.state.lock_requests.get(node.map_or(WHOLE_WORKFLOW, |node| &node.id));
        let held = self.facts.holders.iter().find(|(held, _)| held.to_string() == lock);
        let (own, holders) = (&self.workflow.metadata, held.map_or(&[][..], |(_, holders)| holders));
        let others = holders.iter().filter_map(|holder| holder.split_once('/'));
        let other = others.clone().find(|other| *other != (&own.namespace, &own.name));
        let size = held.and_then(|(lock, _)| match lock {
            Lock::Semaphore { name, key, .. } => Some(format!("raise {key} in ConfigMap {name}")),
            Lock::Mutex { .. } => None,
        });
        finding
            .detail(
                (!holders.is_empty())
                    .then(|| format!("held by workflow {}", podreeve_model::text::brief_list(holders))),
            )
            .since(request.and_then(|request| request.since))
            .until("a holder ends, and no claim of a higher priority or greater age is waiting")
            .advise(other.and_then(|(namespace, name)| {
                self.facts.flags.suggest(
                    "see what keeps the holder",
                    &format!("podreeve why {name}"),
                    namespace,
                )
            }))
            .advise(size)
    }

    /// When the controller last recorded an Event with this reason, if that Event still exists.
    pub(super) fn last_event_time(&self, reason: &str) -> Option<Timestamp> {
        self.facts
            .events_of(&self.workflow.metadata.uid)
            .rfind(|event| event.reason == reason)
            .map(|it| it.last)
    }

    pub(super) fn suggest(&self, purpose: &str, command: &str) -> Option<String> {
        self.facts.flags.suggest(purpose, command, &self.workflow.metadata.namespace)
    }
}
