//! Answers what a user can ask about workflows, with one module for each request.
//!
//! A request takes plain options and returns data. It parses no flags and prints nothing, so that the
//! command line and a server can share it. Requests reach a [`Cluster`] with the user's own rights, and
//! those that only read can also ask the runs recorded on this machine, through a [`Source`].

// What a user can ask.
pub mod archive;
#[cfg(target_os = "linux")]
pub mod artifacts;
#[cfg(target_os = "linux")]
pub mod cp;
pub mod cron;
pub mod debug;
pub mod definitions;
pub mod delete;
pub mod details;
pub mod events;
pub mod get;
pub mod lint;
pub mod list;
pub mod logs;
pub mod node;
pub mod restart;
pub mod resubmit;
pub mod resume;
pub mod retry;
pub mod snapshots;
pub mod stop;
pub mod submit;
pub mod suspend;
pub mod timeline;
pub mod top;
pub mod wait;
pub mod why;

// Where the answers come from.
mod artifact_store;
mod cluster;
mod credentials;
mod error;
pub mod exec;
mod kubeconfig;
#[cfg(target_os = "linux")]
mod local_runs;
pub mod manifest_files;
mod rights;
pub mod server_client;
mod source;
pub mod unrendered;
mod watch;
mod workflows;

use serde_json::Value;

pub use self::artifact_store::StoreError;
pub use self::cluster::{Cluster, Selector};
pub use self::error::Error;
pub use self::kubeconfig::ClusterOptions;
#[cfg(target_os = "linux")]
pub use self::local_runs::LocalRuns;
pub use self::rights::Right;
pub use self::source::Source;
pub use self::watch::{Watch, WatchUpdate, Watched};
pub use self::workflows::salvage;

/// Stands for the name of the workflow that was created last.
pub const LATEST: &str = "@latest";

fn read<T: serde::de::DeserializeOwned>(object: Value) -> Result<T, Error> {
    serde_json::from_value(object).map_err(|error| Error::Unreadable(error.to_string()))
}
