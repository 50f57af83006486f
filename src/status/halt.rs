//! Why a workflow cuts its own nodes short, and the words in which they say so.

use super::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Stop,
    Terminate,
    Deadline,
    /// The steps or DAG around it has its result.
    ScopeEnded,
}

impl Halt {
    fn words(self) -> &'static str {
        match self {
            // Argo has two spaces here.
            Self::Stop => "workflow shutdown with strategy:  Stop",
            Self::Terminate => "workflow shutdown with strategy:  Terminate",
            Self::Deadline => "Step exceeded its deadline",
            Self::ScopeEnded => "stopped, since its scope has ended",
        }
    }

    /// The end of a node that it cuts short.
    pub fn verdict(self) -> Verdict {
        Verdict::failed(self.words())
    }

    /// What cut short the node with this message, if anything did.
    pub fn read(message: &str) -> Option<Self> {
        let all = [Self::Stop, Self::Terminate, Self::Deadline, Self::ScopeEnded];
        all.into_iter().find(|halt| halt.words() == message)
    }
}
