//! The rules for a CronWorkflow's own fields.

use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;

use super::library::Library;
use super::scope::{Names, Scope};
use super::tags::Scan;
use super::{Stage, Subject, Validator};
use crate::manifest::problem::Quoted;
use crate::manifest::{CronWorkflowSpec, Path, Problem, Templates, WorkflowSpec, parse_duration};

pub(in crate::manifest) fn validate_cron(cron: &CronWorkflowSpec) -> Vec<Problem> {
    let (spec, templates) = (WorkflowSpec::default(), Templates::new());
    let subject = Subject { spec: &spec, path: Path::of("spec"), stage: Stage::Submitted, metadata: None };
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
            if let Err(cause) = read_schedule(schedule) {
                self.invalid(path, format!("{} is not a schedule: {cause}", Quoted(schedule)));
            }
        }
        if !is_time_zone(&cron.timezone) {
            let zones = jiff::tz::db().available().map(|zone| zone.to_string());
            self.invalid(path.field("timezone"), format!("there is no time zone {}", Quoted(&cron.timezone)))
                .help("write an IANA name, such as `Europe/Berlin`")
                .suggest(&cron.timezone, zones);
        }
        if cron.starting_deadline_seconds.is_some_and(i64::is_negative) {
            self.invalid(path.field("startingDeadlineSeconds"), "a deadline cannot be negative");
        }

        let (names, none) = (Names::of_cron_workflow(), Names::default());
        let scope = Scope::new(&names, &none);
        self.tags_in(&cron.when, &path.field("when"), &mut Scan::lenient(&scope));
        self.condition(&cron.when, &path.field("when"));
        if let Some(strategy) = &cron.stop_strategy {
            self.expression(&strategy.expression, &path.field("stopStrategy").field("expression"), &scope);
        }
    }
}

/// Go looks a zone up as a file, so the case of its letters counts.
fn is_time_zone(name: &str) -> bool {
    matches!(name, "" | "Local") || TimeZone::get(name).is_ok_and(|zone| zone.iana_name() == Some(name))
}

/// Accepts what Argo does: five fields or a nickname, after an optional zone.
fn read_schedule(schedule: &str) -> Result<(), String> {
    let mut schedule = schedule.trim();
    if let Some(zoned) = schedule.strip_prefix("CRON_TZ=").or_else(|| schedule.strip_prefix("TZ=")) {
        let (zone, rest) = zoned.split_once(' ').unwrap_or((zoned, ""));
        if !is_time_zone(zone) {
            return Err(format!("there is no time zone {}", Quoted(zone)));
        }
        schedule = rest.trim();
    }
    if let Some(interval) = schedule.strip_prefix("@every ") {
        let has_unit = interval.ends_with(char::is_alphabetic) && parse_duration(interval).is_ok();
        return if has_unit { Ok(()) } else { Err("`@every` takes a duration such as 90m".into()) };
    }
    let pattern = if schedule.starts_with('@') { schedule.to_owned() } else { plain_fields(schedule)? };
    let parser =
        CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    parser.build().parse(&pattern).map(drop).map_err(|error| error.to_string().escape_debug().collect())
}

/// Refuses the parser's extensions, which Argo lacks, and writes `?` as the `*` that it means there.
fn plain_fields(schedule: &str) -> Result<String, String> {
    let fields: Vec<_> = schedule.split_whitespace().collect();
    let [.., weekdays] = fields[..] else { return Err("it is empty".into()) };
    if fields.len() != 5 {
        return Err(format!("expected 5 fields (minute, hour, day, month, weekday), found {}", fields.len()));
    }
    let is_plain = |word: &str| {
        matches!(word, "*" | "?")
            || word.parse::<u32>().is_ok()
            || word.len() == 3 && word.chars().all(|letter| letter.is_ascii_alphabetic())
    };
    let mut words = fields.iter().flat_map(|field| field.split([',', '-', '/']));
    if let Some(word) = words.find(|word| !is_plain(word)) {
        return Err(format!("expected a number, a name or `*`, found {}", Quoted(word)));
    }
    let mut days =
        weekdays.split(',').flat_map(|range| range.split('/').next()).flat_map(|range| range.split('-'));
    if days.any(|day| day == "7") {
        return Err("weekdays run from 0, Sunday, to 6".into());
    }
    Ok(fields.join(" ").replace('?', "*"))
}
