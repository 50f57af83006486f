//! Why a workflow cuts its own nodes short.

use serde::{Deserialize, Serialize};

use super::{Cause, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Stop,
    Terminate,
    Deadline,
    /// The steps or DAG around it has its result.
    ScopeEnded,
}

impl StopReason {
    /// The end of a node that it cuts short.
    pub fn verdict(self) -> Outcome {
        Cause::Halted(self).into()
    }
}
