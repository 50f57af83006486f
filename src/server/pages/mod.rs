//! The web pages. They are rendered here from templates that escape every value, and kept live by server-sent events.

mod assets;
mod changes;
mod definition;
mod error;
mod layout;
mod list;
mod live;
mod namespaces;
mod schedules;
mod sign_in;
mod submit;
mod templates;
mod workflow;

use axum::extract::State;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Router, middleware};

use self::layout::href;
use super::state::Server;

pub fn routes(server: &Server) -> Router<Server> {
    Router::new()
        .route("/", get(home))
        .merge(sign_in::routes())
        .merge(namespaces::routes())
        .merge(list::routes())
        .merge(workflow::routes())
        .merge(submit::routes())
        .merge(templates::routes())
        .merge(schedules::routes())
        .layer(middleware::from_fn_with_state(server.clone(), error::explain))
        .merge(assets::routes())
}

async fn home(State(server): State<Server>) -> Redirect {
    Redirect::to(&href(&server, &["workflows", &server.default_namespace()], &[]))
}
