//! Why a workflow or a pod is as it is: from [`Facts`] to [`Finding`]s, with no I/O or clock.

mod access;
mod controller;
mod facts;
mod failure;
mod finding;
mod limits;
pub mod lingering;
pub mod outline;
mod pods;
pub mod processes;
mod reserved;
mod waits;
pub mod warm;
mod warm_waits;

use std::collections::BTreeSet;

use podreeve_model::status::{Node, NodeType, Phase, StatedWait, Wait, Workflow};

pub use self::facts::{Controller, Event, Facts, Hosts, Pull, SuggestedFlags};
pub use self::failure::failed_container;
pub use self::finding::{Deadline, Finding, Lookup, Topic};
use self::outline::Outline;
use crate::pod::Pod;

/// In characters.
const MAX_REASON_LENGTH: usize = 300;

/// One workflow under examination.
struct Diagnosis<'a> {
    workflow: &'a Workflow,
    outline: Outline<'a>,
    facts: &'a Facts,
}

/// What a workflow waits for or, if it has failed, what failed first. The most important finding comes first.
pub fn of_workflow(workflow: &Workflow, pods: &[Pod], facts: &Facts) -> Vec<Finding> {
    let diagnosis = Diagnosis { workflow, outline: Outline::new(workflow, pods), facts };
    let mut findings: Vec<_> =
        diagnosis.outline.in_order().into_iter().filter_map(|node| diagnosis.step(node)).collect();
    match workflow.status.phase {
        Some(phase) if phase.is_failure() => findings.push(diagnosis.first_failure()),
        Some(phase) if phase.is_finished() => {}
        _ => findings.extend(
            [
                diagnosis.refused_status_write().or_else(|| diagnosis.absent_controller()),
                diagnosis.own_wait(),
                diagnosis.unstarted_steps(),
            ]
            .into_iter()
            .flatten(),
        ),
    }
    findings.extend(diagnosis.archiving());
    findings.sort_by_key(|finding| finding.topic);
    finding::merge_similar(findings)
}

/// The first finding in one line, for a list of workflows. `None` if nothing is in the workflow's way.
pub fn reason(workflow: &Workflow, pods: &[Pod], facts: &Facts) -> Option<String> {
    let first =
        of_workflow(workflow, pods, facts).into_iter().find(|finding| finding.topic < Topic::Archive)?;
    let subject = first.subjects.first().map(|subject| format!("{subject}: ")).unwrap_or_default();
    Some(subject.chars().chain(first.what.lines().next()?.chars()).take(MAX_REASON_LENGTH).collect())
}

/// As [`of_workflow`], for the one step that has this pod.
pub fn of_step(workflow: &Workflow, pod: &Pod, facts: &Facts) -> Vec<Finding> {
    let diagnosis = Diagnosis { workflow, outline: Outline::new(workflow, std::slice::from_ref(pod)), facts };
    let Some(node) = diagnosis.outline.node_of(pod) else {
        return Vec::from_iter(diagnosis.waiting_pod(pod));
    };
    let absent = diagnosis
        .refused_status_write()
        .or_else(|| diagnosis.absent_controller())
        .filter(|_| !node.phase.is_finished());
    let failure = node.phase.is_failure().then(|| diagnosis.failure_of(node));
    [absent, diagnosis.step(node), failure].into_iter().flatten().collect()
}

