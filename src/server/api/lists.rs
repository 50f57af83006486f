//! Lists workflows: the live ones and then the archived, or the archived alone.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::routing::get;
use serde_json::{Value, json};

use super::fields::Fields;
use super::request::{Answer, Params, json_text};
use crate::archive::{NameFilter, Query};
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::service::Selector;
use crate::service::list::{self, Item, Listing, Part};

const COUNT_FIELD: &str = "ext.showRemainingItemCount=";

/// What Argo lists of an archived workflow.
static SUMMARY: LazyLock<Fields> = LazyLock::new(|| {
    Fields::parse(
        "metadata.name,metadata.namespace,metadata.uid,metadata.creationTimestamp,metadata.labels,metadata.annotations,\
        spec.suspend,spec.arguments,status.phase,status.message,status.startedAt,status.finishedAt,status.progress,\
        status.estimatedDuration,status.resourcesDuration",
    )
});

pub fn routes() -> Router<Server> {
    let (all, archived) = (
        |caller, params| list(Part::All, caller, params),
        |caller, params| list(Part::Archived, caller, params),
    );
    Router::new()
        .route("/api/v1/workflows/", get(all))
        .route("/api/v1/workflows/{namespace}", get(all))
        .route("/api/v1/archived-workflows", get(archived))
}

async fn list(part: Part, caller: Caller, params: Params) -> Answer {
    let (query, wants_count) = query(&params)?;
    let namespace = match (params.namespace(), &*query.namespace) {
        ("", namespace) | (namespace, "") => namespace,
        (namespace, selected) if namespace == selected => namespace,
        _ => return Err(ApiError::invalid("the field selector names another namespace than the request")),
    };
    let limit = params.parsed("listOptions.limit")?.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let (source, from) = (caller.source(namespace)?, params.text("listOptions.continue"));
    let Listing { mut items, next, remaining, resource_version, archive_error, .. } =
        list::page(&source, part, &query, from, limit, wants_count).await?;
    if let Some(error) = archive_error {
        return Err(error.into());
    }
    items.sort_by_key(|it| (it.finished_at.is_some(), Reverse(it.finished_at.or(it.created_at))));
    let mut metadata = json!({});
    let version = Some(resource_version).filter(|version| !version.is_empty());
    json_patch::merge(
        &mut metadata,
        &json!({"continue": next, "remainingItemCount": remaining, "resourceVersion": version}),
    );
    json_text(write(&metadata, &items, &Fields::parse(params.text("fields")))?)
}

/// With whether the client wants to know how many workflows follow the page.
fn query(params: &Params) -> Result<(Query, bool), ApiError> {
    let Selector { labels, fields } = params.selector();
    let (counts, fields): (Vec<_>, Vec<_>) =
        fields.split(',').partition(|term| term.starts_with(COUNT_FIELD));
    let filter = serde_json::from_value(params.text("nameFilter").into());
    let filter = filter
        .map_err(|_| ApiError::invalid("nameFilter is one of Exact, Prefix, Contains and NotEquals"))?;
    let mut query = list::query(&Selector { labels, fields: fields.join(",") }, filter)?;
    query.names.extend(params.parsed("namePrefix")?.map(|prefix| (NameFilter::Prefix, prefix)));
    query.started_from = query.started_from.max(params.parsed("createdAfter")?);
    query.finished_before = params.parsed("finishedBefore")?;
    Ok((query, counts.iter().any(|term| term.ends_with("=true"))))
}

fn write(metadata: &Value, items: &[Arc<Item>], fields: &Fields) -> serde_json::Result<String> {
    let metadata =
        fields.within("metadata").map_or(Ok("{}".into()), |kept| kept.apply(&metadata.to_string()))?;
    let mut text = format!("{{\"metadata\":{metadata},\"items\":");
    let Some(kept) = fields.within("items").filter(|_| !items.is_empty()) else { return Ok(text + "null}") };
    let shells = ["metadata", "spec", "status"].into_iter().filter(|part| kept.within(part).is_none());
    let shells: Vec<_> = shells.map(|part| format!("\"{part}\":{{}}")).collect();
    for (index, item) in items.iter().enumerate() {
        text.push(if index == 0 { '[' } else { ',' });
        match item.is_from_archive {
            true => kept.write(&SUMMARY.apply(&item.json)?, &mut text)?,
            false => kept.write(&item.json, &mut text)?,
        }
        for shell in &shells {
            text.pop();
            text.extend([if text.ends_with('{') { "" } else { "," }, shell, "}"]);
        }
    }
    Ok(text + "]}")
}
