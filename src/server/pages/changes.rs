//! Renders a part of a page again whenever the objects that it shows may have changed.

use std::future::ready;
use std::time::Duration;

use axum::response::Response;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::Event;
use maud::Markup;
use podreeve_engine::watch::PartialObjectMetadata;
use tokio::time::{Instant, sleep, sleep_until};

use super::error::PageError;
use super::live;
use crate::kubernetes::kinds::{Kind, WORKFLOWS};
use crate::kubernetes::watcher::{self, Selection};
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::{Cluster, Source};

/// Local runs are files, for which there is no watch.
const LOCAL_POLL: Duration = Duration::from_millis(500);
/// For what no watch tells: changes in the archive, the passing of time, and all else if the caller may not watch.
const CLUSTER_POLL: Duration = Duration::from_secs(10);
const MIN_PAUSE: Duration = Duration::from_millis(250);
/// A large namespace is listed from a cache, whose own watch must have told it of the same change.
const SETTLE: Duration = Duration::from_millis(100);

/// Has an item as soon as it has begun to look, and another after each possible change.
pub type Changes = BoxStream<'static, ()>;

pub fn of_workflows(source: &Source, labels: &str) -> Changes {
    match source.cluster() {
        Some(cluster) => watch(cluster, WORKFLOWS, Selection::default().labels(labels)),
        None => stream::once(ready(())).chain(every(LOCAL_POLL)).boxed(),
    }
}

/// A failure of the watch counts as a change, so that rendering meets the same failure and reports it.
pub fn watch(cluster: &Cluster, kind: Kind, selection: Selection) -> Changes {
    let events =
        watcher::events::<PartialObjectMetadata>(cluster.api(), kind, cluster.namespace(), selection);
    let changes = events
        .default_backoff()
        .filter(|event| ready(!matches!(event, Ok(Event::Init | Event::InitApply(_)))));
    stream::select(changes.map(drop), every(CLUSTER_POLL)).boxed()
}

fn every(period: Duration) -> impl Stream<Item = ()> {
    stream::repeat(period).then(sleep)
}

/// Streams each rendering that differs from the one before. The first is made before the response begins, so that a
/// caller who may not see it gets that status, and holds no stream.
pub async fn follow<F>(
    server: &Server,
    changes: Changes,
    render: impl Fn() -> F + Send + 'static,
) -> Result<Response, PageError>
where
    F: Future<Output = Result<Markup, ApiError>> + Send + 'static,
{
    let first = render().await?;
    let mut shown = String::new();
    let is_new = move |rendering: &Result<Markup, ApiError>| match rendering {
        Ok(markup) => ready(std::mem::replace(&mut shown, markup.0.clone()) != markup.0),
        Err(_) => ready(true),
    };
    Ok(live::stream(server, stream::once(ready(Ok(first))).chain(throttled(changes, render)).filter(is_new)))
}

/// Changes that come close together are rendered once, and a costly rendering is followed by a pause as long as itself,
/// so a busy namespace cannot keep the API server busy too.
fn throttled<F: Future>(changes: Changes, render: impl Fn() -> F) -> impl Stream<Item = F::Output> {
    stream::unfold((changes, render, Instant::now()), |(mut changes, render, due)| async move {
        if changes.by_ref().take_until(sleep_until(due)).count().await == 0 {
            changes.next().await?;
        }
        sleep(SETTLE).await;
        let start = Instant::now();
        let markup = render().await;
        Some((markup, (changes, render, Instant::now() + start.elapsed().max(MIN_PAUSE))))
    })
}
