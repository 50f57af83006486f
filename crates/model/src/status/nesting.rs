//! Which nodes lie within which. `children` cannot say, as it also lists what comes next, but a node's
//! name extends the names of those around it.

use super::{Node, NodeType, Phase, Workflow};

/// Each of 100 nested templates adds a group, a step, an item, a hook and an attempt at most.
const MAX_OUTER_NAMES: usize = 512;

/// The names that the nodes around the one named `name` may have, outwards. An item's text is passed
/// over, since it may be long and full of dots.
pub fn outer_names(name: &str) -> impl Iterator<Item = &str> {
    let shorter =
        |name: &str| if name.ends_with(')') { name.rfind('(') } else { name.rfind(['.', '[', '(']) };
    std::iter::successors(Some(name), move |name| Some(&name[..shorter(name)?])).skip(1).take(MAX_OUTER_NAMES)
}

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
        std::iter::once(node).chain(outer_names(&node.name).filter_map(|name| self.node(name)))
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
