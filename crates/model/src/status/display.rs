//! What the views of a workflow share.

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

/// Whether a pod runs it, or did or will.
pub fn has_pod(node: &Node) -> bool {
    node.kind == NodeType::Pod && !node.memoization_status.as_ref().is_some_and(|cache| cache.hit)
}
