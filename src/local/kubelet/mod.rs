//! A small kubelet: runs the Pod that a cluster would get, and tells what its containers do.

mod artifacts;
mod channel;
mod container;
mod downward;
mod environment;
mod error;
mod image;
mod prepare;
mod spec;
mod task;
mod unconfined;
mod volumes;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use podreeve_model::status::AttemptId;
use podreeve_protocol::Report;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

pub use self::artifacts::ArtifactFolder;
use self::container::Container;
use self::error::PodError;
use super::claims::Claims;
use super::console::Console;
use super::debug_shell::DebugShells;
use super::folder;
use super::history::Recorder;
use super::images::Images;
use super::objects::Objects;

pub const NODE_NAME: &str = "localhost";
/// Every pod has the machine's own network.
pub const ADDRESS: &str = "127.0.0.1";
/// Stands for Podreeve's own image.
pub const OWN_IMAGE: &str = "podreeve:local";
/// Where a container finds its pod's socket.
pub const SOCKET: &str = "/run/podreeve.sock";

/// The pause before a native sidecar is started again.
const RESTART_DELAY: Duration = Duration::from_secs(1);

/// What all of a run's pods share.
pub struct Machine {
    pub objects: Objects,
    pub console: Console,
    pub recorder: Recorder,
    pub debug_shells: DebugShells,
    /// `None` if steps run this machine's programs.
    pub images: Option<Arc<Images>>,
    pub folder: PathBuf,
    pub artifacts: ArtifactFolder,
    pub claims: Claims,
    pub confined: bool,
    pub kube_context: Option<String>,
    pub search_path: String,
}

/// What the run wants of a pod, ordered by force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DesiredState {
    Run,
    Stop,
    Kill,
}

#[derive(Debug)]
pub enum PodChange {
    /// The pod, or one container of it, could not be started.
    Refused(String),
    Started {
        container: String,
        /// The process id of its shim.
        shim: u32,
    },
    Reported(Box<Report>),
    Exited {
        container: String,
        code: i32,
        message: String,
    },
    /// No container runs or will start. This is the last change.
    Ended,
}

pub struct Event {
    pub attempt: AttemptId,
    pub change: PodChange,
    /// To be dropped once the engine has seen the change.
    pub receipt: oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct Reporter {
    pub attempt: AttemptId,
    pub events: mpsc::UnboundedSender<Event>,
}

impl Reporter {
    /// Sends at once. The result is ready once the engine has seen the change.
    fn send(&self, change: PodChange) -> oneshot::Receiver<()> {
        let (receipt, seen) = oneshot::channel();
        let _ = self.events.send(Event { attempt: self.attempt.clone(), change, receipt });
        seen
    }
}

/// Runs one pod from its start to its end.
pub struct PodWorker {
    pub machine: Arc<Machine>,
    /// Where the pod's files go. It does not exist yet.
    pub folder: PathBuf,
    pub pod_name: String,
    /// The name that is printed before each line of the pod's output.
    pub label: String,
    pub reporter: Reporter,
    pub desired: watch::Sender<DesiredState>,
}

impl PodWorker {
    pub async fn run(self, pod: Value) {
        if let Err(error) = self.try_run(pod).await {
            self.reporter.send(PodChange::Refused(error.to_string()));
        }
        self.reporter.send(PodChange::Ended);
        // What cannot be removed now is tried again at the run's end.
        tokio::task::spawn_blocking(move || folder::remove(&self.folder));
    }

    async fn try_run(&self, pod: Value) -> Result<(), PodError> {
        let pod = prepare::prepare(self, pod)?;
        let listener = channel::listen(&self.folder, prepare::SOCKET_FILE)?;
        tokio::select! {
            never = channel::serve(listener, self, &pod) => match never {},
            () = self.run_from(&pod.init_containers, &pod.containers) => Ok(()),
        }
    }

    /// Runs `init` in order and then `containers` side by side. Native sidecars end last, in reverse.
    fn run_from<'a>(&'a self, init: &'a [Container], containers: &'a [Container]) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let run = |container: &'a Container| container.run(self, self.desired.subscribe(), || {});
            match init.split_first() {
                _ if *self.desired.borrow() > DesiredState::Run => {}
                None => drop(join_all(containers.iter().map(run)).await),
                Some((first, rest)) if first.is_sidecar => {
                    self.with_sidecar(first, self.run_from(rest, containers)).await
                }
                Some((first, rest)) => {
                    if run(first).await == Some(0) {
                        self.run_from(rest, containers).await;
                    }
                }
            }
        })
    }

    /// Keeps a native sidecar running from before `rest` starts until it has ended.
    async fn with_sidecar(&self, sidecar: &Container, rest: BoxFuture<'_, ()>) {
        let (end, started) = (watch::Sender::new(DesiredState::Run), tokio::sync::Notify::new());
        let keep = async {
            while sidecar.run(self, end.subscribe(), || started.notify_one()).await.is_some()
                && timeout(RESTART_DELAY, desired_at_least(end.subscribe(), DesiredState::Stop))
                    .await
                    .is_err()
            {}
            // If it was refused, the pod is stopping, and `rest` starts nothing.
            started.notify_one();
        };
        let others = async {
            started.notified().await;
            rest.await;
            end.send_replace(DesiredState::Stop);
        };
        tokio::join!(keep, others);
    }

    fn escalate(&self, desired: DesiredState) {
        escalate(&self.desired, desired);
    }
}

/// Raises the desired state, and never lowers it.
pub fn escalate(sender: &watch::Sender<DesiredState>, desired: DesiredState) {
    sender.send_if_modified(|current| std::mem::replace(current, desired.max(*current)) < desired);
}

/// Returns once the desired state is `least` or stronger.
async fn desired_at_least(mut desired: watch::Receiver<DesiredState>, least: DesiredState) {
    // With no sender, the pod is being dropped, which kills it.
    drop(desired.wait_for(|desired| *desired >= least).await);
}
