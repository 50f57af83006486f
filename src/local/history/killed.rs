//! Marks the workflow and the pods of a killed run as ended, which the run could not record itself.

use jiff::Timestamp;
use podreeve_model::status::{Outcome, Phase, Workflow, names};
use serde_json::{Value, json};

const MESSAGE: &str = "podreeve run was killed before this had ended";

pub fn end_workflow(workflow: &mut Workflow, time: Timestamp) {
    let status = &mut workflow.status;
    for node in status.nodes.values_mut().filter(|node| !node.phase.is_finished()) {
        node.end(Outcome::error(MESSAGE), time);
    }
    status.end(Outcome::error(MESSAGE), time);
    let labels = [(names::PHASE, Phase::Error.to_string()), (names::COMPLETED, true.to_string())];
    workflow.metadata.labels.extend(labels.map(|(label, value)| (label.into(), value)));
}

/// Its containers were killed with the run.
pub fn end_pod(pod: &mut Value, time: Timestamp) {
    let Some(status) = pod.get_mut("status").filter(|status| status["phase"] == "Running") else { return };
    (status["phase"], status["message"]) = ("Failed".into(), MESSAGE.into());
    for list in ["initContainerStatuses", "containerStatuses"] {
        for container in status.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(running) = container["state"].get("running") {
                let started = &running["startedAt"];
                container["state"] = json!({"terminated":
                    {"exitCode": 137, "reason": "Error", "startedAt": started, "finishedAt": time}});
            }
        }
    }
}
