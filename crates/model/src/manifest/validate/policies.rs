//! The rules for locks, caches and metrics.

use super::collector::Problems;
use super::has_tag;
use crate::manifest::problem::Quoted;
use crate::manifest::{Memoize, Metrics, Path, Synchronization, is_metric_name, parse_duration};

pub(super) fn check_locks(problems: &mut Problems, locks: Option<&Synchronization>, path: &Path) {
    let Some(locks) = locks else { return };
    if locks.mutexes.iter().chain(&locks.mutex).any(|mutex| mutex.name.is_empty()) {
        problems.invalid(path.clone(), "a mutex needs `name`");
    }
    for semaphore in
        locks.semaphores.iter().chain(&locks.semaphore).filter(|semaphore| semaphore.database.is_none())
    {
        if semaphore
            .config_map_key_ref
            .as_ref()
            .is_none_or(|size| size.name.is_empty() || size.key.is_empty())
        {
            problems.invalid(path.clone(), "a semaphore needs `configMapKeyRef`, with `name` and `key`");
        }
    }
}

pub(super) fn check_memoize(problems: &mut Problems, memoize: Option<&Memoize>, path: &Path) {
    let Some(Memoize { key, max_age, cache }) = memoize else { return };
    if key.is_empty() || cache.config_map.name.is_empty() {
        problems.invalid(path.clone(), "memoize needs `key` and `cache.configMap.name`");
    }
    if let (Err(cause), false) = (parse_duration(max_age), max_age.is_empty() || has_tag(max_age)) {
        problems.invalid(path.field("maxAge"), cause);
    }
}

pub(super) fn check_metrics(problems: &mut Problems, metrics: Option<&Metrics>, path: &Path) {
    for (index, metric) in metrics.iter().flat_map(|metrics| metrics.prometheus.iter().enumerate()) {
        let path = path.field("prometheus").item(index, &metric.name);
        check_prometheus_name(problems, &metric.name, path.field("name"));
        for (index, label) in metric.labels.iter().enumerate() {
            check_prometheus_name(problems, &label.key, path.field("labels").item(index, "").field("key"));
        }
        if metric.help.is_empty() {
            problems.invalid(path.clone(), "a metric needs `help`");
        }
        let values = [
            ("counter", metric.counter.as_ref().map(|counter| &counter.value)),
            ("gauge", metric.gauge.as_ref().map(|gauge| &gauge.value)),
            ("histogram", metric.histogram.as_ref().map(|histogram| &histogram.value)),
        ];
        for (kind, _) in values.iter().filter(|(_, value)| value.is_some_and(|value| value.is_empty())) {
            problems.invalid(path.field(kind), format!("a {kind} needs `value`"));
        }
        if metric
            .gauge
            .as_ref()
            .is_some_and(|gauge| gauge.realtime && gauge.value.contains("resourcesDuration."))
        {
            problems.invalid(path.field("gauge"), "`resourcesDuration` is not known in real time");
        }
    }
}

fn check_prometheus_name(problems: &mut Problems, name: &str, path: Path) {
    if !is_metric_name(name) && !has_tag(name) {
        problems
            .invalid(path, format!("{} is not a valid name", Quoted(name)))
            .help("use letters, digits and `_`, and do not start with a digit");
    }
}
