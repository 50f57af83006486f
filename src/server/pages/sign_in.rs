//! Signs a browser in with a Kubernetes token, which it then keeps in a cookie, and signs it out.

use axum::extract::{Query, State};
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::error::sentence;
use super::layout::{document, href, logo};
use crate::server::error::{ApiError, Code};
use crate::server::state::Server;

/// A browser drops a cookie of more than 4096 bytes in silence. That count includes the cookie's name.
const MAX_TOKEN_BYTES: usize = 4000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignIn {
    token: String,
    /// The page to open afterwards, relative to the base path.
    next: String,
}

pub fn routes() -> Router<Server> {
    Router::new().route("/login", get(show).post(sign_in)).route("/logout", post(sign_out))
}

async fn show(State(server): State<Server>, Query(form): Query<SignIn>) -> Response {
    match server.signs_in() {
        true => page(&server, &form.next, None).into_response(),
        false => Redirect::to(server.base_href()).into_response(),
    }
}

async fn sign_in(State(server): State<Server>, Form(form): Form<SignIn>) -> Response {
    match credential(&server, &form.token).await {
        Ok(credential) => {
            let next = format!("{}{}", server.base_href(), own_page(&form.next));
            ([(SET_COOKIE, server.sign_in_cookie(Some(&credential)))], Redirect::to(&next)).into_response()
        }
        Err(error) => (error.code.status(), page(&server, &form.next, Some(&error))).into_response(),
    }
}

async fn sign_out(State(server): State<Server>) -> impl IntoResponse {
    ([(SET_COOKIE, server.sign_in_cookie(None))], Redirect::to(&href(&server, &["login"], &[])))
}

/// Takes a token with or without the `Bearer` that `argo auth token` prints, and asks the cluster whose it is.
async fn credential(server: &Server, pasted: &str) -> Result<String, ApiError> {
    let token = pasted.trim().trim_start_matches("Bearer ").trim();
    if token.len() > MAX_TOKEN_BYTES {
        let message = format!(
            "the token is longer than the {MAX_TOKEN_BYTES} bytes that a cookie holds; use an authenticating proxy"
        );
        return Err(ApiError::new(Code::InvalidArgument, message));
    }
    let credential = format!("Bearer {token}");
    server.caller_with(&credential)?.user().await?;
    Ok(credential)
}

/// Anyone can write a link to the sign-in page, so `next` is dropped unless it stays on this server.
fn own_page(next: &str) -> &str {
    let is_plain = next.chars().all(|it| it.is_ascii_graphic() && it != '\\');
    if is_plain && next.starts_with(|it: char| it.is_ascii_lowercase()) { next } else { "" }
}

pub fn page(server: &Server, next: &str, error: Option<&ApiError>) -> Markup {
    let body = html! {
        main.sign-in {
            h1.brand { (logo(server)) "Sign in to Podreeve" }
            form.card method="post" action=(href(server, &["login"], &[])) {
                @if let Some(error) = error {
                    p.notice.bad role="alert" {
                        @if matches!(error.code, Code::Unauthenticated) {
                            "The cluster does not accept this token. It may have expired, or be cut short."
                        } @else {
                            (sentence(&error.message))
                        }
                    }
                }
                input type="hidden" name="next" value=(next);
                div.field {
                    label for="token" { "Kubernetes token" }
                    input #token type="password" name="token" required autofocus autocomplete="off";
                }
                button.button.primary { "Sign in" }
            }
            p.muted { "You can see and do here what the token allows in the cluster. This command makes one:" }
            pre { "kubectl create token ACCOUNT -n NAMESPACE" }
            p.muted { "If you have a kubeconfig, " code { "podreeve ui" } " opens these pages with no token." }
        }
    };
    document(server, "Sign in", &[], body)
}

#[cfg(test)]
mod tests {
    use super::own_page;

    #[test]
    fn signing_in_leads_only_to_a_page_of_this_server() {
        assert_eq!(own_page("workflows/a?q=b%20c"), "workflows/a?q=b%20c");
        for next in ["/example.com", "\\example.com", "\t/example.com", "./x", "a\nb", "é"] {
            assert_eq!(own_page(next), "", "{next:?}");
        }
    }
}
