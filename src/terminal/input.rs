//! The user's terminal, for questions and for shells in steps.

use std::io::{self, Read};
use std::sync::LazyLock;

use rustix::termios::{self, OptionalActions, Termios, Winsize};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Mutex, MutexGuard, mpsc};

/// Standard input. Nothing reads it until the first [`Keyboard::take`].
pub struct Keyboard {
    chunks: mpsc::Receiver<Vec<u8>>,
    /// What came after the last line that was asked for.
    unread: Vec<u8>,
}

impl Keyboard {
    /// Waits until nobody else has it, so that questions and shells take turns.
    pub async fn take() -> MutexGuard<'static, Self> {
        static KEYBOARD: LazyLock<Mutex<Keyboard>> = LazyLock::new(|| {
            // A plain thread, since a read cannot be cancelled and must not hold up the program's end.
            let (sender, chunks) = mpsc::channel(1);
            std::thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
                    && sender.blocking_send(buffer[..length].to_vec()).is_ok()
                {}
            });
            Mutex::new(Keyboard { chunks, unread: Vec::new() })
        });
        KEYBOARD.lock().await
    }

    /// `None` at the end of input.
    pub async fn line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return Some(String::from_utf8_lossy(&line[..end]).into());
            }
            self.unread.extend(self.chunks.recv().await?);
        }
    }

    /// Passes on all that is typed, until the end of input.
    pub async fn feed(&mut self, program: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        program.write_all(&std::mem::take(&mut self.unread)).await?;
        while let Some(chunk) = self.chunks.recv().await {
            program.write_all(&chunk).await?;
        }
        Ok(())
    }
}

/// While this lives, keys such as Ctrl-C are plain bytes, for another terminal to act on.
pub struct RawMode {
    before: Termios,
    resized: Signal,
}

impl RawMode {
    /// With `is_shared`, others go on writing plain lines meanwhile. It fails if there is no terminal.
    pub fn enter(is_shared: bool) -> io::Result<Self> {
        let (before, resized) = (termios::tcgetattr(io::stdin())?, signal(SignalKind::window_change())?);
        let mut raw = before.clone();
        raw.make_raw();
        if is_shared {
            raw.output_modes = before.output_modes;
        }
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { before, resized })
    }

    pub fn size(&self) -> Option<Winsize> {
        termios::tcgetwinsize(io::stdin()).ok()
    }

    /// Waits for the window to change.
    pub async fn next_size(&mut self) -> Option<Winsize> {
        self.resized.recv().await?;
        self.size()
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}
