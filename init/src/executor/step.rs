//! One container's life: take the lock, wait for its turn, run the command, record, deliver.

use std::ffi::OsString;
use std::fs::{self, File};
use std::future::pending;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::stat::Mode;
use nix::sys::time::TimeValLike;
use podreeve_protocol::{ArtifactCopy, Captured, Cause, Record, Report, Spec};
use tokio::sync::watch;
use tokio::time::Instant;

use super::announce::announce;
use super::capture::Capture;
use super::channel::{self, Directives};
use super::children::{Children, SpawnError};
use super::memory::OomKills;
use super::outputs::{self, Values};
use super::probe::{self, ProbeError, Readiness};
use super::shared::{SharedError, SharedVolume};
use super::signals::{self, Signals, UnknownSignal};
use super::stop::{self, Stop, StopPolicy};
use super::supervisor::Supervisor;
use super::termination_log::{self, LogTail};
use super::{KILLED, complain, delivery, hold, inputs, now, place, stage};

/// The longest wait for the spec's `reachable` addresses. The command then starts all the same.
const REACHABLE_LIMIT: Duration = Duration::from_secs(15);

/// The executor's own failures. Each ends the step with [`Cause::Failed`].
#[derive(Debug, thiserror::Error)]
enum StepError {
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
    #[error("cannot capture the command's output: {0}")]
    Capture(io::Error),
    #[error(transparent)]
    Spawn(SpawnError),
}

struct Step<'a> {
    spec: &'a Spec,
    shared: Option<&'a SharedVolume>,
    children: &'a Children,
    report: &'a watch::Sender<Report>,
    heard: &'a watch::Sender<Directives>,
    supervisor: Supervisor<'a>,
    /// Filled in as the step goes.
    record: Record,
    /// The beginning of the command's standard output, if it was captured.
    stdout: Option<Vec<u8>>,
}

/// Returns the record, once it has been delivered as far as it can be.
pub async fn run(spec: Spec, command: &[OsString], umask: Mode) -> io::Result<Record> {
    let children = Children::adopt(umask);
    let report = watch::Sender::new(Report {
        container: spec.container.clone(),
        hold: spec.hold,
        ..Report::default()
    });
    let heard = watch::Sender::new(Directives { hold: spec.hold, ..Directives::default() });

    let (shared, lock) = match SharedVolume::of(&spec) {
        Ok(shared) => {
            let lock = shared.as_ref().map(SharedVolume::lock).transpose();
            (shared, lock)
        }
        Err(error) => (None, Err(error)),
    };
    let shared = shared.as_ref();
    let stop_policy = StopPolicy {
        signal: signals::stop_signal(&spec).unwrap_or(libc::SIGTERM),
        grace: Duration::from_millis(spec.grace_millis),
    };
    let request = stop::request(&spec, shared, heard.subscribe(), Instant::now());
    let supervisor = Supervisor::new(Signals::open()?, &children, &report, stop_policy, request);
    let mut step = Step {
        spec: &spec,
        shared,
        children: &children,
        report: &report,
        heard: &heard,
        supervisor,
        record: blank(),
        stdout: None,
    };

    let life = async {
        // The lock is held through delivery, so that the sidecars that delivery may need are still there.
        let (record, _lock) = match lock {
            Ok(lock) => (step.perform(command).await, lock),
            Err(error) => (step.refuse(error), None),
        };
        delivery::deliver(record, &spec, &mut step.supervisor, &report, heard.subscribe()).await;
    };
    let channel = async {
        match &spec.channel {
            Some(channel) => channel::keep(channel, &report, &heard).await,
            None => pending().await,
        }
    };
    // The command is started before the channel is first polled.
    tokio::select! {
        biased;
        () = life => {}
        never = channel => match never {},
    }
    Ok(report.send_replace(Report::default()).record.unwrap_or_else(blank))
}

