//! `podreeve run`: runs one workflow from files, on this machine.

use std::io::{
    IsTerminal, Write, {self},
};
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::{HOLDS, Holds, Phase, Rule, When, Workflow, whole_seconds};
use podreeve_model::text::printable;

use super::files;
use super::verb::CommandResult;
use crate::local::{
    Options, Stream, {self},
};
use crate::terminal::tree;

const NOTHING_RAN: u8 = 2;
/// Every hold has an end.
const DEBUG_LIMIT: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: files::Arguments,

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
enum Output {
    Json,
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

/// The workflow, once it has ended, or why nothing ran.
fn execute(arguments: &Arguments) -> CommandResult<Workflow> {
    let files::Loaded { mut workflow, config, objects } = arguments.files.load()?;
    let options = Options {
        config,
        objects,
        artifacts: arguments.artifacts.clone(),
        confined: !arguments.unconfined,
        pull: arguments.pull,
        kube_context: arguments.kube_context.clone(),
        step_output: if arguments.output.is_some() { Stream::Errors } else { Stream::Output },
    };
    if arguments.debug {
        hold_failures(&mut workflow)?;
    }
    local::run(&mut workflow, options)?;

    let interrupted = workflow.spec.as_ref().is_ok_and(|spec| spec.shutdown != Shutdown::None);
    if workflow.status.nodes.is_empty() && workflow.status.phase != Some(Phase::Succeeded) && !interrupted {
        return Err(printable(&workflow.status.message).into());
    }
    Ok(workflow)
}

/// A local run opens a shell in whatever is held.
fn hold_failures(workflow: &mut Workflow) -> CommandResult<()> {
    if !io::stdin().is_terminal() {
        return Err("--debug opens a shell, and standard input is not a terminal".into());
    }
    let mut holds = Holds::of(workflow)?;
    let until = whole_seconds(Timestamp::now()) + DEBUG_LIMIT;
    holds.add(workflow, Rule { step: String::new(), when: When::OnFailure, until });
    workflow.metadata.annotations.extend(holds.to_annotation().map(|text| (HOLDS.into(), text)));
    Ok(())
}

fn summarise(workflow: &Workflow, output: &mut impl Write) -> io::Result<()> {
    let status = &workflow.status;
    let verdict = format!("{} {}", workflow.name(), status.phase.unwrap_or_default());
    let message = tree::message(&status.nodes, &status.message);
    let separator = if message.is_empty() { "" } else { ": " };
    writeln!(output, "\n{}\n{verdict}{separator}{message}", tree::render(&status.nodes, Timestamp::now()))
}

fn write_json(workflow: &Workflow) -> io::Result<()> {
    let mut output = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut output, &workflow.to_json().map_err(io::Error::other)?)?;
    writeln!(output)?;
    output.flush()
}
