//! Tracks the health of the workflow and pod watches. Without them a replica is not Ready, and must not lead.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::{Stream, StreamExt};
use podreeve_engine::watch::WatchEvent;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use crate::controller::api::Api;
use crate::kubernetes::kinds::{self, Kind};
use crate::kubernetes::watcher::{self, Selection, Watchable};

const RETRY_EVERY: Duration = Duration::from_secs(2);
/// A leader whose watch has failed for this long gives up the Lease. If the whole API server is down, it will have
/// lost the Lease before then.
const HAND_OVER_AFTER: Duration = Duration::from_secs(15);

/// The failures of one watch since the API server last accepted it.
#[derive(Clone, Default)]
pub struct Outage(Arc<Sender<Option<Failures>>>);

struct Failures {
    first: Instant,
    /// The time from the first failure to the latest.
    span: Duration,
    latest: String,
}

impl Outage {
    /// A single failure is no outage, since a watch also fails whenever its resource version expires.
    pub fn has_begun(&self) -> bool {
        self.0.borrow().as_ref().is_some_and(|failures| !failures.span.is_zero())
    }

    /// Waits until the outage has lasted [`HAND_OVER_AFTER`], and returns its latest failure.
    pub async fn until_too_long(&self) -> String {
        let mut failures = self.0.subscribe();
        let found = failures.wait_for(|it| it.as_ref().is_some_and(|it| it.span >= HAND_OVER_AFTER)).await;
        found.ok().and_then(|it| Some(it.as_ref()?.latest.clone())).unwrap_or_default()
    }

    fn record_failure(&self, latest: String) {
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
                    outage.record_failure(format!("cannot watch {}: {error}", kind.plural));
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
