//! `podreeve resubmit`: starts a new workflow from an earlier one.

use podreeve_model::status::Workflow;
use serde_json::json;

use super::following::Following;
use super::parameters::Parameters;
use super::submission;
use super::targets::Targets;
use super::verb::CommandResult;
use crate::service::{Cluster, edit};

#[derive(clap::Args)]
pub struct Arguments {
    /// Take the results of the steps that succeeded, and run only the others
    #[arg(long)]
    memoized: bool,

    /// Its place in the queue, if the controller has one; higher is sooner
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    priority: Option<i32>,

    #[command(flatten)]
    parameters: Parameters,

    #[command(flatten)]
    following: Following,

    #[command(flatten)]
    targets: Targets,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let mut batch = arguments.targets.find().await?;
    batch.each("resubmit", async |cluster, workflow| arguments.resubmit(cluster, workflow).await).await;
    arguments.following.report(batch, "submitted").await
}

impl Arguments {
    async fn resubmit(&self, cluster: &Cluster, old: Workflow) -> CommandResult<Workflow> {
        self.parameters.warn_of_strangers(&[old.to_json()?]);
        // The nodes' ids are made from the name, so it cannot be left to the API server.
        let name = self.memoized.then(|| submission::generated_name(&edit::name_prefix(&old)));
        let mut object = edit::resubmit(&old, name.as_deref(), &self.parameters.values())?;
        if let Some(priority) = self.priority {
            json_patch::merge(&mut object, &json!({"spec": {"priority": priority}}));
        }
        Ok(Workflow::decode(cluster.submit(object, false).await?)?)
    }
}
