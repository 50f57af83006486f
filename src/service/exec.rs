//! Runs the executor's `inspect` command in a step's container, with the user's own right to `pods/exec`.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod as AnyPod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{Api, AttachParams, AttachedProcess};
use podreeve_engine::pod::Pod;
use podreeve_protocol::Inspection;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::kubernetes::{self, StatusReason};

/// A node that has stopped answering must not hold up a diagnosis.
const INSPECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Bounds the output, since a step can replace the executor with any program.
const OUTPUT_LIMIT: u64 = 2 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("no permission: it takes `get` and `create` on pods/exec in namespace {0}")]
    Forbidden(String),
    #[error("the container cannot be entered: {0}")]
    Unreachable(String),
    #[error("the container did not answer within {} s", INSPECT_TIMEOUT.as_secs())]
    Silent,
    #[error("the container's executor could not answer: {0}")]
    Failed(String),
}

/// The processes in one of the containers that run under the executor.
pub async fn inspect(client: &kube::Client, pod: &Pod, container: &str) -> Result<Inspection, ExecError> {
    let ask = async {
        let mut process = start(client, pod, container, &[], AttachParams::default()).await?;
        let status = process.take_status();
        let (output, errors) = tokio::join!(read(process.stdout()), read(process.stderr()));
        if let Ok(inspection) = serde_json::from_str(&output) {
            return Ok(inspection);
        }
        Err(match errors.lines().next() {
            Some(line) => ExecError::Failed(line.trim_start_matches("podreeve-init: ").into()),
            None if !output.is_empty() => {
                ExecError::Failed("what it wrote is not a list of processes".into())
            }
            None => ExecError::Unreachable(failure_message(
                futures::future::OptionFuture::from(status).await.flatten(),
            )),
        })
    };
    tokio::time::timeout(INSPECT_TIMEOUT, ask).await.unwrap_or(Err(ExecError::Silent))
}

/// Joins the standard streams to a shell in the container, and returns the shell's exit status.
#[cfg(unix)]
pub async fn shell(client: &kube::Client, pod: &Pod, container: &str) -> Result<u8, ExecError> {
    use std::io::{
        IsTerminal, {self},
    };

    use futures::SinkExt;
    use kube::api::TerminalSize;
    use tokio::io::AsyncWriteExt;

    use crate::terminal::input::{Keyboard, Raw};

    let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let streams = AttachParams::default().stdin(true).tty(is_terminal).stderr(!is_terminal);
    let mut process = start(client, pod, container, &["--shell"], streams).await?;
    let (status, keys, window) = (process.take_status(), process.stdin(), process.terminal_size());
    let mut raw = is_terminal.then(|| Raw::enter(false).ok()).flatten();

    let feed = async {
        let mut keys = keys?;
        Keyboard::take().await.feed(&mut keys).await.ok()?;
        keys.shutdown().await.ok()
    };
    let follow_window = async {
        let (raw, mut window) = (raw.as_mut()?, window?);
        let mut size = raw.size();
        while let Some(now) = size {
            window.send(TerminalSize { width: now.ws_col, height: now.ws_row }).await.ok()?;
            size = raw.next_size().await;
        }
        Some(())
    };
    let input = async {
        tokio::join!(feed, follow_window);
        std::future::pending().await
    };
    let output =
        futures::future::join(show(process.stdout(), io::stdout()), show(process.stderr(), io::stderr()));
    tokio::select! {
        () = input => {}
        _ = output => {}
    }
    let status = futures::future::OptionFuture::from(status).await.flatten();
    status.as_ref().and_then(exit_code).ok_or_else(|| ExecError::Unreachable(failure_message(status)))
}

/// Reads to the end even if the output is closed. Otherwise the shell would block on its write for ever.
#[cfg(unix)]
async fn show(stream: Option<impl AsyncRead + Unpin>, mut output: impl std::io::Write) {
    let (Some(mut stream), mut buffer) = (stream, [0; 4096]) else { return };
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        let _ = output.write_all(&buffer[..length]).and_then(|()| output.flush());
    }
}

#[cfg(unix)]
fn exit_code(status: &Status) -> Option<u8> {
    if status.status.as_deref() == Some("Success") {
        return Some(0);
    }
    let mut causes = status.details.as_ref()?.causes.iter().flatten();
    causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"))?.message.as_ref()?.parse().ok()
}

async fn start(
    client: &kube::Client,
    pod: &Pod,
    container: &str,
    flags: &[&str],
    streams: AttachParams,
) -> Result<AttachedProcess, ExecError> {
    let namespace = &pod.metadata.namespace;
    let executor = pod.executor(container);
    let command = [&[&executor, "inspect"], flags].concat();
    let api = Api::<AnyPod>::namespaced(client.clone(), namespace);
    let started = api.exec(&pod.metadata.name, command, &streams.container(container)).await;
    started.map_err(|error| match kubernetes::Error::from(error) {
        error if matches!(error.reason(), Some(StatusReason::Forbidden(_))) => {
            ExecError::Forbidden(namespace.clone())
        }
        error => ExecError::Unreachable(error.to_string()),
    })
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // What came before a failure is still worth showing.
        let _ = stream.take(OUTPUT_LIMIT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into()
}

fn failure_message(status: Option<Status>) -> String {
    status.and_then(|status| status.message).unwrap_or_else(|| "the connection was closed".into())
}
