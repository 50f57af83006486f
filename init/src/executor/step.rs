//! One step: wait for its turn, run the command, and make the record.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use podreeve_protocol::{Captured, Cause, Record, Report, Spec, SpecError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::cgroup::Cgroup;
use super::children::{Children, SpawnError};
use super::endpoint::Endpoint;
use super::mailbox::{Directives, Mailbox};
use super::outputs::Values;
use super::probe::{self, ProbeError, Readiness};
use super::shared::{SharedError, SharedVolume};
use super::signals::{self, Signals, UnknownSignal};
use super::stop::{self, Stop, StopPolicy};
use super::supervisor::Supervisor;
use super::{checkpoint, complain, delivery, hold, inputs, now, place, stage};

/// The longest wait for the spec's `reachable` addresses. The command then starts all the same.
const REACHABLE_LIMIT: Duration = Duration::from_secs(15);

/// The executor's own failures. Each ends the step with [`Cause::Failed`].
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Shared(#[from] SharedError),
    #[error(transparent)]
    Signal(#[from] UnknownSignal),
    #[error(transparent)]
    Probe(#[from] ProbeError),
    #[error("cannot write the script {0:?}: {1}")]
    Script(PathBuf, io::Error),
    #[error("cannot create the checkpoint's folder {0:?}: {1}")]
    Checkpoint(PathBuf, io::Error),
    #[error("cannot capture the command's output: {0}")]
    Capture(io::Error),
    #[error(transparent)]
    Spawn(SpawnError),
    #[error(transparent)]
    Spec(#[from] SpecError),
    #[error("cannot enter the working directory {0:?}: {1}")]
    WorkingDirectory(PathBuf, io::Error),
    #[error("cannot remove what the previous item left at {0:?}: {1}")]
    Leftover(PathBuf, io::Error),
    #[error(
        "the container was not made ready for the item: its log or its disk is stuck, or it has no thread left"
    )]
    Unprepared,
}

pub struct Step<'a> {
    pub spec: &'a Spec,
    pub shared: Option<&'a SharedVolume>,
    pub children: &'a Children,
    pub report: &'a watch::Sender<Report>,
    pub supervisor: Supervisor<'a>,
    /// Filled in as the step goes.
    pub record: Record,
    /// The beginning of the command's standard output, if it was captured.
    pub stdout: Option<Vec<u8>>,
    pub awaited: &'a [Endpoint],
    /// The container's cgroup, if it also counts other items.
    pub reused_cgroup: Option<&'a Cgroup>,
    heard: &'a watch::Sender<Directives>,
}

impl<'a> Step<'a> {
    /// The spec's deadline counts from now.
    pub fn new(
        spec: &'a Spec,
        shared: Option<&'a SharedVolume>,
        children: &'a Children,
        signals: &'a Signals,
        Mailbox { report, heard }: &'a Mailbox,
    ) -> Self {
        let stop_policy = StopPolicy {
            signal: signals::stop_signal(spec).unwrap_or(libc::SIGTERM),
            grace: Duration::from_millis(spec.grace_millis),
        };
        let request = stop::request(spec, shared, heard.subscribe(), Instant::now());
        Self {
            spec,
            shared,
            children,
            report,
            heard,
            supervisor: Supervisor::new(signals, children, report, stop_policy, request),
            record: blank(),
            stdout: None,
            awaited: &[],
            reused_cgroup: None,
        }
    }

    /// Runs the command if it may, and leaves a record for the other containers.
    pub async fn perform(&mut self, command: &[OsString]) -> Record {
        if let Err(failure) = self.attempt(command).await {
            self.fail(&failure);
        }
        // Before the outputs are read, so that whoever looks in can mend them.
        if self.record.exit_code.is_some() {
            self.stay_while_held().await;
        }
        if let Some(checkpoint) = &self.spec.checkpoint
            && self.record.started_at.is_some()
            && !self.record.has_succeeded()
        {
            self.supervisor.unless_overdue(stage::all(slice::from_ref(&checkpoint.folder))).await;
        }
        if !self.spec.stages.is_empty() {
            self.supervisor.unless_overdue(stage::all(&self.spec.stages)).await;
        }
        self.conclude()
    }

    /// The record as it now stands, which is also left for the other containers.
    pub fn conclude(&mut self) -> Record {
        let record = self.complete();
        self.publish(record)
    }

    /// Fails without looking at the outputs, since what is there may be an earlier item's.
    pub fn give_up(&mut self, failure: &StepError) -> Record {
        self.fail(failure);
        self.publish(Record { finished_at: now(), ..self.record.clone() })
    }

    /// Returns when the executor may exit.
    pub async fn deliver(&mut self, record: Record) {
        delivery::deliver(record, self.spec, &mut self.supervisor, self.report, self.heard.subscribe()).await;
    }

    fn publish(&self, record: Record) -> Record {
        if let Some(shared) = self.shared
            && shared.publish(&record).is_err()
        {
            // On a nearly full disk, the outcome alone may still fit.
            let brief = Record::from_message(&record.to_message(self.spec.message_limit));
            if let Some(Err(error)) = brief.map(|brief| shared.publish(&brief)) {
                return Record { message: record.message.or(Some(error.to_string())), ..record };
            }
        }
        record
    }

    /// A start without the lock, which leaves the shared folder as it is.
    pub fn refuse(&mut self, error: SharedError) -> Record {
        if let (SharedError::SecondStart(name), Some(shared)) = (&error, self.shared)
            && let Some(first) = shared.record(name)
        {
            return first;
        }
        self.fail(&error.into());
        self.complete()
    }

