//! `estimatedDuration`, which is how long the same thing took in an earlier run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::status::{Workflow, names};

/// The labels by which a workflow shows that it is another run of the same thing. A CronWorkflow may pass its
/// template other arguments than other runs do, so it comes first.
const ORIGINS: [&str; 3] = [names::CRON_WORKFLOW, names::WORKFLOW_TEMPLATE, names::CLUSTER_WORKFLOW_TEMPLATE];

/// The durations of one workflow that has succeeded, in seconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    workflow: Option<i64>,
    /// By the node's name, less the workflow's name at its start.
    nodes: BTreeMap<String, i64>,
}

impl Baseline {
    /// The label selector for the workflows that could be the baseline of this one.
    pub fn selector(workflow: &Workflow) -> Option<String> {
        let (key, value) = ORIGINS.iter().find_map(|key| workflow.metadata.labels.get_key_value(*key))?;
        Some(format!("{key}={value},{}=Succeeded", names::PHASE))
    }

    pub fn of(workflow: &Workflow) -> Self {
        let nodes = workflow.status.nodes.values().filter_map(|node| {
            Some((
                node.name.strip_prefix(workflow.name())?.to_owned(),
                seconds(node.started_at, node.finished_at)?,
            ))
        });
        Self {
            workflow: seconds(workflow.status.started_at, workflow.status.finished_at),
            nodes: nodes.collect(),
        }
    }

    /// Fills in the estimates that are still missing.
    pub fn estimate(&self, workflow: &mut Workflow) {
        let Workflow { metadata, status, .. } = workflow;
        status.estimated_duration = status.estimated_duration.or(self.workflow);
        for node in status.nodes.values_mut().filter(|node| node.estimated_duration.is_none()) {
            node.estimated_duration =
                node.name.strip_prefix(&metadata.name).and_then(|it| self.nodes.get(it)).copied();
        }
    }
}

/// Argo leaves an estimate of zero out.
fn seconds(start: Option<Timestamp>, end: Option<Timestamp>) -> Option<i64> {
    Some(end?.duration_since(start?).as_secs()).filter(|seconds| *seconds > 0)
}
