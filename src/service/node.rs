//! Sets the outputs, the message or the phase of a workflow's suspended steps.

use jiff::Timestamp;
use podreeve_engine::edit::{self, NodeChange, NodeSelector};
use podreeve_model::status::Workflow;

use super::{Cluster, Error};

/// Returns the workflow, and the names of the steps that were changed.
pub async fn set(
    cluster: &Cluster,
    name: &str,
    selector: &NodeSelector,
    change: NodeChange<'_>,
) -> Result<(Workflow, Vec<String>), Error> {
    let set =
        |workflow: &mut Workflow| edit::set_suspended(workflow, Some(selector), change, Timestamp::now());
    cluster.edit_workflow(&cluster.workflow(name).await?, set).await
}
