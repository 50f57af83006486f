//! A `resource` template's use of the Kubernetes client: its credentials, its retry policy and its messages.

use std::cell::Cell;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use kube::config::KubeConfigOptions;
use tokio::time::Instant;

use super::Error;
use crate::kubernetes::errors::status_codes::ServerFault;
use crate::kubernetes::{self, Client, DeepJson, Status, StatusReason};
use crate::network::errors::explain;

/// Long enough for a control plane to restart.
const RETRY_FOR: Duration = Duration::from_secs(120);
/// The jitter adds up to as much again to each delay.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(70))
    .with_max_delay(Duration::from_millis(3500))
    .with_jitter()
    .without_max_times();

/// Uses the kube `context` if there is one, and otherwise the pod's service account.
pub async fn connect(context: Option<&str>) -> Result<Client, Error> {
    let config = match context {
        Some(context) => {
            let options = KubeConfigOptions { context: Some(context.into()), ..Default::default() };
            let config = kube::Config::from_kubeconfig(&options).await;
            config
                .map_err(|error| Error::Invalid(format!("kube context {context:?}: {}", explain(&error))))?
        }
        None => kube::Config::incluster().map_err(|error| {
            Error::Invalid(format!(
                "the pod has no service account token, which a resource template needs \
                 (see automountServiceAccountToken): {}",
                explain(&error)
            ))
        })?,
    };
    let client = Client::new(config, DeepJson::Reject).map_err(|error| Error::Invalid(explain(&error)))?;
    Ok(client.with_warnings(|warning| eprintln!("warning: {warning}")))
}

/// Repeats `attempt` while it fails with [`Error::Transient`], for up to [`RETRY_FOR`]. Its argument says
/// whether this is a retry, in which case an earlier attempt may have taken effect.
pub async fn retry<T>(attempt: impl AsyncFn(bool) -> Result<T, Error>) -> Result<T, Error> {
    let (began, is_retry) = (Instant::now(), Cell::new(false));
    (|| attempt(is_retry.replace(true)))
        .retry(BACKOFF)
        .when(|error| matches!(error, Error::Transient(_)) && began.elapsed() < RETRY_FOR)
        .notify(|error, _| eprintln!("{error}; trying again"))
        .await
}

impl From<kubernetes::Error> for Error {
    fn from(error: kubernetes::Error) -> Self {
        use kubernetes::Error::*;
        match error {
            InvalidName(_) | InvalidUri { .. } => Self::Invalid(error.to_string()),
            Timeout | NotJson(_) => Self::Transient(error.to_string()),
            Transport(error) => Self::Transient(format!("cannot reach the API server: {}", explain(&error))),
            Status(status) => from_status(&status),
        }
    }
}

/// The message has kubectl's form, since manifests' retry expressions may match on it.
fn from_status(status: &Status) -> Error {
    let reason_text = status.reason_text.as_deref().or(status.code.canonical_reason()).unwrap_or_default();
    let message = format!("Error from server ({reason_text}): {}", status.message.trim());
    match status.reason() {
        reason @ StatusReason::ServerError(ServerFault::SchemaMismatch) => Error::Refused { reason, message },
        StatusReason::ServerError(_) | StatusReason::TooManyRequests | StatusReason::NotServed => {
            Error::Transient(message)
        }
        reason => Error::Refused { reason, message },
    }
}
