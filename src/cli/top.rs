//! `podreeve top`: what a workflow's steps use now, and the requests that would fit its templates.

use std::process::ExitCode;

use jiff::SignedDuration;
use podreeve_engine::timeline::format_duration;
use podreeve_model::text::{bytes, printable};

use super::command::CommandResult;
use super::format::ReportFormat;
use super::live::Screen;
use super::output;
use super::source::ArchivedSourceFlags;
use crate::service::top::{INTERVAL, Requests, RunningStep, Sampler, TemplateUsage, Top};
use crate::terminal::table;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    workflow: String,
    /// The form of the output. Text on a terminal is redrawn until the workflow ends
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: ReportFormat,
    #[command(flatten)]
    source: ArchivedSourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (source, mut sampler) = (arguments.source.open().await?, Sampler::default());
    let mut top = sampler.top(&source, &source.workflow(&arguments.workflow).await?).await?;
    if arguments.output == ReportFormat::Json {
        output::print_json(&top)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(mut screen) = Screen::open() {
        while !top.phase.is_finished() {
            screen.draw_text(&render(&top, false))?;
            tokio::time::sleep(2 * INTERVAL).await;
            top = sampler.top(&source, &source.workflow(&top.name).await?).await?;
        }
        screen.clear()?;
    }
    output::print(render(&top, true))?;
    Ok(ExitCode::SUCCESS)
}

/// The running steps and, with `has_templates`, what the attempts that have ended used.
fn render(Top { name, phase, steps, templates }: &Top, has_templates: bool) -> String {
    let mut text = format!("Workflow {}: {phase}.\n", printable(name));
    if !steps.is_empty() {
        let titles = ["STEP", "CPU", "MEMORY", "READ", "WRITE", "IDLE", "PROGRESS"];
        text += &section(&titles, steps.iter().map(step_row));
    } else if !phase.is_finished() {
        text += "No step is running.\n";
    }
    if has_templates && !templates.is_empty() {
        let titles =
            ["TEMPLATE", "ATTEMPTS", "PEAK MEMORY", "REQUESTED", "CPU", "REQUESTED", "SUGGESTED REQUESTS"];
        text += &section(&titles, templates.iter().map(template_row));
    } else if phase.is_finished() {
        text += "No use of memory or CPU is recorded for it.\n";
    }
    text
}

fn section(titles: &[&str], rows: impl Iterator<Item = Vec<Option<String>>>) -> String {
    let rows = rows.map(|row| row.into_iter().map(|cell| cell.unwrap_or_else(|| "-".into())).collect());
    let titles = titles.iter().map(|title| title.to_string()).collect();
    format!("\n{}", table::render(&std::iter::once(titles).chain(rows).collect::<Vec<_>>()))
}

fn step_row(step: &RunningStep) -> Vec<Option<String>> {
    let rate = |count: u64| format!("{}/s", size(count));
    let memory = step.memory_bytes.map(|used| match step.memory_limit_bytes.filter(|limit| *limit > 0) {
        Some(limit) => {
            format!("{} of {} ({:.0}%)", size(used), size(limit), used as f64 / limit as f64 * 100.0)
        }
        None => size(used),
    });
    let idle = step.idle_seconds.map(|seconds| format_duration(SignedDuration::from_secs(seconds as i64)));
    let mut row = vec![
        Some(step.name.clone()),
        step.cpu_cores.map(millicores),
        memory,
        step.read_bytes_per_second.map(rate),
        step.written_bytes_per_second.map(rate),
        idle,
        step.progress.clone(),
    ];
    row.extend(step.error.as_deref().map(|error| Some(printable(error))));
    row
}

fn template_row(template: &TemplateUsage) -> Vec<Option<String>> {
    let Requests { cpu, memory } = &template.suggested_requests;
    let attempts = match template.out_of_memory {
        0 => template.attempts.to_string(),
        killed => format!("{} ({killed} out of memory)", template.attempts),
    };
    vec![
        Some(printable(&template.name)),
        Some(attempts),
        Some(size(template.peak_memory_bytes)),
        template.memory_request_bytes.map(size),
        Some(millicores(template.cpu_cores)),
        template.cpu_request_cores.map(millicores),
        Some(format!("{{cpu: {cpu}, memory: {memory}}}")),
    ]
}

fn size(count: u64) -> String {
    bytes(count.into())
}

fn millicores(cores: f64) -> String {
    format!("{:.0}m", cores * 1000.0)
}
