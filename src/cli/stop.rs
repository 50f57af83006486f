//! `podreeve stop` and `podreeve terminate`: ask the controller to end workflows.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::Workflow;
use serde_json::json;

use super::output;
use super::targets::Targets;
use super::verb::CommandResult;
use crate::service::{Cluster, NodeSelector, edit};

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
        let fail = |it: &mut Workflow| edit::fail_suspended(it, &selector, &message, Timestamp::now());
        let (workflow, steps) = cluster.edit_workflow(&workflow, fail).await?;
        output::tell(workflow.name(), &format!("stopped at {}", steps.join(", ")))?;
        Ok(workflow)
    };
    batch.each("stop a step of", fail).await;
    batch.exit(ExitCode::SUCCESS)
}

pub async fn terminate(arguments: Terminate) -> CommandResult {
    arguments.shut_down(Shutdown::Terminate, "terminate").await
}

impl Terminate {
    async fn shut_down(&self, strategy: Shutdown, verb: &str) -> CommandResult {
        let mut batch = self.targets.find().await?;
        let ask = async |cluster: &Cluster, workflow: Workflow| {
            let asked = workflow.spec.as_ref().map_or(Shutdown::None, |spec| spec.shutdown);
            let result = match strategy {
                _ if workflow.status.is_finished() => "has already ended",
                // A stop would bring back the exit handlers.
                _ if asked == Shutdown::Terminate => "is already terminating",
                Shutdown::Terminate if self.dry_run => "would be terminated",
                _ if self.dry_run => "would be stopped",
                _ => {
                    cluster.patch_workflow(&workflow, &json!({"spec": {"shutdown": strategy}})).await?;
                    if strategy == Shutdown::Stop { "is stopping" } else { "is terminating" }
                }
            };
            output::tell(workflow.name(), result)?;
            Ok(workflow)
        };
        batch.each(verb, ask).await;
        batch.exit(ExitCode::SUCCESS)
    }
}
