//! Waits for workflows to end.

use podreeve_model::status::{Phase, Workflow};

use super::{Cluster, Error, WatchUpdate, Watched};

/// Returns the workflows once each has finished or been deleted. When the API server stops answering,
/// `on_outage` gets the error, and the wait goes on.
pub async fn until_ended(
    cluster: &Cluster,
    workflows: Vec<Workflow>,
    on_outage: impl Fn(Error),
) -> Result<Vec<Watched>, Error> {
    let mut watch = cluster.watch(workflows)?;
    while !watch.is_over() {
        if let WatchUpdate::Outage(error) = watch.next().await? {
            on_outage(error);
        }
    }
    Ok(watch.workflows)
}

/// A workflow that was deleted before it finished has not succeeded.
pub fn all_succeeded(ended: &[Watched]) -> bool {
    ended.iter().all(|watched| watched.workflow.status.phase == Some(Phase::Succeeded))
}
