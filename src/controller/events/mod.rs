//! Tells of each workflow's transitions: all of them in the log, and those that matter as Events.
//!
//! No workflow waits for an Event or learns its fate. Events queue apart from all other requests,
//! leave at a bounded rate, are never sent twice, and are dropped when the queue is full.

mod chronicle;
mod denials;
mod event;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use podreeve_engine::reconciler::{Denial, Subject};
use podreeve_model::status::Workflow;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use self::chronicle::Chronicle;
pub use self::chronicle::{Change, Transition};
use super::api::{
    Api, {self},
};

const QUEUE: usize = 1000;
/// Twenty a second, for all workflows together.
const PACE: Duration = Duration::from_millis(50);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

/// The way to the task that sends Events.
#[derive(Clone)]
pub struct Outbox {
    queue: mpsc::Sender<Value>,
    dropped: Arc<AtomicUsize>,
}

impl Outbox {
    /// Starts that task, which ends with the last `Outbox`.
    pub fn open(api: &Api) -> Self {
        let ((queue, events), dropped) = (mpsc::channel(QUEUE), Arc::<AtomicUsize>::default());
        tokio::spawn(send(api.apart(), events, dropped.clone()));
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
        let failure = api.of(api::EVENTS, namespace).create(&event).await.err();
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
pub struct Herald {
    chronicle: Chronicle,
    allowance: event::Allowance,
    denials: denials::Denials,
    outbox: Outbox,
}

impl Herald {
    pub fn new(outbox: Outbox) -> Self {
        Self {
            chronicle: Chronicle::default(),
            allowance: event::Allowance::default(),
            denials: Default::default(),
            outbox,
        }
    }

    /// Call it with each stored version. One that it has seen costs nothing. Returns what was new.
    pub fn announce<'a>(&mut self, workflow: &'a Workflow, now: Timestamp) -> Vec<Transition<'a>> {
        let transitions = self.chronicle.compare(workflow);
        transitions.iter().for_each(log);
        self.outbox.post(event::choose(workflow, &transitions, &mut self.allowance, now));
        transitions
    }

    /// Call it after each poll. What it has told of lately costs nothing.
    pub fn announce_denials(&mut self, subject: &Subject, denials: &[Denial], now: Timestamp) {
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
        Change::Started => ("has started", None, None),
        Change::Waits(reason) => ("waits", None, Some(reason.label())),
        Change::Suspended => ("is suspended", None, None),
        Change::Resumed => ("is resumed", None, None),
        Change::Stopping => ("is stopping", None, None),
        Change::Ended(phase, cause) => ("has ended", Some(phase), cause.as_ref().map(|cause| cause.label())),
    };
    let (phase, detail) = (phase.map(tracing::field::display), Some(*message).filter(|it| !it.is_empty()));
    tracing::info!(node, phase, cause, detail, "{subject} {what}");
}
