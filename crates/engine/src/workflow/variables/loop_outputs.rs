//! Joins the outputs of a loop's items into the JSON lists that later steps read.

use std::collections::BTreeMap;

use podreeve_model::manifest::Outputs;
use podreeve_model::status::Node;
use podreeve_template::go_json;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::json_text::{compact, escape_html};

/// One output of all of a loop's items that did not fail, as a JSON list.
pub fn aggregate(items: &[&Node], field: &str) -> Option<String> {
    let outputs =
        items.iter().filter(|item| !item.phase.is_failure()).filter_map(|item| item.outputs.as_deref());
    let json = |text: &str| serde_json::from_str::<Value>(text).ok();
    Some(match field {
        "outputs.result" => {
            let results = outputs.filter_map(|outputs| outputs.result.as_deref());
            let items: Vec<_> = results.map(result_as_json).collect();
            escape_html(&format!("[{}]", items.join(",")))
        }
        "outputs.parameters" => {
            go_json(&outputs.map(values).filter(|values| !values.is_empty()).collect::<Vec<_>>())
        }
        _ => {
            let name = field.strip_prefix("outputs.parameters.")?;
            let texts: Vec<_> = outputs.filter_map(|outputs| values(outputs).remove(name)).collect();
            // They are taken as JSON only if every one is a list or a map.
            let nested = |text: &&str| json(text).filter(|value| value.is_array() || value.is_object());
            texts
                .iter()
                .map(nested)
                .collect::<Option<Vec<_>>>()
                .map_or_else(|| go_json(&texts), |all| go_json(&all))
        }
    })
}

fn values(outputs: &Outputs) -> BTreeMap<&str, &str> {
    outputs
        .parameters
        .iter()
        .filter_map(|output| Some((output.name.as_str(), output.value.as_deref()?)))
        .collect()
}

/// A result that is JSON stays as it was written. Any other becomes a string.
fn result_as_json(text: &str) -> String {
    serde_json::from_str::<IgnoredAny>(text).map_or_else(|_| go_json(text), |_| compact(text))
}
