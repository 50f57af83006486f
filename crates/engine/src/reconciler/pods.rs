//! The workflow's pods: what is known of each, and which of them need a look.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{AttemptId, StatedWait};
use podreeve_protocol::{Directive, Report};

use super::{Executor, PodVerb, Poll, Reconciler, version};
use crate::pod::{
    AttemptInfo, Evidence, Pod, Reports, Role, WATCH_LABEL, {self},
};
use crate::workflow::State;

/// An executor tries to connect at least every second, so one that is silent for this long cannot.
const SILENCE: SignedDuration = SignedDuration::from_secs(10);
/// A busy kubelet's first try at a mount often fails, and that is not worth telling.
const SETUP_PATIENCE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub(super) struct TrackedPods {
    /// By UID. A map has room for eleven from its first entry on, hence the box.
    pub all: BTreeMap<String, Box<TrackedPod>>,
    pub by_attempt: BTreeMap<AttemptId, String>,
    /// Those whose observation is out of date, and those that may need something done.
    unobserved: BTreeSet<String>,
    pub untended: BTreeSet<String>,
    /// Those that were looked at when no more requests could start.
    pub backlog: BTreeSet<String>,
    pub timers: BTreeSet<(Timestamp, String)>,
    /// Those that have outlasted the bound on their stop, each with how many of its containers run.
    pub overdue: BTreeMap<String, usize>,
    /// The version at which each pod was let go, so that late news of it is not taken for a new pod.
    pub forgotten: BTreeMap<String, u128>,
    pub nodes_have_changed: bool,
}

pub(super) struct TrackedPod {
    pub pod: Arc<Pod>,
    pub stamp: AttemptInfo,
    pub attempt: AttemptId,
    pub reports: Reports,
    /// What each executor has been told since it last reported.
    told: BTreeMap<String, Vec<Directive>>,
    pub presence: Presence,
    /// The containers whose executors are connected.
    connected: BTreeSet<String>,
    /// Since when none is, as far as this reconciler can tell.
    pub disconnected_since: Option<Timestamp>,
    pub lost: Option<String>,
    /// When it was first to be ended.
    pub stopping_since: Option<Timestamp>,
    /// The means of stopping it that the cluster has last refused.
    pub refused: Option<PodVerb>,
    /// The read of the workflow that will tell whether this pod, which we did not expect, is wanted.
    pub checked_by: Option<u64>,
    /// The latest word of its Events on what keeps it from being set up.
    setup: (Timestamp, Option<StatedWait>),
    /// When we first saw a main container running whose executor has yet to report.
    silent_since: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Watched,
    /// The watch has lost it, which a live read must explain.
    Missed,
    Gone,
}

impl TrackedPods {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_attempt(&self, attempt: &AttemptId) -> bool {
        self.by_attempt.contains_key(attempt)
    }

    pub fn touch(&mut self, uid: &str) {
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

    pub fn set_up(&mut self, uid: &str, time: Timestamp, obstacle: Option<StatedWait>) {
        // Times are whole seconds, and no obstacle comes after a pull.
        let is_later =
            |(known, before): &(Timestamp, Option<_>)| time > *known || (time == *known && before.is_some());
        if let Some(tracked) = self.all.get_mut(uid).filter(|tracked| is_later(&tracked.setup)) {
            tracked.setup = (time, obstacle);
            self.touch(uid);
        }
    }

    pub fn disconnected(&mut self, executor: &Executor) {
        if self.all.get_mut(&executor.pod_uid).is_some_and(|it| it.connected.remove(&executor.container)) {
            self.touch(&executor.pod_uid);
        }
    }

    pub fn report(&mut self, uid: &str, report: Report) {
        let Some(tracked) =
            self.all.get_mut(uid).filter(|tracked| tracked.stamp.roles.contains_key(&report.container))
        else {
            return;
        };
        tracked.told.remove(&report.container);
        tracked.connected.insert(report.container.clone());
        // A record is final, so a report that is late or forged cannot take it back.
        if tracked.reports.get(&report.container).is_none_or(|earlier| earlier.record.is_none()) {
            tracked.reports.insert(report.container.clone(), report);
        }
        self.touch(uid);
    }
}

impl TrackedPod {
    pub fn tell(&mut self, container: &str, directive: Directive, round: &mut Poll) {
        let told = self.told.entry(container.to_owned()).or_default();
        if !told.contains(&directive) {
            told.push(directive);
            let executor =
                Executor { pod_uid: self.pod.metadata.uid.clone(), container: container.to_owned() };
            round.output.directives.push((executor, directive));
        }
    }

