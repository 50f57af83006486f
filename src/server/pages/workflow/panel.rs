//! What the status says of the selected step or, with none, of the workflow.

use maud::{Markup, html};
use podreeve_engine::folding::{Entry, EntryKind};
use podreeve_model::status::{Node, NodeType, Phase, names};
use podreeve_model::text::{bytes, duration};

use super::actions::Action;
use super::address::View;
use super::parts::Shown;
use super::values;
use super::widgets::{Elapsed, cut, field, member_count};
use crate::server::pages::layout::{self, href};
use crate::service::top;

const MAX_MEMBERS: usize = 20;
const MAX_MEMBER_MESSAGE_LENGTH: usize = 160;

pub fn render(shown: &Shown) -> Markup {
    match shown.selected {
        Some(entry) => of_step(shown, entry),
        None => of_workflow(shown),
    }
}

fn of_step(shown: &Shown, entry: &Entry) -> Markup {
    let (node, attempt, address) = (shown.node(entry), shown.selected_attempt(), shown.address);
    let restartable = shown.selected_pod().filter(|pod| !pod.phase.is_finished() && pod.has_had_pod());
    // One attempt is shown with the others of its step.
    let retry = node.and_then(|node| shown.folded.find(&shown.workflow.tree().retry_of(node)?.id));
    html! {
        header {
            h2 { (entry.label) }
            a.button #close-panel href=(address.with_node("")) aria-label="Close the step's panel" { "×" }
        }
        div.toolbar {
            @if entry.has_members() || shown.selected_pod().is_some() {
                a.button href=(address.with_log(&entry.key, "")) { "Logs" }
            }
            @if entry.has_members() {
                a.button href=(address.with_scope(View::Graph, &entry.key)) { "Open in the graph" }
            }
            @if let Some(pod) = restartable { (Action::Restart.button(shown, Some(pod))) }
        }
        dl.fields {
            (field("Phase", layout::phase(entry.phase)))
            @if let Some(node) = node { (facts(shown, node)) }
        }
        @if let Some(node) = node { (daemon(shown, node)) }
        @for holder in retry.into_iter().chain(entry.has_members().then_some(entry)) {
            (members(shown, holder))
        }
        @if let Some(node) = attempt { (restarts(shown, node)) (values::of_node(shown, node)) }
    }
}

fn facts(shown: &Shown, node: &Node) -> Markup {
    let template = match &node.template_ref {
        Some(reference) => format!("{}/{}", reference.name, reference.template),
        None => node.template_name.clone(),
    };
    html! {
        (field("Message", shown.message(&node.message)))
        (field("Template", template))
        @if node.started_at.is_some() && !node.phase.is_passed_over() {
            (field("Started", layout::time(node.started_at)))
            (field("Duration", Elapsed::of(Some(node))))
        }
        @if node.kind == NodeType::Pod && !matches!(&*node.progress, "0/1" | "1/1") {
            (field("Progress", &node.progress))
        }
        @if let Some(cache) = &node.memoization_status {
            (field("Cache", html! { @if cache.hit { "hit" } @else { "miss" } " in " (cache.cache_name) " for " code { (cache.key) } }))
        }
    }
}

/// A daemon's node keeps its last address, so this also shows after its end.
fn daemon(shown: &Shown, node: &Node) -> Markup {
    let is_daemon = || shown.workflow.template_of(node).is_some_and(|template| template.daemon == Some(true));
    let readiness = match node.phase {
        _ if node.daemoned => "ready",
        Phase::Pending | Phase::Running => "not ready",
        _ if node.pod_ip.is_empty() => "it has ended, and was never ready",
        _ => "it was ready, and has ended",
    };
    html! {
        @if !node.pod_ip.is_empty() || is_daemon() {
            h3 { "Daemon" }
            dl.fields {
                @if !node.pod_ip.is_empty() { (field("Address", html! { code { (node.pod_ip) } })) }
                @if let Some(address) = shown.workflow.state.addresses.get(&node.id) {
                    (field("Ports", Vec::from_iter(address.wanted.ports.iter().map(|port| port.number.to_string())).join(", ")))
                }
                (field("Readiness", readiness))
            }
        }
    }
}

