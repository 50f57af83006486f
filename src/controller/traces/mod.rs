//! Sends each workflow's trace to an OpenTelemetry collector, over OTLP/HTTP.
//!
//! No workflow waits for the collector. Spans have a queue with a bound in bytes, and are dropped when it is full.

mod exporter;
pub mod otlp;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use podreeve_engine::trace::{Span, Trace};
use prometheus::IntCounter;
use prost::Message;
use tokio::sync::{Semaphore, mpsc};

use self::exporter::{Exporter, Queued};
use self::settings::{Settings, SettingsError};

/// Some 7,000 steps with their stages.
const QUEUE_BYTES: u32 = 8 * 1024 * 1024;
/// How long a leader that is shutting down waits for the collector, after it has released the Lease.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// A handle on the task that sends spans.
#[derive(Clone)]
pub struct SpanQueue {
    queue: mpsc::UnboundedSender<Queued>,
    /// A permit for each byte. A span holds its permits until it has been sent or dropped.
    room: Arc<Semaphore>,
    dropped: IntCounter,
    /// The share of workflows that are traced.
    pub ratio: f64,
}

impl SpanQueue {
    /// Starts that task, if the environment asks for traces. A mistake there turns traces off and nothing else.
    pub fn from_environment(dropped: IntCounter) -> Option<Self> {
        let settings = Settings::read(|name| std::env::var(name).ok());
        let opened = settings.and_then(|settings| settings.map(|it| Self::open(it, dropped)).transpose());
        opened.inspect_err(|error| tracing::error!("{error}; no traces are sent")).ok()?
    }

    fn open(settings: Settings, dropped: IntCounter) -> Result<Self, SettingsError> {
        let ((queue, spans), ratio) = (mpsc::unbounded_channel(), settings.ratio);
        tokio::spawn(Exporter::new(settings, dropped.clone())?.run(spans));
        Ok(Self { queue, room: Semaphore::new(QUEUE_BYTES as usize).into(), dropped, ratio })
    }

    pub fn samples(&self, workflow_uid: &str) -> bool {
        Trace::new(workflow_uid, 0).is_sampled(self.ratio)
    }

    pub fn post(&self, span: Span) {
        let encoded = otlp::Span::from(span).encode_to_vec();
        let bytes = u32::try_from(encoded.len() + size_of::<Queued>()).unwrap_or(u32::MAX);
        let room = self.room.clone().try_acquire_many_owned(bytes);
        if !room.is_ok_and(|room| self.queue.send((encoded, room)).is_ok()) {
            self.dropped.inc();
        }
    }

    /// Waits a short while for the queue to empty.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, self.room.acquire_many(QUEUE_BYTES)).await;
    }
}

#[cfg(test)]
mod tests;
