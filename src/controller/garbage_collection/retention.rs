//! `retentionPolicy`: keeps only the newest finished workflows of each phase in the cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use podreeve_engine::reconciler::{RequestError, SharedState};
use podreeve_engine::watch::WatchEvent;
use podreeve_model::argo_types;
use podreeve_model::config::RetentionPolicy;
use podreeve_model::status::{Phase, names};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::controller::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::Watchable;

/// Finding the excess passes over all finished workflows, so a burst of changes is taken together.
const DELAY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);

argo_types! {
    /// Only these fields are kept, since a cluster can have very many finished workflows.
    pub struct Finished {
        pub metadata: Metadata,
    }

    pub struct Metadata {
        pub namespace: String,
        pub name: String,
        pub uid: String,
        pub resource_version: String,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub labels: Labels,
    }

    pub struct Labels {
        #[serde(rename = "workflows.argoproj.io/phase")]
        pub phase: Phase,
        #[serde(rename = "workflows.argoproj.io/workflow-archiving-status")]
        pub archiving_status: String,
    }
}

impl Watchable for Finished {
    const METADATA_ONLY: bool = true;

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// `watch` opens a watch of the finished workflows. There is none while there is no policy.
pub async fn enforce<S: Stream<Item = WatchEvent<Finished>>>(
    api: &Api,
    mut shared_state: watch::Receiver<Arc<SharedState>>,
    watch: impl Fn() -> S,
) {
    loop {
        let policy = shared_state.borrow().config.retention_policy.clone();
        let work = async {
            match &policy {
                Some(policy) => delete_excess(api, policy, watch()).await,
                None => std::future::pending().await,
            }
        };
        let changed =
            async { shared_state.wait_for(|it| it.config.retention_policy != policy).await.is_ok() };
        tokio::select! {
            () = work => return,
            is_open = changed => if !is_open { return },
        }
    }
}

async fn delete_excess(
    api: &Api,
    policy: &RetentionPolicy,
    changes: impl Stream<Item = WatchEvent<Finished>>,
) {
    let (mut changes, mut all, mut due) = (Box::pin(changes), HashMap::new(), None);
    let entry = |Finished { metadata }| (metadata.uid.clone(), metadata);
    loop {
        tokio::select! {
            Some(change) = changes.next() => {
                match change {
                    WatchEvent::Listed(listed) => all = listed.into_iter().map(entry).collect(),
                    WatchEvent::Applied(workflow) => all.extend([entry(workflow)]),
                    WatchEvent::Left(workflow) => drop(all.remove(&workflow.metadata.uid)),
                }
                due.get_or_insert(Instant::now() + DELAY);
            }
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                due = None;
                for workflow in excess(policy, all.values()) {
                    if let Err(failure) = delete(api, workflow).await {
                        tracing::warn!(name = workflow.name, %failure, "cannot delete a workflow for retentionPolicy yet");
                        due = Some(Instant::now() + RETRY_AFTER);
                    }
                }
            }
        }
    }
}

/// One that is still to be archived keeps its place in the order, so no newer one is deleted instead of it.
fn excess<'a>(policy: &RetentionPolicy, all: impl Iterator<Item = &'a Metadata>) -> Vec<&'a Metadata> {
    let mut all: Vec<_> = all.filter(|it| it.deletion_timestamp.is_none()).collect();
    all.sort_by_key(|it| std::cmp::Reverse((it.creation_timestamp, &it.name)));
    let limits = [
        (Phase::Succeeded, policy.completed),
        (Phase::Failed, policy.failed),
        (Phase::Error, policy.errored),
    ];
    let past = limits
        .into_iter()
        .flat_map(|(phase, limit)| all.iter().filter(move |it| it.labels.phase == phase).skip(limit));
    past.filter(|it| it.labels.archiving_status != names::ARCHIVING_PENDING).copied().collect()
}

/// If the workflow has been retried meanwhile, the precondition fails, and the watch brings the new version.
async fn delete(
    api: &Api,
    Metadata { namespace, name, resource_version, .. }: &Metadata,
) -> Result<(), RequestError> {
    let options =
        json!({"preconditions": {"resourceVersion": resource_version}, "propagationPolicy": "Background"});
    match api.of(kinds::WORKFLOWS, namespace).delete(name, &options).await {
        Ok(_) => tracing::info!(namespace, name, "deleted a workflow for retentionPolicy"),
        Err(RequestError::NotFound | RequestError::Conflict) => {}
        Err(failure) => return Err(failure),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_of_each_phase_go_unless_they_are_still_to_be_archived() {
        let finished = |(name, phase, archiving_status): (&str, _, &str)| Metadata {
            name: name.into(),
            creation_timestamp: Timestamp::from_second(name.parse().unwrap()).ok(),
            labels: Labels { phase, archiving_status: archiving_status.into() },
            ..Metadata::default()
        };
        let all = [
            ("1", Phase::Succeeded, "Pending"),
            ("2", Phase::Succeeded, "Archived"),
            ("3", Phase::Failed, ""),
            ("4", Phase::Succeeded, "Pending"),
            ("5", Phase::Error, ""),
        ];
        let (all, policy) = (all.map(finished), RetentionPolicy { completed: 1, failed: 1, errored: 0 });
        assert_eq!(excess(&policy, all.iter()).iter().map(|it| &it.name).collect::<Vec<_>>(), ["2", "5"]);
    }
}
