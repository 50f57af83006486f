//! Continues from a tree that `argo retry` has pruned, or that `argo resubmit --memoized` has copied.

mod deleted_artifacts;

use std::collections::BTreeSet;

use jiff::Timestamp;
use podreeve_model::status::{Node, NodeType, Phase, Workflow};

use self::deleted_artifacts::DeletedArtifacts;

/// Reopens the nodes that are to run again. Argo's clients do not know which artifacts `artifactGC` has deleted,
/// so this also reopens the steps that must store them again.
pub fn reopen(workflow: &mut Workflow, now: Timestamp) {
    let deleted = DeletedArtifacts::of(workflow);
    reopen_unfinished(workflow, now);
    while let Some(pruning) = deleted.pruning(workflow) {
        pruning.apply(workflow);
        reopen_unfinished(workflow, now);
    }
    give_up_slots(workflow);
    workflow.state.restarts.retain(|id, _| workflow.status.nodes.contains_key(id));
}

/// A client chooses the pods that run again, and leaves the nodes around them with their old outcome. It also
/// misses steps or a DAG that failed with no failed pod, as after a stop. This resets all such nodes.
fn reopen_unfinished(workflow: &mut Workflow, now: Timestamp) {
    let nodes = workflow.status.nodes.values();
    let open: BTreeSet<_> =
        nodes.filter(|node| should_reopen(workflow, node)).map(|node| node.id.clone()).collect();
    let status = &mut workflow.status;
    status.conditions.retain(|condition| condition.kind == "SpecWarning");
    // A node that holds no others is removed, and the walk adds it again.
    status.nodes.retain(|id, node| !open.contains(id) || (node.holds_others() && !node.children.is_empty()));
    let kept: BTreeSet<_> = status.nodes.keys().cloned().collect();
    for node in status.nodes.values_mut() {
        node.children.retain(|child| kept.contains(child));
        if open.contains(&node.id) {
            (node.phase, node.started_at, node.finished_at) = (Phase::Running, Some(now), None);
            (node.outputs, node.daemoned, node.pod_ip) = (None, false, String::new());
            node.set_wait(None);
        }
    }
}

/// An earlier step may have to run again first, and would wait for ever for the slot of a later one. So under a
/// template's `parallelism`, a reopened steps or DAG node is Pending until the walk reaches it.
fn give_up_slots(workflow: &mut Workflow) {
    let nodes = &workflow.status.nodes;
    let is_limited = |scope: &Node| workflow.template_of(scope).is_some_and(|it| it.parallelism.is_some());
    let reopened = nodes.values().filter(|node| node.phase == Phase::Running);
    let scopes = reopened.filter(|node| matches!(node.kind, NodeType::Steps | NodeType::Dag));
    let limited = scopes.filter(|node| nodes.get(&node.boundary).is_some_and(is_limited));
    for id in limited.map(|node| node.id.clone()).collect::<Vec<_>>() {
        workflow.status.nodes.entry(id).and_modify(|node| node.phase = Phase::Pending);
    }
}

fn should_reopen(workflow: &Workflow, node: &Node) -> bool {
    let has_derived_outcome = node.holds_others() || node.kind == NodeType::Skipped;
    let failed_or_omitted = node.phase.is_failure() || node.phase == Phase::Omitted;
    !node.phase.is_finished()
        || (has_derived_outcome && failed_or_omitted && !workflow.tree().is_superseded(node))
}
