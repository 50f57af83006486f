//! The workflow's pods: what is known of each, and which of them need a look.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use podreeve_init::protocol::{Directive, Report};
use serde_json::{Value, json};

use super::launch::parse_pod;
use super::{Executor, Failure, Job, MOST_REQUESTS, PodJob, PodRef, Round, Warden, json_body, version};
use crate::engine::State;
use crate::pod::{self, Evidence, Pod, Reports, Stamp, WATCH_LABEL};
use crate::status::AttemptId;

/// Longer than a kubelet's restart or a node's brief hiccup.
const NODE_LOST_SECONDS: u32 = 60;
/// A pod whose volumes are not mounted after this long has its Events read.
const MOUNT_PATIENCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub(super) struct Pods {
    /// By UID.
    all: BTreeMap<String, Tracked>,
    by_attempt: BTreeMap<AttemptId, String>,
    /// Those whose observation is out of date, and those that may need something done.
    unobserved: BTreeSet<String>,
    untended: BTreeSet<String>,
    timers: BTreeSet<(Timestamp, String)>,
    /// The version at which each pod was let go, so that late news of it is not taken for a new pod.
    forgotten: BTreeMap<String, u128>,
}

pub(super) struct Tracked {
    pub pod: Arc<Pod>,
    pub stamp: Stamp,
    pub attempt: AttemptId,
    pub reports: Reports,
    /// What each executor has been told since it last reported.
    told: BTreeMap<String, Vec<Directive>>,
    presence: Presence,
    pub lost: Option<String>,
    /// When it was first to be ended.
    pub stopping_since: Option<Timestamp>,
    /// The API server would not set its deadline.
    pub deadline_refused: bool,
    /// The read of the workflow that will tell whether this pod, which we did not expect, is wanted.
    checked_by: Option<u64>,
    /// What its Events say is wrong.
    warning: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Watched,
    /// The watch has lost it, which a live read must explain.
    Missed,
    Gone,
}

impl Pods {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_attempt(&self, attempt: &AttemptId) -> bool {
        self.by_attempt.contains_key(attempt)
    }

    fn touch(&mut self, uid: &str) {
        self.unobserved.insert(uid.to_owned());
        self.untended.insert(uid.to_owned());
    }

    pub fn touch_attempt(&mut self, attempt: &AttemptId) {
        self.untended.extend(self.by_attempt.get(attempt).cloned());
    }

    pub fn touch_all(&mut self) {
        self.untended.extend(self.all.keys().cloned());
    }

    pub fn left(&mut self, uid: &str) {
        if let Some(tracked) = self.all.get_mut(uid).filter(|tracked| tracked.presence == Presence::Watched) {
            tracked.presence = Presence::Missed;
            self.touch(uid);
        }
    }

    pub fn listed(&mut self, uids: &BTreeSet<String>) {
        let missing: Vec<_> = self.all.keys().filter(|uid| !uids.contains(*uid)).cloned().collect();
        missing.iter().for_each(|uid| self.left(uid));
    }

    pub fn report(&mut self, uid: &str, report: Report) {
        let Some(tracked) =
            self.all.get_mut(uid).filter(|tracked| tracked.stamp.roles.contains_key(&report.container))
        else {
            return;
        };
        tracked.told.remove(&report.container);
        // A record is final, so a report that is late or forged cannot take it back.
        if tracked.reports.get(&report.container).is_none_or(|earlier| earlier.record.is_none()) {
            tracked.reports.insert(report.container.clone(), report);
        }
        self.touch(uid);
    }
}

impl Tracked {
    pub fn tell(&mut self, container: &str, directive: Directive, round: &mut Round) {
        let told = self.told.entry(container.to_owned()).or_default();
        if !told.contains(&directive) {
            told.push(directive);
            let executor =
                Executor { pod_uid: self.pod.metadata.uid.clone(), container: container.to_owned() };
            round.output.directives.push((executor, directive));
        }
    }

    /// When it counts as lost, as things stand, and why.
    fn loss(&self, round: &Round) -> Option<(Timestamp, String)> {
        let seconds = round.surroundings.config.node_lost_seconds.unwrap_or(NODE_LOST_SECONDS);
        let (bound, node) = (SignedDuration::from_secs(seconds.into()), &self.pod.spec.node_name);
        let unready = round.surroundings.unready_nodes.get(node);
        let unready =
            unready.map(|since| (*since + bound, format!("node {node} has not been Ready for {seconds} s")));
        let overdue = self.pod.metadata.deletion_timestamp;
        let overdue = overdue
            .map(|due| (due + bound, format!("node {node} had not ended it {seconds} s after it was due")));
        unready.into_iter().chain(overdue).min().filter(|_| !self.pod.is_over())
    }
}

impl Warden {
    /// The attempt that a pod runs, if the pod is this workflow's.
    pub(super) fn attempt_of(&self, pod: &Pod) -> Option<AttemptId> {
        pod.stamp().filter(|stamp| stamp.workflow_uid == self.subject.uid).map(|stamp| pod.attempt(&stamp))
    }

