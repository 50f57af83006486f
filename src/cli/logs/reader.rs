//! Fetching one log from wherever it is, and keeping account of those that are nowhere.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read};

use futures::{AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use kube::api::LogParams;
use podreeve_engine::pod::Pod;
use podreeve_model::status::{Workflow, short_name};

use super::lines::{Lines, MAX_LINE_LENGTH, untimed};
use super::{Log, Options};
use crate::cli::output;
use crate::cli::verb::CommandResult;
use crate::service::{
    Cluster, Source, {self},
};

pub struct Reader<'a> {
    source: &'a Source,
    pub options: &'a Options,
    pub since: Option<Timestamp>,
    /// How many lines have come from pods.
    pub lines: Cell<u64>,
    account: RefCell<Account>,
}

#[derive(Default)]
struct Account {
    has_found_any: bool,
    /// The steps whose pods have gone, with nothing archived.
    lost: Vec<String>,
    /// The containers of the pods that lack the one asked for.
    alternatives: BTreeSet<String>,
    /// Why a log could not be read. An archive that fails once is not asked again.
    failure: Option<String>,
    is_archive_down: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, options: &'a Options) -> Self {
        let since = options.since.map(|ago| Timestamp::now().checked_sub(ago).unwrap_or_default());
        let since = since.or(options.since_time).map(|since| since.max(Timestamp::UNIX_EPOCH));
        Self { source, options, since, lines: Cell::new(0), account: RefCell::default() }
    }

    /// What each of `logs` holds just now, one after another.
    pub async fn show_all(&self, workflow: &Workflow, logs: &[Log]) -> CommandResult<()> {
        let pods = if logs.is_empty() { Vec::new() } else { self.source.pods(workflow).await? };
        let pods: HashMap<_, _> = pods.iter().filter_map(|pod| Some((pod.node_id()?, pod))).collect();
        for log in logs.iter().take_while(|_| !output::is_closed()) {
            let Some(pod) = pods.get(log.node.id.as_str()) else {
                self.show_archived(workflow, log).await?;
                continue;
            };
            if !self.has_container(pod, log) || pod.spec.node_name.is_empty() {
                continue;
            }
            let mut latest = None;
            let shown = match self.source.cluster() {
                Some(cluster) => self.stream(cluster, pod, log, false, &mut latest).await?,
                None => self.show_recorded(pod, log).await?,
            };
            match shown {
                Ok(()) => {}
                // Its node may be gone, and the log with it.
                Err(_)
                    if latest.is_none()
                        && service::archived_log(workflow, &log.node, &log.container).is_some() =>
                {
                    self.show_archived(workflow, log).await?
                }
                Err(error @ service::Error::Forbidden(_)) => return Err(error.into()),
                Err(service::Error::Refused(_))
                    if !pod.container(&log.container).is_some_and(|it| it.was_created()) => {}
                Err(error) => self.fail(log, error),
            }
        }
        Ok(())
    }

    pub fn has_container(&self, pod: &Pod, log: &Log) -> bool {
        let names = || pod.spec.init_containers.iter().chain(&pod.spec.containers).map(|it| &it.name);
        let (has, mut account) = (names().any(|name| *name == log.container), self.account.borrow_mut());
        match has {
            true => account.has_found_any = true,
            false => account.alternatives.extend(names().cloned()),
        }
        has
    }

    /// Prints a pod's lines that are later than `latest`, and moves that on. The inner error is the
    /// cluster's, after which it may be worth asking again.
    pub async fn stream(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        log: &Log,
        follow: bool,
        latest: &mut Option<Timestamp>,
    ) -> Result<Result<(), service::Error>, output::Error> {
        let (shown, lines) = (*latest, Lines::new(log, self.options));
        let since = shown.or(self.since);
        let options = LogParams {
            container: Some(log.container.clone()),
            follow,
            timestamps: true,
            tail_lines: self.options.tail.filter(|_| shown.is_none()).and_then(|tail| tail.try_into().ok()),
            since_time: since
                .and_then(|time| k8s_openapi::jiff::Timestamp::from_second(time.as_second()).ok()),
            ..LogParams::default()
        };
        let mut stream = match cluster.log_stream(pod, &options).await {
            Ok(stream) => Box::pin(stream),
            Err(error) => return Ok(Err(error)),
        };
        let (mut line, mut is_new) = (Vec::new(), true);
        while !output::is_closed() {
            line.clear();
            match (&mut stream).take(MAX_LINE_LENGTH).read_until(b'\n', &mut line).await {
                Ok(0) => break,
                Ok(_) => self.lines.update(|count| count + 1),
                Err(error) => return Ok(Err(cluster.unreachable(error))),
            }
            let (time, text) = untimed(&line);
            // The rest of a long line has no time of its own.
            is_new = time.map_or(is_new, |time| Some(time) > shown);
            if is_new {
                lines.print(time, text)?;
            }
            *latest = time.max(*latest);
        }
        Ok(Ok(()))
    }

    async fn show_recorded(&self, pod: &Pod, log: &Log) -> Result<Result<(), service::Error>, output::Error> {
        let lines = Lines::new(log, self.options);
        match self.source.log(pod, &log.container, self.options.tail).await {
            Ok(text) => {
                text.split_inclusive('\n').try_for_each(|line| lines.print(None, line.as_bytes())).map(Ok)
            }
            Err(error) => Ok(Err(error)),
        }
    }

    /// For a step with no pod. An archived log has no times, so `--since` can only take it or leave it.
    pub async fn show_archived(&self, workflow: &Workflow, log: &Log) -> CommandResult<()> {
        let ended_before = log.node.finished_at.zip(self.since).is_some_and(|(end, since)| end < since);
        if ended_before || log.node.host_node_name.is_empty() || self.account.borrow().is_archive_down {
            return Ok(());
        }
        let stored = self.source.cluster().zip(service::archived_log(workflow, &log.node, &log.container));
        let Some((cluster, location)) = stored else {
            self.account.borrow_mut().lost.push(short_name(&log.node));
            return Ok(());
        };
        let (cluster, endpoint) =
            (cluster.within(&workflow.metadata.namespace), self.options.archive_endpoint.as_deref());
        let mut file = match cluster.download(location, endpoint).await {
            Ok(file) => BufReader::new(file),
            Err(error) => {
                self.account.borrow_mut().is_archive_down = !matches!(error, service::Error::NotArchived(_));
                self.fail(log, error);
                return Ok(());
            }
        };
        self.account.borrow_mut().has_found_any = true;
        let (lines, mut held) = (Lines::new(log, self.options), VecDeque::new());
        loop {
            let mut line = Vec::new();
            if (&mut file).take(MAX_LINE_LENGTH).read_until(b'\n', &mut line)? == 0 || output::is_closed() {
                return Ok(held.iter().try_for_each(|line: &Vec<u8>| lines.print(None, line))?);
            }
            held.push_back(line);
            match self.options.tail {
                None => held.drain(..).try_for_each(|line| lines.print(None, &line))?,
                Some(tail) => drop(held.drain(..held.len().saturating_sub(tail))),
            }
        }
    }

    pub fn fail(&self, log: &Log, error: service::Error) {
        let message = format!("cannot show the log of {}: {error}", short_name(&log.node));
        self.account.borrow_mut().failure.get_or_insert(message);
    }

    /// Says what could not be shown. That is an error if it was for a fault, or was all there is.
    pub fn conclude(&self) -> CommandResult<()> {
        let Account { has_found_any, lost, alternatives, failure, .. } = self.account.take();
        let lost = match &lost[..] {
            [] => None,
            [only] => Some(format!("the pod of {only} has gone, and its log is not archived")),
            [first, rest @ ..] => Some(format!(
                "the pods of {first} and {} more have gone, and their logs are not archived",
                rest.len()
            )),
        };
        let lost = lost.map(|lost| lost + "; `archiveLogs: true` keeps logs");
        let lacking = (!alternatives.is_empty() && !has_found_any).then(|| {
            let names = Vec::from_iter(alternatives).join(", ");
            format!("no pod has that container; choose one with -c: {names}")
        });
        match (failure.or(lacking), lost) {
            (None, Some(lost)) if !has_found_any => Err(lost.into()),
            (error, lost) => {
                lost.into_iter().for_each(output::warn);
                error.map_or(Ok(()), |error| Err(error.into()))
            }
        }
    }
}
