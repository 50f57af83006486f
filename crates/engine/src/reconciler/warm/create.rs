//! Builds and creates warm pods, and acts on the API server's answers.

use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::manifest::Fallback;
use podreeve_model::status::{AttemptId, StatedWait};
use serde_json::Value;

use super::{Parts, WarmPods};
use crate::pod::{BuildError, Pod, Reuse, SplitPod, Starts};
use crate::reconciler::context::Context;
use crate::reconciler::store::Store;
use crate::reconciler::{RequestError, RequestKind, parse_pod};
use crate::workflow::{ASSUMED_VALUE, Attempt, Observation};

pub(super) enum Creation {
    Ahead(AttemptId),
    Reused(Reuse),
}

/// Why an attempt cannot be given a warm pod now.
pub(super) enum Unprepared {
    Wait(StatedWait),
    Fallback(Fallback),
}

impl Parts<'_, '_> {
    pub(super) fn split(&mut self, attempt: &Attempt) -> Result<SplitPod, Unprepared> {
        match self.launcher.build(self.context, attempt, self.poll) {
            Ok(pod) => SplitPod::of(pod, attempt).map_err(Unprepared::Fallback),
            Err(BuildError::UnknownImage { image, .. }) if image.contains(ASSUMED_VALUE) => {
                Err(Unprepared::Fallback(Fallback::DependsOnStep))
            }
            Err(BuildError::UnknownImage { image, access, .. }) => {
                Err(match self.launcher.is_refused(&image) {
                    true => Unprepared::Fallback(Fallback::Lost),
                    false => {
                        Unprepared::Wait(self.launcher.ask_registry(self.context, &image, &access, self.poll))
                    }
                })
            }
            // The launcher ends the attempt, with the reason.
            Err(BuildError::Invalid(_)) => Err(Unprepared::Fallback(Fallback::Lost)),
        }
    }

    pub(super) fn create(&mut self, attempt: &Attempt, split: SplitPod, name: &str) -> AttemptId {
        let id = AttemptId { node: name.into(), epoch: u32::MAX, replacement: 0 };
        let pod = split.into_pod(attempt, name);
        // The workflow must not complete before the answer shows whether there is a pod to end.
        let unanswered = Observation { alive: true, is_warm_pod: true, ..Observation::default() };
        self.context.observations.insert(id.clone(), unanswered);
        self.context.requests.send_json(RequestKind::CreatePod(id.clone()), self.poll.now, &pod);
        id
    }
}

impl WarmPods {
    /// The starts of an attempt that is still to be started.
    pub(super) fn prepare(&mut self, parts: &mut Parts, id: &AttemptId) -> Result<&Starts, Unprepared> {
        let launch = self.launches.get_mut(id).ok_or(Unprepared::Fallback(Fallback::Lost))?;
        match (&mut launch.starts, &launch.attempt) {
            (Some(starts), _) => Ok(starts),
            (starts, Some(attempt)) => Ok(starts.insert(parts.split(attempt)?.starts.into())),
            (None, None) => Err(Unprepared::Fallback(Fallback::Lost)),
        }
    }

    /// Whether a pod that was made ahead may still have the name that the attempt's own pod needs.
    pub fn has_name_of(&self, attempt: &AttemptId) -> bool {
        self.named.contains(attempt)
    }

    /// A late event can start a reconciler for a workflow that has completed since, and that must get no pod.
    pub(super) fn is_up_to_date(&mut self, store: &mut Store) -> bool {
        self.is_current || {
            let read = *self.first_read.get_or_insert_with(|| store.want_read());
            store.has_read(read)
        }
    }

    pub fn is_creating(&self, request: &AttemptId) -> bool {
        self.creations.contains_key(request)
    }

    pub(super) fn is_being_made_for(&self, attempt: &AttemptId) -> bool {
        self.foresight.answered.contains(attempt)
            || self
                .creations
                .values()
                .any(|creation| matches!(creation, Creation::Ahead(id) if id == attempt))
    }

    /// Returns the pod, if it was created. One that a create with no known result has made shows in the watch.
    pub fn created(
        &mut self,
        context: &mut Context,
        request: &AttemptId,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) -> Option<Arc<Pod>> {
        context.dirty |= context.observations.remove(request).is_some();
        let result = result.and_then(parse_pod);
        match self.creations.remove(request)? {
            Creation::Ahead(id) => self.made_ahead(id, result.as_ref().err(), now),
            Creation::Reused(reuse) => self.pools.get_mut(&reuse)?.created(result.as_ref().err(), now),
        }
        result.ok()
    }
}
