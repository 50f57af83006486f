//! How a container's failure ends its attempt, and what a retry can read of it.

use crate::harness::{run, workflow};

#[test]
fn a_failed_init_container_is_retried_by_default_and_sees_the_inputs_that_it_mirrors() {
    let outcome = run(&workflow(
        r#"
        templates:
        - name: main
          retryStrategy: {limit: 1}
          inputs: {artifacts: [{name: turn, path: /in/turn, raw: {data: "1"}}]}
          initContainers:
          - {name: check, image: busybox, mirrorVolumeMounts: true, command: [grep, "{{retries}}", /in/turn]}
          container: {image: busybox, command: ["true"]}
        "#,
    ))
    .exits(0);
    assert_eq!(outcome.phases(["w(0)", "w(1)"]), ["Failed", "Succeeded"]);
    assert_eq!(outcome.node("w(0)")["message"], "check: Error (exit code 1)");
}

#[test]
fn a_termination_message_ends_the_nodes_message_and_can_decide_a_retry() {
    let outcome = run(&workflow(
        r#"
        templates:
        - name: main
          retryStrategy: {limit: 5, expression: 'lastRetry.message endsWith "busy"'}
          script:
            image: busybox
            command: [sh]
            terminationMessagePolicy: FallbackToLogsOnError
            source: |
              [ {{retries}} = 0 ] && echo busy >/dev/termination-log
              echo broken >&2
              exit 7
        "#,
    ))
    .exits(1);
    assert_eq!(outcome.node("w(0)")["message"], "main: Error (exit code 7): busy");
    assert_eq!(outcome.node("w(1)")["message"], "main: Error (exit code 7): broken");
    assert_eq!(outcome.nodes().count(), 3);
}
