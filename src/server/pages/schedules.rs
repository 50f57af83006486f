//! The pages of CronWorkflows, and their actions: suspend, resume and run now.

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::{get, post};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use podreeve_model::manifest::Kind;
use serde::Deserialize;

use super::error::PageError;
use super::layout::{Page, Section, href, place, placeholder, time};
use super::{changes, definition, submit, templates};
use crate::kubernetes::kinds::CRON_WORKFLOWS;
use crate::kubernetes::watcher::{self, Selection};
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::archive::TemplateKind;
use crate::service::cron::{self, NextRuns};
use crate::service::definitions::{self, Definition};
use crate::service::submit::{SubmitOptions, from_cluster};
use crate::service::{Cluster, Selector};

const KIND: Kind = Kind::CronWorkflow;
const NEXT_RUNS_SHOWN: usize = 5;

/// One schedule or, with no name, all of the namespace.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Followed {
    namespace: String,
    name: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Suspend,
    Resume,
    Run,
}

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/cron-workflows", get(list))
        .route("/cron-workflows/{namespace}", get(list))
        .route("/cron-workflows/{namespace}/{name}", get(one))
        .route("/cron-workflows/{namespace}/{name}/{action}", post(act))
        .route("/live/cron-workflows", get(updates))
}

async fn list(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    namespace: Option<Path<String>>,
) -> Result<Markup, PageError> {
    let cluster = caller?.cluster(&namespace.map(|Path(it)| it).unwrap_or_default())?;
    let table = table(&server, &cluster).await?;
    let body = html! { div.heading { h1 { "Schedules" } } (definition::search_box()) (table) };
    let namespace = cluster.namespace();
    Ok(Page { server: &server, title: "Schedules", namespace, section: Section::Schedules, assets: &[] }
        .render(body))
}

async fn one(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Markup, PageError> {
    let caller = caller?;
    let cluster = caller.cluster(&namespace)?;
    let cron = definitions::get(&cluster, KIND, &name).await?;
    let sections = definition::sections(&server, &caller, &cluster, TemplateKind::CronWorkflow, &cron).await;
    let page = Page {
        server: &server,
        title: &name,
        namespace: &namespace,
        section: Section::Schedules,
        assets: &[],
    };
    Ok(page.render(html! { (summary(&server, &cron)) (sections) }))
}

async fn updates(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Query(Followed { namespace, name }): Query<Followed>,
) -> Result<Response, PageError> {
    let cluster = caller?.cluster(&namespace)?;
    let selection = if name.is_empty() { Selection::default() } else { watcher::named(&name) };
    let (changes, shared) =
        (changes::watch(&cluster, CRON_WORKFLOWS, selection), (server.clone(), cluster, name));
    let render = move || {
        let (server, cluster, name) = shared.clone();
        async move {
            match name.as_str() {
                "" => table(&server, &cluster).await,
                name => Ok(summary(&server, &definitions::get(&cluster, KIND, name).await?)),
            }
        }
    };
    changes::follow(&server, changes, render).await
}

async fn act(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path((namespace, name, action)): Path<(String, String, Action)>,
) -> Result<Markup, PageError> {
    let caller = caller?;
    let cluster = caller.cluster(&namespace)?;
    if action == Action::Run {
        let workflow = from_cluster(&cluster, KIND, &name).await?;
        let started = submit::start(&caller, &cluster, workflow, SubmitOptions::default()).await?;
        let link = href(&server, &["workflows", &namespace, &started], &[]);
        return Ok(html! { "Started " a href=(link) { (started) } "." });
    }
    cron::set_suspended(&cluster, &definitions::get(&cluster, KIND, &name).await?, action == Action::Suspend)
        .await?;
    Ok(html! {
        (name)
        @if action == Action::Suspend { " was suspended. Runs that have started go on." } @else { " was resumed." }
    })
}

async fn table(server: &Server, cluster: &Cluster) -> Result<Markup, ApiError> {
    let (all, namespace) =
        (definitions::list(cluster, KIND, &Selector::default()).await?, cluster.namespace());
    Ok(html! {
        div #results .sheet data-live=(href(server, &["live", "cron-workflows"], &[("namespace", namespace)])) {
            @if all.is_empty() {
                (placeholder(&format!("No schedules in {}", place(namespace)), html! {
                    p { "A CronWorkflow starts a workflow at set times. This command creates one:" }
                    pre { "podreeve cron create schedule.yaml" @if !namespace.is_empty() { " -n " (namespace) } }
                }))
            } @else {
                table.rows {
                    thead {
                        tr {
                            th { "State" }
                            th { "Name" }
                            @if namespace.is_empty() { th { "Namespace" } }
                            th { "Schedule" }
                            th { "Remarks" }
                            th.number { "Last run" }
                            th.number { "Next run" }
                        }
                    }
                    tbody { @for cron in &all { (row(server, cron, namespace.is_empty())) } }
                }
            }
        }
    })
}

