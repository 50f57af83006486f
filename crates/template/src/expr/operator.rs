//! What the operators do to values. Integers wrap, as Go's do.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::ops::RangeInclusive;

use super::builtin::time;
use super::function::Resources;
use super::syntax::Unary;
use super::value::Value;
use crate::error::{Evaluated, fail};

/// The binary operators that always evaluate both sides.
#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Matches,
    Contains,
    StartsWith,
    EndsWith,
    Range,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

const SPELLINGS: [(&str, Operator); 19] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
    ("in", Operator::In),
    ("matches", Operator::Matches),
    ("contains", Operator::Contains),
    ("startsWith", Operator::StartsWith),
    ("endsWith", Operator::EndsWith),
    ("..", Operator::Range),
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("**", Operator::Power),
    ("^", Operator::Power),
];

impl Operator {
    pub fn spelled(spelling: &str) -> Option<Self> {
        SPELLINGS.iter().find(|(known, _)| *known == spelling).map(|(_, operator)| *operator)
    }

    /// Whether `not` may stand before it.
    pub fn takes_not(self) -> bool {
        matches!(self, Self::In | Self::Matches | Self::Contains | Self::StartsWith | Self::EndsWith)
    }

    pub fn orders(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual | Self::Greater | Self::GreaterOrEqual)
    }

    pub fn apply(self, left: &Value, right: &Value, resources: &mut Resources) -> Evaluated<Value> {
        use Value::{Duration, List, Map, Nil, Text, Time};
        let Resources { meter, patterns, .. } = resources;
        meter.scan(match (self, right) {
            (Self::In, Map(_)) => left.size(),
            (Self::Equal | Self::NotEqual, _) => left.size().min(right.size()),
            _ => left.size().max(right.size()),
        })?;
        let value = match (self, left, right) {
            (Self::Equal, ..) => (left == right).into(),
            (Self::NotEqual, ..) => (left != right).into(),
            (Self::In, _, List(items)) => items.contains(left).into(),
            (Self::In, _, Map(fields)) => fields.contains_key(&left.to_text()).into(),
            (Self::Matches, Text(text), Text(pattern)) => {
                patterns.compile(pattern, meter)?.is_match(text, meter)?.into()
            }
            (Self::Contains, Text(text), Text(part)) => text.contains(&**part).into(),
            (Self::StartsWith, Text(text), Text(part)) => text.starts_with(&**part).into(),
            (Self::EndsWith, Text(text), Text(part)) => text.ends_with(&**part).into(),
            (_, Nil, Text(_)) | (_, _, Nil) if self.takes_not() && (self != Self::In || right.is_nil()) => {
                false.into()
            }
            (Self::Range, ..) => Value::list(range(left, right)?)?,
            (Self::Add, Text(left), Text(right)) => Value::joined([left, right], "")?,
            (Self::Add, Time(start), Duration(by)) | (Self::Add, Duration(by), Time(start)) => {
                time::add(start, *by)?
            }
            (Self::Subtract, Time(start), Duration(by)) => time::add(start, by.saturating_neg())?,
            (Self::Subtract, Time(end), Time(start)) => Duration(time::between(start, end)),
            (Self::Remainder, Value::Int(_), Value::Int(0)) => return fail("integer divide by zero"),
            _ => {
                return self
                    .compare(left, right)
                    .or_else(|| self.compute(left, right))
                    .map_or_else(|| self.refuse(left, right), Ok);
            }
        };
        if matches!(value, Text(_) | List(_)) {
            meter.allocate(value.size())?;
        }
        Ok(value)
    }

    /// `None` unless this operator orders, and the two can be ordered.
    pub fn compare(self, left: &Value, right: &Value) -> Option<Value> {
        let accepted = match self {
            Self::Less => [Less, Less],
            Self::LessOrEqual => [Less, Equal],
            Self::Greater => [Greater, Greater],
            Self::GreaterOrEqual => [Greater, Equal],
            _ => return None,
        };
        Some(accepted.contains(&left.order(right)?).into())
    }

    fn compute(self, left: &Value, right: &Value) -> Option<Value> {
        use Value::{Duration, Int};
        Some(match (self, left, right, left.as_int().zip(right.as_int())) {
            (Self::Add, .., Some((a, b))) => Int(a.wrapping_add(b)),
            (Self::Subtract, .., Some((a, b))) => Int(a.wrapping_sub(b)),
            (Self::Multiply, .., Some((a, b))) => Int(a.wrapping_mul(b)),
            (Self::Remainder, .., Some((a, b))) if b != 0 => Int(a.wrapping_rem(b)),
            (Self::Add, Duration(a), Duration(b), _) => Duration(a.wrapping_add(*b)),
            (Self::Subtract, Duration(a), Duration(b), _) => Duration(a.wrapping_sub(*b)),
            (Self::Multiply, Duration(span), factor, _) | (Self::Multiply, factor, Duration(span), _) => {
                match factor {
                    Int(factor) => Duration(span.wrapping_mul(*factor)),
                    other => Duration((*span as f64 * other.as_float()?) as i64),
                }
            }
            (Self::Add, ..) => (left.as_float()? + right.as_float()?).into(),
            (Self::Subtract, ..) => (left.as_float()? - right.as_float()?).into(),
            (Self::Multiply, ..) => (left.as_float()? * right.as_float()?).into(),
            (Self::Divide, ..) => (left.as_float()? / right.as_float()?).into(),
            (Self::Power, ..) => left.as_float()?.powf(right.as_float()?).into(),
            _ => return None,
        })
    }

    fn refuse<T>(self, left: &Value, right: &Value) -> Evaluated<T> {
        let spelling =
            SPELLINGS.iter().find(|(_, known)| *known == self).map_or("", |(spelling, _)| spelling);
        let hint = match (left, right) {
            (Value::Text(_), number) | (number, Value::Text(_)) if number.as_float().is_some() => {
                "; convert one with asInt(), asFloat() or string()"
            }
            _ => "",
        };
        fail(format!("`{spelling}` cannot take {} and {}{hint}", left.described(), right.described()))
    }
}

