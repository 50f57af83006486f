//! The `/metrics` page: the controller's own series, those that carry over from Argo, and those that manifests declare.
//!
//! No label of the controller's own series holds a user's text, so their number is bounded. `docs/monitoring.md`
//! lists them.

mod argo;
mod argo_workflow;
mod log_messages;
mod per_workflow;
mod series;
mod step_latency;

use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use podreeve_engine::workflow::Sample;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use self::argo::ArgoMetrics;
pub use self::argo::ErrorCause;
pub use self::log_messages::LogCounter;
pub use self::per_workflow::WorkflowMetrics;
use self::series::SeriesSet;

const STEP_LATENCY_BUCKETS: [f64; 10] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

pub struct Metrics {
    registry: Registry,
    custom: Mutex<SeriesSet>,
    pub argo: ArgoMetrics,
    leading: IntGauge,
    pub spans_dropped: IntCounter,
    pub api_errors: IntCounterVec,
    pub executors: IntGauge,
    pub refusals: IntCounterVec,
    workflows: IntGaugeVec,
    workflows_ended: IntCounterVec,
    attempts: IntGaugeVec,
    attempts_ended: IntCounterVec,
    recoveries: IntCounterVec,
    waits: IntGaugeVec,
    overdue: IntGauge,
    step_latency: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("podreeve".into()), None)?;
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        let gauges = |name, help, by| register(&registry, IntGaugeVec::new(Opts::new(name, help), &[by])?);
        let counters = |name, help, by| register(&registry, IntCounterVec::new(Opts::new(name, help), by)?);
        let step_latency =
            HistogramOpts::new("hand_off_seconds", "From a step's record to the next step's pod");
        let metrics = Self {
            leading: gauge("leading", "1 on the replica that holds the Lease")?,
            api_errors: counters("api_errors_total", "Requests that failed", &["resource", "code"][..])?,
            executors: gauge("executors", "Executors that are connected")?,
            refusals: counters("channel_refusals_total", "Connections that were turned away", &["code"])?,
            workflows: gauges("workflows", "Unfinished workflows", "phase")?,
            workflows_ended: counters("workflows_ended_total", "Workflows that have ended", &["phase"])?,
            attempts: gauges("attempts", "Unfinished attempts", "phase")?,
            attempts_ended: counters(
                "attempts_ended_total",
                "Attempts that have ended",
                &["phase", "cause"],
            )?,
            recoveries: counters(
                "recoveries_total",
                "Restarts, raised memory limits and checkpoints",
                &["kind"],
            )?,
            waits: gauges("waits", "Steps and workflows that wait", "reason")?,
            overdue: gauge("containers_overdue", "Containers that still run past the bound on their stop")?,
            step_latency: register(
                &registry,
                Histogram::with_opts(step_latency.buckets(STEP_LATENCY_BUCKETS.into()))?,
            )?,
            spans_dropped: register(
                &registry,
                IntCounter::new("spans_dropped_total", "Spans that the collector did not get")?,
            )?,
            argo: ArgoMetrics::new()?,
            custom: Mutex::default(),
            registry,
        };
        // Prometheus cannot see an increase in a series that begins at 1.
        for phase in ["Succeeded", "Failed", "Error"] {
            metrics.workflows_ended.with_label_values(&[phase]);
        }
        Ok(metrics)
    }

    /// In Prometheus' text format.
    pub fn page(&self, now: Timestamp) -> Option<String> {
        const DROPPED: &str = "podreeve_workflow_metrics_dropped_total";
        let families = [self.registry.gather(), self.argo.registry.gather()].concat();
        let mut page = TextEncoder::new().encode_to_string(&families).ok()?;
        let dropped = self.argo.dropped() + self.custom().dropped;
        writeln!(page, "# HELP {DROPPED} Samples and series with users' labels that were past a limit")
            .ok()?;
        writeln!(page, "# TYPE {DROPPED} counter\n{DROPPED} {dropped}").ok()?;
        self.argo.write(&mut page, now).ok()?;
        self.custom().write(&mut page, now).ok()?;
        Some(page)
    }

    pub fn set_leading(&self) {
        self.leading.set(1);
        self.argo.is_leader.set(1);
    }

    /// Records a sample of a metric that a manifest declares. Two metrics of one name would spoil the whole page.
    fn record_declared(&self, workflow_uid: &str, sample: Sample, now: Timestamp) {
        if argo::has_name(&sample.name) {
            self.custom().dropped += 1;
            let reason = "one of the controller's metrics has its name";
            return tracing::warn!(metric = sample.name, reason, "a sample is dropped");
        }
        self.custom().record(workflow_uid, sample, now);
    }

    pub fn waits(&self, reason: podreeve_model::status::Reason) -> IntGauge {
        self.waits.with_label_values(&[reason.label()])
    }

    fn custom(&self) -> MutexGuard<'_, SeriesSet> {
        self.custom.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn register<T: Collector + Clone + 'static>(registry: &Registry, series: T) -> prometheus::Result<T> {
    registry.register(Box::new(series.clone())).map(|()| series)
}
