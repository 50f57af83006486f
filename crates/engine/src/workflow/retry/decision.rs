//! Decides what follows a finished attempt: another attempt, a backoff, or the end of the Retry node.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::RetryStrategy;
use podreeve_model::status::{Node, Outcome};

use super::{backoff, policy};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::after;
use crate::workflow::variables::Renderer;

/// The attempts of one Retry node, all of which have finished.
#[derive(Clone, Copy)]
pub struct Attempts<'a> {
    pub last: &'a Node,
    pub count: usize,
    /// Whether a disruption made the last attempt fail.
    pub is_disrupted: bool,
    /// The end of the strategy's `maxDuration`.
    pub deadline: Option<Timestamp>,
    /// Whether the caller has told the node to stop.
    pub is_stopping: bool,
    /// Whether the template is a daemon, and an attempt has been up.
    pub has_served: bool,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Retry,
    Backoff {
        pause: SignedDuration,
        until: Timestamp,
    },
    /// The Retry node ends with this outcome, and takes the outputs of its last attempt.
    Finish(Outcome),
    /// A daemon was told to stop while it was being replaced. That is no failure, so the Retry node succeeds.
    DaemonStopped,
}

/// `renderer` replaces the tags in the strategy's fields. A field is rendered only if the decision depends on it.
pub fn decide(
    strategy: &RetryStrategy,
    attempts: Attempts,
    renderer: &Renderer,
) -> Result<Decision, WaitOrError> {
    let Attempts { last, count, .. } = attempts;
    let finish = |message: &str| Decision::Finish(Outcome::new(last.phase, message));
    if !last.phase.is_failure() {
        return Ok(finish(""));
    }
    if attempts.is_stopping {
        return Ok(if attempts.has_served {
            Decision::DaemonStopped
        } else {
            Decision::Finish(last.outcome())
        });
    }
    // Unlike in Argo, every policy covers a disruption: the step did nothing wrong.
    if !policy::covers(strategy, last, renderer)? && !attempts.is_disrupted {
        return Ok(Decision::Finish(last.outcome()));
    }
    if renderer.number::<usize>("limit", strategy.limit.as_deref())?.is_some_and(|limit| count > limit) {
        return Ok(finish("No more retries left"));
    }
    if !strategy.expression.is_empty() && !renderer.holds(&strategy.expression)? {
        return Ok(finish("retryStrategy.expression evaluated to false"));
    }
    let pause = backoff::pause(strategy, last, count, renderer)?;
    let until = after(last.finished_at, pause);
    Ok(match attempts.deadline {
        Some(deadline) if renderer.now() >= deadline => finish("Max duration limit exceeded"),
        Some(deadline) if until > deadline => finish("Backoff would exceed max duration limit"),
        _ if pause.is_zero() => Decision::Retry,
        _ => Decision::Backoff { pause, until },
    })
}
