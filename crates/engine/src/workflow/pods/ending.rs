//! Decides what follows a pod's end: a replacement pod, or its node's outcome.

use podreeve_model::manifest::{Template, memory_quantity};
use podreeve_model::status::{Cause, Memory, Outcome, Phase};

use crate::workflow::call::RetryContext;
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

/// What a step with this `memory-ceiling` had when it was killed for memory, and what follows. The second value
/// says whether that is more memory.
pub fn memory_note(memory: Option<Memory>, ceiling: u64, retry: Option<&RetryContext>) -> (String, bool) {
    let Some(memory) = memory else {
        return ("it has no memory limit for memory-ceiling to raise".into(), false);
    };
    let (next, used) = (memory.doubled(ceiling).limit, memory_quantity(memory.limit));
    let (what_follows, is_raised) = match retry {
        None => ("it has no retryStrategy, so no attempt follows".into(), false),
        Some(retry) if retry.is_last => ("it has no retry left".into(), false),
        Some(_) if next == memory.limit => {
            ("that is its memory-ceiling, so the next attempt gets no more".into(), false)
        }
        Some(_) => (format!("the next attempt gets {}", memory_quantity(next)), true),
    };
    (format!("it used all of its {used}, and {what_follows}"), is_raised)
}

/// Adds a note to the first line of a message. A stall's has its processes below that.
pub fn add_note(outcome: &mut Outcome, note: &str) {
    let end = outcome.message.find('\n').unwrap_or(outcome.message.len());
    outcome.message.insert_str(end, &format!("{}{note}", if end == 0 { "" } else { "; " }));
}
