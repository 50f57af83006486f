//! One node of the tree, in the form that Argo's clients read.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cause, Outcome, ResourcesDuration, StatedWait, Wait, abridged, whole_seconds};
use crate::manifest::{Arguments, Object, Outputs, TemplateRef, argo_types};

pub type NodeId = String;
pub type Nodes = BTreeMap<NodeId, Node>;

argo_types! {
    #[derive(Copy)]
    pub struct NodeFlag {
        pub hooked: bool,
        pub retried: bool,
    }

    pub struct LockWait {
        pub waiting: String,
    }
}

/// Argo's schema requires every field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memoization {
    pub hit: bool,
    pub key: String,
    pub cache_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub display_name: String,
    #[serde(rename = "type")]
    pub kind: NodeType,
    pub phase: Phase,
    /// For people: why it ended or, until then, what it waits for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Why it has failed, if it has. This and `wait` are stored in the state annotation.
    #[serde(skip)]
    pub cause: Option<Cause>,
    #[serde(skip)]
    pub wait: Option<Wait>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub template_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_ref: Option<TemplateRef>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub template_scope: String,
    /// The steps or DAG node that called it.
    #[serde(rename = "boundaryID", skip_serializing_if = "String::is_empty")]
    pub boundary: NodeId,
    /// The edges of the graph that clients draw: what it holds, and what comes after it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<NodeId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outbound_nodes: Vec<NodeId>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub progress: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources_duration: Option<Arc<ResourcesDuration>>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_duration: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Box<Arguments>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Box<Outputs>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host_node_name: String,
    #[serde(rename = "podIP", skip_serializing_if = "String::is_empty")]
    pub pod_ip: String,
    /// A daemon that is up: it still runs, and what comes after it may start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub daemoned: bool,
    #[serde(skip_serializing_if = "crate::manifest::is_default")]
    pub node_flag: NodeFlag,
    /// Set while the node waits for its template's locks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synchronization_status: Option<LockWait>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memoization_status: Option<Box<Memoization>>,
    /// The fields that Podreeve does not know, which are written back as they were read.
    #[serde(flatten)]
    pub unknown: Object,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeType {
    #[default]
    Pod,
    Container,
    Steps,
    StepGroup,
    #[serde(rename = "DAG")]
    Dag,
    TaskGroup,
    Retry,
    Skipped,
    Suspend,
    /// Only Argo writes these two; an `http` template is a Pod here.
    #[serde(rename = "HTTP")]
    Http,
    Plugin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(alias = "")]
    Pending,
    Running,
    Succeeded,
    /// Its `when` was false.
    Skipped,
    /// Its `depends` was false.
    Omitted,
    Failed,
    Error,
}

impl Phase {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }

    pub fn is_passed_over(self) -> bool {
        matches!(self, Self::Skipped | Self::Omitted)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}"))
    }
}

impl Node {
    pub fn stated_wait(&self) -> Option<StatedWait> {
        StatedWait::from_fields(&self.wait, &self.message)
    }

    pub fn set_wait(&mut self, stated: Option<StatedWait>) {
        (self.cause, self.wait, self.message) = StatedWait::into_fields(stated);
    }

    pub fn end(&mut self, Outcome { phase, message, cause }: Outcome, now: Timestamp) {
        (self.phase, self.message, self.finished_at) = (phase, abridged(message), Some(whole_seconds(now)));
        (self.cause, self.wait, self.daemoned) = (phase.is_failure().then_some(cause), None, false);
    }

    /// How a finished node has ended.
    pub fn outcome(&self) -> Outcome {
        let cause = self.cause.clone().unwrap_or(Cause::Completed);
        Outcome { phase: self.phase, message: self.message.clone(), cause }
    }

    /// Why it ended. `None` for a node that holds others, since that only repeats what happened inside it.
    pub fn own_cause(&self) -> Option<&Cause> {
        use NodeType::{Container, Pod, Skipped, Suspend};
        match (self.kind, self.phase) {
            (Pod | Container | Suspend, Phase::Succeeded) => Some(&Cause::Completed),
            (Pod | Container | Suspend | Skipped, _) => self.cause.as_ref(),
            _ => None,
        }
    }

    pub fn was_disrupted(&self) -> bool {
        self.cause.as_ref().is_some_and(Cause::is_disruption)
    }

    pub fn was_stopped(&self) -> bool {
        matches!(self.cause, Some(Cause::Halted(_)))
    }

    /// Whether the status shows that its pod was made. Such an attempt must never get another.
    pub fn has_had_pod(&self) -> bool {
        self.phase == Phase::Running || !self.host_node_name.is_empty()
    }

    /// The name of the template that it runs, wherever that is kept.
    pub fn template(&self) -> &str {
        self.template_ref.as_ref().map_or(&self.template_name, |reference| &reference.template)
    }

    /// Whether what comes after it may start.
    pub fn is_fulfilled(&self) -> bool {
        self.phase.is_finished() || self.daemoned
    }
}
