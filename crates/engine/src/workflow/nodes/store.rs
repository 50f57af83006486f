//! Finds, adds and finishes nodes, and keeps the index and the budget in step with each change.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use podreeve_model::status::{
    Node, NodeId, NodeProgress, NodeType, Outcome, Phase, StatedWait, Wait, Workflow, names, node_name,
    whole_seconds,
};

use super::counts::ActiveCounts;
use super::global_outputs;
use super::index::Index;
use crate::workflow::budget::Budget;

/// What it costs to find a node, in the budget's steps.
pub(super) const LOOKUP_STEPS: usize = 8;

/// Where a new node goes.
#[derive(Clone, Copy)]
pub struct NodePosition<'a> {
    pub name: &'a str,
    /// The steps or DAG node that it belongs to, if any.
    pub boundary: &'a str,
    /// The nodes that have it as a child.
    pub parents: &'a [NodeId],
}

/// The workflow that a pass is changing.
pub struct NodeStore<'a> {
    /// Nodes are added and finished only by the store's methods, which keep the index right.
    pub workflow: &'a mut Workflow,
    pub budget: &'a Budget,
    pub now: Timestamp,
    /// The phase that the entrypoint has ended with. Hooks read it as `workflow.status`.
    pub entrypoint_phase: Option<Phase>,
    /// The names of the nodes that this pass has reopened for a retry, until their inputs are bound again.
    pub reopened: BTreeSet<String>,
    index: Index,
    counts: ActiveCounts,
    /// The nodes that this pass has added, each with the number of the walk that added it.
    added: HashMap<NodeId, usize>,
    walk: usize,
    is_changed: bool,
    is_urgent: bool,
}

/// Walks, and what they have changed.
impl<'a> NodeStore<'a> {
    /// `index` is the one that the last pass left, if the driver has kept it.
    pub fn new(workflow: &'a mut Workflow, index: Option<Index>, budget: &'a Budget, now: Timestamp) -> Self {
        Self {
            index: index.unwrap_or_else(|| Index::of(&mut workflow.status.nodes)),
            workflow,
            budget,
            now,
            entrypoint_phase: None,
            reopened: BTreeSet::new(),
            counts: ActiveCounts::default(),
            added: HashMap::new(),
            walk: 0,
            is_changed: false,
            is_urgent: false,
        }
    }

    pub fn begin_walk(&mut self) {
        self.counts = self.index.counts(&mut self.workflow.status.nodes);
        self.budget.step(self.index.unfinished());
        self.walk += 1;
        self.is_changed = false;
    }

    /// Counts all nodes again, after some have been removed or reopened.
    pub fn reindex(&mut self) {
        self.index = Index::of(&mut self.workflow.status.nodes);
        self.counts = self.index.counts(&mut self.workflow.status.nodes);
    }

    /// Writes the workflow's `progress`, and returns the index for the next pass.
    pub fn into_index(self) -> Index {
        let status = &mut self.workflow.status;
        if status.started_at.is_some() {
            status.progress = self.index.progress();
        }
        self.index
    }

    /// Notes a change that the driver must store before it acts on the plan.
    pub fn mark_urgent(&mut self) {
        self.is_urgent = true;
    }

    /// As [`Self::mark_urgent`], for a change that another walk may act on too.
    pub fn mark_changed(&mut self) {
        (self.is_changed, self.is_urgent) = (true, true);
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Whether the current walk has made a change that calls for another walk.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Whether the walk must give up. A walk over an aborted workflow never does, since it has to end that workflow.
    pub fn is_over_budget(&self) -> bool {
        self.budget.exceeded().is_some() && self.workflow.state.aborted.is_none()
    }

    /// Adds the current step's expressions to the run's total. Call it only for what happens once to a node,
    /// so that the total does not depend on the number of passes.
    pub fn record_evaluation(&mut self) {
        self.budget.add_to_run(&mut self.workflow.state.evaluation_steps);
    }
}

/// Reading nodes.
impl NodeStore<'_> {
    pub fn find(&self, name: &str) -> Option<&Node> {
        self.budget.step(LOOKUP_STEPS);
        self.budget.scan(name.len());
        self.workflow.node(name)
    }

