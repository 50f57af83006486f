//! The features of Argo that are refused by name. Building one starts with taking its row out.

use serde_json::Value;

use super::path::Segment;
use super::problem::Quoted;
use super::{Path, Problem, ProblemKind, Template};

struct Feature {
    name: &'static str,
    /// Paths from a spec, a template, a step or a hook, with `/` between their parts. `*` is every item or
    /// entry.
    fields: &'static [&'static str],
    is_used: fn(&Value) -> bool,
}

const fn row(name: &'static str, fields: &'static [&'static str], is_used: fn(&Value) -> bool) -> Feature {
    Feature { name, fields, is_used }
}

#[rustfmt::skip]
const NOT_YET: &[Feature] = &[
    row("retries inside a container set", &["containerSet/retryStrategy"], is_set),
    row("values from events", &["arguments/parameters/*/valueFrom/event", "inputs/parameters/*/valueFrom/event"], is_set),
];

#[rustfmt::skip]
const OUT_OF_SCOPE: &[Feature] = &[
    row("plugin templates", &["plugin"], is_present),
    row("executor plugins", &["executorPlugins"], is_set),
    row("data templates", &["data"], is_present),
    row("database locks", &[
        "synchronization/mutex/database", "synchronization/mutexes/*/database",
        "synchronization/semaphore/database", "synchronization/semaphores/*/database",
    ], is_set),
    row("Windows nodes", &["nodeSelector/kubernetes.io~os", "nodeSelector/beta.kubernetes.io~os"], is_windows),
];

/// The paths of these features start at an artifact's location.
#[rustfmt::skip]
const STORES: &[Feature] = &[
    row("HDFS artifacts", &["hdfs"], is_present),
    row("OSS artifacts", &["oss"], is_present),
    row("Artifactory artifacts", &["artifactory"], is_present),
    row("artifact plugins", &["plugin"], is_present),
    row("buckets made on demand", &["s3/createBucketIfNotPresent"], is_present),
    row("KMS encryption contexts", &["s3/encryptionOptions/kmsEncryptionContext"], is_set),
    row("OAuth2 and client certificates for artifacts", &["http/auth/oauth2", "http/auth/clientCert"], is_set),
];
const WRITTEN_STORES: &[Feature] = &[row("git, http and raw outputs", &["git", "http", "raw"], is_present)];
const LOCATIONS: [(&str, &[Feature]); 6] = [
    ("arguments/artifacts/*", STORES),
    ("inputs/artifacts/*", STORES),
    ("outputs/artifacts/*", STORES),
    ("outputs/artifacts/*", WRITTEN_STORES),
    ("archiveLocation", STORES),
    ("archiveLocation", WRITTEN_STORES),
];

/// Where one spec, template, step or hook holds others.
const PARTS: [&str; 6] = ["templates/*", "templateDefaults", "steps/*/*", "dag/tasks/*", "inline", "hooks/*"];

fn is_present(_: &Value) -> bool {
    true
}

/// `daemon: false` and `metrics: {}` ask for nothing.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
        Value::Bool(true) | Value::Number(_) | Value::String(_) => true,
    }
}

fn is_windows(system: &Value) -> bool {
    system == "windows"
}

pub fn unsupported_in(template: &Template) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut path = Path::of("spec").field("templates").item(0, &template.name);
    find(&serde_json::to_value(template).unwrap_or_default(), &mut path, &mut problems);
    problems
}

/// Why a `podSpecPatch` cannot be applied, if it asks for what no pod of ours may have.
pub fn refused_in_patch(patch: &Value) -> Option<String> {
    let policy = patch["restartPolicy"].as_str().filter(|policy| !["", "Never"].contains(policy))?;
    Some(format!(
        "restartPolicy {} is not supported, because a restarted container would run its step twice; \
         use `retryStrategy`",
        Quoted(policy)
    ))
}

/// Every use of a refused feature in the JSON of a spec or a template.
pub(super) fn find(part: &Value, path: &mut Path, problems: &mut Vec<Problem>) {
    refuse(NOT_YET, "are not supported yet", part, path, problems);
    refuse(OUT_OF_SCOPE, "are not supported", part, path, problems);
    for (fields, features) in LOCATIONS {
        select(part, fields, path, &mut |store, path| {
            refuse(features, "are not supported", store, path, problems)
        });
    }
    for fields in PARTS {
        select(part, fields, path, &mut |part, path| find(part, path, problems));
    }
}

/// The same for the JSON of an artifact repository.
pub(super) fn in_location(location: &Value) -> Vec<Problem> {
    let mut problems = Vec::new();
    refuse(STORES, "are not supported", location, &mut Path::of("artifactRepository"), &mut problems);
    problems
}

fn refuse(features: &[Feature], refusal: &str, part: &Value, path: &mut Path, problems: &mut Vec<Problem>) {
    for Feature { name, fields, is_used } in features {
        for fields in *fields {
            select(part, fields, path, &mut |value, path| {
                if is_used(value) {
                    let message = format!("{name} {refusal}");
                    problems.push(Problem::new(ProblemKind::Unsupported, path.clone(), message));
                }
            });
        }
    }
}

/// Visits what `fields` leads to. A `~` in it stands for a `/` in a key.
fn select(value: &Value, fields: &str, path: &mut Path, visit: &mut dyn FnMut(&Value, &mut Path)) {
    if fields.is_empty() {
        return visit(value, path);
    }
    let (field, rest) = fields.split_once('/').unwrap_or((fields, ""));
    let mut enter = |segment, child| path.within(segment, |path| select(child, rest, path, visit));
    match (field, value) {
        ("*", Value::Array(items)) => {
            items.iter().enumerate().for_each(|(index, item)| enter(Segment::item(index, item), item));
        }
        ("*", Value::Object(entries)) => {
            entries.iter().for_each(|(key, entry)| enter(Segment::Field(key.clone()), entry));
        }
        _ => {
            let key = field.replace('~', "/");
            if let Some(child) = value.get(&key) {
                enter(Segment::Field(key), child);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::{Templates, decode_spec, validate_submitted};

    /// A misspelt field would refuse nothing.
    #[test]
    fn every_row_refuses_a_spec_that_has_its_field() {
        let is_refused = |spec: &Value, name: &str| {
            let problems = decode_spec(spec).0.map(|spec| validate_submitted(&spec, &Templates::new()));
            let mut problems = problems.iter().flatten();
            problems
                .any(|problem| problem.kind == ProblemKind::Unsupported && problem.message.starts_with(name))
        };
        for Feature { name, fields, .. } in NOT_YET.iter().chain(OUT_OF_SCOPE) {
            for fields in *fields {
                let parts = [json!(true), json!("windows"), json!([{"name": "a"}]), json!({"name": "a"})]
                    .map(|value| {
                        fields.rsplit('/').fold(value, |inner, field| match field {
                            "*" => json!([inner]),
                            _ => json!({field.replace('~', "/"): inner}),
                        })
                    });
                let mut specs = parts.into_iter().flat_map(|part| [json!({"templates": [part]}), part]);
                assert!(specs.any(|spec| is_refused(&spec, name)), "{fields}");
            }
        }
    }
}
