//! The command line's access to workflows: those of a cluster, or the runs recorded on this machine.

mod cluster;
mod error;
pub mod exec;
mod kubeconfig;

use serde_json::Value;

pub use self::cluster::{Cluster, Selector};
pub use self::error::Error;
pub use self::kubeconfig::Choice;
use crate::controller::api::{PODS, WORKFLOWS};
use crate::manifest::Metadata;
use crate::pod::Pod;
use crate::status::{Workflow, names};

/// Stands for the name of the workflow that was created last.
pub const LATEST: &str = "@latest";
/// `creationTimestamp` has whole seconds, so this annotation orders the workflows of one second.
pub const SUBMITTED_AT: &str = "podreeve.dev/submitted-at";

pub enum Source {
    Cluster(Cluster),
}

impl Source {
    /// `None` for local runs.
    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Cluster(cluster) => Some(cluster),
        }
    }

    /// `name` may be [`LATEST`].
    pub async fn workflow(&self, name: &str) -> Result<Workflow, Error> {
        match self {
            Self::Cluster(cluster) => cluster.workflow(name).await,
        }
    }

    /// Newest first.
    pub async fn workflows(&self) -> Result<Vec<Workflow>, Error> {
        match self {
            Self::Cluster(cluster) => cluster.workflows(&Selector::default()).await,
        }
    }

    /// The workflow's pods that still exist, whole.
    pub async fn pod_objects(&self, workflow: &Workflow) -> Result<Vec<Value>, Error> {
        match self {
            Self::Cluster(cluster) => cluster.pod_objects(workflow).await,
        }
    }

    pub async fn pods(&self, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
        self.pod_objects(workflow).await?.into_iter().map(read).collect()
    }

    /// What a container has written so far, or the last `tail` lines of it.
    pub async fn log(&self, pod: &Pod, container: &str, tail: Option<usize>) -> Result<String, Error> {
        match self {
            Self::Cluster(cluster) => cluster.log(pod, container, tail).await,
        }
    }
}

impl Cluster {
    /// `name` may be [`LATEST`], or have `workflow/` before it, as kubectl's `-o name` writes it.
    pub async fn resolve(&self, name: &str) -> Result<String, Error> {
        match name.split_once('/') {
            Some(("wf" | "workflow" | "workflows" | "workflow.argoproj.io", name)) => Ok(name.into()),
            _ if name == LATEST => {
                let all = self.list_metadata(WORKFLOWS, &Selector::default()).await?;
                let latest = all.iter().max_by_key(|metadata| seniority(metadata));
                Ok(latest.ok_or_else(|| Error::NoWorkflows(self.namespace().into()))?.name.clone())
            }
            _ => Ok(name.into()),
        }
    }

    pub async fn workflow(&self, name: &str) -> Result<Workflow, Error> {
        Ok(Workflow::decode(self.get(WORKFLOWS, &self.resolve(name).await?).await?)?)
    }

    /// Newest first. One whose status is damaged is there without it, so that it hides no other.
    pub async fn workflows(&self, selector: &Selector) -> Result<Vec<Workflow>, Error> {
        let objects = self.list(WORKFLOWS, selector).await?.into_iter();
        let mut all = objects.map(salvage).collect::<Result<Vec<_>, _>>()?;
        all.sort_by(|a, b| seniority(&b.metadata).cmp(&seniority(&a.metadata)));
        Ok(all)
    }

    /// A JSON merge patch.
    pub async fn patch_workflow(&self, workflow: &Workflow, patch: &Value) -> Result<Workflow, Error> {
        salvage(self.within(&workflow.metadata.namespace).merge(WORKFLOWS, workflow.name(), patch).await?)
    }

    async fn pod_objects(&self, workflow: &Workflow) -> Result<Vec<Value>, Error> {
        let mut pods = self.within(&workflow.metadata.namespace).list(PODS, &pods_of(workflow)).await?;
        pods.retain(|pod| !belongs_to_namesake(pod, workflow));
        Ok(pods)
    }
}

fn pods_of(workflow: &Workflow) -> Selector {
    Selector::labels(format!("{}={}", names::WORKFLOW, workflow.name()))
}

/// The pods of a deleted workflow outlast it for a while, and a new one may have its name.
fn belongs_to_namesake(pod: &Value, workflow: &Workflow) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["kind"] == "Workflow" && owner["uid"] != *workflow.metadata.uid)
}

/// A key that is greater for a later workflow.
fn seniority(metadata: &Metadata) -> impl Ord {
    (metadata.creation_timestamp, metadata.annotations.get(SUBMITTED_AT), &metadata.name)
}

fn salvage(object: Value) -> Result<Workflow, Error> {
    let (mut workflow, damage) = Workflow::decode_or_salvage(object)?;
    if let Some(damage) = damage {
        workflow.status.message = damage.to_string();
    }
    Ok(workflow)
}

fn read<T: serde::de::DeserializeOwned>(object: Value) -> Result<T, Error> {
    serde_json::from_value(object).map_err(|error| Error::Unreadable(error.to_string()))
}
