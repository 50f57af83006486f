//! `podreeve timeline`: where a workflow's time went, as a chart, as JSON or as a web page.

mod page;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use super::command::CommandResult;
use super::format::ReportFormat;
use super::output;
use super::source::ArchivedSourceFlags;
use crate::service::timeline::{self, WorkflowTimeline};
use crate::terminal::chart;

#[derive(clap::Args)]
pub struct Arguments {
    /// A workflow's name, or @latest
    workflow: String,

    /// Print one web page that needs nothing else
    #[arg(long)]
    html: bool,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t, conflicts_with = "html")]
    output: ReportFormat,

    #[command(flatten)]
    source: ArchivedSourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    if arguments.html && io::stdout().is_terminal() {
        return Err("--html prints a web page; send it to a file, as with `> timeline.html`".into());
    }
    let source = arguments.source.open().await?;
    let WorkflowTimeline { timeline, pods_forbidden, log_error } =
        timeline::timeline(&source, &arguments.workflow).await?;
    pods_forbidden.into_iter().for_each(output::warn_pods_forbidden);
    if let Some(error) = log_error {
        output::warn(format!(
            "the times of a reused pod's items are in its log, which cannot be read: {error}"
        ));
    }
    match arguments.output {
        _ if arguments.html => output::print_bytes(page::render(&timeline).as_bytes())?,
        ReportFormat::Text => output::print(chart::render(&timeline))?,
        ReportFormat::Json => output::print_json(&timeline::json::timeline(&timeline))?,
    }
    Ok(ExitCode::SUCCESS)
}
