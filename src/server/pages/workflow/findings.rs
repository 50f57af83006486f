//! What `podreeve why` says, at the top of the page.

use maud::{Markup, html};
use podreeve_engine::diagnosis::{Deadline, Finding, Topic, processes};
use podreeve_model::status::Phase;
use podreeve_model::text::brief_list;

use super::ansi::Colours;
use super::parts::Shown;
use super::widgets::{cut, field, phase_class};
use crate::server::pages::layout;
use crate::service::details::Findings;
use crate::service::why::Evidence;

const MAX_LINE_LENGTH: usize = 600;

pub fn render(shown: &Shown, Findings { findings, pods_forbidden }: &Findings) -> Markup {
    html! {
        @for (at, (finding, evidence)) in findings.iter().enumerate() { (one(finding, evidence, at)) }
        @if findings.is_empty() && !shown.workflow.status.is_finished() {
            p.muted { "No step is waiting. The controller's next move is due." }
        }
        @if let Some(error) = pods_forbidden {
            p.failure { "These findings come from the workflow's status alone, without its pods: " (error) }
        }
    }
}

pub fn placeholder(shown: &Shown) -> Markup {
    let status = &shown.workflow.status;
    html! {
        @if status.phase != Some(Phase::Succeeded) {
            p.muted { (cut(&status.message, MAX_LINE_LENGTH)) " Looking at its pods…" }
        }
    }
}

/// The first finding is open if it tells of trouble. The others take one line each until they are opened.
fn one(finding: &Finding, evidence: &[Evidence], position: usize) -> Markup {
    let like = match finding.topic {
        Topic::NoController | Topic::Failure(_) | Topic::NodeLost | Topic::Lingering(_) => Phase::Failed,
        Topic::Wait(_) | Topic::Archive | Topic::Other => Phase::Pending,
        Topic::Running | Topic::Serving => Phase::Running,
        Topic::Later => Phase::Skipped,
    };
    let is_open = position == 0 && finding.is_trouble();
    let id = format!("finding-{position}-{}", finding.topic.label());
    let lines = |lines: &[String]| html! { @for line in lines { div { (cut(line, MAX_LINE_LENGTH)) } } };
    html! {
        details.finding id=(id) open[is_open] {
            summary {
                b class=(phase_class(like)) { (finding.topic.label()) }
                b { (brief_list(&finding.subjects)) }
                span { (cut(&finding.what, MAX_LINE_LENGTH)) }
            }
            dl.fields {
                (field("Details", lines(&finding.details)))
                @if finding.since.is_some() {
                    @let term = if matches!(finding.topic, Topic::Failure(_)) { "At" } else { "Since" };
                    (field(term, layout::time(finding.since)))
                }
                (field("Until", &finding.until))
                @match &finding.deadline {
                    Deadline::At(time, outcome) => (field("Limit", html! { (layout::time(Some(*time))) ", when " (outcome) })),
                    _ if finding.lacks_deadline() => (field("Limit", "no deadline is set")),
                    _ => {}
                }
                (field("Reserves", &finding.reserves))
                @for evidence in evidence { (shown_evidence(evidence)) }
                (field("To do", lines(&finding.advice)))
            }
        }
    }
}

fn shown_evidence(evidence: &Evidence) -> Markup {
    let not_shown =
        |error: &dyn std::fmt::Display| html! { span.muted { "not shown: " (error.to_string()) } };
    match evidence {
        Evidence::Log { container, text } => field(
            &format!("Log of {container}"),
            match text {
                Ok(text) if text.trim().is_empty() => html! { span.muted { "it wrote nothing" } },
                Ok(text) => {
                    let mut colours = Colours::default();
                    html! {
                        pre {
                            @for line in text.lines() { (colours.line(&cut(line, MAX_LINE_LENGTH), None)) "\n" }
                        }
                    }
                }
                Err(error) => not_shown(error),
            },
        ),
        Evidence::Processes { container, inspection } => field(
            &format!("Processes in {container}"),
            match inspection {
                Ok(inspection) => html! {
                    pre { @for line in processes::tree(inspection) { (cut(&line, MAX_LINE_LENGTH)) "\n" } }
                },
                Err(error) => not_shown(error),
            },
        ),
    }
}
