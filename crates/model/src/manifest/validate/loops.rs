//! The rules for `withItems`, `withParam` and `withSequence`.

use serde::de::IgnoredAny;

use super::collector::Problems;
use super::has_tag;
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, Sequence, Step, Text};

/// The most items that one loop may have.
pub const FAN_OUT_LIMIT: usize = 100_000;

pub(super) fn check(problems: &mut Problems, step: &Step, path: &Path) {
    let loops = [
        ("withItems", !step.with_items.is_empty()),
        ("withParam", !step.with_param.is_empty()),
        ("withSequence", step.with_sequence.is_some()),
    ];
    let mut given = loops.iter().filter(|(_, is_given)| *is_given).map(|(field, _)| field);
    if let (Some(first), Some(second)) = (given.next(), given.next()) {
        problems.invalid(path.field(second), format!("a step cannot have both `{first}` and `{second}`"));
    }
    check_fan_out(problems, step.with_items.len() as u128, || path.field("withItems"));
    if !step.with_param.is_empty() && !has_tag(&step.with_param) {
        match serde_json::from_str::<Option<Vec<IgnoredAny>>>(&step.with_param) {
            Ok(items) => {
                check_fan_out(problems, items.unwrap_or_default().len() as u128, || path.field("withParam"))
            }
            Err(_) => {
                _ = problems
                    .doubtful(path.field("withParam"), "expected a JSON list, or a tag that gives one")
            }
        }
    }
    if let Some(sequence) = &step.with_sequence {
        check_sequence(problems, sequence, &path.field("withSequence"));
    }
}

fn check_sequence(problems: &mut Problems, sequence: &Sequence, path: &Path) {
    let count = parse_number(problems, sequence.count.as_ref(), path.field("count"));
    let end = parse_number(problems, sequence.end.as_ref(), path.field("end"));
    let start = sequence
        .start
        .as_ref()
        .map_or(Some(0), |start| parse_number(problems, Some(start), path.field("start")));
    match (&sequence.count, &sequence.end) {
        (Some(_), Some(_)) => {
            _ = problems.invalid(path.field("end"), "a sequence cannot have both `count` and `end`")
        }
        (None, None) => _ = problems.doubtful(path.clone(), "a sequence needs `count` or `end`"),
        (Some(_), None) | (None, Some(_)) => {
            let between = start.zip(end).map(|(start, end)| u128::from(start.abs_diff(end)) + 1);
            let items = count.map(|count| count.unsigned_abs().into()).or(between);
            check_fan_out(problems, items.unwrap_or_default(), || path.clone());
        }
    }
}

/// The number, if it is known before the run.
fn parse_number(problems: &mut Problems, written: Option<&Text>, path: Path) -> Option<i64> {
    let written = written.filter(|written| !has_tag(written))?;
    let number = written.parse().ok();
    if number.is_none() {
        problems.doubtful(path, format!("expected a whole number, found {}", Quoted(written)));
    }
    number
}

fn check_fan_out(problems: &mut Problems, items: u128, path: impl Fn() -> Path) {
    if items > FAN_OUT_LIMIT as u128 {
        problems
            .invalid(path(), format!("the loop has {items} items, and the limit is {FAN_OUT_LIMIT}"))
            .help("let each step take several items");
    }
}
