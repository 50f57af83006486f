//! Where a request that only reads finds workflows, pods and logs: a cluster, an archive, or this machine's runs.

use std::collections::HashMap;

use podreeve_engine::pod::Pod;
use podreeve_engine::timeline::AttemptRecord;
use podreeve_model::status::{NodeId, Workflow};
use podreeve_protocol::Inspection;

use super::archive::ArchiveReader;
use super::exec::{self, ExecError};
#[cfg(target_os = "linux")]
use super::local_runs::LocalRuns;
use super::{Cluster, Error, Selector};

pub enum Source {
    /// With its archive, if it has been given one.
    Cluster(Cluster),
    /// For a user who has a database and no cluster.
    Archive(ArchiveReader),
    #[cfg(target_os = "linux")]
    Local(LocalRuns),
}

impl Source {
    /// The runs that `podreeve run` has recorded for this user.
    pub fn local() -> Result<Self, Error> {
        #[cfg(target_os = "linux")]
        return LocalRuns::open().map(Self::Local);
        #[cfg(not(target_os = "linux"))]
        return Err(Error::NoRuns);
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Cluster(cluster) => Some(cluster),
            _ => None,
        }
    }

    pub fn archive(&self) -> Option<ArchiveReader> {
        match self {
            Self::Archive(archive) => Some(archive.clone()),
            _ => self.cluster()?.archive(),
        }
    }

    /// `name` may be [`LATEST`](super::LATEST).
    pub async fn workflow(&self, name: &str) -> Result<Workflow, Error> {
        match self {
            Self::Cluster(cluster) => match (cluster.workflow(name).await, cluster.archive()) {
                (Err(missing @ Error::NotFound { .. }), Some(archive)) => match archive.by_name(name).await {
                    Err(Error::NotFound { .. }) => Err(missing),
                    archived => archived,
                },
                (live, _) => live,
            },
            Self::Archive(archive) => archive.by_name(name).await,
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.workflow(name),
        }
    }

    /// Newest first. Only a cluster applies the selector.
    pub(super) async fn workflows(&self, selector: &Selector) -> Result<Vec<Workflow>, Error> {
        match self {
            Self::Cluster(cluster) => cluster.workflows(selector).await,
            Self::Archive(_) => Ok(Vec::new()),
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.workflows(),
        }
    }

    /// The workflow's pods that still exist.
    pub(super) async fn pods(&self, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
        match self {
            Self::Cluster(cluster) if !workflow.is_from_archive() => cluster.pods(workflow).await,
            Self::Cluster(_) | Self::Archive(_) => Ok(Vec::new()),
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.pods(workflow),
        }
    }

    /// What the archive has kept of the workflow's pods. A live workflow does without, if the database is down.
    pub async fn recorded(&self, workflow: &Workflow) -> Result<HashMap<NodeId, AttemptRecord>, Error> {
        let Some(archive) = self.archive() else { return Ok(HashMap::new()) };
        let recorded = archive.attempts(&workflow.metadata).await;
        if workflow.is_from_archive() { recorded } else { Ok(recorded.unwrap_or_default()) }
    }

    /// For a request that can answer from the workflow's status alone. If the user may not list pods, it
    /// returns none, with that error beside them.
    pub(super) async fn pods_if_allowed(
        &self,
        workflow: &Workflow,
    ) -> Result<(Vec<Pod>, Option<Error>), Error> {
        match self.pods(workflow).await {
            Err(forbidden @ Error::Forbidden(_)) => Ok((Vec::new(), Some(forbidden))),
            pods => Ok((pods?, None)),
        }
    }

    /// The processes of a running container, and what they use.
    pub(super) async fn inspect(&self, pod: &Pod, container: &str) -> Result<Inspection, ExecError> {
        match self {
            Self::Cluster(cluster) => exec::inspect(cluster, pod, container).await,
            Self::Archive(_) => Err(ExecError::Unreachable("it has ended".into())),
            #[cfg(target_os = "linux")]
            Self::Local(_) => crate::local::inspect(pod, container)
                .ok_or_else(|| ExecError::Unreachable("it has ended".into())),
        }
    }

    /// What a container has written so far, or the last `tail` lines of it.
    pub(super) async fn log(&self, pod: &Pod, container: &str, tail: Option<usize>) -> Result<String, Error> {
        match self {
            Self::Cluster(cluster) => cluster.log(pod, container, tail).await,
            Self::Archive(_) => Ok(String::new()),
            #[cfg(target_os = "linux")]
            Self::Local(runs) => runs.log(pod, container, tail),
        }
    }
}
