//! A map of bounded size, shared among tasks, which drops the entry that was used longest ago.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

const MAX_ENTRIES: usize = 512;

pub struct Cache<K, V>(Mutex<HashMap<K, (Instant, Arc<V>)>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
    pub fn entry(&self, key: K, new: impl FnOnce() -> V) -> Arc<V> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.len() >= MAX_ENTRIES && !entries.contains_key(&key) {
            let rank = |(used, value): &(Instant, Arc<V>)| (Arc::strong_count(value) > 1, *used);
            let oldest = entries.iter().min_by_key(|(_, entry)| rank(entry)).map(|(key, _)| key.clone());
            oldest.and_then(|key| entries.remove(&key));
        }
        let (used, value) = entries.entry(key).or_insert_with(|| (Instant::now(), new().into()));
        *used = Instant::now();
        value.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_bounded_and_keeps_what_is_in_use() {
        let cache = Cache::default();
        let _held = cache.entry(0, || "held");
        (1..3 * MAX_ENTRIES).for_each(|key| drop(cache.entry(key, || "first")));
        assert_eq!(cache.0.lock().unwrap().len(), MAX_ENTRIES);
        assert_eq!([0, 1].map(|key| *cache.entry(key, || "again")), ["held", "again"]);
    }
}
