//! `podreeve retry --local`: goes on with a run on this machine, from its failed steps.

use std::process::ExitCode;

use podreeve_engine::edit::{NodeSelector, ParameterValues};
use podreeve_model::status::Workflow;

use super::command::CommandResult;
use super::format::Format;
use super::run::{self, Output};
use super::{files, output};
use crate::local::{self, Options};
use crate::service::{LocalRuns, lint};

pub fn run(
    names: &[String],
    restarted: Option<&NodeSelector>,
    parameters: &ParameterValues,
    format: Option<Format>,
) -> ExitCode {
    let output = format.map(|_| Output::Json);
    let ended = match (names, format) {
        ([name], None | Some(Format::Json)) => execute(name, restarted, parameters, output),
        ([_], _) => Err("with --local, the only form of output is -o json".into()),
        _ => Err("--local retries one run at a time".into()),
    };
    run::report(ended, output)
}

/// The workflow, once it has ended again, or why nothing ran.
fn execute(
    name: &str,
    restarted: Option<&NodeSelector>,
    parameters: &ParameterValues,
    form: Option<Output>,
) -> CommandResult<Workflow> {
    let reopened = LocalRuns::open()?.retry(name, restarted, parameters);
    let (reopened, mut workflow, mut flags) =
        reopened.map_err(|error| format!("cannot retry {name}: {error}"))?;
    output::warn_unmentioned(&lint::unmentioned_parameters(parameters, &[workflow.to_json()?]));
    for file in flags.take_missing_files() {
        let file = file.display();
        output::warn(format!("{file} cannot be read again, so the retry has no ConfigMap or Secret from it"));
    }
    let (config, objects) = files::reload(&flags, &workflow.metadata.namespace)?;
    let step_output = run::step_output(form);
    local::run(&mut workflow, Options { config, objects, flags, step_output, reopened: Some(reopened) })?;
    Ok(workflow)
}
