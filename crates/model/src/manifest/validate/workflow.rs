//! The rules for the fields that hold for a whole workflow.

use std::collections::HashSet;

use serde_json::Value;

use super::callee::CallKind;
use super::collector::Problems;
use super::names::NameKind;
use super::scope::{Names, VisibleNames};
use super::tags::Scan;
use super::{
    RuleContext, SubmitState, call, callee, has_tag, items, json, names, no_effect, parameters, pod,
    pod_fields, policies, tags, text, timing, values, volumes, warm,
};
use crate::manifest::problem::Quoted;
use crate::manifest::{Arguments, Path, Template, WorkflowArtifactGc, WorkflowSpec};

const SELECTOR_OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];

pub(super) fn check(problems: &mut Problems, context: RuleContext, globals: &Names) {
    let (spec, path) = (context.subject.spec, &context.subject.path);
    let templates = spec.templates.iter().map(|template| &*template.name);
    names::check_list(problems, &path.field("templates"), NameKind::Template, templates);
    let submit_state = context.subject.submit_state;
    parameters::check_arguments(problems, &spec.arguments, &path.field("arguments"), submit_state);
    check_entry_points(problems, context, spec, path);

    // Much of the spec is rendered once for each pod, with that template's own variables.
    let (any, none) =
        (Names::any_of(&["inputs", "outputs", "pod", "steps", "tasks", "item"]), Names::default());
    let scope = VisibleNames::new(globals, &none).with(&any);
    let settings = WorkflowSpec { templates: Vec::new(), ..spec.clone() };
    tags::check_json(problems, &json(&settings), &mut path.clone(), &mut Scan::lenient(&scope));
    call::check_hooks(problems, context, &spec.hooks, &path.field("hooks"), &scope);
    for (label, from) in spec.workflow_metadata.iter().flat_map(|metadata| &metadata.labels_from) {
        let path = path.field("workflowMetadata").field("labelsFrom").field(label).field("expression");
        tags::check_expression(problems, &from.expression, &path, &scope);
    }

    timing::check_workflow(problems, spec, path, &scope);
    policies::check_locks(problems, spec.synchronization.as_ref(), &path.field("synchronization"));
    volumes::check_names(problems, &spec.volumes, &path.field("volumes"));
    pod::check_spec_patch(problems, &spec.pod_spec_patch, path);
    no_effect::check_executor(problems, spec.executor.as_ref(), path);
    pod_fields::check_workflow(problems, spec, path);
    warm::check_spec(problems, spec, path);
    if let Some(rule) = &spec.artifact_gc {
        check_artifact_gc(problems, rule, &path.field("artifactGC"));
    }
    volumes::check_claim_templates(problems, spec, &path.field("volumeClaimTemplates"));
    if let Some(selector) = spec.pod_gc.as_ref().and_then(|gc| gc.label_selector.as_ref()) {
        let path = path.field("podGC").field("labelSelector").field("matchExpressions");
        items(selector.get("matchExpressions"))
            .for_each(|(index, rule)| check_selector_requirement(problems, rule, &path.item(index, "")));
    }
    if let Some(defaults) = &spec.template_defaults {
        super::annotations::check_values(problems, defaults, &path.field("templateDefaults"));
        let path = path.field("templateDefaults");
        timing::check_template(problems, defaults, &path, &scope);
        pod::check_settings(problems, context, defaults, &path);
    }
}

fn check_entry_points(problems: &mut Problems, context: RuleContext, spec: &WorkflowSpec, path: &Path) {
    let is_template = context.subject.submit_state == SubmitState::Template;
    if spec.entrypoint.is_empty() && !is_template {
        problems
            .invalid(path.clone(), "an entrypoint is required")
            .help("set `entrypoint` to a template's name");
    }
    for (field, name) in [("entrypoint", &spec.entrypoint), ("onExit", &spec.on_exit)] {
        let path = path.field(field);
        let Some(callee) = callee::resolve_name(problems, context, name, &path, CallKind::Always) else {
            continue;
        };
        let tasks = || callee.dag.iter().flat_map(|dag| &dag.tasks);
        if field == "entrypoint" && !spec.on_exit.is_empty() && tasks().any(|task| &*task.name == "onExit") {
            problems
                .invalid(path.clone(), "its task `onExit` would be taken for the exit handler")
                .help("give that task another name");
        }
        if !is_template || field == "onExit" {
            callee::check_inputs_supplied(problems, callee, &spec.arguments, &path, CallKind::Always);
        }
        if context.subject.submit_state == SubmitState::Unsubmitted {
            check_entrypoint_values(problems, callee, &spec.arguments, &path);
        }
    }
}

/// A Workflow may leave values to `-p`, but Argo does not let it leave those of its entrypoint.
fn check_entrypoint_values(
    problems: &mut Problems,
    entrypoint: &Template,
    arguments: &Arguments,
    path: &Path,
) {
    let inputs = entrypoint.inputs.parameters.iter().map(|input| &*input.name);
    let unset =
        arguments.parameters.iter().filter(|given| given.value.is_none() && given.value_from.is_none());
    let unset: HashSet<_> = unset.map(|given| &*given.name).collect();
    for input in inputs.filter(|input| unset.contains(input)) {
        problems.invalid(path.clone(), format!("the argument for its input {} has no value", Quoted(input)));
    }
}

fn check_artifact_gc(problems: &mut Problems, rule: &WorkflowArtifactGc, path: &Path) {
    pod::check_spec_patch(problems, &rule.pod_spec_patch, path);
    if has_tag(&rule.pod_spec_patch) {
        let message = "this patch is read after the run, so it cannot have tags";
        problems.invalid(path.field("podSpecPatch"), message);
    }
}

fn check_selector_requirement(problems: &mut Problems, rule: &Value, path: &Path) {
    let operator = text(rule.get("operator"));
    let has_values = items(rule.get("values")).next().is_some();
    values::check_one_of(problems, operator, &SELECTOR_OPERATORS, path.field("operator"));
    if SELECTOR_OPERATORS.contains(&operator) && operator.ends_with("In") != has_values {
        let message = if has_values { "takes no values" } else { "needs values" };
        problems.invalid(path.clone(), format!("the operator `{operator}` {message}"));
    }
}
