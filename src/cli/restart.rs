//! `podreeve restart`: ends one running attempt of a step, and starts another.

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;

use super::command::CommandResult;
use super::output;
use super::source::SourceFlags;
use crate::service::restart;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    workflow: String,
    /// The step's name, or that of its template or its pod
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    step: String,
    #[command(flatten)]
    source: SourceFlags,
}

pub async fn run(Arguments { workflow, step, source }: Arguments) -> CommandResult {
    let (workflow, step) = restart::restart(&source.open().await?, &workflow, &step).await?;
    output::print_result(workflow.name(), &format!("is restarting {step}"))?;
    Ok(ExitCode::SUCCESS)
}
