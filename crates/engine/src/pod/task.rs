//! The container of a `resource` or an `http` template, and what passes between it and the controller.
//!
//! It runs Podreeve's own program under the executor. Its [`Task`] travels as the script, and what it
//! has to say comes back as output files beside that.

use jiff::Timestamp;
use podreeve_model::manifest::{Http, Parameter, Resource};
use podreeve_model::status::Workflow;
use podreeve_protocol::{Captured, Output, Record};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::build::PodEnvironment;
use super::containers::{self, Main, SCRIPT_PATH, append};
use super::{MAIN, PRIVATE_PATH, PROGRAM_PATH, resources};
use crate::names::digest;
use crate::workflow::Attempt;

/// The hidden subcommand that does a task.
pub const SUBCOMMAND: &str = "perform";
/// These are also the names of outputs in the record. No parameter's name has a dot.
pub const REASON_FILE: &str = "task.reason";
pub const RESULT_FILE: &str = "task.result";

const IDENTITY_LENGTH: usize = 12;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub work: Work,
    /// The parameters to read from the object, each into its [`output_file`].
    pub outputs: Vec<Parameter>,
    /// Whether another step reads `outputs.result`.
    pub result_wanted: bool,
    /// A reference to the workflow.
    pub owner: Value,
    /// The same for a pod and its replacements, and new for a retry or an `argo retry`.
    pub identity: String,
    /// Whether a pod that was lost may have done the work already.
    pub resumed: bool,
    /// When the step began.
    pub since: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Resource(Resource),
    Http(Http),
}

impl Task {
    /// The attempt's task, if its template is of a kind that has one.
    pub(super) fn of(attempt: &Attempt, workflow: &Workflow) -> Option<Self> {
        let template = &attempt.template;
        let work = template.resource.clone().map(Work::Resource).or(template.http.clone().map(Work::Http))?;
        let (uid, id) = (&workflow.metadata.uid, &attempt.id);
        Some(Self {
            work,
            outputs: template
                .outputs
                .parameters
                .iter()
                .filter(|it| it.value_from.is_some())
                .cloned()
                .collect(),
            result_wanted: attempt.capture_result,
            owner: workflow.owner_reference(),
            identity: digest(&format!("{uid} {} {}", id.node, id.epoch), IDENTITY_LENGTH),
            resumed: id.replacement > 0,
            since: workflow.status.nodes.get(&id.node).and_then(|node| node.started_at),
        })
    }

    pub fn is_patch(&self) -> bool {
        matches!(&self.work, Work::Resource(resource) if resource.action == "patch")
    }

    /// `pod` is the pod's spec so far.
    pub(super) fn container(&self, pod: &Value, environment: &PodEnvironment) -> (Main, Value) {
        let mut container = json!({
            "name": MAIN,
            "imagePullPolicy": "IfNotPresent",
            "command": [PROGRAM_PATH, SUBCOMMAND],
            "args": [SCRIPT_PATH],
            "resources": resources::Namespace::default().task(),
        });
        containers::apply_own_settings(&mut container, pod, environment.config);
        // The `image` of the ConfigMap's `executor` need not hold more than the executor.
        container["image"] = environment.own_image.into();

        let file = |name: &str, file: &str, default: Option<&str>| Output {
            name: name.into(),
            path: format!("{PRIVATE_PATH}/{file}").into(),
            default: default.map(String::from),
        };
        let mut outputs = vec![file(REASON_FILE, REASON_FILE, Some(""))];
        match &self.work {
            Work::Resource(_) => {
                let numbered = self.outputs.iter().enumerate();
                outputs.extend(numbered.map(|(index, output)| file(&output.name, &output_file(index), None)));
            }
            Work::Http(http) => {
                outputs.push(file(RESULT_FILE, RESULT_FILE, None));
                let secrets = http.headers.iter().enumerate().filter_map(|(index, header)| {
                    Some(json!({"name": header_variable(index), "valueFrom": {"secretKeyRef": header.secret()?}}))
                });
                append(&mut container["env"], secrets);
            }
        }
        let script = Some(json!(self).to_string());
        (Main { name: MAIN.into(), after: Vec::new(), script, task_outputs: Some(outputs) }, container)
    }
}

pub fn output_file(index: usize) -> String {
    format!("task.output-{index}")
}

/// The variable in which the kubelet puts the Secret of the header in this place.
pub fn header_variable(index: usize) -> String {
    format!("PODREEVE_HEADER_{index}")
}

/// Why the task failed, if it has said.
pub(super) fn reason(record: &Record) -> Option<&str> {
    match record.outputs.get(REASON_FILE)? {
        Captured::Value(reason) if !reason.is_empty() => Some(reason),
        _ => None,
    }
}

/// The record's `result`. A response's body comes as a file, since it must stay out of the log.
pub(super) fn result(record: &Record) -> Option<Captured> {
    match record.outputs.get(RESULT_FILE) {
        Some(Captured::Unavailable(reason)) => {
            let (_, fault) = reason.split_once(RESULT_FILE).unwrap_or(("", reason));
            Some(Captured::Unavailable(format!("the response's body {}", fault.trim_start())))
        }
        body => body.or(record.result.as_ref()).cloned(),
    }
}
