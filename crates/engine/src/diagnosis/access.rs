//! Waits for the controller's own access to the cluster: its rights, admission policies and webhooks.

use podreeve_model::status::{AccessProblem, Reason};

use super::{Event, Finding, Topic};

const UNTIL: &str = "the request succeeds. It is made again every few seconds, and uses no retry";

/// Completes the finding for a request that has failed with this problem and this error message.
pub(super) fn failed_request(finding: Finding, problem: AccessProblem, error_message: &str) -> Finding {
    let advice = match problem {
        AccessProblem::Rights => "give the controller's service account the right that is named above",
        AccessProblem::Policy => {
            "change the policy or the webhook that is named above, or what it objects to"
        }
        AccessProblem::Quota | AccessProblem::Webhook | AccessProblem::Unavailable => {
            "see to the webhook or the limit that is named above"
        }
    };
    finding.detail(error_message.to_owned()).until(UNTIL).advise(advice.to_owned())
}

/// Completes the finding for a refused write, which is known only from the controller's Event.
pub(super) fn refused_write(finding: Finding, event: &Event) -> Finding {
    let advice = "let the controller's service account past the policy, quota or webhook that is named above, \
                  or give it the right that it lacks";
    finding.detail(event.message.clone()).since(Some(event.first)).until(UNTIL).advise(advice.to_owned())
}

pub(super) fn finding(what: &str, event: &Event) -> Finding {
    refused_write(Finding::new(Topic::Wait(Reason::Access), what), event)
}