fn row(server: &Server, cron: &Definition, with_namespace: bool) -> Markup {
    let (metadata, next) = (&cron.metadata, cron::next_runs(cron, Timestamp::now(), 1));
    let warning = warnings(cron, &next).into_iter().next();
    html! {
        tr id=(metadata.uid) data-row {
            td.fit { (state(&next)) }
            td.name { a href=(url(server, cron, "")) { (metadata.name) } }
            @if with_namespace { td.fit.muted { (metadata.namespace) } }
            td.fit { (timetable(cron)) }
            td.remark.muted[warning.is_none()] { (warning.as_deref().unwrap_or(definition::description(cron))) }
            td.number.muted data-label="Last run" { (time(cron::status(cron).last_scheduled_time)) }
            td.number data-label="Next run" { @if let NextRuns::At(times) = &next { (time(times.first().copied())) } }
        }
    }
}

fn summary(server: &Server, cron: &Definition) -> Markup {
    let (metadata, spec, status) = (&cron.metadata, &cron.object["spec"], cron::status(cron));
    let next = cron::next_runs(cron, Timestamp::now(), NEXT_RUNS_SHOWN);
    let stream = [("namespace", &*metadata.namespace), ("name", &metadata.name)];
    let (toggle, words) = if spec["suspend"] == true { ("resume", "Resume") } else { ("suspend", "Suspend") };
    let reference = &spec["workflowSpec"]["workflowTemplateRef"];
    let question =
        format!("Run {} now? It starts at once, whatever its concurrencyPolicy says.", metadata.name);
    html! {
        div #schedule data-live=(href(server, &["live", "cron-workflows"], &stream)) {
            div.heading {
                h1 { (metadata.name) " " span.tag { (KIND.name()) } }
                form.toolbar method="post" data-action {
                    button.button formaction=(url(server, cron, toggle)) { (words) }
                    button.button.primary formaction=(url(server, cron, "run")) data-confirm=(question) { "Run now" }
                }
            }
            @for warning in warnings(cron, &next) { p.notice.warn { (warning) } }
            div.columns {
                section.card {
                    h2 { "Schedule" }
                    @if !definition::description(cron).is_empty() { p { (definition::description(cron)) } }
                    dl.fields {
                        dt { "State" } dd { (state(&next)) }
                        dt { "Schedule" } dd { (timetable(cron)) }
                        @for (words, field) in [("Only when", "when"), ("Concurrency", "concurrencyPolicy")] {
                            @if let Some(value) = spec[field].as_str() { dt { (words) } dd { (value) } }
                        }
                        @if let Some(name) = reference["name"].as_str() {
                            @let kind = Kind::of_template(reference["clusterScope"] == true);
                            dt { "Template" }
                            dd { a href=(templates::url(server, kind, &metadata.namespace, name)) { (name) } }
                        }
                        @if status.last_scheduled_time.is_some() {
                            dt { "Last run" } dd { (time(status.last_scheduled_time)) }
                        }
                        dt { "Scheduled runs" }
                        dd {
                            (status.succeeded) " succeeded, " (status.failed) " failed, " (status.active.len()) " active"
                        }
                    }
                }
                section #next-runs .card { h2 { "Next runs" } (next_times(cron, &next)) }
                (definition::parameters_card(&spec["workflowSpec"]))
            }
        }
    }
}

/// In the schedule's own time zone, so that they can be compared with its expression.
fn next_times(cron: &Definition, next: &NextRuns) -> Markup {
    let zone = cron.object["spec"]["timezone"].as_str().and_then(|name| TimeZone::get(name).ok());
    let zone = zone.unwrap_or(TimeZone::UTC);
    let none = |why: &str| html! { p.muted { "None, because " (why) "." } };
    match next {
        NextRuns::At(times) if times.is_empty() => none("the schedule names no later time"),
        NextRuns::At(times) => html! {
            dl.fields {
                @for at in times {
                    dt { (time(Some(*at))) }
                    dd { (at.to_zoned_datetime(zone.clone()).strftime("%a %-d %b %Y, %H:%M %Z").to_string()) }
                }
            }
        },
        NextRuns::Suspended => none("it is suspended. Resume it to start runs again"),
        NextRuns::Stopped => none("its stopStrategy holds"),
        NextRuns::Invalid(_) => none("its spec is not valid"),
    }
}

fn url(server: &Server, cron: &Definition, action: &str) -> String {
    href(server, &[Section::Schedules.path(), &cron.metadata.namespace, &cron.metadata.name, action], &[])
}

fn state(next: &NextRuns) -> Markup {
    let (shape, word) = match next {
        NextRuns::At(_) => ("running", "Active"),
        NextRuns::Suspended => ("suspended", "Suspended"),
        NextRuns::Stopped => ("skipped", "Stopped"),
        NextRuns::Invalid(_) => ("error", "Invalid"),
    };
    html! { span class={ "phase phase-" (shape) } { (word) } }
}

fn timetable(cron: &Definition) -> Markup {
    html! {
        code { (cron::schedules(cron).join("; ")) }
        @if let Some(zone) = cron.object["spec"]["timezone"].as_str() { " " span.muted { (zone) } }
    }
}

/// The controller's conditions tell of a faulty spec too, but only once it has seen that.
fn warnings(cron: &Definition, next: &NextRuns) -> Vec<String> {
    let conditions = cron::status(cron).conditions;
    match next {
        NextRuns::Invalid(reason) if conditions.is_empty() => vec![reason.clone()],
        _ => conditions.into_iter().map(|it| format!("{}: {}", it.kind, it.message)).collect(),
    }
}
