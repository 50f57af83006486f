//! Whatever status we write passes the rules of Argo's full CRDs, on which a team that switches still runs.

use podreeve_model::manifest::parse_text;
use podreeve_model::status::Workflow;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

/// The fields that Argo's schema requires, by the end of the path to their object. Lists add nothing to a path.
const REQUIRED: &[(&str, &[&str])] = &[
    ("nodes.n", &["id", "name", "type"]),
    ("memoizationStatus", &["hit", "key", "cacheName"]),
    ("parameters", &["name"]),
    ("artifacts", &["name"]),
    ("artifacts.azure", &["endpoint", "container", "blob"]),
    ("archiveLocation.azure", &["endpoint", "container", "blob"]),
    ("artifacts.gcs", &["key"]),
    ("git", &["repo"]),
    ("raw", &["data"]),
    ("http", &["url"]),
    ("artifacts.http.headers", &["name", "value"]),
    ("headers", &["name"]),
    ("Secret", &["key"]),
    ("KeyRef", &["key"]),
    ("containerSet", &["containers"]),
    ("dag", &["tasks"]),
    ("tasks", &["name"]),
    ("resource", &["action"]),
    ("manifestFrom", &["artifact"]),
    ("memoize", &["key", "maxAge", "cache"]),
    ("memoize.cache", &["configMap"]),
    ("prometheus", &["name", "help"]),
    ("prometheus.labels", &["key", "value"]),
    ("counter", &["value"]),
    ("gauge", &["value", "realtime"]),
    ("histogram", &["value", "buckets"]),
    ("labelsFrom.l", &["expression"]),
];

/// A status that has an object for each of those rules, in each place where one can be.
fn full_status() -> Value {
    let text = r#"
phase: Running
outputs: &io
  parameters: [{name: p, value: 1, valueFrom: {configMapKeyRef: &key {name: m, key: k}}}]
  artifacts:
    - {name: a, azure: &azure {endpoint: e, container: c, blob: b, accountKeySecret: *key}}
    - {name: b, gcs: {bucket: b, key: k, serviceAccountKeySecret: *key}}
    - {name: c, git: {repo: r, sshPrivateKeySecret: *key}}
    - {name: d, raw: {data: d}}
    - {name: e, http: {url: u, headers: [{name: m, value: v}], auth: {basicAuth: {usernameSecret: *key}}}}
    - {name: f, s3: {key: k, accessKeySecret: *key}}
nodes:
  "n": {id: i, name: m, type: Pod, inputs: *io, outputs: *io, memoizationStatus: {hit: true, key: k, cacheName: c}}
storedTemplates:
  t: &template
    name: t
    inputs: *io
    outputs: *io
    archiveLocation: {azure: *azure}
    containerSet: {containers: [{name: c}]}
    dag: {tasks: [{name: t, arguments: *io}]}
    resource: {action: create, manifestFrom: {artifact: {name: a}}}
    http: {url: u, headers: [{name: m, valueFrom: {secretKeyRef: *key}}]}
    memoize: {key: k, maxAge: 1h, cache: {configMap: {name: c}}}
    synchronization: {semaphores: [{configMapKeyRef: *key}]}
    metrics:
      prometheus:
        - {name: a, help: h, labels: [{key: k, value: v}], counter: {value: 1}}
        - {name: b, help: h, gauge: {value: 1, realtime: true}}
        - {name: c, help: h, histogram: {value: 1, buckets: [1]}}
storedWorkflowTemplateSpec: {arguments: *io, templates: [*template], workflowMetadata: {labelsFrom: {l: {expression: e}}}}
"#;
    parse_text(text).unwrap()
}

/// Empties or removes fields, as the next of `choices` says.
fn thin(value: &mut Value, choices: &mut impl Iterator<Item = u8>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| thin(item, choices)),
        Value::Object(fields) => fields.retain(|name, field| match (choices.next(), &mut *field) {
            (Some(0), _) => false,
            (Some(1..6), Value::String(text)) if name != "type" => {
                text.clear();
                true
            }
            _ => {
                thin(field, choices);
                true
            }
        }),
        _ => {}
    }
}

/// Each object with a rule that applies to it, and the fields that it lacks.
fn check(value: &Value, path: &str, applied: &mut Vec<(&'static str, Vec<String>)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| check(item, path, applied)),
        Value::Object(fields) => {
            for (rule, required) in REQUIRED.iter().filter(|(end, _)| path.ends_with(end)) {
                let lacking = required.iter().filter(|field| value[field].is_null());
                applied.push((rule, lacking.map(|field| format!("{path}.{field}")).collect()));
            }
            fields.iter().for_each(|(name, field)| check(field, &format!("{path}.{name}"), applied));
        }
        _ => {}
    }
}

fn rules_applied(status: Value) -> Vec<(&'static str, Vec<String>)> {
    let workflow =
        Workflow::decode(json!({"metadata": {"name": "w"}, "spec": {}, "status": status})).unwrap();
    let (written, mut applied): (Value, _) =
        (serde_json::from_slice(&workflow.encode().unwrap()).unwrap(), Vec::new());
    check(&written["status"], "status", &mut applied);
    applied
}

#[test]
fn the_generator_reaches_every_rule() {
    let applied = rules_applied(full_status());
    for (rule, _) in REQUIRED {
        assert!(applied.iter().any(|(applied, _)| applied == rule), "{rule}");
    }
}

proptest! {
    #![proptest_config(crate::properties::config())]

    #[test]
    fn a_status_has_every_field_that_argos_schema_requires(choices in vec(0..16u8, 97)) {
        let mut status = full_status();
        thin(&mut status, &mut choices.into_iter().cycle());
        let lacking: Vec<_> = rules_applied(status).into_iter().flat_map(|(_, lacking)| lacking).collect();
        prop_assert!(lacking.is_empty(), "{:?}", lacking);
    }
}
