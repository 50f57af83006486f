//! `podreeve run`: runs one workflow from files, on this machine.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::{Phase, Workflow, with_step_names};
use podreeve_model::text::printable;

use super::command::{CommandResult, EXIT_ERROR};
use super::files;
use crate::local::{self, Options, RunFlags, Stream};
use crate::service::debug;
use crate::terminal::tree;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: files::FileFlags,

    /// The folder that stands in for the artifact repository [default: a new one under $TMPDIR]
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,

    /// Print the final Workflow object alone on standard output
    #[arg(short, long, value_enum)]
    output: Option<Output>,

    /// Run each step in its image, and not on this machine's programs
    #[arg(long, conflicts_with = "unconfined")]
    pull: bool,

    /// Open a shell in a step whose command has failed
    #[arg(long)]
    debug: bool,

    /// Run steps with no sandbox: they can read and write whatever you can
    #[arg(long)]
    unconfined: bool,

    /// Let resource templates act on the cluster of this kubeconfig context, with your rights
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Json,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    report(execute(arguments), arguments.output)
}

/// Where the steps' standard output goes, so that JSON is alone on the run's own.
pub fn step_output(output: Option<Output>) -> Stream {
    if output.is_some() { Stream::Errors } else { Stream::Output }
}

/// Prints how a local run has ended, or why nothing ran, and returns the exit status.
pub fn report(ended: CommandResult<Workflow>, output: Option<Output>) -> ExitCode {
    let workflow = match ended {
        Ok(workflow) => workflow,
        Err(error) => {
            _ = writeln!(io::stderr(), "error: {error}");
            return EXIT_ERROR.into();
        }
    };
    let written = match output {
        None => summarise(&workflow, &mut anstream::stdout().lock()),
        Some(Output::Json) => {
            _ = summarise(&workflow, &mut anstream::stderr().lock());
            write_json(&workflow)
        }
    };
    match written {
        // A reader that has seen enough, such as `head`, does not change the exit status.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            _ = writeln!(io::stderr(), "error: cannot write the result: {error}");
            ExitCode::FAILURE
        }
        _ if workflow.status.phase == Some(Phase::Succeeded) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// The workflow, once it has ended, or why nothing ran.
fn execute(arguments: &Arguments) -> CommandResult<Workflow> {
    let files::Loaded { mut workflow, config, objects } = arguments.files.load()?;
    let flags = RunFlags {
        files: arguments.files.paths.clone(),
        config: arguments.files.config.clone(),
        artifacts: arguments.artifacts.clone(),
        unconfined: arguments.unconfined,
        pull: arguments.pull,
        kube_context: arguments.kube_context.clone(),
    };
    let options =
        Options { config, objects, flags, reopened: None, step_output: step_output(arguments.output) };
    if arguments.debug {
        if !io::stdin().is_terminal() {
            return Err("--debug opens a shell, and standard input is not a terminal".into());
        }
        // A local run opens a shell in each step that is held.
        debug::hold_failures(&mut workflow)?;
    }
    local::run(&mut workflow, options)?;

    let interrupted = workflow.spec.as_ref().is_ok_and(|spec| spec.shutdown != Shutdown::None);
    if workflow.status.nodes.is_empty() && workflow.status.phase != Some(Phase::Succeeded) && !interrupted {
        return Err(printable(&workflow.status.message).into());
    }
    Ok(workflow)
}

fn summarise(workflow: &Workflow, output: &mut impl Write) -> io::Result<()> {
    let status = &workflow.status;
    let outcome = format!("{} {}", workflow.name(), status.phase.unwrap_or_default());
    let message = with_step_names(&status.nodes, &status.message);
    let separator = if message.is_empty() { "" } else { ": " };
    writeln!(output, "\n{}\n{outcome}{separator}{message}", tree::render(&status.nodes, Timestamp::now()))
}

fn write_json(workflow: &Workflow) -> io::Result<()> {
    let mut output = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut output, &workflow.to_json().map_err(io::Error::other)?)?;
    writeln!(output)?;
    output.flush()
}
