//! Manages the objects that workflows are made from: WorkflowTemplates, ClusterWorkflowTemplates and CronWorkflows.

mod prepare;

use backon::Retryable;
use podreeve_engine::cron::SCHEDULE_ANNOTATION;
use podreeve_model::manifest::{Kind, Metadata};
use podreeve_model::status::names;
use serde_json::Value;

pub use self::prepare::{Prepared, prepare};
use super::workflows::EDIT_BACKOFF;
use super::{Cluster, Error, Selector, read, submit};
use crate::kubernetes::kinds;

/// One such object, as the cluster has it.
pub struct Definition {
    pub metadata: Metadata,
    pub object: Value,
}

impl Definition {
    pub(super) fn new(object: Value) -> Result<Self, Error> {
        Ok(Self { metadata: read(object["metadata"].clone())?, object })
    }
}

/// Where the API server keeps the objects of this kind.
pub(super) fn collection(cluster: &Cluster, kind: Kind) -> (Cluster, kinds::Kind) {
    match kind {
        Kind::Workflow => (cluster.clone(), kinds::WORKFLOWS),
        Kind::CronWorkflow => (cluster.clone(), kinds::CRON_WORKFLOWS),
        Kind::WorkflowTemplate => (cluster.clone(), kinds::WORKFLOW_TEMPLATES),
        Kind::ClusterWorkflowTemplate => (cluster.everywhere(), kinds::CLUSTER_WORKFLOW_TEMPLATES),
    }
}

/// `name` may have its kind before it, as kubectl's `-o name` writes it.
pub async fn get(cluster: &Cluster, kind: Kind, name: &str) -> Result<Definition, Error> {
    let prefixed = name.split_once('/').filter(|(prefix, _)| submit::parse_kind(prefix) == Some(kind));
    let (cluster, resource) = collection(cluster, kind);
    Definition::new(cluster.get_of_instance(resource, prefixed.map_or(name, |(_, name)| name)).await?)
}

/// In the API server's order, which is by namespace and name.
pub async fn list(cluster: &Cluster, kind: Kind, selector: &Selector) -> Result<Vec<Definition>, Error> {
    let (cluster, resource) = collection(cluster, kind);
    let objects = cluster.list(resource, &cluster.select_instance(selector)?).await?;
    objects.into_iter().map(Definition::new).collect()
}

/// Creates one of the objects from [`prepare`].
pub async fn create(cluster: &Cluster, kind: Kind, object: Value) -> Result<Definition, Error> {
    let (cluster, resource) = collection(&cluster.within(metadata_text(&object, "namespace")), kind);
    Definition::new(cluster.create(resource, object, false).await?)
}

/// Replaces the stored object with one from [`prepare`]. The controller writes a CronWorkflow's status at any
/// time, so this starts again after a conflict.
pub async fn update(cluster: &Cluster, kind: Kind, object: Value) -> Result<Definition, Error> {
    let (cluster, resource) = collection(&cluster.within(metadata_text(&object, "namespace")), kind);
    let name = metadata_text(&object, "name");
    let attempt = async || {
        let stored = cluster.get_of_instance(resource, name).await?;
        cluster.replace(resource, name, replacement(&stored, object.clone())).await
    };
    // One that names the version which it replaces can only conflict again.
    let may_pass = |error: &Error| {
        matches!(error, Error::Conflict(_)) && metadata_text(&object, "resourceVersion").is_empty()
    };
    Definition::new(attempt.retry(EDIT_BACKOFF).when(may_pass).await?)
}

/// Kubernetes then deletes the runs that a CronWorkflow owns.
pub async fn delete(cluster: &Cluster, kind: Kind, definition: &Definition) -> Result<(), Error> {
    let (cluster, resource) = collection(&cluster.within(&definition.metadata.namespace), kind);
    cluster.delete(resource, &definition.metadata).await
}

fn metadata_text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// `new`, with the parts of `stored` that controllers rely on and that a user's file does not have. Without
/// them a CronWorkflow would forget its runs, and could start one of them again.
fn replacement(stored: &Value, mut new: Value) -> Value {
    let kept: [&[&str]; 6] = [
        &["status"],
        &["metadata", "resourceVersion"],
        &["metadata", "finalizers"],
        &["metadata", "ownerReferences"],
        &["metadata", "labels", names::INSTANCE_ID],
        &["metadata", "annotations", SCHEDULE_ANNOTATION],
    ];
    for path in kept {
        let [old, own] = [stored, &new].map(|object| path.iter().fold(object, |value, field| &value[field]));
        if own.is_null() && !old.is_null() {
            let patch = path.iter().rfold(old.clone(), |value, field| serde_json::json!({*field: value}));
            json_patch::merge(&mut new, &patch);
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_update_replaces_what_the_user_wrote_and_keeps_what_controllers_did() {
        let object = |labels, annotations, spec| {
            json!({
                "metadata": {"resourceVersion": "7", "finalizers": ["a/b"], "labels": labels, "annotations": annotations},
                "spec": spec,
                "status": {"succeeded": 3},
            })
        };
        let stored = object(
            json!({"old": "x", names::INSTANCE_ID: "blue"}),
            json!({"old": "x", SCHEDULE_ANNOTATION: "{}"}),
            json!({"when": "false"}),
        );
        let new = json!({"metadata": {"labels": {"new": "y"}}, "spec": {"timezone": "UTC"}});
        let expected = object(
            json!({"new": "y", names::INSTANCE_ID: "blue"}),
            json!({SCHEDULE_ANNOTATION: "{}"}),
            json!({"timezone": "UTC"}),
        );
        assert_eq!(replacement(&stored, new), expected);
    }
}
