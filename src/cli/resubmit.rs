//! `podreeve resubmit`: starts a new workflow from an earlier one.

use podreeve_model::status::Workflow;

use super::command::CommandResult;
use super::follow::FollowFlags;
use super::output;
use super::parameters::ParameterFlags;
use super::selection::Targets;
use crate::service::resubmit::{self, ResubmitOptions};
use crate::service::{Cluster, lint};

#[derive(clap::Args)]
pub struct Arguments {
    /// Take the results of the steps that succeeded, and run only the others
    #[arg(long)]
    memoized: bool,

    /// Its place in the queue, if the controller has one; higher is sooner
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    priority: Option<i32>,

    #[command(flatten)]
    parameters: ParameterFlags,

    #[command(flatten)]
    follow: FollowFlags,

    #[command(flatten)]
    targets: Targets,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let parameters = &arguments.parameters.values();
    let options = ResubmitOptions { memoized: arguments.memoized, priority: arguments.priority, parameters };
    let resubmit = async |cluster: &Cluster, old: Workflow| {
        output::warn_unmentioned(&lint::unmentioned_parameters(parameters, &[old.to_json()?]));
        Ok(resubmit::resubmit(cluster, &old, options).await?)
    };
    let mut batch = arguments.targets.find().await?;
    batch.for_each("resubmit", resubmit).await;
    arguments.follow.report(batch, "submitted").await
}
