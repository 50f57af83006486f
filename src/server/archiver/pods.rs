//! Takes from a pod what its workflow's status lacks, and does so early for a pod that `podGC` is about to delete.

use std::collections::HashMap;
use std::sync::Mutex;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::diagnosis::{Facts, failed_container, warm};
use podreeve_engine::pod::{Pod, WATCH_LABEL};
use podreeve_engine::timeline::{AttemptRecord, Stage};
use podreeve_model::config::LabelSelector;
use podreeve_model::status::{Cause, names};
use tokio::sync::mpsc;

use super::Archiver;
use crate::archive::{ArchivedAttempt, LogTail};
use crate::kubernetes::kinds::{PODS, WORKFLOWS};
use crate::service::{Selector, why};

/// The most steps of one workflow whose last lines are kept, and the most bytes of each.
pub(super) const MAX_LOGS: usize = 100;
const MAX_LOG_BYTES: usize = 16 * 1024;
/// Listing Events is costly, and a pod that started sooner than this has spent no time worth telling on a pull.
const SLOW_START: SignedDuration = SignedDuration::from_secs(3);
/// Records that wait for the database. More are dropped, which loses only their stages, use and log.
const MAX_WAITING: usize = 2_000;
const MAX_CONCURRENT: usize = 8;

impl Archiver<'_> {
    pub(super) async fn record_pods(&self) {
        if !self.config.persistence.archive {
            return;
        }
        let (sender, mut waiting) = mpsc::channel(MAX_WAITING);
        let logs = Mutex::default();
        // A pod that has been released keeps this label only until `podGC` deletes it.
        let read = self.changed::<Pod>(PODS, WATCH_LABEL).for_each_concurrent(MAX_CONCURRENT, |pod| {
            let (sender, logs) = (&sender, &logs);
            async move {
                if let Some(record) = self.record(&pod, logs).await
                    && sender.try_send(record).is_err()
                {
                    tracing::warn!(pod = pod.metadata.name, "the database is too far behind to record a pod");
                }
            }
        });
        let write = async {
            while let Some((uid, attempts)) = waiting.recv().await {
                // Only a database that is down is worth waiting for.
                if self.archive.put_attempts(&uid, &attempts).await.is_err() {
                    drop(self.connect(false).await);
                    if let Err(error) = self.archive.put_attempts(&uid, &attempts).await {
                        tracing::warn!(workflow_uid = uid, "cannot record a pod: {error}");
                    }
                }
            }
        };
        tokio::join!(read, write);
    }

    /// With its workflow's UID. `logs` counts the logs that have been kept of each workflow.
    async fn record(
        &self,
        pod: &Pod,
        logs: &Mutex<HashMap<String, usize>>,
    ) -> Option<(String, Vec<ArchivedAttempt>)> {
        let uid = pod.metadata.labels.get(WATCH_LABEL)?;
        if pod.is_deleted() || warm::has_ended_unused(pod) || !self.will_be_archived(pod).await {
            return None;
        }
        let may_keep_log = || {
            let Ok(mut logs) = logs.lock() else { return false };
            if logs.len() >= MAX_WAITING {
                logs.clear();
            }
            let count = logs.entry(uid.clone()).or_default();
            *count += 1;
            *count <= MAX_LOGS
        };
        if warm::reuse_of(pod).is_some() {
            return Some((uid.clone(), self.items_of(pod, may_keep_log).await));
        }
        let (node, wants_log) = (pod.node_id()?, pod.status.phase == "Failed" && may_keep_log());
        let log = if wants_log { self.log_tail(pod, &Cause::Fault).await } else { None };
        let record = AttemptRecord::of(pod, &self.facts_of(std::slice::from_ref(pod)).await);
        Some((uid.clone(), vec![ArchivedAttempt { node: node.into(), cause: "", record, log }]))
    }

    async fn will_be_archived(&self, pod: &Pod) -> bool {
        let persistence = &self.config.persistence;
        let Some(name) = pod.metadata.labels.get(names::WORKFLOW) else { return false };
        if persistence.archive_label_selector == LabelSelector::default() {
            return true;
        }
        let (cluster, named) =
            (self.cluster.within(&pod.metadata.namespace), format!("metadata.name={name}"));
        let found = cluster.list_metadata(WORKFLOWS, &Selector::fields(named)).await.unwrap_or_default();
        found.iter().any(|workflow| persistence.archives(&workflow.labels))
    }

    /// What tells the stages of these pods of one namespace.
    pub(super) async fn facts_of(&self, pods: &[Pod]) -> Facts {
        let mut facts = Facts { now: Timestamp::now(), ..Facts::default() };
        let was_slow = |pod: &&Pod| {
            let stages = AttemptRecord::of(pod, &facts).stages;
            stages.iter().any(|span| span.stage == Stage::Starting && span.duration() >= SLOW_START)
        };
        if let Some(pod) = pods.iter().find(was_slow) {
            facts.add_events(&why::image_pull_events(&self.cluster.within(&pod.metadata.namespace)).await);
        }
        facts
    }

    /// `None` unless the server is set to keep log lines. A log that cannot be read never holds up the archiving.
    pub(super) async fn log_tail(&self, pod: &Pod, cause: &Cause) -> Option<LogTail> {
        let container = &failed_container(pod, cause).filter(|_| self.keep_log_lines > 0)?.name;
        let log = self.cluster.log(pod, container, Some(self.keep_log_lines)).await;
        let log = log
            .inspect_err(|error| tracing::warn!(pod = pod.metadata.name, "cannot keep a log: {error}"))
            .ok()?;
        Some(bounded(container, &log))
    }
}

pub(super) fn bounded(container: &str, log: &str) -> LogTail {
    let start = log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG_BYTES));
    LogTail { container: container.into(), text: log[start..].into() }
}
