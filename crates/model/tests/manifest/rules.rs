//! The validator's rules, as manifests that say in comments what must be reported on each line.
//!
//! A line ends with `#~ error: TEXT` or `#~ warning: TEXT` for each report that it must get, where
//! TEXT is a part of the report. Any other report fails the test.

use std::collections::BTreeMap;
use std::sync::Arc;

use podreeve_model::manifest::{
    CheckOptions, Document, Documents, Kind, ProblemKind, decode_spec, validate_submitted,
};
use serde_json::json;

use crate::lint;

fn check(file: &str) {
    let lines = file.lines().zip(1..);
    let mut expected: Vec<_> = lines
        .flat_map(|(line, number)| line.split("#~").skip(1).map(move |text| (number, text.trim())))
        .collect();
    assert!(!expected.is_empty());
    let mut wrong = Vec::new();
    for diagnostic in lint(file) {
        let (line, report) = (diagnostic.place.as_ref().unwrap().line(), diagnostic.problem.to_string());
        let severity = if diagnostic.is_error() { "error: " } else { "warning: " };
        let fits = |text: &str| text.strip_prefix(severity).is_some_and(|part| report.contains(part));
        match expected.iter().position(|&(number, text)| number == line && fits(text)) {
            Some(found) => _ = expected.remove(found),
            None => wrong.push(format!("line {line} got {severity}{report}")),
        }
    }
    wrong.extend(expected.iter().map(|(line, text)| format!("line {line} lacks {text}")));
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

macro_rules! rules {
    ($($name:ident: $file:literal,)*) => {$(
        #[test]
        fn $name() {
            check(include_str!($file));
        }
    )*};
}

rules! {
    every_wrong_type_and_unknown_field_is_found: "rules/fields.yaml",
    a_workflows_own_settings_are_checked: "rules/workflow.yaml",
    templates_and_their_pods_are_checked: "rules/templates.yaml",
    the_executors_annotations_are_checked: "rules/annotations.yaml",
    warm_pods_are_checked_and_each_ordinary_pod_is_explained: "rules/warm.yaml",
    steps_and_tasks_are_checked: "rules/calls.yaml",
    tags_are_checked_against_what_is_in_scope: "rules/tags.yaml",
    references_are_followed_into_other_objects: "rules/references.yaml",
    cron_workflows_are_checked: "rules/cron.yaml",
    what_would_fail_later_is_found: "rules/later.yaml",
    an_unused_argument_is_refused_only_where_argo_refuses_it: "rules/unused.yaml",
    what_is_not_supported_is_refused_by_name: "rules/unsupported.yaml",
}

#[test]
fn a_submitted_workflow_is_refused_only_for_what_would_stop_it() {
    let library = json!({"templates": [
        {"name": "used", "container": {"image": "i", "args": ["{{workflow.parameters.absent}}"]}},
        {"name": "unused", "plugin": {}},
    ]});
    let library = Arc::new(decode_spec(&library).0.unwrap());
    let templates = BTreeMap::from([((Kind::WorkflowTemplate, "lib".to_owned()), library)]);
    let (spec, warnings) = decode_spec(&json!({
        "entrypoint": "main",
        "colour": "red",
        "arguments": {"parameters": [{"name": "unset"}]},
        "templates": [{"name": "main", "steps": [[{
            "name": "a",
            "templateRef": {"name": "lib", "template": "used"},
            "when": "{{workflow.labels.any}} = doubtful",
        }]]}],
    }));
    assert_eq!(
        warnings.iter().map(|it| it.to_string()).collect::<Vec<_>>(),
        ["spec.colour: unknown field `colour`"]
    );
    let problems = validate_submitted(&spec.unwrap(), &templates);
    let expected = [
        "spec.arguments.parameters[unset]: the parameter `unset` has no value; give it `value` or `valueFrom`",
        "WorkflowTemplate lib: spec.templates[used].container.args[0]: `workflow.parameters.absent` is not \
         defined here; after `workflow.parameters.` can come `json`, `unset`",
    ];
    assert_eq!(problems.iter().map(|problem| problem.to_string()).collect::<Vec<_>>(), expected);
}

#[test]
fn what_would_fail_later_refuses_no_run() {
    let (documents, _) = Documents::from_bytes("later.yaml", include_bytes!("rules/later.yaml"));
    let reports = documents.check_all(CheckOptions { submitting: true, ..CheckOptions::default() });
    assert!(reports.iter().any(|report| report.problem.kind == ProblemKind::FailsLater));
    assert!(reports.iter().all(|report| !report.is_error()), "{reports:?}");
}

#[test]
fn warm_pods_that_the_controller_gives_every_workflow_are_checked_too() {
    let workflow = |annotations| {
        let main = json!({"name": "main", "steps": [[{"name": "a", "inline": {"daemon": true, "container": {"image": "i"}}}]]});
        Document::new(json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Workflow",
            "metadata": {"annotations": annotations},
            "spec": {"entrypoint": "main", "templates": [main]},
        }))
    };
    let (documents, _) = Documents::from_bytes("none.yaml", b"");
    let reports = |annotations, default_warm_pods| -> Vec<_> {
        let options = CheckOptions { default_warm_pods, ..CheckOptions::default() };
        documents.check(&workflow(annotations), options).into_iter().map(|it| it.problem.message).collect()
    };
    assert_eq!(reports(json!({}), Some("2")), ["`a` gets an ordinary pod, because it is a daemon"]);
    assert_eq!(reports(json!({}), None), [""; 0]);
    assert_eq!(reports(json!({"podreeve.dev/warm-pods": "0"}), Some("2")), [""; 0]);
}

#[test]
fn a_spec_with_a_wrong_type_does_not_decode() {
    let (spec, problems) = decode_spec(&json!({"entrypoint": ["main"]}));
    assert_eq!((spec, problems[0].kind), (None, ProblemKind::Invalid));
}

#[test]
fn a_changed_or_made_up_workflow_is_reported_where_its_parts_were_written() {
    let file = "\
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: lib}
spec:
  colour: red
  entrypoint: main
  arguments:
    parameters:
      - name: size
  templates: [{name: main, suspend: {}}]
";
    let (documents, _) = Documents::from_bytes("lib.yaml", file.as_bytes());
    let reports = |document: &Document| -> Vec<_> {
        let diagnostics =
            documents.check(document, CheckOptions { submitting: true, ..CheckOptions::default() });
        diagnostics.iter().map(|it| (it.place.as_ref().unwrap().line(), it.is_error())).collect()
    };
    let mut workflow = Document::new(json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "spec": {"workflowTemplateRef": {"name": "lib"}},
    }));
    assert_eq!(reports(&workflow), [(5, true), (9, true)]);
    workflow.value["spec"]["arguments"] = json!({"parameters": [{"name": "size", "value": 1}]});
    assert_eq!(reports(&workflow), [(5, true)]);
}
