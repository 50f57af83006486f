//! Builds and creates an attempt's pod, and acts on the API server's answer.

use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, Outcome, Wait};
use serde_json::Value;

use super::pin_images::build_pinned;
use super::{LaunchPhase, Launcher};
use crate::pod::{self, BuildError, Pod, PodEnvironment};
use crate::reconciler::context::{Context, Poll};
use crate::reconciler::{RequestError, RequestKind, SharedState, parse_pod};
use crate::workflow::{Attempt, Observation};

impl Launcher {
    pub(super) fn create(&mut self, context: &mut Context, id: &AttemptId, poll: &mut Poll) {
        let Some(launch) = self.launches.get(id).filter(|launch| launch.phase == LaunchPhase::Queued) else {
            return;
        };
        let Some(attempt) = launch.attempt.as_ref().filter(|_| context.wants(id)) else {
            return self.advance(context, id, poll);
        };
        match self.build(context, attempt, poll) {
            Ok(pod) => {
                context.requests.send_json(RequestKind::CreatePod(id.clone()), poll.now, &pod);
                self.set_phase(id, LaunchPhase::Creating);
            }
            Err(BuildError::UnknownImage { image, access, .. }) => {
                self.look_up_image(context, id, image, &access, poll)
            }
            Err(BuildError::Invalid(reason)) => {
                self.end_without_pod(context, id, Outcome::error(reason), false, poll.now)
            }
        }
    }

    pub fn build(&self, context: &Context, attempt: &Attempt, poll: &Poll) -> Result<Value, BuildError> {
        let workflow =
            context.workflow().ok_or_else(|| BuildError::Invalid("the workflow has gone".into()))?;
        let SharedState { config, delivery, own_image, channel, .. } = poll.shared_state;
        build_pinned(&self.images, |images| {
            pod::build(attempt, workflow, &PodEnvironment { config, delivery, own_image, channel, images })
        })
    }

    /// Returns the pod, if it was created.
    pub fn created(
        &mut self,
        context: &mut Context,
        id: &AttemptId,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) -> Option<Arc<Pod>> {
        match result.and_then(parse_pod) {
            Ok(pod) => {
                self.backoff = None;
                return Some(pod);
            }
            Err(RequestError::AlreadyExists) => self.set_phase(id, LaunchPhase::Find),
            Err(RequestError::Refused(reason)) => {
                self.end_without_pod(context, id, Outcome::error(reason), false, now)
            }
            Err(failure @ RequestError::NotFound) => self.end_without_pod(
                context,
                id,
                Outcome::error(format!("the namespace was {failure}")),
                false,
                now,
            ),
            Err(failure @ RequestError::Unknown(_)) => {
                context.doubt_creates(now);
                if let Some(launch) = self.launches.get_mut(id) {
                    launch.doubt = Some(context.doubt_until);
                }
                self.set_phase(id, LaunchPhase::Find);
                self.back_off(context, id, &failure, now);
            }
            Err(failure @ (RequestError::Busy(_) | RequestError::Denied(..) | RequestError::Conflict)) => {
                // To the back of the queue, so that a pod too large for the quota does not hold up smaller ones.
                self.set_phase(id, LaunchPhase::Queued);
                self.back_off(context, id, &failure, now);
            }
        }
        None
    }

    fn back_off(
        &mut self,
        context: &mut Context,
        refused: &AttemptId,
        failure: &RequestError,
        now: Timestamp,
    ) {
        self.backoff.get_or_insert_default().lengthen(now);
        let wait = Wait::CreateRefused { problem: failure.problem() }.with(failure);
        // The other pods are not tried meanwhile, so this is their reason too until they have their own.
        let unexplained = Observation::waiting(Wait::Uncreated);
        for id in self.launches.keys() {
            if id == refused || context.observations.get(id) == Some(&unexplained) {
                context.observe_wait(id, wait.clone());
            }
        }
    }
}
