//! sprig's semantic versions. A version is its normalised text, and its methods read that text.
//!
//! The `semver` crate orders them. Reading is ours, since sprig takes `v1.2` for a version, a bare
//! `1.2.3` for equality, and has `||`, `!=` and hyphen ranges, none of which are Cargo's.

use std::cmp::Ordering;

use semver::{BuildMetadata, Prerelease, Version};

use crate::error::{Evaluated, excerpt, fail};
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("semver", 1..=1, |a| text(version(a, 0)?)),
    function("semverCompare", 2..=2, |a| {
        let (constraints, version) = (a.text(0)?, version(a, 1)?);
        a.resources.meter.step(constraints.len())?;
        let verdict = satisfies(&version, constraints).map(Value::Bool);
        verdict.map_or_else(|| fail(format!("'{}' is not a version constraint", excerpt(constraints))), Ok)
    }),
];

pub const METHODS: &[Function] = &[
    function("Major", 1..=1, |a| Ok(version(a, 0)?.major.cast_signed().into())),
    function("Minor", 1..=1, |a| Ok(version(a, 0)?.minor.cast_signed().into())),
    function("Patch", 1..=1, |a| Ok(version(a, 0)?.patch.cast_signed().into())),
    function("Prerelease", 1..=1, |a| Ok(version(a, 0)?.pre.as_str().into())),
    function("Metadata", 1..=1, |a| Ok(version(a, 0)?.build.as_str().into())),
    function("IncMajor", 1..=1, |a| version(a, 0).and_then(|v| text(Version::new(v.major + 1, 0, 0)))),
    function("IncMinor", 1..=1, |a| version(a, 0).and_then(|v| text(Version::new(v.major, v.minor + 1, 0)))),
    function("IncPatch", 1..=1, |a| {
        version(a, 0)
            .and_then(|v| text(Version::new(v.major, v.minor, v.patch + u64::from(v.pre.is_empty()))))
    }),
    function("Compare", 2..=2, |a| Ok(Value::Int(order(a)? as i64))),
    function("Equal", 2..=2, |a| Ok(order(a)?.is_eq().into())),
    function("LessThan", 2..=2, |a| Ok(order(a)?.is_lt().into())),
    function("GreaterThan", 2..=2, |a| Ok(order(a)?.is_gt().into())),
];

fn text(version: Version) -> Evaluated<Value> {
    Ok(version.to_string().into())
}

/// Dates have `Compare` and `Equal` too.
fn order(arguments: &Arguments) -> Evaluated<Ordering> {
    match arguments.any(0) {
        Value::Time(time) => Ok(time.timestamp().cmp(&arguments.time(1)?.timestamp())),
        _ => Ok(version(arguments, 0)?.cmp_precedence(&version(arguments, 1)?)),
    }
}

fn version(arguments: &Arguments, index: usize) -> Evaluated<Version> {
    match read(arguments.text(index)?, false) {
        Some((version, _)) => Ok(version),
        None => arguments.wrong(index, "a semantic version"),
    }
}

/// A version, and how many of its three numbers are written.
fn read(text: &str, wildcards: bool) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (text, pre) = text.split_once('-').unwrap_or((text, ""));
    let (mut numbers, mut written) = ([0; 3], 0);
    for part in text.split('.').take_while(|part| !(wildcards && matches!(*part, "x" | "X" | "*"))) {
        *numbers.get_mut(written)? = part.parse::<i64>().ok()?.cast_unsigned();
        written += 1;
    }
    let [major, minor, patch] = numbers;
    let (pre, build) = (Prerelease::new(pre).ok()?, BuildMetadata::new(build).ok()?);
    Some((Version { major, minor, patch, pre, build }, written))
}

fn satisfies(version: &Version, constraints: &str) -> Option<bool> {
    let mut any = false;
    for alternative in constraints.split("||") {
        let mut words = alternative.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        words.peek()?;
        let (mut all, mut names_prerelease) = (true, false);
        while let Some(word) = words.next() {
            let (symbol, bound) = word.split_at(word.find(|c| !"<>=!~^-".contains(c)).unwrap_or(word.len()));
            let (bound, written) = read(if bound.is_empty() { words.next()? } else { bound }, true)?;
            let symbol = if words.peek() == Some(&"-") { ">=" } else { symbol };
            all &= holds(version, symbol, &bound, written)?;
            names_prerelease |= !bound.pre.is_empty();
        }
        any |= all && (version.pre.is_empty() || names_prerelease);
    }
    Some(any)
}

fn holds(version: &Version, symbol: &str, bound: &Version, written: usize) -> Option<bool> {
    let [own, bounds] = [version, bound].map(|version| [version.major, version.minor, version.patch]);
    let exact = version.cmp_precedence(bound);
    let order = if written == 3 { exact } else { own[..written].cmp(&bounds[..written]) };
    let shares =
        |numbers: usize| exact.is_ge() && own[..numbers.min(written)] == bounds[..numbers.min(written)];
    Some(match symbol {
        "" | "=" => order.is_eq(),
        "!=" => order.is_ne(),
        ">" => order.is_gt(),
        "<" => exact.is_lt(),
        ">=" | "=>" => exact.is_ge(),
        "<=" | "=<" | "-" => order.is_le(),
        "~" | "~>" => shares(2),
        "^" => shares(bounds.iter().position(|number| *number > 0).map_or(3, |first| first + 1)),
        _ => return None,
    })
}
