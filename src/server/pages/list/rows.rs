//! A table of workflows, each with the one-line reason why it is stuck or has failed.

use jiff::Timestamp;
use maud::{Markup, html};
use podreeve_engine::diagnosis::{self, Facts, SuggestedFlags};
use podreeve_model::status::{Phase, Workflow, with_step_names};
use serde_json::Value;

use crate::server::pages::layout::{duration, href, phase, time};
use crate::server::state::Server;
use crate::service::get::{self, RequestedState};
use crate::service::{Error, salvage};

pub struct Row {
    workflow: Workflow,
    reason: String,
}

impl Row {
    /// `archived_reason` is the one that was stored with the workflow, since the archive lists it without its nodes.
    pub fn new(mut object: Value, archived_reason: Option<String>, now: Timestamp) -> Result<Self, Error> {
        // Decoding nodes is most of a row's cost, and a success needs no reason.
        if let Some(status) = object.get_mut("status").and_then(Value::as_object_mut)
            && status.get("phase").is_some_and(|phase| phase == "Succeeded")
        {
            status.remove("nodes");
            status.remove("compressedNodes");
        }
        let workflow = salvage(object)?;
        let reason = archived_reason.filter(|it| !it.is_empty()).or_else(|| reason(&workflow, now));
        let reason = without_own_name(&reason.unwrap_or_default(), workflow.name()).into();
        Ok(Self { workflow, reason })
    }
}

/// A workflow's only step has the workflow's name, which the row shows already. A long name has been cut.
fn without_own_name<'a>(reason: &'a str, name: &str) -> &'a str {
    let is_own =
        |subject: &str| subject.strip_suffix('…').map_or(subject == name, |cut| name.starts_with(cut));
    reason.split_once(": ").filter(|(subject, _)| is_own(subject)).map_or(reason, |(_, rest)| rest)
}

/// It reads no pods and no Events, which would cost several requests for each row. The workflow's own page does.
fn reason(workflow: &Workflow, now: Timestamp) -> Option<String> {
    let status = &workflow.status;
    let facts = Facts { now, flags: SuggestedFlags::Cluster(String::new()), ..Facts::default() };
    match status.phase {
        Some(Phase::Succeeded) => None,
        _ if workflow.is_from_archive() => Some(status.message.clone()),
        None if status.message.is_empty() => {
            get::lacks_controller(workflow, now).then(|| "no controller has taken it up".into())
        }
        _ => diagnosis::reason(workflow, &[], &facts)
            .or_else(|| Some(with_step_names(&status.nodes, &status.message))),
    }
}

pub fn table(server: &Server, rows: &[Row], with_namespaces: bool) -> Markup {
    html! {
        div.sheet {
            table.rows {
                thead {
                    tr {
                        @if !server.is_local() {
                            th.pick { input #select-all type="checkbox" aria-label="Select all on this page"; }
                        }
                        th.fit { "Phase" }
                        th { "Name" }
                        @if with_namespaces { th { "Namespace" } }
                        th { "Reason" }
                        th.number { "Steps" }
                        th.number { "Duration" }
                        th.number { "Started" }
                    }
                }
                tbody { @for it in rows { (row(server, it, with_namespaces)) } }
            }
        }
    }
}

fn row(server: &Server, Row { workflow, reason }: &Row, with_namespace: bool) -> Markup {
    let (metadata, status) = (&workflow.metadata, &workflow.status);
    let namespace = if server.is_local() { server.default_namespace() } else { metadata.namespace.clone() };
    let (name, is_archived) = (workflow.name(), workflow.is_from_archive());
    // The archive may have several workflows of one name.
    let uid = if is_archived { &*metadata.uid } else { "" };
    let key = format!("{namespace}/{name}/{}", metadata.uid);
    let requested = get::requested_state(workflow).filter(|_| !is_archived).map(RequestedState::word);
    let end = status.finished_at.or(status.started_at.filter(|_| status.is_finished()));
    html! {
        tr id=(key) data-row {
            @if !server.is_local() {
                td.pick {
                    input type="checkbox" name="workflow" value=(key) data-select=(name)
                        aria-label={ "Select " (name) };
                }
            }
            td.fit { (phase(status.phase.unwrap_or_default())) }
            td.name {
                a href=(href(server, &["workflows", &namespace, name], &[("uid", uid)])) { (name) }
                @if let Some(tag) = requested.or(is_archived.then_some("archived")) { " " span.tag { (tag) } }
            }
            @if with_namespace { td.fit.muted { (namespace) } }
            td.remark title=[Some(reason).filter(|it| !it.is_empty())] { (reason) }
            td.number.muted { (progress(&status.progress)) }
            td.number.muted { (duration(status.started_at, end)) }
            td.number.muted { (time(status.started_at.or(metadata.creation_timestamp))) }
        }
    }
}

fn progress(text: &str) -> Markup {
    html! {
        @if let Some((done, total)) = text.split_once('/').filter(|(_, total)| *total != "0") {
            (text) progress value=(done) max=(total) aria-hidden="true" {}
        }
    }
}
