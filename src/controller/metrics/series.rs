//! A bounded set of the series whose names or labels come from users, in Prometheus' text format.
//!
//! The metrics that manifests declare have names and labels that are known only at run time, and any workflow can add
//! a series. Hence a writer of our own, which drops the series that was updated longest ago.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use jiff::Timestamp;
use podreeve_engine::workflow::{Measure, Sample};

/// Argo's, so that dashboards keep working.
const PREFIX: &str = "argo_workflows_";
/// Past this many, a new series replaces the one that was updated longest ago.
const SERIES_LIMIT: usize = 10_000;
/// The most bytes of a series' name, help and labels, and the most buckets.
const TEXT_LIMIT: usize = 2048;
const BUCKET_LIMIT: usize = 50;

type Key = (String, BTreeMap<String, String>);

#[derive(Default)]
pub struct SeriesSet {
    series: BTreeMap<Key, Series>,
    /// The samples and series that were past a limit.
    pub dropped: u64,
}

struct Series {
    help: String,
    value: SeriesValue,
    updated: Timestamp,
}

enum SeriesValue {
    Counter(f64),
    Gauge(f64),
    /// A real-time gauge of the time since the timestamp. It is dropped when the workflow with this UID ends.
    Running(Timestamp, String),
    /// Each bound with the count of values up to it, and the sum of all.
    Histogram(Vec<(f64, u64)>, f64),
}

impl SeriesValue {
    fn kind(&self) -> &'static str {
        match self {
            Self::Counter(_) => "counter",
            Self::Gauge(_) | Self::Running(..) => "gauge",
            Self::Histogram(..) => "histogram",
        }
    }

    fn empty(measure: &Measure) -> Self {
        match measure {
            Measure::Count(_) => Self::Counter(0.0),
            Measure::Set(_) | Measure::Add(_) | Measure::Running(_) => Self::Gauge(0.0),
            Measure::Observe(_, bounds) => {
                let mut bounds: Vec<_> = bounds.iter().copied().chain([f64::INFINITY]).collect();
                bounds.sort_by(f64::total_cmp);
                bounds.dedup();
                Self::Histogram(bounds.into_iter().map(|bound| (bound, 0)).collect(), 0.0)
            }
        }
    }
}

impl SeriesSet {
    pub fn record(
        &mut self,
        workflow_uid: &str,
        Sample { name, help, labels, measure }: Sample,
        now: Timestamp,
    ) {
        let empty = SeriesValue::empty(&measure);
        let size = name.len()
            + help.len()
            + labels.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        let same_name = self
            .series
            .range((name.clone(), BTreeMap::new())..)
            .next()
            .filter(|((known, _), _)| *known == name);
        let refusal = match &empty {
            _ if size > TEXT_LIMIT => Some("its name, help and labels are too long"),
            _ if same_name.is_some_and(|(_, known)| known.value.kind() != empty.kind()) => {
                Some("a metric of another type has its name")
            }
            SeriesValue::Histogram(buckets, _) if buckets.len() > BUCKET_LIMIT => {
                Some("it has too many buckets")
            }
            SeriesValue::Histogram(..) if labels.contains_key("le") => {
                Some("a histogram cannot have the label le")
            }
            _ => None,
        };
        if let Some(reason) = refusal {
            self.dropped += 1;
            return tracing::warn!(metric = name, reason, "a sample is dropped");
        }
        let key = (name, labels);
        if self.series.len() >= SERIES_LIMIT && !self.series.contains_key(&key) {
            let stalest =
                self.series.iter().min_by_key(|(_, series)| series.updated).map(|(key, _)| key.clone());
            self.dropped += u64::from(stalest.and_then(|key| self.series.remove(&key)).is_some());
        }
        let series = self.series.entry(key).or_insert(Series { help, value: empty, updated: now });
        series.updated = now;
        match (&mut series.value, measure) {
            (
                SeriesValue::Counter(total) | SeriesValue::Gauge(total),
                Measure::Count(step) | Measure::Add(step),
            ) => *total += step,
            (SeriesValue::Histogram(buckets, sum), Measure::Observe(value, _)) => {
                buckets.iter_mut().for_each(|(bound, count)| *count += u64::from(value <= *bound));
                *sum += value;
            }
            (gauge, Measure::Running(since)) => *gauge = SeriesValue::Running(since, workflow_uid.to_owned()),
            (gauge, Measure::Set(value) | Measure::Add(value)) => *gauge = SeriesValue::Gauge(value),
            (_, Measure::Count(_) | Measure::Observe(..)) => {} // refused above, as of another type
        }
    }

