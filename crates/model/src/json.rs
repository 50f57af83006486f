//! Reads the parts of a Kubernetes object that is held as JSON.

use serde_json::Value;

/// The items of a list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether any of the object's `ownerReferences` has this UID.
pub fn is_owned_by(object: &Value, uid: &str) -> bool {
    items(&object["metadata"]["ownerReferences"]).any(|owner| owner["uid"] == uid)
}
