//! Works out causes and waits from messages, for a status that was stored without them.
//!
//! Release 9d91ad9 stored only the messages. The patterns here are that release's wording, and must not
//! change when a message is reworded. A status that Argo wrote, or that was copied from another workflow, is
//! read the same way.

use std::str::FromStr;

use super::{AccessProblem, Cause, Disruption, Phase, StateAnnotation, Status, StopReason, Wait};

pub(super) fn read_messages(status: &mut Status, state: &mut StateAnnotation) {
    let read = |phase: Phase, message: &str| match phase.is_finished() {
        true => (phase.is_failure().then(|| cause(message)), None),
        false => (None, wait(message)),
    };
    for node in status.nodes.values_mut() {
        (node.cause, node.wait) = read(node.phase, &node.message);
    }
    (status.cause, status.wait) = read(status.phase.unwrap_or_default(), &status.message);
    for outcome in state.closing.values_mut() {
        outcome.cause = read(outcome.phase, &outcome.message).0.unwrap_or(Cause::Completed);
    }
}

fn cause(message: &str) -> Cause {
    let exit = |words: &str| {
        let (container, rest) = message.split_once(": ")?;
        let (code, _) = rest.strip_prefix(words)?.strip_prefix(" (exit code ")?.split_once(')')?;
        Some((container.to_owned(), code.parse().ok()?))
    };
    match message {
        "workflow shutdown with strategy:  Stop" => Cause::Halted(StopReason::Stop),
        "workflow shutdown with strategy:  Terminate" => Cause::Halted(StopReason::Terminate),
        "Step exceeded its deadline" => Cause::Halted(StopReason::Deadline),
        "stopped, since its scope has ended" => Cause::Halted(StopReason::ScopeEnded),
        "stopped" => Cause::Stopped,
        "timeout"
        | "timeout: pending for longer than pendingTimeout"
        | "Pod was active on the node longer than the specified deadline" => Cause::Deadline,
        _ => (disruption(message).map(Cause::Disrupted))
            .or_else(|| values("child '{}' failed", message).map(|_| Cause::ChildFailed))
            .or_else(|| exit("Error").map(|(container, code)| Cause::Exited { container, code }))
            .or_else(|| {
                exit("OOMKilled").map(|(container, code)| Cause::OutOfMemory {
                    container,
                    code,
                    memory: None,
                })
            })
            .unwrap_or(Cause::Fault),
    }
}

fn disruption(message: &str) -> Option<Disruption> {
    let all = [
        ("pod deleted", Disruption::Deleted),
        ("pod evicted", Disruption::Evicted),
        ("Pod was terminated in response to imminent node shutdown", Disruption::NodeShutdown),
        ("pod rejected by its node", Disruption::Rejected),
        ("node lost, pod deleted", Disruption::NodeLost),
    ];
    all.into_iter().find(|(words, _)| message.starts_with(words)).map(|(_, disruption)| disruption)
}

/// Builds a wait from the parts of a message that match each `{}`.
type BuildWait = fn(&[&str]) -> Option<Wait>;

