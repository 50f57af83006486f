//! Why a workflow cuts its own nodes short.

use serde::{Deserialize, Serialize};

use super::{Cause, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Halt {
    Stop,
    Terminate,
    Deadline,
    /// The steps or DAG around it has its result.
    ScopeEnded,
}

impl Halt {
    /// The end of a node that it cuts short.
    pub fn verdict(self) -> Verdict {
        Cause::Halted(self).into()
    }
}