    async fn attempt(&mut self, command: &[OsString]) -> Result<(), StepError> {
        signals::stop_signal(self.spec)?;
        let channel = self.spec.channel.as_ref();
        let readiness =
            self.spec.readiness.as_ref().map(|probe| Readiness::new(probe, channel)).transpose()?;
        if let Some(script) = &self.spec.script {
            place::replace(&script.path, place::PROGRAM, |file| file.write_all(script.source.as_bytes()))
                .map_err(|error| StepError::Script(script.path.clone(), error))?;
        }
        if !self.spec.inputs.is_empty() {
            let taken = self.supervisor.during(inputs::take_all(&self.spec.inputs), |it| it.stop.is_some());
            taken.await.transpose().map_err(StepError::Input)?;
        }
        if let Some(path) = self.spec.checkpoint.as_ref().map(|checkpoint| &checkpoint.folder.path) {
            let created = DirBuilder::new().recursive(true).mode(place::FOLDER).create(path);
            created.map_err(|error| StepError::Checkpoint(path.clone(), error))?;
        }
        match self.wait_for_turn(command).await? {
            Some(stop) => self.end_with(stop),
            None => self.execute(command, readiness).await?,
        }
        Ok(())
    }

    /// Waits for `after`, `reachable`, `--await` and any hold, or returns why the command is not to start.
    async fn wait_for_turn(&mut self, command: &[OsString]) -> Result<Option<Stop>, StepError> {
        let is_stopped = |supervisor: &Supervisor| supervisor.stop.is_some();
        if let Some(shared) = self.shared.filter(|_| !self.spec.behind.is_empty()) {
            let Self { spec, children, .. } = *self;
            let ended = async {
                tokio::select! {
                    biased;
                    ended = shared.ended(&spec.behind) => ended,
                    never = checkpoint::upload_snapshots(command, shared, children), if spec.uploads_snapshots => {
                        match never {}
                    }
                }
            };
            self.supervisor.during(ended, is_stopped).await.transpose()?;
            // After a stop, those that have started are ending too, and the rest may never start.
            let started: Vec<_> =
                self.spec.behind.iter().filter(|name| shared.has_started(name)).cloned().collect();
            self.supervisor.during(shared.ended(&started), |_| false).await.transpose()?;
            return Ok(None);
        }
        if let Some(shared) = self.shared
            && let Some(failed) =
                self.supervisor.during(shared.first_failure(&self.spec.after), is_stopped).await
            && let Some(name) = failed?
        {
            let message = Some(format!("container {name:?} did not succeed"));
            return Ok(Some(Stop { cause: Cause::Skipped, message }));
        }
        let unreachable = probe::first_unreachable(&self.spec.reachable, REACHABLE_LIMIT);
        if let Some(Some(address)) = self.supervisor.during(unreachable, is_stopped).await {
            self.note(format!("{address} accepted no connection within {} s", REACHABLE_LIMIT.as_secs()));
        }
        for endpoint in self.awaited {
            tracing::debug!("waiting for {endpoint}");
            if self.supervisor.during(endpoint.ready(), is_stopped).await.is_none() {
                complain(format_args!("stopped while waiting for {endpoint}"));
                break;
            }
        }
        self.stay_while_held().await;
        Ok(self.supervisor.stop.clone())
    }

    /// A hold yields to every reason to stop.
    async fn stay_while_held(&mut self) {
        let (container, environment) = (&self.spec.container, &self.children.environment);
        let held =
            hold::wait(self.record.exit_code, container, environment, self.heard.subscribe(), self.report);
        self.supervisor.during(held, Supervisor::is_ending).await;
        self.report.send_if_modified(|report| report.held.take().is_some());
    }

    /// The record, with the outputs and the usage as they now stand.
    fn complete(&mut self) -> Record {
        let mut values = Values::new(self.spec);
        let result = self.spec.result.then(|| match (self.stdout.take(), self.record.started_at) {
            (Some(beginning), _) => values.result(beginning),
            (None, Some(_)) => {
                Captured::Unavailable("standard output is stuck, as the log is not being read".into())
            }
            (None, None) => Captured::Unavailable("the command was not started".into()),
        });
        let usage = self.children.usage();
        Record {
            signals: self.supervisor.received.clone(),
            stopped_at: self.supervisor.stopped_at,
            finished_at: now(),
            peak_memory_bytes: usage.largest_resident_bytes.max(self.record.peak_memory_bytes),
            cpu_millis: usage.cpu_micros / 1000,
            result,
            outputs: values.files(&self.spec.outputs),
            ..self.record.clone()
        }
    }

    fn fail(&mut self, failure: &StepError) {
        self.end_with(Stop { cause: Cause::Failed, message: Some(failure.to_string()) });
    }

    pub fn end_with(&mut self, stop: Stop) {
        self.record.cause = stop.cause;
        if let Some(message) = stop.message {
            if stop.cause == Cause::Failed {
                complain(&message);
            }
            self.note(message);
        }
    }

    pub fn note(&mut self, note: String) {
        let earlier = self.record.message.take();
        self.record.message = Some(earlier.map_or(note.clone(), |earlier| format!("{earlier}; {note}")));
    }
}

pub fn blank() -> Record {
    Record {
        cause: Cause::Failed,
        exit_code: None,
        stalled: false,
        unused: false,
        all_stored: false,
        message: None,
        signals: Vec::new(),
        started_at: None,
        stopped_at: None,
        finished_at: 0,
        peak_memory_bytes: 0,
        cpu_millis: 0,
        result: None,
        outputs: Default::default(),
    }
}