    pub(super) fn see_pod(&mut self, pod: Arc<Pod>) {
        let uid = pod.metadata.uid.clone();
        if let Some(tracked) = self.pods.all.get_mut(&uid) {
            if version(&pod.metadata.resource_version) > version(&tracked.pod.metadata.resource_version) {
                tracked.pod = pod;
                self.pods.touch(&uid);
            }
            return;
        }
        if self.pods.forgotten.get(&uid) >= Some(&version(&pod.metadata.resource_version)) {
            return;
        }
        // A copy that someone made of one of our pods has its stamp, under another name. It must
        // not speak for the attempt, but its finalizer is still ours to remove.
        let stamp = pod.stamp().unwrap_or_default();
        let mut attempt = pod.attempt(&stamp);
        if stamp.workflow_uid != self.subject.uid
            || stamp.pod_name != pod.metadata.name
            || self.pods.has_attempt(&attempt)
        {
            attempt.node.clone_from(&uid);
        }
        self.launcher.landed(&attempt);
        self.pods.by_attempt.insert(attempt.clone(), uid.clone());
        self.pods.touch(&uid);
        let presence =
            if pod.metadata.labels.contains_key(WATCH_LABEL) { Presence::Watched } else { Presence::Missed };
        let (reports, told, lost, stopping_since, deadline_refused, checked_by, warning) = Default::default();
        let tracked = Tracked {
            pod,
            stamp,
            attempt,
            reports,
            told,
            presence,
            lost,
            stopping_since,
            deadline_refused,
            checked_by,
            warning,
        };
        self.pods.all.insert(uid, tracked);
    }

    pub(super) fn observe_pods(&mut self, round: &Round) {
        while let Some((_, uid)) = self.pods.timers.first().filter(|(time, _)| *time <= round.now).cloned() {
            self.pods.timers.pop_first();
            self.pods.touch(&uid);
        }
        for uid in std::mem::take(&mut self.pods.unobserved) {
            let Some(tracked) = self.pods.all.get_mut(&uid) else { continue };
            if tracked.lost.is_none() {
                tracked.lost = tracked.loss(round).filter(|(time, _)| *time <= round.now).map(|(_, why)| why);
            }
            let vanished = tracked.presence == Presence::Gone;
            let mut seen = pod::observe(
                &tracked.pod,
                Evidence { reports: &tracked.reports, lost: tracked.lost.as_deref(), vanished },
            );
            if let (State::Waiting(reason), Some(warning), true) =
                (&mut seen.state, &tracked.warning, is_mounting(tracked))
            {
                reason.clone_from(warning);
            }
            let attempt = tracked.attempt.clone();
            if !seen.alive && self.observations.get(&attempt).is_some_and(|before| before.alive) {
                self.launcher.ease(round.now);
            }
            self.observe(&attempt, seen);
        }
    }

    pub(super) fn tend_pods(&mut self, round: &mut Round) {
        let mut untended = std::mem::take(&mut self.pods.untended);
        while let Some(uid) = untended.pop_first() {
            let Some(mut tracked) = self.pods.all.remove(&uid) else { continue };
            let spent = self.is_spent(&mut tracked);
            self.direct(&mut tracked, spent, round);
            // The watch may have told of its leaving before we had heard of it, so that is not waited for.
            let released = match tracked.presence {
                Presence::Watched => !is_held(&tracked.pod) && self.may_release(&tracked),
                Presence::Missed => !is_held(&tracked.pod),
                Presence::Gone => true,
            };
            if spent && released {
                self.forget(&tracked);
                continue;
            }
            if self.jobs.running() < MOST_REQUESTS {
                let again = self.tend(&mut tracked, spent, round);
                let loss = tracked.loss(round).filter(|_| tracked.lost.is_none()).map(|(time, _)| time);
                self.pods.timers.extend(again.into_iter().chain(loss).min().map(|time| (time, uid.clone())));
            } else {
                self.pods.untended.insert(uid.clone());
                // Directives cost nothing, so a stop reaches every pod however many requests are under way.
                if self.stops.is_empty() && self.workflow().is_some() {
                    self.pods.untended.append(&mut untended);
                }
            }
            self.pods.all.insert(uid, tracked);
        }
        round.wake_at(self.pods.timers.first().map(|(time, _)| *time));
    }

    /// Does what a pod needs next, and says when to look at it again.
    fn tend(&mut self, tracked: &mut Tracked, spent: bool, round: &Round) -> Option<Timestamp> {
        let (pod, now) = (tracked.pod.clone(), round.now);
        match tracked.presence {
            Presence::Gone => None,
            // Our own patch has taken it out of the watch, most likely, and the reply will say so.
            Presence::Missed if self.jobs.is_running(&Job::Pod(PodRef::of(&pod), PodJob::Patch)) => None,
            Presence::Missed => self.ask_of(&pod, PodJob::Read, Value::Null, now),
            Presence::Watched if spent && self.may_release(tracked) => self.release(tracked, now),
            // Someone has taken the label off.
            Presence::Watched if !pod.metadata.labels.contains_key(WATCH_LABEL) => {
                self.patch(&pod, json!({"metadata": {"labels": {WATCH_LABEL: self.subject.uid}}}), now)
            }
            Presence::Watched if spent || self.stops.contains(&tracked.attempt) => {
                self.climb_ladder(tracked, now)
            }
            Presence::Watched if is_mounting(tracked) => match pod.status.start_time? + MOUNT_PATIENCE {
                due if due > now => Some(due),
                _ => self.ask_of(&pod, PodJob::Warnings, Value::Null, now),
            },
            Presence::Watched => None,
        }
    }

