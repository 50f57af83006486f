//! `podreeve wait`: returns when workflows have ended, with an exit status that says how.

use super::batch::Batch;
use super::command::CommandResult;
use super::follow::{self, PlainOutput};
use super::source::ClusterFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// Their names; @latest is the one that was created last
    #[arg(required = true, value_name = "WORKFLOW")]
    names: Vec<String>,

    /// Pass over a workflow that does not exist
    #[arg(long)]
    ignore_not_found: bool,

    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = arguments.cluster.open().await?;
    let batch = Batch::named(cluster, &arguments.names, arguments.ignore_not_found).await?;
    let ended = follow::follow(&batch.cluster, batch.workflows.clone(), PlainOutput::Quiet).await?;
    batch.exit(follow::print_outcomes(&ended, false, false)?)
}
