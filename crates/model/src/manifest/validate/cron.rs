//! The rules for a CronWorkflow's own fields.

use jiff::Timestamp;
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
        match Schedule::parse(schedule, "", &TimeZone::UTC) {
            Err(cause) => {
                _ = problems.invalid(path, format!("{} is not a schedule: {cause}", Quoted(schedule)))
            }
            Ok(parsed)
                if !cron.suspend && parsed.next(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH).is_none() =>
            {
                problems
                    .fails_later(
                        path,
                        format!("{} never comes, because no year has such a day", Quoted(schedule)),
                    )
                    .help("correct the day, or set `suspend: true` if the workflow is only started by hand");
            }
            Ok(_) => {}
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
