//! Runs a steps template, group by group, as `steps/` decides.

use podreeve_model::status::{Node, NodeId, NodeType, Outcome, Phase, node_name};

use super::Pass;
use super::group::Group;
use super::hooks::Hooks;
use crate::workflow::binding;
use crate::workflow::call::{Control, Summary};
use crate::workflow::error::WaitOrError;
use crate::workflow::nodes::{NodePosition, node_size, outbound};
use crate::workflow::steps::{Decision, GroupCursor, Member, MemberKind, Members, before_group};
use crate::workflow::templates::Frame;
use crate::workflow::variables::Env;

impl Pass<'_> {
    /// Returns where the template's steps stand, and its outcome once it has one.
    pub(super) fn run_steps(
        &mut self,
        frame: &Frame,
        env: &Env,
        control: &Control,
        cursor: &mut GroupCursor,
    ) -> (Summary, Option<Outcome>) {
        let (mut all, mut previous, mut outcome) = (Summary::default(), None, Outcome::SUCCESS);
        let first = cursor.first_group(self.nodes.counts().scope(frame.id).has_daemons);
        for (index, steps) in
            frame.template.steps.as_deref().unwrap_or_default().iter().enumerate().skip(first)
        {
            let control = control.held(all.daemon_down.clone());
            let name = node_name::step_group(frame.name, index);
            let known = self.nodes.find_id(&name);
            let mut decision = before_group(known.is_some(), &control);
            if decision == Decision::Continue {
                let is_new = known.is_none();
                let id = known.unwrap_or_else(|| self.add_step_group(frame, &name, previous.as_deref()));
                // A group finishes once its daemons are up, but a daemon may have to be replaced or stopped later.
                if !self.nodes.get(&id).phase.is_finished() || self.nodes.counts().scope(frame.id).has_daemons
                {
                    all.merge(
                        self.run_step_group(&Group { frame, id: &id, steps, env, control: &control }, is_new),
                    );
                }
                decision = cursor.after_group(index, self.nodes.get(&id));
                previous = Some(id);
            }
            match decision {
                Decision::Continue => {}
                Decision::Wait => return (all, None),
                Decision::Hold(reason) => return (Summary { held: Some(reason), ..all }, None),
                Decision::End(ended) => {
                    outcome = ended;
                    break;
                }
            }
        }
        if let Some(last) = previous {
            self.nodes.set_outbound(frame.id, outbound(&self.nodes, &last));
        }
        (all, Some(outcome))
    }

    fn add_step_group(&mut self, frame: &Frame, name: &str, previous: Option<&str>) -> NodeId {
        let parents = previous.map_or_else(|| vec![frame.id.to_owned()], |id| outbound(&self.nodes, id));
        let node = Node { kind: NodeType::StepGroup, phase: Phase::Running, ..Node::default() };
        self.nodes.add(NodePosition { name, boundary: frame.id, parents: &parents }, node)
    }

    fn run_step_group(&mut self, group: &Group, is_new: bool) -> Summary {
        match self.groups.remove(group.id).map_or_else(|| self.expand_step_group(group, is_new), Ok) {
            Ok(members) => {
                self.run_group(group, members, Hooks::All, |members| members.step_group_failure(group.steps))
            }
            Err(error) => {
                self.nodes.finish(group.id, Outcome::error(error.into_message()));
                Summary::default()
            }
        }
    }

    fn expand_step_group(&mut self, group: &Group, is_new: bool) -> Result<Members, WaitOrError> {
        let node = self.nodes.get(group.id);
        let (group_name, started_at) = (node.name.clone(), node.started_at.unwrap_or_default());
        let mut members = Vec::new();
        for (index, step) in group.steps.iter().enumerate() {
            let name = node_name::child(&group_name, &step.name);
            self.budget.prepare(name.len());
            if self.nodes.is_over_budget() {
                break;
            }
            if !step.loops() {
                members.push(Member { step: index, name, kind: MemberKind::Step });
                continue;
            }
            match self
                .loop_items(step, &name, group.env, started_at)
                .map_err(|error| error.within(&step.name))?
            {
                items if items.is_empty() => {
                    members.push(Member { step: index, name, kind: MemberKind::EmptyLoop })
                }
                items => members.extend(self.item_members(index, &name, items)),
            }
        }
        // As in Argo, a step whose `when` or inputs are invalid keeps its whole group from starting.
        let mut bytes = 0;
        for member in members.iter().filter(|_| is_new) {
            if self.nodes.is_over_budget() || (self.is_interrupted)() {
                break;
            }
            bytes +=
                self.dry_run(group, member).map_err(|error| error.within(&group.steps[member.step].name))?;
            self.nodes.check_size(bytes);
        }
        Ok(Members::new(members, |name| self.nodes.find(name).is_some()))
    }

    /// Works out a member's `when` and inputs without starting it. Returns the size that its node will have.
    fn dry_run(&mut self, group: &Group, member: &Member) -> Result<usize, WaitOrError> {
        self.budget.next_step();
        group.with_invocation(member, |invocation| {
            if matches!(member.kind, MemberKind::EmptyLoop)
                || invocation.skip_reason(self.resolver()).map_err(WaitOrError::Error)?.is_some()
            {
                return Ok(0);
            }
            match binding::bind(
                invocation.call(),
                &mut self.nodes,
                &self.library,
                &mut self.requests,
                self.world,
            ) {
                Ok(bound) => Ok(bound.draft.as_ref().map_or(0, node_size)),
                Err(WaitOrError::Wait(_)) => Ok(0),
                Err(error) => Err(error),
            }
        })
    }
}
