//! Routes what the watches show to one worker for each workflow.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;
use podreeve_engine::admission::{Admission, ArgoControllers};
use podreeve_engine::managed_fields;
use podreeve_engine::pod::{Pod, WATCH_LABEL};
use podreeve_engine::reconciler::{Event, WorkflowRef};
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{Lock, StateAnnotation, names};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::lock_manager::LockManager;
use super::pod_index::{PodIndex, workflow_of};
use super::related::Related;
use super::worker::{Context, Mailbox, Message, sleep_until, work};

/// Keeps a workflow that makes its worker panic from taking a core.
const BACKOFF_AFTER_PANIC: Duration = Duration::from_secs(5);

/// The channel asks which worker hears of the pod with this UID.
pub type Route = (String, oneshot::Sender<(Mailbox, Arc<Pod>)>);

type Retired = (WorkflowRef, Option<mpsc::UnboundedReceiver<Message>>);

struct Dispatcher {
    context: Context,
    /// A pod's labels are its author's to choose. The namespace in the key keeps a pod from reaching
    /// the worker of another namespace's workflow.
    mailboxes: HashMap<WorkflowRef, Mailbox>,
    workers: JoinSet<Retired>,
    /// The workflows that the watch shows, by UID.
    workflows: HashMap<String, WorkflowRef>,
    /// Their UIDs, by namespace and name.
    uids: HashMap<(String, String), String>,
    pods: PodIndex,
    admission: Admission,
    argo_controllers: watch::Receiver<ArgoControllers>,
    locks: LockManager,
    /// The UIDs of the workflows that have left the watch, and keep their locks until their pods have ended.
    departed: HashSet<String>,
}

pub async fn dispatch(
    context: Context,
    workflows: impl Stream<Item = WatchEvent<Value>>,
    pods: impl Stream<Item = WatchEvent<Pod>>,
    namespaces: impl Stream<Item = WatchEvent<PartialObjectMetadata>>,
    related: impl Stream<Item = Related>,
    mut argo_controllers: watch::Receiver<ArgoControllers>,
    mut routes: mpsc::Receiver<Route>,
) {
    let (mut workflows, mut pods, mut namespaces) =
        (Box::pin(workflows), Box::pin(pods), Box::pin(namespaces));
    let mut related = Box::pin(related);
    let mut settings = context.shared_state.clone();
    let (mailboxes, workers, listed, uids, known, admission, departed) = Default::default();
    let locks = LockManager::new(context.api.clone(), context.doubt_until);
    let mut dispatcher = Dispatcher {
        context,
        mailboxes,
        workers,
        workflows: listed,
        uids,
        pods: known,
        admission,
        argo_controllers: argo_controllers.clone(),
        locks,
        departed,
    };
    // All listings are in before any worker starts, so that none asks after what is on its way.
    if let (Some(first_pods), Some(first_namespaces), Some(first_workflows)) =
        tokio::join!(pods.next(), namespaces.next(), workflows.next())
    {
        dispatcher.pods(first_pods);
        dispatcher.admission.see_namespaces(first_namespaces);
        dispatcher.workflows(first_workflows, true);
    }
    loop {
        tokio::select! {
            Some(change) = workflows.next() => dispatcher.workflows(change, false),
            Some(change) = pods.next() => dispatcher.pods(change),
            Some(related) = related.next() => dispatcher.related(related),
            Some(route) = routes.recv() => dispatcher.route(route),
            Some(Ok(retired)) = dispatcher.workers.join_next() => dispatcher.retire(retired),
            () = dispatcher.locks.news() => dispatcher.grant(),
            Some(change) = namespaces.next() => {
                dispatcher.admission.see_namespaces(change);
                dispatcher.admit();
            }
            Ok(()) = settings.changed() => dispatcher.admit(),
            Ok(()) = argo_controllers.changed() => dispatcher.admit(),
            () = sleep_until(dispatcher.admission.wake()) => dispatcher.admit(),
        }
    }
}

