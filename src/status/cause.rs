//! Why an attempt ended, and the words in which its node says so.
//!
//! A node has no field for a cause, so its message is the record. People's retry expressions match
//! these words, which are Argo's wherever Argo has some.

use std::fmt;

use super::{Halt, Node, NodeType, Phase};

/// The messages of an attempt whose `timeout` or `pendingTimeout` passed before its command started.
pub const TIMEOUT: &str = "timeout";
pub const PENDING_TIMEOUT: &str = "timeout: pending for longer than pendingTimeout";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The executor's record says that the command ran to its end, with status 0.
    Completed,
    Exited {
        container: String,
        code: i32,
        detail: String,
    },
    OutOfMemory {
        container: String,
        code: i32,
    },
    /// Something outside the workflow took the pod away. The text is what Kubernetes said.
    Disrupted(Disruption, String),
    Deadline,
    /// The workflow asked for the end.
    Stopped,
    /// The command was never tried, or the executor could not do its part. The text says which.
    Fault(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    /// By anyone: a person, a drain, the scheduler's preemption.
    Deleted,
    /// By the kubelet, for want of resources.
    Evicted,
    NodeShutdown,
    /// The kubelet would not admit it.
    Rejected,
    /// The node stopped answering, and may still be running the command.
    NodeLost,
}

impl Disruption {
    const ALL: [Self; 5] = [Self::Deleted, Self::Evicted, Self::NodeShutdown, Self::Rejected, Self::NodeLost];

    fn words(self) -> &'static str {
        match self {
            Self::Deleted => "pod deleted",
            Self::Evicted => "pod evicted",
            Self::NodeShutdown => "Pod was terminated in response to imminent node shutdown",
            Self::Rejected => "pod rejected by its node",
            Self::NodeLost => "node lost, pod deleted",
        }
    }
}

/// Whether the node with this message ended by a [`Disruption`].
pub fn was_disrupted(message: &str) -> bool {
    Disruption::ALL.iter().any(|disruption| message.starts_with(disruption.words()))
}

/// The message of a node that has failed because this one did.
pub fn blame(child: &str) -> String {
    format!("child '{child}' failed")
}

/// Whom a message [blames](blame).
pub fn blamed(message: &str) -> Option<&str> {
    message.strip_prefix("child '")?.strip_suffix("' failed")
}

impl Cause {
    /// Why a node ended. One that holds others has no cause of its own.
    pub fn of(node: &Node) -> Option<Self> {
        use NodeType::{Container, Pod, Skipped, Suspend};
        match (node.kind, node.phase) {
            (Pod | Container | Suspend, Phase::Succeeded) => Some(Self::Completed),
            (Pod | Container | Suspend | Skipped, Phase::Failed | Phase::Error) => {
                Some(Self::read(&node.message))
            }
            _ => None,
        }
    }

    fn read(message: &str) -> Self {
        let detail = |rest: &str| rest.strip_prefix(": ").unwrap_or(rest).to_owned();
        let disrupted =
            |kind: Disruption| Some(Self::Disrupted(kind, detail(message.strip_prefix(kind.words())?)));
        let exit = |words: &str| {
            let (container, rest) = message.split_once(": ")?;
            let (code, rest) = rest.strip_prefix(words)?.strip_prefix(" (exit code ")?.split_once(')')?;
            Some((container.to_owned(), code.parse().ok()?, detail(rest)))
        };
        match Halt::read(message) {
            Some(Halt::Deadline) => Self::Deadline,
            Some(Halt::Stop | Halt::Terminate | Halt::ScopeEnded) => Self::Stopped,
            None if [TIMEOUT, PENDING_TIMEOUT].contains(&message) => Self::Deadline,
            None => ([Self::Deadline, Self::Stopped].into_iter().find(|cause| cause.to_string() == message))
                .or_else(|| Disruption::ALL.into_iter().find_map(disrupted))
                .or_else(|| {
                    exit("Error").map(|(container, code, detail)| Self::Exited { container, code, detail })
                })
                .or_else(|| {
                    exit("OOMKilled").map(|(container, code, _)| Self::OutOfMemory { container, code })
                })
                .unwrap_or_else(|| Self::Fault(message.to_owned())),
        }
    }

    /// What `podreeve why`, `podreeve timeline` and the controller's log call it.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Exited { .. } => "exited",
            Self::OutOfMemory { .. } => "out-of-memory",
            Self::Disrupted(Disruption::NodeLost, _) => "node-lost",
            Self::Disrupted(..) => "disrupted",
            Self::Deadline => "deadline",
            Self::Stopped => "stopped",
            Self::Fault(_) => "fault",
        }
    }

    pub fn phase(&self) -> Phase {
        match self {
            Self::Completed => Phase::Succeeded,
            Self::Disrupted(Disruption::Deleted | Disruption::NodeLost, _) | Self::Fault(_) => Phase::Error,
            Self::Disrupted(Disruption::Evicted | Disruption::NodeShutdown | Disruption::Rejected, _)
            | Self::Exited { .. }
            | Self::OutOfMemory { .. }
            | Self::Deadline
            | Self::Stopped => Phase::Failed,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = match self {
            Self::Completed => return Ok(()),
            Self::Deadline => {
                return f.write_str("Pod was active on the node longer than the specified deadline");
            }
            Self::Stopped => return f.write_str("stopped"),
            Self::Fault(text) => return f.write_str(text),
            Self::OutOfMemory { container, code } => {
                return write!(f, "{container}: OOMKilled (exit code {code})");
            }
            Self::Exited { container, code, detail } => {
                write!(f, "{container}: Error (exit code {code})")?;
                detail
            }
            Self::Disrupted(disruption, detail) => {
                f.write_str(disruption.words())?;
                detail
            }
        };
        if detail.is_empty() { Ok(()) } else { write!(f, ": {detail}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_disruption_is_read_back_from_its_message() {
        for disruption in Disruption::ALL {
            assert!(was_disrupted(&Cause::Disrupted(disruption, "more".into()).to_string()));
        }
    }

    #[test]
    fn every_failure_is_read_back_from_its_message() {
        let (container, detail) = (String::from("main"), String::from("a: Error (exit code 2)"));
        let disruptions = Disruption::ALL.map(|disruption| Cause::Disrupted(disruption, detail.clone()));
        for cause in disruptions.into_iter().chain([
            Cause::Exited { container: container.clone(), code: 3, detail },
            Cause::OutOfMemory { container, code: 137 },
            Cause::Deadline,
            Cause::Stopped,
            Cause::Fault("main: StartError: no such file".into()),
        ]) {
            assert_eq!(Cause::read(&cause.to_string()), cause);
        }
    }

    #[test]
    fn a_commands_own_words_are_no_disruption() {
        let cause = Cause::Exited { container: "main".into(), code: 1, detail: "pod deleted".into() };
        assert_eq!(cause.to_string(), "main: Error (exit code 1): pod deleted");
        assert!(!was_disrupted(&cause.to_string()));
    }
}
