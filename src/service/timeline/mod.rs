//! Tells where a workflow's time went.

pub mod json;

use jiff::Timestamp;
use podreeve_engine::diagnosis::Facts;
use podreeve_engine::pod::Pod;
use podreeve_engine::timeline::Timeline;

use super::logs::{ItemLogs, ItemQuery};
use super::{Cluster, Error, Source, why};

pub struct WorkflowTimeline {
    pub timeline: Timeline,
    /// Why the pods could not be read, in which case the timeline comes from the workflow's status alone.
    pub pods_forbidden: Option<Error>,
    /// Why the log of a reused pod could not be read, in which case its items have no stages.
    pub log_error: Option<Error>,
}

pub async fn timeline(source: &Source, name: &str) -> Result<WorkflowTimeline, Error> {
    let workflow = source.workflow(name).await?;
    let (pods, pods_forbidden) = source.pods_if_allowed(&workflow).await?;
    let mut facts =
        Facts { now: Timestamp::now(), recorded: source.recorded(&workflow).await?, ..Facts::default() };
    let mut log_error = None;
    if let Some(cluster) = source.cluster().filter(|_| !pods.is_empty()) {
        let items = ItemQuery::marks(&workflow, workflow.status.nodes.values());
        log_error = gather(cluster, &pods, items, &mut facts).await;
    }
    Ok(WorkflowTimeline { timeline: Timeline::of(&workflow, &pods, &facts), pods_forbidden, log_error })
}

/// Adds the times of image pulls and of `items` to `facts`. Returns why a reused pod's log could not be read.
pub(super) async fn gather(
    cluster: &Cluster,
    pods: &[Pod],
    items: ItemQuery,
    facts: &mut Facts,
) -> Option<Error> {
    facts.add_events(&why::image_pull_events(cluster).await);
    let logs = ItemLogs::find(cluster, pods, items).await;
    facts.items = logs.records(facts);
    logs.error
}
