//! Kubernetes' label selectors, such as `team=data,env in (a, b),!draft`, as conditions on the table of labels.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::Dialect;
use super::statement::Statement;

/// Each becomes a subquery.
const MAX_REQUIREMENTS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// Whether it selects the workflows that have no such label.
    is_negated: bool,
    value: Condition,
}

#[derive(Clone, Debug, PartialEq)]
enum Condition {
    Any,
    Among(Vec<String>),
    Compared(&'static str, i64),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the label selector cannot be read at {0:?}; write up to {MAX_REQUIREMENTS} such as team=data,env in (a, b),!draft"
)]
pub struct InvalidSelector(String);

impl FromStr for LabelSelector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        static NEXT: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?x-u) ^\s* (?: !\s*(?<absent>[\w./-]+) | (?<key>[\w./-]+) (?:
                \s* (?<operator>==|=|!=|<|>) \s* (?<value>[\w.-]*) | \s+ (?<set>in|notin) \s* \( (?<values>[\w.,\s-]*) \)
            )? ) \s* (?:,|$)";
            Regex::new(pattern).expect("the pattern is a constant")
        });
        let (mut rest, mut requirements) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let invalid = || InvalidSelector(rest.chars().take(80).collect());
            let found =
                NEXT.captures(rest).filter(|_| requirements.len() < MAX_REQUIREMENTS).ok_or_else(invalid)?;
            let part = |name| found.name(name).map_or("", |part| part.as_str());
            let compared =
                |operator| part("value").parse().map(|number| Condition::Compared(operator, number));
            let value = match (part("operator"), part("set")) {
                ("", "") => Condition::Any,
                ("", _) => {
                    Condition::Among(part("values").split(',').map(|value| value.trim().into()).collect())
                }
                ("<", _) => compared(" < ").map_err(|_| invalid())?,
                (">", _) => compared(" > ").map_err(|_| invalid())?,
                _ => Condition::Among(vec![part("value").into()]),
            };
            let is_negated = !part("absent").is_empty() || part("operator") == "!=" || part("set") == "notin";
            requirements.push(Requirement { key: [part("absent"), part("key")].concat(), is_negated, value });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(requirements))
    }
}

/// In Kubernetes' syntax.
impl std::fmt::Display for LabelSelector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = |Requirement { key, is_negated, value }: &Requirement| match value {
            Condition::Any => format!("{}{key}", if *is_negated { "!" } else { "" }),
            Condition::Among(values) => {
                format!("{key} {} ({})", if *is_negated { "notin" } else { "in" }, values.join(","))
            }
            Condition::Compared(operator, number) => format!("{key}{operator}{number}"),
        };
        formatter.write_str(&self.0.iter().map(text).collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for LabelSelector {
    type Error = InvalidSelector;

    fn try_from(text: String) -> Result<Self, InvalidSelector> {
        text.parse()
    }
}

impl From<LabelSelector> for String {
    fn from(selector: LabelSelector) -> Self {
        let text = |Requirement { key, is_negated, value }| match (value, is_negated) {
            (Condition::Any, false) => key,
            (Condition::Any, true) => format!("!{key}"),
            (Condition::Among(values), false) => format!("{key} in ({})", values.join(",")),
            (Condition::Among(values), true) => format!("{key} notin ({})", values.join(",")),
            (Condition::Compared(operator, limit), _) => format!("{key}{operator}{limit}"),
        };
        selector.0.into_iter().map(text).collect::<Vec<_>>().join(",")
    }
}

impl LabelSelector {
    pub fn matches(&self, labels: &std::collections::BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, is_negated, value }| {
            let holds = labels.get(key).is_some_and(|own| match value {
                Condition::Any => true,
                Condition::Among(values) => values.contains(own),
                Condition::Compared(operator, number) => own
                    .parse::<i64>()
                    .is_ok_and(|own| if operator.trim() == "<" { own < *number } else { own > *number }),
            });
            holds != *is_negated
        })
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self(vec![Requirement {
            key: key.into(),
            is_negated: false,
            value: Condition::Among(vec![value.into()]),
        }])
    }

    /// Adds a condition on the workflow `w` for each requirement.
    pub(super) fn restrict(&self, statement: Statement, dialect: Dialect, cluster_name: &str) -> Statement {
        self.0.iter().fold(statement, |statement, Requirement { key, is_negated, value }| {
            let statement = (statement.sql(if *is_negated { " AND NOT" } else { " AND" }))
                .sql(" EXISTS (SELECT 1 FROM argo_archived_workflows_labels l WHERE l.uid = w.uid AND l.clustername = ")
                .text(cluster_name)
                .sql(" AND l.name = ")
                .text(key);
            // A value that is not a whole number matches neither `<` nor `>`.
            let number = dialect.pick(
                " AND CASE WHEN l.value ~ '^[0-9]{1,18}$' THEN l.value::bigint END",
                " AND l.value REGEXP '^[0-9]{1,18}$' AND CAST(l.value AS SIGNED)",
                " AND l.value != '' AND l.value NOT GLOB '*[^0-9]*' AND CAST(l.value AS INTEGER)",
            );
            let statement = match value {
                Condition::Any => statement,
                Condition::Among(values) => statement.sql(" AND l.value").among(values),
                Condition::Compared(operator, limit) => statement.sql(number).sql(operator).number(*limit),
            };
            statement.sql(")")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_survives_its_way_to_the_server() {
        let selector: LabelSelector = "a,!b,c=,d!=x,e in (y, z),f>-3,g<4".parse().unwrap();
        assert_eq!(serde_json::from_value::<LabelSelector>(serde_json::json!(selector)).unwrap(), selector);
    }

    #[test]
    fn what_kubernetes_would_refuse_is_refused() {
        for text in ["a=b c", "a in b", "a in (b", "=b", "a>b", "a=b,,c", "a='b'", "!a=b", &"a,".repeat(21)] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
