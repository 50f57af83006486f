//! Finds the failure that made a workflow fail, among all the nodes that failed because of it.

use std::collections::HashSet;

use podreeve_model::manifest::{MEMORY_CEILING, STALL_TIMEOUT, Step};
use podreeve_model::status::{Cause, Node, NodeType, Phase, StopReason, names, node_name};
use podreeve_model::text::{brief_list, bytes};
use podreeve_protocol::Record;
use podreeve_template::Depends;

use super::warm::Item;
use super::{Diagnosis, Finding, Lookup, SuggestedFlags, Topic};
use crate::pod::{self, ContainerStatus, Pod};

impl<'a> Diagnosis<'a> {
    pub(super) fn first_failure(&self) -> Finding {
        let failed: Vec<_> =
            self.outline.in_order().into_iter().filter(|node| node.phase.is_failure()).collect();
        let holders: HashSet<_> = (failed
            .iter()
            .filter(|node| node.kind != NodeType::Container && !self.is_tolerated_failure(node)))
        .flat_map(|node| self.workflow.tree().holders(node).map(|holder| &holder.id))
        .collect();
        let innermost = failed
            .iter()
            .copied()
            .filter(|node| node.kind != NodeType::Container && !holders.contains(&node.id));
        let (cut_short, mut own): (Vec<_>, Vec<_>) =
            innermost.filter(|node| !self.is_tolerated_failure(node)).partition(|node| node.was_stopped());
        // Stored times are whole seconds, so the executor's record breaks ties.
        own.sort_by_cached_key(|node| {
            (node.is_in_exit_handler(), node.finished_at, self.record(node).map(|it| it.finished_at))
        });
        let labels = |nodes: &[&Node]| {
            brief_list(&nodes.iter().map(|node| self.outline.label(node)).collect::<Vec<_>>())
        };
        let cut_short = (!cut_short.is_empty()).then(|| format!("cut short: {}", labels(&cut_short)));
        let status = &self.workflow.status;
        // An exit handler that fails after a stop is not why the workflow did.
        let halted = self.stop_reason().is_some() && cut_short.is_some();
        match own.split_first().filter(|(first, _)| !(halted && first.is_in_exit_handler())) {
            Some((first, later)) => self
                .failure_of(first)
                .detail((!later.is_empty()).then(|| format!("failed later: {}", labels(later))))
                .detail(cut_short),
            None => {
                let cause = match (&status.cause, self.stop_reason()) {
                    (Some(Cause::Halted(StopReason::Deadline)), _) => Cause::Deadline,
                    (_, Some(StopReason::Stop | StopReason::Terminate)) => Cause::Stopped,
                    _ => Cause::Fault,
                };
                let what = if cause == Cause::Deadline {
                    "its activeDeadlineSeconds passed"
                } else {
                    &status.message
                };
                Finding::new(Topic::Failure(cause.label()), what)
                    .about("the workflow".into())
                    .detail(cut_short)
                    .since(status.finished_at)
                    .advise(self.suggest_timeline().filter(|_| cause == Cause::Deadline))
            }
        }
    }

    /// Whether the workflow went on in spite of this failure.
    fn is_tolerated_failure(&self, node: &'a Node) -> bool {
        let mut inner = node;
        for holder in self.workflow.tree().holders(node) {
            // The exit handler's name starts with the root's, but the root's success does not excuse its
            // failure.
            if inner.node_flag.hooked && holder.name == self.workflow.name() {
                return false;
            }
            let excused = match holder.kind {
                _ if inner.node_flag.hooked => false,
                NodeType::Retry => {
                    self.workflow.tree().attempts(holder).last().is_some_and(|last| last.id != inner.id)
                }
                NodeType::StepGroup | NodeType::Dag => self.is_handled_by_template(inner, holder),
                _ => false,
            };
            // A step group has succeeded once its daemons are up, whatever becomes of them.
            if excused
                || (holder.phase == Phase::Succeeded && !inner.node_flag.hooked && inner.pod_ip.is_empty())
            {
                return true;
            }
            inner = holder;
        }
        false
    }

    /// Whether `continueOn` covers a step, or a task that depends on its failure has run.
    fn is_handled_by_template(&self, step: &Node, holder: &Node) -> bool {
        let nodes = &self.workflow.status.nodes;
        let Some(template) = nodes.get(&step.boundary).and_then(|scope| self.outline.template(scope)) else {
            return false;
        };
        let name = self.workflow.tree().step_name(step).unwrap_or_default();
        let tasks = || template.dag.iter().flat_map(|dag| &dag.tasks);
        let written = template.calls().find(|it| it.name == name);
        let covered = written.and_then(|written| written.continue_on.as_ref());
        let follows = |task: &&Step| {
            task.depends.contains(name)
                && Depends::parse(&task.depends).is_ok_and(|it| it.tasks().contains(&name))
        };
        let node_of = |task: &Step| self.workflow.node(&node_name::child(&holder.name, &task.name));
        let handled = tasks().filter(follows).filter_map(node_of).any(|task| !task.phase.is_passed_over());
        covered.is_some_and(|on| if step.phase == Phase::Failed { on.failed } else { on.error })
            || (handled && step.pod_ip.is_empty())
    }

