//! What a workflow or a template can ask for around its run: locks, a cache and metrics.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConfigMapKeyRef, Text, argo_types};

argo_types! {
    /// Argo 4 has only the plural fields, but the singular ones are still common.
    pub struct Synchronization {
        pub mutexes: Vec<Mutex>,
        pub mutex: Option<Mutex>,
        pub semaphores: Vec<Semaphore>,
        pub semaphore: Option<Semaphore>,
    }

    pub struct Mutex {
        pub name: String,
        pub namespace: String,
        pub database: bool,
    }

    pub struct Semaphore {
        pub config_map_key_ref: Option<ConfigMapKeyRef>,
        pub namespace: String,
        pub database: Option<Value>,
    }

    pub struct Cache {
        /// Only its name is used.
        pub config_map: ConfigMapKeyRef [required: true],
    }

    pub struct Metrics {
        pub prometheus: Vec<Metric>,
    }

    pub struct Metric {
        pub name: String [required: true],
        pub help: String [required: true],
        pub labels: Vec<MetricLabel>,
        pub when: Text,
        pub counter: Option<Counter>,
        pub gauge: Option<Gauge>,
        pub histogram: Option<Histogram>,
    }

    pub struct Counter {
        pub value: Text [required: true],
    }

    pub struct Histogram {
        pub value: Text [required: true],
        pub buckets: Vec<f64> [required: true],
    }

    pub struct Gauge {
        pub value: Text [required: true],
        pub realtime: bool [required: true],
        pub operation: GaugeOperation,
    }

    pub struct MetricLabel {
        pub key: String [required: true],
        pub value: Text [required: true],
    }

    pub struct Memoize {
        pub key: Text [required: true],
        pub max_age: Text [required: true],
        pub cache: Cache [required: true],
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GaugeOperation {
    #[default]
    #[serde(alias = "")]
    Set,
    Add,
    Sub,
}

impl Synchronization {
    pub fn has_locks(&self) -> bool {
        *self != Self::default()
    }
}

/// Whether Prometheus takes this as the name of a metric or a label.
pub fn is_metric_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
}
