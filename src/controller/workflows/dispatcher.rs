//! Routes each watch event to the worker of the workflow that it is about, and starts workers as they are needed.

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
use super::related_objects::RelatedChange;
use super::worker::{Context, Mailbox, Message, work};
use crate::controller::events;
use crate::controller::metrics::ErrorCause;
use crate::controller::timer::sleep_until;

/// Keeps a workflow that makes its worker panic from using up a core with restarts.
const BACKOFF_AFTER_PANIC: Duration = Duration::from_secs(5);

/// The channel's request for the mailbox of the worker that owns the pod with this UID.
pub type Route = (String, oneshot::Sender<(Mailbox, Arc<Pod>)>);

type WorkerExit = (WorkflowRef, Option<mpsc::UnboundedReceiver<Message>>);

struct Dispatcher {
    context: Context,
    /// Anyone can put any label on a pod. The namespace in the key keeps such a pod from reaching the worker of
    /// another namespace's workflow.
    mailboxes: HashMap<WorkflowRef, Mailbox>,
    workers: JoinSet<WorkerExit>,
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
    related: impl Stream<Item = RelatedChange>,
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
    // No worker starts until the first lists have come. Otherwise each would ask the API server for what they hold.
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
            Some(Ok(retired)) = dispatcher.workers.join_next() => dispatcher.on_worker_exit(retired),
            () = dispatcher.locks.review_due() => dispatcher.grant(),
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
            WatchEvent::Left(workflow) => (Vec::new(), vec![ref_of(&workflow).uid]),
            WatchEvent::Listed(all) => {
                let listed: HashSet<_> = all.iter().map(|workflow| ref_of(workflow).uid).collect();
                (all, self.workflows.keys().filter(|uid| !listed.contains(*uid)).cloned().collect())
            }
        };
        shown.iter().for_each(|workflow| self.admission.see_writers(workflow, Timestamp::now()));
        // A finalizer can keep a deleted workflow for long. Meanwhile it must not hold a lock or count against
        // `parallelism`.
        let deleted = shown.extract_if(.., |workflow| !workflow["metadata"]["deletionTimestamp"].is_null());
        left.extend(deleted.map(|workflow| ref_of(&workflow).uid));
        let run_by_argo = shown.extract_if(.., |workflow| managed_fields::is_run_by_argo(workflow));
        left.extend(run_by_argo.map(|workflow| ref_of(&workflow).uid));
        for uid in left {
            self.admission.forget(&uid);
            if let Some(workflow_ref) = self.workflows.remove(&uid) {
                self.notify(&workflow_ref, Event::WorkflowLeft);
                let key = (workflow_ref.namespace, workflow_ref.name);
                if self.uids.get(&key) == Some(&uid) {
                    self.uids.remove(&key);
                }
                self.departed.extend(self.locks.table.withdraw(&uid).then(|| uid.clone()));
                self.release_departed(&uid);
            }
        }
        for workflow in &shown {
            let workflow_ref = ref_of(workflow);
            // At start-up, a Running workflow counts as admitted by the previous leader. If a client set its phase,
            // it counts only if it has pods, which means that an earlier release started it.
            let has_pods =
                || self.pods.of_workflow(&workflow_ref.uid).any(|pod| owner_of(pod) == workflow_ref);
            self.admission
                .see(workflow, is_first && (!managed_fields::client_set_phase(workflow) || has_pods()));
            self.uids.insert(
                (workflow_ref.namespace.clone(), workflow_ref.name.clone()),
                workflow_ref.uid.clone(),
            );
            // Before `admit`, since the worker of a workflow that is retried may still be there.
            self.workflows.insert(workflow_ref.uid.clone(), workflow_ref);
        }
        self.admit();
        let config = self.context.shared_state.borrow().config.clone();
        for mut workflow in shown {
            // The workflow may wait long in a mailbox, and `managedFields` are half the size of a new one.
            workflow["metadata"]["managedFields"].take();
            let workflow_ref = ref_of(&workflow);
            self.departed.remove(&workflow_ref.uid);
            // An annotation can be edited, and must not lead to a lock or a ConfigMap of another namespace.
            let mut state = StateAnnotation::of(&workflow);
            let is_allowed = |lock: &Lock| config.allows_lock(&workflow_ref.namespace, lock.namespace());
            state.lock_requests.retain(|_, request| request.locks.iter().all(is_allowed));
            self.locks.table.see(&workflow_ref.uid, &state);
            self.deliver(workflow_ref, Message::Event(Event::Workflow(workflow)));
        }
        self.grant();
    }

    /// Frees the locks of a workflow that has left the watch, if none of its pods runs. Returns whether it did.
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
            if let Some(workflow_ref) = self.workflows.get(&uid) {
                self.notify(workflow_ref, Event::Grants(self.locks.table.grants(&uid)));
            }
        }
    }

    fn admit(&mut self) {
        let config = self.context.shared_state.borrow().config.clone();
        let changed = self.admission.review(&config, &self.argo_controllers.borrow(), Timestamp::now());
        for uid in changed {
            if let Some(workflow_ref) = self.workflows.get(&uid) {
                self.notify(workflow_ref, Event::Queued(self.admission.reason(&uid)));
            }
        }
    }

    fn pods(&mut self, change: WatchEvent<Pod>) {
        let owner = |pod: Arc<Pod>| workflow_of(&pod).to_owned();
        let concerned: Vec<String> = match change {
            WatchEvent::Applied(pod) => {
                let pod = Arc::new(pod);
                let before = self.deliver_pod(pod.clone());
                self.context.metrics.argo.pod_changed(before.as_deref(), &pod);
                before.into_iter().chain([pod]).map(owner).collect()
            }
            WatchEvent::Left(pod) => {
                self.notify(&owner_of(&pod), Event::PodLeft(pod.metadata.uid.clone()));
                let removed = self.pods.remove(&pod.metadata.uid);
                removed.iter().for_each(|pod| self.context.metrics.argo.add_pod(pod, -1));
                removed.into_iter().map(owner).collect()
            }
            WatchEvent::Listed(all) => {
                std::mem::take(&mut self.pods)
                    .all()
                    .for_each(|pod| self.context.metrics.argo.add_pod(pod, -1));
                let mut listed: HashMap<WorkflowRef, BTreeSet<String>> = HashMap::new();
                for pod in all {
                    listed.entry(owner_of(&pod)).or_default().insert(pod.metadata.uid.clone());
                    self.deliver_pod(pod.into());
                }
                for workflow_ref in self.mailboxes.keys() {
                    self.notify(
                        workflow_ref,
                        Event::PodsListed(listed.remove(workflow_ref).unwrap_or_default()),
                    );
                }
                self.departed.iter().cloned().collect()
            }
        };
        if concerned.iter().filter(|uid| self.release_departed(uid)).count() > 0 {
            self.grant();
        }
    }

    /// Returns the pod's previous version.
    fn deliver_pod(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        self.deliver(owner_of(&pod), Message::Event(Event::Pod(pod.clone())));
        self.context.metrics.argo.add_pod(&pod, 1);
        self.pods.insert(pod).inspect(|before| self.context.metrics.argo.add_pod(before, -1))
    }

    fn related(&self, related: RelatedChange) {
        match related {
            RelatedChange::Setup { namespace, pod_uid, time, obstacle } => {
                if let Some(pod) = self.pods.get(&pod_uid).filter(|pod| pod.metadata.namespace == namespace) {
                    self.notify(&owner_of(pod), Event::PodSetup { pod_uid, time, obstacle });
                }
            }
            RelatedChange::Pull { namespace, pod_uid, event } => {
                let pod = self.pods.get(&pod_uid).filter(|pod| pod.metadata.namespace == namespace);
                if let Some(mailbox) = pod.and_then(|pod| self.mailboxes.get(&owner_of(pod))) {
                    let _ = mailbox.send(Message::Pull { pod_uid, event: event.into() });
                }
            }
            RelatedChange::Object(kind, Metadata { namespace, name, labels, resource_version, .. }) => {
                let owner =
                    labels.get(names::WORKFLOW).and_then(|name| self.uids.get(&(namespace, name.clone())));
                if let Some(workflow_ref) = owner.and_then(|uid| self.workflows.get(uid)) {
                    self.notify(workflow_ref, Event::ObjectChanged { kind, name, resource_version });
                }
            }
            RelatedChange::Relisted => self
                .workflows
                .values()
                .for_each(|workflow_ref| self.notify(workflow_ref, Event::ObjectsListed)),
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

    /// Sends an event to the workflow's worker, and drops it if there is none. [`Self::deliver`] starts one instead.
    fn notify(&self, workflow_ref: &WorkflowRef, event: Event) {
        if let Some(mailbox) = self.mailboxes.get(workflow_ref) {
            let _ = mailbox.send(Message::Event(event)); // after a panic, `on_worker_exit` starts afresh
        }
    }

    fn deliver(&mut self, workflow_ref: WorkflowRef, message: Message) {
        match self.mailboxes.get(&workflow_ref) {
            Some(mailbox) => _ = mailbox.send(message),
            None => self.start_worker(workflow_ref, Some(message)),
        }
    }

    /// Queues `first` before the worker starts. Without it, the worker would fetch the object from the API server.
    fn start_worker(&mut self, workflow_ref: WorkflowRef, first: Option<Message>) {
        let (mailbox, inbox) = mpsc::unbounded_channel();
        self.mailboxes.insert(workflow_ref.clone(), mailbox.clone());
        self.notify(&workflow_ref, Event::Queued(self.admission.reason(&workflow_ref.uid)));
        self.notify(&workflow_ref, Event::Grants(self.locks.table.grants(&workflow_ref.uid)));
        if let Some(message) = first {
            let _ = mailbox.send(message);
        }
        let span = events::span(&workflow_ref.namespace, &workflow_ref.name);
        let worker = Box::pin(work(workflow_ref.clone(), self.context.clone(), inbox).instrument(span));
        let worker = AssertUnwindSafe(worker).catch_unwind();
        self.workers.spawn(async move {
            let inbox = worker.await.ok();
            if inbox.is_none() {
                tokio::time::sleep(BACKOFF_AFTER_PANIC).await;
            }
            (workflow_ref, inbox)
        });
    }

    fn on_worker_exit(&mut self, (workflow_ref, inbox): WorkerExit) {
        self.mailboxes.remove(&workflow_ref);
        match inbox {
            Some(mut inbox) => {
                while let Ok(late) = inbox.try_recv() {
                    match late {
                        Message::Event(Event::Workflow(_) | Event::Pod(_)) | Message::Report { .. } => {
                            self.deliver(workflow_ref.clone(), late)
                        }
                        Message::Event(event) => self.notify(&workflow_ref, event),
                        Message::Pull { .. } => {}
                    }
                }
            }
            None => {
                self.context.metrics.argo.error(ErrorCause::OperationPanic);
                tracing::error!(
                    subject.namespace = workflow_ref.namespace,
                    subject.name = workflow_ref.name,
                    "a workflow's worker has panicked; starting it afresh"
                );
                let pods: Vec<_> = self
                    .pods
                    .of_workflow(&workflow_ref.uid)
                    .filter(|pod| owner_of(pod) == workflow_ref)
                    .cloned()
                    .collect();
                self.start_worker(workflow_ref, None);
                pods.into_iter().for_each(|pod| drop(self.deliver_pod(pod)));
            }
        }
    }
}

fn ref_of(workflow: &Value) -> WorkflowRef {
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
