//! `podreeve server`: the one process that has a database.

mod archiver;
mod options;
mod settings;

use std::sync::Arc;

use tokio::sync::watch;

pub use self::options::Options;
use self::settings::Settings;
use crate::archive;
use crate::service::{self, Cluster};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] service::Error),
    #[error(transparent)]
    Config(#[from] podreeve_model::config::ConfigError),
    #[error(transparent)]
    Archive(#[from] archive::Error),
    #[error("the Secret {name}, which `persistence` names, has no text under the key {key:?}")]
    Secret { name: String, key: String },
}

/// Returns only if the settings cannot be used. `cluster` has the server's own credentials and namespace.
pub async fn run(cluster: Cluster, options: &Options) -> Result<(), Error> {
    let first = Settings::read(&cluster, options, None).await?;
    let (sender, settings) = watch::channel(Arc::new(first));
    tokio::select! {
        () = settings::follow(&cluster, options, sender) => Ok(()),
        stopped = archiver::run(&cluster, options.keep_log_lines, settings) => stopped,
    }
}
