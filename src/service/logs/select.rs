//! Chooses the logs that the name of a step or a pod stands for.

use std::collections::{BTreeSet, HashMap};

use podreeve_engine::pod::MAIN;
use podreeve_model::status::{Node, NodeType, RunningOrder, Workflow, has_pod, names, node_name, short_name};
use podreeve_model::text::printable;

use super::{Log, LogOptions};

impl LogOptions {
    /// The nodes that the step's name can mean.
    pub(super) fn named_nodes<'w>(&self, workflow: &'w Workflow) -> Vec<&'w Node> {
        let Some(step) = &self.step else { return Vec::new() };
        let is_named = |node: &&Node| {
            [&node.display_name, &node.name, &node.id].contains(&step)
                || self.names_loop_of(node)
                || (has_pod(node) && names::pod_name(workflow.name(), node) == *step)
        };
        workflow.status.nodes.values().filter(is_named).collect()
    }

    /// Whether `node` is an item of the loop that was asked for. A loop among steps has no node of its own.
    fn names_loop_of(&self, node: &Node) -> bool {
        self.step.as_deref().is_some_and(|step| {
            node_name::is_item_or_attempt_of(&node.display_name, step)
                || node_name::loop_of(&node.name) == Some(step)
        })
    }

    /// Whether the step that was asked for has ended, with no item of it still to come.
    pub(super) fn has_step_ended(&self, workflow: &Workflow) -> bool {
        let has_ended = |node: &&Node| {
            let with_group = if self.names_loop_of(node) { 2 } else { 1 };
            workflow.tree().ancestors(node).take(with_group).all(|it| it.phase.is_finished())
        };
        let named = self.named_nodes(workflow);
        !named.is_empty() && named.iter().all(has_ended)
    }

    /// The logs that are asked for, in running order.
    pub(super) fn logs(&self, workflow: &Workflow) -> Vec<Log> {
        let (nodes, named) = (&workflow.status.nodes, self.named_nodes(workflow));
        let alone =
            named.first().filter(|only| named.len() == 1 && !self.names_loop_of(only)).map(|it| &it.id);
        let named: BTreeSet<_> = named.iter().map(|node| &node.id).collect();
        let is_chosen =
            |node| self.step.is_none() || workflow.tree().ancestors(node).any(|it| named.contains(&it.id));
        // Each container of a `containerSet` is a step, with a node of its own inside its pod's.
        let mut sets = HashMap::<&str, Vec<&Node>>::new();
        for member in nodes.values().filter(|it| it.kind == NodeType::Container && self.container.is_none()) {
            sets.entry(&member.boundary).or_default().push(member);
        }
        let mut logs = Vec::new();
        let in_order = RunningOrder::of(nodes).depth_first().into_iter().map(|entry| entry.node);
        for pod in in_order.filter(|node| has_pod(node)) {
            for step in sets.remove(&*pod.id).unwrap_or(vec![pod]).into_iter().filter(|step| is_chosen(step))
            {
                let member = node_name::child_name(&step.name, &pod.name);
                let label = match member {
                    Some(member) => format!("{}/{}", short_name(pod), printable(member)),
                    None => short_name(pod),
                };
                let container = member.or(self.container.as_deref()).unwrap_or(MAIN).into();
                logs.push(Log {
                    node: pod.clone(),
                    container,
                    label: (alone != Some(&step.id)).then_some(label),
                    reused_pod: None,
                });
            }
        }
        logs
    }
}
