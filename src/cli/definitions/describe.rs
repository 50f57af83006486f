//! Describes templates and CronWorkflows in text, for `list` and `get`.
//!
//! It reads the objects as JSON, so that one with a faulty spec is still shown.

use jiff::Timestamp;
use podreeve_model::json::items;
use podreeve_model::manifest::{Kind, Parameter};
use podreeve_model::text::{duration, printable};
use serde::Deserialize;
use serde_json::Value;

use super::List;
use crate::cli::describe::{assignment, fields, moment};
use crate::cli::format::Format;
use crate::service::cron::{self, NextRuns};
use crate::service::definitions::Definition;
use crate::terminal::table;

const NEXT_RUNS_SHOWN: usize = 5;

pub fn list(kind: Kind, all: &[Definition], flags: &List, now: Timestamp) -> String {
    let columns = |definition: &Definition| {
        let metadata = &definition.metadata;
        let mut columns = Vec::new();
        if flags.all_namespaces && kind != Kind::ClusterWorkflowTemplate {
            columns.push(("NAMESPACE", metadata.namespace.clone()));
        }
        columns.push(("NAME", metadata.name.clone()));
        columns.push(("AGE", duration(metadata.creation_timestamp.unwrap_or(now), now)));
        match kind {
            Kind::CronWorkflow => columns.extend(cron_columns(definition, now)),
            _ => columns.push(("ENTRYPOINT", texts([&definition.object["spec"]["entrypoint"]]).concat())),
        }
        if flags.output == Some(Format::Wide) {
            columns.push(("PARAMETERS", parameters(workflow_spec(kind, definition)).join(",")));
        }
        columns
    };
    let rows: Vec<_> = all.iter().map(columns).collect();
    let headings = rows.first().filter(|_| !flags.no_headers);
    let headings = headings.map(|row| row.iter().map(|(heading, _)| heading.to_string()).collect());
    let cell = |(_, text): &(&str, String)| if text.is_empty() { "-".into() } else { printable(text) };
    let cells = rows.iter().map(|row| row.iter().map(cell).collect());
    table::render(&headings.into_iter().chain(cells).collect::<Vec<_>>())
}

fn cron_columns(definition: &Definition, now: Timestamp) -> [(&'static str, String); 5] {
    let (spec, last) = (&definition.object["spec"], cron::status(definition).last_scheduled_time);
    let next = match cron::next_runs(definition, now, 1) {
        NextRuns::At(times) => times.first().map_or("never".into(), |time| duration(now, *time)),
        NextRuns::Suspended => String::new(),
        NextRuns::Stopped => "stopped".into(),
        NextRuns::Invalid(_) => "invalid".into(),
    };
    [
        ("LAST RUN", last.map(|time| duration(time, now)).unwrap_or_default()),
        ("NEXT RUN", next),
        ("SCHEDULES", schedules(definition).join("; ")),
        ("TIMEZONE", texts([&spec["timezone"]]).concat()),
        ("SUSPENDED", (spec["suspend"] == true).to_string()),
    ]
}

/// All that `get` shows.
pub fn page(kind: Kind, definition: &Definition, now: Timestamp) -> String {
    let (metadata, spec) = (&definition.metadata, workflow_spec(kind, definition));
    let mut all = vec![
        ("Name:", vec![printable(&metadata.name)]),
        ("Namespace:", vec![printable(&metadata.namespace)]),
        (
            "Labels:",
            metadata.labels.iter().map(|(key, value)| printable(&format!("{key}={value}"))).collect(),
        ),
        ("Created:", moment(metadata.creation_timestamp, now)),
    ];
    if kind == Kind::CronWorkflow {
        all.extend(cron_fields(definition, now));
    }
    all.extend([
        ("Based on:", texts([&spec["workflowTemplateRef"]["name"]])),
        ("Entrypoint:", texts([&spec["entrypoint"]])),
        ("Parameters:", parameters(spec)),
        ("Templates:", texts(items(&spec["templates"]).map(|template| &template["name"]))),
    ]);
    fields(all)
}

fn cron_fields(definition: &Definition, now: Timestamp) -> Vec<(&'static str, Vec<String>)> {
    let (spec, status) = (&definition.object["spec"], cron::status(definition));
    let next = match cron::next_runs(definition, now, NEXT_RUNS_SHOWN) {
        NextRuns::At(times) if times.is_empty() => vec!["none: the schedules name no later time".into()],
        NextRuns::At(times) => times.into_iter().flat_map(|time| moment(Some(time), now)).collect(),
        NextRuns::Suspended => vec!["none: it is suspended".into()],
        NextRuns::Stopped => vec!["none: its stopStrategy holds".into()],
        NextRuns::Invalid(reason) => vec![printable(&format!("none: {reason}"))],
    };
    let warnings = status.conditions.iter().map(|it| printable(&format!("{}: {}", it.kind, it.message)));
    vec![
        ("Schedules:", schedules(definition)),
        ("Timezone:", texts([&spec["timezone"]])),
        ("When:", texts([&spec["when"]])),
        ("Concurrency:", texts([&spec["concurrencyPolicy"]])),
        ("Suspended:", vec![(spec["suspend"] == true).to_string()]),
        ("Warnings:", warnings.collect()),
        ("Runs:", vec![format!("{} succeeded, {} failed", status.succeeded, status.failed)]),
        ("Active:", texts(status.active.iter().map(|run| &run["name"]))),
        ("Last run:", moment(status.last_scheduled_time, now)),
        ("Next runs:", next),
    ]
}

fn workflow_spec(kind: Kind, definition: &Definition) -> &Value {
    let spec = &definition.object["spec"];
    if kind == Kind::CronWorkflow { &spec["workflowSpec"] } else { spec }
}

fn schedules(definition: &Definition) -> Vec<String> {
    cron::schedules(definition).into_iter().map(printable).collect()
}

fn parameters(spec: &Value) -> Vec<String> {
    items(&spec["arguments"]["parameters"])
        .flat_map(Parameter::deserialize)
        .map(|it| assignment(&it))
        .collect()
}

/// Those of the values that are text.
fn texts<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    values.into_iter().filter_map(Value::as_str).filter(|text| !text.is_empty()).map(printable).collect()
}