impl Value {
    /// Nothing but a boolean is true or false.
    pub fn condition(&self) -> Evaluated<bool> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            other => fail(format!("a condition must be true or false, not {}", other.described())),
        }
    }

    fn position(&self) -> Evaluated<i64> {
        match *self {
            Self::Float(number) => Ok(number as i64),
            _ => self.as_int().map_or_else(|| fail(format!("expected an int, not {}", self.described())), Ok),
        }
    }
}

pub fn unary(unary: Unary, value: &Value) -> Evaluated<Value> {
    match (unary, value) {
        (Unary::Not, _) => Ok((!value.condition()?).into()),
        (Unary::Minus, Value::Int(number)) => Ok(number.wrapping_neg().into()),
        (Unary::Minus, Value::Float(number)) => Ok((-number).into()),
        (Unary::Minus, Value::Duration(span)) => Ok(Value::Duration(span.wrapping_neg())),
        (Unary::Plus, Value::Int(_) | Value::Float(_) | Value::Duration(_)) => Ok(value.clone()),
        (Unary::Minus | Unary::Plus, _) => fail(format!("a sign cannot stand before {}", value.described())),
    }
}

pub fn range(low: &Value, high: &Value) -> Evaluated<RangeInclusive<i64>> {
    Ok(low.position()?..=high.position()?)
}

/// The index that `position` names among `length` items, counting from the end if it is negative.
pub fn index(position: i64, length: usize) -> Option<usize> {
    let index = if position < 0 { position + length as i64 } else { position };
    usize::try_from(index).ok().filter(|index| *index < length)
}

/// As [`index`], for the edge of a slice, which may lie outside.
pub fn edge(position: i64, length: usize) -> usize {
    index(position, length).unwrap_or(if position < 0 { 0 } else { length })
}

/// `holder[key]`. A missing key is nil; so is an index out of range, if `lenient`.
pub fn member(holder: &Value, key: &Value, lenient: bool) -> Evaluated<Value> {
    let within = |length| match index(key.position()?, length) {
        None if !lenient => fail(format!("index {key} is out of range: the length is {length}")),
        found => Ok(found),
    };
    match (holder, key.as_float()) {
        (Value::Map(fields), _) => Ok(fields.get(&key.to_text()).into()),
        (Value::List(items), Some(_)) => Ok(within(items.len())?.map(|at| &items[at]).into()),
        (Value::Text(text), Some(_)) => {
            Ok(within(text.len())?.map_or(Value::Nil, |at| Value::Int(text.as_bytes()[at].into())))
        }
        _ => fail(format!("cannot read {} from {}", key.described(), holder.described())),
    }
}

pub fn slice(whole: &Value, start: &Value, end: &Value) -> Evaluated<Value> {
    let (start, end) = (start.position()?, end.position()?);
    let within = |length| edge(start, length).min(edge(end, length))..edge(end, length);
    match whole {
        Value::List(items) => Value::list(&items[within(items.len())]),
        Value::Text(text) => Ok(Value::from_bytes(&text.as_bytes()[within(text.len())])),
        other => fail(format!("cannot slice {}", other.described())),
    }
}
