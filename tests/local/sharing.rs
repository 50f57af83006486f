//! Locks and caches, which last as long as the run.

use crate::harness::{run, workflow};

#[test]
fn steps_under_a_mutex_never_overlap_whatever_the_parallelism() {
    let manifest = workflow(
        r#"
        parallelism: 2
        synchronization: {mutex: {name: whole}}
        volumes: [{name: v, persistentVolumeClaim: {claimName: v}}]
        templates:
        - name: main
          steps: [[{name: s, template: guarded, withSequence: {count: 4}}]]
        - name: guarded
          synchronization: {mutexes: [{name: a}, {name: b}]}
          steps: [[{name: enter, template: enter}], [{name: leave, template: leave}]]
        - {name: enter, container: {image: busybox, command: [mkdir, /v/inside], volumeMounts: [{name: v, mountPath: /v}]}}
        - {name: leave, container: {image: busybox, command: [rmdir, /v/inside], volumeMounts: [{name: v, mountPath: /v}]}}
        "#,
    );
    let outcome = run(&manifest).exits(0);
    assert_eq!(outcome.nodes().filter(|node| node["type"] == "Pod").count(), 8);
    assert!(outcome.workflow["status"].get("synchronization").is_none());
}

#[test]
fn more_steps_than_may_wait_at_once_all_get_their_semaphore() {
    let sizes = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: sizes}\ndata: {gate: '3'}\n---\n";
    let manifest = workflow(
        "
        templates:
        - {name: main, steps: [[{name: s, template: gated, withSequence: {count: 40}}]]}
        - {name: gated, synchronization: {semaphore: {configMapKeyRef: {name: sizes, key: gate}}}, suspend: {duration: 0}}
        ",
    );
    let outcome = run(&format!("{sizes}{manifest}")).exits(0);
    assert_eq!(outcome.nodes().filter(|node| node["type"] == "Suspend").count(), 40);
    run(&manifest).exits(1).says("the semaphore's ConfigMap \"sizes\"");
}

#[test]
fn a_memoized_step_runs_once_for_each_key() {
    let manifest = workflow(
        r#"
        templates:
        - name: main
          steps:
          - [{name: a, template: work, arguments: {parameters: [{name: key, value: one}]}}]
          - [{name: b, template: work, arguments: {parameters: [{name: key, value: one}]}}]
          - [{name: c, template: work, arguments: {parameters: [{name: key, value: two}]}}]
        - name: work
          inputs: {parameters: [{name: key}]}
          memoize: {key: "{{inputs.parameters.key}}", maxAge: 1h, cache: {configMap: {name: cache}}}
          container: {image: busybox, command: [echo, "{{steps.name}}"]}
        "#,
    );
    let outcome = run(&manifest).exits(0);
    let results = ["w[0].a", "w[1].b", "w[2].c"].map(|node| outcome.node(node)["outputs"]["result"].clone());
    assert_eq!(results, ["a", "a", "c"]);
    assert!(outcome.log("b").is_empty());
}

#[test]
fn steps_that_wait_for_a_lock_find_what_its_first_holder_has_cached() {
    let pod = "container: {image: busybox, command: [echo, built]}";
    let bodies =
        [pod, &format!("retryStrategy: {{limit: 1}}, {pod}"), "steps: [[{name: in, template: pod}]]"];
    for body in bodies {
        let manifest = workflow(&format!(
            "
            templates:
            - {{name: main, steps: [[{{name: s, template: work, withSequence: {{count: 3}}}}]]}}
            - {{name: pod, {pod}}}
            - {{name: work, synchronization: {{mutex: {{name: m}}}}, memoize: {{key: k, cache: {{configMap: {{name: c}}}}}}, {body}}}
            "
        ));
        let outcome = run(&manifest).exits(0);
        let count =
            |hit: bool| outcome.nodes().filter(|node| node["memoizationStatus"]["hit"] == hit).count();
        assert_eq!((count(false), count(true)), (1, 2), "{body}");
    }
}
