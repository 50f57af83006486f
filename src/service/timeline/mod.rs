//! Tells where a workflow's time went.

pub mod json;

use jiff::Timestamp;
use podreeve_engine::diagnosis::Facts;
use podreeve_engine::timeline::Timeline;

use super::{Error, Source, why};

pub struct WorkflowTimeline {
    pub timeline: Timeline,
    /// Why the pods could not be read, in which case the timeline comes from the workflow's status alone.
    pub pods_forbidden: Option<Error>,
}

pub async fn timeline(source: &Source, name: &str) -> Result<WorkflowTimeline, Error> {
    let workflow = source.workflow(name).await?;
    let (pods, pods_forbidden) = source.pods_if_allowed(&workflow).await?;
    let mut facts =
        Facts { now: Timestamp::now(), recorded: source.recorded(&workflow).await?, ..Facts::default() };
    if let Some(cluster) = source.cluster().filter(|_| !pods.is_empty()) {
        facts.add_events(&why::image_pull_events(cluster).await);
    }
    Ok(WorkflowTimeline { timeline: Timeline::of(&workflow, &pods, &facts), pods_forbidden })
}
