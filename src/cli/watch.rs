//! `podreeve watch`: shows a workflow's steps as they run.

use std::process::ExitCode;

use super::command::CommandResult;
use super::follow::{self, PlainOutput};
use super::source::ClusterFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    #[arg(value_name = "WORKFLOW")]
    name: String,

    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = arguments.cluster.open().await?;
    let workflow = cluster.workflow(&arguments.name).await?;
    let ended = follow::follow(&cluster, vec![workflow], PlainOutput::StepsWhileRead).await?;
    // As in Argo, `watch` succeeds even if the workflow failed. `wait` is the command whose exit status tells.
    follow::print_outcomes(&ended, true, false).map(|_| ExitCode::SUCCESS)
}
