//! From the files on a command line to a workflow and all that stands in for its cluster.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use podreeve_model::config::{Config, ConfigError};
use podreeve_model::manifest::{CheckOptions, Diagnostic};
use podreeve_model::status::{DecodeError, Workflow};
use serde_json::Value;

use super::output;
use super::submission::{
    SubmissionError, {self},
};
use crate::service::manifest_files;

#[derive(clap::Args)]
#[group(id = "files")]
pub struct Arguments {
    /// The workflow, and the templates, ConfigMaps and Secrets that it uses; - is standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    submission: submission::Arguments,

    /// A file with the controller's ConfigMap
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub struct Loaded {
    pub workflow: Workflow,
    pub config: Config,
    /// The templates, ConfigMaps and Secrets that it may use.
    pub objects: Vec<Value>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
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
}

impl Arguments {
    /// Problems are written to standard error as they are found.
    pub fn load(&self) -> Result<Loaded, Error> {
        let config = self.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
        let (documents, problems) = manifest_files::read(&self.paths);
        report(&problems)?;
        let submitted = self.submission.submit(&documents, &self.paths)?;
        let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
        report(&documents.check(&submitted, CheckOptions { submitting: true, defaults }))?;

        // Where two namespaces have an object of one name, the workflow's own comes first.
        let mut objects: Vec<_> = documents.iter().collect();
        objects.sort_by_key(|object| object.namespace() != submitted.namespace());
        let objects: Vec<_> = objects.into_iter().map(|object| object.value.clone()).collect();
        self.submission.parameters.warn_of_strangers(&objects);
        let workflow = Workflow::decode(submission::created(submitted, Timestamp::now()))?;
        Ok(Loaded { workflow, config, objects })
    }
}

fn read_config(path: &Path) -> Result<Config, Error> {
    let (documents, problems) = manifest_files::read(&[path.into()]);
    report(&problems)?;
    let found: Vec<_> = documents.iter().filter(|document| document.kind() == "ConfigMap").collect();
    let [config_map] = found[..] else { return Err(Error::ConfigFile(path.into(), found.len())) };
    let (config, warnings) = Config::from_config_map(&config_map.value)?;
    warnings.iter().for_each(output::warn);
    Ok(config)
}

fn report(problems: &[Diagnostic]) -> Result<(), Error> {
    if output::problems(problems) { Err(Error::Manifest) } else { Ok(()) }
}
