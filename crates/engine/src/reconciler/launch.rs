//! From a stored attempt to its one pod, or to the certainty that it has none.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, Cause, Disruption, Outcome, StatedWait, Wait, names};
use serde_json::{Value, json};

use super::images::{ResolvedImage, build_pinned};
use super::requests::{Backoff, RequestState};
use super::{
    PodRef, PodVerb, Poll, REQUEST_TIMEOUT, Reconciler, RequestError, RequestKind, SharedState, json_body,
};
use crate::pod::{
    BuildError, Pod, PodEnvironment, {self},
};
use crate::workflow::{Attempt, Observation};

#[derive(Default)]
pub(super) struct Launcher {
    launches: BTreeMap<AttemptId, Launch>,
    /// The launches whose stage is `Queued`, in the order in which to create their pods.
    queue: VecDeque<AttemptId>,
    /// Those that may wait for something other than their turn or their create.
    searching: BTreeSet<AttemptId>,
    /// The API server has said "not now", which holds for all of the workflow's pods alike. Until a
    /// create succeeds, they are tried one at a time.
    throttle: Option<Backoff>,
    images: BTreeMap<String, ResolvedImage>,
    /// The images whose last look-up failed for a reason that may pass.
    put_off: BTreeMap<String, StatedWait>,
}

struct Launch {
    /// `None` if the pod is only to be found.
    attempt: Option<Box<Attempt>>,
    name: String,
    phase: LaunchPhase,
    /// A create of unknown fate may give it a pod until then. Only a look that begins later clears it.
    doubt: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
enum LaunchPhase {
    /// It may have a pod.
    Find,
    /// It had none. Does the workflow, in the read of this number, still wait for it?
    Confirm(u64),
    /// It certainly has none.
    Queued,
    AwaitImage(String),
    Creating,
}

impl LaunchPhase {
    fn is_searching(&self) -> bool {
        match self {
            Self::Find | Self::Confirm(_) | Self::AwaitImage(_) => true,
            Self::Queued | Self::Creating => false,
        }
    }
}

impl Launcher {
    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    /// The size of each attempt that has no pod yet.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.launches.values().filter_map(|launch| Some(launch.attempt.as_ref()?.size))
    }

    /// The attempt's pod has been seen.
    pub fn landed(&mut self, attempt: &AttemptId) {
        self.launches.remove(attempt);
    }

    /// A pod has ended, and with it perhaps the lack of quota.
    pub fn ease(&mut self, now: Timestamp) {
        if let Some(rest) = &mut self.throttle {
            *rest = Backoff::default();
            rest.lengthen(now);
        }
    }

    fn set(&mut self, attempt: &AttemptId, phase: LaunchPhase) {
        if let Some(launch) = self.launches.get_mut(attempt) {
            self.queue.extend((phase == LaunchPhase::Queued).then(|| attempt.clone()));
            self.searching.extend(phase.is_searching().then(|| attempt.clone()));
            launch.phase = phase;
        }
    }
}

impl Reconciler {
    /// With `fresh`, our own write has just brought the attempt into being, so it has no pod.
    pub(super) fn take_on(&mut self, attempt: Attempt, fresh: bool) {
        let id = attempt.id.clone();
        // An earlier pod may still have the name, and a create that fails is charged to the quota.
        let name_is_free = fresh && id.epoch == 0 && id.replacement == 0;
        let doubt = Some(self.doubt_until).filter(|_| !fresh);
        if self.begin(&id, attempt.pod_name.clone(), Some(attempt.into()), doubt) && name_is_free {
            self.launcher.set(&id, LaunchPhase::Queued);
        }
    }

    pub(super) fn seek(&mut self, attempt: AttemptId) {
        let node = self.workflow().and_then(|workflow| workflow.status.nodes.get(&attempt.node));
        if let Some(name) = node.map(|node| names::pod_name(&self.subject.name, node)) {
            self.begin(&attempt, name, None, Some(self.doubt_until));
        }
    }

    fn begin(
        &mut self,
        id: &AttemptId,
        name: String,
        attempt: Option<Box<Attempt>>,
        doubt: Option<Timestamp>,
    ) -> bool {
        let new = !self.observations.contains_key(id) && !self.pods.has_attempt(id);
        if new {
            self.launcher
                .launches
                .insert(id.clone(), Launch { attempt, name, phase: LaunchPhase::Find, doubt });
            self.launcher.searching.insert(id.clone());
            self.observations.insert(id.clone(), Observation::waiting(Wait::Uncreated));
        }
        new
    }