impl Dispatcher {
    fn workflows(&mut self, change: WatchEvent<Value>, is_first: bool) {
        let (mut shown, mut left) = match change {
            WatchEvent::Applied(workflow) => (vec![workflow], Vec::new()),
            WatchEvent::Left(workflow) => (Vec::new(), vec![subject_of(&workflow).uid]),
            WatchEvent::Listed(all) => {
                let listed: HashSet<_> = all.iter().map(|workflow| subject_of(workflow).uid).collect();
                (all, self.workflows.keys().filter(|uid| !listed.contains(*uid)).cloned().collect())
            }
        };
        shown.iter().for_each(|workflow| self.admission.see_writers(workflow, Timestamp::now()));
        // A finalizer can keep a deleted workflow for long, and it must hold no lock or place meanwhile.
        let deleted = shown.extract_if(.., |workflow| !workflow["metadata"]["deletionTimestamp"].is_null());
        left.extend(deleted.map(|workflow| subject_of(&workflow).uid));
        let argos = shown.extract_if(.., |workflow| managed_fields::is_run_by_argo(workflow));
        left.extend(argos.map(|workflow| subject_of(&workflow).uid));
        for uid in left {
            self.admission.forget(&uid);
            if let Some(subject) = self.workflows.remove(&uid) {
                self.tell(&subject, Event::WorkflowLeft);
                let key = (subject.namespace, subject.name);
                if self.uids.get(&key) == Some(&uid) {
                    self.uids.remove(&key);
                }
                self.departed.extend(self.locks.table.withdraw(&uid).then(|| uid.clone()));
                self.release_departed(&uid);
            }
        }
        for workflow in &shown {
            let subject = subject_of(workflow);
            // An earlier release ran a workflow on a client's word, and its pods show that.
            let has_pods = || self.pods.of_workflow(&subject.uid).any(|pod| owner_of(pod) == subject);
            self.admission
                .see(workflow, is_first && (!managed_fields::client_set_phase(workflow) || has_pods()));
            self.uids.insert((subject.namespace.clone(), subject.name.clone()), subject.uid.clone());
            // Before `admit`, since the worker of a workflow that is retried may still be there.
            self.workflows.insert(subject.uid.clone(), subject);
        }
        self.admit();
        let config = self.context.shared_state.borrow().config.clone();
        for mut workflow in shown {
            // It may wait long in a mailbox, and these are half of a new one.
            workflow["metadata"]["managedFields"].take();
            let subject = subject_of(&workflow);
            self.departed.remove(&subject.uid);
            // An annotation can be edited, and must not lead to a lock or a ConfigMap of another namespace.
            let mut state = StateAnnotation::of(&workflow);
            let is_allowed = |lock: &Lock| config.allows_lock(&subject.namespace, lock.namespace());
            state.claims.retain(|_, claim| claim.locks.iter().all(is_allowed));
            self.locks.table.see(&subject.uid, &state);
            self.deliver(subject, Message::Event(Event::Workflow(workflow)));
        }
        self.grant();
    }

    /// Frees the locks of a workflow that has left, if none of its pods runs. Returns whether it did.
    fn release_departed(&mut self, uid: &str) -> bool {
        let is_over = self.departed.contains(uid) && self.pods.of_workflow(uid).all(|pod| pod.is_over());
        if is_over {
            self.departed.remove(uid);
            self.locks.table.forget(uid);
        }
        is_over
    }

    fn grant(&mut self) {
        for uid in self.locks.review(Timestamp::now()) {
            if let Some(subject) = self.workflows.get(&uid) {
                self.tell(subject, Event::Grants(self.locks.table.grants(&uid)));
            }
        }
    }

    fn admit(&mut self) {
        let config = self.context.shared_state.borrow().config.clone();
        let changed = self.admission.review(&config, &self.argo_controllers.borrow(), Timestamp::now());
        for uid in changed {
            if let Some(subject) = self.workflows.get(&uid) {
                self.tell(subject, Event::Queued(self.admission.reason(&uid)));
            }
        }
    }

    fn pods(&mut self, change: WatchEvent<Pod>) {
        let owner = |pod: Arc<Pod>| workflow_of(&pod).to_owned();
        let concerned: Vec<String> = match change {
            WatchEvent::Applied(pod) => {
                let pod = Arc::new(pod);
                self.show_pod(pod.clone()).into_iter().chain([pod]).map(owner).collect()
            }
            WatchEvent::Left(pod) => {
                self.tell(&owner_of(&pod), Event::PodLeft(pod.metadata.uid.clone()));
                self.pods.remove(&pod.metadata.uid).into_iter().map(owner).collect()
            }
            WatchEvent::Listed(all) => {
                self.pods = PodIndex::default();
                let mut listed: HashMap<WorkflowRef, BTreeSet<String>> = HashMap::new();
                for pod in all {
                    listed.entry(owner_of(&pod)).or_default().insert(pod.metadata.uid.clone());
                    self.show_pod(pod.into());
                }
                for subject in self.mailboxes.keys() {
                    self.tell(subject, Event::PodsListed(listed.remove(subject).unwrap_or_default()));
                }
                self.departed.iter().cloned().collect()
            }
        };
        if concerned.iter().filter(|uid| self.release_departed(uid)).count() > 0 {
            self.grant();
        }
    }

