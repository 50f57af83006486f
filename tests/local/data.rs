//! The language of data: parameters, outputs, variables and expressions.

use crate::control::with_leaves;
use crate::harness::{parameter, run, workflow};

#[test]
fn an_argument_for_which_the_template_has_no_input_is_never_resolved() {
    let outcome = run(&workflow(
        "
        templates:
        - name: main
          dag:
            tasks:
            - name: check
              template: say
              arguments:
                parameters: [{name: note, value: '{{= tasks.gone.outputs.result }}'}]
                artifacts: [{name: report, raw: {data: '{{tasks.check.outputs.result}}'}}]
        - {name: say, container: {image: busybox, command: [echo, checked]}}
        ",
    ));
    assert_eq!(outcome.exits(0).log("check"), ["checked"]);
}

#[test]
fn a_large_value_passes_through_three_steps_unchanged() {
    // The first step puts the tag together, so that it is an output and was never in the manifest.
    let outcome = run(&workflow(
        r#"
        templates:
        - name: main
          steps:
          - [{name: make, template: make}]
          - [{name: copy, template: copy, arguments: {parameters: [{name: v, value: "{{steps.make.outputs.parameters.out}}"}]}}]
          - [{name: again, template: copy, arguments: {parameters: [{name: v, value: "{{steps.copy.outputs.parameters.out}}"}]}}]
        - name: make
          outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}
          script:
            image: busybox
            command: [sh, -e]
            source: |
              yes "\"it's\" \$\$ \$(HOME) \\n {""{workflow.name}""}" | head -n 5200 > /tmp/out
        - name: copy
          inputs: {parameters: [{name: v}]}
          outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}
          script:
            image: busybox
            command: [sh, -e]
            source: |
              cat > /tmp/out <<'END'
              {{inputs.parameters.v}}
              END
        "#,
    ))
    .exits(0);
    let expected = [r#""it's" $$ $(HOME) \n {{workflow.name}}"#; 5200].join("\n");
    assert!(expected.len() > 200_000);
    assert!(outcome.output("w[2].again", "out") == expected);
}

#[test]
fn a_loops_results_are_gathered_in_the_order_of_its_items() {
    let outcome = with_leaves(
        r#"
        templates:
        - name: main
          steps:
          - [{name: each, template: say, withItems: [z, "1.10", "[ true ]"], arguments: {parameters: [{name: v, value: "{{item}}"}]}}]
          - [{name: all, template: note, arguments: {parameters: [{name: v, value: "{{steps.each.outputs.result}}"}]}}]
        - name: say
          inputs: {parameters: [{name: v}]}
          script: {image: busybox, command: [sh], source: "echo '{{inputs.parameters.v}}'"}
        "#,
    );
    assert_eq!(outcome.exits(0).input("w[1].all", "v"), r#"["z",1.10,[true]]"#);
}

#[test]
fn outputs_come_from_files_defaults_and_expressions_and_can_be_global() {
    let outcome = with_leaves(
        r#"
        templates:
        - name: main
          steps:
          - [{name: a, template: write}]
          - [{name: b, template: note, arguments: {parameters: [{name: v, value: "{{workflow.outputs.parameters.shared}} {{steps.a.exitCode}}"}]}}]
          - [{name: c, template: write, when: "false"}]
          outputs:
            parameters:
            - {name: plain, valueFrom: {parameter: "{{steps.a.outputs.parameters.absent}}"}}
            - {name: computed, valueFrom: {expression: "upper(steps.a.outputs.parameters.there)"}}
            - {name: skipped, valueFrom: {parameter: "{{steps.c.outputs.parameters.there}}", default: unset}}
        - name: write
          container: {image: busybox, command: [sh, -c, echo here > /tmp/there]}
          outputs:
            parameters:
            - {name: there, globalName: shared, valueFrom: {path: /tmp/there}}
            - {name: absent, valueFrom: {path: /tmp/absent, default: fallback}}
        "#,
    )
    .exits(0);
    assert_eq!(
        ["plain", "computed", "skipped"].map(|name| outcome.output("w", name)),
        ["fallback", "HERE", "unset"]
    );
    assert_eq!(outcome.input("w[1].b", "v"), "here 0");
    assert_eq!(parameter(&outcome.workflow["status"]["outputs"], "shared"), "here");
}

#[test]
fn tags_and_expressions_are_replaced_and_foreign_tags_stay() {
    let cases = [
        ("{{workflow.name}} {{workflow.namespace}} {{ workflow.mainEntrypoint }}", "w default main"),
        ("{{workflow.parameters.count}} {{workflow.parameters.flag}}", "3 true"),
        ("{{= jsonpath(workflow.parameters.doc, '$.a[1]') }}", "y"),
        ("{{= sprig.trimSuffix('.txt', 'notes.txt') }}", "notes"),
        ("{{= toJson(map(1..3, # * asInt(workflow.parameters.count))) }}", "[3,6,9]"),
        ("{{.Digest}} {{$}}", "{{.Digest}} {{$}}"),
    ];
    let step = |(index, (text, _)): (usize, &(&str, &str))| {
        format!(
            "{{name: s{index}, template: note, arguments: {{parameters: [{{name: v, value: {text:?}}}]}}}}"
        )
    };
    let steps = cases.iter().enumerate().map(step).collect::<Vec<_>>().join(", ");
    let parameters =
        r#"{name: count, value: 3}, {name: flag, value: true}, {name: doc, value: '{"a": ["x", "y"]}'}"#;
    let spec = format!(
        "arguments: {{parameters: [{parameters}]}}\ntemplates:\n- {{name: main, steps: [[{steps}]]}}"
    );
    let outcome = with_leaves(&spec).exits(0);
    for (index, (text, expected)) in cases.iter().enumerate() {
        assert_eq!(outcome.input(&format!("w[0].s{index}"), "v"), *expected, "{text}");
    }
}

#[test]
fn a_parameter_can_come_from_a_config_map_in_the_files() {
    let manifest = workflow(
        "
        templates:
        - name: main
          suspend: {duration: 0}
          inputs:
            parameters:
            - {name: found, valueFrom: {configMapKeyRef: {name: c, key: k}}}
            - {name: missing, valueFrom: {configMapKeyRef: {name: c, key: absent}, default: fallback}}
        ",
    );
    let labels = "{workflows.argoproj.io/configmap-type: Parameter}";
    let config_map = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c, labels: {labels}}}, data: {{k: v}}}}"
    );
    let outcome = run(&format!("{manifest}---\n{config_map}")).exits(0);
    assert_eq!([outcome.input("w", "found"), outcome.input("w", "missing")], ["v", "fallback"]);
}

