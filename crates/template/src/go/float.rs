//! Floats as Go writes them. The digits are the shortest that read back, as in Rust; what differs is
//! when an exponent is used.

/// As `fmt` prints with `%v`: 2100000.0 is `2.1e+06`.
pub fn printed(number: f64) -> String {
    if number.is_nan() {
        return "NaN".into();
    }
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    match scientific(number) {
        (_, -4..6) => number.to_string(),
        (digits, exponent) => format!("{digits}e{exponent:+03}"),
    }
}

/// As `encoding/json` writes a finite number: 2100000.0 is `2100000`.
pub fn in_json(number: f64) -> String {
    match scientific(number) {
        (_, -6..21) => number.to_string(),
        (digits, exponent) => format!("{digits}e{exponent:+}"),
    }
}

fn scientific(number: f64) -> (String, i32) {
    let text = format!("{number:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.into(), exponent.parse().unwrap_or(0))
}
