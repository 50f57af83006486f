//! Decides whether a loop's items are pinned: stored in the state annotation, so that later passes read them
//! there and do not expand the loop again.

use std::collections::BTreeMap;

use podreeve_model::manifest::Step;
use podreeve_template::{TagBody, is_argo_variable, references, tags};
use serde_json::Value;

use super::item::Item;
use crate::workflow::budget::COSTLY_STEPS;

/// Variables that can change while a loop is under way.
const VOLATILE: [&str; 4] =
    ["workflow.outputs", "workflow.duration", "workflow.labels", "workflow.annotations"];

/// A loop that is merely costly is pinned only while all pinned loops together take no more bytes than this.
const MAX_PINNED_BYTES: usize = 64 * 1024;

/// `name` is that of the step's node, `cost` is the evaluation steps that the `items` took, and `pinned` has
/// the loops that are pinned already.
pub fn should_pin(
    step: &Step,
    name: &str,
    items: &[Item],
    cost: usize,
    pinned: &BTreeMap<String, Vec<String>>,
) -> bool {
    let fits = || {
        let stored = pinned.iter().flat_map(|(name, items)| items.iter().chain([name]));
        let all = stored.chain(items.iter().map(|item| &item.0));
        name.len() + all.map(|text| text.len() + 1).sum::<usize>() <= MAX_PINNED_BYTES
    };
    reads_volatile_variable(step) || (cost >= COSTLY_STEPS && fits())
}

fn reads_volatile_variable(step: &Step) -> bool {
    let sequence = step.with_sequence.iter().flat_map(|it| {
        [it.count.as_deref(), it.start.as_deref(), it.end.as_deref(), Some(it.format.as_str())]
    });
    text_is_volatile(&step.with_param)
        || sequence.flatten().any(text_is_volatile)
        || step.with_items.iter().any(value_is_volatile)
}

fn value_is_volatile(value: &Value) -> bool {
    match value {
        Value::String(text) => text_is_volatile(text),
        Value::Array(values) => values.iter().any(value_is_volatile),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| text_is_volatile(key) || value_is_volatile(value))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn text_is_volatile(text: &str) -> bool {
    let mut end = 0;
    tags(text).any(|tag| {
        let before = &text[std::mem::replace(&mut end, tag.range.end)..tag.range.start];
        opens_volatile_name(before)
            || match tag.body {
                TagBody::Variable(name) => path_is_volatile(name),
                // An expression that cannot be parsed reads nothing.
                TagBody::Expression(expression) => {
                    references(expression).is_ok_and(|all| all.iter().any(|it| path_is_volatile(&it.path)))
                }
            }
    })
}

/// Whether `path` is within a volatile variable, or is a map that holds one. The empty path is expr's `$env`.
pub fn path_is_volatile(path: &str) -> bool {
    let overlaps = |name: &&str| name.split('.').zip(path.split('.')).all(|(left, right)| left == right);
    path.is_empty() || VOLATILE.iter().any(overlaps)
}

/// Whether the text before a tag starts a name that the tag may complete to a volatile one, as in
/// `{{workflow.labels.{{inputs.parameters.key}}}}`.
fn opens_volatile_name(before: &str) -> bool {
    let Some(start) = before.rsplit_once("{{").map(|(_, start)| start.trim_start()) else { return false };
    is_argo_variable(start) && VOLATILE.iter().any(|name| name.starts_with(start) || start.starts_with(name))
}
