//! `podreeve template` and `podreeve cluster-template`: manage WorkflowTemplates and ClusterWorkflowTemplates.

use podreeve_model::manifest::Kind;

use super::command::CommandResult;
use super::definitions::{self, Save, SaveFlags};
use super::source::ClusterFlags;
use crate::service::submit::SubmitOptions;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the templates in files, and create them
    Create(SaveFlags),
    /// Check the templates in files, and replace the cluster's with them
    Update(SaveFlags),
    #[command(flatten)]
    Common(definitions::Action),
}

pub async fn run(kind: Kind, Arguments { action, cluster }: Arguments) -> CommandResult {
    match action {
        Action::Create(files) => {
            files.run(Save::Create, kind, &cluster, SubmitOptions::default(), None).await
        }
        Action::Update(files) => {
            files.run(Save::Update, kind, &cluster, SubmitOptions::default(), None).await
        }
        Action::Common(action) => action.run(kind, &cluster).await,
    }
}
