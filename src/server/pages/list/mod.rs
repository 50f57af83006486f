//! The list of workflows, live and archived together, and the short list of a template's or a schedule's runs.

pub(super) mod actions;
mod filters;
mod rows;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use self::filters::Filters;
use self::rows::Row;
use super::error::{PageError, sentence};
use super::layout::{Page, Section, href, place, placeholder};
use super::{changes, submit};
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::state::Server;
use crate::service::list;

const PAGE_SIZE: usize = 50;
const LATEST_RUNS: usize = 10;

/// One page of the workflows that one caller asks for.
#[derive(Clone)]
struct Listing {
    server: Server,
    caller: Caller,
    scope: Scope,
    filters: Filters,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Scope {
    /// Empty for all.
    namespace: String,
    /// Whether it is a part of a template's or a schedule's page.
    embedded: bool,
}

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/workflows", get(page))
        .route("/workflows/{namespace}", get(page))
        .route("/live/workflows", get(updates))
        .route("/selection/{action}", post(actions::act))
}

async fn page(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    namespace: Option<Path<String>>,
    Query(filters): Query<Filters>,
) -> Result<Response, PageError> {
    let namespace = namespace.map(|Path(it)| it).or(server.managed_namespace()).unwrap_or_default();
    let scope = Scope { namespace: namespace.clone(), embedded: false };
    let listing = Listing { server: server.clone(), caller: caller?, scope, filters };
    let (status, results) = match listing.clone().render().await {
        // The form stays, so that the user can correct what they have typed.
        Err(error) if matches!(error.code, Code::InvalidArgument) => {
            let cause = html! { p.cause { (sentence(&error.message)) } };
            (
                error.code.status(),
                html! { div #results { (placeholder("This filter cannot be used", cause)) } },
            )
        }
        results => (axum::http::StatusCode::OK, results?),
    };
    let body = html! {
        div.heading {
            h1 { "Workflows" }
            @if !server.is_local() {
                a.button.primary href=(submit::url(&server, &namespace, &[])) { "Submit a workflow" }
            }
        }
        (listing.filters.form(&listing.url(&[])))
        (actions::form(&server, results))
    };
    let page = Page {
        server: &server,
        title: "Workflows",
        namespace: &namespace,
        section: Section::Workflows,
        assets: &[],
    };
    Ok((status, page.render(body)).into_response())
}

async fn updates(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Query(scope): Query<Scope>,
    Query(filters): Query<Filters>,
) -> Result<Response, PageError> {
    let listing = Listing { server: server.clone(), caller: caller?, scope, filters };
    let changes =
        changes::of_workflows(&listing.caller.source(&listing.scope.namespace)?, &listing.filters.label);
    changes::follow(&server, changes, move || listing.clone().render()).await
}

/// The latest workflows that have a label, kept live. A user who may not list them still gets the rest of the page.
pub async fn latest_runs(server: &Server, caller: &Caller, namespace: &str, label: String) -> Markup {
    let scope = Scope { namespace: namespace.into(), embedded: true };
    let filters = Filters { label, ..Filters::default() };
    let listing = Listing { server: server.clone(), caller: caller.clone(), scope, filters };
    let runs = match listing.render().await {
        Ok(results) => actions::form(server, results),
        Err(error) => html! { p.notice.warn { (sentence(&error.message)) } },
    };
    html! { section.part { h2 { "Runs" } (runs) } }
}

impl Listing {
    async fn render(self) -> Result<Markup, ApiError> {
        let (Scope { namespace, embedded }, now) = (&self.scope, Timestamp::now());
        let (source, query) = (self.caller.source(namespace)?, self.filters.query(now)?);
        let limit = if *embedded { LATEST_RUNS } else { PAGE_SIZE };
        let mut page = list::merged(&source, &query, &self.filters.from, limit).await?;
        let mut rows = Vec::new();
        for object in page.items {
            let reason = object["metadata"]["uid"].as_str().and_then(|uid| page.reasons.remove(uid));
            rows.push(Row::new(object, reason, now)?);
        }
        let mut stream = self.filters.pairs(&self.filters.from);
        stream.extend([("namespace", &**namespace), ("embedded", if *embedded { "true" } else { "" })]);
        Ok(html! {
            div #results data-live=(href(&self.server, &["live", "workflows"], &stream)) {
                @if let Some(error) = &page.archive_error {
                    p #archive-error .notice.warn { "Archived workflows are left out. " (sentence(&error.to_string())) }
                }
                @if rows.is_empty() {
                    div.sheet { (self.nothing()) }
                } @else {
                    (rows::table(&self.server, &rows, namespace.is_empty()))
                    (self.paging(rows.len(), page.next.as_deref()))
                }
            }
        })
    }

    fn url(&self, query: &[(&str, &str)]) -> String {
        href(&self.server, &["workflows", &self.scope.namespace], query)
    }

    fn paging(&self, count: usize, next: Option<&str>) -> Markup {
        let first = self.url(&self.filters.pairs(""));
        html! {
            nav.toolbar.paging aria-label="Pages" {
                span.muted {
                    (count) @if count == 1 { " workflow" } @else { " workflows" }
                    @if next.is_some() || !self.filters.from.is_empty() { " on this page" }
                }
                @if self.scope.embedded {
                    a.button href=(first) { "All runs" }
                } @else {
                    @if !self.filters.from.is_empty() { a.button href=(first) { "Newest" } }
                    @if let Some(next) = next {
                        a.button rel="next" href=(self.url(&self.filters.pairs(next))) { "Older" }
                    }
                }
            }
        }
    }

    fn nothing(&self) -> Markup {
        let (server, namespace) = (&self.server, &self.scope.namespace);
        if self.scope.embedded {
            placeholder("No runs", html! { p { "A run shows here as soon as it is started." } })
        } else if !self.filters.is_empty() {
            placeholder(
                "No workflow matches",
                html! { p { "Change the filters, or " a href=(self.url(&[])) { "clear them" } "." } },
            )
        } else if server.is_local() {
            let advice = html! {
                p { "Start one in a terminal, and it shows here." } pre { "podreeve run workflow.yaml" }
            };
            placeholder("No runs on this machine", advice)
        } else {
            let advice = html! {
                p {
                    a href=(submit::url(server, namespace, &[])) { "Submit one" }
                    " from a template or a manifest, or choose another namespace above. "
                    "One that is submitted from a terminal shows here too:"
                }
                pre { "podreeve submit workflow.yaml" @if !namespace.is_empty() { " -n " (namespace) } }
            };
            placeholder(&format!("No workflows in {}", place(namespace)), advice)
        }
    }
}
