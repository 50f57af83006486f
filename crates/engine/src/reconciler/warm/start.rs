//! Takes each warm pod a step further: finds out what it has started, sends its next start, and retires it.

use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AttemptId, Cause, Disruption, Wait, Workflow};
use podreeve_protocol::{Directive, Start};

use super::assignments::is_assigned;
use super::create::Unprepared;
use super::pod::{Kind, Stage};
use super::{Parts, WarmPods, waiting_for_turn};
use crate::pod::Role;
use crate::reconciler::pods::Condition;
use crate::reconciler::{PodRef, PodVerb, RequestKind};
use crate::workflow::Observation;

/// An executor keeps each record until it is stored, within its container's memory limit.
const MAX_UNSTORED_BYTES: usize = 4 << 20;

impl WarmPods {
    pub(super) fn sync_pods(&mut self, parts: &mut Parts) {
        for uid in self.pods.keys().cloned().collect::<Vec<_>>() {
            match parts.pods.condition(&uid) {
                Some(condition) => self.sync_pod(parts, &uid, &condition),
                None if parts.pods.get(&uid).is_none() => self.sync_unseen(parts, &uid),
                None => {}
            }
        }
    }

    /// A container's own report has come, so it may have missed its start.
    pub fn executor_reported(&mut self, uid: &str, container: &str) {
        self.pods.get_mut(uid).map(|pod| pod.told.remove(container));
    }

    /// A live read has found that a pod which was never seen has gone.
    pub fn pod_is_gone(&mut self, uid: &str) {
        self.pods.entry(uid.to_owned()).and_modify(|pod| pod.is_gone = true);
    }

    /// The stored workflow names a pod that the watch has not shown, or the pod has been released.
    fn sync_unseen(&mut self, parts: &mut Parts, uid: &str) {
        let pod = &self.pods[uid];
        if pod.items.is_empty() && pod.withdrawn.is_empty() {
            self.pods.remove(uid);
        } else if pod.is_gone || pod.kind.is_some() {
            for id in pod.queue.clone() {
                self.withdraw(parts, &id, Fallback::Lost);
            }
            for id in self.pods[uid].active.clone() {
                self.lose(parts, uid, &id);
            }
        } else {
            let read = RequestKind::Pod(PodRef { name: pod.name.clone(), uid: uid.into() }, PodVerb::Read);
            parts.poll.wake_at(parts.context.requests.send(read, parts.poll.now, Vec::new).retry_at());
        }
    }

    fn sync_pod(&mut self, parts: &mut Parts, uid: &str, condition: &Condition) {
        for id in self.pods[uid].active.clone() {
            self.sync_active(parts, uid, &id, condition);
        }
        let is_ahead = self.pods[uid].reuse().is_none();
        // A new pod finds at once what an earlier step has made, where this one would wait out the kubelet's backoff.
        let is_due = self.pods[uid].queue.front().is_some_and(|id| self.launches.contains_key(id));
        let is_stuck = is_ahead && is_due && condition.has_obstacle();
        if let Some(fallback) = condition.unfit.clone().or(is_stuck.then_some(Fallback::Lost)) {
            self.close(parts, uid, fallback);
        }
        while let Some(id) = self.pods[uid].queue.front().cloned()
            && !self.start(parts, uid, &id, condition)
        {}
    }

    /// Lets the closed pods go once their items' outcomes are stored, since only their executors have the records.
    pub(super) fn retire_closed(&self, parts: &mut Parts) {
        for (uid, pod) in self.pods.iter().filter(|(_, pod)| pod.is_closed && pod.is_idle()) {
            let Some(workflow) = parts.context.workflow() else { return };
            let is_saving = |next: &Workflow| next.state.warm_pods.contains_key(uid);
            let is_needed = pod.items.keys().any(|id| workflow.awaits(id))
                || parts.context.store.saving.as_ref().is_some_and(|(next, _)| is_saving(next));
            if !is_needed && (workflow.status.is_finished() || parts.has_no_write_in_doubt()) {
                parts.pods.retire(uid);
            }
        }
    }

