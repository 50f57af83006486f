//! Releases a pod once its outcome is stored: removes its finalizer, and then applies `podGC`.

use jiff::Timestamp;
use podreeve_model::status::names;
use serde_json::json;

use super::TrackedPod;
use crate::pod::gc::{self, PodGcDecision};
use crate::pod::{FINALIZER, Pod, WATCH_LABEL};
use crate::reconciler::RequestKind;
use crate::reconciler::context::Context;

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
        // A second warm pod would run nothing.
        if now < context.doubt_until && self.unbound.is_none() {
            return Some(context.doubt_until);
        }
        let gc = match (context.store.workflow(), &self.info.reuse) {
            (None, _) => PodGcDecision::Keep,
            _ if self.is_unused() && !pod.is_deleted() => PodGcDecision::DeleteAt(now),
            (Some(workflow), Some(reuse)) => gc::decide_reused(workflow, pod, &reuse.group),
            (Some(workflow), None) => gc::decide(workflow, pod, &self.attempt.node),
        };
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
