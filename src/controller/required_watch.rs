//! The watches of workflows and of pods, without which a replica is not Ready and must not lead.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::{Stream, StreamExt};
use podreeve_engine::watch::WatchEvent;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use super::api::Api;
use crate::kubernetes::kinds::{self, Kind};
use crate::kubernetes::watcher::{self, Selection, Watchable};

const RETRY_EVERY: Duration = Duration::from_secs(2);
/// Longer than the Lease lasts, which settles an outage of the whole API server.
const HAND_OVER_AFTER: Duration = Duration::from_secs(15);

/// The failures of one watch since the API server last accepted it.
#[derive(Clone, Default)]
pub struct Outage(Arc<Sender<Option<Failures>>>);

struct Failures {
    first: Instant,
    /// From the first to the latest.
    span: Duration,
    latest: String,
}

impl Outage {
    /// One failure is routine: a watch whose version has expired starts over in that way.
    pub fn has_begun(&self) -> bool {
        self.0.borrow().as_ref().is_some_and(|failures| !failures.span.is_zero())
    }

    /// Returns the latest failure, once the leader should hand over.
    pub async fn lasts(&self) -> String {
        let mut failures = self.0.subscribe();
        let found = failures.wait_for(|it| it.as_ref().is_some_and(|it| it.span >= HAND_OVER_AFTER)).await;
        found.ok().and_then(|it| Some(it.as_ref()?.latest.clone())).unwrap_or_default()
    }

    fn note(&self, latest: String) {
        self.0.send_modify(|failures| {
            let now = Instant::now();
            let first = failures.as_ref().map_or(now, |it| it.first);
            *failures = Some(Failures { first, span: now - first, latest });
        });
    }

    /// As [`Api::watch`], but retries at a fixed interval, and records the failures here.
    pub fn watch<T: Watchable>(
        &self,
        api: &Api,
        kind: Kind,
        namespace: &str,
        selection: Selection,
    ) -> impl Stream<Item = WatchEvent<T>> + Send + use<T> {
        let outage = self.clone();
        let client = watcher::on_accepted(api.client(), move || _ = outage.0.send_replace(None));
        let outage = self.clone();
        let events = watcher::events(&client, kind, namespace, selection).then(move |event| {
            let outage = outage.clone();
            async move {
                if let Err(error) = &event {
                    outage.note(format!("cannot watch {}: {error}", kind.plural));
                    sleep(RETRY_EVERY).await;
                }
                event
            }
        });
        api.changes(kind, events)
    }
}

/// Returns once the API server lets this replica list and watch both kinds.
pub async fn until_allowed(api: &Api, namespace: &str) {
    // Any selector will do that keeps the list short.
    const FEW: &str = "metadata.name=podreeve";
    for kind in [kinds::WORKFLOWS, kinds::PODS] {
        let probe = || async {
            api.of(kind, namespace).list(FEW).await.map_err(|error| error.to_string())?;
            watcher::probe(api.client(), kind, namespace, FEW).await.map_err(|error| error.to_string())
        };
        let _always_ok = probe
            .retry(ConstantBuilder::new().with_delay(RETRY_EVERY).without_max_times())
            .notify(|error, _| tracing::warn!(kind = kind.plural, error, "not Ready, since it cannot watch"))
            .await;
    }
}
