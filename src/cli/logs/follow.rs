//! `logs -f`: a stream for each step that runs, from its start to its end.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::{Phase, Workflow};
use tokio::time::sleep;

use super::Log;
use super::reader::Reader;
use crate::cli::verb::CommandResult;
use crate::cli::{following, output};
use crate::service::{
    Cluster, Watched, {self},
};

/// Between two tries at a stream.
const PAUSE: Duration = Duration::from_millis(500);
/// When all has ended, a stream that is silent for this long is one from a node that was lost.
const SILENCE: Duration = Duration::from_secs(30);

/// Returns the workflow as it was last seen, which is before its end if only a step was followed, or the
/// reader has left.
pub async fn follow(cluster: &Cluster, reader: &Reader<'_>, workflow: Workflow) -> CommandResult<Watched> {
    let key = |log: &Log| (log.node.id.clone(), log.container.clone());
    let metadata = workflow.metadata.clone();
    let mut past = reader.options.logs(&workflow);
    past.retain(|log| log.node.phase.is_finished());
    let mut begun: BTreeSet<_> = past.iter().map(key).collect();
    reader.show_all(&workflow, &past).await?;

    let mut watch = cluster.watch(vec![workflow])?;
    let (mut streams, mut podless) = (FuturesUnordered::new(), BTreeSet::new());
    while !output::is_closed() {
        let Watched { workflow, .. } = &watch.workflows[0];
        for log in reader.options.logs(workflow).into_iter().filter(|log| log.node.phase != Phase::Pending) {
            if log.node.phase.is_finished() && podless.remove(&key(&log)) {
                reader.show_archived(workflow, &log).await?;
            } else if begun.insert(key(&log)) {
                let metadata = &metadata;
                streams.push(async move { (key(&log), stream(cluster, reader, metadata, &log).await) });
            }
        }
        let is_over = watch.is_over() || reader.options.has_step_ended(workflow);
        if is_over && streams.is_empty() {
            break;
        }
        let lines = reader.lines.get();
        tokio::select! {
            news = watch.next(), if !is_over => following::mention(news?),
            Some((key, had_pod)) = streams.next() => podless.extend((!had_pod?).then_some(key)),
            () = sleep(SILENCE), if is_over => {
                if reader.lines.get() == lines {
                    output::warn("a pod's node does not answer, so its log may lack its end");
                    break;
                }
            }
        }
    }
    Ok(watch.workflows.remove(0))
}

/// Prints a log until its container has ended, taking it up again whenever the stream breaks. Returns
/// whether the pod was there to be read.
async fn stream(
    cluster: &Cluster,
    reader: &Reader<'_>,
    workflow: &Metadata,
    log: &Log,
) -> CommandResult<bool> {
    let mut latest = None;
    while !output::is_closed() {
        let pod = match cluster.pod_of(workflow, &log.node).await {
            Ok(Some(pod)) if reader.has_container(&pod, log) => pod,
            Ok(pod) => return Ok(pod.is_some() || latest.is_some()),
            Err(error) if error.may_pass() => {
                sleep(PAUSE).await;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let container = pod.container(&log.container);
        let has_ended = pod.is_over() || container.is_some_and(|it| it.terminated().is_some());
        if container.is_some_and(|it| it.was_created()) {
            match reader.stream(cluster, &pod, log, true, &mut latest).await? {
                Err(error @ service::Error::Forbidden(_)) => return Err(error.into()),
                Err(error) if has_ended => reader.fail(log, error),
                _ => {}
            }
        }
        if has_ended {
            break;
        }
        sleep(PAUSE).await;
    }
    Ok(true)
}
