//! expr's functions on arrays and maps. A map's keys always come in sorted order.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::error::{Evaluated, fail};
use crate::expr::function::{Arguments, Function, MANY, accessor, function};
use crate::expr::operator;
use crate::expr::value::Value;
use crate::limits::Meter;

pub const FUNCTIONS: &[Function] = &[
    accessor("len", 1..=1, |a| match a.any(0) {
        Value::Text(text) => Ok(text.chars().count().into()),
        Value::List(items) => Ok(items.len().into()),
        Value::Map(fields) => Ok(fields.len().into()),
        _ => a.wrong(0, "a string, an array or a map"),
    }),
    accessor("first", 1..=1, |a| Ok(get(a.any(0), &Value::Int(0)))),
    accessor("last", 1..=1, |a| Ok(get(a.any(0), &Value::Int(-1)))),
    accessor("get", 2..=2, |a| Ok(get(a.any(0), a.any(1)))),
    function("take", 2..=2, |a| Value::list(a.list(0)?.iter().take(a.count(1)?))),
    function("reverse", 1..=1, reverse),
    function("uniq", 1..=1, uniq),
    function("concat", 1..=MANY, concat),
    function("flatten", 1..=1, |a| Value::list(leaves(a.list(0)?))),
    function("sort", 1..=2, |a| sorted(a.list(0)?, a.list(0)?, a.values.get(1), &mut a.resources.meter)),
    function("keys", 1..=1, |a| Value::list(a.map(0)?.keys().cloned())),
    function("values", 1..=1, |a| Value::list(a.map(0)?.values())),
    function("toPairs", 1..=1, |a| {
        Value::try_list(a.map(0)?.iter().map(|(key, value)| Value::list([key.clone().into(), value.clone()])))
    }),
    function("fromPairs", 1..=1, from_pairs),
];

fn get(holder: &Value, key: &Value) -> Value {
    operator::member(holder, key, true).unwrap_or(Value::Nil)
}

pub fn reverse(arguments: &mut Arguments) -> Evaluated<Value> {
    Value::list(arguments.list(0)?.iter().rev())
}

pub fn concat(arguments: &mut Arguments) -> Evaluated<Value> {
    Value::list(arguments.each(0, Arguments::list)?.into_iter().flatten())
}

pub fn uniq(arguments: &mut Arguments) -> Evaluated<Value> {
    let mut seen = BTreeSet::new();
    Value::list(arguments.list(0)?.iter().filter(|item| seen.insert(identity(item))))
}

/// A text that equal values share, so that a set can stand in for comparing every pair.
pub fn identity(value: &Value) -> String {
    value.to_json().unwrap_or_else(|_| value.to_string())
}

/// Every value that is not an array, however deep.
pub fn leaves(items: &[Value]) -> impl Iterator<Item = &Value> {
    let mut open = vec![items.iter()];
    std::iter::from_fn(move || {
        loop {
            match open.last_mut()?.next() {
                Some(Value::List(inner)) => open.push(inner.iter()),
                Some(leaf) => return Some(leaf),
                None => _ = open.pop(),
            }
        }
    })
}

fn from_pairs(arguments: &mut Arguments) -> Evaluated<Value> {
    let pairs = arguments.list(0)?.iter().map(|pair| match pair {
        Value::List(pair) if pair.len() == 2 => Ok((pair[0].to_text(), &pair[1])),
        other => fail(format!("each item must be a key and a value, not {}", other.described())),
    });
    Value::map(pairs.collect::<Evaluated<Vec<_>>>()?)
}

/// `items` in the order of their `keys`. Equal keys keep their order.
pub fn sorted(
    items: &[Value],
    keys: &[Value],
    direction: Option<&Value>,
    meter: &mut Meter,
) -> Evaluated<Value> {
    let descending = match direction {
        None => false,
        Some(Value::Text(word)) if matches!(&**word, "asc" | "desc") => &**word == "desc",
        Some(other) => return fail(format!("the order must be 'asc' or 'desc', not {}", other.described())),
    };
    let passes = keys.len().max(2).ilog2() as usize;
    meter.scan(keys.iter().map(Value::size).sum::<usize>().saturating_mul(passes))?;
    if let Some(odd) = keys.iter().find(|key| key.order(&keys[0]).is_none()) {
        return fail(format!("cannot sort {} and {}", keys[0].described(), odd.described()));
    }
    // Large ints are ordered exactly among themselves but not against floats, and a sort needs one order.
    let as_floats = keys.iter().any(|key| matches!(key, Value::Float(_)));
    let order =
        |a: &Value, b: &Value| if as_floats { a.as_float().partial_cmp(&b.as_float()) } else { a.order(b) };
    let mut pairs: Vec<_> = keys.iter().zip(items).collect();
    pairs.sort_by(|(a, _), (b, _)| {
        if descending { order(b, a) } else { order(a, b) }.unwrap_or(Ordering::Equal)
    });
    Value::list(pairs.into_iter().map(|(_, item)| item))
}
