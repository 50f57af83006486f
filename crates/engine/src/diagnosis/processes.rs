//! Shows the processes that were found in a step's containers.

use jiff::SignedDuration;
use podreeve_model::status::Reason;
use podreeve_model::text::bytes;
use podreeve_protocol::{Inspection, Process, ProcessState, Reaction};

use super::{Finding, Lookup, Topic};
use crate::pod::Role;
use crate::timeline::format_duration;

/// The most processes that are shown for one container.
const SHOWN: usize = 20;

/// One line for each process, below its parent.
pub fn tree(inspection: &Inspection) -> Vec<String> {
    let all = &inspection.processes;
    if all.is_empty() {
        return vec!["nothing runs but the executor".into()];
    }
    let shown = &all[..all.len().min(SHOWN)];
    let width = shown.iter().map(|process| process.pid.to_string().len()).max().unwrap_or(0);
    // Whether another process follows at this depth, under the same parent.
    let goes_on = |at: usize, depth| {
        all[at + 1..].iter().find(|it| it.depth <= depth).is_some_and(|it| it.depth == depth)
    };
    let line = |(at, process): (usize, &Process)| {
        let stem =
            (1..=process.depth.min(SHOWN)).map(|depth| match (depth == process.depth, goes_on(at, depth)) {
                (true, true) => "├─",
                (true, false) => "└─",
                (false, true) => "│ ",
                (false, false) => "  ",
            });
        let command: String = process.command.chars().take(80).collect();
        let notes = notes(process, &inspection.stop_signal).join(", ");
        format!("{:width$} {}{command}  ({notes})", process.pid, stem.collect::<String>())
    };
    let mut lines: Vec<_> = shown.iter().enumerate().map(line).collect();
    let ignoring = all[shown.len()..].iter().filter(|process| process.on_stop == Reaction::Ignores).count();
    match inspection.omitted.saturating_add(all.len() - shown.len()) {
        0 => {}
        more if ignoring == 0 => lines.push(format!("and {more} more")),
        more => lines.push(format!("and {more} more, of which {ignoring} ignore {}", inspection.stop_signal)),
    }
    lines
}

fn notes(process: &Process, signal: &str) -> Vec<String> {
    let state = match process.state {
        ProcessState::Zombie => return vec!["ended, and not reaped by its parent".into()],
        ProcessState::Uninterruptible => Some("waits in the kernel, where KILL may not reach it".into()),
        ProcessState::Stopped => Some("stopped".into()),
        ProcessState::Sleeping => process.waits_for.as_ref().map(|awaited| format!("waits for {awaited}")),
        ProcessState::Running => None,
    };
    let reaction = match process.on_stop {
        Reaction::Ignores => Some(format!("IGNORES {signal}")),
        Reaction::Handles => Some(format!("handles {signal}")),
        Reaction::Blocks => Some(format!("blocks {signal}")),
        Reaction::Default => None,
    };
    let usage =
        [bytes(process.resident_bytes.into()), format!("{:.1}s CPU", process.cpu_millis as f64 / 1000.0)];
    reaction.into_iter().chain(state).chain(usage).collect()
}

/// Says in a "running" finding how long the step's main containers have all been idle, from a second on.
pub fn note_idle_time(finding: &mut Finding, seen: &[Option<&Inspection>]) {
    let is_main = |lookup: &Lookup| match lookup {
        Lookup::Processes { pod, container } => {
            pod.attempt_info().is_some_and(|it| it.roles.get(container) == Some(&Role::Main))
        }
        Lookup::Log { .. } | Lookup::ItemLog { .. } | Lookup::KeptLog { .. } => false,
    };
    let mains = finding.lookups.iter().zip(seen).filter(|(lookup, _)| is_main(lookup));
    let least = mains.map(|(_, seen)| (*seen)?.usage?.idle_millis).min().flatten();
    if let (Topic::Running, Some(seconds @ 1..)) = (finding.topic, least.map(|millis| millis / 1000)) {
        let idle = format_duration(SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX)));
        finding.details.push(format!("it has been idle for {idle}, with no output, CPU or I/O"));
    }
}

/// Corrects a "running" finding if the step's command has in fact ended. `seen` has the result of each of the
/// finding's look-ups.
///
/// The controller cannot tell this from a command that runs on, if the channel broke after the start.
pub fn correct_if_ended(finding: &mut Finding, seen: &[Option<&Inspection>]) {
    let is_idle = |(lookup, seen): (&Lookup, &Option<&Inspection>)| {
        let Lookup::Processes { pod, container } = lookup else { return None };
        // A reused pod has no process between two items.
        let roles = pod.attempt_info().filter(|info| info.reuse.is_none())?.roles;
        // Artifacts are copied within the executor, which may take any time.
        let is_main =
            roles.get(container) == Some(&Role::Main) && !roles.values().any(|role| *role == Role::Helper);
        is_main.then(|| seen.is_some_and(|seen| seen.processes.is_empty()))
    };
    let idle: Vec<_> = finding.lookups.iter().zip(seen).filter_map(is_idle).collect();
    if finding.topic == Topic::Running && !idle.is_empty() && !idle.contains(&false) {
        finding.topic = Topic::Wait(Reason::Channel);
        finding.what =
            "its command has ended, and its executor has yet to hand its outputs to the controller".into();
        finding.until =
            "the executor reaches the controller. After ten minutes it gives up, and the step is an Error"
                .into();
        (finding.since, finding.deadline) = Default::default();
        finding.advice = vec![super::waits::CHANNEL_ADVICE.into()];
    }
}
