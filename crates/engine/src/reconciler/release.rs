//! Letting a pod go once its outcome is stored: its finalizer, and then `podGC`.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use podreeve_model::manifest::{
    Object, PodGcStrategy, {self},
};
use podreeve_model::status::{Phase, Workflow, names};
use serde_json::{Value, json};

use super::pods::TrackedPod;
use super::tend::is_held;
use super::{PodVerb, Reconciler, RequestKind};
use crate::pod::{FINALIZER, Pod, WATCH_LABEL};

/// Argo's default, which gives log collectors a moment.
const GC_DELAY: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum PodGcDecision {
    Keep,
    /// It hangs on how the workflow ends.
    Undecided,
    DeleteAt(Timestamp),
}

impl Reconciler {
    /// Whether a spent pod is past needing to be stopped or waited for.
    pub(super) fn may_release(&self, tracked: &TrackedPod) -> bool {
        tracked.pod.is_over() || tracked.lost.is_some()
    }

    pub(super) fn release(&mut self, tracked: &TrackedPod, now: Timestamp) -> Option<Timestamp> {
        let pod = &tracked.pod;
        let delete = json!({"preconditions": {"uid": pod.metadata.uid}});
        // No kubelet will confirm that it has gone, so it is not given the chance.
        if tracked.lost.is_some() && !pod.is_over() && pod.metadata.deletion_grace_period_seconds != Some(0) {
            return self.ask_of(
                pod,
                PodVerb::Delete,
                json!({"preconditions": delete["preconditions"], "gracePeriodSeconds": 0}),
                now,
            );
        }
        // While the pod has its name, a create that is under way or of unknown fate cannot make a second one.
        if self.requests.is_running(&RequestKind::CreatePod(tracked.attempt.clone())) {
            return None;
        }
        if now < self.doubt_until {
            return Some(self.doubt_until);
        }
        let fate = self.workflow().map_or(PodGcDecision::Keep, |workflow| fate(workflow, tracked));
        // The label keeps it in the watch, so that its deletion survives a restart of ours.
        let watched = if fate == PodGcDecision::Keep { Value::Null } else { self.subject.uid.clone().into() };
        if pod.metadata.finalizers.iter().any(|name| name == FINALIZER)
            || (fate == PodGcDecision::Keep && is_held(pod))
        {
            let labels = json!({names::COMPLETED: "true", WATCH_LABEL: watched});
            return self.patch(
                pod,
                json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER], "labels": labels}}),
                now,
            );
        }
        match fate {
            PodGcDecision::Keep | PodGcDecision::Undecided => None,
            PodGcDecision::DeleteAt(time) if time > now => Some(time),
            PodGcDecision::DeleteAt(_) => self.ask_of(pod, PodVerb::Delete, delete, now),
        }
    }
}

fn fate(workflow: &Workflow, tracked: &TrackedPod) -> PodGcDecision {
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
