//! `podreeve resume`: ends a workflow's suspension, and its `suspend` steps.

use std::process::ExitCode;

use podreeve_engine::edit::NodeSelector;
use podreeve_model::status::Workflow;

use super::command::CommandResult;
use super::selection::Targets;
use super::{output, parameters};
use crate::service::Cluster;
use crate::service::resume::{self, Resumed};

#[derive(clap::Args)]
pub struct Arguments {
    /// Resume only these steps, such as displayName=approve
    #[arg(long, value_name = "FIELD=VALUE")]
    node_field_selector: Option<NodeSelector>,

    /// Give a value to a suspended step's output parameter
    #[arg(short = 'p', long, value_name = "NAME=VALUE", value_parser = parameters::assignment)]
    output_parameter: Vec<(String, String)>,

    #[command(flatten)]
    targets: Targets,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (selector, outputs) = (arguments.node_field_selector.as_ref(), &arguments.output_parameter);
    let resume = async |cluster: &Cluster, workflow: Workflow| {
        let Resumed { workflow, steps, whole_workflow } =
            resume::resume(cluster, workflow, selector, outputs).await?;
        let result = match steps.is_empty() {
            true if whole_workflow => "resumed".into(),
            true => "is not suspended".into(),
            false => format!("resumed at {}", steps.join(", ")),
        };
        output::print_result(workflow.name(), &result)?;
        Ok(workflow)
    };
    let mut batch = arguments.targets.find().await?;
    batch.for_each("resume", resume).await;
    batch.exit(ExitCode::SUCCESS)
}
