//! Gives each container of a `containerSet` a node, linked as the containers depend on one another.

use podreeve_model::manifest::ContainerSet;
use podreeve_model::status::{Node, NodeType, Outcome, Phase, node_name};
use serde_json::Value;

use crate::workflow::interface::world::{Observation, State};
use crate::workflow::nodes::{NodePosition, NodeStore};

/// Adds the nodes of the containers in the Pod node `pod`, and brings their phases up to date.
pub fn sync(nodes: &mut NodeStore, pod: &str, set: &ContainerSet, observation: Option<&Observation>) {
    let pod_name = nodes.get(pod).name.clone();
    let name_of = |container: &Value| node_name::child(&pod_name, container.as_str().unwrap_or_default());
    let mut links = Vec::new();
    for container in &set.containers {
        if nodes.is_over_budget() {
            return;
        }
        let own = container.get("name").unwrap_or(&Value::Null);
        let name = name_of(own);
        let id = nodes.find_id(&name).unwrap_or_else(|| {
            let needs = container.get("dependencies").and_then(Value::as_array).into_iter().flatten();
            let needs: Vec<_> = needs.collect();
            let parents = if needs.is_empty() { vec![pod.to_owned()] } else { Vec::new() };
            let draft = Node { kind: NodeType::Container, ..Node::default() };
            let id = nodes.add(NodePosition { name: &name, boundary: pod, parents: &parents }, draft);
            links.extend(needs.into_iter().map(|need| (need, id.clone())));
            id
        });
        match observation.and_then(|observation| observation.members.get(own.as_str()?)) {
            Some(State::Ended(ending)) => nodes.finish(&id, ending.outcome.clone()),
            Some(State::Running { .. }) if nodes.get(&id).phase == Phase::Pending => {
                nodes.get_mut(&id).phase = Phase::Running
            }
            _ => {}
        }
    }
    for (need, id) in links {
        if nodes.is_over_budget() {
            return;
        }
        if let Some(need) = nodes.find_id(&name_of(need)) {
            nodes.add_edge(&need, id);
        }
    }
}

/// Ends the containers' nodes that are still unfinished as their pod has ended.
pub fn finish(nodes: &mut NodeStore, pod_name: &str, set: &ContainerSet, outcome: &Outcome) {
    for container in &set.containers {
        let name = container.get("name").and_then(Value::as_str).unwrap_or_default();
        if let Some(id) = nodes.find_id(&node_name::child(pod_name, name)) {
            nodes.finish(&id, outcome.clone());
        }
    }
}

/// Makes every container's node Pending again, for a restart of the Pod node `pod`.
pub fn reopen(nodes: &mut NodeStore, pod: &str, set: &ContainerSet) {
    for name in set.containers.iter().filter_map(|container| container.get("name")?.as_str()) {
        if let Some(id) = nodes.find_id(&node_name::child(&nodes.get(pod).name, name)) {
            let node = nodes.get_mut(&id);
            (node.phase, node.finished_at, node.progress) = (Phase::Pending, None, String::new());
            node.set_wait(None);
        }
    }
    nodes.reindex();
}
