//! What the views of a workflow share.

use std::collections::{BTreeMap, BTreeSet};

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

/// Whether a pod runs it, or did or will.
pub fn has_pod(node: &Node) -> bool {
    node.kind == NodeType::Pod && !node.memoization_status.as_ref().is_some_and(|cache| cache.hit)
}

/// For each node, the longest chain of nodes that come before it, which puts siblings in running order.
pub fn depths(nodes: &Nodes) -> BTreeMap<&str, usize> {
    fn children(node: &Node) -> BTreeSet<&str> {
        node.children.iter().map(String::as_str).collect()
    }
    let mut awaited: BTreeMap<&str, usize> = BTreeMap::new();
    for child in nodes.values().flat_map(children) {
        *awaited.entry(child).or_default() += 1;
    }
    let mut ready: Vec<&str> =
        nodes.keys().map(String::as_str).filter(|id| !awaited.contains_key(id)).collect();
    let mut depths: BTreeMap<&str, usize> = ready.iter().map(|id| (*id, 0)).collect();
    while let Some(id) = ready.pop() {
        let next = depths[id] + 1;
        for child in nodes.get(id).map(children).unwrap_or_default() {
            depths.entry(child).and_modify(|depth| *depth = next.max(*depth)).or_insert(next);
            if *awaited.entry(child).and_modify(|count| *count -= 1).or_default() == 0 {
                ready.push(child);
            }
        }
    }
    depths
}
