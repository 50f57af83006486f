//! Argo's REST API, and beside it the routes of what only Podreeve can answer. `docs/server.md` lists them.

mod actions;
mod archive;
mod commands;
mod definitions;
mod events;
mod fields;
mod info;
mod lists;
mod logs;
mod reports;
mod request;
mod stream;
mod watches;
mod webhooks;
mod workflows;

use axum::Router;
use axum::routing::any;

use super::Server;
use super::error::ApiError;

pub fn routes() -> Router<Server> {
    let parts = [
        actions::routes(),
        archive::routes(),
        commands::routes(),
        definitions::routes(),
        events::routes(),
        info::routes(),
        lists::routes(),
        logs::routes(),
        reports::routes(),
        watches::routes(),
        workflows::routes(),
    ];
    let unknown = async || ApiError::no_route();
    let all = parts.into_iter().fold(Router::new(), Router::merge);
    all.route("/api/{*rest}", any(unknown)).method_not_allowed_fallback(unknown)
}
