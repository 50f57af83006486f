//! `podreeve node set`: changes a workflow's suspended steps.

use std::process::ExitCode;

use podreeve_engine::edit::{NodeChange, NodeSelector};
use podreeve_model::status::Phase;

use super::command::CommandResult;
use super::source::ClusterFlags;
use super::{output, parameters, selection};
use crate::service::node;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set the outputs, the message or the phase of suspended steps
    Set {
        /// Its name, or @latest for the one that was created last
        workflow: String,

        /// The steps to change, such as displayName=approve
        #[arg(long, value_name = "FIELD=VALUE")]
        node_field_selector: NodeSelector,

        #[command(flatten)]
        change: ChangeFlags,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct ChangeFlags {
    /// Give a value to an output parameter
    #[arg(short = 'p', long, value_name = "NAME=VALUE", value_parser = parameters::assignment)]
    output_parameter: Vec<(String, String)>,

    /// Set the message
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,

    /// End the steps as Succeeded, Failed or Error [default: they stay suspended]
    #[arg(long, value_parser = final_phase)]
    phase: Option<Phase>,
}

fn final_phase(text: &str) -> Result<Phase, &'static str> {
    let phase = selection::phase(text).ok().filter(|phase| *phase == Phase::Succeeded || phase.is_failure());
    phase.ok_or("a suspended step can end as Succeeded, Failed or Error")
}

pub async fn run(Arguments { action, cluster }: Arguments) -> CommandResult {
    let Action::Set { workflow, node_field_selector, change } = action;
    let change = NodeChange {
        phase: change.phase,
        message: change.message.as_deref(),
        values: &change.output_parameter,
    };
    let (workflow, steps) =
        node::set(&cluster.open().await?, &workflow, &node_field_selector, change).await?;
    output::print_result(workflow.name(), &format!("changed at {}", steps.join(", ")))?;
    Ok(ExitCode::SUCCESS)
}
