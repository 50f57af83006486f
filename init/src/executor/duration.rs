//! Durations as Kubernetes writes them, such as `1h30m`. A crate for this would not fit the executor's budget.

use std::time::Duration;

const UNITS: [(&str, u128); 4] = [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// A number with no unit is seconds.
pub fn parse(text: &str) -> Option<Duration> {
    let is_number = |next: char| next.is_ascii_digit() || next == '.';
    let (mut rest, mut seconds) = (text, 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|next| !is_number(next)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(is_number).unwrap_or(after.len()));
        let unit = if number == text { "s" } else { unit };
        let (_, millis) = UNITS.iter().find(|(name, _)| *name == unit)?;
        seconds += number.parse::<f64>().ok()? * *millis as f64 / 1000.0;
        rest = after;
    }
    Duration::try_from_secs_f64(seconds).ok()
}

pub fn format(duration: Duration) -> String {
    let mut left = duration.as_millis();
    let parts = UNITS.iter().filter_map(|(name, millis)| {
        let count = left / millis;
        left %= millis;
        (count > 0).then(|| format!("{count}{name}"))
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_seconds_or_has_units() {
        for (text, shown) in [("90", "1m30s"), ("0.5", "500ms"), ("1.5h", "1h30m"), ("1m5s20ms", "1m5s20ms")]
        {
            assert_eq!(parse(text).map(format).as_deref(), Some(shown));
        }
        for text in ["m", "-1s", "1d", "1m30", "1 s", "1..2s", "1e3"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
