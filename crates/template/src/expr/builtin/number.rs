//! expr's functions on numbers and bits.

use std::cmp::Ordering;

use super::collection::leaves;
use crate::error::{Evaluated, fail};
use crate::expr::function::{Arguments, Function, MANY, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("abs", 1..=1, |a| match a.any(0) {
        Value::Int(number) => Ok(number.wrapping_abs().into()),
        _ => Ok(a.float(0)?.abs().into()),
    }),
    function("ceil", 1..=1, |a| Ok(a.float(0)?.ceil().into())),
    function("floor", 1..=1, |a| Ok(a.float(0)?.floor().into())),
    function("round", 1..=1, |a| Ok(a.float(0)?.round().into())),
    function("max", 1..=MANY, |a| extreme(a, Ordering::Greater)),
    function("min", 1..=MANY, |a| extreme(a, Ordering::Less)),
    function("mean", 1..=MANY, |a| Ok(mean(&numbers(a)?).into())),
    function("median", 1..=MANY, |a| {
        let mut numbers = numbers(a)?;
        numbers.sort_by(f64::total_cmp);
        let outer = numbers.len().saturating_sub(1) / 2;
        Ok(mean(&numbers[outer..numbers.len() - outer]).into())
    }),
    function("bitand", 2..=2, |a| Ok((a.int(0)? & a.int(1)?).into())),
    function("bitor", 2..=2, |a| Ok((a.int(0)? | a.int(1)?).into())),
    function("bitxor", 2..=2, |a| Ok((a.int(0)? ^ a.int(1)?).into())),
    function("bitnand", 2..=2, |a| Ok((a.int(0)? & !a.int(1)?).into())),
    function("bitnot", 1..=1, |a| Ok((!a.int(0)?).into())),
    function("bitshl", 2..=2, |a| Ok(a.int(0)?.unbounded_shl(shift(a)?).into())),
    function("bitshr", 2..=2, |a| Ok(a.int(0)?.unbounded_shr(shift(a)?).into())),
    function("bitushr", 2..=2, |a| {
        Ok(a.int(0)?.cast_unsigned().unbounded_shr(shift(a)?).cast_signed().into())
    }),
];

fn shift(arguments: &Arguments) -> Evaluated<u32> {
    Ok(arguments.count(1)?.min(64) as u32)
}

/// The numbers among the arguments and in arrays among them.
fn numbers(arguments: &Arguments) -> Evaluated<Vec<f64>> {
    let number = |leaf: &Value| {
        leaf.as_float().map_or_else(|| fail(format!("{} is not a number", leaf.described())), Ok)
    };
    leaves(arguments.values).map(number).collect()
}

fn extreme(arguments: &Arguments, wanted: Ordering) -> Evaluated<Value> {
    numbers(arguments)?;
    Ok(leaves(arguments.values)
        .reduce(|best, next| if next.order(best) == Some(wanted) { next } else { best })
        .into())
}

fn mean(numbers: &[f64]) -> f64 {
    if numbers.is_empty() { 0.0 } else { numbers.iter().sum::<f64>() / numbers.len() as f64 }
}