fn members(shown: &Shown, holder: &Entry) -> Markup {
    let members = match holder.kind {
        EntryKind::Retry => shown.folded.members(holder).rev().collect(),
        _ => shown.folded.failures_first(holder),
    };
    html! {
        h3 {
            @if holder.counts.total() == 0 { "Hooks" } @else {
                (member_count(holder)) " " small.muted { (holder.counts) }
            }
        }
        ul.members {
            @for member in members.iter().take(MAX_MEMBERS) {
                @let node = shown.node(member);
                li {
                    a href=(shown.address.with_node(&member.key)) { (member.label) }
                    (layout::phase(member.phase)) (Elapsed::of(node))
                    @if let Some(node) = node.filter(|node| !node.message.is_empty()) {
                        small.muted { (cut(&shown.message(&node.message), MAX_MEMBER_MESSAGE_LENGTH)) }
                    }
                }
            }
        }
        @if members.len() > MAX_MEMBERS {
            a href=(shown.address.with_scope(View::Tree, &holder.key)) { "See all in the tree" }
        }
    }
}

fn restarts(shown: &Shown, node: &Node) -> Markup {
    html! {
        @if let Some(restarts) = shown.workflow.state.restarts.get(&node.id) {
            h3 { "Restarts" }
            ul.members {
                @for restart in restarts {
                    li {
                        span {
                            (layout::time(Some(restart.finished_at))) ", after " (duration(restart.started_at, restart.finished_at))
                        }
                    }
                }
            }
        }
    }
}

fn of_workflow(shown: &Shown) -> Markup {
    let (workflow, namespace) = (shown.workflow, shown.address.namespace.as_str());
    let origin = |term, label, path: &[&str]| match workflow
        .metadata
        .labels
        .get(label)
        .filter(|_| !shown.server.is_local())
    {
        Some(name) => {
            field(term, html! { a href=(href(shown.server, &[path, &[name]].concat(), &[])) { (name) } })
        }
        None => Markup::default(),
    };
    let usage = top::templates(workflow);
    html! {
        header { h2 { "Workflow" } }
        @if !shown.address.query.node.is_empty() {
            p.failure { "The step in this link is not in the workflow now." }
        }
        dl.fields {
            (field("Message", shown.message(&workflow.status.message)))
            (field("Created", layout::time(workflow.metadata.creation_timestamp)))
            (origin("Template", names::WORKFLOW_TEMPLATE, &["workflow-templates", namespace]))
            (origin("Cluster template", names::CLUSTER_WORKFLOW_TEMPLATE, &["cluster-workflow-templates"]))
            (origin("Schedule", names::CRON_WORKFLOW, &["cron-workflows", namespace]))
            (origin("Resubmitted from", names::RESUBMITTED_FROM, &["workflows", namespace]))
            (field("Service account", workflow.running_spec().map_or("", |spec| &spec.service_account_name)))
        }
        (values::of_workflow(shown))
        @if !usage.is_empty() {
            h3 { "Use by template" }
            table {
                thead { tr { th { "Template" } th { "Peak memory" } th { "Cores" } } }
                tbody {
                    @for template in usage.iter().take(MAX_MEMBERS) {
                        tr {
                            td { (template.name) } td { (bytes(template.peak_memory_bytes.into())) } td {
                                (template.cpu_cores)
                            }
                        }
                    }
                }
            }
            @if usage.len() > MAX_MEMBERS {
                p.muted { code { "podreeve top" } " has the other " (usage.len() - MAX_MEMBERS) "." }
            }
        }
        details #labels {
            summary { "Labels" }
            @for (key, value) in &workflow.metadata.labels { div.mono { (key) "=" (value) } }
        }
    }
}
