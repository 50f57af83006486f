//! Tells which step a warm pod belongs to.
//!
//! A pod that was made ahead names its node before that node exists, and may never run it. A reused pod names no
//! node. The workflow says which pod has an unfinished item, and only the pods' logs say which ran a finished one.

use jiff::Timestamp;
use podreeve_model::manifest::{REUSE_PODS, Template};
use podreeve_model::status::{AttemptId, Node, NodeId, WarmPod, Workflow, has_pod, names, node_name};
use podreeve_protocol::{Cause, Record};

use super::Facts;
use crate::pod::{AttemptInfo, Pod, Reuse, Role};

/// What kind of pod ran an attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum PodKind {
    #[default]
    Ordinary,
    Ahead,
    Reused,
    /// An ordinary pod where a warm one was asked for, with the reason.
    Fallback(String),
}

impl PodKind {
    pub fn of(pod: &Pod) -> Self {
        match pod.attempt_info().unwrap_or_default() {
            AttemptInfo { reuse: Some(_), .. } => Self::Reused,
            AttemptInfo { warm, .. } if !warm.is_empty() => Self::Ahead,
            AttemptInfo { fallback, .. } if !fallback.is_empty() => Self::Fallback(fallback),
            _ => Self::Ordinary,
        }
    }

    /// `pod` is the one that the node has now, if any.
    pub fn of_node(node: &Node, pod: Option<&Pod>, facts: &Facts) -> Self {
        match pod {
            Some(pod) => Self::of(pod),
            None if facts.items.contains_key(&node.id) => Self::Reused,
            None => Self::Ordinary,
        }
    }

    /// `None` unless the pod is warm.
    pub fn label(&self) -> Option<&'static str> {
        match self {
            Self::Ahead => Some("ahead"),
            Self::Reused => Some("reused"),
            Self::Ordinary | Self::Fallback(_) => None,
        }
    }

    pub fn fallback(&self) -> Option<&str> {
        match self {
            Self::Fallback(reason) => Some(reason),
            Self::Ordinary | Self::Ahead | Self::Reused => None,
        }
    }

    /// Completes "it ran". `None` if there is nothing to remark on.
    pub fn description(&self) -> Option<String> {
        match self {
            Self::Ordinary => None,
            Self::Ahead => Some("in a pod that was made ahead".into()),
            Self::Reused => Some("in a pod that its loop's items share".into()),
            Self::Fallback(reason) => Some(format!("in an ordinary pod, because {reason}")),
        }
    }
}

/// An item of a loop that may run in a reused pod, with all that is needed to find it in that pod's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub node: NodeId,
    pub reuse: Reuse,
    /// The attempt that it is in, unless it has finished.
    pub awaited: Option<AttemptId>,
    /// The UID of the reused pod that has that attempt.
    pub assigned_to: Option<String>,
    /// Empty until it starts.
    pub host: String,
    due: Option<Timestamp>,
    /// That of the workflow's latest run.
    epoch: u32,
    was_restarted: bool,
}

impl Item {
    pub fn of(workflow: &Workflow, node: &Node) -> Option<Self> {
        let asks = |template: &Template| template.annotation(REUSE_PODS).is_some();
        let defaults = workflow.running_spec().and_then(|spec| spec.template_defaults.as_ref());
        // An inline template cannot be looked up.
        if !workflow.template_of(node).is_none_or(asks) && !defaults.is_some_and(|it| asks(it)) {
            return None;
        }
        let state = &workflow.state;
        Some(Self {
            reuse: loop_of(workflow, node)?,
            node: node.id.clone(),
            awaited: (!node.phase.is_finished()).then(|| state.attempt(&node.id)),
            assigned_to: assigned_pod(workflow, node).map(|(uid, _)| uid.clone()),
            host: node.host_node_name.clone(),
            due: node.started_at,
            epoch: state.epoch.saturating_sub(workflow.status.is_finished().into()),
            was_restarted: state.restarts.contains_key(&node.id),
        })
    }

    /// For a pod of its loop.
    pub fn may_be_in(&self, pod: &Pod) -> bool {
        match self.awaited {
            Some(_) => self.assigned_to.as_ref() == Some(&pod.metadata.uid),
            None => !self.host.is_empty() && self.host == pod.spec.node_name,
        }
    }

    /// False for an attempt that a restart or a retry of the workflow is known to have replaced. `time` is that of
    /// the attempt's last line.
    pub fn is_current(&self, attempt: &AttemptId, time: Option<Timestamp>) -> bool {
        match &self.awaited {
            Some(awaited) => attempt >= awaited,
            None => attempt.epoch >= self.epoch || time >= self.due,
        }
    }

    /// Whether no pod can have a later attempt than the one that ended with this record.
    pub fn ends_with(&self, record: &Record) -> bool {
        self.awaited.is_some() || (!self.was_restarted && record.cause != Cause::Signalled)
    }
}

/// The loop of which the node is an item, or an attempt of one.
pub fn loop_of(workflow: &Workflow, node: &Node) -> Option<Reuse> {
    let tree = workflow.tree();
    let item = tree.retry_of(node).unwrap_or(node);
    node_name::loop_of(&item.name).filter(|_| has_pod(node) && !item.node_flag.hooked)?;
    Some(Reuse { group: tree.holders(item).next()?.id.clone(), step: tree.step_name(item)?.into() })
}

/// The loop whose items share the pod.
pub fn reuse_of(pod: &Pod) -> Option<Reuse> {
    pod.attempt_info()?.reuse
}

/// The reused pod that an unfinished item runs in or waits for, after its UID.
pub fn assigned_pod<'w>(workflow: &'w Workflow, node: &Node) -> Option<(&'w String, &'w WarmPod)> {
    let assigned = workflow.state.warm_pod(&node.id).filter(|_| !node.phase.is_finished());
    assigned.filter(|(_, pod)| pod.name != names::pod_name(workflow.name(), node))
}

/// The reused pod that runs the item now, after its UID.
pub fn running_pod<'w>(workflow: &'w Workflow, node: &Node) -> Option<(&'w String, &'w WarmPod)> {
    assigned_pod(workflow, node).filter(|_| node.has_had_pod() || node.held_at().is_some())
}

/// The containers of a reused pod whose logs have a mark before and after each item.
pub fn marked_containers(pod: &Pod) -> impl Iterator<Item = String> + use<> {
    let roles = pod.attempt_info().unwrap_or_default().roles.into_iter();
    roles.filter(|(_, role)| *role != Role::Init).map(|(name, _)| name)
}

/// Whether the pod was made ahead, and its step has not been given to it.
pub fn is_unused(workflow: &Workflow, pod: &Pod) -> bool {
    let is_used = |node: &Node| {
        node.has_had_pod() || workflow.state.warm_pod(&node.id).is_some_and(|it| *it.0 == pod.metadata.uid)
    };
    let node = pod.node_id().and_then(|id| workflow.status.nodes.get(id));
    PodKind::of(pod) == PodKind::Ahead && (!node.is_some_and(is_used) || has_ended_unused(pod))
}

pub fn has_ended_unused(pod: &Pod) -> bool {
    let mut records = pod.statuses().filter_map(|status| Record::from_message(&status.terminated()?.message));
    records.any(|record| record.unused)
}
