//! Which of a workflow's steps are to be held for debugging. Users write this annotation, and the
//! controller only reads it.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use podreeve_protocol::{Hold, Point};
use serde::{Deserialize, Serialize};

use super::{AttemptId, Node, NodeId, Wait, Workflow, names, node_name};

pub const HOLDS: &str = "podreeve.dev/holds";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Holds {
    /// If given, the one workflow that this is for. `argo resubmit` copies annotations.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    pub holds: Vec<HoldRule>,
    /// The attempts that the user has released, although a rule or a pause variable still applies to them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    released: BTreeSet<Release>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HoldRule {
    /// As for [`Workflow::matches_step`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub step: String,
    pub when: HoldWhen,
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HoldWhen {
    Before,
    After,
    OnFailure,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Release {
    node: NodeId,
    epoch: u32,
    point: Point,
}

#[derive(Debug, thiserror::Error)]
#[error("the annotation {HOLDS} cannot be read: {0}")]
pub struct HoldsError(#[from] pub serde_json::Error);

impl Holds {
    pub fn of(workflow: &Workflow) -> Result<Self, HoldsError> {
        let Some(text) = workflow.metadata.annotations.get(HOLDS) else { return Ok(Self::default()) };
        let holds: Self = serde_json::from_str(text)?;
        Ok(if holds.uid.is_empty() || holds.uid == workflow.metadata.uid { holds } else { Self::default() })
    }

    /// The annotation's value, or `None` if it should be removed.
    pub fn to_annotation(&self) -> Option<String> {
        (!self.holds.is_empty() || !self.released.is_empty()).then(|| serde_json::json!(self).to_string())
    }

    /// The hold to send to the executors of an attempt's main containers.
    pub fn on(&self, workflow: &Workflow, attempt: &AttemptId) -> Hold {
        let until = |when: HoldWhen| {
            let node = workflow.status.nodes.get(&attempt.node)?;
            let rules =
                self.holds.iter().filter(|rule| rule.when == when && workflow.matches_step(node, &rule.step));
            rules
                .map(|rule| rule.until.as_millisecond())
                .max()
                .filter(|_| !self.releases(attempt, when.point()))
        };
        Hold {
            before: until(HoldWhen::Before),
            after: until(HoldWhen::After),
            on_failure: until(HoldWhen::OnFailure),
        }
    }

    pub fn releases(&self, attempt: &AttemptId, point: Point) -> bool {
        self.released.contains(&Release { node: attempt.node.clone(), epoch: attempt.epoch, point })
    }

    /// Adds a rule, in the place of one for the same step and case.
    pub fn add(&mut self, workflow: &Workflow, rule: HoldRule) {
        let matches_step = |id: &str| {
            workflow.status.nodes.get(id).is_some_and(|node| workflow.matches_step(node, &rule.step))
        };
        self.released.retain(|release| !(release.point == rule.when.point() && matches_step(&release.node)));
        self.holds.retain(|other| (&other.step, other.when) != (&rule.step, rule.when));
        self.holds.push(rule);
    }

    /// Removes the rules for `step` in these cases, and releases its attempts that are held. Returns their
    /// nodes.
    pub fn release<'w>(&mut self, workflow: &'w Workflow, step: &str, cases: &[HoldWhen]) -> Vec<&'w Node> {
        self.holds.retain(|rule| !(cases.contains(&rule.when) && (step.is_empty() || rule.step == step)));
        let mut freed = Vec::new();
        for node in workflow.status.nodes.values().filter(|node| workflow.matches_step(node, step)) {
            if let Some(point) =
                node.held_at().filter(|point| cases.iter().any(|when| when.point() == *point))
            {
                self.released.insert(Release { node: node.id.clone(), epoch: workflow.state.epoch, point });
                freed.push(node);
            }
        }
        freed
    }

    /// Drops expired rules and the releases of finished attempts, so that the annotation does not grow.
    pub fn remove_expired(&mut self, workflow: &Workflow, now: Timestamp) {
        self.holds.retain(|rule| rule.until > now);
        self.released.retain(|release| {
            let node = workflow.status.nodes.get(&release.node);
            release.epoch == workflow.state.epoch && node.is_some_and(|node| !node.phase.is_finished())
        });
    }
}

impl HoldWhen {
    pub const ALL: [Self; 3] = [Self::Before, Self::After, Self::OnFailure];

    fn point(self) -> Point {
        if self == Self::Before { Point::Before } else { Point::After }
    }
}

impl fmt::Display for HoldWhen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Before => "before it starts",
            Self::After => "after it ends",
            Self::OnFailure => "if it fails",
        })
    }
}

