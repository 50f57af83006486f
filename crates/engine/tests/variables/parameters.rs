//! The workflow's own parameters: the tags inside them, who gets them, and their new values in a retry.

use podreeve_engine::edit;
use podreeve_model::status::Phase::{Failed, Succeeded};
use serde_json::json;

use crate::harness::{Run, say, workflow};

/// A workflow with these parameters, and one step for each text.
fn saying(parameters: &str, texts: &[&str]) -> Run {
    let steps =
        texts.iter().enumerate().map(|(index, text)| format!("[{}]", say(&format!("s{index}"), text)));
    let steps = steps.collect::<Vec<_>>().join(", ");
    workflow(&format!(
        "{{arguments: {{parameters: [{parameters}]}}, templates: [{{name: main, steps: [{steps}]}}]}}"
    ))
}

#[test]
fn a_tag_in_a_parameter_has_the_value_of_the_place_that_uses_it() {
    let run = workflow(&format!(
        r#"
arguments:
  parameters:
    - {{name: text, value: "{{{{workflow.name}}}} {{{{= lower(workflow.status) }}}} {{{{pod.name}}}} {{{{ ds }}}}"}}
onExit: say
templates:
  - name: main
    inputs: {{parameters: [{{name: text}}]}}
    steps: [[{}], [{}], [{}]]
"#,
        say("global", "{{workflow.parameters.text}}"),
        say("input", "{{inputs.parameters.text}}"),
        say("json", "{{= fromJSON(workflow.parameters.json)[0].value }}"),
    ))
    .reaches(Succeeded);
    let statuses = ["running", "running", "running", "succeeded"];
    let expected =
        |(at, status): (usize, _)| format!("w {status} {} {{{{ ds }}}}", run.attempts[at].pod_name);
    assert_eq!(run.said(), statuses.into_iter().enumerate().map(expected).collect::<Vec<_>>());
}

#[test]
fn parameters_read_one_another_and_config_maps_in_any_order() {
    let parameters = r#"
        {name: url, value: "https://{{workflow.parameters.address}}"},
        {name: address, value: "{{= workflow.parameters.host + ':1' }}"},
        {name: host, valueFrom: {configMapKeyRef: {name: "{{workflow.parameters.map}}", key: host}}},
        {name: map, value: "site-{{workflow.parameters.zone}}"},
        {name: zone, valueFrom: {configMapKeyRef: {name: zones, key: own}}},
        {name: chosen, value: "{{workflow.parameters.in-{{workflow.parameters.zone}}}}"},
        {name: in-b, value: second}"#;
    let run = saying(parameters, &["{{workflow.parameters.url}} {{workflow.parameters.chosen}}"])
        .with_config_map("zones", json!({"own": "b"}))
        .with_config_map("site-b", json!({"host": "b.test"}));
    assert_eq!(run.reaches(Succeeded).said(), ["https://b.test:1 second"]);
}

#[test]
fn what_a_parameter_reads_is_never_scanned_for_tags() {
    let parameters = r#"
        {name: mapped, valueFrom: {configMapKeyRef: {name: map, key: key}}},
        {name: built, value: "{{= '{' }}{workflow.uid}}"},
        {name: all, value: "{{workflow.parameters.mapped}} {{steps.s0.outputs.parameters.said}}"}"#;
    let texts = ["{{workflow.parameters.built}}", "{{workflow.parameters.all}}"];
    let run = saying(parameters, &texts).with_config_map("map", json!({"key": "{{workflow.name}}"}));
    assert_eq!(run.reaches(Succeeded).said(), ["{{workflow.uid}}", "{{workflow.name}} {{workflow.uid}}"]);
}

#[test]
fn a_generated_value_is_the_same_for_every_step() {
    let parameters = r#"
        {name: length, value: "12"},
        {name: id, value: "{{= sprig.uuidv4() }} {{= sprig.randAlpha(asInt(workflow.parameters.length)) }}"},
        {name: stamp, value: "{{= string(now().Unix()) + workflow.parameters.id }}"}"#;
    let said = saying(parameters, &["{{workflow.parameters.stamp}}"; 2]).reaches(Succeeded).said();
    assert_eq!((said[0].len(), &said[0]), (10 + 36 + 1 + 12, &said[1]));
}

