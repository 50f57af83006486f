//! The process that starts a shell in a running container, as a runtime does for `kubectl exec`.

use std::fs::File;
use std::io::{
    Write, {self},
};
use std::os::fd::OwnedFd;
use std::process::{ExitCode, Stdio};

use nix::sched::{CloneFlags, setns};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::waitpid;
use nix::unistd::{
    ForkResult, {self},
};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::sys::{
    SingleThreaded, {self},
};
use super::{ContainerPlan, THIS_PROGRAM};

/// The first argument that makes this program a visitor.
pub const VISITOR_ARGUMENT: &str = "--internal-visitor";

/// Starts a shell on `terminal`, in the container whose first process is `executor`. Dropping the
/// result kills the shell.
pub async fn visit(plan: &ContainerPlan, executor: i32, terminal: OwnedFd) -> io::Result<Child> {
    let mut visitor = Command::new(THIS_PROGRAM)
        .arg0("podreeve")
        .arg(VISITOR_ARGUMENT)
        .env_clear()
        .envs(std::env::var_os("TERM").map(|kind| ("TERM", kind)))
        .process_group(0)
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(terminal.try_clone()?)
        .stderr(terminal)
        .spawn()?;
    let mut orders = visitor.stdin.take().expect("the stream was piped");
    orders.write_all(&serde_json::to_vec(&(plan, executor))?).await?;
    Ok(visitor)
}

pub fn main() -> ExitCode {
    enter().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "podreeve: cannot enter the step: {error}");
        ExitCode::FAILURE
    })
}

/// Returns twice, since only a child is in a PID namespace that its parent has entered.
fn enter() -> io::Result<ExitCode> {
    let alone = SingleThreaded::check()?;
    sys::close_inherited(&alone);
    let (plan, executor): (ContainerPlan, i32) = serde_json::from_reader(io::stdin().lock())?;
    if plan.confinement.is_some() {
        // All are opened first, since the mount namespace brings another /proc.
        for namespace in
            ["user", "uts", "pid", "mnt"].map(|kind| File::open(format!("/proc/{executor}/ns/{kind}")))
        {
            setns(namespace?, CloneFlags::empty())?;
        }
    }
    if let ForkResult::Parent { child } = alone.fork()? {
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
    alone.set_variables(&plan.environment);
    Ok(podreeve_init::main(["inspect".into(), "--shell".into()]))
}
