//! The channel is the fast path, never the only one.

use crate::harness::*;
use crate::{sidecars, stopping};

fn blocked() -> Cluster {
    let cluster = Cluster::alone();
    cluster.block_channel();
    cluster
}

#[test]
fn with_the_channel_blocked_outputs_that_fit_the_termination_message_are_passed_on() {
    let cluster = blocked();
    let workflow = cluster.submit(
        r#"
        templates:
          - name: main
            steps:
              - - {name: make, template: make}
              - - name: show
                  template: show
                  arguments: {parameters: [{name: text, value: "{{steps.make.outputs.result}} {{steps.make.outputs.parameters.file}}"}]}
          - name: make
            container: {sh: "echo by; echo kubelet >/tmp/file"}
            outputs: {parameters: [{name: file, valueFrom: {path: /tmp/file}}]}
          - name: show
            inputs: {parameters: [{name: text}]}
            container: {sh: "echo {{inputs.parameters.text}}"}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log("show"), "by kubelet\n");
}

#[test]
fn with_the_channel_blocked_a_large_output_is_offered_until_it_is_back() {
    let cluster = blocked();
    let workflow = cluster.submit(
        r#"
        templates:
          - name: make
            container: {sh: "seq 5000 >/tmp/large; mark done"}
            outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}
        "#,
    );
    cluster.marks.wait("done", 1);
    // Long enough for the first to have ended too, if anything let it.
    cluster.submit("templates: [{name: work, container: {sh: 'true'}}]").succeeds();
    assert!(!workflow.is_finished());

    cluster.mend();
    workflow.succeeds();
    assert_eq!(text(&workflow.node("")["outputs"]["parameters"][0]["value"]).lines().count(), 5000);
    assert_eq!(cluster.marks.count("done"), 1);
}

#[test]
fn with_the_channel_blocked_a_stop_goes_through_the_kubelet() {
    stopping::check_stop(&blocked());
}

#[test]
fn with_the_channel_blocked_every_other_way_to_stop_works_too() {
    let cluster = blocked();
    stopping::check_terminate(&cluster.another_namespace());
    stopping::check_workflow_deadline(&cluster.another_namespace());
    stopping::check_deletion(&cluster.another_namespace());
    stopping::check_pods_that_have_not_started(&cluster.another_namespace());
}

#[test]
fn with_the_channel_blocked_an_injected_sidecar_is_still_ended() {
    sidecars::check_injected_sidecar(&blocked());
}
