//! `podreeve cp`: copies a workflow's output artifacts into a folder.

use std::path::PathBuf;
use std::process::ExitCode;

use podreeve_model::text::printable;

use super::command::{CommandResult, EXIT_ERROR};
use super::output;
use super::source::ClusterFlags;
use crate::service::cp::{self, ArtifactFilter, CpError};

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    workflow: String,

    /// The folder to copy into
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Only the artifacts of this node
    #[arg(long, value_name = "ID")]
    node_id: Option<String>,

    /// Only those of the steps that ran this template
    #[arg(long, value_name = "NAME")]
    template_name: Option<String>,

    /// Only those with this name
    #[arg(long, value_name = "NAME")]
    artifact_name: Option<String>,

    /// Each artifact's folder within DIR, which may also use {templateName}
    #[arg(long, default_value = cp::DEFAULT_LAYOUT)]
    path: String,

    /// Where this machine reaches the artifact store, if not where pods do
    #[arg(long, value_name = "URL", env = "PODREEVE_ARCHIVE_ENDPOINT")]
    archive_endpoint: Option<String>,

    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let Arguments { node_id, template_name, artifact_name, .. } = arguments;
    let cluster = arguments.cluster.open().await?;
    let workflow = cluster.workflow(&arguments.workflow).await?;
    let filter = ArtifactFilter { node_id, template_name, artifact_name };
    let downloads = cp::plan(&workflow, &filter, &arguments.folder, &arguments.path)?;
    if downloads.is_empty() {
        output::note(format!("No stored artifact of workflow {} is selected.", workflow.name()));
    }
    let mut exit_code = ExitCode::SUCCESS;
    for download in downloads {
        let (path, name) = (download.path(), download.artifact.name.clone());
        match download.run(&cluster, &workflow, arguments.archive_endpoint.as_deref()).await {
            Ok(()) => output::print(printable(&path.to_string_lossy()) + "\n")?,
            Err(error @ CpError::Gone(_)) => {
                output::error(format!("cannot copy {name}: {error}"));
                exit_code = EXIT_ERROR.into();
            }
            // Trouble with the store or the disk would only repeat for each of the others.
            Err(error) => return Err(error.into()),
        }
    }
    Ok(exit_code)
}
