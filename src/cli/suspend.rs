//! `podreeve suspend`: lets the steps that run finish, and starts no more.

use std::process::ExitCode;

use podreeve_model::status::Workflow;

use super::command::CommandResult;
use super::output;
use super::selection::Targets;
use crate::service::Cluster;
use crate::service::suspend::{self, SuspendOutcome};

pub async fn run(targets: Targets) -> CommandResult {
    let mut batch = targets.find().await?;
    let suspend = async |cluster: &Cluster, workflow: Workflow| {
        let result = match suspend::suspend(cluster, &workflow).await? {
            SuspendOutcome::Suspended => "suspended",
            SuspendOutcome::AlreadyFinished => "has already ended",
        };
        output::print_result(workflow.name(), result)?;
        Ok(workflow)
    };
    batch.for_each("suspend", suspend).await;
    batch.exit(ExitCode::SUCCESS)
}
