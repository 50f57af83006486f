//! The changes that users make to a stored workflow: retry, resubmit, resume and restart.
//!
//! Each that Argo has too has the same form as Argo's, so the controller cannot tell which client made it.

mod node_selector;
mod parameters;
mod restart;
mod resubmit;
mod resume;
mod retry;

use podreeve_model::status::names::EXPIRY_LABEL;
use podreeve_model::status::{EncodeError, Phase, Workflow, names};
use serde_json::Value;

pub use self::node_selector::NodeSelector;
pub use self::parameters::{ParameterValues, set_parameter};
pub use self::restart::restart;
pub use self::resubmit::{ResubmitError, creatable, name_prefix, resubmit};
pub use self::resume::{NodeChange, fail_suspended, resume, set_suspended, suspended};
pub use self::retry::{retry, retry_deleted};

/// The labels of a finished workflow. The controller ignores a workflow that has them, or deletes it.
const FINISHED_LABELS: [&str; 4] = [names::COMPLETED, names::PHASE, EXPIRY_LABEL, names::ARCHIVING_STATUS];

/// Why an edit does not fit the workflow.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is still {0}; wait for its end, or stop it first")]
    Unfinished(Phase),
    #[error(
        "it has succeeded; resubmit it, or choose steps with --restart-successful and --node-field-selector"
    )]
    Succeeded,
    #[error("--memoized needs a workflow that has failed, and this one has succeeded")]
    NothingToMemoize,
    #[error("it is being deleted")]
    Deleted,
    #[error("--node-field-selector selects none of its {0}")]
    NoMatch(&'static str),
    #[error("step {step} needs a value for {name}; pass -p {name}=VALUE")]
    Unsupplied { step: String, name: String },
    #[error("{name} cannot be {value:?}; step {step} allows {choices}")]
    NotAChoice { step: String, name: String, value: String, choices: String },
    #[error("no suspended step has an output called {0:?}")]
    NoSuchOutput(String),
    #[error("the attempt has just ended, so nothing was restarted")]
    AttemptEnded,
    #[error("a daemon with no retryStrategy has its pod's address, which a restart would change")]
    DaemonAddress,
    #[error("the step has been restarted {0} times, which is the limit")]
    TooManyRestarts(usize),
}

/// The object to send to the API server, with its nodes compressed if they are many.
pub fn stored_form(workflow: &Workflow) -> Result<Value, EncodeError> {
    Ok(serde_json::from_slice(&workflow.encode()?)?)
}
