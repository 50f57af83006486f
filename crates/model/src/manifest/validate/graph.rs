//! Cycles and ancestry among tasks or containers, without recursion.

use std::collections::HashMap;

pub(super) struct Graph {
    dependencies: Vec<Vec<usize>>,
}

pub(super) struct Sorted {
    /// Every node, after those it depends on unless they are in a cycle with it.
    pub order: Vec<usize>,
    /// Cycles that share no node. Each node depends on the next, and the last on the first.
    pub cycles: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum VisitState {
    Unseen,
    /// Its place on the trail.
    OnTrail(usize),
    Done,
}

impl Graph {
    pub fn new(nodes: usize) -> Self {
        Self { dependencies: vec![Vec::new(); nodes] }
    }

    pub fn depend(&mut self, node: usize, on: usize) {
        self.dependencies[node].push(on);
    }

    pub fn sort(&self) -> Sorted {
        let mut sorted = Sorted { order: Vec::new(), cycles: Vec::new() };
        let mut marks = vec![VisitState::Unseen; self.dependencies.len()];
        for start in 0..marks.len() {
            if marks[start] != VisitState::Unseen {
                continue;
            }
            marks[start] = VisitState::OnTrail(0);
            let mut trail = vec![(start, self.dependencies[start].iter())];
            // The trail up to here is spoken for by a cycle that was found already.
            let mut reported = 0;
            while let Some((node, dependencies)) = trail.last_mut() {
                let Some(&next) = dependencies.next() else {
                    marks[*node] = VisitState::Done;
                    sorted.order.push(*node);
                    trail.pop();
                    reported = reported.min(trail.len());
                    continue;
                };
                match marks[next] {
                    VisitState::Unseen => {
                        marks[next] = VisitState::OnTrail(trail.len());
                        trail.push((next, self.dependencies[next].iter()));
                    }
                    VisitState::OnTrail(place) if place >= reported => {
                        sorted.cycles.push(trail[place..].iter().map(|(node, _)| *node).collect());
                        reported = trail.len();
                    }
                    VisitState::OnTrail(_) | VisitState::Done => {}
                }
            }
        }
        sorted
    }

    /// For each pair, whether its first node depends on its second, however indirectly. One pass over
    /// the graph answers for 128 ancestors, a bit each, so memory stays linear.
    pub fn descend(&self, order: &[usize], pairs: &[(usize, usize)]) -> Vec<bool> {
        const BATCH: usize = u128::BITS as usize;
        let mut answers = vec![false; pairs.len()];
        let mut asked: HashMap<usize, Vec<usize>> = HashMap::new();
        for (question, &(_, ancestor)) in pairs.iter().enumerate() {
            asked.entry(ancestor).or_default().push(question);
        }
        for batch in asked.iter().collect::<Vec<_>>().chunks(BATCH) {
            let (mut own, mut inherited) = (vec![0u128; order.len()], vec![0u128; order.len()]);
            for (bit, (ancestor, _)) in batch.iter().enumerate() {
                own[**ancestor] = 1 << bit;
            }
            for &node in order {
                for &dependency in &self.dependencies[node] {
                    inherited[node] |= own[dependency] | inherited[dependency];
                }
            }
            for &question in batch.iter().flat_map(|(_, questions)| *questions) {
                let (node, ancestor) = pairs[question];
                answers[question] = inherited[node] & own[ancestor] != 0;
            }
        }
        answers
    }
}
