//! Decides when a pod on a node that is not Ready is given up, and what its step says until then.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::config::NODE_LOST_SECONDS;
use podreeve_model::status::Wait;
use serde_json::Value;

use super::TrackedPod;
use crate::pod::{NOT_READY_TAINT, UNREACHABLE_TAINT, unready_since};
use crate::reconciler::SharedState;

/// The cluster's nodes that are not Ready.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnreadyNodes {
    by_name: BTreeMap<String, Unready>,
    /// More than half of all nodes are among them, so the control plane is the likelier fault.
    are_most: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Unready {
    since: Timestamp,
    /// The taint that Kubernetes gives a node in this state.
    taint: &'static str,
}

/// Works [`UnreadyNodes`] out from Node objects.
#[derive(Default)]
pub struct NodeHealth {
    names: BTreeSet<String>,
    pub unready: UnreadyNodes,
}

impl NodeHealth {
    pub fn see(&mut self, node: &Value) {
        let name = name_of(node);
        self.names.insert(name.into());
        let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
        let is_silent = conditions.any(|it| it["type"] == "Ready" && it["status"] == "Unknown");
        let taint = if is_silent { UNREACHABLE_TAINT } else { NOT_READY_TAINT };
        match unready_since(node) {
            Some(since) => {
                self.unready.by_name.entry(name.into()).or_insert(Unready { since, taint }).taint = taint
            }
            None => drop(self.unready.by_name.remove(name)),
        }
    }

    /// Kubernetes itself fails the pods of a node that is deleted.
    pub fn forget(&mut self, node: &Value) {
        self.names.remove(name_of(node));
        self.unready.by_name.remove(name_of(node));
    }

    /// Takes in all the nodes that there are.
    pub fn list(&mut self, nodes: &[Value]) {
        self.names.clear();
        nodes.iter().for_each(|node| self.see(node));
        self.unready.by_name.retain(|name, _| self.names.contains(name));
    }

    /// Call it after each change. When an outage ends, the nodes that are still to come back get their whole time.
    pub fn review(&mut self, now: Timestamp) {
        let UnreadyNodes { by_name, are_most } = &mut self.unready;
        if std::mem::replace(are_most, by_name.len() * 2 > self.names.len()) && !*are_most {
            by_name.values_mut().for_each(|unready| unready.since = now);
        }
    }
}

fn name_of(node: &Value) -> &str {
    node["metadata"]["name"].as_str().unwrap_or_default()
}

impl UnreadyNodes {
    pub fn contains(&self, node: &str) -> bool {
        self.by_name.contains_key(node)
    }

    pub fn are_most(&self) -> bool {
        self.are_most
    }
}

/// What becomes of a pod, as things stand.
#[derive(Default)]
pub(super) struct NodeLossDecision {
    /// When it counts as lost, and why.
    pub loss: Option<(Timestamp, String)>,
    /// What its step says, if its node is not Ready.
    pub wait: Option<Wait>,
}

impl TrackedPod {
    pub(super) fn node_loss(&self, shared_state: &SharedState) -> NodeLossDecision {
        let (pod, nodes) = (&self.pod, &shared_state.unready_nodes);
        let (node, unready) = (&pod.spec.node_name, nodes.by_name.get(&pod.spec.node_name));
        if pod.is_over() || (unready.is_none() && !pod.is_deleted()) {
            return NodeLossDecision::default();
        }
        let kept = |wait| NodeLossDecision { loss: None, wait: unready.map(|_| wait) };
        // A connected executor proves that the pod runs, whatever its kubelet says, and a retry would run beside it.
        let Some(disconnected) = self.disconnected_since else {
            return kept(Wait::NodeNotReadyButConnected { node: node.clone() });
        };
        if nodes.are_most && unready.is_some() {
            return kept(Wait::MostNodesNotReady { node: node.clone() });
        }
        let seconds = i64::from(shared_state.config.node_lost_seconds.unwrap_or(NODE_LOST_SECONDS));
        let after = |time: Timestamp, seconds| {
            time.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
        };
        // A toleration asks for a pod to be left running, so it counts for nothing once the pod is to end.
        let is_to_end = pod.is_deleted() || self.stopping_since.is_some();
        let toleration =
            unready.and_then(|it| pod.own_toleration(it.taint, &self.info)).filter(|_| !is_to_end);
        let timeout = match toleration.map(|toleration| toleration.toleration_seconds) {
            Some(None) => return kept(Wait::NodeNotReadyButTolerated { node: node.clone() }),
            Some(Some(tolerated)) => tolerated.max(seconds),
            None => seconds,
        };
        let silent = unready
            .map(|it| (after(it.since, timeout), format!("node {node} has not been Ready for {timeout} s")));
        let overdue = (pod.metadata.deletion_timestamp).map(|due| {
            (after(due, seconds), format!("node {node} had not ended it {seconds} s after it was due"))
        });
        let loss = silent.into_iter().chain(overdue).min();
        // An executor needs time to find a new leader, or to mend its connection.
        let loss = loss.map(|(time, why)| (time.max(after(disconnected, seconds)), why));
        let until = loss
            .as_ref()
            .filter(|_| unready.is_some())
            .map(|(time, _)| podreeve_model::status::whole_seconds(*time));
        NodeLossDecision { wait: until.map(|until| Wait::NodeNotReady { node: node.clone(), until }), loss }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(name: &str, ready: &str) -> Value {
        let condition =
            json!({"type": "Ready", "status": ready, "lastTransitionTime": Timestamp::UNIX_EPOCH});
        json!({"metadata": {"name": name}, "status": {"conditions": [condition]}})
    }

    #[test]
    fn half_of_the_nodes_are_no_outage_and_the_end_of_one_starts_the_clock_again() {
        let (mut health, now) = (NodeHealth::default(), Timestamp::from_second(500).unwrap());
        let mut show = |a, b| {
            health.list(&[node("a", a), node("b", b)]);
            health.review(now);
            (health.unready.are_most, health.unready.by_name["a"].since.as_second())
        };
        assert_eq!(show("Unknown", "True"), (false, 0));
        assert_eq!(show("Unknown", "False"), (true, 0));
        assert_eq!(show("Unknown", "True"), (false, 500));
        assert_eq!(show("Unknown", "True"), (false, 500));
    }
}
