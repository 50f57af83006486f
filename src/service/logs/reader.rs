//! Reads each log from wherever it is, and keeps track of those that could not be read.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use podreeve_engine::pod::Pod;
use podreeve_model::status::{Workflow, short_name};

use super::lines::{Extent, Line, Lines, MAX_LINE_LENGTH, split_timestamp};
use super::{Log, LogOptions, LogOrigin, LogSink, LogWarning, LogsError, StoredLogError, stored};
use crate::service::{Cluster, Error, Source, details};

pub struct Reader<'a, S> {
    pub source: &'a Source,
    pub options: &'a LogOptions,
    pub sink: &'a S,
    lines_from_pods: AtomicU64,
    summary: Mutex<Summary>,
}

/// What the reader has found and missed so far.
#[derive(Default)]
struct Summary {
    has_found_any: bool,
    /// The steps whose pods have gone and whose logs were not stored.
    lost: Vec<String>,
    /// The containers of the pods that lack the one asked for.
    other_containers: BTreeSet<String>,
    first_failure: Option<LogsError>,
    /// A store that has failed once is not asked again.
    is_store_down: bool,
}

impl<'a, S: LogSink> Reader<'a, S> {
    pub fn new(source: &'a Source, options: &'a LogOptions, sink: &'a S) -> Self {
        Self { source, options, sink, lines_from_pods: AtomicU64::new(0), summary: Mutex::default() }
    }

    pub fn lines_from_pods(&self) -> u64 {
        self.lines_from_pods.load(Ordering::Relaxed)
    }

    /// Notes that a pod's node still answers.
    pub fn count_line(&self) {
        self.lines_from_pods.fetch_add(1, Ordering::Relaxed);
    }

    /// Reads what each of `logs` holds now, one after another.
    pub async fn read_all(&self, workflow: &Workflow, logs: &[Log]) -> Result<(), LogsError> {
        let pods = match (logs, self.source.cluster().filter(|_| details::is_large(workflow))) {
            ([], _) => Vec::new(),
            // One step of thousands is not worth a list of all their pods.
            (_, Some(cluster)) if logs.len() <= details::MAX_SMALL && !workflow.is_from_archive() => {
                let nodes: BTreeMap<_, _> = logs.iter().map(|log| (&log.node.id, &log.node)).collect();
                details::pods_of(cluster, workflow, nodes.into_values().collect()).await?
            }
            _ => self.source.pods(workflow).await?,
        };
        let own: HashMap<_, _> = pods.iter().filter_map(|pod| Some((pod.node_id()?, pod))).collect();
        let podless = logs.iter().filter(|log| !own.contains_key(log.node.id.as_str())).collect();
        let mut reused = self.find_items(workflow, &pods, podless).await?;
        for log in logs.iter().take_while(|_| !self.sink.is_closed()) {
            let Some(pod) = own.get(log.node.id.as_str()) else {
                if !self.read_item(workflow, &mut reused, log).await? {
                    self.read_stored(workflow, log).await?;
                }
                continue;
            };
            if !self.has_container(pod, log) || pod.spec.node_name.is_empty() {
                continue;
            }
            let mut latest = None;
            let read = match self.source.cluster() {
                Some(cluster) => self.read_pod(cluster, pod, log, false, &mut latest).await?,
                None => self.read_local(pod, log).await?,
            };
            match read {
                Ok(()) => {}
                // The pod's node may be gone, and the log with it.
                Err(_) if latest.is_none() && stored::location(workflow, log).is_some() => {
                    self.read_stored(workflow, log).await?
                }
                Err(error @ Error::Forbidden(_)) => return Err(error.into()),
                // A container that never started has no log, which the API server answers with an error.
                Err(Error::Refused(_))
                    if !pod.container(&log.container).is_some_and(|it| it.was_created()) => {}
                Err(error) => self.record_failure(log, error),
            }
        }
        Ok(())
    }

    /// If the pod lacks the log's container, its other containers are recorded for [`Self::finish`] to suggest.
    pub fn has_container(&self, pod: &Pod, log: &Log) -> bool {
        let names = || pod.spec.init_containers.iter().chain(&pod.spec.containers).map(|it| &it.name);
        let (has, mut summary) = (names().any(|name| *name == log.container), self.summary());
        match has {
            true => summary.has_found_any = true,
            false => summary.other_containers.extend(names().cloned()),
        }
        has
    }

    /// Reads a pod's lines that are later than `latest`, and advances `latest`. The outer error is the
    /// sink's. The inner one is the cluster's, after which it may be worth asking again.
    pub async fn read_pod(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        log: &Log,
        follow: bool,
        latest: &mut Option<Timestamp>,
    ) -> io::Result<Result<(), Error>> {
        let extent = Extent { follow, tail: self.options.tail, since: self.since(), after: *latest };
        let mut lines = match Lines::open(cluster, pod, &log.container, extent).await {
            Ok(lines) => lines,
            Err(error) => return Ok(Err(error)),
        };
        self.sink.origin(log, LogOrigin::Pod);
        while !self.sink.is_closed() {
            self.sink.ready().await;
            let line = match lines.next().await {
                Ok(Some(line)) => line,
                Ok(None) => break,
                Err(error) => return Ok(Err(cluster.unreachable(error))),
            };
            self.count_line();
            self.write(log, line.own_time(), line.text)?;
            *latest = line.time.max(*latest);
        }
        Ok(Ok(()))
    }