    pub(super) fn launch_pods(&mut self, round: &mut Poll) {
        self.unsettled().iter().for_each(|id| self.settle(id, round));
        if let Err(unreadable) = &self.holds {
            let shown = Observation::waiting(unreadable.clone());
            let is_queued = |id: &&AttemptId| {
                self.launcher.launches.get(*id).is_some_and(|it| it.phase == LaunchPhase::Queued)
            };
            let queued: Vec<_> = self.launcher.queue.iter().filter(is_queued).cloned().collect();
            return queued.iter().for_each(|id| self.observe(id, shown.clone()));
        }
        while !self.launcher.queue.is_empty()
            && !self.store.undecided
            && (self.launcher.throttle.is_none()
                || !self.requests.any_running(|kind| matches!(kind, RequestKind::CreatePod(_))))
            && self.requests.has_room_to_launch()
        {
            if let Some(rest) = self.launcher.throttle.as_ref().filter(|rest| rest.until > round.now) {
                return round.wake_at(rest.until);
            }
            if let Some(id) = self.launcher.queue.pop_front() {
                self.create(&id, round);
            }
        }
    }

    /// The launches that need a look. This runs on every event, so it must not visit a long queue.
    fn unsettled(&mut self) -> BTreeSet<AttemptId> {
        let is_doomed = self.workflow().is_none_or(|workflow| workflow.state.aborted.is_some());
        let Launcher { launches, searching, queue, .. } = &mut self.launcher;
        searching.retain(|id| launches.get(id).is_some_and(|launch| launch.phase.is_searching()));
        let mut unsettled = searching.clone();
        let is_queued =
            |id: &&AttemptId| launches.get(*id).is_some_and(|launch| launch.phase == LaunchPhase::Queued);
        if is_doomed {
            unsettled.extend(launches.keys().filter(is_queued).cloned());
        } else if !queue.is_empty() {
            unsettled.extend(self.stops.iter().filter(is_queued).cloned());
        }
        unsettled
    }

    fn is_wanted(&self, id: &AttemptId) -> bool {
        self.awaits(id) && !self.stops.contains(id)
    }

    fn has_had_pod(&self, id: &AttemptId) -> bool {
        let node = self.workflow().and_then(|workflow| workflow.status.nodes.get(&id.node));
        node.is_some_and(|node| node.has_had_pod())
    }

    fn settle(&mut self, id: &AttemptId, round: &mut Poll) {
        let Some(launch) = self.launcher.launches.get(id) else { return };
        let creatable = launch.attempt.is_some() && self.is_wanted(id);
        match &launch.phase {
            LaunchPhase::Find if self.requests.has_room_to_launch() => {
                let asked = self.requests.ask(
                    RequestKind::FindPod(id.clone(), launch.name.clone()),
                    round.now,
                    Vec::new,
                );
                round.wake_at(asked.again());
                if let (RequestState::Started, Some(launch)) = (asked, self.launcher.launches.get_mut(id)) {
                    launch.doubt.take_if(|until| *until <= round.now);
                }
            }
            // That write may end the attempt. Storing this wait changes the version which it needs.
            LaunchPhase::Confirm(_) if creatable && round.now < self.earlier_write_until => {
                round.wake_at(self.earlier_write_until);
                self.observe(id, Observation::waiting(Wait::Doubt));
            }
            LaunchPhase::Confirm(read) if self.store.has_read(*read) && creatable => {
                self.launcher.set(id, LaunchPhase::Queued)
            }
            LaunchPhase::Confirm(read) if !self.store.has_read(*read) => {}
            LaunchPhase::Confirm(_) if launch.attempt.is_none() && self.has_had_pod(id) => {
                self.end_podless(id, Cause::Disrupted(Disruption::Deleted).into(), true, round.now)
            }
            LaunchPhase::Confirm(_) | LaunchPhase::Queued | LaunchPhase::AwaitImage(_) if !creatable => {
                self.end_podless(id, Cause::Stopped.into(), false, round.now)
            }
            LaunchPhase::AwaitImage(image) if self.launcher.images.contains_key(image) => {
                self.launcher.set(id, LaunchPhase::Queued)
            }
            LaunchPhase::AwaitImage(image) => {
                match self.requests.resting_until(&RequestKind::LookUpImage(image.clone())) {
                    _ if self.requests.is_running(&RequestKind::LookUpImage(image.clone())) => {}
                    Some(until) if until > round.now => round.wake_at(until),
                    _ => self.launcher.set(id, LaunchPhase::Queued),
                }
            }
            LaunchPhase::Find | LaunchPhase::Confirm(_) | LaunchPhase::Queued | LaunchPhase::Creating => {}
        }
    }

