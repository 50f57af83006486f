//! Reports each workflow's transitions: all of them in the log, and the important ones as Kubernetes Events.
//!
//! No workflow waits for an Event to be sent. Events have a queue of their own and a bounded rate, are never retried,
//! and are dropped when the queue is full.

mod denial_events;
mod transition_events;
mod transition_log;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use podreeve_engine::reconciler::{Denial, WorkflowRef};
use podreeve_model::status::Workflow;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use self::denial_events::DenialEvents;
use self::transition_events::EventBudget;
use self::transition_log::TransitionLog;
pub use self::transition_log::{Transition, TransitionKind};
use super::api::Api;
use crate::kubernetes::kinds;

const QUEUE_SIZE: usize = 1000;
/// Twenty a second, for all workflows together.
const SEND_INTERVAL: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// A handle on the task that sends Events.
#[derive(Clone)]
pub struct EventQueue {
    queue: mpsc::Sender<Value>,
    dropped: Arc<AtomicUsize>,
}

impl EventQueue {
    /// Starts that task, which ends with the last `EventQueue`.
    pub fn open(api: &Api) -> Self {
        let ((queue, events), dropped) = (mpsc::channel(QUEUE_SIZE), Arc::<AtomicUsize>::default());
        tokio::spawn(send(api.with_own_queue(), events, dropped.clone()));
        Self { queue, dropped }
    }

    fn post(&self, events: Vec<Value>) {
        let dropped = events.into_iter().filter_map(|event| self.queue.try_send(event).err()).count();
        self.dropped.fetch_add(dropped, Ordering::Relaxed);
    }
}

async fn send(api: Api, mut events: mpsc::Receiver<Value>, dropped: Arc<AtomicUsize>) {
    let mut quiet_until = Instant::now();
    while let Some(event) = events.recv().await {
        let began = Instant::now();
        let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
        let failure = api.of(kinds::EVENTS, namespace).create(&event).await.err();
        let count = dropped.fetch_add(failure.is_some().into(), Ordering::Relaxed);
        if (count > 0 || failure.is_some()) && began >= quiet_until {
            let (count, failure) = (dropped.swap(0, Ordering::Relaxed), failure.map(|it| it.to_string()));
            tracing::warn!(count, failure, "Events have been dropped");
            quiet_until = began + WARN_EVERY;
        }
        sleep_until(began + SEND_INTERVAL).await;
    }
}

/// Logs one workflow's transitions, and queues its Events.
pub struct EventRecorder {
    transition_log: TransitionLog,
    event_budget: EventBudget,
    denials: DenialEvents,
    queue: EventQueue,
}

impl EventRecorder {
    pub fn new(queue: EventQueue) -> Self {
        Self {
            transition_log: TransitionLog::default(),
            event_budget: EventBudget::default(),
            denials: Default::default(),
            queue,
        }
    }

    /// Records and returns the transitions since the last call. An unchanged resource version costs nothing.
    pub fn record<'a>(&mut self, workflow: &'a Workflow, now: Timestamp) -> Vec<Transition<'a>> {
        let transitions = self.transition_log.compare(workflow);
        transitions.iter().for_each(log);
        self.queue.post(transition_events::choose(workflow, &transitions, &mut self.event_budget, now));
        transitions
    }

    /// Takes each poll's denials. One that was reported recently makes no new Event.
    pub fn record_denials(&mut self, subject: &WorkflowRef, denials: &[Denial], now: Timestamp) {
        self.queue.post(self.denials.events(subject, denials, now));
    }
}

/// What the log adds to each line about a workflow. In JSON, a field called `name` would be hidden by
/// the span's own.
pub(super) fn span(namespace: &str, workflow: &str) -> tracing::Span {
    tracing::info_span!("workflow", namespace, workflow)
}

/// The worker's span adds the namespace and the workflow.
fn log(Transition { node, change, message }: &Transition) {
    let (subject, node) = node.map_or(("the workflow", None), |node| ("a step", Some(&node.name)));
    let (what, phase, cause) = match change {
        TransitionKind::Started => ("has started", None, None),
        TransitionKind::Waits(reason) => ("waits", None, Some(reason.label())),
        TransitionKind::Suspended => ("is suspended", None, None),
        TransitionKind::Resumed => ("is resumed", None, None),
        TransitionKind::Stopping => ("is stopping", None, None),
        TransitionKind::Ended(phase, cause) => {
            ("has ended", Some(phase), cause.as_ref().map(|cause| cause.label()))
        }
    };
    let (phase, detail) = (phase.map(tracing::field::display), Some(*message).filter(|it| !it.is_empty()));
    tracing::info!(node, phase, cause, detail, "{subject} {what}");
}
