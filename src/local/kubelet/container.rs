//! Runs one container once: starts its sandbox, relays its output, stops it when asked, and reports its exit.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use super::{DesiredState, Machine, PodChange, PodWorker, desired_at_least};
use crate::local::console::Stream;
use crate::local::folder;
use crate::local::sandbox::{ContainerPlan, Sandbox};

/// The most that a kubelet reads of a termination message.
const MESSAGE_LIMIT: u64 = 4096;
/// Time past the grace period in which an executor kills its command, and delivers its record.
const DELIVERY_TIME: Duration = Duration::from_secs(5);

pub struct Container {
    pub name: String,
    pub label: String,
    pub plan: ContainerPlan,
    /// Its root, or its working folder if it is unconfined.
    pub own_folder: PathBuf,
    pub message_file: PathBuf,
    /// Whether it is a native sidecar.
    pub is_sidecar: bool,
    /// Whether its executor has a channel, on which it is told to stop.
    pub has_channel: bool,
    /// False for a helper that transfers artifacts, whose standard output is JSON for the engine.
    pub shows_output: bool,
    pub grace: Duration,
}

impl Container {
    /// Returns the exit code, or `None` if the container could not be started, which stops its pod.
    pub async fn run(
        &self,
        pod: &PodWorker,
        stop: watch::Receiver<DesiredState>,
        on_start: impl FnOnce(),
    ) -> Option<i32> {
        let started = match self.make_files() {
            Ok(()) => Sandbox::start(&self.plan).await.map_err(|error| error.to_string()),
            Err(error) => Err(super::PodError::from(error).to_string()),
        };
        let (mut sandbox, output, errors) = match started {
            Ok(started) => started,
            Err(reason) => {
                pod.reporter.send(PodChange::Refused(format!("{}: {reason}", self.name)));
                // The pod is stopped, because its other containers might wait for this one for ever.
                pod.escalate(DesiredState::Stop);
                return None;
            }
        };
        pod.reporter.send(PodChange::Started { container: self.name.clone(), shim: sandbox.shim() });
        on_start();

        let life = async {
            tokio::select! {
                code = self.until_overdue(&mut sandbox, stop) => if let Some(code) = code { return code },
                () = desired_at_least(pod.desired.subscribe(), DesiredState::Kill) => {}
            }
            sandbox.kill();
            sandbox.wait().await
        };
        let Machine { console, recorder, .. } = &*pod.machine;
        let log = Mutex::new(recorder.open_log(&pod.pod_name, &self.name));
        let record =
            |bytes: &[u8]| recorder.log(&mut log.lock().unwrap_or_else(PoisonError::into_inner), bytes);
        let (code, (), ()) = tokio::join!(
            life,
            console.relay(self.shows_output.then_some(&*self.label), Stream::Output, output, &record),
            console.relay(Some(&self.label), Stream::Errors, errors, &record)
        );
        pod.reporter.send(PodChange::Exited { container: self.name.clone(), code, message: self.message() });
        Some(code)
    }

    /// Each start gets a fresh root.
    fn make_files(&self) -> std::io::Result<()> {
        if self.own_folder.exists() {
            folder::remove(&self.own_folder)?;
        }
        fs::create_dir(&self.own_folder)?;
        File::create(&self.message_file).map(drop)
    }

    /// The exit code, or `None` once the container has been asked to stop and has not.
    async fn until_overdue(&self, sandbox: &mut Sandbox, stop: watch::Receiver<DesiredState>) -> Option<i32> {
        tokio::select! {
            code = sandbox.wait() => return Some(code),
            () = desired_at_least(stop, DesiredState::Stop) => {}
        }
        if !self.has_channel {
            sandbox.terminate();
        }
        timeout(self.grace + DELIVERY_TIME, sandbox.wait()).await.ok()
    }

    fn message(&self) -> String {
        let mut bytes = Vec::new();
        // A message that is missing or unreadable counts as empty.
        let _ =
            File::open(&self.message_file).and_then(|file| file.take(MESSAGE_LIMIT).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into()
    }
}
