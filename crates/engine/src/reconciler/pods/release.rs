//! Releases a pod once its outcome is stored: removes its finalizer, and then applies `podGC`.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use podreeve_model::manifest::{self, Object, PodGcStrategy};
use podreeve_model::status::{Phase, Workflow, names};
use serde_json::json;

use super::TrackedPod;
use crate::pod::{FINALIZER, Pod, WATCH_LABEL};
use crate::reconciler::RequestKind;
use crate::reconciler::context::Context;

/// Argo's default, which gives log collectors a moment.
const GC_DELAY: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum PodGcDecision {
    Keep,
    /// It depends on how the workflow ends.
    Undecided,
    DeleteAt(Timestamp),
}

impl TrackedPod {
    /// Returns when to look at the pod again.
    pub(super) fn release(&self, context: &mut Context, now: Timestamp) -> Option<Timestamp> {
        let (pod, requests) = (&self.pod, &mut context.requests);
        // The kubelet of a lost node would never confirm a graceful deletion.
        if self.lost.is_some() && !pod.is_over() && pod.metadata.deletion_grace_period_seconds != Some(0) {
            return requests.delete_pod(pod, json!({"gracePeriodSeconds": 0}), now);
        }
        // While the pod has its name, a create that is under way or has no known result cannot make a second one.
        if requests.is_running(&RequestKind::CreatePod(self.attempt.clone())) {
            return None;
        }
        if now < context.doubt_until {
            return Some(context.doubt_until);
        }
        let gc = context.store.workflow().map_or(PodGcDecision::Keep, |workflow| pod_gc(workflow, self));
        let is_kept = gc == PodGcDecision::Keep;
        if has_finalizer(pod) || (is_kept && !is_released(pod)) {
            // A pod that is still to be deleted stays in the watch, so that a restarted controller finds it.
            let watched_for = (!is_kept).then_some(&context.workflow_ref.uid);
            let labels = json!({names::COMPLETED: "true", WATCH_LABEL: watched_for});
            let metadata = json!({"$deleteFromPrimitiveList/finalizers": [FINALIZER], "labels": labels});
            return requests.patch_pod(pod, json!({"metadata": metadata}), now);
        }
        match gc {
            PodGcDecision::Keep | PodGcDecision::Undecided => None,
            PodGcDecision::DeleteAt(time) if time > now => Some(time),
            PodGcDecision::DeleteAt(_) => requests.delete_pod(pod, json!({}), now),
        }
    }
}

/// Whether it has neither our finalizer nor our label.
pub(super) fn is_released(pod: &Pod) -> bool {
    !pod.metadata.labels.contains_key(WATCH_LABEL) && !has_finalizer(pod)
}

fn has_finalizer(pod: &Pod) -> bool {
    pod.metadata.finalizers.iter().any(|name| name == FINALIZER)
}

fn pod_gc(workflow: &Workflow, tracked: &TrackedPod) -> PodGcDecision {
    let gc = workflow.running_spec().and_then(|spec| spec.pod_gc.as_ref());
    let Some(gc) =
        gc.filter(|gc| !tracked.pod.is_deleted() && selects(gc.label_selector.as_ref(), &tracked.pod))
    else {
        return PodGcDecision::Keep;
    };
    let node = workflow.status.nodes.get(&tracked.attempt.node);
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

/// A selector that cannot be read selects nothing, so that no pod is deleted by mistake.
fn selects(selector: Option<&Object>, pod: &Pod) -> bool {
    let Some(selector) = selector else { return true };
    let selector = serde_json::from_value::<LabelSelector>(selector.clone().into()).ok();
    selector
        .and_then(|selector| Selector::try_from(selector).ok())
        .is_some_and(|selector| selector.matches(&pod.metadata.labels))
}
