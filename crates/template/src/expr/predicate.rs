//! The built-ins that run a closure over an array: `map`, `filter`, `reduce` and their kin.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::builtin::collection;
use super::evaluator::Walk;
use super::operator::Operator;
use super::syntax::Expr;
use super::value::Value;
use crate::error::{Evaluated, fail};

/// What `#`, `#index` and `#acc` are in one run of a closure.
pub struct ClosureArguments {
    pub item: Value,
    pub index: usize,
    pub accumulator: Option<Value>,
}

type Body = fn(&mut Loop) -> Evaluated<Value>;

pub struct Predicate {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    body: Body,
}

const fn predicate(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Predicate {
    Predicate { name, arity, body }
}

pub const PREDICATES: &[Predicate] = &[
    predicate("all", 2..=2, |l| Ok(l.seek(l.indices(), false)?.is_none().into())),
    predicate("any", 2..=2, |l| Ok(l.seek(l.indices(), true)?.is_some().into())),
    predicate("none", 2..=2, |l| Ok(l.seek(l.indices(), true)?.is_none().into())),
    predicate("one", 2..=2, |l| Ok((l.matching()?.len() == 1).into())),
    predicate("count", 1..=2, |l| Ok(l.matching()?.len().into())),
    predicate("filter", 2..=2, |l| Value::list(l.matching()?).and_then(|list| l.walk.built(list))),
    predicate("map", 2..=2, |l| l.mapped()),
    predicate("find", 2..=2, |l| Ok(l.seek(l.indices(), true)?.map(|at| &l.items[at]).into())),
    predicate("findLast", 2..=2, |l| Ok(l.seek(l.indices().rev(), true)?.map(|at| &l.items[at]).into())),
    predicate("findIndex", 2..=2, |l| Ok(l.seek(l.indices(), true)?.map_or(Value::Nil, Value::from))),
    predicate("findLastIndex", 2..=2, |l| {
        Ok(l.seek(l.indices().rev(), true)?.map_or(Value::Nil, Value::from))
    }),
    predicate("sum", 1..=2, sum),
    predicate("groupBy", 2..=2, group_by),
    predicate("sortBy", 2..=3, sort_by),
    predicate("reduce", 2..=3, reduce),
];

impl Predicate {
    /// `rest` is the closure and the argument after it, as far as they are given.
    pub fn call(&self, walk: &mut Walk, items: &Value, rest: &[Expr]) -> Evaluated<Value> {
        let Value::List(items) = items else {
            return fail(format!("{}(): argument 1 must be an array, not {}", self.name, items.described()));
        };
        let third = rest.get(1).map(|node| walk.node(node)).transpose()?;
        (self.body)(&mut Loop { walk, items, closure: rest.first(), third })
    }
}

struct Loop<'a, 'w> {
    walk: &'a mut Walk<'w>,
    items: &'a [Value],
    closure: Option<&'a Expr>,
    third: Option<Value>,
}

impl<'a> Loop<'a, '_> {
    fn indices(&self) -> std::ops::Range<usize> {
        0..self.items.len()
    }

    /// The closure's value for one item; without a closure, the item.
    fn apply(&mut self, index: usize, accumulator: Option<Value>) -> Evaluated<Value> {
        let item = self.items[index].clone();
        match self.closure {
            Some(body) => self.walk.closure(body, ClosureArguments { item, index, accumulator }),
            None => self.walk.resources.meter.step(1).map(|()| item),
        }
    }

    fn seek(&mut self, indices: impl Iterator<Item = usize>, wanted: bool) -> Evaluated<Option<usize>> {
        for index in indices {
            if self.apply(index, None)?.condition()? == wanted {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn matching(&mut self) -> Evaluated<Vec<&'a Value>> {
        let mut matching = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            if self.apply(index, None)?.condition()? {
                matching.push(item);
            }
        }
        Ok(matching)
    }

    fn mapped(&mut self) -> Evaluated<Value> {
        let list = Value::try_list(self.indices().map(|index| self.apply(index, None)))?;
        self.walk.built(list)
    }
}

fn sum(each: &mut Loop) -> Evaluated<Value> {
    let mut total = Value::Int(0);
    for index in each.indices() {
        total = Operator::Add.apply(&total, &each.apply(index, None)?, each.walk.resources)?;
    }
    Ok(total)
}

fn group_by(each: &mut Loop) -> Evaluated<Value> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, item) in each.items.iter().enumerate() {
        let key = each.apply(index, None)?;
        each.walk.resources.meter.allocate(key.size())?;
        groups.entry(key.to_text()).or_default().push(item);
    }
    let groups = groups.into_iter().map(|(key, items)| Ok((key, Value::list(items)?)));
    each.walk.built(Value::map(groups.collect::<Evaluated<Vec<_>>>()?)?)
}

fn sort_by(each: &mut Loop) -> Evaluated<Value> {
    let keys = each.indices().map(|index| each.apply(index, None)).collect::<Evaluated<Vec<_>>>()?;
    let sorted = collection::sorted(each.items, &keys, each.third.as_ref(), &mut each.walk.resources.meter)?;
    each.walk.built(sorted)
}

fn reduce(each: &mut Loop) -> Evaluated<Value> {
    let (mut accumulator, first) = match (each.third.take(), each.items.first()) {
        (Some(initial), _) => (initial, 0),
        (None, Some(item)) => (item.clone(), 1),
        (None, None) => return fail("reduce(): an empty array needs an initial value"),
    };
    for index in first..each.items.len() {
        accumulator = each.apply(index, Some(accumulator))?;
    }
    Ok(accumulator)
}
