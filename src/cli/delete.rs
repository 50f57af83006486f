//! `podreeve delete`: deletes workflows, and with them their pods.

use std::process::ExitCode;

use podreeve_model::status::Workflow;

use super::batch::Batch;
use super::command::CommandResult;
use super::output;
use super::selection::{FilterFlags, SelectorFlags};
use super::source::ClusterFlags;
use crate::service::{Cluster, delete};

#[derive(clap::Args)]
pub struct Arguments {
    /// Their names; @latest is the one that was created last
    #[arg(
        value_name = "WORKFLOW",
        required_unless_present_any = ["all", "SelectorFlags", "FilterFlags"],
        conflicts_with_all = ["all", "all_namespaces", "SelectorFlags", "FilterFlags"]
    )]
    names: Vec<String>,

    /// Delete every workflow, even those that run
    #[arg(long, conflicts_with_all = ["SelectorFlags", "FilterFlags"])]
    all: bool,

    /// Select in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Pass over a workflow that does not exist
    #[arg(long)]
    ignore_not_found: bool,

    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    selectors: SelectorFlags,

    #[command(flatten)]
    filter: FilterFlags,

    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = arguments.cluster.open().await?;
    let mut batch = if arguments.names.is_empty() {
        let scope = if arguments.all_namespaces { cluster.everywhere() } else { cluster };
        Batch::selected(scope, &arguments.selectors.selector(), &arguments.filter.filter()).await?
    } else {
        Batch::named(cluster, &arguments.names, arguments.ignore_not_found).await?
    };
    let delete = async |cluster: &Cluster, workflow: Workflow| {
        if !arguments.dry_run {
            delete::delete(cluster, &workflow).await?;
        }
        let name = match arguments.all_namespaces {
            true => format!("{}/{}", workflow.metadata.namespace, workflow.name()),
            false => workflow.name().into(),
        };
        output::print_result(&name, if arguments.dry_run { "would be deleted" } else { "deleted" })?;
        Ok(workflow)
    };
    batch.for_each("delete", delete).await;
    batch.exit(ExitCode::SUCCESS)
}
