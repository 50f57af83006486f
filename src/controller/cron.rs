//! Reconciles each CronWorkflow when it or one of its workflows changes, and when it is next due.
//!
//! That happens seldom, so each reconcile reads the objects from the API server, and there is no cache to go stale.

use std::collections::{HashMap, HashSet};

use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_engine::cron::{
    CronAction, CronProgress, RETRY_AFTER, SCHEDULE_ANNOTATION, ScheduleAnnotation, decide,
};
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_model::status::{Reason, names};
use serde_json::{Value, json};

use super::api::Api;
use super::metrics::{ErrorCause, Metrics};
use super::timer::sleep_until;
use crate::kubernetes::kinds;

/// Ends a reconcile whose actions have no effect, as when a webhook undoes them.
const MAX_ACTIONS: usize = 50;
const MAX_CONCURRENT: usize = 16;

/// Namespace and name.
type Key = (String, String);

/// `crons` shows this controller's CronWorkflows, and `runs` their unfinished workflows.
pub async fn run(
    api: &Api,
    metrics: &Metrics,
    instance_id: &str,
    crons: impl Stream<Item = WatchEvent<PartialObjectMetadata>>,
    runs: impl Stream<Item = WatchEvent<PartialObjectMetadata>>,
) {
    let (mut crons, mut runs) = (Box::pin(crons), Box::pin(runs));
    // When to reconcile each one next. One that is being reconciled has no time, unless it has changed meanwhile.
    let mut due: HashMap<Key, Option<Timestamp>> = HashMap::new();
    let (mut running, mut busy) = (FuturesUnordered::new(), HashSet::new());
    // Those whose last reconcile failed on a request, with the reason that the `waits` metric counts.
    let mut waiting: HashMap<Key, Reason> = HashMap::new();
    let key_of =
        |PartialObjectMetadata { metadata }: PartialObjectMetadata| (metadata.namespace, metadata.name);
    loop {
        for (_, reason) in waiting.extract_if(|key, _| !due.contains_key(key)) {
            metrics.waits(reason).dec();
        }
        let idle = due.iter().filter(|(key, _)| !busy.contains(*key) && busy.len() < MAX_CONCURRENT);
        let next =
            idle.filter_map(|(key, time)| Some(((*time)?, key))).min().map(|(time, key)| (time, key.clone()));
        let now = || Some(Timestamp::now());
        tokio::select! {
            Some(change) = crons.next() => match change {
                WatchEvent::Listed(all) => due = all.into_iter().map(|cron| (key_of(cron), now())).collect(),
                WatchEvent::Applied(cron) => _ = due.insert(key_of(cron), now()),
                WatchEvent::Left(cron) => _ = due.remove(&key_of(cron)),
            },
            Some(change) = runs.next() => match change {
                WatchEvent::Listed(_) => due.values_mut().for_each(|time| *time = now()),
                WatchEvent::Applied(_) => {}
                WatchEvent::Left(PartialObjectMetadata { mut metadata }) => {
                    let key = (metadata.namespace, metadata.labels.remove(names::CRON_WORKFLOW).unwrap_or_default());
                    due.entry(key).and_modify(|time| *time = now());
                }
            },
            Some((key, wake, reason)) = running.next() => {
                busy.remove(&key);
                waiting.remove(&key).inspect(|reason| metrics.waits(*reason).dec());
                if let Some(reason) = reason {
                    metrics.waits(reason).inc();
                    waiting.insert(key.clone(), reason);
                }
                due.entry(key).and_modify(|time| *time = time.or(wake));
            }
            () = sleep_until(next.as_ref().map(|(time, _)| *time)) => if let Some((_, key)) = next {
                due.insert(key.clone(), None);
                busy.insert(key.clone());
                running.push(reconcile(api, metrics, instance_id, key));
            },
        }
    }
}

/// Returns when to reconcile again and, if a request failed, the reason for the wait.
async fn reconcile(
    api: &Api,
    metrics: &Metrics,
    instance_id: &str,
    key: Key,
) -> (Key, Option<Timestamp>, Option<Reason>) {
    match apply_actions(api, metrics, instance_id, &key).await {
        Ok(wake) => (key, wake, None),
        Err(failure) => {
            tracing::warn!(namespace = key.0, name = key.1, %failure, "cannot serve a CronWorkflow yet");
            (key, Some(Timestamp::now() + RETRY_AFTER), Some(failure.problem().reason()))
        }
    }
}

