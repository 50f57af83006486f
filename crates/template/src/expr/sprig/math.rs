//! sprig's arithmetic. It takes strings as numbers, and what is no number as zero.

use crate::error::{Evaluated, fail};
use crate::expr::function::{Arguments, Function, MANY, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("int int64", 1..=1, |a| Ok(to_int(a.any(0)).into())),
    function("float64", 1..=1, |a| Ok(to_float(a.any(0)).into())),
    function("atoi", 1..=1, |a| Ok(Value::Int(a.text(0)?.parse().unwrap_or(0)))),
    function("toDecimal", 1..=1, |a| Ok(i64::from_str_radix(&a.any(0).to_text(), 8).unwrap_or(0).into())),
    function("add", 0..=MANY, |a| ints(a, i64::wrapping_add)),
    function("add1", 1..=1, |a| Ok(to_int(a.any(0)).wrapping_add(1).into())),
    function("sub", 2..=2, |a| ints(a, i64::wrapping_sub)),
    function("mul", 1..=MANY, |a| ints(a, i64::wrapping_mul)),
    function("div", 2..=2, |a| divide(a, i64::wrapping_div)),
    function("mod", 2..=2, |a| divide(a, i64::wrapping_rem)),
    function("max biggest", 1..=MANY, |a| ints(a, i64::max)),
    function("min", 1..=MANY, |a| ints(a, i64::min)),
    function("addf", 0..=MANY, |a| floats(a, add)),
    function("add1f", 1..=1, |a| Ok(add(to_float(a.any(0)), 1.0).into())),
    function("subf", 1..=MANY, |a| floats(a, |x, y| add(x, -y))),
    function("mulf", 1..=MANY, |a| floats(a, |x, y| in_decimal(x, y, Decimal::times).unwrap_or(x * y))),
    function("divf", 1..=MANY, |a| {
        if a.values[1..].iter().any(|divisor| to_float(divisor) == 0.0) {
            return fail("division by zero");
        }
        floats(a, |x, y| in_decimal(x, y, Decimal::over).unwrap_or(x / y))
    }),
    function("maxf", 1..=MANY, |a| floats(a, f64::max)),
    function("minf", 1..=MANY, |a| floats(a, f64::min)),
    function("ceil", 1..=1, |a| Ok(to_float(a.any(0)).ceil().into())),
    function("floor", 1..=1, |a| Ok(to_float(a.any(0)).floor().into())),
    function("round", 2..=3, round),
];

/// A string is read as Go source would be, so `010` is 8; a fraction is dropped.
pub fn to_int(value: &Value) -> i64 {
    let Value::Text(text) = value else {
        return value.as_int().unwrap_or_else(|| to_float(value) as i64);
    };
    let whole = match text.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|byte| byte.is_ascii_digit()) => whole,
        _ => text,
    };
    let unsigned = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let sign = if whole.starts_with('-') { '-' } else { '+' };
    i64::from_str_radix(&format!("{sign}{}", digits.replace('_', "")), radix).unwrap_or(0)
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Text(text) => text.parse().unwrap_or(0.0),
        Value::Bool(flag) => f64::from(*flag),
        Value::Duration(span) => *span as f64,
        other => other.as_float().unwrap_or(0.0),
    }
}

fn ints(arguments: &Arguments, combine: fn(i64, i64) -> i64) -> Evaluated<Value> {
    Ok(arguments.values.iter().map(to_int).reduce(combine).unwrap_or(0).into())
}

fn floats(arguments: &Arguments, combine: fn(f64, f64) -> f64) -> Evaluated<Value> {
    Ok(arguments.values.iter().map(to_float).reduce(combine).unwrap_or(0.0).into())
}

fn divide(arguments: &Arguments, combine: fn(i64, i64) -> i64) -> Evaluated<Value> {
    if to_int(arguments.any(1)) == 0 { fail("integer divide by zero") } else { ints(arguments, combine) }
}

/// `round(number, places, threshold)`: up, if the fraction past those places reaches the threshold.
fn round(arguments: &mut Arguments) -> Evaluated<Value> {
    let scale = 10f64.powf(arguments.int(1)? as f64);
    let threshold = if arguments.has(2) { arguments.float(2)? } else { 0.5 };
    let scaled = to_float(arguments.any(0)) * scale;
    Ok((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale).into())
}

fn add(x: f64, y: f64) -> f64 {
    in_decimal(x, y, Decimal::plus).unwrap_or(x + y)
}

/// Computes on the numbers as they are written, so that 0.1 and 0.2 make 0.3. `None` past 38 digits.
fn in_decimal(x: f64, y: f64, combine: fn(Decimal, Decimal) -> Option<Decimal>) -> Option<f64> {
    let Decimal { digits, exponent } = combine(Decimal::new(x)?, Decimal::new(y)?)?;
    format!("{digits}e{exponent}").parse().ok()
}

#[derive(Clone, Copy)]
struct Decimal {
    digits: i128,
    exponent: i32,
}

impl Decimal {
    /// The decimal places of a quotient.
    const PLACES: i32 = 16;

    fn new(number: f64) -> Option<Self> {
        let text = format!("{number:e}");
        let (mantissa, exponent) = text.split_once('e')?;
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
        Some(Self {
            digits: mantissa.replace('.', "").parse().ok()?,
            exponent: exponent.parse::<i32>().ok()? - places,
        })
    }

    /// Its digits when written with `exponent`, which is at most its own.
    fn digits_at(self, exponent: i32) -> Option<i128> {
        self.digits.checked_mul(10i128.checked_pow((self.exponent - exponent).try_into().ok()?)?)
    }

    fn plus(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        Some(Self { digits: self.digits_at(exponent)?.checked_add(other.digits_at(exponent)?)?, exponent })
    }

    fn times(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.digits.checked_mul(other.digits)?,
            exponent: self.exponent + other.exponent,
        })
    }

    fn over(self, other: Self) -> Option<Self> {
        let tenths = self.digits_at(other.exponent - Self::PLACES - 1)?.checked_div(other.digits)?;
        Some(Self { digits: tenths.checked_add(5 * tenths.signum())? / 10, exponent: -Self::PLACES })
    }
}
