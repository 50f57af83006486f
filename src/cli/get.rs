//! `podreeve get`: a workflow's state, and its tree of steps.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_engine::edit::NodeSelector;
use podreeve_model::status::Phase;

use super::command::CommandResult;
use super::format::{self, Format};
use super::source::ArchivedSourceFlags;
use super::{describe, output, selection};
use crate::terminal::tree;

#[derive(clap::Args)]
pub struct Arguments {
    /// Their names; @latest is the one that was created last
    #[arg(required = true, value_name = "WORKFLOW")]
    names: Vec<String>,

    /// The form of the output; wide adds each step's pod and node
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Show only the steps in this phase
    #[arg(long, value_name = "PHASE", value_parser = selection::phase)]
    status: Option<Phase>,

    /// Show only these steps, such as templateName=build
    #[arg(long, value_name = "FIELD=VALUE")]
    node_field_selector: Option<NodeSelector>,

    #[command(flatten)]
    source: ArchivedSourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (source, mut workflows) = (arguments.source.open().await?, Vec::new());
    for name in &arguments.names {
        workflows.push(source.workflow(name).await?);
    }
    if let Some(format) = arguments.output.filter(|format| *format != Format::Wide) {
        format::print_workflows(format, &workflows, workflows.len() == 1)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut pages = Vec::new();
    for workflow in &workflows {
        let mut rows = tree::rows(&workflow.status.nodes);
        rows.retain(|row| arguments.status.is_none_or(|phase| phase == row.node.phase));
        rows.retain(|row| arguments.node_field_selector.as_ref().is_none_or(|it| it.selects(row.node)));
        pages.push(describe::page(workflow, &rows, arguments.output.is_some(), Timestamp::now()));
    }
    output::print(pages.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}
