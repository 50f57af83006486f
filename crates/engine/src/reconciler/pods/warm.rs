//! What a warm pod's status and its executors' reports say of it, while it is no attempt's own pod.

use std::collections::BTreeMap;

use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AttemptId, Reason, StatedWait, Wait};
use podreeve_protocol::Record;

use super::{Presence, TrackedPod, TrackedPods};
use crate::pod::{self, AttemptInfo, Evidence, Reports, Role};
use crate::reconciler::context::Context;
use crate::workflow::{Ending, Observation, State};

/// A reused pod has this for life. One that was made ahead has it until it is [bound](TrackedPods::bind).
#[derive(Default)]
pub(super) struct Unbound {
    /// The pod as a whole.
    pub seen: Observation,
    /// It is to be stopped, with any item that it runs.
    pub must_stop: bool,
    /// It gets no more attempts, and is obsolete once the stored workflow assigns it none.
    pub is_retired: bool,
}

/// What one executor of a pod that was made ahead has done about its start.
#[derive(Clone, Copy, PartialEq)]
enum Response {
    Silent,
    Waiting,
    Declined,
    /// Or it has died without a word, and may have.
    Taken,
}

pub(in crate::reconciler) struct Condition {
    pub is_over: bool,
    /// It is being stopped, and would cut short a command that it started now.
    pub must_stop: bool,
    /// Why it will take no further start, if it will not.
    pub unfit: Option<Fallback>,
    /// All of its executors are connected and would take a start.
    pub is_ready: bool,
    /// All of its executors have told this reconciler what they have been given.
    pub is_heard: bool,
    /// Its main containers have ended, and have run nothing that they have not reported.
    pub has_declined: bool,
    /// One of its executors has ended, or died, with no command to show for it.
    pub has_exited: bool,
    /// Whether any, and whether all, of the executors of a pod that was made ahead have taken their start.
    pub any_taken: bool,
    pub all_taken: bool,
    /// What a step that needs it waits for, until it is ready.
    pub wait: StatedWait,
}

impl Condition {
    /// Whether it lacks an image, a ConfigMap or a volume. The kubelet then tries again only after a long pause.
    pub fn has_obstacle(&self) -> bool {
        matches!(self.wait.wait.reason(), Reason::Image | Reason::Configuration)
    }
}

impl TrackedPods {
    pub fn info(&self, uid: &str) -> Option<&AttemptInfo> {
        self.all.get(uid).map(|tracked| &tracked.info)
    }

    /// `None` unless it is an unbound warm pod.
    pub fn condition(&self, uid: &str) -> Option<Condition> {
        let tracked = self.all.get(uid)?;
        Some(tracked.condition(tracked.unbound.as_deref()?))
    }

    /// The state of one item of a reused pod, whose start has been taken.
    pub fn observe_item(
        &self,
        uid: &str,
        keys: &BTreeMap<String, String>,
        reports: &Reports,
    ) -> Option<Observation> {
        let tracked = self.all.get(uid)?;
        let (lost, vanished) = (tracked.lost.as_deref(), tracked.presence == Presence::Gone);
        let info = AttemptInfo { keys: keys.clone(), ..tracked.info.clone() };
        let seen = pod::observe_as(&tracked.pod, &info, Evidence { reports, lost, vanished, unheard: false });
        Some(Observation { node_wait: tracked.unbound.as_ref()?.seen.node_wait.clone(), ..seen })
    }

    /// From now on, a pod that was made ahead is its attempt's pod like any other.
    pub fn bind(&mut self, context: &mut Context, uid: &str, attempt: &AttemptId) {
        let Some(tracked) = self.all.get_mut(uid).filter(|_| !self.by_attempt.contains_key(attempt)) else {
            return;
        };
        let unbound = std::mem::replace(&mut tracked.attempt, attempt.clone());
        (tracked.unbound, tracked.checked_by) = (None, None);
        context.observations.remove(&unbound);
        self.by_attempt.remove(&unbound);
        self.by_attempt.insert(attempt.clone(), uid.to_owned());
        self.changed(uid);
    }

    /// Whether it has a container that only the kubelet can stop, such as an injected sidecar.
    pub fn needs_kubelet(&self, uid: &str) -> bool {
        let Some(tracked) = self.all.get(uid) else { return false };
        tracked.pod.spec.containers.iter().any(|container| tracked.needs_kubelet(&container.name))
    }

    pub fn stop_warm(&mut self, uid: &str) {
        self.set(uid, |unbound| &mut unbound.must_stop);
    }

