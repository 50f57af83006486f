//! Passes the command's output on to the log, and keeps its beginning for `result` or a copy for `archiveLogs`.
//!
//! This has a thread of its own because a write to the log can block, and the log's descriptor is
//! shared with others and so cannot be made non-blocking. A slow log holds up the command, as it would
//! without the executor, but never a signal or a deadline.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::write;
use tokio::sync::oneshot;

use super::termination_log::LogTail;

/// A pipe's usual capacity, so that one read empties it.
const BUFFER: usize = 64 * 1024;

pub struct Capture {
    /// Closing this tells the thread to finish.
    running: PipeWriter,
    finished: oneshot::Receiver<Relayed>,
}

/// What went through.
#[derive(Default)]
pub struct Relayed {
    pub beginning: Vec<u8>,
    /// Why the log is incomplete, if it is.
    pub log_error: Option<Errno>,
    /// The same for the copy.
    pub copy_error: Option<io::Error>,
}

impl Capture {
    /// Also returns what the command should have in place of `log`. The first `keep` bytes are kept.
    pub fn start(
        log: BorrowedFd,
        keep: usize,
        copy: Option<File>,
        tail: Option<LogTail>,
    ) -> io::Result<(Self, PipeWriter)> {
        let (output, for_command) = io::pipe()?;
        let (finish, running) = io::pipe()?;
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // A command that changes its user can then still open /dev/stdout.
        let _ = fchmod(&for_command, Mode::from_bits_truncate(0o622));
        let (sender, finished) = oneshot::channel();
        let relay = Relay {
            output,
            log: log.try_clone_to_owned()?,
            copy,
            tail,
            keep,
            buffer: vec![0; BUFFER],
            passed: Relayed::default(),
        };
        thread::Builder::new().spawn(move || sender.send(relay.run(&finish)))?;
        Ok((Self { running, finished }, for_command))
    }

    /// Passes on what has been written so far. It does not wait for the end of the pipe, which a process
    /// that is no descendant may be holding open.
    pub async fn finish(self) -> Option<Relayed> {
        drop(self.running);
        self.finished.await.ok()
    }
}

struct Relay {
    output: PipeReader,
    log: OwnedFd,
    copy: Option<File>,
    tail: Option<LogTail>,
    keep: usize,
    buffer: Vec<u8>,
    passed: Relayed,
}

impl Relay {
    fn run(mut self, finish: &PipeReader) -> Relayed {
        loop {
            let mut either =
                [self.output.as_fd(), finish.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = poll(&mut either, PollTimeout::NONE);
            if either[1].any() == Some(true) {
                break;
            }
            if self.pass().is_ok_and(|length| length == 0) {
                return self.passed;
            }
        }
        // The command's last bytes are all in the pipe, so they are no more than it holds.
        let mut left = fcntl(&self.output, FcntlArg::F_GETPIPE_SZ).map_or(BUFFER, |size| size as usize);
        while left > 0
            && let Ok(length @ 1..) = self.pass()
        {
            left = left.saturating_sub(length);
        }
        self.passed
    }

    fn pass(&mut self) -> io::Result<usize> {
        let length = self.output.read(&mut self.buffer)?;
        let room = self.keep - self.passed.beginning.len();
        self.passed.beginning.extend_from_slice(&self.buffer[..length.min(room)]);
        if let Some(tail) = &self.tail {
            tail.push(&self.buffer[..length]);
        }
        if let Some(Err(error)) = self.copy.as_mut().map(|copy| copy.write_all(&self.buffer[..length])) {
            (self.copy, self.passed.copy_error) = (None, Some(error));
        }
        if let Err(errno) = log(self.log.as_fd(), &self.buffer[..length]) {
            self.passed.log_error = Some(errno);
        }
        Ok(length)
    }
}

/// Writes all of `bytes`, however long the log takes.
pub fn log(log: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match write(log, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Another holder of the descriptor has made it non-blocking.
            Err(Errno::EAGAIN) => {
                let _ = poll(&mut [PollFd::new(log, PollFlags::POLLOUT)], PollTimeout::NONE);
            }
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}
