//! A workflow's nodes as a tree: which node holds which, and in what order they run.
//!
//! Argo stores the nodes in a flat map. Their `children` are the edges that clients draw, which lead to what
//! comes after a node as well as to what is inside it, so only the names tell what holds what.
//!
//! The engine keeps these invariants:
//!
//! 1. A node's name is the name of the node that holds it, plus one of the suffixes in [`node_name`].
//!    The root has the workflow's name.
//! 2. A node's id is one of the three that [`names::node_ids`] derives from its name, so finding a node by
//!    its name takes no pass over the others.
//! 3. A node's `boundary` is the Steps or DAG node whose template calls it. A container's is its Pod node.
//! 4. The attempts of a Retry node are numbered from 0, with no gaps.
//! 5. The edges form no cycle.
//!
//! Any client may edit a status, so nothing here relies on them to terminate or to avoid a panic. Every walk
//! is bounded, and a node that breaks an invariant is only missed or misplaced.

pub mod node_name;
mod order;

pub use self::order::{RunningOrder, TreeEntry};
use super::{Node, NodeType, Nodes, Phase, Workflow, names};

/// More than the engine lets templates nest, so only a cycle in an edited status reaches it.
const MAX_BOUNDARIES: usize = 128;

/// A view of a workflow's nodes. It costs nothing to make, and no method passes over all the nodes.
#[derive(Clone, Copy)]
pub struct NodeTree<'w> {
    workflow_name: &'w str,
    nodes: &'w Nodes,
}

impl Workflow {
    pub fn tree(&self) -> NodeTree<'_> {
        NodeTree { workflow_name: self.name(), nodes: &self.status.nodes }
    }

    /// The node with this name.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.tree().find(name)
    }
}

impl<'w> NodeTree<'w> {
    /// The node with this name.
    pub fn find(self, name: &str) -> Option<&'w Node> {
        names::node_ids(self.workflow_name, name)
            .find_map(|id| self.nodes.get(&id).filter(|node| node.name == name))
    }

    /// The nodes that `node` is inside, innermost first. A hook counts as inside the node that it belongs to.
    pub fn holders(self, node: &'w Node) -> impl Iterator<Item = &'w Node> {
        node_name::outer_names(&node.name).filter_map(move |name| self.find(name))
    }

    /// `node` itself and then its [holders](Self::holders), as `Path::ancestors` has it.
    pub fn ancestors(self, node: &'w Node) -> impl Iterator<Item = &'w Node> {
        std::iter::once(node).chain(self.holders(node))
    }

    /// The node with the id `boundary`, then that node's boundary, and so on up to the root.
    pub fn boundaries(self, boundary: &str) -> impl Iterator<Item = &'w Node> + use<'w> {
        std::iter::successors(self.nodes.get(boundary), move |node| self.nodes.get(&node.boundary))
            .take(MAX_BOUNDARIES)
    }

    /// The nodes that the edges from `node` lead to: some are inside it, and the others come after it.
    pub fn children(self, node: &'w Node) -> impl Iterator<Item = &'w Node> {
        node.children.iter().filter_map(move |id| self.nodes.get(id))
    }

    /// The attempts of a Retry node, oldest first.
    pub fn attempts(self, retry: &'w Node) -> impl Iterator<Item = &'w Node> {
        (0..).map_while(move |number| self.find(&node_name::attempt(&retry.name, number)))
    }

    /// The Retry node that `node` is an attempt of.
    pub fn retry_of(self, node: &'w Node) -> Option<&'w Node> {
        node.node_flag.retried.then(|| self.holders(node).next())?
    }

    /// The name that the manifest gives to the step or task of `node`, without item or attempt.
    pub fn step_name(self, node: &'w Node) -> Option<&'w str> {
        node_name::step_name(&node.name, &self.nodes.get(&node.boundary)?.name)
    }

    /// Whether the outcome of `node` no longer matters: a holder has succeeded in spite of it, or it is part
    /// of an attempt that another has followed. A retry of the workflow leaves such a node as it ended.
    pub fn is_superseded(self, node: &'w Node) -> bool {
        self.holders(node).any(|holder| holder.phase == Phase::Succeeded)
            || self.ancestors(node).any(|it| it.node_flag.retried && self.next_attempt(it).is_some())
    }

    fn next_attempt(self, attempt: &Node) -> Option<&'w Node> {
        let (retry, number) = node_name::split_attempt(&attempt.name)?;
        self.find(&node_name::attempt(retry, number.checked_add(1)?))
    }
}

impl Node {
    /// Whether it runs nothing itself, and takes its outcome from the nodes inside it.
    pub fn holds_others(&self) -> bool {
        matches!(
            self.kind,
            NodeType::Steps | NodeType::StepGroup | NodeType::Dag | NodeType::TaskGroup | NodeType::Retry
        )
    }

    /// Whether `other` is inside this node, at any depth. No node contains itself.
    pub fn contains(&self, other: &Node) -> bool {
        other.name.len() > self.name.len() && node_name::is_within(&other.name, &self.name)
    }

    /// Whether it is an exit handler, of the workflow or of a step, or is inside one.
    pub fn is_in_exit_handler(&self) -> bool {
        node_name::is_in_exit_handler(&self.name)
    }
}

#[cfg(test)]
mod tests;
