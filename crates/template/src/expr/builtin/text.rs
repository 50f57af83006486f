//! expr's string functions. Positions are in bytes, as in Go.

use std::collections::BTreeSet;

use crate::error::{Evaluated, fail};
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;
use crate::limits::{EvaluationLimit, MAX_VALUE};

pub const FUNCTIONS: &[Function] = &[
    function("trim", 1..=2, |a| {
        Ok(if a.has(1) { trim(a.text(0)?, a.text(1)?) } else { a.text(0)?.trim().into() })
    }),
    function("trimPrefix", 1..=2, |a| Ok(trim_prefix(a.text(0)?, a.text_or(1, " ")?))),
    function("trimSuffix", 1..=2, |a| Ok(trim_suffix(a.text(0)?, a.text_or(1, " ")?))),
    function("upper", 1..=1, |a| Ok(String::from_iter(a.text(0)?.chars().map(upper)).into())),
    function("lower", 1..=1, |a| Ok(String::from_iter(a.text(0)?.chars().map(lower)).into())),
    function("split", 2..=3, |a| Value::list(split(a.text(0)?, a.text(1)?, a.most(2)?, false))),
    function("splitAfter", 2..=3, |a| Value::list(split(a.text(0)?, a.text(1)?, a.most(2)?, true))),
    function("replace", 3..=4, |a| replace(a.text(0)?, a.text(1)?, a.text(2)?, a.most(3)?)),
    function("repeat", 2..=2, |a| Ok(repeat(a.text(0)?, a.count(1)?)?.into())),
    function("join", 1..=2, join),
    function("indexOf", 2..=2, |a| Ok(position(a.text(0)?.find(a.text(1)?)))),
    function("lastIndexOf", 2..=2, |a| Ok(position(a.text(0)?.rfind(a.text(1)?)))),
    function("hasPrefix", 2..=2, |a| Ok(a.text(0)?.starts_with(a.text(1)?).into())),
    function("hasSuffix", 2..=2, |a| Ok(a.text(0)?.ends_with(a.text(1)?).into())),
];

/// Go changes case one character for one, so `ß` stays.
pub fn upper(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

pub fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub fn trim(text: &str, characters: &str) -> Value {
    let mut set = BTreeSet::new();
    set.extend(characters.chars());
    text.trim_matches(|c| set.contains(&c)).into()
}

pub fn trim_prefix(text: &str, prefix: &str) -> Value {
    text.strip_prefix(prefix).unwrap_or(text).into()
}

pub fn trim_suffix(text: &str, suffix: &str) -> Value {
    text.strip_suffix(suffix).unwrap_or(text).into()
}

/// At most `most` parts, the last of them unsplit. An empty separator splits into characters.
pub fn split<'a>(
    text: &'a str,
    separator: &'a str,
    most: usize,
    keep: bool,
) -> impl Iterator<Item = &'a str> {
    let most = if text.is_empty() && separator.is_empty() { 0 } else { most };
    let cuts = text.match_indices(separator).map(|(at, _)| at);
    let cuts = cuts.filter(move |&at| !separator.is_empty() || (at > 0 && at < text.len()));
    let mut start = 0;
    cuts.take(most.saturating_sub(1)).map(Some).chain([None]).take(most).map(move |cut| match cut {
        Some(at) => {
            let from = std::mem::replace(&mut start, at + separator.len());
            &text[from..if keep { start } else { at }]
        }
        None => &text[start..],
    })
}

pub fn replace(text: &str, old: &str, new: &str, most: usize) -> Evaluated<Value> {
    Value::joined(text.splitn(most.saturating_add(1), old), new)
}

pub fn repeat(text: &str, count: usize) -> Evaluated<String> {
    EvaluationLimit::Value.unless(text.len().saturating_mul(count) <= MAX_VALUE)?;
    Ok(text.repeat(count))
}

fn join(arguments: &mut Arguments) -> Evaluated<Value> {
    let items = arguments.list(0)?;
    if !items.iter().all(|item| matches!(item, Value::Text(_))) {
        return fail("every item must be a string; convert them with map(…, string(#))");
    }
    Value::joined(items.iter().map(Value::to_text), arguments.text_or(1, "")?)
}

fn position(found: Option<usize>) -> Value {
    found.map_or(Value::Int(-1), Value::from)
}
