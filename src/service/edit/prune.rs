//! Which nodes of a finished workflow a retry runs again.

use std::collections::BTreeSet;

use podreeve_model::status::{Node, NodeId, Phase, Pruning, Workflow};

use super::Refusal;
use crate::service::NodeSelector;

/// Returns the ids of the nodes that it has removed.
pub fn prune(workflow: &mut Workflow, restarted: Option<&NodeSelector>) -> Result<BTreeSet<NodeId>, Refusal> {
    let all = || workflow.status.nodes.values();
    let unlucky = |node: &&Node| !matches!(node.phase, Phase::Succeeded | Phase::Skipped);
    let (holders, failed): (Vec<_>, Vec<_>) =
        all().filter(unlucky).filter(|node| !workflow.is_outlived(node)).partition(|it| it.holds_others());

    // A `when` that was false may have read the failure.
    let mut again = following(workflow, failed.clone());
    again.retain(|node| node.phase == Phase::Skipped && !workflow.is_outlived(node));
    again.extend(failed);
    if let Some(selector) = restarted {
        let chosen: Vec<_> = all().filter(|node| selector.selects(node)).collect();
        if chosen.is_empty() {
            return Err(Refusal::NoMatch("steps"));
        }
        again.extend(following(workflow, chosen));
    }
    Ok(Pruning::plan(workflow, again, holders).apply(workflow))
}

/// `first`, and all that came after any of them.
fn following<'w>(workflow: &'w Workflow, first: Vec<&'w Node>) -> Vec<&'w Node> {
    let (mut pending, mut seen, mut found) = (first, BTreeSet::new(), Vec::new());
    let mut left = BTreeSet::new();
    while let Some(node) = pending.pop() {
        if seen.insert(&node.id) {
            pending.extend(node.children.iter().filter_map(|child| workflow.status.nodes.get(child)));
            found.push(node);
            // What follows a wide task has an edge from that task's node, and none from the nodes in it.
            let outwards = workflow.outwards(node).zip(workflow.outwards(node).skip(1));
            for (_, outer) in outwards.take_while(|(inner, _)| !inner.node_flag.hooked) {
                if outer.holds_others() && left.insert(&outer.id) {
                    let children = outer.children.iter().filter_map(|child| workflow.status.nodes.get(child));
                    pending.extend(
                        children.filter(|child| workflow.outwards(child).all(|it| it.id != outer.id)),
                    );
                }
            }
        }
    }
    found
}
