//! What steps and tasks read of one another, and what follows from one that loops, is retried or is skipped.

use podreeve_engine::edit;
use podreeve_engine::workflow::Measure;
use podreeve_model::status::Phase::{Error, Omitted, Succeeded};
use serde_json::json;

use crate::harness::{say, workflow};

#[test]
fn a_looped_step_has_the_id_status_and_times_of_its_group() {
    let read = say("b", "{{steps.a.id}} {{= steps.a.status }} {{steps.a.startedAt}} {{steps.a.finishedAt}}");
    let spec = format!(
        "templates: [{{name: main, steps: [[{{name: a, template: say, withItems: [1]}}], [{read}]]}}]"
    );
    let run = workflow(&spec).reaches(Succeeded);
    let group = run.node("w[0]");
    let expected =
        format!("{} Succeeded {} {}", group.id, group.started_at.unwrap(), group.finished_at.unwrap());
    assert_eq!(run.said()[1], expected);
}

#[test]
fn a_retried_step_has_the_id_and_times_of_its_last_attempt() {
    let run = workflow(&format!(
        r#"
templates:
  - {{name: main, steps: [[{{name: a, template: flaky, onExit: say}}], [{}]]}}
  - name: flaky
    retryStrategy: {{limit: 1}}
    container: {{image: i, command: ["{{{{= retries == '0' ? 'fail' : 'pass' }}}}"]}}
"#,
        say("b", "{{steps.a.id}} {{steps.a.startedAt}}")
    ))
    .reaches(Succeeded);
    let last = run.node("w[0].a(1)");
    assert_eq!(run.said()[3], format!("{} {}", last.id, last.started_at.unwrap()));
}

#[test]
fn the_next_group_is_a_child_of_the_last_attempt_of_retried_steps() {
    let mut run = workflow(
        "
templates:
  - name: main
    steps: [[{name: a, template: retried}], [{name: b, template: outer}], [{name: c, template: say}]]
  - {name: outer, steps: [[{name: in, template: retried}]]}
  - {name: retried, retryStrategy: {limit: 1}, steps: [[{name: pod, template: say}]]}
",
    )
    .reaches(Succeeded);
    let parents = |child| {
        let nodes = run.workflow.status.nodes.values();
        nodes.filter(|it| it.children.contains(&run.node(child).id)).map(|it| &*it.name).collect::<Vec<_>>()
    };
    assert_eq!(parents("w[1]"), ["w[0].a(0)"]);
    assert_eq!(run.node("w[1].b").outbound_nodes, [&*run.node("w[1].b[0].in(0)").id]);
    assert_eq!(parents("w[2]"), ["w[1].b[0].in(0)[0].pod"]);

    edit::retry(&mut run.workflow, Some(&"name=w[0].a(0)[0].pod".parse().unwrap()), &[]).unwrap();
    assert_eq!(run.reaches(Succeeded).said().len(), 3);
}

#[test]
fn a_skipped_step_runs_no_hook_and_a_skipped_task_only_its_lifecycle_hooks() {
    let step = "{name: a, template: say, when: 1 == 2, onExit: say, hooks: {h: {template: say, expression: 'true'}}}";
    for (body, pods) in [(format!("steps: [[{step}]]"), 0), (format!("dag: {{tasks: [{step}]}}"), 1)] {
        let run = workflow(&format!("templates: [{{name: main, {body}}}]")).reaches(Succeeded);
        assert_eq!(run.said().len(), pods, "{body}");
    }
}

#[test]
fn an_input_reads_its_config_map_if_its_argument_is_the_output_of_a_skipped_step() {
    let run = workflow(
        r#"
templates:
  - name: main
    steps:
      - [{name: a, template: say, when: 1 == 2}]
      - [{name: b, template: use, arguments: {parameters: [{name: p, value: "{{steps.a.outputs.result}}"}]}}]
  - name: use
    inputs: {parameters: [{name: p, valueFrom: {configMapKeyRef: {name: map, key: key}}}]}
    container: {image: i, command: ["{{inputs.parameters.p}}"]}
"#,
    );
    assert_eq!(run.with_config_map("map", json!({"key": "mapped"})).reaches(Succeeded).said(), ["mapped"]);
}

#[test]
fn the_name_of_the_step_is_empty_where_no_step_calls_the_template() {
    let named = r#"{name: named, container: {image: i, command: ["<{{steps.name}}>"]}}"#;
    let alone = format!(
        "{{entrypoint: named, onExit: named, hooks: {{h: {{template: named, expression: 'true'}}}}, templates: [{named}]}}"
    );
    assert_eq!(workflow(&alone).reaches(Succeeded).said(), ["<>"; 3]);
    let called = format!("templates: [{{name: main, steps: [[{{name: a, template: named}}]]}}, {named}]");
    assert_eq!(workflow(&called).reaches(Succeeded).said(), ["<a>"]);
}

#[test]
fn tags_in_depends_and_dependencies_are_replaced() {
    let dag = |field: &str, value: &str| {
        workflow(&format!(
            "
arguments: {{parameters: [{{name: p, value: '{value}'}}]}}
templates:
  - name: main
    inputs: {{parameters: [{{name: p}}]}}
    dag: {{tasks: [{{name: b, template: say, {field}}}, {}]}}
",
            say("a", "first")
        ))
    };
    let depends = "depends: '{{inputs.parameters.p}}'";
    assert_eq!(dag(depends, "a.Succeeded").reaches(Succeeded).said(), ["first", "nothing"]);
    assert_eq!(dag(depends, "a.Failed").reaches(Succeeded).node("w.b").phase, Omitted);
    let listed = dag("dependencies: ['{{workflow.parameters.p}}']", "a");
    assert_eq!(listed.reaches(Succeeded).said(), ["first", "nothing"]);
    for (value, message) in [("c", "there is no task \"c\""), ("b", "its tasks depend on one another")] {
        assert_eq!(dag(depends, value).reaches(Error).workflow.status.message, message);
    }
}

#[test]
fn a_workflow_metric_reads_the_inputs_outputs_and_exit_code_of_the_entrypoint() {
    let run = workflow(
        r#"
entrypoint: say
arguments: {parameters: [{name: text, value: "42"}]}
metrics:
  prometheus:
    - name: answer
      help: The answer
      labels: [{key: seen, value: "{{inputs.parameters.text}} {{exitCode}}"}]
      gauge: {value: "{{outputs.parameters.said}}"}
"#,
    )
    .reaches(Succeeded);
    let samples: Vec<_> = run.samples.iter().map(|it| (&*it.labels["seen"], &it.measure)).collect();
    assert_eq!(samples, [("42 0", &Measure::Set(42.0))]);
}
