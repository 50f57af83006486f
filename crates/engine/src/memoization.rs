//! The merge patches that keep a `memoize` cache within the size of one ConfigMap.
//!
//! Many workflows write to one cache. A patch that only sets an entry can be applied in any order. One that drops
//! entries or records hits depends on what was read, so it carries that resource version.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::manifest::argo_types;
use serde_json::{Map, Value, json};

/// What the API server lets a ConfigMap hold.
const CAPACITY: usize = 1024 * 1024;
/// How much more is dropped than is needed, so that the next writes to a full cache need not compete for a version.
const HEADROOM: usize = 16 * 1024;

argo_types! {
    pub struct EntryTimes {
        pub creation_timestamp: Option<Timestamp>,
        pub last_hit_timestamp: Option<Timestamp>,
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the entry needs {needed} bytes, and the ConfigMap has room for at most {room}")]
pub struct TooLarge {
    needed: usize,
    room: usize,
}

/// The patch that puts `entries` in `cache`, and drops those that were used longest ago if it has to.
pub fn store(cache: &Value, entries: &Map<String, Value>) -> Result<Value, TooLarge> {
    // The length of base64 overstates its bytes, which is on the safe side.
    let room = CAPACITY.saturating_sub(fields(&cache["binaryData"]).map(size).sum());
    let needed: usize = entries.iter().map(size).sum();
    let left = room.checked_sub(needed).ok_or(TooLarge { needed, room })?;
    let mut others: Vec<_> = fields(&cache["data"]).filter(|(key, _)| !entries.contains_key(*key)).collect();
    let mut used: usize = others.iter().copied().map(size).sum();
    let mut patch = json!({"metadata": {"uid": cache["metadata"]["uid"]}, "data": entries});
    if used > left {
        patch["metadata"]["resourceVersion"] = cache["metadata"]["resourceVersion"].clone();
        others.sort_by_cached_key(|(_, entry)| last_used(entry));
        for other @ (key, _) in others {
            let bytes = size(other);
            // Headroom is not worth an entry that is larger than the headroom itself.
            if used <= left && (used + HEADROOM <= left || bytes > HEADROOM) {
                break;
            }
            patch["data"][key] = Value::Null;
            used -= bytes;
        }
    }
    Ok(patch)
}

/// The patch that sets `lastHitTimestamp` in the entries with these keys. `None` if it would change nothing.
pub fn record_hits(cache: &Value, hits: &BTreeMap<String, Timestamp>) -> Option<Value> {
    let updated = hits.iter().filter_map(|(key, time)| {
        let stored = &cache["data"][key];
        let mut entry: Map<String, Value> = serde_json::from_str(stored.as_str()?).ok()?;
        entry.insert("lastHitTimestamp".into(), json!(time));
        (last_used(stored) < Some(*time)).then(|| (key.clone(), Value::Object(entry).to_string().into()))
    });
    let data: Map<String, Value> = updated.collect();
    let metadata = json!({"resourceVersion": cache["metadata"]["resourceVersion"]});
    (!data.is_empty()).then(|| json!({"metadata": metadata, "data": data}))
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The API server's limit counts only values. But etcd's counts each key too, and again in `managedFields`.
fn size((key, value): (&String, &Value)) -> usize {
    2 * key.len() + value.as_str().map_or(0, str::len)
}

/// `None` for an entry that cannot be read. That sorts first, since such an entry can never be a hit.
fn last_used(entry: &Value) -> Option<Timestamp> {
    let times: EntryTimes = serde_json::from_str(entry.as_str()?).ok()?;
    times.last_hit_timestamp.max(times.creation_timestamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn entry(created: i64, hit: i64, bytes: usize) -> Value {
        let entry =
            json!({"creationTimestamp": at(created), "lastHitTimestamp": at(hit), "x": "x".repeat(bytes)});
        entry.to_string().into()
    }

    fn cache(data: Value) -> Value {
        json!({"metadata": {"uid": "u", "resourceVersion": "7"}, "data": data})
    }

    fn put(cache: &Value, key: &str, bytes: usize) -> Result<Value, TooLarge> {
        store(cache, &Map::from_iter([(key.to_owned(), entry(9, 9, bytes))]))
    }

    fn dropped(patch: &Value) -> Vec<&str> {
        fields(&patch["data"]).filter(|(_, entry)| entry.is_null()).map(|(key, _)| key.as_str()).collect()
    }

    #[test]
    fn a_full_cache_drops_what_was_used_longest_ago_if_nobody_has_written_meanwhile() {
        let full = cache(json!({
            "hit-lately": entry(1, 8, 340_000), "idle": entry(2, 2, 340_000), "newer": entry(3, 3, 340_000),
            "unreadable": "?",
        }));
        let patch = put(&full, "new", 360_000).unwrap();
        assert_eq!(dropped(&patch), ["idle", "unreadable"]);
        assert_eq!(patch["metadata"]["resourceVersion"], "7");
    }

    #[test]
    fn an_entry_that_fits_or_replaces_its_own_drops_nothing_and_competes_with_nobody() {
        let cache = cache(json!({"a": entry(1, 1, 500_000), "b": entry(2, 2, 500_000)}));
        for (key, bytes) in [("c", 100), ("b", 510_000)] {
            let patch = put(&cache, key, bytes).unwrap();
            assert_eq!((dropped(&patch).len(), &patch["metadata"]), (0, &json!({"uid": "u"})));
        }
    }

    #[test]
    fn long_keys_count_and_a_full_cache_of_small_entries_gains_room_for_the_next_ones() {
        let entries = (0..2000).map(|n| (format!("{n:0>250}"), entry(n, n, 0)));
        let mut cache = cache(Value::Object(entries.collect()));
        let patch = put(&cache, "new", 0).unwrap();
        assert_eq!(dropped(&patch)[0], "0".repeat(250));
        json_patch::merge(&mut cache, &patch);
        assert!(fields(&cache["data"]).count() > 1700);
        assert!(dropped(&put(&cache, "next", 10_000).unwrap()).is_empty());
    }

    #[test]
    fn nothing_is_dropped_for_an_entry_that_can_never_fit() {
        let mut cache = cache(json!({"a": entry(1, 1, 10)}));
        assert!(put(&cache, "new", CAPACITY).is_err());
        cache["binaryData"] = json!({"b": "A".repeat(CAPACITY - 100)});
        assert!(put(&cache, "new", 200).is_err());
    }

    #[test]
    fn a_hit_changes_only_the_time_and_never_brings_an_entry_back() {
        let cache = cache(json!({"a": entry(1, 1, 3), "rewritten": entry(6, 6, 3)}));
        let hits = |keys: &[&str]| keys.iter().map(|key| (key.to_string(), at(5))).collect();
        let expected = json!({"metadata": {"resourceVersion": "7"}, "data": {"a": entry(1, 5, 3)}});
        assert_eq!(record_hits(&cache, &hits(&["a", "dropped"])), Some(expected));
        assert_eq!(record_hits(&cache, &hits(&["dropped", "rewritten"])), None);
    }
}
