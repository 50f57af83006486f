//! The controller's two watches. Events may be late, early or repeated, but as in Kubernetes the
//! last word on each object is the true one.

use std::collections::BTreeMap;
use std::sync::Arc;

use podreeve_engine::pod::Pod;
use podreeve_engine::reconciler::Event;
use serde_json::Value;

use crate::weather::Fault;
use crate::world::World;

#[derive(Clone, Copy, Debug)]
pub enum Feed {
    Workflows,
    Pods,
}

/// What a watch with the controller's label selector shows.
#[derive(Clone)]
pub enum Change {
    Workflow(Arc<Value>),
    WorkflowLeft,
    Pod(Arc<Pod>),
    PodLeft(String),
}

#[derive(Default)]
pub struct Watch {
    changes: Vec<Change>,
    /// How many of them the leader has had.
    shown: usize,
    is_due: bool,
}

impl World {
    fn watch(&mut self, feed: Feed) -> &mut Watch {
        &mut self.controller.watches[feed as usize]
    }

    pub fn publish(&mut self, feed: Feed, change: Change) {
        self.watch(feed).changes.push(change);
        self.plan_delivery(feed);
    }

    fn plan_delivery(&mut self, feed: Feed) {
        let watch = self.watch(feed);
        if watch.shown < watch.changes.len() && !std::mem::replace(&mut watch.is_due, true) {
            let delay = if self.strikes(Fault::StaleWatch) { 300..20_000 } else { 1..15 };
            self.after(delay, move |world| world.deliver(feed));
        }
    }

    fn deliver(&mut self, feed: Feed) {
        self.watch(feed).is_due = false;
        let (shown, all) = (self.watch(feed).shown, self.watch(feed).changes.len());
        if self.controller.leader.is_none() || shown == all {
            return;
        }
        if self.strikes(Fault::Relist) {
            let behind = self.dice.pick(&[0, 0, 1, 4]);
            self.list(feed, behind);
        } else {
            let early = self.strikes(Fault::EarlyEvent);
            let index = if early { self.dice.index(shown..all) } else { shown };
            self.watch(feed).shown += usize::from(!early);
            let change = self.watch(feed).changes[index].clone();
            self.show(change);
        }
        self.plan_delivery(feed);
    }

    /// Starts a watch over, from a listing that lacks the last `behind` changes.
    pub fn list(&mut self, feed: Feed, behind: usize) {
        self.note("watch", || format!("lists {feed:?}, {behind} changes behind"));
        let watch = self.watch(feed);
        watch.shown = watch.changes.len().saturating_sub(behind);
        let (mut workflow, mut pods) = (Change::WorkflowLeft, BTreeMap::new());
        for change in &watch.changes[..watch.shown] {
            match change {
                Change::Workflow(_) | Change::WorkflowLeft => workflow = change.clone(),
                Change::Pod(pod) => drop(pods.insert(pod.metadata.uid.clone(), pod.clone())),
                Change::PodLeft(uid) => drop(pods.remove(uid)),
            }
        }
        match feed {
            Feed::Workflows => self.show(workflow),
            Feed::Pods => {
                self.leader().shown_pods.clear();
                pods.values().for_each(|pod| self.show(Change::Pod(pod.clone())));
                self.tell(Event::PodsListed(pods.into_keys().collect()));
            }
        }
    }

    /// What the dispatcher does with a change.
    fn show(&mut self, change: Change) {
        match change {
            Change::Workflow(workflow) => {
                self.note("watch", || format!("the workflow at {}", workflow["metadata"]["resourceVersion"]));
                self.leader().shows_workflow = true;
                self.hire();
                self.tell(Event::Workflow(Value::clone(&workflow)));
                self.show_locks(Some(&workflow));
            }
            Change::WorkflowLeft => {
                // The controller's listings are consistent reads. Reconcilers do not rely on that, but locks do.
                if !matches!(self.watch(Feed::Workflows).changes.last(), Some(Change::Workflow(_))) {
                    self.show_locks(None);
                }
                if std::mem::take(&mut self.leader().shows_workflow) {
                    self.note("watch", || "the workflow has left".into());
                    self.tell(Event::WorkflowLeft);
                }
            }
            Change::Pod(pod) => {
                let uid = pod.metadata.uid.clone();
                self.note("watch", || format!("{uid} at {}", pod.metadata.resource_version));
                self.hire();
                self.tell(Event::Pod(pod));
                if self.leader().shown_pods.insert(uid) {
                    self.reconnect_executors();
                }
            }
            Change::PodLeft(uid) => {
                self.note("watch", || format!("{uid} has left"));
                self.leader().shown_pods.remove(&uid);
                self.tell(Event::PodLeft(uid));
            }
        }
    }
}
