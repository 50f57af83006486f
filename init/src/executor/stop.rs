//! The reasons to stop a command, and how it is stopped.

use std::time::Duration;

use podreeve_protocol::{Cause, Spec};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::mailbox::Directives;
use super::shared::SharedVolume;

/// Why the command is to end, or is not to start.
#[derive(Clone, Debug)]
pub struct Stop {
    pub cause: Cause,
    pub message: Option<String>,
}

impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self { cause, message: None }
    }
}

/// How the command is stopped.
#[derive(Clone, Copy)]
pub struct StopPolicy {
    pub signal: i32,
    pub grace: Duration,
}

/// The first reason to stop that is not a signal.
pub async fn request(
    spec: &Spec,
    shared: Option<&SharedVolume>,
    mut heard: watch::Receiver<Directives>,
    began: Instant,
) -> Stop {
    let deadline = async {
        sleep_until(began + Duration::from_millis(spec.deadline_millis?)).await;
        Some(())
    };
    let followed = async { Some(shared.filter(|_| !spec.follow.is_empty())?.ended(&spec.follow).await) };
    tokio::select! {
        biased;
        _ = heard.wait_for(|heard| heard.terminate) => Cause::Stopped.into(),
        Some(()) = deadline => Cause::Deadline.into(),
        Some(ended) = followed => match ended {
            Ok(()) => Cause::Followed.into(),
            Err(error) => Stop { cause: Cause::Failed, message: Some(error.to_string()) },
        },
    }
}
