//! Ending a pod by the gentlest means that will work.
//!
//! 1. A directive, which every connected executor has had by now. It does TERM, grace and KILL on
//!    its own clock.
//! 2. `activeDeadlineSeconds`, for which the kubelet ends every container and keeps the logs.
//! 3. Deletion, which loses the logs, for a pod that has none.
//!
//! If the cluster refuses the second or the third, as a quota or a webhook may, the other is tried.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::pods::TrackedPod;
use super::{PodVerb, Reconciler};
use crate::pod::{ContainerStatus, INIT, Pod};

/// How long an executor has to acknowledge a directive.
const ACKNOWLEDGE: SignedDuration = SignedDuration::from_secs(1);
/// How long after the grace period the kubelet may take to tell us that all is over.
const KUBELET_LAG: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, PartialEq)]
enum StopAction {
    /// The executors are seeing to it. If the pod is still there then, they have failed to.
    Wait(Timestamp),
    Deadline,
    Delete,
}

impl Reconciler {
    pub(super) fn climb_ladder(&mut self, tracked: &mut TrackedPod, now: Timestamp) -> Option<Timestamp> {
        let (pod, since) = (tracked.pod.clone(), *tracked.stopping_since.get_or_insert(now));
        // The kubelet is at it already, and past that there is only the bound on lost nodes.
        if pod.is_over() || pod.is_deleted() {
            return None;
        }
        let has_deadline = pod.spec.active_deadline_seconds == Some(1);
        let means = match (action(tracked, since), tracked.refused) {
            (StopAction::Delete, _) if has_deadline => PodVerb::Delete,
            _ if has_deadline => return None,
            (StopAction::Wait(until), _) if until > now => return Some(until),
            (_, Some(PodVerb::Patch)) => PodVerb::Delete,
            (StopAction::Delete, None) => PodVerb::Delete,
            _ => PodVerb::Patch,
        };
        if means == PodVerb::Patch {
            return self.patch(&pod, json!({"spec": {"activeDeadlineSeconds": 1}}), now);
        }
        // If what we hold is out of date, it may have logs by now.
        let seen = json!({"uid": pod.metadata.uid, "resourceVersion": pod.metadata.resource_version});
        self.ask_of(&pod, PodVerb::Delete, json!({"preconditions": seen}), now)
    }

    pub(super) fn note_overdue(&mut self, tracked: &TrackedPod, now: Timestamp) {
        let (pod, uid) = (&tracked.pod, &tracked.pod.metadata.uid);
        match tracked.stopping_since.filter(|_| !pod.is_over()).map(|since| bound(pod, since)) {
            Some(bound) if bound > now => drop(self.pods.timers.insert((bound, uid.clone()))),
            Some(_) => {
                let running = pod.statuses().filter(|status| status.state.running.is_some());
                self.pods.overdue.insert(uid.clone(), running.count());
            }
            None => drop(self.pods.overdue.remove(uid)),
        }
    }
}

/// When a pod that was to be ended at `since` should be known to be over.
fn bound(pod: &Pod, since: Timestamp) -> Timestamp {
    since + SignedDuration::from_secs(pod.grace_seconds().clamp(0, i32::MAX.into())) + KUBELET_LAG
}

fn action(tracked: &TrackedPod, since: Timestamp) -> StopAction {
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
    // Native sidecars would get their own grace period only after the others had had theirs.
    let native = pod.spec.init_containers.iter().any(|init| init.restart_policy == "Always");
    if remaining.iter().any(|name| native || !tracked.stamp.roles.contains_key(*name) || !created(name)) {
        return StopAction::Deadline;
    }
    match remaining.iter().all(|name| reports.get(*name).is_some_and(|report| report.stopping)) {
        true => StopAction::Wait(bound(pod, since)),
        false => StopAction::Wait(since + ACKNOWLEDGE),
    }
}
