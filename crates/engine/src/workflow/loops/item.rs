//! One item of a loop, and the name and the variables that it gives its call.

use std::collections::BTreeMap;

use podreeve_model::status::node_name;
use podreeve_template::go_json;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::workflow::variables::Locals;
use crate::workflow::variables::json_text::{compact, escape_html, unquoted};

/// Compact JSON, as it was written. Parsed, the version `1.10` would become `1.1`, and a long id
/// would lose its last digits.
#[derive(Clone, Debug, PartialEq)]
pub struct Item(pub String);

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self(go_json(&value))
    }
}

impl Item {
    /// The items of a JSON list, or none for `null`.
    pub fn list(json: &str) -> serde_json::Result<Vec<Self>> {
        let list: Option<Vec<&RawValue>> = serde_json::from_str(json)?;
        Ok(list.into_iter().flatten().map(|item| Self(compact(item.get()))).collect())
    }

    /// How many items [`Self::list`] would make, which takes no memory.
    pub fn count(json: &str) -> usize {
        serde_json::from_str::<Vec<IgnoredAny>>(json).map_or(0, |items| items.len())
    }

    /// Roughly its bytes in memory, with a variable for each of its fields.
    pub fn size(&self) -> usize {
        self.0.len() + 64 * self.fields().len()
    }

    /// The name of its node.
    pub fn name(&self, step_node: &str, index: usize) -> String {
        let label = match self.0.as_bytes().first() {
            Some(b'{') => {
                let mut pairs: Vec<_> = self
                    .fields()
                    .into_iter()
                    .map(|(key, value)| format!("{key}:{}", unquoted(value.get())))
                    .collect();
                pairs.sort();
                pairs.join(",")
            }
            Some(b'[') => {
                let items = Self::list(&self.0).unwrap_or_default();
                format!("[{}]", items.iter().map(|item| unquoted(&item.0)).collect::<Vec<_>>().join(" "))
            }
            _ => unquoted(&self.0),
        };

        node_name::item(step_node, index, &label)
    }

    pub fn variables(&self) -> Locals {
        let mut locals = Locals::default();
        let fields = self.fields();
        let json = if fields.is_empty() {
            self.0.clone()
        } else {
            // As Go writes a map: its own keys are sorted, and its values are left as they are.
            let pairs: Vec<_> =
                fields.iter().map(|(key, value)| format!("{}:{value}", go_json(key))).collect();
            format!("{{{}}}", pairs.join(","))
        };
        locals.set("item", serde_json::from_str::<String>(&json).unwrap_or_else(|_| escape_html(&json)));
        for (key, value) in fields {
            locals.set(format!("item.{key}"), unquoted(value.get()));
        }
        locals
    }

    /// An object's keys, each with its value's JSON.
    fn fields(&self) -> BTreeMap<String, &RawValue> {
        self.0.starts_with('{').then(|| serde_json::from_str(&self.0).ok()).flatten().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_items_name_has_its_fields_in_order_and_no_brackets() {
        let item = Item::from(json!({"os": "f(x) < \\u003c", "n": [1]}));
        assert_eq!(item.name("w.a", 2), r"w.a(2:n:[1],os:fx < \\u003c)");
        assert_eq!(Item::from(json!([true, "b c", []])).name("w.a", 0), "w.a(0:[true b c []])");
    }

    #[test]
    fn a_list_is_split_with_each_item_as_it_was_written() {
        let items = Item::list(r#" [ 1.10, "a, \"b\" \\", { "z" : [ ], "a" : null } ] "#).unwrap();
        assert_eq!(items, ["1.10", r#""a, \"b\" \\""#, r#"{"z":[],"a":null}"#].map(|json| Item(json.into())));
        assert_eq!((Item::list("null").unwrap(), Item::list("[]").unwrap()), (vec![], vec![]));
        assert!(Item::list("{}").is_err() && Item::list("[1,]").is_err());
    }
}
