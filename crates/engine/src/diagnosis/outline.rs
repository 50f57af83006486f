//! Looks up what the diagnosis and the timeline need about a node: its label, its template and its pod.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use podreeve_model::manifest::{self, Template};
use podreeve_model::status::{Node, NodeType, Workflow, short_name};
use podreeve_model::text::{natural_sort_key, printable};

use crate::pod::Pod;

pub struct Outline<'a> {
    workflow: &'a Workflow,
    pods: HashMap<&'a str, &'a Pod>,
    /// The message of each loop and each retry, with the id of its boundary.
    inner_messages: HashSet<(&'a str, &'a str)>,
}

impl<'a> Outline<'a> {
    pub fn new(workflow: &'a Workflow, pods: &'a [Pod]) -> Self {
        let is_current = |pod: &&Pod| match pod.attempt_info().map(|info| pod.attempt(&info)) {
            Some(attempt) if workflow.awaits(&workflow.state.attempt(&attempt.node)) => {
                workflow.awaits(&attempt)
            }
            _ => true,
        };
        let pods = pods.iter().filter(is_current).filter_map(|pod| Some((pod.node_id()?, pod))).collect();
        let groups = workflow
            .status
            .nodes
            .values()
            .filter(|node| matches!(node.kind, NodeType::TaskGroup | NodeType::Retry));
        let inner_messages = groups.map(|node| (node.boundary.as_str(), node.message.as_str())).collect();
        Self { workflow, pods, inner_messages }
    }

    /// Every node, ordered by start time and then by name, with `item(2)` before `item(10)`.
    pub fn in_order(&self) -> Vec<&'a Node> {
        let mut nodes: Vec<_> = self.workflow.status.nodes.values().collect();
        nodes.sort_by_cached_key(|node| (node.started_at, natural_sort_key(&node.name)));
        nodes
    }

    /// The pod of the node's current attempt.
    pub fn pod(&self, node: &Node) -> Option<&'a Pod> {
        self.pods.get(node.id.as_str()).copied()
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&'a Node> {
        self.workflow.status.nodes.get(pod.node_id()?).filter(|node| self.pod(node).is_some())
    }

    pub fn pods(&self) -> impl Iterator<Item = (&'a Node, &'a Pod)> {
        self.pods.values().filter_map(|pod| Some((self.node_of(pod)?, *pod)))
    }

    /// Its display name, after those of the nested templates that it is in.
    pub fn label(&self, node: &Node) -> String {
        self.label_within(&node.boundary, &short_name(node))
    }

    pub fn label_within(&self, boundary: &str, name: &str) -> String {
        let scopes =
            self.workflow.tree().boundaries(boundary).filter(|scope| scope.name != self.workflow.name());
        let mut parts: Vec<_> = std::iter::once(printable(name)).chain(scopes.map(short_name)).collect();
        // Recursion can make it any length.
        if parts.len() > 4 {
            parts.splice(3..parts.len() - 1, ["…".into()]);
        }
        parts.reverse();
        parts.join("/")
    }

    /// Whether its message is only that of a loop or a retry within it.
    pub fn repeats_inner_message(&self, node: &Node) -> bool {
        self.inner_messages.contains(&(node.id.as_str(), node.message.as_str()))
    }

    /// The node's template with `templateDefaults` merged in and its tags unreplaced. `None` for an inline
    /// template.
    pub fn template(&self, node: &Node) -> Option<Cow<'a, Template>> {
        let (spec, written) = (self.workflow.running_spec()?, self.workflow.template_of(node)?);
        match &spec.template_defaults {
            Some(defaults) => manifest::with_defaults(written, defaults).ok().map(Cow::Owned),
            None => Some(Cow::Borrowed(written)),
        }
    }
}
