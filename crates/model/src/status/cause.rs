//! Why a node or a workflow ended, and the words in which its message says so.
//!
//! Decisions use the [`Cause`], which is stored. The message is for people and for their retry expressions,
//! and uses Argo's wording wherever Argo has one.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Phase, StopReason};

/// The messages of an attempt whose `timeout` or `pendingTimeout` passed before its command started.
pub const TIMEOUT: &str = "timeout";
pub const PENDING_TIMEOUT: &str = "timeout: pending for longer than pendingTimeout";

/// It holds no free text, so that thousands of nodes can share one stored value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The executor's record says that the command ran to its end, with status 0.
    Completed,
    Exited {
        container: String,
        code: i32,
    },
    OutOfMemory {
        container: String,
        code: i32,
        /// What the container had, if it had a limit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory: Option<Memory>,
    },
    /// It was idle for as long as its `stall-timeout`.
    Stalled,
    /// Something outside the workflow took the pod away.
    Disrupted(Disruption),
    /// A time limit of the step's own.
    Deadline,
    /// The executor was asked to end the command.
    Stopped,
    /// The workflow cut the node short.
    Halted(StopReason),
    /// A node in it has failed.
    ChildFailed,
    /// Anything else, as when the command was never tried. The message says what.
    #[default]
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Disruption {
    /// The pod was deleted, whether by a person, a drain or the scheduler's preemption.
    Deleted,
    /// The kubelet evicted the pod for lack of resources.
    Evicted,
    NodeShutdown,
    /// The kubelet would not admit it.
    Rejected,
    /// The node stopped answering, and may still be running the command.
    NodeLost,
}

/// A container's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Memory {
    pub limit: u64,
    pub request: Option<u64>,
}

impl Memory {
    /// Twice the limit, or else the ceiling, with the request in proportion.
    pub fn doubled(self, ceiling: u64) -> Self {
        let limit = self.limit.saturating_mul(2).min(ceiling).max(self.limit);
        let scaled = |request| u128::from(request) * u128::from(limit) / u128::from(self.limit.max(1));
        Self { limit, request: self.request.map(|request| scaled(request).min(limit.into()) as u64) }
    }
}

/// How a node or a workflow ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub phase: Phase,
    pub message: String,
    #[serde(default)]
    pub cause: Cause,
}

impl Outcome {
    pub const SUCCESS: Self =
        Self { phase: Phase::Succeeded, message: String::new(), cause: Cause::Completed };

    /// An outcome whose only explanation is its message.
    pub fn new(phase: Phase, message: impl Into<String>) -> Self {
        Self { phase, message: message.into(), cause: Cause::Fault }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Phase::Error, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Phase::Failed, message)
    }

    pub fn timed_out(message: &str) -> Self {
        Self { cause: Cause::Deadline, ..Self::failed(message) }
    }

    /// The end of a node that fails because the one with the id `child` did.
    pub fn child_failed(phase: Phase, child: &str) -> Self {
        Self { phase, message: format!("child '{child}' failed"), cause: Cause::ChildFailed }
    }
}

impl From<Cause> for Outcome {
    fn from(cause: Cause) -> Self {
        cause.with("")
    }
}

impl Cause {
    /// The outcome for this cause, with `detail`, such as Kubernetes' own message, added to the standard
    /// message.
    pub fn with(self, detail: &str) -> Outcome {
        let message = if detail.is_empty() { self.to_string() } else { format!("{self}: {detail}") };
        Outcome { phase: self.phase(), message, cause: self }
    }

    /// What `podreeve why`, `podreeve timeline`, the metrics and the controller's log call it.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Exited { .. } => "exited",
            Self::OutOfMemory { .. } => "out-of-memory",
            Self::Stalled => "stalled",
            Self::Disrupted(Disruption::NodeLost) => "node-lost",
            Self::Disrupted(_) => "disrupted",
            Self::Deadline | Self::Halted(StopReason::Deadline) => "deadline",
            Self::Stopped | Self::Halted(_) => "stopped",
            Self::ChildFailed | Self::Fault => "fault",
        }
    }

    pub fn is_disruption(&self) -> bool {
        matches!(self, Self::Disrupted(_))
    }

    fn phase(&self) -> Phase {
        match self {
            Self::Completed => Phase::Succeeded,
            Self::Disrupted(Disruption::Deleted | Disruption::NodeLost) | Self::Fault => Phase::Error,
            Self::Disrupted(Disruption::Evicted | Disruption::NodeShutdown | Disruption::Rejected)
            | Self::Exited { .. }
            | Self::OutOfMemory { .. }
            | Self::Stalled
            | Self::Deadline
            | Self::Stopped
            | Self::Halted(_)
            | Self::ChildFailed => Phase::Failed,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Exited { container, code } => return write!(f, "{container}: Error (exit code {code})"),
            Self::OutOfMemory { container, code, .. } => {
                return write!(f, "{container}: OOMKilled (exit code {code})");
            }
            Self::Completed => "",
            Self::Disrupted(Disruption::Deleted) => "pod deleted",
            Self::Disrupted(Disruption::Evicted) => "pod evicted",
            Self::Disrupted(Disruption::NodeShutdown) => {
                "Pod was terminated in response to imminent node shutdown"
            }
            Self::Disrupted(Disruption::Rejected) => "pod rejected by its node",
            Self::Disrupted(Disruption::NodeLost) => "node lost, pod deleted",
            Self::Deadline => "Pod was active on the node longer than the specified deadline",
            Self::Stalled => "stalled",
            Self::Stopped => "stopped",
            // Argo has two spaces here.
            Self::Halted(StopReason::Stop) => "workflow shutdown with strategy:  Stop",
            Self::Halted(StopReason::Terminate) => "workflow shutdown with strategy:  Terminate",
            Self::Halted(StopReason::Deadline) => "Step exceeded its deadline",
            Self::Halted(StopReason::ScopeEnded) => "stopped, since its scope has ended",
            Self::ChildFailed => "a child failed",
            Self::Fault => "failed",
        })
    }
}
