//! The watches of workflows and of pods, without which a replica is not Ready and must not lead.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::WatchParams;
use kube::runtime::watcher;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use super::api::{
    Api, Kind, {self},
};
use super::connections::{WATCH_SECONDS, is_watch};
use super::watch::{Watchable, changes, objects};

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

    /// As [`watch`](super::watch::watch), with its failures noted here.
    pub fn watch<T: Watchable>(
        &self,
        api: &Api,
        kind: Kind,
        namespace: &str,
        config: watcher::Config,
    ) -> impl Stream<Item = WatchEvent<T>> + Send + use<T> {
        // kube's watcher does not say when a watch has started again, but the answer to its request does.
        let (client, outage) = (api.client().clone(), self.clone());
        let observed = tower::service_fn(move |request| {
            let (client, outage, is_watch) = (client.clone(), outage.clone(), is_watch(&request));
            async move {
                let response = client.send(request).await;
                if is_watch && response.as_ref().is_ok_and(|it| it.status().is_success()) {
                    outage.0.send_replace(None);
                }
                response
            }
        });
        let objects = objects(kube::Client::new(observed, namespace), kind, namespace);
        let outage = self.clone();
        let events = watcher(objects, config.timeout(WATCH_SECONDS)).then(move |event| {
            let outage = outage.clone();
            async move {
                if let Err(error) = &event {
                    outage.note(format!("cannot watch {}: {error}", kind.plural));
                    sleep(RETRY_EVERY).await;
                }
                event
            }
        });
        changes(api, kind, events)
    }
}

/// Returns once the API server lets this replica list and watch both kinds.
pub async fn until_allowed(api: &Api, namespace: &str) {
    const FEW: &str = "metadata.name=podreeve";
    for kind in [api::WORKFLOWS, api::PODS] {
        let objects = objects::<PartialObjectMetadata>(api.client().clone(), kind, namespace);
        let attempt = || async {
            api.of(kind, namespace).list(FEW).await.map_err(|failure| failure.to_string())?;
            let watch = objects.watch(&WatchParams::default().fields(FEW).timeout(1), "0").await;
            watch.map(drop).map_err(|error| error.to_string())
        };
        while let Err(error) = attempt().await {
            tracing::warn!(kind = kind.plural, error, "not Ready, since it cannot watch");
            sleep(RETRY_EVERY).await;
        }
    }
}
