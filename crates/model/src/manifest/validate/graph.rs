//! Cycles and ancestry among tasks or containers, without recursion.

use std::collections::HashMap;

use super::collector::Problems;
use crate::manifest::Path;
use crate::manifest::problem::Quoted;

pub(super) struct DependencyGraph {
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
    /// With its position on the stack.
    OnStack(usize),
    Done,
}

impl DependencyGraph {
    pub fn new(nodes: usize) -> Self {
        Self { dependencies: vec![Vec::new(); nodes] }
    }

    pub fn add_edge(&mut self, node: usize, on: usize) {
        self.dependencies[node].push(on);
    }

    pub fn sort(&self) -> Sorted {
        let mut sorted = Sorted { order: Vec::new(), cycles: Vec::new() };
        let mut marks = vec![VisitState::Unseen; self.dependencies.len()];
        for start in 0..marks.len() {
            if marks[start] != VisitState::Unseen {
                continue;
            }
            marks[start] = VisitState::OnStack(0);
            let mut stack = vec![(start, self.dependencies[start].iter())];
            // The stack below this height belongs to a cycle that was already found.
            let mut reported = 0;
            while let Some((node, dependencies)) = stack.last_mut() {
                let Some(&next) = dependencies.next() else {
                    marks[*node] = VisitState::Done;
                    sorted.order.push(*node);
                    stack.pop();
                    reported = reported.min(stack.len());
                    continue;
                };
                match marks[next] {
                    VisitState::Unseen => {
                        marks[next] = VisitState::OnStack(stack.len());
                        stack.push((next, self.dependencies[next].iter()));
                    }
                    VisitState::OnStack(position) if position >= reported => {
                        sorted.cycles.push(stack[position..].iter().map(|(node, _)| *node).collect());
                        reported = stack.len();
                    }
                    VisitState::OnStack(_) | VisitState::Done => {}
                }
            }
        }
        sorted
    }

    /// For each pair, whether its first node depends on its second, however indirectly. One pass over
    /// the graph answers for 128 ancestors, a bit each, so memory stays linear.
    pub fn depends_on(&self, order: &[usize], pairs: &[(usize, usize)]) -> Vec<bool> {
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

pub(super) fn report_cycle(problems: &mut Problems, cycle: &[usize], names: &[&str], path: Path) {
    const SHOWN: usize = 12;
    let mut shown: Vec<_> = cycle.iter().take(SHOWN).map(|&node| Quoted(names[node]).to_string()).collect();
    if cycle.len() > SHOWN {
        shown.push(format!("{} more", cycle.len() - SHOWN));
    }
    problems.invalid(path, format!("these wait for each other: {} -> {}", shown.join(" -> "), shown[0]));
}
