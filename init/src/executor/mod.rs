//! The executor: from a command line to an exit status.
//!
//! A [`container`] runs one [`step`], which reads as a checklist and has [`command`] as its middle part. In a
//! [`warm`] pod it first waits for a start, and in a reused one it runs a step for each of its [`items`].
//! Whatever any of them waits for, the [`supervisor`] handles signals meanwhile.

mod activity;
mod announce;
mod arguments;
mod capture;
mod cgroup;
mod channel;
mod checkpoint;
mod children;
mod command;
mod container;
mod delivery;
mod descendants;
mod duration;
mod endpoint;
mod environment;
mod folder_watch;
mod hold;
mod http;
mod inputs;
mod inspect;
mod items;
mod leftovers;
mod mailbox;
mod outputs;
mod place;
mod ports;
mod probe;
mod program;
mod progress;
mod shared;
mod signals;
mod stage;
mod stall;
mod start_summary;
mod step;
mod stop;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod termination_log;
mod verbose;
mod wait_channel;
mod warm;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use arguments::{Flags, Invocation, UsageError};
use nix::sys::stat::{Mode, umask};
use podreeve_protocol::{Cause, Millis, Record, Spec, Warm};
use tokio::sync::oneshot;

pub use self::inspect::inspect_child;

const BAD_USAGE: u8 = 2;
/// The status when the command has none: it was skipped, or the executor failed.
const NOT_RUN: u8 = 125;
/// The status of a command that was stopped before it started, as if TERM had ended it.
const STOPPED_EARLY: u8 = 128 + libc::SIGTERM as u8;
const KILLED: u8 = 128 + libc::SIGKILL as u8;

/// Runs the executor on `arguments`, which do not include the program's name.
///
/// This takes over the process: its signals, its children and its umask. Call it before any thread
/// exists, and exit with what it returns.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    // First of all, since the kernel drops what is sent to a PID 1 that neither blocks nor handles it.
    sys::block_signals();
    // The pod's other containers may be other users, so modes are exact. Children get the old mask back.
    let mask = umask(Mode::empty());

    let status = match arguments::parse(arguments) {
        Ok(Invocation::Run { flags, command }) => run(*flags, &command, mask),
        Ok(Invocation::Install(folder)) => install(&folder),
        Ok(Invocation::Inspect) => inspect(),
        Ok(Invocation::Shell) => Err(inspect::shell(mask)),
        Ok(Invocation::Help) => print(arguments::HELP),
        Ok(Invocation::Version) => print(concat!("podreeve-init ", env!("CARGO_PKG_VERSION"), "\n")),
        Err(error) => Ok(bad_usage(&error)),
    };
    status.inspect_err(|error| complain(error)).unwrap_or(NOT_RUN).into()
}

fn bad_usage(error: &UsageError) -> u8 {
    complain(format_args!("{error}; see podreeve-init --help"));
    BAD_USAGE
}

fn run(mut flags: Flags, command: &[OsString], mask: Mode) -> Result<u8, String> {
    let spec = Spec::from_variables(|name| std::env::var(name).ok()).map_err(|error| error.to_string())?;
    let job_sidecar = !flags.follow.is_empty();
    let (awaited, quit) = (std::mem::take(&mut flags.awaited), std::mem::take(&mut flags.quit));
    let spec = flags.apply(spec.unwrap_or_default());
    match (spec.warm, command) {
        (None, []) => return Ok(bad_usage(&UsageError::NoCommand)),
        (Some(_), [_, ..]) => return Ok(bad_usage(&UsageError::WarmCommand)),
        (None, [_, ..]) | (Some(_), []) => {}
    }
    if spec.verbose {
        verbose::enable();
    }
    let (stop_signal, has_controller) = (signals::stop_signal(&spec).ok(), spec.channel.is_some());
    let is_reused = spec.warm == Some(Warm::Reused);

    let life = async {
        let record = container::run(spec, &awaited, command, mask).await;
        for endpoint in &quit {
            endpoint.quit().await;
        }
        record
    };
    let record = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
        let record = runtime.block_on(life);
        // Dropping the runtime would wait for a name lookup that has been given up.
        runtime.shutdown_background();
        record
    });
    let record = record.map_err(|error| format!("cannot set up the event loop: {error}"))?;

    // That is how a warm pod is meant to end, and no step has failed by it.
    if record.unused || (is_reused && matches!(record.cause, Cause::Stopped | Cause::Deadline)) {
        return Ok(0);
    }
    let status = exit_status(&record);
    // A kubelet that evicts a pod says so only if one of its containers fails.
    // Nor does a Job retry a stalled command that exits with 0 when it is stopped.
    if status == 0 && (record.stalled || (has_controller && record.cause == Cause::Signalled)) {
        return Ok(STOPPED_EARLY);
    }
    // A Job fails with any of its containers, and has no controller to know that this end was asked for.
    let as_asked = [STOPPED_EARLY, KILLED].contains(&status) || stop_signal == Some(i32::from(status) - 128);
    Ok(if job_sidecar && record.cause == Cause::Followed && as_asked { 0 } else { status })
}

fn exit_status(record: &Record) -> u8 {
    record.exit_code.and_then(|code| u8::try_from(code).ok()).unwrap_or(match record.cause {
        Cause::Signalled | Cause::Stopped | Cause::Deadline | Cause::Followed => STOPPED_EARLY,
        Cause::Exited | Cause::OutOfMemory | Cause::Skipped | Cause::Failed => NOT_RUN,
    })
}

fn install(folder: &Path) -> Result<u8, String> {
    let path = folder.join("podreeve-init");
    place::replace(&path, place::PROGRAM, |copy| {
        io::copy(&mut File::open("/proc/self/exe")?, copy).map(drop)
    })
    .map_err(|error| format!("cannot install {}: {error}", path.display()))?;
    Ok(0)
}

fn inspect() -> Result<u8, String> {
    print(&(serde_json::to_string(&inspect::this_container()?).map_err(|error| error.to_string())? + "\n"))
}

fn print(text: &str) -> Result<u8, String> {
    io::stdout().write_all(text.as_bytes()).map_err(|error| format!("cannot write: {error}"))?;
    Ok(0)
}

/// Writes a line to the container's log, which on ordinary paths holds nothing of the executor's.
fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("podreeve-init: {message}\n").as_bytes());
}

/// Does slow work on files in a thread of its own, so that signals are handled meanwhile. `None` if no thread can
/// be started.
async fn in_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, finished) = oneshot::channel();
    thread::Builder::new().spawn(move || drop(done.send(work()))).ok()?;
    finished.await.ok()
}

fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}
