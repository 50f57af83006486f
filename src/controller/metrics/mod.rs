//! The `/metrics` page: the controller's own series, and those that manifests declare.
//!
//! No label of our own holds a user's text, so their number is fixed. `docs/monitoring.md` lists them.

mod declared;
mod hand_off;
mod share;

use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use self::declared::Declared;
pub use self::share::WorkflowMetrics;

const HAND_OFF_BUCKETS: [f64; 10] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

pub struct Metrics {
    registry: Registry,
    declared: Mutex<Declared>,
    pub leading: IntGauge,
    pub api_errors: IntCounterVec,
    pub executors: IntGauge,
    pub refusals: IntCounterVec,
    workflows: IntGaugeVec,
    workflows_ended: IntCounterVec,
    attempts: IntGaugeVec,
    attempts_ended: IntCounterVec,
    waits: IntGaugeVec,
    overdue: IntGauge,
    hand_offs: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("podreeve".into()), None)?;
        let gauge = |name, help| enrol(&registry, IntGauge::new(name, help)?);
        let gauges = |name, help, by| enrol(&registry, IntGaugeVec::new(Opts::new(name, help), &[by])?);
        let counters = |name, help, by| enrol(&registry, IntCounterVec::new(Opts::new(name, help), by)?);
        let hand_offs = HistogramOpts::new("hand_off_seconds", "From a step's record to the next step's pod");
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
            waits: gauges("waits", "Steps and workflows that wait", "reason")?,
            overdue: gauge("containers_overdue", "Containers that still run past the bound on their stop")?,
            hand_offs: enrol(&registry, Histogram::with_opts(hand_offs.buckets(HAND_OFF_BUCKETS.into()))?)?,
            declared: Mutex::default(),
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
        let mut page = TextEncoder::new().encode_to_string(&self.registry.gather()).ok()?;
        self.declared().write(&mut page, now).ok()?;
        Some(page)
    }

    pub fn waits(&self, reason: podreeve_model::status::Reason) -> IntGauge {
        self.waits.with_label_values(&[reason.label()])
    }

    fn declared(&self) -> MutexGuard<'_, Declared> {
        self.declared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn enrol<T: Collector + Clone + 'static>(registry: &Registry, series: T) -> prometheus::Result<T> {
    registry.register(Box::new(series.clone())).map(|()| series)
}
