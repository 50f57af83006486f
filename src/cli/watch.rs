//! `podreeve watch`: shows a workflow's steps as they run.

use std::process::ExitCode;

use super::following::{
    Manner, {self},
};
use super::verb::Outcome;
use crate::service::{Choice, Cluster};

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    #[arg(value_name = "WORKFLOW")]
    name: String,

    #[command(flatten)]
    cluster: Choice,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let cluster = Cluster::open(&arguments.cluster).await?;
    let workflow = cluster.workflow(&arguments.name).await?;
    let ended = following::follow(&cluster, vec![workflow], Manner::StepsWhileRead).await?;
    // As in Argo, it is `wait` whose exit status is the verdict.
    following::conclude(&ended, true, false).map(|_| ExitCode::SUCCESS)
}
