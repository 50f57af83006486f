//! Dates and durations, with the methods of Go's `time` package.

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Span, ZonedDateTime};

use crate::error::{Evaluated, excerpt, fail};
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;
use crate::go::duration::{self, HOUR, MINUTE, SECOND};
use crate::go::layout::{self, MONTHS, WEEKDAYS};

/// Go counts time from the year 1: this many seconds before 1970.
const ZERO: i64 = -62_135_596_800;

/// What `date()` tries when it is given no layout.
const LAYOUTS: [&str; 7] = [
    "2006-01-02",
    "15:04:05",
    "2006-01-02 15:04:05",
    layout::RFC3339,
    "02 Jan 06 15:04 MST",
    "Monday, 02-Jan-06 15:04:05 MST",
    "Mon, 02 Jan 2006 15:04:05 MST",
];

pub const FUNCTIONS: &[Function] = &[
    function("now", 0..=0, |a| Ok(a.resources.now().into())),
    function("date", 1..=3, date),
    function("duration", 1..=1, |a| parse_duration(a.text(0)?).map(Value::Duration)),
    function("timezone", 1..=1, |a| zone(a, 0).map(Value::Zone)),
];

pub const METHODS: &[Function] = &[
    function("String", 1..=1, |a| Ok(a.any(0).to_text().into())),
    function("Format", 2..=2, |a| {
        a.resources.meter.step(a.text(1)?.len())?;
        Ok(layout::format(a.text(1)?, a.time(0)?).into())
    }),
    function("Year", 1..=1, |a| int(a.time(0)?.year())),
    function("Month", 1..=1, |a| a.time(0).map(|t| Value::Named(t.month(), MONTHS[t.month() as usize - 1]))),
    function("Day", 1..=1, |a| int(a.time(0)?.day())),
    function("YearDay", 1..=1, |a| int(a.time(0)?.day_of_year())),
    function("Weekday", 1..=1, |a| {
        let day = a.time(0)?.weekday().to_sunday_zero_offset();
        Ok(Value::Named(day, WEEKDAYS[day as usize]))
    }),
    function("Hour", 1..=1, |a| int(a.time(0)?.hour())),
    function("Minute", 1..=1, |a| int(a.time(0)?.minute())),
    function("Second", 1..=1, |a| int(a.time(0)?.second())),
    function("Nanosecond", 1..=1, |a| int(a.time(0)?.subsec_nanosecond())),
    function("Unix", 1..=1, |a| int(unix(a.time(0)?, SECOND))),
    function("UnixMilli", 1..=1, |a| int(unix(a.time(0)?, 1_000_000))),
    function("UnixMicro", 1..=1, |a| int(unix(a.time(0)?, 1_000))),
    function("UnixNano", 1..=1, |a| int(unix(a.time(0)?, 1))),
    function("IsZero", 1..=1, |a| Ok((since_zero(a.time(0)?) == 0).into())),
    function("IsDST", 1..=1, |a| {
        a.time(0).map(|t| t.time_zone().to_offset_info(t.timestamp()).dst().is_dst().into())
    }),
    function("Add", 2..=2, |a| add(a.time(0)?, a.duration(1)?)),
    function("AddDate", 4..=4, |a| in_range(add_date(a.time(0)?, a.int(1)?, a.int(2)?, a.int(3)?))),
    function("Sub", 2..=2, |a| Ok(Value::Duration(between(a.time(1)?, a.time(0)?)))),
    function("Before", 2..=2, |a| Ok((a.time(0)? < a.time(1)?).into())),
    function("After", 2..=2, |a| Ok((a.time(0)? > a.time(1)?).into())),
    function("In", 2..=2, |a| Ok(a.time(0)?.with_time_zone(zone(a, 1)?).into())),
    function("UTC Local", 1..=1, |a| Ok(a.time(0)?.with_time_zone(TimeZone::UTC).into())),
    function("Location", 1..=1, |a| Ok(Value::Zone(a.time(0)?.time_zone().clone()))),
    function("Truncate", 2..=2, |a| to_multiple(a, false)),
    function("Round", 2..=2, |a| to_multiple(a, true)),
    function("Abs", 1..=1, |a| Ok(Value::Duration(a.duration(0)?.saturating_abs()))),
    function("Hours", 1..=1, |a| Ok((a.duration(0)? as f64 / HOUR as f64).into())),
    function("Minutes", 1..=1, |a| Ok((a.duration(0)? as f64 / MINUTE as f64).into())),
    function("Seconds", 1..=1, |a| Ok((a.duration(0)? as f64 / SECOND as f64).into())),
    function("Milliseconds", 1..=1, |a| int(a.duration(0)? / 1_000_000)),
    function("Microseconds", 1..=1, |a| int(a.duration(0)? / 1_000)),
    function("Nanoseconds", 1..=1, |a| int(a.duration(0)?)),
];

