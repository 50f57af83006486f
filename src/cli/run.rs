//! `podreeve run`: runs one workflow from files, on this machine.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;

use super::submission::{self, SubmissionError};
use crate::config::{Config, ConfigError};
use crate::local::{self, Options, Stream};
use crate::manifest::{CheckOptions, Diagnostic, Documents, Shutdown};
use crate::status::{DecodeError, Phase, Workflow};
use crate::tree;

const NOTHING_RAN: u8 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// The workflow, and the templates, ConfigMaps and Secrets that it uses; - is standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    submission: submission::Arguments,

    /// A file with the controller's ConfigMap
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The folder that stands in for the artifact repository [default: a new one under $TMPDIR]
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,

    /// Print the final Workflow object alone on standard output
    #[arg(short, long, value_enum)]
    output: Option<Output>,

    /// Run steps with no sandbox: they can read and write whatever you can
    #[arg(long)]
    unconfined: bool,

    /// Let resource templates act on the cluster of this kubeconfig context, with your rights
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
}

/// Why nothing ran.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("nothing was run, because of the errors above")]
    Manifest,
    #[error("--config needs exactly one ConfigMap, and {0} has {1}")]
    ConfigFile(PathBuf, usize),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Submission(#[from] SubmissionError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Local(#[from] local::Error),
    #[error("{}", tree::printable(.0))]
    Refused(String),
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let workflow = match execute(arguments) {
        Ok(workflow) => workflow,
        Err(error) => {
            _ = writeln!(io::stderr(), "error: {error}");
            return NOTHING_RAN.into();
        }
    };
    let written = match arguments.output {
        None => summarise(&workflow, &mut anstream::stdout().lock()),
        Some(Output::Json) => {
            _ = summarise(&workflow, &mut anstream::stderr().lock());
            write_json(&workflow)
        }
    };
    match written {
        // A reader that has seen enough, such as `head`, does not change the verdict.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            _ = writeln!(io::stderr(), "error: cannot write the result: {error}");
            ExitCode::FAILURE
        }
        _ if workflow.status.phase == Some(Phase::Succeeded) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// The workflow, once it has ended.
fn execute(arguments: &Arguments) -> Result<Workflow, Error> {
    let config = arguments.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
    let (documents, problems) = Documents::read(&arguments.paths);
    report(&problems)?;
    let submitted = arguments.submission.submit(&documents, &arguments.paths)?;
    let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
    report(&documents.check(&submitted, CheckOptions { submitting: true, defaults }))?;

    // Where two namespaces have an object of one name, the workflow's own comes first.
    let mut objects: Vec<_> = documents.iter().collect();
    objects.sort_by_key(|object| object.namespace() != submitted.namespace());
    let options = Options {
        config,
        objects: objects.into_iter().map(|object| object.value.clone()).collect(),
        artifacts: arguments.artifacts.clone(),
        confined: !arguments.unconfined,
        kube_context: arguments.kube_context.clone(),
        step_output: if arguments.output.is_some() { Stream::Errors } else { Stream::Output },
    };
    arguments.submission.parameters.warn_of_strangers(&options.objects);
    let mut workflow = Workflow::decode(submission::created(submitted, Timestamp::now()))?;
    local::run(&mut workflow, options)?;

    let interrupted = workflow.spec.as_ref().is_ok_and(|spec| spec.shutdown != Shutdown::None);
    if workflow.status.nodes.is_empty() && workflow.status.phase != Some(Phase::Succeeded) && !interrupted {
        return Err(Error::Refused(workflow.status.message));
    }
    Ok(workflow)
}

fn read_config(path: &Path) -> Result<Config, Error> {
    let (documents, problems) = Documents::read(&[path.into()]);
    report(&problems)?;
    let found: Vec<_> = documents.iter().filter(|document| document.kind() == "ConfigMap").collect();
    let [config_map] = found[..] else { return Err(Error::ConfigFile(path.into(), found.len())) };
    let (config, warnings) = Config::from_config_map(&config_map.value)?;
    for warning in warnings {
        _ = writeln!(io::stderr(), "warning: {}", tree::printable(&warning));
    }
    Ok(config)
}

fn report(problems: &[Diagnostic]) -> Result<(), Error> {
    _ = problems.iter().try_for_each(|problem| problem.write(&mut anstream::stderr().lock()));
    if problems.iter().any(Diagnostic::is_error) { Err(Error::Manifest) } else { Ok(()) }
}

fn summarise(workflow: &Workflow, output: &mut impl Write) -> io::Result<()> {
    let status = &workflow.status;
    let verdict = format!("{} {}", workflow.name(), status.phase.unwrap_or_default());
    let message = tree::printable(&status.message);
    let separator = if message.is_empty() { "" } else { ": " };
    writeln!(output, "\n{}\n{verdict}{separator}{message}", tree::render(&status.nodes, Timestamp::now()))
}

fn write_json(workflow: &Workflow) -> io::Result<()> {
    let mut output = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut output, &workflow.to_json().map_err(io::Error::other)?)?;
    writeln!(output)?;
    output.flush()
}
