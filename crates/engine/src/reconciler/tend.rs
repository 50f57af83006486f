//! Doing what each pod needs next: a directive, a live read, the stop ladder, or its release.

use jiff::{SignedDuration, Timestamp};
use podreeve_protocol::Directive;
use serde_json::{Value, json};

use super::launch::parse_pod;
use super::pods::{Presence, TrackedPod};
use super::{PodRef, PodVerb, Poll, Reconciler, RequestError, RequestKind, json_body, version};
use crate::pod::{
    Pod, WATCH_LABEL, {self},
};

/// A stop can bring a pod's loss forward into the past, and the next poll is to see that.
const SOON: SignedDuration = SignedDuration::from_millis(1);

impl Reconciler {
    pub(super) fn tend_pods(&mut self, round: &mut Poll) {
        // Directives cost nothing, so a stop reaches every pod however many requests are under way.
        for uid in std::mem::take(&mut self.pods.untended) {
            self.look_at(uid, round);
        }
        while self.requests.has_room_to_tend()
            && let Some(uid) = self.pods.backlog.pop_first()
        {
            self.look_at(uid, round);
        }
        round.wake_at(self.pods.timers.first().map(|(time, _)| *time));
    }

    fn look_at(&mut self, uid: String, round: &mut Poll) {
        self.pods.backlog.remove(&uid);
        let Some(mut tracked) = self.pods.all.remove(&uid) else { return };
        let spent = self.is_spent(&mut tracked);
        self.direct(&mut tracked, spent, round);
        self.direct_holds(&mut tracked, round);
        // The watch may have told of its leaving before we had heard of it, so that is not waited for.
        let released = match tracked.presence {
            Presence::Watched => !is_held(&tracked.pod) && self.may_release(&tracked),
            Presence::Missed => !is_held(&tracked.pod),
            Presence::Gone => true,
        };
        if spent && released {
            return self.forget(&tracked);
        }
        if self.requests.has_room_to_tend() {
            let again = self.tend(&mut tracked, spent, round);
            let loss = tracked.prospect(round.shared_state).loss.filter(|_| tracked.lost.is_none());
            let due = tracked.pod.metadata.deletion_timestamp.filter(|due| *due > round.now);
            let times = [again, loss.map(|(time, _)| time.max(round.now + SOON)), due];
            self.pods.timers.extend(times.into_iter().flatten().min().map(|time| (time, uid.clone())));
        } else {
            self.pods.backlog.insert(uid.clone());
        }
        self.note_overdue(&tracked, round.now);
        self.pods.all.insert(uid, tracked);
    }

    /// Does what a pod needs next, and says when to look at it again.
    fn tend(&mut self, tracked: &mut TrackedPod, spent: bool, round: &Poll) -> Option<Timestamp> {
        let (pod, now) = (tracked.pod.clone(), round.now);
        match tracked.presence {
            Presence::Gone => None,
            // Our own patch has taken it out of the watch, most likely, and the reply will say so.
            Presence::Missed
                if self.requests.is_running(&RequestKind::Pod(PodRef::of(&pod), PodVerb::Patch)) =>
            {
                None
            }
            Presence::Missed => self.ask_of(&pod, PodVerb::Read, Value::Null, now),
            Presence::Watched if spent && self.may_release(tracked) => self.release(tracked, now),
            // Someone has taken the label off.
            Presence::Watched if !pod.metadata.labels.contains_key(WATCH_LABEL) => {
                self.patch(&pod, json!({"metadata": {"labels": {WATCH_LABEL: self.subject.uid}}}), now)
            }
            Presence::Watched if spent || self.stops.contains(&tracked.attempt) => {
                self.climb_ladder(tracked, now)
            }
            Presence::Watched => None,
        }
    }

    /// Whether the stored workflow has no more need of the pod. Our copy could be older than the
    /// pod, so anything short of proof is checked with a live read.
    fn is_spent(&mut self, tracked: &mut TrackedPod) -> bool {
        let attempt = &tracked.attempt;
        let Some(workflow) = self.store.workflow() else { return self.store.is_gone() };
        let current = workflow.state.attempt(&attempt.node);
        let finished = workflow.status.nodes.get(&attempt.node).is_some_and(|node| node.phase.is_finished());
        if workflow.awaits(attempt) {
            return false;
        }
        (attempt.epoch, attempt.replacement) < (current.epoch, current.replacement)
            || (attempt.epoch == current.epoch && finished)
            || {
                let read = *tracked.checked_by.get_or_insert_with(|| self.store.want_read());
                self.store.has_read(read)
            }
    }