    /// Called before the lines of an item that a followed pod has just begun.
    pub fn begin_item(&self, log: &Log) {
        self.summary().has_found_any = true;
        self.sink.origin(log, LogOrigin::Pod);
    }

    /// For a line of such an item.
    pub fn write_line(&self, log: &Log, line: Line) -> io::Result<()> {
        self.count_line();
        match line.text.is_empty() || line.time < self.since() {
            true => Ok(()),
            false => self.write(log, line.own_time(), line.text),
        }
    }

    async fn read_local(&self, pod: &Pod, log: &Log) -> io::Result<Result<(), Error>> {
        match self.source.log(pod, &log.container, self.options.tail).await {
            Ok(text) => self.write_all(log, LogOrigin::Pod, text.as_bytes()).await.map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// For a step with no pod. A stored log has no times, so `since` takes either all of it or none.
    pub async fn read_stored(&self, workflow: &Workflow, log: &Log) -> io::Result<()> {
        let ended_before = log.node.finished_at.zip(self.since()).is_some_and(|(end, since)| end < since);
        if ended_before || log.node.host_node_name.is_empty() || self.summary().is_store_down {
            return Ok(());
        }
        let Some((cluster, location)) = self.source.cluster().zip(stored::location(workflow, log)) else {
            return self.read_kept(workflow, log).await;
        };
        let cluster = cluster.within(&workflow.metadata.namespace);
        match stored::download(&cluster, workflow, log, location, self.options.store_endpoint.as_deref())
            .await
        {
            Ok(file) => self.write_all(log, LogOrigin::ArchivedLog, BufReader::new(file)).await,
            Err(error) => {
                self.summary().is_store_down = !matches!(error, StoredLogError::Gone(_));
                self.record_failure(log, error);
                Ok(())
            }
        }
    }

    async fn read_kept(&self, workflow: &Workflow, log: &Log) -> io::Result<()> {
        let (namespace, uid) = (&workflow.metadata.namespace, &workflow.metadata.uid);
        let kept = match self.source.archive().filter(|_| log.node.phase.is_failure()) {
            Some(archive) => archive.log_tail(namespace, uid, &log.node.id).await,
            None => Ok(None),
        };
        match kept {
            Ok(Some(kept)) if kept.container == log.container => {
                return self.write_all(log, LogOrigin::KeptLines, kept.text.as_bytes()).await;
            }
            Ok(_) => self.summary().lost.push(short_name(&log.node)),
            Err(error) => self.record_failure(log, error),
        }
        Ok(())
    }

    /// The lines of a reused pod's item have their times before them.
    pub async fn write_all(&self, log: &Log, origin: LogOrigin, mut file: impl BufRead) -> io::Result<()> {
        let write = |line: &Vec<u8>| {
            let (time, text) = if log.reused_pod.is_some() { split_timestamp(line) } else { (None, &**line) };
            self.write(log, time, text)
        };
        let mut last_lines = VecDeque::<Vec<u8>>::new();
        self.summary().has_found_any = true;
        self.sink.origin(log, origin);
        loop {
            self.sink.ready().await;
            let mut line = Vec::new();
            let length = (&mut file).take(MAX_LINE_LENGTH as u64).read_until(b'\n', &mut line)?;
            if length == 0 || self.sink.is_closed() {
                return last_lines.iter().try_for_each(write);
            }
            match self.options.tail {
                None => write(&line)?,
                Some(tail) => {
                    last_lines.push_back(line);
                    last_lines.drain(..last_lines.len().saturating_sub(tail));
                }
            }
        }
    }

    fn write(&self, log: &Log, time: Option<Timestamp>, line: &[u8]) -> io::Result<()> {
        let LogOptions { grep, timestamps, .. } = self.options;
        match grep.as_ref().is_none_or(|pattern| pattern.is_match(line.strip_suffix(b"\n").unwrap_or(line))) {
            true => self.sink.write(log, time.filter(|_| *timestamps), line),
            false => Ok(()),
        }
    }

    /// The other logs are still read, and [`Self::finish`] returns the first failure.
    pub fn record_failure(&self, log: &Log, error: impl ToString) {
        let failure = LogsError::Unreadable { step: short_name(&log.node), reason: error.to_string() };
        self.summary().first_failure.get_or_insert(failure);
    }

    /// Reports what could not be read. Logs that went with their pods are an error only if no other log
    /// was found, and otherwise a warning.
    pub fn finish(&self) -> Result<(), LogsError> {
        let Summary { has_found_any, lost, other_containers, first_failure, .. } =
            std::mem::take(&mut *self.summary());
        let gone = lost
            .split_first()
            .map(|(first, more)| LogsError::PodsGone { first: first.clone(), more: more.len() });
        let no_container = (!other_containers.is_empty() && !has_found_any)
            .then(|| LogsError::NoSuchContainer(Vec::from_iter(other_containers).join(", ")));
        match (first_failure.or(no_container), gone) {
            (None, Some(gone)) if !has_found_any => Err(gone),
            (error, gone) => {
                gone.into_iter().for_each(|gone| self.sink.warn(LogWarning::Incomplete(gone)));
                error.map_or(Ok(()), Err)
            }
        }
    }

    pub fn since(&self) -> Option<Timestamp> {
        self.options.since.map(|since| since.max(Timestamp::UNIX_EPOCH))
    }

    fn summary(&self) -> MutexGuard<'_, Summary> {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
