//! Receives SIGINT and SIGTERM on their own thread, so that neither a long pass nor a stalled reader delays them.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{process, thread};

use nix::poll::{PollFd, PollFlags, poll};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::console::Console;

/// After an interrupt, output is dropped if its stream accepts nothing for this long.
const STALL_TIMEOUT_MILLIS: u16 = 2000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Interrupts {
    /// How many interrupts the run has yet to act on.
    pending: AtomicUsize,
    arrived: Notify,
    has_ended: AtomicBool,
}

impl Interrupts {
    /// Listens until the process ends, since the result is written after the run.
    pub fn listen(console: Console) -> io::Result<Arc<Self>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut interrupt, mut terminate) = {
            let _entered = runtime.enter();
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        let interrupts = Arc::new(Self::default());
        let (shared, mut console) = (interrupts.clone(), Some(console));
        let listen = async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                shared.pending.fetch_add(1, Ordering::SeqCst);
                shared.arrived.notify_one();
                if let Some(console) = console.take() {
                    let shared = shared.clone();
                    thread::spawn(move || shared.watch_output(&console));
                }
            }
        };
        thread::Builder::new().spawn(move || runtime.block_on(listen))?;
        Ok(interrupts)
    }

    pub fn is_pending(&self) -> bool {
        self.pending.load(Ordering::SeqCst) > 0
    }

    pub async fn next(&self) {
        while !self.is_pending() {
            self.arrived.notified().await;
        }
        self.pending.fetch_sub(1, Ordering::SeqCst);
    }

    /// Says that the steps have ended and are recorded, and only output is left to write.
    pub fn end_run(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
    }

    fn watch_output(&self, console: &Console) {
        let mut has_warned = false;
        loop {
            let errors_stalled = is_stalled(io::stderr().as_fd());
            if errors_stalled || is_stalled(io::stdout().as_fd()) {
                // This is written directly, because the console's thread is the one that is blocked.
                if !errors_stalled && !std::mem::replace(&mut has_warned, true) {
                    _ = writeln!(
                        io::stderr(),
                        "podreeve: nothing reads the output, so the rest of it is dropped"
                    );
                }
                console.drop_step_output();
                if self.has_ended.load(Ordering::SeqCst) {
                    process::exit(1);
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn is_stalled(stream: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(stream, PollFlags::POLLOUT)], STALL_TIMEOUT_MILLIS) == Ok(0)
}
