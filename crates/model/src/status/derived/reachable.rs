//! Which nodes each node leads to through `children`, in a form that makes a sum over them cheap.
//!
//! The nodes are numbered in the order in which a depth-first search leaves them. What one node leads to is then a
//! few ranges of numbers, and mostly one, so a sum is a few differences of running totals.

use std::collections::HashMap;
use std::ops::Range;

use crate::status::Nodes;

/// How many ranges may be merged in all. Only a DAG of thousands of tasks with tangled dependencies needs more.
const MAX_WORK: usize = 4_000_000;

/// A node is known by its position in the map.
pub(super) struct Reachable {
    /// The nodes, by their numbers.
    order: Vec<usize>,
    /// For each node, the numbers that it leads to, with its own. `None` if that took too much work to find.
    ranges: Vec<Option<Vec<Range<u32>>>>,
}

impl Reachable {
    pub fn of(nodes: &Nodes) -> Self {
        let positions: HashMap<&str, usize> = nodes.keys().map(String::as_str).zip(0..).collect();
        let children: Vec<Vec<usize>> = nodes
            .values()
            .map(|node| node.children.iter().filter_map(|id| positions.get(id.as_str()).copied()).collect())
            .collect();
        let mut reachable = Self { order: Vec::new(), ranges: vec![Some(Vec::new()); nodes.len()] };
        let (mut is_seen, mut work) = (vec![false; nodes.len()], 0);
        // The workflow's root has the shortest id, so it comes first.
        for root in 0..nodes.len() {
            let mut stack = Vec::new();
            let mut next = Some(root);
            loop {
                if let Some(node) = next.filter(|node| !std::mem::replace(&mut is_seen[*node], true)) {
                    stack.push((node, reachable.order.len(), children[node].iter()));
                }
                let Some((node, first, unvisited)) = stack.last_mut() else { break };
                next = unvisited.next().copied();
                if next.is_none() {
                    reachable.leave(*node, *first, &children[*node], &mut work);
                    stack.pop();
                }
            }
        }
        reachable
    }

    /// For each node, the sum of `value` over the nodes that it leads to, each once. It is 0 where that is not known.
    pub fn sums(&self, value: impl Fn(usize) -> i64) -> Vec<i64> {
        let mut totals = vec![0i128];
        for node in &self.order {
            totals.push(totals[totals.len() - 1] + i128::from(value(*node)));
        }
        let sum = |ranges: &Option<Vec<Range<u32>>>| {
            let parts = ranges.iter().flatten().map(|it| totals[it.end as usize] - totals[it.start as usize]);
            parts.sum::<i128>().try_into().unwrap_or(i64::MAX)
        };
        self.ranges.iter().map(sum).collect()
    }

    /// Numbers a node whose children have been visited. The search has numbered those from `first` on through it.
    fn leave(&mut self, node: usize, first: usize, children: &[usize], work: &mut usize) {
        self.order.push(node);
        let own = first as u32..self.order.len() as u32;
        let mut earlier = Vec::new();
        // The children can add only what was numbered before `first`.
        for child in children.iter().filter(|_| first > 0) {
            *work += self.ranges[*child].as_ref().map_or(0, Vec::len);
            match &self.ranges[*child] {
                Some(ranges) if *work <= MAX_WORK => {
                    earlier.extend(ranges.iter().filter(|it| it.start < own.start).cloned())
                }
                _ => return self.ranges[node] = None,
            }
        }
        earlier.sort_unstable_by_key(|range| range.start);
        earlier.push(own);
        earlier.dedup_by(|range, kept| {
            let touches = range.start <= kept.end;
            kept.end = if touches { kept.end.max(range.end) } else { kept.end };
            touches
        });
        earlier.shrink_to_fit();
        self.ranges[node] = Some(earlier);
    }
}
