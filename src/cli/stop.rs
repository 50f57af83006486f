//! `podreeve stop` and `podreeve terminate`: ask the controller to end workflows.

use std::process::ExitCode;

use podreeve_engine::edit::NodeSelector;
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::Workflow;

use super::command::CommandResult;
use super::output;
use super::selection::Targets;
use crate::service::Cluster;
use crate::service::stop::{self, ShutdownOutcome};

#[derive(clap::Args)]
pub struct Stop {
    /// Instead of stopping the workflow, fail these suspended steps, such as displayName=approve
    #[arg(long, value_name = "FIELD=VALUE", conflicts_with = "dry_run")]
    node_field_selector: Option<NodeSelector>,

    /// The message of the steps that are failed so
    #[arg(long, value_name = "TEXT", requires = "node_field_selector", default_value = "stopped by a user")]
    message: String,

    #[command(flatten)]
    whole: Terminate,
}

#[derive(clap::Args)]
pub struct Terminate {
    /// Say what would be ended, and end nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    targets: Targets,
}

pub async fn stop(Stop { node_field_selector, message, whole }: Stop) -> CommandResult {
    let Some(selector) = node_field_selector else { return whole.shut_down(Shutdown::Stop, "stop").await };
    let mut batch = whole.targets.find().await?;
    let fail = async |cluster: &Cluster, workflow: Workflow| {
        let (workflow, steps) = stop::fail_steps(cluster, &workflow, &selector, &message).await?;
        output::print_result(workflow.name(), &format!("stopped at {}", steps.join(", ")))?;
        Ok(workflow)
    };
    batch.for_each("stop a step of", fail).await;
    batch.exit(ExitCode::SUCCESS)
}

pub async fn terminate(arguments: Terminate) -> CommandResult {
    arguments.shut_down(Shutdown::Terminate, "terminate").await
}

impl Terminate {
    async fn shut_down(&self, strategy: Shutdown, verb: &str) -> CommandResult {
        let mut batch = self.targets.find().await?;
        let ask = async |cluster: &Cluster, workflow: Workflow| {
            let result = match stop::shut_down(cluster, &workflow, strategy, self.dry_run).await? {
                ShutdownOutcome::AlreadyFinished => "has already ended",
                ShutdownOutcome::AlreadyTerminating => "is already terminating",
                ShutdownOutcome::Requested => match (strategy, self.dry_run) {
                    (Shutdown::Terminate, true) => "would be terminated",
                    (Shutdown::Terminate, false) => "is terminating",
                    (_, true) => "would be stopped",
                    (_, false) => "is stopping",
                },
            };
            output::print_result(workflow.name(), result)?;
            Ok(workflow)
        };
        batch.for_each(verb, ask).await;
        batch.exit(ExitCode::SUCCESS)
    }
}
