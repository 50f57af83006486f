//! Finds the Workflow manifests to submit: among a user's documents, or made from an object on the cluster.

use jiff::Timestamp;
use podreeve_engine::cron::{self, Trigger};
use podreeve_model::manifest::{API_VERSION, Document, Documents, Kind};
use podreeve_model::status::names;
use serde_json::{Value, json};

use super::SubmitError;
use crate::service::{Cluster, Error, definitions};

/// The Workflows among the documents, of which there must be one at least, and the other documents.
pub fn partition_workflows(documents: &Documents) -> Result<(Vec<Document>, Vec<Document>), SubmitError> {
    let (workflows, others): (Vec<_>, Vec<_>) =
        documents.iter().cloned().partition(|document| document.argo_kind() == Some(Kind::Workflow));
    if !workflows.is_empty() {
        return Ok((workflows, others));
    }
    Err(match others.iter().find(|other| other.argo_kind().is_some()) {
        Some(other) => {
            SubmitError::OnlyTemplates(format!("{}/{}", other.kind().to_lowercase(), other.name()))
        }
        None => SubmitError::NoWorkflow,
    })
}

/// A kind that a workflow can be made from, in any of the forms that kubectl takes.
pub fn parse_kind(text: &str) -> Option<Kind> {
    match text.to_lowercase().trim_end_matches(".argoproj.io").trim_end_matches('s') {
        "workflowtemplate" | "wftmpl" => Some(Kind::WorkflowTemplate),
        "clusterworkflowtemplate" | "cwftmpl" | "cwft" => Some(Kind::ClusterWorkflowTemplate),
        "cronworkflow" | "cronwf" | "cwf" => Some(Kind::CronWorkflow),
        _ => None,
    }
}

/// A Workflow that runs one of the cluster's templates or CronWorkflows, for the controller that serves it.
pub async fn from_cluster(cluster: &Cluster, kind: Kind, name: &str) -> Result<Document, Error> {
    let source = Document::new(get(cluster, kind, name).await?);
    let mut workflow = workflow_of(kind, &source);
    if let Some(id) = source.value["metadata"]["labels"].get(names::INSTANCE_ID) {
        workflow.value["metadata"]["labels"][names::INSTANCE_ID] = id.clone();
    }
    Ok(workflow)
}

pub(super) async fn get(cluster: &Cluster, kind: Kind, name: &str) -> Result<Value, Error> {
    let (cluster, resource) = definitions::collection(cluster, kind);
    cluster.get(resource, name).await
}

/// The Workflow that runs `source`.
pub(super) fn workflow_of(kind: Kind, source: &Document) -> Document {
    let with_spec = |spec: Value| json!({"apiVersion": API_VERSION, "kind": "Workflow", "spec": spec});
    let mut workflow = match kind {
        Kind::Workflow => return source.clone(),
        Kind::CronWorkflow => cron::new_workflow(&source.value, Trigger::Manual, Timestamp::now()),
        // A template with only a `generateName` cannot be referred to, so its spec is copied.
        Kind::WorkflowTemplate | Kind::ClusterWorkflowTemplate if source.name().is_empty() => {
            with_spec(source.value["spec"].clone())
        }
        Kind::WorkflowTemplate | Kind::ClusterWorkflowTemplate => {
            let cluster_scope = kind == Kind::ClusterWorkflowTemplate;
            with_spec(json!({"workflowTemplateRef": {"name": source.name(), "clusterScope": cluster_scope}}))
        }
    };
    workflow["metadata"]["generateName"] = format!("{}-", base_name(source)).into();
    workflow["metadata"]["namespace"] = source.namespace().into();
    Document::new(workflow)
}

/// The document's name, or its `generateName` with no final dash.
pub(super) fn base_name(document: &Document) -> &str {
    match document.name() {
        "" => document.value["metadata"]["generateName"].as_str().unwrap_or_default().trim_end_matches('-'),
        name => name,
    }
}
