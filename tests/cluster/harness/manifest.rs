//! Inline YAML, with one shorthand that keeps a test's manifest to what it is about.

use serde_json::{Value, json};

/// Reads YAML that may be indented as a whole.
///
/// A mapping with `sh: SCRIPT` becomes a busybox container that runs the script in `/marks`, the
/// test's own folder on this machine. Its other fields are kept, and win over these.
#[track_caller]
pub(super) fn parse(yaml: &str) -> Value {
    let lines = || yaml.lines().filter(|line| !line.trim().is_empty());
    let margin = lines().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    let flush: Vec<_> = lines().map(|line| &line[margin..]).collect();
    let mut value = match serde_saphyr::from_str(&flush.join("\n")) {
        Ok(value) => value,
        Err(error) => panic!("the test's YAML is wrong: {error}"),
    };
    expand(&mut value);
    value
}

fn expand(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(expand),
        Value::Object(fields) => {
            fields.values_mut().for_each(expand);
            let Some(script) = fields.remove("sh") else { return };
            fields.entry("image").or_insert("busybox:test".into());
            fields.entry("command").or_insert(json!(["sh", "-c"]));
            fields.insert("args".into(), json!([script]));
            fields.insert("workingDir".into(), "/marks".into());
            push(&mut value["volumeMounts"], json!({"name": "marks", "mountPath": "/marks"}));
        }
        _ => {}
    }
}

/// Adds to a list that may be absent.
pub(super) fn push(list: &mut Value, item: Value) {
    *list = super::items(list).cloned().chain([item]).collect();
}
