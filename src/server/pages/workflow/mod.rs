//! The page of one workflow, whether it is live, archived or local: its findings, one view of its steps, and a panel.
//!
//! The page is made of [`parts`], each of which is rendered again and sent when it changes. No part grows with the
//! number of steps.

mod actions;
mod address;
mod ansi;
mod approvals;
mod findings;
mod graph;
mod heading;
mod logs;
mod panel;
mod parts;
mod pod;
mod timeline;
mod tree;
mod updates;
mod values;
mod widgets;

use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Extension, Router};
use maud::{Markup, html};
use tokio::time::timeout;

use self::address::{Address, View};
use self::parts::{Part, Shown};
use super::error::PageError;
use super::layout::{Page, Section};
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::details;
use crate::service::snapshots::Snapshots;
use crate::service::top::Sampler;

/// What takes longer than this to read is left to the page's stream.
const PATIENCE: Duration = Duration::from_millis(250);

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/workflows/{namespace}/{name}", get(page))
        .route("/workflows/{namespace}/{name}/updates", get(updates::stream))
        .route("/workflows/{namespace}/{name}/logs", get(logs::stream))
        .route("/workflows/{namespace}/{name}/actions/{action}", post(actions::act))
        .layer(Extension(Snapshots::default()))
}

async fn page(
    State(server): State<Server>,
    Extension(snapshots): Extension<Snapshots>,
    caller: Result<Caller, ApiError>,
    address: Result<Address, ApiError>,
) -> Result<Markup, PageError> {
    let (caller, address) = (caller?, address?);
    let source = caller.source(&address.namespace)?;
    let snapshot = snapshots.get(&source, &address.name, &address.query.uid, None).await?;
    let shown = Shown::new(&server, &address, &snapshot);
    let (shown, source) = (&shown, &source);
    let part = |part: Part| async move {
        // The stream limits how many large workflows have their pods read at once.
        if matches!(part, Part::Findings | Part::Timeline) && details::is_large(shown.workflow) {
            return part.placeholder(shown);
        }
        let rendered = timeout(PATIENCE, part.render(shown, source, &mut Sampler::default())).await;
        rendered.unwrap_or_else(|_| part.placeholder(shown))
    };
    let view = async {
        match address.query.view {
            View::Graph | View::Tree => part(Part::Steps).await,
            View::Timeline => part(Part::Timeline).await,
            View::Logs => logs::view(shown),
        }
    };
    let (heading, findings, approvals, view, panel, pod) = tokio::join!(
        part(Part::Heading),
        part(Part::Findings),
        part(Part::Approvals),
        view,
        part(Part::Panel),
        part(Part::Pod)
    );
    let body = html! {
        div.workflow data-live=(shown.stream_url("updates")) {
            (heading) (findings) (approvals)
            nav.tabs aria-label="Views" {
                @for view in View::ALL {
                    a href=(address.with_view(view)) aria-current=[(view == address.query.view).then_some("page")] {
                        (view.title())
                    }
                }
            }
            div.split {
                (view)
                aside.panel.card.of-step[shown.selected.is_some()] aria-label="Details" { (panel) (pod) }
            }
        }
    };
    let assets = &["workflow.css", "workflow.js"];
    let (title, namespace) = (&address.name, &address.namespace);
    Ok(Page { server: &server, title, namespace, section: Section::Workflows, assets }.render(body))
}
