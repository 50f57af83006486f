//! The `argo_workflows_*` metrics of Argo's controller whose meaning carries over, under its names and labels.
//!
//! Those whose labels hold users' names are in a [`SeriesSet`], which bounds their number and their size.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use podreeve_engine::pod::Pod;
use podreeve_engine::workflow::{Measure, Sample};
use podreeve_model::manifest::WorkflowTemplateRef;
use podreeve_model::status::{Lock, Phase};
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};

use super::series::SeriesSet;
use super::{log_messages, register};

const HISTOGRAMS: [&str; 4] = [
    "client_rate_limiter_latency",
    "k8s_request_duration",
    "operation_duration_seconds",
    "workflowtemplate_runtime",
];
/// The counters and gauges.
const NAMES: [&str; 17] = [
    "cronworkflows_concurrencypolicy_triggered",
    "cronworkflows_triggered_total",
    "error_count",
    "gauge",
    "is_leader",
    "k8s_request_total",
    "locks_held",
    "locks_pending",
    "locks_taken_total",
    "log_messages",
    "pod_pending_count",
    "pods_gauge",
    "pods_total_count",
    "total_count",
    "version",
    "workflow_condition",
    "workflowtemplate_triggered_total",
];
const LATENCY_BUCKETS: [f64; 12] = [0.01, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 60.0, 180.0];
/// OpenTelemetry's default buckets.
const RUNTIME_BUCKETS: [f64; 15] =
    [0., 5., 10., 25., 50., 75., 100., 250., 500., 750., 1000., 2500., 5000., 7500., 10000.];
/// Only this many locks are shown, those with the most waiters first.
const MAX_LOCKS: usize = 1000;
/// The longest name of a Kubernetes object. A mutex's name has no limit of its own.
const LABEL_LIMIT: usize = 253;

/// Whether a manifest's metric of this name would clash with one of these, or with a line of a histogram.
pub fn has_name(name: &str) -> bool {
    let of_histogram = ["_bucket", "_sum", "_count"].iter().filter_map(|suffix| name.strip_suffix(suffix));
    NAMES.contains(&name) || of_histogram.chain([name]).any(|name| HISTOGRAMS.contains(&name))
}

