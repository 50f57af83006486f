//! `podreeve controller`: serves the workflows of a cluster.

use std::process::ExitCode;

use super::process::{self, LogFlags};
use crate::controller;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: controller::Options,
    #[command(flatten)]
    logs: LogFlags,
}

pub fn run(Arguments { options, logs }: &Arguments) -> ExitCode {
    process::serve(logs, async {
        Ok(controller::run(kube::Config::infer().await?, options, process::shutdown()?).await?)
    })
}
