//! Hears Ctrl-C and TERM on a thread of their own, so that neither a long pass nor a stalled reader keeps them waiting.

use std::io::{
    Write, {self},
};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{process, thread};

use nix::poll::{PollFd, PollFlags, poll};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::console::Console;

/// After an interrupt, a stream that takes nothing for this many milliseconds is not waited for.
const PATIENCE: u16 = 2000;
const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Interrupts {
    /// Those that the run has yet to act on.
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
        let (heard, mut console) = (interrupts.clone(), Some(console));
        let listen = async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                heard.pending.fetch_add(1, Ordering::SeqCst);
                heard.arrived.notify_one();
                if let Some(console) = console.take() {
                    let heard = heard.clone();
                    thread::spawn(move || heard.watch_output(&console));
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
        let mut is_told = false;
        loop {
            let errors_stalled = is_stalled(io::stderr().as_fd());
            if errors_stalled || is_stalled(io::stdout().as_fd()) {
                // The console's own thread is the one that is stuck.
                if !errors_stalled && !std::mem::replace(&mut is_told, true) {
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
            thread::sleep(LOOK_AGAIN);
        }
    }
}

fn is_stalled(stream: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(stream, PollFlags::POLLOUT)], PATIENCE) == Ok(0)
}
