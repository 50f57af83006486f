//! Does what each pod needs next: a directive, a live read, a stop, or its release.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::release::is_released;
use super::{Presence, TrackedPod, TrackedPods};
use crate::pod::{Pod, WATCH_LABEL};
use crate::reconciler::context::{Context, Poll};
use crate::reconciler::requests::Requests;
use crate::reconciler::store::{Store, version};
use crate::reconciler::{PodRef, PodVerb, RequestError, RequestKind, parse_pod};

/// A stop can move the time at which a pod is lost into the past. The next poll, this much later, then sees that.
const SOON: SignedDuration = SignedDuration::from_millis(1);

impl TrackedPods {
    pub fn sync(&mut self, context: &mut Context, poll: &mut Poll) {
        // Directives cost nothing, so a stop reaches every pod however many requests are under way.
        for uid in std::mem::take(&mut self.to_sync) {
            self.sync_pod(context, uid, poll);
        }
        while context.requests.has_room_to_sync()
            && let Some(uid) = self.backlog.pop_first()
        {
            self.sync_pod(context, uid, poll);
        }
        poll.wake_at(self.timers.first().map(|(time, _)| *time));
    }

    /// Returns the pod in the reply, if it has one.
    pub fn replied(
        &mut self,
        requests: &mut Requests,
        target: &PodRef,
        verb: PodVerb,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) -> Option<Arc<Pod>> {
        let kind = RequestKind::Pod(target.clone(), verb);
        let tracked = self.all.get_mut(&target.uid)?;
        // A delete backs off even after a success, since our copy of the pod may not show it yet.
        if result.is_err() || verb == PodVerb::Delete {
            requests.back_off(&kind, now);
        }
        if result.is_ok() && verb == PodVerb::Delete {
            requests.reset(&RequestKind::Pod(target.clone(), PodVerb::Patch));
        }
        let mut seen = None;
        match (verb, result) {
            (_, Ok(pod)) if pod["metadata"]["uid"] == *target.uid => {
                if verb == PodVerb::Read && tracked.presence == Presence::Missed {
                    tracked.presence = Presence::Watched;
                }
                seen = parse_pod(pod).ok();
            }
            (PodVerb::Read, Ok(_)) | (_, Err(RequestError::NotFound)) => tracked.presence = Presence::Gone,
            (_, Ok(_)) => {}
            (_, Err(failure)) => {
                tracing::warn!(pod = target.name, action = ?verb, %failure, "a request failed");
                let is_refused = matches!(failure, RequestError::Refused(_) | RequestError::Denied(..));
                if is_refused && verb != PodVerb::Read && tracked.stopping_since.is_some() {
                    tracked.refused = Some(verb);
                }
                // The name may be another pod's by now.
                if matches!(failure, RequestError::Conflict | RequestError::Refused(_))
                    && tracked.presence == Presence::Watched
                {
                    tracked.presence = Presence::Missed;
                }
            }
        }
        self.changed(&target.uid);
        seen
    }

    fn sync_pod(&mut self, context: &mut Context, uid: String, poll: &mut Poll) {
        self.backlog.remove(&uid);
        let (Some(tracked), now) = (self.all.get_mut(&uid), poll.now) else { return };
        let is_obsolete = tracked.is_obsolete(&mut context.store);
        tracked.send_directives(context, is_obsolete, poll);
        // The event of a pod's leaving the watch may come before we know the pod, so it is not waited for.
        let is_done = match tracked.presence {
            Presence::Watched => is_released(&tracked.pod) && tracked.is_over(),
            Presence::Missed => is_released(&tracked.pod),
            Presence::Gone => true,
        };
        if is_obsolete && is_done {
            return self.forget(context, &uid);
        }
        if context.requests.has_room_to_sync() {
            let again = tracked.send_request(context, is_obsolete, now);
            let loss = tracked.node_loss(poll.shared_state).loss.filter(|_| tracked.lost.is_none());
            let due = tracked.pod.metadata.deletion_timestamp.filter(|due| *due > now);
            let times = [again, loss.map(|(time, _)| time.max(now + SOON)), due];
            self.timers.extend(times.into_iter().flatten().min().map(|time| (time, uid.clone())));
        } else {
            self.backlog.insert(uid.clone());
        }
        match tracked.stop_deadline() {
            Some(deadline) if deadline > now => drop(self.timers.insert((deadline, uid))),
            Some(_) => {
                let running = tracked.pod.statuses().filter(|status| status.state.running.is_some());
                self.overdue.insert(uid, running.count());
            }
            None => drop(self.overdue.remove(&uid)),
        }
    }

    fn forget(&mut self, context: &mut Context, uid: &str) {
        let Some(tracked) = self.all.remove(uid) else { return };
        let last = match tracked.presence {
            Presence::Gone => u128::MAX,
            Presence::Watched | Presence::Missed => version(&tracked.pod.metadata.resource_version),
        };
        self.forgotten.insert(uid.to_owned(), last);
        self.overdue.remove(uid);
        self.by_attempt.remove(&tracked.attempt);
        context.dirty |= context.observations.remove(&tracked.attempt).is_some_and(|seen| seen.alive);
        for verb in [PodVerb::Read, PodVerb::Patch, PodVerb::Delete] {
            context.requests.reset(&RequestKind::Pod(PodRef::of(&tracked.pod), verb));
        }
    }
}

impl TrackedPod {
    /// Sends the request that the pod needs next, if any. Returns when to look at it again.
    fn send_request(
        &mut self,
        context: &mut Context,
        is_obsolete: bool,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let must_stop = is_obsolete || self.must_stop(context);
        let (pod, requests) = (&self.pod, &mut context.requests);
        match self.presence {
            Presence::Gone => None,
            // Our own patch has taken it out of the watch, most likely, and the reply will say so.
            Presence::Missed if requests.is_running(&RequestKind::Pod(PodRef::of(pod), PodVerb::Patch)) => {
                None
            }
            Presence::Missed => requests.read_pod(pod, now),
            Presence::Watched if is_obsolete && self.is_over() => self.release(context, now),
            // Someone has taken the label off.
            Presence::Watched if !pod.metadata.labels.contains_key(WATCH_LABEL) => requests.patch_pod(
                pod,
                json!({"metadata": {"labels": {WATCH_LABEL: context.workflow_ref.uid}}}),
                now,
            ),
            Presence::Watched if must_stop => self.stop(requests, now),
            Presence::Watched => None,
        }
    }

    /// Whether the stored workflow has no more need of the pod. Our copy of the workflow could be older than the
    /// pod, so unless that copy proves it, a live read must confirm it.
    fn is_obsolete(&mut self, store: &mut Store) -> bool {
        let Some(workflow) = store.workflow() else { return store.is_gone() };
        let is_needed = match &self.unbound {
            Some(unbound) => {
                !unbound.is_retired || workflow.state.warm_pods.contains_key(&self.pod.metadata.uid)
            }
            None if workflow.is_past(&self.attempt) => return true,
            None => workflow.awaits(&self.attempt),
        };
        if is_needed {
            return false;
        }
        let read = *self.checked_by.get_or_insert_with(|| store.want_read());
        store.has_read(read)
    }
}
