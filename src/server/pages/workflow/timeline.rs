//! What `podreeve timeline` shows: a bar for each attempt, divided into its stages.

use jiff::Timestamp;
use maud::{Markup, html};
use podreeve_engine::timeline::{Attempt, Span, Stage, Timeline, format_duration};

use super::parts::Shown;
use super::widgets::pager;
use crate::server::pages::layout;
use crate::service::details::TimelinePage;

pub fn render(shown: &Shown, page: &TimelinePage) -> Markup {
    let timeline = &page.timeline;
    let attempts: Vec<_> = page.shown.iter().filter_map(|at| timeline.attempts.get(*at)).collect();
    if attempts.is_empty() {
        return html! { p.muted { "No step has started." } };
    }
    let is_used =
        |stage: &Stage| attempts.iter().any(|it| it.time_in(*stage).is_some_and(|it| it.is_positive()));
    let shares = timeline.critical_shares().into_iter();
    let shares = shares.map(|(stage, time)| {
        format!("{} {}", format_duration(time), stage.map_or("between steps", Stage::label))
    });
    html! {
        p.legend {
            @for stage in Stage::ALL.into_iter().filter(is_used) {
                span {
                    svg width="16" height="14" aria-hidden="true" { (stretch(stage, 0.0, 100.0, "")) } " " (stage.label())
                }
            }
        }
        div.sheet #timeline {
            table.steps {
                thead { tr {
                    th { "Step" } th.brief { "Phase" }
                    th.axis { span { "0" } span { (format_duration(timeline.duration())) } }
                    th { "Duration" }
                } }
                tbody { @for attempt in attempts { (line(shown, timeline, attempt)) } }
            }
        }
        p.muted { "* is on the critical path: " (shares.collect::<Vec<_>>().join(", ")) "." }
        @for sentence in timeline.fallbacks() { p.muted { (sentence) "." } }
        (pager(shown, page.pages, "Failures come first, then what runs, then the critical path."))
    }
}

fn line(shown: &Shown, timeline: &Timeline, attempt: &Attempt) -> Markup {
    let whole = timeline.duration().as_secs_f64().max(f64::MIN_POSITIVE);
    let percent = |time: Timestamp| time.duration_since(timeline.start).as_secs_f64() / whole * 100.0;
    let spans =
        || attempt.spans.iter().filter(|span| span.duration().is_positive() || attempt.duration().is_zero());
    let words = |span: &Span| format!("{} {}", span.stage.label(), format_duration(span.duration()));
    html! {
        tr.selected[shown.selected.is_some_and(|it| it.key == attempt.node)] {
            td {
                a href=(shown.address.with_node(&attempt.node)) { (attempt.label) } @if attempt.critical {
                    " *"
                }
                @if let Some(label) = attempt.pod.label() {
                    " " small.muted title=[attempt.pod.description()] { (label) }
                }
            }
            td.brief { (layout::phase(attempt.phase)) }
            td.bar {
                svg width="100%" height="14" role="img" aria-label=(spans().map(words).collect::<Vec<_>>().join(", ")) {
                    @for span in spans() {
                        (stretch(span.stage, percent(span.from), percent(span.to), &words(span)))
                    }
                }
            }
            td { (format_duration(attempt.duration())) }
        }
    }
}

/// Each stage has a height and a place of its own, so that the bars need no colour.
fn stretch(stage: Stage, from: f64, to: f64, title: &str) -> Markup {
    const LEAST_PERCENT: f64 = 0.3;
    let (y, height) = match stage {
        Stage::Queued => (6, 2),
        Stage::Scheduling => (11, 3),
        Stage::Pulling => (0, 5),
        Stage::Starting => (7, 7),
        Stage::Running => (0, 14),
        Stage::Stopping => (0, 9),
        Stage::Suspended => (5, 4),
        Stage::Unknown => (3, 8),
    };
    let (x, width) = (from.min(100.0 - LEAST_PERCENT), (to - from).max(LEAST_PERCENT));
    html! {
        rect class={ "stage-" (stage.label()) } x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) y=(y) height=(height) {
            title { (title) }
        }
    }
}
