//! Keeps the workflows of a large namespace in memory while people are listing it.
//!
//! The API server takes about a second to list thousands of workflows. A small namespace is never kept, so it is always
//! listed with the caller's own credentials. A large one is watched with the process's, and each list first asks whether
//! the caller may list it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Item;
use crate::kubernetes::kinds::WORKFLOWS;
use crate::kubernetes::watcher::{self, Selection, Watchable};
use crate::service::Cluster;

/// A namespace that nobody has listed for this long is dropped.
const KEPT_FOR: Duration = Duration::from_secs(120);
const PAGE_SIZE: u32 = 250;

#[derive(Clone)]
pub struct ListCache(Arc<Namespaces>);

struct Namespaces {
    own: Cluster,
    /// With when each was last listed. All namespaces together have the empty name.
    watched: Mutex<HashMap<String, (watch::Receiver<Contents>, Instant)>>,
}

#[derive(Default)]
struct Contents {
    is_whole: bool,
    resource_version: String,
    by_uid: HashMap<String, Arc<Item>>,
}

impl ListCache {
    pub fn new(own: Cluster) -> Self {
        Self(Arc::new(Namespaces { own, watched: Mutex::default() }))
    }

    pub(super) fn has(&self, namespace: &str) -> bool {
        self.watched().contains_key(namespace)
    }

    /// With the version of the latest change. `None` if the process itself cannot watch the namespace.
    pub(super) async fn list(&self, namespace: &str) -> Option<(Vec<Arc<Item>>, String)> {
        let mut contents = {
            let mut watched = self.watched();
            let (contents, listed_at) = watched.entry(namespace.into()).or_insert_with(|| {
                let (sender, contents) = watch::channel(Contents::default());
                tokio::spawn(self.clone().keep(namespace.into(), sender));
                (contents, Instant::now())
            });
            *listed_at = Instant::now();
            contents.clone()
        };
        let contents = contents.wait_for(|contents| contents.is_whole).await.ok()?;
        Some((contents.by_uid.values().cloned().collect(), contents.resource_version.clone()))
    }

    /// Ends at the first failure, so that no list is ever answered from a watch that has fallen behind.
    async fn keep(self, namespace: String, contents: watch::Sender<Contents>) {
        let selection = Selection::default().page_size(PAGE_SIZE);
        let mut events =
            Box::pin(watcher::events::<Value>(self.0.own.api(), WORKFLOWS, &namespace, selection));
        let expiry = || self.watched().get(&namespace).map(|(_, listed_at)| *listed_at + KEPT_FOR);
        while let Some(expiry) = expiry().filter(|expiry| *expiry > Instant::now()) {
            match tokio::time::timeout_at(expiry, events.next()).await {
                Ok(Some(Ok(event))) => contents.send_modify(|contents| contents.apply(event)),
                Ok(_) => break,
                Err(_) => {}
            }
        }
        self.watched().remove(&namespace);
    }

    fn watched(&self) -> MutexGuard<'_, HashMap<String, (watch::Receiver<Contents>, Instant)>> {
        self.0.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    fn apply(&mut self, event: Event<Value>) {
        if let Event::Apply(object) | Event::Delete(object) = &event {
            object.resource_version().clone_into(&mut self.resource_version);
        }
        match event {
            Event::Init => *self = Self::default(),
            Event::InitDone => self.is_whole = true,
            Event::InitApply(object) | Event::Apply(object) => {
                let item = Item::new(object, false);
                self.by_uid.insert(item.uid.clone(), item.into());
            }
            Event::Delete(object) => {
                _ = self.by_uid.remove(object["metadata"]["uid"].as_str().unwrap_or_default())
            }
        }
    }
}
