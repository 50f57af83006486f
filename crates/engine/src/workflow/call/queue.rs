//! Chooses which members of a group, or tasks of a DAG, a walk visits. A walk then costs only as much as is
//! under way, however many calls have ended or are waiting for a slot.

use std::collections::BTreeSet;

use podreeve_model::status::Node;

use super::progress::Summary;

/// What a walk found when it visited one member or task.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub node: Option<&'a Node>,
    /// The progress of the call and its hooks.
    pub summary: &'a Summary,
    /// False if the call got no node for a reason that holds for all later calls too, such as `parallelism`.
    pub others_may_start: bool,
}

/// Positions to visit, in ascending order within each walk.
#[derive(Debug, Default)]
pub struct VisitQueue {
    due: BTreeSet<usize>,
    /// The calls that are to run and have no node yet.
    unstarted: BTreeSet<usize>,
    /// The lowest position that the current walk may still visit.
    next: usize,
    may_start: bool,
}

impl VisitQueue {
    pub fn begin_walk(&mut self, may_start: bool) {
        (self.next, self.may_start) = (0, may_start);
    }

    /// Takes the next position out of the queue. It is visited again only if it is pushed again.
    pub fn pop(&mut self) -> Option<usize> {
        let first = |positions: &BTreeSet<usize>| positions.range(self.next..).next().copied();
        let unstarted = first(&self.unstarted).filter(|_| self.may_start);
        let position = first(&self.due).into_iter().chain(unstarted).min()?;
        self.due.remove(&position);
        self.unstarted.remove(&position);
        self.next = position + 1;
        Some(position)
    }

    /// Has this walk visit `position`, or the next walk if this one has passed it.
    pub fn push(&mut self, position: usize) {
        self.due.insert(position);
    }

    /// Queues a call that has no node. Unless `others_may_start`, this walk visits no more such calls: a slot
    /// that one call lacked does not come free within the same walk.
    pub fn push_unstarted(&mut self, position: usize, others_may_start: bool) {
        self.unstarted.insert(position);
        self.may_start = others_may_start;
    }
}
