//! Finds the nodes from which clients draw the edges to whatever follows a node.

use std::collections::HashSet;

use podreeve_model::status::{NodeId, NodeType};

use super::store::{LOOKUP_STEPS, NodeStore};

/// The nodes that come last within `id`. Each is visited once, because many paths may lead to one node, and
/// the edges of an edited status may form a cycle.
pub fn outbound(nodes: &NodeStore, id: &str) -> Vec<NodeId> {
    let Some(start) = nodes.workflow.status.nodes.get(id) else { return Vec::new() };
    let (mut pending, mut seen, mut last) = (vec![start], HashSet::from([id]), Vec::new());
    while let Some(node) = pending.pop() {
        let inner: Vec<_> = match node.kind {
            NodeType::Steps | NodeType::Dag if !node.outbound_nodes.is_empty() => {
                nodes.budget.step(LOOKUP_STEPS * node.outbound_nodes.len());
                // One level further out, an attempt gives way to the nodes that come last in it.
                for id in &node.outbound_nodes {
                    match nodes.workflow.status.nodes.get(id).filter(|inner| inner.node_flag.retried) {
                        Some(attempt) => pending.extend(seen.insert(id).then_some(attempt)),
                        None => last.push(id),
                    }
                }
                continue;
            }
            NodeType::StepGroup | NodeType::TaskGroup => nodes.members(node).collect(),
            NodeType::Retry => {
                // As in Argo, the edges leave from the last attempt itself, whatever is inside it.
                let attempt = nodes.members(node).filter(|attempt| attempt.node_flag.retried).last();
                last.push(&attempt.unwrap_or(node).id);
                continue;
            }
            NodeType::Pod | NodeType::Container => {
                let pod = if node.kind == NodeType::Pod { &node.id } else { &node.boundary };
                nodes.children(node).filter(|child| child.boundary == *pod).collect()
            }
            NodeType::Steps
            | NodeType::Dag
            | NodeType::Skipped
            | NodeType::Suspend
            | NodeType::Http
            | NodeType::Plugin => Vec::new(),
        };
        last.extend(inner.is_empty().then_some(&node.id));
        pending.extend(inner.into_iter().filter(|inner| seen.insert(&inner.id)));
    }
    last.extend(last.is_empty().then_some(&start.id));
    last.sort();
    last.dedup();
    last.into_iter().cloned().collect()
}