    pub fn find_id(&self, name: &str) -> Option<NodeId> {
        self.find(name).map(|node| node.id.clone())
    }

    /// The node with an id that this pass has found or added.
    pub fn get(&self, id: &str) -> &Node {
        &self.workflow.status.nodes[id]
    }

    /// The id that the node of this name has, or would get.
    pub fn id_for(&self, name: &str) -> NodeId {
        let free = || {
            let ids = names::node_ids(self.workflow.name(), name);
            ids.reduce(|id, spare| if self.workflow.status.nodes.contains_key(&id) { spare } else { id })
        };
        self.find_id(name).or_else(free).unwrap_or_default()
    }

    pub fn children<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        self.workflow.tree().children(node).inspect(|_| self.budget.step(LOOKUP_STEPS))
    }

    /// The children that are inside a node, without those that come after it.
    pub fn members<'n>(&'n self, node: &'n Node) -> impl Iterator<Item = &'n Node> {
        self.children(node).filter(|child| node.contains(child))
    }

    /// Whether this pass has added the node.
    pub fn is_added(&self, id: &str) -> bool {
        self.added.contains_key(id)
    }

    pub fn counts(&self) -> &ActiveCounts {
        &self.counts
    }

    /// The finished nodes whose pod was disrupted.
    pub fn disrupted(&self) -> &BTreeSet<NodeId> {
        &self.index.disrupted
    }

    /// Checks that the nodes would be within their limits with `extra_bytes` more.
    pub fn check_size(&self, extra_bytes: usize) {
        self.budget.check_nodes(self.workflow.status.nodes.len(), self.index.bytes + extra_bytes);
    }
}

