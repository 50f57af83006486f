//! Dividing one attempt's time into stages, by its node, its pod, its executors' records and Events.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Node, NodeType, Phase};
use podreeve_protocol::{Millis, Record};
use serde::{Deserialize, Serialize};

use super::{AttemptRecord, ItemContainer};
use crate::diagnosis::Facts;
use crate::diagnosis::warm::PodKind;
use crate::pod::{ContainerStatus, MAIN, Pod, Role};

/// The archive stores these by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It has a node and no pod: a lock, a quota, the API server, or the items before it in a reused pod.
    Queued,
    Scheduling,
    Pulling,
    /// Volumes, the network, init containers and input artifacts.
    Starting,
    Running,
    /// From the stop signal, or the command's end, until its last container has ended.
    Stopping,
    Suspended,
    /// Its pod has gone, and with it the times of its stages.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub stage: Stage,
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Stage {
    /// The stages of a pod come first.
    pub const ALL: [Self; 8] = [
        Self::Queued,
        Self::Scheduling,
        Self::Pulling,
        Self::Starting,
        Self::Running,
        Self::Stopping,
        Self::Suspended,
        Self::Unknown,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Scheduling => "scheduling",
            Self::Pulling => "pulling",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Suspended => "suspended",
            Self::Unknown => "unknown",
        }
    }
}

impl Span {
    pub fn duration(&self) -> SignedDuration {
        self.to.duration_since(self.from)
    }
}

pub(crate) fn spans(node: &Node, pod: Option<&Pod>, facts: &Facts) -> Vec<Span> {
    let start = node.started_at.unwrap_or_default();
    let mut end = node.finished_at.filter(|_| node.phase.is_finished()).unwrap_or(facts.now);
    let own_pod = pod.filter(|pod| PodKind::of(pod) != PodKind::Reused);
    let of_item = facts.items.get(&node.id).map(|item| &item.record);
    let mut marks = match (own_pod, of_item.or_else(|| facts.record_of(node))) {
        _ if node.kind == NodeType::Suspend => return between(&[(Stage::Suspended, start)], end),
        (Some(pod), _) => {
            end = if pod.is_over() { end_of(pod).unwrap_or(end) } else { facts.now };
            let mut marks = marks(pod, ContainerTimes::of, facts);
            // The containers of a warm pod run before its command does.
            if node.phase == Phase::Pending && PodKind::of(pod) == PodKind::Ahead {
                marks.retain(|(stage, _)| *stage != Stage::Running);
            }
            marks
        }
        (None, Some(AttemptRecord { stages, .. })) => {
            end = stages.last().map_or(end, |last| last.to);
            stages.iter().map(|span| (span.stage, span.from)).collect()
        }
        (None, None) if node.has_had_pod() => return between(&[(Stage::Unknown, start)], end),
        (None, None) => Vec::new(),
    };
    // A warm pod that was ready when its step became due has cost that step nothing.
    if let Some(ready) = marks.iter().position(|(stage, time)| *stage == Stage::Queued && *time <= start) {
        marks.drain(..=ready);
    }
    let start = marks.first().map_or(start, |(_, first)| refined(start, *first));
    between(&[vec![(Stage::Queued, start)], marks].concat(), end)
}

/// The stages of a pod that has ended, without the wait before it was created.
pub(super) fn of_pod(pod: &Pod, facts: &Facts) -> Vec<Span> {
    between(&marks(pod, ContainerTimes::of, facts), end_of(pod).unwrap_or(facts.now))
}

/// The start of a reused pod, the wait for the item's turn there, and the item's own stages.
pub(super) fn of_item(pod: &Pod, containers: &BTreeMap<String, ItemContainer>, facts: &Facts) -> Vec<Span> {
    let times = |status: &ContainerStatus| match containers.get(&status.name) {
        Some(ItemContainer { record: Some(record), .. }) => ContainerTimes::of_record(record),
        told => ContainerTimes { started: told.and_then(|it| it.began), stopped: None, ended: None },
    };
    let ends = containers.values().map(|it| ContainerTimes::of_record(it.record.as_ref()?).ended);
    let end = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
    // An item that has no record still runs, or was killed with its container.
    let end = end.or_else(|| end_of(pod).filter(|_| pod.is_over()));
    between(&marks(pod, times, facts), end.unwrap_or(facts.now))
}

fn end_of(pod: &Pod) -> Option<Timestamp> {
    pod.statuses().filter_map(|status| ContainerTimes::of(status).ended).max()
}