impl Node {
    pub fn held_at(&self) -> Option<Point> {
        match self.wait.as_ref()? {
            Wait::HeldBefore { .. } => Some(Point::Before),
            Wait::HeldAfter { .. } => Some(Point::After),
            _ => None,
        }
    }
}

impl Workflow {
    /// Whether `step` names this node or a steps or DAG node around it: by its own name, with or without
    /// its attempt or item, or by that of its template or its pod. An empty one names every node.
    pub fn matches_step(&self, node: &Node, step: &str) -> bool {
        let is_named = |node: &Node| {
            let template = node.template();
            node.display_name == step
                || node_name::is_item_or_attempt_of(&node.display_name, step)
                || [&node.name, &node.id, template].contains(&step)
        };
        let mut enclosing = std::iter::once(node).chain(self.tree().boundaries(&node.boundary));
        step.is_empty() || enclosing.any(is_named) || names::pod_name(self.name(), node) == step
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `a` and `b` are two items of one step, within `inner`. `c` is beside that.
    fn workflow(annotation: serde_json::Value) -> Workflow {
        let held = Wait::HeldBefore { until: Timestamp::MAX }.to_string();
        let nodes = json!({
            "in": {"id": "in", "displayName": "inner", "type": "Steps"},
            "a": {"id": "a", "displayName": "test(0:x)", "boundaryID": "in", "templateName": "job", "message": held},
            "b": {"id": "b", "displayName": "test(1:y)", "boundaryID": "in", "templateName": "job", "message": held},
            "c": {"id": "c", "displayName": "tester", "templateName": "other"},
        });
        let metadata = json!({"name": "w", "uid": "1", "annotations": {HOLDS: annotation.to_string()}});
        Workflow::decode(json!({"metadata": metadata, "status": {"nodes": nodes}})).unwrap()
    }

    fn held(holds: &Holds, workflow: &Workflow) -> String {
        let is_held = |id: &&str| holds.on(workflow, &workflow.state.attempt(id)).before.is_some();
        ["a", "b", "c"].into_iter().filter(is_held).collect()
    }

    fn before(step: &str) -> serde_json::Value {
        json!({"holds": [{"step": step, "when": "before", "until": "2100-01-01T00:00:00Z"}]})
    }

    #[test]
    fn a_step_is_named_by_itself_its_item_its_template_or_what_it_is_in() {
        for (step, expected) in
            [("", "abc"), ("test", "ab"), ("test(1:y)", "b"), ("other", "c"), ("inner", "ab"), ("te", "")]
        {
            let workflow = workflow(before(step));
            assert_eq!(held(&Holds::of(&workflow).unwrap(), &workflow), expected, "{step:?}");
        }
    }

    #[test]
    fn one_step_is_released_while_the_rule_stays_for_the_rest() {
        let mut workflow = workflow(before(""));
        let mut holds = Holds::of(&workflow).unwrap();
        assert_eq!(holds.release(&workflow, "a", &[HoldWhen::After]).len(), 0);
        assert_eq!(holds.release(&workflow, "a", &HoldWhen::ALL).len(), 1);
        assert_eq!(held(&holds, &workflow), "bc");
        // As after `argo retry`.
        workflow.state.epoch += 1;
        assert_eq!(held(&holds, &workflow), "abc");
        holds.remove_expired(&workflow, Timestamp::MAX);
        assert_eq!(holds.to_annotation(), None);
    }

    #[test]
    fn holds_copied_from_another_workflow_are_ignored() {
        let mut copied = before("");
        copied["uid"] = "2".into();
        assert_eq!(Holds::of(&workflow(copied)).unwrap(), Holds::default());
    }
}
