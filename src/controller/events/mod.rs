//! Tells of each workflow's transitions: all of them in the log, and those that matter as Events.
//!
//! No workflow waits for an Event or learns its fate. Events queue apart from all other requests,
//! leave at a bounded rate, are never sent twice, and are dropped when the queue is full.

mod denials;
mod event;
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

use self::transition_log::TransitionLog;
pub use self::transition_log::{Transition, TransitionKind};
use super::api::Api;
use crate::kubernetes::kinds;

const QUEUE: usize = 1000;
/// Twenty a second, for all workflows together.
const PACE: Duration = Duration::from_millis(50);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

/// The way to the task that sends Events.
#[derive(Clone)]
pub struct EventQueue {
    queue: mpsc::Sender<Value>,
    dropped: Arc<AtomicUsize>,
}

impl EventQueue {
    /// Starts that task, which ends with the last `EventQueue`.
    pub fn open(api: &Api) -> Self {
        let ((queue, events), dropped) = (mpsc::channel(QUEUE), Arc::<AtomicUsize>::default());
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
            quiet_until = began + COMPLAIN_EVERY;
        }
        sleep_until(began + PACE).await;
    }
}

/// Speaks for one workflow.
pub struct EventRecorder {
    transition_log: TransitionLog,
    event_budget: event::EventBudget,
    denials: denials::Denials,
    outbox: EventQueue,
}

impl EventRecorder {
    pub fn new(outbox: EventQueue) -> Self {
        Self {
            transition_log: TransitionLog::default(),
            event_budget: event::EventBudget::default(),
            denials: Default::default(),
            outbox,
        }
    }

    /// Call it with each stored version. One that it has seen costs nothing. Returns what was new.
    pub fn announce<'a>(&mut self, workflow: &'a Workflow, now: Timestamp) -> Vec<Transition<'a>> {
        let transitions = self.transition_log.compare(workflow);
        transitions.iter().for_each(log);
        self.outbox.post(event::choose(workflow, &transitions, &mut self.event_budget, now));
        transitions
    }

    /// Call it after each poll. What it has told of lately costs nothing.
    pub fn announce_denials(&mut self, subject: &WorkflowRef, denials: &[Denial], now: Timestamp) {
        self.outbox.post(self.denials.events(subject, denials, now));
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
