//! What pods, Events and the archive add to a workflow that is already read: its findings, a page of its timeline, and
//! one step's pod.
//!
//! A large workflow may have thousands of pods, of which only those that matter to the answer are read.

use std::collections::BTreeSet;

use futures::stream::{self, StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::diagnosis::outline::Outline;
use podreeve_engine::diagnosis::warm::{self, Item};
use podreeve_engine::diagnosis::{self, Event, Facts, Finding, SuggestedFlags, Topic};
use podreeve_engine::pod::{Pod, WATCH_LABEL};
use podreeve_engine::timeline::{Attempt, AttemptRecord, Timeline};
use podreeve_model::status::{Node, Workflow, has_pod, names};

use super::logs::{ItemLogs, ItemQuery};
use super::top::{RunningStep, Sampler};
use super::why::{self, Evidence};
use super::{Cluster, Error, Selector, Source, timeline};
use crate::kubernetes::kinds::EVENTS;

/// Up to this many nodes, all pods are listed.
pub(super) const MAX_SMALL: usize = 300;
const MAX_FAILED_PODS: usize = 16;
const MAX_CONCURRENT_READS: usize = 16;
const TIMELINE_PAGE_SIZE: usize = 100;
/// Listing a container's processes takes an exec, which a step that has only just begun is not worth.
const INSPECT_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub struct Findings {
    pub findings: Vec<(Finding, Vec<Evidence>)>,
    /// Why the pods could not be read, in which case the findings come from the workflow alone.
    pub pods_forbidden: Option<Error>,
}

pub struct TimelinePage {
    pub timeline: Timeline,
    /// The indices of the page's attempts. Failures come on the first pages, then what runs, then the critical path.
    pub shown: Vec<usize>,
    pub pages: usize,
}

pub struct StepDetails {
    pub pod: Result<Option<Pod>, Error>,
    pub events: Result<Vec<Event>, Error>,
    /// Once it has ended.
    pub record: Option<AttemptRecord>,
    /// While it runs.
    pub usage: Option<RunningStep>,
}

pub fn is_large(workflow: &Workflow) -> bool {
    workflow.status.nodes.len() > MAX_SMALL
}

/// The cluster, if it has too many of the workflow's pods to list.
fn too_many_pods<'s>(source: &'s Source, workflow: &Workflow) -> Option<&'s Cluster> {
    source.cluster().filter(|_| is_large(workflow) && !workflow.is_from_archive())
}

pub async fn findings(source: &Source, workflow: &Workflow) -> Result<Findings, Error> {
    let pods = match too_many_pods(source, workflow) {
        Some(cluster) => open_and_failed_pods(cluster, workflow).await,
        None => source.pods(workflow).await,
    };
    let (pods, pods_forbidden) = match pods {
        Err(forbidden @ Error::Forbidden(_)) => (Vec::new(), Some(forbidden)),
        pods => (pods?, None),
    };
    let mut facts = recorded_facts(source, workflow).await?;
    if let Some(cluster) = source.cluster() {
        facts.flags = SuggestedFlags::Cluster(String::new());
        why::gather(cluster, workflow, &pods, &mut facts).await;
    }
    let mut findings = diagnosis::of_workflow(workflow, &pods, &facts);
    for finding in findings.iter_mut().filter(|it| matches!(it.topic, Topic::Running | Topic::Serving)) {
        if finding.since.is_none_or(|since| facts.now.duration_since(since) < INSPECT_AFTER) {
            finding.lookups.clear();
        }
    }
    Ok(Findings { findings: why::look_up(source, findings).await, pods_forbidden })
}

async fn open_and_failed_pods(cluster: &Cluster, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
    let mut pods = cluster.pods_with_label(workflow, WATCH_LABEL).await?;
    let mut failed: Vec<_> = workflow.status.nodes.values().filter(|node| node.phase.is_failure()).collect();
    failed.retain(|node| has_pod(node) && !workflow.tree().is_superseded(node));
    failed.sort_by_key(|node| (node.was_stopped(), node.finished_at));
    failed.truncate(MAX_FAILED_PODS);
    failed.retain(|node| pods.iter().all(|pod| pod.node_id() != Some(&node.id)));
    let mut more = pods_of(cluster, workflow, failed).await?;
    more.retain(|pod| pods.iter().all(|known| known.metadata.uid != pod.metadata.uid));
    pods.extend(more);
    Ok(pods)
}

/// The nodes' own pods, and the reused pods that the others may have run in.
pub(super) async fn pods_of(
    cluster: &Cluster,
    workflow: &Workflow,
    nodes: Vec<&Node>,
) -> Result<Vec<Pod>, Error> {
    let reads: Vec<_> = nodes.iter().map(|node| cluster.pod_of(&workflow.metadata, node)).collect();
    let pods: Vec<_> = stream::iter(reads).buffer_unordered(MAX_CONCURRENT_READS).try_collect().await?;
    let mut pods: Vec<_> = pods.into_iter().flatten().collect();
    let podless = nodes.iter().filter(|node| pods.iter().all(|pod| pod.node_id() != Some(&node.id)));
    let started = podless.filter(|node| node.has_had_pod() || warm::running_pod(workflow, node).is_some());
    let loops: BTreeSet<_> = started.filter_map(|node| Some(Item::of(workflow, node)?.reuse)).collect();
    if !loops.is_empty() {
        let all = cluster.pods(workflow).await?.into_iter();
        pods.extend(all.filter(|pod| warm::reuse_of(pod).is_some_and(|reuse| loops.contains(&reuse))));
    }
    Ok(pods)
}

