//! `podreeve server`: serves Argo's API and the web pages, and archives finished workflows.

use std::process::ExitCode;

use super::process::{self, LogFlags};
use super::source::ClusterFlags;
use crate::server;

/// Where the controller is installed by default.
const DEFAULT_NAMESPACE: &str = "podreeve";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: server::Options,
    #[command(flatten)]
    logs: LogFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(Arguments { options, logs, cluster }: &Arguments) -> ExitCode {
    let namespace = cluster.namespace.clone().or_else(|| std::env::var("POD_NAMESPACE").ok());
    process::serve(logs, async {
        let cluster =
            cluster.open_directly().await?.within(namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE));
        tokio::select! {
            stopped = server::run(cluster, options) => Ok(stopped?),
            () = process::shutdown()? => Ok(()),
        }
    })
}
