//! The requests about a cluster's workflows and their pods.

use std::time::Duration;

use podreeve_engine::pod::Pod;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{EncodeError, Node, Workflow, names};
use serde_json::{Value, json};

use super::{Cluster, Error, LATEST, Selector, edit, read};
use crate::kubernetes::kinds::{PODS, WORKFLOWS};

/// `creationTimestamp` has whole seconds, so this annotation orders the workflows of one second.
const SUBMITTED_AT: &str = "podreeve.dev/submitted-at";
/// A busy workflow is written several times a second, and any of those writes can beat ours.
const EDIT_TRIES: u32 = 30;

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

    /// As [`Self::workflow`], for a verb that can do without a damaged status.
    pub async fn workflow_or_remains(&self, name: &str) -> Result<Workflow, Error> {
        salvage(self.get(WORKFLOWS, &self.resolve(name).await?).await?)
    }

    /// Creates a Workflow object in the namespace that it names.
    pub async fn submit(&self, mut object: Value, dry_run: bool) -> Result<Value, Error> {
        let now = format!("{:.6}", jiff::Timestamp::now());
        json_patch::merge(&mut object, &json!({"metadata": {"annotations": {SUBMITTED_AT: now}}}));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.namespace());
        self.within(namespace).create(WORKFLOWS, object, dry_run).await
    }

    pub async fn pods(&self, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
        self.pod_objects(workflow).await?.into_iter().map(read).collect()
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

    /// Changes what a patch cannot, as the nodes may be compressed. If the workflow has changed meanwhile,
    /// `edit` is made again on the newer one.
    pub async fn edit_workflow<T>(
        &self,
        workflow: &Workflow,
        edit: impl Fn(&mut Workflow) -> Result<T, edit::Refusal>,
    ) -> Result<(Workflow, T), Error> {
        let Metadata { name, namespace, uid, .. } = workflow.metadata.clone();
        let (cluster, mut tries) = (self.within(&namespace), 1..EDIT_TRIES);
        loop {
            let mut workflow = cluster.workflow(&name).await?;
            if workflow.metadata.uid != uid {
                return Err(edit::Refusal::Deleted.into());
            }
            let result = edit(&mut workflow)?;
            match cluster.replace(WORKFLOWS, &name, stored_form(&workflow)?).await {
                Err(Error::Conflict(_)) if tries.next().is_some() => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await
                }
                stored => return Ok((salvage(stored?)?, result)),
            }
        }
    }

    /// The pod that a node has now, if any.
    pub async fn pod_of(&self, workflow: &Metadata, node: &Node) -> Result<Option<Pod>, Error> {
        let pod = self.within(&workflow.namespace).find(PODS, &names::pod_name(&workflow.name, node)).await?;
        let pod = pod.filter(|pod| !belongs_to_namesake(pod, workflow)).map(read).transpose()?;
        Ok(pod.filter(|pod: &Pod| pod.node_id() == Some(&node.id)))
    }

    pub(super) async fn pod_objects(&self, workflow: &Workflow) -> Result<Vec<Value>, Error> {
        let mut pods = self.within(&workflow.metadata.namespace).list(PODS, &pods_of(workflow)).await?;
        pods.retain(|pod| !belongs_to_namesake(pod, &workflow.metadata));
        Ok(pods)
    }
}

pub(super) fn pods_of(workflow: &Workflow) -> Selector {
    Selector::labels(format!("{}={}", names::WORKFLOW, workflow.name()))
}

/// The pods of a deleted workflow outlast it for a while, and a new one may have its name.
pub(super) fn belongs_to_namesake(pod: &Value, workflow: &Metadata) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["kind"] == "Workflow" && owner["uid"] != *workflow.uid)
}

/// A key that is greater for a later workflow.
fn seniority(metadata: &Metadata) -> impl Ord {
    (metadata.creation_timestamp, metadata.annotations.get(SUBMITTED_AT), &metadata.name)
}

pub(super) fn salvage(object: Value) -> Result<Workflow, Error> {
    let (mut workflow, damage) = Workflow::decode_or_salvage(object)?;
    if let Some(damage) = damage {
        workflow.status.message = damage.to_string();
    }
    Ok(workflow)
}

pub(super) fn stored_form(workflow: &Workflow) -> Result<Value, Error> {
    Ok(serde_json::from_slice(&workflow.encode()?).map_err(EncodeError::from)?)
}
