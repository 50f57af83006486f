//! Tells a step's containers which span their own spans belong under.

use podreeve_model::json::items;
use serde_json::{Value, json};

use super::AttemptInfo;
use super::containers::{append, name_of};
use crate::trace::Trace;

pub(super) const VARIABLE: &str = "TRACEPARENT";

/// Does nothing unless the controller sends traces. A container that sets the variable keeps its own value.
pub(super) fn add(spec: &mut Value, info: &AttemptInfo, node_id: &str, trace_ratio: Option<f64>) {
    let Some(ratio) = trace_ratio else { return };
    let value = Trace::new(&info.workflow_uid, info.epoch).traceparent(node_id, ratio);
    for list in ["initContainers", "containers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let has_own = items(&container["env"]).any(|variable| name_of(variable) == VARIABLE);
            if name_of(container) != super::INIT && !has_own {
                append(&mut container["env"], [json!({"name": VARIABLE, "value": value})]);
            }
        }
    }
}
