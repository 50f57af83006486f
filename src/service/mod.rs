//! The command line's access to workflows: those of a cluster, or the runs recorded on this machine.

mod archive;
mod cluster;
pub mod edit;
mod error;
pub mod exec;
mod facts;
mod kubeconfig;
pub mod manifest_files;
mod node_selector;
#[cfg(target_os = "linux")]
mod recorded;
mod templates;
mod watch;
mod workflows;

use podreeve_engine::pod::Pod;
use podreeve_model::status::Workflow;
use serde_json::Value;

pub use self::archive::archived_log;
pub use self::cluster::{Cluster, Selector};
pub use self::error::Error;
pub use self::kubeconfig::KubeconfigFlags;
pub use self::node_selector::NodeSelector;
#[cfg(target_os = "linux")]
pub use self::recorded::Recorded;
pub use self::watch::{Watch, WatchUpdate, Watched};
use self::workflows::{salvage, stored_form};

/// Stands for the name of the workflow that was created last.
pub const LATEST: &str = "@latest";

pub enum Source {
    Cluster(Cluster),
    #[cfg(target_os = "linux")]
    Local(Recorded),
}

impl Source {
    /// `None` for local runs.
    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Cluster(cluster) => Some(cluster),
            #[cfg(target_os = "linux")]
            Self::Local(_) => None,
        }
    }

    /// `name` may be [`LATEST`].
    pub async fn workflow(&self, name: &str) -> Result<Workflow, Error> {
        match self {
            Self::Cluster(cluster) => cluster.workflow(name).await,
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.workflow(name),
        }
    }

    /// Newest first.
    pub async fn workflows(&self) -> Result<Vec<Workflow>, Error> {
        match self {
            Self::Cluster(cluster) => cluster.workflows(&Selector::default()).await,
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.workflows(),
        }
    }

    /// The workflow's pods that still exist, whole.
    pub async fn pod_objects(&self, workflow: &Workflow) -> Result<Vec<Value>, Error> {
        match self {
            Self::Cluster(cluster) => cluster.pod_objects(workflow).await,
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.pods(workflow),
        }
    }

    pub async fn pods(&self, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
        self.pod_objects(workflow).await?.into_iter().map(read).collect()
    }

    /// What a container has written so far, or the last `tail` lines of it.
    pub async fn log(&self, pod: &Pod, container: &str, tail: Option<usize>) -> Result<String, Error> {
        match self {
            Self::Cluster(cluster) => cluster.log(pod, container, tail).await,
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.log(pod, container, tail),
        }
    }
}

fn read<T: serde::de::DeserializeOwned>(object: Value) -> Result<T, Error> {
    serde_json::from_value(object).map_err(|error| Error::Unreadable(error.to_string()))
}
