//! `podreeve list`: one line for each workflow, newest first.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::status::Workflow;
use podreeve_model::text::{duration, printable};

use super::format::{
    Format, {self},
};
use super::targets::{Filter, Selectors};
use super::verb::{CommandResult, SourceFlags};
use super::{describe, output};
use crate::terminal::table;

/// In characters. `get` has the whole.
const MAX_MESSAGE_LENGTH: usize = 80;

#[derive(clap::Args)]
pub struct Arguments {
    /// The form of the output; wide adds the parameters
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "local")]
    all_namespaces: bool,

    #[command(flatten)]
    place: SourceFlags,

    #[command(flatten)]
    selectors: Selectors,

    #[command(flatten)]
    filter: Filter,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (source, selector) = (arguments.place.open().await?, arguments.selectors.selector());
    let (mut workflows, place) = match source.cluster() {
        None if arguments.selectors.is_given() => {
            return Err("local runs cannot be selected by labels or fields".into());
        }
        None => (source.workflows().await?, "on this machine".into()),
        Some(cluster) if arguments.all_namespaces => {
            (cluster.everywhere().workflows(&selector).await?, "in any namespace".into())
        }
        Some(cluster) => {
            (cluster.workflows(&selector).await?, format!("in namespace {}", cluster.namespace()))
        }
    };
    let now = Timestamp::now();
    workflows.retain(|workflow| arguments.filter.keeps(workflow, now));
    match arguments.output {
        None | Some(Format::Wide) if workflows.is_empty() => {
            output::note(format!("No workflows found {place}."))
        }
        None | Some(Format::Wide) => output::print(arguments.table(&workflows, now))?,
        Some(format) => format::print_workflows(format, &workflows, false)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn table(&self, workflows: &[Workflow], now: Timestamp) -> String {
        let headings =
            ["NAMESPACE", "NAME", "STATUS", "AGE", "DURATION", "PROGRESS", "PARAMETERS", "MESSAGE"];
        let cells = |workflow: &Workflow| {
            // So that every line has as many words before its message, for `awk`.
            let filled = |text: String| if text.is_empty() { "-".into() } else { text };
            [
                printable(&workflow.metadata.namespace),
                printable(workflow.name()),
                describe::state(workflow).replace(' ', ""),
                duration(workflow.metadata.creation_timestamp.unwrap_or(now), now),
                filled(describe::duration(workflow, now)),
                filled(printable(&workflow.status.progress)),
                filled(describe::parameters(workflow).join(",")),
                console::truncate_str(&describe::message(workflow, now), MAX_MESSAGE_LENGTH, "…").into(),
            ]
        };
        let is_shown = |heading: &str| match heading {
            "NAMESPACE" => self.all_namespaces,
            "PARAMETERS" => self.output == Some(Format::Wide),
            _ => true,
        };
        let rows = (!self.no_headers).then(|| headings.map(String::from)).into_iter();
        let rows = rows.chain(workflows.iter().map(cells)).map(|row| {
            row.into_iter()
                .zip(headings)
                .filter(|(_, heading)| is_shown(heading))
                .map(|(cell, _)| cell)
                .collect()
        });
        table::render(&rows.collect::<Vec<_>>())
    }
}