impl Step<'_> {
    /// The first start: runs the command if it may, and leaves a record for the other containers.
    async fn perform(&mut self, command: &[OsString]) -> Record {
        if let Err(failure) = self.attempt(command).await {
            self.fail(&failure);
        }
        // Before the outputs are read, so that whoever looks in can mend them.
        if self.record.exit_code.is_some() {
            self.stay_while_held().await;
        }
        if !self.spec.stages.is_empty() {
            self.supervisor.unless_overdue(stage::all(&self.spec.stages)).await;
        }
        let record = self.complete();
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
    fn refuse(&mut self, error: SharedError) -> Record {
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
        match self.wait_for_turn().await? {
            Some(stop) => self.end_with(stop),
            None => self.execute(command, readiness).await?,
        }
        Ok(())
    }

    /// Waits for `after`, `reachable` and any hold, or returns why the command is not to start.
    async fn wait_for_turn(&mut self) -> Result<Option<Stop>, StepError> {
        let is_stopped = |supervisor: &Supervisor| supervisor.stop.is_some();
        if let Some(shared) = self.shared.filter(|_| !self.spec.behind.is_empty()) {
            self.supervisor.during(shared.ended(&self.spec.behind), is_stopped).await.transpose()?;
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
        self.stay_while_held().await;
        Ok(self.supervisor.stop.clone())
    }

    /// A hold yields to every reason to stop.
    async fn stay_while_held(&mut self) {
        let held =
            hold::wait(self.record.exit_code, &self.spec.container, self.heard.subscribe(), self.report);
        self.supervisor.during(held, Supervisor::is_ending).await;
        self.report.send_if_modified(|report| report.held.take().is_some());
    }

    async fn execute(&mut self, command: &[OsString], readiness: Option<Readiness>) -> Result<(), StepError> {
        let keep = if self.spec.result { outputs::bytes_to_keep(self.spec) } else { 0 };
        let tail = self.spec.message_from_log.then(LogTail::default);
        let start = |log, keep| {
            let open = |path| File::options().append(true).create(true).mode(place::DATA).open(path);
            Capture::start(log, keep, self.spec.log.as_ref().map(open).transpose()?, tail.clone())
        };
        let (own_out, own_err) = (io::stdout(), io::stderr());
        let copied = self.spec.log.is_some() || tail.is_some();
        let capture = (self.spec.result || copied).then(|| start(own_out.as_fd(), keep));
        let (capture, stdout) = capture.transpose().map_err(StepError::Capture)?.unzip();
        let errors = copied.then(|| start(own_err.as_fd(), 0));
        let (errors, stderr) = errors.transpose().map_err(StepError::Capture)?.unzip();
        // Only a record can tell of a kill for memory, so with no reader for one there is no need to look.
        let has_reader =
            self.spec.channel.is_some() || self.spec.message_path.is_some() || self.shared.is_some();
        let oom_kills = has_reader.then(OomKills::watch).flatten();

        let started_at = Some(now());
        let spawned = self
            .children
            .spawn(command, [None, stdout.as_ref().map(AsFd::as_fd), stderr.as_ref().map(AsFd::as_fd)]);
        drop((stdout, stderr));
        let exit_code = match spawned {
            Ok(child) => {
                self.supervisor.watch(child);
                self.report.send_modify(|report| report.started_at = started_at);
                self.wait_for_exit(readiness).await
            }
            Err(SpawnError::Unrunnable(reason)) => {
                complain(&reason);
                self.note(reason.to_string());
                reason.exit_code()
            }
            Err(error) => return Err(StepError::Spawn(error)),
        };
        self.record.started_at = started_at;
        self.record.exit_code = Some(exit_code.into());
        match self.supervisor.stop.clone() {
            Some(stop) => self.end_with(stop),
            None if exit_code != 0 && oom_kills.is_some_and(|kills| kills.happened()) => {
                self.record.cause = Cause::OutOfMemory;
            }
            None => self.record.cause = Cause::Exited,
        }

        self.stdout = self.drain(capture).await;
        self.drain(errors).await;
        if exit_code != 0
            && let Some(said) = termination_log::read(self.spec.message_path.as_deref(), tail.as_ref())
        {
            self.note(said);
        }
        Ok(())
    }

    /// Passes on the last of a captured stream, and returns its beginning.
    async fn drain(&mut self, capture: Option<Capture>) -> Option<Vec<u8>> {
        let passed = self.supervisor.unless_overdue(capture?.finish()).await.flatten()?;
        if let Some(errno) = passed.log_error {
            self.note(format!("the log is incomplete: {}", errno.desc()));
        }
        if let (Some(error), Some(copy)) = (passed.copy_error, &self.spec.log) {
            // The disk may be full, and the note needs room.
            let _ = fs::remove_file(copy);
            stage::note(copy, &ArtifactCopy::Failed(format!("cannot copy the log: {error}")));
        }
        Some(passed.beginning)
    }

    /// Waits for the command to end or be stopped, and returns its exit code once nothing of it is left.
    async fn wait_for_exit(&mut self, readiness: Option<Readiness>) -> u8 {
        let announce = announce(self.spec, readiness, self.children, self.report);
        self.supervisor.during(announce, |this| this.exit_code().is_some() || this.stop.is_some()).await;
        if !self.spec.behind.is_empty() {
            self.supervisor.let_finish().await;
        }
        if !self.supervisor.end_everything().await {
            self.note("some processes were still there after KILL".into());
        }
        self.supervisor.exit_code().unwrap_or(KILLED)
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
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok();
        Record {
            signals: self.supervisor.received.clone(),
            stopped_at: self.supervisor.stopped_at,
            finished_at: now(),
            peak_memory_bytes: usage.map_or(0, |usage| usage.max_rss() as u64 * 1024),
            cpu_millis: usage
                .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_milliseconds() as u64),
            result,
            outputs: values.files(&self.spec.outputs),
            ..self.record.clone()
        }
    }

    fn fail(&mut self, failure: &StepError) {
        self.end_with(Stop { cause: Cause::Failed, message: Some(failure.to_string()) });
    }

    fn end_with(&mut self, stop: Stop) {
        self.record.cause = stop.cause;
        if let Some(message) = stop.message {
            if stop.cause == Cause::Failed {
                complain(&message);
            }
            self.note(message);
        }
    }

    fn note(&mut self, note: String) {
        let earlier = self.record.message.take();
        self.record.message = Some(earlier.map_or(note.clone(), |earlier| format!("{earlier}; {note}")));
    }
}

fn blank() -> Record {
    Record {
        cause: Cause::Failed,
        exit_code: None,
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
