//! One workflow's contribution to the metrics. It is subtracted from each gauge when the workflow's worker exits.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_engine::reconciler::{Event, Output};
use podreeve_model::status::{NodeType, Phase, Reason, Wait, Workflow};

use super::Metrics;
use super::argo_workflow::ArgoWorkflowMetrics;
use super::step_latency::StepLatency;
use crate::controller::events::{Transition, TransitionKind};

pub struct WorkflowMetrics {
    metrics: Arc<Metrics>,
    workflow_uid: String,
    /// The resource version from which `counts` were taken.
    version: Option<String>,
    counts: Vec<(Gauge, i64)>,
    /// Waits for writes that the cluster denies, which the stored status therefore cannot show.
    denials: Vec<Reason>,
    overdue: i64,
    step_latency: StepLatency,
    argo: ArgoWorkflowMetrics,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gauge {
    Workflows(Phase),
    Attempts(Phase),
    Waits(Reason),
    PodRunning(bool),
}

impl WorkflowMetrics {
    /// The workflow counts as Pending until its worker has read it.
    pub fn new(metrics: Arc<Metrics>, workflow_uid: String) -> Self {
        let (version, counts, overdue, step_latency) =
            (Some(String::new()), Vec::new(), 0, StepLatency::default());
        let mut this = Self {
            metrics,
            workflow_uid,
            version,
            counts,
            denials: Vec::new(),
            overdue,
            step_latency,
            argo: ArgoWorkflowMetrics::default(),
        };
        this.set(vec![(Gauge::Workflows(Phase::Pending), 1)]);
        this
    }

    pub fn handle(&mut self, event: &Event, now: Timestamp) {
        if let Some(took) = self.step_latency.handle(event, now) {
            self.metrics.step_latency.observe(took.as_secs_f64());
        }
    }

    /// Takes the samples out of the output of a poll that began at `now`.
    pub fn polled(&mut self, output: &mut Output, now: Timestamp) {
        self.metrics
            .argo
            .operation_duration
            .observe(Timestamp::now().duration_since(now).as_secs_f64().max(0.0));
        self.step_latency.record_requests(output.requests.iter().map(|request| &request.kind));
        self.set_overdue(output.overdue as i64);
        self.set_denials(output.denials.iter().map(|denial| denial.problem.reason()).collect());
        for recovery in &output.recoveries {
            self.metrics.recoveries.with_label_values(&[recovery.label()]).inc();
        }
        for sample in output.samples.drain(..) {
            self.metrics.record_declared(&self.workflow_uid, sample, now);
        }
    }

    /// Takes the stored workflow and its new transitions. A resource version that was already counted costs nothing.
    pub fn stored(&mut self, workflow: Option<&Workflow>, transitions: &[Transition]) {
        let version = workflow.map(|workflow| &workflow.metadata.resource_version);
        if self.version.as_ref() != version {
            self.version = version.cloned();
            self.set(workflow.map(count).unwrap_or_default());
            self.argo.stored(&self.metrics.argo, workflow);
        }
        for Transition { node, change, .. } in transitions {
            match (node, change) {
                (None, TransitionKind::Ended(phase, _)) => {
                    self.metrics.workflows_ended.with_label_values(&[&phase.to_string()]).inc();
                }
                (Some(node), TransitionKind::Ended(phase, Some(cause))) if node.kind == NodeType::Pod => {
                    self.metrics.attempts_ended.with_label_values(&[&phase.to_string(), cause.label()]).inc();
                }
                _ => {}
            }
        }
    }

    fn set(&mut self, counts: Vec<(Gauge, i64)>) {
        let before = std::mem::replace(&mut self.counts, counts);
        // Only the difference is added, so that a scrape never sees the workflow twice or not at all.
        let mut changes: BTreeMap<_, _> = self.counts.iter().copied().collect();
        before.into_iter().for_each(|(gauge, count)| *changes.entry(gauge).or_default() -= count);
        for (gauge, change) in changes {
            let Metrics { workflows, attempts, waits, argo, .. } = &*self.metrics;
            match gauge {
                Gauge::Workflows(phase) => {
                    workflows.with_label_values(&[phase.to_string()]).add(change);
                    argo.workflows.with_label_values(&[phase.to_string()]).add(change);
                }
                Gauge::Attempts(phase) => attempts.with_label_values(&[phase.to_string()]).add(change),
                Gauge::Waits(reason) => waits.with_label_values(&[reason.to_string()]).add(change),
                Gauge::PodRunning(holds) => {
                    let status = if holds { "True" } else { "False" };
                    argo.conditions.with_label_values(&["PodRunning", status]).add(change);
                }
            }
        }
    }

    fn set_denials(&mut self, reasons: Vec<Reason>) {
        if reasons != self.denials {
            reasons.iter().for_each(|reason| self.metrics.waits(*reason).inc());
            std::mem::replace(&mut self.denials, reasons)
                .iter()
                .for_each(|reason| self.metrics.waits(*reason).dec());
        }
    }

    fn set_overdue(&mut self, count: i64) {
        self.metrics.overdue.add(count - std::mem::replace(&mut self.overdue, count));
    }
}

impl Drop for WorkflowMetrics {
    fn drop(&mut self) {
        self.set(Vec::new());
        self.argo.stored(&self.metrics.argo, None);
        self.set_overdue(0);
        self.set_denials(Vec::new());
        self.metrics.custom().forget(&self.workflow_uid);
    }
}

fn count(workflow: &Workflow) -> Vec<(Gauge, i64)> {
    let status = &workflow.status;
    if status.is_finished() {
        return Vec::new();
    }
    let waits = |wait: &Option<Wait>| wait.as_ref().map(|wait| Gauge::Waits(wait.reason()));
    let nodes = status.nodes.values().filter(|node| !node.phase.is_finished());
    let of_nodes = nodes.flat_map(|node| {
        [(node.kind == NodeType::Pod).then_some(Gauge::Attempts(node.phase)), waits(&node.wait)]
    });
    let own = [Some(Gauge::Workflows(status.phase.unwrap_or_default())), waits(&status.wait)];
    let mut counts = BTreeMap::new();
    of_nodes.chain(own).flatten().for_each(|gauge| *counts.entry(gauge).or_default() += 1);
    counts.insert(Gauge::PodRunning(counts.contains_key(&Gauge::Attempts(Phase::Running))), 1);
    counts.into_iter().collect()
}
