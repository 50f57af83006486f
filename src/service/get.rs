//! Finds the workflows that a user names, and tells what their phase alone does not.

use jiff::Timestamp;
use podreeve_engine::edit;
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::Workflow;

use super::{Cluster, Error};

/// A controller starts a workflow in well under a second.
const START_TIMEOUT_SECONDS: i64 = 10;

/// What a user has asked of a workflow, which its phase does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestedState {
    Deleting,
    Terminating,
    Stopping,
    /// The whole workflow, or one of its steps, waits to be resumed.
    Suspended,
}

impl RequestedState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Deleting => "deleting",
            Self::Terminating => "terminating",
            Self::Stopping => "stopping",
            Self::Suspended => "suspended",
        }
    }
}

/// The named workflows, each once, for a request that acts on them. One whose status is damaged comes
/// without that status, so that it can still be stopped or deleted.
///
/// A name that does not exist goes to `on_missing`, unless `ignore_missing` is set, and the search goes on.
pub async fn by_names(
    cluster: &Cluster,
    names: &[String],
    ignore_missing: bool,
    mut on_missing: impl FnMut(Error),
) -> Result<Vec<Workflow>, Error> {
    let mut workflows: Vec<Workflow> = Vec::new();
    for name in names {
        match cluster.salvaged_workflow(name).await {
            Ok(found) if workflows.iter().any(|known| known.name() == found.name()) => {}
            Ok(found) => workflows.push(found),
            Err(Error::NotFound { .. } | Error::NoWorkflows(_)) if ignore_missing => {}
            Err(error @ (Error::NotFound { .. } | Error::OtherInstance { .. })) => on_missing(error),
            Err(error) => return Err(error),
        }
    }
    Ok(workflows)
}

pub fn requested_state(workflow: &Workflow) -> Option<RequestedState> {
    let spec = workflow.spec.as_ref().ok();
    let is_suspended =
        || spec.is_some_and(|spec| spec.suspend == Some(true)) || edit::suspended(workflow).next().is_some();
    match spec.map_or(Shutdown::None, |spec| spec.shutdown) {
        _ if workflow.metadata.deletion_timestamp.is_some() => Some(RequestedState::Deleting),
        _ if workflow.status.is_finished() => None,
        Shutdown::Terminate => Some(RequestedState::Terminating),
        Shutdown::Stop => Some(RequestedState::Stopping),
        Shutdown::None => is_suspended().then_some(RequestedState::Suspended),
    }
}

/// Whether the workflow is so old that a controller would have started it by now, and none has.
pub fn lacks_controller(workflow: &Workflow, now: Timestamp) -> bool {
    let age = workflow.metadata.creation_timestamp.map_or(0, |time| now.duration_since(time).as_secs());
    workflow.status.phase.is_none() && workflow.status.nodes.is_empty() && age >= START_TIMEOUT_SECONDS
}
