//! `podreeve suspend`: lets the steps that run finish, and starts no more.

use std::process::ExitCode;

use podreeve_model::status::Workflow;
use serde_json::json;

use super::output;
use super::targets::Targets;
use super::verb::CommandResult;
use crate::service::Cluster;

pub async fn run(targets: Targets) -> CommandResult {
    let mut batch = targets.find().await?;
    let suspend = async |cluster: &Cluster, workflow: Workflow| {
        if workflow.status.is_finished() {
            output::tell(workflow.name(), "has already ended")?;
        } else {
            cluster.patch_workflow(&workflow, &json!({"spec": {"suspend": true}})).await?;
            output::tell(workflow.name(), "suspended")?;
        }
        Ok(workflow)
    };
    batch.each("suspend", suspend).await;
    batch.exit(ExitCode::SUCCESS)
}
