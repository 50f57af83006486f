//! `podreeve retry`: runs the failed steps of a workflow again, and keeps the results of the others.

use podreeve_engine::edit::NodeSelector;
use podreeve_model::status::Workflow;

use super::command::CommandResult;
use super::follow::FollowFlags;
use super::output;
use super::parameters::ParameterFlags;
use super::selection::Targets;
use crate::service::{Cluster, lint, retry};

#[derive(clap::Args)]
pub struct Arguments {
    /// Go on with a run that `podreeve run` recorded on this machine
    #[cfg(target_os = "linux")]
    #[arg(long, conflicts_with_all = ["namespace", "context", "kubeconfig", "SelectorFlags", "watch"])]
    pub local: bool,

    /// Also run the steps that --node-field-selector selects, and all that came after them
    #[arg(long, requires = "node_field_selector")]
    restart_successful: bool,

    /// The steps for --restart-successful, such as displayName=build
    #[arg(long, value_name = "FIELD=VALUE", requires = "restart_successful")]
    node_field_selector: Option<NodeSelector>,

    #[command(flatten)]
    parameters: ParameterFlags,

    #[command(flatten)]
    follow: FollowFlags,

    #[command(flatten)]
    targets: Targets,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let (restarted, parameters) = (arguments.node_field_selector.as_ref(), arguments.parameters.values());
    let retry = async |cluster: &Cluster, workflow: Workflow| {
        output::warn_unmentioned(&lint::unmentioned_parameters(&parameters, &[workflow.to_json()?]));
        Ok(retry::retry(cluster, &workflow, restarted, &parameters).await?)
    };
    let mut batch = arguments.targets.find().await?;
    batch.for_each("retry", retry).await;
    arguments.follow.report(batch, "is running again").await
}

#[cfg(target_os = "linux")]
pub fn run_local(arguments: &Arguments) -> std::process::ExitCode {
    let Arguments { node_field_selector: restarted, parameters, follow, targets, .. } = arguments;
    super::retry_local::run(&targets.names, restarted.as_ref(), &parameters.values(), follow.output)
}
