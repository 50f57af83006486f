//! sprig's dictionary functions. Those that change a dictionary in Go return a changed copy.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::logic::is_empty;
use crate::error::Evaluated;
use crate::expr::function::{Arguments, Function, MANY, accessor, function};
use crate::expr::value::{Fields, Value};

pub const FUNCTIONS: &[Function] = &[
    function("dict", 0..=MANY, |a| {
        Value::map(
            a.values.chunks(2).map(|pair| (pair[0].to_text(), pair.get(1).cloned().unwrap_or("".into()))),
        )
    }),
    accessor("get", 2..=2, |a| Ok(a.map(0)?.get(a.text(1)?).cloned().unwrap_or("".into()))),
    accessor("hasKey", 2..=2, |a| Ok(a.map(0)?.contains_key(a.text(1)?).into())),
    function("set", 3..=3, |a| Value::map(entries(a.map(0)?).chain([(a.text(1)?.into(), a.any(2))]))),
    function("unset", 2..=2, |a| select(a, false)),
    function("omit", 1..=MANY, |a| select(a, false)),
    function("pick", 1..=MANY, |a| select(a, true)),
    function("keys", 0..=MANY, |a| {
        Value::list(a.each(0, Arguments::map)?.into_iter().flat_map(Fields::keys).cloned())
    }),
    function("values", 1..=1, |a| Value::list(a.map(0)?.values())),
    function("pluck", 1..=MANY, |a| {
        let key = a.text(0)?;
        Value::list(a.each(1, Arguments::map)?.into_iter().filter_map(|fields| fields.get(key)))
    }),
    function("dig", 3..=MANY, dig),
    function("merge mustMerge", 1..=MANY, |a| merge_all(a, false)),
    function("mergeOverwrite mustMergeOverwrite", 1..=MANY, |a| merge_all(a, true)),
    accessor("deepCopy mustDeepCopy", 1..=1, |a| Ok(a.any(0).clone())),
];

fn entries(fields: &Fields) -> impl Iterator<Item = (Rc<str>, &Value)> {
    fields.iter().map(|(key, value)| (key.clone(), value))
}

fn select(arguments: &Arguments, keep_named: bool) -> Evaluated<Value> {
    let named = BTreeSet::from_iter(arguments.each(1, Arguments::text)?);
    Value::map(entries(arguments.map(0)?).filter(|(key, _)| named.contains(&**key) == keep_named))
}

/// `dig(key, …, default, dictionary)`.
fn dig(arguments: &mut Arguments) -> Evaluated<Value> {
    let default = arguments.values.len() - 2;
    arguments.map(default + 1)?;
    let mut found = arguments.any(default + 1);
    for index in 0..default {
        found = match found {
            Value::Map(fields) if let Some(field) = fields.get(arguments.text(index)?) => field,
            _ => return Ok(arguments.any(default).clone()),
        };
    }
    Ok(found.clone())
}

fn merge_all(arguments: &mut Arguments, overwrite: bool) -> Evaluated<Value> {
    arguments.each(0, Arguments::map)?;
    arguments.values[1..].iter().try_fold(arguments.any(0).clone(), |merged, next| {
        arguments.resources.meter.scan(merged.size())?;
        merge(&merged, next, overwrite)
    })
}

fn merge(old: &Value, new: &Value, overwrite: bool) -> Evaluated<Value> {
    let (Value::Map(old), Value::Map(new)) = (old, new) else {
        return Ok(if overwrite || is_empty(old) { new } else { old }.clone());
    };
    let mut merged = Fields::clone(old);
    for (key, value) in new.iter() {
        merged.insert(key.clone(), merge(old.get(key).unwrap_or(&Value::Nil), value, overwrite)?);
    }
    Value::map(merged)
}
