//! The process that enters a running container and starts a shell, as a runtime does for `kubectl exec`.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::process::{ExitCode, Stdio};

use nix::sched::{CloneFlags, setns};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::sys::{self, SingleThreaded};
use super::{ContainerPlan, THIS_PROGRAM};

/// The first argument that makes this program that process.
pub const EXEC_ARGUMENT: &str = "--internal-exec";

/// Starts a shell on `terminal`, in the container whose first process is `executor`. Dropping the
/// result kills the shell.
pub async fn start_shell(plan: &ContainerPlan, executor: i32, terminal: OwnedFd) -> io::Result<Child> {
    let mut process = Command::new(THIS_PROGRAM)
        .arg0("podreeve")
        .arg(EXEC_ARGUMENT)
        .env_clear()
        .envs(std::env::var_os("TERM").map(|kind| ("TERM", kind)))
        .process_group(0)
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(terminal.try_clone()?)
        .stderr(terminal)
        .spawn()?;
    let mut stdin = process.stdin.take().expect("the stream was piped");
    stdin.write_all(&serde_json::to_vec(&(plan, executor))?).await?;
    Ok(process)
}

pub fn main() -> ExitCode {
    enter().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "podreeve: cannot enter the step: {error}");
        ExitCode::FAILURE
    })
}

/// Forks, and so returns in both processes: entering a PID namespace takes effect only for children.
fn enter() -> io::Result<ExitCode> {
    let single_threaded = SingleThreaded::check()?;
    sys::close_inherited(&single_threaded);
    let (plan, executor): (ContainerPlan, i32) = serde_json::from_reader(io::stdin().lock())?;
    if plan.confinement.is_some() {
        // All are opened first, since the mount namespace brings another /proc.
        for namespace in
            ["user", "uts", "pid", "mnt"].map(|kind| File::open(format!("/proc/{executor}/ns/{kind}")))
        {
            setns(namespace?, CloneFlags::empty())?;
        }
    }
    if let ForkResult::Parent { child } = single_threaded.fork()? {
        waitpid(child, None)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(confinement) = &plan.confinement {
        sys::limit_capabilities(confinement.capabilities())?;
    }
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    unistd::setsid()?;
    unistd::dup2_stdin(io::stdout())?;
    rustix::process::ioctl_tiocsctty(io::stdin())?;
    // The command may have removed its own working folder.
    unistd::chdir(&plan.working_directory).or_else(|_| unistd::chdir("/"))?;
    umask(Mode::from_bits_truncate(0o022));
    single_threaded.set_variables(&plan.environment);
    Ok(podreeve_init::main(["inspect".into(), "--shell".into()]))
}
