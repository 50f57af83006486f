//! The pages' styles and scripts, which are compiled into the program.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::layout::href;
use crate::server::state::Server;

const FILES: &[(&str, &str)] = &[
    ("app.js", include_str!("assets/app.js")),
    ("icon.svg", include_str!("assets/icon.svg")),
    ("style.css", include_str!("assets/style.css")),
    ("workflow.css", include_str!("assets/workflow.css")),
    ("workflow.js", include_str!("assets/workflow.js")),
];

pub fn routes() -> Router<Server> {
    Router::new().route("/assets/{name}", get(file))
}

/// The URL changes whenever a file does, so a browser can keep its copy for good.
pub fn url(server: &Server, name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        FILES.hash(&mut hasher);
        format!("{:x}", hasher.finish())
    });
    href(server, &["assets", name], &[("v", &VERSION)])
}

async fn file(Path(name): Path<String>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    ([(CONTENT_TYPE, &*kind), (CACHE_CONTROL, "max-age=31536000, immutable")], *text).into_response()
}
