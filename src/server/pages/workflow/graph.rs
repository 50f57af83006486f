//! One scope's steps as an SVG graph, in which each box is a link.

use std::fmt::Write;

use maud::{Markup, html};
use podreeve_engine::folding::{BOX_HEIGHT, BOX_WIDTH, Counts, Entry, EntryKind, Layout, Point, Vertex};
use podreeve_model::status::{NodeType, Phase};

use super::address::View;
use super::parts::Shown;
use super::widgets::{Elapsed, breadcrumbs, cut, member_count, phase_class};

/// What fits on each line of a box.
const MAX_LABEL_LENGTH: usize = 21;
const MAX_CAPTION_LENGTH: usize = 29;

pub fn render(shown: &Shown, scope: &Entry) -> Markup {
    let graph = shown.folded.graph(scope, shown.selected);
    let Layout { width, height, boxes, lines } = graph.layout();
    let mut edges = String::new();
    for ((x, y), (to_x, to_y)) in lines {
        let (across, down) = (to_x - x, to_y - y);
        let _ = write!(edges, "M{x} {y}c0 {half} {across} {half} {across} {down}", half = down / 2);
    }
    html! {
        (breadcrumbs(shown, scope))
        div.graph-frame {
            div.zoom role="group" aria-label="Zoom" {
                button.button #zoom-out type="button" data-zoom="out" aria-label="Zoom out" { "−" }
                button.button #zoom-in type="button" data-zoom="in" aria-label="Zoom in" { "+" }
                button.button #zoom-fit type="button" data-zoom="fit" { "Fit" }
            }
            div.graph.card #graph {
                svg width=(width) height=(height) viewBox=(format!("0 0 {width} {height}")) role="group" aria-label="Steps" {
                    path.edges d=(edges) {}
                    @for (vertex, corner) in graph.vertices.iter().zip(boxes) {
                        @match vertex {
                            Vertex::Folded(entry) => (of_entry(shown, entry, true).draw(corner)),
                            Vertex::Unfolded(entry) => (of_entry(shown, entry, false).draw(corner)),
                            Vertex::Several(counts) => (of_several(shown, scope, *counts).draw(corner)),
                        }
                    }
                }
            }
        }
    }
}

struct StepBox {
    /// Lets the box keep the focus when the graph is replaced.
    id: Option<String>,
    link: String,
    label: String,
    phase: Phase,
    caption: String,
    elapsed: Option<Elapsed>,
    /// Of what is folded into it.
    counts: Option<Counts>,
    is_scope: bool,
    is_selected: bool,
}

fn of_entry(shown: &Shown, entry: &Entry, is_folded: bool) -> StepBox {
    let node = shown.node(entry);
    let is_several = is_folded && entry.counts.total() > u32::from(entry.kind == EntryKind::Retry);
    let (caption, elapsed) = match entry.kind {
        EntryKind::Retry if is_several => (format!("{}, {}", entry.phase, member_count(entry)), None),
        _ if is_several => (entry.counts.to_string(), None),
        _ if node.is_some_and(|node| node.daemoned) => ("Daemon, ready".into(), Some(Elapsed::of(node))),
        _ if node.is_some_and(|node| node.kind == NodeType::Suspend && node.phase == Phase::Running) => {
            ("Suspended".into(), Some(Elapsed::of(node)))
        }
        _ => (entry.phase.to_string(), Some(Elapsed::of(node))),
    };
    let mut around_selected = shown.selected.into_iter().flat_map(|it| shown.folded.ancestors(it));
    StepBox {
        id: Some(format!("box-{}", entry.key)),
        link: shown.address.with_node(&entry.key),
        label: entry.label.clone(),
        phase: entry.phase,
        caption,
        elapsed,
        counts: is_several.then_some(entry.counts),
        is_scope: !is_folded && entry.kind != EntryKind::Step,
        is_selected: match is_folded {
            true => around_selected.any(|it| it.key == entry.key),
            false => shown.selected.is_some_and(|it| it.key == entry.key),
        },
    }
}

fn of_several(shown: &Shown, scope: &Entry, counts: Counts) -> StepBox {
    StepBox {
        id: None,
        link: shown.address.with_scope(View::Tree, &scope.key),
        label: format!("{} more", counts.total()),
        phase: counts.phase(),
        caption: counts.to_string(),
        elapsed: None,
        counts: Some(counts),
        is_scope: false,
        is_selected: false,
    }
}

impl StepBox {
    fn draw(&self, (x, y): Point) -> Markup {
        html! {
            a.box.scope[self.is_scope].(phase_class(self.phase)) id=[&self.id] href=(self.link)
                aria-current=[self.is_selected.then_some("true")] transform={ "translate(" (x) " " (y) ")" } {
                title { (self.label) ": " (self.caption) }
                @if self.counts.is_some() {
                    rect.frame x="4" y="4" width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="6" {}
                }
                rect.frame width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="6" {}
                path.sign d=(sign(self.phase)) {}
                text.label x="28" y="19" { (cut(&self.label, MAX_LABEL_LENGTH)) }
                text.caption x="10" y="35" { (cut(&self.caption, MAX_CAPTION_LENGTH)) }
                @if let Some(elapsed) = self.elapsed {
                    text.caption x=(BOX_WIDTH - 10) y="35" text-anchor="end"
                        data-since=[elapsed.start.filter(|_| elapsed.end.is_none())] {
                        @if elapsed.end.is_some() { (elapsed) }
                    }
                }
                @if let Some(counts) = self.counts { (shares(counts)) }
            }
        }
    }
}

/// A bar with a stretch for each phase. Each has a least length, so that one failure among thousands shows.
fn shares(counts: Counts) -> Markup {
    const LEAST: u32 = 4;
    let spare = BOX_WIDTH as u32 - 20 - LEAST * counts.by_phase().count() as u32;
    let stretches = counts.by_phase().scan(10, |end, (phase, count)| {
        let length = LEAST + spare * count / counts.total();
        *end += length;
        Some((phase, *end - length, length))
    });
    html! {
        @for (phase, x, length) in stretches {
            rect.share.(phase_class(phase)) x=(x) y="39" width=(length) height="3" {}
        }
    }
}

/// Each phase has a shape of its own.
fn sign(phase: Phase) -> &'static str {
    match phase {
        Phase::Pending => "M16 9a5.5 5.5 0 1 0 .01 0zM16 11.5v3h2.5",
        Phase::Running => "M12 10v9l8-4.5z",
        Phase::Succeeded => "M11 15l3.5 3.5 6.5-8",
        Phase::Skipped | Phase::Omitted => "M11 14.5h10",
        Phase::Failed => "M12 10.5l8 8m0-8l-8 8",
        Phase::Error => "M16 9v7m0 3.5v.5",
    }
}
