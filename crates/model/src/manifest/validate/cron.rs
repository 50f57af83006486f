//! The rules for a CronWorkflow's own fields.

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::collector::Problems;
use super::scope::{Names, VisibleNames};
use super::tags;
use super::tags::Scan;
use crate::manifest::problem::Quoted;
use crate::manifest::schedule::time_zone;
use crate::manifest::{CronWorkflowSpec, Path, Problem, Schedule};

pub(in crate::manifest) fn validate_cron(cron: &CronWorkflowSpec) -> Vec<Problem> {
    let (mut problems, path) = (Problems::default(), Path::of("spec"));
    check_timing(&mut problems, cron, &path);
    check_conditions(&mut problems, cron, &path);
    problems.into_vec()
}

fn check_timing(problems: &mut Problems, cron: &CronWorkflowSpec, path: &Path) {
    let listed =
        cron.schedules.iter().enumerate().map(|(index, it)| (it, path.field("schedules").item(index, "")));
    let single = (!cron.schedule.is_empty()).then(|| (&cron.schedule, path.field("schedule")));
    let schedules: Vec<_> = listed.chain(single).collect();
    if schedules.is_empty() {
        problems.invalid(path.clone(), "a CronWorkflow needs at least one entry in `schedules`");
    }
    for (schedule, path) in schedules {
        if let Err(cause) = Schedule::parse(schedule, "", &TimeZone::UTC) {
            problems.invalid(path, format!("{} is not a schedule: {cause}", Quoted(schedule)));
        }
    }
    if time_zone(&cron.timezone, &TimeZone::UTC).is_err() {
        let database = TimeZoneDatabase::bundled();
        let zones = database.available().map(|zone| zone.to_string());
        problems
            .invalid(path.field("timezone"), format!("there is no time zone {}", Quoted(&cron.timezone)))
            .help("write an IANA name, such as `Europe/Berlin`")
            .suggest(&cron.timezone, zones);
    }
    if cron.starting_deadline_seconds.is_some_and(i64::is_negative) {
        problems.invalid(path.field("startingDeadlineSeconds"), "a deadline cannot be negative");
    }
}

fn check_conditions(problems: &mut Problems, cron: &CronWorkflowSpec, path: &Path) {
    let (names, none) = (Names::of_cron_workflow(), Names::default());
    let scope = VisibleNames::new(&names, &none);
    tags::check_text(problems, &cron.when, &path.field("when"), &mut Scan::lenient(&scope));
    tags::check_when(problems, &cron.when, &path.field("when"));
    if let Some(strategy) = &cron.stop_strategy {
        tags::check_expression(
            problems,
            &strategy.expression,
            &path.field("stopStrategy").field("expression"),
            &scope,
        );
    }
}