/// Changing nodes.
impl NodeStore<'_> {
    pub fn get_mut(&mut self, id: &str) -> &mut Node {
        self.workflow.status.nodes.get_mut(id).expect("this pass has found or added it")
    }

    /// Adds a node. The caller fills in only its kind, its phase and what is particular to it.
    pub fn add(&mut self, position: NodePosition, mut node: Node) -> NodeId {
        let id = self.id_for(position.name);
        node.id.clone_from(&id);
        node.name = position.name.to_owned();
        if node.display_name.is_empty() {
            let boundary = self.workflow.status.nodes.get(position.boundary);
            let within = boundary.map(|boundary| node_name::display_name(position.name, &boundary.name));
            node.display_name = within.unwrap_or(position.name).to_owned();
        }
        node.boundary = position.boundary.to_owned();
        node.started_at = Some(whole_seconds(self.now));
        node.finished_at = node.phase.is_finished().then(|| whole_seconds(self.now));
        self.counts.count(&node);
        self.index.insert(&id, &mut node);
        self.index.add_edges(position.parents.len());
        self.budget.step(LOOKUP_STEPS * position.parents.len());
        self.added.insert(id.clone(), self.walk);
        self.workflow.status.nodes.insert(id.clone(), node);
        for parent in position.parents {
            if let Some(parent) = self.workflow.status.nodes.get_mut(parent)
                && parent.children.last() != Some(&id)
            {
                parent.children.push(id.clone());
            }
        }
        self.check_size(0);
        self.record_evaluation();
        self.mark_changed();
        id
    }

    /// Adds the node of a step that does not run.
    pub fn add_skipped(&mut self, position: NodePosition, outcome: Outcome, mut node: Node) -> NodeId {
        node.end(outcome, self.now);
        self.add(position, Node { kind: NodeType::Skipped, ..node })
    }

    /// Removes the nodes that this pass has added. The caller must [`reindex`](Self::reindex) afterwards.
    pub fn remove_added(&mut self) {
        let (added, nodes) = (std::mem::take(&mut self.added), &mut self.workflow.status.nodes);
        nodes.retain(|id, _| !added.contains_key(id));
        for node in nodes.values_mut() {
            node.children.retain(|id| !added.contains_key(id));
            node.outbound_nodes.retain(|id| !added.contains_key(id));
        }
    }

    pub fn add_edge(&mut self, parent: &str, child: NodeId) {
        self.index.add_edges(1);
        self.get_mut(parent).children.push(child);
    }

    pub fn set_outbound(&mut self, id: &str, last: Vec<NodeId>) {
        self.index.add_edges(last.len().saturating_sub(self.get(id).outbound_nodes.len()));
        self.get_mut(id).outbound_nodes = last;
        self.check_size(0);
    }

    /// Measures a node again, after something has been put in it.
    pub fn update_index(&mut self, id: &str) {
        if self.workflow.status.nodes.get_mut(id).is_some_and(|node| self.index.update(id, node)) {
            self.check_size(0);
        }
    }

    pub fn set_progress(&mut self, id: &str, progress: NodeProgress) {
        if let Some(node) = self.workflow.status.nodes.get_mut(id) {
            self.index.set_progress(node, Some(progress));
        }
    }

    /// Says what an unfinished node waits for.
    pub fn set_wait(&mut self, id: &str, reason: Option<StatedWait>) {
        let node = self.get_mut(id);
        // `node set` may have given a suspended step a message, which stays for as long as its wait does.
        let keeps_message = node.kind == NodeType::Suspend
            && matches!(node.wait, Some(Wait::Resume | Wait::Timer { .. }))
            && node.wait.as_ref() == reason.as_ref().map(|stated| &stated.wait);
        if !node.phase.is_finished() && !keeps_message {
            node.set_wait(reason);
            self.update_index(id);
        }
    }

    /// Lets a node go on once it has its locks, or its turn after a retry. From now on it counts against `parallelism`.
    pub fn end_wait(&mut self, id: &str) {
        let node = self.get_mut(id);
        node.synchronization_status = None;
        node.set_wait(None);
        node.phase = if node.kind == NodeType::Pod { Phase::Pending } else { Phase::Running };
        self.counts.count(&self.workflow.status.nodes[id]);
        self.mark_changed();
    }

    /// Ends a node, unless it has ended. It does nothing once the budget is exceeded, because the outcome
    /// may then come from a tag that was not replaced.
    pub fn finish(&mut self, id: &str, outcome: Outcome) {
        let now = whole_seconds(self.now);
        if self.get(id).phase.is_finished() || self.is_over_budget() {
            return;
        }
        if self.added.get(id) == Some(&self.walk) {
            self.counts.release(&self.workflow.status.nodes[id]);
        }
        let node = self.get_mut(id);
        node.end(outcome, now);
        node.synchronization_status = None;
        if node.phase == Phase::Succeeded && node.memoization_status.as_ref().is_some_and(|memo| !memo.hit) {
            self.workflow.state.uncached.insert(id.to_owned());
        }
        self.counts.count(&self.workflow.status.nodes[id]);
        self.workflow.state.replaced.remove(id);
        self.workflow.state.restarting.remove(id);
        self.workflow.state.closing.remove(id);
        global_outputs::export(&mut self.workflow.status, id);
        self.update_index(id);
        self.record_evaluation();
        self.mark_changed();
    }

    /// Ends the unfinished nodes whose names are chosen. It is for nodes that no walk will reach, such as
    /// those of a step that was edited out of the spec.
    pub fn finish_all(&mut self, is_chosen: impl Fn(&str) -> bool, outcome: &Outcome) {
        let nodes = self.workflow.status.nodes.values();
        let unfinished = nodes.filter(|node| !node.phase.is_finished() && is_chosen(&node.name));
        for id in unfinished.map(|node| node.id.clone()).collect::<Vec<_>>() {
            self.finish(&id, outcome.clone());
        }
    }
}
