//! Lists the workflows that match a query.

mod cache;
mod item;
mod page;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Phase, Workflow, names};

pub use self::cache::ListCache;
pub use self::item::{Item, without_type};
pub use self::page::{Listing, MergedPage, Part, merged, page};
use super::archive::ArchiveReader;
use super::{Error, Selector, Source, salvage};
use crate::archive::{Cursor, InvalidSelector, NameFilter, Query};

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

/// Which part of a long list to read, and how much of it at a time.
pub struct Paging {
    pub from: Cursor,
    pub limit: usize,
    pub chunk_size: usize,
}

impl Default for Paging {
    fn default() -> Self {
        Self { from: Cursor::default(), limit: usize::MAX, chunk_size: 500 }
    }
}

/// Archived workflows without their nodes, the latest started first, and where the list goes on.
pub async fn archived(
    archive: &ArchiveReader,
    selector: &Selector,
    filter: &Filter,
    Paging { from, limit, chunk_size }: Paging,
) -> Result<(Vec<Workflow>, Option<Cursor>), Error> {
    let now = Timestamp::now();
    let ago = |time: Option<SignedDuration>| {
        time.map(|time| now.checked_sub(time).unwrap_or(Timestamp::UNIX_EPOCH))
    };
    let resubmitted = filter.resubmitted.then_some(names::RESUBMITTED_FROM);
    let labels: Vec<_> =
        [&*selector.labels].into_iter().filter(|it| !it.is_empty()).chain(resubmitted).collect();
    let mut query = query(&Selector { labels: labels.join(","), ..selector.clone() }, NameFilter::Exact)?;
    query.names.extend(filter.name_prefix.clone().map(|prefix| (NameFilter::Prefix, prefix)));
    query.phases = if filter.running { vec![Phase::Running] } else { filter.phases.clone() };
    query.started_from = query.started_from.max(ago(filter.created_within));
    query.finished_before = ago(filter.finished_older_than);
    let archive =
        archive.within(if query.namespace.is_empty() { archive.namespace() } else { &query.namespace });

    let (mut workflows, mut next) = (Vec::new(), Some(from));
    while let Some(from) = next.as_ref().filter(|_| workflows.len() < limit) {
        let page = archive.list(&query, from, chunk_size.min(limit - workflows.len())).await?;
        for item in page.items {
            workflows.push(salvage(item)?);
        }
        next = page.next;
    }
    Ok((workflows, next))
}

/// Reads the selectors that Argo takes for its archive. `name_filter` says how `metadata.name=` matches.
pub fn query(selector: &Selector, name_filter: NameFilter) -> Result<Query, Error> {
    let labels =
        selector.labels.parse().map_err(|error: InvalidSelector| Error::Invalid(error.to_string()))?;
    let mut query = Query { labels, ..Query::default() };
    for term in selector.fields.split(',').map(str::trim).filter(|term| !term.is_empty()) {
        let invalid = || {
            Error::Invalid(format!(
                "the field selector {term:?} is not one of metadata.name, metadata.namespace and spec.startedAt"
            ))
        };
        let (field, rest) = term.split_at(term.find(['=', '!', '<', '>']).ok_or_else(invalid)?);
        let value = rest.trim_start_matches(['=', '!', '<', '>']);
        let time = || {
            value
                .parse()
                .map_err(|_| Error::Invalid(format!("{value:?} is not a time such as 2030-01-02T03:04:05Z")))
        };
        match (field, &rest[..rest.len() - value.len()]) {
            ("metadata.namespace", "=" | "==") => query.namespace = value.into(),
            ("metadata.name", "=" | "==") => query.names.push((name_filter, value.into())),
            ("metadata.name", "!=") => query.names.push((NameFilter::NotEquals, value.into())),
            ("spec.startedAt", ">") => query.started_from = Some(time()?),
            ("spec.startedAt", "<") => query.started_until = Some(time()?),
            _ => return Err(invalid()),
        }
    }
    Ok(query)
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
