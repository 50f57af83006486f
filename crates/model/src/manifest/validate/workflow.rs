//! The rules for the fields that hold for a whole workflow.

use std::collections::HashSet;

use serde_json::Value;

use super::call::CallKind;
use super::names::NameKind;
use super::scope::{Names, VisibleNames};
use super::tags::Scan;
use super::{SubmitState, Validator, has_tag, items, json, text};
use crate::manifest::problem::Quoted;
use crate::manifest::{Arguments, Path, WorkflowSpec};

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
const SELECTOR_OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];

impl Validator<'_> {
    pub(super) fn workflow(&mut self, globals: &Names) {
        let (spec, path) = (self.subject.spec, &self.subject.path);
        self.names(&path.field("templates"), NameKind::Template, spec.templates.iter().map(|t| &*t.name));
        self.arguments(&spec.arguments, &path.field("arguments"), self.subject.stage);
        self.entry_points(spec, path);

        // Much of the spec is rendered once for each pod, with that template's own variables.
        let (any, none) =
            (Names::any_of(&["inputs", "outputs", "pod", "steps", "tasks", "item"]), Names::default());
        let scope = VisibleNames::new(globals, &none).with(&any);
        let settings = WorkflowSpec { templates: Vec::new(), ..spec.clone() };
        self.tags(&json(&settings), &mut path.clone(), &mut Scan::lenient(&scope));
        self.hooks(&spec.hooks, &path.field("hooks"), &scope);
        for (label, from) in spec.workflow_metadata.iter().flat_map(|metadata| &metadata.labels_from) {
            let path = path.field("workflowMetadata").field("labelsFrom").field(label).field("expression");
            self.expression(&from.expression, &path, &scope);
        }

        self.workflow_timing(spec, path, &scope);
        self.locks(spec.synchronization.as_ref(), &path.field("synchronization"));
        self.volumes(&spec.volumes, &path.field("volumes"));
        self.pod_spec_patch(&spec.pod_spec_patch, path);
        if let Some(rule) = &spec.artifact_gc {
            let path = path.field("artifactGC");
            self.pod_spec_patch(&rule.pod_spec_patch, &path);
            if has_tag(&rule.pod_spec_patch) {
                self.invalid(
                    path.field("podSpecPatch"),
                    "this patch is read after the run, so it cannot have tags",
                );
            }
        }
        self.claims(spec, &path.field("volumeClaimTemplates"));
        if let Some(selector) = spec.pod_gc.as_ref().and_then(|gc| gc.label_selector.as_ref()) {
            let path = path.field("podGC").field("labelSelector").field("matchExpressions");
            items(selector.get("matchExpressions"))
                .for_each(|(index, rule)| self.selector_rule(rule, &path.item(index, "")));
        }
        if let Some(defaults) = &spec.template_defaults {
            let path = path.field("templateDefaults");
            self.template_timing(defaults, &path, &scope);
            self.containers(defaults, &path);
        }
    }

    fn entry_points(&mut self, spec: &WorkflowSpec, path: &Path) {
        let is_template = self.subject.stage == SubmitState::Template;
        if spec.entrypoint.is_empty() && !is_template {
            self.invalid(path.clone(), "an entrypoint is required")
                .help("set `entrypoint` to a template's name");
        }
        for (field, name) in [("entrypoint", &spec.entrypoint), ("onExit", &spec.on_exit)] {
            let path = path.field(field);
            let Some(callee) = self.callee_by_name(name, &path, CallKind::Always) else { continue };
            let tasks = || callee.dag.iter().flat_map(|dag| &dag.tasks);
            if field == "entrypoint"
                && !spec.on_exit.is_empty()
                && tasks().any(|task| &*task.name == "onExit")
            {
                self.invalid(path.clone(), "its task `onExit` would be taken for the exit handler")
                    .help("give that task another name");
            }
            if !is_template {
                self.supplied(callee, &spec.arguments, &path, CallKind::Always);
                self.entry_values(
                    callee.inputs.parameters.iter().map(|input| &*input.name),
                    &spec.arguments,
                    &path,
                );
            } else if field == "onExit" {
                self.supplied(callee, &spec.arguments, &path, CallKind::Always);
            }
        }
    }

    /// A Workflow may leave values to `-p`, but Argo does not let it leave those of its entrypoint.
    fn entry_values<'n>(
        &mut self,
        inputs: impl Iterator<Item = &'n str>,
        arguments: &Arguments,
        path: &Path,
    ) {
        if self.subject.stage != SubmitState::Unsubmitted {
            return;
        }
        let unset =
            arguments.parameters.iter().filter(|given| given.value.is_none() && given.value_from.is_none());
        let unset: HashSet<_> = unset.map(|given| &*given.name).collect();
        for input in inputs.filter(|input| unset.contains(input)) {
            self.invalid(path.clone(), format!("the argument for its input {} has no value", Quoted(input)));
        }
    }

    /// What the API server would refuse when the claims are made, before any step.
    fn claims(&mut self, spec: &WorkflowSpec, path: &Path) {
        for (index, claim) in spec.volume_claim_templates.iter().enumerate() {
            let path = path.item(index, "");
            let name = text(claim.get("metadata").map(|metadata| &metadata["name"]));
            self.volume_name(name, || path.field("metadata").field("name"));
            if name.is_empty() {
                self.invalid(path.clone(), "a claim needs `metadata.name`, by which containers mount it");
            }
            for (index, mode) in items(claim.get("spec").map(|spec| &spec["accessModes"])) {
                let path = path.field("spec").field("accessModes").item(index, "");
                self.one_of(text(Some(mode)), &ACCESS_MODES, path);
            }
        }
    }

    fn selector_rule(&mut self, rule: &Value, path: &Path) {
        let operator = text(rule.get("operator"));
        let has_values = items(rule.get("values")).next().is_some();
        self.one_of(operator, &SELECTOR_OPERATORS, path.field("operator"));
        if SELECTOR_OPERATORS.contains(&operator) && operator.ends_with("In") != has_values {
            let message = if has_values { "takes no values" } else { "needs values" };
            self.invalid(path.clone(), format!("the operator `{operator}` {message}"));
        }
    }

    pub(super) fn one_of(&mut self, written: &str, choices: &[&str], path: Path) {
        if !choices.contains(&written) && !has_tag(written) {
            let message = format!("expected one of {}, found {}", choices.join(", "), Quoted(written));
            self.invalid(path, message).suggest(written, choices);
        }
    }
}
