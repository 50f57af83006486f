//! What a timeline needs of a pod, in a form that can be kept after the pod has gone.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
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

/// One item of a reused pod.
#[derive(Clone, Debug, PartialEq)]
pub struct ItemRecord {
    /// The pod's name.
    pub pod: String,
    pub record: AttemptRecord,
}

/// What one container of a reused pod has told of one item, in its log or in its reports.
#[derive(Clone, Debug, Default)]
pub struct ItemContainer {
    pub began: Option<Timestamp>,
    /// Once the item has ended there.
    pub record: Option<Record>,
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
        let stages = stages::of_pod(pod, facts);
        Self { stages, usage: Usage::of(pod), memory_request_bytes: memory_request(pod) }
    }

    /// False for the record of an earlier attempt of the node, as from before a retry.
    pub fn is_of(&self, node: &Node) -> bool {
        self.stages.last().is_some_and(|last| Some(last.to) >= node.started_at)
    }
}

impl ItemRecord {
    pub fn new(pod: &Pod, containers: &BTreeMap<String, ItemContainer>, facts: &Facts) -> Self {
        let record = AttemptRecord {
            stages: stages::of_item(pod, containers, facts),
            usage: Usage::sum(containers.values().filter_map(|it| it.record.clone())),
            memory_request_bytes: memory_request(pod),
        };
        Self { pod: pod.metadata.name.clone(), record }
    }
}

fn memory_request(pod: &Pod) -> Option<u64> {
    let roles = pod.attempt_info().unwrap_or_default().roles;
    let mains = pod.spec.containers.iter().filter(|it| roles.get(&it.name) == Some(&Role::Main));
    let requests = mains.filter_map(|main| memory_bytes(&main.resources.requests.get("memory")?.0));
    requests.reduce(u64::saturating_add)
}

impl Usage {
    /// Known once its containers have ended.
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let ends = pod.statuses().filter_map(|status| status.terminated());
        Self::sum(ends.filter_map(|end| Record::from_message(&end.message)))
    }

    fn sum(records: impl Iterator<Item = Record>) -> Option<Self> {
        let usage = records.map(|it| (it.peak_memory_bytes, it.cpu_millis));
        let (peak_memory_bytes, millis) =
            usage.reduce(|a, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)))?;
        Some(Self {
            peak_memory_bytes,
            cpu: SignedDuration::from_millis(millis.try_into().unwrap_or(i64::MAX)),
        })
    }
}
