//! Reads an attempt's `podSpecPatch`es, and fits what they say of Argo's containers to ours.

use podreeve_model::config::is_own_image;
use podreeve_model::json::items;
use podreeve_model::manifest::{self, Object, strategic_merge};
use serde_json::Value;

use super::containers::name_of;
use crate::workflow::Attempt;

/// Argo's container that stores artifacts.
pub(super) const WAIT: &str = "wait";

/// The workflow's patch and then the template's.
pub(super) struct Patches(Vec<Value>);

impl Patches {
    pub fn of(attempt: &Attempt) -> Result<Self, String> {
        let texts = [&attempt.workflow.pod_spec_patch, &attempt.template.pod_spec_patch];
        let patches = texts.into_iter().filter_map(|text| read(text).transpose());
        patches.collect::<Result<_, _>>().map(Self).map_err(|reason| format!("podSpecPatch: {reason}"))
    }

    pub fn apply(&self, spec: &mut Value) {
        for patch in &self.0 {
            let mut patch = patch.clone();
            // A patch of Argo's `wait` container would add a container with no image here.
            if let Some(Value::Array(containers)) = patch.get_mut("containers") {
                containers.retain(|it| name_of(it) != WAIT || it.get("command").is_some());
            }
            strategic_merge(spec, &patch);
        }
    }

    /// Applies to our `container` what the patches say of the one of Argo's that does the same work.
    pub fn apply_as(&self, container: &mut Value, list: &str, argos_name: &str) {
        let entries = self.0.iter().flat_map(|patch| items(&patch[list]));
        for entry in entries.filter(|entry| name_of(entry) == argos_name) {
            strategic_merge(container, &without_program(entry).into());
        }
    }
}

/// Applies a patch's entry for `init` to the container that only installs the executor. Any copy of our image
/// can do that.
pub(super) fn apply_to_installer(installer: &mut Value, entry: &Value) {
    strategic_merge(installer, &without_program(entry).into());
    if entry["image"].as_str().is_some_and(is_own_image) {
        installer["image"] = entry["image"].clone();
    }
}

/// A patch that was written for Argo names Argo's executor and its flags.
fn without_program(entry: &Value) -> Object {
    let mut entry = entry.as_object().cloned().unwrap_or_default();
    entry.retain(|key, _| !["name", "image", "command", "args"].contains(&key.as_str()));
    entry
}

fn read(text: &str) -> Result<Option<Value>, String> {
    let mut patch = match manifest::parse_text(text)? {
        Value::Null => return Ok(None),
        patch @ Value::Object(_) => patch,
        _ => return Err("it is not a mapping".into()),
    };
    let is_list = |list: &Value| list.as_array().is_some_and(|list| list.iter().all(Value::is_object));
    let mut lists = ["containers", "initContainers", "volumes"].into_iter();
    if let Some(field) = lists.find(|field| !patch[field].is_null() && !is_list(&patch[field])) {
        return Err(format!("{field} is not a list of mappings"));
    }
    // Validation cannot see a value that comes from a tag.
    if let Some(refusal) = manifest::refused_in_patch(&patch) {
        return Err(refusal);
    }
    let volumes = patch.get_mut("volumes").and_then(Value::as_array_mut).into_iter().flatten();
    volumes.filter_map(Value::as_object_mut).for_each(retain_own_source);
    Ok(Some(patch))
}

/// A volume has one source, so a patch that names one drops any other, as with `kubectl apply`.
fn retain_own_source(volume: &mut Object) {
    if volume.len() > 1 && !volume.keys().any(|key| key.starts_with('$')) {
        let keys = volume.keys().cloned().collect();
        volume.insert("$retainKeys".into(), keys);
    }
}