/// From when each stage began.
fn between(marks: &[(Stage, Timestamp)], end: Timestamp) -> Vec<Span> {
    let start = marks.first().map_or(end, |(_, time)| *time);
    // The times come from several clocks, and most have lost their fraction, so none may run backwards.
    let mut spans: Vec<Span> = Vec::new();
    let ends = marks.iter().skip(1).map(|(_, time)| *time).chain([end]);
    for ((stage, _), to) in marks.iter().zip(ends) {
        let from = spans.last().map_or(start, |span| span.to);
        spans.push(Span { stage: *stage, from, to: to.min(end).max(from) });
    }
    spans
}

/// Refines a stored time, which is in whole seconds, by the exact time that follows it, as a local pod has.
/// The lost fraction would otherwise show as a wait.
pub(super) fn refined(stored: Timestamp, next: Timestamp) -> Timestamp {
    let latest = stored.checked_add(SignedDuration::from_secs(1)).unwrap_or(stored);
    if next.subsec_nanosecond() == 0 { stored } else { next.clamp(stored, latest) }
}

/// When each stage that the pod has reached began. A warm pod's wait for its command is `Queued`.
fn marks(
    pod: &Pod,
    times: impl Fn(&ContainerStatus) -> ContainerTimes,
    facts: &Facts,
) -> Vec<(Stage, Timestamp)> {
    let mut marks =
        Vec::from_iter(pod.metadata.creation_timestamp.map(|created| (Stage::Scheduling, created)));
    if pod.spec.node_name.is_empty() {
        return marks;
    }
    let scheduled = pod.condition("PodScheduled").and_then(|it| it.last_transition_time);
    // A local pod has no scheduling stage: it is created only once it can run.
    marks.retain(|_| scheduled.is_some());
    marks.extend(scheduled.or(pod.status.start_time).map(|time| (Stage::Starting, time)));

    let info = pod.attempt_info();
    let is_main = |status: &&ContainerStatus| match &info {
        Some(info) => info.roles.get(&status.name) == Some(&Role::Main),
        None => status.name == MAIN,
    };
    let mains: Vec<_> = pod.statuses().filter(is_main).map(times).collect();
    let started = mains.iter().filter_map(|main| main.started).min();
    let mut pulls = facts.pulls(pod);
    // A sidecar's image is pulled while the command runs.
    pulls.retain(|pull| started.is_none_or(|started| pull.began.first < started));
    pulls.sort_by_key(|pull| pull.began.first);
    for pull in pulls {
        marks.push((Stage::Pulling, pull.began.first));
        let ended = pull.ended.map(|ended| started.map_or(ended, |started| ended.min(started)));
        marks.extend(ended.map(|ended| (Stage::Starting, ended)));
    }
    let is_warm = info.as_ref().is_some_and(|info| !info.warm.is_empty());
    if let Some(ready) = pod.statuses().filter_map(container_start).max().filter(|_| is_warm) {
        // The kubelet's time has lost its fraction.
        let latest = ready.checked_add(SignedDuration::from_secs(1)).unwrap_or(ready);
        marks.push((Stage::Queued, started.map_or(ready, |started| started.min(latest))));
    }
    if let Some(started) = started {
        let stopped = mains.iter().filter_map(|main| main.stopped).min();
        let ended = mains.iter().map(|main| main.ended).collect::<Option<Vec<_>>>();
        marks.push((Stage::Running, started));
        marks.extend(stopped.or_else(|| ended?.into_iter().max()).map(|time| (Stage::Stopping, time)));
    }
    marks
}

fn container_start(status: &ContainerStatus) -> Option<Timestamp> {
    status.terminated().map_or(status.state.running.as_ref().and_then(|it| it.started_at), |it| it.started_at)
}

/// One container's times: its command's if the executor has left a record, and else the kubelet's.
struct ContainerTimes {
    started: Option<Timestamp>,
    stopped: Option<Timestamp>,
    ended: Option<Timestamp>,
}

impl ContainerTimes {
    fn of(status: &ContainerStatus) -> Self {
        let end = status.terminated().filter(|_| status.was_created());
        match (end, end.and_then(|end| Record::from_message(&end.message))) {
            (_, Some(record)) => Self::of_record(&record),
            (Some(end), None) => Self { started: end.started_at, stopped: None, ended: end.finished_at },
            (None, None) => Self {
                started: status.state.running.as_ref().and_then(|it| it.started_at),
                stopped: None,
                ended: None,
            },
        }
    }

    fn of_record(record: &Record) -> Self {
        let time = |millis: Millis| Timestamp::from_millisecond(millis).ok();
        Self {
            started: record.started_at.and_then(time),
            stopped: record.stopped_at.and_then(time),
            ended: time(record.finished_at),
        }
    }
}
