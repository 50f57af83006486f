//! The workflows that a CronWorkflow owns: how they count in its status, and which are past its history limits.

use jiff::Timestamp;
use podreeve_model::json::is_owned_by;
use podreeve_model::manifest::{API_VERSION, CronWorkflowSpec, Metadata};
use podreeve_model::status::names;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cron, CronStatus};

/// One workflow that a CronWorkflow owns.
pub struct Run {
    pub metadata: Metadata,
    scheduled: Option<Timestamp>,
}

impl Run {
    /// Whether it has neither finished nor been deleted.
    pub fn is_active(&self) -> bool {
        self.phase().is_none() && self.metadata.deletion_timestamp.is_none()
    }

    /// `None` until it has finished.
    fn phase(&self) -> Option<&str> {
        let label = |key| self.metadata.labels.get(key).map(String::as_str);
        label(names::PHASE).filter(|_| label(names::COMPLETED) == Some("true"))
    }
}

/// Those of `workflows` that `cron` owns, oldest first.
pub fn owned_runs(cron: &Cron, workflows: &[Value]) -> Vec<Run> {
    let owned = |workflow: &&Value| is_owned_by(workflow, &cron.metadata.uid);
    let run = |metadata: Metadata| Run {
        scheduled: metadata.annotations.get(names::SCHEDULED_TIME).and_then(|time| time.parse().ok()),
        metadata,
    };
    let mut runs: Vec<_> = workflows
        .iter()
        .filter(owned)
        .flat_map(|workflow| Metadata::deserialize(&workflow["metadata"]))
        .map(run)
        .collect();
    runs.sort_by_key(|run| (run.scheduled, run.metadata.creation_timestamp));
    runs
}

/// Counts the runs that have finished since the status was written, and lists those that have not.
pub fn updated_status(cron: &Cron, runs: &[Run]) -> CronStatus {
    let before = &cron.status;
    let mut status = CronStatus { active: Vec::new(), ..before.clone() };
    for run @ Run { metadata, scheduled } in runs {
        let uncounted = *scheduled > before.last_scheduled_time
            || before.active.iter().any(|active| active["uid"] == *metadata.uid);
        match run.phase() {
            None if metadata.deletion_timestamp.is_some() => {}
            None => status.active.push(json!({
                "apiVersion": API_VERSION, "kind": "Workflow",
                "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid,
            })),
            Some("Succeeded") => status.succeeded += u64::from(uncounted),
            Some(_) => status.failed += u64::from(uncounted),
        }
        if *scheduled > status.last_scheduled_time {
            status.last_scheduled_time = *scheduled;
            status.conditions.retain(|condition| condition.kind != "SubmissionError");
        }
    }
    status
}

/// The finished runs that are past the history limits, the oldest of each limit first.
pub fn excess_history<'r>(spec: &CronWorkflowSpec, runs: &'r [Run]) -> Vec<&'r Run> {
    let limits = [
        (true, spec.successful_jobs_history_limit.unwrap_or(3)),
        (false, spec.failed_jobs_history_limit.unwrap_or(1)),
    ];
    let excess = limits.into_iter().flat_map(|(succeeded, limit)| {
        let kept = runs.iter().rev().filter(|run| run.metadata.deletion_timestamp.is_none());
        let finished =
            kept.filter(|run| run.phase().is_some_and(|phase| (phase == "Succeeded") == succeeded));
        finished.skip(limit.try_into().unwrap_or(usize::MAX)).collect::<Vec<_>>().into_iter().rev()
    });
    excess.collect()
}
