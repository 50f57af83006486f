//! A workflow's OpenTelemetry trace: its ids, and when each of its spans is complete.
//!
//! Every id follows from the workflow's UID. So a pod can be told its span before that span is sent, and a new leader
//! continues the trace with nothing stored.

mod recorder;
mod spans;

use std::fmt::Write;

use ring::digest::{SHA256, digest};

pub use self::recorder::TraceRecorder;
pub use self::spans::Span;

pub type SpanId = [u8; 8];

/// The ids of one run of a workflow. A `retry` is the next run, in the same trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trace {
    pub id: [u8; 16],
    epoch: u32,
}

impl Trace {
    pub fn new(workflow_uid: &str, epoch: u32) -> Self {
        Self { id: hash(workflow_uid), epoch }
    }

    /// Whether it is among the share `ratio` of all traces that is sent. As in OpenTelemetry's own samplers, the id's
    /// last seven bytes decide.
    pub fn is_sampled(&self, ratio: f64) -> bool {
        const RANGE: u64 = 1 << 56;
        let randomness = u128::from_be_bytes(self.id) as u64 % RANGE;
        randomness >= RANGE.saturating_sub((ratio * RANGE as f64) as u64)
    }

    /// The W3C trace context under which a node's containers put their own spans.
    pub fn traceparent(&self, node_id: &str, ratio: f64) -> String {
        format!(
            "00-{}-{}-0{}",
            hex(&self.id),
            hex(&self.node_span(node_id)),
            u8::from(self.is_sampled(ratio))
        )
    }

    fn workflow_span(&self) -> SpanId {
        self.span("workflow")
    }

    /// A retry goes under the first run, so that the trace has one root.
    fn workflow_parent(&self) -> Option<SpanId> {
        (self.epoch > 0).then(|| Self { epoch: 0, ..*self }.workflow_span())
    }

    fn node_span(&self, node_id: &str) -> SpanId {
        self.span(&format!("node {node_id}"))
    }

    fn stage_span(&self, node_id: &str, index: usize) -> SpanId {
        self.span(&format!("stage {index} {node_id}"))
    }

    fn span(&self, subject: &str) -> SpanId {
        hash(&format!("{} {} {subject}", hex(&self.id), self.epoch))
    }
}

fn hash<const N: usize>(text: &str) -> [u8; N] {
    let hash = digest(&SHA256, text.as_bytes());
    std::array::from_fn(|index| hash.as_ref()[index])
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}"); // a String takes any write
        text
    })
}

#[cfg(test)]
mod tests;
