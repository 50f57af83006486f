//! Connects the user's terminal to a shell in a pod's container.

use std::io::{self, IsTerminal, Write};

use futures::SinkExt;
use kube::api::TerminalSize;
use podreeve_engine::pod::Pod;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::service::Cluster;
use crate::service::exec::{self, ExecError};
use crate::terminal::input::{Keyboard, RawMode};

/// Returns the shell's exit status.
pub async fn attach(cluster: &Cluster, pod: &Pod, container: &str) -> Result<u8, ExecError> {
    let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut shell = exec::shell(cluster, pod, container, is_terminal).await?;
    let (stdin, window) = (shell.stdin(), shell.terminal_size());
    let mut raw = is_terminal.then(|| RawMode::enter(false).ok()).flatten();

    let send_keys = async {
        let mut stdin = stdin?;
        Keyboard::take().await.feed(&mut stdin).await.ok()?;
        stdin.shutdown().await.ok()
    };
    let send_window_sizes = async {
        let (raw, mut window) = (raw.as_mut()?, window?);
        let mut size = raw.size();
        while let Some(now) = size {
            window.send(TerminalSize { width: now.ws_col, height: now.ws_row }).await.ok()?;
            size = raw.next_size().await;
        }
        Some(())
    };
    // The session lasts until the shell's output ends, even if the input has ended before.
    let input = async {
        tokio::join!(send_keys, send_window_sizes);
        std::future::pending().await
    };
    let output =
        futures::future::join(copy(shell.stdout(), io::stdout()), copy(shell.stderr(), io::stderr()));
    tokio::select! {
        () = input => {}
        _ = output => {}
    }
    exec::exit_code(&mut shell).await
}

/// Reads `from` to its end even if `to` cannot be written, because the shell would otherwise block.
async fn copy(from: Option<impl AsyncRead + Unpin>, mut to: impl Write) {
    let (Some(mut from), mut buffer) = (from, [0; 4096]) else { return };
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        let _ = to.write_all(&buffer[..length]).and_then(|()| to.flush());
    }
}
