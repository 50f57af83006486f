//! Laying one spec over another: Kubernetes' strategic merge, and Argo's uses of it.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Artifact, Location, Object, Parameter, Template, TemplateKind, WorkflowSpec};

/// Kubernetes' strategic merge. Lists with a known key merge by it, with new items first. Other lists are
/// replaced, null deletes, and `$patch`, `$retainKeys` and `$setElementOrder` are obeyed.
pub fn strategic_merge(target: &mut Value, patch: &Value) {
    Dialect::Patch.merge(target, patch);
}

/// Argo's rules for `workflowTemplateRef` and `workflowDefaults`: `workflow` over `template` over
/// `defaults`.
pub fn join_specs(
    workflow: &WorkflowSpec,
    template: Option<&WorkflowSpec>,
    defaults: Option<&WorkflowSpec>,
) -> Result<WorkflowSpec, String> {
    if template.is_some() && !workflow.templates.is_empty() {
        return Err("a workflow with a workflowTemplateRef cannot have templates of its own".into());
    }
    let layers: Vec<_> = [defaults, template, Some(workflow)].into_iter().flatten().collect();
    if layers.len() == 1 {
        return Ok(workflow.clone());
    }
    let mut joined: WorkflowSpec = overlay(&layers)?;

    // These are taken whole from the highest layer that has them, since a blend of two would be meaningless.
    for layer in &layers {
        joined.hooks.extend(layer.hooks.clone());
        joined.volume_claim_gc = layer.volume_claim_gc.clone().or(joined.volume_claim_gc);
        let parameters = &layer.arguments.parameters;
        take_whole(&mut joined.arguments.parameters, parameters.iter().filter(has_value), |it| {
            Some(&it.name)
        });
    }
    let mut artifacts = HashMap::new();
    for upper in layers.iter().flat_map(|layer| &layer.arguments.artifacts) {
        let lower = artifacts.remove(&upper.name);
        artifacts
            .insert(&upper.name, lower.map_or(Ok(upper.clone()), |lower| join_artifacts(&lower, upper))?);
    }
    take_whole(&mut joined.arguments.artifacts, artifacts.values(), |it| Some(it.name.as_str()));
    if template.is_some() {
        // `argo resume` clears only the workflow's own field, so an inherited one would hold for ever.
        joined.suspend = workflow.suspend;
    }
    Ok(joined)
}

/// The upper artifact, with the location's fields that it leaves out if both are in the same kind of store.
fn join_artifacts(lower: &Artifact, upper: &Artifact) -> Result<Artifact, String> {
    let (below, above) = (lower.location(), upper.location());
    let kinds = |location: &Location| match serde_json::to_value(location) {
        Ok(Value::Object(fields)) => fields.into_iter().map(|(kind, _)| kind).collect(),
        _ => Vec::new(),
    };
    let location = if kinds(&below) == kinds(&above) { overlay(&[&below, &above])? } else { above };
    Ok(upper.clone().at(location))
}

fn take_whole<'a, T: Clone + 'a>(
    joined: &mut [T],
    given: impl Iterator<Item = &'a T>,
    name: fn(&T) -> Option<&str>,
) {
    let given: HashMap<_, _> = given.filter_map(|item| Some((name(item)?, item))).collect();
    for item in joined {
        if let Some(&given) = name(item).and_then(|name| given.get(name)) {
            item.clone_from(given);
        }
    }
}

fn has_value(parameter: &&Parameter) -> bool {
    parameter.value.is_some() || parameter.default.is_some() || parameter.value_from.is_some()
}

/// Argo's rules for `templateDefaults`: the defaults of other kinds of template do not apply.
pub fn with_defaults(template: &Template, defaults: &Template) -> Result<Template, String> {
    let mut defaults = defaults.clone();
    for other in defaults.kinds().filter(|&kind| Some(kind) != template.kind()) {
        match other {
            TemplateKind::Container => defaults.container = None,
            TemplateKind::Script => defaults.script = None,
            TemplateKind::ContainerSet => defaults.container_set = None,
            TemplateKind::Steps => defaults.steps = None,
            TemplateKind::Dag => defaults.dag = None,
            TemplateKind::Suspend => defaults.suspend = None,
            TemplateKind::Resource => defaults.resource = None,
            TemplateKind::Http => defaults.http = None,
            TemplateKind::Data => defaults.data = None,
            TemplateKind::Plugin => defaults.plugin = None,
        }
    }
    overlay(&[&defaults, template])
}

