//! Writes finished workflows to the archive, and deletes those whose `archiveTTL` has passed.
//!
//! The label on a workflow is the only record of what is left to do, and every write can be repeated. So a server may
//! be killed at any time, and several may run at once.

mod finished;
mod items;
mod pods;

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::Event;
use podreeve_model::config::Config;
use podreeve_model::status::names;
use tokio::sync::{Mutex, watch};

use super::{Error, Settings};
use crate::archive::Archive;
use crate::kubernetes::kinds::Kind;
use crate::kubernetes::watcher::{self, Selection, Watchable};
use crate::service::Cluster;

const RECONNECT_AFTER: Duration = Duration::from_secs(2);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);

struct Archiver<'a> {
    cluster: &'a Cluster,
    archive: &'a Archive,
    config: &'a Config,
    keep_log_lines: usize,
    /// Held while a workflow with very many nodes is in memory.
    large: Mutex<()>,
}

/// Returns only if the first database turns us away. One that is down is waited for.
pub async fn run(
    cluster: &Cluster,
    keep_log_lines: usize,
    mut settings: watch::Receiver<Arc<Settings>>,
) -> Result<(), Error> {
    let mut is_first = true;
    loop {
        let current = settings.borrow_and_update().clone();
        let work = async {
            let Some(archive) = &current.archive else {
                if current.config.persistence.archive {
                    tracing::error!("`persistence.archive` is on, but no database is named; pass --database");
                }
                return std::future::pending().await;
            };
            let config = &current.config;
            let archiver = Archiver { cluster, archive, config, keep_log_lines, large: Mutex::default() };
            archiver.connect(is_first).await?;
            tracing::info!("archiving finished workflows");
            tokio::join!(archiver.archive_finished(), archiver.record_pods(), archiver.delete_expired());
            Ok(())
        };
        tokio::select! {
            stopped = work => return stopped,
            _ = settings.changed() => is_first = false,
        }
    }
}

impl Archiver<'_> {
    /// Waits until the archive can be written.
    async fn connect(&self, gives_up: bool) -> Result<(), Error> {
        loop {
            match self.archive.prepare().await {
                Ok(_) => return Ok(()),
                Err(error) if gives_up && !error.is_transient() => {
                    return Err(error.into());
                }
                Err(error) => tracing::warn!("{error}; trying again"),
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    /// Each object of this controller that has the labels, whenever it is listed or changed.
    fn changed<T: Watchable>(&self, kind: Kind, labels: &str) -> impl Stream<Item = T> + use<T> {
        let labels =
            format!("{},{}=true,{labels}", names::of_instance(&self.config.instance_id), names::COMPLETED);
        let selection = Selection::default().labels(&labels);
        let events = watcher::events(self.cluster.api(), kind, &self.config.namespace, selection);
        events.default_backoff().filter_map(move |event| {
            std::future::ready(match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => Some(object),
                Ok(Event::Delete(_) | Event::Init | Event::InitDone) => None,
                Err(error) => {
                    tracing::warn!(kind = kind.plural, %error, "a watch has failed, and will start again");
                    None
                }
            })
        })
    }

    async fn delete_expired(&self) {
        let persistence = &self.config.persistence;
        let ttl = persistence.ttl().ok().flatten().filter(|_| persistence.archive);
        loop {
            let now = Timestamp::now();
            let deleted = async {
                self.archive.delete_orphans(now).await?;
                let Some(before) = ttl.and_then(|ttl| now.checked_sub(ttl).ok()) else { return Ok(0) };
                self.archive.delete_finished_before(before).await
            };
            match deleted.await {
                Ok(0) => {}
                Ok(count) => {
                    tracing::info!(count, "deleted the archived workflows whose archiveTTL has passed")
                }
                Err(error) => tracing::warn!("cannot apply archiveTTL yet: {error}"),
            }
            tokio::time::sleep(ttl.map_or(EXPIRY_INTERVAL, |ttl| ttl.unsigned_abs().min(EXPIRY_INTERVAL)))
                .await;
        }
    }
}
