//! `artifactGC`: has pods delete the artifacts that are due, and then lets their workflow go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use podreeve_engine::pod::{Pod, collector};
use podreeve_engine::reconciler::{RequestError, SharedState};
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{Garbage, Workflow, has_garbage_due, names};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::api::Api;
use super::fitting;
use crate::kubernetes::kinds;
use crate::kubernetes::status_codes::is_namespace_terminating;
use crate::kubernetes::watcher::named;

/// So that deleting a thousand workflows does not start a thousand pods.
const MAX_PODS: usize = 16;
const REST_AFTER_API_FAILURE: Duration = Duration::from_secs(5);
const REST_AFTER_STORE_FAILURE: Duration = Duration::from_secs(300);

struct Collector {
    api: Api,
    shared_state: watch::Receiver<Arc<SharedState>>,
    pods: Semaphore,
}

/// Why artifacts are still there.
struct GcFailure {
    reason: String,
    outlook: GcRetry,
}

#[derive(PartialEq)]
enum GcRetry {
    /// The cluster refuses the pod just now, which is a wait and no failure.
    Denied,
    Failed,
    /// No later try can succeed.
    Hopeless,
}

/// `changes` shows the workflows that have the label.
pub async fn collect_garbage(
    api: Api,
    shared_state: watch::Receiver<Arc<SharedState>>,
    changes: impl Stream<Item = WatchEvent<PartialObjectMetadata>>,
) {
    let collector = Arc::new(Collector { api, shared_state, pods: Semaphore::new(MAX_PODS) });
    let mut changes = Box::pin(changes);
    let mut tasks = JoinSet::new();
    // By UID, the workflows that have a task, each with the news that has come since that began.
    let mut busy: HashMap<String, Option<Metadata>> = HashMap::new();
    loop {
        let shown: Vec<Metadata> = tokio::select! {
            Some(change) = changes.next() => match change {
                WatchEvent::Listed(all) => all.into_iter().map(|stub| stub.metadata).collect(),
                WatchEvent::Applied(stub) => vec![stub.metadata],
                WatchEvent::Left(_) => Vec::new(),
            },
            Some(Ok(uid)) = tasks.join_next() => busy.remove(&uid).flatten().into_iter().collect(),
        };
        for metadata in shown.into_iter().filter(has_garbage_due) {
            if let Some(news) = busy.get_mut(&metadata.uid) {
                *news = Some(metadata);
                continue;
            }
            busy.insert(metadata.uid.clone(), None);
            let span = super::events::span(&metadata.namespace, &metadata.name);
            tasks.spawn(collector.clone().see_to(metadata).instrument(span));
        }
    }
}

impl Collector {
    /// Returns the workflow's UID when nothing more of it is due.
    async fn see_to(self: Arc<Self>, subject: Metadata) -> String {
        loop {
            match self.collect_some(&subject).await {
                Ok(rest) => tokio::time::sleep(rest).await,
                Err(RequestError::NotFound) => return subject.uid,
                Err(RequestError::Conflict) => {}
                Err(failure) => {
                    tracing::warn!(%failure, "cannot collect the workflow's artifacts yet");
                    tokio::time::sleep(REST_AFTER_API_FAILURE).await;
                }
            }
        }
    }

    /// Returns how long to rest before the next batch.
    async fn collect_some(&self, subject: &Metadata) -> Result<Duration, RequestError> {
        let _turn = self.pods.acquire().await;
        let mut workflow = self.read_if_due(subject).await?;
        let mut rest = Duration::ZERO;
        match workflow.garbage() {
            None => workflow.review_garbage(),
            Some(garbage) => {
                let outcome = self.run_pod(&workflow, &garbage).await?;
                workflow = self.read_if_due(subject).await?;
                match outcome {
                    Ok(()) => {
                        tracing::info!(count = garbage.artifacts.len(), "deleted artifacts");
                        workflow.mark_deleted(&garbage);
                    }
                    Err(GcFailure { reason, outlook }) => {
                        let rule = workflow.running_spec().and_then(|spec| spec.artifact_gc.as_ref());
                        let is_forced = outlook == GcRetry::Failed
                            && rule.is_some_and(|rule| rule.force_finalizer_removal);
                        let give_up = outlook == GcRetry::Hopeless || is_forced;
                        tracing::warn!(reason, give_up, "cannot delete artifacts");
                        workflow.mark_undeletable(reason, give_up);
                        rest = match outlook {
                            _ if give_up => Duration::ZERO,
                            GcRetry::Denied => REST_AFTER_API_FAILURE,
                            _ => REST_AFTER_STORE_FAILURE,
                        };
                    }
                }
            }
        }
        let body = workflow.encode().map_err(|error| RequestError::Refused(error.to_string()))?;
        self.api.of(kinds::WORKFLOWS, &subject.namespace).replace(&subject.name, body).await?;
        Ok(rest)
    }

    /// `NotFound` also for a workflow that has nothing due, as when it has been retried or handed over.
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
        garbage: &Garbage,
    ) -> Result<Result<(), GcFailure>, RequestError> {
        let setback = |reason| GcFailure { reason, outlook: GcRetry::Failed };
        let shared_state = self.shared_state.borrow().clone();
        let pod = match collector::build(workflow, garbage, &shared_state.config, &shared_state.own_image) {
            Ok(pod) => pod,
            Err(reason) => return Ok(Err(setback(reason))),
        };
        let (namespace, name) =
            (&workflow.metadata.namespace, pod["metadata"]["name"].as_str().unwrap_or_default());
        let pods = self.api.of(kinds::PODS, namespace);
        let pod = match fitting::create_pod(&self.api, namespace, pod.clone()).await {
            Err(RequestError::AlreadyExists) => pods.get(name).await.map_err(|_| RequestError::Conflict)?,
            // The stores' Secrets go with the namespace, and a finalizer would keep it for ever.
            Err(RequestError::Refused(reason)) => {
                let outlook =
                    if is_namespace_terminating(&reason) { GcRetry::Hopeless } else { GcRetry::Failed };
                return Ok(Err(GcFailure { reason, outlook }));
            }
            Err(RequestError::Denied(_, reason)) => {
                return Ok(Err(GcFailure { reason, outlook: GcRetry::Denied }));
            }
            created => created?,
        };
        if pod["metadata"]["ownerReferences"][0]["uid"] != *workflow.metadata.uid {
            return Ok(Err(setback(format!("pod {name} exists, and is not this workflow's"))));
        }
        let outcome = self.outcome(namespace, name, &pod["metadata"]["uid"]).await;
        match pods.delete(name, &json!({"preconditions": {"uid": pod["metadata"]["uid"]}})).await {
            Ok(_) | Err(RequestError::NotFound | RequestError::Conflict) => {}
            Err(failure) => return Err(failure),
        }
        // A pod that was taken away says nothing of the store, so it is tried again soon.
        Ok(outcome.ok_or_else(|| RequestError::Busy(format!("pod {name} was deleted")))?.map_err(setback))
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
                match collector::outcome(&pod) {
                    _ if *uid != *pod.metadata.uid => return None,
                    Some(Ok(())) => return Some(Ok(())),
                    _ if pod.is_deleted() => return None,
                    Some(failed) => return Some(failed),
                    None => {}
                }
            }
        };
        let limit = collector::DEADLINE_SECONDS;
        let late = || Some(Err(format!("pod {name} had not done its work after {limit} s")));
        tokio::time::timeout(Duration::from_secs(limit), ended).await.unwrap_or_else(|_| late())
    }
}
