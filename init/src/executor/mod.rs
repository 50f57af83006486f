//! The executor: from a command line to an exit status.
//!
//! [`step`] reads as the checklist of one container's life, and [`supervisor`] is its middle part.

mod announce;
mod arguments;
mod capture;
mod channel;
mod children;
mod delivery;
mod descendants;
mod hold;
mod http;
mod inputs;
mod inspect;
mod memory;
mod outputs;
mod place;
mod ports;
mod probe;
mod program;
mod shared;
mod signals;
mod stage;
mod step;
mod stop;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod termination_log;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{SystemTime, UNIX_EPOCH};

use arguments::{Flags, Invocation};
use nix::sys::stat::{Mode, umask};
use podreeve_protocol::{Cause, Millis, Record, Spec};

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
        Ok(Invocation::Run { flags, command }) => run(flags, &command, mask),
        Ok(Invocation::Install(folder)) => install(&folder),
        Ok(Invocation::Inspect) => inspect(),
        Ok(Invocation::Shell) => Err(inspect::shell(mask)),
        Ok(Invocation::Help) => print(arguments::HELP),
        Ok(Invocation::Version) => print(concat!("podreeve-init ", env!("CARGO_PKG_VERSION"), "\n")),
        Err(error) => {
            complain(format_args!("{error}; see podreeve-init --help"));
            return BAD_USAGE.into();
        }
    };
    status.inspect_err(|error| complain(error)).unwrap_or(NOT_RUN).into()
}

fn run(flags: Flags, command: &[OsString], mask: Mode) -> Result<u8, String> {
    let spec = Spec::from_variables(|name| std::env::var(name).ok()).map_err(|error| error.to_string())?;
    let job_sidecar = !flags.follow.is_empty();
    let spec = flags.apply(spec.unwrap_or_default());
    let (stop_signal, has_controller) = (signals::stop_signal(&spec).ok(), spec.channel.is_some());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let record = runtime
        .and_then(|runtime| runtime.block_on(step::run(spec, command, mask)))
        .map_err(|error| format!("cannot set up the event loop: {error}"))?;

    let status = exit_status(&record);
    // A kubelet that evicts a pod says so only if one of its containers fails.
    if has_controller && record.cause == Cause::Signalled && status == 0 {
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
    print(&(serde_json::to_string(&inspect::processes()?).map_err(|error| error.to_string())? + "\n"))
}

fn print(text: &str) -> Result<u8, String> {
    io::stdout().write_all(text.as_bytes()).map_err(|error| format!("cannot write: {error}"))?;
    Ok(0)
}

/// Writes a line to the container's log, which on ordinary paths holds nothing of the executor's.
fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("podreeve-init: {message}\n").as_bytes());
}

fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}