#[derive(Clone, Copy, Debug)]
pub enum ErrorCause {
    OperationPanic,
    CronWorkflowSubmissionError,
    CronWorkflowSpecError,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct LockCounts {
    pub held: i64,
    pub pending: i64,
}

pub struct ArgoMetrics {
    pub(super) registry: Registry,
    pub(super) is_leader: IntGauge,
    pub(super) workflows: IntGaugeVec,
    pub(super) conditions: IntGaugeVec,
    pub operation_duration: Histogram,
    pub rate_limiter_latency: Histogram,
    pods: IntGaugeVec,
    errors: IntCounterVec,
    requests: IntCounterVec,
    request_duration: HistogramVec,
    named: Mutex<SeriesSet>,
    /// Only the locks that are held or waited for.
    locks: Mutex<BTreeMap<Lock, LockCounts>>,
}

impl ArgoMetrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("argo_workflows".into()), None)?;
        let gauges =
            |name, help, by: &[&str]| register(&registry, IntGaugeVec::new(Opts::new(name, help), by)?);
        let counters =
            |name, help, by: &[&str]| register(&registry, IntCounterVec::new(Opts::new(name, help), by)?);
        let latency = |name: &str, help: &str| HistogramOpts::new(name, help).buckets(LATENCY_BUCKETS.into());
        let histogram = |name, help| register(&registry, Histogram::with_opts(latency(name, help))?);
        let by_request = &["kind", "verb", "status_code"];
        let platform = format!("{}/{}", std::env::consts::OS, go_architecture());
        counters("version", "The controller's build", &["version", "platform"])?
            .with_label_values(&[concat!("v", env!("CARGO_PKG_VERSION")), &platform])
            .inc();
        register(&registry, log_messages::counter()?)?;
        let metrics = Self {
            is_leader: register(
                &registry,
                IntGauge::new("is_leader", "1 on the replica that holds the Lease")?,
            )?,
            workflows: gauges("gauge", "Unfinished workflows", &["phase"])?,
            conditions: gauges(
                "workflow_condition",
                "Unfinished workflows by condition",
                &["type", "status"],
            )?,
            operation_duration: histogram("operation_duration_seconds", "The time of one reconcile")?,
            rate_limiter_latency: histogram("client_rate_limiter_latency", "A request's wait for its turn")?,
            pods: gauges("pods_gauge", "Steps' pods that have not ended", &["phase"])?,
            errors: counters("error_count", "Errors in the controller", &["cause"])?,
            requests: counters("k8s_request_total", "Requests to the API server", by_request)?,
            request_duration: register(
                &registry,
                HistogramVec::new(latency("k8s_request_duration", "The time of a request"), by_request)?,
            )?,
            named: Mutex::default(),
            locks: Mutex::default(),
            registry,
        };
        // An alert on a series that is absent never fires.
        for phase in ["Pending", "Running"] {
            metrics.workflows.with_label_values(&[phase]);
            metrics.pods.with_label_values(&[phase]);
        }
        for status in ["True", "False"] {
            metrics.conditions.with_label_values(&["PodRunning", status]);
        }
        use ErrorCause::{CronWorkflowSpecError, CronWorkflowSubmissionError, OperationPanic};
        for cause in [OperationPanic, CronWorkflowSubmissionError, CronWorkflowSpecError] {
            metrics.errors.with_label_values(&[format!("{cause:?}")]);
        }
        Ok(metrics)
    }

    pub fn error(&self, cause: ErrorCause) {
        self.errors.with_label_values(&[format!("{cause:?}")]).inc();
    }

    /// `status_code` is 0 if there was no answer.
    pub fn request(&self, kind: &str, verb: &str, status_code: u16, took: Duration) {
        let labels = [kind, verb, &status_code.to_string()];
        self.requests.with_label_values(&labels).inc();
        self.request_duration.with_label_values(&labels).observe(took.as_secs_f64());
    }

    pub fn cron_triggered(&self, namespace: &str, name: &str) {
        let labels = [("name", name), ("namespace", namespace)];
        self.count("cronworkflows_triggered_total", "Workflows that a CronWorkflow has started", &labels);
    }

    pub fn cron_policy_triggered(&self, namespace: &str, name: &str, policy: &str) {
        let labels = [("name", name), ("namespace", namespace), ("concurrency_policy", policy)];
        self.count(
            "cronworkflows_concurrencypolicy_triggered",
            "Runs that were skipped or replaced",
            &labels,
        );
    }

    /// Adds a pod to `pods_gauge`, or with -1 takes it out.
    pub fn add_pod(&self, pod: &Pod, change: i64) {
        if let phase @ ("Pending" | "Running") = pod.status.phase.as_str() {
            self.pods.with_label_values(&[phase]).add(change);
        }
    }

    /// Counts what has happened to a pod between two watch events.
    pub fn pod_changed(&self, before: Option<&Pod>, pod: &Pod) {
        let (namespace, phase) = (("namespace", pod.metadata.namespace.as_str()), pod.status.phase.as_str());
        if before.is_none_or(|before| before.status.phase != phase) {
            self.count("pods_total_count", "Pods that have entered a phase", &[("phase", phase), namespace]);
        }
        if let Some(reason) = pending_reason(pod).filter(|it| before.and_then(pending_reason) != Some(*it)) {
            self.count("pod_pending_count", "Pods that could not start", &[("reason", reason), namespace]);
        }
    }

    pub(super) fn workflow_entered(&self, namespace: &str, phase: Phase) {
        let labels = [("phase", &*phase.to_string()), ("namespace", namespace)];
        self.count("total_count", "Workflows that have entered a phase", &labels);
    }

    pub(super) fn template_triggered(&self, namespace: &str, template: &WorkflowTemplateRef, phase: &str) {
        let labels = [&template_labels(namespace, template)[..], &[("phase", phase)]].concat();
        self.count("workflowtemplate_triggered_total", "Workflows of a template, by phase entered", &labels);
    }

    pub(super) fn template_ran(&self, namespace: &str, template: &WorkflowTemplateRef, seconds: f64) {
        let (labels, measure) =
            (template_labels(namespace, template), Measure::Observe(seconds, RUNTIME_BUCKETS.into()));
        self.record(sample(
            "workflowtemplate_runtime",
            "The time of a template's workflows",
            &labels,
            measure,
        ));
    }

    pub(super) fn lock_taken(&self, lock: &Lock) {
        self.record(lock_sample("locks_taken_total", "Locks that were granted", lock, Measure::Count(1.0)));
    }

    pub(super) fn add_lock_requests(&self, lock: &Lock, is_held: bool, change: i64) {
        let mut locks = lock_of(&self.locks);
        let counts = locks.entry(lock.clone()).or_default();
        *(if is_held { &mut counts.held } else { &mut counts.pending }) += change;
        if *counts == LockCounts::default() {
            locks.remove(lock);
        }
    }

    /// Writes the series that are not in the registry.
    pub(super) fn write(&self, page: &mut String, now: Timestamp) -> fmt::Result {
        let mut gauges = SeriesSet::default();
        let locks = lock_of(&self.locks);
        let mut busiest: Vec<_> = locks.iter().collect();
        busiest.sort_by_key(|(_, counts)| -counts.pending);
        for (lock, LockCounts { held, pending }) in busiest.into_iter().take(MAX_LOCKS) {
            for (name, help, count) in
                [("locks_held", "A lock's holders", held), ("locks_pending", "A lock's waiters", pending)]
            {
                gauges.record("", lock_sample(name, help, lock, Measure::Add(*count as f64)), now);
            }
        }
        drop(locks);
        gauges.write(page, now)?;
        lock_of(&self.named).write(page, now)
    }

    pub(super) fn dropped(&self) -> u64 {
        lock_of(&self.named).dropped
    }

    fn count(&self, name: &str, help: &str, labels: &[(&str, &str)]) {
        self.record(sample(name, help, labels, Measure::Count(1.0)));
    }

    fn record(&self, sample: Sample) {
        lock_of(&self.named).record("", sample, Timestamp::now());
    }
}

