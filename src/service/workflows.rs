//! Reads and writes a cluster's workflows, and finds their pods.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use podreeve_engine::edit;
use podreeve_engine::pod::Pod;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{Node, Workflow, names};
use serde_json::Value;

use super::{Cluster, Error, LATEST, Selector, read};
use crate::kubernetes::kinds::{PODS, WORKFLOWS};

/// `creationTimestamp` has whole seconds, so this annotation orders the workflows of one second.
pub(super) const SUBMITTED_AT: &str = "podreeve.dev/submitted-at";
/// A busy workflow is written several times a second, and any of those writes can beat ours.
pub(super) const EDIT_BACKOFF: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(65)).with_jitter().with_max_times(29);

impl Cluster {
    /// `name` may be [`LATEST`], or have `workflow/` before it, as kubectl's `-o name` writes it.
    async fn resolve(&self, name: &str) -> Result<String, Error> {
        match name.split_once('/') {
            Some(("wf" | "workflow" | "workflows" | "workflow.argoproj.io", name)) => Ok(name.into()),
            _ if name == LATEST => {
                let all = self.list_metadata(WORKFLOWS, &self.select_instance(&Selector::default())?).await?;
                let latest = all.iter().max_by_key(|metadata| creation_order(metadata));
                Ok(latest.ok_or_else(|| Error::NoWorkflows(self.namespace().into()))?.name.clone())
            }
            _ => Ok(name.into()),
        }
    }

    pub async fn workflow(&self, name: &str) -> Result<Workflow, Error> {
        Ok(Workflow::decode(self.get_of_instance(WORKFLOWS, &self.resolve(name).await?).await?)?)
    }

    /// As [`Self::workflow`], but a damaged status is left out and is no error.
    pub async fn salvaged_workflow(&self, name: &str) -> Result<Workflow, Error> {
        salvage(self.get_of_instance(WORKFLOWS, &self.resolve(name).await?).await?)
    }

    /// The workflow's pods that still exist.
    pub async fn pods(&self, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
        self.pods_with_label(workflow, names::WORKFLOW).await
    }

    /// Those of its pods that have a label with this key.
    pub(super) async fn pods_with_label(&self, workflow: &Workflow, key: &str) -> Result<Vec<Pod>, Error> {
        let selector = Selector::labels(format!("{}={},{key}", names::WORKFLOW, workflow.name()));
        let pods = self.within(&workflow.metadata.namespace).list(PODS, &selector).await?;
        pods.into_iter().filter(|pod| !has_other_owner(pod, &workflow.metadata)).map(read).collect()
    }

    /// Newest first. A workflow whose status is damaged is listed without it, and does not fail the list.
    pub async fn workflows(&self, selector: &Selector) -> Result<Vec<Workflow>, Error> {
        let objects = self.list(WORKFLOWS, &self.select_instance(selector)?).await?.into_iter();
        let mut all = objects.map(salvage).collect::<Result<Vec<_>, _>>()?;
        all.sort_by(|a, b| creation_order(&b.metadata).cmp(&creation_order(&a.metadata)));
        Ok(all)
    }

    /// A JSON merge patch.
    pub async fn patch_workflow(&self, workflow: &Workflow, patch: &Value) -> Result<Workflow, Error> {
        salvage(self.within(&workflow.metadata.namespace).merge(WORKFLOWS, workflow.name(), patch).await?)
    }

    /// Reads the workflow, applies `edit` and replaces it, starting again after a conflict. Changes to nodes
    /// need this, because a patch cannot reach nodes that are compressed.
    pub async fn edit_workflow<T>(
        &self,
        workflow: &Workflow,
        edit: impl Fn(&mut Workflow) -> Result<T, edit::Refusal>,
    ) -> Result<(Workflow, T), Error> {
        let Metadata { name, namespace, uid, .. } = workflow.metadata.clone();
        let cluster = self.within(&namespace);
        let attempt = async || {
            let mut workflow = cluster.workflow(&name).await?;
            if workflow.metadata.uid != uid {
                return Err(edit::Refusal::Deleted.into());
            }
            let result = edit(&mut workflow)?;
            let stored = cluster.replace(WORKFLOWS, &name, edit::stored_form(&workflow)?).await?;
            Ok((salvage(stored)?, result))
        };
        attempt.retry(EDIT_BACKOFF).when(|error| matches!(error, Error::Conflict(_))).await
    }

    pub async fn find_pod(&self, name: &str) -> Result<Option<Pod>, Error> {
        self.find(PODS, name).await?.map(read).transpose()
    }

    /// The pod that has the node's own pod name, if any. It is never a reused one.
    pub async fn pod_of(&self, workflow: &Metadata, node: &Node) -> Result<Option<Pod>, Error> {
        let pod = self.within(&workflow.namespace).find(PODS, &names::pod_name(&workflow.name, node)).await?;
        let pod = pod.filter(|pod| !has_other_owner(pod, workflow)).map(read).transpose()?;
        Ok(pod.filter(|pod: &Pod| pod.node_id() == Some(&node.id)))
    }
}

/// Whether the pod belongs to a deleted workflow that had the same name. Such pods remain for a while.
fn has_other_owner(pod: &Value, workflow: &Metadata) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["kind"] == "Workflow" && owner["uid"] != *workflow.uid)
}

/// A key that is greater for a later workflow.
fn creation_order(metadata: &Metadata) -> impl Ord {
    (metadata.creation_timestamp, metadata.annotations.get(SUBMITTED_AT), &metadata.name)
}

/// Decodes a workflow. If its status is damaged, the status is dropped and the message says why.
pub fn salvage(object: Value) -> Result<Workflow, Error> {
    let (mut workflow, damage) = Workflow::decode_or_salvage(object)?;
    if let Some(damage) = damage {
        workflow.status.message = damage.to_string();
    }
    Ok(workflow)
}
