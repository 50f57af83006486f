//! Helpers that the terminal and the diagnosis share for showing a node.

use super::{Node, NodeType};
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

/// Whether the node has a pod, had one or will get one. A step that was served from its cache has none.
pub fn has_pod(node: &Node) -> bool {
    node.kind == NodeType::Pod && !node.memoization_status.as_ref().is_some_and(|cache| cache.hit)
}
