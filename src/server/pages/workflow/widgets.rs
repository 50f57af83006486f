//! Small pieces that several parts of the page have.

use jiff::Timestamp;
use maud::{Markup, html};
use podreeve_engine::folding::{Entry, EntryKind};
use podreeve_model::status::{Node, Phase};

use super::address::Query;
use super::parts::Shown;
use crate::server::pages::layout;

/// The time that a node has taken. While it runs, the page's script counts.
#[derive(Clone, Copy)]
pub struct Elapsed {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

impl Elapsed {
    pub fn of(node: Option<&Node>) -> Self {
        let node = node.filter(|node| !node.phase.is_passed_over());
        let end =
            node.filter(|node| node.phase.is_finished()).and_then(|it| it.finished_at.or(it.started_at));
        Self { start: node.and_then(|node| node.started_at), end }
    }
}

impl maud::Render for Elapsed {
    fn render(&self) -> Markup {
        layout::duration(self.start, self.end)
    }
}

pub fn phase_class(phase: Phase) -> String {
    format!("phase-{phase}").to_lowercase()
}

/// Such as `3 items` or `1 attempt`.
pub fn member_count(entry: &Entry) -> String {
    let noun = match entry.kind {
        EntryKind::Loop => "item",
        EntryKind::Retry => "attempt",
        EntryKind::Scope => "step",
        EntryKind::Step => "container",
    };
    let count = entry.counts.total();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `text`, cut with a sign to so many characters.
pub fn cut(text: &str, max: usize) -> String {
    match text.chars().nth(max) {
        Some(_) => text.chars().take(max - 1).chain(['…']).collect(),
        None => text.into(),
    }
}

/// A term and its description, or nothing if the description is empty.
pub fn field(term: &str, description: impl maud::Render) -> Markup {
    let description = description.render();
    html! { @if !description.0.is_empty() { dt { (term) } dd { (description) } } }
}

/// The way from the whole workflow to the scope that is shown.
pub fn breadcrumbs(shown: &Shown, scope: &Entry) -> Markup {
    let mut outer: Vec<_> = shown.folded.ancestors(scope).skip(1).collect();
    outer.reverse();
    html! {
        @if !outer.is_empty() {
            nav.breadcrumbs aria-label="Scope" {
                @for entry in outer {
                    a href=(shown.address.with_scope(shown.address.query.view, &entry.key)) { (entry.label) } " / "
                }
                b { (scope.label) }
            }
        }
    }
}

pub fn pager(shown: &Shown, pages: usize, order: &str) -> Markup {
    let page = shown.address.query.page.clamp(1, pages);
    let link = |page| Query { page, ..shown.address.query.clone() }.link();
    html! {
        @if pages > 1 {
            nav.toolbar.paging aria-label="Pages" {
                span.muted { "Page " (page) " of " (pages) ". " (order) }
                @if page > 1 { a.button href=(link(page - 1)) rel="prev" { "Previous" } }
                @if page < pages { a.button href=(link(page + 1)) rel="next" { "Next" } }
            }
        }
    }
}
