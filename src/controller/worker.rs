//! The task that drives one workflow's reconciler: events in, requests and directives out.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::reconciler::{Event, Executor, Reconciler, RequestError, SharedState, WorkflowRef};
use podreeve_protocol::{Directive, Report};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::api::Api;
use super::events::{EventQueue, EventRecorder};
use super::metrics::{Metrics, WorkflowMetrics};
use super::registry::Registries;
use super::requests::perform;
use crate::kubernetes::namespace_semaphore::NamespaceSemaphore;

/// How many workers of one namespace may be busy with their first requests. In a burst of workflows the rest wait,
/// in order and in little memory, and running workflows and their kubelets keep their share of the API server.
pub const STARTERS_PER_NAMESPACE: usize = 8;
/// The same for all namespaces together. It is more, since one namespace's requests may all hang.
pub const STARTERS: u32 = 24;
/// A worker that is still busy after this long counts as started.
const START_TIME: SignedDuration = SignedDuration::from_secs(2);

/// What all workers share.
#[derive(Clone)]
pub struct Context {
    pub api: Api,
    pub shared_state: watch::Receiver<Arc<SharedState>>,
    /// When an earlier leader's last request will have timed out.
    pub doubt_until: Timestamp,
    pub starters: Arc<NamespaceSemaphore>,
    pub metrics: Arc<Metrics>,
    pub registries: Arc<Registries>,
    pub events: EventQueue,
}

pub enum Message {
    Event(Event),
    /// A report, with the way back to the executor that sent it.
    Report {
        pod_uid: String,
        report: Box<Report>,
        replies: mpsc::Sender<Directive>,
    },
}

pub type Mailbox = mpsc::UnboundedSender<Message>;

/// Returns when the reconciler has nothing left to do, with whatever has come too late for it.
pub async fn work(
    subject: WorkflowRef,
    mut context: Context,
    mut inbox: mpsc::UnboundedReceiver<Message>,
) -> mpsc::UnboundedReceiver<Message> {
    let mut share = WorkflowMetrics::new(context.metrics.clone(), subject.uid.clone());
    let mut starting = Some(context.starters.acquire(&subject.namespace).await);
    let started_by = Timestamp::now() + START_TIME;
    let subject = Arc::new(subject);
    context.api = context.api.new_sender();
    let mut reconciler = Reconciler::new(WorkflowRef::clone(&subject), context.doubt_until);
    let mut executors: HashMap<Executor, mpsc::Sender<Directive>> = HashMap::new();
    let mut hang_ups = FuturesUnordered::new();
    let mut recorder = EventRecorder::new(context.events.clone());
    let mut requests = JoinSet::new();
    let (mut batch, mut wake) = (Vec::new(), None);
    loop {
        tokio::select! {
            1.. = inbox.recv_many(&mut batch, usize::MAX) => {}
            Some(Ok(done)) = requests.join_next() => batch.push(Message::Event(done)),
            Some(executor) = hang_ups.next() => {
                // It may have connected again before its old connection was found to be dead.
                if executors.get(&executor).is_none_or(mpsc::Sender::is_closed) {
                    executors.remove(&executor);
                    batch.insert(0, Message::Event(Event::Disconnected(executor)));
                }
            }
            Ok(()) = context.shared_state.changed() => batch.push(Message::Event(Event::SharedStateChanged)),
            () = sleep_until(wake) => {}
        }
        batch.extend(std::iter::from_fn(|| requests.try_join_next()).flatten().map(Message::Event));
        let now = Timestamp::now();
        for message in std::mem::take(&mut batch) {
            let event = match message {
                Message::Event(event) => event,
                Message::Report { pod_uid, report, replies } => {
                    let executor = Executor { pod_uid: pod_uid.clone(), container: report.container.clone() };
                    let known = executors.insert(executor.clone(), replies.clone());
                    if known.is_none_or(|known| !known.same_channel(&replies)) {
                        hang_ups.push(async move {
                            replies.closed().await;
                            executor
                        });
                    }
                    Event::Report { pod_uid, report }
                }
            };
            share.handle(&event, now);
            reconciler.handle(event, now);
        }
        let shared_state = context.shared_state.borrow().clone();
        // This thread may be the one that watches every socket and timer, so a long pass hands that on first.
        let mut output = match reconciler.may_be_slow() {
            true => tokio::task::block_in_place(|| reconciler.poll(&shared_state, now)),
            false => reconciler.poll(&shared_state, now),
        };
        wake = output.wake;
        share.polled(&mut output, now);
        recorder.announce_denials(&subject, &output.denials, now);
        for (executor, directive) in output.directives {
            // An executor that is not listening is told again when it next reports.
            executors.get(&executor).inspect(|replies| _ = replies.try_send(directive));
        }
        for request in output.requests {
            let (api, config, subject, kind) =
                (context.api.clone(), shared_state.config.clone(), subject.clone(), request.kind.clone());
            tracing::debug!(?kind, "asking");
            let registries = context.registries.clone();
            let performed =
                Box::pin(async move { perform(&api, &registries, &config, &subject, request).await });
            let reply = async move {
                let caught = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(performed)).await;
                Event::Done(
                    kind,
                    caught.unwrap_or_else(|_| {
                        Err(RequestError::Unknown("the controller met a fault of its own".into()))
                    }),
                )
            };
            requests.spawn(reply.in_current_span());
        }
        starting.take_if(|_| requests.is_empty() || now >= started_by);
        wake = wake.into_iter().chain(starting.as_ref().map(|_| started_by)).min();
        let transitions = reconciler.workflow().map(|workflow| recorder.announce(workflow, now));
        share.stored(reconciler.workflow(), &transitions.unwrap_or_default());
        if reconciler.is_done() && inbox.is_empty() {
            let phase = reconciler.workflow().and_then(|workflow| workflow.status.phase);
            tracing::info!(
                phase = phase.map_or("deleted".into(), |phase| phase.to_string()),
                "nothing of the workflow is left running"
            );
            return inbox;
        }
    }
}

pub async fn sleep_until(time: Option<Timestamp>) {
    match time {
        Some(time) => {
            tokio::time::sleep(time.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await
        }
        None => std::future::pending().await,
    }
}
