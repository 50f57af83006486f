//! A resource's `successCondition` and `failureCondition`: a label selector whose keys are paths
//! into the object, such as `status.phase in (Failed, Error)` or `status.succeeded > 0`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// One of the parts that commas separate.
#[derive(Debug)]
pub struct Requirement {
    pub written: String,
    path: Vec<String>,
    test: Test,
}

#[derive(Debug)]
enum Test {
    Present,
    Absent,
    In(Vec<String>),
    /// Also holds if the field is absent.
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ConditionError {
    #[error(
        "cannot read {0:?}: write a field, then one of ==, !=, >, <, in or notin, then a value with no quotes"
    )]
    Syntax(String),
    #[error("cannot read {0:?}: > and < need a whole number")]
    Number(String),
}

pub fn requirements(condition: &str) -> Result<Vec<Requirement>, ConditionError> {
    if condition.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut in_set = false;
    let parts = condition.split(|next| {
        in_set = next == '(' || in_set && next != ')';
        next == ',' && !in_set
    });
    parts.map(|part| Requirement::parse(part.trim())).collect()
}

impl Requirement {
    fn parse(written: &str) -> Result<Self, ConditionError> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let form = r"(?x) ^ (?<not>!)? \s* (?<path>[[:word:]./\#\\-]+)
                (?: \s* (?<operator>==|=|!=|>|<) \s* (?<value>[[:word:]./:-]*)
                  | \s+ (?<membership>in|notin) \s* \( (?<set>[[:word:][:space:]./:,-]*) \) )? $";
            Regex::new(form).expect("the pattern is valid")
        });
        let syntax = || ConditionError::Syntax(written.into());
        let parts = FORM.captures(written).ok_or_else(syntax)?;
        let part = |name| parts.name(name).map(|found| found.as_str());
        let value = part("value").or(part("set")).unwrap_or_default();
        let values = || value.split(',').map(|value| value.trim().to_owned()).collect();
        let number = || value.parse().map_err(|_| ConditionError::Number(written.into()));
        let test = match (part("not"), part("operator").or(part("membership"))) {
            (None, None) => Test::Present,
            (Some(_), None) => Test::Absent,
            (Some(_), Some(_)) => return Err(syntax()),
            (None, Some(">")) => Test::Above(number()?),
            (None, Some("<")) => Test::Below(number()?),
            (None, Some("!=" | "notin")) => Test::NotIn(values()),
            (None, Some(_)) => Test::In(values()),
        };
        let keys = parts["path"].replace("\\.", "\0");
        let path = keys.split('.').map(|key| key.replace('\0', ".")).collect();
        Ok(Self { written: written.into(), path, test })
    }

    pub fn holds(&self, object: &Value) -> bool {
        let found = self.field(object);
        let number = || found.as_ref()?.parse::<i64>().ok();
        match &self.test {
            Test::Present => found.is_some(),
            Test::Absent => found.is_none(),
            Test::In(values) => found.is_some_and(|found| values.contains(&found)),
            Test::NotIn(values) => found.is_none_or(|found| !values.contains(&found)),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }

    /// The field's value as text.
    fn field(&self, object: &Value) -> Option<String> {
        let mut value = object;
        for key in &self.path {
            value = match value {
                Value::Array(items) if key == "#" => return Some(items.len().to_string()),
                Value::Array(items) => items.get(key.parse::<usize>().ok()?)?,
                other => other.get(key)?,
            };
        }
        Some(match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn requirements_follow_the_rules_of_label_selectors() {
        let object = json!({
            "metadata": {"labels": {"example.com/tier": "gold"}},
            "status": {"phase": "Running", "ready": true, "count": 2, "conditions": [{"type": "Complete"}]},
        });
        let cases: [(&str, &[bool]); 10] = [
            ("", &[]),
            ("status.phase == Running,status.phase=Failed", &[true, false]),
            ("status.phase != Running, status.none != x", &[false, true]),
            ("status.phase in (Failed, Running), status.phase notin (Running)", &[true, false]),
            ("status.count > 1, status.count > 2, status.count<3", &[true, false, true]),
            ("status.none > -1, status.phase < 1, status.none ==", &[false, false, false]),
            ("status.ready == true, status.count == 2", &[true, true]),
            ("status.ready, !status.ready, !status.none", &[true, false, true]),
            ("status.conditions.0.type == Complete, status.conditions.# == 1", &[true, true]),
            (r"metadata.labels.example\.com/tier == gold", &[true]),
        ];
        for (condition, expected) in cases {
            let held: Vec<_> = requirements(condition).unwrap().iter().map(|it| it.holds(&object)).collect();
            assert_eq!(held, expected, "{condition}");
        }
    }

    #[test]
    fn a_condition_that_could_never_hold_as_meant_is_refused() {
        for condition in ["a >= 1", "a == 'b'", "a == b && c", "a in (b", "a,", "!a == b", "a > x", "a > 1.5"]
        {
            assert!(requirements(condition).is_err(), "{condition}");
        }
    }
}
