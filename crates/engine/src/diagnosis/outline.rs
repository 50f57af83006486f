//! Looks up what the diagnosis and the timeline need about a node: its label, its template and its pod.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use podreeve_model::manifest::{self, Template};
use podreeve_model::status::{Node, NodeType, Workflow, short_name};
use podreeve_model::text::{natural_sort_key, printable};

use super::warm;
use crate::pod::{Pod, Reuse};

pub struct Outline<'a> {
    workflow: &'a Workflow,
    pods: HashMap<&'a str, &'a Pod>,
    reused: BTreeMap<Reuse, Vec<&'a Pod>>,
    /// Made ahead, and not given their steps.
    unused: Vec<&'a Pod>,
    /// The message of each loop and each retry, with the id of its boundary.
    inner_messages: HashSet<(&'a str, &'a str)>,
}

impl<'a> Outline<'a> {
    pub fn new(workflow: &'a Workflow, pods: &'a [Pod]) -> Self {
        let is_current = |pod: &Pod| match pod.attempt_info().map(|info| pod.attempt(&info)) {
            Some(attempt) if workflow.awaits(&workflow.state.attempt(&attempt.node)) => {
                workflow.awaits(&attempt)
            }
            _ => true,
        };
        let (mut by_node, mut reused, mut unused) =
            (HashMap::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for pod in pods {
            if let Some(reuse) = warm::reuse_of(pod) {
                reused.entry(reuse).or_default().push(pod);
                by_node.extend(running_item(workflow, pod).map(|node| (node.id.as_str(), pod)));
            } else if warm::is_unused(workflow, pod) {
                unused.push(pod);
            } else if let Some(node) = pod.node_id().filter(|_| is_current(pod)) {
                by_node.insert(node, pod);
            }
        }
        let groups = workflow
            .status
            .nodes
            .values()
            .filter(|node| matches!(node.kind, NodeType::TaskGroup | NodeType::Retry));
        let inner_messages = groups.map(|node| (node.boundary.as_str(), node.message.as_str())).collect();
        Self { workflow, pods: by_node, reused, unused, inner_messages }
    }

    /// Every node, ordered by start time and then by name, with `item(2)` before `item(10)`.
    pub fn in_order(&self) -> Vec<&'a Node> {
        let mut nodes: Vec<_> = self.workflow.status.nodes.values().collect();
        nodes.sort_by_cached_key(|node| (node.started_at, natural_sort_key(&node.name)));
        nodes
    }

    /// The pod of the node's current attempt. A reused pod is an item's only while it runs that item.
    pub fn pod(&self, node: &Node) -> Option<&'a Pod> {
        self.pods.get(node.id.as_str()).copied()
    }

    /// The reused pods of the node's loop.
    pub fn reused_pods(&self, node: &Node) -> &[&'a Pod] {
        let pods = (!self.reused.is_empty()).then(|| self.reused.get(&warm::loop_of(self.workflow, node)?));
        pods.flatten().map_or(&[], Vec::as_slice)
    }

    pub fn unused_pods(&self) -> &[&'a Pod] {
        &self.unused
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&'a Node> {
        self.pods().find(|(_, known)| known.metadata.uid == pod.metadata.uid).map(|(node, _)| node)
    }

    pub fn pods(&self) -> impl Iterator<Item = (&'a Node, &'a Pod)> {
        self.pods.iter().filter_map(|(node, pod)| Some((self.workflow.status.nodes.get(*node)?, *pod)))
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

fn running_item<'w>(workflow: &'w Workflow, reused: &Pod) -> Option<&'w Node> {
    let assigned = workflow.state.warm_pods.get(&reused.metadata.uid)?.attempts.keys();
    let mut nodes = assigned.filter_map(|id| workflow.status.nodes.get(id));
    nodes.find(|node| warm::running_pod(workflow, node).is_some())
}
