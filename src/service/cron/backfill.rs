//! Makes the runs that a CronWorkflow's schedules name between two times.
//!
//! The runs are ordinary workflows that take turns by a mutex, so nothing has to stay running to start them,
//! and no pod needs the right to create workflows.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::{self, TimeZone};
use podreeve_engine::cron::{Trigger, new_workflow};
use podreeve_engine::edit;
use podreeve_model::manifest::Kind;
use podreeve_model::status::names;
use podreeve_template::go_layout;
use serde_json::{Value, json};

use crate::service::definitions::{self, Definition};
use crate::service::{Cluster, Error};

/// Argo's label for a backfill, whose value is the CronWorkflow's name.
const LABEL: &str = "workflows.argoproj.io/backfill";

pub struct Backfill {
    /// Tells this backfill's runs from those of another with the same times.
    pub name: String,
    /// As in Argo, a run that was due exactly at `start` is left out, and one at `end` is not.
    pub start: Timestamp,
    pub end: Timestamp,
    pub parallel: bool,
    /// The workflow parameter that gets each run's time.
    pub parameter: String,
    pub max_runs: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum BackfillError {
    #[error("the CronWorkflow is not valid: {0}")]
    Invalid(String),
    #[error("the start, {0:.0}, is not before the end, {1:.0}")]
    Backwards(Timestamp, Timestamp),
    #[error("that period has more than {0} runs; shorten it, or raise --maxworkflowcount")]
    TooMany(usize),
    #[error(
        "{text:?} is not a time; write 2030-01-31, 2030-01-31T09:00:00Z, or a time in the layout {layout:?}"
    )]
    NotATime { text: String, layout: String },
    #[error(
        "the zone in {0:?} does not tell its offset; write UTC, GMT, or a time such as 2030-01-31T09:00:00+01:00"
    )]
    AmbiguousZone(String),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Reads a time by a Go layout, or else as RFC 3339 or a date. One that names no zone is in UTC.
pub fn parse_time(text: &str, layout: &str) -> Result<Timestamp, BackfillError> {
    let by_layout = |zone| go_layout::parse(layout, text, &zone).map(|time| time.timestamp());
    let in_utc = by_layout(TimeZone::UTC);
    if layout.contains("MST") && in_utc != by_layout(TimeZone::fixed(tz::offset(1))) {
        return Err(BackfillError::AmbiguousZone(text.into()));
    }
    let is_date = text.parse::<Date>().is_ok_and(|date| date.to_string() == text);
    let standard = if is_date { format!("{text}T00:00:00Z").parse() } else { text.parse() };
    in_utc
        .or(standard.ok())
        .ok_or_else(|| BackfillError::NotATime { text: text.into(), layout: layout.into() })
}

/// The Workflow objects to create, earliest first.
pub async fn plan(
    cluster: &Cluster,
    cron: &Definition,
    backfill: &Backfill,
) -> Result<Vec<Value>, BackfillError> {
    let spec = &cron.object["spec"]["workflowSpec"];
    let reference = &spec["workflowTemplateRef"];
    let mut template = Value::Null;
    if let Some(name) = reference["name"].as_str().filter(|_| !backfill.parallel) {
        let kind = Kind::of_template(reference["clusterScope"] == true);
        let (cluster, resource) = definitions::collection(cluster, kind);
        template = cluster.get(resource, name).await?;
    }
    backfill.runs(cron, &template["spec"])
}

impl Backfill {
    /// `template` is the spec that the CronWorkflow's `workflowTemplateRef` names, if any.
    fn runs(&self, cron: &Definition, template: &Value) -> Result<Vec<Value>, BackfillError> {
        if self.start >= self.end {
            return Err(BackfillError::Backwards(self.start, self.end));
        }
        let timetable = super::timetable(&cron.object).map_err(BackfillError::Invalid)?;
        let times = timetable.after(self.start).take_while(|time| *time <= self.end);
        let times: Vec<_> = times.take(self.max_runs.saturating_add(1)).collect();
        if times.len() > self.max_runs {
            return Err(BackfillError::TooMany(self.max_runs));
        }
        let prefix = self.name_prefix(&cron.metadata.name);
        let run = |(position, time): (i64, Timestamp)| {
            let mut run = new_workflow(&cron.object, Trigger::Manual, time);
            // With its time in its name, a run is not made twice when an interrupted backfill is repeated.
            run["metadata"]["name"] = format!("{prefix}-{}", time.as_second()).into();
            run["metadata"]["namespace"] = json!(cron.metadata.namespace);
            run["metadata"]["labels"][LABEL] = json!(cron.metadata.name);
            let printed = go_layout::format(go_layout::PRINTED, &time.to_zoned_datetime(TimeZone::UTC));
            edit::set_parameter(&mut run["spec"], &self.parameter, &printed);
            if !self.parallel {
                take_turn(&mut run["spec"], template, &prefix, position);
            }
            run
        };
        Ok((0..).zip(times).map(run).collect())
    }

