//! The task that drives one workflow's reconciler: events in, requests and directives out.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::diagnosis;
use podreeve_engine::reconciler::{Event, Executor, Reconciler, RequestError, SharedState, WorkflowRef};
use podreeve_engine::trace::TraceRecorder;
use podreeve_protocol::{Directive, Report};
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::baselines::Baselines;
use super::memoization::{HitQueue, HitRecorder};
use super::requests::perform;
use crate::controller::api::Api;
use crate::controller::events::{EventQueue, EventRecorder};
use crate::controller::metrics::{Metrics, WorkflowMetrics};
use crate::controller::registry::Registries;
use crate::controller::timer::sleep_until;
use crate::controller::traces::SpanQueue;
use crate::kubernetes::namespace_semaphore::NamespaceSemaphore;

/// How many workers of one namespace may be sending their first requests. In a burst of new workflows the others
/// wait, in order and in little memory, so that running workflows still get through to the API server.
pub const MAX_STARTING_PER_NAMESPACE: usize = 8;
/// The same for all namespaces together. It is higher, since all of one namespace's requests may hang.
pub const MAX_STARTING: u32 = 24;
/// How many refusals by quotas a busy worker can fall behind.
pub const QUOTA_BACKLOG: usize = 256;
/// A worker that is still busy after this long counts as started.
const START_TIME: SignedDuration = SignedDuration::from_secs(2);

/// What all workers share.
#[derive(Clone)]
pub struct Context {
    pub api: Api,
    pub shared_state: watch::Receiver<Arc<SharedState>>,
    /// When an earlier leader's last request will have timed out.
    pub doubt_until: Timestamp,
    pub starting_permits: Arc<NamespaceSemaphore>,
    /// `None` if traces are off.
    pub spans: Option<SpanQueue>,
    pub metrics: Arc<Metrics>,
    pub registries: Arc<Registries>,
    pub baselines: Arc<Baselines>,
    pub events: EventQueue,
    pub cache_hits: HitQueue,
    /// The namespaces in which a quota has just refused a step's pod.
    pub over_quota: broadcast::Sender<Arc<str>>,
}

pub enum Message {
    Event(Event),
    /// A report, with the channel on which directives go back to its executor.
    Report {
        pod_uid: String,
        report: Box<Report>,
        replies: mpsc::UnboundedSender<Directive>,
    },
    /// The Event of an image pull, which only the trace needs.
    Pull {
        pod_uid: String,
        event: Box<diagnosis::Event>,
    },
}

pub type Mailbox = mpsc::UnboundedSender<Message>;

