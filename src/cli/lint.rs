//! `podreeve lint`: reports every problem in a set of files, with no cluster.

use std::io::{
    Write, {self},
};
use std::path::PathBuf;
use std::process::ExitCode;

use podreeve_model::manifest::{CheckOptions, Diagnostic};
use serde::Serialize;

use crate::service::manifest_files;
use crate::terminal::diagnostic;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders to search for .yaml, .yml and .json files, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    /// The form of the report
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Serialize)]
struct Report {
    /// How many objects of Argo's four kinds were checked.
    manifests: usize,
    errors: usize,
    warnings: usize,
    problems: Vec<Diagnostic>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let (documents, mut problems) = manifest_files::read(&arguments.paths);
    problems.extend(documents.check_all(CheckOptions::default()));
    let manifests = documents.iter().filter_map(|document| document.argo_kind()).count();
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    let report = Report { manifests, errors, warnings: problems.len() - errors, problems };

    let written = match arguments.output {
        Output::Text => report.write_text(&mut anstream::stdout().lock()),
        Output::Json => report.write_json(&mut io::BufWriter::new(io::stdout().lock())),
    };
    match written {
        // A reader that has seen enough, such as `head`, does not change the verdict.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            _ = writeln!(io::stderr(), "error: cannot write the report: {error}");
            ExitCode::from(2)
        }
        _ if errors > 0 => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    }
}

impl Report {
    fn write_text(&self, output: &mut impl Write) -> io::Result<()> {
        for problem in &self.problems {
            diagnostic::write(problem, output)?;
        }
        let [manifests, errors, warnings] =
            [(self.manifests, "manifest"), (self.errors, "error"), (self.warnings, "warning")].map(counted);
        match (self.errors, self.warnings) {
            (0, 0) if self.manifests == 0 => writeln!(output, "Found no workflow or template to check."),
            (0, 0) => writeln!(output, "Checked {manifests}: no problems."),
            (_, 0) => writeln!(output, "Checked {manifests}: {errors}."),
            (0, _) => writeln!(output, "Checked {manifests}: {warnings}."),
            _ => writeln!(output, "Checked {manifests}: {errors} and {warnings}."),
        }?;
        output.flush()
    }

    fn write_json(&self, output: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *output, self)?;
        writeln!(output)?;
        output.flush()
    }
}

fn counted((count, noun): (usize, &str)) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
