//! The workflow's name, where it stands, and what can be done with it.

use maud::{Markup, html};
use podreeve_model::status::Phase;

use super::actions::Action;
use super::address::Address;
use super::parts::Shown;
use crate::server::pages::layout::{self, href};
use crate::server::state::Server;
use crate::service::get::{RequestedState, requested_state};

pub fn render(shown: &Shown) -> Markup {
    let (workflow, status) = (shown.workflow, &shown.workflow.status);
    let start = status.started_at.or(workflow.metadata.creation_timestamp);
    let end = status.is_finished().then(|| status.finished_at.or(start)).flatten();
    html! {
        div.title {
            h1 { (workflow.name()) }
            p.standing {
                (layout::phase(status.phase.unwrap_or_default()))
                @if let Some(state) = requested_state(workflow) { span.tag { (label(state)) } }
                @if workflow.is_from_archive() { span.tag { "Archived" } }
                span.muted { "started " (layout::time(start)) }
                span.muted { @if end.is_some() { "took " } @else { "for " } (layout::duration(start, end)) }
                @if !status.progress.is_empty() { span.muted { (status.progress) " done" } }
            }
        }
        div.toolbar { @for action in offered(shown) { (action.button(shown, None)) } }
    }
}

pub fn deleted(server: &Server, Address { namespace, name, .. }: &Address) -> Markup {
    html! {
        div.title {
            h1 { (name) }
            p.warning role="alert" {
                "This workflow has been deleted, and no archive has it. Its steps are shown as they were last seen. "
                a href=(href(server, &["workflows", namespace], &[])) { "See the other workflows" } " or "
                a href=(href(server, &["submit", namespace], &[])) { "submit a new one" } "."
            }
        }
    }
}

fn label(state: RequestedState) -> &'static str {
    match state {
        RequestedState::Deleting => "Deleting",
        RequestedState::Terminating => "Terminating",
        RequestedState::Stopping => "Stopping",
        RequestedState::Suspended => "Suspended",
    }
}

fn offered(shown: &Shown) -> Vec<Action> {
    use Action::*;
    let workflow = shown.workflow;
    let is_suspended = workflow.spec.as_ref().is_ok_and(|spec| spec.suspend == Some(true));
    match (requested_state(workflow), workflow.status.phase.unwrap_or_default()) {
        _ if shown.server.is_local() => Vec::new(),
        (Some(RequestedState::Deleting), _) => vec![Resubmit],
        (Some(RequestedState::Terminating), _) => vec![Resubmit, Delete],
        (Some(RequestedState::Stopping), _) => vec![Resubmit, Terminate, Delete],
        (_, Phase::Failed | Phase::Error) => vec![Retry, Resubmit, Delete],
        (_, phase) if phase.is_finished() => vec![Resubmit, Delete],
        _ => vec![if is_suspended { Resume } else { Suspend }, Resubmit, Stop, Terminate, Delete],
    }
}