/// Runs until the reconciler has nothing left to do. Returns the inbox, since messages may arrive in it after that.
pub async fn work(
    workflow_ref: WorkflowRef,
    mut context: Context,
    mut inbox: mpsc::UnboundedReceiver<Message>,
) -> mpsc::UnboundedReceiver<Message> {
    let mut metrics = WorkflowMetrics::new(context.metrics.clone(), workflow_ref.uid.clone());
    let mut starting = Some(context.starting_permits.acquire(&workflow_ref.namespace).await);
    let started_by = Timestamp::now() + START_TIME;
    let workflow_ref = Arc::new(workflow_ref);
    context.api = context.api.new_sender();
    let mut reconciler = Reconciler::new(WorkflowRef::clone(&workflow_ref), context.doubt_until);
    let mut executors: HashMap<Executor, mpsc::UnboundedSender<Directive>> = HashMap::new();
    let mut disconnects = FuturesUnordered::new();
    let mut recorder = EventRecorder::new(context.events.clone());
    let mut cache_hits = HitRecorder::new(context.cache_hits.clone());
    let mut requests = JoinSet::new();
    let spans = context.spans.clone().filter(|spans| spans.samples(&workflow_ref.uid));
    let mut trace = spans.map(|spans| (TraceRecorder::default(), spans));
    let (mut batch, mut wake, mut over_quota) = (Vec::new(), None, None);
    loop {
        tokio::select! {
            1.. = inbox.recv_many(&mut batch, usize::MAX) => {}
            Some(Ok(done)) = requests.join_next() => batch.push(Message::Event(done)),
            Some(executor) = disconnects.next() => {
                // The executor may have reconnected before its old connection was found to be dead.
                if executors.get(&executor).is_none_or(mpsc::UnboundedSender::is_closed) {
                    executors.remove(&executor);
                    batch.insert(0, Message::Event(Event::Disconnected(executor)));
                }
            }
            Ok(()) = context.shared_state.changed() => batch.push(Message::Event(Event::SharedStateChanged)),
            () = quota_exceeded(&mut over_quota, &workflow_ref.namespace) => batch.push(Message::Event(Event::QuotaExceeded)),
            () = sleep_until(wake) => {}
        }
        batch.extend(std::iter::from_fn(|| requests.try_join_next()).flatten().map(Message::Event));
        let now = Timestamp::now();
        for message in std::mem::take(&mut batch) {
            let event = match message {
                Message::Event(event) => event,
                Message::Pull { pod_uid, event } => {
                    if let Some((trace, _)) = &mut trace {
                        trace.see_pull(&pod_uid, *event);
                    }
                    continue;
                }
                Message::Report { pod_uid, report, replies } => {
                    let executor = Executor { pod_uid: pod_uid.clone(), container: report.container.clone() };
                    let known = executors.insert(executor.clone(), replies.clone());
                    if known.is_none_or(|known| !known.same_channel(&replies)) {
                        disconnects.push(async move {
                            replies.closed().await;
                            executor
                        });
                    }
                    if let Some((trace, _)) = &mut trace {
                        trace.see_report(&pod_uid, &report);
                    }
                    Event::Report { pod_uid, report }
                }
            };
            if let (Some((trace, _)), Event::Pod(pod)) = (&mut trace, &event) {
                trace.see_pod(pod);
            }
            metrics.handle(&event, now);
            reconciler.handle(event, now);
        }
        let shared_state = context.shared_state.borrow().clone();
        // This thread may be driving tokio's sockets and timers, so it gives those to another before a slow poll.
        let mut output = match reconciler.may_be_slow() {
            true => tokio::task::block_in_place(|| reconciler.poll(&shared_state, now)),
            false => reconciler.poll(&shared_state, now),
        };
        wake = output.wake;
        if output.is_over_quota {
            let _ = context.over_quota.send(workflow_ref.namespace.as_str().into()); // nobody may have a warm pod
        }
        // Only these workers listen, so a full quota does not wake thousands.
        over_quota = reconciler
            .has_warm_pods()
            .then(|| over_quota.take().unwrap_or_else(|| context.over_quota.subscribe()));
        metrics.polled(&mut output, now);
        recorder.record_denials(&workflow_ref, &output.denials, now);
        for (executor, directive) in output.directives {
            // If the executor has hung up, it reports when it is back, and is told again.
            _ = executors.get(&executor).map(|replies| replies.send(directive));
        }
        for request in output.requests {
            let (api, config, workflow_ref, kind) = (
                context.api.clone(),
                shared_state.config.clone(),
                workflow_ref.clone(),
                request.kind.clone(),
            );
            tracing::debug!(?kind, "asking");
            let (registries, baselines) = (context.registries.clone(), context.baselines.clone());
            let performed = Box::pin(async move {
                perform(&api, &registries, &baselines, &config, &workflow_ref, request).await
            });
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
        let transitions = reconciler.workflow().map(|workflow| recorder.record(workflow, now));
        metrics.stored(reconciler.workflow(), &transitions.unwrap_or_default());
        reconciler.workflow().inspect(|workflow| cache_hits.record(workflow));
        if let Some((trace, spans)) = &mut trace {
            trace.poll(reconciler.workflow(), now, &mut |span| spans.post(span));
        }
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

async fn quota_exceeded(listener: &mut Option<broadcast::Receiver<Arc<str>>>, namespace: &str) {
    let Some(listener) = listener else { return std::future::pending().await };
    // A refusal that is missed is repeated within seconds.
    while listener.recv().await.ok().as_deref() != Some(namespace) {}
}
