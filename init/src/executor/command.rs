//! Runs the command: starts it with its output captured, watches it, and notes how it ended.

use std::ffi::OsString;
use std::fs::{self, File};
use std::future::pending;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use podreeve_protocol::{ArtifactCopy, Cause};

use super::announce::announce;
use super::capture::Capture;
use super::cgroup::Cgroup;
use super::children::SpawnError;
use super::probe::Readiness;
use super::step::{Step, StepError};
use super::stop::Stop;
use super::termination_log::{self, LogTail};
use super::{KILLED, checkpoint, complain, now, outputs, place, progress, stage, stall};

impl Step<'_> {
    pub async fn execute(
        &mut self,
        command: &[OsString],
        readiness: Option<Readiness>,
    ) -> Result<(), StepError> {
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
        let cgroup =
            self.reused_cgroup.map_or_else(|| has_reader.then(Cgroup::open).flatten(), Cgroup::since_now);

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
            None if exit_code != 0 && cgroup.as_ref().is_some_and(Cgroup::has_killed) => {
                self.record.cause = Cause::OutOfMemory;
            }
            None => self.record.cause = Cause::Exited,
        }

        self.record.peak_memory_bytes = cgroup.and_then(|cgroup| cgroup.peak()).unwrap_or(0);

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
        let Self { spec, shared, children, report, .. } = *self;
        let reports_progress = spec.channel.is_some() && spec.behind.is_empty();
        let (progress_file, changed) = (
            reports_progress.then(|| progress::file(&children.environment)).flatten(),
            self.supervisor.dnotify(),
        );
        let stall = async {
            match spec.stall_millis {
                Some(millis) => stall::detect(Duration::from_millis(millis), shared).await,
                None => pending().await,
            }
        };
        let watch = async {
            tokio::select! {
                biased;
                never = announce(spec, readiness, children, report) => match never {},
                never = progress::follow(progress_file.as_deref(), &changed, report) => match never {},
                never = checkpoint::take_snapshots(spec.checkpoint.as_ref(), shared) => match never {},
                message = stall => message,
            }
        };
        let stalled = self.supervisor.during(watch, |it| it.exit_code().is_some() || it.stop.is_some()).await;
        if let Some(message) = stalled {
            if spec.channel.is_none() {
                complain(format_args!("the command has stalled: {message}"));
            }
            self.record.stalled = true;
            self.supervisor.handle_stop(Stop { cause: Cause::Deadline, message: Some(message) });
        }
        if !self.spec.behind.is_empty() {
            self.supervisor.let_finish().await;
        }
        if !self.supervisor.end_everything().await {
            self.note("some processes were still there after KILL".into());
        }
        progress_file.inspect(|file| _ = progress::update(file, report));
        self.supervisor.exit_code().unwrap_or(KILLED)
    }
}