    fn create(&mut self, id: &AttemptId, round: &mut Poll) {
        let Some(launch) =
            self.launcher.launches.get(id).filter(|launch| launch.phase == LaunchPhase::Queued)
        else {
            return;
        };
        let (Some(attempt), Some(workflow), true) =
            (&launch.attempt, self.store.workflow(), self.is_wanted(id))
        else {
            return self.settle(id, round);
        };
        let SharedState { config, delivery, own_image, channel, .. } = round.shared_state;
        let built = build_pinned(&self.launcher.images, |images| {
            pod::build(attempt, workflow, &PodEnvironment { config, delivery, own_image, channel, images })
        });
        match built {
            Ok(pod) => {
                self.requests.ask(RequestKind::CreatePod(id.clone()), round.now, || json_body(pod));
                self.launcher.set(id, LaunchPhase::Creating);
            }
            Err(BuildError::UnknownImage { image, access, .. }) => {
                round.wake_at(
                    self.requests
                        .ask(RequestKind::LookUpImage(image.clone()), round.now, || json_body(access))
                        .again(),
                );
                let put_off = self.launcher.put_off.get(&image).cloned();
                let wait = put_off.unwrap_or_else(|| Wait::Entrypoint { image: image.clone() }.into());
                self.observe(id, Observation::waiting(wait));
                self.launcher.set(id, LaunchPhase::AwaitImage(image));
            }
            Err(BuildError::Invalid(reason)) => {
                self.end_podless(id, Outcome::error(reason), false, round.now)
            }
        }
    }

    /// Ends an attempt that has no pod, once that is certain. Until then it is looked for again.
    fn end_podless(&mut self, id: &AttemptId, verdict: Outcome, ran: bool, now: Timestamp) {
        let Some(launch) = self.launcher.launches.get(id) else { return };
        let find = RequestKind::FindPod(id.clone(), launch.name.clone());
        if launch.doubt.is_some() {
            self.requests.rest(&find, now);
            self.launcher.set(id, LaunchPhase::Find);
            self.observe(id, Observation::waiting(Wait::Doubt));
            self.dirty = true; // so that this poll goes round again, and sets the time of the look
        } else {
            self.launcher.launches.remove(id);
            self.requests.refresh(&find);
            self.observe(id, Observation::ended(verdict, ran));
        }
    }

    /// Drops the observations that have served their purpose.
    pub(super) fn forget_podless(&mut self) {
        let Some(workflow) = self.store.workflow() else { return };
        self.observations.retain(|id, observation| observation.alive || workflow.awaits(id));
    }

    pub(super) fn pod_created(
        &mut self,
        id: &AttemptId,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        self.pods.touch_attempt(id);
        match result.and_then(parse_pod) {
            Ok(pod) => {
                self.launcher.throttle = None;
                self.see_pod(pod);
            }
            Err(RequestError::AlreadyExists) => self.launcher.set(id, LaunchPhase::Find),
            Err(RequestError::Refused(reason)) => self.end_podless(id, Outcome::error(reason), false, now),
            Err(failure @ RequestError::NotFound) => {
                self.end_podless(id, Outcome::error(format!("the namespace was {failure}")), false, now)
            }
            Err(failure @ RequestError::Unknown(_)) => {
                self.doubt_until = self.doubt_until.max(now + REQUEST_TIMEOUT);
                if let Some(launch) = self.launcher.launches.get_mut(id) {
                    launch.doubt = Some(self.doubt_until);
                }
                self.launcher.set(id, LaunchPhase::Find);
                self.throttle(id, &failure, now);
            }
            Err(failure @ (RequestError::Busy(_) | RequestError::Denied(..) | RequestError::Conflict)) => {
                // To the back, so that a pod too large for the quota does not hold up smaller ones.
                self.launcher.set(id, LaunchPhase::Queued);
                self.throttle(id, &failure, now);
            }
        }
    }

