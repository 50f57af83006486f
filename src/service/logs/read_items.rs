//! Reads what the items of reused pods have written so far.

use std::collections::BTreeMap;
use std::io;

use podreeve_engine::diagnosis::warm::{self, Item};
use podreeve_engine::pod::{Pod, Reuse};
use podreeve_model::status::Workflow;

use super::reader::Reader;
use super::{ItemLogs, ItemQuery, Log, LogOrigin, LogSink, LogsError, stored};
use crate::service::Error;

pub struct ReusedLogs<'p> {
    items: ItemLogs<'p>,
    by_loop: BTreeMap<Reuse, Vec<&'p Pod>>,
}

impl<S: LogSink> Reader<'_, S> {
    /// Looks for `logs` in the reused ones of `pods`. `None` if there are no such pods.
    pub async fn find_items<'p>(
        &self,
        workflow: &Workflow,
        pods: &'p [Pod],
        logs: Vec<&Log>,
    ) -> Result<Option<ReusedLogs<'p>>, LogsError> {
        let mut by_loop = BTreeMap::<_, Vec<_>>::new();
        for (reuse, pod) in pods.iter().filter_map(|pod| Some((warm::reuse_of(pod)?, pod))) {
            by_loop.entry(reuse).or_default().push(pod);
        }
        let Some(cluster) = self.source.cluster().filter(|_| !by_loop.is_empty()) else { return Ok(None) };
        let query = ItemQuery {
            with_lines: logs.iter().map(|log| log.node.id.clone()).collect(),
            containers: logs.iter().map(|log| log.container.clone()).collect(),
            since: self.since(),
            ..ItemQuery::marks(workflow, logs.iter().map(|log| &log.node))
        };
        let mut items = ItemLogs::find(cluster, pods, query).await;
        match items.error.take_if(|error| matches!(error, Error::Forbidden(_))) {
            Some(forbidden) => Err(forbidden.into()),
            None => Ok(Some(ReusedLogs { items, by_loop })),
        }
    }

    /// Returns false if the log is to be looked for elsewhere.
    pub async fn read_item(
        &self,
        workflow: &Workflow,
        reused: &mut Option<ReusedLogs<'_>>,
        log: &Log,
    ) -> io::Result<bool> {
        let Some(ReusedLogs { items, by_loop }) = reused else { return Ok(false) };
        let reused_pod = items.pod_of(&log.node.id).map(|pod| pod.metadata.name.clone());
        if let Some(lines) = items.lines(&log.node.id, &log.container) {
            self.write_all(&Log { reused_pod, ..log.clone() }, LogOrigin::Pod, lines?).await?;
            return Ok(true);
        }
        let Some(item) = Item::of(workflow, &log.node) else { return Ok(false) };
        let mut pods = by_loop.get(&item.reuse).into_iter().flatten();
        let Some(pod) = pods.find(|pod| item.may_be_in(pod)) else { return Ok(false) };
        let container = &log.container;
        if !pod.spec.containers.iter().chain(&pod.spec.init_containers).any(|it| it.name == *container) {
            return Ok(!self.has_container(pod, log));
        }
        if !warm::marked_containers(pod).any(|marked| marked == *container) {
            let name = &pod.metadata.name;
            self.record_failure(
                log,
                format!("container {container} of pod {name} has one log for all its items"),
            );
            return Ok(true);
        }
        match &items.error {
            Some(error) if stored::location(workflow, log).is_none() => self.record_failure(log, error),
            // An unfinished item may not have begun.
            _ => return Ok(item.awaited.is_some()),
        }
        Ok(true)
    }
}
