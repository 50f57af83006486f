//! sprig's date functions. Local time is UTC.

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::lenient;
use crate::error::{Evaluated, RawError, excerpt, fail};
use crate::expr::builtin::time;
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;
use crate::go::duration::{self, HOUR, MINUTE, SECOND};
use crate::go::layout;

const HTML: &str = "2006-01-02";

pub const FUNCTIONS: &[Function] = &[
    function("now", 0..=0, |a| Ok(a.resources.now().into())),
    function("date", 2..=2, |a| format(a, a.text(0)?, 1)),
    function("dateInZone date_in_zone", 3..=3, |a| format(a, a.text(0)?, 1)),
    function("htmlDate", 1..=1, |a| format(a, HTML, 0)),
    function("htmlDateInZone", 2..=2, |a| format(a, HTML, 0)),
    function("toDate", 2..=2, |a| {
        a.each(0, Arguments::text)?;
        lenient(parse(a), time::zero)
    }),
    function("mustToDate", 2..=2, parse),
    function("dateModify date_modify", 2..=2, |a| {
        time::add(a.time(1)?, duration::parse(a.text(0)?).unwrap_or(0))
    }),
    function("mustDateModify must_date_modify", 2..=2, |a| {
        time::add(a.time(1)?, time::parse_duration(a.text(0)?)?)
    }),
    function("unixEpoch", 1..=1, |a| Ok(time::unix(a.time(0)?, SECOND).to_string().into())),
    function("ago", 1..=1, |a| {
        let span = time::between(&moment(a, 0)?, &a.resources.now());
        Ok(duration::format(span.saturating_add(span.signum() * SECOND / 2) / SECOND * SECOND).into())
    }),
    function("duration", 1..=1, |a| {
        let seconds = a.any(0).to_text().parse::<i64>().unwrap_or(0);
        Ok(duration::format(seconds.wrapping_mul(SECOND)).into())
    }),
    function("durationRound", 1..=1, largest_unit),
];

/// A date, or seconds since 1970. Anything else means now, and manifests rely on that:
/// `workflow.creationTimestamp` is a map in an expression.
fn moment(arguments: &Arguments, index: usize) -> Evaluated<ZonedDateTime> {
    let value = match arguments.any(index) {
        Value::Int(seconds) => time::from_unix(*seconds)?,
        other => other.clone(),
    };
    Ok(if let Value::Time(time) = value { ZonedDateTime::clone(&time) } else { arguments.resources.now() })
}

/// Formats the argument at `index`, in the zone that follows it; with none or an unknown one, in UTC.
fn format(arguments: &mut Arguments, form: &str, index: usize) -> Evaluated<Value> {
    arguments.resources.meter.step(form.len())?;
    let zone = match time::zone(arguments, index + 1) {
        Err(RawError::Evaluation(_)) => TimeZone::UTC,
        other => other?,
    };
    Ok(layout::format(form, &moment(arguments, index)?.with_time_zone(zone)).into())
}

fn parse(arguments: &mut Arguments) -> Evaluated<Value> {
    let (form, text) = (arguments.text(0)?, arguments.text(1)?);
    arguments.resources.meter.step(form.len())?;
    match layout::parse(form, text, &TimeZone::UTC) {
        Some(time) => Ok(time.into()),
        None => fail(format!("cannot read '{}' by the layout '{}'", excerpt(text), excerpt(form))),
    }
}

fn largest_unit(arguments: &mut Arguments) -> Evaluated<Value> {
    const DAY: i64 = 24 * HOUR;
    const UNITS: [(i64, &str); 6] =
        [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    let span = match arguments.any(0) {
        Value::Text(text) => duration::parse(text).unwrap_or(0),
        Value::Int(span) | Value::Duration(span) => *span,
        Value::Time(time) => time::between(time, &arguments.resources.now()),
        _ => 0,
    }
    .saturating_abs();
    let unit = UNITS.into_iter().find(|(unit, _)| span > *unit);
    Ok(unit.map_or("0s".into(), |(unit, name)| format!("{}{name}", span / unit).into()))
}
