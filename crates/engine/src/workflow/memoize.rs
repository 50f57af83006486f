//! `memoize`: a template's outputs, kept in a ConfigMap in Argo's format.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{GcStrategy, Memoize, Outputs, argo_types};
use podreeve_model::status::{Memoization, Node, names};
use serde_json::{Value, json};

use super::variables::Env;
use super::{Answer, ObjectKind, ObjectRequest, Pass, Verb, WaitOrError, after};

/// How long a step's dependants wait for a cache that cannot be written just now.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

argo_types! {
    pub struct Entry {
        #[serde(rename = "nodeID")]
        pub node_id: String,
        pub outputs: Option<Box<Outputs>>,
        pub creation_timestamp: Option<Timestamp>,
        pub last_hit_timestamp: Option<Timestamp>,
        /// Whether an artifact with no `artifactGC` is one that is kept. Argo's entries do not tell.
        pub lists_gc_rules: bool,
    }
}

impl Pass<'_> {
    /// Looks a node that is about to be added up in its cache. On a hit, the node has its outputs.
    pub(super) fn recall(
        &mut self,
        written: &Memoize,
        env: &Env,
        name: &str,
        node: &mut Node,
    ) -> Result<(), WaitOrError> {
        let scope = self.variables(Some(env), name);
        let (key, cache_name) = (scope.render(&written.key)?, scope.render(&written.cache.config_map.name)?);
        let max_age = scope.duration("maxAge", Some(&written.max_age))?;
        if key.is_empty()
            || key.len() > 253
            || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(WaitOrError::Fault(format!(
                "invalid cache key {key:?}: use up to 253 letters, digits, `-`, `_` and `.`"
            )));
        }
        let cache = self.object_request(Verb::Read, ObjectKind::ConfigMap, &cache_name, Value::Null)?;
        if cache.is_some_and(|cache| cache["metadata"]["labels"][names::CONFIG_MAP_TYPE] != "Cache") {
            return Err(WaitOrError::Fault(format!(
                "ConfigMap {cache_name:?} needs the label {}: Cache",
                names::CONFIG_MAP_TYPE
            )));
        }
        // An entry that cannot be read is a miss, and is written anew.
        let entry = cache.and_then(|cache| serde_json::from_str::<Entry>(cache["data"][&key].as_str()?).ok());
        let entry = entry
            .filter(|entry| max_age.is_none_or(|age| self.world.now < after(entry.creation_timestamp, age)))
            .filter(|entry| self.can_rely_on(entry));
        node.memoization_status = Some(Memoization { hit: entry.is_some(), key, cache_name }.into());
        node.outputs = entry.and_then(|entry| entry.outputs);
        Ok(())
    }

    /// Whether an entry's artifacts will be there for as long as this workflow runs. Another workflow may
    /// complete or be deleted at any moment, so of those that are collected only this one's own will.
    fn can_rely_on(&self, entry: &Entry) -> bool {
        // The workflow that wrote the entry most likely had this one's rule.
        let in_doubt = !entry.lists_gc_rules
            && self.spec.artifact_gc.as_ref().is_some_and(|rule| rule.strategy.deletes());
        entry.outputs.iter().flat_map(|outputs| &outputs.artifacts).all(|artifact| {
            let strategy = artifact.artifact_gc.as_ref().map(|rule| rule.strategy).unwrap_or_default();
            let is_kept = !strategy.deletes() && (!in_doubt || strategy == GcStrategy::Never);
            is_kept || self.workflow.collectable().any(|(_, own, _)| artifact.is_part_of(own))
        })
    }

    /// Writes a finished node's outputs to its cache, if that is still to do. Returns whether it is done.
    pub(super) fn remember(&mut self, id: &str) -> bool {
        let node = self.node(id);
        let Some(memo) =
            node.memoization_status.clone().filter(|_| self.workflow.state.uncached.contains(id))
        else {
            return true;
        };
        let (outputs, time) = (node.outputs.clone(), node.finished_at);
        let entry = Entry {
            node_id: id.to_owned(),
            outputs,
            creation_timestamp: time,
            last_hit_timestamp: time,
            lists_gc_rules: true,
        };
        let cache = json!({
            "metadata": {"name": memo.cache_name, "labels": {names::CONFIG_MAP_TYPE: "Cache"}},
            "data": {&memo.key: json!(entry).to_string()},
        });
        let object_request = ObjectRequest {
            verb: Verb::Merge(names::hash(id)),
            kind: ObjectKind::ConfigMap,
            name: memo.cache_name,
        };
        let stuck = matches!(self.world.answers.get(&object_request), Some(Answer::Waiting(..)));
        match self.ask(object_request, cache) {
            Ok(_) => {}
            Err(WaitOrError::Wait(_)) if !stuck || !self.has_come(after(time, PATIENCE)) => return false,
            // A full cache costs the next run some time, and this one nothing.
            Err(snag) => {
                let reason = snag.into_message();
                let message =
                    format!("the outputs of {} were not cached: {reason}", self.node(id).display_name);
                self.workflow.status.set_condition("MemoizationError", message);
            }
        }
        self.workflow.state.uncached.remove(id);
        self.mark_moved();
        true
    }
}
