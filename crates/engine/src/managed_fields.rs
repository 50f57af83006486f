//! Who has written a workflow's phase and status, as the API server records it in `managedFields`.

use jiff::Timestamp;
use podreeve_model::status::names;
use serde_json::Value;

/// The name of Argo's program, and so of its image, its Lease and its field manager.
pub const ARGO_CONTROLLER: &str = "workflow-controller";
const OURS: &str = "podreeve";

/// Those who have written the field at this path.
fn managers<'a>(workflow: &'a Value, path: &[&str]) -> impl Iterator<Item = &'a Value> {
    let all = workflow["metadata"]["managedFields"].as_array().into_iter().flatten();
    all.filter(|entry| {
        path.iter().fold(&entry["fieldsV1"], |fields, name| &fields[format!("f:{name}")]).is_object()
    })
}

/// Who has set the label that a controller writes with each phase. The status itself cannot tell: it is one
/// atomic field, which passes to any client that resumes a node.
fn managers_of_phase(workflow: &Value) -> Vec<&Value> {
    managers(workflow, &["metadata", "labels", names::PHASE]).map(|entry| &entry["manager"]).collect()
}

/// Whether a workflow that is Running is so only on a client's word.
pub fn client_set_phase(workflow: &Value) -> bool {
    let managers = managers_of_phase(workflow);
    workflow["metadata"]["labels"][names::PHASE] != "Running"
        || (!managers.is_empty() && managers.iter().all(|manager| **manager != OURS))
}

/// Whether an Argo controller has begun the workflow, which makes it that controller's to finish.
pub fn is_run_by_argo(workflow: &Value) -> bool {
    workflow["status"]["phase"] == "Running"
        && managers_of_phase(workflow).iter().any(|it| **it == ARGO_CONTROLLER)
}

pub fn last_write_by_argo(workflow: &Value) -> Option<Timestamp> {
    let argos = managers(workflow, &["status"]).filter(|entry| entry["manager"] == ARGO_CONTROLLER);
    argos.filter_map(|entry| entry["time"].as_str()?.parse().ok()).max()
}
