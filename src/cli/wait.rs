//! `podreeve wait`: returns when workflows have ended, with an exit status that says how.

use super::following::{
    Manner, {self},
};
use super::targets::Batch;
use super::verb::Outcome;
use crate::service::{Choice, Cluster};

#[derive(clap::Args)]
pub struct Arguments {
    /// Their names; @latest is the one that was created last
    #[arg(required = true, value_name = "WORKFLOW")]
    names: Vec<String>,

    /// Pass over a workflow that does not exist
    #[arg(long)]
    ignore_not_found: bool,

    #[command(flatten)]
    cluster: Choice,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let cluster = Cluster::open(&arguments.cluster).await?;
    let batch = Batch::named(cluster, &arguments.names, arguments.ignore_not_found).await?;
    let ended = following::follow(&batch.cluster, batch.workflows.clone(), Manner::Quiet).await?;
    batch.exit(following::conclude(&ended, false, false)?)
}
