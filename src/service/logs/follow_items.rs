//! Follows the items of reused pods: one stream for each container, however many items it runs.

use std::collections::{HashMap, HashSet};
use std::io;

use jiff::Timestamp;
use podreeve_engine::diagnosis::warm::{self, Item};
use podreeve_engine::pod::Pod;
use podreeve_model::status::{AttemptId, NodeId, Workflow};
use tokio::sync::watch;
use tokio::time::sleep;

use super::follow::RECONNECT_DELAY;
use super::lines::{Extent, Line, Lines};
use super::reader::Reader;
use super::split::{Part, Splitter};
use super::spool::Spool;
use super::{Log, LogKey, LogOrigin, LogSink, LogsError};
use crate::service::{Cluster, Error};

/// The items' logs that are asked for. The watch of the workflow adds them, and the streams take them.
#[derive(Default)]
pub struct FollowedItems(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// No stream has come to these.
    awaited: HashMap<LogKey, (Log, Item)>,
    taken: HashSet<LogKey>,
    /// How many of the taken logs have not ended.
    open: usize,
    /// Every node that the watch has shown. A pod's log can be ahead of it.
    nodes: HashSet<NodeId>,
    is_watch_over: bool,
}

/// One container of one reused pod.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ReusedLog {
    namespace: String,
    pod: String,
    uid: String,
    container: String,
}

impl FollowedItems {
    /// Takes those of `logs` that run in a reused pod, or may have, and leaves the others. Returns the pods' logs
    /// that the unfinished ones will be in.
    pub fn update(&self, workflow: &Workflow, logs: &mut Vec<Log>, is_over: bool) -> HashSet<ReusedLog> {
        let mut reused = HashSet::new();
        self.0.send_modify(|state| {
            state.awaited.clear();
            state.is_watch_over = is_over;
            logs.retain(|log| {
                let Some(item) = Item::of(workflow, &log.node) else { return true };
                let assigned = warm::assigned_pod(workflow, &log.node);
                let (has_started, is_finished) = (log.node.has_had_pod(), log.node.phase.is_finished());
                if has_started && !is_finished && assigned.is_none() {
                    return true;
                }
                if (has_started || !is_finished) && !state.taken.contains(&log.key()) {
                    reused.extend(assigned.map(|(uid, pod)| ReusedLog {
                        namespace: workflow.metadata.namespace.clone(),
                        pod: pod.name.clone(),
                        uid: uid.clone(),
                        container: log.container.clone(),
                    }));
                    state.awaited.insert(log.key(), (log.clone(), item));
                }
                false
            });
            if !state.awaited.is_empty() || !state.taken.is_empty() {
                state.nodes = workflow.status.nodes.keys().cloned().collect();
            }
        });
        reused
    }

    /// Takes the logs of the finished items that no stream has come to.
    pub fn take_finished(&self) -> HashSet<LogKey> {
        let mut finished = HashSet::new();
        self.0.send_modify(|state| {
            finished.extend(state.awaited.extract_if(|_, (_, item)| item.awaited.is_none()).map(|it| it.0));
            state.taken.extend(finished.iter().cloned());
        });
        finished
    }

    /// Returns once every log that is known has been read to its end.
    pub async fn settled(&self) {
        _ = self.0.subscribe().wait_for(|state| state.awaited.is_empty() && state.open == 0).await;
    }

