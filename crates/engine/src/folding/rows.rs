//! Chooses the lines of a tree that stand for one scope, a page at a time.

use std::collections::HashSet;

use super::{Entry, EntryKind, Folded};

/// How many of the scope's own members a page has, and how many lines of what is inside those.
const PAGE_SIZE: usize = 100;
const MAX_INNER_ROWS: usize = 150;
/// A folded entry still shows so many of its failures, and all of them together so many.
const FAILURES_OF_ONE: usize = 3;
const MAX_FAILURES: usize = 50;

pub struct Row<'f> {
    pub entry: &'f Entry,
    pub depth: usize,
    /// Whether some of its members have no line.
    pub is_folded: bool,
}

impl Folded {
    /// The lines of the page with this index, the scope's own being the first, and how many pages there are. A loop,
    /// and a scope with several pages, has its failures first.
    pub fn rows<'f>(&'f self, scope: &'f Entry, page: usize) -> (Vec<Row<'f>>, usize) {
        let pages = scope.members.len().div_ceil(PAGE_SIZE).max(1);
        let members = match pages > 1 || scope.kind == EntryKind::Loop {
            true => self.failures_first(scope),
            false => self.members(scope).collect(),
        };
        let members = members.chunks(PAGE_SIZE).nth(page.min(pages - 1)).unwrap_or_default();
        let unfolded: HashSet<_> = self.unfolded(members, MAX_INNER_ROWS).iter().map(|it| it.index).collect();

        let (mut rows, mut room) = (vec![Row { entry: scope, depth: 0, is_folded: false }], MAX_FAILURES);
        let mut pending: Vec<_> = members.iter().rev().map(|entry| (*entry, 1)).collect();
        while let Some((entry, depth)) = pending.pop() {
            let mut inner: Vec<_> = self.members(entry).collect();
            if !unfolded.contains(&entry.index) {
                inner.retain(|member| member.has_failure);
                inner.truncate(FAILURES_OF_ONE.min(room));
                room -= inner.len();
            }
            rows.push(Row { entry, depth, is_folded: inner.len() < entry.members.len() });
            pending.extend(inner.into_iter().rev().map(|member| (member, depth + 1)));
        }
        (rows, pages)
    }
}
