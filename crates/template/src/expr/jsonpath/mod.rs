//! The queries of `jsonpath()`.
//!
//! Argo's dialect is not RFC 9535, which the `jsonpath-rust` crate follows: names may hold dashes, a path
//! to one value gives that value and fails if it is missing, and each wildcard makes an array of its own.

mod path;

use self::path::{Operand, Selector, Test};
use super::function::Resources;
use super::operator::{self, Operator};
use super::value::Value;
use crate::error::{Evaluated, excerpt, fail};
use crate::limits::Meter;

pub fn query(root: &Value, path: &str, resources: &mut Resources) -> Evaluated<Value> {
    let found = Query { root, resources }.select(root, &path::parse(path)?)?;
    found.map_or_else(|| fail(format!("nothing is at `{}`", excerpt(path))), Ok)
}

struct Query<'a> {
    root: &'a Value,
    resources: &'a mut Resources,
}

impl Query<'_> {
    fn select(&mut self, value: &Value, selectors: &[Selector]) -> Evaluated<Option<Value>> {
        let [selector, rest @ ..] = selectors else { return Ok(Some(value.clone())) };
        let meter = &mut self.resources.meter;
        let chosen = match selector {
            Selector::Key(key) => {
                return child(value, key, meter)?.map_or(Ok(None), |child| self.select(&child, rest));
            }
            Selector::Descend => return self.descend(value, rest).map(Some),
            _ if !matches!(value, Value::List(_) | Value::Map(_)) => return Ok(None),
            Selector::Wildcard => children(value, meter)?,
            Selector::Range(bounds) => range(children(value, meter)?, *bounds),
            Selector::Union(keys) => keys
                .iter()
                .filter_map(|key| child(value, key, meter).transpose())
                .collect::<Evaluated<_>>()?,
            Selector::Filter(test) => {
                let mut passed = Vec::new();
                for child in children(value, meter)? {
                    if self.test(&child, test)? {
                        passed.push(child);
                    }
                }
                passed
            }
        };
        // An index after a filter, a range or a union picks among the matches.
        if !matches!(selector, Selector::Wildcard) && matches!(rest, [Selector::Key(Value::Float(_)), ..]) {
            return self.select(&Value::list(chosen)?, rest);
        }
        // A path that goes on from here drops the nulls that it reaches.
        let found = chosen.iter().filter_map(|child| self.select(child, rest).transpose());
        let found =
            Value::try_list(found.filter(|found| rest.is_empty() || !matches!(found, Ok(Value::Nil))))?;
        self.resources.meter.allocate(found.own_size())?;
        Ok(Some(found))
    }

    fn descend(&mut self, value: &Value, rest: &[Selector]) -> Evaluated<Value> {
        let mut found = Vec::new();
        let mut pending = vec![value.clone()];
        while let Some(value) = pending.pop() {
            let before = found.len();
            match self.select(&value, rest)? {
                Some(Value::List(items)) => found.extend(items.iter().cloned()),
                other => found.extend(other),
            }
            self.resources.meter.allocate((found.len() - before) * size_of::<Value>())?;
            pending.extend(children(&value, &mut self.resources.meter)?.into_iter().rev());
        }
        Value::list(found)
    }

    fn test(&mut self, current: &Value, test: &Test) -> Evaluated<bool> {
        self.resources.meter.step(1)?;
        match test {
            Test::Any(tests) | Test::All(tests) => {
                let decisive = matches!(test, Test::Any(_));
                for test in tests {
                    if self.test(current, test)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Test::Not(inner) => Ok(!self.test(current, inner)?),
            Test::Exists(operand) => Ok(match self.operand(current, operand)? {
                Value::Nil | Value::Bool(false) => false,
                Value::Text(text) => !text.is_empty(),
                _ => true,
            }),
            Test::Compare(left, operator, right) => {
                let (left, right) = (self.operand(current, left)?, self.operand(current, right)?);
                // A value of another kind does not match, rather than failing the query.
                let comparable = match operator {
                    Operator::Equal | Operator::NotEqual => true,
                    Operator::Matches => matches!(left, Value::Text(_)),
                    _ => left.order(&right).is_some(),
                };
                Ok(comparable && operator.apply(&left, &right, self.resources)?.condition()?)
            }
        }
    }

    fn operand(&mut self, current: &Value, operand: &Operand) -> Evaluated<Value> {
        let found = match operand {
            Operand::Literal(value) => Some(value.clone()),
            Operand::Root(selectors) => self.select(self.root, selectors)?,
            Operand::Current(selectors) => self.select(current, selectors)?,
        };
        Ok(found.unwrap_or(Value::Nil))
    }
}

fn child(value: &Value, key: &Value, meter: &mut Meter) -> Evaluated<Option<Value>> {
    meter.scan(key.size())?;
    let length = |name: &str, length: usize| (name == "length").then(|| length.into());
    Ok(match (value, key) {
        (Value::Map(fields), Value::Text(name)) => {
            fields.get(name).cloned().or_else(|| length(name, fields.len()))
        }
        (Value::List(items), Value::Text(name)) => length(name, items.len()),
        (Value::Text(text), Value::Text(name)) => length(name, text.len()),
        (Value::List(items), _) => {
            key.as_whole().and_then(|at| operator::index(at, items.len())).map(|at| items[at].clone())
        }
        _ => None,
    })
}

fn children(value: &Value, meter: &mut Meter) -> Evaluated<Vec<Value>> {
    let children: Vec<_> = match value {
        Value::List(items) => items.to_vec(),
        Value::Map(fields) => fields.values().cloned().collect(),
        _ => Vec::new(),
    };
    meter.step(1 + children.len()).map(|()| children)
}

fn range(mut items: Vec<Value>, [start, end, step]: [Option<i64>; 3]) -> Vec<Value> {
    let [start, end] =
        [start.unwrap_or(0), end.unwrap_or(i64::MAX)].map(|at| operator::edge(at, items.len()));
    let step = step.unwrap_or(1);
    items.truncate(end);
    items.drain(..start.min(end));
    if step < 0 {
        items.reverse();
    }
    items.into_iter().step_by(step.unsigned_abs().max(1) as usize).collect()
}
