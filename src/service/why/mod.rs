//! Explains what a workflow or a pod waits for, why it failed, or why it lingers. It changes nothing.
//!
//! This module gathers the facts, and [`diagnosis`] draws the findings from them. Logs and process lists
//! can be slow to fetch, so [`look_up`] adds them in a second step.

mod controller;
mod facts;
pub mod json;
mod lookup;

use jiff::Timestamp;
use podreeve_engine::diagnosis::lingering::{ExaminedPod, OwnerKind, REPORT_AFTER, Reserved};
use podreeve_engine::diagnosis::{self, Facts, Finding, SuggestedFlags};
use podreeve_model::status::Workflow;

pub(super) use self::facts::gather;
pub use self::facts::image_pull_events;
pub use self::lookup::{Evidence, look_up};
use super::{Cluster, Error, Selector, Source};
use crate::kubernetes::kinds::PODS;

pub struct WorkflowDiagnosis {
    pub workflow: Workflow,
    pub findings: Vec<Finding>,
    /// Why the pods could not be read, in which case the findings come from the workflow alone.
    pub pods_forbidden: Option<Error>,
}

pub struct PodDiagnosis {
    pub pod: ExaminedPod,
    /// There is always at least one.
    pub findings: Vec<Finding>,
    /// As in [`LingeringPods`].
    pub unreadable_owners: usize,
}

pub struct LingeringPods {
    /// One for each pod that lingers, the oldest first.
    pub findings: Vec<Finding>,
    /// What those pods reserve together.
    pub reserved: Reserved,
    /// How many pods were examined.
    pub examined: usize,
    /// How many of the pods' owners could not be read. They are taken to be unfinished.
    pub unreadable_owners: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum WhyError {
    #[error(transparent)]
    UnreadablePod(#[from] serde_json::Error),
    #[error(transparent)]
    Request(#[from] Error),
}

/// `flags` go into the commands that the findings suggest.
pub async fn workflow(
    source: &Source,
    name: &str,
    flags: SuggestedFlags,
) -> Result<WorkflowDiagnosis, Error> {
    let mut facts = new_facts(flags);
    let workflow = source.workflow(name).await?;
    let (pods, pods_forbidden) = source.pods_if_allowed(&workflow).await?;
    facts.recorded = source.recorded(&workflow).await?;
    if let Some(cluster) = source.cluster() {
        facts::gather(cluster, &workflow, &pods, &mut facts).await;
    }
    let findings = diagnosis::of_workflow(&workflow, &pods, &facts);
    Ok(WorkflowDiagnosis { workflow, findings, pods_forbidden })
}

/// Any pod, whoever made it. One of Podreeve's own is also diagnosed as a step of its workflow.
pub async fn pod(cluster: &Cluster, name: &str, flags: SuggestedFlags) -> Result<PodDiagnosis, WhyError> {
    let mut facts = new_facts(flags);
    let examined = ExaminedPod::read(&cluster.get(PODS, name).await?)?;
    let (pod, mut findings) = (&examined.pod, Vec::new());
    if let Some(owner) = &examined.owner
        && owner.kind == OwnerKind::Workflow
        && pod.attempt_info().is_some()
        && let Ok(workflow) = cluster.workflow(&owner.name).await
        && workflow.metadata.uid == owner.uid
    {
        facts::gather(cluster, &workflow, std::slice::from_ref(pod), &mut facts).await;
        findings = diagnosis::of_step(&workflow, pod, &facts);
    }
    let (lingering, unreadable_owners) =
        find_lingering(cluster, std::slice::from_ref(&examined), &mut facts).await;
    findings.extend(lingering.into_iter().map(|(_, finding)| finding));
    if findings.is_empty() {
        findings.push(examined.describe());
    }
    Ok(PodDiagnosis { pod: examined, findings, unreadable_owners })
}

/// The pods that are still there though their work is done, whoever made them.
pub async fn lingering(cluster: &Cluster, flags: SuggestedFlags) -> Result<LingeringPods, WhyError> {
    let mut facts = new_facts(flags);
    let pods = cluster.list(PODS, &Selector::default()).await?;
    let pods = pods.iter().map(ExaminedPod::read).collect::<Result<Vec<_>, _>>()?;
    let (mut found, unreadable_owners) = find_lingering(cluster, &pods, &mut facts).await;
    found.retain(|(_, finding)| {
        finding.since.is_none_or(|since| facts.now.duration_since(since) >= REPORT_AFTER)
    });
    found.sort_by_key(|(_, finding)| finding.since);

    let mut reserved = Reserved::default();
    found.iter().for_each(|(pod, _)| reserved.add(&pod.reserved));
    let findings = found.into_iter().map(|(_, finding)| finding).collect();
    Ok(LingeringPods { findings, reserved, examined: pods.len(), unreadable_owners })
}

fn new_facts(flags: SuggestedFlags) -> Facts {
    Facts { now: Timestamp::now(), flags, ..Facts::default() }
}

/// Those of `pods` that linger, and how many of their owners could not be read.
async fn find_lingering<'p>(
    cluster: &Cluster,
    pods: &'p [ExaminedPod],
    facts: &mut Facts,
) -> (Vec<(&'p ExaminedPod, Finding)>, usize) {
    let deleted = pods.iter().map(|it| &it.pod).filter(|pod| pod.is_deleted());
    let (hosts, (outcomes, unreadable_owners), refusals) = tokio::join!(
        facts::unready_hosts(cluster, deleted),
        facts::owner_outcomes(cluster, pods),
        facts::write_refused_events(cluster)
    );
    facts.add_events(&refusals);
    facts.hosts = hosts;
    let outcome = |pod: &ExaminedPod| outcomes.get(&pod.owner.as_ref()?.uid);
    let found = pods.iter().filter_map(|pod| Some((pod, pod.lingers(outcome(pod), facts)?)));
    (found.collect(), unreadable_owners)
}
