//! The signals that are sent to the executor, and signals' names.
//!
//! They are read from a `signalfd`, and not through `signal-hook`, which installs handlers. PID 1 must take every
//! signal from its first instruction, since the kernel drops those that it neither blocks nor handles, and must pass
//! on even SEGV and its like, for which that crate allows no handler. A handler could also run in a new child while
//! that still shares the executor's memory. Blocking all signals is one system call, where handlers take sixty.

use std::future::pending;
use std::mem::offset_of;
use std::rc::Rc;
use std::{array, io, process};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use podreeve_protocol::Spec;
use tokio::sync::Notify;

use super::sys::{EventFd, LAST_SIGNAL};

/// glibc's SIGRTMIN, which is also what container runtimes take the name to mean.
const FIRST_REAL_TIME: i32 = 34;

/// The executor has no handlers. It keeps all signals blocked, and reads them from here.
pub struct Signals {
    pending: EventFd,
    /// Told when the kernel signals a change in a folder that the executor watches.
    pub dnotify: Rc<Notify>,
}

impl Signals {
    pub fn open() -> io::Result<Self> {
        let pending = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { pending: EventFd::new(pending.into())?, dnotify: Rc::default() })
    }

    pub async fn next(&self) -> i32 {
        let mut info = [0; size_of::<siginfo>()];
        while self.pending.read(&mut info).await.is_ok() {
            let field = |offset: usize| u32::from_ne_bytes(array::from_fn(|byte| info[offset + byte]));
            let signal = field(offset_of!(siginfo, ssi_signo)) as i32;
            // The executor's own writes can raise these two, and then they are not for the command.
            let is_own = matches!(signal, libc::SIGPIPE | libc::SIGXFSZ)
                && field(offset_of!(siginfo, ssi_pid)) == process::id();
            if signal == libc::SIGIO && field(offset_of!(siginfo, ssi_code)) as i32 == libc::SI_KERNEL {
                self.dnotify.notify_one();
            } else if !is_own {
                return signal;
            }
        }
        // Reading fails only once the event loop is shutting down.
        pending().await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the stop signal {0:?} is not a signal")]
pub struct UnknownSignal(String);

pub fn stop_signal(spec: &Spec) -> Result<i32, UnknownSignal> {
    match &spec.stop_signal {
        Some(name) => number(name).ok_or_else(|| UnknownSignal(name.clone())),
        None => Ok(libc::SIGTERM),
    }
}

/// Such as `SIGTERM`.
pub fn name(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |name| name.as_str().into())
}

/// Reads a signal as an image's `STOPSIGNAL` may give it: `3`, `quit`, `SIGQUIT` or `SIGRTMIN+3`.
pub fn number(name: &str) -> Option<i32> {
    let name = name.to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let real_time = |base: i32, offset: &str, sign: char| {
        let offset = match offset {
            "" => 0,
            signed if signed.starts_with(sign) => signed.parse::<i8>().ok()?,
            _ => return None,
        };
        Some(base + i32::from(offset)).filter(|number| *number >= FIRST_REAL_TIME)
    };
    let number = if let Some(offset) = name.strip_prefix("RTMIN") {
        real_time(FIRST_REAL_TIME, offset, '+')
    } else if let Some(offset) = name.strip_prefix("RTMAX") {
        real_time(LAST_SIGNAL, offset, '-')
    } else {
        // Kubernetes' list has these three older names, too.
        let name = match name {
            "CLD" => "CHLD",
            "IOT" => "ABRT",
            "POLL" => "IO",
            other => other,
        };
        name.parse().ok().or_else(|| format!("SIG{name}").parse::<Signal>().ok().map(|signal| signal as i32))
    };
    number.filter(|number| (1..=LAST_SIGNAL).contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_are_read_as_images_write_them() {
        for (name, expected) in [
            ("SIGTERM", 15),
            ("quit", 3),
            ("9", 9),
            ("SIGIOT", 6),
            ("SIGRTMIN", 34),
            ("SIGRTMIN+3", 37),
            ("RTMAX-1", 63),
        ] {
            assert_eq!(number(name), Some(expected), "{name}");
        }
        for name in ["", "0", "65", "-1", "SIG", "SOON", "RTMIN+31", "RTMIN-1", "RTMIN3", "RTMAX-40"] {
            assert_eq!(number(name), None, "{name}");
        }
    }
}
