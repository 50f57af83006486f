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
use axum::http::Uri;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Router, middleware};

use self::error::PageError;
use self::layout::href;
use super::caller::Caller;
use super::error::{ApiError, Code};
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
        .fallback(unknown)
        .layer(middleware::from_fn_with_state(server.clone(), error::explain))
        .merge(assets::routes())
}

/// A service account seldom has rights outside its own namespace, so it begins there.
async fn home(State(server): State<Server>, caller: Result<Caller, ApiError>) -> Result<Redirect, PageError> {
    let mut namespace = server.default_namespace();
    if server.signs_in() && server.managed_namespace().is_none() {
        let user = caller?.user().await?.name;
        if let ["system", "serviceaccount", own, _] = user.split(':').collect::<Vec<_>>()[..] {
            namespace = own.into();
        }
    }
    Ok(Redirect::to(&href(&server, &["workflows", &namespace], &[])))
}

async fn unknown(uri: Uri) -> PageError {
    ApiError::new(Code::NotFound, format!("there is no page at {}", uri.path())).into()
}
