//! A workflow's nodes with each loop and each retry folded into one entry, so that a view of any workflow is small.
//!
//! Folding passes over every node once. [`Folded::graph`] and [`Folded::rows`] then give a bounded part of it.

mod counts;
mod graph;
mod layout;
mod rows;

use std::collections::{HashMap, VecDeque};

use podreeve_model::status::{Node, NodeType, Nodes, Phase, RunningOrder, TreeEntry, node_name, short_name};
use podreeve_model::text::printable;

pub use self::counts::Counts;
pub use self::graph::{Graph, Vertex};
pub use self::layout::{BOX_HEIGHT, BOX_WIDTH, Layout, Point};
pub use self::rows::Row;

pub struct Folded {
    /// The root is first, and each entry comes after the one that holds it.
    entries: Vec<Entry>,
    by_key: HashMap<String, usize>,
    /// In the running order of their sources. An index past the entries is a step group's.
    edges: Vec<(usize, usize)>,
    step_groups: usize,
}

/// A node, or a loop among steps, which has no node.
pub struct Entry {
    /// The node's id, or the name that the loop's items begin with.
    pub key: String,
    pub label: String,
    pub kind: EntryKind,
    pub phase: Phase,
    /// Of its own steps, items or attempts.
    pub counts: Counts,
    index: usize,
    holder: Option<usize>,
    /// In running order.
    members: Vec<usize>,
    rank: usize,
    /// It has failed, or it still runs and something in it has failed for good.
    has_failure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Step,
    /// A steps or DAG template.
    Scope,
    Loop,
    Retry,
}

/// Added to the ranks in the workflow's exit handler, which no edge leads to though it runs last.
const EXIT_RANK: usize = usize::MAX / 2;

impl Folded {
    pub fn of(nodes: &Nodes) -> Self {
        let order = RunningOrder::of(nodes);
        let mut folded =
            Self { entries: Vec::new(), by_key: HashMap::new(), edges: Vec::new(), step_groups: 0 };
        let (mut path, mut first_rank) = (Vec::<(usize, &Node)>::new(), 0);
        for TreeEntry { node, depth, .. } in order.depth_first() {
            path.truncate(depth);
            let mut holder = path.last().map(|(index, _)| *index);
            if holder.is_none() && !folded.entries.is_empty() {
                (holder, first_rank) = (Some(0), EXIT_RANK);
            }
            let rank = first_rank + order.rank(node).unwrap_or_default();
            if let Some(step) = node_name::loop_of(&node.name)
                && path.last().is_some_and(|(_, holder)| holder.name != step)
            {
                let label = || printable(step.rsplit('.').next().unwrap_or(step));
                let known = folded.by_key.get(step).copied();
                holder = known.or_else(|| Some(folded.add(step, label(), EntryKind::Loop, holder, rank)));
            }
            let index = folded.add(&node.id, short_name(node), EntryKind::of(node), holder, rank);
            folded.entries[index].phase = node.phase;
            path.push((index, node));
        }
        folded.count(nodes);
        folded.link(nodes, &order);
        folded
    }

    /// `None` until the workflow has a node.
    pub fn root(&self) -> Option<&Entry> {
        self.entries.first()
    }

    pub fn find(&self, key: &str) -> Option<&Entry> {
        self.by_key.get(key).map(|index| &self.entries[*index])
    }

    /// `entry` and then the entries that it is in, up to the root.
    pub fn ancestors<'f>(&'f self, entry: &'f Entry) -> impl Iterator<Item = &'f Entry> {
        std::iter::successors(Some(entry), |entry| entry.holder.map(|holder| &self.entries[holder]))
    }

    /// In running order.
    pub fn members<'f>(&'f self, entry: &'f Entry) -> impl DoubleEndedIterator<Item = &'f Entry> {
        entry.members.iter().map(|member| &self.entries[*member])
    }

    /// Failures first, then what runs, then what waits, and then the rest, each in running order.
    pub fn failures_first<'f>(&'f self, entry: &'f Entry) -> Vec<&'f Entry> {
        let mut members: Vec<_> = self.members(entry).collect();
        members.sort_by_key(|member| member.urgency());
        members
    }