/// Merges the layers, lowest first.
fn overlay<T: Serialize + DeserializeOwned>(layers: &[&T]) -> Result<T, String> {
    let failed = |error: serde_json::Error| format!("the defaults cannot be merged in: {error}");
    let mut merged = Value::Null;
    for layer in layers {
        Dialect::Spec.merge(&mut merged, &serde_json::to_value(layer).map_err(failed)?);
    }
    serde_json::from_value(merged).map_err(failed)
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// The upper layer was written as a patch.
    Patch,
    /// The upper layer is a spec in its own right: it has no directives, and an empty field is unset.
    Spec,
}

impl Dialect {
    /// The field by which the items of this list are matched, if they are.
    fn list_key(self, list: &str) -> Option<&'static str> {
        match list {
            "containers" if self == Self::Patch => Some("name"),
            "tolerations" if self == Self::Spec => Some("key"),
            "initContainers"
            | "ephemeralContainers"
            | "sidecars"
            | "env"
            | "volumes"
            | "imagePullSecrets"
            | "resourceClaims"
            | "schedulingGates"
            | "templates"
            | "tasks"
            | "parameters"
            | "artifacts" => Some("name"),
            "volumeMounts" => Some("mountPath"),
            "volumeDevices" => Some("devicePath"),
            "ports" => Some("containerPort"),
            "hostAliases" => Some("ip"),
            "topologySpreadConstraints" => Some("topologyKey"),
            _ => None,
        }
    }

    fn directive(self, patch: &Value) -> Option<&str> {
        patch.get("$patch").filter(|_| self == Self::Patch)?.as_str()
    }

    fn merge(self, target: &mut Value, patch: &Value) {
        let Value::Object(fields) = patch else { return target.clone_from(patch) };
        let mut merged = match (target.take(), self.directive(patch)) {
            (Value::Object(existing), None | Some("merge")) => existing,
            // A spec's new parts may be the user's data, such as items, in which null is a value.
            _ if self == Self::Spec => return target.clone_from(patch),
            _ => Object::new(),
        };
        if let (Self::Patch, Some(Value::Array(retained))) = (self, fields.get("$retainKeys")) {
            merged.retain(|name, _| retained.iter().any(|retained| retained == name));
        }
        for (name, value) in fields {
            self.merge_field(&mut merged, name, value);
        }
        for (name, order) in fields.iter().filter(|_| self == Self::Patch) {
            if let (Some(name), Value::Array(order)) = (name.strip_prefix("$setElementOrder/"), order)
                && let (Some(key), Some(Value::Array(list))) = (self.list_key(name), merged.get_mut(name))
            {
                let mut places = places_by_identity(list, key);
                let named: Vec<_> = order.iter().filter_map(|it| places.remove(&identity(it, key))).collect();
                let length = list.len();
                *list = in_patch_order(std::mem::take(list), &named, length);
            }
        }
        *target = Value::Object(merged);
    }

    fn merge_field(self, target: &mut Object, name: &str, patch: &Value) {
        let skipped = match self {
            Self::Patch => ["$patch", "$retainKeys"].contains(&name) || name.starts_with("$setElementOrder/"),
            Self::Spec => patch.is_null() || patch.as_array().is_some_and(Vec::is_empty),
        };
        if skipped {
            return;
        }
        if patch.is_null() || self.directive(patch) == Some("delete") {
            target.remove(name);
            return;
        }
        let target = target.entry(name).or_insert(Value::Null);
        match patch {
            Value::Array(items) => {
                *target = self.merge_list(target.take(), items, self.list_key(name)).into()
            }
            _ => self.merge(target, patch),
        }
    }

    fn merge_list(self, target: Value, patch: &[Value], key: Option<&str>) -> Vec<Value> {
        // An item that is only `$patch: replace` is a directive for the whole list, and not one of its items.
        let replaces = |item: &&Value| {
            self.directive(item) == Some("replace") && item.as_object().is_some_and(|item| item.len() == 1)
        };
        let items = patch.iter().filter(|item| !replaces(item));
        let Some(key) = key else { return items.cloned().collect() };
        let mut merged = match target {
            Value::Array(existing) if !patch.iter().any(|item| replaces(&item)) => existing,
            _ => Vec::new(),
        };

        let (deleted, items): (Vec<_>, Vec<_>) =
            items.partition(|item| self.directive(item) == Some("delete"));
        let deleted: HashSet<_> = deleted.into_iter().map(|item| identity(item, key)).collect();
        merged.retain(|item| !deleted.contains(&identity(item, key)));

        // Each existing item is matched once, so two tolerations of one key in one layer stay two.
        let (mut places, existing, mut named) = (places_by_identity(&merged, key), merged.len(), Vec::new());
        for item in items {
            let place = places.remove(&identity(item, key)).unwrap_or_else(|| {
                merged.push(Value::Null);
                merged.len() - 1
            });
            self.merge(&mut merged[place], item);
            named.push(place);
        }
        in_patch_order(merged, &named, existing)
    }
}

