//! What a timeline needs of a pod, in a form that can be kept after the pod has gone.

use jiff::SignedDuration;
use podreeve_model::manifest::memory_bytes;
use podreeve_model::status::Node;
use podreeve_protocol::Record;

use super::{Span, stages};
use crate::diagnosis::Facts;
use crate::pod::{Pod, Role};

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct AttemptRecord {
    /// From the pod's creation to its end.
    pub stages: Vec<Span>,
    pub usage: Option<Usage>,
    /// Of its main containers together.
    pub memory_request_bytes: Option<u64>,
}

/// Of all its containers together.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub peak_memory_bytes: u64,
    pub cpu: SignedDuration,
}

impl AttemptRecord {
    /// For a pod that has ended.
    pub fn of(pod: &Pod, facts: &Facts) -> Self {
        let roles = pod.attempt_info().unwrap_or_default().roles;
        let mains = pod.spec.containers.iter().filter(|it| roles.get(&it.name) == Some(&Role::Main));
        let requests = mains.filter_map(|main| memory_bytes(&main.resources.requests.get("memory")?.0));
        Self {
            stages: stages::of_pod(pod, facts),
            usage: Usage::of(pod),
            memory_request_bytes: requests.reduce(u64::saturating_add),
        }
    }

    /// False for the record of an earlier attempt of the node, as from before a retry.
    pub fn is_of(&self, node: &Node) -> bool {
        self.stages.last().is_some_and(|last| Some(last.to) >= node.started_at)
    }
}

impl Usage {
    /// Known once its containers have ended.
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let ends = pod.statuses().filter_map(|status| status.terminated());
        let usage = ends
            .filter_map(|end| Record::from_message(&end.message))
            .map(|it| (it.peak_memory_bytes, it.cpu_millis));
        let (peak_memory_bytes, millis) =
            usage.reduce(|a, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)))?;
        Some(Self {
            peak_memory_bytes,
            cpu: SignedDuration::from_millis(millis.try_into().unwrap_or(i64::MAX)),
        })
    }
}
