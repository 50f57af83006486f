//! A CronWorkflow's schedule, and the times that it names.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use super::parse_duration;
use super::problem::Quoted;

#[derive(Clone, Debug)]
pub enum Schedule {
    Every(SignedDuration),
    Pattern(Box<Cron>, TimeZone),
}

impl Schedule {
    /// Accepts what Argo does: five fields or a nickname, after an optional zone that overrides `zone`.
    /// `local` is the zone of a schedule that names none.
    pub fn parse(schedule: &str, zone: &str, local: &TimeZone) -> Result<Self, String> {
        let schedule = schedule.trim();
        let zoned = schedule.strip_prefix("CRON_TZ=").or_else(|| schedule.strip_prefix("TZ="));
        let (zone, schedule) =
            zoned.map_or((zone, schedule), |zoned| zoned.split_once(' ').unwrap_or((zoned, "")));
        let (zone, schedule) = (time_zone(zone, local)?, schedule.trim());
        if let Some(interval) = schedule.strip_prefix("@every ") {
            let interval = parse_duration(interval).ok().filter(|_| interval.ends_with(char::is_alphabetic));
            let interval = interval.ok_or("`@every` takes a duration such as 90m")?;
            return Ok(Self::Every(SignedDuration::from_secs(interval.as_secs().max(1))));
        }
        let pattern = if schedule.starts_with('@') { schedule.to_owned() } else { plain_fields(schedule)? };
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron =
            parser.build().parse(&pattern).map_err(|error| error.to_string().escape_debug().to_string())?;
        Ok(Self::Pattern(cron.into(), zone))
    }

    /// The first time after `after`. An interval is counted from `origin`.
    ///
    /// As in Argo, a pattern matches the clock on the wall: a time that daylight saving skips has
    /// no run, and one that it repeats has two.
    pub fn next(&self, origin: Timestamp, after: Timestamp) -> Option<Timestamp> {
        let mut from = Timestamp::from_second(after.as_second() + 1).ok()?;
        let (cron, zone) = match self {
            Self::Pattern(cron, zone) => (cron, zone),
            Self::Every(interval) => {
                let early = (origin.as_second() - from.as_second()).rem_euclid(interval.as_secs());
                return from.checked_add(SignedDuration::from_secs(early)).ok();
            }
        };
        loop {
            let offset = zone.to_offset(from);
            let wall = cron.find_next_occurrence(&offset.to_datetime(from), true).ok()?;
            let found = offset.to_timestamp(wall).ok()?;
            match zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if change <= found => from = change,
                _ => return Some(found),
            }
        }
    }
}

/// Go looks a zone up as a file, so the case of its letters counts. No name means the controller's own.
pub(super) fn time_zone(name: &str, local: &TimeZone) -> Result<TimeZone, String> {
    match name {
        "" | "Local" => Ok(local.clone()),
        _ => TimeZoneDatabase::bundled()
            .get(name)
            .ok()
            .filter(|zone| zone.iana_name() == Some(name))
            .ok_or_else(|| format!("there is no time zone {}", Quoted(name))),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn times(schedule: &str, after: &str, count: usize) -> Vec<String> {
        let (schedule, origin) =
            (Schedule::parse(schedule, "Europe/Berlin", &TimeZone::UTC).unwrap(), after.parse().unwrap());
        let all = std::iter::successors(Some(origin), |last| schedule.next(origin, *last));
        all.skip(1).take(count).map(|time| time.to_string()).collect()
    }

    #[test]
    fn a_time_that_daylight_saving_skips_has_no_run() {
        assert_eq!(
            times("30 2 * * *", "2026-03-28T00:00:00Z", 2),
            ["2026-03-28T01:30:00Z", "2026-03-30T00:30:00Z"]
        );
    }

    #[test]
    fn a_time_that_daylight_saving_repeats_has_two() {
        assert_eq!(
            times("30 2 * * *", "2026-10-24T12:00:00Z", 3),
            ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z", "2026-10-26T01:30:00Z"]
        );
    }

    #[test]
    fn a_schedules_own_zone_wins_and_either_kind_of_day_matches() {
        assert_eq!(
            times("CRON_TZ=Asia/Kolkata 0 9 13 * FRI", "2026-01-08T00:00:00Z", 2),
            ["2026-01-09T03:30:00Z", "2026-01-13T03:30:00Z"]
        );
    }

    #[test]
    fn an_interval_counts_from_its_origin() {
        assert_eq!(
            times("@every 90s", "2026-01-01T00:00:07Z", 2),
            ["2026-01-01T00:01:37Z", "2026-01-01T00:03:07Z"]
        );
    }

    #[test]
    fn a_day_that_never_comes_has_no_time() {
        assert!(times("0 0 30 2 *", "2026-01-01T00:00:00Z", 1).is_empty());
    }
}
