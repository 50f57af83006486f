//! Starts the executor's children and is the one owner of `waitpid`, for them and for all orphans.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, NulError, OsStr};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::stat::Mode;
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use tokio::sync::watch;

use super::environment::Environment;
use super::program::{self, Unrunnable};
use super::sys::{self, Launch, LaunchError, Usage, Waited};

pub struct Children {
    pub environment: Environment,
    umask: Mode,
    usage: Cell<Usage>,
    /// The children that were started here and have not been reaped.
    running: RefCell<Vec<(Pid, watch::Sender<Option<u8>>)>>,
}

/// A process that leads its own group, which is killed if this is dropped while it runs.
pub struct Child {
    pid: Pid,
    exit_code: watch::Receiver<Option<u8>>,
    has_terminal: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error(transparent)]
    Unrunnable(#[from] Unrunnable),
    #[error("the command is empty")]
    Empty,
    #[error("the command or a variable holds a NUL byte")]
    Nul(#[from] NulError),
    #[error("cannot create a process: {}", .0.desc())]
    Process(Errno),
}

impl Children {
    /// Makes this process the parent of every orphan below it. Its children will start with `umask`.
    pub fn adopt(umask: Mode, environment: Environment) -> Self {
        // PID 1 is that already, so a sandbox that refuses this call loses nothing.
        let _ = prctl::set_child_subreaper(true);
        sys::hide_descriptors();
        Self { environment, umask, usage: Cell::default(), running: RefCell::default() }
    }

    /// What the processes that were reaped here have used, with all that they reaped themselves.
    pub fn usage(&self) -> Usage {
        self.usage.get()
    }

    /// Starts `command`, with `streams` in place of standard input, output and error. A child that
    /// keeps standard input gets the terminal there, if it is the executor's to give.
    pub fn spawn(
        &self,
        command: &[impl AsRef<OsStr>],
        streams: [Option<BorrowedFd>; 3],
    ) -> Result<Child, SpawnError> {
        let file = program::find(command.first().ok_or(SpawnError::Empty)?.as_ref(), &self.environment)?;
        let arguments: Result<Vec<_>, _> =
            command.iter().map(|word| CString::new(word.as_ref().as_bytes())).collect();
        let foreground = streams[0].is_none() && tcgetpgrp(io::stdin()) == Ok(getpgrp());
        let launched = sys::launch(&Launch {
            program: &CString::new(file.as_os_str().as_bytes())?,
            arguments: &arguments?,
            environment: &self.environment.to_strings()?,
            streams,
            foreground,
            umask: self.umask,
        });
        let pid = launched.map_err(|error| match error {
            LaunchError::Clone(errno) => SpawnError::Process(errno),
            LaunchError::Exec(errno) => {
                if foreground {
                    take_terminal();
                }
                Unrunnable::explain(file, errno).into()
            }
        })?;
        tracing::debug!("started {} as process {pid}", command[0].as_ref().display());
        let (sender, exit_code) = watch::channel(None);
        self.running.borrow_mut().push((pid, sender));
        Ok(Child { pid, exit_code, has_terminal: foreground })
    }

    /// Reaps every child that has ended, and says whether any is left. With no child left there is
    /// no descendant either, since orphans come here.
    pub fn reap(&self) -> bool {
        loop {
            match sys::wait() {
                Waited::Ended(pid, status, usage) => {
                    self.usage.update(|earlier| Usage {
                        cpu_micros: earlier.cpu_micros + usage.cpu_micros,
                        largest_resident_bytes: earlier
                            .largest_resident_bytes
                            .max(usage.largest_resident_bytes),
                    });
                    let code = status.code().or(status.signal().map(|signal| 128 + signal));
                    tracing::debug!("reaped process {pid} ({status})");
                    for (_, sender) in self.running.borrow_mut().extract_if(.., |(child, _)| *child == pid) {
                        sender.send_replace(code.map(|code| code as u8));
                    }
                }
                Waited::AllRunning => return true,
                Waited::NoChildren => return false,
            }
        }
    }
}

impl Child {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// 0 to 255, or 128+N after signal N, once it has been reaped.
    pub fn exit_code(&self) -> Option<u8> {
        *self.exit_code.borrow()
    }

    /// Waits for someone's call of [`Children::reap`] to find it ended.
    pub async fn ended(&mut self) -> Option<u8> {
        *self.exit_code.wait_for(Option::is_some).await.ok()?
    }

    /// Once it has been reaped its number may be another's, so then nothing is sent.
    pub fn signal(&self, signal: i32) {
        if self.exit_code().is_none() {
            sys::kill(self.pid.as_raw(), signal);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.exit_code().is_none() {
            sys::kill(-self.pid.as_raw(), libc::SIGKILL);
        }
        if self.has_terminal {
            take_terminal();
        }
    }
}

/// Takes the terminal back, for a script that ran the executor and goes on to read from it.
fn take_terminal() {
    let _ = tcsetpgrp(io::stdin(), getpgrp());
}
