//! Keeps some workflows up to date, through lost connections and restarts of the API server.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::Event;
use podreeve_model::status::Workflow;
use serde_json::Value;

use super::{Cluster, Error, salvage};
use crate::kubernetes::kinds::WORKFLOWS;
use crate::kubernetes::watcher::{self, Selection, WatcherEvent};
use crate::kubernetes::{self, StatusReason};

/// Long enough for a control plane to be upgraded.
const MAX_OUTAGE: Duration = Duration::from_secs(300);
/// A watch that has recovered may have no event to show for it, so failures this far apart count as two outages.
const OUTAGE_GAP: Duration = Duration::from_secs(90);

pub struct Watch {
    pub workflows: Vec<Watched>,
    cluster: Cluster,
    events: BoxStream<'static, WatcherEvent<Value>>,
    /// The UIDs in the listing that is under way.
    listed: BTreeSet<String>,
    /// The times of the current outage's first and latest failures.
    outage: Option<(Instant, Instant)>,
}

pub struct Watched {
    /// As it was last seen.
    pub workflow: Workflow,
    pub deleted: bool,
}

pub enum WatchUpdate {
    Changed,
    /// The cluster cannot be reached. The watch keeps trying.
    Outage(Error),
}

impl Watched {
    /// Whether nothing more will happen to it.
    pub fn is_over(&self) -> bool {
        self.deleted || self.workflow.status.is_finished()
    }
}

impl Cluster {
    /// Watches all of them over one connection.
    pub fn watch(&self, workflows: Vec<Workflow>) -> Result<Watch, Error> {
        let namespaces: BTreeSet<_> = workflows.iter().map(|it| it.metadata.namespace.as_str()).collect();
        let cluster = self.within(namespaces.first().filter(|_| namespaces.len() == 1).unwrap_or(&""));
        let selection = match &workflows[..] {
            [only] => watcher::named(only.name()),
            _ => Selection::default(),
        };
        let events = watcher::events(&cluster.client, WORKFLOWS, cluster.namespace(), selection)
            .default_backoff()
            .boxed();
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
            let update = match event.ok_or_else(|| self.cluster.unreachable("the watch has ended"))? {
                Ok(event) => self.apply(event)?.then_some(WatchUpdate::Changed),
                Err(failure) => self.record_failure(failure)?.map(WatchUpdate::Outage),
            };
            if let Some(update) = update {
                return Ok(update);
            }
        }
    }

    /// Returns whether the event was about one of the watched workflows.
    fn apply(&mut self, event: Event<Value>) -> Result<bool, Error> {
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
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        // A workflow that was seen to finish stays finished here, even if someone then retries it.
        let mut open = self.workflows.iter_mut().filter(|watched| !watched.is_over());
        let Some(watched) = open.find(|watched| watched.workflow.metadata.uid == uid) else {
            return Ok(false);
        };
        watched.deleted = deleted || !object["metadata"]["deletionTimestamp"].is_null();
        watched.workflow = salvage(object)?;
        self.listed.insert(uid);
        Ok(true)
    }

    /// Returns the error if it begins an outage. Fails if waiting cannot help, or the outage has lasted too long.
    fn record_failure(&mut self, failure: kube::runtime::watcher::Error) -> Result<Option<Error>, Error> {
        use kube::runtime::watcher::Error::*;
        let error = match failure {
            WatchError(status) => match kubernetes::Error::from(kube::Error::Api(status)) {
                // The watcher lists again by itself.
                error if error.reason() == Some(StatusReason::Expired) => return Ok(None),
                error => error,
            },
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            NoResourceVersion => return Err(Error::Unreadable(failure.to_string())),
        };
        let (error, now) = (self.cluster.explain(WORKFLOWS, error), Instant::now());
        let began = self.outage.filter(|(_, latest)| now - *latest < OUTAGE_GAP).map(|(began, _)| began);
        self.outage = Some((began.unwrap_or(now), now));
        match began {
            None if error.is_transient() => Ok(Some(error)),
            // An API server that is starting may refuse even those who have the right.
            Some(began) if now - began < MAX_OUTAGE => Ok(None),
            _ => Err(error),
        }
    }
}
