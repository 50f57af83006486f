//! `artifactGC`: runs pods that delete the artifacts that are due, and then removes the workflow's finalizer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use podreeve_engine::pod::{Pod, WATCH_LABEL, artifact_gc};
use podreeve_engine::reconciler::{RequestError, SharedState};
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{ArtifactGcBatch, Workflow, has_garbage_due, names};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::controller::api::Api;
use crate::controller::events;
use crate::controller::pod_creation::create_pod;
use crate::kubernetes::errors::status_codes::is_namespace_terminating;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::named;

/// So that deleting a thousand workflows does not start a thousand pods.
const MAX_PODS: usize = 16;
const BACKOFF_AFTER_API_FAILURE: Duration = Duration::from_secs(5);
const POD_POLL_INTERVAL: Duration = Duration::from_secs(2);
const BACKOFF_AFTER_STORE_FAILURE: Duration = Duration::from_secs(300);

struct ArtifactCollector {
    api: Api,
    shared_state: watch::Receiver<Arc<SharedState>>,
    pods: Semaphore,
}

/// Why a pod has not deleted the artifacts.
struct GcFailure {
    reason: String,
    retry: GcRetry,
}

#[derive(PartialEq)]
enum GcRetry {
    /// The cluster does not admit the pod for now. That is a wait, so `forceFinalizerRemoval` does not apply.
    Denied,
    Failed,
    /// No later try can succeed.
    Never,
}

/// `changes` is the watch of the workflows that have the garbage label.
pub async fn collect_garbage(
    api: Api,
    shared_state: watch::Receiver<Arc<SharedState>>,
    changes: impl Stream<Item = WatchEvent<PartialObjectMetadata>>,
) {
    let collector = Arc::new(ArtifactCollector { api, shared_state, pods: Semaphore::new(MAX_PODS) });
    let mut changes = Box::pin(changes);
    let mut tasks = JoinSet::new();
    // The workflows that have a task, by UID, each with its latest version if it has changed since the task began.
    let mut busy: HashMap<String, Option<Metadata>> = HashMap::new();
    loop {
        let shown: Vec<Metadata> = tokio::select! {
            Some(change) = changes.next() => match change {
                WatchEvent::Listed(all) => all.into_iter().map(|object| object.metadata).collect(),
                WatchEvent::Applied(object) => vec![object.metadata],
                WatchEvent::Left(_) => Vec::new(),
            },
            Some(Ok(uid)) = tasks.join_next() => busy.remove(&uid).flatten().into_iter().collect(),
        };
        for metadata in shown.into_iter().filter(has_garbage_due) {
            if let Some(latest) = busy.get_mut(&metadata.uid) {
                *latest = Some(metadata);
                continue;
            }
            busy.insert(metadata.uid.clone(), None);
            let span = events::span(&metadata.namespace, &metadata.name);
            tasks.spawn(collector.clone().collect_all(metadata).instrument(span));
        }
    }
}

impl ArtifactCollector {
    /// Returns the workflow's UID once none of its artifacts is due.
    async fn collect_all(self: Arc<Self>, subject: Metadata) -> String {
        loop {
            match self.collect_batch(&subject).await {
                Ok(delay) => tokio::time::sleep(delay).await,
                Err(RequestError::NotFound) => return subject.uid,
                Err(RequestError::Conflict) => {}
                Err(failure) => {
                    tracing::warn!(%failure, "cannot collect the workflow's artifacts yet");
                    tokio::time::sleep(BACKOFF_AFTER_API_FAILURE).await;
                }
            }
        }
    }

    /// Returns how long to wait before the next batch.
    async fn collect_batch(&self, subject: &Metadata) -> Result<Duration, RequestError> {
        let _permit = self.pods.acquire().await;
        let mut workflow = self.read_if_due(subject).await?;
        let mut delay = Duration::ZERO;
        match workflow.garbage() {
            None => workflow.review_garbage(),
            Some(garbage) if garbage.has_checkpoints() && self.has_pods(subject).await? => {
                return Ok(POD_POLL_INTERVAL);
            }
            Some(garbage) => {
                let outcome = self.run_pod(&workflow, &garbage).await?;
                workflow = self.read_if_due(subject).await?;
                match outcome {
                    Ok(()) => {
                        tracing::info!(count = garbage.artifacts.len(), "deleted artifacts");
                        workflow.mark_deleted(&garbage);
                    }
                    Err(GcFailure { reason, retry }) => {
                        let rule = workflow.running_spec().and_then(|spec| spec.artifact_gc.as_ref());
                        let is_forced =
                            retry == GcRetry::Failed && rule.is_some_and(|rule| rule.force_finalizer_removal);
                        let give_up = retry == GcRetry::Never || is_forced;
                        tracing::warn!(reason, give_up, "cannot delete artifacts");
                        workflow.mark_undeletable(reason, give_up);
                        delay = match retry {
                            _ if give_up => Duration::ZERO,
                            GcRetry::Denied => BACKOFF_AFTER_API_FAILURE,
                            _ => BACKOFF_AFTER_STORE_FAILURE,
                        };
                    }
                }
            }
        }
        let body = workflow.encode().map_err(|error| RequestError::Refused(error.to_string()))?;
        self.api.of(kinds::WORKFLOWS, &subject.namespace).replace(&subject.name, body).await?;
        Ok(delay)
    }

