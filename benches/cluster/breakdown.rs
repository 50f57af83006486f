//! What a workflow's time is made of, from its executors' records and the API server's audit log.
//!
//! The whole test cluster is one machine, so all of these times come from one clock.

use std::ops::Range;

use futures::future;
use jiff::Timestamp;
use podreeve_protocol::Record;
use serde_json::Value;

use crate::harness::{Harness, median, quiet, time};
use crate::namespace::Namespace;

/// In milliseconds of the Unix epoch.
type Span = Range<f64>;

/// A workflow that has succeeded.
pub struct Run {
    /// From its submission until a watch showed it complete.
    span: Span,
    /// All of the controller's writes in its namespace.
    pub writes: Vec<Value>,
}

/// The times of commands that ran one after another: the steps of a chain, or the items of one reused pod.
pub struct Sequence(Vec<Span>);

impl Sequence {
    pub fn new(records: impl IntoIterator<Item = Record>) -> Self {
        let span = |record: Record| record.started_at.unwrap() as f64..record.finished_at as f64;
        let mut commands: Vec<_> = records.into_iter().map(span).collect();
        commands.sort_by(|a, b| a.start.total_cmp(&b.start));
        Self(commands)
    }

    pub fn commands(&self) -> &[Span] {
        &self.0
    }

    /// From each command's end to the next one's start.
    fn hand_offs(&self) -> impl Iterator<Item = Span> {
        self.0.windows(2).map(|pair| pair[0].end..pair[1].start)
    }
}

impl Run {
    pub async fn of(space: &Namespace, workflow: &Value) -> Self {
        quiet().await;
        let submitted = milliseconds(Timestamp::now());
        future::join(space.submit(workflow), space.completions(1)).await;
        let span = submitted..milliseconds(Timestamp::now());
        space.settle().await;
        Self { span, writes: space.writes() }
    }

    pub fn seconds(&self) -> f64 {
        length(&self.span) / 1000.0
    }

    /// Reports parts that add up to the workflow's time, each as a mean over the sequences. `work` is the seconds
    /// for which a sequence's commands were told to sleep, and is left out.
    pub fn report_parts(&self, harness: &Harness, label: &str, sequences: &[Sequence], work: f64) {
        let writes = self.status_writes();
        let has_write = |gap: &Span| writes.iter().any(|write| is_within(write, gap));
        let mean = |part: &dyn Fn(&Sequence) -> f64| {
            sequences.iter().map(part).sum::<f64>() / sequences.len() as f64 / 1000.0
        };
        let parts = [
            ("until a pod's first command", mean(&|it| it.0[0].start - self.span.start)),
            ("commands, beyond any sleep", mean(&|it| it.0.iter().map(length).sum()) - work),
            ("hand-offs", mean(&|it| it.hand_offs().map(|gap| length(&gap)).sum())),
            (
                "  those that span a status write",
                mean(&|it| it.hand_offs().filter(has_write).map(|gap| length(&gap)).sum()),
            ),
            ("last command to completion", mean(&|it| self.span.end - it.0[it.0.len() - 1].end)),
        ];
        for (part, seconds) in parts {
            harness.report(&format!("{label}:   {part}, s"), seconds);
        }
        harness.report(&format!("{label}: status writes"), writes.len() as f64);
        harness.report(
            &format!("{label}: their time in the API server, s"),
            writes.iter().map(length).sum::<f64>() / 1000.0,
        );
    }

    /// Reports the median parts of the hand-offs that wait for a status write, as each of a chain's does.
    pub fn report_hand_off(&self, harness: &Harness, chain: &Sequence) {
        let writes = self.status_writes();
        let parts = |gap: Span| {
            let mut inside = writes.iter().filter(|write| gap.contains(&write.start));
            let first = inside.next()?;
            let last = inside.next_back().unwrap_or(first);
            Some([first.start - gap.start, last.end - first.start, gap.end - last.end])
        };
        let hand_offs: Vec<_> = chain.hand_offs().filter_map(parts).collect();
        let names = ["until the API server has the status", "the status write", "from then to the command"];
        for (part, name) in names.into_iter().enumerate() {
            let figures = hand_offs.iter().map(|parts| parts[part]).collect();
            harness.report(&format!("  {name}, median ms"), median(figures));
        }
    }

    /// From when the API server received each until it had answered, in order.
    fn status_writes(&self) -> Vec<Span> {
        let at = |write: &Value, field: &str| milliseconds(time(&write[field]));
        let writes = self.writes.iter().filter(|write| write["objectRef"]["resource"] == "workflows");
        let mut spans: Vec<_> =
            writes.map(|write| at(write, "requestReceivedTimestamp")..at(write, "stageTimestamp")).collect();
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        spans
    }
}

/// The median milliseconds from a command's end to the start of the next in its sequence.
pub fn median_hand_off(sequences: &[Sequence]) -> f64 {
    median(sequences.iter().flat_map(Sequence::hand_offs).map(|gap| length(&gap)).collect())
}

/// Records are rounded down to a millisecond, and the API server logs its answer just after it has sent it.
fn is_within(write: &Span, gap: &Span) -> bool {
    const SLACK: f64 = 2.0;
    gap.start <= write.start && write.start < gap.end && write.end <= gap.end + SLACK
}

fn length(span: &Span) -> f64 {
    span.end - span.start
}

fn milliseconds(time: Timestamp) -> f64 {
    time.as_microsecond() as f64 / 1000.0
}
