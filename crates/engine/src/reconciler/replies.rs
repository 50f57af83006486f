//! Routes the answer to each request to the part that has made it.

use jiff::Timestamp;
use podreeve_model::status::AccessProblem;
use serde_json::Value;

use super::context::Context;
use super::{PodVerb, Reconciler, RequestError, RequestKind, parse_pod};

impl Reconciler {
    pub(super) fn handle_reply(
        &mut self,
        kind: &RequestKind,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        let context = &mut self.context;
        context.requests.done(kind, &result);
        match kind {
            RequestKind::ReadWorkflow => self.workflow_read(result, now),
            RequestKind::SaveWorkflow => {
                if let Some((plan, before)) = self.writer.saved(context, result, now) {
                    self.warm.saved();
                    self.apply(plan, before.as_deref());
                    let Context { store, observations, .. } = &mut self.context;
                    // An attempt that never had a pod is observed only until its end is stored.
                    observations
                        .retain(|id, seen| seen.alive || store.workflow().is_some_and(|it| it.awaits(id)));
                    self.pods.enqueue_all();
                }
            }
            RequestKind::CreatePod(request) if self.warm.is_creating(request) => {
                let pod = self.warm.created(context, request, result, now);
                self.track_pod(pod);
            }
            RequestKind::CreatePod(attempt) => {
                if matches!(result, Err(RequestError::Denied(AccessProblem::Quota, _))) {
                    self.is_over_quota = true;
                    self.warm.give_way(now);
                }
                self.pods.enqueue_attempt(attempt);
                let pod = self.launcher.created(context, attempt, result, now);
                self.track_pod(pod);
            }
            RequestKind::FindPod(attempt, _) => {
                let pod = self.launcher.found(context, attempt, result, now);
                self.track_pod(pod);
            }
            RequestKind::LookUpImage(image) => self.launcher.image_looked_up(context, image, result, now),
            RequestKind::FindBaseline(_) => {
                self.writer.baseline = result.ok().and_then(|found| serde_json::from_value(found).ok());
                context.dirty |= self.writer.baseline.is_some();
            }
            RequestKind::Pod(pod, PodVerb::Read) if self.pods.get(&pod.uid).is_none() => {
                match result.and_then(parse_pod) {
                    Ok(found) if found.metadata.uid == pod.uid => self.track_pod(Some(found)),
                    Ok(_) | Err(RequestError::NotFound) => self.warm.pod_is_gone(&pod.uid),
                    Err(_) => context.requests.back_off(kind, now),
                }
            }
            RequestKind::Pod(pod, verb) => {
                let pod = self.pods.replied(&mut context.requests, pod, *verb, result, now);
                self.track_pod(pod);
            }
            RequestKind::Object(request) => self.objects.replied(context, request, result, now),
        }
    }

    fn workflow_read(&mut self, result: Result<Value, RequestError>, now: Timestamp) {
        let context = &mut self.context;
        let object = match result {
            Ok(object) => Some(object).filter(|it| it["metadata"]["uid"] == *context.workflow_ref.uid),
            Err(RequestError::NotFound) => None,
            Err(failure) => {
                tracing::warn!(%failure, "cannot read the workflow yet");
                return context.requests.back_off(&RequestKind::ReadWorkflow, now);
            }
        };
        if object.is_none() && context.store.is_unknown() {
            context.doubt_creates(now);
        }
        context.store.finish_read(object);
        context.requests.reset(&RequestKind::ReadWorkflow);
        self.pods.enqueue_all();
    }
}
