//! The part of a step's panel that comes from its pod: what it uses, its containers and its Events.

use maud::{Markup, html};
use podreeve_engine::diagnosis::warm::{self, Item, PodKind};
use podreeve_engine::pod::{ContainerStatus, Pod};
use podreeve_engine::timeline::format_duration;
use podreeve_model::status::{Node, names};
use podreeve_model::text::bytes;

use super::parts::Shown;
use super::widgets::{cut, field};
use crate::server::pages::layout;
use crate::service::details::StepDetails;

const MAX_EVENTS: usize = 30;
const MAX_MESSAGE_LENGTH: usize = 600;

pub fn render(shown: &Shown, node: &Node, details: &StepDetails) -> Markup {
    let name = match &details.pod {
        Ok(Some(pod)) => Some(pod.metadata.name.clone()),
        // No pod has the name of an item that runs in a reused one.
        _ if Item::of(shown.workflow, node).is_some() => None,
        _ => Some(names::pod_name(shown.workflow.name(), node)),
    };
    html! {
        (usage(details))
        h3 { "Pod" }
        dl.fields {
            @if let Some(name) = name { (field("Name", html! { code { (name) } })) }
            (field("Node", &node.host_node_name))
            @match &details.pod {
                Ok(Some(pod)) => (of_pod(shown, node, pod)),
                Ok(None) if node.has_had_pod() => (field("State", "it has been deleted")),
                Ok(None) if warm::assigned_pod(shown.workflow, node).is_some() => {
                    (field("State", "the item waits for its turn in a reused pod"))
                },
                Ok(None) => (field("State", "it has not been created")),
                Err(error) => (field("State", html! { span.failure { (error) } })),
            }
        }
        @if !shown.server.is_local() { h3 { "Events" } (events(details)) }
    }
}

fn usage(StepDetails { record, usage, .. }: &StepDetails) -> Markup {
    let size = |count: u64| bytes(count.into());
    let fields = html! {
        @if let Some(now) = usage {
            @if let Some(error) = &now.error { (field("Not measured", error)) }
            @if let Some(memory) = now.memory_bytes {
                (field("Memory", html! { (size(memory)) @if let Some(limit) = now.memory_limit_bytes { " of " (size(limit)) } }))
                (field("CPU", now.cpu_cores.map_or("measuring…".into(), |cores| format!("{cores:.2} cores"))))
            }
        }
        @if let Some((record, used)) = record.as_ref().and_then(|record| Some((record, record.usage?))) {
            (field("Peak memory", html! {
                (size(used.peak_memory_bytes))
                @if let Some(request) = record.memory_request_bytes { ", with " (size(request)) " requested" }
            }))
            (field("CPU time", format_duration(used.cpu)))
        }
    };
    html! { @if !fields.0.is_empty() { h3 { "Memory and CPU" } dl.fields { (fields) } } }
}

fn of_pod(shown: &Shown, node: &Node, pod: &Pod) -> Markup {
    html! {
        (field("State", html! { (pod.status.phase) @if pod.is_deleted() { ", being deleted" } }))
        @if let Some(place) = PodKind::of(pod).description() { (field("Runs", place)) }
        (field("IP", &pod.status.pod_ip))
        (field("Containers", html! {
            @for container in pod.statuses() {
                div {
                    a href=(shown.address.with_log(&node.id, &container.name)) { (container.name) } " " (state(container))
                }
            }
        }))
    }
}

fn state(container: &ContainerStatus) -> String {
    match (container.terminated(), &container.state.waiting) {
        (Some(end), _) => format!("exited with {}, {}", end.exit_code, end.reason),
        (None, Some(waiting)) => format!("waiting, {}", waiting.reason),
        (None, None) if container.ready => "running, ready".into(),
        (None, None) => "running".into(),
    }
}

fn events(details: &StepDetails) -> Markup {
    html! {
        @match &details.events {
            Err(error) => p.failure { (error) },
            Ok(events) if events.is_empty() => p.muted { "There are none. A cluster keeps Events for about an hour." },
            Ok(events) => {
                @if events.len() > MAX_EVENTS {
                    p.muted { "The latest " (MAX_EVENTS) " of " (events.len()) ":" }
                }
                ul.members {
                    @for event in &events[events.len().saturating_sub(MAX_EVENTS)..] {
                        li {
                            b.failure[event.warning] { @if event.warning { "Warning: " } (event.reason) }
                            (layout::time(Some(event.last)))
                            small.muted { (cut(&event.message, MAX_MESSAGE_LENGTH)) }
                        }
                    }
                }
            }
        }
    }
}
