//! Reopens a finished workflow, and chooses which of its nodes run again.

use std::collections::BTreeSet;

use podreeve_model::status::{Node, NodeId, NodeTree, Phase, Pruning, Workflow};
use serde_json::{Value, json};

use super::parameters::set_parameters;
use super::{FINISHED_LABELS, NodeSelector, ParameterValues, Refusal, ResubmitError, creatable, stored_form};

/// Returns the ids of the nodes that run again, whose pods the caller must delete.
///
/// `restarted` selects nodes that run again even if they succeeded.
pub fn retry(
    workflow: &mut Workflow,
    restarted: Option<&NodeSelector>,
    values: &ParameterValues,
) -> Result<BTreeSet<NodeId>, Refusal> {
    match workflow.status.phase.unwrap_or_default() {
        _ if workflow.metadata.deletion_timestamp.is_some() => return Err(Refusal::Deleted),
        phase if !phase.is_finished() => return Err(Refusal::Unfinished(phase)),
        Phase::Succeeded if restarted.is_none() => return Err(Refusal::Succeeded),
        _ => {}
    }
    let removed = prune(workflow, restarted)?;
    set_parameters(workflow, values);
    workflow.edit_spec("shutdown", Value::Null);
    workflow.metadata.labels.retain(|key, _| !FINISHED_LABELS.contains(&key.as_str()));
    let status = &mut workflow.status;
    // Clearing the start time makes `activeDeadlineSeconds` count from the retry.
    (status.phase, status.started_at, status.finished_at) = (None, None, None);
    status.set_wait(None);
    status.conditions.retain(|condition| condition.kind != "Completed");
    Ok(removed)
}

/// The object to create in order to retry a workflow that has been deleted, as one in the archive may be.
pub fn retry_deleted(
    old: &Workflow,
    restarted: Option<&NodeSelector>,
    values: &ParameterValues,
) -> Result<Value, ResubmitError> {
    let mut workflow = old.clone();
    // Its claims and the artifacts that `artifactGC` covers went with it.
    workflow.metadata.deletion_timestamp = old.status.finished_at;
    while let Some(garbage) = workflow.garbage() {
        workflow.mark_deleted(&garbage);
    }
    workflow.status.persistent_volume_claims.clear();
    workflow.metadata.deletion_timestamp = None;
    retry(&mut workflow, restarted, values)?;

    let mut stored = stored_form(&workflow)?;
    let mut object = creatable(&stored);
    object["status"] = stored["status"].take();
    // Kubernetes would delete it at once if its owner had gone too.
    json_patch::merge(&mut object, &json!({"metadata": {"ownerReferences": null, "finalizers": null}}));
    Ok(object)
}

/// Removes the nodes that run again, and returns their ids.
fn prune(workflow: &mut Workflow, restarted: Option<&NodeSelector>) -> Result<BTreeSet<NodeId>, Refusal> {
    let tree = workflow.tree();
    let all = || workflow.status.nodes.values();
    let is_unsuccessful = |node: &&Node| !matches!(node.phase, Phase::Succeeded | Phase::Skipped);
    let (holders, failed): (Vec<_>, Vec<_>) = all()
        .filter(is_unsuccessful)
        .filter(|node| !tree.is_superseded(node))
        .partition(|it| it.holds_others());

    // A step that was skipped after a failure runs again too, because its `when` may have read that failure.
    let mut again = following(tree, failed.clone());
    again.retain(|node| node.phase == Phase::Skipped && !tree.is_superseded(node));
    again.extend(failed);
    if let Some(selector) = restarted {
        let chosen: Vec<_> = all().filter(|node| selector.selects(node)).collect();
        if chosen.is_empty() {
            return Err(Refusal::NoMatch("steps"));
        }
        again.extend(following(tree, chosen));
    }
    Ok(Pruning::plan(workflow, again, holders).apply(workflow))
}

/// The nodes in `first`, and every node that ran after one of them.
fn following<'w>(tree: NodeTree<'w>, first: Vec<&'w Node>) -> Vec<&'w Node> {
    let (mut pending, mut seen, mut found) = (first, BTreeSet::new(), Vec::new());
    let mut seen_holders = BTreeSet::new();
    while let Some(node) = pending.pop() {
        if !seen.insert(&node.id) {
            continue;
        }
        pending.extend(tree.children(node));
        found.push(node);
        // The tasks after a wide loop are children of the loop's own node and not of its items, so the
        // search also follows the edges that leave each holder.
        let holders = tree.ancestors(node).zip(tree.holders(node));
        for (_, holder) in holders.take_while(|(inner, _)| !inner.node_flag.hooked) {
            if holder.holds_others() && seen_holders.insert(&holder.id) {
                let is_outside = |child: &&'w Node| tree.ancestors(child).all(|it| it.id != holder.id);
                pending.extend(tree.children(holder).filter(is_outside));
            }
        }
    }
    found
}
