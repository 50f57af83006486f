//! `podGC`: whether a pod whose outcome is stored is deleted, and when.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use podreeve_model::manifest::{self, Object, PodGcStrategy};
use podreeve_model::status::{Phase, Workflow};

use super::Pod;

/// Argo's default, which gives log collectors a moment.
const GC_DELAY: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodGcDecision {
    Keep,
    /// It depends on how the workflow ends.
    Undecided,
    DeleteAt(Timestamp),
}

/// `node` is the id of the node that `pod` has run.
pub fn decide(workflow: &Workflow, pod: &Pod, node: &str) -> PodGcDecision {
    let gc = workflow.running_spec().and_then(|spec| spec.pod_gc.as_ref());
    let Some(gc) = gc.filter(|gc| !pod.is_deleted() && selects(gc.label_selector.as_ref(), pod)) else {
        return PodGcDecision::Keep;
    };
    let node = workflow.status.nodes.get(node);
    let (of_pod, of_workflow) = (
        node.map(|node| (Some(node.phase), node.finished_at)),
        (workflow.status.phase, workflow.status.finished_at),
    );
    let ((phase, finished_at), needs_success) = match gc.strategy {
        PodGcStrategy::None => return PodGcDecision::Keep,
        PodGcStrategy::OnWorkflowCompletion | PodGcStrategy::OnWorkflowSuccess
            if !workflow.status.is_finished() =>
        {
            return PodGcDecision::Undecided;
        }
        PodGcStrategy::OnWorkflowCompletion => (of_workflow, false),
        PodGcStrategy::OnWorkflowSuccess => (of_workflow, true),
        PodGcStrategy::OnPodCompletion => (of_pod.unwrap_or_default(), false),
        PodGcStrategy::OnPodSuccess => (of_pod.unwrap_or_default(), true),
    };
    if needs_success && phase != Some(Phase::Succeeded) {
        return PodGcDecision::Keep;
    }
    let delay = manifest::parse_duration(&gc.delete_delay_duration).unwrap_or(GC_DELAY);
    finished_at.unwrap_or_default().checked_add(delay).map_or(PodGcDecision::Keep, PodGcDecision::DeleteAt)
}

/// A reused pod goes by the group node of its loop, which may outlast it.
pub fn decide_reused(workflow: &Workflow, pod: &Pod, group: &str) -> PodGcDecision {
    let is_open = workflow.status.nodes.get(group).is_some_and(|group| !group.phase.is_finished());
    if is_open && !pod.is_deleted() { PodGcDecision::Undecided } else { decide(workflow, pod, group) }
}

/// A selector that cannot be read selects nothing, so that no pod is deleted by mistake.
fn selects(selector: Option<&Object>, pod: &Pod) -> bool {
    let Some(selector) = selector else { return true };
    let selector = serde_json::from_value::<LabelSelector>(selector.clone().into()).ok();
    selector
        .and_then(|selector| Selector::try_from(selector).ok())
        .is_some_and(|selector| selector.matches(&pod.metadata.labels))
}