/// An item without the key, such as a toleration of every taint, matches only its equal.
fn identity(item: &Value, key: &str) -> String {
    item.get(key).unwrap_or(item).to_string()
}

fn places_by_identity(list: &[Value], key: &str) -> HashMap<String, usize> {
    list.iter().enumerate().rev().map(|(place, item)| (identity(item, key), place)).collect()
}

/// Orders a merged list as Kubernetes does. The items at the places `named` come in that order. One of the
/// others goes ahead of a named item only if it stood ahead of it among the first `existing`.
fn in_patch_order(mut list: Vec<Value>, named: &[usize], existing: usize) -> Vec<Value> {
    let is_named: HashSet<_> = named.iter().copied().collect();
    let mut others = (0..existing).filter(|place| !is_named.contains(place)).peekable();
    let mut order = Vec::new();
    for &place in named {
        order.extend(std::iter::from_fn(|| others.next_if(|&other| other < place && place < existing)));
        order.push(place);
    }
    order.into_iter().chain(others).map(|place| list[place].take()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    fn merged(mut target: Value, patch: Value) -> Value {
        strategic_merge(&mut target, &patch);
        target
    }

    fn joined(workflow: Value, template: Value, defaults: Value) -> Value {
        let [workflow, template, defaults] =
            [workflow, template, defaults].map(|spec| from_value(spec).unwrap());
        to_value(join_specs(&workflow, Some(&template), Some(&defaults)).unwrap()).unwrap()
    }

    #[test]
    fn lists_with_a_key_merge_by_it_and_others_are_replaced() {
        let pod = json!({"containers": [
            {"name": "a", "args": ["1", "2"], "volumeMounts": [{"name": "x", "mountPath": "/x"}]},
            {"name": "b"},
        ], "tolerations": [{"key": "old"}]});
        let patch = json!({"containers": [
            {"name": "c"},
            {"name": "a", "args": ["3"], "volumeMounts": [{"name": "y", "mountPath": "/x"}]},
        ], "tolerations": [{"key": "new"}]});
        let expected = json!({"containers": [
            {"name": "c"},
            {"name": "a", "args": ["3"], "volumeMounts": [{"name": "y", "mountPath": "/x"}]},
            {"name": "b"},
        ], "tolerations": [{"key": "new"}]});
        assert_eq!(merged(pod, patch), expected);
    }

    #[test]
    fn a_merged_list_has_the_order_that_kubernetes_gives_it() {
        let list = |names: &str| names.chars().map(|name| json!({"name": name})).collect::<Value>();
        for (patch, expected) in
            [("xy", "xyabc"), ("b", "abc"), ("bx", "abxc"), ("xc", "xabc"), ("ca", "bca")]
        {
            let found = merged(json!({"env": list("abc")}), json!({"env": list(patch)}));
            assert_eq!(found["env"], list(expected), "{patch}");
        }
        let ordered = json!({"env": list("x"), "$setElementOrder/env": list("abx")});
        assert_eq!(merged(json!({"env": list("ab")}), ordered), json!({"env": list("abx")}));
    }

    #[test]
    fn directives_are_obeyed_and_leave_no_trace() {
        let pod = json!({
            "hostname": "h",
            "affinity": {"a": 1},
            "nodeSelector": {"a": "1"},
            "env": [{"name": "a"}, {"name": "b"}],
            "ports": [{"containerPort": 1}],
            "volumes": [{"name": "v", "emptyDir": {}}],
        });
        let patch = json!({
            "hostname": null,
            "affinity": {"$patch": "delete"},
            "nodeSelector": {"$patch": "replace", "b": "2"},
            "dnsConfig": {"searches": null},
            "env": [{"name": "a", "$patch": "delete"}, {"name": "absent", "$patch": "delete"}],
            "ports": [{"$patch": "replace"}, {"containerPort": 2}],
            "volumes": [{"name": "v", "$retainKeys": ["name", "secret"], "secret": {}}],
        });
        let expected = json!({
            "nodeSelector": {"b": "2"},
            "dnsConfig": {},
            "env": [{"name": "b"}],
            "ports": [{"containerPort": 2}],
            "volumes": [{"name": "v", "secret": {}}],
        });
        assert_eq!(merged(pod, patch), expected);
    }

    #[test]
    fn a_parameter_comes_whole_from_the_highest_layer_that_gives_it_a_value() {
        let from_map = json!({"name": "a", "valueFrom": {"configMapKeyRef": {"name": "m", "key": "k"}}});
        let spec = |parameters: Value| json!({"arguments": {"parameters": parameters}});
        let joined = joined(
            spec(json!([{"name": "a", "value": ""}, {"name": "b"}])),
            spec(json!([from_map, {"name": "b", "value": "template"}])),
            spec(json!([{"name": "b", "value": "default"}, {"name": "c", "value": "default"}])),
        );
        let expected = json!([
            {"name": "a", "value": ""},
            {"name": "b", "value": "template"},
            {"name": "c", "value": "default"},
        ]);
        assert_eq!(joined, spec(expected));
    }

    #[test]
    fn hooks_and_claim_strategies_are_not_blended_and_suspend_is_not_inherited() {
        let joined = joined(
            json!({"hooks": {"exit": {"template": "mine"}}, "volumeClaimGC": {"strategy": "OnWorkflowSuccess"}}),
            json!({"hooks": {"exit": {"templateRef": {"name": "lib"}}}, "suspend": true}),
            json!({"volumeClaimGC": {"strategy": "OnWorkflowCompletion"}}),
        );
        assert_eq!(joined, json!({"hooks": {"exit": {"template": "mine"}}, "volumeClaimGC": {}}));
    }

    #[test]
    fn joining_keeps_items_and_tolerations_as_they_were_written() {
        let templates =
            json!([{"name": "t", "dag": {"tasks": [{"name": "a", "withItems": [{"a": null, "env": []}]}]}}]);
        let tolerations = json!([{"key": "k", "effect": "NoSchedule"}, {"key": "k", "effect": "NoExecute"}]);
        let joined = joined(
            json!({"tolerations": tolerations}),
            json!({"templates": templates}),
            json!({"tolerations": [{"operator": "Exists"}]}),
        );
        assert_eq!(joined["templates"], templates);
        assert_eq!(joined["tolerations"], json!([tolerations[0], tolerations[1], {"operator": "Exists"}]));
    }

    #[test]
    fn template_defaults_fill_in_only_the_templates_own_kind() {
        let defaults = json!({
            "timeout": "1m",
            "container": {"image": "base", "resources": {"limits": {"cpu": 1}}},
            "script": {"image": "python"},
        });
        let template = json!({"name": "t", "container": {"command": ["true"], "resources": null}});
        let filled = with_defaults(&from_value(template).unwrap(), &from_value(defaults).unwrap()).unwrap();
        let container = json!({"image": "base", "command": ["true"], "resources": {"limits": {"cpu": 1}}});
        assert_eq!(to_value(filled).unwrap(), json!({"name": "t", "timeout": "1m", "container": container}));
    }
}
