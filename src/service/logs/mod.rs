//! Reads what a workflow's steps have written: from their pods, or else from where `archiveLogs` stored it.
//!
//! A log can be endless, so its lines go to a [`LogSink`] as they are read.

mod follow;
mod follow_items;
mod items;
mod lines;
mod read_items;
mod reader;
mod select;
mod split;
mod spool;
mod stored;

use std::io;

use jiff::Timestamp;
use podreeve_engine::diagnosis::warm;
use podreeve_model::status::{Node, NodeId, Workflow};
use regex::bytes::Regex;

pub use self::items::{ItemLogs, ItemQuery};
use self::reader::Reader;
pub use self::stored::StoredLogError;
use super::{Cluster, Error, Source, Watched, wait};

/// Which logs to read, and which of their lines.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// A step with all that is in it, or a pod. The default is every step.
    pub step: Option<String>,
    /// A sidecar or an init container, instead of the step's own.
    pub container: Option<String>,
    /// Whether to go on until the workflow, or the step, has ended. It has no effect on a local run.
    pub follow: bool,
    pub tail: Option<usize>,
    pub since: Option<Timestamp>,
    /// Whether the sink gets each line's time.
    pub timestamps: bool,
    pub grep: Option<Regex>,
    /// Replaces the address of the store that holds logs, which is often one that only pods can reach.
    pub store_endpoint: Option<String>,
}

/// One container's log.
#[derive(Clone)]
pub struct Log {
    /// The node of the container's pod.
    pub node: Node,
    pub container: String,
    /// The name that tells its lines from other logs'. It is `None` if this log alone was asked for.
    pub label: Option<String>,
    /// The name of the reused pod in which it has been found.
    pub reused_pod: Option<String>,
}

/// A node and a container.
type LogKey = (NodeId, String);

impl Log {
    pub fn key(&self) -> LogKey {
        (self.node.id.clone(), self.container.clone())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogOrigin {
    Pod,
    /// The artifact that `archiveLogs` stored.
    ArchivedLog,
    /// The last lines of a failed step, which the archive has kept.
    KeptLines,
}

/// Takes the lines of logs. Those of one log come in order, and those of followed logs are mixed.
pub trait LogSink {
    /// `line` has its line end, unless the log ends without one or the line was too long and is split.
    fn write(&self, log: &Log, time: Option<Timestamp>, line: &[u8]) -> io::Result<()>;

    /// Called before a log's lines.
    fn origin(&self, _: &Log, _: LogOrigin) {}

    /// Awaited between lines, so that a sink can hold the reading back.
    fn ready(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    fn warn(&self, warning: LogWarning);

    /// Whether nobody wants more lines, so that reading can stop.
    fn is_closed(&self) -> bool;
}

#[derive(Debug, thiserror::Error)]
pub enum LogsError {
    #[error("local logs have no times")]
    LocalTimes,
    #[error("{workflow} has no step or pod {step:?}; `podreeve get {workflow} -o wide` lists them")]
    NoSuchStep { workflow: String, step: String },
    #[error("the items of {step} share pod {pod}; name one item, or {step} for them all")]
    ReusedPod { pod: String, step: String },
    #[error("no pod has that container; choose one with -c: {0}")]
    NoSuchContainer(String),
    #[error("cannot show the log of {step}: {reason}")]
    Unreadable { step: String, reason: String },
    #[error("{}; `archiveLogs: true` keeps logs", pods_gone(.first, *.more))]
    PodsGone { first: String, more: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Something that is wrong, and does not end the request.
#[derive(Debug, thiserror::Error)]
pub enum LogWarning {
    #[error("{0}; trying again")]
    Outage(Error),
    #[error("a pod's node does not answer, so its log may lack its end")]
    SilentNode,
    /// Some logs could not be shown.
    #[error(transparent)]
    Incomplete(LogsError),
}

/// Writes the logs of the workflow `name` to `sink`, in running order.
pub async fn logs(
    source: &Source,
    name: &str,
    options: &LogOptions,
    sink: &impl LogSink,
) -> Result<(), LogsError> {
    logs_of(source, source.workflow(name).await?, options, sink).await
}

pub async fn logs_of(
    source: &Source,
    mut workflow: Workflow,
    options: &LogOptions,
    sink: &impl LogSink,
) -> Result<(), LogsError> {
    let reader = Reader::new(source, options, sink);
    if let Some((cluster, name)) = source.cluster().zip(options.step.as_ref())
        && name.starts_with(workflow.name())
        && options.named_nodes(&workflow).is_empty()
        && let Ok(Some(pod)) = cluster.within(&workflow.metadata.namespace).find_pod(name).await
        && let Some(reuse) = warm::reuse_of(&pod)
    {
        return Err(LogsError::ReusedPod { pod: name.clone(), step: reuse.step });
    }
    match source.cluster() {
        Some(cluster) if options.follow => {
            workflow = follow::follow(cluster, &reader, workflow).await?.workflow
        }
        None if options.timestamps || options.since.is_some() => return Err(LogsError::LocalTimes),
        _ => reader.read_all(&workflow, &options.logs(&workflow)).await?,
    }
    // A followed step may appear at any time, so only now is it certain that the workflow has none.
    if let Some(step) = &options.step
        && options.named_nodes(&workflow).is_empty()
        && !sink.is_closed()
    {
        return Err(LogsError::NoSuchStep { workflow: workflow.name().into(), step: step.clone() });
    }
    reader.finish()
}

/// Follows every log of the workflows, and returns the workflows as they ended. A log that is missing is
/// only a warning here.
pub async fn follow_until_ended(
    cluster: &Cluster,
    workflows: Vec<Workflow>,
    sink: &impl LogSink,
) -> Result<Vec<Watched>, LogsError> {
    let (source, options) = (Source::Cluster(cluster.clone()), LogOptions::default());
    let reader = Reader::new(&source, &options, sink);
    let follow_one = async |workflow| {
        let mut watched = follow::follow(cluster, &reader, workflow).await?;
        // The caller wants the outcome even if the sink has closed.
        if !watched.is_over() {
            watched = wait::until_ended(cluster, vec![watched.workflow], drop).await?.remove(0);
        }
        Ok::<_, LogsError>(watched)
    };
    let ended = futures::future::try_join_all(workflows.into_iter().map(&follow_one)).await?;
    reader.finish().unwrap_or_else(|error| sink.warn(LogWarning::Incomplete(error)));
    Ok(ended)
}

fn pods_gone(first: &str, more: usize) -> String {
    match more {
        0 => format!("the pod of {first} has gone, and its log is not archived"),
        _ => format!("the pods of {first} and {more} more have gone, and their logs are not archived"),
    }
}
