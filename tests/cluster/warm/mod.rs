//! Warm pods: those that are made before their step is due, and those that the items of a loop share.

mod ahead;
mod reused;
mod room;

use crate::harness::*;

/// Submits a workflow that asks for this many pods to be made ahead.
#[track_caller]
fn submit_warm<'a>(ns: &'a Namespace, count: &str, spec: &str) -> Workflow<'a> {
    let mut manifest = ns.manifest(spec);
    manifest["metadata"]["annotations"] = json!({"podreeve.dev/warm-pods": count});
    ns.submit_object(manifest)
}

/// The pods that were made for a step, which need not have a node yet.
fn pods_for(workflow: &Workflow, step: &str) -> Vec<Value> {
    let is_for_step = |pod: &Value| {
        text(&pod["metadata"]["annotations"]["workflows.argoproj.io/node-name"])
            .ends_with(&format!(".{step}"))
    };
    workflow.pods().into_iter().filter(is_for_step).collect()
}

/// Waits until a step that is not yet due has a pod in which every container runs.
#[track_caller]
fn waiting_pod(workflow: &Workflow, step: &str) -> Value {
    let is_up = |pod: &Value| {
        pod["metadata"]["deletionTimestamp"].is_null()
            && running_containers(pod).len() == items(&pod["spec"]["containers"]).count()
    };
    let pod = workflow
        .wait_for(&format!("a warm pod for {step}"), |_| pods_for(workflow, step).into_iter().find(is_up));
    assert!(!workflow.has_node(step), "{step} has a node before it is due");
    pod
}

#[track_caller]
fn assert_ran_in(workflow: &Workflow, step: &str, pod: &Value) {
    assert_eq!(workflow.pod(step)["metadata"]["uid"], pod["metadata"]["uid"], "{step} ran in another pod");
}

fn name_of(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

/// What the test's bucket holds of one of a step's output artifacts.
#[track_caller]
fn stored(workflow: &Workflow, step: &str, artifact: &str) -> String {
    let node = workflow.node(step);
    let Some(output) = items(&node["outputs"]["artifacts"]).find(|output| output["name"] == artifact) else {
        panic!("{step} has no artifact {artifact}: {node}")
    };
    crate::artifacts::get(text(&output["s3"]["key"]))
}

/// Starts a workflow of each kind, and returns what checks them. Both go on once the mark `go` is set. Whatever
/// happens to the controller meanwhile, each step and item must run once, and the waiting pod must still be used.
pub fn start_both_kinds(ns: &Namespace) -> impl FnOnce() {
    let ahead = submit_warm(
        ns,
        "1",
        r#"
        templates:
          - {name: main, steps: [[{name: first, template: first}], [{name: second, template: second}]]}
          - {name: first, container: {sh: "mark steps first; await go"}}
          - {name: second, container: {sh: mark steps second}}
        "#,
    );
    let reused = ns.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: item, template: item, withSequence: {count: 4}, arguments: {parameters: [{name: v, value: "{{item}}"}]}}]]
          - name: item
            metadata: {annotations: {podreeve.dev/reuse-pods: "1"}}
            inputs: {parameters: [{name: v}]}
            container: {sh: "mark items {{inputs.parameters.v}}; await go"}
        "#,
    );
    let waiting = waiting_pod(&ahead, "second");
    ns.marks.wait("items", 1);
    move || {
        ahead.succeeds();
        reused.succeeds();
        assert_eq!(ns.marks.lines("steps"), ["first", "second"]);
        assert_ran_in(&ahead, "second", &waiting);
        assert_eq!(sorted(ns.marks.lines("items")), ["0", "1", "2", "3"]);
    }
}

/// For a cluster on which no executor reaches the controller.
pub fn check_unheard(ns: &Namespace) {
    let workflow = submit_warm(
        ns,
        "1",
        r#"
        templates:
          - name: main
            dag:
              tasks:
                - {name: first, template: first}
                - {name: second, template: second, depends: first}
                - {name: item, template: item, withItems: [a, b]}
          - {name: first, container: {sh: await go}}
          - {name: second, container: {sh: mark second}}
          - {name: item, annotations: {podreeve.dev/reuse-pods: "1"}, container: {sh: mark item}}
        "#,
    );
    workflow.wait_for("a warm pod for second", |_| pods_for(&workflow, "second").pop());
    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!((ns.marks.count("second"), ns.marks.count("item")), (1, 2));
    let timeline = ns.podreeve(&["timeline", &workflow.name]).succeeds();
    assert_contains(&timeline, "the executor of a warm pod did not reach the controller");
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn a_bad_number_of_pods_is_refused_before_the_first_step() {
    let ns = Namespace::new();
    let work = "{name: work, container: {sh: mark ran}}";
    let written = submit_warm(&ns, "many", &format!("templates: [{work}]"));
    let rendered = ns.submit(&format!(
        r#"
        workflowMetadata: {{annotations: {{podreeve.dev/warm-pods: "{{{{= 100 + 1}}}}"}}}}
        templates: [{work}]
        "#
    ));
    let on_template = ns.submit(
        "templates: [{name: work, annotations: {podreeve.dev/reuse-pods: '-1'}, container: {sh: mark ran}}]",
    );
    for (workflow, words) in [
        (written, r#"metadata: annotation podreeve.dev/warm-pods: "many" is not a number from 0 to 100"#),
        (rendered, r#"workflowMetadata: annotation podreeve.dev/warm-pods: "101" is not a number"#),
        (on_template, r#"podreeve.dev/reuse-pods: "-1" is not a number"#),
    ] {
        assert_contains(text(&workflow.ends("Failed")["message"]), words);
    }
    assert!(ns.all("Pod").list().is_empty());
}
