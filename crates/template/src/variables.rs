//! The inputs of a tag or an expression: variables, the time and a random seed.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::Value;

/// Flat dotted names, such as `steps.a.outputs.parameters.x`, `item`, `item.key` and `workflow.name`.
pub trait Variables {
    /// Mostly a string. `Null` is declared but absent, as a skipped step's output is: nil in an
    /// expression, and [`Error::Absent`](super::Error::Absent) in a plain tag.
    fn get(&self, name: &str) -> Option<Value>;

    /// Every full name that starts with `prefix` and a dot. It may be costly: expressions call it only
    /// for a whole map, or for a name that `get` does not know.
    fn names(&self, prefix: &str) -> Vec<String>;

    /// Called with the steps that each rendering or evaluation has taken, so that the caller can limit their
    /// total.
    fn spend(&self, _steps: usize) {}
}

impl Variables for BTreeMap<String, Value> {
    fn get(&self, name: &str) -> Option<Value> {
        BTreeMap::get(self, name).cloned()
    }

    fn names(&self, prefix: &str) -> Vec<String> {
        let start = format!("{prefix}.");
        self.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded))
            .map(|(name, _)| name)
            .take_while(|name| name.starts_with(&start))
            .cloned()
            .collect()
    }
}

/// The inputs of one rendering or evaluation.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub variables: &'a dyn Variables,
    /// What `now()` and `sprig.now()` return.
    pub now: jiff::Timestamp,
    /// The source of `sprig.uuidv4()` and `sprig.rand*()`. They are as hard to guess as this is.
    pub seed: u64,
}