impl Diagnosis<'_> {
    fn step(&self, node: &Node) -> Option<Finding> {
        let finding = match (node.kind, self.outline.pod(node)) {
            // A step group only repeats its template's message, and a container only repeats its pod's.
            (NodeType::StepGroup | NodeType::Container, _) => None,
            (NodeType::Pod, Some(pod)) if let Some(event) = self.facts.refusal(&pod.metadata) => {
                let what = if pod.is_over() {
                    "its pod has ended, and cannot be let go"
                } else {
                    "its pod cannot be stopped"
                };
                Some(access::finding(what, event))
            }
            (NodeType::Pod, Some(pod)) => self.step_with_pod(node, pod),
            _ if node.phase.is_finished() => None,
            _ => self.waiting_item(node).or_else(|| self.stated_wait(node, None)),
        };
        finding.map(|finding| finding.about(self.outline.label(node)))
    }

    /// What the node waits for, unless another finding already covers that.
    fn stated_wait(&self, node: &Node, pod: Option<&Pod>) -> Option<Finding> {
        match node.stated_wait() {
            Some(stated) if stated.wait == Wait::WorkflowSuspended => None,
            Some(StatedWait { wait: Wait::Containers { .. }, .. }) if self.has_pod_left() => None,
            Some(_) if self.outline.repeats_inner_message(node) => None,
            Some(stated) => Some(self.explain(&stated, Some(node), pod)),
            None if node.kind == NodeType::Pod && node.phase == Phase::Running => {
                Some(self.missing_pod(node))
            }
            None if node.message.is_empty() || node.daemoned => None,
            // The message was written by another controller, or by a later release of Podreeve.
            None => Some(Finding::new(Topic::Other, &node.message).since(node.started_at)),
        }
    }

    fn refused_status_write(&self) -> Option<Finding> {
        let what = "its status cannot be written, so no step starts, and what follows may be stale";
        Some(access::finding(what, self.facts.refusal(&self.workflow.metadata)?).about("the workflow".into()))
    }

    fn own_wait(&self) -> Option<Finding> {
        let status = &self.workflow.status;
        let suspended = self.workflow.spec.as_ref().is_ok_and(|spec| spec.suspend == Some(true));
        let finding = match status.stated_wait() {
            Some(stated) if stated.wait == Wait::WorkflowSuspended && !suspended => return None,
            _ if suspended && status.phase == Some(Phase::Running) => {
                self.explain(&Wait::WorkflowSuspended.into(), None, None)
            }
            Some(StatedWait { wait: Wait::Containers { .. }, .. }) if self.has_pod_left() => return None,
            Some(stated) => self.explain(&stated, None, None),
            None if status.message.is_empty() => return None,
            None => Finding::new(Topic::Other, &status.message),
        };
        Some(finding.about("the workflow".into()))
    }

    fn archiving(&self) -> Option<Finding> {
        let Workflow { metadata, status, .. } = self.workflow;
        let finding = Finding::new(
            Topic::Archive,
            "it waits to be archived, and no limit or ttlStrategy deletes it before",
        );
        let finding = finding.about("the workflow".into()).since(status.finished_at);
        let advice = "if this lasts, see that `podreeve server` runs, and read its log".to_owned();
        (status.is_finished() && podreeve_model::status::awaits_archiving(&metadata.labels))
            .then(|| finding.until("`podreeve server` has written it to the database").advise(advice))
    }

    fn has_pod_left(&self) -> bool {
        self.outline.pods().any(|(node, pod)| node.phase.is_finished() && !pod.is_over())
    }

    /// The steps that have no node yet, as far as their templates tell.
    fn unstarted_steps(&self) -> Option<Finding> {
        let mut finding = Finding::new(Topic::Later, "its turn has not come")
            .until("the steps before it have ended, and no limit or suspension holds it back")
            .detail(self.pods_made_ahead());
        let (tree, nodes) = (self.workflow.tree(), self.workflow.status.nodes.values());
        let known: BTreeSet<_> =
            nodes.filter_map(|node| Some((&node.boundary, tree.step_name(node)?))).collect();
        let is_open = |scope: &&Node| {
            matches!(scope.kind, NodeType::Steps | NodeType::Dag)
                && scope.phase == Phase::Running
                && !self.workflow.state.closing.contains_key(&scope.id)
        };
        for scope in self.outline.in_order().into_iter().filter(is_open) {
            let Some(template) = self.outline.template(scope) else { continue };
            let tasks = template.dag.iter().filter(|dag| dag.target.is_empty()).flat_map(|dag| &dag.tasks);
            let steps = template.steps.iter().flatten().flatten().chain(tasks);
            let missing = steps.filter(|step| !known.contains(&(&scope.id, step.name.as_str())));
            finding.subjects.extend(missing.map(|step| self.outline.label_within(&scope.id, &step.name)));
        }
        (!finding.subjects.is_empty() && self.stop_reason().is_none()).then_some(finding)
    }
}

#[cfg(test)]
mod tests;
