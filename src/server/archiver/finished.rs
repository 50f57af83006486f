//! Archives each workflow that the controller has labelled as pending, and then says so in that label.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use podreeve_engine::diagnosis::outline::Outline;
use podreeve_engine::diagnosis::{self, Facts};
use podreeve_engine::pod::Pod;
use podreeve_engine::timeline::AttemptRecord;
use podreeve_engine::watch::PartialObjectMetadata;
use podreeve_model::status::{Cause, Workflow, awaits_archiving, has_pod, names};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::items::has_log_to_keep;
use super::pods::MAX_LOGS;
use super::{Archiver, Error};
use crate::archive::ArchivedAttempt;
use crate::kubernetes::kinds::WORKFLOWS;
use crate::service;

const MAX_CONCURRENT: usize = 8;
/// A database that has stopped answering must not keep every turn for ever.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// A failure keeps its turn for this long, which bounds the requests that a full database causes.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// Namespace and name. Nothing else of a waiting workflow is held.
type Key = (String, String);

impl Archiver<'_> {
    pub(super) async fn archive_finished(&self) {
        let pending = format!("{}={}", names::ARCHIVING_STATUS, names::ARCHIVING_PENDING);
        let mut changed = Box::pin(self.changed::<PartialObjectMetadata>(WORKFLOWS, &pending));
        let (mut queue, mut queued) = (VecDeque::<Key>::new(), HashSet::new());
        let mut backoffs = HashMap::<Key, Duration>::new();
        let (mut running, mut backing_off) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            while running.len() < MAX_CONCURRENT
                && let Some(key) = queue.pop_front()
            {
                queued.remove(&key);
                running.push(self.attempt(key));
            }
            let due = tokio::select! {
                Some(PartialObjectMetadata { metadata }) = changed.next() => (metadata.namespace, metadata.name),
                Some(key) = backing_off.next() => key,
                Some((key, has_failed)) = running.next() => {
                    let backoff = backoffs.remove(&key).map_or(FIRST_BACKOFF, |last| (last * 2).min(MAX_BACKOFF));
                    if has_failed {
                        backoffs.insert(key.clone(), backoff);
                        backing_off.push(async move {
                            sleep(backoff).await;
                            key
                        });
                    }
                    continue;
                }
            };
            if queued.insert(due.clone()) {
                queue.push_back(due);
            }
        }
    }

    /// Returns whether it failed.
    async fn attempt(&self, key: Key) -> (Key, bool) {
        let problem = match timeout(TIME_LIMIT, self.archive_one(&key)).await {
            Ok(Ok(())) => return (key, false),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the database or the cluster did not answer in time".into(),
        };
        tracing::warn!(namespace = key.0, name = key.1, "cannot archive a workflow yet: {problem}");
        sleep(FIRST_BACKOFF).await;
        drop(self.connect(false).await);
        (key, true)
    }

    async fn archive_one(&self, (namespace, name): &Key) -> Result<(), Error> {
        let cluster = self.cluster.within(namespace);
        let Some(object) = cluster.find(WORKFLOWS, name).await? else { return Ok(()) };
        let is_large = object["status"]["compressedNodes"].is_string();
        let _turn = if is_large { Some(self.large.lock().await) } else { None };
        let workflow = service::salvage(object)?;
        if !awaits_archiving(&workflow.metadata.labels) {
            return Ok(());
        }
        let pods = match workflow.status.nodes.values().any(has_pod) {
            true => cluster.pods(&workflow).await?,
            false => Vec::new(),
        };
        let attempts = self.attempts(&workflow, &pods).await?;
        let facts = Facts { now: Timestamp::now(), ..Facts::default() };
        let reason = diagnosis::reason(&workflow, &pods, &facts).unwrap_or_default();
        self.archive.put(&workflow, &reason, &attempts).await?;

        // If it has changed since it was read, as by a retry, the watch brings it back for as long as it is pending.
        let labels = json!({names::ARCHIVING_STATUS: names::ARCHIVED});
        let patch =
            json!({"metadata": {"resourceVersion": workflow.metadata.resource_version, "labels": labels}});
        match cluster.merge_metadata(WORKFLOWS, name, &patch).await {
            Ok(()) | Err(service::Error::Conflict(_) | service::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// One for each node that has had a pod. Those whose pods have gone keep what was recorded of them earlier.
    async fn attempts(&self, workflow: &Workflow, pods: &[Pod]) -> Result<Vec<ArchivedAttempt>, Error> {
        let outline = Outline::new(workflow, pods);
        let nodes: Vec<_> = outline.in_order().into_iter().filter(|node| has_pod(node)).collect();
        let mut earlier = match nodes.iter().all(|node| outline.pod(node).is_some()) {
            true => HashMap::new(),
            false => self.archive.attempts(&workflow.metadata.uid).await?,
        };
        let facts = self.facts_of(pods).await;
        let podless: Vec<_> = nodes.iter().copied().filter(|node| outline.pod(node).is_none()).collect();
        let mut items = self.find_items(workflow, pods, &podless).await;
        let mut of_items = items.as_ref().map(|items| items.records(&facts)).unwrap_or_default();
        let (mut attempts, mut logs) = (Vec::new(), 0);
        for node in nodes {
            let (pod, cause, item) = (outline.pod(node), node.own_cause(), of_items.remove(&node.id));
            let mut log = None;
            if has_log_to_keep(node) && logs < MAX_LOGS {
                if let Some((pod, cause)) = pod.zip(cause) {
                    (log, logs) = (self.log_tail(pod, cause).await, logs + 1);
                } else if let Some(items) = items.as_mut().filter(|_| item.is_some()) {
                    (log, logs) = (self.item_tail(items, node), logs + 1);
                }
            }
            let record = pod.map(|pod| AttemptRecord::of(pod, &facts)).or(item.map(|item| item.record));
            let record = record.or_else(|| earlier.remove(&node.id).filter(|record| record.is_of(node)));
            let (cause, record) = (cause.map_or("", Cause::label), record.unwrap_or_default());
            attempts.push(ArchivedAttempt { node: node.id.clone(), cause, record, log });
        }
        Ok(attempts)
    }
}
