//! Stops a pod by the gentlest means that will work.
//!
//! 1. A directive, which every connected executor has had by now. The executor sends TERM, waits for the grace
//!    period and sends KILL, by its own clock.
//! 2. `activeDeadlineSeconds`, for which the kubelet ends every container and keeps the logs.
//! 3. Deletion, which loses the logs, and so is for a pod that has none.
//!
//! If the cluster refuses the second or the third, as a quota or a webhook may, the other is tried.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::TrackedPod;
use crate::pod::{ContainerStatus, INIT, Pod};
use crate::reconciler::PodVerb;
use crate::reconciler::requests::Requests;

/// How long an executor has to acknowledge a directive.
const ACKNOWLEDGE_TIMEOUT: SignedDuration = SignedDuration::from_secs(1);
/// How long after the grace period the kubelet may take to tell us that all is over.
pub(in crate::reconciler) const KUBELET_LAG: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, PartialEq)]
enum StopAction {
    /// The executors have until then to stop it.
    Wait(Timestamp),
    Deadline,
    Delete,
}

impl TrackedPod {
    /// Returns when to look at the pod again.
    pub(super) fn stop(&mut self, requests: &mut Requests, now: Timestamp) -> Option<Timestamp> {
        let (pod, since) = (&self.pod, *self.stopping_since.get_or_insert(now));
        // The kubelet ends a deleted pod. If it does not, the pod is given up as lost with its node.
        if pod.is_over() || pod.is_deleted() {
            return None;
        }
        let has_deadline = pod.spec.active_deadline_seconds == Some(1);
        let means = match (action(self, since), self.refused) {
            (StopAction::Delete, _) if has_deadline => PodVerb::Delete,
            _ if has_deadline => return None,
            (StopAction::Wait(until), _) if until > now => return Some(until),
            (_, Some(PodVerb::Patch)) => PodVerb::Delete,
            (StopAction::Delete, None) => PodVerb::Delete,
            _ => PodVerb::Patch,
        };
        if means == PodVerb::Patch {
            return requests.patch_pod(pod, json!({"spec": {"activeDeadlineSeconds": 1}}), now);
        }
        // If our copy is out of date, the pod may have logs by now.
        requests.delete_pod(
            pod,
            json!({"preconditions": {"resourceVersion": pod.metadata.resource_version}}),
            now,
        )
    }

    /// Whether a directive is no way to stop this container.
    pub(super) fn needs_kubelet(&self, container: &str) -> bool {
        // Native sidecars would get their own grace period only after the others had had theirs.
        let has_native = self.pod.spec.init_containers.iter().any(|init| init.restart_policy == "Always");
        has_native || !self.info.roles.contains_key(container)
    }

    /// When a pod that is being stopped should be known to be over.
    pub(super) fn stop_deadline(&self) -> Option<Timestamp> {
        self.stopping_since.filter(|_| !self.pod.is_over()).map(|since| deadline(&self.pod, since))
    }
}

fn deadline(pod: &Pod, since: Timestamp) -> Timestamp {
    since + SignedDuration::from_secs(pod.grace_seconds().clamp(0, i32::MAX.into())) + KUBELET_LAG
}

fn action(tracked: &TrackedPod, since: Timestamp) -> StopAction {
    if tracked.is_unused() {
        return StopAction::Delete;
    }
    let (pod, reports) = (&tracked.pod, &tracked.reports);
    let created = |name: &str| {
        reports.contains_key(name) || pod.container(name).is_some_and(ContainerStatus::was_created)
    };
    let ended = |name: &str| {
        let recorded = reports.get(name).is_some_and(|report| report.record.is_some());
        recorded || pod.container(name).is_some_and(|status| status.terminated().is_some())
    };
    // The kubelet does not interrupt a mount or a pull for a deadline, but it does for a deletion.
    let all = pod.spec.init_containers.iter().chain(&pod.spec.containers);
    if !all.filter(|container| container.name != INIT).any(|container| created(&container.name)) {
        let stuck = pod.statuses().all(|status| !status.was_created())
            || pod.statuses().any(|status| status.obstacle().is_some());
        // Otherwise its command may have started a moment ago, with logs to keep.
        return if stuck { StopAction::Delete } else { StopAction::Deadline };
    }
    let remaining: Vec<_> =
        pod.spec.containers.iter().map(|container| &container.name).filter(|name| !ended(name)).collect();
    if remaining.iter().any(|name| tracked.needs_kubelet(name) || !created(name)) {
        return StopAction::Deadline;
    }
    match remaining.iter().all(|name| reports.get(*name).is_some_and(|report| report.stopping)) {
        true => StopAction::Wait(deadline(pod, since)),
        false => StopAction::Wait(since + ACKNOWLEDGE_TIMEOUT),
    }
}
