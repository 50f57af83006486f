//! Keeps some workflows up to date, through lost connections and restarts of the API server.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::DynamicObject;
use kube::runtime::watcher::{
    Event, {self},
};
use kube::runtime::{WatchStreamExt, watcher as watch};
use podreeve_model::status::Workflow;

use super::cluster::as_json;
use super::{Cluster, Error, salvage};
use crate::kubernetes::kinds::WORKFLOWS;

/// Long enough for a control plane to be upgraded.
const PATIENCE: Duration = Duration::from_secs(300);
/// A watch that works again may have nothing to say, so failures this far apart are of two outages.
const CALM: Duration = Duration::from_secs(90);
/// kube starts a watch again if it has been silent for 5 s longer than this.
const WATCH_SECONDS: u32 = 20;

pub struct Watch {
    pub workflows: Vec<Watched>,
    cluster: Cluster,
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
    /// The UIDs in the listing that is under way.
    listed: BTreeSet<String>,
    /// Its first failure, and its latest.
    outage: Option<(Instant, Instant)>,
}

pub struct Watched {
    /// As it was last seen.
    pub workflow: Workflow,
    pub deleted: bool,
}

pub enum WatchUpdate {
    Changed,
    /// The watch goes on trying.
    Outage(Error),
}

impl Watched {
    /// Whether nothing more will happen to it.
    pub fn is_over(&self) -> bool {
        self.deleted || self.workflow.status.is_finished()
    }
}

impl Cluster {
    /// One connection serves them all.
    pub fn watch(&self, workflows: Vec<Workflow>) -> Result<Watch, Error> {
        let namespaces: BTreeSet<_> = workflows.iter().map(|it| it.metadata.namespace.as_str()).collect();
        let cluster = self.within(namespaces.first().filter(|_| namespaces.len() == 1).unwrap_or(&""));
        let selection = match &workflows[..] {
            [only] => watcher::Config::default().fields(&format!("metadata.name={}", only.name())),
            _ => watcher::Config::default(),
        };
        let events =
            watch(cluster.api(WORKFLOWS)?, selection.timeout(WATCH_SECONDS)).default_backoff().boxed();
        let workflows = workflows.into_iter().map(|workflow| Watched { workflow, deleted: false }).collect();
        Ok(Watch { workflows, cluster, events, listed: BTreeSet::new(), outage: None })
    }
}

impl Watch {
    pub fn is_over(&self) -> bool {
        self.workflows.iter().all(Watched::is_over)
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<WatchUpdate, Error> {
        loop {
            let event = self.events.next().await;
            let news = match event.ok_or_else(|| self.cluster.unreachable("the watch has ended"))? {
                Ok(event) => self.apply(event)?.then_some(WatchUpdate::Changed),
                Err(failure) => self.endure(failure)?.map(WatchUpdate::Outage),
            };
            if let Some(news) = news {
                return Ok(news);
            }
        }
    }

    /// Returns whether it concerned one of ours.
    fn apply(&mut self, event: Event<DynamicObject>) -> Result<bool, Error> {
        let (object, deleted) = match event {
            Event::Init => {
                self.listed.clear();
                return Ok(false);
            }
            Event::InitDone => {
                for watched in &mut self.workflows {
                    watched.deleted |= !self.listed.contains(&watched.workflow.metadata.uid);
                }
                return Ok(true);
            }
            Event::InitApply(object) | Event::Apply(object) => (object, false),
            Event::Delete(object) => (object, true),
        };
        self.outage = None;
        let uid = object.metadata.uid.clone().unwrap_or_default();
        // An end that has been seen stands, even if someone then retries the workflow.
        let mut open = self.workflows.iter_mut().filter(|watched| !watched.is_over());
        let Some(watched) = open.find(|watched| watched.workflow.metadata.uid == uid) else {
            return Ok(false);
        };
        watched.deleted = deleted || object.metadata.deletion_timestamp.is_some();
        watched.workflow = salvage(as_json(object))?;
        self.listed.insert(uid);
        Ok(true)
    }

    /// Returns the failure that begins an outage, and fails if there is no hope.
    fn endure(&mut self, failure: watcher::Error) -> Result<Option<Error>, Error> {
        use watcher::Error::*;
        let error = match failure {
            // The watcher lists again.
            WatchError(status) if status.code == 410 => return Ok(None),
            WatchError(status) => kube::Error::Api(status),
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
            NoResourceVersion => return Err(Error::Unreadable(failure.to_string())),
        };
        let (error, now) = (self.cluster.explain(WORKFLOWS, error), Instant::now());
        let began = self.outage.filter(|(_, latest)| now - *latest < CALM).map(|(began, _)| began);
        self.outage = Some((began.unwrap_or(now), now));
        match began {
            None if error.may_pass() => Ok(Some(error)),
            // An API server that is starting may refuse even those who have the right.
            Some(began) if now - began < PATIENCE => Ok(None),
            _ => Err(error),
        }
    }
}