    fn silence(&mut self, now: Timestamp) -> Option<Timestamp> {
        let silent = self.stamp.roles.iter().any(|(name, role)| {
            let running = self.pod.container(name).is_some_and(|status| status.state.running.is_some());
            *role == Role::Main && running && !self.reports.contains_key(name)
        });
        self.silent_since = silent.then(|| self.silent_since.unwrap_or(now));
        self.silent_since
    }
}

impl Reconciler {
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
        let (reports, told, lost, stopping_since, refused, checked_by, setup) = Default::default();
        let tracked = TrackedPod {
            pod,
            stamp,
            attempt,
            reports,
            told,
            presence,
            lost,
            stopping_since,
            refused,
            checked_by,
            setup,
            silent_since: None,
            connected: BTreeSet::new(),
            disconnected_since: None,
        };
        self.pods.all.insert(uid, tracked.into());
    }

    pub(super) fn observe_pods(&mut self, round: &Poll) {
        while let Some((_, uid)) = self.pods.timers.first().filter(|(time, _)| *time <= round.now).cloned() {
            self.pods.timers.pop_first();
            self.pods.touch(&uid);
        }
        if std::mem::take(&mut self.pods.nodes_have_changed) {
            let is_concerned = |tracked: &TrackedPod| {
                round.shared_state.unready_nodes.contains(&tracked.pod.spec.node_name)
                    || tracked.pod.is_deleted()
                    || self.observations.get(&tracked.attempt).is_some_and(|seen| seen.node_wait.is_some())
            };
            let concerned = self.pods.all.iter().filter(|(_, tracked)| is_concerned(tracked));
            concerned
                .map(|(uid, _)| uid.clone())
                .collect::<Vec<_>>()
                .iter()
                .for_each(|uid| self.pods.touch(uid));
        }
        for uid in std::mem::take(&mut self.pods.unobserved) {
            let Some(tracked) = self.pods.all.get_mut(&uid) else { continue };
            tracked.disconnected_since =
                tracked.connected.is_empty().then(|| tracked.disconnected_since.unwrap_or(round.now));
            let prospect = tracked.prospect(round.shared_state);
            if let Some((_, why)) = prospect.loss.filter(|(time, _)| *time <= round.now) {
                tracked.lost.get_or_insert(why);
            }
            let due = tracked.silence(round.now).map(|since| since + SILENCE);
            let evidence = Evidence {
                reports: &tracked.reports,
                lost: tracked.lost.as_deref(),
                vanished: tracked.presence == Presence::Gone,
                unheard: due.is_some_and(|due| due <= round.now),
            };
            self.pods.timers.extend(due.filter(|_| !evidence.unheard).map(|due| (due, uid.clone())));
            let mut seen = pod::observe(&tracked.pod, evidence);
            seen.node_wait = prospect.wait;
            if let (State::Waiting(reason), (_, Some(obstacle))) = (&mut seen.state, &tracked.setup)
                && is_being_set_up(&tracked.pod)
            {
                match tracked.pod.status.start_time.map(|start| start + SETUP_PATIENCE) {
                    Some(due) if due > round.now => drop(self.pods.timers.insert((due, uid))),
                    _ => reason.clone_from(obstacle),
                }
            }
            let attempt = tracked.attempt.clone();
            if !seen.alive && self.observations.get(&attempt).is_some_and(|before| before.alive) {
                self.launcher.ease(round.now);
            }
            self.observe(&attempt, seen);
        }
    }
}

/// It has yet to get its volumes and its sandbox.
fn is_being_set_up(pod: &Pod) -> bool {
    let sandbox = pod.condition("PodReadyToStartContainers");
    !pod.statuses().any(|status| status.was_created() || status.obstacle().is_some())
        && !pod.is_deleted()
        && sandbox.is_none_or(|sandbox| sandbox.status != "True")
}
