//! The rules for `resource` and `http` templates.

use super::collector::Problems;
use super::{has_tag, text, values};
use crate::manifest::problem::Quoted;
use crate::manifest::{FlagError, Flags, Http, Path, ProblemKind, Resource, Template, parse_documents};

const ACTIONS: [&str; 6] = ["get", "create", "apply", "delete", "replace", "patch"];
const MERGE_STRATEGIES: [&str; 3] = ["strategic", "merge", "json"];

pub(super) fn check(problems: &mut Problems, resource: &Resource, template: &Template, path: &Path) {
    let Resource { action, manifest, manifest_from, .. } = resource;
    values::check_one_of(problems, action, &ACTIONS, path.field("action"));
    if !resource.merge_strategy.is_empty() {
        values::check_one_of(
            problems,
            &resource.merge_strategy,
            &MERGE_STRATEGIES,
            path.field("mergeStrategy"),
        );
    }
    if !matches!(action.as_str(), "get" | "delete") && manifest.is_empty() == manifest_from.is_none() {
        problems.invalid(path.clone(), "a resource needs exactly one of `manifest` and `manifestFrom`");
    }
    if let Some(name) = manifest_from.as_ref().map(|from| text(from.artifact.get("name")))
        && !template.inputs.artifacts.iter().any(|input| input.name == name)
    {
        problems.invalid(path.field("manifestFrom"), format!("there is no input artifact {}", Quoted(name)));
    }
    if !has_tag(manifest)
        && let Err(cause) = parse_documents(manifest)
    {
        problems.invalid(path.field("manifest"), format!("the manifest cannot be read: {cause}"));
    }
    check_flags(problems, resource, path.field("flags"));
    for (field, condition) in
        [("successCondition", &resource.success_condition), ("failureCondition", &resource.failure_condition)]
    {
        if action == "delete" && !condition.is_empty() {
            problems.doubtful(path.field(field), "a condition has no effect on `delete`");
        } else if !has_tag(condition)
            && let Err(cause) = podreeve_template::requirements(condition)
        {
            problems.doubtful(path.field(field), cause.to_string());
        }
    }
}

pub(super) fn check_http(problems: &mut Problems, http: &Http, template: &Template, path: &Path) {
    if http.url.is_empty() {
        problems.invalid(path.clone(), "an HTTP template needs a `url`");
    }
    if http.timeout_seconds.is_some_and(|seconds| seconds <= 0) {
        problems.invalid(path.field("timeoutSeconds"), "a time-out must be at least 1 second");
    }
    for (index, header) in http.headers.iter().enumerate() {
        let named = header.secret().is_some_and(|secret| !secret.name.is_empty() && !secret.key.is_empty());
        if header.value_from.is_some() && !named {
            let path = path.field("headers").item(index, &header.name).field("valueFrom");
            problems.invalid(path, "a header's `valueFrom` needs a `secretKeyRef` with a name and a key");
        }
    }
    let condition = &http.success_condition;
    if !condition.is_empty()
        && !has_tag(condition)
        && let Err(cause) = podreeve_template::references(condition)
    {
        problems.doubtful(path.field("successCondition"), cause.to_string());
    }
    for output in template.outputs.parameters.iter().filter(|output| output.value_from.is_some()) {
        let message = format!("an HTTP template has nothing to read {} from", Quoted(&output.name));
        problems.doubtful(path.clone(), message).help("the response's body is `outputs.result`");
    }
}

fn check_flags(problems: &mut Problems, resource: &Resource, path: Path) {
    let known = ACTIONS.contains(&resource.action.as_str());
    match Flags::parse(&resource.action, &resource.flags) {
        Err(FlagError::Unknown(flag)) if !has_tag(&flag) => {
            problems.report(ProblemKind::Unsupported, path, FlagError::Unknown(flag).to_string());
        }
        Err(error) if known && !resource.flags.iter().any(|word| has_tag(word)) => {
            problems.invalid(path, error.to_string());
        }
        _ => {}
    }
}
