//! Turns a page's error into a page that says what happened and what to do.

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::layout::{Page, Section, href, placeholder};
use super::sign_in;
use crate::server::error::{ApiError, Code};
use crate::server::state::Server;

/// The script sets this header. It shows an error within the page that is open, so it needs only the message.
const FROM_SCRIPT: &str = "x-requested-with";

/// A handler's error. [`explain`] writes its page, because only that knows the request.
#[derive(Clone, Debug)]
pub struct PageError {
    code: Code,
    message: String,
}

impl<E: Into<ApiError>> From<E> for PageError {
    fn from(error: E) -> Self {
        let ApiError { code, message } = error.into();
        Self { code, message }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let mut response = (self.code.status(), html! { (sentence(&self.message)) }).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

/// The layer around every page.
pub async fn explain(State(server): State<Server>, request: Request, next: Next) -> Response {
    let (uri, is_get) = (request.uri().clone(), request.method() == Method::GET);
    let wants_page = !request.headers().contains_key(FROM_SCRIPT);
    let mut response = next.run(request).await;
    if let Some(error) = response.extensions_mut().remove::<PageError>().filter(|_| wants_page) {
        let page = if matches!(error.code, Code::Unauthenticated) && server.signs_in() {
            let wanted = uri.path_and_query().filter(|_| is_get).map_or("", |it| it.as_str());
            sign_in::page(&server, wanted.trim_start_matches('/'), None)
        } else {
            error.page(&server, uri.path())
        };
        response = (response.status(), page).into_response();
    }
    response
}

/// An error's message with a capital letter and a full stop.
pub fn sentence(message: &str) -> String {
    let mut characters = message.trim_end_matches('.').chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).chain(['.']).collect()
}

impl PageError {
    fn page(&self, server: &Server, path: &str) -> Markup {
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let own = server.default_namespace();
        let (section, namespace) = match segments[..] {
            ["cluster-workflow-templates", ..] => (Section::Templates, &*own),
            [first, ref rest @ ..] => match Section::ALL.into_iter().find(|it| it.path() == first) {
                Some(section) => (section, rest.first().copied().unwrap_or_default()),
                None if first == "submit" => (Section::Workflows, rest.first().copied().unwrap_or(&own)),
                None => (Section::Workflows, &*own),
            },
            [] => (Section::Workflows, &*own),
        };
        let is_workflow = matches!(segments[..], ["workflows", _, _, ..]);
        let (heading, advice) = self.advice(server, namespace, is_workflow);
        let list = href(server, &[section.path(), namespace], &[]);
        let body = html! {
            p.cause { (sentence(&self.message)) }
            (advice)
            div.toolbar {
                @if matches!(self.code, Code::NotFound | Code::InvalidArgument) {
                    a.button.primary href=(list) { "See the " (section.name().to_lowercase()) }
                } @else {
                    a.button.primary href="" { "Try again" }
                }
            }
        };
        Page { server, title: heading, namespace, section, assets: &[] }.render(placeholder(heading, body))
    }

    fn advice(&self, server: &Server, namespace: &str, is_workflow: bool) -> (&'static str, Markup) {
        let plain = |text: &str| html! { p { (text) } };
        match self.code {
            Code::PermissionDenied => (
                "You lack a right that this page needs",
                html! {
                    p {
                        "These pages act with your own Kubernetes rights. Type a namespace of yours in the box above, "
                        "or ask the cluster's administrator for a role. This command lists what you may do:"
                    }
                    pre { "kubectl auth can-i --list" @if !namespace.is_empty() { " -n " (namespace) } }
                },
            ),
            Code::NotFound if is_workflow && server.is_local() => (
                "This run is not here",
                plain("Only the latest runs are kept. Start it again with podreeve run."),
            ),
            Code::NotFound if is_workflow => (
                "This workflow is not here",
                plain(
                    "Someone may have deleted it, or its ttlStrategy or its schedule's history limit may have. \
                     A workflow stays readable after that only if it was archived. Check the name and the namespace, \
                     or look for a later run in the list.",
                ),
            ),
            Code::NotFound => (
                "There is nothing here",
                plain("It may have been deleted. Check the name and the namespace."),
            ),
            Code::Unauthenticated => (
                "The cluster does not know who you are",
                plain(
                    "Renew the credentials of the kubeconfig that Podreeve was started with, and start it again.",
                ),
            ),
            Code::Unavailable | Code::ResourceExhausted => (
                "There is no answer just now",
                plain("Workflows do not depend on this page, so yours go on. Try again in a moment."),
            ),
            Code::InvalidArgument => ("This request cannot be used", plain("Check the page's address.")),
            Code::Unimplemented if server.is_local() => {
                ("This page needs a cluster", plain("Start podreeve ui without --local to see a cluster."))
            }
            _ => ("This page cannot be shown", plain("If it happens again, read the server's log.")),
        }
    }
}
