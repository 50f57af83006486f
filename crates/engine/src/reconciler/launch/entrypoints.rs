//! Asks a registry what an image runs, for a container that has no `command`.

use jiff::Timestamp;
use podreeve_model::status::{AttemptId, Outcome, StatedWait, Wait};
use serde_json::Value;

use super::{LaunchPhase, Launcher};
use crate::reconciler::context::{Context, Poll};
use crate::reconciler::{RequestError, RequestKind};

impl Launcher {
    pub(super) fn look_up_image(
        &mut self,
        context: &mut Context,
        id: &AttemptId,
        image: String,
        access: &Value,
        poll: &mut Poll,
    ) {
        let wait = self.ask_registry(context, &image, access, poll);
        context.observe_wait(id, wait);
        self.set_phase(id, LaunchPhase::AwaitImage(image));
    }

    /// Returns what a step that needs the image waits for meanwhile.
    pub fn ask_registry(
        &self,
        context: &mut Context,
        image: &str,
        access: &Value,
        poll: &mut Poll,
    ) -> StatedWait {
        poll.wake_at(context.requests.send_json(RequestKind::LookUpImage(image.into()), poll.now, access));
        self.image_waits
            .get(image)
            .cloned()
            .unwrap_or_else(|| Wait::Entrypoint { image: image.into() }.into())
    }

    pub fn is_refused(&self, image: &str) -> bool {
        self.refused_images.contains(image)
    }

    pub fn image_looked_up(
        &mut self,
        context: &mut Context,
        image: &str,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        let parse =
            |found| serde_json::from_value(found).map_err(|error| RequestError::Refused(error.to_string()));
        self.image_waits.remove(image);
        let failure = match result.and_then(parse) {
            Ok(found) => return drop(self.images.insert(image.to_owned(), found)),
            Err(failure) => failure,
        };
        let (kind, phase) = (RequestKind::LookUpImage(image.into()), LaunchPhase::AwaitImage(image.into()));
        let waiting = self.launches.iter().filter(|(_, launch)| launch.phase == phase);
        let waiting: Vec<_> = waiting.map(|(id, _)| id.clone()).collect();
        if let RequestError::Refused(reason) = failure {
            context.requests.reset(&kind);
            self.refused_images.insert(image.into());
            let outcome = Outcome::error(format!(
                "cannot look up the entrypoint of image {image}: {reason}. Give the container a `command`, \
                 or list the image under `images` in the controller's ConfigMap"
            ));
            waiting.iter().for_each(|id| self.end_without_pod(context, id, outcome.clone(), false, now));
        } else {
            context.requests.back_off(&kind, now);
            let wait = Wait::LookUpFailed { image: image.into(), problem: failure.problem() }.with(failure);
            waiting.iter().for_each(|id| context.observe_wait(id, wait.clone()));
            self.image_waits.insert(image.into(), wait);
        }
    }
}
