//! A workflow's logs as a stream, which is read no faster than its client takes it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use jiff::Timestamp;
use podreeve_model::status::{Workflow, names};

use super::error::ApiError;
use crate::service::Source;
use crate::service::logs::{self, Log, LogOptions, LogOrigin, LogSink, LogWarning, LogsError};

/// The reader pauses at this many events that have not been taken, or after one long line.
const MAX_WAITING: usize = 64;
const LONG_LINE: usize = 16 * 1024;
/// A local run's logs are files, which are read again.
const LOCAL_INTERVAL: Duration = Duration::from_millis(500);

pub enum LogEvent {
    /// Where the lines of one log that follow come from.
    Origin {
        pod: String,
        origin: LogOrigin,
    },
    /// Without its line end.
    Line {
        pod: String,
        /// The pod that has the line, if no pod has the name `pod`.
        reused_pod: Option<String>,
        label: Option<String>,
        time: Option<Timestamp>,
        text: String,
    },
    Warning(String),
    /// The last event, if there is one.
    Failed(ApiError),
}

#[derive(Default)]
struct Sink {
    workflow: Mutex<String>,
    waiting: Mutex<VecDeque<LogEvent>>,
    /// For each node's container, how many lines this reading has met and how many have been sent.
    counts: Mutex<HashMap<(String, String), (usize, usize)>>,
}

pub fn open(
    source: Source,
    name: impl Into<String>,
    options: LogOptions,
) -> impl Stream<Item = LogEvent> + Send + 'static {
    let name = name.into();
    events(|sink| async move { read(&source, &name, options, &sink).await }.boxed())
}

/// For a workflow from the archive, whose name may by now be another's.
pub fn open_archived(
    source: Source,
    workflow: Workflow,
    options: LogOptions,
) -> impl Stream<Item = LogEvent> + Send + 'static {
    events(|sink| {
        *locked(&sink.workflow) = workflow.name().into();
        async move { logs::logs_of(&source, workflow, &options, &*sink).await }.boxed()
    })
}

type Reading = BoxFuture<'static, Result<(), LogsError>>;

fn events(start: impl FnOnce(Arc<Sink>) -> Reading) -> impl Stream<Item = LogEvent> + Send + 'static {
    let sink = Arc::new(Sink::default());
    let mut reading = Some(start(sink.clone()));
    // The reader is polled only once all that it has written is taken.
    futures::stream::poll_fn(move |context| {
        let is_empty = locked(&sink.waiting).is_empty();
        if let Some(Poll::Ready(result)) =
            reading.as_mut().filter(|_| is_empty).map(|it| it.poll_unpin(context))
        {
            reading = None;
            locked(&sink.waiting).extend(result.err().map(|error| LogEvent::Failed(error.into())));
        }
        match locked(&sink.waiting).pop_front() {
            None if reading.is_some() => Poll::Pending,
            event => Poll::Ready(event),
        }
    })
}

async fn read(source: &Source, name: &str, mut options: LogOptions, sink: &Sink) -> Result<(), LogsError> {
    let polls = options.follow && source.cluster().is_none();
    if polls {
        options.tail = None;
    }
    loop {
        let workflow = source.workflow(name).await?;
        let is_last = !polls || workflow.status.is_finished();
        *locked(&sink.workflow) = workflow.name().into();
        let result = logs::logs_of(source, workflow, &options, sink).await;
        if is_last {
            return result;
        }
        locked(&sink.counts).values_mut().for_each(|(met, _)| *met = 0);
        tokio::time::sleep(LOCAL_INTERVAL).await;
    }
}

impl Sink {
    fn pod(&self, log: &Log) -> String {
        names::pod_name(&locked(&self.workflow), &log.node)
    }
}

impl LogSink for Sink {
    fn write(&self, log: &Log, time: Option<Timestamp>, line: &[u8]) -> io::Result<()> {
        let mut counts = locked(&self.counts);
        let (met, sent) = counts.entry(log.key()).or_default();
        *met += 1;
        if met > sent {
            *sent = *met;
            let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line)).into();
            locked(&self.waiting).push_back(LogEvent::Line {
                pod: self.pod(log),
                reused_pod: log.reused_pod.clone(),
                label: log.label.clone(),
                time,
                text,
            });
        }
        Ok(())
    }

    fn origin(&self, log: &Log, origin: LogOrigin) {
        if !locked(&self.counts).contains_key(&log.key()) {
            locked(&self.waiting).push_back(LogEvent::Origin { pod: self.pod(log), origin });
        }
    }

    async fn ready(&self) {
        let is_full = {
            let waiting = locked(&self.waiting);
            waiting.len() >= MAX_WAITING
                || matches!(waiting.back(), Some(LogEvent::Line { text, .. }) if text.len() > LONG_LINE)
        };
        if is_full {
            tokio::task::yield_now().await;
        }
    }

    fn warn(&self, warning: LogWarning) {
        locked(&self.waiting).push_back(LogEvent::Warning(warning.to_string()));
    }

    /// A client that has gone drops the stream, and the reader with it.
    fn is_closed(&self) -> bool {
        false
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
