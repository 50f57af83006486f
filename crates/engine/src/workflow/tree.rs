//! Adding, linking and finishing nodes.

use std::collections::HashSet;

use podreeve_model::status::{Node, NodeId, NodeType, Outcome, Phase, StatedWait, names};

use super::Pass;

/// What it costs to find a node, in steps.
const LOOK_UP: usize = 8;

/// Where a new node goes.
#[derive(Clone, Copy)]
pub(super) struct NodePosition<'a> {
    pub name: &'a str,
    /// The steps or DAG node that it belongs to, if any.
    pub boundary: &'a str,
    /// The nodes that have it as a child.
    pub parents: &'a [NodeId],
}

impl Pass<'_> {
    pub(super) fn find(&self, name: &str) -> Option<&Node> {
        self.budget.step(LOOK_UP);
        self.budget.scan(name.len());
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
    pub(super) fn add(&mut self, place: NodePosition, mut node: Node) -> NodeId {
        let id = self.id_for(place.name);
        node.id.clone_from(&id);
        node.name = place.name.to_owned();
        if node.display_name.is_empty() {
            node.display_name = self.display_name(place).to_owned();
        }
        node.boundary = place.boundary.to_owned();
        node.started_at = Some(self.now_in_seconds());
        node.finished_at = node.phase.is_finished().then(|| self.now_in_seconds());
        self.counts.count(&node);
        self.index.insert(&id, &mut node);
        self.index.add_edges(place.parents.len());
        self.budget.step(LOOK_UP * place.parents.len());
        self.added.insert(id.clone(), self.walks);
        self.workflow.status.nodes.insert(id.clone(), node);
        for parent in place.parents {
            if let Some(parent) = self.workflow.status.nodes.get_mut(parent)
                && parent.children.last() != Some(&id)
            {
                parent.children.push(id.clone());
            }
        }
        self.check_size();
        self.record_evaluation();
        self.mark_moved();
        id
    }

    pub(super) fn check_size(&self) {
        self.budget.check_nodes(self.workflow.status.nodes.len(), self.index.bytes);
    }

    /// Counts what has been put in a node.
    pub(super) fn update_index(&mut self, id: &str) {
        if self.workflow.status.nodes.get_mut(id).is_some_and(|node| self.index.update(id, node)) {
            self.check_size();
        }
    }

    pub(super) fn set_outbound(&mut self, id: &str, last: Vec<NodeId>) {
        self.index.add_edges(last.len().saturating_sub(self.node(id).outbound_nodes.len()));
        self.node_mut(id).outbound_nodes = last;
        self.check_size();
    }

    /// Adds the node of a step that does not run.
    pub(super) fn add_unrun(&mut self, place: NodePosition, verdict: Outcome, mut node: Node) -> NodeId {
        node.end(verdict, self.world.now);
        self.add(place, Node { kind: NodeType::Skipped, ..node })
    }

    /// The node's name within its boundary, less its step group.
    fn display_name<'n>(&self, place: NodePosition<'n>) -> &'n str {
        let boundary = self.workflow.status.nodes.get(place.boundary);
        let Some(rest) = boundary.and_then(|boundary| place.name.strip_prefix(&boundary.name)) else {
            return place.name;
        };
        rest.split_once('.').map_or(rest, |(_, own)| own)
    }

    /// Ends a node. One that has ended stays as it is. So does any once the budget is spent, since its
    /// verdict may come of a tag that was not replaced.
    pub(super) fn finish(&mut self, id: &str, verdict: Outcome) {
        let now = self.now_in_seconds();
        if self.node(id).phase.is_finished() || self.is_over_budget() {
            return;
        }
        if self.added.get(id) == Some(&self.walks) {
            self.counts.release(&self.workflow.status.nodes[id]);
        }
        let node = self.node_mut(id);
        node.end(verdict, now);
        node.synchronization_status = None;
        if node.phase == Phase::Succeeded && node.memoization_status.as_ref().is_some_and(|memo| !memo.hit) {
            self.workflow.state.uncached.insert(id.to_owned());
        }
        self.counts.count(&self.workflow.status.nodes[id]);
        self.workflow.state.replaced.remove(id);
        self.workflow.state.closing.remove(id);
        self.export_globals(id);
        self.update_index(id);
        self.record_evaluation();
        self.mark_moved();
    }

    /// Says what an unfinished node waits for.
    pub(super) fn explain(&mut self, id: &str, reason: Option<StatedWait>) {
        let node = self.node_mut(id);
        if !node.phase.is_finished() {
            node.set_wait(reason);
            self.update_index(id);
        }
    }

    /// The nodes that come last within `id`, from which clients draw the edges to what follows it.
    /// Many paths may lead to one node, and those of an edited status may go in a circle.
    pub(super) fn outbound(&self, id: &str) -> Vec<NodeId> {
        let Some(start) = self.workflow.status.nodes.get(id) else { return Vec::new() };
        let (mut pending, mut seen, mut last) = (vec![start], HashSet::from([id]), Vec::new());
        while let Some(node) = pending.pop() {
            let inner: Vec<_> = match node.kind {
                NodeType::Steps | NodeType::Dag if !node.outbound_nodes.is_empty() => {
                    self.budget.step(LOOK_UP * node.outbound_nodes.len());
                    last.extend(&node.outbound_nodes);
                    continue;
                }
                NodeType::StepGroup | NodeType::TaskGroup => self.members(node).collect(),
                NodeType::Retry => self
                    .members(node)
                    .filter(|attempt| attempt.node_flag.retried)
                    .last()
                    .into_iter()
                    .collect(),
                NodeType::Pod | NodeType::Container => {
                    let pod = if node.kind == NodeType::Pod { &node.id } else { &node.boundary };
                    self.children(node).filter(|child| child.boundary == *pod).collect()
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

    fn children<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        node.children.iter().filter_map(|child| {
            self.budget.step(LOOK_UP);
            self.workflow.status.nodes.get(child)
        })
    }

    /// The children that are part of a node, as against those that come after it.
    pub(super) fn members<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        self.children(node)
            .filter(|child| child.name.len() > node.name.len() && is_within(&child.name, &node.name))
    }
}

/// Whether the node named `name` is the one named `outer`, or is inside it.
pub(super) fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '(']))
}