    /// Returns the version that was shown before.
    fn show_pod(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        self.deliver(owner_of(&pod), Message::Event(Event::Pod(pod.clone())));
        self.pods.insert(pod)
    }

    fn related(&self, related: Related) {
        match related {
            Related::Setup { namespace, pod_uid, time, obstacle } => {
                if let Some(pod) = self.pods.get(&pod_uid).filter(|pod| pod.metadata.namespace == namespace) {
                    self.tell(&owner_of(pod), Event::PodSetup { pod_uid, time, obstacle });
                }
            }
            Related::Object(kind, Metadata { namespace, name, labels, resource_version, .. }) => {
                let owner =
                    labels.get(names::WORKFLOW).and_then(|name| self.uids.get(&(namespace, name.clone())));
                if let Some(subject) = owner.and_then(|uid| self.workflows.get(uid)) {
                    self.tell(subject, Event::ObjectChanged { kind, name, resource_version });
                }
            }
            Related::Relisted => {
                self.workflows.values().for_each(|subject| self.tell(subject, Event::ObjectsListed))
            }
        }
    }

    fn route(&self, (pod_uid, reply): Route) {
        let found = self
            .pods
            .get(&pod_uid)
            .and_then(|pod| Some((self.mailboxes.get(&owner_of(pod))?.clone(), pod.clone())));
        if let Some(found) = found {
            let _ = reply.send(found); // the executor may have hung up
        }
    }

    /// Sends an event that means nothing to a workflow with no worker.
    fn tell(&self, subject: &WorkflowRef, event: Event) {
        if let Some(mailbox) = self.mailboxes.get(subject) {
            let _ = mailbox.send(Message::Event(event)); // after a panic, `retire` starts afresh
        }
    }

    fn deliver(&mut self, subject: WorkflowRef, message: Message) {
        match self.mailboxes.get(&subject) {
            Some(mailbox) => _ = mailbox.send(message),
            None => self.hire(subject, Some(message)),
        }
    }

    /// A worker that started before its `first` message was there would ask the API server for it.
    fn hire(&mut self, subject: WorkflowRef, first: Option<Message>) {
        let (mailbox, inbox) = mpsc::unbounded_channel();
        self.mailboxes.insert(subject.clone(), mailbox.clone());
        self.tell(&subject, Event::Queued(self.admission.reason(&subject.uid)));
        self.tell(&subject, Event::Grants(self.locks.table.grants(&subject.uid)));
        if let Some(message) = first {
            let _ = mailbox.send(message);
        }
        let span = super::events::span(&subject.namespace, &subject.name);
        let worker = Box::pin(work(subject.clone(), self.context.clone(), inbox).instrument(span));
        let worker = AssertUnwindSafe(worker).catch_unwind();
        self.workers.spawn(async move {
            let inbox = worker.await.ok();
            if inbox.is_none() {
                tokio::time::sleep(BACKOFF_AFTER_PANIC).await;
            }
            (subject, inbox)
        });
    }

    fn retire(&mut self, (subject, inbox): Retired) {
        self.mailboxes.remove(&subject);
        match inbox {
            Some(mut inbox) => {
                while let Ok(late) = inbox.try_recv() {
                    match late {
                        Message::Event(Event::Workflow(_) | Event::Pod(_)) | Message::Report { .. } => {
                            self.deliver(subject.clone(), late)
                        }
                        Message::Event(event) => self.tell(&subject, event),
                    }
                }
            }
            None => {
                tracing::error!(
                    subject.namespace,
                    subject.name,
                    "a workflow's worker has panicked; starting it afresh"
                );
                let pods: Vec<_> = self
                    .pods
                    .of_workflow(&subject.uid)
                    .filter(|pod| owner_of(pod) == subject)
                    .cloned()
                    .collect();
                self.hire(subject, None);
                pods.into_iter().for_each(|pod| drop(self.show_pod(pod)));
            }
        }
    }
}

fn subject_of(workflow: &Value) -> WorkflowRef {
    let text = |field: &str| workflow["metadata"][field].as_str().unwrap_or_default().to_owned();
    WorkflowRef { namespace: text("namespace"), name: text("name"), uid: text("uid") }
}

fn owner_of(pod: &Pod) -> WorkflowRef {
    let label = |key: &str| pod.metadata.labels.get(key).cloned().unwrap_or_default();
    WorkflowRef {
        namespace: pod.metadata.namespace.clone(),
        name: label(names::WORKFLOW),
        uid: label(WATCH_LABEL),
    }
}
