//! The workflow's pods: what is known of each, and which of them need attention.

mod directives;
mod node_loss;
mod observe;
mod release;
mod stop;
mod sync;
mod warm;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, StatedWait};
use podreeve_protocol::{Directive, Report};

pub(super) use self::directives::hold_directives;
pub use self::node_loss::{NodeHealth, UnreadyNodes};
pub(super) use self::stop::KUBELET_LAG;
pub(super) use self::warm::Condition;
use self::warm::Unbound;
use super::context::Context;
use super::store::version;
use super::{Executor, PodVerb};
use crate::pod::{AttemptInfo, Pod, Reports, WATCH_LABEL};

/// Pods are known by their UIDs here.
#[derive(Default)]
pub(super) struct TrackedPods {
    /// A `BTreeMap` allocates room for eleven values with its first entry, so the values are boxed.
    all: BTreeMap<String, Box<TrackedPod>>,
    by_attempt: BTreeMap<AttemptId, String>,
    /// The pods whose observation is out of date.
    to_observe: BTreeSet<String>,
    /// The pods that may need a directive or a request.
    to_sync: BTreeSet<String>,
    /// The pods whose turn came when no more requests could start.
    backlog: BTreeSet<String>,
    timers: BTreeSet<(Timestamp, String)>,
    /// The pods that have outlasted the bound on their stop, each with how many of its containers run.
    overdue: BTreeMap<String, usize>,
    /// The version at which each pod was released, so that a late event about it is not taken for a new pod.
    forgotten: BTreeMap<String, u128>,
    nodes_have_changed: bool,
}

struct TrackedPod {
    pod: Arc<Pod>,
    info: AttemptInfo,
    attempt: AttemptId,
    reports: Reports,
    /// What each executor has been told since it last reported.
    told: BTreeMap<String, Vec<Directive>>,
    presence: Presence,
    /// The containers whose executors are connected.
    connected: BTreeSet<String>,
    /// Since when no executor is connected, as far as this reconciler can tell.
    disconnected_since: Option<Timestamp>,
    /// Why it has been given up with its node.
    lost: Option<String>,
    /// When it was first to be stopped.
    stopping_since: Option<Timestamp>,
    /// The way of stopping it that the cluster has last refused.
    refused: Option<PodVerb>,
    /// For a pod that we did not expect, the number of the workflow read that will tell whether it is wanted.
    checked_by: Option<u64>,
    /// The time of its latest Event, and what that says keeps it from being set up.
    setup: (Timestamp, Option<StatedWait>),
    /// When we first saw a main container running whose executor has yet to report.
    silent_since: Option<Timestamp>,
    /// Set for a warm pod that is no attempt's own. `attempt` then holds its UID.
    unbound: Option<Box<Unbound>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Watched,
    /// The watch no longer shows it, and a live read must tell why.
    Missed,
    Gone,
}

