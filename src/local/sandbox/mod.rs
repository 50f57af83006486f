//! Runs one container as PID 1 of its own namespaces, on an image or this machine's programs.
//!
//! The run starts a *keeper*, which is this program again, and sends it a [`ContainerPlan`] over a socket.
//! The keeper enters new namespaces and forks; its child builds the root and becomes the executor.
//! The socket is also a lifeline: when the run's end closes, however that happens, the keeper kills
//! the container.

mod keeper;
mod overlay;
mod refusal;
mod root;
mod sys;
mod visitor;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

pub use keeper::main as keep;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
pub use refusal::{SetupError, SetupStep};
pub use root::{STANDARD_PATH, search_path};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
pub use visitor::{VISITOR_ARGUMENT, main as be_visitor, visit};

/// The first argument that makes this program a keeper.
pub const KEEPER_ARGUMENT: &str = "--internal-keeper";

/// The running program, even if its file has since been replaced or is out of the user's reach.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// One container. It does not travel in the keeper's own arguments and environment, where a step's
/// `LD_PRELOAD` would take effect outside the sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct ContainerPlan {
    /// The executor's arguments. With none, the sandbox is only tried.
    pub arguments: Option<Vec<String>>,
    pub environment: BTreeMap<String, String>,
    pub working_directory: PathBuf,
    /// The run's folder, which is not swept while a keeper holds its lock.
    pub run_folder: PathBuf,
    pub confinement: Option<Confinement>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// An empty folder, which becomes `/`.
    pub root: PathBuf,
    /// The files that `/` then starts with. Without them, it has this machine's programs.
    pub image: Option<PathBuf>,
    pub read_only_root: bool,
    pub hostname: String,
    /// What the user's own ids are called inside.
    pub user: u32,
    pub group: u32,
    pub mounts: Vec<Mount>,
}

impl Confinement {
    /// For root, a container runtime's default capabilities, less `MKNOD`. Without `SYS_ADMIN`, a step
    /// cannot make a read-only mount writable.
    fn capabilities(&self) -> u32 {
        if self.user == 0 { 0xa004_25fb } else { 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    /// A path within `source`. Earlier steps may have put links there, so it is resolved with care.
    pub sub_path: PathBuf,
    pub target: PathBuf,
    pub read_only: bool,
}

/// A container whose executor has started. Dropping it kills the container.
pub struct Sandbox {
    keeper: Child,
    lifeline: Option<BufReader<UnixStream>>,
}

impl Sandbox {
    /// Returns once the container is set up, with its standard output and error.
    pub async fn start(plan: &ContainerPlan) -> Result<(Self, ChildStdout, ChildStderr), SetupError> {
        let (mut sandbox, verdict) = Self::spawn(plan).await.map_err(SetupError::at(SetupStep::Process))?;
        if let Err(refusal) = verdict {
            sandbox.wait().await;
            return Err(refusal);
        }
        let streams = sandbox.keeper.stdout.take().zip(sandbox.keeper.stderr.take());
        let (output, errors) = streams.expect("both streams were piped");
        Ok((sandbox, output, errors))
    }

    async fn spawn(plan: &ContainerPlan) -> io::Result<(Self, Result<(), SetupError>)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // In its own process group, the terminal's Ctrl-C reaches the run alone.
        let keeper = Command::new(THIS_PROGRAM)
            .arg0("podreeve")
            .arg(KEEPER_ARGUMENT)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        ours.set_nonblocking(true)?;
        let mut lifeline = BufReader::new(UnixStream::from_std(ours)?);
        let mut line = serde_json::to_vec(plan)?;
        line.push(b'\n');
        lifeline.write_all(&line).await?;

        line.clear();
        if lifeline.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::Error::other("it died while it was being set up"));
        }
        Ok((Self { keeper, lifeline: Some(lifeline) }, serde_json::from_slice(&line)?))
    }

    /// Sends TERM to the executor.
    pub fn terminate(&self) {
        // There is no id once the keeper is reaped, so this cannot reach another process.
        if let Some(id) = self.keeper.id() {
            let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
        }
    }

    pub fn kill(&mut self) {
        self.lifeline = None;
    }

    /// The container's exit code, once all its processes are dead. Safe to cancel.
    pub async fn wait(&mut self) -> i32 {
        let status = self.keeper.wait().await.ok();
        let code = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        code.unwrap_or(128)
    }
}