    /// The log to which an attempt's lines go, if it is asked for.
    async fn take(
        &self,
        attempt: &AttemptId,
        time: Option<Timestamp>,
        from: &ReusedLog,
    ) -> Option<Taken<'_>> {
        _ = self.0.subscribe().wait_for(|it| it.is_watch_over || it.nodes.contains(&attempt.node)).await;
        let (key, mut taken) = ((attempt.node.clone(), from.container.clone()), None);
        self.0.send_modify(|state| {
            if state.awaited.get(&key).is_some_and(|(_, item)| item.is_current(attempt, time)) {
                taken = state.awaited.remove(&key);
                state.taken.insert(key);
                state.open += 1;
            }
        });
        taken.map(|(log, _)| Taken { log: Log { reused_pod: Some(from.pod.clone()), ..log }, items: self })
    }

    fn running_in(&self, uid: &str) -> Option<AttemptId> {
        let state = self.0.borrow();
        let mut started = state.awaited.values().map(|(_, item)| item).filter(|item| !item.host.is_empty());
        started.find(|item| item.assigned_to.as_deref() == Some(uid))?.awaited.clone()
    }

    /// Reads a log until its container has ended, and reconnects whenever the stream breaks. An item that it
    /// misses stays awaited.
    pub async fn stream(
        &self,
        cluster: &Cluster,
        reader: &Reader<'_, impl LogSink>,
        log: ReusedLog,
    ) -> Result<(), LogsError> {
        let cluster = cluster.within(&log.namespace);
        let mut stream =
            Stream { items: self, cluster: &cluster, reader, log: &log, position: None, item: None };
        let has_marks = |pod: &Pod| warm::marked_containers(pod).any(|name| name == log.container);
        while !reader.sink.is_closed() {
            let pod = match cluster.find_pod(&log.pod).await {
                Ok(Some(pod)) if pod.metadata.uid == log.uid && has_marks(&pod) => pod,
                Ok(_) => break,
                Err(error) if error.is_transient() => {
                    sleep(RECONNECT_DELAY).await;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let container = pod.container(&log.container);
            let has_ended = pod.is_over() || container.is_some_and(|it| it.terminated().is_some());
            if container.is_some_and(|it| it.was_created()) {
                match (stream.read(&pod, has_ended).await?, &stream.item) {
                    (Err(error @ Error::Forbidden(_)), _) => return Err(error.into()),
                    (Err(error), Some(item)) if has_ended => reader.record_failure(&item.log, error),
                    _ => {}
                }
            }
            if has_ended {
                break;
            }
            sleep(RECONNECT_DELAY).await;
        }
        Ok(())
    }
}

/// An item's log, for as long as a stream writes to it.
struct Taken<'a> {
    log: Log,
    items: &'a FollowedItems,
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.items.0.send_modify(|state| state.open -= 1);
    }
}

struct Stream<'a, 'r, S> {
    items: &'a FollowedItems,
    cluster: &'a Cluster,
    reader: &'a Reader<'r, S>,
    log: &'a ReusedLog,
    /// Where the log goes on, once what it held at first has been read.
    position: Option<(Splitter, Option<Timestamp>)>,
    item: Option<Taken<'a>>,
}

impl<S: LogSink> Stream<'_, '_, S> {
    /// The outer error is the sink's. The inner one is the cluster's, after which it may be worth asking again.
    async fn read(&mut self, pod: &Pod, has_ended: bool) -> io::Result<Result<(), Error>> {
        if self.position.is_none()
            && let Err(error) = self.catch_up(pod).await?
        {
            return Ok(Err(error));
        }
        let Some((splitter, after)) = &mut self.position else { return Ok(Ok(())) };
        let extent = Extent { follow: true, after: *after, ..Extent::default() };
        let mut lines = match Lines::open(self.cluster, pod, &self.log.container, extent).await {
            Ok(lines) => lines,
            Err(error) => return Ok(Err(error)),
        };
        lines.whole_only = !has_ended;
        while !self.reader.sink.is_closed() {
            self.reader.sink.ready().await;
            let line = match lines.next().await {
                Ok(Some(line)) => line,
                Ok(None) => break,
                Err(error) => return Ok(Err(self.cluster.unreachable(error))),
            };
            match (splitter.take(line.text), &self.item) {
                (Part::Begin(attempt), _) => {
                    self.item = self.items.take(&attempt, line.time, self.log).await;
                    self.item.iter().for_each(|item| self.reader.begin_item(&item.log));
                }
                (Part::Text, Some(item)) => self.reader.write_line(&item.log, line)?,
                (Part::End { text, .. }, Some(item)) => {
                    self.reader.write_line(&item.log, Line { text, ..line })?;
                    self.item = None;
                }
                (Part::Text | Part::End { .. }, None) | (Part::Other, _) => self.reader.count_line(),
            }
            *after = lines.last_whole;
        }
        Ok(Ok(()))
    }

    /// Reads what the log holds now. Only its end tells which lines are an item's last, and whose the first are.
    async fn catch_up(&mut self, pod: &Pod) -> io::Result<Result<(), Error>> {
        let mut splitter = Splitter::new(self.items.running_in(&self.log.uid));
        let mut lines = match Lines::open(self.cluster, pod, &self.log.container, Extent::default()).await {
            Ok(lines) => lines,
            Err(error) => return Ok(Err(error)),
        };
        lines.whole_only = true;
        while !self.reader.sink.is_closed() {
            let mut spool = Spool::new(None, self.reader.since());
            let section = match splitter.next_section(&mut lines, &mut spool).await {
                Ok(Some(section)) => section,
                Ok(None) => break,
                Err(error) => return Ok(Err(self.cluster.unreachable(error))),
            };
            self.reader.count_line();
            if let Some(item) = self.items.take(&section.attempt, section.last, self.log).await {
                self.reader.write_all(&item.log, LogOrigin::Pod, spool.read(&section.lines)?).await?;
                self.item = section.record.is_none().then_some(item);
            }
        }
        self.position = Some((splitter, lines.last_whole));
        Ok(Ok(()))
    }
}
