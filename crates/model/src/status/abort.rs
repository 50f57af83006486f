//! Aborts a workflow that the engine cannot end, or whose next status cannot be stored.

use jiff::Timestamp;

use super::{EncodeError, Outcome, StateAnnotation, Status, Wait, Workflow, abridged, names};
use crate::config::Persistence;

impl Workflow {
    /// The next state of a workflow that is being aborted, and its encoding if it has changed. Ending every
    /// node makes the controller stop their pods. The workflow completes as an Error once no container may be
    /// running.
    pub fn aborted(
        &self,
        reason: &str,
        has_containers: bool,
        persistence: &Persistence,
        now: Timestamp,
    ) -> Result<(Workflow, Option<Vec<u8>>), EncodeError> {
        let mut next = self.clone();
        let reason = next.state.aborted.get_or_insert_with(|| abridged(reason.into())).clone();
        for node in next.status.nodes.values_mut().filter(|node| !node.phase.is_finished()) {
            node.end(Outcome::error("the workflow has ended"), now);
        }
        let conclude = |next: &mut Workflow| match has_containers {
            true => next.status.set_wait(Some(Wait::Stopping.with(&reason))),
            false => {
                complete(next, &reason, now);
                if !self.status.is_finished() {
                    next.mark_for_archiving(persistence);
                }
            }
        };
        conclude(&mut next);
        if next == *self {
            return Ok((next, None));
        }
        if let Ok(body) = next.encode() {
            return Ok((next, Some(body)));
        }
        // The status is too large, so drop the nodes in order to store the outcome. What remains must fit,
        // since the API server has accepted it before.
        next.status =
            Status { phase: self.status.phase, started_at: self.status.started_at, ..Status::default() };
        next.state = StateAnnotation {
            checkpoints: self.state.checkpoints.clone(),
            epoch: self.state.epoch,
            aborted: Some(reason.clone()),
            ..StateAnnotation::default()
        };
        conclude(&mut next);
        let body = serde_json::to_vec(&next.to_json()?)?;
        Ok((next, Some(body)))
    }
}

fn complete(workflow: &mut Workflow, reason: &str, now: Timestamp) {
    let outcome = Outcome::error(reason);
    workflow.metadata.labels.insert(names::PHASE.into(), outcome.phase.to_string());
    workflow.metadata.labels.insert(names::COMPLETED.into(), true.to_string());
    workflow.status.end(outcome, now);
    workflow.status.started_at = workflow.status.started_at.or(workflow.status.finished_at);
    workflow.status.set_condition("Completed", String::new());
    workflow.state.complete();
    workflow.mark_expiry();
}
