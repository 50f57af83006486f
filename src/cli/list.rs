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
#[command(mut_arg("all_namespaces", |flag| flag.conflicts_with("local")))]
pub struct Arguments {
    #[command(flatten)]
    table: TableFlags,

    #[command(flatten)]
    source: SourceFlags,

    #[command(flatten)]
    selectors: SelectorFlags,

    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(clap::Args)]
pub struct TableFlags {
    /// The form of the output; wide adds the parameters
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,

    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let source = match arguments.source.open().await? {
        Source::Cluster(cluster) if arguments.table.all_namespaces => Source::Cluster(cluster.everywhere()),
        source => source,
    };
    let workflows = list::list(&source, &arguments.selectors.selector(), &arguments.filter.filter()).await?;
    let place = source.cluster().map(|cluster| format!("in namespace {}", cluster.namespace()));
    arguments.table.print(&workflows, place.as_deref().unwrap_or("on this machine"), false)?;
    Ok(ExitCode::SUCCESS)
}

impl TableFlags {
    /// `place` is where they were looked for. An archive may have several of one name, so it shows their UIDs.
    pub fn print(&self, workflows: &[Workflow], place: &str, with_uids: bool) -> CommandResult<()> {
        let place = if self.all_namespaces { "in any namespace" } else { place };
        match self.output {
            None | Some(Format::Wide) if workflows.is_empty() => {
                output::note(format!("No workflows found {place}."))
            }
            None | Some(Format::Wide) => output::print(self.table(workflows, with_uids, Timestamp::now()))?,
            Some(format) => format::print_workflows(format, workflows, false)?,
        }
        Ok(())
    }

    fn table(&self, workflows: &[Workflow], with_uids: bool, now: Timestamp) -> String {
        let headings =
            ["NAMESPACE", "NAME", "STATUS", "AGE", "DURATION", "PROGRESS", "UID", "PARAMETERS", "MESSAGE"];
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
                printable(&workflow.metadata.uid),
                filled(describe::parameters(workflow).join(",")),
                console::truncate_str(&describe::message(workflow, now), MAX_MESSAGE_LENGTH, "…").into(),
            ]
        };
        let is_shown = |heading: &str| match heading {
            "NAMESPACE" => self.all_namespaces,
            "UID" => with_uids,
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
