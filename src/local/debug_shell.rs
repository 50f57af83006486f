//! Gives the person at the terminal a shell in a step that is held.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::pty::openpty;
use podreeve_protocol::Held;
use rustix::termios::tcsetwinsize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::console::Console;
use super::sandbox::{self, ContainerPlan};
use crate::terminal::input::{Keyboard, RawMode};

pub struct DebugShells {
    console: Console,
    has_opened_one: AtomicBool,
}

impl DebugShells {
    pub fn new(console: Console) -> Self {
        Self { console, has_opened_one: false.into() }
    }

    /// Returns when the step may go on. `executor` is the container's first process.
    pub async fn open(&self, label: &str, held: Held, plan: &ContainerPlan, executor: i32) {
        let event = match held.exit_code {
            None => format!("{label} is about to start"),
            Some(code) => format!("{label} has ended with exit code {code}"),
        };
        if !io::stdin().is_terminal() {
            return self
                .console
                .note(format!("{event}, and is not held, as standard input is not a terminal"));
        }
        let mut keyboard = Keyboard::take().await;
        // After the first shell the user is asked each time, because a fan-out may fail a hundred times and
        // Ctrl-C in a shell does not reach the run.
        if self.has_opened_one.swap(true, Ordering::Relaxed) {
            self.console.prompt(format!("podreeve: {event}. Open a shell in it? [y/N] "));
            if !keyboard.line().await.is_some_and(|answer| answer.trim().starts_with(['y', 'Y'])) {
                return;
            }
        }
        self.console.note(format!("{event}. This is a shell in it; leave the shell to go on"));
        self.console.flush().await;
        if let Err(error) = self.relay(&mut keyboard, plan, executor).await {
            self.console.note(format!("cannot open a shell in {label}: {error}"));
        }
    }

    /// The shell gets a terminal of its own, so nothing in the step can type into the user's.
    async fn relay(&self, keyboard: &mut Keyboard, plan: &ContainerPlan, executor: i32) -> io::Result<()> {
        let mut raw = RawMode::enter(true)?;
        let terminal = openpty(None, None)?;
        let resize = |size: Option<_>| size.map(|size| tcsetwinsize(&terminal.master, size));
        resize(raw.size());
        fcntl(&terminal.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut keys = pipe::Sender::from_owned_fd_unchecked(terminal.master.try_clone()?)?;
        let mut screen = pipe::Receiver::from_owned_fd_unchecked(terminal.master.try_clone()?)?;
        let mut shell = sandbox::start_shell(plan, executor, terminal.slave).await?;

        let show = async {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer).await {
                self.console.show(&buffer[..length]).await;
            }
        };
        let follow_window = async {
            while resize(raw.next_size().await).is_some() {}
            std::future::pending().await
        };
        let shell_exited = async {
            let _ = shell.wait().await;
            // A job that it has left in the background keeps the terminal open.
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        };
        tokio::select! {
            () = show => {}
            () = shell_exited => {}
            () = follow_window => {}
            _ = keyboard.feed(&mut keys) => {}
        }
        self.console.flush().await;
        Ok(())
    }
}
