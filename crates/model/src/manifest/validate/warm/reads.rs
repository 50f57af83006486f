//! Finds the variables that are read in those parts of a pod which a start directive cannot change.

use std::rc::Rc;

use podreeve_template::{TagBody, references, tags};
use serde_json::Value;

use crate::json::items;
use crate::manifest::validate::json;
use crate::manifest::{Object, Template, WorkflowSpec, linked_variables};

/// The fields of a template, or of a workflow's spec, that go into a pod as a whole.
const POD_FIELDS: [&str; 16] = [
    "affinity",
    "dnsConfig",
    "hostAliases",
    "imagePullSecrets",
    "metadata",
    "nodeSelector",
    "podMetadata",
    "podPriorityClassName",
    "podResources",
    "podSpecPatch",
    "priorityClassName",
    "resourceClaims",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
];

/// Stands for all of a template's inputs, as `{{inputs.parameters}}` does. No input can have this name.
pub(super) const ALL_INPUTS: &str = "";

/// A variable whose value may differ between the pods of one template.
#[derive(Clone, PartialEq)]
pub(super) enum Variable {
    Input(String),
    /// Something that is known only once this step or task has run.
    OfStep(String),
    GlobalOutput,
    Item,
    /// The name of the pod or of the node, which each item has to itself.
    OwnName,
}

#[derive(Clone)]
pub(super) struct Read {
    pub variable: Variable,
    /// The field that reads it, such as `image`.
    pub field: Rc<str>,
}

impl Variable {
    fn named(name: &str) -> Option<Self> {
        match name.splitn(4, '.').collect::<Vec<_>>()[..] {
            ["inputs"] | ["inputs", "parameters"] => Some(Self::Input(ALL_INPUTS.into())),
            ["inputs", "parameters", input, ..] => Some(Self::Input(input.into())),
            // The controller knows a node's id, and expects it to succeed.
            ["steps" | "tasks", "name"] | ["steps" | "tasks", _, "id" | "status"] => None,
            ["steps" | "tasks", step, ..] => Some(Self::OfStep(step.into())),
            ["workflow", "outputs", ..] => Some(Self::GlobalOutput),
            ["item", ..] => Some(Self::Item),
            ["pod" | "node", "name"] => Some(Self::OwnName),
            _ => None,
        }
    }
}

/// The variables that the tags in any text or key of `value` read.
pub(super) fn variables_in(value: &Value) -> Vec<Variable> {
    match value {
        Value::String(text) => variables_in_text(text),
        Value::Array(items) => items.iter().flat_map(variables_in).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| [variables_in_text(key), variables_in(field)])
            .flatten()
            .collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}

fn variables_in_text(text: &str) -> Vec<Variable> {
    let mut found = Vec::new();
    for tag in tags(text) {
        match tag.body {
            TagBody::Variable(name) => found.extend(Variable::named(name)),
            TagBody::Expression(expression) => {
                let read = references(expression).unwrap_or_default();
                found.extend(read.iter().filter_map(|reference| Variable::named(&reference.path)));
            }
        }
    }
    found
}

pub(super) fn of_field(field: &str, value: &Value) -> impl Iterator<Item = Read> + use<> {
    let field = Rc::<str>::from(field);
    variables_in(value).into_iter().map(move |variable| Read { variable, field: field.clone() })
}

/// What the workflow's own settings read. Its volumes are left out, since a pod has only those that it mounts.
pub(super) fn of_spec(spec: &WorkflowSpec) -> Vec<Read> {
    of_pod_fields(&json(&WorkflowSpec { templates: Vec::new(), ..spec.clone() }))
}

/// What a template reads, apart from its commands, arguments, script, plain variables and outputs.
pub(super) fn of_template(template: &Template) -> Vec<Read> {
    let written = json(template);
    let mut found = of_pod_fields(&written);
    found.extend(of_field("volumes", &written["volumes"]));
    found.extend(of_field("volumeMounts", &written["containerSet"]["volumeMounts"]));
    for (field, value) in containers(template).flatten() {
        match field.as_str() {
            "command" | "args" | "source" => {}
            "env" => {
                let linked = linked_variables(value);
                for variable in items(value) {
                    let is_linked = variable["name"].as_str().is_some_and(|name| linked.contains(name));
                    let fixed = ["name", "valueFrom"].into_iter().chain(is_linked.then_some("value"));
                    found.extend(fixed.flat_map(|part| of_field(field, &variable[part])));
                }
            }
            _ => found.extend(of_field(field, value)),
        }
    }
    found
}

/// What a template reads to give its artifacts their keys. A pod that is made ahead has those in an annotation.
pub(super) fn of_keys(template: &Template) -> Vec<Read> {
    let outputs = template.outputs.artifacts.iter().map(|output| ("outputs", output.location()));
    let locations = outputs.chain(template.archive_location.iter().map(|it| ("archiveLocation", it.clone())));
    locations.flat_map(|(field, location)| of_field(field, &location.key().into())).collect()
}

/// The names of the volumes that a template's containers mount.
pub(super) fn mounted(template: &Template) -> impl Iterator<Item = &str> {
    let own =
        containers(template).filter_map(|it| it.get("volumeMounts")).flat_map(items).map(|it| &it["name"]);
    let shared =
        template.container_set.iter().flat_map(|set| &set.volume_mounts).filter_map(|it| it.get("name"));
    own.chain(shared).filter_map(Value::as_str)
}

fn of_pod_fields(written: &Value) -> Vec<Read> {
    POD_FIELDS.into_iter().flat_map(|field| of_field(field, &written[field])).collect()
}

fn containers(template: &Template) -> impl Iterator<Item = &Object> {
    let members = template.container_set.iter().flat_map(|set| &set.containers);
    template.container.iter().chain(&template.script).chain(members).chain(&template.sidecars)
}
