//! No field is dropped: each one changes what happens, or else `lint` names it.
//!
//! The fields are listed by the types, so a new one fails here until a manifest in this folder shows its effect.
//! The effect of an artifact's, a resource's or an HTTP request's field is that it reaches the helper in the pod.
//! `tests/stores` and the helpers' own tests take it from there.

mod cron;
mod schema;

use std::collections::BTreeSet;

use podreeve_model::manifest::{
    CheckOptions, Diagnostic, Documents, ProblemKind, Template, parse_documents, parse_text,
};
use serde_json::{Value, json};

use self::schema::{Field, Schema};
use crate::driver::{OBJECTS, Run, object};

/// The fields that the controller reads itself, each with the cluster test that shows it.
const READ_BY_THE_CONTROLLER: [(Field, &str); 1] = [(
    ("WorkflowArtifactGc", "forceFinalizerRemoval"),
    include_str!("../../../../../tests/cluster/artifacts/collection.rs"),
)];
const NO_EFFECT: &str = "has no effect";

/// The spec of a Workflow or a CronWorkflow.
struct Spec(Value);

impl Spec {
    fn is_cron(&self) -> bool {
        ["schedule", "schedules", "workflowSpec"].iter().any(|field| self.0.get(field).is_some())
    }

    fn fields(&self, schema: &Schema) -> Vec<(Field, String)> {
        schema.find(if self.is_cron() { "CronWorkflowSpec" } else { "WorkflowSpec" }, &self.0)
    }

    fn without(&self, pointer: &str, field: &str) -> Self {
        let mut spec = self.0.clone();
        spec.pointer_mut(pointer).and_then(Value::as_object_mut).unwrap().remove(field);
        Self(spec)
    }

    fn effects(&self) -> Value {
        if self.is_cron() { cron::effects(&self.0) } else { Run::of(&self.0).effects() }
    }

    fn lint(&self) -> Vec<Diagnostic> {
        let kind = if self.is_cron() { "CronWorkflow" } else { "Workflow" };
        let file = format!("{OBJECTS}---\n{}\n", object(kind, &self.0));
        let (documents, mut found) = Documents::from_bytes("test.yaml", file.as_bytes());
        found.extend(documents.check_all(CheckOptions::default()));
        found
    }

    /// Removing any field from a spec that cannot start might change its message, and would prove nothing.
    fn errors(&self) -> Vec<String> {
        self.lint().iter().filter(|it| it.is_error()).map(|it| it.problem.to_string()).collect()
    }
}

/// The reports that refuse `field` or say that it does nothing.
fn naming<'a>(reports: &'a [Diagnostic], field: &str) -> impl Iterator<Item = &'a Diagnostic> {
    reports.iter().filter(move |Diagnostic { problem, .. }| {
        let refuses = problem.kind == ProblemKind::Unsupported
            || [NO_EFFECT, "cannot have"].iter().any(|words| problem.message.contains(words));
        let is_named = problem.path.to_string().ends_with(&format!(".{field}"))
            || problem.message.contains(&format!("`{field}`"));
        refuses && is_named
    })
}

fn specs(file: &str) -> impl Iterator<Item = Spec> {
    parse_documents(file).unwrap().into_iter().map(Spec)
}

#[test]
fn every_field_has_an_effect_or_is_named_by_lint() {
    let schema = Schema::new();
    // The next test takes a template's own fields.
    let mut dropped: BTreeSet<_> = schema.fields().filter(|(owner, _)| *owner != "Template").collect();
    assert!(dropped.contains(&("BasicAuth", "usernameSecret")), "the deepest types are reached");
    for (field, test) in READ_BY_THE_CONTROLLER {
        assert!(dropped.remove(&field) && test.contains(field.1), "{field:?}");
    }
    for spec in specs(include_str!("named.yaml")) {
        let reports = spec.lint();
        for (field, pointer) in spec.fields(&schema) {
            // Another field may have the same name.
            let others = spec.without(&pointer, field.1).lint();
            if naming(&others, field.1).count() < naming(&reports, field.1).count() {
                dropped.remove(&field);
            }
        }
    }
    let files = [include_str!("settings.yaml"), include_str!("calls.yaml"), include_str!("data.yaml")];
    let mut errors = Vec::new();
    for spec in files.into_iter().flat_map(specs) {
        errors.extend(spec.errors());
        let effects = spec.effects();
        assert_eq!(effects, spec.effects(), "a run is repeatable");
        for (field, pointer) in spec.fields(&schema) {
            if dropped.contains(&field) && spec.without(&pointer, field.1).effects() != effects {
                dropped.remove(&field);
            }
        }
    }
    assert!(
        dropped.is_empty() && errors.is_empty(),
        "fields with no effect that lint does not name: {dropped:?}\nerrors in the manifests: {errors:#?}"
    );
}

#[test]
fn every_field_of_a_template_has_an_effect_or_is_named_by_lint_on_every_kind_of_template() {
    let samples = parse_text(include_str!("template.yaml")).unwrap();
    let fields: Vec<_> =
        Schema::new().fields().filter(|field| field.0 == "Template").map(|it| it.1).collect();
    let kinds = serde_json::from_value::<Template>(samples.clone()).unwrap().kinds();
    let mut faults = Vec::new();
    for kind in kinds.map(|kind| kind.field()) {
        let mut bare = json!({"name": "main", kind: samples[kind]});
        // An http template stores no logs, so it needs an artifact to make use of `archiveLocation`.
        if kind == "http" {
            bare["outputs"] = json!({"artifacts": [{"name": "a", "path": "/a"}]});
        }
        let spec = |template: &Value| Spec(json!({"entrypoint": "main", "templates": [template]}));
        if naming(&spec(&bare).lint(), kind).next().is_some() {
            continue;
        }
        for field in &fields {
            let mut template = bare.clone();
            template[field] =
                samples.get(field).unwrap_or_else(|| panic!("template.yaml lacks {field}")).clone();
            let with = spec(&template);
            let has_effect = || with.effects() != with.without("/templates/0", field).effects();
            let fault = match naming(&with.lint(), field).next() {
                Some(report) if report.is_error() => None,
                Some(_) => has_effect().then(|| "has an effect, and lint says that it has none".to_owned()),
                None => with.errors().pop().or_else(|| (!has_effect()).then(|| "is dropped".to_owned())),
            };
            faults.extend(fault.map(|fault| format!("{field} on a {kind} template: {fault}")));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
