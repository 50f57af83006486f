//! The stored form of every node's [`Cause`] and [`Wait`], and of the workflow's own.
//!
//! It is part of the state annotation. A field on each node would not last: Argo's full CRDs prune what
//! they do not know, and its clients drop it when they write a status back.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cause, Node, NodeId, NodeType, Phase, Status, WHOLE_WORKFLOW, Wait};

#[derive(Serialize, Deserialize)]
pub(super) struct CausesAndWaits {
    causes: Vec<NodesWith>,
    waits: Vec<NodesWith>,
}

/// One value, and all the nodes that have it.
#[derive(Serialize, Deserialize)]
struct NodesWith {
    value: Value,
    nodes: Vec<NodeId>,
}

impl CausesAndWaits {
    /// Leaves out the values that [`Self::apply`] assumes by default, which keeps a wide loop's state small.
    pub fn of(status: &Status) -> Self {
        let failed = status.nodes.iter().filter(|(_, node)| node.phase.is_failure());
        let causes =
            failed.map(|(id, node)| (id.as_str(), &node.cause)).chain([(WHOLE_WORKFLOW, &status.cause)]);
        let open = status.nodes.iter().filter(|(_, node)| !node.phase.is_finished());
        let waits = open.filter(|(_, node)| node.wait != assumed_wait(node));
        let waits = waits.map(|(id, node)| (id.as_str(), &node.wait)).chain([(WHOLE_WORKFLOW, &status.wait)]);
        let causes = causes.filter(|(_, cause)| **cause != Some(Cause::Fault));
        Self { causes: group(causes), waits: group(waits) }
    }

    /// A client may have ended, reopened or removed nodes since this was stored, so each one's phase decides.
    pub fn apply(&self, status: &mut Status) {
        let (causes, waits) = (by_node::<Cause>(&self.causes), by_node::<Wait>(&self.waits));
        let cause =
            |id: &str, phase: Phase| phase.is_failure().then(|| causes.get(id).cloned().unwrap_or_default());
        for (id, node) in &mut status.nodes {
            node.cause = cause(id, node.phase);
            let wait = waits.get(id.as_str()).cloned().or_else(|| assumed_wait(node));
            node.wait = wait.filter(|_| !node.phase.is_finished());
        }
        status.cause = status.phase.and_then(|phase| cause(WHOLE_WORKFLOW, phase));
        status.wait = waits.get(WHOLE_WORKFLOW).cloned().filter(|_| !status.is_finished());
    }
}

fn assumed_wait(node: &Node) -> Option<Wait> {
    let is_stated = !node.message.is_empty();
    (node.kind == NodeType::Pod && node.phase == Phase::Pending && is_stated).then_some(Wait::Uncreated)
}

fn group<'a, T: Ord + Serialize + 'a>(all: impl Iterator<Item = (&'a str, &'a Option<T>)>) -> Vec<NodesWith> {
    let mut groups: BTreeMap<&T, Vec<NodeId>> = BTreeMap::new();
    for (id, value) in all.filter_map(|(id, value)| Some((id, value.as_ref()?))) {
        groups.entry(value).or_default().push(id.to_owned());
    }
    groups.into_iter().map(|(value, nodes)| NodesWith { value: json!(value), nodes }).collect()
}

/// Skips a value that only a later release knows. Its nodes still have their messages.
fn by_node<T: Clone + DeserializeOwned>(groups: &[NodesWith]) -> BTreeMap<&str, T> {
    let known = groups.iter().filter_map(|shared| Some((T::deserialize(&shared.value).ok()?, &shared.nodes)));
    known.flat_map(|(value, nodes)| nodes.iter().map(move |id| (id.as_str(), value.clone()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::{Disruption, Outcome, Workflow};

    /// A workflow with nodes that have ended or wait in these ways, as it is stored.
    fn stored(ends: &[Outcome], waits: &[Wait]) -> Value {
        let mut workflow = Workflow::decode(json!({"metadata": {"name": "w", "uid": "1"}})).unwrap();
        for (number, outcome) in ends.iter().enumerate() {
            workflow
                .status
                .nodes
                .entry(format!("end-{number}"))
                .or_default()
                .end(outcome.clone(), Default::default());
        }
        for (number, wait) in waits.iter().enumerate() {
            workflow
                .status
                .nodes
                .entry(format!("wait-{number}"))
                .or_default()
                .set_wait(Some(wait.clone().into()));
        }
        let object: Value = serde_json::from_slice(&workflow.encode().unwrap()).unwrap();
        assert_eq!(Workflow::decode(object.clone()).unwrap().status, workflow.status);
        object
    }

    #[test]
    fn a_message_decides_nothing_whatever_it_says() {
        let deleted = Cause::Disrupted(Disruption::Deleted);
        let mut object = stored(&[deleted.clone().into(), Outcome::error("pod deleted")], &[Wait::Resume]);
        for reworded in ["end-0", "wait-0"] {
            object["status"]["nodes"][reworded]["message"] = "stopping".into();
        }
        let nodes = Workflow::decode(object).unwrap().status.nodes;
        assert_eq!((&nodes["end-0"].cause, &nodes["end-1"].cause), (&Some(deleted), &Some(Cause::Fault)));
        assert_eq!(nodes["wait-0"].wait, Some(Wait::Resume));
    }

    #[test]
    fn a_node_that_a_client_has_ended_or_reopened_loses_what_it_had() {
        let mut object = stored(&[Cause::Deadline.into()], &[Wait::Resume]);
        object["status"]["nodes"]["end-0"]["phase"] = "Running".into();
        object["status"]["nodes"]["wait-0"]["phase"] = "Failed".into();
        let nodes = Workflow::decode(object).unwrap().status.nodes;
        let read: Vec<_> = nodes.into_values().map(|node| (node.cause, node.wait)).collect();
        assert_eq!(read, [(None, None), (Some(Cause::Fault), None)]);
    }

    #[test]
    fn steps_that_only_wait_for_their_turn_take_no_room() {
        let state = |count| stored(&[], &vec![Wait::Uncreated; count])["metadata"]["annotations"].take();
        assert_eq!(state(10_000), state(1));
    }
}
