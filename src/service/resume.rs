//! Resumes a suspended workflow, and its `suspend` steps.

use jiff::Timestamp;
use podreeve_engine::edit::{self, NodeSelector, ParameterValues};
use podreeve_model::status::Workflow;
use serde_json::json;

use super::{Cluster, Error};

pub struct Resumed {
    pub workflow: Workflow,
    /// The names of the steps that were resumed.
    pub steps: Vec<String>,
    /// Whether `spec.suspend` was cleared.
    pub whole_workflow: bool,
}

/// Clears `spec.suspend`, and leaves the `suspend` steps as they are.
pub async fn resume_workflow(cluster: &Cluster, workflow: &Workflow) -> Result<Workflow, Error> {
    cluster.patch_workflow(workflow, &json!({"spec": {"suspend": null}})).await
}

/// With a `selector`, it resumes only those steps, and leaves `spec.suspend` as it is. `outputs` are values
/// for the steps' output parameters.
pub async fn resume(
    cluster: &Cluster,
    mut workflow: Workflow,
    selector: Option<&NodeSelector>,
    outputs: &ParameterValues,
) -> Result<Resumed, Error> {
    let mut steps = Vec::new();
    if selector.is_some() || !outputs.is_empty() || edit::suspended(&workflow).next().is_some() {
        let resume = |it: &mut Workflow| edit::resume(it, selector, outputs, Timestamp::now());
        (workflow, steps) = cluster.edit_workflow(&workflow, resume).await?;
    }
    let whole_workflow = selector.is_none() && workflow.written_spec()["suspend"] == true;
    if whole_workflow {
        workflow = resume_workflow(cluster, &workflow).await?;
    }
    Ok(Resumed { workflow, steps, whole_workflow })
}
