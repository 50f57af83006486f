//! The pages of WorkflowTemplates and ClusterWorkflowTemplates.

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::routing::get;
use maud::{Markup, html};
use podreeve_model::json::items;
use podreeve_model::manifest::Kind;
use serde::Deserialize;

use super::definition::{self, description};
use super::error::PageError;
use super::layout::{Page, Section, href, place, placeholder, time};
use super::submit;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::Selector;
use crate::service::archive::TemplateKind;
use crate::service::definitions::{self, Definition};

const CLUSTER_PATH: &str = "cluster-workflow-templates";

/// A cluster template has no namespace, so the query says where the user works and wants to see its runs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Within {
    namespace: String,
}

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/workflow-templates", get(list))
        .route("/workflow-templates/{namespace}", get(list))
        .route("/workflow-templates/{namespace}/{name}", get(one))
        .route("/cluster-workflow-templates", get(cluster_list))
        .route("/cluster-workflow-templates/{name}", get(cluster_one))
}

async fn list(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    namespace: Option<Path<String>>,
) -> Result<Markup, PageError> {
    let namespace = namespace.map(|Path(it)| it).unwrap_or_default();
    list_page(&server, &caller?, Kind::WorkflowTemplate, &namespace).await
}

async fn cluster_list(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Query(within): Query<Within>,
) -> Result<Markup, PageError> {
    list_page(&server, &caller?, Kind::ClusterWorkflowTemplate, &within.namespace).await
}

async fn one(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Markup, PageError> {
    page(&server, &caller?, Kind::WorkflowTemplate, &namespace, &name).await
}

async fn cluster_one(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path(name): Path<String>,
    Query(within): Query<Within>,
) -> Result<Markup, PageError> {
    page(&server, &caller?, Kind::ClusterWorkflowTemplate, &within.namespace, &name).await
}

/// A template's page or, with no name, the list of its kind.
pub fn url(server: &Server, kind: Kind, namespace: &str, name: &str) -> String {
    match kind {
        Kind::ClusterWorkflowTemplate => href(server, &[CLUSTER_PATH, name], &[("namespace", namespace)]),
        _ => href(server, &[Section::Templates.path(), namespace, name], &[]),
    }
}

async fn list_page(
    server: &Server,
    caller: &Caller,
    kind: Kind,
    namespace: &str,
) -> Result<Markup, PageError> {
    let cluster = caller.cluster(namespace)?;
    let (all, namespace) =
        (definitions::list(&cluster, kind, &Selector::default()).await?, cluster.namespace());
    let tabs = [
        (Kind::WorkflowTemplate, "Workflow templates"),
        (Kind::ClusterWorkflowTemplate, "Cluster templates"),
    ];
    let with_namespaces = namespace.is_empty() && kind == Kind::WorkflowTemplate;
    let body = html! {
        div.heading { h1 { "Templates" } }
        nav.tabs aria-label="Kinds of template" {
            @for (tab, words) in tabs {
                a href=(url(server, tab, namespace, "")) aria-current=[(tab == kind).then_some("page")] { (words) }
            }
        }
        @if all.is_empty() {
            div.sheet { (nothing(kind, namespace)) }
        } @else {
            (definition::search_box())
            div.sheet {
                table.rows {
                    thead {
                        tr {
                            th { "Name" }
                            @if with_namespaces { th { "Namespace" } }
                            th { "Description" }
                            th.number { "Created" }
                            th { span.unseen { "Actions" } }
                        }
                    }
                    tbody { @for template in &all { (row(server, kind, namespace, template, with_namespaces)) } }
                }
            }
        }
    };
    Ok(Page { server, title: "Templates", namespace, section: Section::Templates, assets: &[] }.render(body))
}

fn row(server: &Server, kind: Kind, within: &str, template: &Definition, with_namespace: bool) -> Markup {
    let (metadata, name) = (&template.metadata, &template.metadata.name);
    let namespace = if metadata.namespace.is_empty() { within } else { &metadata.namespace };
    html! {
        tr data-row {
            td.name { a href=(url(server, kind, namespace, name)) { (name) } }
            @if with_namespace { td.fit.muted { (namespace) } }
            td.remark.muted { (description(template)) }
            td.number.muted data-label="Created" { (time(metadata.creation_timestamp)) }
            td.fit {
                a href=(submit::template_url(server, kind, namespace, name)) aria-label={ "Submit " (name) } { "Submit" }
            }
        }
    }
}

fn nothing(kind: Kind, namespace: &str) -> Markup {
    let (heading, command) = match kind {
        Kind::ClusterWorkflowTemplate => ("No cluster templates".into(), "cluster-template"),
        _ => (format!("No templates in {}", place(namespace)), "template"),
    };
    let advice = html! {
        p {
            "A template is a workflow that is kept in the cluster, to be submitted with a form. This command creates one:"
        }
        pre {
            "podreeve " (command) " create template.yaml"
            @if kind == Kind::WorkflowTemplate && !namespace.is_empty() { " -n " (namespace) }
        }
    };
    placeholder(&heading, advice)
}

async fn page(
    server: &Server,
    caller: &Caller,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Markup, PageError> {
    let cluster = caller.cluster(namespace)?;
    let (template, namespace) = (definitions::get(&cluster, kind, name).await?, cluster.namespace());
    let (spec, name) = (&template.object["spec"], &template.metadata.name);
    let templates: Vec<_> = items(&spec["templates"]).filter_map(|it| it["name"].as_str()).collect();
    let origin = match kind {
        Kind::ClusterWorkflowTemplate => TemplateKind::ClusterWorkflowTemplate,
        _ => TemplateKind::WorkflowTemplate,
    };
    let sections = definition::sections(server, caller, &cluster, origin, &template).await;
    let body = html! {
        div.heading {
            h1 { (name) " " span.tag { (kind.name()) } }
            a.button.primary href=(submit::template_url(server, kind, namespace, name)) { "Submit" }
        }
        div.columns {
            section.card {
                h2 { "Template" }
                @if !description(&template).is_empty() { p { (description(&template)) } }
                dl.fields {
                    @if let Some(entrypoint) = spec["entrypoint"].as_str() { dt { "Entrypoint" } dd { (entrypoint) } }
                    dt { "Templates" } dd { (templates.join(", ")) }
                    dt { "Created" } dd { (time(template.metadata.creation_timestamp)) }
                }
            }
            (definition::parameters_card(spec))
        }
        (sections)
    };
    Ok(Page { server, title: name, namespace, section: Section::Templates, assets: &[] }.render(body))
}
