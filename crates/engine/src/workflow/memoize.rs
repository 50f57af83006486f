//! `memoize`: keeps a template's outputs in a ConfigMap, in Argo's format.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{GcStrategy, Memoize, Outputs, argo_types};
use podreeve_model::status::{Memoization, Node, names};
use serde_json::json;

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::{Clock, after};
use crate::workflow::interface::requests::{ObjectKind, ObjectRequest, ObjectRequests, Verb};
use crate::workflow::nodes::NodeStore;
use crate::workflow::variables::{Renderer, Resolver};

/// How long a step's dependants wait for a cache that cannot be written just now.
const WRITE_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);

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

/// What a node has found in its cache.
pub struct LookUp {
    status: Memoization,
    outputs: Option<Box<Outputs>>,
}

impl LookUp {
    /// On a hit, the node gets the entry's outputs.
    pub fn apply(self, node: &mut Node) {
        (node.memoization_status, node.outputs) = (Some(self.status.into()), self.outputs);
    }
}

/// Looks in the cache for a node that is about to start. A node with locks does so once it has them, since the
/// holder before it may have written the entry.
pub fn look_up(
    written: &Memoize,
    renderer: &Renderer,
    resolver: Resolver,
    requests: &mut ObjectRequests,
) -> Result<LookUp, WaitOrError> {
    read_entry(written, renderer, resolver, requests).map_err(|error| error.within("memoize"))
}

fn read_entry(
    written: &Memoize,
    renderer: &Renderer,
    resolver: Resolver,
    requests: &mut ObjectRequests,
) -> Result<LookUp, WaitOrError> {
    let (key, cache_name) =
        (renderer.render(&written.key)?, renderer.render(&written.cache.config_map.name)?);
    let max_age = renderer.duration("maxAge", Some(&written.max_age))?;
    if key.is_empty()
        || key.len() > 253
        || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    {
        return Err(WaitOrError::Error(format!(
            "invalid cache key {key:?}: use up to 253 letters, digits, `-`, `_` and `.`"
        )));
    }
    let cache = requests.read(ObjectKind::ConfigMap, &cache_name)?;
    if cache.is_some_and(|cache| cache["metadata"]["labels"][names::CONFIG_MAP_TYPE] != "Cache") {
        return Err(WaitOrError::Error(format!(
            "ConfigMap {cache_name:?} needs the label {}: Cache",
            names::CONFIG_MAP_TYPE
        )));
    }
    // An entry that cannot be read is a miss, and is written anew.
    let entry = cache.and_then(|cache| serde_json::from_str::<Entry>(cache["data"][&key].as_str()?).ok());
    let entry = entry
        .filter(|entry| max_age.is_none_or(|age| renderer.now() < after(entry.creation_timestamp, age)))
        .filter(|entry| can_rely_on(resolver, entry));
    let status = Memoization { hit: entry.is_some(), key, cache_name };
    Ok(LookUp { status, outputs: entry.and_then(|entry| entry.outputs) })
}

/// Whether an entry's artifacts will be there for as long as this workflow runs. Another workflow may
/// complete or be deleted at any moment, so an artifact that `artifactGC` deletes counts only if this workflow
/// has stored it.
fn can_rely_on(Resolver { nodes, library }: Resolver, entry: &Entry) -> bool {
    // The workflow that wrote the entry most likely had this one's rule.
    let in_doubt = !entry.lists_gc_rules
        && library.spec.artifact_gc.as_ref().is_some_and(|rule| rule.strategy.deletes());
    entry.outputs.iter().flat_map(|outputs| &outputs.artifacts).all(|artifact| {
        let strategy = artifact.artifact_gc.as_ref().map(|rule| rule.strategy).unwrap_or_default();
        let is_kept = !strategy.deletes() && (!in_doubt || strategy == GcStrategy::Never);
        is_kept || nodes.workflow.collectable().any(|(_, own, _)| artifact.is_part_of(own))
    })
}

/// Writes a finished node's outputs to its cache, if that is still to do. Returns whether it is done.
pub fn save(id: &str, nodes: &mut NodeStore, requests: &mut ObjectRequests, clock: &mut Clock) -> bool {
    let node = nodes.get(id);
    let Some(memo) = node.memoization_status.clone().filter(|_| nodes.workflow.state.uncached.contains(id))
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
    let request = ObjectRequest {
        verb: Verb::Merge(names::hash(id)),
        kind: ObjectKind::ConfigMap,
        name: memo.cache_name,
    };
    let is_failing = requests.is_failing(&request);
    match requests.send(request, cache) {
        Ok(_) => {}
        Err(WaitOrError::Wait(_)) if !is_failing || !clock.has_come(after(time, WRITE_TIMEOUT)) => {
            return false;
        }
        // A cache that cannot be written only slows the next run, so this run goes on.
        Err(error) => {
            let reason = error.into_message();
            let message = format!("the outputs of {} were not cached: {reason}", nodes.get(id).display_name);
            nodes.workflow.status.set_condition("MemoizationError", message);
        }
    }
    nodes.workflow.state.uncached.remove(id);
    nodes.mark_changed();
    true
}
