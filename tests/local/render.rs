//! `podreeve render`.

use serde_json::{Value, json};

use crate::harness::{Outcome, Running, Scratch, program, workflow};

fn render(spec: &str, arguments: &[&str]) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("w.yaml", workflow(spec));
    Running::start(scratch.command(&program()).args(["render", "w.yaml"]).args(arguments)).finish()
}

const PIPELINE: &str = r#"
    arguments: {parameters: [{name: who, value: nobody}]}
    templates:
    - name: main
      steps:
      - - {name: db, template: db}
        - {name: ask, template: ask}
      - - {name: gate, template: gate}
      - - {name: nap, template: nap}
      - - name: use
          template: use
          arguments: {parameters: [{name: text, value: "{{item}} {{steps.ask.outputs.result}} {{steps.db.ip}}"}]}
          withItems: [a, "{{workflow.parameters.who}}"]
        - {name: maybe, template: ask, when: "{{steps.ask.outputs.result}} == yes"}
    - {name: db, daemon: true, container: {image: postgres}}
    - name: ask
      script: {image: python, command: [python], source: "print('yes')\rkind: Secret"}
      outputs: {artifacts: [{name: out, path: /tmp/out}]}
    - {name: gate, suspend: {}}
    - {name: nap, suspend: {duration: 24h}}
    - name: use
      inputs: {parameters: [{name: text}]}
      container: {image: busybox, command: [echo], args: ["{{inputs.parameters.text}}"]}
"#;

#[test]
fn each_pod_is_printed_with_a_word_for_what_only_a_run_can_tell() {
    let outcome = render(PIPELINE, &["-p", "who=me", "-o", "json"]).exits(0).says("no pods for maybe: when");
    let pods = outcome.workflow["items"].as_array().unwrap();
    let main = |index: usize| &pods[index]["spec"]["containers"][0];
    assert_eq!(pods.len(), 4);
    assert_eq!(main(0)["command"][2], "unknown_image_entrypoint");
    assert_eq!(pods[1]["spec"]["containers"][1]["name"], "podreeve-store");
    assert_eq!(main(2)["args"], json!(["a unknown_ask_result 192.0.2.1"]));
    assert_eq!(main(3)["args"], json!(["me unknown_ask_result 192.0.2.1"]));
}

#[test]
fn a_script_is_shown_as_a_comment_that_it_cannot_end() {
    let output = render(PIPELINE, &[]).exits(0).output;
    assert!(output.contains("# Step: ask\n# Script:\n#   print('yes') kind: Secret\n"), "{output}");
    let pods: Vec<Value> = serde_saphyr::from_multiple(&output).unwrap();
    assert_eq!(pods.iter().map(|pod| &pod["kind"]).collect::<Vec<_>>(), ["Pod"; 4]);
}

#[test]
fn a_loop_over_an_output_is_named_as_the_end_of_what_is_known() {
    let spec = r#"
        templates:
        - name: main
          steps:
          - [{name: list, template: job}]
          - [{name: each, template: job, withParam: "{{steps.list.outputs.result}}"}]
        - {name: job, container: {image: busybox, command: ["true"]}}
    "#;
    let outcome = render(spec, &["-o", "json"]).exits(0).says("no pods for each").says("may have more pods");
    assert_eq!(outcome.workflow["items"].as_array().unwrap().len(), 1);
}
