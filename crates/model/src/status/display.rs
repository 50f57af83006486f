//! Helpers that the terminal and the diagnosis share for showing a node.

use super::{Node, NodeType, Nodes};
use crate::text::printable;

/// A node's name as people see it. An item can be of any length, so a long one is cut.
pub fn short_name(node: &Node) -> String {
    const MAX_LENGTH: usize = 60;
    let name = printable(if node.display_name.is_empty() { &node.name } else { &node.display_name });
    match name.char_indices().nth(MAX_LENGTH) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

/// A message as people see it: a node that it quotes by its id, which no view shows, gets its name.
pub fn with_step_names(nodes: &Nodes, text: &str) -> String {
    let parts = text.split('\'').enumerate();
    let named = parts
        .map(|(at, part)| nodes.get(part).filter(|_| at % 2 == 1).map_or_else(|| part.into(), short_name));
    printable(&named.collect::<Vec<_>>().join("'"))
}

/// Whether the node has a pod, had one or will get one. A step that was served from its cache has none.
pub fn has_pod(node: &Node) -> bool {
    node.kind == NodeType::Pod && !node.memoization_status.as_ref().is_some_and(|cache| cache.hit)
}