    /// Drops the gauges that a workflow has left running, as when it is deleted.
    pub fn forget(&mut self, workflow_uid: &str) {
        self.series.retain(
            |_, series| !matches!(&series.value, SeriesValue::Running(_, owner) if owner == workflow_uid),
        );
    }

    pub fn write(&self, page: &mut String, now: Timestamp) -> fmt::Result {
        let mut described = None;
        for ((name, labels), Series { help, value, .. }) in &self.series {
            if described.replace(name) != Some(name) {
                writeln!(
                    page,
                    "# HELP {PREFIX}{name} {}\n# TYPE {PREFIX}{name} {}",
                    escape(help),
                    value.kind()
                )?;
            }
            let labels: Vec<_> = labels
                .iter()
                .map(|(key, value)| format!("{key}=\"{}\"", escape(value).replace('"', "\\\"")))
                .collect();
            let mut line = |suffix: &str, bound: Option<String>, value: f64| {
                let labels = labels.iter().cloned().chain(bound).collect::<Vec<_>>().join(",");
                let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
                writeln!(page, "{PREFIX}{name}{suffix}{labels} {value}")
            };
            match value {
                SeriesValue::Counter(value) | SeriesValue::Gauge(value) => line("", None, *value)?,
                SeriesValue::Running(since, _) => line("", None, now.duration_since(*since).as_secs_f64())?,
                SeriesValue::Histogram(buckets, sum) => {
                    for (bound, count) in buckets {
                        line(
                            "_bucket",
                            Some(format!("le=\"{bound}\"").replace("inf", "+Inf")),
                            *count as f64,
                        )?;
                    }
                    line("_sum", None, *sum)?;
                    line("_count", None, buckets.last().map_or(0, |(_, count)| *count) as f64)?;
                }
            }
        }
        Ok(())
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(metrics: &mut SeriesSet, name: &str, label: &str, measure: Measure, second: i64) {
        let sample = Sample {
            name: name.into(),
            help: "h".into(),
            labels: [("l".into(), label.into())].into(),
            measure,
        };
        metrics.record("uid", sample, Timestamp::from_second(second).unwrap());
    }

    fn lines(metrics: &SeriesSet) -> Vec<String> {
        let mut page = String::new();
        metrics.write(&mut page, Timestamp::from_second(60).unwrap()).unwrap();
        page.lines().filter(|line| !line.starts_with('#')).map(|line| line.replace(PREFIX, "")).collect()
    }

    #[test]
    fn each_kind_is_written_and_a_label_stays_text() {
        let metrics = &mut SeriesSet::default();
        record(metrics, "c", "a\"} 9\n", Measure::Count(2.0), 0);
        record(metrics, "c", "a\"} 9\n", Measure::Count(1.0), 0);
        record(metrics, "c", "other type", Measure::Set(1.0), 0);
        record(metrics, "g", "x", Measure::Running(Timestamp::from_second(18).unwrap()), 0);
        record(metrics, "h", "x", Measure::Observe(3.0, vec![5.0, 1.0]), 0);
        let expected = [
            r#"c{l="a\"} 9\n"} 3"#,
            r#"g{l="x"} 42"#,
            r#"h_bucket{l="x",le="1"} 0"#,
            r#"h_bucket{l="x",le="5"} 1"#,
            r#"h_bucket{l="x",le="+Inf"} 1"#,
            r#"h_sum{l="x"} 3"#,
            r#"h_count{l="x"} 1"#,
        ];
        assert_eq!(lines(metrics), expected);
        assert_eq!(metrics.dropped, 1);
        metrics.forget("uid");
        assert!(!lines(metrics).iter().any(|line| line.starts_with("g{")));
    }

    #[test]
    fn past_the_limit_the_quietest_series_goes() {
        let metrics = &mut SeriesSet::default();
        (0..=SERIES_LIMIT).for_each(|n| record(metrics, "c", &n.to_string(), Measure::Count(1.0), n as i64));
        let lines = lines(metrics);
        assert_eq!((lines.len(), lines[0].as_str()), (SERIES_LIMIT, r#"c{l="1"} 1"#));
    }
}