    fn throttle(&mut self, refused: &AttemptId, failure: &RequestError, now: Timestamp) {
        self.launcher.throttle.get_or_insert_default().lengthen(now);
        let shown = Observation::waiting(Wait::CreateRefused { trouble: failure.trouble() }.with(failure));
        // The others are not asked about one by one, so this is their reason too until they have their own.
        let silent = Observation::waiting(Wait::Uncreated);
        let waiting = self
            .launcher
            .launches
            .keys()
            .filter(|id| *id == refused || self.observations.get(id) == Some(&silent));
        for id in waiting.cloned().collect::<Vec<_>>() {
            self.observe(&id, shown.clone());
        }
    }

    pub(super) fn pod_found(
        &mut self,
        kind: &RequestKind,
        id: &AttemptId,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        let Some(launch) = self.launcher.launches.get(id).filter(|launch| launch.phase == LaunchPhase::Find)
        else {
            return;
        };
        let needs_name = launch.attempt.is_some() && self.is_wanted(id);
        let reason = match result.and_then(parse_pod).map(|pod| (self.attempt_of(&pod), pod)) {
            Ok((Some(attempt), pod)) if attempt == *id => return self.see_pod(pod),
            Ok((attempt, pod)) if needs_name => {
                // An earlier attempt of this same node has had its day. Anyone else's pod is theirs to remove.
                // One that has ended needs no word from its kubelet, which may be lost.
                let is_lingering = pod.is_terminal() && pod.metadata.deletion_grace_period_seconds != Some(0);
                if attempt.is_some_and(|attempt| attempt.node == id.node && attempt < *id)
                    && (!pod.is_deleted() || is_lingering)
                {
                    let grace = is_lingering.then_some(0);
                    let options =
                        json!({"preconditions": {"uid": pod.metadata.uid}, "gracePeriodSeconds": grace});
                    self.requests
                        .ask(RequestKind::Pod(PodRef::of(&pod), PodVerb::Delete), now, || json_body(options));
                }
                Wait::NameTaken
                    .worded(format!("waiting for an earlier pod named {} to go", pod.metadata.name))
            }
            Ok(_) | Err(RequestError::NotFound) => {
                let read = self.store.want_read();
                return self.launcher.set(id, LaunchPhase::Confirm(read));
            }
            Err(failure) => Wait::Search { trouble: failure.trouble() }.with(failure),
        };
        self.requests.rest(kind, now);
        self.observe(id, Observation::waiting(reason));
    }

    pub(super) fn image_looked_up(
        &mut self,
        kind: &RequestKind,
        image: &str,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        let parse =
            |found| serde_json::from_value(found).map_err(|error| RequestError::Refused(error.to_string()));
        self.launcher.put_off.remove(image);
        let failure = match result.and_then(parse) {
            Ok(found) => return drop(self.launcher.images.insert(image.to_owned(), found)),
            Err(failure) => failure,
        };
        let launches = self.launcher.launches.iter();
        let waiting = launches.filter(|(_, launch)| launch.phase == LaunchPhase::AwaitImage(image.into()));
        let waiting: Vec<_> = waiting.map(|(id, _)| id.clone()).collect();
        match failure {
            RequestError::Refused(reason) => {
                self.requests.refresh(kind);
                let message = format!(
                    "cannot look up the entrypoint of image {image}: {reason}. Give the container a `command`, \
                     or list the image under `images` in the controller's ConfigMap"
                );
                waiting
                    .iter()
                    .for_each(|id| self.end_podless(id, Outcome::error(message.clone()), false, now));
            }
            failure => {
                self.requests.rest(kind, now);
                let wait =
                    Wait::LookUpFailed { image: image.into(), trouble: failure.trouble() }.with(failure);
                waiting.iter().for_each(|id| self.observe(id, Observation::waiting(wait.clone())));
                self.launcher.put_off.insert(image.into(), wait);
            }
        }
    }
}

pub(super) fn parse_pod(object: Value) -> Result<Arc<Pod>, RequestError> {
    serde_json::from_value(object)
        .map_err(|error| RequestError::Unknown(format!("the reply is not a pod: {error}")))
}