#[test]
fn a_cycle_of_parameters_stays_text_and_a_long_chain_is_refused() {
    let cycle =
        r#"{name: a, value: "a{{workflow.parameters.b}}"}, {name: b, value: "b{{workflow.parameters.a}}"}"#;
    let run = saying(cycle, &["{{workflow.parameters.a}}"]).reaches(Succeeded);
    assert_eq!(run.said(), ["ab{{workflow.parameters.a}}"]);

    let link = |at| format!("{{name: p{at}, value: '{{{{workflow.parameters.p{}}}}}'}}, ", at + 1);
    let chain = (0..17).map(link).collect::<String>() + "{name: p17, value: end}";
    let run = saying(&chain, &["{{workflow.parameters.p1}}", "{{workflow.parameters.p0}}"]).reaches(Failed);
    assert_eq!(run.said(), ["end"]);
    assert!(run.workflow.status.message.contains("more than 16 workflow parameters"));
}

#[test]
fn a_loop_over_a_parameter_that_changes_keeps_its_first_items() {
    let run = workflow(
        r#"
arguments: {parameters: [{name: list, value: '["{{workflow.duration}}"]'}]}
templates:
  - {name: main, steps: [[{name: a, template: say, withParam: "{{workflow.parameters.list}}"}]]}
"#,
    );
    assert_eq!(run.reaches(Succeeded).said(), ["nothing"]);
}

#[test]
fn an_exit_handler_with_no_arguments_gets_those_of_the_workflow() {
    let run = workflow(
        "
arguments: {parameters: [{name: text, value: shared}]}
hooks: {exit: {template: say}}
templates:
  - name: main
    dag:
      tasks:
        - {name: a, template: say, onExit: say}
        - {name: b, template: say, hooks: {exit: {template: say}, other: {template: say, expression: 'true'}}}
        - {name: c, template: say, hooks: {exit: {template: say, arguments: {parameters: [{name: x, value: y}]}}}}
",
    )
    .reaches(Succeeded);
    let text = |node| json!(run.node(node).inputs)["parameters"][0]["value"].clone();
    assert_eq!(["w.onExit", "w.a.onExit", "w.b.onExit"].map(text), ["shared"; 3]);
    assert_eq!(["w.b.hooks.other", "w.c.onExit"].map(text), ["nothing"; 2]);
}

#[test]
fn a_retry_with_a_new_parameter_reaches_every_template_that_goes_on() {
    let template = format!(
        r#"
arguments:
  parameters:
    - {{name: inherited, value: kept}}
    - {{name: derived, value: "<{{{{workflow.parameters.word}}}}>"}}
templates:
  - name: main
    inputs: {{parameters: [{{name: word}}]}}
    dag:
      tasks:
        - name: inner
          template: inner
          arguments: {{parameters: [{{name: passed, value: "{{{{inputs.parameters.word}}}}"}}]}}
  - name: inner
    retryStrategy: {{limit: 0}}
    inputs: {{parameters: [{{name: own, value: "{{{{workflow.parameters.derived}}}}"}}, {{name: passed}}]}}
    steps: [[{}], [{}]]
"#,
        say("done", "first"),
        say(
            "last",
            "{{inputs.parameters.passed}} {{inputs.parameters.own}} {{workflow.parameters.inherited}}"
        ),
    );
    // Another client may edit only the spec, or overwrite the stored parameters with the spec's too.
    for overwritten in [&[][..], &["/spec"], &["/spec", "/status/storedWorkflowTemplateSpec"]] {
        let spec = "{workflowTemplateRef: {name: t}, arguments: {parameters: [{name: word, value: fail}]}}";
        let mut run = workflow(spec).with_template("t", &template).reaches(Failed);
        assert_eq!(run.said(), ["first", "fail <fail> kept"]);
        let values = [("word".to_owned(), "new".to_owned())];
        edit::retry(&mut run.workflow, None, if overwritten.is_empty() { &values } else { &[] }).unwrap();
        for spec in overwritten {
            let parameters = json!([{"name": "word", "value": "new"}]);
            run.edit(|object| object.pointer_mut(spec).unwrap()["arguments"]["parameters"] = parameters);
        }
        assert_eq!(run.reaches(Succeeded).said(), ["new <new> kept"], "{overwritten:?}");
    }
}

#[test]
fn the_creation_time_has_milliseconds() {
    let run = saying("", &["{{workflow.creationTimestamp.S}}{{workflow.creationTimestamp.L}}"]);
    assert_eq!(run.reaches(Succeeded).said(), ["05.000"]);
}
