//! A steps template: groups that run one after another, each of steps that run side by side.

use podreeve_model::status::{Node, NodeId, NodeType, Outcome, Phase};

use super::control::Control;
use super::frame::Frame;
use super::group::{Group, Member, Members, Part};
use super::hooks::Hooks;
use super::scope::{Summary, tolerates};
use super::tree::NodePosition;
use super::variables::Env;
use super::{Pass, WaitOrError};

impl Pass<'_> {
    /// Where the template's steps stand, and its verdict once it has one.
    pub(super) fn steps(
        &mut self,
        frame: &Frame,
        env: &Env,
        control: &Control,
        done: &mut usize,
    ) -> (Summary, Option<Outcome>) {
        let mut all = Summary::default();
        let mut previous: Option<NodeId> = None;
        let mut verdict = Some(Outcome::SUCCESS);
        // The last of those that are done gives the next its edges.
        let first = if self.counts.scope(&frame.id).has_daemons { 0 } else { done.saturating_sub(1) };
        for (index, steps) in
            frame.template.steps.as_deref().unwrap_or_default().iter().enumerate().skip(first)
        {
            let control = control.held(all.daemon_down.clone());
            let name = format!("{}[{index}]", frame.name);
            let (id, fresh) = match (self.find_id(&name), control.stop_reason, &control.hold) {
                (Some(id), ..) => (id, false),
                (None, Some(stop_reason), _) => {
                    verdict = Some(stop_reason.verdict());
                    break;
                }
                (None, None, Some(reason)) => {
                    all.held = Some(reason.clone());
                    return (all, None);
                }
                (None, None, None) => {
                    let parents =
                        previous.as_ref().map_or_else(|| vec![frame.id.clone()], |id| self.outbound(id));
                    let place = NodePosition { name: &name, boundary: &frame.id, parents: &parents };
                    (
                        self.add(
                            place,
                            Node { kind: NodeType::StepGroup, phase: Phase::Running, ..Node::default() },
                        ),
                        true,
                    )
                }
            };
            // A group has finished once its daemons are up, but they need looking after from then on.
            if !self.node(&id).phase.is_finished() || self.counts.scope(&frame.id).has_daemons {
                all.absorb(self.group(&Group { frame, id: &id, steps, env, control: &control }, fresh));
            }
            let group = self.node(previous.insert(id));
            if !group.phase.is_finished() {
                return (all, None);
            }
            if group.phase.is_failure() {
                verdict = Some(Outcome { phase: Phase::Failed, ..group.verdict() });
                break;
            }
            *done = index + 1;
        }
        if let Some(last) = previous {
            self.set_outbound(&frame.id, self.outbound(&last));
        }
        (all, verdict)
    }

    fn group(&mut self, group: &Group, fresh: bool) -> Summary {
        let mut members =
            match self.groups.remove(group.id).map_or_else(|| self.expand_group(group, fresh), Ok) {
                Ok(members) => members,
                Err(snag) => {
                    self.finish(group.id, Outcome::error(snag.into_message()));
                    return Summary::default();
                }
            };
        let summary = self.visit_members(group, &mut members, Hooks::All);
        if summary.is_settled() {
            let failure = members.failures.values().find(|it| !tolerates(&group.steps[it.step], it.phase));
            let failure = failure.map(|it| Outcome::child_failed(Phase::Failed, &it.node));
            self.finish(group.id, failure.or(summary.dropped.clone()).unwrap_or(Outcome::SUCCESS));
        } else {
            self.explain(group.id, summary.held.clone());
        }
        self.groups.insert(group.id.clone(), members);
        summary
    }

    fn expand_group(&mut self, group: &Group, fresh: bool) -> Result<Members, WaitOrError> {
        let node = self.node(group.id);
        let (group_name, began) = (node.name.clone(), node.started_at.unwrap_or_default());
        let mut members = Vec::new();
        for (at, step) in group.steps.iter().enumerate() {
            let name = format!("{group_name}.{}", step.name);
            self.budget.prepare(name.len());
            if self.is_over_budget() {
                break;
            }
            if !step.loops() {
                members.push(Member { step: at, name, part: Part::Whole });
                continue;
            }
            match self.items(step, &name, group.env, began).map_err(|snag| snag.within(&step.name))? {
                items if items.is_empty() => members.push(Member { step: at, name, part: Part::Empty }),
                items => self.add_items(&mut members, at, &name, items),
            }
        }
        // As in Argo, a step that cannot be made keeps its whole group from starting.
        let mut bytes = self.index.bytes;
        for member in members.iter().filter(|_| fresh) {
            if self.is_over_budget() || (self.is_interrupted)() {
                break;
            }
            bytes += self.rehearse(group, member)?;
            self.budget.check_nodes(self.workflow.status.nodes.len(), bytes);
        }
        Ok(self.sort_members(members))
    }

    /// Works out a step's condition and inputs without starting it. Returns the size that its node will have.
    fn rehearse(&mut self, group: &Group, member: &Member) -> Result<usize, WaitOrError> {
        self.budget.next_step();
        let rehearsed = self.with_turn(group, member, |pass, turn| {
            if matches!(member.part, Part::Empty)
                || pass.skip_reason(turn).map_err(WaitOrError::Fault)?.is_some()
            {
                return Ok(0);
            }
            match pass.bind(turn.call()) {
                Ok(bound) => Ok(bound.draft.as_ref().map_or(0, super::index::size)),
                Err(WaitOrError::Wait(_)) => Ok(0),
                Err(fault) => Err(fault),
            }
        });
        rehearsed.map_err(|snag| snag.within(&group.steps[member.step].name))
    }
}
