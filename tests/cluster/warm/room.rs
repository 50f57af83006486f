//! A pod that only waits gives way to a step that is due.

use super::{pods_for, submit_warm, waiting_pod};
use crate::harness::*;

/// With room for two pods, `long` and the warm pod of `next` leave none for `urgent`.
const CROWDED: &str = r#"
    templates:
      - name: main
        dag:
          tasks:
            - {name: long, template: long}
            - {name: next, template: next, depends: long}
            - {name: last, template: next, depends: next}
            - {name: gate, template: gate}
            - {name: urgent, template: urgent, depends: gate}
      - {name: long, container: {sh: await urgent}}
      - {name: next, container: {sh: mark ran}}
      - {name: gate, suspend: {}}
      - {name: urgent, container: {sh: mark urgent}}
"#;

/// `long` ends only once `urgent` has run, so the workflow would hang if the warm pod kept its place.
#[track_caller]
fn check_gives_way(ns: &Namespace, workflow: &Workflow) {
    let waiting = waiting_pod(workflow, "next");
    assert_eq!(workflow.pods().len(), 2);
    ns.podreeve(&["resume", &workflow.name]).succeeds();
    workflow.succeeds();
    assert_eq!(ns.marks.count("ran"), 2);
    assert!(
        pods_for(workflow, "next").iter().all(|pod| pod["metadata"]["uid"] != waiting["metadata"]["uid"])
    );
}

#[test]
fn to_a_step_of_its_own_workflow_under_a_quota() {
    let ns = Namespace::new();
    ns.limit(json!({"pods": "2"}));
    check_gives_way(&ns, &submit_warm(&ns, "1", CROWDED));
}

#[test]
fn to_a_step_of_its_own_workflow_under_parallelism() {
    let ns = Namespace::new();
    check_gives_way(&ns, &submit_warm(&ns, "3", &format!("{CROWDED}    parallelism: 2")));
}

#[test]
fn to_a_step_of_its_own_workflow_that_cannot_be_scheduled() {
    let ns = Namespace::new();
    // All nodes have one operating system, so only one pod with this label runs at a time.
    let exclusive = "metadata: {labels: {exclusive: it}}, affinity: {podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [
          {topologyKey: kubernetes.io/os, labelSelector: {matchLabels: {exclusive: it}}}]}}, container: {sh: mark";
    check_gives_way(&ns, &submit_warm(&ns, "1", &CROWDED.replace("container: {sh: mark", exclusive)));
}

#[test]
fn to_a_step_of_another_workflow_under_a_quota() {
    let ns = Namespace::new();
    ns.limit(json!({"pods": "2"}));
    let warm = submit_warm(
        &ns,
        "1",
        r#"
        templates:
          - {name: main, steps: [[{name: long, template: long}], [{name: next, template: next}]]}
          - {name: long, container: {sh: await urgent}}
          - {name: next, container: {sh: mark ran}}
        "#,
    );
    waiting_pod(&warm, "next");
    ns.submit("templates: [{name: urgent, container: {sh: mark urgent}}]").succeeds();
    warm.succeeds();
    assert_eq!(ns.marks.count("ran"), 1);
}
