//! Suspends a workflow: its running steps finish, and no more start.

use podreeve_model::status::Workflow;
use serde_json::json;

use super::{Cluster, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuspendOutcome {
    Suspended,
    AlreadyFinished,
}

pub async fn suspend(cluster: &Cluster, workflow: &Workflow) -> Result<SuspendOutcome, Error> {
    if workflow.status.is_finished() {
        return Ok(SuspendOutcome::AlreadyFinished);
    }
    cluster.patch_workflow(workflow, &json!({"spec": {"suspend": true}})).await?;
    Ok(SuspendOutcome::Suspended)
}
