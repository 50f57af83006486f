//! `ttlStrategy`: deletes each finished workflow at the time in its expiry label.

use std::collections::{BTreeSet, HashMap};

use futures::{Stream, StreamExt};
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::WatchEvent;
use podreeve_model::manifest::argo_types;
use podreeve_model::status::Workflow;
use serde_json::json;

use crate::controller::api::Api;
use crate::controller::timer::sleep_until;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::Watchable;

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(5);

argo_types! {
    /// Only these fields are kept, since a cluster can have very many finished workflows.
    pub struct Expiring {
        pub metadata: Metadata,
    }

    pub struct Metadata {
        pub namespace: String,
        pub name: String,
        pub resource_version: String,
        pub deletion_timestamp: Option<Timestamp>,
        pub labels: Labels,
    }

    pub struct Labels {
        #[serde(rename = "podreeve.dev/expires-at")]
        pub expires_at: String,
    }
}

impl Watchable for Expiring {
    const METADATA_ONLY: bool = true;

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// Namespace and name.
type Key = (String, String);

#[derive(Default)]
struct Schedule {
    due: BTreeSet<(Timestamp, Key)>,
    /// Each workflow's expiry time, and the resource version that showed it as finished.
    entries: HashMap<Key, (Timestamp, String)>,
}

impl Schedule {
    fn remove(&mut self, key: &Key) -> Option<String> {
        let (time, version) = self.entries.remove(key)?;
        self.due.remove(&(time, key.clone()));
        Some(version)
    }

    fn insert(&mut self, key: Key, time: Timestamp, version: String) {
        self.due.insert((time, key.clone()));
        self.entries.insert(key, (time, version));
    }

    fn update(&mut self, Expiring { metadata }: Expiring, present: bool) {
        let time = metadata.labels.expires_at.parse().ok().and_then(|time| Timestamp::from_second(time).ok());
        let key = (metadata.namespace, metadata.name);
        self.remove(&key);
        if let Some(time) = time.filter(|_| present && metadata.deletion_timestamp.is_none()) {
            self.insert(key, time, metadata.resource_version);
        }
    }
}

/// `changes` is the watch of the finished workflows that have the expiry label.
pub async fn delete_expired(api: &Api, changes: impl Stream<Item = WatchEvent<Expiring>>) {
    let mut changes = Box::pin(changes);
    let mut schedule = Schedule::default();
    loop {
        tokio::select! {
            Some(change) = changes.next() => match change {
                WatchEvent::Listed(all) => {
                    schedule = Schedule::default();
                    all.into_iter().for_each(|workflow| schedule.update(workflow, true));
                }
                WatchEvent::Applied(workflow) => schedule.update(workflow, true),
                WatchEvent::Left(workflow) => schedule.update(workflow, false),
            },
            () = sleep_until(schedule.due.first().map(|(time, _)| *time)) => delete_first(api, &mut schedule).await,
        }
    }
}

async fn delete_first(api: &Api, schedule: &mut Schedule) {
    let Some((_, key)) = schedule.due.first().cloned() else { return };
    let version = schedule.remove(&key).unwrap_or_default();
    match expire(api, &key, &version).await {
        Ok(()) => {}
        Err(RequestError::NotFound | RequestError::Conflict) => {}
        Err(failure) => {
            tracing::warn!(namespace = key.0, name = key.1, %failure, "cannot delete an expired workflow yet");
            schedule.insert(key, Timestamp::now() + RETRY_AFTER, version);
        }
    }
}

/// If the workflow has been retried or replaced meanwhile, the precondition fails, and the watch brings the new
/// version.
async fn expire(api: &Api, (namespace, name): &Key, version: &str) -> Result<(), RequestError> {
    let workflows = api.of(kinds::WORKFLOWS, namespace);
    // Someone may have lengthened or removed its `ttlStrategy`, to keep it.
    if let Some(mut edited) =
        Workflow::decode(workflows.get(name).await?).ok().filter(Workflow::has_stale_expiry)
    {
        edited.mark_expiry();
        let body = edited.encode().map_err(|error| RequestError::Refused(error.to_string()))?;
        return workflows.replace(name, body).await.map(drop);
    }
    let options = json!({"preconditions": {"resourceVersion": version}, "propagationPolicy": "Background"});
    workflows.delete(name, &options).await?;
    tracing::info!(namespace, name, "deleted a workflow for its ttlStrategy");
    Ok(())
}

#[cfg(test)]
mod tests {
    use podreeve_model::status::names::EXPIRY_LABEL;

    use super::*;

    /// A serde attribute cannot name a constant.
    #[test]
    fn the_label_that_is_read_is_the_one_that_is_written() {
        let labels: Labels = serde_json::from_value(json!({EXPIRY_LABEL: "17"})).unwrap();
        assert_eq!(labels.expires_at, "17");
    }
}
