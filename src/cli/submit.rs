//! `podreeve submit`: checks workflows, and creates them on a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use podreeve_model::manifest::{Document, Kind};
use podreeve_model::status::Workflow;
use serde_json::Value;

use super::batch::Batch;
use super::command::CommandResult;
use super::follow::FollowFlags;
use super::overrides::OverrideFlags;
use super::source::ClusterFlags;
use super::{format, output};
use crate::service::submit::{self, SubmitError, SubmitOptions};
use crate::service::{Cluster, manifest_files};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files or folders, of which every Workflow is submitted; - is standard input
    #[arg(value_name = "FILE|DIR", required_unless_present = "from", conflicts_with = "from")]
    paths: Vec<PathBuf>,

    /// Submit the cluster's workflowtemplate/NAME, clusterworkflowtemplate/NAME or cronworkflow/NAME
    #[arg(long, value_name = "KIND/NAME", value_parser = kind_and_name)]
    from: Option<(Kind, String)>,

    #[command(flatten)]
    overrides: OverrideFlags,

    /// Its place in the queue, if the controller has one; higher is sooner
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    priority: Option<i32>,

    /// Leave the checks to the controller, which alone knows its workflowDefaults
    #[arg(long)]
    no_lint: bool,

    /// Print the workflow instead of submitting it
    #[arg(long, conflicts_with_all = ["wait", "watch", "log"])]
    dry_run: bool,

    /// As --dry-run, with the API server's own checks and changes
    #[arg(long, conflicts_with_all = ["wait", "watch", "log", "dry_run"])]
    server_dry_run: bool,

    #[command(flatten)]
    follow: FollowFlags,

    #[command(flatten)]
    cluster: ClusterFlags,
}

const INVALID: &str = "nothing was submitted, because of the errors above";

fn kind_and_name(text: &str) -> Result<(Kind, String), &'static str> {
    let parsed = text.split_once('/').and_then(|(kind, name)| Some((submit::parse_kind(kind)?, name.into())));
    parsed.ok_or("write workflowtemplate/NAME, clusterworkflowtemplate/NAME or cronworkflow/NAME")
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let from_files = if arguments.from.is_none() { read(&arguments.paths)? } else { Vec::new() };
    let cluster = arguments.cluster.open().await?;
    let documents = match &arguments.from {
        Some((kind, name)) => vec![submit::from_cluster(&cluster, *kind, name).await?],
        None => from_files,
    };
    // Every workflow is checked before any is created.
    let (options, mut objects) = (arguments.options(&cluster), Vec::new());
    for document in documents {
        objects.push(prepare(&cluster, document, &options).await?);
    }
    let only_one = objects.len() == 1;
    if arguments.dry_run || arguments.server_dry_run {
        for object in objects.iter_mut().filter(|_| arguments.server_dry_run) {
            *object = submit::create(&cluster, object.take(), true).await?;
        }
        format::print_objects(arguments.follow.output, objects, only_one)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut batch = Batch::empty(cluster, only_one);
    for object in objects {
        match submit::create(&batch.cluster, object, false).await {
            Ok(created) => batch.workflows.push(Workflow::decode(created)?),
            Err(error) => batch.report_error(error),
        }
    }
    arguments.follow.report(batch, "submitted").await
}

fn read(paths: &[PathBuf]) -> CommandResult<Vec<Document>> {
    let (documents, problems) = manifest_files::read(paths);
    if output::problems(&problems) {
        return Err(INVALID.into());
    }
    let (workflows, others) = submit::partition_workflows(&documents)?;
    for other in others {
        output::warn(format!("{} {} is no Workflow, and is not created", other.kind(), other.name()));
    }
    Ok(workflows)
}

/// Prints what lint finds, and returns the object to create.
async fn prepare(cluster: &Cluster, workflow: Document, options: &SubmitOptions) -> CommandResult<Value> {
    let prepared = match submit::prepare(cluster, workflow, options).await {
        Err(SubmitError::Invalid(problems)) => {
            output::problems(&problems);
            return Err(format!("{INVALID}; --no-lint skips this check").into());
        }
        prepared => prepared?,
    };
    output::problems(&prepared.warnings);
    output::warn_unmentioned(&prepared.unmentioned_parameters);
    Ok(prepared.object)
}

impl Arguments {
    fn options(&self, cluster: &Cluster) -> SubmitOptions {
        SubmitOptions {
            namespace: self.cluster.namespace.clone(),
            instance_id: cluster.instance_id().map(String::from),
            priority: self.priority,
            skip_lint: self.no_lint,
            ..self.overrides.options()
        }
    }
}