/// Message patterns, tried in order.
const WAITS: &[(&str, BuildWait)] = &[
    ("Workflow processing has been postponed: the controller's {} is {}", |it| {
        Some(Wait::Postponed { setting: it[0].into(), limit: parse(it[1])? })
    }),
    ("waiting for a slot: the workflow's parallelism is {}", |it| {
        Some(Wait::WorkflowSlot { limit: parse(it[0])? })
    }),
    ("waiting for a slot: the template's parallelism is {}", |it| {
        Some(Wait::TemplateSlot { limit: parse(it[0])? })
    }),
    ("the workflow is suspended", |_| Some(Wait::WorkflowSuspended)),
    ("suspended until resumed", |_| Some(Wait::Resume)),
    ("suspended until {}", |it| Some(Wait::Timer { until: parse(it[0])? })),
    ("Backoff for {}", |it| Some(Wait::Backoff { pause: parse(it[0])? })),
    ("Waiting for {} lock. Lock status: {}/{}", |it| {
        Some(Wait::LockTaken { lock: it[0].into(), free: parse(it[1])?, size: parse(it[2])? })
    }),
    ("Waiting for {} lock: its size is being read", |it| Some(Wait::LockSize { lock: it[0].into() })),
    ("Waiting for {} lock", |it| Some(Wait::LockClaimed { lock: it[0].into() })),
    ("waiting for its pod to be created", |_| Some(Wait::Uncreated)),
    ("waiting to create its pod: {}", |it| Some(Wait::CreateRefused { problem: access_problem(it[0]) })),
    ("looking up the entrypoint of image {}", |it| Some(Wait::Entrypoint { image: it[0].into() })),
    ("waiting for an earlier pod named {} to go", |_| Some(Wait::NameTaken)),
    ("waiting to be sure that no pod was created", |_| Some(Wait::Doubt)),
    ("waiting to look for its pod: {}", |_| Some(Wait::Search { problem: AccessProblem::Unavailable })),
    ("replacing {}: {}", |_| Some(Wait::Replacing)),
    ("waiting to be scheduled", |_| Some(Wait::Unscheduled)),
    ("PodInitializing", |_| Some(Wait::Initializing)),
    ("PodInitializing: waiting for init container {}", |it| {
        Some(Wait::InitContainer { container: it[0].into() })
    }),
    ("pulling image {}", |it| Some(Wait::LocalPull { image: it[0].into() })),
    ("waiting for a turn: this machine starts {} steps at a time", |it| {
        Some(Wait::LocalTurn { places: parse(it[0])? })
    }),
    ("waiting for memory: this machine has less than {} MiB free", |it| {
        Some(Wait::LocalMemory { mebibytes: parse(it[0])? })
    }),
    ("waiting for a step to end: `ulimit -Hn` leaves room for {} at a time", |it| {
        Some(Wait::LocalDescriptors { places: parse(it[0])? })
    }),
    ("waiting for it to be ready", |_| Some(Wait::Ready)),
    ("waiting for it to open a port", |_| Some(Wait::Port)),
    ("{} of {} replicas are ready", |it| Some(Wait::Replicas { ready: parse(it[0])?, count: parse(it[1])? })),
    ("waiting for daemon {} to be ready again", |it| Some(Wait::DaemonDown { daemon: it[0].into() })),
    ("waiting for its successCondition", |_| Some(Wait::SuccessCondition)),
    ("its executor has not reached the controller", |_| Some(Wait::Unheard)),
    ("storing its artifacts", |_| Some(Wait::Storing)),
    ("held for debugging before its command, until {}", |it| Some(Wait::HeldBefore { until: parse(it[0])? })),
    ("held for debugging after exit code {}, until {}", |it| {
        Some(Wait::HeldAfter { code: parse(it[0])?, until: parse(it[1])? })
    }),
    ("stopping", |_| Some(Wait::Stopping)),
    ("waiting for its daemons and steps to stop", |_| Some(Wait::Closing)),
    ("waiting for the containers of {} to end", |it| Some(Wait::Containers { step: it[0].into() })),
    ("waiting to {}: {}", |it| {
        Some(Wait::ObjectRequestFailed { action: it[0].into(), problem: access_problem(it[1]) })
    }),
    ("waiting to {}", |it| Some(Wait::ObjectRequest { action: it[0].into() })),
    ("{}: {}", |it| {
        let is_code =
            it[0].starts_with(|c: char| c.is_ascii_uppercase()) && it[0].chars().all(char::is_alphanumeric);
        is_code.then(|| Wait::Kubernetes { code: it[0].into() })
    }),
];

fn wait(message: &str) -> Option<Wait> {
    let stated = WAITS.iter().find_map(|(words, make)| make(&values(words, message)?));
    stated.or_else(|| disruption(message).map(|_| Wait::Disrupted))
}

fn parse<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn access_problem(error: &str) -> AccessProblem {
    if error.contains("exceeded quota") { AccessProblem::Quota } else { AccessProblem::Unavailable }
}

/// The parts of `message` that stand where `words` has `{}`, if all the rest is the same.
fn values<'a>(words: &str, message: &'a str) -> Option<Vec<&'a str>> {
    let mut fixed = words.split("{}").peekable();
    let mut rest = message.strip_prefix(fixed.next()?)?;
    let mut values = Vec::new();
    while let Some(next) = fixed.next() {
        let (value, after) = match fixed.peek() {
            Some(_) => rest.split_once(next)?,
            None => (rest.strip_suffix(next)?, ""),
        };
        values.push(value);
        rest = after;
    }
    rest.is_empty().then_some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_words_are_no_wait() {
        for message in ["", "stopping soon", "Backoff for ever", "main: Error"] {
            assert_eq!(wait(message), None, "{message}");
        }
    }
}
