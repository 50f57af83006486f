//! `create` and `update`: check the templates or CronWorkflows in files, and store them on a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use podreeve_model::manifest::{Documents, Kind};

use crate::cli::command::{CommandResult, EXIT_ERROR};
use crate::cli::format::Format;
use crate::cli::output;
use crate::cli::source::ClusterFlags;
use crate::service::submit::{SubmitError, SubmitOptions};
use crate::service::{definitions, manifest_files};

const INVALID: &str = "nothing was stored, because of the errors above";

#[derive(Clone, Copy)]
pub enum Save {
    Create,
    Update,
}

#[derive(clap::Args)]
pub struct SaveFlags {
    /// Files or folders; - is standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    /// Print what was stored, in this form
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Store them without the checks
    #[arg(long)]
    no_lint: bool,

    #[command(flatten)]
    strict: StrictFlag,
}

/// Scripts that were written for `argo` pass this flag.
#[derive(clap::Args)]
pub struct StrictFlag {
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    strict: Option<bool>,
}

impl StrictFlag {
    pub fn warn_if_off(&self) {
        if self.strict == Some(false) {
            output::warn("--strict=false has no effect, because the controller refuses unknown fields");
        }
    }
}

impl SaveFlags {
    /// Every object is checked before any is stored. `schedule` replaces a CronWorkflow's own schedules.
    pub async fn run(
        &self,
        save: Save,
        kind: Kind,
        flags: &ClusterFlags,
        overrides: SubmitOptions,
        schedule: Option<&str>,
    ) -> CommandResult {
        self.strict.warn_if_off();
        let documents = self.read(kind)?;
        let cluster = flags.open().await?;
        let options = SubmitOptions {
            namespace: flags.namespace.clone(),
            instance_id: cluster.instance_id().map(String::from),
            skip_lint: self.no_lint,
            ..overrides
        };
        let prepared = match definitions::prepare(&cluster, kind, documents, &options, schedule).await {
            Err(SubmitError::Invalid(problems)) => {
                output::problems(&problems);
                return Err(format!("{INVALID}; --no-lint skips this check").into());
            }
            prepared => prepared?,
        };
        output::problems(&prepared.warnings);

        let (count, mut stored) = (prepared.objects.len(), Vec::new());
        for object in prepared.objects {
            let (saved, result) = match save {
                Save::Create => (definitions::create(&cluster, kind, object).await, "created"),
                Save::Update => (definitions::update(&cluster, kind, object).await, "updated"),
            };
            match &saved {
                Ok(definition) if self.output.is_none() => super::print_result(kind, definition, result)?,
                Ok(_) => {}
                Err(error) => output::error(error),
            }
            stored.extend(saved.ok());
        }
        let exit_code = if stored.len() == count { ExitCode::SUCCESS } else { EXIT_ERROR.into() };
        if self.output.is_some() {
            super::print(kind, stored, self.output, count == 1)?;
        }
        Ok(exit_code)
    }

    fn read(&self, kind: Kind) -> CommandResult<Documents> {
        let (documents, problems) = manifest_files::read(&self.paths);
        if output::problems(&problems) {
            return Err(INVALID.into());
        }
        if !documents.iter().any(|document| document.argo_kind() == Some(kind)) {
            return Err(format!("the files hold no {kind}").into());
        }
        for other in documents.iter().filter(|document| document.argo_kind() != Some(kind)) {
            output::warn(format!("{} {} is no {kind}, and is not stored", other.kind(), other.name()));
        }
        Ok(documents)
    }
}
