//! `podreeve list`: one line for each workflow, newest first.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::status::Workflow;
use podreeve_model::text::{duration, printable};

use super::command::CommandResult;
use super::format::{self, Format};
use super::selection::{FilterFlags, SelectorFlags};
use super::source::SourceFlags;
use super::{describe, output};
use crate::service::{Source, list};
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
    source: SourceFlags,

    #[command(flatten)]
    selectors: SelectorFlags,

    #[command(flatten)]
    filter: FilterFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (source, place) = match arguments.source.open().await? {
        Source::Cluster(cluster) if arguments.all_namespaces => {
            (Source::Cluster(cluster.everywhere()), "in any namespace".into())
        }
        source => {
            let namespace = source.cluster().map(|cluster| format!("in namespace {}", cluster.namespace()));
            (source, namespace.unwrap_or_else(|| "on this machine".into()))
        }
    };
    let workflows = list::list(&source, &arguments.selectors.selector(), &arguments.filter.filter()).await?;
    match arguments.output {
        None | Some(Format::Wide) if workflows.is_empty() => {
            output::note(format!("No workflows found {place}."))
        }
        None | Some(Format::Wide) => output::print(arguments.table(&workflows, Timestamp::now()))?,
        Some(format) => format::print_workflows(format, &workflows, false)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn table(&self, workflows: &[Workflow], now: Timestamp) -> String {
        let headings =
            ["NAMESPACE", "NAME", "STATUS", "AGE", "DURATION", "PROGRESS", "PARAMETERS", "MESSAGE"];
        let cells = |workflow: &Workflow| {
            // No cell is left empty, so that `awk` finds the same columns on every line.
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
