//! Tables of cases for the order of groups and the members of a group.

use podreeve_model::manifest::Step;
use podreeve_model::status::Phase::{Error, Failed, Running, Skipped, Succeeded};
use podreeve_model::status::{Node, Outcome, Phase, StopReason, Wait};
use serde_json::{Value, json};

use super::members::{Member, MemberKind, Members};
use super::order::{Decision, GroupCursor, before_group};
use crate::workflow::call::{Control, Progress, Visit};

#[test]
fn a_stop_or_a_hold_keeps_only_a_new_group_from_starting() {
    let (stop, hold) = (Some(StopReason::Stop), Some(Wait::WorkflowSuspended));
    let cases = [
        (false, None, None, Decision::Continue),
        (false, None, hold.clone(), Decision::Hold(Wait::WorkflowSuspended.into())),
        (false, stop, None, Decision::End(StopReason::Stop.outcome())),
        (false, stop, hold.clone(), Decision::End(StopReason::Stop.outcome())),
        (true, stop, hold, Decision::Continue),
    ];
    for (has_started, stop_reason, hold, expected) in cases {
        let control = Control { stop_reason, hold: hold.map(Into::into), ..Control::default() };
        assert_eq!(before_group(has_started, &control), expected, "{has_started}, {control:?}");
    }
}

#[test]
fn the_next_group_follows_only_a_success() {
    let ended = |phase| {
        let mut group = Node::default();
        group.end(Outcome::new(phase, "why"), Default::default());
        group
    };
    // The third group's node, the decision, and where the next walk begins.
    let cases = [
        (Node { phase: Running, ..Node::default() }, Decision::Wait, 0),
        (ended(Succeeded), Decision::Continue, 2),
        (ended(Failed), Decision::End(Outcome::failed("why")), 0),
        (ended(Error), Decision::End(Outcome::failed("why")), 0),
    ];
    for (group, expected, first) in cases {
        let mut cursor = GroupCursor::default();
        assert_eq!(cursor.after_group(2, &group), expected);
        assert_eq!((cursor.first_group(false), cursor.first_group(true)), (first, 0));
    }
}

/// A group with a member named `0`, `1` and so on for each of `count` copies of one step.
fn group(step: Value, count: usize) -> (Members, [Step; 1]) {
    let member = |at: usize| Member { step: 0, name: at.to_string(), kind: MemberKind::Step };
    (Members::new((0..count).map(member).collect(), |_| false), [serde_json::from_value(step).unwrap()])
}

/// Makes one walk in which each member has the phase given, or no slot. Returns the positions visited.
fn walk(members: &mut Members, steps: &[Step], phases: &[Option<Phase>]) -> Vec<usize> {
    let mut visited = Vec::new();
    members.begin_walk(true);
    while let Some((position, member)) = members.next_member() {
        let node = phases[position].map(|phase| Node { id: member.name.clone(), phase, ..Node::default() });
        let held = Progress::Held(Wait::TemplateSlot { limit: 1 }.into());
        let summary = &node.as_ref().map_or(held, Progress::of).into();
        let visit = Visit { node: node.as_ref(), summary, others_may_start: node.is_some() };
        members.record(position, member, steps, visit);
        visited.push(position);
    }
    visited
}

#[test]
fn a_walk_visits_only_the_members_that_can_change() {
    let hooked = json!({"hooks": {"h": {"expression": "true", "template": "t"}}});
    // The step, the phases, and the positions that the first and the second walk visit.
    let cases = [
        (json!({}), [Some(Running), Some(Running), Some(Running)], vec![0, 1, 2], vec![0, 1, 2]),
        (json!({}), [Some(Succeeded), Some(Running), Some(Failed)], vec![0, 1, 2], vec![1]),
        (json!({}), [Some(Running), None, None], vec![0, 1], vec![0, 1]),
        (hooked, [Some(Succeeded), Some(Succeeded), Some(Skipped)], vec![0, 1, 2], vec![0, 1, 2]),
    ];
    for (step, phases, first, second) in cases {
        let (mut members, steps) = group(step, phases.len());
        assert_eq!(walk(&mut members, &steps, &phases), first, "{phases:?}");
        assert_eq!(walk(&mut members, &steps, &phases), second, "{phases:?}");
    }
}

#[test]
fn a_step_group_blames_its_first_failure_and_a_task_group_its_last() {
    let blame = |phase, member| Some(Outcome::child_failed(phase, member));
    let cases = [
        (json!({}), [Succeeded, Skipped], None, None),
        (json!({}), [Error, Failed], blame(Failed, "0"), blame(Failed, "1")),
        (json!({"failed": true}), [Failed, Error], blame(Failed, "1"), blame(Error, "1")),
        (json!({"failed": true, "error": true}), [Failed, Error], None, blame(Error, "1")),
    ];
    for (continue_on, phases, step_group, task_group) in cases {
        let (mut members, steps) = group(json!({"continueOn": continue_on}), phases.len());
        walk(&mut members, &steps, &phases.map(Some));
        assert_eq!(members.step_group_failure(&steps), step_group, "{phases:?}");
        assert_eq!(members.task_group_failure(), task_group, "{phases:?}");
    }
}
