//! `podreeve watch`: shows a workflow's steps as they run.

use std::process::ExitCode;

use super::following::{
    PlainOutput, {self},
};
use super::verb::CommandResult;
use crate::service::{Cluster, KubeconfigFlags};

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    #[arg(value_name = "WORKFLOW")]
    name: String,

    #[command(flatten)]
    cluster: KubeconfigFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = Cluster::open(&arguments.cluster).await?;
    let workflow = cluster.workflow(&arguments.name).await?;
    let ended = following::follow(&cluster, vec![workflow], PlainOutput::StepsWhileRead).await?;
    // As in Argo, it is `wait` whose exit status is the verdict.
    following::conclude(&ended, true, false).map(|_| ExitCode::SUCCESS)
}
