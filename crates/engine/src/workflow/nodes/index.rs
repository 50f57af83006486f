//! Counts over all nodes, kept up to date as nodes change, so that a walk need not visit those that have finished.

use std::collections::{BTreeSet, HashMap};

use podreeve_model::manifest::{Artifact, Parameter};
use podreeve_model::status::{Node, NodeId, NodeType, Nodes, Phase, Workflow};

use super::counts::ActiveCounts;
use crate::workflow::budget::size_as_json;

// The bytes that each of these counts as, besides its text. They take more room in memory than as JSON.
const NODE_BYTES: usize = 200;
const PARAMETER_BYTES: usize = 96;
const ARTIFACT_BYTES: usize = 512;
const EDGE_BYTES: usize = 32;

#[derive(Debug, Default)]
pub struct Index {
    /// The nodes that were unfinished when last seen, each with the size at which it is counted.
    unfinished: HashMap<NodeId, usize>,
    /// The counts over the finished nodes.
    finished: ActiveCounts,
    /// The size of all nodes, with their edges.
    pub bytes: usize,
    pub disrupted: BTreeSet<NodeId>,
    /// For each steps or DAG node, and under the empty id for the workflow.
    progress: HashMap<NodeId, PodProgress>,
    /// The changes that have not been added to `progress` yet, by the boundary of the pods that changed.
    unapplied: HashMap<NodeId, PodProgress>,
}

#[derive(Clone, Copy, Debug, Default)]
struct PodProgress {
    succeeded: usize,
    known: usize,
}

impl Index {
    pub fn of(nodes: &mut Nodes) -> Self {
        let mut index = Self::default();
        nodes.iter_mut().for_each(|(id, node)| index.insert(id, node));
        index
    }

    pub fn insert(&mut self, id: &str, node: &mut Node) {
        let size = node_size(node);
        self.bytes += size;
        self.add_edges(node.children.len() + node.outbound_nodes.len());
        self.count_pod(node, PodProgress { succeeded: 0, known: 1 });
        if node.phase.is_finished() {
            self.count_finished(id, node);
        } else {
            self.unfinished.insert(id.to_owned(), size);
        }
    }

    pub fn add_edges(&mut self, count: usize) {
        self.bytes += count * EDGE_BYTES;
    }

    /// Measures a node that was unfinished again. Returns whether the node has grown.
    pub fn update(&mut self, id: &str, node: &mut Node) -> bool {
        let Some(counted) = self.unfinished.get_mut(id) else { return false };
        let size = node_size(node);
        let before = std::mem::replace(counted, size);
        self.bytes = self.bytes + size - before;
        if node.phase.is_finished() {
            self.unfinished.remove(id);
            self.count_finished(id, node);
        }
        size > before
    }

    fn count_finished(&mut self, id: &str, node: &mut Node) {
        self.finished.count(node);
        if node.was_disrupted() {
            self.disrupted.insert(id.to_owned());
        }
        if node.phase == Phase::Succeeded {
            self.count_pod(node, PodProgress { succeeded: 1, known: 0 });
        }
    }

    fn count_pod(&mut self, node: &mut Node, change: PodProgress) {
        if matches!(node.kind, NodeType::Pod | NodeType::Suspend) {
            node.progress.replace_range(.., if change.succeeded > 0 { "1/1" } else { "0/1" });
            self.unapplied.entry(node.boundary.clone()).or_default().add(change);
        }
    }

    /// The counts as they stand. A driver may have ended a Suspend node since the last pass.
    pub fn counts(&mut self, nodes: &mut Nodes) -> ActiveCounts {
        let (mut counts, mut ended) = (self.finished.clone(), Vec::new());
        for (id, node) in self.unfinished.keys().filter_map(|id| nodes.get_key_value(id)) {
            counts.count(node);
            ended.extend(node.phase.is_finished().then(|| id.clone()));
        }
        for id in ended {
            nodes.get_mut(&id).map(|node| self.update(&id, node));
        }
        counts
    }

    pub fn unfinished(&self) -> usize {
        self.unfinished.len()
    }

    /// Fills in how many pods have finished, of those known so far.
    pub fn show_progress(&mut self, workflow: &mut Workflow) {
        let mut changed = BTreeSet::new();
        for (boundary, change) in self.unapplied.drain() {
            for id in workflow.tree().boundaries(&boundary).map(|node| node.id.as_str()).chain([""]) {
                self.progress.entry(id.to_owned()).or_default().add(change);
                changed.insert(id.to_owned());
            }
        }
        let status = &mut workflow.status;
        for id in changed {
            let PodProgress { succeeded, known } = self.progress[&id];
            *status.nodes.get_mut(&id).map_or(&mut status.progress, |node| &mut node.progress) =
                format!("{succeeded}/{known}");
        }
    }
}

impl PodProgress {
    fn add(&mut self, other: Self) {
        self.succeeded += other.succeeded;
        self.known += other.known;
    }
}

/// Roughly a node's bytes, less its edges.
pub fn node_size(node: &Node) -> usize {
    let parameter = |it: &Parameter| {
        // Only a value is measured often and may be large, so it is not written out.
        let is_plain = it.default.is_none()
            && it.value_from.is_none()
            && it.description.is_none()
            && it.global_name.is_empty()
            && it.choices.is_empty();
        let value = it.value.as_deref().map_or(0, str::len);
        PARAMETER_BYTES + if is_plain { it.name.len() + value } else { size_as_json(it) }
    };
    let values = |parameters: &[Parameter], artifacts: &[Artifact]| {
        let artifacts = artifacts.iter().map(|it| ARTIFACT_BYTES + size_as_json(it));
        parameters.iter().map(parameter).chain(artifacts).sum::<usize>()
    };
    let inputs = node.inputs.as_ref().map_or(0, |it| values(&it.parameters, &it.artifacts));
    let outputs = node
        .outputs
        .as_ref()
        .map_or(0, |it| values(&it.parameters, &it.artifacts) + it.result.as_ref().map_or(0, String::len));
    let reference = node.template_ref.as_ref().map_or(0, |it| it.name.len() + it.template.len());
    let lock = node.synchronization_status.as_ref().map_or(0, |it| it.waiting.len());
    let cache = node.memoization_status.as_ref().map_or(0, |it| it.cache_name.len());
    let texts = [&node.name, &node.display_name, &node.message, &node.template_name, &node.template_scope];
    NODE_BYTES + texts.map(String::len).iter().sum::<usize>() + inputs + outputs + reference + lock + cache
}
