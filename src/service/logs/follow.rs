//! Follows logs: opens a stream for each step when it starts, and keeps it open until the step ends.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{Phase, Workflow};
use tokio::time::sleep;

use super::follow_items::FollowedItems;
use super::reader::Reader;
use super::{Log, LogSink, LogWarning, LogsError};
use crate::service::{Cluster, Error, WatchUpdate, Watched};

pub const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// Once the workflow has ended, a stream that is silent for this long is taken to come from a lost node.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the workflow as it was last seen. That is before its end if only one step was followed, or if
/// the sink has closed.
pub async fn follow(
    cluster: &Cluster,
    reader: &Reader<'_, impl LogSink>,
    workflow: Workflow,
) -> Result<Watched, LogsError> {
    let metadata = workflow.metadata.clone();
    let mut past = reader.options.logs(&workflow);
    past.retain(|log| log.node.phase.is_finished());
    let mut begun: BTreeSet<_> = past.iter().map(Log::key).collect();
    reader.read_all(&workflow, &past).await?;

    let mut watch = cluster.watch(vec![workflow])?;
    // A log whose pod had gone is read from the store instead, once its step has finished.
    let (mut streams, mut podless) = (FuturesUnordered::new(), BTreeSet::new());
    let items = FollowedItems::default();
    let (mut reused_streams, mut reused_begun) = (FuturesUnordered::new(), HashSet::new());
    while !reader.sink.is_closed() {
        let Watched { workflow, .. } = &watch.workflows[0];
        let is_over = watch.is_over() || reader.options.has_step_ended(workflow);
        let mut logs = Vec::new();
        for log in reader.options.logs(workflow) {
            if log.node.phase.is_finished() && podless.remove(&log.key()) {
                reader.read_stored(workflow, &log).await?;
            } else if !begun.contains(&log.key()) {
                logs.push(log);
            }
        }
        for log in items.update(workflow, &mut logs, is_over) {
            if reused_begun.insert(log.clone()) {
                reused_streams.push(items.stream(cluster, reader, log));
            }
        }
        for log in logs.into_iter().filter(|log| log.node.phase != Phase::Pending) {
            let metadata = &metadata;
            begun.insert(log.key());
            streams.push(async move { (log.key(), stream(cluster, reader, metadata, &log).await) });
        }
        // An item that has come and gone between two updates may have run in any pod.
        let missed = if reused_streams.is_empty() { items.take_finished() } else { HashSet::new() };
        if !missed.is_empty() {
            let mut logs = reader.options.logs(workflow);
            logs.retain(|log| missed.contains(&log.key()));
            reader.read_all(workflow, &logs).await?;
        }
        let are_own_pods_read = is_over && streams.is_empty();
        if are_own_pods_read && reused_streams.is_empty() {
            break;
        }
        let lines = reader.lines_from_pods();
        tokio::select! {
            update = watch.next(), if !is_over => {
                if let WatchUpdate::Outage(error) = update? {
                    reader.sink.warn(LogWarning::Outage(error));
                }
            }
            Some((key, had_pod)) = streams.next() => podless.extend((!had_pod?).then_some(key)),
            Some(read) = reused_streams.next() => read?,
            // A reused pod outlives the items that were asked for.
            () = items.settled(), if are_own_pods_read => break,
            () = sleep(SILENCE_TIMEOUT), if is_over => {
                if reader.lines_from_pods() == lines {
                    reader.sink.warn(LogWarning::SilentNode);
                    break;
                }
            }
        }
    }
    Ok(watch.workflows.remove(0))
}

/// Reads a log until its container has ended, and reconnects whenever the stream breaks. Returns whether
/// the pod was there to be read.
async fn stream(
    cluster: &Cluster,
    reader: &Reader<'_, impl LogSink>,
    workflow: &Metadata,
    log: &Log,
) -> Result<bool, LogsError> {
    let mut latest = None;
    while !reader.sink.is_closed() {
        let pod = match cluster.pod_of(workflow, &log.node).await {
            Ok(Some(pod)) if reader.has_container(&pod, log) => pod,
            Ok(pod) => return Ok(pod.is_some() || latest.is_some()),
            Err(error) if error.is_transient() => {
                sleep(RECONNECT_DELAY).await;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let container = pod.container(&log.container);
        let has_ended = pod.is_over() || container.is_some_and(|it| it.terminated().is_some());
        if container.is_some_and(|it| it.was_created()) {
            match reader.read_pod(cluster, &pod, log, true, &mut latest).await? {
                Err(error @ Error::Forbidden(_)) => return Err(error.into()),
                Err(error) if has_ended => reader.record_failure(log, error),
                _ => {}
            }
        }
        if has_ended {
            break;
        }
        sleep(RECONNECT_DELAY).await;
    }
    Ok(true)
}
