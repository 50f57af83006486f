//! The tags inside a workflow's own parameters.
//!
//! As in Argo, such a tag is replaced where the parameter is used, with the variables of that place. Only what
//! the spec says is scanned: a ConfigMap's value stays text, and so does whatever replaces a tag.

use podreeve_model::manifest::Parameter;
use podreeve_template::{TagBody, references, tags};

/// How many parameters may read one another in a chain.
pub const MAX_NESTING: usize = 16;

/// The variables that have one value from a workflow's start to its end, and in every retry.
const CONSTANT: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "mainEntrypoint",
    "serviceAccountName",
    "priority",
    "scheduledTime",
    "creationTimestamp",
];

/// The parameter's value, if the spec gives it and it may have tags.
pub fn tagged_value(parameter: &Parameter) -> Option<&str> {
    let is_written = parameter.value_from.as_ref().is_none_or(|source| source.config_map_key_ref.is_none());
    parameter.value.as_deref().filter(|value| is_written && value.contains("{{"))
}

/// Replaces each tag for which `value` has one. The others stay, since a parameter may be another tool's template.
pub fn replace_known_tags(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for tag in tags(text) {
        if let Some(value) = value(&text[tag.range.clone()]) {
            replaced.extend([&text[copied..tag.range.start], &value]);
            copied = tag.range.end;
        }
    }
    replaced + &text[copied..]
}

/// Whether the tags in `text` read nothing that differs from one place or time to another.
pub fn reads_only_constants(text: &str) -> bool {
    variables_in(text).all(|name| {
        let own = name.strip_prefix("workflow.").and_then(|own| own.split('.').next());
        own.is_some_and(|own| CONSTANT.contains(&own))
    })
}

/// Whether a tag in `text` reads a parameter of the workflow or of a template.
pub fn reads_parameter(text: &str) -> bool {
    variables_in(text)
        .any(|name| name.starts_with("workflow.parameters") || name.starts_with("inputs.parameters"))
}

fn variables_in(text: &str) -> impl Iterator<Item = String> {
    tags(text).flat_map(|tag| match tag.body {
        TagBody::Variable(name) => vec![name.to_owned()],
        TagBody::Expression(expression) => {
            references(expression).unwrap_or_default().into_iter().map(|reference| reference.path).collect()
        }
    })
}
