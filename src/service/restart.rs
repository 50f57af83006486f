//! Ends one running attempt of a step, so that another starts in its place.

use podreeve_engine::edit;
use podreeve_model::status::{AttemptId, Workflow, short_name};

use super::debug::{DebugError, check_step, name_list, unfinished_attempts};
use super::{Error, Source};

#[derive(Debug, thiserror::Error)]
pub enum RestartError {
    #[error("{0} is not running; `podreeve retry` runs the steps of a workflow that has ended")]
    NotRunning(String),
    #[error("{0} has no pod yet; `podreeve why` says what it waits for")]
    NoPod(String),
    #[error(transparent)]
    Step(#[from] DebugError),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Returns the workflow and the step's name, once the request is stored.
pub async fn restart(source: &Source, name: &str, step: &str) -> Result<(Workflow, String), RestartError> {
    let workflow = source.workflow(name).await?;
    let (attempt, step) = running_attempt(&workflow, step)?;
    match source {
        Source::Cluster(cluster) => {
            cluster.edit_workflow(&workflow, |workflow| edit::restart(workflow, &attempt)).await?;
        }
        #[cfg(target_os = "linux")]
        Source::Local(runs) => runs.restart(workflow.clone(), &attempt)?,
        Source::Archive(_) => return Err(Error::from(edit::Refusal::Deleted).into()),
    }
    Ok((workflow, step))
}

fn running_attempt(workflow: &Workflow, step: &str) -> Result<(AttemptId, String), RestartError> {
    check_step(workflow, step)?;
    let (started, waiting): (Vec<_>, Vec<_>) =
        unfinished_attempts(workflow, step).partition(|it| it.has_had_pod());
    match (&started[..], &waiting[..]) {
        ([node], _) => Ok((workflow.state.attempt(&node.id), short_name(node))),
        ([], []) => Err(RestartError::NotRunning(step.into())),
        ([], _) => Err(RestartError::NoPod(step.into())),
        (several, _) => Err(DebugError::SeveralSteps(name_list(several)).into()),
    }
}
