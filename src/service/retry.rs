//! Runs a finished workflow's failed steps again, and keeps the results of the others.

use podreeve_engine::edit::{self, NodeSelector, ParameterValues};
use podreeve_model::status::Workflow;

use super::{Cluster, Error};
use crate::kubernetes::kinds::PODS;

#[derive(Debug, thiserror::Error)]
pub enum RetryError {
    #[error("it has been reopened, but pod {pod} is in its way: {error}")]
    PodNotDeleted { pod: String, error: Error },
    #[error(transparent)]
    Request(#[from] Error),
}

/// Reopens the workflow, and then deletes the old pods of the steps that run again, whose names the new
/// pods need. `restarted` selects steps that run again even if they succeeded.
pub async fn retry(
    cluster: &Cluster,
    workflow: &Workflow,
    restarted: Option<&NodeSelector>,
    parameters: &ParameterValues,
) -> Result<Workflow, RetryError> {
    let cluster = cluster.within(&workflow.metadata.namespace);
    // The pods are listed before the edit, so that none of them is a pod of the new run.
    let pods = cluster.pods(workflow).await?;
    let (workflow, removed) =
        cluster.edit_workflow(workflow, |it| edit::retry(it, restarted, parameters)).await?;
    for pod in pods.iter().filter(|pod| pod.node_id().is_some_and(|node| removed.contains(node))) {
        let not_deleted = |error| RetryError::PodNotDeleted { pod: pod.metadata.name.clone(), error };
        cluster.delete(PODS, &pod.metadata).await.map_err(not_deleted)?;
    }
    Ok(workflow)
}
