//! Lists the workflows that match a query.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Phase, Workflow, names};

use super::{Error, Selector, Source};

/// The conditions that the API server cannot select by. All must hold, and the default keeps every workflow.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty means any phase.
    pub phases: Vec<Phase>,
    pub completed: bool,
    pub running: bool,
    pub resubmitted: bool,
    pub name_prefix: Option<String>,
    pub created_within: Option<SignedDuration>,
    /// The workflow finished longer ago than this.
    pub finished_older_than: Option<SignedDuration>,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("local runs cannot be selected by labels or fields")]
    LocalSelector,
    #[error(transparent)]
    Request(#[from] Error),
}

/// Newest first.
pub async fn list(source: &Source, selector: &Selector, filter: &Filter) -> Result<Vec<Workflow>, ListError> {
    if source.cluster().is_none() && !(selector.labels.is_empty() && selector.fields.is_empty()) {
        return Err(ListError::LocalSelector);
    }
    let mut workflows = source.workflows(selector).await?;
    let now = Timestamp::now();
    workflows.retain(|workflow| filter.keeps(workflow, now));
    Ok(workflows)
}

impl Filter {
    pub fn keeps(&self, workflow: &Workflow, now: Timestamp) -> bool {
        let (metadata, status) = (&workflow.metadata, &workflow.status);
        let age = |time: Option<Timestamp>| time.map(|time| now.duration_since(time));
        (self.phases.is_empty() || self.phases.contains(&status.phase.unwrap_or_default()))
            && (!self.completed || status.is_finished())
            && (!self.running || !status.is_finished())
            && (!self.resubmitted || metadata.labels.contains_key(names::RESUBMITTED_FROM))
            && self.name_prefix.as_ref().is_none_or(|prefix| metadata.name.starts_with(prefix))
            && self
                .created_within
                .is_none_or(|max| age(metadata.creation_timestamp).is_some_and(|age| age <= max))
            && self.finished_older_than.is_none_or(|min| age(status.finished_at).is_some_and(|age| age > min))
    }
}
