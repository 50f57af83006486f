//! Serves the box in each page's header with which the user changes the namespace.

use axum::Router;
use axum::extract::{Query, State};
use axum::response::Redirect;
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;

use super::error::PageError;
use super::layout::{Section, href};
use crate::kubernetes::kinds::NAMESPACES;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::Selector;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    section: Section,
    namespace: String,
}

pub fn routes() -> Router<Server> {
    Router::new().route("/namespaces", get(suggestions)).route("/namespaces/open", get(open))
}

/// Many users may not list namespaces. They get no suggestions, and type the name.
async fn suggestions(caller: Result<Caller, ApiError>) -> Result<Markup, PageError> {
    let all = caller?.cluster("")?.everywhere().list_metadata(NAMESPACES, &Selector::default()).await?;
    Ok(html! { @for namespace in all { option value=(namespace.name) {} } })
}

async fn open(State(server): State<Server>, Query(choice): Query<Choice>) -> Redirect {
    Redirect::to(&href(&server, &[choice.section.path(), choice.namespace.trim()], &[]))
}
