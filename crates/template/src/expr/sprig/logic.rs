//! sprig's defaults, conditions and questions about types.

use crate::error::{excerpt, fail};
use crate::expr::function::{Function, MANY, accessor, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    accessor("default", 1..=2, |a| Ok(a.any(usize::from(!is_empty(a.any(1)))).clone())),
    accessor("empty", 1..=1, |a| Ok(is_empty(a.any(0)).into())),
    accessor("coalesce", 0..=MANY, |a| Ok(a.values.iter().find(|value| !is_empty(value)).into())),
    accessor("all", 0..=MANY, |a| Ok((!a.values.iter().any(is_empty)).into())),
    accessor("any", 0..=MANY, |a| Ok((!a.values.iter().all(is_empty)).into())),
    accessor("ternary", 3..=3, |a| Ok(a.any(usize::from(!a.any(2).condition()?)).clone())),
    function("fail", 1..=1, |a| fail(excerpt(a.text(0)?))),
    function("deepEqual", 2..=2, |a| Ok((a.any(0) == a.any(1)).into())),
    accessor("typeOf", 1..=1, |a| Ok(go_type(a.any(0)).0.into())),
    accessor("kindOf", 1..=1, |a| Ok(go_type(a.any(0)).1.into())),
    accessor("typeIs typeIsLike", 2..=2, |a| Ok((a.text(0)? == go_type(a.any(1)).0).into())),
    accessor("kindIs", 2..=2, |a| Ok((a.text(0)? == go_type(a.any(1)).1).into())),
];

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Nil => true,
        Value::Bool(flag) => !flag,
        Value::Int(number) | Value::Duration(number) => *number == 0,
        Value::Named(number, _) => *number == 0,
        Value::Float(number) => *number == 0.0,
        Value::Text(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(fields) => fields.is_empty(),
        Value::Time(_) | Value::Zone(_) => false,
    }
}

/// Go's type and kind for a value.
fn go_type(value: &Value) -> (&'static str, &'static str) {
    match value {
        Value::Nil => ("<nil>", "invalid"),
        Value::Bool(_) => ("bool", "bool"),
        Value::Int(_) | Value::Named(..) => ("int", "int"),
        Value::Float(_) => ("float64", "float64"),
        Value::Text(_) => ("string", "string"),
        Value::List(_) => ("[]interface {}", "slice"),
        Value::Map(_) => ("map[string]interface {}", "map"),
        Value::Time(_) => ("time.Time", "struct"),
        Value::Duration(_) => ("time.Duration", "int64"),
        Value::Zone(_) => ("*time.Location", "ptr"),
    }
}
