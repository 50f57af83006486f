//! What a YAML scalar means to `kubectl`, which reads a dialect of YAML 1.1.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

use crate::manifest::problem::Quoted;

pub(super) fn key_name(key: Value) -> Result<String, &'static str> {
    match key {
        Value::String(name) => Ok(name),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        Value::Null => Err("a key cannot be empty or null"),
        Value::Array(_) | Value::Object(_) => {
            Err("a list or a mapping cannot be a key; if this is a {{tag}}, put the value in quotes")
        }
    }
}

pub(super) fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let resolved =
        || resolve(text).ok_or_else(|| format!("JSON has no number `{text}`; quote it to keep it as text"));
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { resolved() } else { Ok(text.into()) };
    };
    let (name, fits): (_, fn(&Value) -> bool) = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref()
    {
        Some("null") => ("null", Value::is_null),
        Some("bool") => ("bool", Value::is_boolean),
        Some("int") => ("int", |value| value.is_i64() || value.is_u64()),
        Some("float") => ("float", Value::is_number),
        Some("binary") => return binary(text),
        _ => return Ok(text.into()),
    };
    Some(resolved()?).filter(fits).ok_or_else(|| format!("{} is not a !!{name}", Quoted(text)))
}

fn binary(text: &str) -> Result<Value, String> {
    let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    Ok(String::from_utf8_lossy(&bytes.map_err(|error| format!("not base64: {error}"))?).into())
}

/// The JSON for an unquoted scalar, or None for infinity and NaN, which JSON cannot hold.
fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    // After a leading point, an underscore counts only between digits.
    let between_digits = |(at, _)| {
        [at - 1, at + 1].iter().all(|&at: &usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit))
    };
    if text.starts_with('.') && !text.match_indices('_').all(between_digits) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<Number> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        Some((start, _)) if start.starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    Number::from_i128(if text.starts_with('-') { -i128::from(magnitude) } else { magnitude.into() })
}

fn float(text: &str) -> Option<Number> {
    let float: f64 = text.parse().ok()?;
    // JSON has one kind of number, so 2.0 reaches the cluster as 2.
    if float.fract() == 0.0 && float.abs() < 2f64.powi(53) {
        return Some((float as i64).into());
    }
    Number::from_f64(float)
}
