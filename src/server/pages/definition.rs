//! The parts that the pages of templates and schedules share: parameters, runs, their history, and the manifest.

use maud::{Markup, html};
use podreeve_model::json::items;
use podreeve_model::manifest::Parameter;
use serde::Deserialize;
use serde_json::Value;

use super::error::sentence;
use super::list;
use crate::server::caller::Caller;
use crate::server::state::Server;
use crate::service::archive::{DEFAULT_RUNS, TemplateKind, failures, figures};
use crate::service::definitions::Definition;
use crate::service::{Cluster, Error};

/// The annotation that Argo's UI shows.
const DESCRIPTION: &str = "workflows.argoproj.io/description";
/// kubectl keeps a second copy of the manifest here.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const FIGURES: [&str; 6] = ["Attempts", "Succeeded", "Median", "95th percentile", "Peak memory", "Requested"];

pub fn description(definition: &Definition) -> &str {
    definition.metadata.annotations.get(DESCRIPTION).map_or("", |text| text.trim())
}

/// Those of an `arguments` or an `inputs`. A spec is read as JSON, so that a faulty one is still shown.
pub fn parameters(holder: &Value) -> Vec<Parameter> {
    items(&holder["parameters"]).flat_map(Parameter::deserialize).collect()
}

/// The value that a parameter has unless the user gives another.
pub fn preset(parameter: &Parameter) -> Option<&str> {
    parameter.value.as_deref().or(parameter.default.as_deref())
}

/// A card with the parameters of a workflow's spec, if it has any.
pub fn parameters_card(spec: &Value) -> Markup {
    let all = parameters(&spec["arguments"]);
    html! {
        @if !all.is_empty() {
            section.card {
                h2 { "Parameters" }
                dl.fields {
                    @for parameter in &all {
                        dt { (parameter.name) }
                        dd {
                            @match preset(parameter) {
                                Some("") => span.muted { "Empty" },
                                Some(value) => code.lines { (value) },
                                None if parameter.value_from.is_some() =>
                                    span.muted { "Read when the workflow starts" },
                                None => span.muted { "No default" },
                            }
                            @if let Some(words) = parameter.description.as_deref() { div.muted { (words) } }
                        }
                    }
                }
            }
        }
    }
}

/// All that is below the cards on a template's or a schedule's page. Runs are looked for in the cluster's namespace.
pub async fn sections(
    server: &Server,
    caller: &Caller,
    cluster: &Cluster,
    kind: TemplateKind,
    definition: &Definition,
) -> Markup {
    let name = &definition.metadata.name;
    let runs = list::latest_runs(server, caller, cluster.namespace(), format!("{}={name}", kind.label()));
    let (runs, history) = tokio::join!(runs, history(cluster, kind, name));
    html! {
        (runs)
        section #history .part { h2 { "History" } (history) }
        details.part { summary { "Manifest" } pre tabindex="0" { (manifest(definition.object.clone())) } }
    }
}

async fn history(cluster: &Cluster, kind: TemplateKind, name: &str) -> Markup {
    let Some(archive) = cluster.archive() else {
        return html! {
            p.muted { "Each step's success rate, times and memory show here if the server has an archive." }
        };
    };
    let history = match archive.history(&[kind], name, DEFAULT_RUNS).await {
        Ok(history) => history,
        Err(Error::NotFound { .. }) => return html! { p.muted { "None of its runs has been archived yet." } },
        Err(error) => return html! { p.notice.warn { (sentence(&error.to_string())) } },
    };
    html! {
        p.muted { (history.succeeded) " of its last " (history.runs) " archived runs succeeded." }
        div.sheet {
            table.rows {
                thead {
                    tr { th { "Step" } th { "Failures" } @for heading in FIGURES { th.number { (heading) } } }
                }
                tbody {
                    @for step in &history.steps {
                        tr {
                            td.name { (step.name) }
                            td.remark { (failures(step).unwrap_or_default()) }
                            @for (heading, figure) in FIGURES.iter().zip(figures(step)) {
                                td.number data-label=(heading) { (figure.unwrap_or_default()) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn manifest(mut object: Value) -> String {
    for (holder, key) in
        [("/metadata", "managedFields"), ("/metadata/annotations", LAST_APPLIED), ("", "status")]
    {
        if let Some(holder) = object.pointer_mut(holder).and_then(Value::as_object_mut) {
            holder.remove(key);
        }
    }
    serde_saphyr::to_string(&object).unwrap_or_else(|_| format!("{object:#}"))
}

/// The script hides the page's rows that do not have the typed text.
pub fn search_box() -> Markup {
    html! {
        div.toolbar.filters role="search" {
            input #find type="search" placeholder="Search" aria-label="Search" autocomplete="off" autocapitalize="off";
        }
    }
}
