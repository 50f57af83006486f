//! Chooses the boxes and edges that stand for one scope, however many steps it has.

use std::collections::{HashMap, HashSet};

use super::{Counts, EXIT_RANK, Entry, Folded};

/// More cannot be read at a glance. A set of vertices is the bits of one `u128`.
const MAX_VERTICES: usize = 100;
/// In a scope that has too many, so many members keep a box of their own, and so many of those side by side. Each
/// can add a box for its neighbours and one for the steps before it, which still makes less than [`MAX_VERTICES`].
const MAX_SINGLED_OUT: usize = 24;
const MAX_SINGLED_OUT_ABREAST: usize = 3;

pub struct Graph<'f> {
    /// The scope is first.
    pub vertices: Vec<Vertex<'f>>,
    /// Each leads to a later vertex. One that a longer path implies is left out.
    pub edges: Vec<(usize, usize)>,
}

pub enum Vertex<'f> {
    /// With all that is in it.
    Folded(&'f Entry),
    /// Its members have vertices of their own.
    Unfolded(&'f Entry),
    /// Members of the scope for which there is no room.
    Several(Counts),
}

impl Folded {
    /// `selected` keeps a vertex of its own if it is one of the scope's members.
    pub fn graph<'f>(&'f self, scope: &'f Entry, selected: Option<&'f Entry>) -> Graph<'f> {
        let members: Vec<_> = self.members(scope).collect();
        let (mut groups, unfolded) = match (MAX_VERTICES - 1).checked_sub(members.len()) {
            Some(room) => {
                let unfolded = self.unfolded(&members, room);
                let inner = unfolded.iter().flat_map(|entry| self.members(entry));
                (members.iter().copied().chain(inner).map(|entry| vec![entry]).collect(), unfolded)
            }
            None => (self.grouped(scope, selected), Vec::new()),
        };
        groups.sort_by_key(|group| group[0].rank);
        groups.insert(0, vec![scope]);
        let vertex = |group: &Vec<&'f Entry>| match group[..] {
            [entry] if unfolded.iter().chain([&scope]).any(|it| it.index == entry.index) => {
                Vertex::Unfolded(entry)
            }
            [entry] => Vertex::Folded(entry),
            _ => Vertex::Several(group.iter().map(|entry| entry.phase).collect()),
        };
        Graph { vertices: groups.iter().map(vertex).collect(), edges: reduced(&self.predecessors(&groups)) }
    }

    /// The most urgent members alone, and the others together with those that run beside or after them.
    fn grouped<'f>(&'f self, scope: &'f Entry, selected: Option<&'f Entry>) -> Vec<Vec<&'f Entry>> {
        let selected = selected.and_then(|it| self.ancestors(it).find(|it| it.holder == Some(scope.index)));
        let (mut alone, mut abreast) = (HashSet::new(), HashMap::<usize, usize>::new());
        let urgent =
            self.failures_first(scope).into_iter().filter(|it| it.has_failure || !it.phase.is_finished());
        let ends = self.members(scope).take(MAX_SINGLED_OUT_ABREAST).chain(self.members(scope).next_back());
        for entry in selected.into_iter().chain(urgent).chain(ends) {
            let beside = abreast.entry(entry.rank).or_default();
            if alone.len() < MAX_SINGLED_OUT && *beside < MAX_SINGLED_OUT_ABREAST && alone.insert(entry.index)
            {
                *beside += 1;
            }
        }
        let members: Vec<_> = self.members(scope).collect();
        let (mut groups, mut between) = (Vec::new(), Vec::new());
        for layer in members.chunk_by(|a, b| a.rank == b.rank) {
            let (own, others): (Vec<&Entry>, Vec<_>) = layer.iter().partition(|it| alone.contains(&it.index));
            if own.is_empty() {
                between.extend(others);
            } else {
                groups.push(std::mem::take(&mut between));
                groups.extend(own.into_iter().map(|entry| vec![entry]).chain([others]));
            }
        }
        groups.push(between);
        groups.retain(|group| !group.is_empty());
        groups
    }

    /// For each group, the set of earlier groups from which an edge leads into it.
    fn predecessors(&self, groups: &[Vec<&Entry>]) -> Vec<u128> {
        let mut group_of = vec![None; self.entries.len()];
        for (at, group) in groups.iter().enumerate() {
            group.iter().for_each(|entry| group_of[entry.index] = Some(at));
        }
        for entry in &self.entries {
            group_of[entry.index] = group_of[entry.index].or_else(|| group_of[entry.holder?]);
        }
        // A step group is not drawn, and passes on the edges that reach it.
        let mut sources: Vec<u128> = group_of.iter().map(|group| group.map_or(0, |at| 1 << at)).collect();
        sources.resize(self.entries.len() + self.step_groups, 0);
        let mut predecessors = vec![0; groups.len()];
        for &(from, to) in &self.edges {
            match group_of.get(to) {
                Some(Some(at)) => predecessors[*at] |= sources[from] & before(*at),
                Some(None) => {}
                None => sources[to] |= sources[from],
            }
        }
        for (at, group) in groups.iter().enumerate().skip(1) {
            if predecessors[at] == 0 {
                predecessors[at] = if group[0].rank == EXIT_RANK { before(at) } else { 1 };
            }
        }
        predecessors
    }
}

fn before(vertex: usize) -> u128 {
    (1 << vertex) - 1
}

/// The transitive reduction.
fn reduced(predecessors: &[u128]) -> Vec<(usize, usize)> {
    let (mut ancestors, mut edges) = (Vec::<u128>::new(), Vec::new());
    for (to, &direct) in predecessors.iter().enumerate() {
        let each = |set: u128| (0..to).filter(move |from| set & (1 << from) != 0);
        let implied = each(direct).fold(0, |all, from| all | ancestors[from]);
        edges.extend(each(direct & !implied).map(|from| (from, to)));
        ancestors.push(direct | implied);
    }
    edges
}
