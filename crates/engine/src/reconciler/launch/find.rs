//! Acts on a live read of the pod that has an attempt's name.

use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, Wait};
use serde_json::{Value, json};

use super::{LaunchPhase, Launcher};
use crate::pod::Pod;
use crate::reconciler::context::Context;
use crate::reconciler::{RequestError, parse_pod};

impl Launcher {
    /// Returns the pod, if it is this attempt's own, or was made ahead for it and has been given up.
    pub fn found(
        &mut self,
        context: &mut Context,
        id: &AttemptId,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) -> Option<Arc<Pod>> {
        let launch = self.launches.get_mut(id).filter(|launch| launch.phase == LaunchPhase::Find)?;
        let needs_name = launch.attempt.is_some() && context.wants(id);
        let is_warm = |pod: &Pod| pod.attempt_info().is_some_and(|info| !info.warm.is_empty());
        let mut given_up = None;
        let wait = match result.and_then(parse_pod).map(|pod| (attempt_of(&pod, context), pod)) {
            Ok((Some(attempt), pod)) if attempt == *id && !is_warm(&pod) => return Some(pod),
            Ok((attempt, pod)) if needs_name => {
                given_up = Some(pod.clone()).filter(|_| attempt.as_ref() == Some(id));
                // Only the pod of an earlier attempt of the same node is ours to delete, or one that has been released.
                let is_released =
                    given_up.is_some() && pod.is_terminal() && pod.metadata.finalizers.is_empty();
                // Our copy of the workflow could be older than that release, and the pod could have the attempt's log.
                let is_unused = is_released && {
                    let read = *launch.checked_by.get_or_insert_with(|| context.store.want_read());
                    context.store.has_read(read)
                };
                if is_unused || attempt.is_some_and(|attempt| attempt.node == id.node && attempt < *id) {
                    free_name(context, &pod, now);
                }
                Wait::NameTaken
                    .with_message(format!("waiting for an earlier pod named {} to go", pod.metadata.name))
            }
            Ok(_) | Err(RequestError::NotFound) => {
                self.set_phase(id, LaunchPhase::Confirm(context.store.want_read()));
                return None;
            }
            Err(failure) => Wait::Search { problem: failure.problem() }.with(failure),
        };
        context.requests.back_off(&launch.find_request(id), now);
        context.observe_wait(id, wait);
        given_up
    }
}

/// The attempt that a pod runs, if the pod is this workflow's.
fn attempt_of(pod: &Pod, context: &Context) -> Option<AttemptId> {
    pod.attempt_info()
        .filter(|info| info.workflow_uid == context.workflow_ref.uid)
        .map(|info| pod.attempt(&info))
}

/// A pod that has ended is deleted with no grace period, since its kubelet may be lost and would never confirm.
fn free_name(context: &mut Context, pod: &Pod, now: Timestamp) {
    let is_lingering = pod.is_terminal() && pod.metadata.deletion_grace_period_seconds != Some(0);
    if !pod.is_deleted() || is_lingering {
        context.requests.delete_pod(pod, json!({"gracePeriodSeconds": is_lingering.then_some(0)}), now);
    }
}