fn lock_of<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn go_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// Why a Pending pod cannot start, unless it is only being set up.
fn pending_reason(pod: &Pod) -> Option<&str> {
    let unscheduled = pod.condition("PodScheduled").filter(|it| it.status == "False").map(|it| &it.reason);
    let reason = unscheduled.or_else(|| pod.statuses().find_map(|status| Some(&status.obstacle()?.reason)));
    reason.filter(|_| pod.status.phase == "Pending").map(String::as_str)
}

fn template_labels<'a>(namespace: &'a str, template: &'a WorkflowTemplateRef) -> [(&'a str, &'a str); 3] {
    let cluster_scope = if template.cluster_scope { "true" } else { "false" };
    [("name", &template.name), ("namespace", namespace), ("cluster_scope", cluster_scope)]
}

fn lock_sample(name: &str, help: &str, lock: &Lock, measure: Measure) -> Sample {
    let (kind, lock_name) = match lock {
        Lock::Mutex { name, .. } => ("mutex", name.clone()),
        Lock::Semaphore { name, key, .. } => ("semaphore", format!("{name}/{key}")),
    };
    // Argo calls the storage of every lock that is not in a database `configmap`.
    let labels = [
        ("type", kind),
        ("storage", "configmap"),
        ("lock_name", &lock_name),
        ("namespace", lock.namespace()),
    ];
    sample(name, help, &labels, measure)
}

fn sample(name: &str, help: &str, labels: &[(&str, &str)], measure: Measure) -> Sample {
    debug_assert!(has_name(name));
    let label = |(key, value): &(&str, &str)| {
        ((*key).to_owned(), value[..value.floor_char_boundary(LABEL_LIMIT)].to_owned())
    };
    Sample { name: name.into(), help: help.into(), labels: labels.iter().map(label).collect(), measure }
}