fn int(number: impl Into<i64>) -> Evaluated<Value> {
    Ok(Value::Int(number.into()))
}

fn in_range(time: Result<ZonedDateTime, jiff::Error>) -> Evaluated<Value> {
    time.map(Value::from).or_else(|_| fail("the date is outside the years -9999 to 9999"))
}

/// Go's zero time, which stands for a date that could not be read.
pub fn zero() -> Evaluated<Value> {
    from_unix(ZERO)
}

pub fn from_unix(seconds: i64) -> Evaluated<Value> {
    in_range(jiff::Timestamp::from_second(seconds).map(|at| at.to_zoned_datetime(TimeZone::UTC)))
}

/// The time since 1970 in a unit of that many nanoseconds.
pub fn unix(time: &ZonedDateTime, unit: i64) -> i64 {
    time.timestamp().as_nanosecond().div_euclid(unit.into()) as i64
}

fn since_zero(time: &ZonedDateTime) -> i128 {
    time.timestamp().as_nanosecond() - i128::from(ZERO) * i128::from(SECOND)
}

pub fn add(time: &ZonedDateTime, nanoseconds: i64) -> Evaluated<Value> {
    in_range(time.checked_add(SignedDuration::from_nanos(nanoseconds)))
}

/// In nanoseconds, saturating at about 292 years.
pub fn between(start: &ZonedDateTime, end: &ZonedDateTime) -> i64 {
    (since_zero(end) - since_zero(start)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Days past a month's end run over into the next, as in Go: a month after 31 January is in March.
fn add_date(time: &ZonedDateTime, years: i64, months: i64, days: i64) -> Result<ZonedDateTime, jiff::Error> {
    let months = Span::new().try_months(years.saturating_mul(12).saturating_add(months))?;
    let days = Span::new().try_days(days.saturating_add(i64::from(time.day()) - 1))?;
    let date = Date::new(time.year(), time.month(), 1)?.checked_add(months)?.checked_add(days)?;
    time.time_zone().to_zoned_datetime(date.to_datetime(time.time()))
}

fn to_multiple(arguments: &Arguments, nearest: bool) -> Evaluated<Value> {
    let unit = i128::from(arguments.duration(1)?.max(1));
    let shift = |past: i128| (if nearest && 2 * past >= unit { unit - past } else { -past }) as i64;
    if let Value::Time(time) = arguments.any(0) {
        return add(time, shift(since_zero(time).rem_euclid(unit)));
    }
    let span = arguments.duration(0)?;
    Ok(Value::Duration(span.saturating_add(span.signum() * shift(i128::from(span).abs() % unit))))
}

pub fn parse_duration(text: &str) -> Evaluated<i64> {
    let advice =
        || fail(format!("'{}' is not a duration, such as 1h30m; the largest unit is h", excerpt(text)));
    duration::parse(text).map_or_else(advice, Ok)
}

/// From the zones built into the program, so that every machine agrees.
pub fn zone(arguments: &mut Arguments, index: usize) -> Evaluated<TimeZone> {
    if let Value::Zone(zone) = arguments.any(index) {
        return Ok(zone.clone());
    }
    match arguments.text(index)? {
        "" | "UTC" | "Local" => Ok(TimeZone::UTC),
        name => {
            arguments.resources.meter.step(100)?;
            TimeZoneDatabase::bundled()
                .get(name)
                .or_else(|_| fail(format!("unknown time zone '{}'", excerpt(name))))
        }
    }
}

fn date(arguments: &mut Arguments) -> Evaluated<Value> {
    let text = arguments.text(0)?;
    let zone = if arguments.has(2) { zone(arguments, 2)? } else { TimeZone::UTC };
    let layouts = if arguments.has(1) { &[arguments.text(1)?][..] } else { &LAYOUTS };
    arguments.resources.meter.step(layouts.iter().map(|layout| layout.len()).sum())?;
    match layouts.iter().find_map(|form| layout::parse(form, text, &zone)) {
        Some(time) => Ok(time.into()),
        None => fail(format!("cannot read '{}' as a date", excerpt(text))),
    }
}
