//! What a node's surroundings allow it: whether it may start, and whether it must stop.

use std::collections::HashMap;

use jiff::Timestamp;
use podreeve_model::status::{Node, NodeId, NodeType, Outcome, StatedWait, StopReason, Wait};

use super::Pass;
use super::call::Progress;
use super::frame::Frame;

/// Handed down the tree.
#[derive(Clone, Debug, Default)]
pub(super) struct Control {
    /// Nothing starts, and what runs is ended.
    pub stop_reason: Option<StopReason>,
    /// Nothing starts yet, for this reason.
    pub hold: Option<StatedWait>,
    /// When the workflow's own deadline will halt it.
    pub deadline: Option<Timestamp>,
    pub exit_handler: bool,
    pub depth: usize,
}

impl Control {
    pub fn halted(&self, stop_reason: StopReason) -> Self {
        Self { stop_reason: self.stop_reason.or(Some(stop_reason)), ..self.clone() }
    }

    pub fn held(&self, reason: Option<StatedWait>) -> Self {
        Self { hold: self.hold.clone().or(reason), ..self.clone() }
    }

    /// An exit handler has its own clock, and only Terminate stops it.
    pub fn for_exit_handler(&self) -> Self {
        Self {
            stop_reason: self.stop_reason.filter(|stop_reason| *stop_reason == StopReason::Terminate),
            hold: self.hold.clone().filter(|_| self.stop_reason.is_none()),
            deadline: None,
            exit_handler: true,
            depth: self.depth,
        }
    }
}

/// Counts for `parallelism` and `failFast`. A slot that is freed shows in the next walk, so that
/// slots go to the calls that are written first.
#[derive(Clone, Debug, Default)]
pub(super) struct ActiveCounts {
    pods: usize,
    scopes: HashMap<NodeId, ScopeCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScopeCounts {
    active: usize,
    failed: bool,
    pub has_daemons: bool,
}

impl ActiveCounts {
    /// Takes back the slot of a node that ends in the walk that added it. No call before it has lacked that slot.
    pub fn release(&mut self, node: &Node) {
        if let Some(scope) = self.scopes.get_mut(&node.boundary).filter(|_| holds_slot(node)) {
            scope.active = scope.active.saturating_sub(1);
            self.pods = self.pods.saturating_sub(usize::from(node.kind == NodeType::Pod));
        }
    }

    pub fn count(&mut self, node: &Node) {
        let active = holds_slot(node);
        let flagged = node.node_flag.retried || node.node_flag.hooked;
        let failed = node.phase.is_failure() && !flagged;
        let daemon = !node.pod_ip.is_empty();
        if active || failed || daemon {
            self.pods += usize::from(active && node.kind == NodeType::Pod);
            let scope = self.scopes.entry(node.boundary.clone()).or_default();
            scope.active += usize::from(active);
            scope.failed |= failed;
            scope.has_daemons |= daemon;
        }
    }

    pub fn scope(&self, id: &str) -> ScopeCounts {
        self.scopes.get(id).copied().unwrap_or_default()
    }
}

/// A daemon that is up holds none, or it would starve the steps that it serves. Nor does a node that waits for a lock.
fn holds_slot(node: &Node) -> bool {
    !node.is_fulfilled()
        && node.synchronization_status.is_none()
        && matches!(node.kind, NodeType::Pod | NodeType::Steps | NodeType::Dag)
}

impl Pass<'_> {
    /// What keeps a new node from starting in `frame`, if anything does.
    pub(super) fn hindrance(&self, frame: Option<&Frame>, control: &Control) -> Option<Progress> {
        if let Some(stop_reason) = control.stop_reason {
            return Some(Progress::Dropped(stop_reason.verdict()));
        }
        if let Some(reason) = &control.hold {
            return Some(Progress::Held(reason.clone()));
        }
        if (self.is_interrupted)() {
            return Some(Progress::Held(Wait::Stopping.into()));
        }
        let reached =
            |limit: Option<i64>, count: usize| limit.filter(|limit| (1..=count as i64).contains(limit));
        if let Some(frame) = frame
            && let Some(limit) = reached(frame.template.parallelism, self.counts.scope(&frame.id).active)
        {
            return Some(Progress::Held(Wait::TemplateSlot { limit }.into()));
        }
        let own = self.workflow.spec.as_ref().ok().and_then(|spec| spec.parallelism);
        let limit = reached(own.or(self.spec.parallelism), self.counts.pods)?;
        Some(Progress::Held(Wait::WorkflowSlot { limit }.into()))
    }

    /// As [`Self::hindrance`], for a step or a task, which `failFast` can drop too.
    pub(super) fn step_hindrance(&self, frame: &Frame, control: &Control) -> Option<Progress> {
        if frame.template.fail_fast == Some(true) && self.counts.scope(&frame.id).failed {
            let message = "template has failed or errored children and failFast enabled";
            return Some(Progress::Dropped(Outcome::failed(message)));
        }
        self.hindrance(Some(frame), control)
    }
}