    pub fn retire(&mut self, uid: &str) {
        self.set(uid, |unbound| &mut unbound.is_retired);
    }

    fn set(&mut self, uid: &str, flag: impl FnOnce(&mut Unbound) -> &mut bool) {
        let unbound = self.all.get_mut(uid).and_then(|tracked| tracked.unbound.as_deref_mut());
        if unbound.is_some_and(|unbound| !std::mem::replace(flag(unbound), true)) {
            self.to_sync.insert(uid.to_owned());
        }
    }
}

impl TrackedPod {
    /// Whether it is a warm pod that has run nothing, and so has no log worth keeping.
    pub(super) fn is_unused(&self) -> bool {
        let was_created = |name: &str| self.pod.container(name).is_some_and(|status| status.was_created());
        let is_idle = |name: &str| match self.record(name) {
            Some(record) => record.unused,
            None => self.unbound.is_some() && !self.reports.contains_key(name) && !was_created(name),
        };
        let never_bound = self.unbound.is_some() && self.info.reuse.is_none();
        !self.info.warm.is_empty() && (never_bound || self.mains().all(is_idle))
    }

    fn mains(&self) -> impl Iterator<Item = &str> {
        self.info.roles.iter().filter(|(_, role)| **role == Role::Main).map(|(name, _)| name.as_str())
    }

    /// An executor's own record, by either way.
    fn record(&self, container: &str) -> Option<Record> {
        let reported = self.reports.get(container).and_then(|report| report.record.clone());
        reported.or_else(|| Record::from_message(&self.pod.container(container)?.terminated()?.message))
    }

    fn has_exited(&self, container: &str) -> bool {
        self.pod.container(container).is_some_and(|it| it.was_created() && it.terminated().is_some())
    }

    fn response(&self, container: &str) -> Response {
        match (self.record(container), self.reports.get(container)) {
            (Some(record), _) if record.unused => Response::Declined,
            (None, Some(report)) if report.waiting && !self.has_exited(container) => Response::Waiting,
            (None, None) if !self.has_exited(container) => Response::Silent,
            _ => Response::Taken,
        }
    }

    fn condition(&self, unbound: &Unbound) -> Condition {
        let (seen, containers, is_reused) =
            (&unbound.seen, || self.info.roles.keys(), self.info.reuse.is_some());
        let responses: Vec<_> = containers().map(|name| self.response(name)).collect();
        let is_leaving =
            unbound.must_stop || unbound.is_retired || seen.disrupted || seen.node_wait.is_some();
        let has_ended = !seen.alive
            || self.reports.values().any(|report| report.stopping)
            || responses.iter().any(|response| matches!(response, Response::Declined | Response::Taken));
        let unfit =
            (is_leaving || has_ended).then_some(Fallback::Lost).or(seen.unheard.then_some(Fallback::Unheard));
        // Only the channel brings a reused pod's items, and it brings them before the executor's own record.
        let has_said_all = |name: &str| {
            let has_signed_off = is_reused && self.reports.get(name).is_some_and(|it| it.record.is_some());
            let is_all_stored = self.record(name).is_some_and(|it| it.all_stored);
            has_signed_off || is_all_stored || self.response(name) == Response::Declined
        };
        let never_started = matches!(seen.state, State::Ended(Ending { ran: false, .. }))
            && self.mains().all(|name| self.record(name).is_none());
        let is_heard =
            |name: &String| self.reports.contains_key(name) || self.response(name) == Response::Declined;
        let wait = match (&seen.node_wait, &seen.state) {
            (Some(wait), _) => wait.clone().into(),
            _ if seen.unheard => Wait::Unheard.into(),
            (None, State::Waiting(wait)) => wait.clone(),
            (None, State::Running { .. } | State::Ended(_)) => Wait::Initializing.into(),
        };
        Condition {
            is_over: !seen.alive,
            must_stop: unbound.must_stop,
            is_ready: unfit.is_none() && containers().all(|name| self.connected.contains(name)),
            unfit,
            is_heard: containers().all(is_heard),
            has_declined: never_started || self.mains().all(has_said_all),
            has_exited: containers().any(|name| match self.record(name) {
                Some(record) => record.unused || is_reused,
                None => self.has_exited(name),
            }),
            any_taken: !is_reused && responses.contains(&Response::Taken),
            all_taken: !is_reused && responses.iter().all(|response| *response == Response::Taken),
            wait,
        }
    }
}
