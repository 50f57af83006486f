//! Arguments, streams and exit statuses.

use std::process::Stdio;

use crate::harness::{Running, Scratch, run, script, workflow};

const GREETER: &str = r#"
    arguments: {parameters: [{name: who, value: world}]}
    templates:
    - {name: main, container: {image: busybox, command: [echo, "hello {{workflow.parameters.who}}"]}}
    - {name: other, container: {image: busybox, command: [echo, "bye {{workflow.parameters.who}}"]}}
    "#;

#[test]
fn each_stream_is_passed_on_with_a_prefix_and_the_tree_comes_last() {
    let outcome =
        Scratch::new().start(&script("echo out; echo err >&2; printf unfinished"), &[]).finish().exits(0);
    let lines: Vec<_> = outcome.output.lines().collect();
    assert_eq!(lines[..2], ["w: out", "w: unfinished"]);
    assert!(outcome.output.contains("STEP") && outcome.output.contains("✔ w"), "{}", outcome.output);
    assert_eq!(outcome.log("w"), ["err"]);
    assert_eq!(outcome.errors.lines().filter(|line| line.contains("images")).count(), 1);
}

#[test]
fn with_json_standard_output_holds_the_workflow_alone() {
    let outcome = run(&script("echo out")).exits(0).says("w: out").says("✔ w");
    assert_eq!(outcome.workflow["kind"], "Workflow");
    assert_eq!(outcome.workflow["status"]["phase"], "Succeeded");
    assert_eq!(outcome.workflow["metadata"]["labels"]["workflows.argoproj.io/completed"], "true");
}

#[test]
fn a_long_output_arrives_whole_and_in_order() {
    let outcome = run(&script("seq 200000")).exits(0);
    assert!(outcome.log("w").into_iter().eq((1..=200_000).map(|number| number.to_string())));
}

#[test]
fn a_reader_that_leaves_early_does_not_fail_the_workflow() {
    let scratch = Scratch::new();
    scratch.write("w.yaml", script("seq 200000"));
    let mut child =
        scratch.podreeve(&["w.yaml"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn parameters_and_the_entrypoint_can_be_set() {
    let flags = ["-p", "who=a=b c", "--entrypoint", "other", "-o", "json"];
    assert_eq!(Scratch::new().start(&workflow(GREETER), &flags).finish().exits(0).log("w"), ["bye a=b c"]);
}

#[test]
fn a_parameter_that_nothing_mentions_is_warned_of() {
    let outcome = Scratch::new().start(&workflow(GREETER), &["-p", "woh=x", "-p", "who=y"]).finish();
    assert_eq!(outcome.exits(0).says(r#"the parameter "woh""#).errors.matches("warning").count(), 1);
}

#[test]
fn a_manifest_can_come_from_standard_input() {
    let scratch = Scratch::new();
    let running = Running::start(scratch.podreeve(&["-", "-o", "json"]).stdin(Stdio::piped()));
    assert_eq!(running.feed(&workflow(GREETER)).finish().exits(0).log("w"), ["hello world"]);
}

#[test]
fn a_generated_name_has_a_random_ending() {
    let outcome = run(&workflow(GREETER).replace("{name: w}", "{generateName: w-}")).exits(0);
    let name = outcome.workflow["metadata"]["name"].as_str().unwrap();
    assert!(name.starts_with("w-") && name.len() == 7, "{name}");
}

#[test]
fn bad_usage_or_a_bad_manifest_exits_2_and_runs_nothing() {
    let good = workflow(GREETER);
    let cases: [(&str, &[&str], &str); 9] = [
        (&good.replace("{name: w}", "{name: wörk}"), &[], "wörk"),
        (&good, &["-p", "who"], "NAME=VALUE"),
        (&good, &["absent.yaml"], "absent.yaml"),
        (&good, &["--entrypoint", "absent"], "absent"),
        (&good.replace("parameters.who", "parameters.woh"), &[], "w.yaml:"),
        (&good.replace(", value: world", ""), &[], "who"),
        (&format!("{good}---\n{}", good.replace("{name: w}", "{name: v}")), &[], "--from"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}", &[], "no Workflow"),
        ("spec: [", &[], "w.yaml:"),
    ];
    for (manifest, flags, message) in cases {
        assert_eq!(Scratch::new().start(manifest, flags).finish().exits(2).says(message).output, "");
    }
}

#[test]
fn an_unknown_field_is_refused_at_its_place() {
    run(&workflow(GREETER).replace("  arguments:", "  paralelism: 2\n  arguments:"))
        .exits(2)
        .says("error")
        .says("w.yaml:7:")
        .says("parallelism");
}

#[test]
fn the_controllers_config_map_applies() {
    let scratch = Scratch::new();
    let config = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: podreeve}
data:
  workflowDefaults: "spec: {arguments: {parameters: [{name: site, value: north}]}}"
  images: "example.test/tool: {entrypoint: [sh, -c], cmd: ['echo $FROM']}"
  mainContainer: "env: [{name: FROM, value: config}]"
"#;
    scratch.write("config.yaml", config);
    let manifest = workflow(
        r#"
        templates:
        - {name: main, steps: [[{name: a, template: image}, {name: b, template: site}]]}
        - {name: image, container: {image: example.test/tool}}
        - {name: site, container: {image: busybox, command: [echo, "{{workflow.parameters.site}}"]}}
        "#,
    );
    let outcome = scratch.start(&manifest, &["--config", "config.yaml", "-o", "json"]).finish().exits(0);
    assert_eq!([outcome.log("a"), outcome.log("b")], [["config"], ["north"]]);
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let plain = workflow(GREETER);
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = run(&plain).workflow.as_object().map(|whole| {
        let item = serde_json::json!({"apiVersion": whole["apiVersion"], "kind": "Workflow", "metadata": {"name": "w"}, "spec": whole["spec"]});
        serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [item]}).to_string()
    });
    let windows = format!("\u{feff}---\n---\n{plain}---\n").replace('\n', "\r\n");
    for saved in [utf16, json.unwrap().into(), windows.into()] {
        let scratch = Scratch::new();
        scratch.write("saved", saved);
        let outcome = Running::start(&mut scratch.podreeve(&["saved", "-o", "json"])).finish();
        assert_eq!(outcome.exits(0).log("w"), ["hello world"]);
    }
}
