//! The inputs and outputs of a step that waits for an approval.

use podreeve_engine::edit;
use podreeve_model::status::Phase::{Failed, Running, Succeeded};
use serde_json::json;

use crate::harness::{Run, say, workflow};

fn asking(suspend: &str, input: &str, source: &str) -> Run {
    workflow(&format!(
        "
templates:
  - {{name: main, steps: [[{{name: ask, template: ask}}], [{}]]}}
  - name: ask
    suspend: {{{suspend}}}
    inputs: {{parameters: [{{name: go, {input}}}]}}
    outputs: {{parameters: [{{name: go, valueFrom: {{supplied: {{}}, {source}}}}}]}}
",
        say("then", "{{steps.ask.outputs.parameters.go}}")
    ))
}

#[test]
fn an_output_with_no_default_takes_that_of_the_input_of_its_name() {
    let input = "default: 'not {{workflow.name}}'";
    assert_eq!(asking("duration: 2s", input, "").reaches(Succeeded).said(), ["not w"]);
    assert_eq!(asking("duration: 2s", input, "default: own").reaches(Succeeded).said(), ["own"]);

    let mut run = asking("", input, "").reaches(Running);
    edit::resume(&mut run.workflow, None, &[], run.now).unwrap();
    assert_eq!(run.reaches(Succeeded).said(), ["not w"]);
}

#[test]
fn an_input_that_is_json_with_an_enum_offers_those_choices() {
    let offered = |input: &str| {
        let input =
            json!(asking("", input, "").reaches(Running).node("w[0].ask").inputs)["parameters"][0].clone();
        json!([input["enum"], input["default"]])
    };
    assert_eq!(offered(r#"value: '{"enum": ["a", 2]}'"#), json!([["a", "2"], "a"]));
    assert_eq!(offered(r#"value: '{"enum": ["a", "b"]}', default: b"#), json!([["a", "b"], "b"]));
    for other in [r#"value: '{"enum": []}'"#, r#"value: '[["a"]]'"#, "value: enum"] {
        assert_eq!(offered(other), json!([null, null]), "{other}");
    }
}

#[test]
fn a_generated_choice_is_never_taken_as_the_answer() {
    let run = asking("duration: 2s", r#"value: '{"enum": ["yes"]}'"#, "").reaches(Failed);
    assert!(run.node("w[0].ask").message.contains("was not supplied"));
}
