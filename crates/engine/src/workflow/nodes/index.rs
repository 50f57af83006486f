//! Counts over all nodes, kept up to date as nodes change, so that a walk need not visit those that have finished.

use std::collections::{BTreeSet, HashMap};

use podreeve_model::manifest::{Artifact, Parameter};
use podreeve_model::status::{Node, NodeId, NodeProgress, Nodes};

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
    /// The sums of all nodes' own progress.
    done: u64,
    total: u64,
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
        self.count_progress(node);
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
            self.set_progress(node, None);
            self.count_finished(id, node);
        }
        size > before
    }

    fn count_finished(&mut self, id: &str, node: &Node) {
        self.finished.count(node);
        if node.was_disrupted() {
            self.disrupted.insert(id.to_owned());
        }
    }

    /// Counts the progress of an unfinished node again, after giving it a `new` one, if any.
    pub fn set_progress(&mut self, node: &mut Node, new: Option<NodeProgress>) {
        let Some(counted) = node.own_progress().and(NodeProgress::parse(&node.progress)) else { return };
        self.done -= u64::from(counted.done);
        self.total -= u64::from(counted.total);
        node.progress = new.unwrap_or(counted).to_string();
        self.count_progress(node);
    }

    fn count_progress(&mut self, node: &mut Node) {
        if let Some(own) = node.own_progress() {
            self.done += u64::from(own.done);
            self.total += u64::from(own.total);
            if NodeProgress::parse(&node.progress) != Some(own) {
                node.progress = own.to_string();
            }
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

    /// The workflow's `progress`.
    pub fn progress(&self) -> String {
        format!("{}/{}", self.done, self.total)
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
