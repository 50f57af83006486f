//! Finds out whether an attempt failed because something outside the workflow ended a pod.

use std::collections::BTreeSet;

use podreeve_model::status::{Node, NodeFlag, NodeId, NodeType, Workflow};

/// Whether the attempt was disrupted or, if it is steps or a DAG, failed because one of the `disrupted` pods in
/// it did. A pod with a strategy of its own does not count, since it has had its retries.
pub fn failed_by_disruption(attempt: &Node, workflow: &Workflow, disrupted: &BTreeSet<NodeId>) -> bool {
    let fails_its_caller = |node: &Node| node.phase.is_failure() && node.node_flag == NodeFlag::default();
    let fails_attempt = |pod: &Node| {
        // The failure travels outwards, as far as the first node that does not pass it on.
        let mut outwards = std::iter::once(pod).chain(workflow.tree().boundaries(&pod.boundary));
        outwards
            .find(|node| node.id == attempt.id || !fails_its_caller(node))
            .is_some_and(|node| node.id == attempt.id)
    };
    match attempt.kind {
        NodeType::Steps | NodeType::Dag => {
            disrupted.iter().filter_map(|id| workflow.status.nodes.get(id)).any(fails_attempt)
        }
        _ => attempt.was_disrupted(),
    }
}
