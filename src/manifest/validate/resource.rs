//! The rules for a `resource` template.

use serde_json::Value;

use super::{Validator, has_tag, text};
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, Template, parse_text};

const ACTIONS: [&str; 6] = ["get", "create", "apply", "delete", "replace", "patch"];

impl Validator<'_> {
    pub(super) fn resource(&mut self, resource: &Value, template: &Template, path: &Path) {
        let (action, manifest) = (text(resource.get("action")), text(resource.get("manifest")));
        self.one_of(action, &ACTIONS, path.field("action"));
        let from = &resource["manifestFrom"];
        if !matches!(action, "get" | "delete") && manifest.is_empty() == from.is_null() {
            self.invalid(path.clone(), "a resource needs exactly one of `manifest` and `manifestFrom`");
        }
        if let Some(name) = from["artifact"]["name"].as_str()
            && !template.inputs.artifacts.iter().any(|input| input["name"] == name)
        {
            self.invalid(path.field("manifestFrom"), format!("there is no input artifact {}", Quoted(name)));
        }
        // kubectl takes several documents here, and Argo's validator reads the first.
        let first = manifest.split("\n---").next().unwrap_or_default();
        if !has_tag(manifest)
            && let Err(cause) = parse_text(first)
        {
            self.invalid(path.field("manifest"), format!("the manifest cannot be read: {cause}"));
        }
    }
}
