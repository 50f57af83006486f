//! A steps template: groups that run one after another, each of steps that run side by side.

use std::slice;

use super::control::Control;
use super::frame::Frame;
use super::hooks::Hooks;
use super::item::Item;
use super::scope::{Summary, Turn, tolerates};
use super::tree::Place;
use super::variables::{Env, Locals};
use super::{Pass, Snag};
use crate::manifest::Step;
use crate::status::{Node, NodeId, NodeType, Phase, Verdict};

/// One node of a group.
struct Member<'a> {
    step: &'a Step,
    name: String,
    part: Part,
}

enum Part {
    Whole,
    Item(Item),
    /// A loop over nothing.
    Empty,
}

/// One StepGroup node.
struct Group<'a> {
    frame: &'a Frame<'a>,
    id: &'a NodeId,
    steps: &'a [Step],
    env: &'a Env<'a>,
    control: &'a Control,
}

impl Pass<'_> {
    /// Where the template's steps stand, and its verdict once it has one.
    pub(super) fn steps(
        &mut self,
        frame: &Frame,
        env: &Env,
        control: &Control,
    ) -> (Summary, Option<Verdict>) {
        let mut all = Summary::default();
        let mut previous: Option<NodeId> = None;
        let mut verdict = Some(Verdict::SUCCESS);
        for (index, steps) in frame.template.steps.iter().flatten().enumerate() {
            let control = control.held(all.daemon_down.clone());
            let name = format!("{}[{index}]", frame.name);
            let (id, fresh) = match (self.find_id(&name), control.halt, &control.hold) {
                (Some(id), ..) => (id, false),
                (None, Some(halt), _) => {
                    verdict = Some(halt.verdict());
                    break;
                }
                (None, None, Some(reason)) => {
                    all.held = Some(reason.clone());
                    return (all, None);
                }
                (None, None, None) => {
                    let parents =
                        previous.as_ref().map_or_else(|| vec![frame.id.clone()], |id| self.outbound(id));
                    let place = Place { name: &name, boundary: &frame.id, parents: &parents };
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
            if !self.node(&id).phase.is_finished() || self.tally.scope(&frame.id).has_daemons {
                all.absorb(self.group(&Group { frame, id: &id, steps, env, control: &control }, fresh));
            }
            let group = self.node(previous.insert(id));
            if !group.phase.is_finished() {
                return (all, None);
            }
            if group.phase.is_failure() {
                verdict = Some(Verdict { phase: Phase::Failed, ..group.verdict() });
                break;
            }
        }
        if let Some(last) = previous {
            self.node_mut(&frame.id).outbound_nodes = self.outbound(&last);
        }
        (all, verdict)
    }

    fn group(&mut self, group: &Group, fresh: bool) -> Summary {
        let mut summary = Summary::default();
        let members = self.expand_group(group).and_then(|members| {
            // As in Argo, a step that cannot be made keeps its whole group from starting.
            members.iter().filter(|_| fresh).try_for_each(|member| self.rehearse(group, member))?;
            Ok(members)
        });
        let members = match members {
            Ok(members) => members,
            Err(snag) => {
                self.finish(group.id, Verdict::error(snag.into_message()));
                return summary;
            }
        };
        let open = !self.node(group.id).phase.is_finished();
        let mut failure = None;
        for member in &members {
            if !open && self.find(&member.name).is_none() {
                continue;
            }
            summary.absorb(self.with_turn(group, member, |pass, turn| {
                if matches!(member.part, Part::Empty) && pass.find(turn.name).is_none() {
                    pass.skip(turn.call(), Verdict::new(Phase::Skipped, "Skipped, empty params"));
                }
                let mut own = pass.take_turn(turn);
                own.absorb(pass.step_hooks(turn, Hooks::All));
                own
            }));
            if let Some(node) = self.find(&member.name).filter(|node| !tolerates(member.step, node.phase)) {
                failure.get_or_insert_with(|| Verdict::child_failed(Phase::Failed, &node.id));
            }
        }
        if summary.is_settled() {
            self.finish(group.id, failure.or(summary.dropped.clone()).unwrap_or(Verdict::SUCCESS));
        } else {
            self.explain(group.id, summary.held.clone());
        }
        summary
    }

    fn expand_group<'g>(&mut self, group: &Group<'g>) -> Result<Vec<Member<'g>>, Snag> {
        let node = self.node(group.id);
        let (group_name, began) = (node.name.clone(), node.started_at.unwrap_or_default());
        let mut members = Vec::new();
        for step in group.steps {
            let name = format!("{group_name}.{}", step.name);
            if !step.loops() {
                members.push(Member { step, name, part: Part::Whole });
                continue;
            }
            let items = self.items(step, &name, group.env, began).map_err(|snag| snag.within(&step.name))?;
            if items.is_empty() {
                members.push(Member { step, name: name.clone(), part: Part::Empty });
            }
            for (index, item) in items.into_iter().enumerate() {
                members.push(Member { step, name: item.name(&name, index), part: Part::Item(item) });
            }
        }
        Ok(members)
    }

    /// Works out a step's condition and inputs without starting it.
    fn rehearse(&mut self, group: &Group, member: &Member) -> Result<(), Snag> {
        let rehearsed = self.with_turn(group, member, |pass, turn| {
            if matches!(member.part, Part::Empty) || pass.skip_reason(turn).map_err(Snag::Fault)?.is_some() {
                return Ok(());
            }
            match pass.bind(turn.call()) {
                Ok(_) | Err(Snag::Wait(_)) => Ok(()),
                Err(fault) => Err(fault),
            }
        });
        rehearsed.map_err(|snag| snag.within(&member.step.name))
    }

    fn with_turn<T>(&mut self, group: &Group, member: &Member, act: impl FnOnce(&mut Self, Turn) -> T) -> T {
        let item = match &member.part {
            Part::Item(item) => item.variables(),
            Part::Whole | Part::Empty => Locals::default(),
        };
        let env = Env::values(&item, Some(group.env));
        let (frame, control, parents) = (group.frame, group.control, slice::from_ref(group.id));
        act(self, Turn { frame, step: member.step, name: &member.name, env: &env, parents, control })
    }
}