    /// How many entries are inside `entry`, at any depth.
    pub fn size_of(&self, entry: &Entry) -> usize {
        let (mut size, mut pending) = (0, vec![entry]);
        while let Some(next) = pending.pop() {
            size += next.members.len();
            pending.extend(self.members(next));
        }
        size
    }

    fn add(
        &mut self,
        key: &str,
        label: String,
        kind: EntryKind,
        holder: Option<usize>,
        rank: usize,
    ) -> usize {
        let index = self.entries.len();
        if let Some(holder) = holder {
            self.entries[holder].members.push(index);
        }
        self.by_key.insert(key.to_owned(), index);
        let (key, (phase, counts, members, has_failure)) = (key.to_owned(), Default::default());
        self.entries.push(Entry {
            key,
            label,
            kind,
            phase,
            counts,
            index,
            holder,
            members,
            rank,
            has_failure,
        });
        index
    }

    /// Goes backwards, so that an entry's members are counted before it is.
    fn count(&mut self, nodes: &Nodes) {
        for index in (0..self.entries.len()).rev() {
            let entry = &self.entries[index];
            let is_hook = |member: &&Entry| nodes.get(&member.key).is_some_and(|node| node.node_flag.hooked);
            let counts: Counts = self.members(entry).filter(|it| !is_hook(it)).map(|it| it.phase).collect();
            let phase = if nodes.contains_key(&entry.key) { entry.phase } else { counts.phase() };
            let has_inner_failure =
                entry.kind != EntryKind::Retry && self.members(entry).any(|it| it.has_failure);
            let entry = &mut self.entries[index];
            entry.has_failure = phase.is_failure() || (!phase.is_finished() && has_inner_failure);
            (entry.counts, entry.phase) = (counts, phase);
        }
    }

    fn link(&mut self, nodes: &Nodes, order: &RunningOrder) {
        let groups = nodes.values().filter(|node| node.kind == NodeType::StepGroup);
        let groups: HashMap<_, _> = groups.map(|group| group.id.as_str()).zip(self.entries.len()..).collect();
        let index_of = |id: &str| self.by_key.get(id).or_else(|| groups.get(id)).copied();
        let mut sources: Vec<_> = nodes.values().filter(|node| !node.children.is_empty()).collect();
        sources.sort_by_cached_key(|node| order.rank(node));
        let mut edges = Vec::new();
        for source in sources {
            let Some(from) = index_of(&source.id) else { continue };
            edges.extend(source.children.iter().filter_map(|child| Some((from, index_of(child)?))));
        }
        (self.edges, self.step_groups) = (edges, groups.len());
    }

    /// Those of `outermost`, and of the entries in them, that are shown with their members: as many as `room` more
    /// entries allow, from the outside in.
    fn unfolded<'f>(&'f self, outermost: &[&'f Entry], mut room: usize) -> Vec<&'f Entry> {
        let (mut unfolded, mut pending) = (Vec::new(), VecDeque::from(outermost.to_vec()));
        while let Some(entry) = pending.pop_front() {
            let unfolds = match entry.kind {
                EntryKind::Step | EntryKind::Scope => !entry.members.is_empty(),
                // A `retryStrategy` on a whole template is no reason to hide its steps.
                EntryKind::Retry => {
                    entry.counts.total() == 1 && self.members(entry).any(|it| it.kind == EntryKind::Scope)
                }
                EntryKind::Loop => false,
            };
            if unfolds && entry.members.len() <= room {
                room -= entry.members.len();
                pending.extend(self.members(entry));
                unfolded.push(entry);
            }
        }
        unfolded
    }
}

impl Entry {
    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// Lower for what a user should see first.
    fn urgency(&self) -> u8 {
        match self.phase {
            _ if self.has_failure => 0,
            Phase::Running => 1,
            Phase::Pending => 2,
            _ => 3,
        }
    }
}

impl EntryKind {
    fn of(node: &Node) -> Self {
        use NodeType::*;
        match node.kind {
            Steps | StepGroup | Dag => Self::Scope,
            TaskGroup => Self::Loop,
            Retry => Self::Retry,
            Pod | Container | Skipped | Suspend | Http | Plugin => Self::Step,
        }
    }
}

#[cfg(test)]
mod tests;
