//! Conversions between types, and to and from JSON and base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::error::{Evaluated, fail};
use crate::expr::function::{Arguments, Function, accessor, function};
use crate::expr::jsonpath;
use crate::expr::value::Value;
use crate::go::json;

pub const FUNCTIONS: &[Function] = &[
    accessor("type", 1..=1, |a| Ok(a.any(0).kind().into())),
    function("int", 1..=1, int),
    function("asInt", 1..=1, int),
    function("float", 1..=1, float),
    function("asFloat", 1..=1, float),
    function("string", 1..=1, |a| Ok(a.any(0).to_text().into())),
    function("toJson", 1..=1, |a| Ok(a.any(0).to_json()?.into())),
    function("toJSON", 1..=1, indented_json),
    function("fromJSON", 1..=1, |a| Value::from_json(a.text(0)?)),
    function("jsonpath", 2..=2, |a| {
        let document = Value::from_json(a.text(0)?)?;
        a.resources.meter.scan(document.size())?;
        jsonpath::query(&document, a.text(1)?, a.resources)
    }),
    function("toBase64", 1..=1, to_base64),
    function("fromBase64", 1..=1, from_base64),
];

fn int(arguments: &mut Arguments) -> Evaluated<Value> {
    let number = match arguments.any(0) {
        Value::Text(text) => text.parse().ok(),
        Value::Float(number) => number.is_finite().then_some(*number as i64),
        Value::Duration(span) => Some(*span),
        other => other.as_int(),
    };
    number.map_or_else(|| fail(format!("{} is not an int", arguments.any(0).described())), |n| Ok(n.into()))
}

fn float(arguments: &mut Arguments) -> Evaluated<Value> {
    let number = match arguments.any(0) {
        Value::Text(text) => text.parse().ok(),
        other => other.as_float(),
    };
    number.map_or_else(|| fail(format!("{} is not a number", arguments.any(0).described())), |n| Ok(n.into()))
}

pub fn indented_json(arguments: &mut Arguments) -> Evaluated<Value> {
    Ok(json::indent(&arguments.any(0).to_json()?)?.into())
}

pub fn to_base64(arguments: &mut Arguments) -> Evaluated<Value> {
    Ok(STANDARD.encode(arguments.text(0)?).into())
}

/// Line breaks are skipped, as in Go: the `base64` command wraps its output.
pub fn from_base64(arguments: &mut Arguments) -> Evaluated<Value> {
    match STANDARD.decode(arguments.text(0)?.replace(['\r', '\n'], "")) {
        Ok(bytes) => Ok(Value::from_bytes(&bytes)),
        Err(error) => fail(format!("not base64: {error}")),
    }
}
