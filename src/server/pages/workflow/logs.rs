//! The view of one step's log, or of all, and the stream that fills it.

use std::collections::HashMap;
use std::convert::Infallible;

use axum::Extension;
use axum::extract::State;
use axum::response::sse::{KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};
use maud::{Markup, html};
use podreeve_engine::diagnosis::outline::Outline;
use podreeve_model::status::{has_pod, names};
use regex::{Regex, RegexBuilder};

use super::address::{Address, Query};
use super::ansi::Colours;
use super::parts::Shown;
use super::widgets::cut;
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::log_stream::{self, LogEvent};
use crate::server::pages::live;
use crate::server::state::Server;
use crate::service::details;
use crate::service::logs::{LogOptions, LogOrigin};
use crate::service::snapshots::Snapshots;

/// Unless the whole log is asked for, or searched, each log begins so many lines before its end.
const TAIL: usize = 1000;
/// Each running step's log is a request to its kubelet, so no more steps than this are shown together.
const MAX_STEPS: usize = 300;
const MAX_LINE_LENGTH: usize = 20_000;
const MAX_LINES_IN_EVENT: usize = 200;

pub fn view(shown: &Shown) -> Markup {
    let query = &shown.address.query;
    let outline = Outline::new(shown.workflow, &[]);
    let mut steps = if details::is_large(shown.workflow) { Vec::new() } else { outline.in_order() };
    steps.retain(|node| has_pod(node));
    let other = shown.selected.filter(|entry| steps.iter().all(|step| step.id != entry.key));
    html! {
        section #view {
            form.view-bar #log-form method="get" role="search" {
                @if !query.uid.is_empty() { input type="hidden" name="uid" value=(query.uid); }
                input type="hidden" name="view" value="logs";
                select name="node" aria-label="Step" {
                    option value="" { "All steps" }
                    @if let Some(entry) = other { option value=(entry.key) selected { (entry.label) } }
                    @for step in steps {
                        option value=(step.id) selected[step.id == query.node] { (outline.label(step)) }
                    }
                }
                @if !query.container.is_empty() {
                    label {
                        input type="checkbox" name="container" value=(query.container) checked; " container " (query.container)
                    }
                }
                input type="search" name="search" value=(query.search) placeholder="Search" aria-label="Search the logs";
                button.button { "Show" }
            }
            @match refusal(shown) {
                Some(refusal) => p.muted { (refusal) },
                None => {
                    div.log.card #log role="log" aria-live="off" aria-label="Log" tabindex="0" data-log=(shown.stream_url("logs")) {

                    }
                    p.muted {
                        span #log-state role="status" {} " "
                        @if tail(query).is_some() {
                            "Each log begins at most " (TAIL) " lines before its end. "
                            a href=(Query { whole: true, ..query.clone() }.link()) { "Read from the start" } "."
                        }
                    }
                }
            }
        }
    }
}

fn refusal(shown: &Shown) -> Option<String> {
    let size = shown.folded.size_of(shown.selected.or(shown.folded.root())?);
    (size > MAX_STEPS).then(|| {
        format!(
            "This has {size} steps, and the page shows the logs of at most {MAX_STEPS} together. \
             Select a step in the graph or the tree, or use `podreeve logs`."
        )
    })
}

fn tail(query: &Query) -> Option<usize> {
    (!query.whole && query.search.is_empty()).then_some(TAIL)
}

/// Each message is some lines as HTML. The event `end` tells the browser not to connect again.
pub async fn stream(
    State(server): State<Server>,
    Extension(snapshots): Extension<Snapshots>,
    caller: Caller,
    address: Address,
) -> Result<Response, ApiError> {
    let (permit, source, query) = (server.open_stream()?, caller.source(&address.namespace)?, &address.query);
    let snapshot = snapshots.get(&source, &address.name, &query.shown, None).await?;
    let shown = Shown::new(&server, &address, &snapshot);
    if let Some(refusal) = refusal(&shown) {
        return Err(ApiError::new(Code::ResourceExhausted, refusal));
    }
    let search = RegexBuilder::new(&regex::escape(&query.search)).case_insensitive(true).build();
    let search = search.map_err(|_| ApiError::new(Code::InvalidArgument, "the search text is too long"))?;
    let search = Some(search).filter(|_| !query.search.is_empty());
    let options = LogOptions {
        step: shown.selected.map(|entry| entry.key.clone()),
        container: Some(query.container.clone()).filter(|name| !name.is_empty()),
        follow: !snapshot.workflow.status.is_finished(),
        tail: tail(query),
        ..LogOptions::default()
    };
    let mut lines = Lines { search, ..Lines::default() };
    let events = match snapshot.workflow.is_from_archive() {
        true => log_stream::open_archived(source, snapshot.workflow.clone(), options).boxed(),
        false => log_stream::open(source, address.name.clone(), options).boxed(),
    };
    let events = events.ready_chunks(MAX_LINES_IN_EVENT).filter_map(move |events| {
        let _held = &permit;
        let markup = html! { @for event in events { (lines.render(event)) } };
        std::future::ready((!markup.0.is_empty()).then(|| live::event("message", &markup.0)))
    });
    let events = events.chain(stream::iter([live::event("end", "the log has ended")]));
    let response = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], response).into_response())
}

#[derive(Default)]
struct Lines {
    /// Only the lines that match are shown. It sees a line's text, and not its escapes.
    search: Option<Regex>,
    /// Of the pod that wrote the last line.
    colours: (String, Colours),
    origins: HashMap<String, LogOrigin>,
    last_origin: Option<LogOrigin>,
}

impl Lines {
    fn render(&mut self, event: LogEvent) -> Markup {
        match event {
            LogEvent::Origin { pod, origin } => {
                self.origins.insert(pod, origin);
                Markup::default()
            }
            LogEvent::Line { pod, label, text, .. } => self.line(pod, label, &text),
            LogEvent::Warning(warning) => html! { div.note.failure { (warning) } },
            LogEvent::Failed(error) => html! { div.note.failure { (error.message) } },
        }
    }

    fn line(&mut self, pod: String, label: Option<String>, text: &str) -> Markup {
        if let Some(search) = &self.search
            && !search.is_match(&anstream::adapter::strip_str(text).to_string())
        {
            return Markup::default();
        }
        let origin = self.origins.get(&pod).copied().filter(|it| self.last_origin.replace(*it) != Some(*it));
        if self.colours.0 != pod {
            self.colours = (pod, Colours::default());
        }
        html! {
            @if let Some(origin) = origin { div.note { (explain(origin)) } }
            div.line {
                // The five colours from green to cyan do not suggest a failure.
                @if let Some(label) = label {
                    span class={ "fg" (2 + names::hash(&label) % 5) } { (label) ": " }
                }
                (self.colours.1.line(&cut(text, MAX_LINE_LENGTH), self.search.as_ref()))
            }
        }
    }
}

fn explain(origin: LogOrigin) -> &'static str {
    match origin {
        LogOrigin::Pod => "From the pod:",
        LogOrigin::ArchivedLog => "From the archived log, since the pod has gone:",
        LogOrigin::KeptLines => "The last lines that the archive has kept, since the pod has gone:",
    }
}
