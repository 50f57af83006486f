//! Writes to the ConfigMaps of `memoize`: new entries, which steps wait for, and the times of hits, which they do not.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use podreeve_engine::memoization;
use podreeve_engine::reconciler::RequestError;
use podreeve_model::status::{NodeId, Workflow, names};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::controller::api::{Api, Objects};
use crate::kubernetes::kinds;

/// How often a write starts over at once, because another writer came between its read and its patch.
const MAX_RACES: usize = 5;
/// Hits that find the queue full are not recorded. At worst, their entries are dropped sooner than they should be.
const QUEUE_SIZE: usize = 10_000;
/// Keeps one namespace's slow webhook from delaying the hits of the others for long.
const HITS_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONCURRENT: usize = 8;

/// Adds the `data` of `wanted` to the cache, which it creates if it is missing.
pub async fn store(config_maps: &Objects<'_>, name: &str, wanted: &Value) -> Result<Value, RequestError> {
    let entries = wanted["data"].as_object().cloned().unwrap_or_default();
    let mut refused = None;
    for _ in 0..MAX_RACES {
        let cache = match read(config_maps, name).await {
            Err(RequestError::NotFound) => match config_maps.create(wanted).await {
                Err(RequestError::AlreadyExists) => continue,
                created => return created,
            },
            cache => cache?,
        };
        // A refusal is final only if the cache has not changed since. Otherwise another writer may have taken the room.
        let version = cache["metadata"]["resourceVersion"].clone();
        if let Some((_, refusal)) = refused.take_if(|(refused_at, _)| *refused_at == version) {
            return Err(refusal);
        }
        let patch =
            memoization::store(&cache, &entries).map_err(|error| RequestError::Refused(error.to_string()))?;
        match config_maps.merge(name, &patch).await {
            Err(RequestError::Conflict | RequestError::NotFound) => {}
            Err(refusal @ RequestError::Refused(_)) => refused = Some((version, refusal)),
            result => return result,
        }
    }
    Err(RequestError::Conflict)
}

/// The workflow's author chooses the name, so a ConfigMap is taken for a cache only if its label allows that.
async fn read(config_maps: &Objects<'_>, name: &str) -> Result<Value, RequestError> {
    let found = config_maps.get(name).await?;
    match found["metadata"]["labels"][names::CONFIG_MAP_TYPE] == "Cache" {
        true => Ok(found),
        false => Err(RequestError::Refused(format!("it needs the label {}: Cache", names::CONFIG_MAP_TYPE))),
    }
}

struct Hit {
    namespace: String,
    cache: String,
    key: String,
    time: Timestamp,
}

/// A handle on the task that records the hits of all workflows, with one write for all that wait for the same cache.
#[derive(Clone)]
pub struct HitQueue(mpsc::Sender<Hit>);

impl HitQueue {
    /// Starts that task, which ends with the last `HitQueue`.
    pub fn open(api: &Api) -> Self {
        let (queue, hits) = mpsc::channel(QUEUE_SIZE);
        tokio::spawn(write_hits(api.new_sender(), hits));
        Self(queue)
    }
}

async fn write_hits(api: Api, mut queue: mpsc::Receiver<Hit>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, QUEUE_SIZE).await > 0 {
        let mut caches: BTreeMap<_, BTreeMap<_, Timestamp>> = BTreeMap::new();
        for Hit { namespace, cache, key, time } in batch.drain(..) {
            let latest = caches.entry((namespace, cache)).or_default().entry(key).or_insert(time);
            *latest = time.max(*latest);
        }
        let api = &api;
        let writes = futures::stream::iter(caches).for_each_concurrent(
            MAX_CONCURRENT,
            |((namespace, name), hits)| async move {
                let config_maps = api.of(kinds::CONFIG_MAPS, &namespace);
                let result =
                    tokio::time::timeout(HITS_TIMEOUT, record_hits(&config_maps, &name, &hits)).await;
                if result != Ok(Ok(())) {
                    tracing::debug!(namespace, name, ?result, "the hits of a cache were not recorded");
                }
            },
        );
        writes.await;
    }
}

async fn record_hits(
    config_maps: &Objects<'_>,
    name: &str,
    hits: &BTreeMap<String, Timestamp>,
) -> Result<(), RequestError> {
    for _ in 0..MAX_RACES {
        let Some(patch) = memoization::record_hits(&read(config_maps, name).await?, hits) else {
            return Ok(());
        };
        match config_maps.merge(name, &patch).await {
            Err(RequestError::Conflict) => {}
            result => return result.map(drop),
        }
    }
    Err(RequestError::Conflict)
}

/// Finds one workflow's hits in its stored status, and queues each once.
pub struct HitRecorder {
    queue: HitQueue,
    version: String,
    queued: HashSet<NodeId>,
}

impl HitRecorder {
    pub fn new(queue: HitQueue) -> Self {
        Self { queue, version: String::new(), queued: HashSet::new() }
    }

    /// An unchanged resource version costs nothing.
    pub fn record(&mut self, workflow: &Workflow) {
        if self.version == workflow.metadata.resource_version {
            return;
        }
        self.version.clone_from(&workflow.metadata.resource_version);
        for node in workflow.status.nodes.values() {
            if let (Some(memo), Some(time)) = (&node.memoization_status, node.finished_at)
                && memo.hit
                && self.queued.insert(node.id.clone())
            {
                let (namespace, cache) = (workflow.metadata.namespace.clone(), memo.cache_name.clone());
                let _ = self.queue.0.try_send(Hit { namespace, cache, key: memo.key.clone(), time });
            }
        }
    }
}
