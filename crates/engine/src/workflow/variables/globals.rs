//! The `workflow.*` variables.

use jiff::Timestamp;
use podreeve_model::manifest::{self, Parameter};
use podreeve_model::status::{Phase, names, node_name};
use podreeve_template::go_json;
use serde::Serialize;
use serde_json::Value;

use super::resolver::{Resolver, artifact_variable};
use crate::workflow::nodes::NodeStore;

const PLAIN: [&str; 19] = [
    "name",
    "namespace",
    "uid",
    "mainEntrypoint",
    "serviceAccountName",
    "priority",
    "status",
    "failures",
    "duration",
    "scheduledTime",
    "parameters",
    "parameters.json",
    "labels",
    "labels.json",
    "annotations",
    "annotations.json",
    "creationTimestamp",
    "creationTimestamp.RFC3339",
    "creationTimestamp.s",
];

/// The letters that may follow `workflow.creationTimestamp.`.
const STRFTIME: &str = "aAbBcdHIjLmMpSUwWxXyYzZ";

/// One entry of `workflow.failures`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FailureEntry<'a> {
    display_name: &'a str,
    message: &'a str,
    template_name: &'a str,
    phase: Phase,
    pod_name: String,
    finished_at: Option<Timestamp>,
}

/// `parameter_value` gives one of the workflow's parameters with its tags replaced.
pub fn get<'a>(
    Resolver { nodes, library }: Resolver<'a>,
    name: &str,
    parameter_value: impl Fn(&'a Parameter) -> Option<String>,
) -> Option<Value> {
    let (metadata, status) = (&nodes.workflow.metadata, &nodes.workflow.status);
    let name = name.strip_prefix("workflow.")?;
    let value_of =
        |parameters: &[Parameter], name| Some(manifest::parameter(parameters, name)?.value.clone()?.0);
    let created = metadata.creation_timestamp.unwrap_or_default();
    let text = match name.split_once('.').unwrap_or((name, "")) {
        ("name", "") => metadata.name.clone(),
        ("namespace", "") => metadata.namespace.clone(),
        ("uid", "") => metadata.uid.clone(),
        ("mainEntrypoint", "") => library.spec.entrypoint.clone(),
        ("serviceAccountName", "") => library.spec.service_account_name.clone(),
        ("priority", "") => library.spec.priority.unwrap_or(0).to_string(),
        ("status", "") => nodes.entrypoint_phase.unwrap_or(Phase::Running).to_string(),
        ("failures", "") => failures(nodes),
        ("duration", "") => {
            let started = status.started_at.unwrap_or(nodes.now);
            format!("{:.6}", nodes.now.duration_since(started).as_secs_f64())
        }
        ("scheduledTime", "") => metadata.annotations.get(names::SCHEDULED_TIME)?.clone(),
        ("parameters", key) => {
            let parameters = &library.spec.arguments.parameters;
            let with_value =
                |it: &'a Parameter| Parameter { value: parameter_value(it).map(Into::into), ..it.clone() };
            match manifest::parameter(parameters, key) {
                Some(parameter) => parameter_value(parameter)?,
                None if matches!(key, "" | "json") => {
                    go_json(&parameters.iter().map(with_value).collect::<Vec<_>>())
                }
                None => return None,
            }
        }
        ("labels", "" | "json") => go_json(&metadata.labels),
        ("labels", key) => metadata.labels.get(key)?.clone(),
        ("annotations", "" | "json") => go_json(&metadata.annotations),
        ("annotations", key) => metadata.annotations.get(key)?.clone(),
        ("outputs", key) if key.starts_with("artifacts.") => {
            return artifact_variable(status.outputs.as_ref(), key.strip_prefix("artifacts.")?);
        }
        ("outputs", key) => value_of(&status.outputs.as_ref()?.parameters, key.strip_prefix("parameters.")?)?,
        ("creationTimestamp", "" | "RFC3339") => created.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        ("creationTimestamp", "s") => created.as_second().to_string(),
        ("creationTimestamp", letter) if letter.len() == 1 && STRFTIME.contains(letter) => {
            let format = match letter {
                "c" => "%a %b %e %H:%M:%S %Y".to_owned(),
                // Kubernetes keeps whole seconds.
                "L" => ".000".to_owned(),
                "x" => "%m/%d/%y".to_owned(),
                "X" => "%H:%M:%S".to_owned(),
                letter => format!("%{letter}"),
            };
            jiff::fmt::strtime::format(format, &created.to_zoned_datetime(jiff::tz::TimeZone::UTC)).ok()?
        }
        _ => return None,
    };
    Some(text.into())
}

/// The names that [`get`] may know.
pub fn names(Resolver { nodes, library }: Resolver) -> Vec<String> {
    let (metadata, outputs) = (&nodes.workflow.metadata, nodes.workflow.status.outputs.iter());
    let plain = PLAIN.iter().map(|name| (*name).to_owned());
    plain
        .chain(STRFTIME.chars().map(|letter| format!("creationTimestamp.{letter}")))
        .chain(
            library
                .spec
                .arguments
                .parameters
                .iter()
                .map(|parameter| format!("parameters.{}", parameter.name)),
        )
        .chain(metadata.labels.keys().map(|key| format!("labels.{key}")))
        .chain(metadata.annotations.keys().map(|key| format!("annotations.{key}")))
        .chain(
            (outputs.clone().flat_map(|all| &all.artifacts))
                .map(|output| format!("outputs.artifacts.{}", output.name)),
        )
        .chain(
            outputs
                .flat_map(|all| &all.parameters)
                .map(|output| format!("outputs.parameters.{}", output.name)),
        )
        .map(|name| format!("workflow.{name}"))
        .collect()
}

/// A JSON list inside a quoted string, which is how Argo gives it.
fn failures(nodes: &NodeStore) -> String {
    nodes.budget.step(nodes.workflow.status.nodes.len() / 4);
    let exit_handler = node_name::exit_handler(nodes.workflow.name());
    let mut failed: Vec<_> =
        nodes.workflow.status.nodes.values().filter(|node| node.phase.is_failure()).collect();
    failed.retain(|node| !node_name::is_within(&node.name, &exit_handler));
    // The innermost of those that ended together is the cause, so it comes first.
    failed.sort_by_key(|node| (node.finished_at, std::cmp::Reverse(node.name.len()), &node.name));
    let failures: Vec<_> = failed
        .into_iter()
        .map(|node| FailureEntry {
            display_name: &node.display_name,
            message: &node.message,
            template_name: node.template(),
            phase: node.phase,
            pod_name: names::pod_name(nodes.workflow.name(), node),
            finished_at: node.finished_at,
        })
        .collect();
    Value::from(go_json(&Some(failures).filter(|failures| !failures.is_empty()))).to_string()
}
