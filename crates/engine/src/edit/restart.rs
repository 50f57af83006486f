//! Asks for a running attempt to be ended, and for another to take its place.

use podreeve_model::status::{AttemptId, Workflow};

use super::Refusal;

/// Each restart is stored with the workflow.
const MAX_RESTARTS: usize = 100;

/// Asking twice for the same attempt is the same as asking once.
pub fn restart(workflow: &mut Workflow, attempt: &AttemptId) -> Result<(), Refusal> {
    let node = workflow.status.nodes.get(&attempt.node).filter(|_| workflow.awaits(attempt));
    let node = node.ok_or(Refusal::AttemptEnded)?;
    if !node.pod_ip.is_empty() && !node.node_flag.retried {
        return Err(Refusal::DaemonAddress);
    }
    if workflow.state.restarts.get(&node.id).is_some_and(|earlier| earlier.len() >= MAX_RESTARTS) {
        return Err(Refusal::TooManyRestarts(MAX_RESTARTS));
    }
    workflow.state.restarting.insert(attempt.node.clone());
    Ok(())
}