async fn recorded_facts(source: &Source, workflow: &Workflow) -> Result<Facts, Error> {
    Ok(Facts { recorded: source.recorded(workflow).await?, now: Timestamp::now(), ..Facts::default() })
}

impl TimelinePage {
    /// With the start and end of each attempt, but not its stages.
    pub fn from_status(workflow: &Workflow, page: usize) -> Self {
        let timeline = Timeline::of(workflow, &[], &Facts { now: Timestamp::now(), ..Facts::default() });
        let mut all: Vec<_> = (0..timeline.attempts.len()).collect();
        let urgency = |it: &Attempt| (!it.phase.is_failure(), it.phase.is_finished(), !it.critical);
        all.sort_by_key(|at| urgency(&timeline.attempts[*at]));
        let pages = all.len().div_ceil(TIMELINE_PAGE_SIZE).max(1);
        let mut shown = all.chunks(TIMELINE_PAGE_SIZE).nth(page.min(pages - 1)).unwrap_or_default().to_vec();
        shown.sort_unstable();
        Self { timeline, shown, pages }
    }

    /// Pods change neither which attempts there are, nor their order.
    pub async fn read(source: &Source, workflow: &Workflow, page: usize) -> Result<Self, Error> {
        let Self { timeline, shown, pages } = Self::from_status(workflow, page);
        let nodes = shown.iter().filter_map(|at| workflow.status.nodes.get(&timeline.attempts[*at].node));
        let nodes: Vec<_> = nodes.collect();
        let pods = match too_many_pods(source, workflow) {
            Some(cluster) => pods_of(cluster, workflow, nodes.clone()).await,
            None => source.pods(workflow).await,
        };
        let pods = if matches!(pods, Err(Error::Forbidden(_))) { Vec::new() } else { pods? };
        let mut facts = recorded_facts(source, workflow).await?;
        if let Some(cluster) = source.cluster().filter(|_| !pods.is_empty()) {
            timeline::gather(cluster, &pods, ItemQuery::marks(workflow, nodes), &mut facts).await;
        }
        Ok(Self { timeline: Timeline::of(workflow, &pods, &facts), shown, pages })
    }
}

/// For a node that [`has_pod`]. The use of CPU is known from the second call with the same `sampler`.
pub async fn step(source: &Source, workflow: &Workflow, node: &Node, sampler: &mut Sampler) -> StepDetails {
    let pods = match source.cluster() {
        Some(cluster) if !workflow.is_from_archive() => pods_of(cluster, workflow, vec![node]).await,
        _ => source.pods(workflow).await,
    };
    let known = pods.as_deref().unwrap_or_default();
    let current = Outline::new(workflow, known).pod(node);
    let items = match source.cluster().filter(|_| current.is_none()) {
        Some(cluster) => Some(ItemLogs::find(cluster, known, ItemQuery::marks(workflow, [node])).await),
        None => None,
    };
    let found = current.or_else(|| items.as_ref()?.pod_of(&node.id));
    let mut facts = Facts { now: Timestamp::now(), ..Facts::default() };
    let name = found.map_or_else(|| names::pod_name(workflow.name(), node), |pod| pod.metadata.name.clone());
    let events = match source.cluster() {
        Some(cluster) => pod_events(cluster, workflow, &name, &mut facts).await,
        None => Ok(Vec::new()),
    };
    let (record, usage) = match current {
        Some(pod) if pod.is_over() => (Some(AttemptRecord::of(pod, &facts)), None),
        Some(pod) => (None, sampler.sample(source, workflow, std::slice::from_ref(pod)).await.pop()),
        None => {
            facts.recorded = source.recorded(workflow).await.unwrap_or_default();
            facts.items = items.map(|items| items.records(&facts)).unwrap_or_default();
            (facts.record_of(node).cloned(), None)
        }
    };
    let found = found.cloned();
    StepDetails { pod: pods.map(|_| found), events, record, usage }
}

/// Oldest first. They are found by the pod's name, since they outlast it, and so they include a restart's.
async fn pod_events(
    cluster: &Cluster,
    workflow: &Workflow,
    name: &str,
    facts: &mut Facts,
) -> Result<Vec<Event>, Error> {
    let selector = Selector::fields(format!("involvedObject.kind=Pod,involvedObject.name={name}"));
    facts.add_events(&cluster.list(EVENTS, &selector).await?);
    let mut events: Vec<_> = facts.events.values().flatten().cloned().collect();
    events.retain(|event| Some(event.last) >= workflow.metadata.creation_timestamp);
    events.sort_by_key(|event| event.last);
    Ok(events)
}
