//! Values that people write in more than one way.

use std::fmt;
use std::ops::Deref;

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Number, Value};

/// Text that may be written as a number or a boolean, as parameter values and limits often are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// The serde name tells the checking deserializer in `decode` to accept any scalar here.
        #[derive(Deserialize)]
        #[serde(rename = "Text")]
        struct Written(Value);

        match Written::deserialize(deserializer)?.0 {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number_text(&number))),
            Value::Bool(boolean) => Ok(Self(boolean.to_string())),
            Value::Null => Ok(Self::default()),
            Value::Array(_) | Value::Object(_) => Err(de::Error::custom(
                "expected text, a number or a boolean; quote the value to keep it as text",
            )),
        }
    }
}

/// As Argo writes a number: with no exponent and no fraction of zeros. Unlike there, a whole number
/// past 2^53 keeps its last digits.
fn number_text(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.is_f64() => float.to_string(),
        _ => number.to_string(),
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Reads whole seconds, or a duration as Go writes it, such as `1m30s`.
pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let text = text.trim();
    let seconds = text.parse().ok().map(SignedDuration::from_secs);
    (seconds.or_else(|| podreeve_template::go_duration(text).map(SignedDuration::from_nanos)))
        .filter(|duration| !duration.is_negative())
        .ok_or_else(|| format!("{text:?} is not a duration; write seconds, or a form such as 90s or 1h30m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_seconds_or_what_go_would_read() {
        let seconds = |text| parse_duration(text).ok().map(|duration| duration.as_secs());
        let texts = ["90", "30m1h", "1.5h30m", "1 hour", "PT1H", "-1s"];
        assert_eq!(texts.map(seconds), [Some(90), Some(5400), Some(7200), None, None, None]);
    }
}
