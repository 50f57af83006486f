//! Reads whether the user has stopped or suspended the workflow, or its deadline has passed.
//!
//! Clients edit these fields while the workflow runs, so they come from the object and not from the stored spec.

use jiff::SignedDuration;
use podreeve_model::manifest::{Shutdown, WorkflowSpec};
use podreeve_model::status::{Outcome, StatedWait, StopReason, Wait, Workflow};

use crate::workflow::call::Control;
use crate::workflow::interface::clock::{Clock, after};

/// What the entrypoint and the workflow's hooks may do. `queued` is why the driver holds the workflow, if it does.
pub fn root_control(
    workflow: &Workflow,
    spec: &WorkflowSpec,
    queued: Option<&StatedWait>,
    clock: &mut Clock,
) -> Control {
    let own = workflow.spec.clone().unwrap_or_default();
    let seconds = own.active_deadline_seconds.or(spec.active_deadline_seconds);
    let deadline =
        seconds.map(|seconds| after(workflow.status.started_at, SignedDuration::from_secs(seconds)));
    let stop_reason = match shutdown(workflow) {
        Shutdown::Terminate => Some(StopReason::Terminate),
        Shutdown::Stop => Some(StopReason::Stop),
        Shutdown::None => deadline.filter(|deadline| clock.has_come(*deadline)).map(|_| StopReason::Deadline),
    };
    let hold = (own.suspend == Some(true) && stop_reason.is_none()).then(|| Wait::WorkflowSuspended.into());
    let hold = hold.or(queued.filter(|_| stop_reason.is_none()).cloned());
    Control { stop_reason, hold, deadline, ..Control::default() }
}

pub fn shutdown(workflow: &Workflow) -> Shutdown {
    workflow.spec.as_ref().map_or(Shutdown::None, |spec| spec.shutdown)
}

/// The outcome of a workflow that the user has stopped or terminated.
pub fn stopped(workflow: &Workflow) -> Outcome {
    Outcome::failed(format!("Stopped with strategy '{:?}'", shutdown(workflow)))
}
