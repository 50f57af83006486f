//! The values for which the API server refuses a pod, and which Argo's validator does not look at.

use serde_json::Value;

use super::collector::Problems;
use super::pod::containers_of;
use super::{RuleContext, is_placeholder, items, metadata, text, values};
use crate::manifest::problem::Quoted;
use crate::manifest::{Object, Path, ProblemKind, Template, WorkflowSpec, quantity_millis};

/// Fields, each with the values that it can have.
type Choices = [(&'static str, &'static [&'static str])];

const CONTAINER: &Choices = &[
    ("imagePullPolicy", &["Always", "IfNotPresent", "Never"]),
    ("terminationMessagePolicy", &["File", "FallbackToLogsOnError"]),
];
const PORT: &Choices = &[("protocol", &["TCP", "UDP", "SCTP"])];
const VOLUME_MOUNT: &Choices = &[("mountPropagation", &["None", "HostToContainer", "Bidirectional"])];
const TOLERATION: &Choices = &[
    ("operator", &["Equal", "Exists", "Lt", "Gt"]),
    ("effect", &["NoSchedule", "PreferNoSchedule", "NoExecute"]),
];
const DNS_POLICIES: &[&str] = &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];

/// Checks the settings that a workflow gives to all of its pods.
pub(super) fn check_workflow(problems: &mut Problems, spec: &WorkflowSpec, path: &Path) {
    check_choice(problems, &spec.dns_policy, DNS_POLICIES, || path.field("dnsPolicy"));
    check_tolerations(problems, &spec.tolerations, path);
    metadata::check_labels(problems, &spec.pod_metadata.labels, &path.field("podMetadata"));
    if let Some(added) = &spec.workflow_metadata {
        metadata::check_labels(problems, &added.labels, &path.field("workflowMetadata"));
    }
}

/// Checks a template, or `templateDefaults`.
pub(super) fn check_template(
    problems: &mut Problems,
    context: RuleContext,
    template: &Template,
    path: &Path,
) {
    check_tolerations(problems, &template.tolerations, path);
    metadata::check_labels(problems, &template.metadata.labels, &path.field("metadata"));
    // A patch often sets a container's limits from a parameter, so what is written here is not final.
    let patches = context.defaults().chain([template]).map(|layer| &layer.pod_spec_patch);
    let may_patch_resources = patches
        .chain([&context.subject.spec.pod_spec_patch])
        .any(|patch| patch.contains("resources") || patch.trim_start().starts_with("{{"));
    for (field, container, path) in containers_of(template, path) {
        check_container(problems, container, &path);
        if !may_patch_resources {
            check_requests(problems, container, &path);
        }
        // A `container` or a `script` runs as `main`, whatever name the manifest gives it.
        if !matches!(field, "container" | "script") {
            metadata::check_dns_label(problems, text(container.get("name")), || path.field("name"));
        }
    }
}

/// Checks the containers of a `podSpecPatch`. The patch is one text, so each problem is shown at that text.
pub(super) fn check_patch(problems: &mut Problems, patch: &Value, path: &Path) {
    let mut found = Problems::default();
    for field in ["containers", "initContainers"] {
        for (index, container) in items(patch.get(field)) {
            let Some(container) = container.as_object() else { continue };
            let within = Path::of(field).item(index, text(container.get("name")));
            check_container(&mut found, container, &within);
            check_requests(&mut found, container, &within);
        }
    }
    for problem in found.into_vec() {
        problems.report(problem.kind, path.clone(), problem.to_string());
    }
}

fn check_container(problems: &mut Problems, container: &Object, path: &Path) {
    check_choices(problems, container, CONTAINER, path);
    for (field, choices) in [("ports", PORT), ("volumeMounts", VOLUME_MOUNT)] {
        for (index, item) in items(container.get(field)) {
            let Some(item) = item.as_object() else { continue };
            check_choices(problems, item, choices, &path.field(field).item(index, text(item.get("name"))));
        }
    }
}

fn check_requests(problems: &mut Problems, container: &Object, path: &Path) {
    let Some(resources) = container.get("resources") else { return };
    let written = |amount: &Value| amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
    for (name, request) in resources["requests"].as_object().into_iter().flatten() {
        let (request, limit) = (written(request), written(&resources["limits"][name]));
        if quantity_millis(&request)
            .zip(quantity_millis(&limit))
            .is_some_and(|(request, limit)| request > limit)
        {
            let message = format!("the request {} is above the limit {}", Quoted(&request), Quoted(&limit));
            problems
                .fails_later(path.field("resources").field("requests").field(name), message)
                .help("Kubernetes refuses such a pod; lower the request or raise the limit");
        }
    }
}

fn check_tolerations(problems: &mut Problems, tolerations: &[Object], owner: &Path) {
    for (index, toleration) in tolerations.iter().enumerate() {
        check_choices(problems, toleration, TOLERATION, &owner.field("tolerations").item(index, ""));
    }
}

fn check_choices(problems: &mut Problems, object: &Object, fields: &Choices, path: &Path) {
    for (field, choices) in fields {
        check_choice(problems, text(object.get(*field)), choices, || path.field(field));
    }
}

/// An empty value stands for the field's default.
fn check_choice(problems: &mut Problems, written: &str, choices: &[&str], path: impl Fn() -> Path) {
    if !written.is_empty() && !is_placeholder(written) {
        values::check_one_of_as(problems, written, choices, path(), ProblemKind::FailsLater);
    }
}