impl TrackedPods {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, uid: &str) -> Option<&Pod> {
        self.all.get(uid).map(|tracked| &*tracked.pod)
    }

    pub fn has_attempt(&self, attempt: &AttemptId) -> bool {
        self.by_attempt.contains_key(attempt)
    }

    pub fn overdue_containers(&self) -> usize {
        self.overdue.values().sum()
    }

    /// Takes in a version of a pod. If the pod is new, returns the attempt that it runs.
    pub fn track(&mut self, pod: Arc<Pod>, workflow_uid: &str) -> Option<AttemptId> {
        let (uid, seen) = (pod.metadata.uid.clone(), version(&pod.metadata.resource_version));
        if let Some(tracked) = self.all.get_mut(&uid) {
            if seen > version(&tracked.pod.metadata.resource_version) {
                tracked.pod = pod;
                self.changed(&uid);
            }
            return None;
        }
        if self.forgotten.get(&uid) >= Some(&seen) {
            return None;
        }
        // A copy that someone made of one of our pods has its annotations, under another name. It must
        // not count as the attempt's pod, but its finalizer is still ours to remove.
        let info = pod.attempt_info().unwrap_or_default();
        let mut attempt = pod.attempt(&info);
        let is_copy = info.workflow_uid != workflow_uid || info.pod_name != pod.metadata.name;
        let unbound = (!is_copy && !info.warm.is_empty()).then(Box::default);
        if is_copy || unbound.is_some() || self.has_attempt(&attempt) {
            attempt.node.clone_from(&uid);
        }
        self.by_attempt.insert(attempt.clone(), uid.clone());
        self.changed(&uid);
        self.all.insert(uid, TrackedPod { unbound, ..TrackedPod::new(pod, info, attempt.clone()) }.into());
        Some(attempt)
    }

    pub fn enqueue_attempt(&mut self, attempt: &AttemptId) {
        self.to_sync.extend(self.by_attempt.get(attempt).cloned());
    }

    pub fn enqueue_all(&mut self) {
        self.to_sync.extend(self.all.keys().cloned());
    }

    pub fn nodes_changed(&mut self) {
        self.nodes_have_changed = true;
    }

    pub fn left_watch(&mut self, uid: &str) {
        if let Some(tracked) = self.all.get_mut(uid).filter(|tracked| tracked.presence == Presence::Watched) {
            tracked.presence = Presence::Missed;
            self.changed(uid);
        }
    }

    pub fn listed(&mut self, uids: &BTreeSet<String>) {
        let missing: Vec<_> = self.all.keys().filter(|uid| !uids.contains(*uid)).cloned().collect();
        missing.iter().for_each(|uid| self.left_watch(uid));
    }

    pub fn setup_event(&mut self, uid: &str, time: Timestamp, obstacle: Option<StatedWait>) {
        // Events' times are whole seconds. Within one second a pull wins, since set-up is over by then.
        let is_later =
            |(known, before): &(Timestamp, Option<_>)| time > *known || (time == *known && before.is_some());
        if let Some(tracked) = self.all.get_mut(uid).filter(|tracked| is_later(&tracked.setup)) {
            tracked.setup = (time, obstacle);
            self.changed(uid);
        }
    }

    pub fn disconnected(&mut self, executor: &Executor) {
        if self.all.get_mut(&executor.pod_uid).is_some_and(|it| it.connected.remove(&executor.container)) {
            self.changed(&executor.pod_uid);
        }
    }

    pub fn report(&mut self, uid: &str, report: Report) {
        let Some(tracked) =
            self.all.get_mut(uid).filter(|tracked| tracked.info.roles.contains_key(&report.container))
        else {
            return;
        };
        tracked.told.remove(&report.container);
        tracked.connected.insert(report.container.clone());
        // A record is final, and so is the end of a wait, so a report that is late or forged cannot take them back.
        let may_follow = |earlier: &Report| earlier.record.is_none() && (earlier.waiting || !report.waiting);
        if tracked.reports.get(&report.container).is_none_or(may_follow) {
            tracked.reports.insert(report.container.clone(), report);
        }
        self.changed(uid);
    }

    fn changed(&mut self, uid: &str) {
        self.to_observe.insert(uid.to_owned());
        self.to_sync.insert(uid.to_owned());
    }
}

impl TrackedPod {
    fn new(pod: Arc<Pod>, info: AttemptInfo, attempt: AttemptId) -> Self {
        let is_watched = pod.metadata.labels.contains_key(WATCH_LABEL);
        Self {
            pod,
            info,
            attempt,
            presence: if is_watched { Presence::Watched } else { Presence::Missed },
            reports: Reports::new(),
            told: BTreeMap::new(),
            connected: BTreeSet::new(),
            disconnected_since: None,
            lost: None,
            stopping_since: None,
            refused: None,
            checked_by: None,
            setup: Default::default(),
            silent_since: None,
            unbound: None,
        }
    }

    fn must_stop(&self, context: &Context) -> bool {
        context.stops.contains(&self.attempt)
            || self.unbound.as_ref().is_some_and(|unbound| unbound.must_stop)
    }

    /// Whether its containers have ended, or its node is lost, so that there is nothing to stop or wait for.
    fn is_over(&self) -> bool {
        self.pod.is_over() || self.lost.is_some()
    }
}
