//! What a step's pod adds to its node's message: how far it has come, and what keeps it from ending.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::config::NODE_LOST_SECONDS;
use podreeve_model::manifest::STALL_TIMEOUT;
use podreeve_model::status::names::{self, STOPPING};
use podreeve_model::status::{Node, NodeProgress, Phase, Reason, StatedWait, StopReason, Wait};

use super::limits::after;
use super::warm::PodKind;
use super::{Deadline, Diagnosis, Finding, Lookup, SuggestedFlags, Topic};
use crate::pod::{self, Pod, Role};

impl Diagnosis<'_> {
    /// The finding for a step that has a pod. The pod's state takes priority, since the node's message is
    /// only as fresh as the controller's last write.
    pub(super) fn step_with_pod(&self, node: &Node, pod: &Pod) -> Option<Finding> {
        let (wait, is_local) = (&node.wait, self.facts.flags == SuggestedFlags::Local);
        let mut finding = match (node.phase.is_finished(), self.facts.hosts.unready_since(pod)) {
            (true, _) if pod.is_over() => return None,
            (false, _) if pod.is_over() => Finding::new(Topic::Wait(Reason::Stopping), "its pod has ended")
                .until("its outcome is stored"),
            (_, Some(since)) => {
                let stated = node.stated_wait().filter(|stated| stated.wait.reason() == Reason::Node);
                return Some(self.on_unready_node(&pod.spec.node_name, stated.as_ref(), Some(since)));
            }
            (true, None) => self.pod_outlives_step(node, pod),
            (false, None) if pod.is_deleted() => self.stopping(Some(node), Some(pod)),
            (false, None) => match wait {
                // A local run's record of its pods is ahead of that of its nodes.
                _ if is_local && node.phase == Phase::Pending && node.held_at().is_none() => {
                    self.running(node, pod)
                }
                // The controller does not write the status just to say that the pod now exists.
                Some(Wait::Uncreated) => self.explain(&pod::waiting_reason(pod), Some(node), Some(pod)),
                None if node.phase == Phase::Running => self.running(node, pod),
                _ => self.stated_wait(node, Some(pod))?,
            },
        };
        if finding.topic != Topic::Wait(Reason::Hold) {
            finding.lookups = process_lookups(pod);
        }
        Some(finding)
    }

    fn running(&self, node: &Node, pod: &Pod) -> Finding {
        let place = format!("in pod {} on {}", pod.metadata.name, pod.spec.node_name);
        let finding = match node.daemoned {
            true => Finding::new(Topic::Serving, format!("it is a daemon, and is up {place}"))
                .until("the steps or DAG that started it has ended"),
            false => {
                Finding::new(Topic::Running, format!("its command runs {place}")).until("the command exits")
            }
        };
        let starts =
            pod.status.container_statuses.iter().filter_map(|it| it.state.running.as_ref()?.started_at);
        let kind = PodKind::of(pod);
        let since = match kind {
            // When an item's turn came is not stored.
            PodKind::Reused => None,
            PodKind::Ahead => starts.min().max(node.started_at),
            PodKind::Ordinary | PodKind::Fallback(_) => starts.min().or(node.started_at),
        };
        let name = self.workflow.name();
        let logs = format!("podreeve logs -f {name} {}", names::pod_name(name, node));
        let progress = NodeProgress::parse(&node.progress).filter(|progress| progress.total > 1);
        let restarts = self.workflow.state.restarts.get(&node.id).map(Vec::len);
        // The pod has its template's annotations, with their tags replaced.
        let template = self.outline.template(node);
        let stall = pod.metadata.annotations.get(STALL_TIMEOUT).map(String::as_str);
        let stall = stall.or_else(|| template.as_ref()?.annotation(STALL_TIMEOUT));
        let retry = self.workflow.tree().retry_of(node);
        let earlier =
            retry.and_then(|retry| self.workflow.tree().attempts(retry).filter(|it| it.id != node.id).last());
        finding
            .detail(Some(node.message.clone()).filter(|_| node.phase == Phase::Running))
            .detail(kind.description().map(|place| format!("it runs {place}")))
            .detail(progress.map(|progress| format!("it reports its progress as {progress}")))
            .detail(stall.map(|timeout| format!("it is stopped as stalled if it is idle for {timeout}")))
            .detail(restarts.map(|count| format!("restarts by `podreeve restart`: {count}")))
            .detail(
                earlier
                    .and_then(|it| it.message.lines().next())
                    .map(|it| format!("its last attempt failed: {it}")),
            )
            .since(since)
            .deadline(self.deadline(Some(node), Some(pod)))
            .advise(self.suggest("follow its log", &logs))
    }

    pub(super) fn missing_pod(&self, node: &Node) -> Finding {
        Finding::new(Topic::Other, "it has started, and its pod cannot be seen")
            .since(node.started_at)
            .until("its command exits, or the controller finds that the pod has gone")
    }

    pub(super) fn unstarted_pod(&self, stated: &StatedWait, pod: Option<&Pod>) -> Finding {
        let wait = &stated.wait;
        let new = |reason, what: &str| Finding::new(Topic::Wait(reason), what);
        let pulling = pod.and_then(|pod| self.facts.pulls(pod).into_iter().find(|pull| pull.ended.is_none()));
        let error_message = match wait {
            Wait::Kubernetes { .. } => Some(stated.message.clone()),
            _ => pod.and_then(|pod| self.last_warning(pod)),
        };
        let finding = match (wait.reason(), wait, pulling) {
            (Reason::Scheduling, Wait::Unscheduled, _) => {
                new(Reason::Scheduling, "no scheduler has looked at its pod yet")
                    .until("one does")
                    .advise("if that lasts, check the pod's schedulerName".to_owned())
            }
            (Reason::Scheduling, ..) => new(Reason::Scheduling, "the scheduler has no node for its pod")
                .until("a node fits: one is added, or has room again")
                .advise(
                    "compare its requests, nodeSelector, tolerations and volumes with what the nodes have"
                        .to_owned(),
                ),
            (Reason::Image, ..) => new(Reason::Image, "its image cannot be pulled")
                .until("a pull succeeds. The kubelet tries again, at most five minutes apart")
                .advise("check the image's name and tag, and the workflow's imagePullSecrets".to_owned()),
            (_, Wait::Kubernetes { code }, _)
                if ["FailedCreatePodSandBox", "NetworkNotReady"].contains(&&**code) =>
            {
                new(Reason::Configuration, "its node cannot give its pod a sandbox and an address")
                    .until("that succeeds. The kubelet tries again, and the step uses no retry")
                    .advise(
                        "check the node's network plug-in and free addresses, and the pod's sysctls"
                            .to_owned(),
                    )
            }
            (Reason::Configuration, ..) => {
                new(Reason::Configuration, "something that its pod needs is missing or wrong")
                    .until("that is put right. The kubelet tries again, and the step uses no retry")
                    .advise(
                        "create what is named above, or correct the manifest and submit it again".to_owned(),
                    )
            }
            (.., Some(pull)) => new(Reason::Image, "its image is being pulled")
                .detail(pull.began.message.clone())
                .since(Some(pull.began.first))
                .until("the pull ends"),
            (_, Wait::InitContainer { container }, _) => {
                new(Reason::Starting, &format!("its init container {container} runs")).until("that exits")
            }
            _ => new(Reason::Starting, "the kubelet is setting its pod up").until("its containers start"),
        };
        let scheduling = pod.and_then(|pod| pod.condition("PodScheduled")?.last_transition_time);
        let describe = |pod: &Pod| {
            self.suggest("see the pod's Events", &format!("kubectl describe pod {}", pod.metadata.name))
        };
        finding.detail(error_message).since(scheduling).advise(pod.and_then(describe))
    }

    pub(super) fn stopping(&self, node: Option<&Node>, pod: Option<&Pod>) -> Finding {
        let grace = pod.map(|pod| {
            SignedDuration::from_secs(
                pod.metadata.deletion_grace_period_seconds.unwrap_or(pod.grace_seconds()),
            )
        });
        let deleted = pod.and_then(|pod| pod.metadata.deletion_timestamp?.checked_sub(grace?).ok());
        let (why, since) = match (self.stop_reason(), self.deadline(node, pod)) {
            (Some(StopReason::Stop), _) if !node.is_some_and(Node::is_in_exit_handler) => {
                ("the workflow has been stopped".into(), self.last_event_time(STOPPING))
            }
            (Some(StopReason::Terminate), _) => {
                ("the workflow has been terminated".into(), self.last_event_time(STOPPING))
            }
            (_, Deadline::At(time, what)) if time <= self.facts.now => (what, Some(time)),
            _ if deleted.is_some() => ("its pod has been deleted".into(), deleted),
            _ => ("the steps or DAG around it has its result".to_owned(), None),
        };
        let finding =
            Finding::new(Topic::Wait(Reason::Stopping), format!("it is being stopped: {why}")).since(since);
        let (Some(pod), Some(grace)) = (pod, grace) else {
            return finding.until("the controller has made sure that it has no pod");
        };
        finding
            .detail(still_running(pod))
            .until(format!("its processes exit, or are killed {grace:#} after the stop signal"))
            .deadline(since.map_or(Deadline::Unknown, |since| after(since, grace, "they are killed")))
            .advise(
                "make the command exit on its stop signal, or lower terminationGracePeriodSeconds".to_owned(),
            )
    }

    /// The step has ended, and its pod has not.
    fn pod_outlives_step(&self, node: &Node, pod: &Pod) -> Finding {
        let finding = Finding::new(Topic::Wait(Reason::Stopping), "it has ended, but its pod has not")
            .detail(still_running(pod))
            .since(node.finished_at);
        if still_running(pod).is_none() {
            return finding.until("the kubelet says that it has");
        }
        if pod.attempt_info().is_none() {
            return finding
                .advise(self.suggest("look closer", &format!("podreeve why pod/{}", pod.metadata.name)));
        }
        let grace = SignedDuration::from_secs(pod.grace_seconds());
        finding
            .until(format!(
                "its containers exit, or the kubelet kills them {grace:#} after their stop signal"
            ))
            .deadline(node.finished_at.map_or(Deadline::Unknown, |end| after(end, grace, "they are killed")))
    }

    /// `stated` is the wait that the controller has stored, if it has noticed the unready node yet.
    pub(super) fn on_unready_node(
        &self,
        host: &str,
        stated: Option<&StatedWait>,
        since: Option<Timestamp>,
    ) -> Finding {
        let given_up = "the node is back, or the attempt is given up. A retryStrategy then starts another";
        let (until, deadline) = match stated.map(|stated| &stated.wait) {
            Some(Wait::NodeNotReady { until, .. }) => {
                (given_up, Deadline::At(*until, "the attempt is given up".into()))
            }
            Some(Wait::NodeNotReadyButConnected { .. }) => {
                ("the node is back, or its executor has gone", Deadline::Unknown)
            }
            Some(Wait::MostNodesNotReady { .. }) => ("half of the nodes are Ready again", Deadline::Unknown),
            Some(_) => ("the node is back, or the pod is deleted or stopped", Deadline::Unknown),
            None => {
                let known = self.facts.node_lost_seconds;
                let timeout = SignedDuration::from_secs(known.unwrap_or(NODE_LOST_SECONDS).into());
                let caveat = if known.is_some() { "" } else { ", if nodeLostSeconds has its default" };
                let due = |since| after(since, timeout, format!("the attempt is given up{caveat}"));
                (given_up, since.map_or(Deadline::Unknown, due))
            }
        };
        Finding::new(
            Topic::NodeLost,
            format!("its node, {host}, is not Ready. The step may still be running there"),
        )
        .detail(stated.map(|stated| stated.message.clone()))
        .since(since)
        .until(until)
        .deadline(deadline)
        .advise(self.facts.flags.suggest(
            "see the node",
            &format!("kubectl describe node {host}"),
            "",
        ))
    }

    pub(super) fn last_warning(&self, pod: &Pod) -> Option<String> {
        let scheduled = !pod.spec.node_name.is_empty();
        let mut events = self.facts.events_of(&pod.metadata.uid);
        // Only the latest Event counts: a warning that a pull or a start has followed no longer applies.
        let warning = events.rfind(|event| !(scheduled && event.reason == "FailedScheduling"));
        let warning = warning.filter(|event| event.warning)?;
        Some(format!("{}: {}", warning.reason, warning.message))
    }
}

fn running_containers(pod: &Pod) -> impl Iterator<Item = &String> {
    pod.statuses().filter(|status| status.state.running.is_some()).map(|status| &status.name)
}

pub(super) fn still_running(pod: &Pod) -> Option<String> {
    let names: Vec<_> = running_containers(pod).cloned().collect();
    (!names.is_empty()).then(|| format!("containers that still run: {}", names.join(", ")))
}

/// Only a container that runs under the executor can list its processes. The helper runs nothing of the
/// user's.
fn process_lookups(pod: &Pod) -> Vec<Lookup> {
    let roles = pod.attempt_info().unwrap_or_default().roles;
    let wrapped =
        running_containers(pod).filter(|name| roles.get(*name).is_some_and(|role| *role != Role::Helper));
    wrapped.map(|name| Lookup::Processes { pod: pod.clone().into(), container: name.clone() }).collect()
}
