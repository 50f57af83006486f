//! From a stored attempt to its one pod, or to the certainty that it has none.

mod create;
mod entrypoints;
mod find;
mod pin_images;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, Cause, Disruption, Outcome, StatedWait, Wait, names};

pub use self::pin_images::{ARCHITECTURES, ResolvedImage};
use super::RequestKind;
use super::context::{Context, Poll};
use super::requests::{Backoff, RequestState};
use crate::workflow::{Attempt, Observation};

#[derive(Default)]
pub(super) struct Launcher {
    launches: BTreeMap<AttemptId, Launch>,
    /// The launches that are `Queued`, in the order in which to create their pods.
    queue: VecDeque<AttemptId>,
    /// The launches that may wait for something other than their turn or their create.
    waiting: BTreeSet<AttemptId>,
    /// Set when the API server puts a create off, which holds for all of the workflow's pods alike. Until a
    /// create succeeds, they are tried one at a time.
    backoff: Option<Backoff>,
    images: BTreeMap<String, ResolvedImage>,
    /// The images whose last look-up failed for a reason that may pass.
    image_waits: BTreeMap<String, StatedWait>,
    /// The images whose last look-up failed for good.
    refused_images: BTreeSet<String>,
}

struct Launch {
    /// `None` if the pod is only to be found.
    attempt: Option<Box<Attempt>>,
    pod_name: String,
    phase: LaunchPhase,
    /// A create with no known result may give it a pod until then. Only a search that begins later clears this.
    doubt: Option<Timestamp>,
    /// If a released warm pod has its name, the number of the workflow read that will tell whether it has run there.
    checked_by: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
enum LaunchPhase {
    /// It may have a pod, and a live read is to tell.
    Find,
    /// It had no pod. The read of the workflow with this number is to tell whether it is still wanted.
    Confirm(u64),
    /// It certainly has no pod.
    Queued,
    AwaitImage(String),
    Creating,
}

impl LaunchPhase {
    fn is_waiting(&self) -> bool {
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

    /// With `is_new`, our own write has just stored the attempt, so it has no pod.
    pub fn add(&mut self, context: &mut Context, attempt: Attempt, is_new: bool) {
        let (id, pod_name) = (attempt.id.clone(), attempt.pod_name.clone());
        // An earlier pod may still have the name, and a create that fails is charged to the quota.
        let name_is_free = is_new && id.epoch == 0 && id.replacement == 0;
        let phase = if name_is_free { LaunchPhase::Queued } else { LaunchPhase::Find };
        let doubt = Some(context.doubt_until).filter(|_| !is_new);
        self.insert(
            context,
            &id,
            Launch { attempt: Some(attempt.into()), pod_name, phase, doubt, checked_by: None },
        );
    }

    /// For an attempt that is not to start: finds its pod, or observes that it has none.
    pub fn add_search(&mut self, context: &mut Context, id: &AttemptId) {
        let node = context.workflow().and_then(|workflow| workflow.status.nodes.get(&id.node));
        if let Some(pod_name) = node.map(|node| names::pod_name(&context.workflow_ref.name, node)) {
            let doubt = Some(context.doubt_until);
            self.insert(
                context,
                id,
                Launch { attempt: None, pod_name, phase: LaunchPhase::Find, doubt, checked_by: None },
            );
        }
    }

    pub fn pod_exists(&mut self, id: &AttemptId) {
        self.launches.remove(id);
    }

    /// A pod that ends may free the quota that the next one needs, so the backoff starts over.
    pub fn pod_has_ended(&mut self, now: Timestamp) {
        if let Some(backoff) = &mut self.backoff {
            *backoff = Backoff::default();
            backoff.lengthen(now);
        }
    }

    /// Takes each launch as far as it can go now.
    pub fn launch(&mut self, context: &mut Context, poll: &mut Poll) {
        self.due(context).iter().for_each(|id| self.advance(context, id, poll));
        if let Some(unreadable) = context.store.holds().err().cloned() {
            let queued = self.queue.iter().filter(|id| self.is_in(id, &LaunchPhase::Queued));
            return queued.for_each(|id| context.observe_wait(id, unreadable.clone()));
        }
        let is_create = |kind: &RequestKind| matches!(kind, RequestKind::CreatePod(_));
        while !self.queue.is_empty()
            && !context.store.undecided
            && (self.backoff.is_none() || context.requests.count_running(is_create) == 0)
            && context.requests.has_room_to_launch()
        {
            if let Some(backoff) = self.backoff.filter(|backoff| backoff.until > poll.now) {
                return poll.wake_at(backoff.until);
            }
            if let Some(id) = self.queue.pop_front() {
                self.create(context, &id, poll);
            }
        }
    }

    fn insert(&mut self, context: &mut Context, id: &AttemptId, launch: Launch) {
        if !context.observations.contains_key(id) {
            context.observations.insert(id.clone(), Observation::waiting(Wait::Uncreated));
            let phase = launch.phase.clone();
            self.launches.insert(id.clone(), launch);
            self.set_phase(id, phase);
        }
    }

    fn is_in(&self, id: &AttemptId, phase: &LaunchPhase) -> bool {
        self.launches.get(id).is_some_and(|launch| launch.phase == *phase)
    }

    fn set_phase(&mut self, id: &AttemptId, phase: LaunchPhase) {
        if let Some(launch) = self.launches.get_mut(id) {
            self.queue.extend((phase == LaunchPhase::Queued).then(|| id.clone()));
            self.waiting.extend(phase.is_waiting().then(|| id.clone()));
            launch.phase = phase;
        }
    }

    /// The launches that may be able to advance. This runs on every event, so it must not visit a long queue.
    fn due(&mut self, context: &Context) -> BTreeSet<AttemptId> {
        self.waiting.retain(|id| self.launches.get(id).is_some_and(|launch| launch.phase.is_waiting()));
        let mut due = self.waiting.clone();
        let is_queued = |id: &&AttemptId| self.is_in(id, &LaunchPhase::Queued);
        if context.workflow().is_none_or(|workflow| workflow.state.aborted.is_some()) {
            due.extend(self.launches.keys().filter(is_queued).cloned());
        } else if !self.queue.is_empty() {
            due.extend(context.stops.iter().filter(is_queued).cloned());
        }
        due
    }

    fn advance(&mut self, context: &mut Context, id: &AttemptId, poll: &mut Poll) {
        let Some(launch) = self.launches.get_mut(id) else { return };
        let (may_create, now) = (launch.attempt.is_some() && context.wants(id), poll.now);
        let node = context.workflow().and_then(|workflow| workflow.status.nodes.get(&id.node));
        let has_had_pod = node.is_some_and(|node| node.has_had_pod());
        match &launch.phase {
            LaunchPhase::Find if context.requests.has_room_to_launch() => {
                let state = context.requests.send(launch.find_request(id), now, Vec::new);
                poll.wake_at(state.retry_at());
                launch.doubt.take_if(|until| state == RequestState::Started && *until <= now);
            }
            // An earlier leader's write may yet end the attempt. Storing this wait changes the resource version,
            // which makes that write fail.
            LaunchPhase::Confirm(_) if may_create && now < context.earlier_write_until => {
                poll.wake_at(context.earlier_write_until);
                context.observe_wait(id, Wait::Doubt);
            }
            LaunchPhase::Confirm(read) if !context.store.has_read(*read) => {}
            LaunchPhase::Confirm(_) if may_create => self.set_phase(id, LaunchPhase::Queued),
            LaunchPhase::Confirm(_) if launch.attempt.is_none() && has_had_pod => {
                self.end_without_pod(context, id, Cause::Disrupted(Disruption::Deleted).into(), true, now)
            }
            LaunchPhase::Confirm(_) | LaunchPhase::Queued | LaunchPhase::AwaitImage(_) if !may_create => {
                self.end_without_pod(context, id, Cause::Stopped.into(), false, now)
            }
            LaunchPhase::AwaitImage(image) => {
                let look_up = RequestKind::LookUpImage(image.clone());
                match context.requests.backoff_until(&look_up) {
                    _ if self.images.contains_key(image) => self.set_phase(id, LaunchPhase::Queued),
                    _ if context.requests.is_running(&look_up) => {}
                    Some(until) if until > now => poll.wake_at(until),
                    _ => self.set_phase(id, LaunchPhase::Queued),
                }
            }
            LaunchPhase::Find | LaunchPhase::Confirm(_) | LaunchPhase::Queued | LaunchPhase::Creating => {}
        }
    }

    /// Ends an attempt that has no pod, once that is certain. Until then its pod is looked for again.
    fn end_without_pod(
        &mut self,
        context: &mut Context,
        id: &AttemptId,
        outcome: Outcome,
        ran: bool,
        now: Timestamp,
    ) {
        let Some(launch) = self.launches.get(id) else { return };
        if launch.doubt.is_some() {
            context.requests.back_off(&launch.find_request(id), now);
            self.set_phase(id, LaunchPhase::Find);
            context.observe_wait(id, Wait::Doubt);
            context.dirty = true; // so that this poll goes round again, and sets the time of the next search
        } else {
            context.requests.reset(&launch.find_request(id));
            self.launches.remove(id);
            context.observe(id, Observation::ended(outcome, ran));
        }
    }
}

impl Launch {
    fn find_request(&self, id: &AttemptId) -> RequestKind {
        RequestKind::FindPod(id.clone(), self.pod_name.clone())
    }
}
