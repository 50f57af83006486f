//! Decides whether a loop's items are pinned: stored in the state annotation, so that later passes read them
//! there and do not expand the loop again.

use std::collections::BTreeMap;

use podreeve_model::manifest::Step;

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
    let written = serde_json::json!([step.with_items, step.with_param, step.with_sequence]).to_string();
    VOLATILE.iter().any(|name| written.contains(name))
}
