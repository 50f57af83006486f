//! The rules for one template, whatever its kind.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::collector::Problems;
use super::scope::{Names, VisibleNames};
use super::tags::Scan;
use super::{
    RuleContext, annotations, artifacts, dag, items, json, no_effect, parameters, pod, policies, resource,
    steps, tags, text, timing,
};
use crate::manifest::{Path, Template, TemplateKind};

pub(super) fn check(
    problems: &mut Problems,
    context: RuleContext,
    template: &Template,
    path: &Path,
    outer: &VisibleNames,
) {
    let names = variables_of(context, template);
    let scope = outer.with(&names);

    check_kind(problems, template, path);
    no_effect::check_template(problems, template, path);
    annotations::check(problems, context, template, path);
    parameters::check_inputs(problems, template, &path.field("inputs"));
    parameters::check_outputs(problems, template, &path.field("outputs"), &scope);
    check_tags(problems, template, path, &scope);
    timing::check_template(problems, template, path, &scope);
    pod::check(problems, context, template, path);
    policies::check_locks(problems, template.synchronization.as_ref(), &path.field("synchronization"));
    policies::check_memoize(problems, template.memoize.as_ref(), &path.field("memoize"));
    policies::check_metrics(problems, template.metrics.as_ref(), &path.field("metrics"));
    if let Some(location) = &template.archive_location {
        artifacts::check_location(problems, location, &path.field("archiveLocation"));
    }
    if let Some(resource) = &template.resource {
        resource::check(problems, resource, template, &path.field("resource"));
    }
    if let Some(http) = &template.http {
        resource::check_http(problems, http, template, &path.field("http"));
    }
    if let Some(groups) = &template.steps {
        steps::check(problems, context, groups, &path.field("steps"), &scope);
    }
    if let Some(dag) = &template.dag {
        dag::check(problems, context, dag, &path.field("dag"), &scope);
    }
}

/// The variables that a template defines: its own, and those of its steps or tasks.
fn variables_of(context: RuleContext, template: &Template) -> Names {
    let mut names = Names::default();
    for template in context.defaults().chain([template]) {
        names.add_template(template);
    }
    let root = if template.dag.is_some() { "tasks" } else { "steps" };
    let mut shared: HashMap<_, Rc<Names>> = HashMap::new();
    for step in template.calls() {
        let callee = context.callee_of(step);
        let of_step = shared.entry((callee.map(std::ptr::from_ref), step.loops())).or_insert_with(|| {
            let layers = callee.map(|callee| context.library.defaults(None).chain([callee]));
            Rc::new(Names::of_step(layers, step.loops()))
        });
        names.add_step(root, &step.name, of_step.clone());
    }
    names
}

fn check_kind(problems: &mut Problems, template: &Template, path: &Path) {
    let mut kinds = template.kinds();
    let Some(kind) = kinds.next() else {
        problems
            .invalid(path.clone(), "the template does nothing")
            .help("give it one of container, script, containerSet, steps, dag, suspend, resource or http");
        return;
    };
    for other in kinds {
        let message = format!("a template cannot have both `{}` and `{}`", kind.field(), other.field());
        problems.invalid(path.field(other.field()), message);
    }

    let calls = matches!(kind, TemplateKind::Steps | TemplateKind::Dag);
    let has_pod =
        !calls && !matches!(kind, TemplateKind::Suspend | TemplateKind::Http | TemplateKind::Plugin);
    let misplaced = [
        ("timeout", !template.timeout.is_empty() && !is_leaf(template)),
        ("activeDeadlineSeconds", template.active_deadline_seconds.is_some() && calls),
        ("parallelism", template.parallelism.is_some() && !calls),
        ("resourceClaims", !template.resource_claims.is_empty() && !has_pod),
    ];
    for (field, _) in misplaced.into_iter().filter(|(_, is_misplaced)| *is_misplaced) {
        problems.invalid(path.field(field), format!("a {} template cannot have `{field}`", kind.field()));
    }
}

/// Checks the tags outside the template's steps and tasks, which have scopes of their own.
fn check_tags(problems: &mut Problems, template: &Template, path: &Path, scope: &VisibleNames) {
    let Value::Object(fields) = json(template) else { return };
    let calls = template.steps.is_some() || template.dag.is_some();
    let scan = |strict| if strict { Scan::strict(scope) } else { Scan::lenient(scope) };
    for (field, value) in &fields {
        let mut path = path.field(field);
        match field.as_str() {
            "name" | "steps" | "dag" => {}
            // An argument replaces an input's value, which may therefore never be read.
            "inputs" => {
                for (index, input) in items(value.get("parameters")) {
                    let path = path.field("parameters").item(index, text(input.get("name")));
                    for (field, value) in input.as_object().into_iter().flatten() {
                        tags::check_json(
                            problems,
                            value,
                            &mut path.field(field),
                            &mut scan(!calls && field == "default"),
                        );
                    }
                }
                tags::check_json(
                    problems,
                    &value["artifacts"],
                    &mut path.field("artifacts"),
                    &mut scan(!calls),
                );
            }
            // A metric is computed once the template's own outputs are known.
            "metrics" => {
                let outputs = Names::any_of(&["outputs"]);
                tags::check_json(problems, value, &mut path, &mut Scan::lenient(&scope.with(&outputs)));
            }
            _ => tags::check_json(problems, value, &mut path, &mut scan(!calls || field == "outputs")),
        }
    }
}

/// Whether the template does work of its own, as opposed to calling others or waiting.
pub(super) fn is_leaf(template: &Template) -> bool {
    !matches!(template.kind(), Some(TemplateKind::Steps | TemplateKind::Dag | TemplateKind::Suspend))
}