    /// Whether the workflow has a pod that its reconciler has yet to see the end of.
    async fn has_pods(&self, subject: &Metadata) -> Result<bool, RequestError> {
        let pods = self.api.of(kinds::PODS, &subject.namespace);
        let pods = pods.list_metadata(&format!("{WATCH_LABEL}={}", subject.uid)).await?;
        Ok(podreeve_model::json::items(&pods["items"]).next().is_some())
    }

    /// Also fails with `NotFound` if nothing is due, as when the workflow has been retried or has another instance
    /// id.
    async fn read_if_due(&self, subject: &Metadata) -> Result<Workflow, RequestError> {
        let object = self.api.of(kinds::WORKFLOWS, &subject.namespace).get(&subject.name).await?;
        let workflow = Workflow::decode(object).map_err(|error| RequestError::Refused(error.to_string()))?;
        let metadata = &workflow.metadata;
        let instance = |metadata: &Metadata| metadata.labels.get(names::INSTANCE_ID).cloned();
        let due = metadata.uid == subject.uid
            && instance(metadata) == instance(subject)
            && has_garbage_due(metadata);
        due.then_some(workflow).ok_or(RequestError::NotFound)
    }

    /// The pod is deleted before its result is stored. Deleting artifacts twice does no harm.
    async fn run_pod(
        &self,
        workflow: &Workflow,
        garbage: &ArtifactGcBatch,
    ) -> Result<Result<(), GcFailure>, RequestError> {
        let failed = |reason| GcFailure { reason, retry: GcRetry::Failed };
        let shared_state = self.shared_state.borrow().clone();
        let pod = match artifact_gc::build(workflow, garbage, &shared_state.config, &shared_state.own_image) {
            Ok(pod) => pod,
            Err(reason) => return Ok(Err(failed(reason))),
        };
        let (namespace, name) =
            (&workflow.metadata.namespace, pod["metadata"]["name"].as_str().unwrap_or_default());
        let pods = self.api.of(kinds::PODS, namespace);
        let pod = match create_pod(&self.api, namespace, pod.clone()).await {
            Err(RequestError::AlreadyExists) => pods.get(name).await.map_err(|_| RequestError::Conflict)?,
            // The store's Secrets are deleted with the namespace, which the workflow's finalizer would block for
            // ever.
            Err(RequestError::Refused(reason)) => {
                let retry = if is_namespace_terminating(&reason) { GcRetry::Never } else { GcRetry::Failed };
                return Ok(Err(GcFailure { reason, retry }));
            }
            Err(RequestError::Denied(_, reason)) => {
                return Ok(Err(GcFailure { reason, retry: GcRetry::Denied }));
            }
            created => created?,
        };
        if pod["metadata"]["ownerReferences"][0]["uid"] != *workflow.metadata.uid {
            return Ok(Err(failed(format!("pod {name} exists, and is not this workflow's"))));
        }
        let outcome = self.outcome(namespace, name, &pod["metadata"]["uid"]).await;
        match pods.delete(name, &json!({"preconditions": {"uid": pod["metadata"]["uid"]}})).await {
            Ok(_) | Err(RequestError::NotFound | RequestError::Conflict) => {}
            Err(failure) => return Err(failure),
        }
        // A pod that someone deleted does not show that the store has failed, so the backoff is the short one.
        Ok(outcome.ok_or_else(|| RequestError::Busy(format!("pod {name} was deleted")))?.map_err(failed))
    }

    /// `None` if the pod is deleted before its work is done.
    async fn outcome(&self, namespace: &str, name: &str, uid: &Value) -> Option<Result<(), String>> {
        let mut changes = Box::pin(self.api.watch::<Pod>(kinds::PODS, namespace, named(name)));
        let ended = async {
            loop {
                let pod = match changes.next().await? {
                    WatchEvent::Listed(mut all) => all.pop()?,
                    WatchEvent::Applied(pod) => pod,
                    WatchEvent::Left(_) => return None,
                };
                match artifact_gc::outcome(&pod) {
                    _ if *uid != *pod.metadata.uid => return None,
                    Some(Ok(())) => return Some(Ok(())),
                    _ if pod.is_deleted() => return None,
                    Some(failed) => return Some(failed),
                    None => {}
                }
            }
        };
        let limit = artifact_gc::DEADLINE_SECONDS;
        let late = || Some(Err(format!("pod {name} had not done its work after {limit} s")));
        tokio::time::timeout(Duration::from_secs(limit), ended).await.unwrap_or_else(|_| late())
    }
}