    pub(super) fn failure_of(&self, node: &'a Node) -> Finding {
        let (cause, pod) = (node.own_cause().cloned().unwrap_or_default(), self.outline.pod(node));
        let advice = match &cause {
            Cause::OutOfMemory { .. } => Some(format!(
                "raise its memory limit, or give it a retryStrategy and a higher {MEMORY_CEILING}"
            )),
            Cause::Stalled => Some(format!("see to what it waited for, or raise its {STALL_TIMEOUT}")),
            Cause::Disrupted(..) => {
                Some("give it a retryStrategy, which covers disruptions under every policy".into())
            }
            Cause::Deadline | Cause::Halted(StopReason::Deadline) => self.suggest_timeline(),
            Cause::Exited { code: 126 | 127, .. } => Some("check that its image has that command".into()),
            Cause::Exited { .. }
            | Cause::Completed
            | Cause::Stopped
            | Cause::Halted(_)
            | Cause::ChildFailed
            | Cause::Fault => None,
        };
        let kept = self.facts.record_of(node).filter(|_| pod.is_none());
        let peak = self.record(node).map(|record| record.peak_memory_bytes);
        let peak = peak.or_else(|| Some(kept?.usage?.peak_memory_bytes)).filter(|peak| *peak > 0);
        let peak = peak.filter(|_| matches!(cause, Cause::OutOfMemory { .. }));
        let retry = self.workflow.tree().retry_of(node).filter(|retry| retry.phase.is_failure());
        let name = self.workflow.name();
        let item_log = self.item_log(node, &cause).filter(|_| pod.is_none());
        let has_log = pod.is_some() || item_log.is_some();
        let gone = node.kind == NodeType::Pod && !has_log && !node.host_node_name.is_empty();
        let stored_logs = format!("podreeve logs {name} {}", names::pod_name(name, node));
        // A stall's message has a line for each process.
        let (what, processes) =
            node.message.split_once('\n').filter(|_| cause == Cause::Stalled).unwrap_or((&node.message, ""));
        let mut finding = Finding::new(Topic::Failure(cause.label()), what).about(self.outline.label(node));
        finding.details.extend(processes.lines().map(String::from));
        finding = finding
            .detail(peak.map(|peak| format!("its memory peaked at {}", bytes(peak.into()))))
            .detail(retry.filter(|retry| retry.message != node.message).map(|retry| retry.message.clone()))
            .since(node.finished_at)
            .advise(advice)
            .advise(
                self.suggest("its pod has gone; read its log, if that was archived", &stored_logs)
                    .filter(|_| gone),
            );
        if self.workflow.status.is_finished() {
            let verb = if self.workflow.is_from_archive() { "archive retry" } else { "retry" };
            finding = finding
                .advise(self.suggest("run the failed steps again", &format!("podreeve {verb} {name}")));
        }
        let log = |pod: &Pod| {
            Some(Lookup::Log {
                container: failed_container(pod, &cause)?.name.clone(),
                pod: pod.clone().into(),
            })
        };
        finding.lookups.extend(pod.and_then(log).or(item_log));
        finding.lookups.extend(kept.filter(|_| !has_log).map(|_| Lookup::KeptLog {
            namespace: self.workflow.metadata.namespace.clone(),
            workflow_uid: self.workflow.metadata.uid.clone(),
            node: node.id.clone(),
        }));
        finding
    }

    fn item_log(&self, node: &Node, cause: &Cause) -> Option<Lookup> {
        let item = Item::of(self.workflow, node)?;
        let pods = self.outline.reused_pods(node).iter().filter(|pod| item.may_be_in(pod));
        let pods: Vec<_> = pods.map(|pod| Pod::clone(pod)).collect();
        let container = pods.iter().find_map(|pod| failed_container(pod, cause))?.name.clone();
        Some(Lookup::ItemLog { item: item.into(), pods, container })
    }

    fn record(&self, node: &Node) -> Option<Record> {
        Record::from_message(
            &failed_container(self.outline.pod(node)?, node.own_cause()?)?.terminated()?.message,
        )
    }

    fn suggest_timeline(&self) -> Option<String> {
        let (purpose, command) =
            ("see where the time went", format!("podreeve timeline {}", self.workflow.name()));
        match self.facts.flags {
            SuggestedFlags::Local => Some(format!("{purpose}: {command} --local")),
            SuggestedFlags::Cluster(_) => self.suggest(purpose, &command),
        }
    }
}

/// The container whose log is most likely to explain the failure.
pub fn failed_container<'p>(pod: &'p Pod, cause: &Cause) -> Option<&'p ContainerStatus> {
    let named = match cause {
        Cause::Exited { container, .. } | Cause::OutOfMemory { container, .. } => pod.container(container),
        Cause::Fault => pod.statuses().find(|it| it.terminated().is_some_and(|end| end.exit_code != 0)),
        _ => None,
    };
    named.or(pod.container(pod::MAIN)).or(pod.status.container_statuses.first()).filter(|it| it.was_created())
}
