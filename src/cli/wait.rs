//! `podreeve wait`: returns when workflows have ended, with an exit status that says how.

use super::following::{
    PlainOutput, {self},
};
use super::targets::Batch;
use super::verb::CommandResult;
use crate::service::{Cluster, KubeconfigFlags};

#[derive(clap::Args)]
pub struct Arguments {
    /// Their names; @latest is the one that was created last
    #[arg(required = true, value_name = "WORKFLOW")]
    names: Vec<String>,

    /// Pass over a workflow that does not exist
    #[arg(long)]
    ignore_not_found: bool,

    #[command(flatten)]
    cluster: KubeconfigFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = Cluster::open(&arguments.cluster).await?;
    let batch = Batch::named(cluster, &arguments.names, arguments.ignore_not_found).await?;
    let ended = following::follow(&batch.cluster, batch.workflows.clone(), PlainOutput::Quiet).await?;
    batch.exit(following::conclude(&ended, false, false)?)
}
