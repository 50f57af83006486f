//! The language of control: what runs, how often and in what order.

use crate::harness::{Outcome, run, workflow};

/// Runs `main` beside three templates: `pass` and `note`, which need no process, and `fail`.
pub fn with_leaves(spec: &str) -> Outcome {
    let leaves = r#"
  - {name: pass, suspend: {duration: 0}}
  - {name: note, inputs: {parameters: [{name: v}]}, suspend: {duration: 0}}
  - {name: fail, container: {image: busybox, command: ['false']}}
"#;
    run(&(workflow(spec) + leaves))
}

#[test]
fn depends_chooses_tasks_by_how_others_ended() {
    let outcome = with_leaves(
        "
        templates:
        - name: main
          dag:
            tasks:
            - {name: a, template: fail}
            - {name: b, template: pass}
            - {name: mend, template: pass, depends: a.Failed && b}
            - {name: next, template: pass, depends: a}
            - {name: either, template: pass, depends: (next.Omitted || next) && !b.Failed}
        ",
    );
    assert_eq!(
        outcome.phases(["w.a", "w.mend", "w.next", "w.either"]),
        ["Failed", "Succeeded", "Omitted", "Succeeded"]
    );
}

#[test]
fn a_target_runs_only_what_it_needs() {
    let outcome = with_leaves(
        "
        templates:
        - name: main
          dag:
            target: b
            tasks: [{name: a, template: pass}, {name: b, template: pass, dependencies: [a]}, {name: c, template: fail}]
        ",
    )
    .exits(0);
    assert_eq!(outcome.phases(["w.a", "w.b"]), ["Succeeded"; 2]);
    assert_eq!(outcome.nodes().count(), 3);
}

#[test]
fn when_takes_bare_words_numbers_and_expressions() {
    let outcome = with_leaves(
        r#"
        arguments: {parameters: [{name: side, value: heads}, {name: count, value: 10}]}
        templates:
        - name: main
          steps:
          - - {name: a, template: pass, when: "{{workflow.parameters.side}} == heads && {{workflow.parameters.count}} > 9"}
            - {name: b, template: fail, when: "{{workflow.parameters.side}} =~ '^t'"}
            - {name: c, template: pass, when: "{{= asInt(workflow.parameters.count) % 2 == 0 }}"}
        "#,
    );
    assert_eq!(
        outcome.exits(0).phases(["w[0].a", "w[0].b", "w[0].c"]),
        ["Succeeded", "Skipped", "Succeeded"]
    );
}

#[test]
fn loops_name_a_node_for_each_item() {
    let outcome = with_leaves(
        r#"
        arguments: {parameters: [{name: list, value: '[1.5, "x"]'}]}
        templates:
        - name: main
          steps:
          - - {name: a, template: note, withItems: [{os: bsd, bits: 64}], arguments: {parameters: [{name: v, value: "{{item.os}}/{{item.bits}}"}]}}
            - {name: b, template: note, withParam: "{{workflow.parameters.list}}", arguments: {parameters: [{name: v, value: "{{item}}"}]}}
            - {name: c, template: note, withSequence: {start: 3, end: 2, format: "n%02d"}, arguments: {parameters: [{name: v, value: "{{item}}"}]}}
        "#,
    )
    .exits(0);
    let nodes = ["a(0:bits:64,os:bsd)", "b(0:1.5)", "b(1:x)", "c(0:n03)", "c(1:n02)"];
    assert_eq!(
        nodes.map(|name| outcome.input(&format!("w[0].{name}"), "v")),
        ["bsd/64", "1.5", "x", "n03", "n02"]
    );
}

