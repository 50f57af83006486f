//! Describes a workflow in text, for `get`, `list` and the live view.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_model::manifest::Parameter;
use podreeve_model::status::{Workflow, with_step_names};
use podreeve_model::text::printable;

use crate::service::get;
use crate::terminal::table;
use crate::terminal::tree::{self, Row};

/// In characters. `-o yaml` has the whole.
const MAX_VALUE_LENGTH: usize = 200;

/// Its phase, with what a user has asked of it.
pub fn state(workflow: &Workflow) -> String {
    let requested = get::requested_state(workflow).map(|it| format!(" ({})", it.word())).unwrap_or_default();
    format!("{}{requested}", workflow.status.phase.unwrap_or_default())
}

pub fn message(workflow: &Workflow, now: Timestamp) -> String {
    match workflow.status.message.as_str() {
        "" if get::lacks_controller(workflow, now) => "no controller has taken it up".into(),
        text => with_step_names(&workflow.status.nodes, text),
    }
}

/// Empty until it has started.
pub fn duration(workflow: &Workflow, now: Timestamp) -> String {
    let status = &workflow.status;
    status
        .started_at
        .map(|start| podreeve_model::text::duration(start, status.finished_at.unwrap_or(now)))
        .unwrap_or_default()
}

/// One line, such as `✖ hello Failed after 4s: child 'a' failed`.
pub fn headline(workflow: &Workflow, now: Timestamp) -> String {
    let status = &workflow.status;
    let (sign, name) = (tree::sign(status.phase.unwrap_or_default()), printable(workflow.name()));
    let taken =
        if status.is_finished() { format!(" after {}", duration(workflow, now)) } else { String::new() };
    let message = message(workflow, now);
    format!("{sign} {name} {}{taken}{}{message}", state(workflow), if message.is_empty() { "" } else { ": " })
}

pub fn parameters(workflow: &Workflow) -> Vec<String> {
    workflow.running_spec().iter().flat_map(|spec| &spec.arguments.parameters).map(assignment).collect()
}

pub fn assignment(parameter: &Parameter) -> String {
    let value = parameter.value.as_deref().or(parameter.default.as_deref()).unwrap_or_default();
    console::truncate_str(&printable(&format!("{}={value}", parameter.name)), MAX_VALUE_LENGTH, "…").into()
}

/// All that `get` shows, with these rows of the tree.
pub fn page(workflow: &Workflow, rows: &[Row], wide: bool, now: Timestamp) -> String {
    let (metadata, status) = (&workflow.metadata, &workflow.status);
    let outputs = status.outputs.clone().unwrap_or_default();
    let artifacts =
        outputs.artifacts.iter().map(|it| printable(&format!("{} at {}", it.name, it.location().key())));
    let warnings = status.conditions.iter().filter(|it| it.status == "True" && !it.message.is_empty());
    let mut page = fields([
        ("Name:", vec![printable(&metadata.name)]),
        ("Namespace:", vec![printable(&metadata.namespace)]),
        ("Status:", vec![state(workflow)]),
        ("Message:", vec![message(workflow, now)]),
        ("Warnings:", warnings.map(|it| printable(&format!("{}: {}", it.kind, it.message))).collect()),
        ("Created:", moment(metadata.creation_timestamp, now)),
        ("Finished:", moment(status.finished_at, now)),
        ("Duration:", vec![duration(workflow, now)]),
        ("Progress:", vec![printable(&status.progress)]),
        ("Parameters:", parameters(workflow)),
        ("Outputs:", outputs.parameters.iter().map(assignment).chain(artifacts).collect()),
    ]);
    if !rows.is_empty() {
        page.extend(["\n", &tree::render_rows(&status.nodes, rows, wide.then_some(workflow), now)]);
    }
    page
}

/// Titles with their values beside them, one to a line. A title with no value is left out.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> String {
    let mut lines = Vec::new();
    for (mut title, values) in fields {
        let values = values.into_iter().filter(|value| !value.is_empty());
        lines.extend(values.map(|value| vec![std::mem::take(&mut title).to_owned(), value]));
    }
    table::render(&lines)
}

/// The value of a field that is a time: in this machine's zone, with how far off it is.
pub fn moment(time: Option<Timestamp>, now: Timestamp) -> Vec<String> {
    let describe = |time: Timestamp| {
        let local = time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string();
        match time > now {
            true => format!("{local} (in {})", podreeve_model::text::duration(now, time)),
            false => format!("{local} ({} ago)", podreeve_model::text::duration(time, now)),
        }
    };
    time.map(describe).into_iter().collect()
}
