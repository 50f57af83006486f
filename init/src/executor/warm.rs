//! A warm pod's container: waits for a start, and makes an ordinary step of it.
//!
//! The wait is itself a [`Step`], which has no command. So it reaps, obeys signals and ends in a record like any other.

use std::env;
use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use podreeve_protocol::{Cause, Spec, SpecError, Start, VALUE_VARIABLE, VERSION, WAITING_LIMIT, expand};
use tokio::time::timeout;

use super::children::Children;
use super::container::Container;
use super::delivery::OFFER_LIMIT;
use super::environment::Environment;
use super::mailbox::Mailboxes;
use super::shared::{STARTED, SharedVolume};
use super::start_summary::StartSummary;
use super::step::{Step, StepError};
use super::stop::Stop;
use super::supervisor::Supervisor;

/// What an ordinary container has from its pod.
pub struct Started {
    pub spec: Spec,
    pub command: Vec<OsString>,
    pub children: Children,
    /// `inspect` finds it for as long as it is open.
    _summary: Option<File>,
}

/// The life of a container that was made ahead. `idle` holds the container's lock.
pub async fn run_one(container: &Container, mut idle: Step<'_>) {
    let Some(start) = next_start(&container.mailboxes, &mut idle).await else {
        return end(container, &mut idle).await;
    };
    if let Some(shared) = idle.shared {
        shared.post(STARTED);
    }
    let Started { spec, command, children, _summary } =
        Started::new(container, *start, container.spec.shared.clone());
    let mut step = Step::new(&spec, idle.shared, &children, &container.signals, &container.mailboxes.own);
    let record = match check(&spec).and_then(|()| enter(container.working_directory.as_deref())) {
        Ok(()) => step.perform(&command).await,
        Err(failure) => step.give_up(&failure),
    };
    step.deliver(record).await;
}

/// `None` once the executor is to end. It takes no start after that.
pub async fn next_start(mailboxes: &Mailboxes, idle: &mut Step<'_>) -> Option<Box<Start>> {
    let (shared, supervisor) = (idle.shared, &mut idle.supervisor);
    // A step would lose its record, or this container's part in it.
    let is_needed = || !mailboxes.is_all_stored() || shared.is_some_and(SharedVolume::has_missed_a_start);
    // A start that has been taken comes first. A signal that is pending then is left for its step to read.
    let abandoned = tokio::select! {
        biased;
        start = mailboxes.next_start() => return start,
        abandoned = supervisor.during(abandoned(mailboxes, WAITING_LIMIT, is_needed), Supervisor::is_ending) => abandoned,
    };
    if let Some(message) = abandoned {
        supervisor.handle_stop(Stop { cause: Cause::Deadline, message: Some(message) });
    }
    None
}

/// Returns the message once there has been no controller for too long. No timer runs while there is one.
async fn abandoned(mailboxes: &Mailboxes, limit: Duration, is_needed: impl Fn() -> bool) -> String {
    let stays_away = async |time| timeout(time, mailboxes.until(|it| it.is_connected.get())).await.is_err();
    loop {
        mailboxes.until(|it| !it.is_connected.get()).await;
        if stays_away(limit).await {
            let whole = if is_needed() { OFFER_LIMIT } else { limit };
            if stays_away(whole - limit).await {
                return format!("no connection to the controller for {} s", whole.as_secs());
            }
        }
    }
}

/// Delivers the record of an executor that has stopped waiting.
pub async fn end(container: &Container, idle: &mut Step<'_>) {
    if let Some(stop) = idle.supervisor.stop.clone() {
        idle.end_with(stop);
    }
    idle.record.unused = !container.mailboxes.has_taken_a_start();
    let record = idle.conclude();
    idle.deliver(record).await;
}

impl Started {
    pub fn new(container: &Container, start: Start, shared: Option<PathBuf>) -> Self {
        let Start { command, variables, spec, .. } = start;
        let own = container.spec.clone();
        let spec = Spec {
            container: own.container,
            shared,
            channel: own.channel,
            message_path: own.message_path,
            warm: None,
            ..spec
        };
        let value = |name: &str| {
            variables.get(name).cloned().or_else(|| env::var(format!("{VALUE_VARIABLE}{name}")).ok())
        };
        Self {
            command: command.iter().map(|word| expand(word, value).into()).collect(),
            children: Children::adopt(container.umask, Environment::with(&variables)),
            _summary: StartSummary::new(&spec, variables).publish(),
            spec,
        }
    }
}

/// Refuses a start's spec for the reasons for which a pod's would be refused.
pub fn check(spec: &Spec) -> Result<(), StepError> {
    if spec.version > VERSION {
        return Err(SpecError::Version(spec.version).into());
    }
    SharedVolume::of(spec)?;
    Ok(())
}

/// Goes into the working directory again, since an earlier step or item may have replaced or removed it. A missing
/// one is created, as a runtime would for a new container.
pub fn enter(working_directory: Option<&Path>) -> Result<(), StepError> {
    let Some(path) = working_directory else { return Ok(()) };
    let entered = match env::set_current_dir(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(path)
            .and_then(|()| env::set_current_dir(path)),
        // A runtime goes there before it becomes the container's user, who may have no way in.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        entered => entered,
    };
    entered.map_err(|error| StepError::WorkingDirectory(path.into(), error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_wait_ends_only_with_no_controller_and_later_if_a_step_needs_the_executor() {
        let mailboxes = Mailboxes::default();
        let ends = async |is_needed| {
            let abandoned = abandoned(&mailboxes, Duration::ZERO, || is_needed);
            timeout(Duration::from_millis(20), abandoned).await.is_ok()
        };
        mailboxes.set_connected(true);
        assert!(!ends(false).await);
        mailboxes.set_connected(false);
        let message = abandoned(&mailboxes, Duration::ZERO, || false).await;
        assert_eq!(message, "no connection to the controller for 0 s");
        assert!(!ends(true).await);
    }
}
