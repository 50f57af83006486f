//! Why a workflow cuts its own nodes short.

use serde::{Deserialize, Serialize};

use super::{Cause, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Stop,
    Terminate,
    Deadline,
    /// The steps or DAG template that started the node has finished.
    ScopeEnded,
}

impl StopReason {
    /// The outcome of a node that is stopped for this reason.
    pub fn outcome(self) -> Outcome {
        Cause::Halted(self).into()
    }
}
