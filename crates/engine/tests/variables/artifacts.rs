//! Where an artifact is, if its manifest gives only a part of that or its step did not run.

use podreeve_model::status::Phase::{Failed, Succeeded};
use serde_json::{Value, json};

use crate::harness::{Run, workflow};

fn with_repository(mut run: Run, s3: Value) -> Run {
    run.config.artifact_repository = Some(serde_json::from_value(json!({"s3": s3})).unwrap());
    run
}

#[test]
fn an_argument_keeps_the_fields_that_its_template_gives_for_the_same_kind_of_store() {
    let template = "
arguments: {artifacts: [{name: in, s3: {endpoint: e, bucket: b, key: old, insecure: true}}]}
templates: [{name: main, inputs: {artifacts: [{name: in, path: /in}]}, container: {image: i, command: [a]}}]
";
    for (given, expected) in [
        ("s3: {key: new}", json!({"s3": {"endpoint": "e", "bucket": "b", "key": "new", "insecure": true}})),
        (
            "s3: {insecure: false}",
            json!({"s3": {"endpoint": "e", "bucket": "b", "key": "old", "insecure": false}}),
        ),
        ("raw: {data: text}", json!({"raw": {"data": "text"}})),
    ] {
        let spec = format!(
            "{{workflowTemplateRef: {{name: t}}, arguments: {{artifacts: [{{name: in, {given}}}]}}}}"
        );
        let run = workflow(&spec).with_template("t", template).reaches(Succeeded);
        assert_eq!(json!(run.attempts[0].artifacts.inputs[0].location()), expected);
    }
}

#[test]
fn an_s3_artifact_with_no_endpoint_is_in_the_repository_if_that_has_one() {
    let spec = "
templates:
  - name: main
    inputs: {artifacts: [{name: in, path: /in, s3: {bucket: own, key: k}}]}
    outputs: {artifacts: [{name: out, path: /out, s3: {bucket: own, key: k}}]}
    container: {image: i, command: [a]}
";
    let own = json!({"bucket": "own", "key": "k"});
    for (run, expected) in [
        (
            with_repository(workflow(spec), json!({"endpoint": "e", "bucket": "shared"})),
            json!({"endpoint": "e", "bucket": "shared", "key": "k"}),
        ),
        (with_repository(workflow(spec), json!({"bucket": "shared"})), own.clone()),
        (workflow(spec), own),
    ] {
        let run = run.reaches(Succeeded);
        let artifacts = &run.attempts[0].artifacts;
        assert_eq!(json!([artifacts.inputs[0].s3, artifacts.outputs[0].s3]), json!([expected, expected]));
    }
}

#[test]
fn the_artifact_of_a_skipped_step_has_no_location() {
    let with_input = |is_optional: bool| {
        let spec = r#"
templates:
  - name: main
    steps:
      - [{name: a, template: inner}]
      - [{name: b, template: use, arguments: {artifacts: [{name: in, from: "{{steps.a.outputs.artifacts.tag}}"}]}}]
  - name: inner
    steps: [[{name: not-run, template: make, when: 1 == 2}]]
    outputs:
      artifacts:
        - {name: tag, from: "{{steps.not-run.outputs.artifacts.out}}"}
        - {name: expr, fromExpression: "steps['not-run'].outputs.artifacts.out"}
  - {name: make, container: {image: i, command: [a]}, outputs: {artifacts: [{name: out, path: /out}]}}
  - {name: use, container: {image: i, command: [a]}, inputs: {artifacts: [{name: in, path: /in, optional: OPTIONAL}]}}
"#;
        let run = workflow(&spec.replace("OPTIONAL", &is_optional.to_string()));
        with_repository(run, json!({"endpoint": "e", "bucket": "b"}))
    };
    let run = with_input(true).reaches(Succeeded);
    assert_eq!(json!(run.node("w[0].a").outputs), json!({"artifacts": [{"name": "tag"}, {"name": "expr"}]}));
    assert_eq!(run.attempts[0].artifacts.inputs, []);
    assert!(with_input(false).reaches(Failed).workflow.status.message.contains("no artifact was supplied"));
}