#[test]
fn an_item_of_a_json_list_stays_as_it_was_written() {
    let outcome = with_leaves(
        r#"
        templates:
        - name: main
          steps:
          - - name: a
              template: note
              withParam: '[{"version": 3.10, "id": 123456789012345678901, "tags": {"z": 1, "a": 2}}]'
              arguments: {parameters: [{name: v, value: "{{item.version}} {{item}}"}]}
        "#,
    );
    let node = r#"w[0].a(0:id:123456789012345678901,tags:{"z":1,"a":2},version:3.10)"#;
    let expected = r#"3.10 {"id":123456789012345678901,"tags":{"z":1,"a":2},"version":3.10}"#;
    assert_eq!(outcome.exits(0).input(node, "v"), expected);
}

#[test]
fn a_failure_ends_its_steps_unless_it_is_to_continue() {
    let spec = "templates:\n- {name: main, steps: [[{name: a, template: fail, continueOn: {failed: GO}}], [{name: b, template: pass}]]}";
    assert_eq!(
        with_leaves(&spec.replace("GO", "true")).exits(0).phases(["w[0].a", "w[1].b"]),
        ["Failed", "Succeeded"]
    );
    assert!(with_leaves(&spec.replace("GO", "false")).exits(1).nodes().all(|node| node["name"] != "w[1].b"));
}

#[test]
fn exit_handlers_and_hooks_see_how_things_ended() {
    let outcome = with_leaves(
        r#"
        hooks: {exit: {template: note, arguments: {parameters: [{name: v, value: "{{workflow.status}}"}]}}}
        templates:
        - name: main
          steps:
          - - name: a
              template: fail
              hooks:
                exit: {template: note, arguments: {parameters: [{name: v, value: "{{steps.a.status}}"}]}}
                broke: {template: pass, expression: steps.a.status == "Failed"}
                worked: {template: pass, expression: steps.a.status == "Succeeded"}
        "#,
    )
    .exits(1);
    assert_eq!([outcome.input("w.onExit", "v"), outcome.input("w[0].a.onExit", "v")], ["Failed"; 2]);
    assert_eq!(outcome.phases(["w[0].a.hooks.broke"]), ["Succeeded"]);
    assert!(outcome.nodes().all(|node| node["name"] != "w[0].a.hooks.worked"));
}

#[test]
fn template_defaults_give_every_step_its_retries() {
    let outcome = run(&workflow(
        "
        templateDefaults: {retryStrategy: {limit: 1}}
        templates: [{name: main, container: {image: busybox, command: ['false']}}]
        ",
    ));
    let outcome = outcome.exits(1).says("No more retries left");
    assert_eq!((outcome.phases(["w(0)", "w(1)"]), outcome.nodes().count()), (["Failed"; 2], 3));
}

#[test]
fn parallelism_keeps_steps_from_overlapping() {
    let outcome = run(&workflow(
        "
        parallelism: 1
        volumes: [{name: v, persistentVolumeClaim: {claimName: v}}]
        templates:
        - {name: main, steps: [[{name: s, template: alone, withSequence: {count: 4}}]]}
        - name: alone
          container:
            image: busybox
            command: [sh, -ec, 'mkdir /v/lock; sleep 0.1; rmdir /v/lock']
            volumeMounts: [{name: v, mountPath: /v}]
        ",
    ));
    assert_eq!(outcome.exits(0).nodes().filter(|node| node["type"] == "Pod").count(), 4);
}

#[test]
fn recursion_ends_by_its_condition_or_at_the_depth_limit() {
    let spec = r#"
        arguments: {parameters: [{name: left, value: 2}]}
        templates:
        - name: main
          inputs: {parameters: [{name: left}]}
          steps:
          - - name: again
              template: main
              when: "{{inputs.parameters.left}} != END"
              arguments: {parameters: [{name: left, value: "{{= asInt(inputs.parameters.left) - 1 }}"}]}
        "#;
    let ended = run(&workflow(&spec.replace("END", "0"))).exits(0);
    assert_eq!(ended.input("w[0].again[0].again", "left"), "0");
    assert_eq!(ended.phases(["w[0].again[0].again[0].again"]), ["Skipped"]);
    run(&workflow(&spec.replace("END", "3"))).exits(1).says("depth");
}
