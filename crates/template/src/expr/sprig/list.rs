//! sprig's list functions.

use std::collections::BTreeSet;
use std::iter::{once, successors};

use super::logic::is_empty;
use super::math::to_int;
use crate::error::{Evaluated, fail};
use crate::expr::builtin::collection::{concat, identity, reverse, uniq};
use crate::expr::function::{Arguments, Function, MANY, accessor, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("list tuple", 0..=MANY, |a| Value::list(a.values)),
    accessor("first mustFirst", 1..=1, |a| Ok(a.list(0)?.first().into())),
    accessor("last mustLast", 1..=1, |a| Ok(a.list(0)?.last().into())),
    function("rest mustRest", 1..=1, |a| Value::list(a.list(0)?.iter().skip(1))),
    function("initial mustInitial", 1..=1, |a| {
        Value::list(a.list(0)?.split_last().map_or(&[][..], |(_, rest)| rest))
    }),
    function("append push mustAppend mustPush", 2..=2, |a| Value::list(a.list(0)?.iter().chain([a.any(1)]))),
    function("prepend mustPrepend", 2..=2, |a| Value::list(once(a.any(1)).chain(a.list(0)?))),
    function("concat", 0..=MANY, concat),
    function("reverse mustReverse", 1..=1, reverse),
    function("uniq mustUniq", 1..=1, uniq),
    function("compact mustCompact", 1..=1, |a| Value::list(a.list(0)?.iter().filter(|item| !is_empty(item)))),
    function("without mustWithout", 1..=MANY, |a| {
        let unwanted = BTreeSet::from_iter(a.values[1..].iter().map(identity));
        Value::list(a.list(0)?.iter().filter(|item| !unwanted.contains(&identity(item))))
    }),
    function("has mustHas", 2..=2, |a| Ok((!a.any(1).is_nil() && a.list(1)?.contains(a.any(0))).into())),
    function("slice mustSlice", 1..=3, slice),
    function("chunk mustChunk", 2..=2, |a| match a.count(0)? {
        0 => a.wrong(0, "1 or more"),
        size => Value::try_list(a.list(1)?.chunks(size).map(Value::list)),
    }),
    function("until", 1..=1, |a| Value::list(until(0, a.int(0)?, a.int(0)?.signum()))),
    function("untilStep", 3..=3, |a| Value::list(until(a.int(0)?, a.int(1)?, a.int(2)?))),
    function("seq", 1..=3, sequence),
];

fn slice(arguments: &mut Arguments) -> Evaluated<Value> {
    let items = arguments.list(0)?;
    let start = to_int(arguments.any(1));
    let end = arguments.values.get(2).map_or(items.len() as i64, to_int);
    match items.get(start as usize..end as usize) {
        Some(part) => Value::list(part),
        None => fail(format!("{start} to {end} is out of range: the length is {}", items.len())),
    }
}

/// From `start` up or down to just before `stop`; nothing, if `step` does not lead there.
fn until(start: i64, stop: i64, step: i64) -> impl Iterator<Item = i64> {
    successors(Some(start), move |at| at.checked_add(step))
        .take_while(move |at| step != 0 && stop.cmp(at) == step.cmp(&0))
}

/// As the `seq` command: `last`, `first last` or `first step last`.
fn sequence(arguments: &mut Arguments) -> Evaluated<Value> {
    let numbers = arguments.each(0, Arguments::int)?;
    let (first, last) = (if numbers.len() == 1 { 1 } else { numbers[0] }, numbers[numbers.len() - 1]);
    let direction = if last < first { -1 } else { 1 };
    let step = if numbers.len() == 3 { numbers[1] } else { direction };
    Value::joined(until(first, last.saturating_add(direction), step).map(|number| number.to_string()), " ")
}
