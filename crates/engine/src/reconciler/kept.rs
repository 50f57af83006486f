//! The objects that must stay as we wrote them, and which of them someone has changed or deleted since.

use std::collections::BTreeMap;

use serde_json::Value;

use super::version;
use crate::workflow::{ObjectKind, ObjectRequest};

type ObjectKey = (ObjectKind, String);

#[derive(Default)]
pub(super) struct MaintainedObjects {
    /// The object requests that put each one right.
    pub wanted: BTreeMap<ObjectRequest, Value>,
    /// The version that our last write left. A new reconciler knows of none, and so writes each once.
    written: BTreeMap<ObjectKey, u128>,
    seen: BTreeMap<ObjectKey, u128>,
}

impl MaintainedObjects {
    pub fn changed(&mut self, kind: ObjectKind, name: String, resource_version: &str) {
        let seen = self.seen.entry((kind, name)).or_default();
        *seen = version(resource_version).max(*seen);
    }

    pub fn doubt_all(&mut self) {
        self.written.clear();
    }

    pub fn wrote(&mut self, id: &ObjectRequest, object: &Value) {
        self.written.insert((id.kind, id.name.clone()), super::store::version_of(object));
    }

    pub fn stale(&self) -> impl Iterator<Item = (&ObjectRequest, &Value)> {
        self.wanted.iter().filter(|(id, _)| {
            let key = (id.kind, id.name.clone());
            self.written.get(&key).is_none_or(|written| Some(written) < self.seen.get(&key))
        })
    }
}