    fn direct(&self, tracked: &mut TrackedPod, spent: bool, round: &mut Poll) {
        let node = self.workflow().and_then(|workflow| workflow.status.nodes.get(&tracked.attempt.node));
        let outputs = node.and_then(|node| node.outputs.as_deref());
        let is_stored = |container: &str| {
            spent || outputs.is_some_and(|outputs| container != pod::HELPER || !outputs.artifacts.is_empty())
        };
        // A kubelet that works has killed a deleted pod by the time that it is due.
        let is_overdue = tracked.pod.metadata.deletion_timestamp.is_some_and(|due| due <= round.now);
        let stop = spent || self.stops.contains(&tracked.attempt) || is_overdue;
        let directives = tracked.reports.values().filter_map(|report| match &report.record {
            Some(record)
                if is_stored(&report.container) || (record.result.is_none() && record.outputs.is_empty()) =>
            {
                Some((report.container.clone(), Directive::Stored))
            }
            None if stop && !report.stopping => Some((report.container.clone(), Directive::Terminate)),
            _ => None,
        });
        for (container, directive) in directives.collect::<Vec<_>>() {
            tracked.tell(&container, directive, round);
        }
    }

    fn forget(&mut self, tracked: &TrackedPod) {
        let metadata = &tracked.pod.metadata;
        let last =
            if tracked.presence == Presence::Gone { u128::MAX } else { version(&metadata.resource_version) };
        self.pods.forgotten.insert(metadata.uid.clone(), last);
        self.pods.overdue.remove(&metadata.uid);
        self.pods.by_attempt.remove(&tracked.attempt);
        if self.observations.remove(&tracked.attempt).is_some_and(|seen| seen.alive) {
            self.dirty = true;
        }
        for action in [PodVerb::Read, PodVerb::Patch, PodVerb::Delete] {
            self.requests.refresh(&RequestKind::Pod(PodRef::of(&tracked.pod), action));
        }
    }

    pub(super) fn ask_of(
        &mut self,
        pod: &Pod,
        action: PodVerb,
        body: Value,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.requests
            .ask(RequestKind::Pod(PodRef::of(pod), action), now, || {
                if body.is_null() { Vec::new() } else { json_body(body) }
            })
            .again()
    }

    /// The UID keeps a patch from landing on a later pod of the same name.
    pub(super) fn patch(&mut self, pod: &Pod, mut patch: Value, now: Timestamp) -> Option<Timestamp> {
        patch["metadata"]["uid"] = pod.metadata.uid.clone().into();
        self.ask_of(pod, PodVerb::Patch, patch, now)
    }

    pub(super) fn pod_request_done(
        &mut self,
        target: &PodRef,
        action: PodVerb,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        let kind = RequestKind::Pod(target.clone(), action);
        let Some(tracked) = self.pods.all.get_mut(&target.uid) else { return };
        // Even after a success: what we hold of the pod may not show it yet.
        if result.is_err() || action == PodVerb::Delete {
            self.requests.rest(&kind, now);
        }
        if result.is_ok() && action == PodVerb::Delete {
            self.requests.refresh(&RequestKind::Pod(target.clone(), PodVerb::Patch));
        }
        let mut seen = None;
        match (action, result) {
            (_, Ok(pod)) if pod["metadata"]["uid"] == *target.uid => {
                if action == PodVerb::Read && tracked.presence == Presence::Missed {
                    tracked.presence = Presence::Watched;
                }
                seen = parse_pod(pod).ok();
            }
            (PodVerb::Read, Ok(_)) | (_, Err(RequestError::NotFound)) => tracked.presence = Presence::Gone,
            (_, Ok(_)) => {}
            (_, Err(failure)) => {
                tracing::warn!(pod = target.name, ?action, %failure, "a request failed");
                let is_refused = matches!(failure, RequestError::Refused(_) | RequestError::Denied(..));
                if is_refused && action != PodVerb::Read && tracked.stopping_since.is_some() {
                    tracked.refused = Some(action);
                }
                // The name may be another pod's by now.
                if matches!(failure, RequestError::Conflict | RequestError::Refused(_))
                    && tracked.presence == Presence::Watched
                {
                    tracked.presence = Presence::Missed;
                }
            }
        }
        self.pods.touch(&target.uid);
        if let Some(pod) = seen {
            self.see_pod(pod);
        }
    }
}

/// Whether it still has our finalizer or our label.
pub(super) fn is_held(pod: &Pod) -> bool {
    pod.metadata.labels.contains_key(WATCH_LABEL)
        || pod.metadata.finalizers.iter().any(|name| name == pod::FINALIZER)
}
