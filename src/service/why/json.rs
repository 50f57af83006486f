//! A finding as `why -o json` prints it. Scripts rely on these fields, so they may only be added to.

use podreeve_engine::diagnosis::{Deadline, Finding};
use podreeve_model::status::Workflow;
use serde_json::{Value, json};

use super::Evidence;

/// The fields beside `findings`.
pub fn summary(workflow: &Workflow) -> Value {
    let (namespace, phase) = (&workflow.metadata.namespace, workflow.status.phase.unwrap_or_default());
    json!({"name": workflow.name(), "namespace": namespace, "phase": phase})
}

pub fn findings(all: &[(Finding, Vec<Evidence>)]) -> Value {
    all.iter().map(|(it, evidence)| finding(it, evidence)).collect()
}

fn finding(finding: &Finding, evidence: &[Evidence]) -> Value {
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let deadline = match &finding.deadline {
        Deadline::At(time, outcome) => json!({"time": time, "outcome": outcome}),
        Deadline::None | Deadline::Unknown => Value::Null,
    };
    json!({
        "cause": finding.topic.label(),
        "subjects": finding.subjects,
        "message": finding.what,
        "details": finding.details,
        "since": finding.since,
        "until": given(&finding.until),
        "deadline": deadline,
        "reserves": given(&finding.reserves),
        "advice": finding.advice,
        "containers": evidence.iter().map(container).collect::<Vec<_>>(),
    })
}

fn container(evidence: &Evidence) -> Value {
    match evidence {
        Evidence::Log { container, text: Ok(log) } => json!({"name": container, "log": log}),
        Evidence::Log { container, text: Err(error) } => {
            json!({"name": container, "error": error.to_string()})
        }
        Evidence::Processes { container, inspection } => match inspection {
            Ok(inspection) => json!({"name": container, "processes": inspection.processes}),
            Err(error) => json!({"name": container, "error": error.to_string()}),
        },
    }
}
