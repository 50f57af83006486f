//! The order in which nodes run, for the views that list all of them.

use std::collections::{BTreeMap, BTreeSet};

use super::node_name;
use crate::status::{Node, NodeType, Nodes};
use crate::text::natural_sort_key;

/// The order that the edges give to the nodes. Start times cannot tell it, since they are whole seconds.
///
/// Making one passes over every node and edge.
pub struct RunningOrder<'w> {
    nodes: &'w Nodes,
    ranks: BTreeMap<&'w str, usize>,
}

/// One line of the tree as people see it.
pub struct TreeEntry<'w> {
    pub node: &'w Node,
    /// How many listed nodes it is inside.
    pub depth: usize,
    /// Whether it is the last of its siblings.
    pub is_last: bool,
}

impl<'w> RunningOrder<'w> {
    pub fn of(nodes: &'w Nodes) -> Self {
        let children = |node: &'w Node| node.children.iter().map(String::as_str).collect::<BTreeSet<_>>();
        let mut unranked_parents: BTreeMap<&str, usize> = BTreeMap::new();
        for child in nodes.values().flat_map(children) {
            *unranked_parents.entry(child).or_default() += 1;
        }
        // A topological sort, which never enters a cycle.
        let mut ready: Vec<&str> =
            nodes.keys().map(String::as_str).filter(|id| !unranked_parents.contains_key(id)).collect();
        let mut ranks: BTreeMap<&str, usize> = ready.iter().map(|id| (*id, 0)).collect();
        while let Some(id) = ready.pop() {
            let next = ranks[id] + 1;
            for child in nodes.get(id).map(children).unwrap_or_default() {
                ranks.entry(child).and_modify(|rank| *rank = next.max(*rank)).or_insert(next);
                if *unranked_parents.entry(child).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.push(child);
                }
            }
        }
        Self { nodes, ranks }
    }

    /// The length of the longest chain of edges that leads to `node`. A node in a cycle may have none.
    pub fn rank(&self, node: &Node) -> Option<usize> {
        self.ranks.get(node.id.as_str()).copied()
    }

    /// Every node but the step groups, each followed by the nodes inside it, with siblings in running order.
    /// An exit handler is listed beside the node that it belongs to.
    pub fn depth_first(&self) -> Vec<TreeEntry<'w>> {
        let mut by_holder = self.by_holder();
        // Recursive templates make trees of any depth, so this keeps a stack of its own.
        let mut stack = Vec::new();
        let mut push_inner = |stack: &mut Vec<_>, holder, depth| {
            let inner = by_holder.remove(&holder).unwrap_or_default().into_iter().rev().enumerate();
            stack.extend(inner.map(|(from_end, node)| TreeEntry { node, depth, is_last: from_end == 0 }));
        };
        push_inner(&mut stack, None, 0);
        let mut entries = Vec::new();
        while let Some(entry) = stack.pop() {
            push_inner(&mut stack, Some(entry.node.name.as_str()), entry.depth + 1);
            entries.push(entry);
        }
        entries
    }

    /// The listed nodes, by the name of the node that they are listed under.
    fn by_holder(&self) -> BTreeMap<Option<&'w str>, Vec<&'w Node>> {
        let listed = || self.nodes.values().filter(|node| node.kind != NodeType::StepGroup);
        // By name and not by id, so that a node with a foreign id is still listed in its place.
        let names: BTreeSet<&str> = listed().map(|node| node.name.as_str()).collect();
        let mut by_holder: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in listed() {
            let holder = node_name::outer_names(&node.name)
                .find(|outer| names.contains(outer) && !node_name::is_exit_handler_of(&node.name, outer));
            by_holder.entry(holder).or_default().push(node);
        }
        for siblings in by_holder.values_mut() {
            siblings.sort_by_cached_key(|node| (self.rank(node), natural_sort_key(&node.name)));
        }
        by_holder
    }
}
