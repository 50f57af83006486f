//! Reads a workflow for a view that stays open, and tells when to read it again.
//!
//! A large workflow takes tens of megabytes when decoded. So a view keeps only its version, and all who ask for the
//! same version at about the same time share one copy. Each has first been given that version by the API server, with
//! their own credentials, which shows that they may read it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::Event;
use podreeve_engine::folding::Folded;
use podreeve_engine::watch::PartialObjectMetadata;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::Workflow;
use tokio::time::sleep;

use super::{Cluster, Error, Source};
use crate::kubernetes::kinds::WORKFLOWS;
use crate::kubernetes::watcher;

/// Long enough for every view to hear of a change, and for a page to open its stream.
const KEPT_FOR: Duration = Duration::from_secs(2);
const LOCAL_POLL_INTERVAL: Duration = Duration::from_millis(400);
/// For as long as the watch fails, as it does for a user who may only get workflows.
const CLUSTER_POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct Snapshot {
    pub workflow: Workflow,
    pub folded: Folded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    uid: String,
    resource_version: String,
}

/// The copies that are shared just now, by their workflow's UID.
#[derive(Clone, Default)]
pub struct Snapshots(Arc<Mutex<HashMap<String, Weak<Slot>>>>);

/// A copy, with the time at which reading it began. It is locked while it is read.
type Slot = tokio::sync::Mutex<Option<(Instant, Arc<Snapshot>)>>;

impl Snapshots {
    /// The workflow of this name and, unless that is empty, this UID. If the cluster does not have it, the archive
    /// answers. `known` is the latest that [`changes`] has given for the same `source`.
    pub async fn get(
        &self,
        source: &Source,
        name: &str,
        uid: &str,
        known: Option<Version>,
    ) -> Result<Arc<Snapshot>, Error> {
        let Some(cluster) = source.cluster() else { return Ok(Snapshot::of(source.workflow(name).await?)) };
        let missing = match self.live(cluster, name, uid, known).await {
            Err(missing @ Error::NotFound { .. }) => missing,
            live => return live,
        };
        let archived = match cluster.archive() {
            Some(archive) if uid.is_empty() => archive.by_name(name).await,
            Some(archive) => archive.by_uid(uid).await,
            None => return Err(missing),
        };
        match archived {
            Ok(found) if found.name() == name && found.metadata.namespace == cluster.namespace() => {
                Ok(Snapshot::of(found))
            }
            Ok(_) | Err(Error::NotFound { .. }) => Err(missing),
            Err(error) => Err(error),
        }
    }

    async fn live(
        &self,
        cluster: &Cluster,
        name: &str,
        uid: &str,
        known: Option<Version>,
    ) -> Result<Arc<Snapshot>, Error> {
        let missing =
            || Error::NotFound { kind: "workflow", name: name.into(), namespace: cluster.namespace().into() };
        let version = match known {
            Some(version) => version,
            None => Version::of(&cluster.get_metadata(WORKFLOWS, name).await?),
        };
        if !uid.is_empty() && uid != version.uid {
            return Err(missing());
        }
        let (asked, slot) = (Instant::now(), self.slot(&version.uid));
        let mut copy = slot.lock().await;
        if let Some((read, snapshot)) = &*copy
            && (*read > asked || Version::of(&snapshot.workflow.metadata) == version)
        {
            return Ok(snapshot.clone());
        }
        *copy = None;
        let read = Instant::now();
        let workflow = cluster.salvaged_workflow(name).await?;
        if workflow.metadata.uid != version.uid {
            return Err(missing());
        }
        let (snapshot, kept) = (Snapshot::of(workflow), slot.clone());
        *copy = Some((read, snapshot.clone()));
        tokio::spawn(async move {
            sleep(KEPT_FOR).await;
            drop(kept);
        });
        Ok(snapshot)
    }

    fn slot(&self, uid: &str) -> Arc<Slot> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slots.get(uid).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::default();
            slots.retain(|_, slot| slot.strong_count() > 0);
            slots.insert(uid.into(), Arc::downgrade(&slot));
            slot
        })
    }
}

impl Snapshot {
    fn of(workflow: Workflow) -> Arc<Self> {
        Arc::new(Self { folded: Folded::of(&workflow.status.nodes), workflow })
    }
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self { uid: metadata.uid.clone(), resource_version: metadata.resource_version.clone() }
    }
}

/// Has an item whenever the workflow of this name may have changed: its version, if that is known. It never ends.
pub fn changes(source: &Source, name: &str) -> BoxStream<'static, Option<Version>> {
    let Some(cluster) = source.cluster() else {
        return stream::repeat(()).then(|()| sleep(LOCAL_POLL_INTERVAL)).map(|()| None).boxed();
    };
    let events = watcher::events::<PartialObjectMetadata>(
        cluster.api(),
        WORKFLOWS,
        cluster.namespace(),
        watcher::named(name),
    );
    let change = |event| async move {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => None,
            Ok(Event::Apply(PartialObjectMetadata { metadata })) => Some(Some(Version::of(&metadata))),
            Ok(Event::InitDone | Event::Delete(_)) => Some(None),
            Err(_) => {
                sleep(CLUSTER_POLL_INTERVAL).await;
                Some(None)
            }
        }
    };
    events.filter_map(change).boxed()
}
