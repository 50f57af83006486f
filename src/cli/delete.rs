//! `podreeve delete`: deletes workflows, and with them their pods.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::status::Workflow;

use super::output;
use super::targets::{Batch, Filter, Selectors};
use super::verb::CommandResult;
use crate::kubernetes::kinds::WORKFLOWS;
use crate::service::{Cluster, KubeconfigFlags};

#[derive(clap::Args)]
pub struct Arguments {
    /// Their names; @latest is the one that was created last
    #[arg(
        value_name = "WORKFLOW",
        required_unless_present_any = ["all", "Selectors", "Filter"],
        conflicts_with_all = ["all", "all_namespaces", "Selectors", "Filter"]
    )]
    names: Vec<String>,

    /// Delete every workflow, even those that run
    #[arg(long, conflicts_with_all = ["Selectors", "Filter"])]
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
    selectors: Selectors,

    #[command(flatten)]
    filter: Filter,

    #[command(flatten)]
    cluster: KubeconfigFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = Cluster::open(&arguments.cluster).await?;
    let mut batch = if arguments.names.is_empty() {
        let scope = if arguments.all_namespaces { cluster.everywhere() } else { cluster };
        let mut workflows = scope.workflows(&arguments.selectors.selector()).await?;
        workflows.retain(|workflow| arguments.filter.keeps(workflow, Timestamp::now()));
        Batch::selected(scope, workflows)
    } else {
        Batch::named(cluster, &arguments.names, arguments.ignore_not_found).await?
    };
    let delete = async |cluster: &Cluster, workflow: Workflow| {
        if !arguments.dry_run {
            cluster.delete(WORKFLOWS, &workflow.metadata).await?;
        }
        let place =
            if arguments.all_namespaces { format!("{}/", cluster.namespace()) } else { String::new() };
        output::tell(
            &(place + workflow.name()),
            if arguments.dry_run { "would be deleted" } else { "deleted" },
        )?;
        Ok(workflow)
    };
    batch.each("delete", delete).await;
    batch.exit(ExitCode::SUCCESS)
}
