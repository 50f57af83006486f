//! What a user can ask of a CronWorkflow beyond [`definitions`](super::definitions): its next runs, a
//! suspension, and a backfill.

pub mod backfill;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_engine::cron::{Cron, CronStatus, Timetable};
use serde_json::{Value, json};

use super::definitions::Definition;
use super::{Cluster, Error};
use crate::kubernetes::kinds::CRON_WORKFLOWS;

#[derive(Clone, Debug, PartialEq)]
pub enum NextRuns {
    /// Empty if the schedules name no later time.
    At(Vec<Timestamp>),
    Suspended,
    /// Its `stopStrategy` holds.
    Stopped,
    /// With what is wrong with its spec.
    Invalid(String),
}

pub fn status(cron: &Definition) -> CronStatus {
    Cron::read(&cron.object).status
}

/// Its cron expressions, as they are written.
pub fn schedules(cron: &Definition) -> Vec<&str> {
    let spec = &cron.object["spec"];
    let written = podreeve_model::json::items(&spec["schedules"]).chain([&spec["schedule"]]);
    written.filter_map(Value::as_str).filter(|text| !text.is_empty()).collect()
}

/// The next `count` scheduled times. `when` and `concurrencyPolicy` may still skip their runs.
pub fn next_runs(cron: &Definition, now: Timestamp, count: usize) -> NextRuns {
    match timetable(&cron.object) {
        Err(reason) => NextRuns::Invalid(reason),
        Ok(_) if cron.object["spec"]["suspend"] == true => NextRuns::Suspended,
        Ok(_) if status(cron).phase == "Stopped" => NextRuns::Stopped,
        Ok(timetable) => NextRuns::At(timetable.after(now).take(count).collect()),
    }
}

pub async fn set_suspended(
    cluster: &Cluster,
    cron: &Definition,
    suspended: bool,
) -> Result<Definition, Error> {
    let (cluster, patch) =
        (cluster.within(&cron.metadata.namespace), json!({"spec": {"suspend": suspended}}));
    Definition::new(cluster.merge(CRON_WORKFLOWS, &cron.metadata.name, &patch).await?)
}

/// A client cannot see the controller's time zone, which is UTC unless its pod sets another.
fn timetable(cron: &Value) -> Result<Timetable, String> {
    Timetable::of(cron, &TimeZone::UTC)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_three(spec: Value, status: Value) -> NextRuns {
        let metadata = json!({"name": "c", "creationTimestamp": "2030-01-01T00:00:07Z"});
        let cron = Definition::new(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
        next_runs(&cron, "2030-01-01T12:00:00Z".parse().unwrap(), 3)
    }

    fn at(times: [&str; 3]) -> NextRuns {
        NextRuns::At(times.map(|time| format!("2030-01-{time}Z").parse().unwrap()).into())
    }

    #[test]
    fn the_next_runs_come_from_every_schedule_in_its_zone() {
        let spec = json!({"schedules": ["0 9 * * *", "0 9,22 * * *"], "timezone": "Asia/Tokyo"});
        assert_eq!(next_three(spec, json!({})), at(["01T13:00:00", "02T00:00:00", "02T13:00:00"]));
        let interval = json!({"schedule": "@every 5h"});
        assert_eq!(next_three(interval, json!({})), at(["01T15:00:07", "01T20:00:07", "02T01:00:07"]));
    }

    #[test]
    fn no_time_is_promised_for_a_cron_workflow_that_will_not_run() {
        assert_eq!(
            next_three(json!({"schedule": "@daily", "suspend": true}), json!({})),
            NextRuns::Suspended
        );
        assert_eq!(next_three(json!({"schedule": "@daily"}), json!({"phase": "Stopped"})), NextRuns::Stopped);
        assert!(matches!(next_three(json!({"schedule": "daily"}), json!({})), NextRuns::Invalid(_)));
    }
}
