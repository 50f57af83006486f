//! Runs one container as PID 1 of its own namespaces, on an image or this machine's programs.
//!
//! As containerd does, the run starts a *shim* process for each container. The shim is this program again, and
//! gets a [`ContainerPlan`] over a control socket. It enters new namespaces and forks; its child builds the root
//! and becomes the executor. When the run's end of the socket closes, for any reason, the shim kills the container.

mod error;
mod exec;
mod overlay;
mod root;
mod shim;
mod sys;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

pub use error::{SetupError, SetupStep};
pub use exec::{EXEC_ARGUMENT, main as exec_main, start_shell};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
pub use root::{STANDARD_PATH, search_path};
use serde::{Deserialize, Serialize};
pub use shim::main as shim_main;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

/// The first argument that makes this program a shim.
pub const SHIM_ARGUMENT: &str = "--internal-shim";

/// The running program, even if its file has since been replaced or is out of the user's reach.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// Describes one container. It goes over the socket, and not in the shim's own arguments and environment,
/// where a step's `LD_PRELOAD` would take effect outside the sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct ContainerPlan {
    /// The executor's arguments. With none, the sandbox is only tried.
    pub arguments: Option<Vec<String>>,
    pub environment: BTreeMap<String, String>,
    pub working_directory: PathBuf,
    /// The run's folder, which is not removed while a shim holds its lock.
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
    /// The ids that the user's own are mapped to inside the sandbox.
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
    shim: Child,
    control_socket: Option<BufReader<UnixStream>>,
}

impl Sandbox {
    /// Returns once the container is set up, with its standard output and error.
    pub async fn start(plan: &ContainerPlan) -> Result<(Self, ChildStdout, ChildStderr), SetupError> {
        let (mut sandbox, result) = Self::spawn(plan).await.map_err(SetupError::at(SetupStep::Process))?;
        if let Err(error) = result {
            sandbox.wait().await;
            return Err(error);
        }
        let streams = sandbox.shim.stdout.take().zip(sandbox.shim.stderr.take());
        let (output, errors) = streams.expect("both streams were piped");
        Ok((sandbox, output, errors))
    }

    async fn spawn(plan: &ContainerPlan) -> io::Result<(Self, Result<(), SetupError>)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // In its own process group, the terminal's Ctrl-C reaches the run alone.
        let shim = Command::new(THIS_PROGRAM)
            .arg0("podreeve")
            .arg(SHIM_ARGUMENT)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        ours.set_nonblocking(true)?;
        let mut control_socket = BufReader::new(UnixStream::from_std(ours)?);
        let mut line = serde_json::to_vec(plan)?;
        line.push(b'\n');
        control_socket.write_all(&line).await?;

        line.clear();
        if control_socket.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::Error::other("it died while it was being set up"));
        }
        Ok((Self { shim, control_socket: Some(control_socket) }, serde_json::from_slice(&line)?))
    }

    /// The id of the process whose child is the executor, or 0 once that has ended.
    pub fn shim(&self) -> u32 {
        self.shim.id().unwrap_or(0)
    }

    /// Sends TERM to the executor.
    pub fn terminate(&self) {
        // There is no id once the shim is reaped, so this cannot reach another process.
        if let Some(id) = self.shim.id() {
            let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
        }
    }

    pub fn kill(&mut self) {
        self.control_socket = None;
    }

    /// The container's exit code, once all its processes are dead. Safe to cancel.
    pub async fn wait(&mut self) -> i32 {
        let status = self.shim.wait().await.ok();
        let code = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        code.unwrap_or(128)
    }
}
