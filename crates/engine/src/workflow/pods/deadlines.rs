//! Works out a pod's deadlines from `timeout`, `pendingTimeout`, `activeDeadlineSeconds` and `maxDuration`.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::Template;
use podreeve_model::status::{AttemptId, Cause, Node, Outcome, PENDING_TIMEOUT, Phase, TIMEOUT};

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::after;
use crate::workflow::interface::world::{Observation, State};
use crate::workflow::variables::Renderer;

pub struct PodDeadline {
    pub at: Timestamp,
    /// How the node ends if the deadline passes.
    pub outcome: Outcome,
    pub applies_while_running: bool,
}

/// `retry_deadline` is the end of the `maxDuration` of the Retry node that holds `node`.
pub fn deadlines(
    node: &Node,
    attempt: &AttemptId,
    observation: Option<&Observation>,
    template: &Template,
    retry_deadline: Option<Timestamp>,
    renderer: &Renderer,
) -> Result<Vec<PodDeadline>, WaitOrError> {
    // A pod that was stopped for pending too long counts as unstarted, so that its deadline still gives the outcome.
    let unstarted = |seen: &Observation| match &seen.state {
        State::Waiting(_) => true,
        State::Running { .. } => false,
        State::Ended(ending) => !ending.ran || ending.exit_code.is_none(),
    };
    // A resource template's pod may be replaced long after the step's start.
    let resumed = template.resource.is_some() && attempt.replacement > 0;
    let pending = node.phase == Phase::Pending && observation.is_none_or(unstarted) && !resumed;
    let deadline = |at, message: &str| PodDeadline {
        at,
        outcome: Outcome::timed_out(message),
        applies_while_running: true,
    };
    let too_long = Cause::Deadline.to_string();

    let timeout = renderer.duration("timeout", Some(&template.timeout))?;
    let timeout =
        timeout.map(|time| deadline(after(node.started_at, time), if pending { TIMEOUT } else { &too_long }));
    let waited = renderer.duration("pendingTimeout", Some(&template.pending_timeout))?.filter(|_| pending);
    let waited = waited.map(|time| PodDeadline {
        applies_while_running: false,
        ..deadline(after(node.started_at, time), PENDING_TIMEOUT)
    });
    let admitted = observation.and_then(|observation| observation.admitted_at);
    let active = active_deadline(template, renderer)?.filter(|_| admitted.is_some());
    let active = active.map(|time| deadline(after(admitted, time), &too_long));
    let retried = retry_deadline.map(|at| deadline(at, &too_long));
    Ok([timeout, waited, active, retried].into_iter().flatten().collect())
}

pub fn active_deadline(
    template: &Template,
    renderer: &Renderer,
) -> Result<Option<SignedDuration>, WaitOrError> {
    let seconds =
        renderer.number::<i64>("activeDeadlineSeconds", template.active_deadline_seconds.as_deref())?;
    Ok(seconds.filter(|seconds| *seconds > 0).map(SignedDuration::from_secs))
}