    /// A prefix that is too long ends in a hash instead, so that it stays distinct.
    fn name_prefix(&self, cron: &str) -> String {
        let (whole, limit) = (format!("{cron}-{}", self.name), Kind::CronWorkflow.longest_name());
        if whole.len() <= limit {
            return whole;
        }
        format!("{}{:08x}", &whole[..whole.floor_char_boundary(limit - 8)], names::hash(&whole))
    }
}

/// Adds the mutex to the run's locks. Waiting workflows get a mutex by priority, so each later run has a lower one.
fn take_turn(spec: &mut Value, template: &Value, mutex: &str, position: i64) {
    // A field of the run's spec hides the template's, so the template's value is carried over.
    let effective = |pointer| spec.pointer(pointer).or(template.pointer(pointer));
    let mut mutexes =
        effective("/synchronization/mutexes").and_then(Value::as_array).cloned().unwrap_or_default();
    mutexes.push(json!({"name": mutex}));
    let priority = effective("/priority").and_then(Value::as_i64).unwrap_or(0).saturating_sub(position);
    let patch = json!({"priority": priority.max(i32::MIN.into()), "synchronization": {"mutexes": mutexes}});
    json_patch::merge(spec, &patch);
}

#[cfg(test)]
mod tests {
    use super::*;

    const RFC_1123: &str = "Mon, 02 Jan 2006 15:04:05 MST";

    fn backfill(start: &str, end: &str) -> Backfill {
        let [start, end] = [start, end].map(|text| parse_time(text, RFC_1123).unwrap());
        Backfill { name: "fix".into(), start, end, parallel: false, parameter: "day".into(), max_runs: 2 }
    }

    fn daily() -> Definition {
        let spec = json!({"schedules": ["@daily"], "workflowSpec": {"workflowTemplateRef": {"name": "t"}}});
        Definition::new(json!({"metadata": {"name": "c", "namespace": "n"}, "spec": spec})).unwrap()
    }

    #[test]
    fn each_time_after_the_start_gets_a_run_that_waits_for_the_one_before() {
        let template = json!({"priority": 5, "synchronization": {"mutexes": [{"name": "db"}]}});
        let runs = backfill("2030-01-01", "2030-01-03").runs(&daily(), &template).unwrap();
        let [first, last] = &runs[..] else { panic!("{runs:?}") };
        assert_eq!(first["metadata"]["name"], "c-fix-1893542400");
        assert_eq!(last["metadata"]["annotations"][names::SCHEDULED_TIME], "2030-01-03T00:00:00Z");
        let parameters = json!([{"name": "day", "value": "2030-01-02 00:00:00 +0000 UTC"}]);
        assert_eq!(first["spec"]["arguments"]["parameters"], parameters);
        assert_eq!(last["spec"]["synchronization"]["mutexes"], json!([{"name": "db"}, {"name": "c-fix"}]));
        assert_eq!([&first["spec"]["priority"], &last["spec"]["priority"]], [5, 4]);

        let parallel = Backfill { parallel: true, ..backfill("2030-01-01", "2030-01-03") };
        assert!(parallel.runs(&daily(), &Value::Null).unwrap()[0]["spec"]["synchronization"].is_null());
    }

    #[test]
    fn a_period_that_is_backwards_or_too_long_is_refused_whole() {
        let runs = |start, end| backfill(start, end).runs(&daily(), &Value::Null);
        assert!(matches!(runs("2030-01-03", "2030-01-01"), Err(BackfillError::Backwards(..))));
        assert!(matches!(runs("2030-01-01", "2030-01-04"), Err(BackfillError::TooMany(2))));
    }

    #[test]
    fn long_names_stay_valid_and_distinct() {
        let backfill = backfill("2030-01-01", "2030-01-03");
        let [a, b] = ["a", "b"].map(|last| backfill.name_prefix(&("c".repeat(51) + last)));
        assert!(a != b && a.len() == 52, "{a} {b}");
    }

    #[test]
    fn a_time_is_read_in_argos_form_and_in_standard_ones() {
        let read = |text, layout| parse_time(text, layout).map(|time| time.to_string()).ok();
        for text in ["Wed, 02 Jan 2030 00:00:00 GMT", "2030-01-02", "2030-01-02T01:00:00+01:00"] {
            assert_eq!(read(text, RFC_1123).unwrap(), "2030-01-02T00:00:00Z");
        }
        assert_eq!(read("02.01.2030", "02.01.2006").unwrap(), "2030-01-02T00:00:00Z");
        for text in ["Wed, 02 Jan 2030 00:00:00 CET", "2030-01-02T09:00:00", "yesterday"] {
            assert_eq!(read(text, RFC_1123), None);
        }
    }
}
