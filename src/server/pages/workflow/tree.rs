//! One scope's steps as a table whose first column is a tree.

use maud::{Markup, html};
use podreeve_engine::folding::{Entry, Row};

use super::address::View;
use super::parts::Shown;
use super::widgets::{Elapsed, breadcrumbs, cut, member_count, pager};
use crate::server::pages::layout;

/// The panel has all of it.
const MAX_MESSAGE_LENGTH: usize = 160;
/// The style sheet indents no further.
const MAX_DEPTH: usize = 8;

pub fn render(shown: &Shown, scope: &Entry) -> Markup {
    let (rows, pages) = shown.folded.rows(scope, shown.address.page_index());
    html! {
        (breadcrumbs(shown, scope))
        div.sheet #tree {
            table.steps {
                thead {
                    tr {
                        th { "Step" } th { "Phase" } th { "Duration" } th.optional { "Template" } th.optional {
                            "Message"
                        }
                    }
                }
                tbody { @for row in &rows { (line(shown, row)) } }
            }
        }
        (pager(shown, pages, "Failures come first."))
    }
}

fn line(shown: &Shown, &Row { entry, depth, is_folded }: &Row) -> Markup {
    let node = shown.node(entry);
    let is_selected = shown.selected.is_some_and(|it| it.key == entry.key);
    html! {
        tr.selected[is_selected] {
            td data-depth=(depth.min(MAX_DEPTH)) {
                a id={ "row-" (entry.key) } href=(shown.address.with_node(&entry.key)) { (entry.label) }
                @if is_folded {
                    " " a.tag href=(shown.address.with_scope(View::Tree, &entry.key)) { (member_count(entry)) }
                }
            }
            td { (layout::phase(entry.phase)) }
            td { (Elapsed::of(node)) }
            td.optional { (node.map_or("", |node| node.template())) }
            td.optional.muted {
                @match node {
                    _ if is_folded && entry.counts.total() > 1 => (entry.counts),
                    Some(node) if node.daemoned => { "daemon, ready at " (node.pod_ip) }
                    Some(node) => (cut(&shown.message(&node.message), MAX_MESSAGE_LENGTH)),
                    None => {}
                }
            }
        }
    }
}