#[test]
fn a_value_outside_its_enum_is_refused() {
    let spec = "arguments: {parameters: [{name: size, value: huge, enum: [small, large]}]}
templates: [{name: main, suspend: {duration: 0}}]";
    run(&workflow(spec)).exits(2).says("huge");
}

#[test]
fn a_pod_spec_patch_is_templated_and_merged_by_name() {
    let outcome = run(&workflow(
        r#"
        arguments: {parameters: [{name: level, value: debug}]}
        templates:
        - name: main
          podSpecPatch: '{"containers": [{"name": "main", "env": [{"name": "B", "value": "{{workflow.parameters.level}}"}]}]}'
          container: {image: busybox, command: [sh, -c, echo $A $B], env: [{name: A, value: kept}, {name: B, value: info}]}
        "#,
    ));
    assert_eq!(outcome.exits(0).log("w"), ["kept debug"]);
}

#[test]
fn a_result_is_captured_whatever_its_step_is_called_and_however_that_is_named() {
    let outcome = with_leaves(
        r#"
        arguments: {parameters: [{name: which, value: chosen}]}
        templates:
        - name: main
          steps: [[{name: plain, template: plain}, {name: computed, template: computed}]]
        - name: plain
          steps:
          - [{name: parameters-gen, template: say}]
          - [{name: use, template: note, arguments: {parameters: [{name: v, value: "{{steps.parameters-gen.outputs.result}}"}]}}]
        - name: computed
          steps:
          - [{name: chosen, template: say}]
          - [{name: use, template: note, arguments: {parameters: [{name: v, value: "{{steps.{{workflow.parameters.which}}.outputs.result}}"}]}}]
        - {name: say, script: {image: busybox, command: [sh], source: echo said}}
        "#,
    )
    .exits(0);
    assert_eq!(
        ["w[0].plain[1].use", "w[0].computed[1].use"].map(|node| outcome.input(node, "v")),
        ["said"; 2]
    );
}

#[test]
fn endless_retries_of_a_step_that_never_gets_a_pod_pause_and_meet_their_deadline() {
    let outcome = run(&workflow(
        r#"
        activeDeadlineSeconds: 2
        templates:
        - name: main
          retryStrategy: {retryPolicy: Always}
          container: {image: busybox, command: [echo, "{{= asInt(workflow.name) }}"]}
        "#,
    ));
    let nodes = outcome.exits(1).says("deadline").nodes().count();
    assert!((100..110).contains(&nodes), "{nodes}");
}
