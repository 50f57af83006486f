//! Deletes a workflow.

use podreeve_model::status::Workflow;

use super::{Cluster, Error};
use crate::kubernetes::kinds::WORKFLOWS;

/// Kubernetes then deletes its pods in the background. A workflow that has already gone is no error, and
/// a newer one with the same name is left alone.
pub async fn delete(cluster: &Cluster, workflow: &Workflow) -> Result<(), Error> {
    cluster.within(&workflow.metadata.namespace).delete(WORKFLOWS, &workflow.metadata).await
}
