//! `progress`, which is written as `N/M`.

use std::fmt;

use crate::status::{Node, NodeType, Phase};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeProgress {
    pub done: u32,
    pub total: u32,
}

impl NodeProgress {
    /// `None` unless 0 <= N <= M and M > 0.
    pub fn parse(text: &str) -> Option<Self> {
        let (done, total) = text.split_once('/')?;
        Some(Self { done: done.parse().ok()?, total: total.parse().ok()? })
            .filter(|it| it.total > 0 && it.done <= it.total)
    }
}

impl fmt::Display for NodeProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.done, self.total)
    }
}

impl Node {
    /// What it adds to the sums. `None` for a node that runs nothing itself. A node that fails keeps what it had.
    pub fn own_progress(&self) -> Option<NodeProgress> {
        use NodeType::{Container, Http, Plugin, Pod, Suspend};
        matches!(self.kind, Pod | Container | Http | Plugin | Suspend).then(|| {
            let written = NodeProgress::parse(&self.progress).unwrap_or(NodeProgress { done: 0, total: 1 });
            let is_complete = self.phase == Phase::Succeeded || self.phase.is_passed_over();
            if is_complete { NodeProgress { done: written.total, ..written } } else { written }
        })
    }
}
