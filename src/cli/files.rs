//! The flags of `run` and `render` that say which workflow to take from which files.

use std::path::PathBuf;

use podreeve_model::config::Config;
use podreeve_model::manifest::Documents;
use podreeve_model::status::Workflow;
use serde_json::Value;

use super::command::CommandResult;
use super::config::read_config;
use super::output;
use super::parameters::ParameterFlags;
use crate::local::RunFlags;
use crate::service::manifest_files;
use crate::service::submit::local::{self, Choice};
use crate::service::submit::{SubmitError, SubmitOptions};

const INVALID: &str = "nothing was run, because of the errors above";

#[derive(clap::Args)]
pub struct FileFlags {
    /// The workflow, and the templates, ConfigMaps and Secrets that it uses; - is standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    pub paths: Vec<PathBuf>,

    #[command(flatten)]
    parameters: ParameterFlags,

    /// Start at this template instead of the workflow's entrypoint
    #[arg(long, value_name = "TEMPLATE")]
    entrypoint: Option<String>,

    /// Which workflow or template to run, if the files hold several
    #[arg(long, value_name = "NAME")]
    from: Option<String>,

    /// A file with the controller's ConfigMap
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

pub struct Loaded {
    pub workflow: Workflow,
    pub config: Config,
    /// The templates, ConfigMaps and Secrets that the workflow may use.
    pub objects: Vec<Value>,
}

impl FileFlags {
    /// Problems are written to standard error as they are found.
    pub fn load(&self) -> CommandResult<Loaded> {
        let config = self.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
        let documents = read(&self.paths)?;
        let choice = match &self.from {
            Some(name) => Choice::Named(name),
            None if self.paths.first().is_some_and(|path| path.is_dir()) => Choice::AnyFile,
            None => Choice::FirstFile,
        };
        let (entrypoint, parameters) = (self.entrypoint.clone(), self.parameters.values());
        let options = SubmitOptions { entrypoint, parameters, ..SubmitOptions::default() };
        let (prepared, objects) = match local::prepare(&documents, choice, &options, &config) {
            Err(SubmitError::Invalid(problems)) => {
                output::problems(&problems);
                return Err(INVALID.into());
            }
            prepared => prepared?,
        };
        output::problems(&prepared.warnings);
        output::warn_unmentioned(&prepared.unmentioned_parameters);
        Ok(Loaded { workflow: Workflow::decode(prepared.object)?, config, objects })
    }
}

/// The settings and the objects that an earlier run's files hold now.
pub fn reload(flags: &RunFlags, namespace: &str) -> CommandResult<(Config, Vec<Value>)> {
    let config = flags.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
    Ok((config, local::objects_for(&read(&flags.files)?, namespace)))
}

fn read(paths: &[PathBuf]) -> CommandResult<Documents> {
    let (documents, problems) = manifest_files::read(paths);
    if output::problems(&problems) { Err(INVALID.into()) } else { Ok(documents) }
}
