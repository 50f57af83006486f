//! Steps that run again, since `artifactGC` has taken what they stored.

use super::with_store;
use crate::harness::*;

/// Waits until the workflow has ended so, and its artifacts have been deleted.
#[track_caller]
fn collected(workflow: &Workflow, phase: &str) {
    workflow.ends(phase);
    wait_until("the collection", || workflow.object()["metadata"]["finalizers"].is_null());
}

/// `use` needs what `double` made of what `make` made. Nothing needs the output of `report`.
const PIPELINE: &str = r#"
    artifactGC: {strategy: OnWorkflowCompletion}
    templates:
      - name: main
        steps:
          - [{name: make, template: make}, {name: report, template: report}]
          - - name: wrap
              template: wrap
              arguments: {artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}"}]}
          - - name: use
              template: use
              arguments: {artifacts: [{name: a, from: "{{steps.wrap.outputs.artifacts.a}}", optional: true}]}
      - name: wrap
        inputs: {artifacts: [{name: a}]}
        dag:
          tasks: [{name: double, template: double, arguments: {artifacts: [{name: a, from: "{{inputs.artifacts.a}}"}]}}]
        outputs: {artifacts: [{name: a, from: "{{tasks.double.outputs.artifacts.a}}"}]}
      - {name: make, container: {sh: "mark make; printf x >/tmp/a"}, outputs: {artifacts: [{name: a, path: /tmp/a}]}}
      - {name: report, container: {sh: "mark report; : >/tmp/a"}, outputs: {artifacts: [{name: a, path: /tmp/a}]}}
      - name: double
        retryStrategy: {limit: 1}
        inputs: {artifacts: [{name: a, path: /a}]}
        container: {sh: "mark double; cat /a /a >/tmp/a"}
        outputs: {artifacts: [{name: a, path: /tmp/a}]}
      - name: use
        inputs: {artifacts: [{name: a, path: /a, optional: true}]}
        container: {sh: "mark use \"$(cat /a)\"; test -e mended"}
"#;

#[track_caller]
fn assert_needed_steps_ran_twice(ns: &Namespace) {
    assert_eq!(ns.marks.lines("use"), ["xx"; 2]);
    assert_eq!(["make", "double", "report"].map(|step| ns.marks.count(step)), [2, 2, 1]);
}

#[test]
fn a_retry_runs_the_steps_whose_collected_outputs_it_needs_and_no_other() {
    let ns = with_store("password");
    let workflow = ns.submit(PIPELINE);
    collected(&workflow, "Failed");
    ns.marks.set("mended");
    ns.podreeve(&["retry", &workflow.name]).succeeds();
    collected(&workflow, "Succeeded");
    assert_needed_steps_ran_twice(&ns);
}

#[test]
fn so_does_a_retry_by_argos_client_while_the_collection_is_under_way() {
    let ns = with_store("password");
    let workflow = ns.submit(PIPELINE);
    workflow.ends("Failed");
    ns.marks.set("mended");
    let id = |name| text(&workflow.node(name)["id"]).to_owned();
    let reset = json!({"phase": "Running", "message": "", "finishedAt": null});
    let nodes = json!({id("use"): null, id("[2]"): reset, id(""): reset});
    let labels = json!({"workflows.argoproj.io/completed": null, "workflows.argoproj.io/phase": null});
    let status = json!({"phase": "", "message": "", "finishedAt": null, "nodes": nodes});
    ns.all("Workflow").patch(&workflow.name, json!({"metadata": {"labels": labels}, "status": status}));
    workflow.succeeds();
    assert_needed_steps_ran_twice(&ns);
}

#[test]
fn so_does_a_memoized_resubmission() {
    let ns = with_store("password");
    let workflow = ns.submit(PIPELINE);
    collected(&workflow, "Failed");
    ns.marks.set("mended");
    let name = ns.podreeve(&["resubmit", &workflow.name, "--memoized", "-o", "name"]).succeeds();
    Workflow::named(&ns, name.trim()).succeeds();
    assert_needed_steps_ran_twice(&ns);
}

#[test]
fn a_cache_serves_another_workflow_only_artifacts_that_are_never_collected() {
    let ns = with_store("password");
    let spec = r#"
        artifactGC: {strategy: OnWorkflowCompletion}
        templates:
          - name: main
            steps:
              - [{name: first, template: wrap}, {name: keep, template: keep}]
              - [{name: second, template: wrap}]
              - - name: use
                  template: use
                  arguments: {artifacts: [{name: a, from: "{{steps.second.outputs.artifacts.a}}"}]}
          - name: wrap
            memoize: {key: wrap, cache: {configMap: {name: cache}}}
            steps: [[{name: make, template: make}]]
            outputs: {artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}"}]}
          - name: make
            memoize: {key: make, cache: {configMap: {name: cache}}}
            container: {sh: "mark make; printf x >/tmp/a"}
            outputs: {artifacts: [{name: a, path: /tmp/a}]}
          - name: keep
            memoize: {key: keep, cache: {configMap: {name: cache}}}
            container: {sh: "mark keep; : >/tmp/a"}
            outputs: {artifacts: [{name: a, path: /tmp/a, artifactGC: {strategy: Never}}]}
          - {name: use, inputs: {artifacts: [{name: a, path: /a, optional: true}]}, container: {sh: "mark use \"$(cat /a)\""}}
    "#;
    for _ in 0..2 {
        collected(&ns.submit(spec), "Succeeded");
    }
    assert_eq!(ns.marks.lines("use"), ["x"; 2]);
    assert_eq!((ns.marks.count("make"), ns.marks.count("keep")), (2, 1));
}

#[test]
fn a_half_done_template_starts_over_with_its_new_input_and_a_global_is_made_again() {
    let ns = with_store("password");
    // The input's first attempt fails only in the first run, so its key is not the same in the second.
    let workflow = ns.submit(
        r#"
        artifactGC: {strategy: OnWorkflowCompletion}
        templates:
          - name: main
            dag:
              tasks:
                - {name: make, template: make}
                - {name: share, template: share}
                - name: inner
                  template: inner
                  depends: make && share
                  arguments: {artifacts: [{name: a, fromExpression: "tasks['make'].outputs.artifacts.a"}]}
          - name: inner
            inputs: {artifacts: [{name: a}]}
            steps:
              - - name: use
                  template: use
                  arguments:
                    artifacts:
                      - {name: a, from: "{{inputs.artifacts.a}}"}
                      - {name: b, from: "{{workflow.outputs.artifacts.shared}}"}
          - name: make
            retryStrategy: {limit: 1}
            container: {sh: "mark make; mkdir /tmp/a; wc -l <make >/tmp/a/n; test $(cat /tmp/a/n) != 1"}
            outputs: {artifacts: [{name: a, path: /tmp/a, archive: {none: {}}}]}
          - name: share
            container: {sh: "mark share; wc -l <share >/tmp/b"}
            outputs: {artifacts: [{name: b, path: /tmp/b, globalName: shared}]}
          - name: use
            inputs: {artifacts: [{name: a, path: /a, optional: true}, {name: b, path: /b, optional: true}]}
            container: {sh: "mark use \"$(cat /a/n /b | xargs)\"; test -e mended"}
        "#,
    );
    collected(&workflow, "Failed");
    ns.marks.set("mended");
    ns.podreeve(&["retry", &workflow.name]).succeeds();
    workflow.succeeds();
    assert_eq!(ns.marks.lines("use"), ["2 1", "3 2"]);
}
