//! The rules for one template, whatever its kind.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::scope::{Names, VisibleNames};
use super::tags::Scan;
use super::{Validator, items, json, text};
use crate::manifest::{Path, REPLICAS, REPLICAS_LIMIT, Template, TemplateKind};

impl<'a> Validator<'a> {
    pub(super) fn template(&mut self, template: &'a Template, path: &Path, outer: &VisibleNames) {
        let mut names = Names::default();
        for template in self.library.defaults(self.home).chain([template]) {
            names.add_template(template);
        }
        let root = if template.dag.is_some() { "tasks" } else { "steps" };
        let mut shared: HashMap<_, Rc<Names>> = HashMap::new();
        for step in template.calls() {
            let callee = self.callee_of(step);
            let of_step = shared.entry((callee.map(std::ptr::from_ref), step.loops())).or_insert_with(|| {
                let layers = callee.map(|callee| self.library.defaults(None).chain([callee]));
                Rc::new(Names::of_step(layers, step.loops()))
            });
            names.add_step(root, &step.name, of_step.clone());
        }
        let scope = outer.with(&names);

        self.kind(template, path);
        self.replicas(template, path);
        self.inputs(template, &path.field("inputs"));
        self.outputs(template, &path.field("outputs"), &scope);
        self.template_tags(template, path, &scope);
        self.template_timing(template, path, &scope);
        self.pod(template, path);
        self.locks(template.synchronization.as_ref(), &path.field("synchronization"));
        self.memoize(template.memoize.as_ref(), &path.field("memoize"));
        self.metrics(template.metrics.as_ref(), &path.field("metrics"));
        if let Some(location) = &template.archive_location {
            self.location(location, &path.field("archiveLocation"));
        }
        if let Some(resource) = &template.resource {
            self.resource(resource, template, &path.field("resource"));
        }
        if let Some(http) = &template.http {
            self.http(http, template, &path.field("http"));
        }
        if let Some(groups) = &template.steps {
            self.steps(groups, &path.field("steps"), &scope);
        }
        if let Some(dag) = &template.dag {
            self.dag(dag, &path.field("dag"), &scope);
        }
    }

    fn kind(&mut self, template: &Template, path: &Path) {
        let mut kinds = template.kinds();
        let Some(kind) = kinds.next() else {
            self.invalid(path.clone(), "the template does nothing").help(
                "give it one of container, script, containerSet, steps, dag, suspend, resource or http",
            );
            return;
        };
        for other in kinds {
            let message = format!("a template cannot have both `{}` and `{}`", kind.field(), other.field());
            self.invalid(path.field(other.field()), message);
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
            self.invalid(path.field(field), format!("a {} template cannot have `{field}`", kind.field()));
        }
    }

    fn replicas(&mut self, template: &Template, path: &Path) {
        let Some(count) = template.annotation(REPLICAS) else { return };
        let holder =
            if template.annotations.contains_key(REPLICAS) { path.clone() } else { path.field("metadata") };
        let path = holder.field("annotations").field(REPLICAS);
        if template.daemon != Some(true) {
            self.invalid(path, "only a daemon can have replicas").help("set `daemon: true`");
        } else if !count.contains("{{")
            && !count.trim().parse().is_ok_and(|count| (1..=REPLICAS_LIMIT).contains(&count))
        {
            self.invalid(path, format!("{count:?} is not a number from 1 to {REPLICAS_LIMIT}"));
        }
    }

    /// Checks the tags outside the template's steps and tasks, which have scopes of their own.
    fn template_tags(&mut self, template: &Template, path: &Path, scope: &VisibleNames) {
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
                            self.tags(value, &mut path.field(field), &mut scan(!calls && field == "default"));
                        }
                    }
                    self.tags(&value["artifacts"], &mut path.field("artifacts"), &mut scan(!calls));
                }
                // A metric is computed once the template's own outputs are known.
                "metrics" => {
                    let outputs = Names::any_of(&["outputs"]);
                    self.tags(value, &mut path, &mut Scan::lenient(&scope.with(&outputs)));
                }
                _ => self.tags(value, &mut path, &mut scan(!calls || field == "outputs")),
            }
        }
    }
}

/// Whether the template does work of its own, as opposed to calling others or waiting.
pub(super) fn is_leaf(template: &Template) -> bool {
    !matches!(template.kind(), Some(TemplateKind::Steps | TemplateKind::Dag | TemplateKind::Suspend))
}
