//! The members of a StepGroup or a TaskGroup: which of them a walk visits, and how their group ends.

use std::collections::BTreeMap;

use podreeve_model::manifest::Step;
use podreeve_model::status::{NodeId, Outcome, Phase};

use crate::workflow::call::{Visit, VisitQueue, continues_on, has_conditional_hook};
use crate::workflow::loops::Item;

/// One call in a group: a step, or one item of a step's loop.
#[derive(Debug)]
pub struct Member {
    /// The index of its step among the group's steps.
    pub step: usize,
    /// The name of its node.
    pub name: String,
    pub kind: MemberKind,
}

#[derive(Debug)]
pub enum MemberKind {
    Step,
    Item(Item),
    EmptyLoop,
}

/// A group's members by their position. A member is forgotten once nothing more can happen to it.
#[derive(Debug, Default)]
pub struct Members {
    members: BTreeMap<usize, Member>,
    queue: VisitQueue,
    failures: BTreeMap<usize, FailedMember>,
}

#[derive(Debug)]
struct FailedMember {
    step: usize,
    phase: Phase,
    node: NodeId,
}

impl Members {
    pub fn new(members: Vec<Member>, has_node: impl Fn(&str) -> bool) -> Self {
        let mut queue = VisitQueue::default();
        for (position, member) in members.iter().enumerate() {
            // An empty loop gets its Skipped node even while the others are held back.
            if matches!(member.kind, MemberKind::EmptyLoop) || has_node(&member.name) {
                queue.push(position);
            } else {
                queue.push_unstarted(position, true);
            }
        }
        Self { members: members.into_iter().enumerate().collect(), queue, failures: BTreeMap::new() }
    }

    pub fn begin_walk(&mut self, may_start: bool) {
        self.queue.begin_walk(may_start);
    }

    /// Takes out the next member to visit, with its position. The caller gives it back to [`Self::record`].
    pub fn next_member(&mut self) -> Option<(usize, Member)> {
        self.members.remove_entry(&self.queue.pop()?)
    }

    /// Notes what a visit found, and keeps the member if a later walk must visit it again.
    pub fn record(&mut self, position: usize, member: Member, steps: &[Step], visit: Visit) {
        match visit.node {
            None => self.queue.push_unstarted(position, visit.others_may_start),
            Some(node) => {
                if node.phase.is_failure() {
                    let failure =
                        FailedMember { step: member.step, phase: node.phase, node: node.id.clone() };
                    self.failures.insert(position, failure);
                }
                if visit.summary.is_empty() && !has_conditional_hook(&steps[member.step]) {
                    return;
                }
                self.queue.push(position);
            }
        }
        self.members.insert(position, member);
    }

    /// A StepGroup fails for its first member whose failure `continueOn` does not cover.
    pub fn step_group_failure(&self, steps: &[Step]) -> Option<Outcome> {
        let failed =
            self.failures.values().find(|failed| !continues_on(&steps[failed.step], failed.phase))?;
        Some(Outcome::child_failed(Phase::Failed, &failed.node))
    }

    /// A TaskGroup ends as its last failed member did. The DAG applies `continueOn` to the group as a whole.
    pub fn task_group_failure(&self) -> Option<Outcome> {
        self.failures.values().next_back().map(|failed| Outcome::child_failed(failed.phase, &failed.node))
    }
}
