//! The edits that `resume`, `retry` and `resubmit` make, with no I/O. They have the form of Argo's, so
//! the controller cannot tell which client made them.

mod prune;
mod rerun;
mod resume;

use podreeve_model::status::Phase;
use serde_json::{Value, json};

pub use self::rerun::{afresh, name_prefix, resubmit, retry};
pub use self::resume::{fail_suspended, resume, suspended};

/// Names with their values, from the command line.
pub type Values = [(String, String)];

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
}

/// Sets one of `arguments.parameters`. A spec of the wrong shape is left as it is, for validation to report.
pub fn set_parameter(spec: &mut Value, name: &str, value: &str) -> Option<()> {
    let arguments = spec.as_object_mut()?.entry("arguments").or_insert(Value::Null);
    let arguments = or_else(arguments, json!({})).as_object_mut()?;
    let parameters =
        or_else(arguments.entry("parameters").or_insert(Value::Null), json!([])).as_array_mut()?;
    match parameters.iter_mut().find(|parameter| parameter["name"] == name).and_then(Value::as_object_mut) {
        Some(parameter) => {
            parameter.remove("valueFrom");
            parameter.insert("value".into(), value.into());
        }
        None => parameters.push(json!({"name": name, "value": value})),
    }
    Some(())
}

fn or_else(value: &mut Value, default: Value) -> &mut Value {
    if value.is_null() {
        *value = default;
    }
    value
}
