//! Takes from the logs of reused pods what their workflow's status lacks of each item.

use std::time::Duration;

use podreeve_engine::diagnosis::failed_container;
use podreeve_engine::pod::Pod;
use podreeve_model::status::{Node, Workflow};
use tokio::time::timeout;

use super::Archiver;
use super::pods::bounded;
use crate::archive::{ArchivedAttempt, LogTail};
use crate::service::logs::{ItemLogs, ItemQuery};

/// A log on a lost node must not hold up the archiving.
const TIME_LIMIT: Duration = Duration::from_secs(60);

impl Archiver<'_> {
    /// Looks for `nodes` in the reused ones of `pods`.
    pub(super) async fn find_items<'p>(
        &self,
        workflow: &Workflow,
        pods: &'p [Pod],
        nodes: &[&Node],
    ) -> Option<ItemLogs<'p>> {
        let failed = nodes.iter().filter(|node| self.keep_log_lines > 0 && has_log_to_keep(node));
        let query = ItemQuery {
            with_lines: failed.map(|node| node.id.clone()).collect(),
            ..ItemQuery::marks(workflow, nodes.iter().copied())
        };
        in_time(workflow.name(), ItemLogs::find(self.cluster, pods, query)).await
    }

    /// Every item of a reused pod that has ended.
    pub(super) async fn items_of(&self, pod: &Pod, may_keep_log: impl Fn() -> bool) -> Vec<ArchivedAttempt> {
        let read = ItemLogs::of_pod(self.cluster, pod, self.keep_log_lines > 0);
        let Some(mut items) = in_time(&pod.metadata.name, read).await else { return Vec::new() };
        let facts = self.facts_of(std::slice::from_ref(pod)).await;
        let mut attempts = Vec::new();
        for (node, item) in items.records(&facts) {
            let failed = items.failed_container(&node).filter(|_| may_keep_log()).map(String::from);
            let log = failed.and_then(|container| self.tail_in(&mut items, &node, &container));
            attempts.push(ArchivedAttempt { node, cause: "", record: item.record, log });
        }
        attempts
    }

    pub(super) fn item_tail(&self, items: &mut ItemLogs, node: &Node) -> Option<LogTail> {
        let container = failed_container(items.pod_of(&node.id)?, node.own_cause()?)?;
        self.tail_in(items, &node.id, &container.name)
    }

    fn tail_in(&self, items: &mut ItemLogs, node: &str, container: &str) -> Option<LogTail> {
        let count = Some(self.keep_log_lines).filter(|count| *count > 0)?;
        let log = items.tail(node, container, count)?;
        let log = log.inspect_err(|error| tracing::warn!(node, "cannot keep a log: {error}")).ok()?;
        Some(bounded(container, &log))
    }
}

pub(super) fn has_log_to_keep(node: &Node) -> bool {
    node.phase.is_failure() && !node.was_stopped()
}

async fn in_time<'p>(name: &str, read: impl Future<Output = ItemLogs<'p>>) -> Option<ItemLogs<'p>> {
    let items = timeout(TIME_LIMIT, read).await;
    match items.as_ref().map(|items| &items.error) {
        Ok(None) => {}
        Ok(Some(error)) => tracing::warn!(name, "cannot read the log of a reused pod: {error}"),
        Err(_) => tracing::warn!(name, "cannot read the log of a reused pod in time"),
    }
    items.ok()
}
