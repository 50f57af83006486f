//! Asks the controller to stop or terminate a workflow, or fails its suspended steps.

use jiff::Timestamp;
use podreeve_engine::edit::{self, NodeSelector};
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::Workflow;
use serde_json::json;

use super::{Cluster, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShutdownOutcome {
    Requested,
    AlreadyFinished,
    /// The workflow is left as it is, because a stop would bring back its exit handlers.
    AlreadyTerminating,
}

/// Sets `spec.shutdown`. A dry run returns the same outcome, and changes nothing.
pub async fn shut_down(
    cluster: &Cluster,
    workflow: &Workflow,
    strategy: Shutdown,
    dry_run: bool,
) -> Result<ShutdownOutcome, Error> {
    if workflow.status.is_finished() {
        return Ok(ShutdownOutcome::AlreadyFinished);
    }
    if workflow.spec.as_ref().is_ok_and(|spec| spec.shutdown == Shutdown::Terminate) {
        return Ok(ShutdownOutcome::AlreadyTerminating);
    }
    if !dry_run {
        cluster.patch_workflow(workflow, &json!({"spec": {"shutdown": strategy}})).await?;
    }
    Ok(ShutdownOutcome::Requested)
}

/// Fails the selected suspended steps with `message`. Returns the stored workflow and the steps' names.
pub async fn fail_steps(
    cluster: &Cluster,
    workflow: &Workflow,
    selector: &NodeSelector,
    message: &str,
) -> Result<(Workflow, Vec<String>), Error> {
    cluster.edit_workflow(workflow, |it| edit::fail_suspended(it, selector, message, Timestamp::now())).await
}
