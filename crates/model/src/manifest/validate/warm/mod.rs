//! The rules for warm pods: where each annotation may stand and what it may say, and which steps get no warm pod.

mod fallbacks;
mod reads;
mod shapes;

use serde_json::{Value, json};

pub(super) use self::fallbacks::check as check_fallbacks;
use super::collector::Problems;
use super::{has_tag, json};
use crate::manifest::problem::closest;
use crate::manifest::{
    Kind, Path, PodMetadata, Problem, REUSE_PODS, Template, TemplateKind, WARM_PODS, WorkflowSpec, pod_count,
};

/// What a map of annotations or labels belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// The metadata that a Workflow is created with. Tags are not replaced there.
    Workflow,
    /// `spec.workflowMetadata`.
    WorkflowMetadata,
    Template,
    /// A place in which neither annotation is read.
    Other,
}

/// Checks the metadata of a whole object, and that which a CronWorkflow gives to its runs.
pub(in crate::manifest) fn validate_warm_pods(kind: Kind, object: &Value) -> Vec<Problem> {
    let mut problems = Problems::default();
    let holder = if kind == Kind::Workflow { Holder::Workflow } else { Holder::Other };
    check_metadata(&mut problems, &object["metadata"], &Path::of("metadata"), holder);
    if kind == Kind::CronWorkflow {
        let path = Path::of("spec").field("workflowMetadata");
        check_metadata(&mut problems, &object["spec"]["workflowMetadata"], &path, Holder::Workflow);
    }
    problems.into_vec()
}

/// Checks the ConfigMap's `workflowDefaults`, in which a bad value would fail every workflow.
pub fn validate_default_warm_pods(metadata: &PodMetadata, spec: &WorkflowSpec) -> Vec<Problem> {
    let (mut problems, path) = (Problems::default(), Path::of("workflowDefaults"));
    check_metadata(&mut problems, &json(metadata), &path.field("metadata"), Holder::Workflow);
    check_spec(&mut problems, spec, &path.field("spec"));
    problems.into_vec()
}

pub(super) fn check_spec(problems: &mut Problems, spec: &WorkflowSpec, path: &Path) {
    let added = json(&spec.workflow_metadata);
    check_metadata(problems, &added, &path.field("workflowMetadata"), Holder::WorkflowMetadata);
    check_metadata(problems, &json(&spec.pod_metadata), &path.field("podMetadata"), Holder::Other);
    if let Some(defaults) = &spec.template_defaults {
        check_template_metadata(problems, defaults, &path.field("templateDefaults"));
    }
}

pub(super) fn check_template(problems: &mut Problems, template: &Template, path: &Path) {
    check_template_metadata(problems, template, path);
    if let Some(kind) = template.kind().filter(|_| !runs_pod(template))
        && template.annotation(REUSE_PODS).is_some()
    {
        let message =
            format!("`{REUSE_PODS}` has no effect, because a {} template runs no pod", kind.field());
        problems
            .fails_later(super::annotations::place(template, path, REUSE_PODS), message)
            .help("put it on the template of the pod that a loop calls");
    }
}

/// The annotation that `key` is, or is a misspelling of.
pub(super) fn meant_annotation(key: &str) -> Option<&'static str> {
    let both = [WARM_PODS, REUSE_PODS];
    let meant = if both.contains(&key) { key.to_owned() } else { closest(key, both)? };
    both.into_iter().find(|annotation| *annotation == meant)
}

fn check_template_metadata(problems: &mut Problems, template: &Template, path: &Path) {
    check_metadata(problems, &json(&template.metadata), &path.field("metadata"), Holder::Template);
    check_metadata(problems, &json!({"annotations": template.annotations}), path, Holder::Template);
}

fn check_metadata(problems: &mut Problems, metadata: &Value, path: &Path, holder: Holder) {
    for (field, holder) in [("annotations", holder), ("labels", Holder::Other)] {
        for (key, value) in metadata[field].as_object().into_iter().flatten() {
            let Some(meant) = meant_annotation(key) else { continue };
            let path = path.field(field).field(key);
            let (is_read, help) = match meant {
                WARM_PODS => (
                    matches!(holder, Holder::Workflow | Holder::WorkflowMetadata),
                    "put it in a Workflow's `metadata.annotations`, or in `spec.workflowMetadata.annotations`",
                ),
                _ => (
                    holder == Holder::Template,
                    "put it in the `metadata.annotations` of the template that a loop calls",
                ),
            };
            if key != meant {
                problems.fails_later(path, "Podreeve has no such annotation").suggest(key, [meant]);
            } else if is_read {
                check_value(problems, key, value, path, holder);
            } else {
                problems.fails_later(path, format!("`{key}` has no effect here")).help(help);
            }
        }
    }
}

fn check_value(problems: &mut Problems, key: &str, value: &Value, path: Path, holder: Holder) {
    // Decoding has reported a value that is not text.
    let Some(written) = value.as_str() else { return };
    let Err(reason) = pod_count(written) else { return };
    if !has_tag(written) {
        problems.invalid(path, format!("{key}: {reason}"));
    } else if holder == Holder::Workflow {
        problems
            .invalid(path, format!("{key}: {reason}"))
            .help("tags are replaced only in the `workflowMetadata` of a workflow's spec");
    }
}

fn runs_pod(template: &Template) -> bool {
    use TemplateKind::{Container, ContainerSet, Dag, Data, Http, Plugin, Resource, Script, Steps, Suspend};
    match template.kind() {
        Some(Container | Script | ContainerSet | Resource | Http) => true,
        Some(Steps | Dag | Suspend | Data | Plugin) | None => false,
    }
}
