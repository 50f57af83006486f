//! The rules for a template's containers and its `podSpecPatch`.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::PodSpec;
use podreeve_template::tags;
use serde_json::Value;

use super::collector::Problems;
use super::{RuleContext, SubmitState, container_set, has_tag, items, pod_fields, text, volumes};
use crate::manifest::problem::Quoted;
use crate::manifest::{Object, Path, ProblemKind, Template, parse_text, refused_in_patch, unknown_fields};

/// Linux starts no program with a longer argument or variable. The string's final NUL counts.
const MAX_STRING_LENGTH: usize = (128 << 10) - 1;

/// The name of Podreeve's own init container.
const INIT_CONTAINER: &str = "init";

pub(super) fn check(problems: &mut Problems, context: RuleContext, template: &Template, path: &Path) {
    check_settings(problems, context, template, path);
    check_image(problems, context, template, path, "container", |template| template.container.as_ref());
    check_image(problems, context, template, path, "script", |template| template.script.as_ref());
    if let Some(container) = &template.container {
        volumes::check_mount_paths(problems, container, template, path);
    }
    if let Some(set) = &template.container_set {
        container_set::check(problems, set, template, &path.field("containerSet"));
    }
    if context.subject.submit_state != SubmitState::Template {
        volumes::check_mounts(problems, context, template, path);
    }
}

/// Checks the pod's settings that `templateDefaults` can have too.
pub(super) fn check_settings(
    problems: &mut Problems,
    context: RuleContext,
    template: &Template,
    path: &Path,
) {
    pod_fields::check_template(problems, context, template, path);
    volumes::check_names(problems, &template.volumes, &path.field("volumes"));
    check_spec_patch(problems, &template.pod_spec_patch, path);
    let mut taken = HashSet::new();
    for (field, container, path) in containers_of(template, path) {
        check_string_lengths(problems, container, &path);
        // A `container` or a `script` runs as `main`, whatever name the manifest gives it.
        let name = if matches!(field, "container" | "script") { "main" } else { text(container.get("name")) };
        if name == INIT_CONTAINER {
            problems.invalid(path.field("name"), format!("every pod already has a container named `{name}`"));
        } else if name.is_empty() && field == "initContainers" {
            problems.invalid(path, "a name is required");
        } else if name.is_empty() && field == "sidecars" {
            problems.doubtful(path, "a name is required");
        } else if !taken.insert(name) && matches!(field, "initContainers" | "sidecars") {
            problems.doubtful(path.field("name"), format!("the name {} is already taken", Quoted(name)));
        }
    }
}

pub(super) fn check_spec_patch(problems: &mut Problems, patch: &str, owner: &Path) {
    let cause = match parse_text(patch) {
        Ok(patch @ Value::Object(_)) => {
            check_patch_fields(problems, &patch, owner);
            return pod_fields::check_patch(problems, &patch, &owner.field("podSpecPatch"));
        }
        _ if patch.is_empty() || has_tag(patch) => return,
        Ok(Value::Null) => return,
        Ok(_) => "expected a mapping".to_owned(),
        Err(cause) => cause,
    };
    problems.doubtful(owner.field("podSpecPatch"), format!("the patch cannot be read: {cause}"));
}

fn check_patch_fields(problems: &mut Problems, patch: &Value, owner: &Path) {
    if let Some(refusal) = refused_in_patch(patch).filter(|_| !has_tag(text(patch.get("restartPolicy")))) {
        problems.report(ProblemKind::Unsupported, owner.field("podSpecPatch"), refusal);
    }
    // The API server would drop a misspelt field, and run the pod without it.
    for problem in unknown_fields::<PodSpec>(patch, "") {
        // A merge directive such as `$patch` is not a field, and a tag may still turn into a valid one.
        let field = problem.path.last_field();
        if !field.starts_with('$') && !field.contains('{') {
            problems.report(ProblemKind::UnknownField, owner.field("podSpecPatch"), problem.to_string());
        }
    }
}

fn check_image(
    problems: &mut Problems,
    context: RuleContext,
    template: &Template,
    path: &Path,
    field: &str,
    of: fn(&Template) -> Option<&Object>,
) {
    let mut layers = context.defaults().chain([template]).filter_map(of);
    if of(template).is_some() && layers.all(|container| text(container.get("image")).is_empty()) {
        problems.invalid(path.field(field), "an image is required");
    }
}

fn check_string_lengths(problems: &mut Problems, container: &Object, path: &Path) {
    let mut check = |written: &str, prefix: usize, path: &dyn Fn() -> Path| {
        let length = prefix + written.len() - tags(written).map(|tag| tag.range.len()).sum::<usize>();
        if length > MAX_STRING_LENGTH {
            problems
                .invalid(
                    path(),
                    format!(
                        "this is {length} bytes, and Linux passes a program at most 128 KiB in one string"
                    ),
                )
                .help("put long text in a script's `source`, or in a file");
        }
    };
    for field in ["command", "args"] {
        for (index, argument) in items(container.get(field)) {
            check(text(Some(argument)), 0, &|| path.field(field).item(index, ""));
        }
    }
    for (index, variable) in items(container.get("env")) {
        let name = text(variable.get("name"));
        check(text(variable.get("value")), name.len() + 1, &|| {
            path.field("env").item(index, name).field("value")
        });
    }
}

/// Every container of a template, with the field that holds it and its path.
pub(super) fn containers_of<'t>(
    template: &'t Template,
    path: &Path,
) -> Vec<(&'static str, &'t Object, Path)> {
    let mut found = Vec::new();
    for (field, container) in [("container", &template.container), ("script", &template.script)] {
        found.extend(container.as_ref().map(|container| (field, container, path.field(field))));
    }
    let set = template.container_set.as_ref().map_or(&[][..], |set| &set.containers);
    for (field, list, owner) in [
        ("containers", set, &path.field("containerSet")),
        ("initContainers", &template.init_containers, path),
        ("sidecars", &template.sidecars, path),
    ] {
        let paths = list
            .iter()
            .enumerate()
            .map(|(index, it)| (field, it, owner.field(field).item(index, text(it.get("name")))));
        found.extend(paths);
    }
    found
}
