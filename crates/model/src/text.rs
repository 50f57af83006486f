//! Names, durations and sizes as people read them, on a terminal or on a page.

use jiff::Timestamp;

/// `text` on one line, with each control character replaced by a space.
pub fn printable(text: &str) -> String {
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// The time from `start` to `end` in its two largest units, such as `2m9s`.
pub fn duration(start: Timestamp, end: Timestamp) -> String {
    match end.duration_since(start).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

/// A sort key that compares runs of digits as numbers, so that `item(2)` comes before `item(10)`.
pub fn natural_sort_key(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run)).collect()
}

/// Joins names with commas. A list of five or more is cut to three and a count of the others.
pub fn brief_list(names: &[String]) -> String {
    match names {
        [first @ .., _, _] if first.len() >= 3 => {
            format!("{} and {} more", names[..3].join(", "), names.len() - 3)
        }
        all => all.join(", "),
    }
}

/// A size in binary units, such as `1.5 GiB`.
pub fn bytes(count: u128) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (count.max(1).ilog(1024) as usize).min(units.len() - 1);
    let amount = count as f64 / 1024f64.powi(power as i32);
    format!("{} {}", (amount * 10.0).round() / 10.0, units[power])
}