    /// Whether the stored workflow has no more need of the pod. Our copy could be older than the
    /// pod, so anything short of proof is checked with a live read.
    fn is_spent(&mut self, tracked: &mut Tracked) -> bool {
        let attempt = &tracked.attempt;
        let Some(workflow) = self.store.workflow() else { return self.store.is_gone() };
        let current = workflow.ledger.attempt(&attempt.node);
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

    fn direct(&self, tracked: &mut Tracked, spent: bool, round: &mut Round) {
        let node = self.workflow().and_then(|workflow| workflow.status.nodes.get(&tracked.attempt.node));
        let outputs = node.and_then(|node| node.outputs.as_deref());
        let is_stored = |container: &str| {
            spent || outputs.is_some_and(|outputs| container != pod::HELPER || !outputs.artifacts.is_empty())
        };
        let stop = spent || self.stops.contains(&tracked.attempt);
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

    fn forget(&mut self, tracked: &Tracked) {
        let metadata = &tracked.pod.metadata;
        let last =
            if tracked.presence == Presence::Gone { u128::MAX } else { version(&metadata.resource_version) };
        self.pods.forgotten.insert(metadata.uid.clone(), last);
        self.pods.by_attempt.remove(&tracked.attempt);
        if self.observations.remove(&tracked.attempt).is_some_and(|seen| seen.alive) {
            self.dirty = true;
        }
        for action in [PodJob::Read, PodJob::Patch, PodJob::Delete, PodJob::Warnings] {
            self.jobs.refresh(&Job::Pod(PodRef::of(&tracked.pod), action));
        }
    }

    pub(super) fn ask_of(
        &mut self,
        pod: &Pod,
        action: PodJob,
        body: Value,
        now: Timestamp,
    ) -> Option<Timestamp> {
        self.jobs
            .ask(Job::Pod(PodRef::of(pod), action), now, || {
                if body.is_null() { Vec::new() } else { json_body(body) }
            })
            .again()
    }

    /// The UID keeps a patch from landing on a later pod of the same name.
    pub(super) fn patch(&mut self, pod: &Pod, mut patch: Value, now: Timestamp) -> Option<Timestamp> {
        patch["metadata"]["uid"] = pod.metadata.uid.clone().into();
        self.ask_of(pod, PodJob::Patch, patch, now)
    }

    pub(super) fn pod_job_done(
        &mut self,
        target: &PodRef,
        action: PodJob,
        result: Result<Value, Failure>,
        now: Timestamp,
    ) {
        let job = Job::Pod(target.clone(), action);
        let Some(tracked) = self.pods.all.get_mut(&target.uid) else { return };
        // Even after a success: what we hold of the pod may not show it yet.
        if result.is_err() || matches!(action, PodJob::Delete | PodJob::Warnings) {
            self.jobs.rest(&job, now);
        }
        let mut seen = None;
        match (action, result) {
            (PodJob::Warnings, Ok(events)) => {
                let newest = events["items"]
                    .as_array()
                    .and_then(|events| events.iter().max_by_key(|event| event["lastTimestamp"].as_str()));
                tracked.warning = newest.and_then(|event| {
                    Some(format!("{}: {}", event["reason"].as_str()?, event["message"].as_str()?))
                });
            }
            (PodJob::Warnings, Err(_)) => {}
            (_, Ok(pod)) if pod["metadata"]["uid"] == *target.uid => {
                if action == PodJob::Read && tracked.presence == Presence::Missed {
                    tracked.presence = Presence::Watched;
                }
                seen = parse_pod(pod).ok();
            }
            (PodJob::Read, Ok(_)) | (_, Err(Failure::NotFound)) => tracked.presence = Presence::Gone,
            (_, Ok(_)) => {}
            (_, Err(failure)) => {
                tracing::warn!(pod = target.name, ?action, %failure, "a request failed");
                tracked.deadline_refused |= action == PodJob::Patch && matches!(failure, Failure::Refused(_));
                // The name may be another pod's by now.
                if matches!(failure, Failure::Conflict | Failure::Refused(_))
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

/// The kubelet has taken it, and has yet to mount volumes that may be missing.
fn is_mounting(tracked: &Tracked) -> bool {
    let sandbox = tracked.pod.condition("PodReadyToStartContainers");
    let unstarted = !tracked.pod.statuses().any(|status| status.was_created()) && !tracked.pod.is_deleted();
    tracked.stamp.mounts_objects
        && unstarted
        && !tracked.pod.is_over()
        && sandbox.is_none_or(|sandbox| sandbox.status != "True")
}