    /// Gives the pod no more attempts, and takes back those that it has not started.
    pub(super) fn close(&mut self, parts: &mut Parts, uid: &str, fallback: Fallback) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        let (was_closed, queue) = (std::mem::replace(&mut pod.is_closed, true), pod.queue.clone());
        if !was_closed {
            self.note_closed(uid, &fallback);
        }
        queue.iter().rev().for_each(|id| self.withdraw(parts, id, fallback.clone()));
    }

    /// Sends the start of the pod's next attempt, if it may. Returns false if that attempt has left the pod instead.
    fn start(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId, condition: &Condition) -> bool {
        if !self.launches.contains_key(id) {
            return true;
        }
        if self.attempt(id).is_none() || parts.context.stops.contains(id) {
            let is_stopped = parts.context.stops.contains(id);
            let cause = if is_stopped { Cause::Stopped } else { Cause::Disrupted(Disruption::Deleted) };
            self.end_unstarted(parts.context, id, cause);
            return false;
        }
        let differs =
            if self.pods[uid].reuse().is_some() { Fallback::DependsOnItem } else { Fallback::DependsOnStep };
        let fits =
            self.prepare(parts, id).map(|it| parts.pods.info(uid).is_some_and(|pod| pod.warm == it.digest));
        let (context, pod) = (&*parts.context, &self.pods[uid]);
        let is_stored = context.workflow().is_some_and(|stored| is_assigned(stored, uid, id))
            && context.store.saving.as_ref().is_none_or(|(next, _)| is_assigned(next, uid, id));
        let may_start = is_stored && !context.store.undecided && pod.active.is_empty();
        let wait = match (fits, context.store.holds().err().cloned()) {
            (Ok(false), _) => {
                self.unassign(parts.context, id);
                self.fall_back(id, differs);
                return false;
            }
            (Err(Unprepared::Fallback(fallback)), _) => {
                self.unassign(parts.context, id);
                self.fall_back(id, fallback);
                return false;
            }
            (Err(Unprepared::Wait(wait)), _) => wait,
            (_, Some(unreadable)) => unreadable,
            _ if !condition.is_ready => condition.wait.clone(),
            _ if !may_start || pod.unstored_bytes > MAX_UNSTORED_BYTES => match pod.reuse() {
                Some(_) => waiting_for_turn(),
                None => return true,
            },
            // Storing this wait changes the resource version, which makes that write fail.
            _ if !parts.has_no_write_in_doubt() => Wait::Doubt.into(),
            _ => {
                self.begin(parts, uid, id);
                return true;
            }
        };
        parts.context.observe_wait(id, wait);
        true
    }

    fn begin(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId) {
        let Some(pod) = self.pods.get_mut(uid) else { return };
        self.is_current = true;
        pod.set_stage(id, Stage::Started);
        pod.items.entry(id.clone()).or_default().started_at = Some(parts.poll.now);
        pod.told.clear();
        self.send_starts(parts, uid, id);
    }

    /// Tells each executor that has not shown that it has the start, once for each of its own reports.
    fn send_starts(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId) {
        let may_send = parts.context.wants(id) && !parts.context.store.undecided;
        if !may_send || self.attempt(id).is_none() || self.prepare(parts, id).is_err() {
            return;
        }
        let (Some(pod), Some(info)) = (self.pods.get_mut(uid), parts.pods.info(uid)) else { return };
        let (Some(workflow), Ok(holds)) = (parts.context.workflow(), parts.context.store.holds()) else {
            return;
        };
        for (container, start) in self.launches[id].starts.iter().flat_map(|starts| &starts.by_container) {
            if !pod.items[id].reports.contains_key(container) && pod.told.insert(container.clone()) {
                let mut start = Start::clone(start);
                if info.roles.get(container) == Some(&Role::Main) {
                    start.spec.hold = holds.on(workflow, id);
                }
                parts.poll.tell(uid, container, Directive::Start(start.into()));
            }
        }
    }

    /// Looks after an attempt that has been started, or may have been.
    fn sync_active(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId, condition: &Condition) {
        let (pod, Some(workflow)) = (&self.pods[uid], parts.context.workflow()) else { return };
        let (item, is_past) = (&pod.items[id], pod.is_past(workflow, id));
        let has_had_pod = workflow.status.nodes.get(&id.node).is_some_and(|node| node.has_had_pod());
        let is_main =
            |name: &String| parts.pods.info(uid).and_then(|it| it.roles.get(name)) == Some(&Role::Main);
        let is_untouched = condition.is_heard && !condition.any_taken && item.reports.is_empty();
        let is_unstarted = (item.stage == Stage::InDoubt && is_untouched)
            || (condition.has_declined && !item.reports.keys().any(is_main));
        if is_unstarted && item.keys.is_some() && !has_had_pod {
            self.needs_review |= is_past;
            return self.pods.get_mut(uid).into_iter().for_each(|pod| pod.set_stage(id, Stage::Queued));
        }
        // Until the engine has asked for it, an observation would keep it from doing so.
        let is_offered = self.launches.contains_key(id);
        if matches!(pod.kind, Some(Kind::Ahead(_))) {
            let must_stop = is_past || parts.context.stops.contains(id);
            let is_cut_short = condition.any_taken && is_offered && self.attempt(id).is_none();
            let is_ending = condition.any_taken && condition.has_exited;
            if condition.all_taken
                || condition.is_over
                || must_stop
                || has_had_pod
                || is_cut_short
                || is_ending
            {
                return self.bind(parts, uid, id);
            }
        } else if self.sync_item(parts, uid, id, condition) {
            return;
        }
        // An item that only a sidecar or the helper has taken here may have gone to another pod since.
        let Some(item) = self.pods[uid].items.get(id).filter(|item| item.keys.is_some()) else { return };
        // A start that one executor has taken is owed to the others, whoever sent it.
        if (item.stage == Stage::Started || condition.any_taken) && !condition.must_stop {
            self.send_starts(parts, uid, id);
        } else if is_offered {
            parts.context.observe_wait(id, condition.wait.clone());
        }
    }

    pub(super) fn bind(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId) {
        parts.pods.bind(parts.context, uid, id);
        self.launches.remove(id);
        if let Some(pod) = self.pods.get_mut(uid).filter(|pod| pod.items.contains_key(id)) {
            pod.set_stage(id, Stage::Settled);
        }
    }

    /// The pod has gone, and nothing tells whether it ran the attempt.
    pub(super) fn lose(&mut self, parts: &mut Parts, uid: &str, id: &AttemptId) {
        let is_past = parts.context.workflow().is_some_and(|workflow| self.pods[uid].is_past(workflow, id));
        let Some(pod) = self.pods.get_mut(uid) else { return };
        let is_assigned = pod.items[id].keys.is_some();
        if let Some(launch) = self.launches.get_mut(id).filter(|_| is_assigned) {
            let detail = format!("pod {} was lost, and may have started this step", pod.name);
            parts
                .context
                .observe(id, Observation::ended(Cause::Disrupted(Disruption::Deleted).with(&detail), true));
            *launch = Default::default();
        } else if !is_past && is_assigned {
            return;
        }
        pod.set_stage(id, Stage::Settled);
        self.needs_review |= is_past;
    }
}

impl Parts<'_, '_> {
    /// Whether the stored workflow can no longer be changed by a write that was sent some time ago.
    pub(super) fn has_no_write_in_doubt(&mut self) -> bool {
        self.poll.has_come(self.context.earlier_write_until)
    }
}
