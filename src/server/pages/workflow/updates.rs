//! The stream that keeps an open page fresh. Between updates it holds a version and some hashes, and no workflow.
//!
//! The parts that need only the workflow have one task, and each that reads more has its own, so that a slow read of
//! pods never delays the graph. A task holds nothing that is shared while it waits for a slow client.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use futures::stream::{self, StreamExt};
use maud::Markup;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::address::{Address, View};
use super::heading;
use super::parts::{Part, Shown};
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::pages::live;
use crate::server::state::Server;
use crate::service::snapshots::{self, Snapshots, Version};
use crate::service::top::Sampler;
use crate::service::{Error, Source, details};

/// Reading a large workflow's pods takes much memory, so only a few streams do it at once.
static LARGE_READS: Semaphore = Semaphore::const_new(2);

/// How often some parts are rendered.
#[derive(Clone, Copy)]
struct Schedule {
    /// The least time between two updates.
    pause: Duration,
    /// The most, while the workflow runs, for parts that tell of pods, which can change by themselves.
    period: Option<Duration>,
}

const AT_ONCE: Schedule = Schedule { pause: Duration::from_millis(200), period: None };
const WITH_PODS: Schedule =
    Schedule { pause: Duration::from_millis(700), period: Some(Duration::from_secs(15)) };
const WITH_USAGE: Schedule = Schedule { period: Some(Duration::from_secs(3)), ..WITH_PODS };

struct OpenPage {
    server: Server,
    source: Source,
    address: Address,
    snapshots: Snapshots,
    updates: mpsc::Sender<Result<Markup, ApiError>>,
}

pub async fn stream(
    State(server): State<Server>,
    Extension(snapshots): Extension<Snapshots>,
    caller: Caller,
    mut address: Address,
) -> Result<Response, ApiError> {
    let source = caller.source(&address.namespace)?;
    let (uid, view) = (std::mem::take(&mut address.query.shown), address.query.view);
    let mut tasks =
        vec![(vec![Part::Heading, Part::Approvals, Part::Panel], AT_ONCE), (vec![Part::Findings], WITH_PODS)];
    match view {
        View::Graph | View::Tree => tasks[0].0.push(Part::Steps),
        View::Timeline => tasks.push((vec![Part::Timeline], WITH_PODS)),
        View::Logs => {}
    }
    if !address.query.node.is_empty() {
        tasks.push((vec![Part::Pod], WITH_USAGE));
    }

    let ((updates, mut received), (latest, versions)) = (mpsc::channel(1), watch::channel(None));
    let mut changes = snapshots::changes(&source, &address.name);
    let page = Arc::new(OpenPage { server: server.clone(), source, address, snapshots, updates });
    page.while_open(|_| async move {
        while let Some(version) = changes.next().await {
            latest.send_replace(version);
        }
    });
    for (parts, schedule) in tasks {
        let (uid, versions) = (uid.clone(), versions.clone());
        page.while_open(|page| async move { page.keep_fresh(&uid, &parts, schedule, versions).await });
    }
    Ok(live::stream(&server, stream::poll_fn(move |context| received.poll_recv(context))))
}

impl OpenPage {
    fn while_open<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) {
        let (page, work) = (self.clone(), work(self.clone()));
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = page.updates.closed() => {}
                () = work => {}
            }
        });
    }

    async fn keep_fresh(
        &self,
        uid: &str,
        parts: &[Part],
        schedule: Schedule,
        mut versions: watch::Receiver<Option<Version>>,
    ) {
        let (mut sampler, hasher, mut sent) = (Sampler::default(), RandomState::new(), HashMap::new());
        // The first item of the watch comes as soon as it has begun, so that no change is missed.
        let mut period = None;
        while let Ok(Ok(())) | Err(_) = timeout(period.unwrap_or(Duration::MAX), versions.changed()).await {
            let (began, version) = (Instant::now(), versions.borrow_and_update().clone());
            let (rendered, is_running) = match self.render(uid, version, parts, schedule, &mut sampler).await
            {
                Ok(rendered) => rendered,
                Err(Error::NotFound { .. }) => (self.deleted(parts), false),
                Err(error) => return drop(self.updates.send(Err(error.into())).await),
            };
            let taken = began.elapsed();
            for (part, markup) in rendered {
                let hash = hasher.hash_one(&markup.0);
                if sent.insert(part.id(), hash) != Some(hash) && self.updates.send(Ok(markup)).await.is_err()
                {
                    return;
                }
            }
            // Costly parts come less often, so that one page cannot keep the server busy.
            sleep(schedule.pause.max(taken / 2)).await;
            period = schedule.period.filter(|_| is_running);
        }
    }

    /// Also returns whether the workflow still runs.
    async fn render(
        &self,
        uid: &str,
        version: Option<Version>,
        parts: &[Part],
        schedule: Schedule,
        sampler: &mut Sampler,
    ) -> Result<(Vec<(Part, Markup)>, bool), Error> {
        let read = || self.snapshots.get(&self.source, &self.address.name, uid, version.clone());
        let (mut snapshot, mut _permit) = (read().await?, None);
        if schedule.period.is_some() && details::is_large(&snapshot.workflow) {
            _permit = LARGE_READS.try_acquire().ok();
            if _permit.is_none() {
                drop(snapshot);
                _permit = LARGE_READS.acquire().await.ok();
                snapshot = read().await?;
            }
        }
        let (shown, mut rendered) = (Shown::new(&self.server, &self.address, &snapshot), Vec::new());
        for &part in parts {
            rendered.push((part, part.render(&shown, &self.source, sampler).await));
        }
        Ok((rendered, !snapshot.workflow.status.is_finished()))
    }

    /// The steps stay as they were last seen. What would offer to act on them goes.
    fn deleted(&self, parts: &[Part]) -> Vec<(Part, Markup)> {
        let replaced = |part: &Part| match part {
            Part::Heading => Some((*part, part.around(heading::deleted(&self.server, &self.address)))),
            Part::Approvals | Part::Findings | Part::Pod => Some((*part, part.around(Markup::default()))),
            Part::Steps | Part::Timeline | Part::Panel => None,
        };
        parts.iter().filter_map(replaced).collect()
    }
}
