//! Decides whether a strategy's `retryPolicy` covers a failure.

use podreeve_model::manifest::{RetryPolicy, RetryStrategy};
use podreeve_model::status::{Node, Phase};
use serde_json::Value;

use crate::workflow::error::WaitOrError;
use crate::workflow::variables::Renderer;

/// The messages that `OnTransientError` retries. They come from other software, such as a network library or the
/// API server, so there is no typed cause to match instead.
const TRANSIENT: [&str; 8] = [
    "exceeded quota",
    "too many requests",
    "connection refused",
    "connection reset by peer",
    "connection timed out",
    "i/o timeout",
    "tls handshake timeout",
    "service unavailable",
];

pub fn covers(strategy: &RetryStrategy, last: &Node, renderer: &Renderer) -> Result<bool, WaitOrError> {
    let policy = match renderer.render(&strategy.retry_policy)?.as_str() {
        "" if strategy.expression.is_empty() => RetryPolicy::OnFailure,
        "" => RetryPolicy::Always,
        name => serde_json::from_value(Value::from(name))
            .map_err(|error| WaitOrError::from(error).within("retryPolicy"))?,
    };
    Ok(match policy {
        RetryPolicy::Always => true,
        RetryPolicy::OnFailure => last.phase == Phase::Failed,
        RetryPolicy::OnError => last.phase == Phase::Error,
        RetryPolicy::OnTransientError => {
            TRANSIENT.iter().any(|words| last.message.to_lowercase().contains(words))
        }
    })
}
