//! Counts the active and the failed nodes, for `parallelism` and `failFast`.

use std::collections::HashMap;

use podreeve_model::status::{Node, NodeId, NodeType, Phase};

/// A slot that is freed is counted only in the next walk, so that slots go to the calls that are written first.
#[derive(Clone, Debug, Default)]
pub struct ActiveCounts {
    pub pods: usize,
    scopes: HashMap<NodeId, ScopeCounts>,
}

/// The counts over the nodes that one steps or DAG node has called.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScopeCounts {
    pub active: usize,
    pub failed: bool,
    pub has_daemons: bool,
}

impl ActiveCounts {
    /// Frees the slot of a node that ends in the walk that added it. That is fair, because no call that is
    /// written earlier was waiting for the slot.
    pub fn release(&mut self, node: &Node) {
        if let Some(scope) = self.scopes.get_mut(&node.boundary).filter(|_| holds_slot(node)) {
            scope.active = scope.active.saturating_sub(1);
            self.pods = self.pods.saturating_sub(usize::from(node.kind == NodeType::Pod));
        }
    }

    pub fn count(&mut self, node: &Node) {
        let active = holds_slot(node);
        let flagged = node.node_flag.retried || node.node_flag.hooked;
        let failed = node.phase.is_failure() && !flagged;
        let daemon = !node.pod_ip.is_empty();
        if active || failed || daemon {
            self.pods += usize::from(active && node.kind == NodeType::Pod);
            let scope = self.scopes.entry(node.boundary.clone()).or_default();
            scope.active += usize::from(active);
            scope.failed |= failed;
            scope.has_daemons |= daemon;
        }
    }

    pub fn scope(&self, id: &str) -> ScopeCounts {
        self.scopes.get(id).copied().unwrap_or_default()
    }
}

/// A daemon that is up holds no slot, or it would starve the steps that it serves. Nor does a node that waits
/// for a lock, or a reopened steps or DAG node whose turn has not come.
fn holds_slot(node: &Node) -> bool {
    !node.is_fulfilled()
        && node.synchronization_status.is_none()
        && match node.kind {
            NodeType::Steps | NodeType::Dag => node.phase != Phase::Pending,
            kind => kind == NodeType::Pod,
        }
}
