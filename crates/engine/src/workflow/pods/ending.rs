//! Decides what follows a pod's end: a replacement pod, or its node's outcome.

use podreeve_model::manifest::Template;
use podreeve_model::status::{Cause, Outcome, Phase};

use crate::workflow::interface::world::Ending;

/// How often a pod that was disrupted before it ran anything is replaced, with no retry used.
const MAX_REPLACEMENTS: u32 = 3;
/// The same for a resource template's pod, whether or not it ran: its replacement finds what it did.
/// It may watch a job for days, on nodes that come and go.
const MAX_RESOURCE_REPLACEMENTS: u32 = 20;

/// The message to show, if the pod is to be replaced. `phase` is its node's, which has had `replaced` replacements.
pub fn replacement(template: &Template, phase: Phase, ending: &Ending, replaced: u32) -> Option<String> {
    let never_ran = !ending.ran && phase == Phase::Pending;
    let (allowed, which) = match template.resource {
        Some(_) => (MAX_RESOURCE_REPLACEMENTS, "its pod"),
        None => (if never_ran { MAX_REPLACEMENTS } else { 0 }, "a pod that never ran"),
    };
    (ending.outcome.cause.is_disruption() && replaced < allowed)
        .then(|| format!("replacing {which}: {}", ending.outcome.message))
}

/// `stop` is the outcome that the engine stopped the pod with, if it did. `missing` says why the pod's outputs
/// are incomplete, if they are.
pub fn outcome(ending: &Ending, is_daemon: bool, stop: Option<Outcome>, missing: Option<String>) -> Outcome {
    match (&ending.outcome.cause, stop, missing) {
        (_, Some(stop), _) if is_daemon => stop,
        (Cause::Completed, _, _) if is_daemon => {
            Outcome::failed("the daemon exited, with code 0, though it was not asked to")
        }
        (Cause::Completed, _, None) => Outcome::SUCCESS,
        (Cause::Completed, _, Some(missing)) => Outcome::error(missing),
        (Cause::Stopped | Cause::Deadline | Cause::Disrupted(..), Some(stop), _) => stop,
        _ => ending.outcome.clone(),
    }
}
