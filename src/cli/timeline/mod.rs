//! `podreeve timeline`: where a workflow's time went, as a chart or as a web page.

mod page;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use super::command::CommandResult;
use super::output;
use super::source::SourceFlags;
use crate::service::timeline::{self, WorkflowTimeline};
use crate::terminal::chart;

#[derive(clap::Args)]
pub struct Arguments {
    /// A workflow's name, or @latest
    workflow: String,

    /// Print one web page that needs nothing else
    #[arg(long)]
    html: bool,

    #[command(flatten)]
    source: SourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    if arguments.html && io::stdout().is_terminal() {
        return Err("--html prints a web page; send it to a file, as with `> timeline.html`".into());
    }
    let source = arguments.source.open().await?;
    let WorkflowTimeline { timeline, pods_forbidden } =
        timeline::timeline(&source, &arguments.workflow).await?;
    pods_forbidden.into_iter().for_each(output::warn_pods_forbidden);
    match arguments.html {
        true => output::print_bytes(page::render(&timeline).as_bytes())?,
        false => output::print(chart::render(&timeline))?,
    }
    Ok(ExitCode::SUCCESS)
}
