//! Runs the executor's `inspect` command in a step's container, with the user's own right to `pods/exec`.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod as AnyPod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{Api, AttachParams, AttachedProcess};
use podreeve_engine::pod::Pod;
use podreeve_protocol::Inspection;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Cluster;
use crate::kubernetes::{self, StatusReason};

/// A node that has stopped answering must not hold up a diagnosis.
const INSPECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A step can replace the executor with a program of its own, so the size of an answer cannot be trusted.
const MAX_ANSWER_BYTES: u64 = 2 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("no permission: it takes `get` and `create` on pods/exec in namespace {0}")]
    Forbidden(String),
    #[error("the container cannot be entered: {0}")]
    Unreachable(String),
    #[error("the container did not answer within {} s", INSPECT_TIMEOUT.as_secs())]
    TimedOut,
    #[error("the container's executor could not answer: {0}")]
    Failed(String),
}

/// The processes in one of the containers that run under the executor.
pub async fn inspect(cluster: &Cluster, pod: &Pod, container: &str) -> Result<Inspection, ExecError> {
    let ask = async {
        let mut process = start(cluster, pod, container, &[], AttachParams::default()).await?;
        let (output, errors) = tokio::join!(read(process.stdout()), read(process.stderr()));
        if let Ok(inspection) = serde_json::from_str(&output) {
            return Ok(inspection);
        }
        Err(match errors.lines().next() {
            Some(line) => ExecError::Failed(line.trim_start_matches("podreeve-init: ").into()),
            None if !output.is_empty() => {
                ExecError::Failed("what it wrote is not a list of processes".into())
            }
            None => unreachable(final_status(&mut process).await),
        })
    };
    tokio::time::timeout(INSPECT_TIMEOUT, ask).await.unwrap_or(Err(ExecError::TimedOut))
}

/// Starts a shell in the container. The caller connects its streams, and must read its output to the end,
/// or the shell blocks. With a `tty`, standard error is part of standard output.
pub async fn shell(
    cluster: &Cluster,
    pod: &Pod,
    container: &str,
    tty: bool,
) -> Result<AttachedProcess, ExecError> {
    start(cluster, pod, container, &["--shell"], AttachParams::default().stdin(true).tty(tty).stderr(!tty))
        .await
}

/// Waits for the process to end.
pub async fn exit_code(process: &mut AttachedProcess) -> Result<u8, ExecError> {
    let status = final_status(process).await;
    status.as_ref().and_then(exit_code_in).ok_or_else(|| unreachable(status))
}

async fn final_status(process: &mut AttachedProcess) -> Option<Status> {
    process.take_status()?.await
}

fn exit_code_in(status: &Status) -> Option<u8> {
    if status.status.as_deref() == Some("Success") {
        return Some(0);
    }
    let mut causes = status.details.as_ref()?.causes.iter().flatten();
    causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"))?.message.as_ref()?.parse().ok()
}

async fn start(
    cluster: &Cluster,
    pod: &Pod,
    container: &str,
    flags: &[&str],
    streams: AttachParams,
) -> Result<AttachedProcess, ExecError> {
    if cluster.through_server().is_some() {
        return Err(ExecError::Unreachable(
            "that needs a kubeconfig; unset ARGO_SERVER, or pass --context".into(),
        ));
    }
    let namespace = &pod.metadata.namespace;
    let executor = pod.executor(container);
    let command = [&[&executor, "inspect"], flags].concat();
    let api = Api::<AnyPod>::namespaced(cluster.client().clone(), namespace);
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
        let _ = stream.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into()
}

fn unreachable(status: Option<Status>) -> ExecError {
    let message = status.and_then(|status| status.message);
    ExecError::Unreachable(message.unwrap_or_else(|| "the connection was closed".into()))
}
