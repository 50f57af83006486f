//! Carrying on from a tree that `argo retry` has pruned, or that `argo resubmit --memoized` has copied.

mod collected;

use std::collections::BTreeSet;

use podreeve_model::status::{Node, NodeType, Phase};

use self::collected::DeletedArtifacts;
use super::Pass;

impl Pass<'_> {
    /// Argo's clients know nothing of collected artifacts, so it is the controller that runs their steps again.
    pub(super) fn reopen(&mut self) {
        let collected = DeletedArtifacts::of(self.workflow);
        self.reopen_unfinished();
        while let Some(pruning) = collected.pruning(self.workflow) {
            pruning.apply(self.workflow);
            self.reopen_unfinished();
        }
        self.reindex();
    }

    /// Clients decide which pods run again. They leave the other nodes with what those had before,
    /// and know nothing of a scope that failed with no pod to blame, as when it was stopped.
    fn reopen_unfinished(&mut self) {
        let nodes = self.workflow.status.nodes.values();
        let open: BTreeSet<_> =
            nodes.filter(|node| self.is_to_reopen(node)).map(|node| node.id.clone()).collect();
        let (now, status) = (self.now_in_seconds(), &mut self.workflow.status);
        status.conditions.retain(|condition| condition.kind == "SpecWarning");
        // One that holds no others is made anew, when the walk comes to it.
        status
            .nodes
            .retain(|id, node| !open.contains(id) || (node.holds_others() && !node.children.is_empty()));
        let kept: BTreeSet<_> = status.nodes.keys().cloned().collect();
        for node in status.nodes.values_mut() {
            node.children.retain(|child| kept.contains(child));
            if open.contains(&node.id) {
                (node.phase, node.started_at, node.finished_at) = (Phase::Running, Some(now), None);
                (node.outputs, node.daemoned, node.pod_ip) = (None, false, String::new());
                node.set_wait(None);
            }
        }
    }

    fn is_to_reopen(&self, node: &Node) -> bool {
        let derived = node.holds_others() || node.kind == NodeType::Skipped;
        let unlucky = node.phase.is_failure() || node.phase == Phase::Omitted;
        !node.phase.is_finished() || (derived && unlucky && !self.workflow.is_outlived(node))
    }
}
