//! Which nodes lie within which. `children` cannot say, as it also lists what comes next, but a node's
//! name extends the names of those around it.

use super::{Node, NodeType, Phase, Workflow};

impl Node {
    /// Whether it does nothing itself, and ends as the nodes in it do.
    pub fn holds_others(&self) -> bool {
        matches!(
            self.kind,
            NodeType::Steps | NodeType::StepGroup | NodeType::Dag | NodeType::TaskGroup | NodeType::Retry
        )
    }
}

impl Workflow {
    /// `node`, and then the nodes around it, outwards. A hook counts as within what it follows.
    pub fn outwards<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        let names = node.name.rmatch_indices(['.', '[', '(']).map(|(end, _)| &node.name[..end]);
        std::iter::once(node).chain(names.filter_map(|name| self.node(name)))
    }

    /// Whether a retry of the workflow leaves this node as it ended, even if it failed: what holds it
    /// has succeeded all the same, or has had a later attempt.
    pub fn is_outlived(&self, node: &Node) -> bool {
        let has_successor = |attempt: &Node| {
            let (stem, number) = attempt.name.strip_suffix(')')?.rsplit_once('(')?;
            self.node(&format!("{stem}({})", number.parse::<u64>().ok()?.checked_add(1)?))
        };
        self.outwards(node).skip(1).any(|outer| outer.phase == Phase::Succeeded)
            || self.outwards(node).any(|it| it.node_flag.retried && has_successor(it).is_some())
    }
}
