//! Ends a workflow: waits for its containers, deletes its objects, and records its outcome.

use podreeve_model::manifest::WorkflowSpec;
use podreeve_model::status::{Outcome, Phase, StatedWait, Wait, Workflow, abridged, names, whole_seconds};

use super::shared_objects;
use crate::workflow::daemon::delete_services;
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::interface::world::World;
use crate::workflow::nodes::NodeStore;
use crate::workflow::pods::wait_for_containers;

/// Makes a workflow that cannot go on end as an Error, once its pods have.
pub fn abort(workflow: &mut Workflow, reason: String) {
    workflow.state.aborted.get_or_insert(abridged(reason));
}

/// Waits until nothing runs in a workflow that is to end with `phase`, and deletes the objects that it has created.
pub fn clean_up(
    phase: Phase,
    nodes: &mut NodeStore,
    spec: &WorkflowSpec,
    requests: &mut ObjectRequests,
    world: &World,
) -> Result<(), StatedWait> {
    nodes.finish_all(|_| true, &Outcome::error("the workflow has ended"));
    let name = nodes.workflow.name().to_owned();
    if let Some(reason) = wait_for_containers(world, &nodes.workflow.status.nodes, &name) {
        return Err(reason);
    }
    if world.attempts.values().any(|seen| seen.is_warm_pod && seen.alive) {
        return Err(Wait::WarmPods.into());
    }
    delete_services(nodes.workflow, requests, &name)?;
    shared_objects::delete(nodes.workflow, spec, phase, requests)
}

pub fn complete(nodes: &mut NodeStore, outcome: Outcome) {
    let (workflow, now) = (&mut *nodes.workflow, whole_seconds(nodes.now));
    workflow.status.end(outcome, now);
    workflow.status.sum_nodes();
    show_phase(workflow);
    workflow.status.started_at.get_or_insert(now);
    workflow.status.set_condition("Completed", String::new());
    workflow.state.complete();
    nodes.mark_changed();
}

/// Copies the phase to the labels by which clients select workflows.
pub fn show_phase(workflow: &mut Workflow) {
    let phase = *workflow.status.phase.get_or_insert(Phase::Pending);
    workflow.metadata.labels.insert(names::PHASE.into(), phase.to_string());
    workflow.metadata.labels.insert(names::COMPLETED.into(), phase.is_finished().to_string());
    workflow.metadata.annotations.insert(names::POD_NAME_FORMAT.into(), "v2".into());
}
