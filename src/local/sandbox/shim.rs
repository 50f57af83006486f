//! The shim process, which starts one container, passes signals to it, and ends when it or the run does.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use super::sys::{self, SingleThreaded};
use super::{Confinement, ContainerPlan, SetupError, SetupStep, root};

/// The exit code of a container that could not be set up, as a container runtime gives it.
const NOT_STARTED: u8 = 128;

/// Runs the container that standard input describes, and returns its exit code. It returns twice:
/// once in the executor, and then in the shim.
pub fn main() -> ExitCode {
    let started = SingleThreaded::check().and_then(|single_threaded| {
        sys::close_inherited(&single_threaded);
        let control_socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        unistd::dup2_stdin(File::open("/dev/null")?)?;
        let mut line = String::new();
        BufReader::new(&control_socket).read_line(&mut line)?;
        Ok((single_threaded, control_socket, serde_json::from_str::<ContainerPlan>(&line)?))
    });
    let Ok((single_threaded, control_socket, plan)) = started else { return NOT_STARTED.into() };

    match fork_container(&single_threaded, &plan) {
        Ok(Side::Shim { container, signals, _lock }) => {
            let code = watch(container, &signals, &control_socket);
            if plan.confinement.is_none() {
                kill_orphans();
            }
            code.into()
        }
        Ok(Side::Container { ran_as_root }) => {
            let prepared = prepare(&single_threaded, &plan, ran_as_root);
            // This fails if the run has gone, and then nothing must start.
            if answer(&control_socket, &prepared).is_err() || prepared.is_err() {
                return NOT_STARTED.into();
            }
            drop(control_socket);
            plan.arguments
                .map_or(ExitCode::SUCCESS, |words| podreeve_init::main(words.into_iter().map(Into::into)))
        }
        Err(error) => {
            let _ = answer(&control_socket, &Err(error));
            NOT_STARTED.into()
        }
    }
}

enum Side {
    Shim { container: Pid, signals: SignalFd, _lock: File },
    Container { ran_as_root: bool },
}

/// Enters the namespaces and forks. It returns in both processes.
fn fork_container(single_threaded: &SingleThreaded, plan: &ContainerPlan) -> Result<Side, SetupError> {
    let ran_as_root = unistd::geteuid().is_root();
    match &plan.confinement {
        Some(confinement) => enter_namespaces(confinement)?,
        None => prctl::set_child_subreaper(true).map_err(SetupError::at(SetupStep::Process))?,
    }
    let fork = || -> io::Result<Side> {
        let lock = File::open(&plan.run_folder)?;
        lock.lock_shared()?;
        // Blocked before the fork, so that none is missed. The executor unblocks what it needs.
        let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
        watched.thread_block()?;
        let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
        Ok(match single_threaded.fork()? {
            ForkResult::Parent { child } => Side::Shim { container: child, signals, _lock: lock },
            ForkResult::Child => {
                prctl::set_pdeathsig(Signal::SIGKILL)?;
                // With no controlling terminal, a step can neither read nor type into the user's.
                unistd::setsid()?;
                Side::Container { ran_as_root }
            }
        })
    };
    fork().map_err(SetupError::at(SetupStep::Process))
}

/// The network stays the machine's, so that steps reach each other and the world as the user does.
fn enter_namespaces(confinement: &Confinement) -> Result<(), SetupError> {
    let (user, group) = (unistd::geteuid(), unistd::getegid());
    let kinds = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWUTS;
    unshare(kinds).map_err(SetupError::at(SetupStep::Namespaces))?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{} {user} 1", confinement.user)))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{} {group} 1", confinement.group)))
        .map_err(SetupError::at(SetupStep::Identity))?;
    unistd::sethostname(&confinement.hostname).map_err(SetupError::at(SetupStep::Hostname))
}

fn prepare(
    single_threaded: &SingleThreaded,
    plan: &ContainerPlan,
    ran_as_root: bool,
) -> Result<(), SetupError> {
    umask(Mode::from_bits_truncate(0o022));
    if let Some(confinement) = &plan.confinement {
        root::enter(confinement, &plan.working_directory, ran_as_root)?;
        sys::limit_capabilities(confinement.capabilities()).map_err(SetupError::at(SetupStep::Privileges))?;
    }
    let step = SetupStep::WorkingDirectory(plan.working_directory.display().to_string());
    unistd::chdir(&plan.working_directory).map_err(SetupError::at(step))?;
    single_threaded.set_variables(&plan.environment);
    Ok(())
}

/// Tells the run whether the container was set up.
fn answer(mut control_socket: &UnixStream, result: &Result<(), SetupError>) -> io::Result<()> {
    let mut line = serde_json::to_vec(result)?;
    line.push(b'\n');
    control_socket.write_all(&line)
}

/// Passes TERM on, kills the container when the control socket closes, and returns its exit code. The
/// kernel reports the end of a PID 1 only once its whole namespace is dead.
fn watch(container: Pid, signals: &SignalFd, control_socket: &UnixStream) -> u8 {
    loop {
        let mut events =
            [signals.as_fd(), control_socket.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let broken = !matches!(poll(&mut events, PollTimeout::NONE), Ok(_) | Err(Errno::EINTR));
        let [signalled, abandoned] = events.map(|event| event.any().unwrap_or(true));
        let mut wait = Some(WaitPidFlag::WNOHANG);
        if abandoned || broken {
            let _ = kill(container, Signal::SIGKILL);
            wait = None;
        } else if signalled
            && let Ok(Some(signal)) = signals.read_signal()
            && signal.ssi_signo == Signal::SIGTERM as u32
        {
            let _ = kill(container, Signal::SIGTERM);
        }
        match waitpid(container, wait) {
            Ok(WaitStatus::Exited(_, code)) => return code as u8,
            Ok(WaitStatus::Signaled(_, signal, _)) => return 128 + signal as u8,
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return NOT_STARTED,
        }
    }
}

/// Without a PID namespace, the children of a killed executor are reparented to the shim. Killing them
/// reparents their own children, so this repeats until none is left.
fn kill_orphans() {
    let list = format!("/proc/self/task/{}/children", unistd::getpid());
    while let Ok(children) = fs::read_to_string(&list)
        && !children.is_empty()
    {
        for child in children.split_whitespace().filter_map(|id| id.parse().ok()).map(Pid::from_raw) {
            // One that has changed its user cannot be killed, and must not be waited for.
            if kill(child, Signal::SIGKILL).is_err() {
                return;
            }
            let _ = waitpid(child, None);
        }
    }
}
