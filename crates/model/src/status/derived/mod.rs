//! The fields that only sum up others, for clients to show: `progress`, `resourcesDuration` and `estimatedDuration`.

mod baseline;
mod progress;
mod reachable;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::baseline::Baseline;
pub use self::progress::NodeProgress;
use self::reachable::Reachable;
use super::{Node, NodeType, Status};

/// For each resource, the seconds for which one unit of it was held.
pub type ResourcesDuration = BTreeMap<String, i64>;

/// A pod may name any number of extended resources, and each costs a pass over the nodes.
const MAX_RESOURCES: usize = 32;

impl Status {
    /// Gives the workflow, and each node that runs nothing itself, the sums of the nodes that do.
    ///
    /// As in Argo, a node sums all that its `children` lead to, so a step group includes the groups after it.
    /// This passes over all nodes, so it is done for a write and not for each pass.
    pub fn sum_nodes(&mut self) {
        let reachable = Reachable::of(&self.nodes);
        let nodes: Vec<_> = self.nodes.values().collect();
        let progress: Vec<_> = nodes.iter().map(|node| node.own_progress().unwrap_or_default()).collect();
        let done = reachable.sums(|at| progress[at].done.into());
        let total = reachable.sums(|at| progress[at].total.into());

        let used: Vec<_> = nodes.iter().map(|node| own_resources(node)).collect();
        let names: BTreeSet<_> = used.iter().flatten().flat_map(|used| used.keys()).collect();
        let (mut sums, mut overall) = (vec![ResourcesDuration::new(); nodes.len()], ResourcesDuration::new());
        for name in names.into_iter().take(MAX_RESOURCES) {
            let seconds = |at: usize| used[at].and_then(|used| used.get(name).copied());
            let users = reachable.sums(|at| seconds(at).is_some().into());
            let amounts = reachable.sums(|at| seconds(at).unwrap_or(0));
            // A sum of zero is kept, but a resource that no pod below a node has is left out.
            for at in (0..nodes.len()).filter(|at| users[*at] > 0 && nodes[*at].kind != NodeType::Pod) {
                sums[at].insert(name.clone(), amounts[at]);
            }
            overall.insert(name.clone(), (0..nodes.len()).filter_map(seconds).fold(0, i64::saturating_add));
        }

        let shared = |sum: ResourcesDuration| (!sum.is_empty()).then(|| Arc::new(sum));
        self.resources_duration = shared(overall);
        for (at, (node, sum)) in self.nodes.values_mut().zip(sums).enumerate() {
            if node.own_progress().is_none() {
                node.progress =
                    if total[at] > 0 { format!("{}/{}", done[at], total[at]) } else { String::new() };
            }
            if node.kind != NodeType::Pod {
                node.resources_duration = shared(sum).filter(|_| node.phase.is_finished());
            }
        }
    }
}

fn own_resources(node: &Node) -> Option<&ResourcesDuration> {
    node.resources_duration.as_deref().filter(|_| node.kind == NodeType::Pod)
}

#[cfg(test)]
mod tests;
