//! Findings as text, with terminal colours that `anstream` strips where they are not wanted.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_engine::diagnosis::{Deadline, Finding, Topic};
use podreeve_model::status::Workflow;
use podreeve_model::text::{brief_list, duration, printable};

/// Lines are not wrapped, so that a command can be copied. This bounds what a hostile message can fill.
const MAX_LINE_LENGTH: usize = 600;

/// The current time, and the zone in which to show times.
#[derive(Clone)]
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

/// The result of a [`Lookup`](podreeve_engine::diagnosis::Lookup).
pub struct LookupResult {
    pub title: &'static str,
    pub lines: Vec<String>,
}

impl Clock {
    /// Such as `08:41:07 UTC, 2m9s ago`.
    fn moment(&self, time: Timestamp) -> String {
        let (then, today) =
            (time.to_zoned_datetime(self.zone.clone()), self.now.to_zoned_datetime(self.zone.clone()).date());
        let shown = then.strftime(if then.date() == today { "%T %Z" } else { "%F %T %Z" });
        match time > self.now {
            true => format!("{shown}, in {}", duration(self.now, time)),
            false => format!("{shown}, {} ago", duration(time, self.now)),
        }
    }
}

/// One line that says where a workflow stands.
pub fn heading(workflow: &Workflow, clock: &Clock) -> String {
    let (status, name) = (&workflow.status, printable(workflow.name()));
    let start = status.started_at.or(workflow.metadata.creation_timestamp).unwrap_or(clock.now);
    let taken = duration(start, status.finished_at.filter(|_| status.is_finished()).unwrap_or(clock.now));
    match status.phase {
        None => format!("Workflow {name} was created {taken} ago, and has not started.\n"),
        Some(phase) if phase.is_finished() => format!("Workflow {name} ended as {phase} after {taken}.\n"),
        Some(phase) => format!("Workflow {name} has been {phase} for {taken}.\n"),
    }
}

pub fn finding(finding: &Finding, lookup_results: &[LookupResult], clock: &Clock) -> String {
    let colour = match finding.topic {
        Topic::NoController | Topic::Failure(_) | Topic::NodeLost | Topic::Lingering(_) => 31,
        Topic::Wait(_) | Topic::Archive | Topic::Other => 33,
        Topic::Running | Topic::Serving => 36,
        Topic::Later => 2,
    };
    let (label, subjects) = (finding.topic.label(), line(&brief_list(&finding.subjects)));
    let mut text = format!("\n\x1b[1;{colour}m{label}\x1b[0m: \x1b[1m{subjects}\x1b[0m\n");
    let mut row = |title: &str, lines: &mut dyn Iterator<Item = &String>| {
        let titles = std::iter::once(title).chain(std::iter::repeat(""));
        for (title, value) in titles.zip(lines) {
            let _ = writeln!(text, "{}", format!("  \x1b[2m{title:9}\x1b[0m {}", line(value)).trim_end());
        }
    };
    let given = |text: &&String| !text.is_empty();
    let deadline = match &finding.deadline {
        Deadline::At(time, outcome) => Some(format!("{}, when {outcome}", clock.moment(*time))),
        Deadline::None | Deadline::Unknown => finding.lacks_deadline().then(|| "no deadline is set".into()),
    };
    row("Why", &mut [&finding.what].into_iter().chain(&finding.details).filter(given));
    let since = finding.since.map(|since| clock.moment(since));
    row(if matches!(finding.topic, Topic::Failure(_)) { "At" } else { "Since" }, &mut since.iter());
    row("Until", &mut [&finding.until].into_iter().filter(given));
    row("Limit", &mut deadline.iter());
    row("Reserves", &mut [&finding.reserves].into_iter().filter(given));
    lookup_results.iter().for_each(|lookup_result| row(lookup_result.title, &mut lookup_result.lines.iter()));
    row("To do", &mut finding.advice.iter());
    text
}

/// Bounds a line's length and replaces its control characters, but keeps its indentation.
fn line(text: &str) -> String {
    let mut shown: String =
        text.chars().take(MAX_LINE_LENGTH).map(|c| if c.is_control() { ' ' } else { c }).collect();
    shown.extend(text.chars().nth(MAX_LINE_LENGTH).map(|_| '…'));
    shown.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_command_the_terminal() {
        let finding = Finding::new(Topic::Other, "a\x1b[2J\rb\u{9b}c").about("x\ny".into());
        let text = super::finding(&finding, &[], &Clock { now: Timestamp::UNIX_EPOCH, zone: TimeZone::UTC });
        assert!(text.contains("x y") && text.contains("a [2J b c"), "{text:?}");
    }
}
