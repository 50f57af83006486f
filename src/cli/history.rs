//! `podreeve history`: how each step of a template has fared over its latest archived runs.

use std::process::ExitCode;

use podreeve_engine::history::StepHistory;
use podreeve_model::text::printable;

use super::command::CommandResult;
use super::format::ReportFormat;
use super::output;
use super::source::{ArchiveFlags, ClusterFlags};
use crate::service::archive::{DEFAULT_RUNS, TemplateHistory, TemplateKind, failures, figures};
use crate::terminal::table;

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of a WorkflowTemplate, a ClusterWorkflowTemplate or a CronWorkflow, or KIND/NAME
    template: String,
    /// How many of its latest runs to look at
    #[arg(long, value_name = "COUNT", default_value_t = DEFAULT_RUNS)]
    runs: usize,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: ReportFormat,
    #[command(flatten)]
    archive: ArchiveFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (kinds, name) = match arguments.template.split_once('/') {
        Some((kind, name)) => (vec![kind.parse()?], name),
        None => (TemplateKind::ALL.to_vec(), &*arguments.template),
    };
    let reader = arguments.archive.reader(&arguments.cluster).await?;
    let history = reader.history(&kinds, name, arguments.runs).await?;
    match arguments.output {
        ReportFormat::Json => output::print_json(&serde_json::to_value(history)?)?,
        ReportFormat::Text => output::print(text(&history))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn text(TemplateHistory { kind, name, runs, succeeded, steps }: &TemplateHistory) -> String {
    let headings =
        ["STEP", "ATTEMPTS", "SUCCEEDED", "MEDIAN", "95TH", "PEAK MEMORY", "REQUESTED", "FAILURES"];
    let rows: Vec<_> =
        std::iter::once(headings.map(String::from).into()).chain(steps.iter().map(row)).collect();
    format!(
        "{kind:?} {}: {succeeded} of its last {runs} runs succeeded.\n\n{}",
        printable(name),
        table::render(&rows)
    )
}

fn row(step: &StepHistory) -> Vec<String> {
    let cells = [Some(printable(&step.name))].into_iter().chain(figures(step)).chain([failures(step)]);
    cells.map(|cell| cell.unwrap_or_else(|| "-".into())).collect()
}
