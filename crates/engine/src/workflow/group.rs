//! The members of a StepGroup or a TaskGroup, of which a walk visits only those that can change.

use std::collections::BTreeMap;
use std::slice;

use podreeve_model::manifest::Step;
use podreeve_model::status::{NodeId, Outcome, Phase};

use super::Pass;
use super::control::Control;
use super::frame::Frame;
use super::hooks::Hooks;
use super::item::Item;
use super::scope::{Invocation, Summary, has_conditional_hook};
use super::variables::{Env, Locals};

/// One StepGroup or TaskGroup node.
pub(super) struct Group<'a> {
    pub frame: &'a Frame<'a>,
    pub id: &'a NodeId,
    pub steps: &'a [Step],
    pub env: &'a Env<'a>,
    pub control: &'a Control,
}

/// One node of a group.
#[derive(Debug)]
pub(super) struct Member {
    /// Its place among the group's steps.
    pub step: usize,
    pub name: String,
    pub part: Part,
}

#[derive(Debug)]
pub(super) enum Part {
    Whole,
    Item(Item),
    /// A loop over nothing.
    Empty,
}

/// A group's members by their place in it, less those that nothing more can happen to.
#[derive(Debug, Default)]
pub(super) struct Members {
    started: BTreeMap<usize, Member>,
    unstarted: BTreeMap<usize, Member>,
    pub failures: BTreeMap<usize, FailedMember>,
}

#[derive(Debug)]
pub(super) struct FailedMember {
    pub step: usize,
    pub phase: Phase,
    pub node: NodeId,
}

impl Pass<'_> {
    /// Adds a member for each of a loop's items. Each name holds those of all the nodes around it.
    pub(super) fn add_items(&self, members: &mut Vec<Member>, step: usize, name: &str, items: Vec<Item>) {
        for (index, item) in items.into_iter().enumerate().take_while(|_| !self.is_over_budget()) {
            let name = item.name(name, index);
            self.budget.prepare(2 * size_of::<Member>() + name.len());
            self.budget.scan(name.len());
            members.push(Member { step, name, part: Part::Item(item) });
        }
    }

    pub(super) fn sort_members(&self, all: Vec<Member>) -> Members {
        // A loop over nothing gets its node whatever holds the others back.
        let (started, unstarted) = all.into_iter().enumerate().partition(|(_, member): &(usize, Member)| {
            matches!(member.part, Part::Empty) || self.find(&member.name).is_some()
        });
        Members { started, unstarted, failures: BTreeMap::new() }
    }

    /// Brings the members up to date in the order written, and starts those that may start.
    pub(super) fn visit_members(&mut self, group: &Group, members: &mut Members, hooks: Hooks) -> Summary {
        let mut summary = Summary::default();
        let open = !self.node(group.id).phase.is_finished();
        let (mut from, mut may_start) = (0, open);
        loop {
            if self.is_over_budget() {
                return Summary { running: true, ..summary };
            }
            let first = |of: &BTreeMap<usize, Member>| of.range(from..).next().map(|(at, _)| *at);
            let unstarted = first(&members.unstarted).filter(|_| may_start);
            let Some(at) = first(&members.started).into_iter().chain(unstarted).min() else { return summary };
            from = at + 1;
            let member = members.started.remove(&at).or_else(|| members.unstarted.remove(&at));
            let Some(member) = member.filter(|member| open || self.find(&member.name).is_some()) else {
                continue;
            };
            let own = self.with_turn(group, &member, |pass, turn| {
                if matches!(member.part, Part::Empty) && pass.find(turn.name).is_none() {
                    pass.skip(turn.call(), Outcome::new(Phase::Skipped, "Skipped, empty params"));
                }
                let mut own = pass.take_turn(turn);
                own.absorb(pass.step_hooks(turn, hooks));
                own
            });
            match self.find(&member.name) {
                Some(node) => {
                    if node.phase.is_failure() {
                        let failure =
                            FailedMember { step: member.step, phase: node.phase, node: node.id.clone() };
                        members.failures.insert(at, failure);
                    }
                    if !own.is_empty() || has_conditional_hook(&group.steps[member.step]) {
                        members.started.insert(at, member);
                    }
                }
                // No slot that an earlier member lacked comes free within a walk, so the rest would fare alike.
                None => {
                    may_start = self.step_hindrance(group.frame, group.control).is_none();
                    members.unstarted.insert(at, member);
                }
            }
            summary.absorb(own);
        }
    }

    pub(super) fn with_turn<T>(
        &mut self,
        group: &Group,
        member: &Member,
        act: impl FnOnce(&mut Self, Invocation) -> T,
    ) -> T {
        let item = match &member.part {
            Part::Item(item) => item.variables(),
            Part::Whole | Part::Empty => Locals::default(),
        };
        let env = Env::values(&item, Some(group.env));
        let (frame, control, parents) = (group.frame, group.control, slice::from_ref(group.id));
        act(
            self,
            Invocation {
                frame,
                step: &group.steps[member.step],
                name: &member.name,
                env: &env,
                parents,
                control,
            },
        )
    }
}
