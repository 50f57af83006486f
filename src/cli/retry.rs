//! `podreeve retry`: runs the failed steps of a workflow again, and keeps the results of the others.

use podreeve_model::status::Workflow;

use super::following::Following;
use super::parameters::Parameters;
use super::targets::Targets;
use super::verb::CommandResult;
use crate::kubernetes::kinds::PODS;
use crate::service::{Cluster, NodeSelector, edit};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also run the steps that --node-field-selector selects, and all that came after them
    #[arg(long, requires = "node_field_selector")]
    restart_successful: bool,

    /// The steps for --restart-successful, such as displayName=build
    #[arg(long, value_name = "FIELD=VALUE", requires = "restart_successful")]
    node_field_selector: Option<NodeSelector>,

    #[command(flatten)]
    parameters: Parameters,

    #[command(flatten)]
    following: Following,

    #[command(flatten)]
    targets: Targets,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let mut batch = arguments.targets.find().await?;
    batch.each("retry", async |cluster, workflow| arguments.retry(cluster, workflow).await).await;
    arguments.following.report(batch, "is running again").await
}

impl Arguments {
    async fn retry(&self, cluster: &Cluster, workflow: Workflow) -> CommandResult<Workflow> {
        self.parameters.warn_of_strangers(&[workflow.to_json()?]);
        // They are listed first, so that none is a pod of the new run.
        let pods = cluster.pods(&workflow).await?;
        let (selector, values) = (self.node_field_selector.as_ref(), self.parameters.values());
        let (workflow, removed) =
            cluster.edit_workflow(&workflow, |it| edit::retry(it, selector, &values)).await?;
        for (node, pod) in pods.iter().map(|pod| (pod.node_id(), &pod.metadata)) {
            if node.is_some_and(|node| removed.contains(node)) {
                let stuck =
                    |error| format!("it has been reopened, but pod {} is in its way: {error}", pod.name);
                cluster.delete(PODS, pod).await.map_err(stuck)?;
            }
        }
        Ok(workflow)
    }
}
