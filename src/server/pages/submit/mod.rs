//! The page that submits a workflow, from a template's form or from a pasted manifest.

mod manifest;
mod problems;
mod template;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use maud::{Markup, html};
use podreeve_model::manifest::{Document, Kind};
use serde::Deserialize;

use super::error::PageError;
use super::layout::{Page, Section, href};
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::Cluster;
use crate::service::submit::{self, SubmitError, SubmitOptions};

/// The value of `from` that asks for the editor.
const FROM_MANIFEST: &str = "manifest";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    /// `KIND/NAME` as in `submit --from`, or [`FROM_MANIFEST`]. If it is empty, the page lists the templates.
    from: String,
    entrypoint: String,
}

/// One caller's visit to the page, in one namespace.
struct Visit {
    server: Server,
    caller: Caller,
    cluster: Cluster,
}

pub fn routes() -> Router<Server> {
    Router::new().route("/submit/{namespace}", get(show).post(receive))
}

/// A workflow needs a namespace, so from a list of all namespaces this leads to the default one.
pub fn url(server: &Server, namespace: &str, query: &[(&str, &str)]) -> String {
    let default = server.default_namespace();
    let namespace = [namespace, &default].into_iter().find(|it| !it.is_empty());
    href(server, &["submit", namespace.unwrap_or("default")], query)
}

pub fn template_url(server: &Server, kind: Kind, namespace: &str, name: &str) -> String {
    url(server, namespace, &[("from", &format!("{}/{name}", kind.name().to_lowercase()))])
}

/// Lints the workflow and creates it. Returns its name.
pub async fn start(
    caller: &Caller,
    cluster: &Cluster,
    workflow: Document,
    options: SubmitOptions,
) -> Result<String, SubmitError> {
    let mut object = submit::prepare(cluster, workflow, &options).await?.object;
    caller.label_creator(&mut object).await;
    let created = submit::create(cluster, object, false).await?;
    Ok(created["metadata"]["name"].as_str().unwrap_or_default().into())
}

async fn show(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path(namespace): Path<String>,
    Query(choice): Query<Choice>,
) -> Result<Markup, PageError> {
    let visit = Visit::new(server, caller?, &namespace)?;
    match choice.from.as_str() {
        "" => template::choices(&visit).await,
        FROM_MANIFEST => Ok(manifest::page(&visit, "", html! {})),
        _ => template::show(&visit, &choice).await,
    }
}

async fn receive(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path(namespace): Path<String>,
    Query(choice): Query<Choice>,
    Form(mut fields): Form<Vec<(String, String)>>,
) -> Result<Response, PageError> {
    let visit = Visit::new(server, caller?, &namespace)?;
    // A browser sends each line break as CR LF, which would end up in scripts.
    fields.iter_mut().for_each(|(_, value)| *value = value.replace("\r\n", "\n"));
    let fields = fields.into_iter().collect();
    match choice.from.as_str() {
        FROM_MANIFEST => Ok(manifest::receive(&visit, &fields).await),
        _ => template::receive(&visit, &choice, &fields).await,
    }
}

impl Visit {
    fn new(server: Server, caller: Caller, namespace: &str) -> Result<Self, ApiError> {
        Ok(Self { cluster: caller.cluster(namespace)?, server, caller })
    }

    fn url(&self, query: &[(&str, &str)]) -> String {
        url(&self.server, self.cluster.namespace(), query)
    }

    /// Leads to the new workflow's page or, after a failure, shows the form again with what `again` is given.
    async fn submit(
        &self,
        workflow: Document,
        options: SubmitOptions,
        again: impl FnOnce(Markup) -> Markup,
    ) -> Response {
        match start(&self.caller, &self.cluster, workflow, options).await {
            Ok(name) => {
                Redirect::to(&href(&self.server, &["workflows", self.cluster.namespace(), &name], &[]))
                    .into_response()
            }
            Err(error) => refusal(error, again),
        }
    }

    fn page(&self, is_manifest: bool, body: Markup) -> Markup {
        let (server, namespace) = (&self.server, self.cluster.namespace());
        let body = html! {
            div.heading { h1 { "Submit a workflow " span.muted { "in " (namespace) } } }
            nav.tabs aria-label="What to submit" {
                a href=(self.url(&[])) aria-current=[(!is_manifest).then_some("page")] { "From a template" }
                a href=(self.url(&[("from", FROM_MANIFEST)])) aria-current=[is_manifest.then_some("page")] {
                    "From YAML"
                }
            }
            (body)
        };
        Page { server, title: "Submit a workflow", namespace, section: Section::Workflows, assets: &[] }
            .render(body)
    }
}

/// The form comes back with all that was typed in it, whatever the failure was.
fn refusal(error: SubmitError, again: impl FnOnce(Markup) -> Markup) -> Response {
    let (status, problems) = match error {
        SubmitError::Invalid(found) => (StatusCode::BAD_REQUEST, problems::list(&found)),
        other => {
            let error = ApiError::from(other);
            (error.code.status(), problems::failure(&error.message))
        }
    };
    (status, again(problems)).into_response()
}

/// HTML drops a line break at the start of a text area, so one is given for it to drop.
fn text_area_content(text: &str) -> Markup {
    html! { "\n" (text) }
}
