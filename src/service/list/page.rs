//! One page of a list that runs through the live workflows and then the archived ones, each the latest started first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use podreeve_model::status::names;
use serde_json::Value;

use super::Item;
use crate::archive::{Cursor, Query};
use crate::kubernetes::kinds::WORKFLOWS;
use crate::service::{Cluster, Error, Right, Selector, Source};

/// The most archived workflows on one page, whatever its limit.
const MAX_ARCHIVED: usize = 10_000;
/// A token is an offset, as in Argo, up to here. Past it, it names the last row, so that a late page costs no more.
const MAX_OFFSET: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    All,
    Archived,
}

#[derive(Default)]
pub struct Listing {
    pub items: Vec<Arc<Item>>,
    /// Why each of the archived ones has failed, by UID.
    pub reasons: HashMap<String, String>,
    /// The token of the next page.
    pub next: Option<String>,
    /// How many follow this page, if that was asked for.
    pub remaining: Option<usize>,
    /// From which a watch can go on. It may be empty.
    pub resource_version: String,
    /// Why the archive could not be read, in which case the page has every live workflow that it would have without one.
    pub archive_error: Option<Error>,
}

/// A [`Listing`] whose items are parsed.
pub struct MergedPage {
    pub items: Vec<Value>,
    pub reasons: HashMap<String, String>,
    pub next: Option<String>,
    pub archive_error: Option<Error>,
}

pub async fn merged(source: &Source, query: &Query, from: &str, limit: usize) -> Result<MergedPage, Error> {
    let Listing { items, reasons, next, archive_error, .. } =
        page(source, Part::All, query, from, limit, false).await?;
    let items = items.iter().map(|item| serde_json::from_str(&item.json)).collect::<Result<_, _>>();
    Ok(MergedPage {
        items: items.map_err(|error| Error::Unreadable(error.to_string()))?,
        reasons,
        next,
        archive_error,
    })
}

/// `from` is empty, or the token of an earlier page. The source's namespace counts, and not the query's.
pub async fn page(
    source: &Source,
    part: Part,
    query: &Query,
    from: &str,
    limit: usize,
    wants_count: bool,
) -> Result<Listing, Error> {
    let from: Cursor = from
        .parse()
        .map_err(|reason| Error::Invalid(format!("the continue token cannot be used: {reason}")))?;
    let (mut live, resource_version) = match (part, source.cluster()) {
        (Part::All, _) => live(source, query).await?,
        (Part::Archived, Some(cluster)) if source.archive().is_none() => {
            cluster.require(Right::workflows("list", "")).await?;
            Default::default()
        }
        (Part::Archived, _) => Default::default(),
    };
    live.sort_by(|a, b| {
        let [a, b] = [a, b].map(|it| (Reverse(it.started_at.or(it.created_at)), &it.name, &it.uid));
        a.cmp(&b)
    });
    let of_live = |live: &[Arc<Item>]| {
        let start = if let Cursor::Offset(offset) = from { offset.min(live.len()) } else { live.len() };
        let end = start.saturating_add(limit).min(live.len());
        Listing {
            items: live[start..end].into(),
            next: (end < live.len()).then(|| end.to_string()),
            remaining: wants_count.then_some(live.len() - end),
            resource_version: resource_version.clone(),
            ..Listing::default()
        }
    };
    let Some(archive) = source.archive() else { return Ok(of_live(&live)) };

    let unarchived: Vec<_> = live.iter().filter(|item| !item.is_archived()).cloned().collect();
    let mut listing = of_live(&unarchived);
    let from = match &from {
        Cursor::Offset(offset) => Cursor::Offset(offset.saturating_sub(unarchived.len())),
        after => after.clone(),
    };
    let room = (limit - listing.items.len()).min(MAX_ARCHIVED);
    let archived = match archive.list(query, &from, room.max(1)).await {
        Err(error @ Error::Archive(_)) if part == Part::All => {
            return Ok(Listing { archive_error: Some(error), ..of_live(&live) });
        }
        page => page?,
    };
    let taken = archived.items.len().min(room);
    if wants_count {
        listing.remaining =
            Some(listing.remaining.unwrap_or(0) + archive.count(query, &from).await?.saturating_sub(taken));
    }
    let next = match (from, archived.next) {
        (_, None) if taken == archived.items.len() => None,
        (Cursor::Offset(offset), _) if offset + taken <= MAX_OFFSET => {
            Some(Cursor::Offset(unarchived.len() + offset + taken))
        }
        (_, next) => next,
    };
    listing.next = listing.next.or(next.map(|cursor| cursor.to_string()));
    // A workflow that has been retried, or is being archived just now, is in both.
    let listed: HashSet<_> = unarchived.iter().map(|item| &item.uid).collect();
    let items = archived.items.into_iter().take(taken).map(|object| Arc::new(Item::new(object, true)));
    listing.items.extend(items.filter(|item| !listed.contains(&item.uid)));
    Ok(Listing { reasons: archived.reasons, ..listing })
}

/// Those that match, in no order, with the list's resource version.
async fn live(source: &Source, query: &Query) -> Result<(Vec<Arc<Item>>, String), Error> {
    let (mut items, version) = match source.cluster() {
        Some(cluster) => of_cluster(cluster, query).await?,
        None => {
            let runs = source.workflows(&Selector::default()).await?;
            let items = runs.iter().map(|run| Ok(Item::new(run.to_json()?, false).into()));
            (items.collect::<Result<_, Error>>()?, String::new())
        }
    };
    let instance = source.cluster().and_then(Cluster::instance_id);
    items
        .retain(|item| item.matches(query) && instance.is_none_or(|id| item.label(names::INSTANCE_ID) == id));
    Ok((items, version))
}

async fn of_cluster(cluster: &Cluster, query: &Query) -> Result<(Vec<Arc<Item>>, String), Error> {
    let (cache, namespace) = (cluster.list_cache(), cluster.namespace());
    if let Some(cache) = cache.filter(|cache| cache.has(namespace)) {
        cluster.require(Right::workflows("list", "")).await?;
        if let Some(listed) = cache.list(namespace).await {
            return Ok(listed);
        }
    }
    let (selector, mut items, mut token) =
        (Selector::labels(query.labels.to_string()), Vec::new(), String::new());
    loop {
        let page = cluster.list_page(WORKFLOWS, &selector, &token).await?;
        items.extend(page.items.into_iter().map(|object| Arc::new(Item::new(object, false))));
        let Some(next) = page.next else { return Ok((items, page.resource_version)) };
        // The first page has shown that the caller may list the namespace, and that it is large.
        if let Some(cache) = cache.filter(|_| token.is_empty())
            && let Some(listed) = cache.list(namespace).await
        {
            return Ok(listed);
        }
        token = next;
    }
}
