//! Adding, linking and finishing nodes.

use std::collections::HashMap;

use super::Pass;
use crate::status::{Node, NodeId, NodeType, Phase, StatedWait, Verdict, names};

/// Far more than a status can hold. It ends a runaway recursion before that takes all memory.
const NODE_LIMIT: usize = 250_000;

/// A step has a say in its message, and must not be able to fill the status with it.
const MESSAGE_LIMIT: usize = 16 * 1024;

/// Where a new node goes.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub name: &'a str,
    /// The steps or DAG node that it belongs to, if any.
    pub boundary: &'a str,
    /// The nodes that have it as a child.
    pub parents: &'a [NodeId],
}

impl Pass<'_> {
    pub(super) fn find(&self, name: &str) -> Option<&Node> {
        self.workflow.node(name)
    }

    pub(super) fn find_id(&self, name: &str) -> Option<NodeId> {
        self.find(name).map(|node| node.id.clone())
    }

    /// The node with an id that this pass has found or added.
    pub(super) fn node(&self, id: &str) -> &Node {
        &self.workflow.status.nodes[id]
    }

    pub(super) fn node_mut(&mut self, id: &str) -> &mut Node {
        self.workflow.status.nodes.get_mut(id).expect("this pass has found or added it")
    }

    /// The id that the node of this name has, or would get.
    pub(super) fn id_for(&self, name: &str) -> NodeId {
        let free = || {
            let ids = names::node_ids(self.workflow.name(), name);
            ids.reduce(|id, spare| if self.workflow.status.nodes.contains_key(&id) { spare } else { id })
        };
        self.find_id(name).or_else(free).unwrap_or_default()
    }

    /// Adds a node, which needs only its kind, its phase and what is particular to it.
    pub(super) fn add(&mut self, place: Place, mut node: Node) -> NodeId {
        let id = self.id_for(place.name);
        node.id.clone_from(&id);
        node.name = place.name.to_owned();
        if node.display_name.is_empty() {
            node.display_name = self.display_name(place).to_owned();
        }
        node.boundary = place.boundary.to_owned();
        node.started_at = Some(self.stamp());
        node.finished_at = node.phase.is_finished().then(|| self.stamp());
        self.tally.count(&node);
        self.workflow.status.nodes.insert(id.clone(), node);
        for parent in place.parents {
            if let Some(parent) = self.workflow.status.nodes.get_mut(parent)
                && parent.children.last() != Some(&id)
            {
                parent.children.push(id.clone());
            }
        }
        if self.workflow.status.nodes.len() > NODE_LIMIT {
            super::abort(self.workflow, format!("the workflow has more than {NODE_LIMIT} nodes"));
        }
        self.mark_moved();
        id
    }

    /// Adds the node of a step that does not run.
    pub(super) fn add_unrun(&mut self, place: Place, verdict: Verdict, mut node: Node) -> NodeId {
        node.end(verdict, self.world.now);
        self.add(place, Node { kind: NodeType::Skipped, ..node })
    }

    /// The node's name within its boundary, less its step group.
    fn display_name<'n>(&self, place: Place<'n>) -> &'n str {
        let boundary = self.workflow.status.nodes.get(place.boundary);
        let Some(rest) = boundary.and_then(|boundary| place.name.strip_prefix(&boundary.name)) else {
            return place.name;
        };
        rest.split_once('.').map_or(rest, |(_, own)| own)
    }

    /// Ends a node. One that has ended stays as it is.
    pub(super) fn finish(&mut self, id: &str, verdict: Verdict) {
        let now = self.stamp();
        let node = self.node_mut(id);
        if node.phase.is_finished() {
            return;
        }
        node.end(Verdict { message: abridged(verdict.message), ..verdict }, now);
        node.synchronization_status = None;
        if node.phase == Phase::Succeeded && node.memoization_status.as_ref().is_some_and(|memo| !memo.hit) {
            self.workflow.ledger.uncached.insert(id.to_owned());
        }
        self.tally.count(&self.workflow.status.nodes[id]);
        self.workflow.ledger.replaced.remove(id);
        self.workflow.ledger.closing.remove(id);
        self.export_globals(id);
        self.mark_moved();
    }

    /// Says what an unfinished node waits for.
    pub(super) fn explain(&mut self, id: &str, reason: Option<StatedWait>) {
        let node = self.node_mut(id);
        if !node.phase.is_finished() {
            node.set_wait(reason);
        }
    }

    /// The nodes that come last within `id`, from which clients draw the edges to what follows it.
    pub(super) fn outbound(&self, id: &str) -> Vec<NodeId> {
        let Some(node) = self.workflow.status.nodes.get(id) else { return Vec::new() };
        let inner: Vec<_> = match node.kind {
            NodeType::Steps | NodeType::Dag => node.outbound_nodes.iter().collect(),
            NodeType::StepGroup | NodeType::TaskGroup => {
                self.members(node).map(|member| &member.id).collect()
            }
            NodeType::Retry => {
                let last = self.members(node).filter(|attempt| attempt.node_flag.retried).last();
                last.map(|attempt| &attempt.id).into_iter().collect()
            }
            NodeType::Pod | NodeType::Container => {
                let pod = if node.kind == NodeType::Pod { id } else { &node.boundary };
                self.children(node).filter(|child| child.boundary == pod).map(|child| &child.id).collect()
            }
            NodeType::Skipped | NodeType::Suspend | NodeType::Http | NodeType::Plugin => Vec::new(),
        };
        let mut last: Vec<_> = match node.kind {
            _ if inner.is_empty() => vec![id.to_owned()],
            NodeType::Steps | NodeType::Dag => inner.into_iter().cloned().collect(),
            _ => inner.into_iter().flat_map(|inner| self.outbound(inner)).collect(),
        };
        last.sort();
        last.dedup();
        last
    }

    fn children<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        node.children.iter().filter_map(|child| self.workflow.status.nodes.get(child))
    }

    /// The children that are part of a node, as against those that come after it.
    pub(super) fn members<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        self.children(node)
            .filter(|child| child.name.len() > node.name.len() && is_within(&child.name, &node.name))
    }

    /// Fills in how many pods have finished, of those known so far.
    pub(super) fn count_progress(&mut self) {
        let nodes = &mut self.workflow.status.nodes;
        let mut counts: HashMap<NodeId, (usize, usize)> = HashMap::new();
        for pod in nodes.values().filter(|node| matches!(node.kind, NodeType::Pod | NodeType::Suspend)) {
            let owners = std::iter::successors(Some(pod), |node| nodes.get(&node.boundary));
            for id in owners.take(super::call::DEPTH_LIMIT + 1).map(|owner| owner.id.as_str()).chain([""]) {
                let (done, all) = counts.entry(id.to_owned()).or_default();
                *done += usize::from(pod.phase == Phase::Succeeded);
                *all += 1;
            }
        }
        for (id, (done, all)) in counts {
            let progress =
                nodes.get_mut(&id).map_or(&mut self.workflow.status.progress, |node| &mut node.progress);
            *progress = format!("{done}/{all}");
        }
    }
}

/// Whether the node named `name` is the one named `outer`, or is inside it.
pub(super) fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '(']))
}

fn abridged(message: String) -> String {
    match message.split_at(message.floor_char_boundary(MESSAGE_LIMIT)) {
        (_, "") => message,
        (kept, rest) => format!("{kept} ... and {} more bytes", rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_says_how_much_of_it_is_left_out() {
        let kept = "x".repeat(MESSAGE_LIMIT - 1);
        assert_eq!(abridged(format!("{kept}x")), format!("{kept}x"));
        assert_eq!(abridged(format!("{kept}é!")), format!("{kept} ... and 3 more bytes"));
    }
}
