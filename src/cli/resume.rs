//! `podreeve resume`: ends a workflow's suspension, and its `suspend` steps.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::status::Workflow;
use serde_json::json;

use super::targets::Targets;
use super::verb::CommandResult;
use super::{output, parameters};
use crate::service::{Cluster, NodeSelector, edit};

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
    let mut batch = arguments.targets.find().await?;
    batch.each("resume", async |cluster, workflow| arguments.resume(cluster, workflow).await).await;
    batch.exit(ExitCode::SUCCESS)
}

impl Arguments {
    async fn resume(&self, cluster: &Cluster, mut workflow: Workflow) -> CommandResult<Workflow> {
        let (selector, values) = (self.node_field_selector.as_ref(), &self.output_parameter);
        let mut steps = Vec::new();
        if selector.is_some() || !values.is_empty() || edit::suspended(&workflow).next().is_some() {
            let resume = |it: &mut Workflow| edit::resume(it, selector, values, Timestamp::now());
            (workflow, steps) = cluster.edit_workflow(&workflow, resume).await?;
        }
        let whole = selector.is_none() && workflow.written_spec()["suspend"] == true;
        if whole {
            cluster.patch_workflow(&workflow, &json!({"spec": {"suspend": null}})).await?;
        }
        let result = match steps.is_empty() {
            true if whole => "resumed".into(),
            true => "is not suspended".into(),
            false => format!("resumed at {}", steps.join(", ")),
        };
        output::tell(workflow.name(), &result)?;
        Ok(workflow)
    }
}
