//! Starts a new workflow from an earlier one.

use podreeve_engine::edit::{self, ParameterValues, ResubmitError};
use podreeve_model::status::Workflow;
use serde_json::json;

use super::{Cluster, Error, submit};

#[derive(Clone, Copy, Debug, Default)]
pub struct ResubmitOptions<'a> {
    /// Whether the new workflow takes the results of the steps that succeeded.
    pub memoized: bool,
    pub priority: Option<i32>,
    pub parameters: &'a ParameterValues,
}

/// Returns the new workflow, which is in the old one's namespace.
pub async fn resubmit(
    cluster: &Cluster,
    old: &Workflow,
    options: ResubmitOptions<'_>,
) -> Result<Workflow, Error> {
    // The ids of the copied nodes are made from the name, so the API server cannot be left to choose it.
    let name = options.memoized.then(|| submit::generate_name(&edit::name_prefix(old)));
    let mut object = edit::resubmit(old, name.as_deref(), options.parameters)?;
    if let Some(priority) = options.priority {
        json_patch::merge(&mut object, &json!({"spec": {"priority": priority}}));
    }
    Ok(Workflow::decode(submit::create(cluster, object, false).await?)?)
}

impl From<ResubmitError> for Error {
    fn from(error: ResubmitError) -> Self {
        match error {
            ResubmitError::Refused(refusal) => refusal.into(),
            ResubmitError::Decode(error) => error.into(),
            ResubmitError::Encode(error) => error.into(),
        }
    }
}
