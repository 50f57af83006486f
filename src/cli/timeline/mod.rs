//! `podreeve timeline`: where a workflow's time went, as a chart or as a web page.

mod page;

use std::io::{
    IsTerminal, {self},
};
use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_engine::diagnosis::Facts;
use podreeve_engine::pod::Pod;
use podreeve_engine::timeline::Timeline;
use podreeve_model::status::Workflow;

use super::output;
use super::verb::{CommandResult, SourceFlags};
use crate::service::{Error, Source};
use crate::terminal::chart;

#[derive(clap::Args)]
pub struct Arguments {
    /// A workflow's name, or @latest
    workflow: String,

    /// Print one web page that needs nothing else
    #[arg(long)]
    html: bool,

    #[command(flatten)]
    place: SourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    if arguments.html && io::stdout().is_terminal() {
        return Err("--html prints a web page; send it to a file, as with `> timeline.html`".into());
    }
    let source = arguments.place.open().await?;
    let workflow = source.workflow(&arguments.workflow).await?;
    let pods = pods_if_allowed(&source, &workflow).await?;
    let mut facts = Facts { now: Timestamp::now(), ..Facts::default() };
    if let Some(cluster) = source.cluster().filter(|_| !pods.is_empty()) {
        facts.add_events(&cluster.pull_events().await);
    }
    let timeline = Timeline::of(&workflow, &pods, &facts);
    match arguments.html {
        true => output::print_bytes(page::render(&timeline).as_bytes())?,
        false => output::print(chart::render(&timeline))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The workflow's status alone still tells much.
pub(super) async fn pods_if_allowed(source: &Source, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
    source.pods(workflow).await.or_else(|error| match error {
        Error::Forbidden(_) => {
            output::warn(format!("going by the workflow alone, without its pods: {error}"));
            Ok(Vec::new())
        }
        other => Err(other),
    })
}
