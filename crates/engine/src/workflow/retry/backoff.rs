//! Decides how long to wait before the next attempt, and when `maxDuration` ends the retries.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{Backoff, RetryStrategy};
use podreeve_model::status::Node;

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::after;
use crate::workflow::variables::Renderer;

/// From this many attempts on, one that failed at once is followed by a pause.
const MAX_IMMEDIATE_ATTEMPTS: usize = 100;

/// The pause after `last`, which is the newest of `count` failed attempts.
pub fn pause(
    strategy: &RetryStrategy,
    last: &Node,
    count: usize,
    renderer: &Renderer,
) -> Result<SignedDuration, WaitOrError> {
    let pause = strategy.backoff.as_ref().map(|backoff| exponential(backoff, count, renderer)).transpose()?;
    // An attempt can fail with no pod, as when a tag cannot be resolved. With no limit, a pass would never end.
    let is_spinning =
        count >= MAX_IMMEDIATE_ATTEMPTS && !last.has_had_pod() && last.started_at == last.finished_at;
    Ok(pause.unwrap_or_default().max(SignedDuration::from_secs(is_spinning.into())))
}

/// `duration`, multiplied by `factor` for each attempt after the first, and at most `cap`.
fn exponential(backoff: &Backoff, count: usize, renderer: &Renderer) -> Result<SignedDuration, WaitOrError> {
    let base = renderer.duration("backoff.duration", backoff.duration.as_deref())?.unwrap_or_default();
    let factor =
        renderer.number::<f64>("backoff.factor", backoff.factor.as_deref())?.filter(|factor| *factor > 0.0);
    let cap = renderer.duration("backoff.cap", backoff.cap.as_deref())?.unwrap_or(SignedDuration::MAX);
    let seconds = base.as_secs_f64() * factor.unwrap_or(1.0).powf((count - 1) as f64);
    Ok(if base.is_zero() {
        base
    } else {
        SignedDuration::try_from_secs_f64(seconds).map_or(cap, |pause| pause.min(cap))
    })
}

/// The end of the strategy's `maxDuration`, for a Retry node that started at `started_at`.
pub fn deadline(
    strategy: &RetryStrategy,
    started_at: Option<Timestamp>,
    renderer: &Renderer,
) -> Result<Option<Timestamp>, WaitOrError> {
    let written = strategy.backoff.as_ref().and_then(|backoff| backoff.max_duration.as_deref());
    Ok(renderer.duration("retryStrategy.backoff.maxDuration", written)?.map(|limit| after(started_at, limit)))
}
