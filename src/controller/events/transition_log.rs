//! What has changed between two stored versions of a workflow.

use std::collections::HashMap;

use podreeve_model::manifest::Shutdown;
use podreeve_model::status::{Cause, Node, NodeId, NodeType, Phase, Reason, StopReason, Wait, Workflow};

#[derive(Debug, PartialEq)]
pub struct Transition<'a> {
    /// `None` for the workflow itself.
    pub node: Option<&'a Node>,
    pub change: TransitionKind,
    pub message: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TransitionKind {
    Started,
    Waits(Reason),
    Suspended,
    Resumed,
    Stopping,
    Ended(Phase, Option<Cause>),
}

#[derive(Default)]
pub struct TransitionLog {
    /// `None` until a version has been seen.
    version: Option<String>,
    workflow: NodeSnapshot,
    suspended: bool,
    shutdown: Shutdown,
    nodes: HashMap<NodeId, NodeSnapshot>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct NodeSnapshot {
    phase: Phase,
    /// Routine waits do not count.
    waits: Option<Reason>,
}

impl NodeSnapshot {
    fn of(phase: Phase, wait: Option<&Wait>) -> Self {
        Self { phase, waits: wait.filter(|wait| !wait.is_routine()).map(|wait| wait.reason()) }
    }

    /// Replaces this snapshot with `now`, and returns the transitions between the two.
    fn advance(&mut self, now: Self, cause: impl FnOnce() -> Option<Cause>) -> [Option<TransitionKind>; 2] {
        let before = std::mem::replace(self, now);
        let phase = match now.phase {
            phase if phase == before.phase || phase.is_passed_over() => None,
            Phase::Pending => None,
            Phase::Running => Some(TransitionKind::Started),
            phase => Some(TransitionKind::Ended(phase, cause())),
        };
        [phase, now.waits.filter(|_| now.waits != before.waits).map(TransitionKind::Waits)]
    }
}

impl TransitionLog {
    /// The first version that is seen has no transitions, since the controller that stored it has reported them.
    pub fn compare<'a>(&mut self, workflow: &'a Workflow) -> Vec<Transition<'a>> {
        let version = &workflow.metadata.resource_version;
        if self.version.as_ref() == Some(version) {
            return Vec::new();
        }
        let is_first = self.version.replace(version.clone()).is_none();
        let mut transitions = Vec::new();
        for node in workflow.status.nodes.values() {
            let now = NodeSnapshot::of(node.phase, node.wait.as_ref());
            if self.nodes.get(&node.id) != Some(&now) {
                let changes =
                    self.nodes.entry(node.id.clone()).or_default().advance(now, || node.own_cause().cloned());
                let changes = changes.into_iter().flatten().filter(|change| is_own(node, change));
                let message = &node.message;
                transitions.extend(changes.map(|change| Transition { node: Some(node), change, message }));
            }
        }
        // A workflow starts before its steps, and ends after them.
        let own = self.compare_own(workflow);
        let at = if workflow.status.is_finished() { transitions.len() } else { 0 };
        transitions.splice(at..at, own);
        if is_first { Vec::new() } else { transitions }
    }

    fn compare_own<'a>(&mut self, workflow: &'a Workflow) -> Vec<Transition<'a>> {
        let (status, message) = (&workflow.status, workflow.status.message.as_str());
        let mut changes = Vec::new();
        if let Ok(spec) = &workflow.spec {
            let suspended = spec.suspend == Some(true);
            if std::mem::replace(&mut self.suspended, suspended) != suspended {
                changes.push(if suspended { TransitionKind::Suspended } else { TransitionKind::Resumed });
            }
            if std::mem::replace(&mut self.shutdown, spec.shutdown) != spec.shutdown {
                changes.extend((spec.shutdown != Shutdown::None).then_some(TransitionKind::Stopping));
            }
        }
        let now = NodeSnapshot::of(status.phase.unwrap_or_default(), status.wait.as_ref());
        let cause = || (status.cause == Some(Cause::Halted(StopReason::Deadline))).then_some(Cause::Deadline);
        changes.extend(self.workflow.advance(now, cause).into_iter().flatten());
        changes.into_iter().map(|change| Transition { node: None, change, message }).collect()
    }
}

/// Whether to report this change. A steps or DAG node starts and ends with its children, which would report it twice.
fn is_own(node: &Node, change: &TransitionKind) -> bool {
    match node.kind {
        NodeType::Pod | NodeType::Suspend | NodeType::Skipped => true,
        NodeType::StepGroup | NodeType::Container => false,
        _ => matches!(change, TransitionKind::Waits(_)),
    }
}
