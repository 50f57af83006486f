//! The rules for single values that several fields share: a choice, a count, a duration.

use super::collector::Problems;
use super::has_tag;
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, ProblemKind, parse_duration};

pub(super) fn check_duration(problems: &mut Problems, written: &str, path: Path, kind: ProblemKind) {
    if !written.is_empty() && !has_tag(written) && parse_duration(written).is_err() {
        problems
            .report(kind, path, format!("{} is not a duration", Quoted(written)))
            .help("write a form such as 90s or 1h30m");
    }
}

pub(super) fn check_count(problems: &mut Problems, written: &str, path: Path, kind: ProblemKind) {
    if !has_tag(written) && written.parse::<u64>().is_err() {
        problems.report(
            kind,
            path,
            format!("expected a whole number of 0 or more, found {}", Quoted(written)),
        );
    }
}

pub(super) fn check_one_of(problems: &mut Problems, written: &str, choices: &[&str], path: Path) {
    check_one_of_as(problems, written, choices, path, ProblemKind::Invalid);
}

pub(super) fn check_one_of_as(
    problems: &mut Problems,
    written: &str,
    choices: &[&str],
    path: Path,
    kind: ProblemKind,
) {
    if !choices.contains(&written) && !has_tag(written) {
        let message = format!("expected one of {}, found {}", choices.join(", "), Quoted(written));
        problems.report(kind, path, message).suggest(written, choices);
    }
}