async fn apply_actions(
    api: &Api,
    metrics: &Metrics,
    instance_id: &str,
    (namespace, name): &Key,
) -> Result<Option<Timestamp>, RequestError> {
    let (crons, workflows) = (api.of(kinds::CRON_WORKFLOWS, namespace), api.of(kinds::WORKFLOWS, namespace));
    let (mut done, mut denied) = (CronProgress::default(), None);
    let is_ours = |metadata: &Value| {
        metadata["labels"][names::INSTANCE_ID].as_str().unwrap_or_default() == instance_id
            && metadata["deletionTimestamp"].is_null()
    };
    let local = TimeZone::try_system().unwrap_or(TimeZone::UTC);
    for _ in 0..MAX_ACTIONS {
        let cron = match crons.get(name).await {
            Ok(cron) if is_ours(&cron["metadata"]) => cron,
            Ok(_) | Err(RequestError::NotFound) => return Ok(None),
            Err(failure) => return Err(failure),
        };
        // A name that is too long for a label has no workflows, and `decide` says what is wrong with it.
        let runs = if name.len() > 63 {
            json!({})
        } else {
            workflows
                .list_metadata(&format!(
                    "{},{}={name}",
                    names::of_instance(instance_id),
                    names::CRON_WORKFLOW
                ))
                .await?
        };
        let result = match decide(
            &cron,
            runs["items"].as_array().map_or(&[], Vec::as_slice),
            &done,
            Timestamp::now(),
            &local,
        ) {
            CronAction::Wait(wake) => return denied.map_or(Ok(wake), Err),
            CronAction::Save(patch) => crons.merge(name, &patch).await.inspect(|_| {
                if has_spec_error(&patch) && !has_spec_error(&cron) {
                    metrics.argo.error(ErrorCause::CronWorkflowSpecError);
                }
                if done.refusal.take().is_none() && skips_for_active_run(&cron, &patch) {
                    metrics.argo.cron_policy_triggered(namespace, name, "Forbid");
                }
            }),
            CronAction::Delete(run) => {
                workflows.delete(&run, &json!({"propagationPolicy": "Background"})).await
            }
            CronAction::Terminate(run) => {
                workflows.merge(&run, &json!({"spec": {"shutdown": "Terminate"}})).await.inspect(|_| {
                    metrics.argo.cron_policy_triggered(namespace, name, "Replace");
                    done.terminated.push(run);
                })
            }
            CronAction::Create(run) => match workflows.create(&run).await {
                Err(failure @ (RequestError::Refused(_) | RequestError::AlreadyExists)) => {
                    metrics.argo.error(ErrorCause::CronWorkflowSubmissionError);
                    done.refusal =
                        Some(format!("cannot create workflow {}: {failure}", run["metadata"]["name"]));
                    continue;
                }
                Err(failure @ RequestError::Denied(..)) => {
                    metrics.argo.error(ErrorCause::CronWorkflowSubmissionError);
                    done.denial =
                        Some(format!("cannot yet create workflow {}: {failure}", run["metadata"]["name"]));
                    denied = Some(failure);
                    continue;
                }
                created => created.inspect(|run| {
                    metrics.argo.cron_triggered(namespace, name);
                    tracing::info!(
                        namespace,
                        name = run["metadata"]["name"].as_str(),
                        "started a scheduled workflow"
                    )
                }),
            },
        };
        match result {
            Ok(_) | Err(RequestError::Conflict | RequestError::NotFound) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(Some(Timestamp::now() + RETRY_AFTER))
}

fn has_spec_error(cron: &Value) -> bool {
    cron["status"]["conditions"].as_array().into_iter().flatten().any(|it| it["type"] == "SpecError")
}

/// Whether `patch` records that a run was skipped under `Forbid` while another was active.
fn skips_for_active_run(cron: &Value, patch: &Value) -> bool {
    let skipped = |object: &Value| {
        let annotation = object["metadata"]["annotations"][SCHEDULE_ANNOTATION].as_str()?;
        serde_json::from_str::<ScheduleAnnotation>(annotation).ok()?.skipped
    };
    cron["spec"]["concurrencyPolicy"] == "Forbid"
        && !patch["status"]["active"][0].is_null()
        && skipped(patch) > skipped(cron)
}
