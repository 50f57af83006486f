//! Runs the members of a StepGroup or a TaskGroup side by side.

use std::slice;

use podreeve_model::manifest::Step;
use podreeve_model::status::{NodeId, Outcome};

use super::Pass;
use super::hooks::Hooks;
use crate::workflow::call::{Control, Invocation, Summary};
use crate::workflow::loops::skipped_as_empty;
use crate::workflow::steps::{Member, MemberKind, Members};
use crate::workflow::templates::Frame;
use crate::workflow::variables::{Env, Locals};

/// One StepGroup or TaskGroup node.
pub(super) struct Group<'a> {
    pub frame: &'a Frame<'a>,
    pub id: &'a NodeId,
    pub steps: &'a [Step],
    pub env: &'a Env<'a>,
    pub control: &'a Control,
}

impl Group<'_> {
    /// Gives `act` the member's invocation, in which a loop's item can be read as `item`.
    pub fn with_invocation<T>(&self, member: &Member, act: impl FnOnce(Invocation) -> T) -> T {
        let item = match &member.kind {
            MemberKind::Item(item) => item.variables(),
            MemberKind::Step | MemberKind::EmptyLoop => Locals::default(),
        };
        act(Invocation {
            frame: self.frame,
            step: &self.steps[member.step],
            name: &member.name,
            env: &Env::values(&item, Some(self.env)),
            parents: slice::from_ref(self.id),
            control: self.control,
        })
    }
}

impl Pass<'_> {
    /// Runs the members, and finishes the group once all have settled. `failure` says whether the group then fails.
    pub(super) fn run_group(
        &mut self,
        group: &Group,
        mut members: Members,
        hooks: Hooks,
        failure: impl FnOnce(&Members) -> Option<Outcome>,
    ) -> Summary {
        let summary = self.run_members(group, &mut members, hooks);
        if summary.is_settled() {
            self.nodes
                .finish(group.id, failure(&members).or(summary.dropped.clone()).unwrap_or(Outcome::SUCCESS));
        } else {
            self.nodes.set_wait(group.id, summary.held.clone());
        }
        self.groups.insert(group.id.clone(), members);
        summary
    }

    /// Brings the members up to date in the order written, and starts those that may start.
    fn run_members(&mut self, group: &Group, members: &mut Members, hooks: Hooks) -> Summary {
        let mut all = Summary::default();
        let is_open = !self.nodes.get(group.id).phase.is_finished();
        members.begin_walk(is_open);
        while !self.nodes.is_over_budget() {
            let Some((position, member)) = members.next_member() else { return all };
            if !is_open && self.nodes.find(&member.name).is_none() {
                continue;
            }
            let summary = group.with_invocation(&member, |invocation| {
                if matches!(member.kind, MemberKind::EmptyLoop) && self.nodes.find(invocation.name).is_none()
                {
                    self.skip(invocation.call(), skipped_as_empty());
                }
                let mut summary = self.run_step(invocation);
                summary.merge(self.run_step_hooks(invocation, hooks));
                summary
            });
            let visit = self.visit(&member.name, &summary, group.frame, group.control);
            members.record(position, member, group.steps, visit);
            all.merge(summary);
        }
        Summary { running: true, ..all }
    }
}
