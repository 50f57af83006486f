//! `podreeve lint`: reports every problem in a set of files, with no cluster.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use podreeve_model::text::printable;

use super::command::EXIT_ERROR;
use super::config::read_config;
use crate::service::lint::{self, Report};
use crate::service::unrendered::{Tool, Unrendered};
use crate::terminal::diagnostic;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders to search for .yaml, .yml and .json files, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    /// The form of the report
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
    /// A file with the controller's ConfigMap, to check the manifests against its settings too
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    #[value(aliases = ["pretty", "simple"])]
    Text,
    Json,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let Ok(config) = arguments.config.as_deref().map(read_config).transpose().map_err(super::output::error)
    else {
        return EXIT_ERROR.into();
    };
    let report = lint::lint(&arguments.paths, config.as_ref());
    let written = match arguments.output {
        Output::Text => write_text(&report, &mut anstream::stdout().lock()),
        Output::Json => write_json(&report, &mut io::BufWriter::new(io::stdout().lock())),
    };
    match written {
        // A reader that has seen enough, such as `head`, does not change the exit status.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            _ = writeln!(io::stderr(), "error: cannot write the report: {error}");
            EXIT_ERROR.into()
        }
        _ if report.errors > 0 => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    }
}

fn write_text(report: &Report, output: &mut impl Write) -> io::Result<()> {
    for problem in &report.problems {
        diagnostic::write(problem, output)?;
    }
    write_skipped(&report.skipped, output)?;
    let [manifests, errors, warnings] =
        [(report.manifests, "manifest"), (report.errors, "error"), (report.warnings, "warning")].map(counted);
    match (report.errors, report.warnings) {
        (0, 0) if report.manifests == 0 => writeln!(output, "Found no workflow or template to check."),
        (0, 0) => writeln!(output, "Checked {manifests}: no problems."),
        (_, 0) => writeln!(output, "Checked {manifests}: {errors}."),
        (0, _) => writeln!(output, "Checked {manifests}: {warnings}."),
        _ => writeln!(output, "Checked {manifests}: {errors} and {warnings}."),
    }?;
    output.flush()
}

/// One note for all the skipped files, with a command for each folder that owns some.
fn write_skipped(skipped: &[Unrendered], output: &mut impl Write) -> io::Result<()> {
    if skipped.is_empty() {
        return Ok(());
    }
    let count = |tool| skipped.iter().filter(|file| file.tool == tool).count();
    let kinds = [(count(Tool::Helm), "Helm template"), (count(Tool::Kustomize), "kustomize patch file")];
    let kinds: Vec<_> = kinds.into_iter().filter(|(count, _)| *count > 0).map(counted).collect();
    writeln!(output, "note: skipped {}. To check the rendered output, run:", kinds.join(" and "))?;
    let owners: BTreeSet<_> = skipped.iter().map(|file| (file.tool, &file.folder)).collect();
    for (tool, folder) in owners {
        let render = match tool {
            Tool::Helm => "helm template",
            Tool::Kustomize => "kubectl kustomize",
        };
        writeln!(output, "  {render} {} | podreeve lint -", shell_word(&printable(folder)))?;
    }
    writeln!(output)
}

/// Quotes a path that a shell would not take as one plain word.
fn shell_word(path: &str) -> String {
    match path.chars().all(|next| next.is_alphanumeric() || "./_-".contains(next)) {
        true => path.to_owned(),
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}

fn write_json(report: &Report, output: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *output, report)?;
    writeln!(output)?;
    output.flush()
}

fn counted((count, noun): (usize, &str)) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
