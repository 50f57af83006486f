//! The rules for a CronWorkflow's own fields.

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::library::Library;
use super::scope::{Names, VisibleNames};
use super::tags::Scan;
use super::{SpecAndPath, SubmitState, Validator};
use crate::manifest::problem::Quoted;
use crate::manifest::schedule::time_zone;
use crate::manifest::{CronWorkflowSpec, Path, Problem, Schedule, Templates, WorkflowSpec};

pub(in crate::manifest) fn validate_cron(cron: &CronWorkflowSpec) -> Vec<Problem> {
    let (spec, templates) = (WorkflowSpec::default(), Templates::new());
    let subject =
        SpecAndPath { spec: &spec, path: Path::of("spec"), stage: SubmitState::Submitted, metadata: None };
    let library = Library::gather(&spec, &templates);
    let mut validator = Validator { subject: &subject, library: &library, home: None, problems: Vec::new() };
    validator.cron(cron, &subject.path);
    validator.problems
}

impl Validator<'_> {
    fn cron(&mut self, cron: &CronWorkflowSpec, path: &Path) {
        let listed = cron
            .schedules
            .iter()
            .enumerate()
            .map(|(index, it)| (it, path.field("schedules").item(index, "")));
        let single = (!cron.schedule.is_empty()).then(|| (&cron.schedule, path.field("schedule")));
        let schedules: Vec<_> = listed.chain(single).collect();
        if schedules.is_empty() {
            self.invalid(path.clone(), "a CronWorkflow needs at least one entry in `schedules`");
        }
        for (schedule, path) in schedules {
            if let Err(cause) = Schedule::parse(schedule, "", &TimeZone::UTC) {
                self.invalid(path, format!("{} is not a schedule: {cause}", Quoted(schedule)));
            }
        }
        if time_zone(&cron.timezone, &TimeZone::UTC).is_err() {
            let database = TimeZoneDatabase::bundled();
            let zones = database.available().map(|zone| zone.to_string());
            self.invalid(path.field("timezone"), format!("there is no time zone {}", Quoted(&cron.timezone)))
                .help("write an IANA name, such as `Europe/Berlin`")
                .suggest(&cron.timezone, zones);
        }
        if cron.starting_deadline_seconds.is_some_and(i64::is_negative) {
            self.invalid(path.field("startingDeadlineSeconds"), "a deadline cannot be negative");
        }

        let (names, none) = (Names::of_cron_workflow(), Names::default());
        let scope = VisibleNames::new(&names, &none);
        self.tags_in(&cron.when, &path.field("when"), &mut Scan::lenient(&scope));
        self.condition(&cron.when, &path.field("when"));
        if let Some(strategy) = &cron.stop_strategy {
            self.expression(&strategy.expression, &path.field("stopStrategy").field("expression"), &scope);
        }
    }
}
