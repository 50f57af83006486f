//! What the subcommands that look at workflows share: where they look, and how they end.

use std::process::ExitCode;

use super::output;
use crate::service::{
    Cluster, KubeconfigFlags, Source, {self},
};

/// The command could not do what was asked. 1 is kept for a workflow that has failed.
pub const TROUBLE: u8 = 2;

/// An error is only ever shown, so its type does not matter.
pub type CommandResult<T = ExitCode> = Result<T, Box<dyn std::error::Error>>;

/// For a verb that also works on local runs. One that needs a cluster flattens a [`KubeconfigFlags`] instead.
#[derive(clap::Args)]
pub struct SourceFlags {
    /// Look at the runs that `podreeve run` recorded on this machine
    #[arg(long, conflicts_with_all = ["namespace", "context", "kubeconfig"])]
    pub local: bool,

    #[command(flatten)]
    pub cluster: KubeconfigFlags,
}

impl SourceFlags {
    pub async fn open(&self) -> Result<Source, service::Error> {
        if self.local {
            #[cfg(target_os = "linux")]
            return service::Recorded::open().map(Source::Local);
            #[cfg(not(target_os = "linux"))]
            return Err(service::Error::NoRuns);
        }
        Cluster::open(&self.cluster).await.map(Source::Cluster)
    }
}

/// Runs a verb to its end, and prints its error as one line.
pub fn run(verb: impl Future<Output = CommandResult>) -> ExitCode {
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(verb);
        // A name lookup, or a read of standard input, may never return.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
        output::error(error);
        TROUBLE.into()
    })
}
